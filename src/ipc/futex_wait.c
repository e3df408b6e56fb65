#include "ipc/futex_wait.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static long futex(_Atomic uint32_t *address, int operation, uint32_t value, const struct timespec *timeout,
                  uint32_t bits)
{
    return syscall(SYS_futex, address, operation, value, timeout, NULL, bits);
}

static uint32_t bit_of(unsigned worker)
{
    return UINT32_C(1) << worker % 32;
}

void rfi_idle_announce(idle_set *d, unsigned worker)
{
    atomic_fetch_or(&d->asleep[worker / 32], bit_of(worker));
}

void rfi_idle_retract(idle_set *d, unsigned worker)
{
    atomic_fetch_and(&d->asleep[worker / 32], ~bit_of(worker));
}

/* Up to 32 workers share a futex, each waiting on its own bit, so one call wakes any set of them. */
void rfi_idle_sleep(idle_set *d, unsigned worker)
{
    _Atomic uint32_t *group = &d->asleep[worker / 32];

    for (uint32_t value; (value = atomic_load(group)) & bit_of(worker);)
        futex(group, FUTEX_WAIT_BITSET, value, NULL, bit_of(worker));
}

static void wake_bits(_Atomic uint32_t *group, uint32_t bits)
{
    if (bits && (atomic_fetch_and(group, ~bits) & bits))
        futex(group, FUTEX_WAKE_BITSET, INT_MAX, NULL, bits);
}

/* The sleepers among those of the first `workers` that share a futex with worker `first`. */
static uint32_t sleepers_from(const idle_set *d, unsigned first, unsigned workers)
{
    const uint32_t value = atomic_load_explicit(&d->asleep[first / 32], memory_order_relaxed);

    return workers - first < 32 ? value & (bit_of(workers) - 1) : value;
}

unsigned rfi_idle_count(const idle_set *d, unsigned workers)
{
    unsigned count = 0;

    for (unsigned first = 0; first < workers; first += 32)
        count += (unsigned)__builtin_popcount(sleepers_from(d, first, workers));
    return count;
}

void rfi_idle_wake(idle_set *d, unsigned worker)
{
    if (idle_is_asleep(d, worker))
        wake_bits(&d->asleep[worker / 32], bit_of(worker));
}

void rfi_idle_wake_some(idle_set *d, unsigned workers, unsigned count)
{
    for (unsigned first = 0; first < workers && count; first += 32) {
        const uint32_t sleepers = sleepers_from(d, first, workers);
        uint32_t left = sleepers;

        for (; left && count; count--)
            left &= left - 1;
        wake_bits(&d->asleep[first / 32], sleepers & ~left);
    }
}

/* With a timeout, a handler ends the wait even under SA_RESTART. */
bool rfi_alarm_sleep(alarm_clock *a, uint32_t rings, uint64_t duration)
{
    const struct timespec timeout = clock_timespec(duration);

    return futex(&a->rings, FUTEX_WAIT, rings, &timeout, 0) == 0 || errno != EINTR;
}

void rfi_alarm_ring(alarm_clock *a, int eventfd)
{
    atomic_fetch_add(&a->rings, 1);
    if (atomic_load(&a->polled))
        eventfd_write(eventfd, 1);
    futex(&a->rings, FUTEX_WAKE, 1, NULL, 0);
}

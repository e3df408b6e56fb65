/*
 * Sleeping and waking, on futexes.
 *
 * Both kinds keep to one order. The sleeper announces itself, looks for work once more, and sleeps. The waker
 * publishes its work, and then looks for an announcement. With a full barrier in the middle of each, at least one of
 * them sees the other. Nobody makes a system call unless someone sleeps.
 */
#ifndef RF_IPC_FUTEX_WAIT_H
#define RF_IPC_FUTEX_WAIT_H

#include <stdalign.h>

#include <ringfeed.h>

#include "base/number.h"
#include "ipc/word.h"

/* Where workers sleep. A bit for each, rather than a count, stays right when one dies. */
typedef struct {
    alignas(CACHE_LINE) _Atomic uint32_t asleep[RF_MAX_WORKERS / 32];

    /* The consumer's hints, which affect timing alone. */
    word lockstep; /* it has been posting one request at a time, and waiting for each */
    word cpu;      /* one more than the number of the CPU that it has been posting from; 0 if that is unknown */
} idle_set;

void rfi_idle_announce(idle_set *d, unsigned worker);
void rfi_idle_retract(idle_set *d, unsigned worker);

/* Returns when the announcement has been taken down. */
void rfi_idle_sleep(idle_set *d, unsigned worker);

/* The waker's barrier, between posting requests and any of the calls below. */
static inline void idle_fence(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

static inline bool idle_is_asleep(const idle_set *d, unsigned worker)
{
    return atomic_load_explicit(&d->asleep[worker / 32], memory_order_relaxed) >> worker % 32 & 1;
}

/* How many of the first `workers` sleep. */
unsigned rfi_idle_count(const idle_set *d, unsigned workers);

void rfi_idle_wake(idle_set *d, unsigned worker);

/* Wakes up to `count` of the first `workers`. The lowest go first, so that light work stays on a few warm ones. */
void rfi_idle_wake_some(idle_set *d, unsigned workers, unsigned count);

/* Where the consumer sleeps, until one request or any is done. */
typedef struct {
    alignas(CACHE_LINE) word awaited; /* a request's name, ALARM_ANY or 0 */
    _Atomic uint32_t rings;
    word polled; /* the eventfd is to be written too */
} alarm_clock;

#define ALARM_ANY UINT64_MAX

/* Announces the consumer. Returns what to pass to rfi_alarm_sleep(), after a last look. */
static inline uint32_t alarm_set(alarm_clock *a, uint64_t awaited)
{
    const uint32_t rings = atomic_load(&a->rings);

    word_set(&a->awaited, awaited);
    atomic_thread_fence(memory_order_seq_cst);
    return rings;
}

static inline void alarm_clear(alarm_clock *a)
{
    word_set(&a->awaited, 0);
}

/* Sleeps until the alarm rings or `duration` passes. False if a signal was handled. */
bool rfi_alarm_sleep(alarm_clock *a, uint32_t rings, uint64_t duration);

/* Wakes the consumer, whatever it waits for. */
void rfi_alarm_ring(alarm_clock *a, int eventfd);

/* Wakes the consumer if it waits for this request, which has just been finished. */
static inline void alarm_notify(alarm_clock *a, uint64_t request, int eventfd)
{
    uint64_t awaited = atomic_load(&a->awaited);

    /* A death after the exchange loses the wake, so the supervisor rings after every death. */
    if ((awaited == request || awaited == ALARM_ANY) && atomic_compare_exchange_strong(&a->awaited, &awaited, 0))
        rfi_alarm_ring(a, eventfd);
}

#endif

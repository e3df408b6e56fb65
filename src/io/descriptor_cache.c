/*
 * The cache of idle descriptors. Each slot is one word, and whoever swaps an entry out of it owns the descriptor. So
 * threads need no lock, and a fork finds none held.
 */
#include "io/descriptor_cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/descriptor.h"
#include "base/number.h"

/* The cache has a quarter of the process's limit, up to this. */
enum { MOST_SLOTS = 1024 };

/* An entry is a serial number above a descriptor. The serial tells it from a later file with the same descriptor. */
#define ENTRY_MARK (UINT64_C(1) << 63)

static struct {
    _Atomic uint64_t entry; /* 0 if the slot is free */
    _Atomic uint64_t used;  /* the tick at which it was filled */
} slots[MOST_SLOTS];

static _Atomic uint64_t serials, ticks;

static int descriptor_of(uint64_t entry)
{
    return (int)(uint32_t)entry;
}

static bool close_entry(uint64_t entry)
{
    int fd = descriptor_of(entry);

    if (entry == 0)
        return false;
    descriptor_close(&fd);
    return true;
}

bool rfi_descriptor_cache_clear(void)
{
    bool closed = false;

    for (unsigned i = 0; i < MOST_SLOTS; i++)
        if (slots[i].entry != 0)
            closed |= close_entry(atomic_exchange(&slots[i].entry, 0));
    return closed;
}

/* A child may close what it has inherited and use the numbers again, and eviction must not close those. */
static void after_fork_in_child(void)
{
    rfi_descriptor_cache_clear();
}

static bool watches_forks;

static void watch_forks(void)
{
    watches_forks = pthread_atfork(NULL, NULL, after_fork_in_child) == 0;
}

/* The slots that `fd` may use. Descriptors are given out lowest first, so a high one means that they are scarce. */
static unsigned capacity_for(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct rlimit limit;

    pthread_once(&once, watch_forks);
    if (!watches_forks || getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd >= limit.rlim_cur / 2)
        return 0;
    return (unsigned)min_u64(limit.rlim_cur / 4, MOST_SLOTS);
}

/* A free one, or else the least recently used. */
static unsigned choose_slot(unsigned capacity)
{
    uint64_t least = UINT64_MAX;
    unsigned oldest = 0;

    for (unsigned i = 0; i < capacity; i++) {
        const uint64_t used = atomic_load_explicit(&slots[i].used, memory_order_relaxed);

        if (slots[i].entry == 0)
            return i;
        if (used < least) {
            least = used;
            oldest = i;
        }
    }
    return oldest;
}

/* Threads may give two slots the same tick, which only blurs the order of eviction. */
static void mark_used(unsigned slot)
{
    const uint64_t now = atomic_load_explicit(&ticks, memory_order_relaxed) + 1;

    atomic_store_explicit(&ticks, now, memory_order_relaxed);
    atomic_store_explicit(&slots[slot].used, now, memory_order_relaxed);
}

void rfi_descriptor_cache_add(cached_descriptor *cached, int fd)
{
    const unsigned capacity = capacity_for(fd);

    *cached = (cached_descriptor){0};
    if (capacity == 0) {
        descriptor_close(&fd);
        return;
    }
    cached->entry = ENTRY_MARK | atomic_fetch_add(&serials, 1) << 32 | (uint32_t)fd;
    cached->slot = choose_slot(capacity);
    mark_used(cached->slot);
    close_entry(atomic_exchange(&slots[cached->slot].entry, cached->entry));
}

int rfi_descriptor_cache_take(const cached_descriptor *cached)
{
    uint64_t expected = cached->entry;

    if (expected == 0 || !atomic_compare_exchange_strong(&slots[cached->slot].entry, &expected, 0))
        return -1;
    return descriptor_of(cached->entry);
}

void rfi_descriptor_cache_put_back(cached_descriptor *cached)
{
    uint64_t expected = 0;

    if (atomic_compare_exchange_strong(&slots[cached->slot].entry, &expected, cached->entry))
        mark_used(cached->slot);
    else
        rfi_descriptor_cache_add(cached, descriptor_of(cached->entry));
}

int rfi_descriptor_cache_copy(const cached_descriptor *cached)
{
    const int fd = rfi_descriptor_cache_take(cached);
    uint64_t expected = 0;

    if (fd < 0)
        return -1;

    /* If it cannot be copied or put back, the caller gets the descriptor itself. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy >= 0 && atomic_compare_exchange_strong(&slots[cached->slot].entry, &expected, cached->entry))
        return copy;
    descriptor_close(&copy);
    return fd;
}

void rfi_descriptor_cache_remove(cached_descriptor *cached)
{
    int fd = rfi_descriptor_cache_take(cached);

    descriptor_close(&fd);
    *cached = (cached_descriptor){0};
}

#include "replay/writer_slot.h"

#include <errno.h>
#include <inttypes.h>

#include "base/error.h"
#include "replay/priority.h"

#define PATIENCE (10 * SECOND)

rf_status rfi_slots_init(rf_replay *r, rf_error *error)
{
    pthread_mutexattr_t kind;
    int failure = 0;

    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    for (uint64_t i = 0; !failure && i < r->about.spec.max_pushers; i++) {
        failure = pthread_mutex_init(&r->slots[i].claim, &kind);
        word_set(&r->slots[i].spare, r->capacity + i);
        word_set(&r->slots[i].evicting, r->capacity + i);
        atomic_init(&r->keepers[r->capacity + i], (uint16_t)i);
    }
    pthread_mutexattr_destroy(&kind);
    errno = failure;
    return failure ? rfi_error_errno(error, RF_ERR_UNSUPPORTED, "a replay buffer needs robust futexes") : RF_OK;
}

/* In this order, since an heir relies on a spare's keeper. Release: whoever sees the writer slot's next swap sees both.
 */
static void keep_evicted(rf_replay *r, writer_slot *s, uint64_t cell)
{
    atomic_store_explicit(&r->keepers[cell], (uint16_t)(s - r->slots), memory_order_release);
    word_set(&s->spare, cell);
}

bool rfi_slot_swap(rf_replay *r, writer_slot *s, uint64_t position, uint64_t entry)
{
    const uint64_t evicting = entry ? entry : position; /* an empty position has the cell of its own number */
    const uint64_t offered = with_lap(r, lap_of(r, entry) + 1, word_get(&s->spare));

    word_set(&s->position, position);
    word_set(&s->evicting, evicting);

    /*
     * Release: the row, and the record above, are visible before the entry is. Acquire: the evicted row's writer is
     * done with its cell. Sequentially consistent for the trees' sake: see priority.c.
     */
    if (!atomic_compare_exchange_strong(&r->ring[position], &entry, offered))
        return false;
    keep_evicted(r, s, index_of(r, evicting));
    return true;
}

/*
 * Whether a dead pusher's last swap took place, perhaps many laps ago. If it did, then its entry is in the ring, or in
 * the record of a writer slot that is evicting it, or its cell has another keeper. Each of these traces is made before
 * the one before it goes, so acquiring loads in the same order cannot miss them all. If it did not, nobody has seen the
 * entry.
 */
static bool swap_took_place(const rf_replay *r, const writer_slot *s)
{
    const uint64_t cell = word_get(&s->spare);
    const uint64_t offered = with_lap(r, lap_of(r, word_get(&s->evicting)) + 1, cell);

    if (word_get(&r->ring[word_get(&s->position)]) == offered)
        return true;
    for (uint64_t i = 0; i < r->about.spec.max_pushers; i++)
        if (word_get(&r->slots[i].evicting) == offered)
            return true;
    return atomic_load_explicit(&r->keepers[cell], memory_order_acquire) != s - r->slots;
}

/* Doing any of this twice is harmless, so the heir may die too. */
static void inherit(rf_replay *r, writer_slot *s)
{
    const uint64_t evicted = index_of(r, word_get(&s->evicting));

    if (evicted != word_get(&s->spare) && swap_took_place(r, s))
        keep_evicted(r, s, evicted);
    rfi_priority_settle(r, s);
    pthread_mutex_consistent(&s->claim);
}

static writer_slot *try_slot(rf_replay *r, unsigned index)
{
    writer_slot *s = &r->slots[index];
    const int result = pthread_mutex_trylock(&s->claim);

    if (result == EOWNERDEAD)
        inherit(r, s);
    else if (result != 0)
        return NULL;
    word_raise(&r->head->slots_used, index + 1);
    atomic_store_explicit(&r->last_slot, index, memory_order_relaxed);
    return s;
}

/* The lowest go first, so that few spare cells are ever touched and a dead pusher's writer slot is soon taken again. */
static writer_slot *try_slots(rf_replay *r)
{
    writer_slot *s = try_slot(r, atomic_load_explicit(&r->last_slot, memory_order_relaxed));

    for (unsigned i = 0; !s && i < r->about.spec.max_pushers; i++)
        s = try_slot(r, i);
    return s;
}

rf_status rfi_slot_take(rf_replay *r, writer_slot **taken, rf_error *error)
{
    const struct timespec pause = clock_timespec(100 * MICROSECOND);

    for (uint64_t start = 0; !(*taken = try_slots(r)); nanosleep(&pause, NULL)) {
        start = start ? start : clock_now();
        if (clock_now() - start > PATIENCE)
            return rf_error_set(error, RF_ERR_TIMEOUT,
                                "for 10 s, %" PRIu64 " other pushes or updates have been under way; are their "
                                "processes stopped? Otherwise raise `max_pushers`",
                                r->about.spec.max_pushers);
    }
    return RF_OK;
}

void rfi_slot_leave(rf_replay *r, writer_slot *s)
{
    rfi_priority_settle(r, s);
    pthread_mutex_unlock(&s->claim);
}

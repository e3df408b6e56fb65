/*
 * How a sampler goes before pushers without a lock.
 *
 * A sampler whose rows keep being overwritten as it copies them, as in a tiny buffer, posts a back-off request. Pushers
 * look for one before each change, and hold back until it is withdrawn or its lease runs out. So each spoils at most
 * one more copy, and a sampler that dies or stops costs them one lease. One that outlasts its lease asks for twice as
 * long.
 *
 * Only progress depends on a back-off request, never what is read, so all of this is relaxed.
 */
#ifndef RF_REPLAY_BACKOFF_H
#define RF_REPLAY_BACKOFF_H

#include "replay/replay.h"

/* One call's troubles so far. All zero is none. */
typedef struct {
    unsigned misses, doublings;
    uint64_t posted;
} backoff_request;

/* After each copy that was spoilt. */
void rfi_backoff_miss(rf_replay *r, backoff_request *p);

static inline void backoff_withdraw(rf_replay *r, backoff_request *p)
{
    if (p->posted)
        atomic_compare_exchange_strong_explicit(&r->head->backoff, &p->posted, 0, memory_order_relaxed,
                                                memory_order_relaxed);
    *p = (backoff_request){0};
}

void rfi_backoff_wait(rf_replay *r, uint64_t posted);

static inline void backoff_heed(rf_replay *r)
{
    const uint64_t posted = atomic_load_explicit(&r->head->backoff, memory_order_relaxed);

    if (posted)
        rfi_backoff_wait(r, posted);
}

#endif

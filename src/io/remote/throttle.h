/*
 * How many requests may be under way. It grows while fetches stand in line, and so settles at the rate that is wanted
 * times the latency. It shrinks when a server asks for less. The rules are those of TCP's congestion window.
 */
#ifndef RF_IO_REMOTE_THROTTLE_H
#define RF_IO_REMOTE_THROTTLE_H

#include "base/number.h"

enum { FIRST_LIMIT = 32, ANSWERS_A_STEP = 16 };

typedef struct {
    uint64_t limit;
    uint64_t answers; /* since it last grew */
    uint64_t cut_at;  /* 0 if it has never been cut */
} throttle;

/* For an answer that came while more were wanted. The limit doubles in a round trip, but grows by 6% once it was cut.
 */
static inline void throttle_grow(throttle *t, uint64_t most)
{
    t->answers++;
    if (t->limit >= most || (t->cut_at && t->answers < min_u64(t->limit, ANSWERS_A_STEP)))
        return;
    t->answers = 0;
    t->limit++;
}

/* For a refusal. Those of requests that were sent before the last cut say nothing new. */
static inline void throttle_cut(throttle *t, uint64_t most, uint64_t sent_at, uint64_t now)
{
    if (sent_at <= t->cut_at)
        return;
    t->limit = max_u64(min_u64(t->limit, most) * 7 / 10, 1);
    t->answers = 0;
    t->cut_at = now;
}

#endif

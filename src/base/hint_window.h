/* Paces the hints for a sequence that is read in order: many at a time while its data is cold, and few otherwise. */
#ifndef RF_BASE_HINT_WINDOW_H
#define RF_BASE_HINT_WINDOW_H

#include <ringfeed.h>

#include "base/number.h"

enum { HINTS_A_PROBE = 2, HINTS_AT_FIRST = 4 };

/* A probe costs about as much as a small read, so this many reads follow one that finds its data in memory. */
enum { READS_A_PROBE = 256 };

/* All zero is the start. */
typedef struct {
    uint64_t hinted; /* the first item that has been neither hinted nor passed over */
    uint64_t reads;
    bool cold;
} hint_window;

typedef struct {
    /* Hints the items from `begin` up to `end`, and returns 0 if they are at hand. */
    uint64_t (*hint)(void *context, uint64_t begin, uint64_t end);
    void *context;
    uint64_t end;
    uint64_t depth; /* the most items to have under way, the one being read included */
    bool remote;    /* a read that has had no hint costs a round trip, and probes are cheap beside that */
} hinted_sequence;

/* Call it before item `at` is read. The depth grows from a few, so that many readers that start together all get some.
 */
static inline void hint_window_advance(hint_window *w, const hinted_sequence *s, uint64_t at)
{
    const uint64_t depth = min_u64(s->depth, HINTS_AT_FIRST + w->reads++);
    const uint64_t end = min_u64(at + depth, s->end);

    w->hinted = max_u64(w->hinted, at);
    if (w->hinted > at + depth / 2 || w->hinted >= end)
        return;
    if (!w->cold && !s->remote) {
        const uint64_t probed = min_u64(w->hinted + HINTS_A_PROBE, end);

        w->cold = s->hint(s->context, w->hinted, probed) > 0;
        w->hinted = w->cold ? probed : at + READS_A_PROBE;
    }
    if (w->hinted < end) {
        w->cold = s->hint(s->context, w->hinted, end) > 0;
        w->hinted = end;
    }
}

#endif

/*
 * The order in which a rank will fetch a map-style source, for reading ahead. Any worker may serve any request, so they
 * share one cursor in it, and whichever is about to fetch moves that on. All of it is only a hint.
 */
#ifndef RF_POOL_LOOKAHEAD_H
#define RF_POOL_LOOKAHEAD_H

#include "graph/read_ahead.h"
#include "ipc/segment.h"
#include "ipc/word.h"

/* A sampler's indices are kept in a ring of this many. Batches that overrun it are large enough by themselves. */
enum { DRAWN_INDICES = 1 << 15 };

typedef struct {
    alignas(CACHE_LINE) hint_progress hinted; /* any worker's. The consumer clears it to go back */
    alignas(CACHE_LINE) word drawn; /* the consumer's: how many of a sampler's indices it has put in the ring */
} lookahead;

/* Adds to the ring, and returns the number of the first. A reader that is overtaken gets later indices, which is safe.
 */
static inline uint64_t lookahead_publish(lookahead *l, word *drawn, const uint64_t *indices, size_t count)
{
    const uint64_t first = word_get(&l->drawn);

    for (size_t i = 0; i < count; i++)
        word_set(&drawn[(first + i) % DRAWN_INDICES], indices[i]);
    word_set(&l->drawn, first + count);
    return first;
}

#endif

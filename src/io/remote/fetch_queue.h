/* A priority queue of fetches, as a binary heap. A fetch is in at most one, and can leave it from any place. */
#ifndef RF_IO_REMOTE_FETCH_QUEUE_H
#define RF_IO_REMOTE_FETCH_QUEUE_H

#include "io/remote/fetch.h"

/* The keys are kept here, so that sorting does not touch the fetches. */
typedef struct {
    uint64_t key, number;
    fetch *fetch;
} queued_fetch;

/* All zero is empty. */
typedef struct fetch_queue {
    queued_fetch *entries;
    size_t count, capacity;
} fetch_queue;

/* The least key comes first, and among equals the least `f->number`. False when memory runs out. */
bool rfi_fetch_queue_add(fetch_queue *q, fetch *f, uint64_t key);

/* Takes it out of its queue, if it is in one. */
void rfi_fetch_queue_remove(fetch *f);

/* NULL if it is empty, or if the first key is greater than `most`. */
static inline fetch *fetch_queue_first(const fetch_queue *q, uint64_t most)
{
    return q->count && q->entries[0].key <= most ? q->entries[0].fetch : NULL;
}

#endif

/*
 * Tells a map-style source which samples come next, so that it has many reads under way.
 *
 * A source is *cold* while its hints find something to read. It is then told of every sample, and the depth grows for
 * as long as loading still has to wait. A *warm* one is told of about a sample a millisecond, to see if it still is.
 * None of this has any effect on the batches.
 */
#ifndef RF_GRAPH_READ_AHEAD_H
#define RF_GRAPH_READ_AHEAD_H

#include <ringfeed.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "base/clock.h"

#define PROBE_INTERVAL (4 * MILLISECOND)

/* What all readers of one process share. The loader's own reader has it. */
typedef struct {
    unsigned cold;  /* sources */
    unsigned waits; /* a bit for each request that had to wait, the latest lowest */
    unsigned workers;
    uint64_t most_bytes; /* that the tightest cache lets a rank have under way */

    /* As a request began. */
    uint64_t began, cpu_time, sleeps;
} io_watch;

/* One reader's. All zero is a source that takes no hints. */
typedef struct {
    io_watch *watch;
    bool cold;
    uint64_t probed;            /* by clock_coarse() */
    uint64_t at_hand, patience; /* samples in a row that were at hand, and how many make it warm */
    uint64_t depth;             /* in samples, over all cursors */
    uint64_t sample_bytes;
    uint64_t cursors; /* that are open */
    bytes indices;
} read_ahead;

/* A source starts cold, so that its first batch is asked for at once. */
void rfi_read_ahead_open(read_ahead *a, io_watch *watch);
void rfi_read_ahead_close(read_ahead *a);

/* Most calls about a warm source end here. */
static inline bool read_ahead_is_due(const read_ahead *a)
{
    return a->watch && (a->cold || clock_coarse() - a->probed >= PROBE_INTERVAL);
}

/* For a warm source that is due: how many samples to tell it of now. */
uint64_t rfi_read_ahead_probe(read_ahead *a);

/* Takes in the answer to a hint of `count` samples. */
void rfi_read_ahead_observe(read_ahead *a, uint64_t count, uint64_t size);

/* Writes the indices of up to `count` samples from the number `first` on, and returns how many are known. */
typedef size_t index_finder(const void *context, uint64_t first, size_t count, uint64_t *indices);

/* How far the hints have got in an order. */
typedef struct {
    _Atomic uint64_t next;  /* the first number that nobody has told of */
    _Atomic uint64_t since; /* some numbers before this one were jumped over, by a worker with a later batch */
} hint_progress;

/* The samples that a reader will be asked for, numbered as they come. The numbers may wrap around. */
typedef struct {
    index_finder *indices;
    const void *context;
    hint_progress *hinted;
    bool shared; /* all workers follow this order, and share that */
} sample_order;

/* For a reader that is due, and about to fetch the `count` samples from the number `next` on. */
void rfi_read_ahead(rf_reader *reader, const sample_order *order, uint64_t next, size_t count);

/* The place in an order that is one shard's alone. All zero is closed. A reader divides its depth among the open. */
typedef struct {
    read_ahead *of;
    hint_progress hinted;
} hint_cursor;

static inline void hint_cursor_close(hint_cursor *c)
{
    if (c->of)
        c->of->cursors--;
    c->of = NULL;
    c->hinted.next = c->hinted.since = 0;
}

/* Around each request while a source is cold, to learn whether it had to wait. */
void rfi_io_watch_begin(io_watch *w);
void rfi_io_watch_end(io_watch *w);

#endif

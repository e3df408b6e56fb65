/* Telling an iterable source which of its parts and slices are read next. */
#ifndef RF_GRAPH_STREAM_HINTS_H
#define RF_GRAPH_STREAM_HINTS_H

#include "base/hint_window.h"
#include "graph/reader.h"

/* The order in which one shard reads a source. */
typedef struct {
    const reader_stage *base;
    const rf_shard *shard;
    slice_hint (*at)(const void *context, uint64_t number);
    const void *context;
    uint64_t end;
    uint64_t most_bytes; /* to have under way, where the reads are small; 0 for the usual */
    uint64_t shards;     /* of the rank, which share the room in a cache */
} slice_order;

/* Call it before `next`, which is at `number`, is entered. `opens` says that this takes a new iterator. */
void rfi_stream_hints_advance(hint_window *w, const slice_order *order, uint64_t number, slice_hint next, bool opens);

/* For a wrapper's `prefetch`: passes hints on to an iterable source beneath it, and answers as that does. */
uint64_t rfi_stream_hints_pass(const reader_stage *base, const rf_shard *shard, const slice_hint *hints, size_t count);

#endif

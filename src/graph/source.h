/* A source: a map-style or iterable base, and the transforms stacked on it. */
#ifndef RF_GRAPH_SOURCE_H
#define RF_GRAPH_SOURCE_H

#include <stdatomic.h>

#include "base/part_layout.h"
#include "base/schema.h"
#include "plan/share.h"

/* The members that every kind of spec has. */
typedef struct {
    void *context;
    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
} lifecycle;

struct rf_source {
    atomic_size_t references;
    rf_source_info info;
    schema schema;
    lifecycle lifecycle;
    rf_source *inner;      /* what a transform reads; NULL for a base */
    const rf_source *base; /* itself, for a base */
    size_t transforms;     /* between the base and here, this one included */
    bool carries;          /* as in its spec */

    /* For a last transform that leaves the samples as they are, and works on batches. */
    rf_status (*collate)(void *context, const rf_batch *batch, rf_sample *out);

    /* For the base of a stream. */
    bool has_layout; /* it is one of the library's own */
    part_layout layout;
    uint64_t stored_bytes; /* roughly, or 0 if that is unknown */
    bool mixes;            /* its context is a combination, whose members each have a division and a window */
    bool endless;
    bool defers; /* its rows are its members' untransformed samples, which the first transform finishes */

    union {
        rf_map_spec map;
        rf_iterable_spec iterable;
        rf_transform_spec transform;
    };
};

static inline bool source_is_opaque(const rf_source *source)
{
    return source->schema.count == 0;
}

/* The source draws the lines between its batches, so the loader neither shuffles their rows nor merges them. */
static inline bool source_makes_batches(const rf_source *source)
{
    return source->info.iterable && (source->base->iterable.whole_batches || source_is_opaque(source));
}

static inline bool source_can_resume(const rf_source *source)
{
    return source->info.replayable || source->info.seekable;
}

static inline uint64_t source_parts(const rf_source *source)
{
    return source->info.parts;
}

static inline part_sizes source_part_sizes(const rf_source *source)
{
    return (part_sizes){source->info.parts, source->info.part_lengths, source->base->layout.part_bytes};
}

/* Whether closing an iterator and seeking with a new one costs little. */
static inline bool source_can_park(const rf_source *source)
{
    const part_layout *layout = &source->base->layout;

    return source->base->has_layout && source->info.seekable && !layout->slow_to_open && !layout->slow_to_seek;
}

/* The source that the user's transforms stand on: the base, unless that is half of a wrapper. */
static inline const rf_source *source_untransformed(const rf_source *source)
{
    while (source->transforms > source->base->defers)
        source = source->inner;
    return source;
}

#endif

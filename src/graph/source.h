/* A source: a map-style or iterable base, and the transforms stacked on it. */
#ifndef RF_GRAPH_SOURCE_H
#define RF_GRAPH_SOURCE_H

#include <stdatomic.h>

#include "base/part_layout.h"
#include "base/schema.h"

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
    bool has_layout;       /* it is one of the library's own streams */
    part_layout layout;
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

static inline uint64_t source_parts(const rf_source *source)
{
    return source->info.parts;
}

/* Files, and wrappers that make batches of other sources' samples, should give the same batches on any machine. */
static inline bool source_has_own_split(const rf_source *source)
{
    return source_parts(source) || (source_makes_batches(source) && !source_is_opaque(source));
}

#endif

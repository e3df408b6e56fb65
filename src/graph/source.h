/* A source: a map-style or iterable base, and the transforms stacked on it. */
#ifndef RF_GRAPH_SOURCE_H
#define RF_GRAPH_SOURCE_H

#include <stdatomic.h>

#include "base/bytes.h"
#include "base/origin.h"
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

#define LIFECYCLE_OF(spec) ((lifecycle){(spec).context, (spec).worker_open, (spec).worker_close, (spec).destroy})

#define NO_FIELD SIZE_MAX

struct rf_source {
    atomic_size_t references;
    rf_source_info info;
    schema schema;
    lifecycle lifecycle;
    rf_source *inner;      /* what a transform reads; NULL for a base */
    const rf_source *base; /* itself, for a base */
    size_t transforms;     /* between the base and here, this one included */
    bool carries;          /* as in its spec */
    bool batched;          /* one of those transforms takes many rows at once */
    bool moves_at_random;  /* it is a transform that crops, flips or turns its media at random */
    bool stands_in;        /* for its lender, whose fields a saved state records in place of its own */
    bool is_view_v1;       /* for a base: see migrate/view/view_v1.h */
    char *name;            /* of a transform or a wrapper; otherwise NULL */
    rf_source *lender;     /* whose context or identity it shares, or NULL */

    /*
     * For each field of a transform or a shard stage: its number in the input if it is only copied from there, and
     * otherwise NO_FIELD, as all are at first. rfi_source_rebuild() may give such a field another type.
     */
    size_t *passed;

    /* For a base, at most one of these. */
    const struct combination *combination; /* its context, if it is a built-in wrapper or a shard stage */
    const rf_source *input;                /* see rfi_source_with_input() */
    record_locator *locate;

    /* For a last transform that leaves the samples as they are, and works on batches. */
    rf_status (*collate)(void *context, const rf_batch *batch, rf_sample *out);

    /* For a transform that then blends a batch's rows with one another, where they lie. */
    rf_status (*blend)(void *state, rf_sample *rows);

    /* For a transform that reads files: adds to a later stage's error the names of those that it read for `in`. */
    void (*name_files)(void *state, const rf_sample *in, rf_error *error);

    /* For a transform that reads files: as `foresee` in rf_map_spec, for the file that a value of one field names. */
    uint64_t (*foresee_file)(void *state, size_t field, const void *value, size_t size);
    const bool *names_file; /* for each field of its input */

    uint64_t most_ahead; /* the bytes that hints to this stage may have under way, if that is less than usual */

    /* For a base: see rf_source_warning(). It frees the text. */
    char *warning;
    atomic_bool warned;

    /* For a base: the lines of rf_source_passed_over(), each ended by a NUL. It frees them. */
    char *passed_over;
    size_t passed_over_size;

    /* For a base: the text of rf_source_categories(), or NULL until a wrapper is asked for it. It frees it. */
    _Atomic(char *) categories;

    /* For what rf_source_open() gives: its options and then its paths, each ended by a NUL. It frees them. */
    bytes opening;

    /* For the base of a stream. */
    bool has_layout; /* it is one of the library's own */
    part_layout layout;
    uint64_t stored_bytes; /* roughly, or 0 if that is unknown */
    uint64_t records;      /* of the sources that it combines, as far as they are known */
    bool mixes;            /* it is a mix, and its context a combination */
    bool stages;           /* it is a shard stage, and its context a combination of one */
    bool reweighs;         /* it is a mix or a stage of one, so its cursor has weights, even at the start */
    bool costly;           /* the user's code runs in its shards */
    size_t divisions;      /* in a plan that goes through it: its own, and then those of each member */
    bool endless;
    bool defers; /* its rows are its members' untransformed samples, which the first transform finishes */

    union {
        rf_map_spec map;
        rf_iterable_spec iterable;
        rf_transform_spec transform;
    };
};

/* Gives a new source its name. Accepts NULL, and if this fails the source is freed without its `destroy`. */
rf_source *rfi_source_with_name(rf_source *source, const char *name, rf_error *error);

static inline bool source_is_opaque(const rf_source *source)
{
    return source->schema.count == 0;
}

/* The source draws the lines between its batches, so the loader neither shuffles their rows nor merges them. */
static inline bool source_makes_batches(const rf_source *source)
{
    return source->info.iterable && (source->base->iterable.whole_batches || source_is_opaque(source));
}

/* Whether one of its transforms blends. The loader must then get its rows directly, for only those are a batch. */
static inline bool source_blends(const rf_source *source)
{
    while (source && !source->blend)
        source = source->inner;
    return source != NULL;
}

#define BLENDING_FAULT "has MixUp or CutMix, which blend the rows of a batch and so must come later"

/* Whether a plan can go through it, to give each of its members a division and a window. */
static inline bool source_has_members(const rf_source *source)
{
    return source->base->divisions > 1;
}

/* How many records it reads at least, as far as that is known. */
static inline uint64_t source_records(const rf_source *source)
{
    return source->info.length == RF_UNKNOWN ? source->base->records : source->info.length;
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

/* The fields by which a saved state knows the source. A run may go on with other transforms. */
static inline const schema *source_saved_fields(const rf_source *source)
{
    source = source_untransformed(source);
    while (source->stands_in)
        source = source->lender;
    return &source->schema;
}

#endif

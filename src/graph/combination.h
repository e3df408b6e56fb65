/* What the built-in wrappers have in common: their members, their fields, and each worker's readers. */
#ifndef RF_GRAPH_COMBINATION_H
#define RF_GRAPH_COMBINATION_H

#include <ringfeed.h>

#include "base/bytes.h"
#include "graph/source.h"
#include "plan/deal.h"

typedef struct {
    rf_source *source;
    const rf_source_info *info;
    char *name;     /* NULL unless it is in a mix of named sources */
    uint64_t key;   /* a hash of that name, or else its number. It keys the member's shuffle and random streams */
    size_t *places; /* for each of its fields, the wrapper's */
    bool direct;    /* those are in a row and of the same shapes, so it can fill them itself */
} member;

/* A wrapper's context. */
typedef struct combination {
    const char *verb; /* for messages and the fingerprint, such as "zip" */
    const char *name; /* of the source: the verb, but for a stage */
    void *params;     /* the wrapper's own, freed with it */
    uint64_t hash;    /* of all in `params` that says which sample is where */
    bytes fields;     /* of rf_field, with names of their own */
    bool labelled;    /* the last field is the number of the sample's member */
    bool defers;      /* see deferred.h */
    lifecycle own;    /* of a stage, beside that of its member */

    /* Map-style: the member that has a sample, whose index it changes to the one there. NULL if all have a part. */
    size_t (*follow)(const struct combination *c, uint64_t *index);

    /* Makes the same wrapper of other sources. A shard stage has rfi_shard_stage_over() instead. */
    rf_source *(*over)(const rf_source *base, rf_source *const *sources, rf_error *error);

    size_t count;
    member members[];
} combination;

/* A wrapper's state in one worker. */
typedef struct {
    const combination *of;
    bytes indices;
    bytes foreseen; /* for hints.c */
    void *own;      /* a stage's state */
    bool has_own;

    /* For a mix: each member's table of parts, and a hash of the plan that they were made for. */
    deal *deals;
    uint64_t dealt_for;

    rf_reader *readers[];
} combiner;

/* Checks and retains the sources. Its `params` is `plan_size` zeros. */
combination *rfi_combination_new(const char *verb, rf_source *const *sources, size_t count, size_t plan_size,
                                 rf_error *error);

/* The same with a name for each source, unless `names` is NULL. Named sources are left out of its fingerprint. */
combination *rfi_combination_new_named(const char *verb, rf_source *const *sources, const char *const *names,
                                       size_t count, size_t plan_size, rf_error *error);

/* For a message: "source 2", or "source `web`". */
typedef struct {
    char text[128];
} member_title;

member_title rfi_member_title(const combination *c, size_t index);

/* Frees it, and returns NULL, as the wrapper that failed does. */
rf_source *rfi_combination_abandon(combination *c);

/* An RF_ERR_ARGUMENT, or another status, whose message begins "cannot VERB: ". */
rf_status rfi_combination_refuse(const combination *c, rf_status status, rf_error *error, const char *format, ...)
    RF_PRINTF(4, 5);

static inline size_t combination_field_count(const combination *c)
{
    return c->fields.size / sizeof(rf_field);
}

static inline rf_field *combination_field(const combination *c, size_t index)
{
    return (rf_field *)c->fields.data + index;
}

/* The field's index, or the count of fields. */
size_t rfi_combination_find_field(const combination *c, const char *name);
rf_status rfi_combination_add_field(combination *c, const rf_field *field, const char *name, rf_error *error);

/* Gives it the fields that its members share, wide enough for the values of each. */
rf_status rfi_combination_share_fields(combination *c, rf_error *error);

/* Part of that: a category has the same names in every member that has it. */
rf_status rfi_combination_check_categories(combination *c, rf_error *error);

bool rfi_combination_is_iterable(const combination *c);

/* Whether a transform of many rows is beneath it, whose results depend on the rows that come together. Accepts NULL. */
bool rfi_combination_has_batched(const combination *c);

/* What a wrapper's stream is like, beyond its spec and what follows from its members. */
typedef struct {
    bool mixes, stages, endless;
    bool slow_to_open;
    const uint64_t *part_bytes;
    rf_status (*slice)(void *iterator, uint64_t index, uint64_t count, rf_error *error);
    uint64_t (*prefetch)(void *state, const rf_shard *shard, const slice_hint *hints, size_t count);
} stream_traits;

/* These complete a spec, and free the combination if they fail. `tell` and `seek` are kept only where they can work. */
rf_source *rfi_combination_publish_map(combination *c, rf_map_spec spec, rf_error *error);
rf_source *rfi_combination_publish_iterable(combination *c, rf_iterable_spec spec, stream_traits traits,
                                            rf_error *error);

/* Frees the tables in `deals`. */
void rfi_combiner_forget_deals(combiner *w);

/* Room for the indices of a batch, or NULL with the failure in `rows`. */
uint64_t *rfi_combiner_indices(combiner *w, size_t count, rf_sample *rows);

/* Writes samples of a map-style member into `count` rows from row `first`. */
rf_status rfi_combiner_fill(combiner *w, size_t index, const uint64_t *indices, size_t count, rf_sample *rows,
                            size_t first);

/* Writes the label of the selected row, if the wrapper has one. */
rf_status rfi_combination_label(const combination *c, size_t index, rf_sample *rows);

rf_status rfi_member_copy(const member *m, const rf_sample *from, rf_sample *to);

#endif

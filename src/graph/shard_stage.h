/*
 * A stage that changes the number of rows, and so runs in the shard's owner.
 *
 * It reads its input in groups. A group is gathered, and then its rows are handed out. Only the place in the input
 * carries over to the next, so a cursor is the start of a group and a count, and a resume gathers just that group
 * again. Where a group ends must therefore follow from the data alone.
 */
#ifndef RF_GRAPH_SHARD_STAGE_H
#define RF_GRAPH_SHARD_STAGE_H

#include "graph/stage_input.h"

/* What one shard of the stage is told. */
typedef struct {
    uint64_t key;      /* of the seed, the pass, the shard and the group; 0 unless the loader shuffles */
    size_t batch_size; /* the most rows in a batch, for a stage that has `batch_at` */
} group_setting;

typedef struct {
    const char *name;
    const rf_field *fields; /* none: those of the input */
    size_t field_count;
    const char *fingerprint; /* may be NULL */
    void *context;
    bool costly; /* it runs the user's code, so it is worth reading a part in several shards to spread it */
    bool pools;  /* its rows do not follow the order of its input */

    /*
     * For a stage whose groups join many rows: about the stored bytes that make one full row or batch. A part's last is
     * not full, so small data gets few parts and shards. 0 for a stage that takes each row by itself.
     */
    uint64_t unit_bytes;

    /* `group` is so many zeroed bytes, one for each open shard, and `free_group` frees what it has come to own. */
    size_t group_size;
    void (*free_group)(void *group);

    /* Replaces the group with the next, and sets `*rows` to how many it gives, which may be none. */
    rf_status (*gather)(void *state, void *group, stage_input *input, const group_setting *setting, uint64_t *rows);

    /* Writes the group's rows from number `first` on. The input has not been used since `gather`. */
    rf_status (*write)(void *state, void *group, uint64_t first, size_t count, rf_sample *rows);

    /* For a stage that makes its own batches: the rows of the one that begins at `first`. */
    size_t (*batch_at)(const void *group, uint64_t first);

    /* As in the public specs. `state` above is the context, unless `worker_open` has replaced it. */
    rf_status (*worker_open)(void *context, const rf_worker *worker, void **state, rf_error *error);
    void (*worker_close)(void *state);
    void (*destroy)(void *context);
} shard_stage_spec;

/*
 * The context must not read `source` itself, since a split gives the stage another input with the same fields. If this
 * fails, `destroy` does not run.
 */
rf_source *rfi_shard_stage(rf_source *source, const shard_stage_spec *spec, rf_error *error);

/* For rfi_source_rebuild(): the same stage of another source, giving `fields`. It borrows the context. */
rf_source *rfi_shard_stage_over(const rf_source *stage, rf_source *source, const rf_field *fields, rf_error *error);

/* The spec of a source that is a shard stage. Its fields and texts are not kept. */
const shard_stage_spec *rfi_shard_stage_spec(const rf_source *stage);

/* Roughly how many full rows or batches a stage that joins rows gives in a pass; otherwise RF_UNKNOWN. */
uint64_t rfi_shard_stage_units(const rf_source *stage);

/* For `write`: copies rows of a table with the stage's own fields. They are those in `picks`, or else from `first` on.
 */
rf_status rfi_stage_copy_rows(rf_sample *rows, const table *from, const uint64_t *picks, size_t first, size_t count);

#endif

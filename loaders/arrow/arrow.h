/* Sources made of Arrow streams. Parquet is one. */
#ifndef RF_LOADERS_ARROW_H
#define RF_LOADERS_ARROW_H

#include "../driver/driver.h"
#include "../table/layout.h"
#include "base/table_reader.h"
#include "cell.h"

enum { ARROW_PAD, ARROW_OPTION_COUNT };

#define ARROW_OPTIONS [ARROW_PAD] = {.name = "pad", .type = OPTION_FLAG}

extern const stage *const rfi_arrow_stages[];

/* A schema as a table, in which each member of a struct is a column. It stays where it is. All zero is empty. */
typedef struct {
    arrow_type root;
    column_list columns;
    bytes types;             /* a pointer for each column */
    const arrow_type **used; /* once it is bound: the column for each use in the layout */
    cJSON *features;         /* Hugging Face's, which hold the names of the columns' classes; or NULL */
} arrow_table;

static inline const arrow_type *arrow_column_type(const arrow_table *table, size_t column)
{
    return ((const arrow_type *const *)table->types.data)[column];
}

/* What a source delivers, which the first schema and the options decide. All zero is empty. */
typedef struct {
    arrow_table table;
    table_layout layout;
    const char **needed; /* the columns of the schema that hold what is delivered */
    size_t needed_count;
} arrow_plan;

/* Free the table, and the plan, whatever the result. */
rf_status rfi_arrow_plan(arrow_plan *plan, const struct ArrowSchema *schema, const open_request *r, const char *name,
                         rf_error *error);
void rfi_arrow_plan_free(arrow_plan *plan);

/* Finds the plan's columns, by name, in the schema of one stream or file. Their encoding and order may differ. */
rf_status rfi_arrow_bind(arrow_table *table, const struct ArrowSchema *schema, const arrow_plan *plan, rf_error *error);
void rfi_arrow_table_free(arrow_table *table);

/* Some rows of a batch, and their place in a callback's rows. */
typedef struct {
    const arrow_plan *plan;
    const arrow_table *table;
    const struct ArrowArray *batch;
    int64_t first;
    size_t count;
    rf_sample *rows;
    size_t at;
    bytes *scratch;
} arrow_run;

/* After RF_ERR_SAMPLE, whose message lacks the place, `run->count` is the good rows before the bad one. */
rf_status rfi_arrow_write(arrow_run *run, rf_error *error);

typedef struct {
    driver_source base; /* its parts count rows. They have no content unless they are of files */
    rf_arrow_spec spec; /* for the caller's own streams, without its schema and lengths; of files, only `seekable` */

    const table_reader *reader; /* for files */
    bool mapped;                /* batches may lie in mappings of them */

    arrow_plan plan;
    uint64_t row_bytes; /* RF_UNKNOWN if they vary */
    uint64_t max_map_bytes;
    bytes held; /* in map mode: an arrow_part for each part, with all of its batches */
} arrow_source;

extern const source_type rfi_arrow_source_type;

/* Ends the preparing of a source that has its plan and its parts. */
rf_status rfi_arrow_finish(arrow_source *source, const open_request *r, rf_error *error);

#endif

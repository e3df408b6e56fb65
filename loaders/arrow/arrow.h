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

/* What a source delivers, which its schema and the options decide. It stays where it is. All zero is empty. */
typedef struct {
    arrow_type root;     /* the unified schema */
    column_list columns; /* each member of a struct is one */
    bytes types;         /* a pointer for each column */
    table_layout layout;
    const char **needed; /* the columns of the schema that hold what is delivered */
    size_t needed_count;
    bool of_files; /* so a column that one of them lacks is null there */
} arrow_plan;

static inline arrow_type *arrow_column_type(const arrow_plan *plan, size_t column)
{
    return ((arrow_type *const *)plan->types.data)[column];
}

/* Plans for the caller's schema, or for files' from rfi_arrow_union_save(). Free the plan whatever the result. */
rf_status rfi_arrow_plan(arrow_plan *plan, const struct ArrowSchema *schema, const open_request *r, const char *name,
                         rf_error *error);
rf_status rfi_arrow_plan_files(arrow_plan *plan, const cJSON *unified, dataset *d, const open_request *r,
                               rf_error *error);
void rfi_arrow_plan_free(arrow_plan *plan);

/* The schema of one stream or file. It stays where it is. All zero is empty. */
typedef struct {
    arrow_type root;
    const arrow_type **used; /* the column for each use in the layout, or NULL where the file lacks it */
} arrow_table;

/* Finds the plan's columns, by name. Their encoding and order may differ. Free the table whatever the result. */
rf_status rfi_arrow_bind(arrow_table *table, const struct ArrowSchema *schema, const arrow_plan *plan, rf_error *error);
void rfi_arrow_table_free(arrow_table *table);

/* Some rows of a batch, and their place in a callback's rows. */
typedef struct {
    const arrow_plan *plan;
    const arrow_table *table;
    size_t file; /* its number, if it is of a file */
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
    bool is_ipc;                /* so batches may lie in mappings of them */
    bool reads_sparsely;        /* some of Parquet's columns are left out, and a disk is not to read those ahead */

    arrow_plan plan;
    bool in_memory;        /* the caller's streams are cheap to read, so opening looks through them */
    uint64_t content_hash; /* of what it found there */
    uint64_t row_bytes;    /* RF_UNKNOWN if they vary */
    uint64_t max_map_bytes;
    bytes held; /* in map mode: an arrow_part for each part, with all of its batches */
} arrow_source;

extern const source_type rfi_arrow_source_type;

/* Ends the preparing of a source that has its plan and its parts. */
rf_status rfi_arrow_finish(arrow_source *source, const open_request *r, rf_error *error);

#endif

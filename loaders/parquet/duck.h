/* DuckDB as a reader of Parquet: one thread, no extensions, and results as Arrow. */
#ifndef RF_LOADERS_PARQUET_DUCK_H
#define RF_LOADERS_PARQUET_DUCK_H

#include "../arrow/abi.h"
#include "base/bytes.h"
#include "io/file.h"

typedef struct duck duck;

/* It has no thread of its own. Each process opens its own, and uses none that it inherits. */
rf_status rfi_duck_open(duck **d, rf_error *error);
void rfi_duck_close(duck *d);

/*
 * Reads only the file's footer. Gives its schema, which the caller releases, and appends the rows of each row group as
 * a uint64_t. Messages name the file.
 */
rf_status rfi_duck_describe(duck *d, const file *f, struct ArrowSchema *schema, bytes *groups, rf_error *error);

/* DuckDB numbers rows in a column of this name, so a file that has one of its own can only be read whole. */
#define DUCK_ROW_COLUMN "file_row_number"

/* The chosen columns of rows `begin` up to `end`, or with an `end` of RF_UNLIMITED, of all. */
rf_status rfi_duck_read(duck *d, const file *f, const rf_arrow_part *columns, uint64_t begin, uint64_t end,
                        struct ArrowArrayStream *stream, rf_error *error);

#endif

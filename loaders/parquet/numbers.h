/* Arrow's structs for columns of plain numbers, each in one allocation. DuckDB's own export takes hundreds. */
#ifndef RF_LOADERS_PARQUET_NUMBERS_H
#define RF_LOADERS_PARQUET_NUMBERS_H

#include <ringfeed.h>

#include "base/arrow_abi.h"

typedef struct {
    const char *name, *format; /* they must outlast the schema */
    size_t size;               /* of a value */

    /* Of the rows at hand. `validity` has a bit for each, or is NULL if none is null. */
    const void *values;
    const uint64_t *validity;
} number_column;

/* These return false when memory runs out. Only the root can be released. */
bool rfi_numbers_schema(const number_column *columns, size_t count, struct ArrowSchema *schema);
bool rfi_numbers_copy(const number_column *columns, size_t count, size_t rows, struct ArrowArray *batch);

#endif

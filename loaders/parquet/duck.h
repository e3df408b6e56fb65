/* DuckDB as a reader of Parquet: no thread of its own, no extensions, and results as Arrow. */
#ifndef RF_LOADERS_PARQUET_DUCK_H
#define RF_LOADERS_PARQUET_DUCK_H

#include "base/table_reader.h"

/* DuckDB numbers rows in a column of this name, so a file that has one of its own can only be read whole. */
#define DUCK_ROW_COLUMN "file_row_number"

extern const table_reader rfi_duck;

#endif

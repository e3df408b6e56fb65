/*
 * Parquet's older timestamps count days from 4714 BC. Spark overflows in writing one near the year 290,000, and DuckDB
 * then gives a time long before that first day, with no error.
 */
#ifndef RF_LOADERS_PARQUET_INT96_H
#define RF_LOADERS_PARQUET_INT96_H

#include <ringfeed.h>

#include "base/arrow_abi.h"

/* Whether a column, at any depth, has the type that DuckDB gives them. */
bool rfi_int96_is_possible(const struct ArrowSchema *schema);

rf_status rfi_int96_check(const struct ArrowSchema *schema, const struct ArrowArray *batch, rf_error *error);

#endif

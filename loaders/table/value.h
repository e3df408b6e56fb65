/* The values of a table's cells, on their way into fields. */
#ifndef RF_LOADERS_TABLE_VALUE_H
#define RF_LOADERS_TABLE_VALUE_H

#include "base/element.h"
#include "base/utf8.h"
#include "layout.h"

/*
 * The conversions that cannot fail, at the speed of memory, to every `stride`th element of `to`. `from` need not be
 * aligned. False leaves the numbers to number_store().
 */
bool rfi_numbers_convert(const void *from, rf_dtype stored, size_t count, void *to, rf_dtype dtype, size_t stride);

/* The calls below fail with RF_ERR_SAMPLE, and a message that lacks the place. */

/* For a value that does not fit its field. `shown` is the value as the file has it. */
rf_status rfi_refuse_value(const column_use *use, const rf_field *field, const char *shown, rf_error *error);
rf_status rfi_refuse_number(const column_use *use, const rf_field *field, cell_number n, rf_error *error);

/* Checks an array against the sizes in its field's type. */
rf_status rfi_check_shape(const column_use *use, const rf_field *field, const int64_t *shape, rf_error *error);

/* Stores NaN for a stacked column that has no value. */
rf_status rfi_stack_missing(const column_use *use, const rf_field *field, void *to, rf_error *error);

#define NOT_UTF8 "has text that is not UTF-8; to keep it, make the column bytes with the option `types`"

#endif

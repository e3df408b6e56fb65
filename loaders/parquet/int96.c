#include "int96.h"

#include <string.h>

#include "../arrow/cell.h"

#define FIRST_JULIAN_DAY (-2440588 * INT64_C(86400000000)) /* in microseconds since 1970 */

static bool is_timestamp(const struct ArrowSchema *schema)
{
    return strcmp(schema->format, "tsu:") == 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
bool rfi_int96_is_possible(const struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (rfi_int96_is_possible(schema->children[i]))
            return true;
    return is_timestamp(schema);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static bool has_overflow(const struct ArrowSchema *schema, const struct ArrowArray *array)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (has_overflow(schema->children[i], array->children[i]))
            return true;
    if (!is_timestamp(schema))
        return false;

    const int64_t *times = array->buffers[1];
    for (int64_t at = array->offset; at < array->offset + array->length; at++)
        if ((!array->buffers[0] || bit_at(array->buffers[0], at)) && times[at] < FIRST_JULIAN_DAY)
            return true;
    return false;
}

rf_status rfi_int96_check(const struct ArrowSchema *schema, const struct ArrowArray *batch, rf_error *error)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (has_overflow(schema->children[i], batch->children[i]))
            return rf_error_set(
                error, RF_ERR_FORMAT,
                "from here on, `%s` has an INT96 timestamp that overflowed when it was written; write it again as "
                "TIMESTAMP_MICROS, or leave it out with the option `fields`",
                schema->children[i]->name);
    return RF_OK;
}

/* One field of a table: sizing, copying and padding its rows. */
#include <string.h>

#include "base/element.h"
#include "base/error.h"
#include "base/number.h"
#include "batch/table.h"

void rfi_column_fill(column *c, size_t row)
{
    const field_type *type = c->type;

    if (c->filled >= row)
        return;
    if (!c->offsets)
        memset(c->data + column_start(c, c->filled), 0, (row - c->filled) * type->row_bytes);
    for (size_t empty = c->filled; c->offsets && empty < row; empty++) {
        c->offsets[empty + 1] = c->offsets[empty];
        for (int d = 0; d < type->ndim; d++)
            c->shapes[empty * (size_t)type->ndim + (size_t)d] = type->shape[d] == RF_VARIABLE ? 0 : type->shape[d];
    }
    c->filled = row;
}

rf_status rfi_column_reserve(table *t, column *c, size_t size, size_t keep, rf_error *error)
{
    if (size <= c->room)
        return RF_OK;

    const span values = t->store->reserve(t->store, c->block, size, keep, error);
    if (!values.data)
        return RF_ERR_MEMORY;
    c->data = values.data;
    c->room = values.size;
    return RF_OK;
}

/* The elements in `count` arrays of a shape, or RF_UNLIMITED if no memory could hold them. */
static uint64_t elements_in(const column *c, uint64_t count, const int64_t *shape, rf_error *error)
{
    for (int d = 0; d < c->type->ndim; d++) {
        if (__builtin_mul_overflow(count, shape[d], &count) || count > MAX_BYTES) {
            rf_error_set(error, RF_ERR_MEMORY, "field \"%s\": no memory holds over 2^46 elements",
                         c->type->field->name);
            return RF_UNLIMITED;
        }
    }
    return count;
}

void *rfi_column_reshape(table *t, column *c, size_t row, const int64_t *shape, rf_error *error)
{
    const size_t ndim = (size_t)c->type->ndim;
    const uint64_t elements = elements_in(c, 1, shape, error);

    if (elements == RF_UNLIMITED)
        return NULL;
    if (c->filled < row)
        rfi_column_fill(c, row);

    const size_t start = column_start(c, row);
    if (rfi_column_reserve(t, c, start + elements * c->type->element, column_start(c, c->filled), error) != RF_OK)
        return NULL;
    for (size_t d = 0; d < ndim; d++)
        c->shapes[row * ndim + d] = shape[d];
    c->offsets[row + 1] = c->offsets[row] + (int64_t)elements;
    c->filled = row + 1;
    if (c->nulls)
        c->nulls[row] = false;
    return c->data + start;
}

rf_status rfi_column_copy(table *t, column *c, size_t row, const column *from, size_t from_row, rf_error *error)
{
    if (c->offsets && !rfi_column_reshape(t, c, row, column_shape(from, from_row), error))
        return RF_ERR_MEMORY;
    if (c->filled < row)
        rfi_column_fill(c, row);
    c->filled = max_u64(c->filled, row + 1);

    const size_t start = column_start(from, from_row);
    memmove(c->data + column_start(c, row), from->data + start, column_start(from, from_row + 1) - start);
    if (c->nulls)
        c->nulls[row] = from->nulls && from->nulls[from_row];
    return RF_OK;
}

static void append_shapes(column *c, const column *from, size_t first, size_t count)
{
    const size_t ndim = (size_t)c->type->ndim;
    int64_t *offsets = c->offsets + c->filled, *shapes = c->shapes + c->filled * ndim;

    if (from->offsets) {
        const int64_t shift = offsets[0] - from->offsets[first];

        memcpy(shapes, column_shape(from, first), count * ndim * sizeof *shapes);
        for (size_t row = 1; row <= count; row++)
            offsets[row] = from->offsets[first + row] + shift;
        return;
    }

    const int64_t elements = (int64_t)(from->type->row_bytes / from->type->element);
    for (size_t row = 0; row < count; row++) {
        memcpy(shapes + row * ndim, from->type->shape, ndim * sizeof *shapes);
        offsets[row + 1] = offsets[row] + elements;
    }
}

rf_status rfi_column_append(table *t, column *c, const column *from, size_t first, size_t count, rf_error *error)
{
    const size_t used = column_start(c, c->filled), start = column_start(from, first);
    const size_t size = column_start(from, first + count) - start;

    if (c->offsets) {
        RETURN_ON_ERROR(rfi_column_reserve(t, c, used + size, used, error));
        append_shapes(c, from, first, count);
    }
    memcpy(c->data + used, from->data + start, size);
    if (c->nulls)
        memcpy(c->nulls + c->filled, from->nulls + first, count);
    c->filled += count;
    return RF_OK;
}

void rfi_column_bounds(const column *c, size_t rows, int64_t *shape)
{
    const uint64_t multiple = c->type->field->pad_multiple;

    for (int d = 0; d < c->type->ndim; d++) {
        shape[d] = c->type->shape[d];
        if (shape[d] != RF_VARIABLE)
            continue;
        shape[d] = 0;
        for (size_t row = 0; row < rows; row++)
            shape[d] = (int64_t)max_u64((uint64_t)shape[d], (uint64_t)column_shape(c, row)[d]);
        if (multiple > 1)
            shape[d] = (int64_t)(divide_up((uint64_t)shape[d], multiple) * multiple);
    }
}

/* The shape and the bounds of an array, from some dimension inwards. */
typedef struct {
    const int64_t *shape, *bounds;
    int ndim;
} extent;

/*
 * Spreads an array of `size` bytes over `padded` bytes at `to`, which is not before `from`. It works from the end, so
 * nothing is overwritten before it has moved.
 */
// NOLINTNEXTLINE(misc-no-recursion): once for each dimension
static void spread(const field_type *type, unsigned char *to, size_t padded, const unsigned char *from, size_t size,
                   extent e)
{
    const size_t count = size ? (size_t)e.shape[0] : 0;
    const size_t step = count ? size / count : 0, padded_step = padded / max_u64((uint64_t)e.bounds[0], 1);
    const size_t spare = padded - count * padded_step;
    unsigned char *values = type->field->pad_left ? to + spare : to;
    unsigned char *padding = type->field->pad_left ? to : to + padded - spare;

    if (step == padded_step || e.ndim == 1) {
        memmove(values, from, size);
    } else {
        for (size_t i = count; i-- > 0;)
            spread(type, values + i * padded_step, padded_step, from + i * step, step,
                   (extent){e.shape + 1, e.bounds + 1, e.ndim - 1});
    }
    rfi_element_fill(padding, spare, type->field->pad_value, type->element);
}

rf_status rfi_column_pad(table *t, column *c, rf_error *error)
{
    int64_t bounds[RF_MAX_DIMS] = {0};

    if (!t->rows)
        return RF_OK;
    rfi_column_bounds(c, t->rows, bounds);

    const uint64_t total = elements_in(c, t->rows, bounds, error);
    if (total == RF_UNLIMITED ||
        rfi_column_reserve(t, c, total * c->type->element, column_start(c, t->rows), error) != RF_OK)
        return RF_ERR_MEMORY;

    const size_t each = total / t->rows, padded = each * c->type->element;
    for (size_t row = t->rows; row-- > 0;) {
        const size_t start = column_start(c, row);
        spread(c->type, c->data + row * padded, padded, c->data + start, column_start(c, row + 1) - start,
               (extent){column_shape(c, row), bounds, c->type->ndim});
        c->offsets[row + 1] = (int64_t)((row + 1) * each);
    }
    return RF_OK;
}

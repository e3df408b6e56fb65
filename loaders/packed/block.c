/*
 * A block is a count of rows and then each field in turn: a byte a row for nulls, the sizes of its variable dimensions,
 * and its values. Like values lie together, so they compress well and fixed fields are copied in runs.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "packed.h"

enum { NULLS, SIZES, VALUES, RUNS };

static bool append_zeros(bytes *run, size_t size)
{
    if (!rfi_bytes_reserve(run, run->size + size))
        return false;
    memset(run->data + run->size, 0, size);
    run->size += size;
    return true;
}

static rf_status add_value(block_builder *b, const rf_sample *sample, size_t field, rf_error *error)
{
    const field_type *type = &b->fields->types[field];
    const bool null = rf_sample_is_null(sample, field);
    const int64_t *shape = null || !type->variable_dims ? NULL : rf_sample_shape(sample, field);
    bytes *runs = &b->runs[field * RUNS];
    size_t size = 0;
    const void *value = null ? NULL : rf_sample_value(sample, field, &size);

    if (!type->variable_dims)
        size = type->row_bytes;
    b->size += type->field->nullable + (size_t)type->variable_dims * sizeof *shape + size;
    if (b->size > MOST_FRAME_BYTES)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a value of `%s` has %zu bytes, and a frame of a packed shard holds at most 1 GiB",
                            type->field->name, size);

    bool good = !type->field->nullable || rfi_bytes_append(&runs[NULLS], &null, 1);
    for (int d = 0; good && type->variable_dims && d < type->ndim; d++)
        if (type->shape[d] == RF_VARIABLE)
            good = rfi_bytes_append(&runs[SIZES], shape ? &shape[d] : &(int64_t){0}, sizeof *shape);
    good = good && (value ? rfi_bytes_append(&runs[VALUES], value, size) : append_zeros(&runs[VALUES], size));
    return good ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_block_add(block_builder *b, const rf_sample *sample, rf_error *error)
{
    if (!b->runs && !(b->runs = calloc(b->fields->count * RUNS, sizeof *b->runs)))
        return rfi_error_no_memory(error);
    if (b->rows++ == 0)
        b->size = sizeof b->rows;
    for (size_t field = 0; field < b->fields->count; field++)
        RETURN_ON_ERROR(add_value(b, sample, field, error));
    return RF_OK;
}

void rfi_block_take(block_builder *b, unsigned char *to)
{
    to = mempcpy(to, &b->rows, sizeof b->rows);
    for (bytes *run = b->runs; run < b->runs + b->fields->count * RUNS; run++) {
        if (run->size)
            to = mempcpy(to, run->data, run->size);
        run->size = 0;
    }
    b->rows = b->size = 0;
}

void rfi_block_builder_free(block_builder *b)
{
    for (size_t i = 0; b->runs && i < b->fields->count * RUNS; i++)
        rfi_bytes_free(&b->runs[i]);
    free(b->runs);
    b->runs = NULL;
}

typedef struct {
    const unsigned char *at, *end;
} remainder_of_block;

static const unsigned char *cut_off(remainder_of_block *rest, uint64_t size)
{
    const unsigned char *start = rest->at;

    if (size > (uint64_t)(rest->end - start))
        return NULL;
    rest->at += size;
    return start;
}

static int64_t size_at(const block_column *c, uint64_t index)
{
    int64_t size;

    memcpy(&size, c->sizes + index * sizeof size, sizeof size);
    return size;
}

/* Notes where each row's values begin, and returns the bytes of all, or more than a frame holds. */
static uint64_t measure_rows(const block_column *c, const field_type *type, uint64_t rows, uint32_t *starts)
{
    uint64_t total = 0;

    for (uint64_t row = 0, index = 0; row < rows && total <= MOST_FRAME_BYTES; row++) {
        uint64_t size = type->row_bytes;
        for (int d = 0; d < type->variable_dims; d++, index++)
            if (size_at(c, index) < 0 || __builtin_mul_overflow(size, size_at(c, index), &size) || size > MAX_BYTES)
                return RF_UNLIMITED;
        starts[row] = (uint32_t)total;
        total += size;
    }
    return total;
}

static rf_status parse_column(block *b, const field_type *type, block_column *c, remainder_of_block *rest)
{
    uint64_t size = b->rows * type->row_bytes;

    if (!(c->nulls = cut_off(rest, type->field->nullable ? b->rows : 0)) ||
        !(c->sizes = cut_off(rest, b->rows * (uint64_t)type->variable_dims * sizeof(int64_t))))
        return RF_ERR_FORMAT;
    if (type->variable_dims) {
        if (!rfi_bytes_reserve(&b->starts, b->starts.size + b->rows * sizeof(uint32_t)))
            return RF_ERR_MEMORY;
        c->first_start = b->starts.size / sizeof(uint32_t);
        b->starts.size += b->rows * sizeof(uint32_t);
        size = measure_rows(c, type, b->rows, (uint32_t *)b->starts.data + c->first_start);
    }
    return (c->values = cut_off(rest, size)) ? RF_OK : RF_ERR_FORMAT;
}

rf_status rfi_block_parse(block *b, const schema *fields, uint64_t rows, rf_error *error)
{
    remainder_of_block rest = {b->plain.data, b->plain.data + b->plain.size};
    const unsigned char *count = cut_off(&rest, sizeof rows);
    rf_status status =
        count && memcmp(count, &rows, sizeof rows) == 0 && rows <= MOST_BLOCK_ROWS ? RF_OK : RF_ERR_FORMAT;

    b->rows = rows;
    b->starts.size = 0;
    if (!rfi_bytes_reserve(&b->columns, fields->count * sizeof(block_column)))
        status = RF_ERR_MEMORY;
    for (size_t i = 0; status == RF_OK && i < fields->count; i++)
        status = parse_column(b, &fields->types[i], (block_column *)b->columns.data + i, &rest);
    if (status == RF_ERR_MEMORY)
        return rfi_error_no_memory(error);
    if (status != RF_OK || rest.at != rest.end)
        return rf_error_set(error, RF_ERR_FORMAT, "it does not hold the %" PRIu64 " samples that the index promises",
                            rows);
    return RF_OK;
}

static rf_status copy_variable(const block *b, const block_column *c, const field_type *type, uint64_t row,
                               rf_sample *out, size_t out_field)
{
    uint64_t index = row * (uint64_t)type->variable_dims, size = type->row_bytes;
    int64_t shape[RF_MAX_DIMS];

    for (int d = 0; d < type->ndim; d++) {
        shape[d] = type->shape[d];
        if (shape[d] == RF_VARIABLE)
            size *= (uint64_t)(shape[d] = size_at(c, index++));
    }

    void *to = rf_sample_reshape(out, out_field, shape);
    if (to)
        memcpy(to, c->values + ((const uint32_t *)b->starts.data)[c->first_start + row], size);
    return to ? RF_OK : RF_ERR_MEMORY;
}

rf_status rfi_block_copy(const block *b, const schema *fields, size_t field, uint64_t row, size_t count, rf_sample *out,
                         size_t out_field, size_t at)
{
    const block_column *c = (const block_column *)b->columns.data + field;
    const field_type *type = &fields->types[field];
    const bool nullable = type->field->nullable;

    RETURN_ON_ERROR(rf_sample_select(out, at));
    if (!type->variable_dims) {
        memcpy(rf_sample_data(out, out_field), c->values + row * type->row_bytes, count * type->row_bytes);
        if (!nullable)
            return RF_OK;
    }
    for (size_t i = 0; i < count; i++) {
        const bool null = nullable && c->nulls[row + i];

        if (!null && !type->variable_dims)
            continue;
        RETURN_ON_ERROR(rf_sample_select(out, at + i));
        RETURN_ON_ERROR(null ? rf_sample_set_null(out, out_field) : copy_variable(b, c, type, row + i, out, out_field));
    }
    return RF_OK;
}

void rfi_block_free(block *b)
{
    rfi_bytes_free(&b->plain);
    rfi_bytes_free(&b->columns);
    rfi_bytes_free(&b->starts);
}

#include "batch/sample.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"

/* Fails the sample for a mistake in the callback. The first mistake is the one reported. */
RF_PRINTF(2, 3) __attribute__((cold)) static rf_status misuse(rf_sample *sample, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    rfi_error_vset(sample->broken ? NULL : sample->error, RF_ERR_ARGUMENT, format, arguments);
    va_end(arguments);
    sample->broken = true;
    return RF_ERR_ARGUMENT;
}

static const column *readable(const rf_sample *sample, size_t field)
{
    return field < sample->table->schema->count ? &sample->table->columns[field] : NULL;
}

static column *writable(rf_sample *sample, size_t field)
{
    if (sample->collates || sample->read_only) {
        misuse(sample, sample->collates ? "`collate` makes attachments, and has no rows to write"
                                        : "a stage cannot write to its input");
        return NULL;
    }
    if (field < sample->table->schema->count)
        return &sample->table->columns[field];
    misuse(sample, "there is no field %zu: the sample has %zu", field, sample->table->schema->count);
    return NULL;
}

static const char *name_of(const column *c)
{
    return c->type->field->name;
}

static rf_status status_of(const rf_sample *sample)
{
    return sample->broken ? sample->error->status : RF_OK;
}

/* Claims a fixed field's rows from the selected one up to `end`. */
static void *claim_fixed(rf_sample *sample, column *c, size_t end)
{
    if (c->filled < sample->row)
        rfi_column_fill(c, sample->row);
    c->filled = max_u64(c->filled, end);
    return c->data + sample->row * c->type->row_bytes;
}

/* Claims the selected row of a fixed field, for a value that takes the place of any null. */
static void *claim_value(rf_sample *sample, column *c)
{
    if (c->nulls)
        c->nulls[sample->row] = false;
    return claim_fixed(sample, c, sample->row + 1);
}

void *rf_sample_data(rf_sample *sample, size_t field)
{
    column *c = writable(sample, field);

    if (!c)
        return NULL;
    if (!c->offsets)
        return claim_fixed(sample, c, sample->end);
    if (sample->row < c->filled)
        return c->data + column_start(c, sample->row);
    misuse(sample, "field \"%s\" varies in size; call rf_sample_resize() first", name_of(c));
    return NULL;
}

static bool accepts_shape(rf_sample *sample, const column *c, const int64_t *shape)
{
    for (int d = 0; d < c->type->ndim; d++) {
        const int64_t declared = c->type->shape[d];
        if (shape[d] < 0 || (declared != RF_VARIABLE && shape[d] != declared)) {
            misuse(sample, "field \"%s\": dimension %d cannot be %" PRId64, name_of(c), d, shape[d]);
            return false;
        }
    }
    if (c->offsets && sample->row + 1 < c->filled) {
        misuse(sample, "field \"%s\": row %zu was sized after a later one; size them in rising order", name_of(c),
               sample->row - sample->first);
        return false;
    }
    return true;
}

void *rf_sample_reshape(rf_sample *sample, size_t field, const int64_t *shape)
{
    column *c = writable(sample, field);

    if (!c || !accepts_shape(sample, c, shape))
        return NULL;
    if (!c->offsets)
        return claim_value(sample, c);

    void *data = rfi_column_reshape(sample->table, c, sample->row, shape, sample->error);
    sample->broken |= !data;
    return data;
}

/* The field's shape, with `length` for every variable dimension. */
static void shape_with(const column *c, size_t length, int64_t *shape)
{
    for (int d = 0; d < c->type->ndim; d++)
        shape[d] = c->type->shape[d] == RF_VARIABLE ? (int64_t)length : c->type->shape[d];
}

void *rf_sample_resize(rf_sample *sample, size_t field, size_t length)
{
    const column *c = writable(sample, field);
    int64_t shape[RF_MAX_DIMS] = {0};

    if (!c)
        return NULL;
    if (c->type->variable_dims != 1) {
        misuse(sample, "field \"%s\" has %d variable dimensions, not one; use %s", name_of(c), c->type->variable_dims,
               c->offsets ? "rf_sample_reshape()" : "rf_sample_data()");
        return NULL;
    }
    shape_with(c, length, shape);
    return rf_sample_reshape(sample, field, shape);
}

rf_status rf_sample_write(rf_sample *sample, size_t field, const void *data, size_t size)
{
    column *c = writable(sample, field);

    if (!c)
        return RF_ERR_ARGUMENT;

    const size_t unit = c->type->row_bytes;
    const size_t length = !c->offsets ? 1 : unit > 1 ? size / unit : size;
    if (length * unit != size)
        return misuse(sample, "field \"%s\" takes %s%zu bytes, but was given %zu", name_of(c),
                      c->offsets ? "a multiple of " : "", unit, size);

    void *to = c->offsets ? rf_sample_resize(sample, field, length) : claim_value(sample, c);
    if (to && size)
        memcpy(to, data, size);
    return status_of(sample);
}

rf_status rf_sample_set_null(rf_sample *sample, size_t field)
{
    column *c = writable(sample, field);
    int64_t shape[RF_MAX_DIMS] = {0};

    if (!c)
        return RF_ERR_ARGUMENT;
    if (!c->nulls)
        return misuse(sample, "field \"%s\" was given no value, but is not `nullable`", name_of(c));
    shape_with(c, 0, shape);
    if (!c->offsets || rf_sample_reshape(sample, field, shape))
        c->nulls[sample->row] = true;
    return status_of(sample);
}

rf_status rf_sample_copy(rf_sample *to, size_t to_field, const rf_sample *from, size_t from_field)
{
    column *c = writable(to, to_field);
    const column *source = readable(from, from_field);

    if (!c)
        return RF_ERR_ARGUMENT;

    const bool null = rf_sample_is_null(from, from_field);
    if (!source || (from->row >= source->filled && !null))
        return misuse(to, "field %zu of the sample to copy from is not there, or has not been written", from_field);
    if (c->type->field->dtype != source->type->field->dtype || c->type->ndim != source->type->ndim)
        return misuse(to, "field \"%s\" cannot be copied to \"%s\": their dtypes or dimensions differ", name_of(source),
                      name_of(c));
    if (null)
        return rf_sample_set_null(to, to_field);
    if (accepts_shape(to, c, column_shape(source, from->row)))
        to->broken |= rfi_column_copy(to->table, c, to->row, source, from->row, to->error) != RF_OK;
    return status_of(to);
}

/* Coming back to a row must not repeat its numbers. A callback that draws none pays nothing for that. */
static bool swap_draws(rf_sample *rows, size_t row)
{
    if (rows->draws && !rows->draws_saved) {
        const size_t size = (rows->end - rows->first) * sizeof rows->draws;
        if (!rfi_bytes_reserve(rows->saved_draws, size))
            return false;
        memset(rows->saved_draws->data, 0, size);
        rows->draws_saved = true;
    }
    if (rows->draws_saved) {
        uint64_t *counts = (uint64_t *)rows->saved_draws->data;
        counts[rows->row - rows->first] = rows->draws;
        rows->draws = counts[row];
    }
    return true;
}

rf_status rf_sample_select(rf_sample *rows, size_t row)
{
    if (row >= rows->end - rows->first)
        return misuse(rows, "there is no row %zu: the callback was given %zu", row, rows->end - rows->first);
    if (rows->row != rows->first + row && !swap_draws(rows, row)) {
        rows->broken = true;
        return rfi_error_no_memory(rows->error);
    }
    rows->row = rows->first + row;
    return RF_OK;
}

rf_status rf_sample_emit(rf_sample *out)
{
    table *t = out->table;

    if (!out->emits)
        return misuse(out, "rf_sample_emit() is for the `out` of a flat_map");
    RETURN_ON_ERROR(status_of(out));

    const uint64_t id = rf_sample_id(out);
    rfi_table_commit(t, 1, out->end);
    if (t->rows == t->capacity && rfi_scratch_grow((scratch *)t, 2 * t->capacity, out->error) != RF_OK) {
        t->rows--; /* so that the callback still has a row to write */
        out->broken = true;
        return RF_ERR_MEMORY;
    }
    out->first = out->row = t->rows;
    out->end = t->rows + 1;
    t->ids[t->rows] = id;
    return RF_OK;
}

void *rf_sample_attach(rf_sample *rows, size_t size)
{
    if (rows->table->schema->count && !rows->collates) {
        misuse(rows, "only a source with no fields can make attachments");
        return NULL;
    }

    void *data = rfi_table_attach(rows->table, size, rows->error);
    rows->broken |= !data;
    return data;
}

rf_status rf_sample_carry(rf_sample *rows, const void *data, size_t size)
{
    if (rows->table->schema->count)
        return misuse(rows, "only a source with no fields can carry bytes");

    const rf_status status = rfi_carry_write(rows->table->store, data, size, rows->error);
    rows->table->carry = status == RF_OK ? CARRY_NEW : CARRY_NONE;
    rows->broken |= status != RF_OK;
    return status;
}

const void *rf_sample_carried(const rf_sample *rows, size_t *size)
{
    *size = 0;
    return rows->table->carry == CARRY_OLD ? rfi_carry_read(rows->table->store, size) : NULL;
}

rf_status rf_sample_fail(rf_sample *sample, rf_status status, const char *format, ...)
{
    va_list arguments;

    if (sample->broken)
        return status_of(sample);
    va_start(arguments, format);
    status = rfi_error_vset(sample->error, status < 0 ? status : RF_ERR_SOURCE, format, arguments);
    va_end(arguments);
    return status;
}

rf_status rf_sample_set_error(rf_sample *sample, const rf_error *cause)
{
    const rf_reason reason = cause->reason; /* `cause` may be the sample's own error */
    const uint64_t payload = cause->payload;
    const rf_status status = rf_sample_fail(sample, cause->status, "%s", cause->message);

    if (sample->error && !sample->broken) {
        sample->error->reason = reason;
        sample->error->payload = payload;
    }
    return status;
}

uint64_t rf_sample_random(rf_sample *sample)
{
    return hash_pair(hash_pair(sample->key, sample_position(sample)), sample->draws++);
}

uint64_t rf_sample_epoch(const rf_sample *sample)
{
    return sample->epoch;
}

uint64_t rf_sample_id(const rf_sample *sample)
{
    return sample->table->ids[sample->row];
}

const void *rf_sample_value(const rf_sample *sample, size_t field, size_t *size)
{
    const column *c = readable(sample, field);
    const bool written = c && sample->row < c->filled;
    const size_t start = written ? column_start(c, sample->row) : 0;

    if (size)
        *size = written ? column_start(c, sample->row + 1) - start : 0;
    return written ? c->data + start : NULL;
}

const int64_t *rf_sample_shape(const rf_sample *sample, size_t field)
{
    const column *c = readable(sample, field);

    return c && (!c->offsets || sample->row < c->filled) ? column_shape(c, sample->row) : NULL;
}

bool rf_sample_is_null(const rf_sample *sample, size_t field)
{
    const column *c = readable(sample, field);

    return c && c->nulls && c->nulls[sample->row];
}

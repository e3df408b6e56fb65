/* From Arrow's arrays into a batch, a column at a time. */
#include "arrow.h"
#include "base/error.h"

/* One column of a run. */
typedef struct {
    const arrow_run *run;
    const column_use *use;
    const rf_field *field;
    const arrow_type *type;
    rf_error *error; /* for a bad cell */
} column_writer;

static const char bad_index[] = "has an index that is not in its dictionary, or a damaged offset";

/* The cell of a row. `*null`: a struct around it has no value there. `*plain`: none can lack one, in any row. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static arrow_cell locate(const arrow_type *type, const struct ArrowArray *batch, int64_t row, bool *null, bool *plain)
{
    if (!type->parent)
        return (arrow_cell){type, batch, batch->offset + row};

    const arrow_cell outer = locate(type->parent, batch, row, null, plain);
    *null |= cell_is_null(outer);
    *plain &= !array_may_have_nulls(outer.type, outer.array);
    return cell_in_child(outer, (size_t)(type - type->parent->children), outer.at);
}

static bool spread_bits(arrow_cell c, size_t count, float *to, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        to[i * stride] = bit_at(c.array->buffers[1], c.at + (int64_t)i);
    return true;
}

static const char *numbers_at(arrow_cell c)
{
    return (const char *)c.array->buffers[1] + (size_t)c.at * rf_dtype_size(c.type->stored);
}

/* The common cases, at the speed of memory and with no regard to nulls. False leaves it to the general one. */
static bool convert_numbers(arrow_cell c, size_t count, rf_dtype dtype, void *to, size_t stride)
{
    if (c.type->kind == ARROW_NUMBER)
        return rfi_numbers_convert(numbers_at(c), c.type->stored, count, to, dtype, stride);
    return c.type->kind == ARROW_BOOL && dtype == RF_FLOAT32 && spread_bits(c, count, to, stride);
}

static bool copy_numbers(arrow_cell c, size_t count, rf_dtype dtype, void *to, size_t stride)
{
    return !array_may_have_nulls(c.type, c.array) && convert_numbers(c, count, dtype, to, stride);
}

/* The same for a stack of float32, in which a null is NaN. */
static bool stack_floats(arrow_cell c, size_t count, float *to, size_t stride)
{
    if (!convert_numbers(c, count, RF_FLOAT32, to, stride))
        return false;
    if (array_may_have_nulls(c.type, c.array))
        for (size_t i = 0; i < count; i++)
            to[i * stride] = bit_at(c.array->buffers[0], c.at + (int64_t)i) ? to[i * stride] : NAN;
    return true;
}

/* Storing a column by itself touches a cache line for every value, so a stack's are stored several at a time. */
enum { BAND = 8, BAND_ROWS = 256, LEAST_BAND_ROWS = 16 };

/* Whether BAND uses from this one on are neighbours in a stack of float32. */
static bool begins_band(const arrow_run *run, size_t first)
{
    const table_layout *layout = &run->plan->layout;
    const column_use *use = &layout->uses[first];
    bool good = run->count >= LEAST_BAND_ROWS && first + BAND <= layout->use_count &&
                layout->fields[use->field].dtype == RF_FLOAT32;

    for (size_t k = 1; good && k < BAND; k++)
        good = use[k].field == use->field && use[k].slot == use->slot + k;
    return good;
}

static void interleave(const char *const from[BAND], size_t count, float *restrict to, size_t stride)
{
    for (size_t i = 0; i < count; i++, to += stride) {
#pragma GCC unroll BAND
        for (size_t k = 0; k < BAND; k++)
            memcpy(&to[k], from[k] + i * sizeof *to, sizeof *to);
    }
}

/* False leaves the columns to be written one by one. */
static bool write_band(const arrow_run *run, size_t first)
{
    const column_use *use = &run->plan->layout.uses[first];
    float converted[BAND][BAND_ROWS];
    const char *from[BAND];

    if (rf_sample_select(run->rows, run->at) != RF_OK)
        return false;

    float *to = (float *)rf_sample_data(run->rows, use->field) + use->slot;
    for (size_t done = 0; done < run->count; done += BAND_ROWS) {
        const size_t count = min_u64(run->count - done, BAND_ROWS);

        for (size_t k = 0; k < BAND; k++) {
            bool null = false, plain = true;
            const arrow_cell c =
                locate(run->table->used[first + k], run->batch, run->first + (int64_t)done, &null, &plain);
            const bool ready = c.type->stored == RF_FLOAT32 && !array_may_have_nulls(c.type, c.array);

            if (!plain || (!ready && !stack_floats(c, count, converted[k], 1)))
                return false;
            from[k] = ready ? numbers_at(c) : (const char *)converted[k];
        }
        interleave(from, count, to + done * use->width, use->width);
    }
    return true;
}

static rf_status refuse(column_writer *w, const char *fault)
{
    return rf_error_set(w->error, RF_ERR_SAMPLE, "`%s` %s", w->use->name, fault);
}

/* The cell is resolved. */
static rf_status write_number(column_writer *w, arrow_cell c, void *to)
{
    cell_number n;

    if (w->field->dtype == RF_FLOAT16)
        memcpy(to, (const char *)c.array->buffers[1] + 2 * c.at, 2);
    else if (!rfi_cell_number(c, &n))
        return refuse(w, "has a time that its field's type does not hold");
    else if (!number_store(n, w->field->dtype, to))
        return rfi_refuse_number(w->use, w->field, n, w->error);
    return RF_OK;
}

static const char null_in_list[] = "has a null inside a list; to keep it, make the column json with the option `types`";

/* Goes from `*count` lists to their elements, which make a dimension only if all the lists are equally long. */
static rf_status descend(column_writer *w, arrow_cell *c, int64_t *count, int64_t *length)
{
    for (arrow_cell list = *c; list.at < c->at + *count; list.at++) {
        if (cell_is_null(list))
            return refuse(w, null_in_list);
        if (!rfi_cell_is_in_bounds(list))
            return refuse(w, bad_index);
    }

    const int64_t start = *count ? cell_start(*c, c->at) : 0;
    *length = c->type->kind == ARROW_FIXED_LIST ? c->type->size : *count ? cell_start(*c, c->at + 1) - start : 0;
    for (int64_t i = 0; i < *count; i++)
        if (cell_start(*c, c->at + i + 1) != start + (i + 1) * *length)
            return refuse(w, "has lists of different lengths, which make no array; make it json with `types`");
    *count *= *length;
    *c = cell_in_child(*c, 0, start);
    return RF_OK;
}

static rf_status write_element(column_writer *w, arrow_cell c, void *to)
{
    const cell_state state = rfi_cell_resolve(&c);

    if (state != CELL_VALUE)
        return refuse(w, state == CELL_NULL ? null_in_list : bad_index);
    return write_number(w, c, to);
}

static rf_status write_array(column_writer *w, arrow_cell c)
{
    const rf_field *field = w->field;
    int64_t shape[RF_MAX_DIMS] = {0}, count = 1;

    for (int d = 0; d < field->ndim; d++) {
        const bool in_empty_list = count == 0;

        RETURN_ON_ERROR(descend(w, &c, &count, &shape[d]));
        if (in_empty_list && field->shape[d] != RF_VARIABLE)
            shape[d] = field->shape[d];
    }
    if (w->use->declared)
        RETURN_ON_ERROR(rfi_check_shape(w->use, field, shape, w->error));

    char *to = rf_sample_reshape(w->run->rows, w->use->field, shape);
    if (!to)
        return RF_ERR_MEMORY;
    if (count == 0 || copy_numbers(c, (size_t)count, field->dtype, to, 1))
        return RF_OK;
    for (; count > 0; count--, c.at++, to += rf_dtype_size(field->dtype))
        RETURN_ON_ERROR(write_element(w, c, to));
    return RF_OK;
}

static rf_status write_string(column_writer *w, arrow_cell c)
{
    const arrow_run *run = w->run;
    size_t size;

    if (w->field->json) {
        const rf_status status = rfi_cell_json(c, run->scratch);
        if (status == RF_ERR_SAMPLE)
            return refuse(w, "has text that is not UTF-8, a time out of range or a bad index or offset");
        return status == RF_OK ? rf_sample_write(run->rows, w->use->field, run->scratch->data, run->scratch->size)
                               : status;
    }

    const unsigned char *string = rfi_cell_string(c, &size);
    if (w->field->dtype == RF_TEXT && !utf8_is_valid(string, size))
        return refuse(w, NOT_UTF8);
    return rf_sample_write(run->rows, w->use->field, string, size);
}

/* `to` is where a single number goes, and NULL for any other field. */
static rf_status write_cell(column_writer *w, size_t row, void *to)
{
    const arrow_run *run = w->run;
    bool null = false, plain = true;
    arrow_cell c = locate(w->type, run->batch, run->first + (int64_t)row, &null, &plain);
    const cell_state state = null ? CELL_NULL : rfi_cell_resolve(&c);

    if (state == CELL_BAD)
        return refuse(w, bad_index);
    if (state == CELL_VALUE && to)
        return write_number(w, c, to);
    if (to && w->use->width)
        return rfi_stack_missing(w->use, w->field, to, w->error);
    RETURN_ON_ERROR(rf_sample_select(run->rows, run->at + row));
    if (state == CELL_NULL)
        return rf_sample_set_null(run->rows, w->use->field);
    return dtype_is_string(w->field->dtype) ? write_string(w, c) : write_array(w, c);
}

/* Writes all rows of a column of single numbers at once, or returns false. */
static bool write_numbers(const column_writer *w, char *to, size_t stride)
{
    const arrow_run *run = w->run;
    bool null = false, plain = true;
    const arrow_cell first = locate(w->type, run->batch, run->first, &null, &plain);

    if (!plain)
        return false;
    if (w->use->width && w->field->dtype == RF_FLOAT32)
        return stack_floats(first, run->count, (float *)(void *)to, stride);
    return copy_numbers(first, run->count, w->field->dtype, to, stride);
}

/* Sets `*done` to the rows that were written. */
static rf_status write_column(column_writer *w, size_t *done)
{
    const arrow_run *run = w->run;
    const size_t size = rf_dtype_size(w->field->dtype), stride = max_u64(w->use->width, 1);
    char *to = NULL;

    RETURN_ON_ERROR(rf_sample_select(run->rows, run->at));
    if (w->use->width || field_is_single_number(w->field)) {
        to = (char *)rf_sample_data(run->rows, w->use->field) + w->use->slot * size;
        if (write_numbers(w, to, stride))
            *done = run->count;
    }
    for (; *done < run->count; ++*done)
        RETURN_ON_ERROR(write_cell(w, *done, to ? to + *done * stride * size : NULL));
    return RF_OK;
}

/* A bad cell cuts the run short for the columns after it, so the one reported is in the first bad row. */
rf_status rfi_arrow_write(arrow_run *run, rf_error *error)
{
    const table_layout *layout = &run->plan->layout;
    rf_status result = RF_OK;

    for (size_t i = 0; run->count > 0 && i < layout->use_count; i++) {
        if (begins_band(run, i) && write_band(run, i)) {
            i += BAND - 1;
            continue;
        }

        const column_use *use = &layout->uses[i];
        column_writer w = {run, use, &layout->fields[use->field], run->table->used[i], error};
        size_t done = 0;
        const rf_status status = write_column(&w, &done);

        if (status == RF_ERR_SAMPLE) {
            run->count = done;
            result = status;
        } else if (status != RF_OK) {
            return rfi_error_no_memory(error); /* if a call on the sample failed, its own message stands */
        }
    }
    return result;
}

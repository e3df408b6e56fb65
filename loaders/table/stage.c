/* Casts and stacks columns, as a transform, for the formats that do not do so as they decode. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "origin.h"
#include "stages/image/stage.h"
#include "value.h"

typedef struct {
    const rf_source_info *inner; /* it lasts, since the transform holds a reference */
    column_list columns;         /* the inner fields, but for those that give places */
    table_layout layout;
    bool has_image_place; /* it follows the columns, and is passed on */
} column_stage;

/* One value on its way. A call on `out` that fails has given it its own message. */
typedef struct {
    const column_use *use;
    const rf_field *column, *field;
    const rf_sample *in;
    rf_sample *out;
    rf_error *cause;
} transfer;

static rf_status cast_numbers(const transfer *t, void *to)
{
    const rf_dtype stored = t->column->dtype, dtype = t->field->dtype;
    const size_t stored_size = rf_dtype_size(stored), size = rf_dtype_size(dtype);
    size_t bytes_given;
    const char *from = rf_sample_value(t->in, t->use->column, &bytes_given);
    const size_t count = bytes_given / stored_size;

    const bool converted = count == 0 || rfi_numbers_convert(from, stored, count, to, dtype, 1);
    for (size_t i = 0; !converted && i < count; i++) {
        const cell_number n = number_load(from + i * stored_size, stored);
        const bool is_filled = t->use->fill && n.is_float && isnan(n.f64);

        if (!number_store(is_filled ? t->use->fill->number : n, dtype, (char *)to + i * size))
            return rfi_refuse_number(t->use, t->field, n, t->cause);
    }
    if (t->use->fill)
        rfi_fill_nans(t->use, t->field, to, count, 1);
    return RF_OK;
}

static rf_status stack_number(const transfer *t)
{
    char *row = rf_sample_data(t->out, t->use->field);
    void *to = row + t->use->slot * rf_dtype_size(t->field->dtype);

    return cast_numbers(t, to);
}

static rf_status cast_array(const transfer *t)
{
    const int64_t *shape = rf_sample_shape(t->in, t->use->column);

    if (t->use->reshaped)
        RETURN_ON_ERROR(rfi_check_shape(t->use, t->field, shape, t->cause));

    void *to = rf_sample_reshape(t->out, t->use->field, shape);
    return to ? cast_numbers(t, to) : rfi_error_no_memory(t->cause);
}

static rf_status cast_string(const transfer *t)
{
    size_t size;
    const void *string = rf_sample_value(t->in, t->use->column, &size);

    if (t->field->dtype == RF_TEXT && t->column->dtype != RF_TEXT && !utf8_is_valid(string, size))
        return rf_error_set(t->cause, RF_ERR_SAMPLE, "`%s` " NOT_UTF8, t->use->name);
    return rf_sample_write(t->out, t->use->field, string, size);
}

static table_value value_of(const transfer *t)
{
    size_t size;
    const void *data = rf_sample_value(t->in, t->use->column, &size);

    if (dtype_is_string(t->column->dtype))
        return value_of_text(data, size);
    if (t->column->dtype == RF_BOOL)
        return value_of_bool(number_load(data, RF_BOOL).magnitude);

    table_value value = value_of_number(number_load(data, t->column->dtype));
    if (t->use->conversion == CONVERT_DATE || t->use->conversion == CONVERT_TIMESTAMP)
        value.kind = t->column->time_kind == 'd' ? VALUE_DAYS : VALUE_MICROSECONDS;
    return value;
}

/* As when CSV is read itself: text of only spaces is no category, and only empty text is filled. */
static bool is_missing_text(const transfer *t)
{
    if (!t->column->empty_is_missing || !dtype_is_string(t->column->dtype))
        return false;

    size_t size;
    const char *text = rf_sample_value(t->in, t->use->column, &size);
    if (!t->use->conversion)
        return size == 0 && t->use->fill;
    while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    return size == 0;
}

static rf_status write_use(const transfer *t)
{
    if (!t->use->declared && !t->use->fill)
        return rf_sample_copy(t->out, t->use->field, t->in, t->use->column);
    if (rf_sample_is_null(t->in, t->use->column) || is_missing_text(t))
        return rfi_write_missing(t->use, t->field, t->out, t->cause);
    if (t->use->conversion)
        return rfi_write_value(t->use, t->field, value_of(t), t->out, t->cause);
    if (t->use->width)
        return stack_number(t);
    if (dtype_is_string(t->field->dtype))
        return cast_string(t);
    return cast_array(t);
}

static rf_status refuse_sample(const column_stage *s, const rf_sample *in, rf_sample *out, const rf_error *cause)
{
    const size_t field = s->inner->field_count - 1;
    row_origin origin;
    size_t size;
    const char *place = rf_sample_value(in, field, &size);

    if (s->inner->fields[field].dtype == RF_BYTES)
        return rf_sample_fail(out, RF_ERR_SAMPLE, "%.*s: %s", (int)size, place, cause->message);
    memcpy(&origin, place, sizeof origin);
    return rf_sample_fail(out, RF_ERR_SAMPLE, "%s: row %" PRIu64 ": %s", origin.file_name, origin.row, cause->message);
}

static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    const column_stage *s = context;
    const table_layout *layout = &s->layout;
    rf_error cause;

    for (const column_use *use = layout->uses; use < layout->uses + layout->use_count; use++) {
        const transfer t = {use, &s->columns.at[use->column], &layout->fields[use->field], in, out, &cause};
        const rf_status status = write_use(&t);

        if (status == RF_ERR_SAMPLE)
            return refuse_sample(s, in, out, &cause);
        if (status != RF_OK)
            return status;
    }
    if (s->has_image_place)
        return rf_sample_copy(out, layout->field_count, in, s->columns.count);
    return RF_OK;
}

static void destroy(void *context)
{
    column_stage *s = context;

    rfi_layout_free(&s->layout);
    rfi_columns_free(&s->columns);
    free(s);
}

static rf_status check_uses(const column_stage *s, const char *file_name, rf_error *error)
{
    for (const column_use *use = s->layout.uses; use < s->layout.uses + s->layout.use_count; use++) {
        const rf_field *column = &s->columns.at[use->column], *field = &s->layout.fields[use->field];

        if (!rfi_column_can_become(column, use, field))
            return rfi_refuse_use(file_name, column, use, field, error);
    }
    return RF_OK;
}

/* The place goes after the layout's own fields, and is not counted among them. */
static rf_status add_image_place(column_stage *s, rf_error *error)
{
    rf_field *fields = reallocarray(s->layout.fields, s->layout.field_count + 1, sizeof *fields);

    if (!fields)
        return rfi_error_no_memory(error);
    fields[s->layout.field_count] = s->inner->fields[s->columns.count];
    s->layout.fields = fields;
    return RF_OK;
}

static rf_status plan(column_stage *s, const open_request *r, rf_error *error)
{
    const shown_name name = rfi_name_shown(r->paths[0]);
    const size_t before_origin = s->inner->field_count - 1;

    s->has_image_place = strcmp(s->inner->fields[before_origin - 1].name, IMAGE_PLACE_FIELD) == 0;
    s->columns.partial = true;
    RETURN_ON_ERROR(rfi_columns_set(&s->columns, s->inner->fields, before_origin - s->has_image_place, error));
    RETURN_ON_ERROR(rfi_layout_plan(&s->layout, &s->columns, r, name.text, error));
    RETURN_ON_ERROR(check_uses(s, name.text, error));
    RETURN_ON_ERROR(rfi_layout_settle(&s->layout, r, error));
    return s->has_image_place ? add_image_place(s, error) : RF_OK;
}

static rf_source *publish(column_stage *s, rf_source *source, rf_error *error)
{
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = s->layout.fields,
                                    .field_count = s->layout.field_count + s->has_image_place,
                                    .context = s,
                                    .transform = transform,
                                    .destroy = destroy,
                                    .name = "convert columns"};

    return rf_source_transform(source, &spec, error);
}

static bool gives_origins(const rf_source_info *info)
{
    const rf_field *last = &info->fields[info->field_count - 1];

    /* A column of a table is nullable, whatever it is called. */
    return info->field_count > 1 && strcmp(last->name, ORIGIN_FIELD) == 0 && !last->nullable;
}

static rf_source *wrap(rf_source *source, const open_request *r, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);
    rf_source *published = NULL;

    if (!columns_are_converted(r) || !gives_origins(info))
        return rf_source_retain(source);

    column_stage *s = calloc(1, sizeof *s);
    if (!s) {
        rfi_error_no_memory(error);
        return NULL;
    }
    s->inner = info;
    if (plan(s, r, error) == RF_OK)
        published = publish(s, source, error);
    if (!published)
        destroy(s);
    return published;
}

const stage rfi_stage_columns = {.options = rfi_column_options, .wrap = wrap};

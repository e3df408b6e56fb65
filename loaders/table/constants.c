/* Columns with one value throughout a file: those of partition folders, and those that the file lacks. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "steps.h"

/* A value as its field holds it. */
typedef struct constant {
    bool is_null;
    const char *text; /* NULL for a number */
    size_t size;
    uint64_t element;
} constant;

/* ---- Planning ---- */

/* `partition_of` gets the number among the partitions of each column that is added. */
static rf_status add_partitions(column_list *all, const column_list *own, const partition_table *partitions,
                                size_t *partition_of, rf_error *error)
{
    all->partial = own->partial;
    for (size_t i = 0; i < own->count; i++)
        RETURN_ON_ERROR(rfi_columns_add(all, &own->at[i], error));
    for (size_t i = 0; i < partitions->count; i++) {
        if (rfi_columns_find(own, partitions->columns[i].name) < own->count)
            continue;
        *partition_of++ = i;
        RETURN_ON_ERROR(rfi_columns_add(all, &partitions->columns[i], error));
    }
    return rfi_columns_sort(all, error);
}

/* Moves the uses of partition columns after the others, so that a format's loops need not know of them. */
static rf_status set_constants_apart(table_layout *layout, size_t own_count, const size_t *partition_of,
                                     rf_error *error)
{
    const size_t count = layout->use_count;
    column_use *uses = calloc(count + 1, sizeof *uses), *next = uses;

    if (!uses)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        if (layout->uses[i].column < own_count)
            *next++ = layout->uses[i];
    layout->use_count = (size_t)(next - uses);
    layout->constant_count = count - layout->use_count;
    for (size_t i = 0; i < count; i++) {
        if (layout->uses[i].column < own_count)
            continue;
        *next = layout->uses[i];
        next->column = partition_of[next->column - own_count];
        next++;
    }
    free(layout->uses);
    layout->uses = uses;
    return RF_OK;
}

rf_status rfi_layout_plan_files(table_layout *layout, const column_list *columns, dataset *d, const open_request *r,
                                const char *file_name, rf_error *error)
{
    size_t partition_of[MOST_PARTITION_COLUMNS] = {0};

    if (d && d->partitions.count == 0)
        RETURN_ON_ERROR(rfi_partitions_find(d, r, error));
    if (!d || d->partitions.count == 0)
        return rfi_layout_plan(layout, columns, r, file_name, error);
    layout->data = d;
    RETURN_ON_ERROR(add_partitions(&layout->with_partitions, columns, &d->partitions, partition_of, error));
    RETURN_ON_ERROR(rfi_layout_plan(layout, &layout->with_partitions, r, file_name, error));
    return set_constants_apart(layout, columns->count, partition_of, error);
}

/* ---- Converting each file's values, once ---- */

/* A folder's name is text unless it is a small integer, so any other number needs its type given. */
static bool read_number(const char *text, table_value *value)
{
    char *end;

    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        *value = value_of_bool(strcasecmp(text, "true") == 0);
        return true;
    }
    errno = 0;
    *value = value_of_number(number_of_signed(strtoll(text, &end, 10)));
    if (end > text && !*end && errno == 0)
        return true;

    cJSON *parsed = cJSON_ParseWithOpts(text, NULL, true); /* unlike strtod(), it is the same in every locale */
    const bool is_number = cJSON_IsNumber(parsed);
    *value = value_of_number(number_of_float(cJSON_GetNumberValue(parsed)));
    cJSON_Delete(parsed);
    return is_number;
}

static rf_status read_partition(const column_use *use, const rf_field *field, const rf_field *column,
                                const partition_value *given, table_value *value, rf_error *error)
{
    const bool wants_text = dtype_is_string(field->dtype) || use->conversion > CONVERT_CATEGORY;

    if (!given->text)
        *value = (table_value){.kind = VALUE_MISSING};
    else if (column->dtype == RF_INT32 && !wants_text)
        *value = value_of_number(number_of_signed(given->number));
    else if (wants_text || use_takes_text(use))
        *value = (table_value){.kind = VALUE_CELL, .text = given->text, .size = given->size};
    else if (!read_number(given->text, value))
        return rfi_refuse_value(use, field, rfi_value_excerpt(value_of_text(given->text, given->size)).text, error);
    return RF_OK;
}

/* `value` has been converted. */
static rf_status make_constant(const column_use *use, const rf_field *field, table_value value, constant *c,
                               rf_error *error)
{
    if (value.kind == VALUE_MISSING)
        RETURN_ON_ERROR(rfi_missing_value(use, field, &value, error));
    *c = (constant){.text = value.text, .size = value.size};
    c->is_null = value.kind == VALUE_MISSING || field->ndim > (use->width > 0);
    if (c->is_null || c->text)
        return RF_OK;
    return rfi_value_store(use, field, value.number, &c->element, error);
}

static rf_status convert_partition(const table_layout *layout, const column_use *use, size_t file_index, constant *c,
                                   rf_error *error)
{
    const partition_table *partitions = &layout->data->partitions;
    const partition_value *given = partition_value_of(partitions, file_index, use->column);
    const rf_field *field = &layout->fields[use->field];
    table_value value;

    RETURN_ON_ERROR(read_partition(use, field, &partitions->columns[use->column], given, &value, error));
    RETURN_ON_ERROR(rfi_value_convert(use, &value, error));
    return make_constant(use, field, value, c, error);
}

static rf_status check_partition(const table_layout *layout, const column_use *use, rf_error *error)
{
    const rf_field *column = &layout->data->partitions.columns[use->column], *field = &layout->fields[use->field];
    const bool is_stacked_text = use->width && column->dtype == RF_TEXT && !use->cast;

    if (is_stacked_text || use->reshaped || field->json || (field->ndim && !use->width))
        return rfi_refuse_use(layout->data->list.files[0].name, column, use, field, error);
    return RF_OK;
}

rf_status rfi_layout_make_constants(table_layout *layout, rf_error *error)
{
    const size_t count = layout->constant_count;

    if (count == 0)
        return RF_OK;

    const column_use *uses = layout->uses + layout->use_count;
    const size_t files = layout->data->partitions.file_count;
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(check_partition(layout, &uses[i], error));
    layout->constants = calloc(files * count + 1, sizeof *layout->constants);
    if (!layout->constants)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < files * count; i++) {
        const rf_status status = convert_partition(layout, &uses[i % count], i / count, &layout->constants[i], error);

        if (status == RF_ERR_SAMPLE) /* it holds for a whole file, and is known before any is read */
            return rf_error_set(error, RF_ERR_ARGUMENT, "%s: %s", layout->data->list.files[i / count].name,
                                error->message);
        RETURN_ON_ERROR(status);
    }
    return RF_OK;
}

/* ---- Writing ---- */

static rf_status repeat_number(const column_use *use, const rf_field *field, const constant *c, rf_sample *rows,
                               size_t count)
{
    const size_t size = rf_dtype_size(field->dtype);
    char *to = rf_sample_data(rows, use->field);

    if (!to)
        return RF_ERR_MEMORY;
    if (!use->width)
        rfi_element_fill(to, count * size, &c->element, size);
    for (size_t i = 0; use->width && i < count; i++)
        memcpy(to + (i * use->width + use->slot) * size, &c->element, size);
    return RF_OK;
}

static rf_status write_constant(const column_use *use, const rf_field *field, const constant *c, rf_sample *rows,
                                size_t first, size_t count)
{
    for (size_t row = first; row < first + count; row++) {
        RETURN_ON_ERROR(rf_sample_select(rows, row));
        if (c->is_null)
            RETURN_ON_ERROR(rf_sample_set_null(rows, use->field));
        else if (c->text)
            RETURN_ON_ERROR(rf_sample_write(rows, use->field, c->text, c->size));
        else
            return repeat_number(use, field, c, rows, count);
    }
    return RF_OK;
}

rf_status rfi_write_constants(const table_layout *layout, size_t file_index, rf_sample *rows, size_t first,
                              size_t count)
{
    const column_use *uses = layout->uses + layout->use_count;
    const constant *constants = layout->constants + file_index * layout->constant_count;

    for (size_t i = 0; i < layout->constant_count; i++)
        RETURN_ON_ERROR(write_constant(&uses[i], &layout->fields[uses[i].field], &constants[i], rows, first, count));
    return RF_OK;
}

rf_status rfi_write_missing_rows(const column_use *use, const rf_field *field, rf_sample *rows, size_t first,
                                 size_t count, rf_error *error)
{
    constant c;

    RETURN_ON_ERROR(make_constant(use, field, (table_value){.kind = VALUE_MISSING}, &c, error));
    return write_constant(use, field, &c, rows, first, count);
}

/* Planning which column goes to which field, and as what type. */
#include "layout.h"

#include <stdlib.h>
#include <string.h>

#include "../request.h"
#include "base/bytes.h"
#include "base/element.h"
#include "base/error.h"
#include "base/schema.h"
#include "category.h"
#include "steps.h"

typedef struct {
    bool named; /* by `fields`, or by a stack's list */
    bool stacked;
} column_marks;

typedef struct {
    const column_list *columns;
    const open_request *request;
    const cJSON *stacks;
    name_index stack_names, types, chosen;
    const char *file_name;
    rf_dtype stack_type;
    column_marks *marks;
    bytes fields, uses;
    rf_error *error;
} planner;

static rf_status refuse_column(const planner *p, const char *name)
{
    const name_list known = rfi_columns_names(p->columns);

    return rfi_refuse_column(p->request, p->file_name, name, &known, p->error);
}

static rf_status check_types(const planner *p)
{
    const cJSON *entry;
    rf_field type;

    cJSON_ArrayForEach (entry, column_option(p->request, COLUMN_TYPES)) {
        if (rfi_columns_find(p->columns, entry->string) < p->columns->count)
            RETURN_ON_ERROR(rfi_declared_type(entry, &type, p->error));
        else if (!p->columns->partial)
            return refuse_column(p, entry->string);
    }
    return RF_OK;
}

static rf_status check_fills(const planner *p)
{
    const cJSON *entry;

    RETURN_ON_ERROR(rfi_fill_check(p->request, p->error));
    cJSON_ArrayForEach (entry, column_option(p->request, COLUMN_FILL)) {
        const bool is_known = rfi_columns_find(p->columns, entry->string) < p->columns->count;

        if (!is_known && !p->columns->partial && strcmp(entry->string, "*") != 0)
            return refuse_column(p, entry->string);
    }
    return RF_OK;
}

static rf_status read_stack_type(planner *p)
{
    const char *text = cJSON_GetStringValue(column_option(p->request, COLUMN_STACK_TYPE));
    rf_field type = {.dtype = RF_FLOAT32};

    if (text && (!rfi_type_parse(text, &type) || rfi_type_has_size(&type) || dtype_is_string(type.dtype) ||
                 !dtype_can_be_made(type.dtype)))
        return rf_error_set(p->error, RF_ERR_ARGUMENT,
                            "the option `stack_type` is \"%s\", but its types are: bool, int8 to int64, uint8 to "
                            "uint64, float32, float64",
                            text);
    p->stack_type = type.dtype;
    return RF_OK;
}

static rf_status mark_named(const planner *p, const char *name)
{
    const column_range range = rfi_columns_meant(p->columns, name);

    if (range.first == range.end)
        return refuse_column(p, name);
    for (size_t i = range.first; i < range.end; i++)
        p->marks[i].named = true;
    return RF_OK;
}

static rf_status mark_all_named(const planner *p)
{
    const cJSON *name;

    cJSON_ArrayForEach (name, p->request->fields)
        if (!rfi_name_index_find(&p->stack_names, name->valuestring))
            RETURN_ON_ERROR(mark_named(p, name->valuestring));
    for (const cJSON *stack = p->stacks->child; stack; stack = stack->next)
        for (name = stack->child; name; name = name->next)
            RETURN_ON_ERROR(mark_named(p, name->valuestring));
    return RF_OK;
}

static rf_status append(const planner *p, bytes *list, const void *item, size_t size)
{
    return rfi_bytes_append(list, item, size) ? RF_OK : rfi_error_no_memory(p->error);
}

/* The use is of the field that is added next. */
static rf_status add_use(planner *p, column_use use)
{
    use.name = p->columns->at[use.column].name;
    use.time_kind = p->columns->at[use.column].time_kind;
    if (use.conversion == CONVERT_CATEGORY) {
        use.own_classes = p->columns->at[use.column].classes;
        use.own_class_count = rfi_class_count(&p->columns->at[use.column]);
    }
    use.field = p->fields.size / sizeof(rf_field);
    return append(p, &p->uses, &use, sizeof use);
}

/* An array keeps its dimensions, unless the type has a size. */
static void retype(rf_field *field, const rf_field *type)
{
    field->dtype = type->dtype;
    field->json = type->json;
    if (rfi_type_has_size(type) || dtype_is_string(type->dtype)) {
        field->ndim = type->ndim;
        memcpy(field->shape, type->shape, sizeof field->shape);
    }
    field->padded &= rfi_type_varies(field);
    if (!dtype_is_integer(type->dtype)) {
        field->classes = NULL;
        field->time_kind = 0;
    }
}

/* The value that a pack was padded with is cast as the others are. */
static rf_status retype_padding(rf_field *field, rf_dtype stored, rf_error *error)
{
    if (!field->padded || dtype_is_string(stored) || dtype_is_string(field->dtype))
        return RF_OK;

    const cell_number value = number_load(field->pad_value, stored);
    memset(field->pad_value, 0, sizeof field->pad_value);
    if (rfi_element_store(value, field->dtype, field->pad_value))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "`%s` is padded with %g, which does not fit %s; give it another type in the option `types`",
                        field->name, number_as_float(value), rf_dtype_name(field->dtype));
}

static rf_status add_column(planner *p, size_t column)
{
    rf_field field = p->columns->at[column], type = {0};
    const cJSON *entry = rfi_name_index_find(&p->types, field.name);

    if (entry) {
        RETURN_ON_ERROR(rfi_declared_type(entry, &type, p->error));
        if (p->request->tally && p->request->tally->types_give_dimensions && type.ndim == field.ndim)
            memcpy(field.shape, type.shape, sizeof field.shape);
        retype(&field, &type);
        RETURN_ON_ERROR(retype_padding(&field, p->columns->at[column].dtype, p->error));
    }

    const column_use use = {.column = column,
                            .declared = entry,
                            .reshaped = rfi_type_has_size(&type),
                            .conversion = rfi_declared_conversion(entry)};
    if (use.conversion) {
        type.name = field.name;
        type.nullable = true; /* empty text is no date, and NaN no category */
        type.has_nulls = field.has_nulls;
        type.is_index = field.is_index;
        if (use.conversion != CONVERT_CATEGORY)
            type.time_kind = use.conversion == CONVERT_DATE ? 'd' : 't';
        field = type;
    }
    RETURN_ON_ERROR(add_use(p, use));
    return append(p, &p->fields, &field, sizeof field);
}

/* A number that `types` gives a type passes through it, unless that can change nothing. */
static rf_status declare_stacked(const planner *p, column_use *use, const cJSON *entry)
{
    rf_field type;

    RETURN_ON_ERROR(rfi_declared_type(entry, &type, p->error));
    if (!field_is_single_number(&type))
        return rf_error_set(p->error, RF_ERR_ARGUMENT, "%s: the option `types` makes `%s` %s, and " ONLY_NUMBERS_STACK,
                            p->file_name, entry->string, entry->valuestring);
    use->conversion = rfi_declared_conversion(entry);
    use->cast = type.dtype;
    if (!use->conversion && type.dtype != p->stack_type)
        use->conversion = CONVERT_CAST;
    return RF_OK;
}

static rf_status add_to_stack(planner *p, size_t column, size_t *width)
{
    const cJSON *entry = rfi_name_index_find(&p->types, p->columns->at[column].name);
    column_use use = {.column = column, .slot = (*width)++, .declared = true};

    p->marks[column].stacked = true;
    if (entry)
        RETURN_ON_ERROR(declare_stacked(p, &use, entry));
    return add_use(p, use);
}

/* A float32 would round today's timestamps to 134 seconds, so a stack that has one is of float64. */
static rf_status widen_for_timestamps(const planner *p, column_use *uses, size_t width, rf_dtype *dtype)
{
    const column_use *timestamp = uses;

    while (timestamp < uses + width && timestamp->conversion != CONVERT_TIMESTAMP)
        timestamp++;
    if (timestamp == uses + width || rf_dtype_size(*dtype) == sizeof(int64_t))
        return RF_OK;
    if (column_option(p->request, COLUMN_STACK_TYPE))
        return rf_error_set(p->error, RF_ERR_ARGUMENT,
                            "%s: the timestamp `%s` is in microseconds, which a stack of %s cannot hold exactly; set "
                            "`stack_type` to float64, make it a date with `types`, or leave it out of `stack`",
                            p->file_name, timestamp->name, rf_dtype_name(*dtype));
    *dtype = RF_FLOAT64;
    for (column_use *use = uses; use < uses + width; use++)
        if (use->cast && !use->conversion)
            use->conversion = CONVERT_CAST;
    return RF_OK;
}

/* Whether a timestamp is worth making the whole stack twice as large is for the user to say. */
static rf_status check_plain_timestamps(const planner *p, const column_use *uses, size_t width, rf_dtype dtype)
{
    for (const column_use *use = uses; use < uses + width; use++) {
        const bool is_plain = use->time_kind == 't' && !use_takes_text(use) && use->cast != RF_FLOAT32;

        if (is_plain && rf_dtype_size(dtype) < sizeof(int64_t))
            return rf_error_set(p->error, RF_ERR_ARGUMENT,
                                "%s: the timestamp `%s` is in microseconds, which a stack of %s cannot hold exactly; "
                                "set `stack_type` to float64, make it a date with `types`, leave it out of `stack`, or "
                                "with \"*\" name it in `fields`",
                                p->file_name, use->name, rf_dtype_name(dtype));
    }
    return RF_OK;
}

static rf_status add_stack(planner *p, const cJSON *stack)
{
    const bool takes_the_rest = cJSON_IsString(stack);
    size_t width = 0;

    for (const cJSON *name = stack->child; name; name = name->next) {
        const column_range range = rfi_columns_meant(p->columns, name->valuestring);

        for (size_t i = range.first; i < range.end; i++)
            RETURN_ON_ERROR(add_to_stack(p, i, &width));
    }
    for (size_t i = 0; takes_the_rest && i < p->columns->count; i++)
        if (!p->marks[i].named && !p->columns->at[i].is_index)
            RETURN_ON_ERROR(add_to_stack(p, i, &width));
    if (width == 0)
        return rf_error_set(p->error, RF_ERR_ARGUMENT,
                            "%s: the options name every column, so \"*\" in `stack` has none", p->file_name);

    column_use *end = (column_use *)(p->uses.data + p->uses.size);
    for (column_use *use = end - width; use < end; use++)
        use->width = width;

    rf_field field = {.name = stack->string, .dtype = p->stack_type, .ndim = 1, .shape = {(int64_t)width}};
    RETURN_ON_ERROR(widen_for_timestamps(p, end - width, width, &field.dtype));
    RETURN_ON_ERROR(check_plain_timestamps(p, end - width, width, field.dtype));
    return append(p, &p->fields, &field, sizeof field);
}

static rf_status add_chosen(planner *p, const char *name)
{
    const cJSON *stack = rfi_name_index_find(&p->stack_names, name);

    if (stack)
        return add_stack(p, stack);

    const column_range range = rfi_columns_meant(p->columns, name);
    for (size_t i = range.first; i < range.end; i++)
        RETURN_ON_ERROR(add_column(p, i));
    return RF_OK;
}

/* Stacks come first, unless `fields` gives them a place. */
static rf_status add_fields(planner *p)
{
    const cJSON *chosen = p->request->fields, *name;

    RETURN_ON_ERROR(rfi_name_index_make(&p->stack_names, p->stacks, p->error));
    RETURN_ON_ERROR(rfi_name_index_make(&p->types, column_option(p->request, COLUMN_TYPES), p->error));
    RETURN_ON_ERROR(rfi_name_index_make(&p->chosen, chosen, p->error));
    RETURN_ON_ERROR(check_types(p));
    RETURN_ON_ERROR(check_fills(p));
    RETURN_ON_ERROR(read_stack_type(p));
    RETURN_ON_ERROR(mark_all_named(p));
    for (const cJSON *stack = p->stacks->child; stack; stack = stack->next)
        if (!rfi_name_index_find(&p->chosen, stack->string))
            RETURN_ON_ERROR(add_stack(p, stack));
    cJSON_ArrayForEach (name, chosen)
        RETURN_ON_ERROR(add_chosen(p, name->valuestring));
    for (size_t i = 0; !chosen && i < p->columns->count; i++)
        if (!p->marks[i].stacked)
            RETURN_ON_ERROR(add_column(p, i));
    return RF_OK;
}

rf_status rfi_layout_plan(table_layout *layout, const column_list *columns, const open_request *r,
                          const char *file_name, rf_error *error)
{
    if (columns->count == 0)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the table has no columns", file_name);
    RETURN_ON_ERROR(rfi_stacks_read(&layout->stacks, r, error));

    planner p = {.columns = columns, .request = r, .stacks = layout->stacks, .file_name = file_name, .error = error};
    p.marks = calloc(columns->count, sizeof *p.marks);
    if (!p.marks)
        return rfi_error_no_memory(error);

    const rf_status status = add_fields(&p);
    layout->fields = (rf_field *)p.fields.data;
    layout->field_count = p.fields.size / sizeof(rf_field);
    layout->uses = (column_use *)p.uses.data;
    layout->use_count = p.uses.size / sizeof(column_use);
    free(p.marks);
    rfi_name_index_free(&p.stack_names);
    rfi_name_index_free(&p.types);
    rfi_name_index_free(&p.chosen);
    return status;
}

rf_status rfi_layout_settle(table_layout *layout, const open_request *r, rf_error *error)
{
    RETURN_ON_ERROR(rfi_layout_bind_categories(layout, r, error));
    RETURN_ON_ERROR(rfi_layout_fill(layout, r, error));
    return rfi_layout_make_constants(layout, error);
}

void rfi_layout_free(table_layout *layout)
{
    rfi_categories_release(layout->categories);
    rfi_columns_free(&layout->with_partitions);
    cJSON_Delete(layout->fill_option);
    free(layout->fills);
    free(layout->constants);
    free(layout->fields);
    free(layout->uses);
    cJSON_Delete(layout->stacks);
    *layout = (table_layout){0};
}

bool rfi_column_can_become(const rf_field *column, const column_use *use, const rf_field *field)
{
    if (use->conversion == CONVERT_CATEGORY)
        return column->ndim == 0 && !column->json;
    if (use_takes_text(use) && column->time_kind)
        return field_is_single_number(column);
    if (use_takes_text(use))
        return dtype_is_string(column->dtype) && !column->json;
    if (use->width)
        return field_is_single_number(column);
    if (column->ndim != field->ndim || dtype_is_string(column->dtype) != dtype_is_string(field->dtype))
        return false;
    for (int d = 0; d < field->ndim; d++) {
        const bool may_match = column->shape[d] == RF_VARIABLE || field->shape[d] == RF_VARIABLE;

        if (column->shape[d] != field->shape[d] && !(use->declared && may_match))
            return false;
    }
    return (use->declared || column->dtype == field->dtype) && (column->json || !field->json);
}

rf_status rfi_refuse_use(const char *file_name, const rf_field *column, const column_use *use, const rf_field *field,
                         rf_error *error)
{
    if (use_takes_text(use))
        rf_error_set(error, RF_ERR_ARGUMENT, "the column `%s` is %s, and the option `types` makes a %s only of %s",
                     use->name, rfi_type_text(column).text, rfi_conversion_name(use->conversion),
                     use->conversion == CONVERT_CATEGORY ? "text, whole numbers or bools"
                                                         : "ISO 8601 text, or of Arrow's dates and timestamps");
    else if (use->width)
        rf_error_set(error, RF_ERR_ARGUMENT, "the column `%s` is %s, and " ONLY_NUMBERS_STACK, use->name,
                     rfi_type_text(column).text);
    else
        rf_error_set(error, RF_ERR_ARGUMENT, "the column `%s` is %s, which the option `types` cannot make %s",
                     use->name, rfi_type_text(column).text, rfi_type_text(field).text);
    if (file_name)
        rfi_error_prefix(error, "%s", file_name);
    return RF_ERR_ARGUMENT;
}

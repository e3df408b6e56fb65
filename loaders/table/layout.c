#include "layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"

static const option options[] = {TABLE_OPTIONS};

typedef struct {
    const column_list *columns;
    const cJSON *chosen, *types, *stacks;
    const char *name;
    rf_dtype stack_type;
    bool *named;   /* for each column: `fields` or a stack's list names it */
    bool *stacked; /* likewise: it is in a stack */
    bytes fields, uses;
    rf_error *error;
} planner;

/* Such as "int32", or "int32[]" as JSON Lines writes a list. Neither kind of 16-bit float can be converted to. */
static bool parse_type(const char *text, rf_field *field)
{
    size_t length = strlen(text);

    while (length >= 2 && strncmp(text + length - 2, "[]", 2) == 0)
        length -= 2;
    field->json = strcmp(text, "json") == 0;
    field->dtype = RF_TEXT;
    for (rf_dtype d = RF_BOOL; rf_dtype_name(d); d++) {
        const char *name = rf_dtype_name(d);
        if (d != RF_FLOAT16 && d != RF_BFLOAT16 && strlen(name) == length && strncmp(name, text, length) == 0) {
            field->dtype = d;
            return true;
        }
    }
    return field->json;
}

static rf_status refuse_column(const planner *p, const char *option_name, const char *name)
{
    const name_list known = rfi_columns_names(p->columns);

    return rf_error_set(p->error, RF_ERR_ARGUMENT, "%s: the option `%s` names `%s`, but the columns are: %s", p->name,
                        option_name, name, known.text);
}

static rf_status check_types(planner *p, const char *stack_type)
{
    rf_field parsed = {0};

    for (const cJSON *type = p->types ? p->types->child : NULL; type; type = type->next) {
        if (rfi_columns_find(p->columns, type->string) == p->columns->count)
            return refuse_column(p, "types", type->string);
        if (!parse_type(type->valuestring, &parsed))
            return rf_error_set(p->error, RF_ERR_ARGUMENT,
                                "the option `types` gives `%s` the type \"%s\", but the types are: bool, int8 to "
                                "int64, uint8 to uint64, float32, float64, text, bytes, json",
                                type->string, type->valuestring);
    }
    if (!parse_type(stack_type ? stack_type : "float32", &parsed) || parsed.dtype >= RF_BYTES)
        return rf_error_set(p->error, RF_ERR_ARGUMENT,
                            "the option `stack_type` is \"%s\", but its types are: bool, int8 to int64, uint8 to "
                            "uint64, float32, float64",
                            stack_type);
    p->stack_type = parsed.dtype;
    return RF_OK;
}

/* The columns that a name means: the one called so, or else the members of a struct, which follow one another. */
static size_t find_columns(const column_list *columns, const char *name, size_t *first)
{
    const size_t length = strlen(name);
    size_t count = 0;

    if ((*first = rfi_columns_find(columns, name)) < columns->count)
        return 1;
    for (size_t i = 0; i < columns->count; i++) {
        const bool member = strncmp(columns->at[i].name, name, length) == 0 && columns->at[i].name[length] == '.';
        if (member && count == 0)
            *first = i;
        count += member && i == *first + count;
    }
    return count;
}

static bool is_the_rest(const cJSON *stack)
{
    return cJSON_IsString(stack) && strcmp(stack->valuestring, "*") == 0;
}

static const cJSON *stack_called(const planner *p, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(p->stacks, name);
}

static rf_status mark_names(planner *p, const cJSON *names, bool of_stack)
{
    for (const cJSON *name = names ? names->child : NULL; name; name = name->next) {
        size_t first, count = find_columns(p->columns, name->valuestring, &first);

        if (!of_stack && stack_called(p, name->valuestring))
            continue;
        if (count == 0)
            return refuse_column(p, of_stack ? "stack" : "fields", name->valuestring);
        for (; count > 0; count--, first++) {
            p->named[first] = true;
            p->stacked[first] |= of_stack;
        }
    }
    return RF_OK;
}

static rf_status mark_columns(planner *p)
{
    rf_status status = mark_names(p, p->chosen, false);

    for (const cJSON *stack = p->stacks->child; status == RF_OK && stack; stack = stack->next) {
        bool valid = cJSON_IsArray(stack) && stack->child;

        for (const cJSON *name = stack->child; name; name = name->next)
            valid &= cJSON_IsString(name) != 0;
        if (!valid && !is_the_rest(stack))
            return rf_error_set(p->error, RF_ERR_ARGUMENT,
                                "the option `stack` must be a list of columns, \"*\" for all that no option names, or "
                                "an object of those, such as {\"x\":[\"a\",\"b\"]}");
        status = mark_names(p, stack, true);
    }
    return status;
}

static rf_status add_use(planner *p, column_use use)
{
    use.field = p->fields.size / sizeof(rf_field);
    return rfi_bytes_append(&p->uses, &use, sizeof use) ? RF_OK : rfi_error_no_memory(p->error);
}

static rf_status add_field(planner *p, const rf_field *field)
{
    return rfi_bytes_append(&p->fields, field, sizeof *field) ? RF_OK : rfi_error_no_memory(p->error);
}

static rf_status add_column(planner *p, size_t column)
{
    rf_field field = p->columns->at[column];
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(p->types, field.name));

    if (type)
        parse_type(type, &field);
    return add_use(p, (column_use){.column = column, .declared = type}) == RF_OK ? add_field(p, &field) : RF_ERR_MEMORY;
}

static rf_status add_to_stack(planner *p, size_t column, size_t *width)
{
    p->stacked[column] = true;
    return add_use(p, (column_use){.column = column, .slot = (*width)++, .declared = true});
}

static rf_status add_stack(planner *p, const cJSON *stack)
{
    rf_status status = RF_OK;
    size_t width = 0;

    for (const cJSON *name = stack->child; name; name = name->next)
        for (size_t first, count = find_columns(p->columns, name->valuestring, &first); status == RF_OK && count--;)
            status = add_to_stack(p, first++, &width);
    for (size_t i = 0; status == RF_OK && is_the_rest(stack) && i < p->columns->count; i++)
        if (!p->named[i])
            status = add_to_stack(p, i, &width);
    if (status != RF_OK)
        return status;
    if (width == 0)
        return rf_error_set(p->error, RF_ERR_ARGUMENT,
                            "%s: the options name every column, so \"*\" in `stack` has none", p->name);

    column_use *end = (column_use *)(p->uses.data + p->uses.size);
    for (column_use *use = end - width; use < end; use++)
        use->width = width;
    return add_field(p,
                     &(rf_field){.name = stack->string, .dtype = p->stack_type, .ndim = 1, .shape = {(int64_t)width}});
}

static bool is_chosen(const planner *p, const char *name)
{
    for (const cJSON *item = p->chosen ? p->chosen->child : NULL; item; item = item->next)
        if (strcmp(item->valuestring, name) == 0)
            return true;
    return false;
}

static rf_status add_chosen(planner *p, const char *name)
{
    rf_status status = RF_OK;

    if (stack_called(p, name))
        return add_stack(p, stack_called(p, name));
    for (size_t first, count = find_columns(p->columns, name, &first); status == RF_OK && count--;)
        status = add_column(p, first++);
    return status;
}

/* Stacks come first, unless `fields` gives them a place. */
static rf_status add_fields(planner *p)
{
    rf_status status = mark_columns(p);

    for (const cJSON *stack = p->stacks->child; status == RF_OK && stack; stack = stack->next)
        if (!is_chosen(p, stack->string))
            status = add_stack(p, stack);
    for (const cJSON *name = p->chosen ? p->chosen->child : NULL; status == RF_OK && name; name = name->next)
        status = add_chosen(p, name->valuestring);
    for (size_t i = 0; status == RF_OK && !p->chosen && i < p->columns->count; i++)
        if (!p->stacked[i])
            status = add_column(p, i);
    return status;
}

/* The option in its full form: an object of stacks. */
static cJSON *stacks_of(const cJSON *given)
{
    cJSON *copy = given ? cJSON_Duplicate(given, true) : cJSON_CreateObject();

    if (!copy || cJSON_IsObject(copy))
        return copy;

    cJSON *stacks = cJSON_CreateObject();
    if (cJSON_AddItemToObject(stacks, "features", copy))
        return stacks;
    cJSON_Delete(stacks);
    cJSON_Delete(copy);
    return NULL;
}

rf_status rfi_layout_plan(table_layout *layout, const column_list *columns, const open_request *r, const char *name,
                          rf_error *error)
{
    if (columns->count == 0)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the table has no columns", name);

    bool *marks = calloc(2 * columns->count, sizeof *marks);
    layout->stacks = stacks_of(option_value(r->options, &options[TABLE_STACK]));
    if (!marks || !layout->stacks) {
        free(marks);
        return rfi_error_no_memory(error);
    }

    planner p = {.columns = columns,
                 .chosen = r->fields,
                 .types = option_value(r->options, &options[TABLE_TYPES]),
                 .stacks = layout->stacks,
                 .name = name,
                 .named = marks,
                 .stacked = marks + columns->count,
                 .error = error};
    rf_status status = check_types(&p, cJSON_GetStringValue(option_value(r->options, &options[TABLE_STACK_TYPE])));
    if (status == RF_OK)
        status = add_fields(&p);
    layout->fields = (rf_field *)p.fields.data;
    layout->field_count = p.fields.size / sizeof(rf_field);
    layout->uses = (column_use *)p.uses.data;
    layout->use_count = p.uses.size / sizeof(column_use);
    free(marks);
    return status;
}

void rfi_layout_free(table_layout *layout)
{
    free(layout->fields);
    free(layout->uses);
    cJSON_Delete(layout->stacks);
    *layout = (table_layout){0};
}

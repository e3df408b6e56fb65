/* From Arrow's types to fields. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow.h"
#include "base/error.h"

static const option options[] = {ARROW_OPTIONS};

static const arrow_type *type_of_column(const arrow_table *table, size_t column)
{
    return ((const arrow_type *const *)table->types.data)[column];
}

static const arrow_type *decoded(const arrow_type *type)
{
    while (type->kind == ARROW_DICTIONARY)
        type = type->children;
    return type;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static const arrow_type *unreadable_part(const arrow_type *type)
{
    const arrow_type *found = type->kind == ARROW_UNREADABLE ? type : NULL;

    for (size_t i = 0; !found && i < type->child_count; i++)
        found = unreadable_part(&type->children[i]);
    return found;
}

/* Gives the field a dimension for each list, and returns the type of what is inside them. */
static const arrow_type *take_dimensions(const arrow_type *type, rf_field *field)
{
    for (type = decoded(type); field->ndim < RF_MAX_DIMS; type = type->children) {
        if (type->kind != ARROW_LIST && type->kind != ARROW_FIXED_LIST)
            break;
        field->shape[field->ndim++] = type->kind == ARROW_LIST ? RF_VARIABLE : type->size;
    }
    return decoded(type);
}

/* Lists within a list may differ in length, so they make an array only where the user says so. */
static rf_field natural_field(const arrow_type *type, const char *name)
{
    rf_field field = {.name = name, .nullable = true};
    bool ragged = false;

    field.dtype = take_dimensions(type, &field)->dtype;
    for (int d = 1; d < field.ndim; d++)
        ragged |= field.shape[d] == RF_VARIABLE;
    if (field.dtype && !ragged && !(field.ndim && dtype_is_string(field.dtype)))
        return field;
    return (rf_field){.name = name, .dtype = RF_TEXT, .nullable = true, .json = true};
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static rf_status add_members(arrow_table *table, const arrow_type *parent, const char *prefix, rf_error *error)
{
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < parent->child_count; i++) {
        const arrow_type *type = &parent->children[i];
        char *name;

        if (asprintf(&name, "%s%s%s", prefix ? prefix : "", prefix ? "." : "", type->name) < 0)
            return rfi_error_no_memory(error);

        const rf_field field = natural_field(type, name);
        if (type->kind == ARROW_STRUCT && type->child_count)
            status = add_members(table, type, name, error);
        else if (rfi_bytes_append(&table->types, &type, sizeof(const arrow_type *)))
            status = rfi_columns_add(&table->columns, &field, error);
        else
            status = rfi_error_no_memory(error);
        free(name);
    }
    return status;
}

static rf_status read_table(arrow_table *table, const struct ArrowSchema *schema, rf_error *error)
{
    rf_status status = rfi_arrow_type_parse(&table->root, schema, error);

    if (status == RF_OK && table->root.kind != ARROW_STRUCT)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the Arrow format is \"%s\", and a table's is \"+s\"",
                            table->root.format);
    if (status == RF_OK)
        status = add_members(table, &table->root, NULL, error);
    return status == RF_OK ? rfi_columns_sort(&table->columns, error) : status;
}

void rfi_arrow_table_free(arrow_table *table)
{
    rfi_arrow_type_free(&table->root);
    rfi_columns_free(&table->columns);
    rfi_bytes_free(&table->types);
    free(table->used);
    table->used = NULL;
}

static bool have_one_shape(const rf_field *a, const rf_field *b)
{
    return a->ndim == b->ndim && memcmp(a->shape, b->shape, sizeof a->shape) == 0;
}

/* A column of nothing but nulls, as a writer types one for which it saw no value, goes anywhere. */
static bool can_become(const arrow_type *type, const column_use *use, const rf_field *field)
{
    rf_field own = {0};
    const arrow_type *element = take_dimensions(type, &own);
    const bool shaped = use->width ? own.ndim == 0 : have_one_shape(&own, field);

    if (field->json || (element->kind == ARROW_NULL && (shaped || own.ndim == 0)))
        return true;
    if (!shaped || !element->dtype)
        return false;
    return element->dtype == field->dtype ||
           (use->declared && dtype_is_string(element->dtype) == dtype_is_string(field->dtype));
}

typedef struct {
    char text[16 + 2 * RF_MAX_DIMS];
} type_name;

static type_name name_of_type(const rf_field *field, int ndim)
{
    type_name name;

    snprintf(name.text, sizeof name.text, "%s%.*s", field->json ? "json" : rf_dtype_name(field->dtype), 2 * ndim,
             "[][][][][][][][]");
    return name;
}

static rf_status check_use(const arrow_table *table, size_t column, const column_use *use, const rf_field *field,
                           rf_error *error)
{
    const arrow_type *type = type_of_column(table, column), *unreadable = unreadable_part(type);
    const rf_field *own = &table->columns.at[column];

    if (unreadable)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the column `%s` has the Arrow format \"%s\", which is not read; leave it out with the "
                            "option `fields`",
                            own->name, unreadable->format);
    if (can_become(type, use, field))
        return RF_OK;

    const type_name found = name_of_type(own, own->ndim), wanted = name_of_type(field, field->ndim);
    if (use->width)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the column `%s` is %s, and only single numbers can be stacked; leave it out of `stack`, "
                            "or with \"*\" name it in `fields`",
                            own->name, found.text);
    if (use->declared)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the column `%s` is %s, which the option `types` cannot make %s",
                            own->name, found.text, wanted.text);
    return rf_error_set(error, RF_ERR_FORMAT,
                        "the column `%s` is %s here, but %s%s in the first schema; give it one type with the option "
                        "`types`, or leave it out with `fields`",
                        own->name, found.text, wanted.text,
                        strcmp(found.text, wanted.text) ? "" : " of another length");
}

rf_status rfi_arrow_bind(arrow_table *table, const struct ArrowSchema *schema, const arrow_plan *plan, rf_error *error)
{
    const table_layout *layout = &plan->layout;
    rf_status status = read_table(table, schema, error);

    if (status == RF_OK && !(table->used = calloc(layout->use_count, sizeof(const arrow_type *))))
        return rfi_error_no_memory(error);
    for (size_t i = 0; status == RF_OK && i < layout->use_count; i++) {
        const column_use *use = &layout->uses[i];
        const char *name = plan->table.columns.at[use->column].name;
        const size_t column = rfi_columns_find(&table->columns, name);

        if (column == table->columns.count) {
            const name_list known = rfi_columns_names(&table->columns);
            return rf_error_set(error, RF_ERR_FORMAT,
                                "there is no column `%s` here, only: %s; leave it out with the option `fields`", name,
                                known.text);
        }
        table->used[i] = type_of_column(table, column);
        status = check_use(table, column, use, &layout->fields[use->field], error);
    }
    return status;
}

static rf_status settle_field(arrow_plan *plan, const column_use *use, bool pad, rf_error *error)
{
    const column_list *columns = &plan->table.columns;
    rf_field *field = &plan->layout.fields[use->field];

    if (rfi_columns_find(columns, columns->at[use->column].name) != use->column)
        return rf_error_set(error, RF_ERR_FORMAT, "two columns are named `%s`; leave it out with the option `fields`",
                            columns->at[use->column].name);
    if (!use->width) {
        *field = (rf_field){.name = field->name, .dtype = field->dtype, .nullable = true, .json = field->json};
        if (!dtype_is_string(field->dtype))
            take_dimensions(type_of_column(&plan->table, use->column), field);
        for (int d = 0; d < field->ndim; d++)
            field->padded |= pad && field->shape[d] == RF_VARIABLE;
    }
    return check_use(&plan->table, use->column, use, field, error);
}

static rf_status list_needed(arrow_plan *plan, rf_error *error)
{
    const arrow_type *root = &plan->table.root;

    if (!(plan->needed = calloc(root->child_count, sizeof *plan->needed)))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < plan->layout.use_count; i++) {
        const arrow_type *type = type_of_column(&plan->table, plan->layout.uses[i].column);

        while (type->parent != root)
            type = type->parent;
        plan->needed[type - root->children] = type->name;
    }
    for (size_t i = 0; i < root->child_count; i++)
        if (plan->needed[i])
            plan->needed[plan->needed_count++] = plan->needed[i];
    return RF_OK;
}

rf_status rfi_arrow_plan(arrow_plan *plan, const struct ArrowSchema *schema, const open_request *r, const char *name,
                         rf_error *error)
{
    const bool pad = cJSON_IsTrue(option_value(r->options, &options[ARROW_PAD]));
    rf_status status = read_table(&plan->table, schema, error);

    if (status == RF_OK && (status = rfi_layout_plan(&plan->layout, &plan->table.columns, r, name, error)) != RF_OK)
        return status;
    for (size_t i = 0; status == RF_OK && i < plan->layout.use_count; i++)
        status = settle_field(plan, &plan->layout.uses[i], pad, error);
    if (status == RF_OK)
        return list_needed(plan, error);
    rfi_error_prefix(error, "%s", name);
    return status;
}

void rfi_arrow_plan_free(arrow_plan *plan)
{
    rfi_layout_free(&plan->layout);
    rfi_arrow_table_free(&plan->table);
    free(plan->needed);
    *plan = (arrow_plan){0};
}

/* From Arrow's types to fields. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow.h"
#include "base/error.h"
#include "classes.h"

static const option options[] = {ARROW_OPTIONS};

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

static rf_status add_column(arrow_table *table, const arrow_type *type, const char *name, rf_error *error)
{
    const rf_field field = natural_field(type, name);

    if (!rfi_bytes_append(&table->types, &type, sizeof(const arrow_type *)))
        return rfi_error_no_memory(error);
    return rfi_columns_add(&table->columns, &field, error);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static rf_status add_members(arrow_table *table, const arrow_type *parent, const char *prefix, rf_error *error)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const arrow_type *type = &parent->children[i];
        const bool has_members = type->kind == ARROW_STRUCT && type->child_count > 0;
        char *name;

        if (asprintf(&name, "%s%s%s", prefix, type->name, has_members ? "." : "") < 0)
            return rfi_error_no_memory(error);

        const rf_status status =
            has_members ? add_members(table, type, name, error) : add_column(table, type, name, error);
        free(name);
        RETURN_ON_ERROR(status);
    }
    return RF_OK;
}

static rf_status read_table(arrow_table *table, const struct ArrowSchema *schema, rf_error *error)
{
    RETURN_ON_ERROR(rfi_arrow_type_parse(&table->root, schema, error));
    if (table->root.kind != ARROW_STRUCT)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the Arrow format is \"%s\", and a table's is \"+s\"",
                            table->root.format);
    RETURN_ON_ERROR(add_members(table, &table->root, "", error));
    return rfi_columns_sort(&table->columns, error);
}

void rfi_arrow_table_free(arrow_table *table)
{
    rfi_arrow_type_free(&table->root);
    for (size_t i = 0; i < table->columns.count; i++)
        free((void *)table->columns.at[i].classes);
    cJSON_Delete(table->features);
    table->features = NULL;
    rfi_columns_free(&table->columns);
    rfi_bytes_free(&table->types);
    free(table->used);
    table->used = NULL;
}

/* A column of nothing but nulls, as a writer types one for which it saw no value, goes anywhere. */
static bool can_become(const arrow_type *type, const column_use *use, const rf_field *field)
{
    rf_field own = {0};
    const arrow_type *element = take_dimensions(type, &own);
    const bool only_nulls = element->kind == ARROW_NULL;

    if (field->json || (only_nulls && own.ndim == 0))
        return true;
    own.dtype = only_nulls ? field->dtype : element->dtype;
    return own.dtype && rfi_column_can_become(&own, use, field);
}

static rf_status check_use(const arrow_table *table, size_t column, const column_use *use, const rf_field *field,
                           rf_error *error)
{
    const arrow_type *type = arrow_column_type(table, column), *unreadable = unreadable_part(type);
    const rf_field *own = &table->columns.at[column];

    if (unreadable)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the column `%s` has the Arrow format \"%s\", which is not read; leave it out with the "
                            "option `fields`",
                            own->name, unreadable->format);
    if (can_become(type, use, field))
        return RF_OK;
    if (use->declared)
        return rfi_refuse_use(NULL, own, use, field, error);
    return rf_error_set(error, RF_ERR_FORMAT,
                        "the column `%s` is %s here, but %s in the first schema; give it one type with the option "
                        "`types`, or leave it out with `fields`",
                        own->name, rfi_type_text(own).text, rfi_type_text(field).text);
}

rf_status rfi_arrow_bind(arrow_table *table, const struct ArrowSchema *schema, const arrow_plan *plan, rf_error *error)
{
    const table_layout *layout = &plan->layout;

    RETURN_ON_ERROR(read_table(table, schema, error));
    table->used = calloc(layout->use_count, sizeof(const arrow_type *));
    if (!table->used)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < layout->use_count; i++) {
        const column_use *use = &layout->uses[i];
        const size_t column = rfi_columns_find(&table->columns, use->name);

        if (column == table->columns.count)
            return rf_error_set(error, RF_ERR_FORMAT,
                                "there is no column `%s` here, only: %s; leave it out with the option `fields`",
                                use->name, rfi_columns_names(&table->columns).text);
        table->used[i] = arrow_column_type(table, column);
        RETURN_ON_ERROR(check_use(table, column, use, &layout->fields[use->field], error));
    }
    return RF_OK;
}

static rf_status settle_field(arrow_plan *plan, const column_use *use, bool pad, rf_error *error)
{
    rf_field *field = &plan->layout.fields[use->field];

    if (rfi_columns_find(&plan->table.columns, use->name) != use->column)
        return rf_error_set(error, RF_ERR_FORMAT, "two columns are named `%s`; leave it out with the option `fields`",
                            use->name);

    /* Lists of lists have no dimensions as a column, since they are json until they are given a type. */
    if (field_is_single_number(field))
        take_dimensions(arrow_column_type(&plan->table, use->column), field);
    field->padded = pad && rfi_type_varies(field);
    return check_use(&plan->table, use->column, use, field, error);
}

static rf_status list_needed(arrow_plan *plan, rf_error *error)
{
    const arrow_type *root = &plan->table.root;

    plan->needed = calloc(root->child_count, sizeof *plan->needed);
    if (!plan->needed)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < plan->layout.use_count; i++) {
        const arrow_type *type = arrow_column_type(&plan->table, plan->layout.uses[i].column);

        while (type->parent != root)
            type = type->parent;
        plan->needed[type - root->children] = type->name;
    }
    for (size_t i = 0; i < root->child_count; i++)
        if (plan->needed[i])
            plan->needed[plan->needed_count++] = plan->needed[i];
    return RF_OK;
}

static rf_status in_file(const char *name, rf_status status, rf_error *error)
{
    if (status != RF_OK)
        rfi_error_prefix(error, "%s", name);
    return status;
}

rf_status rfi_arrow_plan(arrow_plan *plan, const struct ArrowSchema *schema, const open_request *r, const char *name,
                         rf_error *error)
{
    const bool pad = cJSON_IsTrue(option_value(r->options, &options[ARROW_PAD]));

    RETURN_ON_ERROR(in_file(name, read_table(&plan->table, schema, error), error));
    RETURN_ON_ERROR(rfi_arrow_read_classes(&plan->table, schema, error));
    RETURN_ON_ERROR(rfi_layout_plan(&plan->layout, &plan->table.columns, r, name, error));
    for (size_t i = 0; i < plan->layout.use_count; i++)
        RETURN_ON_ERROR(in_file(name, settle_field(plan, &plan->layout.uses[i], pad, error), error));
    return list_needed(plan, error);
}

void rfi_arrow_plan_free(arrow_plan *plan)
{
    rfi_layout_free(&plan->layout);
    rfi_arrow_table_free(&plan->table);
    free(plan->needed);
    *plan = (arrow_plan){0};
}

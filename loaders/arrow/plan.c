/* From a source's unified schema, and the options, to its fields. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow.h"
#include "base/error.h"
#include "field.h"
#include "unify.h"

static const option options[] = {ARROW_OPTIONS};

typedef struct {
    arrow_plan *plan;
    const open_request *request;
    dataset *data;    /* or NULL */
    const char *name; /* of the first file, or of the source */
    rf_error *error;
} planner;

static const char *file_name(const planner *p, size_t number)
{
    return p->data ? p->data->list.files[number].name : p->name;
}

static rf_status in_file(const planner *p, size_t number, rf_status status)
{
    if (status != RF_OK)
        rfi_error_prefix(p->error, "%s", file_name(p, number));
    return status;
}

static rf_status set_classes(rf_field *column, const cJSON *names, rf_error *error)
{
    const char **classes = calloc((size_t)cJSON_GetArraySize(names) + 1, sizeof *classes);

    if (!classes)
        return rfi_error_no_memory(error);
    column->classes = classes;
    for (const cJSON *name = names->child; name; name = name->next)
        *classes++ = name->valuestring;
    return RF_OK;
}

static bool is_in_index(const arrow_type *type)
{
    while (type->parent->parent)
        type = type->parent;
    return type->facts.is_index;
}

static rf_status add_column(arrow_plan *plan, const arrow_type *type, const char *name, rf_error *error)
{
    const rf_field field = rfi_arrow_natural_field(type, name);

    if (!rfi_bytes_append(&plan->types, &type, sizeof(const arrow_type *)))
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(rfi_columns_add(&plan->columns, &field, error));
    plan->columns.at[plan->columns.count - 1].is_index = is_in_index(type);
    if (!type->facts.classes || !dtype_is_integer(field.dtype))
        return RF_OK;
    return set_classes(&plan->columns.at[plan->columns.count - 1], type->facts.classes, error);
}

static bool members_are_columns(const arrow_type *type)
{
    return type->kind == ARROW_STRUCT && type->child_count > 0 && !type->is_whole && !type->origin.rival;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static rf_status add_members(arrow_plan *plan, const arrow_type *parent, const char *prefix, rf_error *error)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const arrow_type *type = &parent->children[i];
        const bool has_members = members_are_columns(type);
        char *name;

        if (asprintf(&name, "%s%s%s", prefix, type->name, has_members ? "." : "") < 0)
            return rfi_error_no_memory(error);

        const rf_status status =
            has_members ? add_members(plan, type, name, error) : add_column(plan, type, name, error);
        free(name);
        RETURN_ON_ERROR(status);
    }
    return RF_OK;
}

/* The first part of the type that some file has as another, which cannot be unified with it. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static const arrow_type *contested_part(const arrow_type *type)
{
    const arrow_type *found = type->origin.rival ? type : NULL;

    for (size_t i = 0; !found && i < type->child_count; i++)
        found = contested_part(&type->children[i]);
    return found;
}

static rf_status refuse_rivals(const planner *p, const char *column, const arrow_type *type)
{
    arrow_clash clash = {type, type->origin.rival, false};

    rfi_arrow_can_unify(type, type->origin.rival, &clash);
    return rf_error_set(p->error, RF_ERR_FORMAT,
                        "the column `%s` holds %s in %s, but %s in %s%s; give it one type with the option `types` "
                        "(json holds any), or leave it out with `fields`",
                        column, rfi_arrow_type_text(clash.first).text, file_name(p, clash.first->origin.file),
                        rfi_arrow_type_text(clash.second).text, file_name(p, clash.second->origin.file),
                        clash.loses_integers ? ", and no one type holds all of its numbers exactly" : "");
}

/* Files may disagree where the options say what the column is, if each file's type can become that. */
static rf_status check_files(const planner *p, arrow_type *type, const column_use *use, const rf_field *field)
{
    const arrow_type *contested = contested_part(type);
    const size_t *class_file = type->origin.class_file;

    if (contested && !use->declared)
        return refuse_rivals(p, use->name, contested);
    if ((field->classes || use->own_classes) && class_file[0] != class_file[1])
        return rf_error_set(p->error, RF_ERR_FORMAT,
                            "%s: the column `%s` has other classes here than in %s, so one number would mean two "
                            "things; open them apart, or leave it out with the option `fields`",
                            file_name(p, class_file[1]), use->name, file_name(p, class_file[0]));
    for (; type; type = type->origin.rival)
        RETURN_ON_ERROR(in_file(p, type->origin.file, rfi_arrow_fit(type, use, field, p->error)));
    return RF_OK;
}

static rf_status settle_field(const planner *p, const column_use *use)
{
    arrow_plan *plan = p->plan;
    arrow_type *type = arrow_column_type(plan, use->column);
    rf_field *field = &plan->layout.fields[use->field];

    if (rfi_columns_find(&plan->columns, use->name) != use->column)
        return rf_error_set(p->error, RF_ERR_FORMAT,
                            "%s: two columns are named `%s`; leave it out with the option `fields`",
                            file_name(p, type->origin.file), use->name);

    /* Lists of lists have no dimensions as a column, since they are json until they are given a type. */
    if (field_is_single_number(field) && !use_takes_text(use))
        rfi_arrow_dimensions(type, field);
    field->padded = cJSON_IsTrue(option_value(p->request->options, &options[ARROW_PAD])) && rfi_type_varies(field);
    return check_files(p, type, use, field);
}

static rf_status list_needed(arrow_plan *plan, rf_error *error)
{
    const arrow_type *root = &plan->root;

    plan->needed = calloc(root->child_count + 1, sizeof *plan->needed);
    if (!plan->needed)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < plan->layout.use_count; i++) {
        const arrow_type *type = arrow_column_type(plan, plan->layout.uses[i].column);

        while (type->parent != root)
            type = type->parent;
        plan->needed[type - root->children] = type->name;
    }
    for (size_t i = 0; i < root->child_count; i++)
        if (plan->needed[i])
            plan->needed[plan->needed_count++] = plan->needed[i];
    return RF_OK;
}

static rf_status plan_fields(const planner *p)
{
    arrow_plan *plan = p->plan;

    RETURN_ON_ERROR(add_members(plan, &plan->root, "", p->error));
    RETURN_ON_ERROR(rfi_columns_sort(&plan->columns, p->error));
    RETURN_ON_ERROR(rfi_layout_plan_files(&plan->layout, &plan->columns, p->data, p->request, p->name, p->error));
    for (size_t i = 0; i < plan->layout.use_count; i++)
        RETURN_ON_ERROR(settle_field(p, &plan->layout.uses[i]));
    RETURN_ON_ERROR(rfi_layout_settle(&plan->layout, p->request, p->error));
    return list_needed(plan, p->error);
}

rf_status rfi_arrow_plan(arrow_plan *plan, const struct ArrowSchema *schema, const open_request *r, const char *name,
                         rf_error *error)
{
    const planner p = {.plan = plan, .request = r, .name = name, .error = error};
    arrow_union only = {0};
    const rf_status status = rfi_arrow_unify(&only, schema, NULL, false, error);

    plan->root = only.root;
    RETURN_ON_ERROR(in_file(&p, 0, status));
    rfi_arrow_type_link(&plan->root);
    return plan_fields(&p);
}

rf_status rfi_arrow_plan_files(arrow_plan *plan, const cJSON *unified, dataset *d, const open_request *r,
                               rf_error *error)
{
    const planner p = {.plan = plan, .request = r, .data = d, .name = d->list.files[0].name, .error = error};

    plan->of_files = true;
    RETURN_ON_ERROR(in_file(&p, 0, rfi_arrow_union_load(&plan->root, unified, d->list.count, error)));
    return plan_fields(&p);
}

void rfi_arrow_plan_free(arrow_plan *plan)
{
    rfi_layout_free(&plan->layout);
    for (size_t i = 0; i < plan->columns.count; i++)
        free((void *)plan->columns.at[i].classes);
    rfi_columns_free(&plan->columns);
    rfi_bytes_free(&plan->types);
    rfi_arrow_type_free(&plan->root);
    free(plan->needed);
    *plan = (arrow_plan){0};
}

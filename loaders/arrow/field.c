/* From an Arrow type to a field's dtype and shape. */
#include "field.h"

#include <stdio.h>
#include <stdlib.h>

#include "../table/value.h"
#include "base/error.h"
#include "unify.h"

const arrow_type *rfi_arrow_dimensions(const arrow_type *type, rf_field *field)
{
    for (type = type_decoded(type); type_is_list(type); type = type_decoded(type->children)) {
        const int ndim = type->tensor ? type->tensor->ndim : 1;
        const int64_t *shape = type->tensor ? type->tensor->shape : &type->size;

        if (field->ndim + ndim > RF_MAX_DIMS)
            break;
        memcpy(field->shape + field->ndim, shape, (size_t)ndim * sizeof *shape);
        field->ndim += ndim;
    }
    return type;
}

/* Lists within a list may differ in length, so they make an array only where the user says so. */
rf_field rfi_arrow_natural_field(const arrow_type *type, const char *name)
{
    rf_field field = {.name = name, .nullable = true, .has_nulls = type->facts.has_nulls};
    const arrow_type *element = rfi_arrow_dimensions(type, &field);
    bool ragged = false;

    for (int d = 1; d < field.ndim; d++)
        ragged |= field.shape[d] == RF_VARIABLE;
    if (!element->dtype || ragged || (field.ndim && dtype_is_string(element->dtype)))
        return (rf_field){.name = name, .dtype = RF_TEXT, .nullable = true, .json = true, .has_nulls = field.has_nulls};
    field.dtype = element->dtype;
    if (type_is_duration(element))
        field.duration_unit = element->format[2];
    if (type_is_date(element) || type_is_timestamp(element))
        field.time_kind = type_is_date(element) ? 'd' : 't';
    field.has_big_integers = element->facts.has_big_integers && dtype_is_integer(field.dtype);

    /* Statistics count an empty list among the nulls of its elements. */
    if (!rfi_type_varies(&field))
        field.has_nulls |= element->facts.has_nulls;
    return field;
}

static const char *time_name(const arrow_type *type)
{
    switch (type->format[1]) {
    case 'd':
        return "a date";
    case 't':
        return "a time of day";
    case 's':
        return type->format[strlen("tsu:")] ? "a timestamp with a time zone" : "a timestamp with no time zone";
    default:
        return "a duration";
    }
}

type_text rfi_arrow_type_text(const arrow_type *type)
{
    const rf_field field = rfi_arrow_natural_field(type, "");
    type_text shown = rfi_type_text(&field);

    if (type->kind == ARROW_UNREADABLE)
        snprintf(shown.text, sizeof shown.text, "the Arrow format \"%s\"", type->format);
    else if (type->kind == ARROW_STRUCT)
        snprintf(shown.text, sizeof shown.text, "a struct");
    else if (type_is_list(type) && field.json)
        snprintf(shown.text, sizeof shown.text, "a list");
    else if (type->format[0] == 't')
        snprintf(shown.text, sizeof shown.text, "%s", time_name(type));
    return shown;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static const arrow_type *unreadable_part(const arrow_type *type)
{
    const arrow_type *found = type->kind == ARROW_UNREADABLE ? type : NULL;

    for (size_t i = 0; !found && i < type->child_count; i++)
        found = unreadable_part(&type->children[i]);
    return found;
}

static void flatten_tensor(arrow_type *type, const rf_field *field)
{
    rf_field own = {0};

    rfi_arrow_dimensions(type, &own);
    if (own.ndim == field->ndim)
        return;
    for (type = type_decoded(type); type_is_list(type); type = type_decoded(type->children)) {
        free(type->tensor);
        type->tensor = NULL;
    }
}

static bool is_plain_number(rf_dtype dtype)
{
    return dtype_is_integer(dtype) || dtype_is_float(dtype);
}

/* A file's column takes the wider dtype and the varying dimensions that other files have given the field. */
static void widen(rf_field *own, const rf_field *field)
{
    const bool numbers = is_plain_number(own->dtype) && is_plain_number(field->dtype);

    if (numbers && rfi_arrow_promote(own->dtype, field->dtype) == field->dtype)
        own->dtype = field->dtype;
    if (own->dtype == RF_TEXT && field->dtype == RF_BYTES)
        own->dtype = RF_BYTES;
    for (int d = 0; d < own->ndim; d++)
        if (field->shape[d] == RF_VARIABLE)
            own->shape[d] = RF_VARIABLE;
}

/* Nothing but nulls, as a writer types a column or a list in which it saw no value, goes anywhere. */
static bool can_become(const arrow_type *type, const column_use *use, const rf_field *field)
{
    rf_field own = {0};
    const arrow_type *element = rfi_arrow_dimensions(type, &own);

    if (field->json || (element->kind == ARROW_NULL && own.ndim == 0))
        return true;
    if (use_takes_text(use) && own.ndim == 0 && (type_is_date(element) || type_is_timestamp(element)))
        return true;
    own.dtype = element->dtype;
    if (element->kind == ARROW_NULL) {
        own.dtype = field->dtype;
        for (; own.ndim < field->ndim; own.ndim++)
            own.shape[own.ndim] = field->shape[own.ndim];
    }
    if (!use->declared)
        widen(&own, field);
    return own.dtype && rfi_column_can_become(&own, use, field);
}

rf_status rfi_arrow_fit(arrow_type *type, const column_use *use, const rf_field *field, rf_error *error)
{
    const arrow_type *unreadable = unreadable_part(type);

    if (unreadable)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the column `%s` has the Arrow format \"%s\", which is not read; leave it out with the "
                            "option `fields`",
                            use->name, unreadable->format);
    if (use->reshaped)
        flatten_tensor(type, field);
    if (can_become(type, use, field))
        return RF_OK;

    const rf_field own = rfi_arrow_natural_field(type, use->name);
    if (use->declared)
        return rfi_refuse_use(NULL, &own, use, field, error);
    return rf_error_set(error, RF_ERR_FORMAT,
                        "the column `%s` is %s here, but %s in the first schema; give it one type with the option "
                        "`types`, or leave it out with `fields`",
                        use->name, rfi_type_text(&own).text, rfi_type_text(field).text);
}

/* A wrapper's fields, and where those of each member go among them. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "graph/combination.h"

size_t rfi_combination_find_field(const combination *c, const char *name)
{
    size_t index = 0;

    while (index < combination_field_count(c) && strcmp(combination_field(c, index)->name, name) != 0)
        index++;
    return index;
}

rf_status rfi_combination_add_field(combination *c, const rf_field *field, const char *name, rf_error *error)
{
    rf_field own = *field;

    if (!name)
        return rf_error_set(error, RF_ERR_ARGUMENT, "field %zu has no name", combination_field_count(c));
    if ((own.name = strdup(name)) && rfi_bytes_append(&c->fields, &own, sizeof own))
        return RF_OK;
    free((char *)own.name);
    return rfi_error_no_memory(error);
}

static const char *type_name(const rf_field *f)
{
    return f->json ? "JSON" : rf_dtype_name(f->dtype);
}

static const char *unit_name(const rf_field *field)
{
    switch (field->duration_unit) {
    case 's':
        return "seconds";
    case 'm':
        return "milliseconds";
    case 'u':
        return "microseconds";
    default:
        return "nanoseconds";
    }
}

static rf_status share_unit(combination *c, size_t index, const rf_field *own, rf_field *shared, rf_error *error)
{
    if (!shared->duration_unit)
        shared->duration_unit = own->duration_unit;
    if (!own->duration_unit || own->duration_unit == shared->duration_unit)
        return RF_OK;
    return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                  "`%s` is a duration in %s in %s, but in %s before it; open their files as one "
                                  "source, which has the finer unit, or convert one with a transform",
                                  own->name, unit_name(own), rfi_member_title(c, index).text, unit_name(shared));
}

static rf_status widen(combination *c, size_t index, const rf_field *own, rf_field *shared, rf_error *error)
{
    if (own->dtype != shared->dtype || own->json != shared->json || own->ndim != shared->ndim)
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`%s` is %s with %d dimensions in %s, but %s with %d in %s; make them agree, "
                                      "with the option `types` or a transform",
                                      own->name, type_name(shared), shared->ndim, rfi_member_title(c, 0).text,
                                      type_name(own), own->ndim, rfi_member_title(c, index).text);
    for (int d = 0; d < own->ndim; d++)
        if (own->shape[d] != shared->shape[d])
            shared->shape[d] = RF_VARIABLE;
    RETURN_ON_ERROR(share_unit(c, index, own, shared, error));
    shared->nullable |= own->nullable;
    shared->has_nulls |= own->has_nulls;
    shared->has_big_integers |= own->has_big_integers;
    shared->is_index |= own->is_index;
    shared->empty_is_missing |= own->empty_is_missing;
    if (!shared->time_kind)
        shared->time_kind = own->time_kind;
    if (own->padded && shared->padded && !rfi_paddings_agree(own, shared))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`%s` is padded with another value, side or multiple in source %zu than before "
                                      "it; pad once, after combining them",
                                      own->name, index);
    if (own->padded)
        rfi_padding_copy(shared, own);
    if (!shared->classes)
        shared->classes = own->classes;
    if (own->classes && !rfi_classes_agree(shared, own))
        return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                      "`%s` has other classes in %s than before it, so one number would mean "
                                      "two things; open each with the same `classes`",
                                      own->name, rfi_member_title(c, index).text);
    return RF_OK;
}

static bool has_field(const member *m, const char *name)
{
    for (size_t i = 0; i < m->info->field_count; i++)
        if (strcmp(m->info->fields[i].name, name) == 0)
            return true;
    return false;
}

static bool is_shared(const combination *c, const char *name)
{
    for (size_t i = 0; i < c->count; i++)
        if (!has_field(&c->members[i], name))
            return false;
    return true;
}

/* Leaving the field out unasked would lose labels or masks that only some of the sources have. */
static rf_status refuse_lone_field(const combination *c, const char *name, size_t has, size_t lacks, rf_error *error)
{
    rf_error shared = {.status = RF_OK};

    for (size_t i = 0; i < combination_field_count(c); i++)
        if (is_shared(c, combination_field(c, i)->name))
            rf_error_set(&shared, RF_OK, "%s%s`%s`", shared.message, *shared.message ? ", " : "",
                         combination_field(c, i)->name);
    return rfi_combination_refuse(c, RF_ERR_ARGUMENT, error,
                                  "%s has the field `%s` and %s does not; keep the same fields in each with `select`, "
                                  "which also renames. All of them have %s",
                                  rfi_member_title(c, has).text, name, rfi_member_title(c, lacks).text,
                                  *shared.message ? shared.message : "none in common");
}

static bool is_placed(const member *m, size_t place)
{
    for (size_t i = 0; i < m->info->field_count; i++)
        if (m->places[i] == place)
            return true;
    return false;
}

static rf_status place_fields(combination *c, size_t index, rf_error *error)
{
    const size_t count = combination_field_count(c);
    member *m = &c->members[index];

    for (size_t i = 0; i < m->info->field_count; i++) {
        const rf_field *own = &m->info->fields[i];
        const bool in_place = i < count && strcmp(combination_field(c, i)->name, own->name) == 0;

        if ((m->places[i] = in_place ? i : rfi_combination_find_field(c, own->name)) == count)
            return refuse_lone_field(c, own->name, index, 0, error);
        if (widen(c, index, own, combination_field(c, m->places[i]), error) != RF_OK)
            return RF_ERR_ARGUMENT;
    }
    for (size_t place = 0; m->info->field_count < count; place++)
        if (!is_placed(m, place))
            return refuse_lone_field(c, combination_field(c, place)->name, 0, index, error);
    return RF_OK;
}

static bool is_direct(const combination *c, const member *m)
{
    for (size_t i = 0; i < m->info->field_count; i++) {
        const rf_field *own = &m->info->fields[i];
        if (m->places[i] != i ||
            memcmp(own->shape, combination_field(c, i)->shape, (size_t)own->ndim * sizeof *own->shape) != 0)
            return false;
    }
    return true;
}

rf_status rfi_combination_share_fields(combination *c, rf_error *error)
{
    const rf_source_info *first = c->members[0].info;
    rf_status status = rfi_combination_check_categories(c, error);

    for (size_t i = 0; status == RF_OK && i < first->field_count; i++)
        status = rfi_combination_add_field(c, &first->fields[i], first->fields[i].name, error);
    for (size_t i = 0; status == RF_OK && i < c->count; i++)
        status = place_fields(c, i, error);
    for (size_t i = 0; status == RF_OK && i < c->count; i++)
        c->members[i].direct = is_direct(c, &c->members[i]);
    return status;
}

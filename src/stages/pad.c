/*
 * The stage `pad`. It only writes the rule into the fields. The rows are padded when their batch is finished, so the
 * rule holds whatever stages and combinations follow.
 */
#include <stdlib.h>

#include "base/error.h"
#include "base/type.h"
#include "stages/select.h"
#include "stages/values.h"

enum { VALUES, SIDE, MULTIPLE };

static const option options[] = {
    [VALUES] = {.name = "values", .type = OPTION_ANY},
    [SIDE] = {.name = "side", .type = OPTION_TEXT},
    [MULTIPLE] = {.name = "multiple", .type = OPTION_COUNT, .least = 1, .most = UINT32_MAX, .fallback = 1},
    {0},
};

typedef struct {
    const cJSON *values;
    bool left;
    uint32_t multiple;
} pad_rule;

static rf_status read_rule(const stage_request *request, pad_rule *rule, rf_error *error)
{
    const cJSON *side = option_value(request->options, &options[SIDE]);

    rule->values = option_value(request->options, &options[VALUES]);
    rule->left = side && strcmp(side->valuestring, "left") == 0;
    rule->multiple = (uint32_t)option_count(request->options, &options[MULTIPLE]);
    if (side && !rule->left && strcmp(side->valuestring, "right") != 0)
        return rfi_stage_refuse_option("side", "\"left\" or \"right\"", side, error);
    return rfi_field_values_check(request->source, "values", rule->values, error);
}

static bool is_chosen(const pad_rule *rule, const rf_field *field)
{
    if (rfi_field_values_are_named(rule->values))
        return json_member(rule->values, field->name) != NULL;
    return rfi_type_varies(field);
}

/* One value for all fields is a token, which a loss would take for a label. A negative one is none. */
static bool store_ignored_label(const pad_rule *rule, rf_field *field)
{
    const cell_number ignored = {.magnitude = 100, .negative = true};
    cell_number given = {0};

    if (rfi_field_values_are_named(rule->values) || strcmp(field->name, "labels") != 0)
        return false;
    if (field->dtype != RF_INT64 && field->dtype != RF_INT32 && field->dtype != RF_INT16)
        return false;
    if (rule->values && rfi_value_number(rule->values, &given) && given.negative)
        return false;
    memset(field->pad_value, 0, sizeof field->pad_value);
    return rfi_element_store(ignored, field->dtype, field->pad_value);
}

static rf_status pad_field(const pad_rule *rule, rf_field *field, rf_error *error)
{
    if (field->ndim == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is %s, and only an array of numbers can be padded", field->name,
                            rfi_type_text(field).text);

    /* Sequences may all happen to have one length, and a batch then has the same members as where they do not. */
    if (field->ndim == 1)
        field->shape[0] = RF_VARIABLE;
    if (!rfi_type_varies(field) && rule->multiple > 1)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is %s, which has no variable dimension to round up to a multiple; leave "
                            "it out, or declare the dimension as variable",
                            field->name, rfi_type_text(field).text);
    field->padded = true;
    field->pad_left = rule->left;
    field->pad_multiple = rule->multiple;
    if (store_ignored_label(rule, field))
        return RF_OK;
    return rfi_field_values_get(rule->values, field, field->pad_value, error);
}

static rf_status pad_fields(const stage_request *request, rf_field *fields, size_t count, rf_error *error)
{
    pad_rule rule;
    size_t chosen = 0;

    RETURN_ON_ERROR(read_rule(request, &rule, error));
    for (rf_field *field = fields; field < fields + count; field++) {
        if (!is_chosen(&rule, field))
            continue;
        RETURN_ON_ERROR(pad_field(&rule, field, error));
        chosen++;
    }
    if (chosen == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "there is no array of variable length to pad; name the fields, as in {\"tokens\":0}");
    return RF_OK;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(request->source);
    rf_field *fields = calloc(info->field_count, sizeof *fields);
    rf_source *made = NULL;

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    memcpy(fields, info->fields, info->field_count * sizeof *fields);
    if (pad_fields(request, fields, info->field_count, error) == RF_OK)
        made = rfi_select_fields(request, "pad", fields, NULL, info->field_count, error);
    free(fields);
    return made;
}

const stage_type rfi_pad_stage = {.name = "pad", .options = options, .apply = apply};

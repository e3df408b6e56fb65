#include "stages/documents/grouping.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/element.h"
#include "base/error.h"
#include "base/type.h"
#include "batch/sample.h"
#include "stages/values.h"

static const char *const added_names[] = {"segments", "positions"};

rf_status rfi_grouping_init(grouping *g, const rf_source *source, rf_error *error)
{
    const rf_source_info *info = rf_source_describe(source);

    *g = (grouping){.pool_bytes = RF_UNLIMITED};
    g->kept = calloc(info->field_count + 1, sizeof *g->kept);
    g->fields = calloc(info->field_count + COUNT_OF(added_names), sizeof *g->fields);
    if (!g->kept || !g->fields)
        return rfi_error_no_memory(error);
    return rfi_schema_init(&g->input, info->fields, info->field_count, error);
}

void rfi_grouping_free(grouping *g)
{
    rfi_schema_free(&g->input);
    free(g->kept);
    free(g->fields);
}

rf_status rfi_grouping_read_cut(grouping *g, const cJSON *given, rf_error *error)
{
    static const char *const names[] = {[CUT_NEVER] = "never", [CUT_LONG] = "long", [CUT_ANYWHERE] = "anywhere"};
    const cut_rule last = g->packs ? CUT_ANYWHERE : CUT_LONG;

    if (!given) {
        g->cut = g->packs ? CUT_ANYWHERE : CUT_NEVER;
        return RF_OK;
    }
    for (g->cut = CUT_NEVER; g->cut <= last; g->cut++)
        if (strcmp(given->valuestring, names[g->cut]) == 0)
            return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `cut` must be \"never\", \"long\" or, with `pack` or pack_sequences, \"anywhere\", "
                        "not \"%s\"",
                        given->valuestring);
}

rf_field *rfi_grouping_keep(grouping *g, size_t index, bool per_token)
{
    const field_type *type = &g->input.types[index];
    kept_field *kept = &g->kept[g->kept_count++];
    rf_field *field = &g->fields[g->field_count++];

    *kept = (kept_field){.index = index, .type = type, .per_token = per_token, .width = type->element};
    *field = *type->field;
    if (index == g->tokens)
        field->nullable = false;
    if (!per_token)
        return field;
    for (int d = 1; d < type->ndim; d++)
        kept->width *= (size_t)type->shape[d];
    field->nullable = false;
    field->padded = !g->packs;
    field->shape[0] = g->packs ? (int64_t)g->limit : RF_VARIABLE;
    return field;
}

/* A lone value is the tokens', and must not pad their labels. */
static bool is_given(const grouping *g, const cJSON *padding, const kept_field *kept)
{
    if (rfi_field_values_are_named(padding))
        return json_member(padding, kept->type->field->name) != NULL;
    return padding && kept->index == g->tokens;
}

static bool is_padded(const grouping *g, size_t number)
{
    return g->kept[number].per_token || g->fields[number].padded;
}

static rf_status check_padded(const grouping *g, const char *name, rf_error *error)
{
    for (size_t i = 0; i < g->kept_count; i++)
        if (strcmp(g->fields[i].name, name) == 0 && is_padded(g, i))
            return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT, "`padding` names \"%s\", which is not among the padded fields", name);
}

static bool is_unsigned(rf_dtype dtype)
{
    return dtype == RF_BOOL || (dtype >= RF_UINT8 && dtype <= RF_UINT64);
}

static rf_status ignore_padded_labels(rf_field *labels, rf_error *error)
{
    static const uint8_t zero[sizeof labels->pad_value];
    const cell_number ignored = {.magnitude = 100, .negative = true};

    if (memcmp(labels->pad_value, zero, sizeof zero) != 0 ||
        rfi_element_store(ignored, labels->dtype, labels->pad_value))
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "\"labels\" is %s, which cannot hold -100 for padding; make it int64, or give it another value "
                        "in `padding`",
                        rf_dtype_name(labels->dtype));
}

rf_status rfi_grouping_read_padding(grouping *g, const rf_source *source, const cJSON *padding,
                                    bool labels_may_be_unsigned, rf_error *error)
{
    RETURN_ON_ERROR(rfi_field_values_check(source, "padding", padding, error));
    if (rfi_field_values_are_named(padding))
        for (const cJSON *value = padding->child; value; value = value->next)
            RETURN_ON_ERROR(check_padded(g, value->string, error));
    for (size_t i = 0; i < g->kept_count; i++) {
        rf_field *field = &g->fields[i];

        if (!is_padded(g, i))
            continue;
        if (is_given(g, padding, &g->kept[i]))
            RETURN_ON_ERROR(rfi_field_values_get(padding, field, field->pad_value, error));
        else if (field_is_labels(field) && !(labels_may_be_unsigned && is_unsigned(field->dtype)))
            RETURN_ON_ERROR(ignore_padded_labels(field, error));
        memcpy(g->kept[i].padding, field->pad_value, sizeof field->pad_value);
    }
    return RF_OK;
}

rf_status rfi_grouping_finish(grouping *g, rf_error *error)
{
    if (!g->packs)
        return RF_OK;
    for (rf_field *field = g->fields; field < g->fields + g->kept_count; field++) {
        if (strcmp(field->name, added_names[0]) == 0 || strcmp(field->name, added_names[1]) == 0)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "a packed row gains the field \"%s\"; leave out or rename the one that is there",
                                field->name);

        /* The rows are full, so their batch has nothing left to pad. */
        field->pad_left = false;
        field->pad_multiple = 0;
        memset(field->pad_value, 0, sizeof field->pad_value);
    }
    for (size_t i = 0; i < COUNT_OF(added_names); i++)
        g->fields[g->field_count++] =
            (rf_field){.name = added_names[i], .dtype = RF_INT32, .ndim = 1, .shape = {(int64_t)g->limit}};
    return RF_OK;
}

static rf_status measure_number(const grouping *g, const column *c, size_t row, uint64_t *length, rf_error *cause)
{
    const rf_field *field = c->type->field;
    const double number = number_as_float(number_load(c->data + column_start(c, row), field->dtype));
    const uint64_t most = g->limit / g->number_scale;

    if (isnan(number) || number < 0)
        return rf_error_set(cause, RF_ERR_SAMPLE, "`%s` is %g, which is no length", field->name, number);
    if (number > (double)most)
        return rf_error_set(cause, RF_ERR_SAMPLE, "`%s` is %.10g, and `%s` is %" PRIu64 "; raise that", field->name,
                            number, g->limit_name, most);
    *length = (uint64_t)ceil(number * (double)g->number_scale);
    return RF_OK;
}

/* Floats are likely to be audio, for which a budget is easily given in seconds. */
static rf_status refuse_length(const grouping *g, uint64_t length, rf_error *cause)
{
    const rf_field *field = &g->input.fields[g->tokens];

    if (!g->packs && field->dtype == RF_FLOAT32)
        return rf_error_set(cause, RF_ERR_SAMPLE,
                            "`%s` has %" PRIu64 " frames, and `%s` is %" PRIu64 "; raise that. It counts frames, so "
                            "for audio multiply the seconds of a batch by the sample rate",
                            field->name, length, g->limit_name, g->limit);
    return rf_error_set(cause, RF_ERR_SAMPLE, "it has %" PRIu64 " tokens, and `%s` is %" PRIu64 "; raise that%s",
                        length, g->limit_name, g->limit, g->axis == 0 ? ", or set cut=long" : "");
}

rf_status rfi_grouping_measure(const grouping *g, const rf_sample *document, uint64_t *length, rf_error *cause)
{
    const column *columns = document->table->columns;
    const size_t row = document->row;

    for (const kept_field *kept = g->kept; kept < g->kept + g->kept_count; kept++) {
        const bool *nulls = columns[kept->index].nulls;

        if (nulls && nulls[row] && (kept->per_token || kept->index == g->tokens))
            return rf_error_set(cause, RF_ERR_SAMPLE, "`%s` has no value", kept->type->field->name);
    }
    if (g->number_scale)
        return measure_number(g, &columns[g->tokens], row, length, cause);
    *length = (uint64_t)column_shape(&columns[g->tokens], row)[g->axis];
    for (const kept_field *kept = g->kept; kept < g->kept + g->kept_count; kept++) {
        if (!kept->per_token)
            continue;

        const uint64_t count = (uint64_t)*column_shape(&columns[kept->index], row);
        if (count != *length)
            return rf_error_set(cause, RF_ERR_SAMPLE,
                                "it has %" PRIu64 " tokens, but `%s` has %" PRIu64
                                " values; leave out a field that has no value for each token",
                                *length, kept->type->field->name, count);
    }
    if (g->cut == CUT_NEVER && *length > g->limit)
        return refuse_length(g, *length, cause);
    return RF_OK;
}

/* The option `fill`: which columns it gives a value, and whether that suits them. */
#include <stdlib.h>

#include "base/error.h"
#include "steps.h"

static bool is_a_fill(const cJSON *given)
{
    return cJSON_IsNumber(given) || cJSON_IsString(given) || cJSON_IsBool(given);
}

rf_status rfi_fill_check(const open_request *r, rf_error *error)
{
    const cJSON *fill = column_option(r, COLUMN_FILL);
    bool good = !fill || is_a_fill(fill) || cJSON_IsObject(fill);

    for (const cJSON *entry = good && fill ? fill->child : NULL; entry; entry = entry->next)
        good &= is_a_fill(entry) || cJSON_IsNull(entry);
    if (good)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `fill` must be a number, text or a bool, or an object with one for each column, "
                        "such as {\"age\":30,\"city\":\"none\",\"*\":0}");
}

table_value rfi_value_of_option(const cJSON *given)
{
    if (cJSON_IsString(given))
        return value_of_text(given->valuestring, strlen(given->valuestring));
    if (cJSON_IsBool(given))
        return value_of_bool(cJSON_IsTrue(given));
    return value_of_number(number_of_float(given->valuedouble));
}

rf_status rfi_by_column_read(by_column *values, const cJSON *given, rf_error *error)
{
    *values = (by_column){.for_all = given};
    if (!cJSON_IsObject(given))
        return RF_OK;
    values->for_all = json_member(given, "*");
    return rfi_name_index_make(&values->named, given, error);
}

const cJSON *rfi_by_column_find(const by_column *values, const char *column, bool *is_named)
{
    const cJSON *own = rfi_name_index_find(&values->named, column);
    const cJSON *found = own ? own : values->for_all;

    *is_named = own != NULL;
    return cJSON_IsNull(found) ? NULL : found;
}

/* What the column's numbers are, by the option `types` or else by the data: dates, timestamps or neither. */
static conversion time_of(const column_use *use)
{
    if (use_takes_text(use))
        return use->conversion == CONVERT_CATEGORY ? CONVERT_NONE : use->conversion;
    if (!use->time_kind)
        return CONVERT_NONE;
    return use->time_kind == 'd' ? CONVERT_DATE : CONVERT_TIMESTAMP;
}

/* Whether the value is of the column's kind. A date is turned into its number. */
static bool suits(const column_use *use, const rf_field *field, table_value *value)
{
    const column_use as_time = {.name = use->name, .conversion = time_of(use)};
    rf_error ignored;

    if (use->category)
        return true;
    if (as_time.conversion && value->kind == VALUE_TEXT && !dtype_is_string(field->dtype))
        return rfi_value_convert(&as_time, value, &ignored) == RF_OK && value->kind != VALUE_MISSING;
    if (dtype_is_string(field->dtype))
        return value->kind == VALUE_TEXT && !field->json;
    return value->kind != VALUE_TEXT && (use->declared || field->ndim == 0 || dtype_is_float(field->dtype));
}

static rf_status refuse_fill(const column_use *use, const rf_field *field, table_value value, rf_error *error)
{
    const char *quote = value.kind == VALUE_TEXT ? "\"" : "";
    const type_text type = rfi_type_text(&(rf_field){.dtype = field->dtype});
    const type_text whole_type = rfi_type_text(field);

    if (time_of(use) && value.kind == VALUE_TEXT)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `fill` gives `%s` the value \"%s\", but a %s is ISO 8601 text, such as "
                            "2024-01-31",
                            use->name, rfi_value_excerpt(value).text, rfi_conversion_name(time_of(use)));
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `fill` gives `%s` the value %s%s%s, which does not fit its type, %s; give it "
                        "another value, as in {\"%s\":...,\"*\":...}, or another type with `%s`",
                        use->name, quote, rfi_value_excerpt(value).text, quote,
                        use->width ? type.text : whole_type.text, use->name, use->width ? "stack_type" : "types");
}

static rf_status fill_use(table_layout *layout, column_use *use, table_value *value, const by_column *fills,
                          rf_error *error)
{
    rf_field *field = &layout->fields[use->field];
    bool is_named;
    const cJSON *given = rfi_by_column_find(fills, use->name, &is_named);
    const bool may_be_missing = use->declared || field->nullable || dtype_is_float(field->dtype);
    uint64_t element;

    if (!given || !may_be_missing)
        return RF_OK;
    *value = rfi_value_of_option(given);

    /* One value for all columns is for all of its kind: 0 is no text. */
    if (!suits(use, field, value))
        return is_named ? refuse_fill(use, field, rfi_value_of_option(given), error) : RF_OK;
    if (!use->category && value->kind != VALUE_TEXT && !rfi_element_store(value->number, field->dtype, &element))
        return refuse_fill(use, field, *value, error);
    use->fill = value;

    /* In an array it is the NaNs that are filled. One that is missing as a whole has no size to go by. */
    if (field->ndim == 0) {
        field->nullable = false;
        field->has_nulls = false;
    }
    return RF_OK;
}

static rf_status fill_uses(table_layout *layout, const by_column *fills, rf_error *error)
{
    const size_t count = layout->use_count + layout->constant_count;

    layout->fills = calloc(count, sizeof *layout->fills);
    if (!layout->fills)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(fill_use(layout, &layout->uses[i], &layout->fills[i], fills, error));
    return RF_OK;
}

rf_status rfi_layout_fill(table_layout *layout, const open_request *r, rf_error *error)
{
    by_column fills;

    if (!column_option(r, COLUMN_FILL))
        return RF_OK;
    layout->fill_option = cJSON_Duplicate(column_option(r, COLUMN_FILL), true);
    if (!layout->fill_option)
        return rfi_error_no_memory(error);

    rf_status status = rfi_by_column_read(&fills, layout->fill_option, error);
    if (status == RF_OK)
        status = fill_uses(layout, &fills, error);
    rfi_name_index_free(&fills.named);
    return status;
}

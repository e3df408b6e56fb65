#include "stages/values.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"

/* The text in {"KEY": "text"}, or NULL. */
static const char *tagged_text(const cJSON *value, const char *key)
{
    const cJSON *member = json_member(value, key);

    return member && cJSON_GetArraySize(value) == 1 ? cJSON_GetStringValue(member) : NULL;
}

static cell_number number_of_digits(const char *text)
{
    const bool negative = *text == '-';

    errno = 0;
    const uint64_t magnitude = strtoull(text + negative, NULL, 10);
    if (errno == ERANGE)
        return number_of_float(strtod(text, NULL));
    return (cell_number){.magnitude = magnitude, .negative = negative};
}

static cell_number number_of_double(double value)
{
    if (value == 0 || value != floor(value) || fabs(value) >= 0x1p64)
        return number_of_float(value);
    return (cell_number){.magnitude = (uint64_t)fabs(value), .negative = value < 0};
}

bool rfi_value_number(const cJSON *value, cell_number *number)
{
    const char *word = tagged_text(value, "float");

    if (cJSON_IsNumber(value))
        *number = number_of_double(value->valuedouble);
    else if (cJSON_IsRaw(value))
        *number = number_of_digits(value->valuestring);
    else if (word && strcmp(word, "nan") == 0)
        *number = number_of_float(NAN);
    else if (word && strcmp(word, "inf") == 0)
        *number = number_of_float(INFINITY);
    else if (word && strcmp(word, "-inf") == 0)
        *number = number_of_float(-INFINITY);
    else
        return false;
    return true;
}

bool rfi_value_is_string(const cJSON *value)
{
    const char *hex = tagged_text(value, "hex");

    if (hex)
        return strlen(hex) % 2 == 0 && strspn(hex, "0123456789abcdefABCDEF") == strlen(hex);
    return cJSON_IsString(value);
}

bool rfi_value_append_string(const cJSON *value, bytes *to)
{
    const char *hex = tagged_text(value, "hex");

    if (!hex)
        return rfi_bytes_append(to, value->valuestring, strlen(value->valuestring));
    for (; *hex; hex += 2) {
        const char digits[] = {hex[0], hex[1], '\0'};
        const unsigned char byte = (unsigned char)strtoul(digits, NULL, 16);

        if (!rfi_bytes_append(to, &byte, 1))
            return false;
    }
    return true;
}

static bool number_or_bool(const cJSON *value, cell_number *number)
{
    *number = (cell_number){.magnitude = cJSON_IsTrue(value) ? 1 : 0};
    return cJSON_IsBool(value) || rfi_value_number(value, number);
}

bool rfi_field_values_are_named(const cJSON *values)
{
    return cJSON_IsObject(values) && !tagged_text(values, "float");
}

rf_status rfi_field_values_check(const rf_source *source, const char *option_name, const cJSON *values, rf_error *error)
{
    static const char expected[] = "a number, or an object with one for each field, such as {\"labels\":-100}";
    cell_number number;
    size_t index;

    if (!values || number_or_bool(values, &number))
        return RF_OK;
    if (!rfi_field_values_are_named(values))
        return rfi_stage_refuse_option(option_name, expected, values, error);
    for (const cJSON *value = values->child; value; value = value->next) {
        if (!number_or_bool(value, &number) || json_member(values, value->string) != value)
            return rfi_stage_refuse_option(option_name, expected, values, error);
        RETURN_ON_ERROR(rfi_stage_find_field(source, value->string, &index, error));
    }
    return RF_OK;
}

rf_status rfi_field_values_get(const cJSON *values, const rf_field *field, uint8_t element[8], rf_error *error)
{
    const cJSON *value = rfi_field_values_are_named(values) ? json_member(values, field->name) : values;
    cell_number number;

    memset(element, 0, sizeof field->pad_value);
    if (!value || (number_or_bool(value, &number) && rfi_element_store(number, field->dtype, element)))
        return RF_OK;

    char *shown = cJSON_PrintUnformatted(value);
    rf_error_set(error, RF_ERR_ARGUMENT,
                 "the field \"%s\" is %s, which cannot hold %s; give another value, or give the field another type "
                 "with the option `types` or a transform",
                 field->name, rf_dtype_name(field->dtype), shown ? shown : "that value");
    cJSON_free(shown);
    return RF_ERR_ARGUMENT;
}

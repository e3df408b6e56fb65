#include "stages/read_files/pattern.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/element.h"
#include "base/error.h"
#include "base/type.h"

enum { MOST_DIGITS = 64 };

static bool is_integer(const rf_field *field)
{
    return field->ndim == 0 && dtype_is_integer(field->dtype);
}

/* The part of Python's format strings that names need: one of {}, {:05} and {:05d}. */
static bool parse(name_pattern *pattern, const char *text)
{
    const char *at = strpbrk(text, "{}");

    if (!at || *at != '{')
        return false;
    pattern->begin = (size_t)(at - text);
    at++;
    if (strncmp(at, ":0", 2) == 0 && isdigit((unsigned char)at[2])) {
        char *end;
        const long digits = strtol(at + 2, &end, 10);

        if (digits > MOST_DIGITS)
            return false;
        pattern->digits = (int)digits;
        at = end + (*end == 'd');
    }
    pattern->end = (size_t)(at + 1 - text);
    return *at == '}' && !strpbrk(at + 1, "{}");
}

static rf_status check_field(const rf_field *field, bool has_pattern, rf_error *error)
{
    if (field->dtype == RF_TEXT && !field->json)
        return RF_OK;
    if (field->dtype != RF_BYTES && !is_integer(field))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is %s, and only text or an integer names a file; if it holds ids, give "
                            "it such a type with the source's option `types`",
                            field->name, rfi_type_text(field).text);
    if (has_pattern)
        return RF_OK;
    if (field->dtype == RF_BYTES)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field \"%s\" is bytes already; if they are paths, set the option `pattern` to \"{}\"",
                            field->name);
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the field \"%s\" is %s; say how it names a file with the option `pattern`, such as \"{}.jpg\"",
                        field->name, rfi_type_text(field).text);
}

rf_status rfi_pattern_init(name_pattern *pattern, const char *text, const rf_field *field, rf_error *error)
{
    *pattern = (name_pattern){.dtype = field->dtype};
    RETURN_ON_ERROR(check_field(field, text != NULL, error));
    if (!text)
        text = "{}";
    if (!parse(pattern, text))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `pattern` must have one {} for the value, or one such as {:05} to pad a number "
                            "with zeros, and no other braces; it is \"%s\"",
                            text);
    if (pattern->digits && !is_integer(field))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the pattern \"%s\" pads a number, but the field \"%s\" is %s; use {}", text, field->name,
                            rfi_type_text(field).text);
    pattern->text = strdup(text);
    return pattern->text ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_pattern_fill(const name_pattern *pattern, const void *value, size_t size, char name[PATH_MAX],
                           rf_error *error)
{
    char number[MOST_DIGITS + 2];

    if (pattern->dtype != RF_TEXT && pattern->dtype != RF_BYTES) {
        const cell_number n = number_load(value, pattern->dtype);
        const int digits = pattern->digits > 0 ? pattern->digits - n.negative : 0;

        size = (size_t)snprintf(number, sizeof number, "%s%0*" PRIu64, n.negative ? "-" : "", digits, n.magnitude);
        value = number;
    }
    if (size == 0)
        return rf_error_set(error, RF_ERR_SAMPLE, "the path is empty");
    if (size + strlen(pattern->text) >= PATH_MAX)
        return rf_error_set(error, RF_ERR_SAMPLE, "a value of %zu bytes is too long for a path", size);
    if (memchr(value, '\0', size))
        return rf_error_set(error, RF_ERR_SAMPLE, "%s: the path goes on after a NUL", (const char *)value);

    char *end = mempcpy(name, pattern->text, pattern->begin);
    end = mempcpy(end, value, size);
    memcpy(end, pattern->text + pattern->end, strlen(pattern->text + pattern->end) + 1);
    return RF_OK;
}

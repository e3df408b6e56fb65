/* Reading and writing types as text. */
#include "base/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SIZE_DIGITS = 9 };

static int variable_dimensions(const rf_field *type)
{
    int count = 0;

    for (int d = 0; d < type->ndim; d++)
        count += type->shape[d] == RF_VARIABLE;
    return count;
}

bool rfi_type_has_size(const rf_field *type)
{
    return variable_dimensions(type) < type->ndim;
}

bool rfi_type_varies(const rf_field *type)
{
    return variable_dimensions(type) > 0;
}

static rf_dtype find_dtype(const char *text, size_t length)
{
    for (rf_dtype dtype = RF_BOOL; rf_dtype_name(dtype); dtype++) {
        const char *name = rf_dtype_name(dtype);

        if (strlen(name) == length && memcmp(name, text, length) == 0)
            return dtype;
    }
    return 0;
}

rf_dtype rfi_dtype_called(const char *name)
{
    return find_dtype(name, strlen(name));
}

/* Returns the text after the dimension, or NULL if it does not begin with one. */
static const char *parse_dimension(const char *text, int64_t *size)
{
    *size = RF_VARIABLE;
    if (strncmp(text, "[?]", 3) == 0)
        return text + 3;
    if (text[0] != '[')
        return NULL;

    const size_t digits = strspn(text + 1, "0123456789");
    if (digits > MOST_SIZE_DIGITS || text[1 + digits] != ']')
        return NULL;
    if (digits > 0)
        *size = strtol(text + 1, NULL, 10);
    return text + digits + 2;
}

bool rfi_type_parse(const char *text, rf_field *type)
{
    if (strcmp(text, "json") == 0) {
        *type = (rf_field){.dtype = RF_TEXT, .json = true};
        return true;
    }

    const size_t length = strcspn(text, "[");
    const char *rest = text + length;
    *type = (rf_field){.dtype = find_dtype(text, length)};
    while (rest && *rest && type->ndim < RF_MAX_DIMS && !dtype_is_string(type->dtype))
        rest = parse_dimension(rest, &type->shape[type->ndim++]);
    return type->dtype && rest && !*rest;
}

type_text rfi_type_text(const rf_field *field)
{
    type_text name;
    char *at = stpcpy(name.text, field->json ? "json" : rf_dtype_name(field->dtype));

    for (int d = 0; d < field->ndim; d++) {
        if (field->shape[d] == RF_VARIABLE)
            at = stpcpy(at, "[]");
        else
            at += sprintf(at, "[%" PRId64 "]", field->shape[d]);
    }
    return name;
}

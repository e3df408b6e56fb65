/* Arrow's format strings, and the buffers that each implies. */
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "cell.h"

enum { MAX_NESTING = 64, DAY_MILLISECONDS = 86400000 };

/* A format that ends in a colon takes parameters. Dates come as days, and other times as microseconds. */
static const struct {
    const char *format;
    arrow_kind kind;
    rf_dtype dtype, stored;
    int64_t scale;
} formats[] = {
    {"n", ARROW_NULL, 0, 0, 0},
    {"b", ARROW_BOOL, RF_BOOL, 0, 0},
    {"c", ARROW_NUMBER, RF_INT8, RF_INT8, 0},
    {"C", ARROW_NUMBER, RF_UINT8, RF_UINT8, 0},
    {"s", ARROW_NUMBER, RF_INT16, RF_INT16, 0},
    {"S", ARROW_NUMBER, RF_UINT16, RF_UINT16, 0},
    {"i", ARROW_NUMBER, RF_INT32, RF_INT32, 0},
    {"I", ARROW_NUMBER, RF_UINT32, RF_UINT32, 0},
    {"l", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"L", ARROW_NUMBER, RF_UINT64, RF_UINT64, 0},
    {"e", ARROW_NUMBER, RF_FLOAT16, RF_FLOAT16, 0},
    {"f", ARROW_NUMBER, RF_FLOAT32, RF_FLOAT32, 0},
    {"g", ARROW_NUMBER, RF_FLOAT64, RF_FLOAT64, 0},
    {"d:", ARROW_DECIMAL, RF_FLOAT64, 0, 0},
    {"z", ARROW_STRING, RF_BYTES, RF_INT32, 0},
    {"Z", ARROW_STRING, RF_BYTES, RF_INT64, 0},
    {"u", ARROW_STRING, RF_TEXT, RF_INT32, 0},
    {"U", ARROW_STRING, RF_TEXT, RF_INT64, 0},
    {"vz", ARROW_STRING_VIEW, RF_BYTES, 0, 0},
    {"vu", ARROW_STRING_VIEW, RF_TEXT, 0, 0},
    {"w:", ARROW_FIXED_STRING, RF_BYTES, 0, 0},
    {"tdD", ARROW_NUMBER, RF_INT32, RF_INT32, 0},
    {"tdm", ARROW_TIME, RF_INT32, RF_INT64, -DAY_MILLISECONDS},
    {"tts", ARROW_TIME, RF_INT64, RF_INT32, 1000000},
    {"ttm", ARROW_TIME, RF_INT64, RF_INT32, 1000},
    {"ttu", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"ttn", ARROW_TIME, RF_INT64, RF_INT64, -1000},
    {"tss:", ARROW_TIME, RF_INT64, RF_INT64, 1000000},
    {"tsm:", ARROW_TIME, RF_INT64, RF_INT64, 1000},
    {"tsu:", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"tsn:", ARROW_TIME, RF_INT64, RF_INT64, -1000},

    /* Parquet stores a duration as a bare integer, so it keeps its unit here too. */
    {"tDs", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"tDm", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"tDu", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"tDn", ARROW_NUMBER, RF_INT64, RF_INT64, 0},
    {"+l", ARROW_LIST, 0, RF_INT32, 0},
    {"+L", ARROW_LIST, 0, RF_INT64, 0},
    {"+m", ARROW_LIST, 0, RF_INT32, 0},
    {"+w:", ARROW_FIXED_LIST, 0, 0, 0},
    {"+s", ARROW_STRUCT, 0, 0, 0},
};

/* "d:PRECISION,SCALE" with an optional ",BITS"; "w:BYTES"; "+w:LENGTH". */
static bool parse_parameters(arrow_type *type, const char *text)
{
    char *end;

    type->size = strtoll(text, &end, 10);
    if (type->kind != ARROW_DECIMAL)
        return end > text && !*end && type->size >= 0 && type->size <= INT32_MAX;
    if (*end != ',')
        return false;
    type->scale = strtoll(end + 1, &end, 10);

    const int64_t bits = *end == ',' ? strtoll(end + 1, &end, 10) : 128;
    type->size = bits / 8;
    return !*end && type->scale > -256 && type->scale < 256 && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

static void parse_format(arrow_type *type)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const size_t length = strlen(formats[i].format);
        if (strncmp(type->format, formats[i].format, length + (formats[i].format[length - 1] != ':')) != 0)
            continue;
        type->kind = formats[i].kind;
        type->dtype = formats[i].dtype;
        type->stored = formats[i].stored;
        type->scale = formats[i].scale;

        const bool sized =
            type->kind == ARROW_DECIMAL || type->kind == ARROW_FIXED_STRING || type->kind == ARROW_FIXED_LIST;
        if (sized && !parse_parameters(type, type->format + length))
            *type = (arrow_type){.name = type->name, .format = type->format, .parent = type->parent};
    }
}

static bool is_list(arrow_kind kind)
{
    return kind == ARROW_LIST || kind == ARROW_FIXED_LIST;
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING
static rf_status parse_type(arrow_type *type, const struct ArrowSchema *schema, int depth, rf_error *error)
{
    if (!schema || !schema->format || schema->n_children < 0 || (schema->n_children && !schema->children))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the Arrow schema lacks a format or a child");
    if (depth > MAX_NESTING)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "its types are nested more than %d deep", MAX_NESTING);
    if (!(type->name = strdup(schema->name ? schema->name : "")) || !(type->format = strdup(schema->format)))
        return rfi_error_no_memory(error);
    parse_format(type);
    if (schema->dictionary) {
        type->kind = type->kind == ARROW_NUMBER && type->stored <= RF_UINT64 ? ARROW_DICTIONARY : ARROW_UNREADABLE;
        type->dtype = 0;
    }
    if (is_list(type->kind) && schema->n_children != 1)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the Arrow list `%s` does not have one child", type->name);

    const bool encoded = type->kind == ARROW_DICTIONARY;
    const size_t count = type->kind == ARROW_STRUCT ? (size_t)schema->n_children : encoded || is_list(type->kind);
    if (count && !(type->children = calloc(count, sizeof *type->children)))
        return rfi_error_no_memory(error);
    type->child_count = count;

    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < count; i++) {
        type->children[i].parent = type;
        status = parse_type(&type->children[i], encoded ? schema->dictionary : schema->children[i], depth + 1, error);
    }
    return status;
}

rf_status rfi_arrow_type_parse(arrow_type *type, const struct ArrowSchema *schema, rf_error *error)
{
    *type = (arrow_type){0};
    return parse_type(type, schema, 0, error);
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING
void rfi_arrow_type_free(arrow_type *type)
{
    for (size_t i = 0; i < type->child_count; i++)
        rfi_arrow_type_free(&type->children[i]);
    free(type->children);
    free(type->name);
    free(type->format);
    *type = (arrow_type){0};
}

static int64_t least_buffers(arrow_kind kind)
{
    if (kind == ARROW_STRING || kind == ARROW_STRING_VIEW)
        return 3;
    return kind == ARROW_STRUCT || kind == ARROW_FIXED_LIST ? 1 : 2;
}

/* How long each child of a list or a struct must be. */
static int64_t child_length(const arrow_type *type, const struct ArrowArray *array)
{
    const int64_t end = array->offset + array->length;

    if (array->length == 0)
        return 0;
    return type->kind == ARROW_STRUCT ? end : cell_start((arrow_cell){type, array, 0}, end);
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING
bool rfi_arrow_array_matches(const arrow_type *type, const struct ArrowArray *array)
{
    if (!array || array->length < 0 || array->offset < 0)
        return false;
    if (type->kind == ARROW_UNREADABLE || type->kind == ARROW_NULL)
        return true;
    if (array->n_buffers < least_buffers(type->kind) || !array->buffers)
        return false;
    if (type->kind == ARROW_DICTIONARY)
        return rfi_arrow_array_matches(type->children, array->dictionary);
    if (array->n_children != (int64_t)type->child_count)
        return false;
    for (size_t i = 0; i < type->child_count; i++)
        if (!rfi_arrow_array_matches(&type->children[i], array->children[i]) ||
            array->children[i]->length < child_length(type, array))
            return false;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING
uint64_t rfi_arrow_array_bytes(const arrow_type *type, const struct ArrowArray *array)
{
    const uint64_t length = (uint64_t)array->length;
    uint64_t total = length / 8 + length * rf_dtype_size(type->stored);

    if (type->kind == ARROW_DECIMAL || type->kind == ARROW_FIXED_STRING)
        total += length * (uint64_t)type->size;
    if (type->kind == ARROW_STRING)
        total += (uint64_t)child_length(type, array);
    for (size_t i = 0; i < type->child_count; i++)
        total += rfi_arrow_array_bytes(&type->children[i],
                                       type->kind == ARROW_DICTIONARY ? array->dictionary : array->children[i]);
    return total;
}

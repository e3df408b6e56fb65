/* The first frame of a shard: a line of JSON with the version and the fields. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/type.h"
#include "packed.h"

#define HEADER_STEP (4 * KIB)

static bool has_own_padding(const rf_field *field)
{
    return field->padded && !rfi_paddings_agree(field, &(rf_field){0});
}

static bool print_padding(cJSON *entry, const rf_field *field)
{
    cJSON *padding = cJSON_AddObjectToObject(entry, "padding");
    int value[sizeof field->pad_value];

    for (size_t i = 0; i < COUNT_OF(value); i++)
        value[i] = field->pad_value[i];
    return padding && cJSON_AddBoolToObject(padding, "left", field->pad_left) &&
           cJSON_AddNumberToObject(padding, "multiple", field->pad_multiple) &&
           cJSON_AddItemToObject(padding, "value", cJSON_CreateIntArray(value, (int)rf_dtype_size(field->dtype)));
}

static bool print_field(cJSON *list, const rf_field *field)
{
    cJSON *entry = cJSON_CreateObject(), *shape = NULL;
    bool good = cJSON_AddItemToArray(list, entry) && cJSON_AddStringToObject(entry, "name", field->name) &&
                cJSON_AddStringToObject(entry, "dtype", rf_dtype_name(field->dtype)) &&
                (shape = cJSON_AddArrayToObject(entry, "shape"));

    for (int d = 0; good && d < field->ndim; d++)
        good = cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)field->shape[d]));
    if (good && field->classes)
        good = cJSON_AddItemToObject(entry, "classes",
                                     cJSON_CreateStringArray(field->classes, (int)rfi_class_count(field)));
    if (good && has_own_padding(field))
        good = print_padding(entry, field);
    return good && cJSON_AddBoolToObject(entry, "nullable", field->nullable) &&
           cJSON_AddBoolToObject(entry, "padded", field->padded) && cJSON_AddBoolToObject(entry, "json", field->json);
}

char *rfi_packed_header_print(const rf_field *fields, size_t count)
{
    cJSON *list = cJSON_CreateArray();
    char *header = NULL;
    size_t done = 0;
    int version = 1;

    for (size_t i = 0; i < count; i++)
        if (has_own_padding(&fields[i]))
            version = 2;
    while (list && done < count && print_field(list, &fields[done]))
        done++;

    char *text = done == count ? cJSON_PrintUnformatted(list) : NULL;
    if (text && asprintf(&header, PACKED_SIGNATURE "%d,\"fields\":%s}\n", version, text) < 0)
        header = NULL;
    cJSON_free(text);
    cJSON_Delete(list);
    return header;
}

/* The list is the caller's to free, and its names are those in `list`. */
static bool parse_classes(const cJSON *list, rf_field *field)
{
    const char **names = cJSON_IsArray(list) ? calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *names) : NULL;

    field->classes = names;
    for (const cJSON *name = names ? list->child : NULL; name; name = name->next)
        if (!(*names++ = cJSON_GetStringValue(name)))
            return false;
    return field->classes;
}

static bool is_whole_up_to(const cJSON *number, double most)
{
    const double value = cJSON_GetNumberValue(number);

    return value >= 0 && value <= most && value == floor(value);
}

static bool parse_padding(const cJSON *padding, rf_field *field)
{
    const cJSON *multiple = json_member(padding, "multiple"), *value = json_member(padding, "value");
    size_t size = 0;

    if (!is_whole_up_to(multiple, UINT32_MAX) || !cJSON_IsArray(value))
        return false;
    field->pad_left = cJSON_IsTrue(json_member(padding, "left"));
    field->pad_multiple = (uint32_t)multiple->valuedouble;
    for (const cJSON *byte = value->child; byte; byte = byte->next) {
        if (size == sizeof field->pad_value || !is_whole_up_to(byte, UINT8_MAX))
            return false;
        field->pad_value[size++] = (uint8_t)byte->valuedouble;
    }
    return size == rf_dtype_size(field->dtype);
}

/* The schema refuses what this lets through. */
static bool parse_field(const cJSON *entry, rf_field *field)
{
    const char *dtype = cJSON_GetStringValue(json_member(entry, "dtype"));
    const cJSON *shape = json_member(entry, "shape"), *classes = json_member(entry, "classes");

    *field = (rf_field){.name = cJSON_GetStringValue(json_member(entry, "name")),
                        .nullable = cJSON_IsTrue(json_member(entry, "nullable")),
                        .padded = cJSON_IsTrue(json_member(entry, "padded")),
                        .json = cJSON_IsTrue(json_member(entry, "json"))};
    if (!dtype || !cJSON_IsArray(shape))
        return false;
    field->dtype = rfi_dtype_called(dtype);
    for (const cJSON *size = shape->child; size; size = size->next) {
        if (field->ndim == RF_MAX_DIMS || !cJSON_IsNumber(size) || !(fabs(size->valuedouble) <= (double)MAX_BYTES))
            return false;
        field->shape[field->ndim++] = (int64_t)size->valuedouble;
    }
    if (json_member(entry, "padding") && !parse_padding(json_member(entry, "padding"), field))
        return false;
    return !classes || parse_classes(classes, field);
}

static rf_status parse_header(const cJSON *header, schema *fields, rf_error *error)
{
    const cJSON *version = json_member(header, "ringfeed_packed"), *list = json_member(header, "fields");

    if (cJSON_IsNumber(version) && (version->valuedouble == 0 || !is_whole_up_to(version, PACKED_VERSION)))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the shard is of version %g, and this release reads up to version %d; upgrade ringfeed",
                            version->valuedouble, PACKED_VERSION);
    if (!cJSON_IsNumber(version) || !cJSON_IsArray(list) || !list->child)
        return rf_error_set(error, RF_ERR_FORMAT, "it does not begin with the header of a packed shard");

    rf_field *parsed = calloc((size_t)cJSON_GetArraySize(list), sizeof *parsed);
    const cJSON *entry = list->child;
    size_t count = 0;
    if (!parsed)
        return rfi_error_no_memory(error);
    while (entry && parse_field(entry, &parsed[count++]))
        entry = entry->next;

    const rf_status status = entry ? RF_ERR_ARGUMENT : rfi_schema_init(fields, parsed, count, error);
    while (count)
        free((void *)parsed[--count].classes);
    free(parsed);
    return status == RF_ERR_ARGUMENT ? rf_error_set(error, RF_ERR_FORMAT, "the fields in its header are not valid")
                                     : status;
}

/* Damage in the blocks is left for their turn, so an error counts only if it comes before the line has ended. */
static rf_status read_line(const content *c, bytes *line, rf_error *error)
{
    input in = input_of(c);
    const unsigned char *end = NULL;
    rf_status status = RF_OK;

    while (status == RF_OK && !end && line->size < MOST_HEADER_BYTES) {
        size_t got = 0;
        status = rfi_bytes_reserve(line, line->size + HEADER_STEP)
                     ? rfi_input_read(&in, line->data + line->size, HEADER_STEP, &got, error)
                     : rfi_error_no_memory(error);
        end = got ? memchr(line->data + line->size, '\n', got) : NULL;
        line->size = end ? (size_t)(end + 1 - line->data) : line->size + got;
    }
    rfi_input_close(&in);
    return end || status >= 0 ? RF_OK : status;
}

rf_status rfi_packed_header_read(const content *c, schema *fields, uint64_t *hash, rf_error *error)
{
    bytes line = {0};
    rf_status status = read_line(c, &line, error);

    if (status == RF_OK) {
        cJSON *header = cJSON_ParseWithLength((const char *)line.data, line.size);
        *hash = XXH3_64bits(line.data, line.size);
        if ((status = parse_header(header, fields, error)) != RF_OK)
            rfi_error_prefix(error, "%s", c->file->name);
        cJSON_Delete(header);
    }
    rfi_bytes_free(&line);
    return status;
}

/* The first frame of a shard: a line of JSON with the version, the fields and what is known of their values. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/type.h"
#include "base/utf8.h"
#include "packed.h"

#define HEADER_STEP (4 * KIB)

/* The members of a field that say nothing of how it is stored. Each is printed only if it is set. */
static const struct {
    const char *key;
    size_t offset;
    const char *letters; /* NULL for a bool */
} facts[] = {
    {"has_nulls", offsetof(rf_field, has_nulls), NULL},
    {"has_big_integers", offsetof(rf_field, has_big_integers), NULL},
    {"is_index", offsetof(rf_field, is_index), NULL},
    {"empty_is_missing", offsetof(rf_field, empty_is_missing), NULL},
    {"duration_unit", offsetof(rf_field, duration_unit), "smun"},
    {"time_kind", offsetof(rf_field, time_kind), "dt"},
};

static char *fact_of(const rf_field *field, size_t which)
{
    return (char *)field + facts[which].offset;
}

static bool print_facts(cJSON *entry, const rf_field *field)
{
    bool good = true;

    for (size_t i = 0; good && i < COUNT_OF(facts); i++) {
        const char value[] = {*fact_of(field, i), 0};

        if (*value && facts[i].letters)
            good = cJSON_AddStringToObject(entry, facts[i].key, value);
        else if (*value)
            good = cJSON_AddTrueToObject(entry, facts[i].key);
    }
    return good;
}

static void parse_facts(const cJSON *entry, rf_field *field)
{
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        const cJSON *value = json_member(entry, facts[i].key);

        if (!facts[i].letters)
            *fact_of(field, i) = (char)cJSON_IsTrue(value);
        else if (cJSON_IsString(value) && strchr(facts[i].letters, value->valuestring[0]))
            *fact_of(field, i) = value->valuestring[0];
    }
}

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
           cJSON_AddBoolToObject(entry, "padded", field->padded) && cJSON_AddBoolToObject(entry, "json", field->json) &&
           print_facts(entry, field);
}

char *rfi_packed_header_print(const rf_field *fields, size_t count, const char *categories)
{
    const bool has_categories = strcmp(categories, "{}") != 0;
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
    if (text && asprintf(&header, PACKED_SIGNATURE "%d,\"fields\":%s%s%s}\n", version, text,
                         has_categories ? ",\"categories\":" : "", has_categories ? categories : "") < 0)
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
    parse_facts(entry, field);
    for (const cJSON *size = shape->child; size; size = size->next) {
        if (field->ndim == RF_MAX_DIMS || !cJSON_IsNumber(size) || !(fabs(size->valuedouble) <= (double)MAX_BYTES))
            return false;
        field->shape[field->ndim++] = (int64_t)size->valuedouble;
    }
    if (json_member(entry, "padding") && !parse_padding(json_member(entry, "padding"), field))
        return false;
    return !classes || parse_classes(classes, field);
}

static rf_status parse_fields(const cJSON *header, schema *fields, rf_error *error)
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

static bool are_categories(const cJSON *categories)
{
    bool good = cJSON_IsObject(categories);

    for (const cJSON *names = categories->child; good && names; names = names->next) {
        good = cJSON_IsArray(names);
        for (const cJSON *name = names->child; good && name; name = name->next)
            good = cJSON_IsString(name) && utf8_is_valid(name->valuestring, strlen(name->valuestring));
        good = good && utf8_is_valid(names->string, strlen(names->string));
    }
    return good;
}

rf_status rfi_packed_header_parse(const cJSON *json, packed_header *header, rf_error *error)
{
    const cJSON *categories = json_member(json, "categories");

    RETURN_ON_ERROR(parse_fields(json, &header->fields, error));
    if (!categories)
        return RF_OK;
    if (!are_categories(categories))
        return rf_error_set(error, RF_ERR_FORMAT, "the categories in its header are not valid");
    header->categories = cJSON_Duplicate(categories, true);
    return header->categories ? RF_OK : rfi_error_no_memory(error);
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

rf_status rfi_packed_header_read(const content *c, packed_header *header, rf_error *error)
{
    bytes line = {0};
    rf_status status = read_line(c, &line, error);

    if (status == RF_OK) {
        cJSON *json = cJSON_ParseWithLength((const char *)line.data, line.size);

        header->hash = XXH3_64bits(line.data, line.size);
        status = rfi_packed_header_parse(json, header, error);
        if (status != RF_OK)
            rfi_error_prefix(error, "%s", c->file->name);
        cJSON_Delete(json);
    }
    rfi_bytes_free(&line);
    return status;
}

void rfi_packed_header_free(packed_header *header)
{
    rfi_schema_free(&header->fields);
    cJSON_Delete(header->categories);
    *header = (packed_header){0};
}

/* ---- The headers of several packs ---- */

static bool fields_match(const rf_field *a, const rf_field *b)
{
    if (strcmp(a->name, b->name) != 0 || a->dtype != b->dtype || a->ndim != b->ndim)
        return false;
    if (a->nullable != b->nullable || a->padded != b->padded || a->json != b->json)
        return false;
    if (memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof *a->shape) != 0)
        return false;
    return !a->classes == !b->classes && rfi_classes_agree(a, b) && rfi_paddings_agree(a, b);
}

bool rfi_packed_headers_match(const packed_header *a, const packed_header *b)
{
    bool match = a->fields.count == b->fields.count;

    for (size_t i = 0; match && i < a->fields.count; i++)
        match = fields_match(&a->fields.fields[i], &b->fields.fields[i]);
    return match;
}

static rf_status unite_facts(rf_field *all, const rf_field *other, rf_error *error)
{
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        char *known = fact_of(all, i);
        const char more = *fact_of(other, i);

        if (*known && more && *known != more)
            return rf_error_set(
                error, RF_ERR_FORMAT,
                "`%s` counts time in another unit than in the packs before it; pack their data together", all->name);
        if (more)
            *known = more;
    }
    return RF_OK;
}

static rf_status unite_category(packed_header *all, const cJSON *names, rf_error *error)
{
    const cJSON *known = json_member(all->categories, names->string);

    if (known && !cJSON_Compare(known, names, true))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "the category `%s` has other names than in the packs before it, so one code would mean two "
                            "things; pack each with the same `categories`",
                            names->string);
    if (known)
        return RF_OK;
    if (!all->categories)
        all->categories = cJSON_CreateObject();

    cJSON *copy = cJSON_Duplicate(names, true);
    if (cJSON_AddItemToObject(all->categories, names->string, copy))
        return RF_OK;
    cJSON_Delete(copy);
    return rfi_error_no_memory(error);
}

rf_status rfi_packed_header_unite(packed_header *all, const packed_header *other, rf_error *error)
{
    const cJSON *names;

    for (size_t i = 0; i < all->fields.count; i++)
        RETURN_ON_ERROR(unite_facts(&all->fields.fields[i], &other->fields.fields[i], error));
    cJSON_ArrayForEach (names, other->categories)
        RETURN_ON_ERROR(unite_category(all, names, error));
    return RF_OK;
}

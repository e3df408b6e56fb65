#include "record_type.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"

#define BARE_FIELD "data"

enum {
    SEEN_NULL = 1 << 0,
    SEEN_BOOL = 1 << 1,
    SEEN_INTEGER = 1 << 2,
    SEEN_NEGATIVE = 1 << 3,    /* an integer that uint64 cannot hold */
    SEEN_ABOVE_INT64 = 1 << 4, /* one that int64 cannot */
    SEEN_PRECISE = 1 << 5,     /* one that float64 cannot */
    SEEN_REAL = 1 << 6,
    SEEN_STRING = 1 << 7,
    SEEN_ARRAY = 1 << 8,
    SEEN_OTHER = 1 << 9,
};

/* Inference takes the first of these that holds all that it has seen. */
static const struct {
    const char *name;
    rf_dtype dtype;
    unsigned holds;
} scalar_types[] = {
    {"bool", RF_BOOL, SEEN_BOOL},
    {"int64", RF_INT64, SEEN_INTEGER | SEEN_NEGATIVE | SEEN_PRECISE},
    {"uint64", RF_UINT64, SEEN_INTEGER | SEEN_ABOVE_INT64 | SEEN_PRECISE},
    {"float64", RF_FLOAT64, SEEN_INTEGER | SEEN_NEGATIVE | SEEN_ABOVE_INT64 | SEEN_REAL},
    {"text", RF_TEXT, SEEN_STRING},
};

const char *rfi_record_key_type_name(const record_key *key)
{
    for (size_t i = 0; !key->json && i < COUNT_OF(scalar_types); i++)
        if (scalar_types[i].dtype == key->dtype)
            return scalar_types[i].name;
    return "json";
}

/* The slot that holds the name, or the empty one where it belongs. */
static size_t slot_for(const record_type *s, const char *name)
{
    size_t slot = XXH3_64bits(name, strlen(name)) % COUNT_OF(s->slots);

    while (s->slots[slot] && strcmp(record_key_at(s, s->slots[slot] - 1U)->name, name) != 0)
        slot = (slot + 1) % COUNT_OF(s->slots);
    return slot;
}

size_t rfi_record_type_find(const record_type *s, const char *name)
{
    const size_t entry = s->slots[slot_for(s, name)];

    return entry ? entry - 1 : s->count;
}

static rf_status add_key(record_type *s, const char *name, rf_error *error)
{
    if (s->count == RECORD_MAX_FIELDS)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the records have more than %d different keys; choose among them with the option `fields`",
                            RECORD_MAX_FIELDS);

    const record_key key = {.name = strdup(name)};
    if (!key.name || !rfi_bytes_append(&s->keys, &key, sizeof key)) {
        free(key.name);
        return rfi_error_no_memory(error);
    }
    s->slots[slot_for(s, name)] = (uint16_t)++s->count;
    return RF_OK;
}

/* Sets `*key` to NULL if the user has chosen other fields. */
static rf_status find_or_add(record_type *s, const char *name, record_key **key, rf_error *error)
{
    const size_t index = rfi_record_type_find(s, name);
    const rf_status status = index == s->count && !s->chosen ? add_key(s, name, error) : RF_OK;

    *key = index < s->count ? record_key_at(s, index) : NULL;
    return status;
}

rf_status rfi_record_type_choose(record_type *s, const cJSON *fields, rf_error *error)
{
    rf_status status = RF_OK;

    s->chosen = true;
    for (const cJSON *name = fields->child; name && status == RF_OK; name = name->next)
        status = add_key(s, name->valuestring, error);
    return status;
}

static unsigned classify(const json_span *span)
{
    static const unsigned by_kind[] = {
        [JSON_NULL] = SEEN_NULL,     [JSON_BOOL] = SEEN_BOOL,   [JSON_REAL] = SEEN_REAL,
        [JSON_STRING] = SEEN_STRING, [JSON_ARRAY] = SEEN_ARRAY, [JSON_OBJECT] = SEEN_OTHER};
    uint64_t magnitude;
    bool negative;

    if (span->kind != JSON_INTEGER)
        return by_kind[span->kind];
    if (!rfi_json_integer(span, &magnitude, &negative) || (negative && magnitude - 1 > INT64_MAX))
        return SEEN_OTHER;
    return SEEN_INTEGER | (negative ? SEEN_NEGATIVE : 0) | (!negative && magnitude > INT64_MAX ? SEEN_ABOVE_INT64 : 0) |
           (fits_double(magnitude) ? 0 : SEEN_PRECISE);
}

static void gather(evidence *seen, json_value v)
{
    seen->values |= classify(v.span);
    if (v.span->kind == JSON_ARRAY)
        for (json_value element = json_first(v); element.item; element = json_next(element))
            seen->elements |= classify(element.span);
}

rf_status rfi_record_type_observe(record_type *s, json_value record, rf_error *error)
{
    if (record.span->kind != JSON_OBJECT) {
        gather(&s->bare, record);
        return RF_OK;
    }
    s->has_objects = true;
    for (json_value v = json_first(record); v.item; v = json_next(v)) {
        record_key *key;
        if (strchr(v.item->string, JSON_NUL_MARK))
            continue; /* no field can have this name */

        const rf_status status = find_or_add(s, v.item->string, &key, error);
        if (status != RF_OK)
            return status;
        if (key)
            gather(&key->seen, v);
    }
    return RF_OK;
}

static void infer_type(record_key *key)
{
    const unsigned values = key->seen.values & ~(unsigned)SEEN_NULL;
    const bool list = values == SEEN_ARRAY;
    const unsigned seen = list ? key->seen.elements : values;

    for (size_t i = 0; seen && i < COUNT_OF(scalar_types); i++) {
        if (!(seen & ~scalar_types[i].holds) && !(list && scalar_types[i].dtype == RF_TEXT)) {
            key->dtype = scalar_types[i].dtype;
            key->list = list;
            return;
        }
    }
    key->dtype = RF_TEXT;
    key->json = true;
}

static rf_status declare_type(record_key *key, const char *type, rf_error *error)
{
    key->declared = true;
    key->dtype = RF_TEXT;
    if ((key->json = strcmp(type, "json") == 0))
        return RF_OK;
    for (size_t i = 0; i < COUNT_OF(scalar_types); i++) {
        const size_t length = strlen(scalar_types[i].name);
        if (strncmp(type, scalar_types[i].name, length) != 0)
            continue;
        key->dtype = scalar_types[i].dtype;
        key->list = key->dtype != RF_TEXT && strcmp(type + length, "[]") == 0;
        if (key->list || type[length] == '\0')
            return RF_OK;
    }
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `types` gives `%s` the type \"%s\", but the types are: bool, int64, uint64, "
                        "float64, a list of one of those such as int64[], text, json",
                        key->name, type);
}

rf_status rfi_record_type_settle(record_type *s, const cJSON *types, rf_error *error)
{
    rf_status status = RF_OK;
    record_key *key;

    if (!s->bare.values)
        s->has_objects = true;
    if (!s->has_objects && (status = find_or_add(s, BARE_FIELD, &key, error)) == RF_OK && key)
        key->seen = s->bare;
    for (const cJSON *type = types ? types->child : NULL; type && status == RF_OK; type = type->next)
        if ((status = find_or_add(s, type->string, &key, error)) == RF_OK && key)
            status = declare_type(key, type->valuestring, error);
    if (status != RF_OK)
        return status;
    for (size_t i = 0; i < s->count; i++) {
        key = record_key_at(s, i);
        if (!s->has_objects && strcmp(key->name, BARE_FIELD) != 0)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the records are not objects, so their one field is `" BARE_FIELD "` and not `%s`",
                                key->name);
        if (!key->declared)
            infer_type(key);
    }
    return RF_OK;
}

void rfi_record_type_free(record_type *s)
{
    for (size_t i = 0; i < s->count; i++)
        free(record_key_at(s, i)->name);
    rfi_bytes_free(&s->keys);
    memset(s, 0, sizeof *s);
}

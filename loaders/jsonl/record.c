/* From a parsed record to a sample. A value goes in exactly or the record is refused: nothing is coerced or dropped. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "record_type.h"

enum { EXCERPT = 40 };

/* A real that is whole, such as 12.0, counts too while doubles are dense enough to leave no doubt about which. */
static rf_status read_whole(const json_span *span, uint64_t *magnitude, bool *negative)
{
    double real;

    if (span->kind == JSON_INTEGER)
        return rfi_json_integer(span, magnitude, negative) ? RF_OK : RF_ERR_SAMPLE;
    if (span->kind != JSON_REAL)
        return RF_ERR_SAMPLE;
    if (!rfi_json_real(span, &real))
        return RF_ERR_MEMORY;
    if (real != floor(real) || fabs(real) >= 0x1p53)
        return RF_ERR_SAMPLE;
    *magnitude = (uint64_t)fabs(real);
    *negative = real < 0;
    return RF_OK;
}

static rf_status read_integer(const json_span *span, bool is_signed, uint64_t *bits)
{
    uint64_t magnitude;
    bool negative;
    const rf_status status = read_whole(span, &magnitude, &negative);

    if (status != RF_OK)
        return status;
    *bits = negative ? -magnitude : magnitude;
    return (is_signed ? magnitude - negative <= INT64_MAX : !negative) ? RF_OK : RF_ERR_SAMPLE;
}

/* An integer is rounded only if the user asked for float64. */
static rf_status read_real(const json_span *span, bool may_round, double *real)
{
    uint64_t magnitude;
    bool negative;

    if (span->kind != JSON_REAL && span->kind != JSON_INTEGER)
        return RF_ERR_SAMPLE;
    if (span->kind == JSON_INTEGER && !may_round &&
        !(rfi_json_integer(span, &magnitude, &negative) && fits_double(magnitude)))
        return RF_ERR_SAMPLE;
    return rfi_json_real(span, real) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status read_element(const record_key *key, const json_span *span, void *values, size_t index)
{
    switch (key->dtype) {
    case RF_BOOL:
        ((bool *)values)[index] = span->text[0] == 't';
        return span->kind == JSON_BOOL ? RF_OK : RF_ERR_SAMPLE;
    case RF_FLOAT64:
        return read_real(span, key->declared, (double *)values + index);
    default:
        return read_integer(span, key->dtype == RF_INT64, (uint64_t *)values + index);
    }
}

static rf_status refuse_value(const record_key *key, const json_span *span, rf_status status, rf_error *error)
{
    size_t shown = min_u64(span->size, EXCERPT);

    if (status == RF_ERR_MEMORY)
        return rfi_error_no_memory(error);
    while (shown < span->size && ((unsigned char)span->text[shown] & 0xC0) == 0x80)
        shown--;
    return rf_error_set(error, RF_ERR_SAMPLE, "`%s` holds %.*s%s, which does not fit its type, %s%s; %s", key->name,
                        (int)shown, span->text, shown < span->size ? "..." : "", rfi_record_key_type_name(key),
                        key->list ? "[]" : "",
                        key->declared ? "the type json takes any value"
                                      : "give it another with the option `types`, or raise `infer_bytes`");
}

/* Here and below, a call on the sample that fails has given it its own message, and `error` stays as it was. */
static rf_status write_text(json_value v, rf_sample *sample, size_t field)
{
    if (!v.span->has_nul)
        return rf_sample_write(sample, field, v.item->valuestring, strlen(v.item->valuestring));

    char *text = rf_sample_resize(sample, field, rfi_json_string(v, NULL));
    if (!text)
        return RF_ERR_MEMORY;
    rfi_json_string(v, text);
    return RF_OK;
}

static rf_status write_value(const record_key *key, json_value v, rf_sample *sample, size_t field, rf_error *error)
{
    const json_span *span = v.span;

    if (!v.item || span->kind == JSON_NULL)
        return rf_sample_set_null(sample, field);
    if (key->json)
        return rf_sample_write(sample, field, span->text, span->size);
    if (key->dtype == RF_TEXT)
        return span->kind == JSON_STRING ? write_text(v, sample, field) : refuse_value(key, span, RF_ERR_SAMPLE, error);
    if (key->list && span->kind != JSON_ARRAY)
        return refuse_value(key, span, RF_ERR_SAMPLE, error);

    /* A flat list's elements are the spans that follow its own, and one that is not flat is refused on the way. */
    const size_t count = key->list ? span->extent - 1 : 1;
    void *values = key->list ? rf_sample_resize(sample, field, count) : rf_sample_data(sample, field);
    if (!values && count > 0)
        return RF_ERR_MEMORY;
    span += key->list;
    for (size_t i = 0; i < count; i++) {
        const rf_status status = read_element(key, &span[i], values, i);
        if (status != RF_OK)
            return refuse_value(key, &span[i], status, error);
    }
    return RF_OK;
}

static rf_status refuse_key(const char *name, rf_error *error)
{
    if (strchr(name, JSON_NUL_MARK))
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "a key holds \\u0000, which a field's name cannot; leave it out with the option `fields`");
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the key `%s` is not in the records that the fields were inferred from; add it with the option "
                        "`types`, raise `infer_bytes`, or leave it out with `fields`",
                        name);
}

/* Of a repeated key the last value counts, as in Python. */
static rf_status find_values(const record_type *s, json_value record, json_value *found, rf_error *error)
{
    size_t expected = 0;

    memset(found, 0, s->count * sizeof *found);
    for (json_value v = json_first(record); v.item; v = json_next(v)) {
        const char *name = v.item->string;
        const bool in_order = expected < s->count && strcmp(record_key_at(s, expected)->name, name) == 0;
        const size_t field = in_order ? expected : rfi_record_type_find(s, name);

        if (field < s->count) {
            found[field] = v;
            expected = field + 1;
        } else if (!s->chosen) {
            return refuse_key(name, error);
        }
    }
    return RF_OK;
}

rf_status rfi_record_write(const record_type *s, json_value record, json_value *found, rf_sample *sample,
                           rf_error *error)
{
    if (!s->has_objects)
        return write_value(record_key_at(s, 0), record, sample, 0, error);
    if (record.span->kind != JSON_OBJECT)
        return rf_error_set(error, RF_ERR_SAMPLE, "the record is not an object, as the others are");

    rf_status status = find_values(s, record, found, error);
    for (size_t i = 0; status == RF_OK && i < s->count; i++)
        status = write_value(record_key_at(s, i), found[i], sample, i, error);
    return status;
}

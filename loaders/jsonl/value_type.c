/* Finding the type of a key from its first values, or from the option `types`. */
#include "value_type.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"

enum {
    SEEN_BOOL = 1 << 0,
    SEEN_INTEGER = 1 << 1,
    SEEN_NEGATIVE = 1 << 2,    /* an integer that uint64 cannot hold */
    SEEN_ABOVE_INT64 = 1 << 3, /* one that int64 cannot */
    SEEN_PRECISE = 1 << 4,     /* one that float64 cannot */
    SEEN_FLOAT = 1 << 5,
    SEEN_STRING = 1 << 6,
    SEEN_OTHER = 1 << 7,
};

/* Inference takes the first of these that holds all that it has seen. */
static const struct {
    rf_dtype dtype;
    unsigned holds;
} inferred[] = {
    {RF_BOOL, SEEN_BOOL},
    {RF_INT64, SEEN_INTEGER | SEEN_NEGATIVE | SEEN_PRECISE},
    {RF_UINT64, SEEN_INTEGER | SEEN_ABOVE_INT64 | SEEN_PRECISE},
    {RF_FLOAT64, SEEN_INTEGER | SEEN_NEGATIVE | SEEN_ABOVE_INT64 | SEEN_FLOAT},
    {RF_TEXT, SEEN_STRING},
};

int rfi_json_shape(const json_value *v, int64_t shape[RF_MAX_DIMS])
{
    int ndim = 0;

    for (; ndim < RF_MAX_DIMS && v->kind == JSON_ARRAY; v++) {
        shape[ndim++] = v->extent > 1 ? (v->extent - 1) / v[1].extent : 0;
        if (v->extent == 1)
            break;
    }
    return ndim;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each dimension
bool rfi_json_has_shape(const json_value *v, const int64_t *shape, int ndim)
{
    int64_t count = 0;

    if (ndim == 0 || v->kind != JSON_ARRAY)
        return ndim == 0 && v->kind != JSON_ARRAY;
    for (const json_value *item = v + 1; item < json_after(v); item = json_after(item), count++)
        if (ndim == 1 ? item->kind >= JSON_ARRAY : !rfi_json_has_shape(item, shape + 1, ndim - 1))
            return false;
    return count == shape[0];
}

static unsigned classify(const json_value *v)
{
    static const unsigned by_kind[] = {
        [JSON_NULL] = SEEN_OTHER,    [JSON_BOOL] = SEEN_BOOL, [JSON_FLOAT] = SEEN_FLOAT,
        [JSON_STRING] = SEEN_STRING, [JSON_ARRAY] = 0,        [JSON_OBJECT] = SEEN_OTHER};
    uint64_t magnitude;
    bool negative;

    if (v->kind != JSON_INTEGER)
        return by_kind[v->kind];
    if (!rfi_json_integer(v, &magnitude, &negative) || (negative && magnitude - 1 > INT64_MAX))
        return SEEN_OTHER;
    return SEEN_INTEGER | (negative ? SEEN_NEGATIVE : 0) | (!negative && magnitude > INT64_MAX ? SEEN_ABOVE_INT64 : 0) |
           (fits_double(magnitude) ? 0 : SEEN_PRECISE);
}

void rfi_evidence_gather(evidence *seen, const json_value *v)
{
    int64_t shape[RF_MAX_DIMS];
    const int ndim = rfi_json_shape(v, shape);

    seen->present = true;
    if (v->kind == JSON_NULL)
        return;
    if (!rfi_json_has_shape(v, shape, ndim))
        seen->kinds |= SEEN_OTHER;
    if (ndim == 0 || shape[ndim - 1] > 0)
        seen->depths |= 1U << ndim;
    if (ndim > seen->lists)
        seen->lists = ndim;
    for (const json_value *item = v; item < json_after(v) && !(seen->kinds & SEEN_OTHER); item++)
        seen->kinds |= classify(item);
}

void rfi_value_type_infer(value_type *type)
{
    const evidence *seen = &type->seen;
    rf_field *f = &type->field;

    for (size_t i = 0; seen->depths == 1U << seen->lists && i < COUNT_OF(inferred); i++) {
        if (!(seen->kinds & ~inferred[i].holds) && !(seen->lists && inferred[i].dtype == RF_TEXT)) {
            f->dtype = inferred[i].dtype;
            for (f->ndim = 0; f->ndim < seen->lists; f->ndim++)
                f->shape[f->ndim] = RF_VARIABLE;
            return;
        }
    }
    f->dtype = RF_TEXT;
    f->json = true;
}

rf_status rfi_value_type_declare(value_type *type, const cJSON *entry, rf_error *error)
{
    rf_field *f = &type->field, declared;

    RETURN_ON_ERROR(rfi_declared_type(entry, &declared, error));
    rfi_value_type_infer(type);
    type->declared = true;
    f->dtype = declared.dtype;
    f->json = declared.json;

    /* As in any format, a column of lists keeps its dimensions if the type has none. */
    if (!field_is_single_number(&declared)) {
        f->ndim = declared.ndim;
        memcpy(f->shape, declared.shape, sizeof f->shape);
    }
    return RF_OK;
}

bool rfi_value_type_is_number(const value_type *type)
{
    const bool only_null = !type->declared && !type->seen.kinds && !type->seen.lists;

    return only_null || field_is_single_number(&type->field);
}

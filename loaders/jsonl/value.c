/* From a parsed value to a field of a sample. */
#include "../table/value.h"

#include "base/error.h"
#include "base/number.h"
#include "value_type.h"

enum { EXCERPT = 40 };

__attribute__((cold)) static rf_status refuse(const value_type *type, const json_value *v, rf_error *error)
{
    const type_name name = rfi_value_type_name(type);
    size_t shown = min_u64(v->size, EXCERPT);

    while (shown < v->size && ((unsigned char)v->text[shown] & 0xC0) == 0x80)
        shown--;
    return rf_error_set(error, RF_ERR_SAMPLE, "`%s` holds %.*s%s, which does not fit its type, %s; %s",
                        type->field.name, (int)shown, v->text, shown < v->size ? "..." : "", name.text,
                        type->declared ? "the type json takes any value"
                                       : "give it another with the option `types`, or raise `infer_bytes`");
}

/* An integer is rounded only if the user asked for a float type. */
static inline rf_status write_element(const value_type *type, const json_value *v, void *to, rf_error *error)
{
    const rf_dtype dtype = type->field.dtype;
    const bool may_round = type->declared && dtype_is_float(dtype);
    cell_number n = {0};

    if (dtype == RF_BOOL) {
        *(bool *)to = v->text[0] == 't';
        return v->kind == JSON_BOOL ? RF_OK : refuse(type, v, error);
    }
    if (v->kind == JSON_INTEGER && rfi_json_integer(v, &n.magnitude, &n.negative)) {
        if (dtype_is_float(dtype) && !may_round && !fits_double(n.magnitude))
            return refuse(type, v, error);
    } else if (v->kind == JSON_FLOAT || (v->kind == JSON_INTEGER && may_round)) {
        n.is_float = true;
        if (!rfi_json_float(v, &n.f64))
            return rfi_error_no_memory(error);
    } else {
        return refuse(type, v, error);
    }
    return number_store(n, dtype, to) ? RF_OK : refuse(type, v, error);
}

/* An empty list says nothing of the dimensions inside it. */
static bool find_shape(const rf_field *f, const json_value *v, int64_t shape[RF_MAX_DIMS])
{
    const int found = rfi_json_shape(v, shape);

    if (found == 0 || found > f->ndim || (found < f->ndim && shape[found - 1] > 0))
        return false;
    for (int d = 0; d < f->ndim; d++) {
        if (d >= found)
            shape[d] = f->shape[d] == RF_VARIABLE ? 0 : f->shape[d];
        else if (f->shape[d] != RF_VARIABLE && f->shape[d] != shape[d])
            return false;
    }
    return rfi_json_has_shape(v, shape, found);
}

static rf_status write_array(const value_type *type, const json_value *v, rf_sample *sample, size_t field,
                             rf_error *error)
{
    const size_t step = rf_dtype_size(type->field.dtype);
    int64_t shape[RF_MAX_DIMS];

    if (!find_shape(&type->field, v, shape))
        return refuse(type, v, error);

    char *to = rf_sample_reshape(sample, field, shape);
    rf_status status = to ? RF_OK : RF_ERR_MEMORY;
    for (const json_value *item = v + 1; status == RF_OK && item < json_after(v); item++) {
        if (item->kind != JSON_ARRAY) {
            status = write_element(type, item, to, error);
            to += step;
        }
    }
    return status;
}

static rf_status write_text(const value_type *type, const json_value *v, rf_sample *sample, size_t field,
                            rf_error *error)
{
    if (v->kind != JSON_STRING)
        return refuse(type, v, error);
    if (!v->escaped)
        return rf_sample_write(sample, field, v->text + 1, v->size - 2);

    char *to = rf_sample_resize(sample, field, (size_t)v->size + JSON_SLACK);
    if (!to)
        return RF_ERR_MEMORY;

    const size_t size = rfi_json_string(v, to);
    if (size == SIZE_MAX)
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "`%s` holds an escape that is half of a surrogate pair, which UTF-8 cannot hold; the type "
                            "json takes any value",
                            type->field.name);
    return rf_sample_resize(sample, field, size) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rfi_value_write(const value_type *type, const json_value *v, rf_sample *sample, size_t field, rf_error *error)
{
    if (!v || v->kind == JSON_NULL)
        return rf_sample_set_null(sample, field);
    if (type->field.json)
        return rf_sample_write(sample, field, v->text, v->size);
    if (type->field.dtype == RF_TEXT)
        return write_text(type, v, sample, field, error);
    if (type->field.ndim)
        return write_array(type, v, sample, field, error);

    void *to = rf_sample_data(sample, field);
    return to ? write_element(type, v, to, error) : RF_ERR_ARGUMENT;
}

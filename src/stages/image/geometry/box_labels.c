/* The fields that have an entry for each box, and lose it when the box is dropped. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/type.h"
#include "stages/image/geometry/boxes.h"

rf_status rfi_box_labels_declare(rf_field *out, const rf_field *in, rf_error *error)
{
    if (dtype_is_string(in->dtype) && !in->json)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the field `%s` is %s, but one in `box_labels` must be a list with an entry for each box",
                            in->name, rfi_type_text(in).text);
    *out = *in;
    if (in->json)
        return RF_OK;

    /* A single number is the label of a lone box, and becomes a list since that box may be dropped. */
    if (in->ndim == 0)
        out->ndim = 1;
    out->shape[0] = RF_VARIABLE;
    return RF_OK;
}

static rf_status check_count(const box_list *boxes, size_t count, rf_error *error)
{
    if (count == boxes->given)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "it has %zu entries for %zu boxes, but a field in `box_labels` must have one for each box",
                        count, boxes->given);
}

static void copy_kept(const box_list *boxes, const unsigned char *from, size_t entry_size, unsigned char *to)
{
    for (size_t i = 0; entry_size && i < boxes->kept; i++)
        memcpy(to + i * entry_size, from + box_numbers(boxes)[i] * entry_size, entry_size);
}

static rf_status write_array(const box_list *boxes, const rf_sample *in, size_t in_field, rf_sample *out,
                             size_t out_field, rf_error *error)
{
    const int ndim = type_in_sample(in, in_field)->ndim;
    int64_t shape[RF_MAX_DIMS] = {1};
    size_t size;
    const unsigned char *from = rf_sample_value(in, in_field, &size);

    if (ndim)
        memcpy(shape, rf_sample_shape(in, in_field), (size_t)ndim * sizeof *shape);
    RETURN_ON_ERROR(check_count(boxes, (size_t)shape[0], error));
    shape[0] = (int64_t)boxes->kept;

    unsigned char *to = rf_sample_reshape(out, out_field, shape);
    if (!to)
        return rfi_error_copy(error, out->error);
    if (boxes->given)
        copy_kept(boxes, from, size / boxes->given, to);
    return RF_OK;
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

/* The comma or bracket after the entry of a JSON list that begins at `at`, or `end`. */
static const char *end_of_entry(const char *at, const char *end)
{
    size_t depth = 0;
    bool in_string = false;

    for (; at < end; at++) {
        if (in_string && *at == '\\' && at + 1 < end)
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (in_string)
            continue;
        else if (depth == 0 && (*at == ',' || *at == ']'))
            break;
        else if (*at == '[' || *at == '{')
            depth++;
        else if (*at == ']' || *at == '}')
            depth--;
    }
    return at;
}

/* Class names and polygons come as JSON. Entries are copied as text, since parsing would round large integers. */
static rf_status write_json(const box_list *boxes, const rf_sample *in, size_t in_field, rf_sample *out,
                            size_t out_field, rf_error *error)
{
    size_t size, count = 0, kept = 0, length = 0;
    const char *text = rf_sample_value(in, in_field, &size);
    const char *end = text + size, *at = skip_spaces(text, end);

    if (at == end || *at != '[')
        return rf_error_set(error, RF_ERR_SAMPLE, "a field in `box_labels` must be a list with an entry for each box");

    char *to = rf_sample_resize(out, out_field, size + 1);
    if (!to)
        return rfi_error_copy(error, out->error);
    to[length++] = '[';
    for (at = skip_spaces(at + 1, end); at < end && *at != ']'; count++) {
        const char *after = end_of_entry(at, end);

        if (kept < boxes->kept && box_numbers(boxes)[kept] == count) {
            if (kept++)
                to[length++] = ',';
            memcpy(to + length, at, (size_t)(after - at));
            length += (size_t)(after - at);
        }
        at = after + (after < end && *after == ',');
    }
    to[length++] = ']';
    RETURN_ON_ERROR(check_count(boxes, count, error));
    if (!rf_sample_resize(out, out_field, length))
        return rfi_error_copy(error, out->error);
    return RF_OK;
}

rf_status rfi_box_labels_write(const box_list *boxes, const rf_sample *in, size_t in_field, rf_sample *out,
                               size_t out_field, rf_error *error)
{
    if (rf_sample_is_null(in, in_field))
        return rf_sample_set_null(out, out_field);
    if (type_in_sample(in, in_field)->json)
        return write_json(boxes, in, in_field, out, out_field, error);
    return write_array(boxes, in, in_field, out, out_field, error);
}

rf_status rfi_boxes_keep_planes(const box_list *boxes, const planes *from, canvas *to, rf_error *error)
{
    const planes all = *from;

    RETURN_ON_ERROR(check_count(boxes, all.count, error));
    RETURN_ON_ERROR(rfi_canvas_renew(to, all.size, boxes->kept, all.element_size, error));
    copy_kept(boxes, all.data, plane_size(&all), to->now.data);
    return RF_OK;
}

/* Reads a sample's boxes, moves them as its pixels move, and writes those that are left. */
#include "stages/image/geometry/boxes.h"

#include <cJSON.h>

#include "base/element.h"
#include "base/error.h"
#include "base/type.h"

enum { COORDINATES = 4 };

typedef struct {
    double low[AXES], high[AXES];
} box;

static const char *const format_names[] = {[BOXES_XYXY] = "xyxy", [BOXES_XYWH] = "xywh", [BOXES_CXCYWH] = "cxcywh"};

static box *corners_of(const box_list *boxes)
{
    return (box *)(void *)boxes->corners.data;
}

static bool can_be_boxes(const rf_field *in)
{
    if (in->json)
        return true;
    if (dtype_is_string(in->dtype) || in->dtype == RF_BOOL || in->ndim < 1 || in->ndim > 2)
        return false;
    return in->shape[in->ndim - 1] == COORDINATES || in->shape[in->ndim - 1] == RF_VARIABLE;
}

rf_status rfi_boxes_declare(rf_field *out, const rf_field *in, rf_error *error)
{
    if (!can_be_boxes(in))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the boxes `%s` are %s, but must be rows of four numbers, such as float32[][4]; any "
                            "class or score goes in a field of its own, named in `box_labels`",
                            in->name, rfi_type_text(in).text);
    *out = (rf_field){.name = in->name,
                      .dtype = RF_FLOAT32,
                      .ndim = 2,
                      .shape = {RF_VARIABLE, COORDINATES},
                      .nullable = in->nullable || in->json,
                      .padded = in->padded,
                      .pad_left = in->pad_left,
                      .pad_multiple = in->pad_multiple};
    if (in->padded)
        rfi_element_store(number_load(in->pad_value, in->dtype), RF_FLOAT32, out->pad_value);
    return RF_OK;
}

/* ---- Reading --------------------------------------------------------------------------------------------------- */

/* Until they are checked, a box's four places hold its numbers as given. */
static double *coordinate(const box_list *boxes, size_t index)
{
    box *b = &corners_of(boxes)[index / COORDINATES];

    return index % COORDINATES < AXES ? &b->low[index % AXES] : &b->high[index % AXES];
}

static rf_status make_room(box_list *boxes, size_t count, rf_error *error)
{
    if (!rfi_bytes_reserve(&boxes->corners, count * sizeof(box)) ||
        !rfi_bytes_reserve(&boxes->numbers, count * sizeof(size_t)))
        return rfi_error_no_memory(error);
    boxes->given = count;
    return RF_OK;
}

static rf_status read_array(box_list *boxes, const rf_sample *in, size_t field, rf_error *error)
{
    const rf_field *type = type_in_sample(in, field);
    const size_t element_size = rf_dtype_size(type->dtype);
    size_t size;
    const unsigned char *values = rf_sample_value(in, field, &size);
    const int64_t columns = rf_sample_shape(in, field)[type->ndim - 1];

    if (size && columns != COORDINATES)
        return rf_error_set(error, RF_ERR_SAMPLE, "a box has %lld numbers, but must have 4", (long long)columns);
    RETURN_ON_ERROR(make_room(boxes, size / element_size / COORDINATES, error));
    for (size_t i = 0; i < boxes->given * COORDINATES; i++)
        *coordinate(boxes, i) = number_as_float(number_load(values + i * element_size, type->dtype));
    return RF_OK;
}

static bool read_json_box(const box_list *boxes, size_t index, const cJSON *list)
{
    size_t next = index * COORDINATES;

    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != COORDINATES)
        return false;
    for (const cJSON *number = list->child; number; number = number->next) {
        if (!cJSON_IsNumber(number))
            return false;
        *coordinate(boxes, next++) = number->valuedouble;
    }
    return true;
}

static rf_status read_json_list(box_list *boxes, const cJSON *list, rf_error *error)
{
    boxes->null = cJSON_IsNull(list);
    if (boxes->null)
        return RF_OK;
    if (!cJSON_IsArray(list))
        return rf_error_set(error, RF_ERR_SAMPLE, "the boxes must be a list of lists of 4 numbers");

    const bool lone = cJSON_IsNumber(list->child);
    const cJSON *next = lone ? list : list->child;
    RETURN_ON_ERROR(make_room(boxes, lone ? 1 : (size_t)cJSON_GetArraySize(list), error));
    for (size_t i = 0; i < boxes->given; i++, next = next->next)
        if (!read_json_box(boxes, i, next))
            return rf_error_set(error, RF_ERR_SAMPLE, "box %zu is not a list of 4 numbers", i);
    return RF_OK;
}

/* Lists of lists come as JSON from Parquet and Arrow, and from JSON Lines whose first records have no boxes. */
static rf_status read_json(box_list *boxes, const rf_sample *in, size_t field, rf_error *error)
{
    size_t size;
    const char *text = rf_sample_value(in, field, &size);
    cJSON *list = cJSON_ParseWithLength(text, size);
    const rf_status status = read_json_list(boxes, list, error);

    cJSON_Delete(list);
    return status;
}

/* Boxes that all lie within the first pixel are surely fractions of the image's sides, as YOLO's files have them. */
static bool look_normalised(const box_list *boxes)
{
    bool any_fraction = false;

    for (size_t i = 0; i < boxes->given * COORDINATES; i++) {
        const double value = *coordinate(boxes, i);

        if (!(fabs(value) <= 1))
            return false;
        any_fraction |= value != trunc(value);
    }
    return any_fraction;
}

static rf_status find_corners(box *b, size_t index, box_format format, rf_error *error)
{
    const box given = *b;

    for (int axis = 0; axis < AXES; axis++) {
        if (format == BOXES_CXCYWH)
            b->low[axis] -= given.high[axis] / 2;
        if (format != BOXES_XYXY)
            b->high[axis] += b->low[axis];

        const bool finite = isfinite(b->low[axis]) && isfinite(b->high[axis]);
        if (!finite || b->low[axis] > b->high[axis])
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "box %zu is [%g, %g, %g, %g], which %s when read as %s; check the data, and that "
                                "`box_format` is the right one of xyxy, xywh (COCO's) and cxcywh",
                                index, given.low[ACROSS], given.low[DOWN], given.high[ACROSS], given.high[DOWN],
                                finite ? "ends before it begins" : "is not finite", format_names[format]);
    }
    return RF_OK;
}

static rf_status read_boxes(box_list *boxes, const rf_sample *in, size_t field, box_format format, rf_error *error)
{
    boxes->given = 0;
    boxes->kept = 0;
    boxes->null = rf_sample_is_null(in, field);
    if (boxes->null)
        return RF_OK;
    if (type_in_sample(in, field)->json)
        RETURN_ON_ERROR(read_json(boxes, in, field, error));
    else
        RETURN_ON_ERROR(read_array(boxes, in, field, error));
    if (look_normalised(boxes))
        return rf_error_set(error, RF_ERR_SAMPLE,
                            "the boxes' numbers are all at most 1, but every `box_format` counts in pixels; multiply "
                            "them by the image's width and height in a transform before this stage");
    for (size_t i = 0; i < boxes->given; i++)
        RETURN_ON_ERROR(find_corners(&corners_of(boxes)[i], i, format, error));
    return RF_OK;
}

/* ---- Moving ---------------------------------------------------------------------------------------------------- */

/* The hull of the corners. A matrix that has no inverse gives NaN or infinity, and clip() then drops the box. */
static box warped(const box *b, const double (*inverse)[3])
{
    const double determinant = inverse[0][0] * inverse[1][1] - inverse[0][1] * inverse[1][0];
    const double forward[AXES][AXES] = {{inverse[1][1], -inverse[0][1]}, {-inverse[1][0], inverse[0][0]}};
    box hull = {{0, 0}, {0, 0}};

    for (int axis = 0; axis < AXES; axis++) {
        for (int from = 0; from < AXES; from++) {
            const double factor = forward[axis][from] / determinant;
            const double low = factor * (b->low[from] - inverse[from][2]);
            const double high = factor * (b->high[from] - inverse[from][2]);

            hull.low[axis] += fmin(low, high);
            hull.high[axis] += fmax(low, high);
        }
    }
    return hull;
}

static void move_along(box *b, int axis, const step *s, uint32_t side)
{
    const double low = b->low[axis], high = b->high[axis];

    if (s->kind == STEP_CROP) {
        b->low[axis] = low - s->crop.corner[axis];
        b->high[axis] = high - s->crop.corner[axis];
    } else if (s->kind == STEP_PAD) {
        b->low[axis] = low + s->pad.before[axis];
        b->high[axis] = high + s->pad.before[axis];
    } else if (s->kind == STEP_RESIZE) {
        b->low[axis] = low * s->size[axis] / side;
        b->high[axis] = high * s->size[axis] / side;
    } else if (s->kind == STEP_FLIP && s->flip.axis == axis) {
        b->low[axis] = side - high;
        b->high[axis] = side - low;
    }
}

/* False if nothing is left. That includes a sliver that only rounding made, or that float32 would close. */
static bool clip(box *b, const uint32_t *size)
{
    for (int axis = 0; axis < AXES; axis++) {
        if (!isfinite(b->low[axis]) || !isfinite(b->high[axis]))
            return false;
        b->low[axis] = fmax(b->low[axis], 0);
        b->high[axis] = fmin(b->high[axis], size[axis]);
        if (b->high[axis] - b->low[axis] <= size[axis] * 0x1p-23)
            return false;
    }
    return true;
}

static bool take_step(box *b, const step *s, const uint32_t *size)
{
    if (s->kind == STEP_SANITIZE_BOXES) {
        /* In float32, so that a box of exactly the least size stays, whatever rounding it has been through. */
        const float width = (float)(b->high[ACROSS] - b->low[ACROSS]), height = (float)(b->high[DOWN] - b->low[DOWN]);

        return fminf(width, height) >= (float)s->sanitize.min_size && width * height >= (float)s->sanitize.min_area;
    }
    if (s->kind == STEP_WARP)
        *b = warped(b, s->warp.inverse);
    for (int axis = 0; axis < AXES; axis++)
        move_along(b, axis, s, size[axis]);
    return clip(b, s->size);
}

/* A box that overhangs is clipped first, or it would be clipped only in the samples that chance gives a step. */
static bool take_steps(box *b, const uint32_t *size, const step *steps, size_t count)
{
    if (!clip(b, size))
        return false;
    for (const step *s = steps; s < steps + count; size = s->size, s++)
        if (!take_step(b, s, size))
            return false;
    return true;
}

rf_status rfi_boxes_check_padding(padding_mode mode, rf_error *error)
{
    if (mode == PAD_CONSTANT)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "with `boxes`, `padding_mode` must be \"constant\": the others copy objects into the padding, "
                        "where they would have no box");
}

rf_status rfi_boxes_move(box_list *boxes, const rf_sample *in, size_t field, box_format format, const uint32_t *size,
                         const step *steps, size_t count, rf_error *error)
{
    for (const step *s = steps; s < steps + count; s++)
        if (s->kind == STEP_PAD)
            RETURN_ON_ERROR(rfi_boxes_check_padding(s->pad.mode, error));
    RETURN_ON_ERROR(read_boxes(boxes, in, field, format, error));
    for (size_t i = 0; i < boxes->given; i++) {
        box b = corners_of(boxes)[i];

        if (!take_steps(&b, size, steps, count))
            continue;
        corners_of(boxes)[boxes->kept] = b;
        box_numbers(boxes)[boxes->kept++] = i;
    }
    return RF_OK;
}

/* ---- Writing --------------------------------------------------------------------------------------------------- */

rf_status rfi_boxes_write(const box_list *boxes, box_format format, rf_sample *out, size_t field, rf_error *error)
{
    if (boxes->null)
        return rf_sample_set_null(out, field);

    float *to = rf_sample_resize(out, field, boxes->kept);
    if (!to)
        return rfi_error_copy(error, out->error);
    for (size_t i = 0; i < boxes->kept; i++, to += COORDINATES) {
        const box *b = &corners_of(boxes)[i];

        for (int axis = 0; axis < AXES; axis++) {
            const double low = b->low[axis], high = b->high[axis];

            to[axis] = (float)(format == BOXES_CXCYWH ? (low + high) / 2 : low);
            to[AXES + axis] = (float)(format == BOXES_XYXY ? high : high - low);
        }
    }
    return RF_OK;
}

void rfi_boxes_free(box_list *boxes)
{
    rfi_bytes_free(&boxes->corners);
    rfi_bytes_free(&boxes->numbers);
    *boxes = (box_list){0};
}

/* The operations that say how levels are delivered, erasing, which writes values in those terms, and those on boxes. */
#include <math.h>
#include <string.h>

#include "base/type.h"
#include "stages/image/recipe/arguments.h"

enum { ERASE_ATTEMPTS = 10 };

/* ---- Conversions ------------------------------------------------------------------------------------------------- */

static void hold(reading *r, held_values holds, rf_dtype dtype, double divisor)
{
    r->holds = holds;
    r->recipe->scale = (value_scale){.dtype = dtype, .divisor = {divisor, divisor, divisor}};
}

static rf_status convert_to_levels(reading *r, bool scales)
{
    const held_values fitting = scales ? HOLDS_UNIT_FLOATS : HOLDS_UNSCALED_FLOATS;

    if (r->holds == HOLDS_LEVELS)
        return RF_OK;
    if (r->holds != fitting || r->beyond_levels)
        return rf_error_set(r->error, RF_ERR_ARGUMENT,
                            "it takes floats from 0 to %d for uint8, which these are not; leave out both conversions",
                            scales ? 1 : 255);
    hold(r, HOLDS_LEVELS, RF_UINT8, 1);
    return RF_OK;
}

static rf_status convert(reading *r, rf_dtype dtype, bool scales)
{
    if (dtype == RF_UINT8)
        return convert_to_levels(r, scales);
    if (r->holds != HOLDS_LEVELS)
        r->recipe->scale.dtype = dtype;
    else if (scales)
        hold(r, HOLDS_UNIT_FLOATS, dtype, 255);
    else
        hold(r, HOLDS_UNSCALED_FLOATS, dtype, 1);
    return RF_OK;
}

static rf_dtype dtype_in(const cJSON *value)
{
    return cJSON_IsString(value) ? rfi_dtype_called(value->valuestring) : 0;
}

static rf_status convert_to_named(reading *r, const cJSON *name, bool scales)
{
    const rf_dtype dtype = dtype_in(name);

    if (dtype != RF_UINT8 && dtype != RF_FLOAT16 && dtype != RF_BFLOAT16 && dtype != RF_FLOAT32)
        return rfi_argument_refuse(r, "dtype", "float32, float16, bfloat16 or uint8 for images");
    return convert(r, dtype, scales);
}

static rf_status read_to_dtype(operation *op, reading *r)
{
    const cJSON *image, *mask;
    bool scales = false;

    (void)op;
    RETURN_ON_ERROR(rfi_argument_flag(r, "scale", &scales));
    RETURN_ON_ERROR(rfi_argument_split(r, "dtype", &image, &mask));
    if (mask && (!dtype_in(mask) || dtype_is_string(dtype_in(mask))))
        return rfi_argument_refuse(r, "dtype", "a type of number for masks, such as int64");
    if (mask)
        r->recipe->mask_dtype = dtype_in(mask);
    return image ? convert_to_named(r, image, scales) : RF_OK;
}

static rf_status read_convert_image_dtype(operation *op, reading *r)
{
    const cJSON *name = rfi_argument(r, "dtype");

    (void)op;
    return name ? convert_to_named(r, name, true) : convert(r, RF_FLOAT32, true);
}

static rf_status read_to_image(operation *op, reading *r)
{
    (void)op;
    r->is_tensor = true;
    return RF_OK;
}

static rf_status read_to_tensor(operation *op, reading *r)
{
    if (op->on_floats)
        return RF_OK;
    if (r->is_tensor)
        return rf_error_set(r->error, RF_ERR_ARGUMENT,
                            "the image is a tensor already, which it would not scale; use ToDtype with `scale`");
    r->is_tensor = true;
    return convert(r, RF_FLOAT32, true);
}

static rf_status read_to_pil_image(operation *op, reading *r)
{
    (void)op;
    r->is_tensor = false;
    return convert_to_levels(r, true);
}

/* Nothing else sees the image, so it makes no difference. */
static rf_status check_inplace(const reading *r)
{
    bool inplace = false;

    return rfi_argument_flag(r, "inplace", &inplace);
}

static rf_status read_normalize(operation *op, reading *r)
{
    value_scale *scale = &r->recipe->scale;
    double mean[MOST_CHANNELS] = {0}, std[MOST_CHANNELS] = {0};

    if (!op->on_floats)
        return rf_error_set(
            r->error, RF_ERR_ARGUMENT,
            "it takes floats, and the image is uint8; put ToTensor before it, or ToDtype with a `dtype` "
            "of float32 and `scale` set");
    RETURN_ON_ERROR(rfi_argument_channels(r, "mean", rfi_argument(r, "mean"), mean));
    RETURN_ON_ERROR(rfi_argument_channels(r, "std", rfi_argument(r, "std"), std));
    RETURN_ON_ERROR(check_inplace(r));
    for (unsigned c = 0; c < MOST_CHANNELS; c++) {
        scale->offset[c] = rfi_level_of(r, c, mean[c]);
        scale->divisor[c] *= std[c];
        if (scale->divisor[c] < 1e-12 || scale->divisor[c] > 1e12)
            return rfi_argument_refuse(r, "std", "above 0, and keep the values within the range of floats");
    }
    r->holds = HOLDS_NORMALIZED;
    return RF_OK;
}

/* ---- Erasing ----------------------------------------------------------------------------------------------------- */

static rf_status read_erased_value(operation *op, reading *r)
{
    const cJSON *given = rfi_argument(r, "value");
    const bool is_noise = cJSON_IsString(given);
    double values[MOST_CHANNELS] = {0};
    bool in_range = !is_noise;

    if (is_noise && strcmp(given->valuestring, "random") != 0)
        return rfi_argument_refuse(r, "value", "a number, one for each channel, or \"random\"");
    if (!is_noise)
        RETURN_ON_ERROR(rfi_argument_channels(r, "value", given, values));
    for (unsigned c = 0; c < MOST_CHANNELS; c++) {
        op->erase.value[c] = op->on_floats ? rfi_level_of(r, c, values[c]) : trunc(values[c]);
        op->erase.deviation[c] = is_noise ? r->recipe->scale.divisor[c] : 0;
        in_range = in_range && level_is_in_range(op->erase.value[c]);
    }
    if (!in_range && !op->on_floats)
        return rfi_argument_refuse(r, "value",
                                   "from 0 to 255 while the image is uint8 (erase after Normalize for more)");
    r->beyond_levels |= !in_range;
    return RF_OK;
}

static rf_status read_erasing(operation *op, reading *r)
{
    op->erase.box = (box_ranges){.scale = {0.02, 0.33}, .ratio = {0.3, 3.3}};
    RETURN_ON_ERROR(rfi_argument_box(r, 1, &op->erase.box));
    RETURN_ON_ERROR(check_inplace(r));
    return read_erased_value(op, r);
}

static rf_status add_erasing(const operation *op, drawing *d, uint32_t width, uint32_t height)
{
    step s = {.kind = STEP_ERASE, .erase = {.size = {width, height}}};

    for (int a = 0; a < AXES; a++)
        s.erase.corner[a] = draw_whole(d, d->size[a] - s.erase.size[a]);
    memcpy(s.erase.value, op->erase.value, sizeof s.erase.value);
    memcpy(s.erase.deviation, op->erase.deviation, sizeof s.erase.deviation);
    s.erase.noise_key = draw_bits(d);
    return width && height ? rfi_step_add(d, &s) : RF_OK;
}

static rf_status draw_erasing(const operation *op, drawing *d)
{
    for (int attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
        double sides[AXES];

        /* Here torchvision's `ratio` is the height over the width, the reverse of a crop's. */
        rfi_draw_box(d, &op->erase.box, sides);
        const double width = sides[DOWN], height = sides[ACROSS];
        if (width < d->size[ACROSS] && height < d->size[DOWN])
            return add_erasing(op, d, (uint32_t)width, (uint32_t)height);
    }
    return RF_OK;
}

/* ---- Boxes ------------------------------------------------------------------------------------------------------- */

/* Boxes are always clipped, and the modes differ only for rotated ones. */
static rf_status read_clamp_boxes(operation *op, reading *r)
{
    static const char *const modes[] = {"auto", "soft", "hard", NULL};
    unsigned mode = 0;

    (void)op;
    return rfi_argument_word(r, "clamping_mode", modes, &mode);
}

static rf_status read_sanitize_boxes(operation *op, reading *r)
{
    const cJSON *getter = rfi_argument(r, "labels_getter");

    if (getter && (!cJSON_IsString(getter) || strcmp(getter->valuestring, "default") != 0))
        return rfi_argument_refuse(r, "labels_getter", "\"default\"; the option `box_labels` names the labels");
    op->fixed = (step){.kind = STEP_SANITIZE_BOXES, .sanitize = {1, 1}};
    RETURN_ON_ERROR(rfi_argument_number(r, "min_size", 1, LONGEST_SIDE, &op->fixed.sanitize.min_size));
    return rfi_argument_number(r, "min_area", 1, UINT32_MAX, &op->fixed.sanitize.min_area);
}

static rf_status draw_sanitize_boxes(const operation *op, drawing *d)
{
    return rfi_step_add(d, &op->fixed);
}

const operation_type rfi_value_operations[] = {
    {"ToImage", {NULL}, 0, CONVERTS, read_to_image, NULL},
    {"PILToTensor", {NULL}, 0, CONVERTS, read_to_image, NULL},
    {"ToPILImage", {NULL}, 0, CONVERTS, read_to_pil_image, NULL},
    {.name = "ToPureTensor"},
    {"ToTensor", {NULL}, 0, CONVERTS, read_to_tensor, NULL},
    {"ToDtype", {"dtype", "scale"}, 1, CONVERTS, read_to_dtype, NULL},
    {"ConvertImageDtype", {"dtype"}, 0, CONVERTS, read_convert_image_dtype, NULL},
    {"Normalize", {"mean", "std", "inplace"}, 2, CONVERTS, read_normalize, NULL},
    {"RandomErasing", {"p", "scale", "ratio", "value", "inplace"}, 0, SKIPS_BY_CHANCE, read_erasing, draw_erasing},
    {"ClampBoundingBoxes", {"clamping_mode"}, 0, 0, read_clamp_boxes, NULL},
    {"SanitizeBoundingBoxes",
     {"min_size", "min_area", "labels_getter"},
     0,
     0,
     read_sanitize_boxes,
     draw_sanitize_boxes},
    {0},
};

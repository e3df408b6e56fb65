/* Takes an image through a run of colour steps, with the results of torchvision's v2 transforms on uint8 tensors. */
#include "stages/image/colour/colour.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "stages/image/colour/filters.h"
#include "stages/image/colour/tables.h"

/* Pillow's grey, and the one that torchvision measures contrast and saturation from. */
static const grey_formula rounded_grey = {.red_weight = 19595, .bias = 1 << (GREY_BITS - 1)};
static const grey_formula truncated_grey = {.red_weight = 19589, .bias = 0};

static grey_formula grey_of(const step *s)
{
    return s->adjust.rounds ? rounded_grey : truncated_grey;
}

/* At a factor of LEVELS the least distance already saturates. */
static blend blend_of(const step *s)
{
    return (blend){.factor = (int32_t)lround(fmin(s->adjust.factor, LEVELS) * FACTOR_ONE), .rounds = s->adjust.rounds};
}

static hue_rotation rotation_of(const step *s)
{
    const int16_t shift = (int16_t)lround(s->adjust.factor * 6 * (1 << HUE_SHIFT_BITS));
    const uint16_t scale = 1 << (HUE_SCALE_BITS - HUE_LEVEL_BITS);

    if (s->adjust.rounds)
        return (hue_rotation){.shift = shift, .bias = 1 << (HUE_LEVEL_BITS - 1), .scale = scale};

    /* torchvision goes back to uint8 by multiplying by just under 256, not 255, and cutting off. */
    return (hue_rotation){.shift = shift, .bias = 0, .scale = scale + scale / LEVELS};
}

static rgb_planes rgb_of(const planes *image)
{
    return (rgb_planes){plane_at(image, 0), plane_at(image, 1), plane_at(image, 2)};
}

static double mean_grey(const planes *image, grey_formula formula, const colour_kernels *kernels)
{
    rgb_planes pixels = {image->data, image->data, image->data};

    /* Pillow's weights add up to one, so they leave a grey image as it is. */
    if (image->count == 1)
        formula = rounded_grey;
    else
        pixels = rgb_of(image);
    return (double)kernels->sum_grey(pixels, plane_size(image), formula) / (double)plane_size(image);
}

static rf_status make_grey(canvas *image, size_t channels, const colour_kernels *kernels, rf_error *error)
{
    const planes from = image->now;

    if (from.count == MOST_CHANNELS)
        kernels->grey_into_red(rgb_of(&from), plane_size(&from), rounded_grey);
    if (channels > from.count) {
        RETURN_ON_ERROR(rfi_canvas_renew(image, from.size, channels, 1, error));
        memcpy(image->now.data, from.data, plane_size(&from));
    }
    image->now.count = channels;
    for (size_t plane = 1; plane < channels; plane++)
        memcpy(plane_at(&image->now, plane), from.data, plane_size(&from));
    return RF_OK;
}

/* Returns false for a step that no table can do. */
static bool add_to_tables(level_tables *tables, const planes *image, const step *s, const colour_kernels *kernels)
{
    switch (s->kind) {
    case STEP_BRIGHTNESS:
        rfi_tables_scale(tables, s->adjust.factor, 0, s->adjust.rounds);
        return true;
    case STEP_CONTRAST:
        /* The mean of what is pending would take histograms, which are slower than a pass with the tables. */
        rfi_tables_flush(tables, image, kernels);
        rfi_tables_scale(tables, s->adjust.factor, mean_grey(image, grey_of(s), kernels), s->adjust.rounds);
        return true;
    case STEP_SOLARIZE:
        rfi_tables_solarize(tables, s->solarize.threshold);
        return true;
    case STEP_INVERT:
        rfi_tables_solarize(tables, 0);
        return true;
    case STEP_POSTERIZE:
        rfi_tables_posterize(tables, s->posterize.bits);
        return true;
    case STEP_EQUALIZE:
        rfi_tables_equalize(tables, image);
        return true;
    case STEP_AUTOCONTRAST:
        rfi_tables_autocontrast(tables, image, kernels);
        return true;
    default:
        return false;
    }
}

/* The steps that mix channels or neighbours. A grey image has no saturation or hue to change. */
static rf_status mix(canvas *image, const step *s, const colour_kernels *kernels, rf_error *error)
{
    const planes *now = &image->now;

    if (s->kind == STEP_GRAYSCALE)
        return make_grey(image, s->grayscale.channels, kernels, error);
    if (s->kind == STEP_SHARPNESS)
        return rfi_sharpen(image, blend_of(s), kernels, error);
    if (s->kind == STEP_BLUR)
        return rfi_gaussian_blur(image, s->blur.kernel_size, s->blur.sigma, kernels, error);
    if (s->kind == STEP_SATURATION && now->count == MOST_CHANNELS)
        kernels->saturate(rgb_of(now), plane_size(now), grey_of(s), blend_of(s));
    if (s->kind == STEP_HUE && now->count == MOST_CHANNELS)
        kernels->rotate_hue(rgb_of(now), plane_size(now), rotation_of(s));
    return RF_OK;
}

rf_status rfi_colour_apply(canvas *image, const step *steps, size_t count, cpu_level cpu, rf_error *error)
{
    const colour_kernels *kernels = rfi_colour_kernels(cpu);
    level_tables tables = {.pending = PENDING_NOTHING};

    for (size_t i = 0; i < count; i++) {
        if (add_to_tables(&tables, &image->now, &steps[i], kernels))
            continue;
        rfi_tables_flush(&tables, &image->now, kernels);
        RETURN_ON_ERROR(mix(image, &steps[i], kernels, error));
    }
    rfi_tables_flush(&tables, &image->now, kernels);
    return RF_OK;
}

/* The operations that keep to the image's axes: resizing, cropping, padding and flipping. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "stages/image/recipe/arguments.h"

enum { CROP_ATTEMPTS = 10 };

static bool is_known(const uint32_t *size)
{
    return size[ACROSS] && size[DOWN];
}

static bool is_same_size(const uint32_t *first, const uint32_t *second)
{
    return first[ACROSS] == second[ACROSS] && first[DOWN] == second[DOWN];
}

static void set_output_size(reading *r, const uint32_t *size)
{
    memcpy(r->recipe->output.size, size, sizeof r->recipe->output.size);
}

static rf_status add_crop(drawing *d, const uint32_t *corner, const uint32_t *size)
{
    const step s = {.kind = STEP_CROP, .size = {size[ACROSS], size[DOWN]}, .crop = {{corner[ACROSS], corner[DOWN]}}};

    return is_same_size(size, d->size) ? RF_OK : rfi_step_add(d, &s);
}

/* ---- Resizing ---------------------------------------------------------------------------------------------------- */

static rf_status read_resampling(const reading *r, resampling *how)
{
    /* torchvision takes antialias=None for False. */
    const bool is_null = cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(r->item, "antialias"));

    *how = (resampling){BILINEAR, !is_null};
    RETURN_ON_ERROR(rfi_argument_interpolation(r, &how->interpolation));
    return rfi_argument_flag(r, "antialias", &how->antialias);
}

static rf_status add_resize(drawing *d, const double *size, const resampling *how)
{
    step s = {.kind = STEP_RESIZE, .resize = {how->interpolation, how->antialias}};

    RETURN_ON_ERROR(rfi_step_set_size(&s, size, "be resized to", d->error));
    return is_same_size(s.size, d->size) ? RF_OK : rfi_step_add(d, &s);
}

static rf_status read_resize(operation *op, reading *r)
{
    resize_settings *s = &op->resize;
    const cJSON *size = rfi_argument(r, "size");

    RETURN_ON_ERROR(rfi_argument_size(r, "size", s->size));
    RETURN_ON_ERROR(rfi_argument_size(r, "cover", s->cover));
    RETURN_ON_ERROR(rfi_argument_count(r, "max_size", 1, LONGEST_SIDE, &s->max_size));
    RETURN_ON_ERROR(read_resampling(r, &s->resampling));
    if (size && cJSON_GetArraySize(size) < 2) {
        s->shorter_side = s->size[ACROSS];
        s->size[ACROSS] = s->size[DOWN] = 0;
    }
    if (!size && !s->max_size && !is_known(s->cover))
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "give the argument `size`, or `max_size` for the longer side");
    if (s->max_size && is_known(s->size))
        return rf_error_set(r->error, RF_ERR_ARGUMENT, "`max_size` goes only with a `size` of one number, or none");
    if (s->max_size && s->max_size <= s->shorter_side)
        return rfi_argument_refuse(r, "max_size", "more than `size`");

    if (!is_known(r->recipe->output.size))
        set_output_size(r, s->size);
    return rfi_try_on_known_size(op, r);
}

/* Keeps the proportions while the side on axis `a` becomes `length`. */
static void scale_side(double *size, int a, double length)
{
    size[!a] = floor(length * size[!a] / size[a]);
    size[a] = length;
}

static void enlarge_to_cover(double *size, const uint32_t *cover)
{
    if (size[ACROSS] >= cover[ACROSS] && size[DOWN] >= cover[DOWN])
        return;

    const int tighter = cover[DOWN] * size[ACROSS] > cover[ACROSS] * size[DOWN] ? DOWN : ACROSS;
    scale_side(size, tighter, cover[tighter]);
}

static rf_status draw_resize(const operation *op, drawing *d)
{
    const resize_settings *s = &op->resize;
    const uint32_t *from = is_known(s->size) ? s->size : d->size;
    double size[AXES] = {from[ACROSS], from[DOWN]};
    const int shorter = size[DOWN] < size[ACROSS] ? DOWN : ACROSS;

    if (s->shorter_side)
        scale_side(size, shorter, s->shorter_side);
    if (s->max_size && (!s->shorter_side || size[!shorter] > s->max_size))
        scale_side(size, !shorter, s->max_size);
    if (size[shorter] >= 1)
        enlarge_to_cover(size, s->cover);
    return add_resize(d, size, &s->resampling);
}

static rf_status read_resized_crop(operation *op, reading *r)
{
    op->resized_crop.box = (box_ranges){.scale = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}};
    RETURN_ON_ERROR(rfi_argument_size(r, "size", op->resized_crop.size));
    RETURN_ON_ERROR(rfi_argument_box(r, LARGEST_SETTING, &op->resized_crop.box));
    RETURN_ON_ERROR(read_resampling(r, &op->resized_crop.resampling));
    set_output_size(r, op->resized_crop.size);
    r->recipe->moves_at_random = true;
    return RF_OK;
}

static bool draw_box_that_fits(drawing *d, const box_ranges *ranges, double *sides)
{
    for (int attempt = 0; attempt < CROP_ATTEMPTS; attempt++) {
        rfi_draw_box(d, ranges, sides);
        if (sides[ACROSS] >= 1 && sides[ACROSS] <= d->size[ACROSS] && sides[DOWN] >= 1 && sides[DOWN] <= d->size[DOWN])
            return true;
    }
    return false;
}

static rf_status draw_resized_crop(const operation *op, drawing *d)
{
    const box_ranges *ranges = &op->resized_crop.box;
    const double size[AXES] = {op->resized_crop.size[ACROSS], op->resized_crop.size[DOWN]};
    uint32_t corner[AXES], box[AXES];
    double sides[AXES];
    const bool fits = draw_box_that_fits(d, ranges, sides);

    if (!fits) { /* the middle, and as much of it as `ratio` allows */
        sides[ACROSS] = fmin(d->size[ACROSS], fmax(round(d->size[DOWN] * ranges->ratio.most), 1));
        sides[DOWN] = fmin(d->size[DOWN], fmax(round(d->size[ACROSS] / ranges->ratio.least), 1));
    }
    for (int a = 0; a < AXES; a++) {
        box[a] = (uint32_t)sides[a];
        corner[a] = fits ? draw_whole(d, d->size[a] - box[a]) : (d->size[a] - box[a]) / 2;
    }
    RETURN_ON_ERROR(add_crop(d, corner, box));
    return add_resize(d, size, &op->resized_crop.resampling);
}

/* ---- Padding ----------------------------------------------------------------------------------------------------- */

static rf_status read_padding(const reading *r, padding *p)
{
    static const number_rule rule = {LONE | LIST_OF_1 | LIST_OF_2 | LIST_OF_4, -LONGEST_SIDE, LONGEST_SIDE, true,
                                     "a whole number up to 65535, [across,down] or [left,top,right,bottom]"};
    static const char *const modes[] = {
        [PAD_CONSTANT] = "constant",
        [PAD_EDGE] = "edge",
        [PAD_REFLECT] = "reflect",
        [PAD_SYMMETRIC] = "symmetric",
        NULL,
    };
    unsigned mode = PAD_CONSTANT;
    numbers found;

    RETURN_ON_ERROR(rfi_argument_numbers(r, "padding", &rule, &found));
    for (unsigned a = 0; found.count > 0 && a < AXES; a++) {
        p->before[a] = (int64_t)found.at[a % found.count];
        p->after[a] = (int64_t)found.at[(a + AXES) % found.count];
    }
    RETURN_ON_ERROR(rfi_argument_word(r, "padding_mode", modes, &mode));
    p->mode = (padding_mode)mode;
    if (p->mode != PAD_CONSTANT)
        r->recipe->padding_mode = p->mode;
    return rfi_argument_fill(r, &p->fill);
}

static int64_t positive_part(int64_t value)
{
    return value > 0 ? value : 0;
}

static rf_status cut_negative_padding(drawing *d, const padding *p)
{
    uint32_t corner[AXES], size[AXES];

    for (int a = 0; a < AXES; a++) {
        const int64_t left = d->size[a] - positive_part(-p->before[a]) - positive_part(-p->after[a]);

        if (left < 1)
            return rf_error_set(d->error, RF_ERR_SAMPLE,
                                "the negative `padding` leaves nothing of an image of %" PRIu32 " x %" PRIu32 " pixels",
                                d->size[ACROSS], d->size[DOWN]);
        corner[a] = (uint32_t)positive_part(-p->before[a]);
        size[a] = (uint32_t)left;
    }
    return add_crop(d, corner, size);
}

static rf_status check_reflection(const drawing *d, const padding *p, int a)
{
    const int64_t width = p->before[a] > p->after[a] ? p->before[a] : p->after[a];
    const int64_t most = (int64_t)d->size[a] - (p->mode == PAD_REFLECT);

    if (p->mode == PAD_CONSTANT || p->mode == PAD_EDGE || width <= most)
        return RF_OK;
    return rf_error_set(d->error, RF_ERR_SAMPLE,
                        "an image of %" PRIu32 " x %" PRIu32 " pixels is too small to be reflected by %" PRId64
                        "; resize it first, or use the `padding_mode` \"edge\" or \"constant\"",
                        d->size[ACROSS], d->size[DOWN], width);
}

static rf_status add_padding(drawing *d, const padding *p)
{
    step s = {.kind = STEP_PAD, .pad = {.mode = p->mode, .fill = p->fill}};
    double size[AXES];

    RETURN_ON_ERROR(cut_negative_padding(d, p));
    for (int a = 0; a < AXES; a++) {
        RETURN_ON_ERROR(check_reflection(d, p, a));
        s.pad.before[a] = (uint32_t)positive_part(p->before[a]);
        size[a] = (double)(d->size[a] + positive_part(p->before[a]) + positive_part(p->after[a]));
    }
    RETURN_ON_ERROR(rfi_step_set_size(&s, size, "be padded to", d->error));
    return is_same_size(s.size, d->size) ? RF_OK : rfi_step_add(d, &s);
}

static rf_status read_pad(operation *op, reading *r)
{
    const padding *p = &op->crop.padding;
    uint32_t *size = r->recipe->output.size;

    RETURN_ON_ERROR(read_padding(r, &op->crop.padding));
    if (is_known(size))
        return rfi_try_on_known_size(op, r);
    for (int a = 0; a < AXES; a++)
        if (size[a])
            size[a] = (uint32_t)positive_part(size[a] + p->before[a] + p->after[a]);
    return RF_OK;
}

static rf_status draw_pad(const operation *op, drawing *d)
{
    return add_padding(d, &op->crop.padding);
}

/* ---- Cropping ---------------------------------------------------------------------------------------------------- */

static rf_status read_crop(operation *op, reading *r)
{
    RETURN_ON_ERROR(rfi_argument_size(r, "size", op->crop.size));
    RETURN_ON_ERROR(rfi_argument_flag(r, "pad_if_needed", &op->crop.pad_if_needed));
    RETURN_ON_ERROR(read_padding(r, &op->crop.padding));
    RETURN_ON_ERROR(rfi_try_on_known_size(op, r));
    set_output_size(r, op->crop.size);
    return RF_OK;
}

static rf_status draw_center_crop(const operation *op, drawing *d)
{
    const uint32_t *size = op->crop.size;
    padding p = op->crop.padding;
    uint32_t corner[AXES];

    for (int a = 0; a < AXES; a++) {
        const int64_t missing = positive_part((int64_t)size[a] - d->size[a]);

        p.before[a] = missing / 2;
        p.after[a] = missing - missing / 2;
    }
    RETURN_ON_ERROR(add_padding(d, &p));
    for (int a = 0; a < AXES; a++)
        corner[a] = (uint32_t)rint((d->size[a] - size[a]) / 2.0); /* as Python rounds */
    return add_crop(d, corner, size);
}

static rf_status read_random_crop(operation *op, reading *r)
{
    r->recipe->moves_at_random = true;
    return read_crop(op, r);
}

static rf_status draw_random_crop(const operation *op, drawing *d)
{
    const uint32_t *size = op->crop.size;
    padding p = op->crop.padding;
    uint32_t corner[AXES];

    for (int a = 0; op->crop.pad_if_needed && a < AXES; a++) {
        const int64_t missing = positive_part((int64_t)size[a] - d->size[a] - p.before[a] - p.after[a]);

        p.before[a] += missing;
        p.after[a] += missing;
    }
    RETURN_ON_ERROR(add_padding(d, &p));
    if (d->size[ACROSS] < size[ACROSS] || d->size[DOWN] < size[DOWN])
        return rf_error_set(d->error, RF_ERR_SAMPLE,
                            "an image of %" PRIu32 " x %" PRIu32 " pixels is smaller than the crop of %" PRIu32
                            " x %" PRIu32 "; resize it first, or set `pad_if_needed`",
                            d->size[ACROSS], d->size[DOWN], size[ACROSS], size[DOWN]);
    for (int a = 0; a < AXES; a++)
        corner[a] = draw_whole(d, d->size[a] - size[a]);
    return add_crop(d, corner, size);
}

/* ---- Flipping ---------------------------------------------------------------------------------------------------- */

static rf_status read_flip(operation *op, reading *r)
{
    RETURN_ON_ERROR(rfi_argument_number(r, "p", 0, 1, &op->probability));
    if (op->probability > 0 && op->probability < 1)
        r->recipe->moves_at_random = true;
    return RF_OK;
}

/* The first has a random number to itself, so that adding it to a recipe does not move the crop. */
static rf_status read_horizontal_flip(operation *op, reading *r)
{
    op->flip.takes_number_zero = !r->has_horizontal_flip;
    r->has_horizontal_flip = true;
    return read_flip(op, r);
}

/* The lowest bit counts most: with p=0.5 an odd number flips, which is how open()'s `flip` is defined. */
static rf_status draw_flip(const operation *op, drawing *d, int axis)
{
    const uint64_t bits = op->flip.takes_number_zero ? hash_pair(d->key, 0) : draw_bits(d);
    const step s = {.kind = STEP_FLIP, .flip = {axis}};

    if (fraction_of(bits >> 1 | bits << 63) < 1 - op->probability)
        return RF_OK;
    return rfi_step_add(d, &s);
}

static rf_status draw_horizontal_flip(const operation *op, drawing *d)
{
    return draw_flip(op, d, ACROSS);
}

static rf_status draw_vertical_flip(const operation *op, drawing *d)
{
    return draw_flip(op, d, DOWN);
}

const operation_type rfi_crop_operations[] = {
    {"Resize", {"size", "interpolation", "max_size", "antialias", "cover"}, 0, MOVES_PIXELS, read_resize, draw_resize},
    {"RandomResizedCrop",
     {"size", "scale", "ratio", "interpolation", "antialias"},
     1,
     MOVES_PIXELS,
     read_resized_crop,
     draw_resized_crop},
    {"Pad", {"padding", "fill", "padding_mode"}, 1, MOVES_PIXELS, read_pad, draw_pad},
    {"CenterCrop", {"size"}, 1, MOVES_PIXELS, read_crop, draw_center_crop},
    {"RandomCrop",
     {"size", "padding", "pad_if_needed", "fill", "padding_mode"},
     1,
     MOVES_PIXELS,
     read_random_crop,
     draw_random_crop},
    {"RandomHorizontalFlip", {"p"}, 0, MOVES_PIXELS, read_horizontal_flip, draw_horizontal_flip},
    {"RandomVerticalFlip", {"p"}, 0, MOVES_PIXELS, read_flip, draw_vertical_flip},
    {0},
};

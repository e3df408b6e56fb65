/* RandomRotation and RandomAffine, and the matrices of all warps. */
#include <math.h>

#include "stages/image/recipe/arguments.h"

#define RADIANS_PER_DEGREE (M_PI / 180)

/* From an output's place to the input's, both counted from their image's middle. */
typedef struct {
    double linear[AXES][AXES], shift[AXES];
} centred_map;

static double dot(const double *row, double across, double down)
{
    const double first = row[ACROSS] * across, second = row[DOWN] * down;

    return first + second;
}

/* The motion shears across, then down, and then rotates, scales and translates, all about the centre. */
static centred_map undo(const affine_motion *m, const warp_settings *settings, const uint32_t *size)
{
    const double angle = m->angle * RADIANS_PER_DEGREE, cosine = cos(angle), sine = sin(angle);
    const double slope_across = tan(m->shear[ACROSS] * RADIANS_PER_DEGREE);
    const double slope_down = tan(m->shear[DOWN] * RADIANS_PER_DEGREE);
    const double both = slope_across * slope_down;
    const double unshear[AXES][AXES] = {{1 + both, slope_across}, {slope_down, 1}};
    double centre[AXES] = {0, 0};
    centred_map map;

    for (int a = 0; settings->has_centre && a < AXES; a++)
        centre[a] = settings->centre[a] - size[a] / 2.0;
    for (int a = 0; a < AXES; a++) {
        map.linear[a][ACROSS] = dot(unshear[a], cosine, -sine) / m->scale;
        map.linear[a][DOWN] = dot(unshear[a], sine, cosine) / m->scale;
        map.shift[a] =
            centre[a] - dot(map.linear[a], centre[ACROSS] + m->translate[ACROSS], centre[DOWN] + m->translate[DOWN]);
    }
    return map;
}

static bool is_whole(double value)
{
    return value == floor(value);
}

/* Whether each output pixel's centre falls on an input pixel's, so that there is nothing to interpolate. */
static bool moves_whole_pixels(const step *s)
{
    for (int a = 0; a < AXES; a++) {
        const double *row = s->warp.inverse[a];

        if (!is_whole(row[ACROSS]) || !is_whole(row[DOWN]) || !is_whole(dot(row, 0.5, 0.5) + row[2] - 0.5))
            return false;
    }
    return true;
}

static bool changes_nothing(const step *s, const uint32_t *size)
{
    for (int a = 0; a < AXES; a++) {
        const double *row = s->warp.inverse[a];

        if (s->size[a] != size[a] || row[a] != 1 || row[!a] != 0 || row[2] != 0)
            return false;
    }
    return true;
}

static rf_status add_warp(drawing *d, const warp_settings *settings, const centred_map *map, const double *size)
{
    step s = {.kind = STEP_WARP, .warp = {.interpolation = settings->interpolation, .fill = settings->fill}};

    RETURN_ON_ERROR(rfi_step_set_size(&s, size, "grow to", d->error));
    for (int a = 0; a < AXES; a++) {
        double *row = s.warp.inverse[a];

        row[ACROSS] = map->linear[a][ACROSS];
        row[DOWN] = map->linear[a][DOWN];
        row[2] = map->shift[a] + d->size[a] / 2.0 - dot(row, size[ACROSS] / 2, size[DOWN] / 2);
    }
    if (changes_nothing(&s, d->size))
        return RF_OK;
    if (s.warp.interpolation == NEAREST_EXACT || moves_whole_pixels(&s))
        s.warp.interpolation = NEAREST;
    return rfi_step_add(d, &s);
}

rf_status rfi_step_add_affine(drawing *d, const warp_settings *settings, const affine_motion *motion)
{
    const centred_map map = undo(motion, settings, d->size);
    const double size[AXES] = {d->size[ACROSS], d->size[DOWN]};

    return add_warp(d, settings, &map, size);
}

/* torchvision drops the places past the fourth, so that an error of rounding does not add a pixel. */
static double cut_to_four_places(double value)
{
    return trunc(value * 1e4) / 1e4;
}

static double expanded_side(const centred_map *map, const uint32_t *size, int a)
{
    const double spread[AXES] = {fabs(map->linear[a][ACROSS]), fabs(map->linear[a][DOWN])};
    const double reach = dot(spread, size[ACROSS] / 2.0, size[DOWN] / 2.0);
    const double middle = map->shift[a] + size[a] / 2.0;

    return ceil(cut_to_four_places(middle + reach)) - floor(cut_to_four_places(middle - reach));
}

rf_status rfi_step_add_rotation(drawing *d, const warp_settings *settings, double angle)
{
    const affine_motion motion = {.angle = -angle, .scale = 1};
    const bool by_quarters = !settings->has_centre && fmod(angle, 90) == 0;
    centred_map map = undo(&motion, settings, d->size);
    double size[AXES] = {d->size[ACROSS], d->size[DOWN]};

    for (int a = 0; by_quarters && a < AXES; a++) {
        map.linear[a][ACROSS] = round(map.linear[a][ACROSS]);
        map.linear[a][DOWN] = round(map.linear[a][DOWN]);
    }
    for (int a = 0; settings->expands && a < AXES; a++) {
        if (by_quarters)
            size[a] = d->size[map.linear[a][a] == 0 ? !a : a];
        else
            size[a] = expanded_side(&map, d->size, a);
    }
    return add_warp(d, settings, &map, size);
}

/* One number x stands for [-x,x]. With four, the second pair goes to `ranges[1]`. */
static rf_status read_angles(const reading *r, const char *name, const number_rule *rule, interval *ranges)
{
    numbers found;

    RETURN_ON_ERROR(rfi_argument_numbers(r, name, rule, &found));
    if (found.lone)
        found = (numbers){.count = 2, .at = {-found.at[0], found.at[0]}};
    for (unsigned i = 0; i < found.count; i += 2) {
        if (found.at[i] > found.at[i + 1])
            return rfi_argument_refuse(r, name, rule->expected);
        ranges[i / 2] = (interval){found.at[i], found.at[i + 1]};
    }
    return RF_OK;
}

static bool varies(interval range)
{
    return range.least < range.most;
}

static rf_status read_warp(operation *op, reading *r)
{
    static const number_rule degrees = {LONE | LIST_OF_2, -LARGEST_SETTING, LARGEST_SETTING, false,
                                        "a number from 0 up, or [least,most]"};
    static const number_rule centre = {LIST_OF_2, -LARGEST_SETTING, LARGEST_SETTING, false, "[x,y] in pixels"};
    warp_settings *settings = &op->warp.settings;
    numbers found;

    RETURN_ON_ERROR(read_angles(r, "degrees", &degrees, &op->warp.degrees));
    RETURN_ON_ERROR(rfi_argument_numbers(r, "center", &centre, &found));
    *settings =
        (warp_settings){.interpolation = NEAREST, .has_centre = found.count > 0, .centre = {found.at[0], found.at[1]}};
    RETURN_ON_ERROR(rfi_argument_interpolation(r, &settings->interpolation));
    if (varies(op->warp.degrees))
        r->recipe->moves_at_random = true;
    return rfi_argument_fill(r, &settings->fill);
}

static rf_status read_rotation(operation *op, reading *r)
{
    uint32_t *size = r->recipe->output.size;

    RETURN_ON_ERROR(read_warp(op, r));
    RETURN_ON_ERROR(rfi_argument_flag(r, "expand", &op->warp.settings.expands));
    if (!op->warp.settings.expands)
        return RF_OK;
    if (varies(op->warp.degrees) || !size[ACROSS] || !size[DOWN])
        size[ACROSS] = size[DOWN] = 0;
    return rfi_try_on_known_size(op, r);
}

static rf_status draw_rotation(const operation *op, drawing *d)
{
    return rfi_step_add_rotation(d, &op->warp.settings, draw_within(d, op->warp.degrees));
}

static rf_status read_affine(operation *op, reading *r)
{
    static const number_rule translate = {LIST_OF_2, 0, 1, false, "[across,down] as shares of the sides, from 0 to 1"};
    static const number_rule scale = {LIST_OF_2, SMALLEST_SETTING, LARGEST_SETTING, false, "[least,most], above 0"};
    static const number_rule shear = {LONE | LIST_OF_2 | LIST_OF_4, -LARGEST_SETTING, LARGEST_SETTING, false,
                                      "degrees from 0 up, [least,most], or such a pair for across and one for down"};
    numbers shares;

    op->warp.scale = (interval){1, 1};
    RETURN_ON_ERROR(read_warp(op, r));
    RETURN_ON_ERROR(rfi_argument_numbers(r, "translate", &translate, &shares));
    RETURN_ON_ERROR(rfi_argument_interval(r, "scale", &scale, &op->warp.scale));
    RETURN_ON_ERROR(read_angles(r, "shear", &shear, op->warp.shear));
    for (int a = 0; a < AXES; a++) {
        op->warp.translate[a] = shares.at[a];
        if (shares.at[a] > 0 || varies(op->warp.shear[a]) || varies(op->warp.scale))
            r->recipe->moves_at_random = true;
    }
    return RF_OK;
}

static rf_status draw_affine(const operation *op, drawing *d)
{
    affine_motion motion = {.angle = draw_within(d, op->warp.degrees)};

    for (int a = 0; a < AXES; a++) {
        const double most = op->warp.translate[a] * d->size[a];

        motion.translate[a] = rint(draw_within(d, (interval){-most, most}));
    }
    motion.scale = draw_within(d, op->warp.scale);
    for (int a = 0; a < AXES; a++)
        motion.shear[a] = draw_within(d, op->warp.shear[a]);
    return rfi_step_add_affine(d, &op->warp.settings, &motion);
}

const operation_type rfi_warp_operations[] = {
    {"RandomRotation",
     {"degrees", "interpolation", "expand", "center", "fill"},
     1,
     MOVES_PIXELS,
     read_rotation,
     draw_rotation},
    {"RandomAffine",
     {"degrees", "translate", "scale", "shear", "interpolation", "fill", "center"},
     1,
     MOVES_PIXELS,
     read_affine,
     draw_affine},
    {0},
};

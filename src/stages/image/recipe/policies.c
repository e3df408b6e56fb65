/* RandAugment and TrivialAugmentWide, which pick among the same 14 changes at strengths of their own. */
#include <math.h>

#include "stages/image/recipe/arguments.h"

#define DEGREES_PER_RADIAN (180 / M_PI)

enum { MOST_PICKS = 64, MOST_BINS = 65536 };

typedef enum {
    IDENTITY,
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    BRIGHTNESS,
    COLOR,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTOCONTRAST,
    EQUALIZE
} change;

/* What each change comes to in the last bin. */
typedef struct {
    double shear, translate[AXES], rotate, adjust, bits_dropped;
} strengths;

typedef struct {
    change change;
    unsigned bin, bins;
    double sign;
} pick;

/*
 * The bin's entry in torch.linspace(), which works in float32 from the nearer end. Its errors of rounding decide a
 * whole pixel of a translation, or a level of a threshold.
 */
static double spaced(const pick *p, double from, double to)
{
    const float first = (float)from, last = (float)to;
    const double stride = (last - first) / (float)(p->bins - 1);

    if (p->bin < p->bins / 2)
        return (float)(first + stride * p->bin);
    return (float)(last - stride * (p->bins - 1 - p->bin));
}

static double signed_magnitude(const pick *p, double most)
{
    return p->sign * spaced(p, 0, most);
}

static rf_status add_shear(drawing *d, const operation *op, int axis, double slope)
{
    warp_settings about_corner = op->policy.settings;
    affine_motion motion = {.scale = 1};

    about_corner.has_centre = true;
    motion.shear[axis] = atan(slope) * DEGREES_PER_RADIAN;
    return rfi_step_add_affine(d, &about_corner, &motion);
}

static rf_status add_translation(drawing *d, const operation *op, int axis, double distance)
{
    affine_motion motion = {.scale = 1};

    motion.translate[axis] = trunc(distance);
    return rfi_step_add_affine(d, &op->policy.settings, &motion);
}

static rf_status add_posterize(drawing *d, const operation *op, const pick *p, double bits_dropped)
{
    const float dropped = (float)p->bin / (float)((p->bins - 1) / bits_dropped);
    const step s = {.kind = STEP_POSTERIZE, .posterize = {(unsigned)rintf(8 - dropped)}};

    return rfi_step_add_colour(d, op, &s);
}

static rf_status add_solarize(drawing *d, const operation *op, const pick *p)
{
    const float threshold = (float)(255 * spaced(p, 1, 0));
    const step s = {.kind = STEP_SOLARIZE, .solarize = {(unsigned)ceilf(threshold)}};

    return rfi_step_add_colour(d, op, &s);
}

static rf_status add_pick(drawing *d, const operation *op, const pick *p, const strengths *most)
{
    static const step_kind adjustments[] = {
        [BRIGHTNESS] = STEP_BRIGHTNESS,
        [COLOR] = STEP_SATURATION,
        [CONTRAST] = STEP_CONTRAST,
        [SHARPNESS] = STEP_SHARPNESS,
    };
    const int axis = p->change == SHEAR_X || p->change == TRANSLATE_X ? ACROSS : DOWN;

    switch (p->change) {
    case SHEAR_X:
    case SHEAR_Y:
        return add_shear(d, op, axis, signed_magnitude(p, most->shear));
    case TRANSLATE_X:
    case TRANSLATE_Y:
        return add_translation(d, op, axis, signed_magnitude(p, most->translate[axis]));
    case ROTATE:
        return rfi_step_add_rotation(d, &op->policy.settings, signed_magnitude(p, most->rotate));
    case BRIGHTNESS:
    case COLOR:
    case CONTRAST:
    case SHARPNESS:
        return rfi_step_add_adjustment(d, op, adjustments[p->change], 1 + signed_magnitude(p, most->adjust));
    case POSTERIZE:
        return add_posterize(d, op, p, most->bits_dropped);
    case SOLARIZE:
        return add_solarize(d, op, p);
    case AUTOCONTRAST:
        return rfi_step_add_colour(d, op, &(step){.kind = STEP_AUTOCONTRAST});
    case EQUALIZE:
        return rfi_step_add_colour(d, op, &(step){.kind = STEP_EQUALIZE});
    default:
        return RF_OK;
    }
}

static rf_status draw_pick(drawing *d, const operation *op, unsigned bin, const strengths *most)
{
    pick p = {.bin = bin, .bins = op->policy.bins};

    p.change = (change)draw_whole(d, EQUALIZE);
    p.sign = draw_whole(d, 1) ? -1 : 1;
    return add_pick(d, op, &p, most);
}

static rf_status read_policy(operation *op, reading *r)
{
    op->policy.bins = 31;
    op->policy.settings.interpolation = NEAREST;
    r->recipe->moves_at_random = true;
    RETURN_ON_ERROR(rfi_argument_count(r, "num_magnitude_bins", 2, MOST_BINS, &op->policy.bins));
    RETURN_ON_ERROR(rfi_argument_interpolation(r, &op->policy.settings.interpolation));
    RETURN_ON_ERROR(rfi_argument_fill(r, &op->policy.settings.fill));
    if (!rfi_argument(r, "fill")) /* here the default is None, and not 0 */
        op->policy.settings.fill.is_none = true;
    return RF_OK;
}

static rf_status read_rand_augment(operation *op, reading *r)
{
    op->policy.count = 2;
    op->policy.magnitude = 9;
    RETURN_ON_ERROR(read_policy(op, r));
    RETURN_ON_ERROR(rfi_argument_count(r, "num_ops", 0, MOST_PICKS, &op->policy.count));
    RETURN_ON_ERROR(rfi_argument_count(r, "magnitude", 0, op->policy.bins - 1, &op->policy.magnitude));
    if (op->policy.magnitude >= op->policy.bins)
        return rf_error_set(r->error, RF_ERR_ARGUMENT,
                            "give a `magnitude` below `num_magnitude_bins`; it is 9 by default");
    return RF_OK;
}

static rf_status draw_rand_augment(const operation *op, drawing *d)
{
    const double share = 150.0 / 331.0;
    const strengths most = {0.3, {share * d->size[ACROSS], share * d->size[DOWN]}, 30, 0.9, 4};

    for (unsigned i = 0; i < op->policy.count; i++)
        RETURN_ON_ERROR(draw_pick(d, op, op->policy.magnitude, &most));
    return RF_OK;
}

static rf_status draw_trivial_augment(const operation *op, drawing *d)
{
    static const strengths most = {0.99, {32, 32}, 135, 0.99, 6};

    return draw_pick(d, op, draw_whole(d, op->policy.bins - 1), &most);
}

enum { POLICY = MOVES_PIXELS | CHANGES_PIXELS | NEEDS_FULL_RANGE };

const operation_type rfi_policy_operations[] = {
    {"RandAugment",
     {"num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill"},
     0,
     POLICY,
     read_rand_augment,
     draw_rand_augment},
    {"TrivialAugmentWide",
     {"num_magnitude_bins", "interpolation", "fill"},
     0,
     POLICY,
     read_policy,
     draw_trivial_augment},
    {0},
};

/* The sizes and the random choices follow torchvision's transforms, with our own random numbers. */
#include "stages/image/view.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/number.h"

enum { CROP_ATTEMPTS = 10 };

/* A decoder's reduction averages whole blocks. While the filter still spans this many, the difference is slight. */
#define LEAST_STEP_AFTER_REDUCTION 2.0

typedef struct {
    uint64_t key, drawn;
} dice;

/* From `least` up to `most`. Here and below a product is its own statement, so that no compiler fuses it. */
static double draw_between(dice *d, double least, double most)
{
    const double way = (double)(hash_pair(d->key, d->drawn++) >> 11) * 0x1p-53 * (most - least);

    return least + way;
}

/* From 0 to `most`, both included. */
static double draw_whole(dice *d, double most)
{
    return (double)(hash_pair(d->key, d->drawn++) % ((uint64_t)most + 1));
}

/* The pixels from `begin` on, scaled to `count`, as if there were no others. */
static view_axis cut_out(double begin, double length, uint32_t count)
{
    return (view_axis){begin, length / count, count, (uint32_t)begin, (uint32_t)(begin + length)};
}

static bool draw_box(const recipe *r, const double *size, dice *d, double *box)
{
    for (int attempt = 0; attempt < CROP_ATTEMPTS; attempt++) {
        const double area = size[ACROSS] * size[DOWN] * draw_between(d, r->scale[0], r->scale[1]);
        const double ratio = exp(draw_between(d, log(r->ratio[0]), log(r->ratio[1])));

        box[ACROSS] = round(sqrt(area * ratio));
        box[DOWN] = round(sqrt(area / ratio));
        if (box[ACROSS] >= 1 && box[ACROSS] <= size[ACROSS] && box[DOWN] >= 1 && box[DOWN] <= size[DOWN])
            return true;
    }
    return false;
}

static void crop_then_resize(view *v, const recipe *r, const double *size, dice *d)
{
    double box[AXES];
    const bool drawn = draw_box(r, size, d, box);

    if (!drawn) { /* the middle, and as much of it as `ratio` allows */
        box[ACROSS] = fmin(size[ACROSS], fmax(round(size[DOWN] * r->ratio[1]), 1));
        box[DOWN] = fmin(size[DOWN], fmax(round(size[ACROSS] / r->ratio[0]), 1));
    }
    for (int a = 0; a < AXES; a++)
        v->axes[a] =
            cut_out(drawn ? draw_whole(d, size[a] - box[a]) : floor((size[a] - box[a]) / 2), box[a], r->size[a]);
}

/* Keeps the proportions while the side on axis `a` becomes `length`. */
static void scale_side(double *size, int a, double length)
{
    size[!a] = floor(length * size[!a] / size[a]);
    size[a] = length;
}

static void resized_size(const recipe *r, const double *size, double *resized)
{
    const uint32_t *fixed = r->crop == CROP_NONE ? recipe_fixed_size(r) : r->resized;

    for (int a = 0; a < AXES; a++)
        resized[a] = fixed[a] ? fixed[a] : size[a];
    if (r->shorter_side)
        scale_side(resized, size[DOWN] < size[ACROSS] ? DOWN : ACROSS, r->shorter_side);
    if (resized[ACROSS] < r->size[ACROSS] || resized[DOWN] < r->size[DOWN]) {
        const int tighter = r->size[DOWN] * resized[ACROSS] > r->size[ACROSS] * resized[DOWN] ? DOWN : ACROSS;
        scale_side(resized, tighter, r->size[tighter]);
    }
}

static rf_status check_pixels(const recipe *r, const double *size, const char *verb, rf_error *error)
{
    if (size[ACROSS] * size[DOWN] <= (double)r->max_pixels)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the picture %s %.0f x %.0f pixels; raise the option `max_pixels` from %" PRIu64, verb,
                        size[ACROSS], size[DOWN], r->max_pixels);
}

/* The resized image is never made: only the pixels of the crop are worked out. */
static rf_status resize_then_crop(view *v, const recipe *r, const double *size, dice *d, rf_error *error)
{
    double resized[AXES];

    resized_size(r, size, resized);
    if (r->crop == CROP_NONE && check_pixels(r, resized, "would be resized to", error) != RF_OK)
        return RF_ERR_SAMPLE;
    for (int a = 0; a < AXES; a++) {
        const uint32_t count = r->crop == CROP_NONE ? (uint32_t)resized[a] : r->size[a];
        const double spare = resized[a] - count, step = size[a] / resized[a];
        const double begin = r->crop == CROP_RANDOM ? draw_whole(d, spare) : rint(spare / 2); /* as Python rounds */

        v->axes[a] = (view_axis){begin * step, step, count, 0, (uint32_t)size[a]};
    }
    return RF_OK;
}

static void reverse_output(view_axis *a)
{
    const double length = a->step * a->count;

    a->origin += length;
    a->step = -a->step;
}

static void reverse_input(view_axis *a, uint32_t length)
{
    *a = (view_axis){length - a->origin, -a->step, a->count, length - a->high, length - a->low};
}

static unsigned choose_reduction(const view *v, const image_header *header)
{
    const double step = fmin(fabs(v->axes[ACROSS].step), fabs(v->axes[DOWN].step)) / (header->coarse_colour ? 2 : 1);
    unsigned reduction = header->most_reduction;

    while (reduction > 1 && step / reduction < LEAST_STEP_AFTER_REDUCTION)
        reduction /= 2;
    return reduction;
}

/* Goes over to reduced pixels, counted from the first that has any weight, and gives the range of those. */
static void narrow(view_axis *a, unsigned reduction, uint32_t *low, uint32_t *high)
{
    *a = (view_axis){a->origin / reduction, a->step / reduction, a->count, a->low / reduction,
                     (uint32_t)divide_up(a->high, reduction)};

    const double first = axis_centre(a, 0), last = axis_centre(a, a->count - 1);
    *low = axis_first(a, fmin(first, last));
    *high = axis_end(a, fmax(first, last));
    *a = (view_axis){a->origin - *low, a->step, a->count, 0, *high - *low};
}

rf_status rfi_view_choose(view *v, const recipe *r, const image_header *header, uint64_t key, rf_error *error)
{
    /* For each orientation, whether the upright image's axes run against the stored ones that they lie along. */
    static const bool reversed[9][AXES] = {
        [2] = {true, false}, [3] = {true, true}, [4] = {false, true},
        [6] = {true, false}, [7] = {true, true}, [8] = {false, true},
    };
    const unsigned orientation = r->exif ? header->orientation : 1;
    const bool transposed = orientation >= 5;
    const double size[AXES] = {header->size[ACROSS ^ transposed], header->size[DOWN ^ transposed]};
    dice d = {.key = key};
    const bool flipped = draw_whole(&d, 1) == 1 && r->flip; /* always drawn, so that `flip` does not move the crop */

    if (check_pixels(r, size, "has", error) != RF_OK)
        return RF_ERR_SAMPLE;
    if (r->crop == CROP_RANDOM_RESIZED)
        crop_then_resize(v, r, size, &d);
    else if (resize_then_crop(v, r, size, &d, error) != RF_OK)
        return RF_ERR_SAMPLE;
    if (flipped)
        reverse_output(&v->axes[ACROSS]);
    v->transposed = transposed;
    v->region.reduction = r->full_decode ? 1 : choose_reduction(v, header);
    for (int a = 0; a < AXES; a++) {
        if (reversed[orientation][a])
            reverse_input(&v->axes[a], (uint32_t)size[a]);
        narrow(&v->axes[a], v->region.reduction, &v->region.low[a ^ transposed], &v->region.high[a ^ transposed]);
    }
    return RF_OK;
}

/* Which part of an image the output shows. Resizing, cropping, flipping and turning all come down to one view. */
#ifndef RF_STAGES_IMAGE_VIEW_H
#define RF_STAGES_IMAGE_VIEW_H

#include <math.h>

#include "stages/image/steps.h"

/* Output pixel i covers the input from origin + i * step to the next such place. Input pixel k covers k to k + 1. */
typedef struct {
    double origin, step; /* a negative step mirrors */
    uint32_t count;
    uint32_t low, high; /* only the input pixels from `low` up to `high` have any weight */
} view_axis;

/* The axes are the output's. Once it is placed, they count in the pixels of `region`. */
typedef struct {
    view_axis axes[AXES];
    bool bicubic, antialias;
    size_t steps;    /* how many it stands for */
    bool transposed; /* the output's rows run down the stored image */
    region region;   /* what must be decoded: no more than the axes use */
} view;

/* The view of an upright image of `size` that does as many of the first steps as one can: crops, flips and a resize. */
view rfi_view_of_steps(const uint32_t *size, const step *steps, size_t count);

/* How far the decoder may reduce the image with no visible change to the view. */
unsigned rfi_view_reduction(const view *v, const image_header *header);

/* Goes over from the upright image of `size` to the one that is stored in an EXIF orientation, and then reduced. */
void rfi_view_place(view *v, const uint32_t *size, unsigned orientation, unsigned reduction);

/* The step that turns a stored image upright, for what has no view. `size` is the upright one. */
step rfi_upright_step(const uint32_t *size, unsigned orientation);

static inline bool orientation_transposes(unsigned orientation)
{
    return orientation >= 5;
}

static inline double axis_centre(const view_axis *a, size_t i)
{
    return a->origin + ((double)i + 0.5) * a->step;
}

/* At a step of one the output's pixels are the input's own. */
static inline bool axis_is_plain(const view_axis *a)
{
    return fabs(a->step) == 1 && a->origin == floor(a->origin);
}

/* How far from an output pixel's centre an input pixel's centre counts. It widens with the step, so nothing aliases. */
static inline double view_reach(const view *v, const view_axis *a)
{
    const double width = v->antialias && fabs(a->step) > 1 ? fabs(a->step) : 1;

    return v->bicubic ? 2 * width : width;
}

/* The input pixels that have weight around `centre` are those from axis_first() up to axis_end(). */
static inline uint32_t axis_first(const view_axis *a, double centre, double reach)
{
    const double edge = centre - reach;

    return edge <= a->low ? a->low : (uint32_t)(edge + 0.5);
}

static inline uint32_t axis_end(const view_axis *a, double centre, double reach)
{
    const double edge = centre + reach;

    return edge >= a->high ? a->high : a->high - (uint32_t)(a->high - edge + 0.5);
}

#endif

/* Which part of an image the output shows. Resizing, cropping, flipping and turning all come down to one view. */
#ifndef RF_STAGES_IMAGE_VIEW_H
#define RF_STAGES_IMAGE_VIEW_H

#include "stages/image/keywords.h"

/* Output pixel i covers the input from origin + i * step to the next such place. Input pixel k covers k to k + 1. */
typedef struct {
    double origin, step; /* a negative step mirrors */
    uint32_t count;
    uint32_t low, high; /* only the input pixels from `low` up to `high` have any weight */
} view_axis;

/* The axes are the output's, and count in the pixels of `region`. */
typedef struct {
    view_axis axes[AXES];
    bool transposed; /* the output's rows run down the stored image */
    region region;   /* what must be decoded: no more than the axes use */
} view;

/* A pure function. `key` stands for the sample's random numbers. An image over the limit is RF_ERR_SAMPLE. */
rf_status rfi_view_choose(view *v, const recipe *r, const image_header *header, uint64_t key, rf_error *error);

/* Where output pixel i has its centre, and how far from there an input pixel's centre counts. */
static inline double axis_centre(const view_axis *a, size_t i)
{
    return a->origin + ((double)i + 0.5) * a->step;
}

static inline double axis_reach(const view_axis *a)
{
    return a->step > 1 ? a->step : a->step < -1 ? -a->step : 1;
}

/* The input pixels that have weight around `centre` are those from axis_first() up to axis_end(). */
static inline uint32_t axis_first(const view_axis *a, double centre)
{
    const double edge = centre - axis_reach(a);

    return edge <= a->low ? a->low : (uint32_t)(edge + 0.5);
}

static inline uint32_t axis_end(const view_axis *a, double centre)
{
    const double edge = centre + axis_reach(a);

    return edge >= a->high ? a->high : a->high - (uint32_t)(a->high - edge + 0.5);
}

#endif

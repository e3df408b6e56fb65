/* One sample's steps in each view. Its images and masks share them, or at least the random numbers, to stay aligned. */
#ifndef RF_STAGES_IMAGE_DRAWN_H
#define RF_STAGES_IMAGE_DRAWN_H

#include "stages/image/augment.h"
#include "stages/image/view.h"

typedef struct {
    uint64_t key; /* stands for its random numbers */
    bytes steps;
    view view;
    box_list boxes;
} drawn_view;

typedef struct {
    const augment_plan *plan;
    drawn_view *views;   /* as many as the plan has */
    uint32_t size[AXES]; /* for which they are drawn. Zero it to begin a sample */
} drawn_sample;

/* Draws the steps for an upright image, unless they are for that size. One that cannot stay aligned is RF_ERR_SAMPLE.
 */
rf_status rfi_drawn_for_size(drawn_sample *d, const uint32_t *size, uint64_t max_pixels, rf_error *error);

/* Sets each `view`, and returns one region that has all that they show, reduced as far as all of them allow. */
region rfi_drawn_place(drawn_sample *d, const image_header *header, unsigned orientation, bool full_decode);

static inline const step *steps_of(const drawn_view *v)
{
    return (const step *)v->steps.data;
}

static inline size_t step_count(const drawn_view *v)
{
    return v->steps.size / sizeof(step);
}

static inline const uint32_t *final_size(const drawn_sample *d, const drawn_view *v)
{
    return step_count(v) ? steps_of(v)[step_count(v) - 1].size : d->size;
}

#endif

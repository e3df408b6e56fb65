/* From decoded pixels to a view of them in the batch: one pass, in which each row is finished while it is in cache. */
#ifndef RF_STAGES_IMAGE_RESAMPLE_H
#define RF_STAGES_IMAGE_RESAMPLE_H

#include "stages/image/kernels.h"
#include "stages/image/view.h"

/* It keeps its memory from one image to the next. */
typedef struct {
    const kernels *kernels;
    pixel_form form;
    scaling scalings[3]; /* for each plane */
    bytes filters[AXES], rows, turned;
} resampler;

void rfi_resampler_init(resampler *r, const pixel_form *form, const kernels *k);

/* Also readies it for further use. */
void rfi_resampler_free(resampler *r);

/* `from` holds the view's region. It fails only for want of memory. */
rf_status rfi_resample(resampler *r, raster from, const view *v, void *to, rf_error *error);

#endif

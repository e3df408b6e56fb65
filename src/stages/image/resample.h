/* From decoded pixels to a view of them: one pass, in which each row is finished while it is in the cache. */
#ifndef RF_STAGES_IMAGE_RESAMPLE_H
#define RF_STAGES_IMAGE_RESAMPLE_H

#include "stages/image/output.h"
#include "stages/image/view.h"

/* It keeps its memory from one image to the next, and all zero is empty. */
typedef struct {
    bytes filters[AXES], heights, rows, between, turned;
} resampler;

/* Also readies it for further use. */
void rfi_resampler_free(resampler *r);

/* `from` holds the view's region. It fails only for want of memory. */
rf_status rfi_resample(resampler *r, raster from, const view *v, const output *out, const kernels *k, rf_error *error);

#endif

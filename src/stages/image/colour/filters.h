/* The colour steps that look at a pixel's neighbours. They fail only for want of memory. */
#ifndef RF_STAGES_IMAGE_COLOUR_FILTERS_H
#define RF_STAGES_IMAGE_COLOUR_FILTERS_H

#include "stages/image/canvas.h"
#include "stages/image/colour/kernels.h"

/* The outermost pixels stay as they are. */
rf_status rfi_sharpen(canvas *image, blend b, const colour_kernels *kernels, rf_error *error);

/* The image is reflected at its edges, so half of the kernel must be less than its side. */
rf_status rfi_gaussian_blur(canvas *image, const uint32_t *kernel_size, double sigma, const colour_kernels *kernels,
                            rf_error *error);

#endif

/* The step that covers a rectangle with a colour or with noise. */
#ifndef RF_STAGES_IMAGE_ERASE_H
#define RF_STAGES_IMAGE_ERASE_H

#include "stages/image/output.h"

/*
 * In floats it is exact, also between levels and beyond them. `quantiles` is kept from one call to the next. It fails
 * only for want of memory.
 */
rf_status rfi_erase(const output *image, const step *s, bytes *quantiles, rf_error *error);

#endif

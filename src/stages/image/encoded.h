/* The value of a field of encoded images, with what it takes to decode it. */
#ifndef RF_STAGES_IMAGE_ENCODED_H
#define RF_STAGES_IMAGE_ENCODED_H

#include "stages/image/augment.h"

typedef struct {
    const unsigned char *data;
    size_t size;
    const char *place; /* for errors; with no NUL, and perhaps empty */
    size_t place_size;
    decode_settings settings;
} encoded_image;

/* For a field of pixels it has only the place and the settings. */
encoded_image rfi_encoded_read(const augment_plan *plan, const rf_sample *in, size_t field);

/* Writes all of it as one value, for a later stage to read. */
rf_status rfi_encoded_hand_on(const encoded_image *image, rf_sample *out, size_t field);

#endif

/* From levels to the values in a batch, in its dtype and layout. */
#ifndef RF_STAGES_IMAGE_OUTPUT_H
#define RF_STAGES_IMAGE_OUTPUT_H

#include "stages/image/canvas.h"
#include "stages/image/kernels.h"
#include "stages/image/recipe/recipe.h"

/* How pixels are delivered. For uint8 only the first three members count. */
typedef struct {
    rf_dtype dtype;
    unsigned channels;
    bool channels_first;                 /* always so with one channel, where it makes no difference */
    scaling scalings[MOST_CHANNELS];     /* for each plane */
    uint16_t halves[MOST_CHANNELS][256]; /* what each level of a channel becomes in a float of 16 bits */
} pixel_form;

/* False if some level would be too large for the dtype. */
bool rfi_form_init(pixel_form *form, const value_scale *scale, unsigned channels, bool channels_first);

/* That of a canvas. */
const pixel_form *rfi_form_of_planes(size_t channels);

/* The value that stands for a level, which need be neither whole nor in range. */
static inline float form_value(const pixel_form *form, unsigned channel, float level)
{
    const scaling *s = &form->scalings[form->channels_first ? channel : 0];

    return (level - s->offset[channel]) * s->factor[channel];
}

/* Where one image goes. Nothing may be written past its end. */
typedef struct {
    const pixel_form *form;
    void *data;
    uint32_t size[AXES];
} output;

/* Writes a run of a raster's pixels, from the image's pixel number `at` on. */
void rfi_output_pixels(const output *out, size_t at, const unsigned char *pixels, size_t count, const kernels *k);

/* Writes a whole image. */
void rfi_output_planes(const output *out, const planes *from, const kernels *k);

#endif

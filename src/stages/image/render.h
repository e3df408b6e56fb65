/* Takes one image through its steps and into the batch. */
#ifndef RF_STAGES_IMAGE_RENDER_H
#define RF_STAGES_IMAGE_RENDER_H

#include "stages/image/resample.h"

/* It keeps its memory from one image to the next. Set `cpu`, and leave the rest zero. */
typedef struct {
    cpu_level cpu;
    resampler resampler;
    canvas canvas;
    bytes pixels, quantiles;
} renderer;

/* An image of 1 or 3 channels that needs no decoding. */
typedef struct {
    const unsigned char *data;
    uint32_t size[AXES];
    unsigned channels;
    bool channels_first;
} pixel_array;

/* Gives a region of an array the form that the decoders give. */
rf_status rfi_raster_of_array(raster *to, bytes *memory, const pixel_array *from, const region *part, cpu_level cpu,
                              rf_error *error);

typedef struct {
    raster pixels; /* of the view's region */
    unsigned channels;
    const view *view; /* of the first steps */
    const step *steps;
    size_t step_count;
} render_job;

/* It fails only for want of memory. */
rf_status rfi_render(renderer *r, const render_job *job, const output *out, rf_error *error);

/* Also readies it for further use. */
void rfi_renderer_free(renderer *r);

#endif

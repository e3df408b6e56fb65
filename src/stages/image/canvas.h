/* An image or a mask between two steps, as one plane for each channel. It keeps its memory from sample to sample. */
#ifndef RF_STAGES_IMAGE_CANVAS_H
#define RF_STAGES_IMAGE_CANVAS_H

#include "stages/image/decode.h"

/* Rows and planes follow one another with no gap. A canvas has ROW_SLACK bytes to spare before and after them. */
typedef struct {
    unsigned char *data;
    uint32_t size[AXES];
    size_t count;        /* 1 or 3 for an image */
    size_t element_size; /* 1 for an image; up to 8 for a mask */
} planes;

/* All zero is empty. */
typedef struct canvas {
    planes now;
    bytes memory[2]; /* `now` is in the first */
    bytes scratch;   /* for any step to use as it likes */
} canvas;

static inline size_t plane_size(const planes *p)
{
    return (size_t)p->size[ACROSS] * p->size[DOWN] * p->element_size;
}

static inline unsigned char *plane_at(const planes *p, size_t index)
{
    return p->data + index * plane_size(p);
}

/*
 * Makes `now` new planes, with nothing in them yet. The old ones stay readable until the next call, so a step that
 * cannot work in place keeps a copy of `now`, calls this, and writes from the one to the other.
 */
rf_status rfi_canvas_renew(canvas *c, const uint32_t *size, size_t count, size_t element_size, rf_error *error);

size_t rfi_canvas_capacity(const canvas *c);

/* Also readies it for further use. */
void rfi_canvas_free(canvas *c);

#endif

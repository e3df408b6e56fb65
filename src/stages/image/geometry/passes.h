/* The two ways in which pixels are moved, which images and masks share. Each reads its input once. */
#ifndef RF_STAGES_IMAGE_GEOMETRY_PASSES_H
#define RF_STAGES_IMAGE_GEOMETRY_PASSES_H

#include "stages/image/geometry/geometry.h"

#define INLINE inline __attribute__((always_inline))

/* The element that stands for what is outside the input. */
typedef struct {
    unsigned char bytes[8];
    bool by_plane; /* it is an image's: plane k has the one byte k */
} fill_element;

static inline const unsigned char *fill_of_plane(const fill_element *fill, size_t plane)
{
    return fill->by_plane ? &fill->bytes[plane] : fill->bytes;
}

/* The steps that one pass takes: a warp, or a run in which a column comes from a column and a row from a row. */
typedef struct {
    const step *steps;
    size_t count;
    const fill_value *fill; /* NULL if no step has any use for one */
    bool warps;
} pass;

/* The longest pass at the start of `steps`, whose first moves pixels. It reaches over steps that move none. */
pass rfi_pass_next(const step *steps, size_t count);

/* Whether a warp only moves the image by whole pixels. Output pixel i is then input pixel i + shift[axis]. */
bool rfi_warp_is_shift(const step *warp, int64_t *shift);

/*
 * These make the canvas's planes anew. `from` may be a copy of its `now`, or lie elsewhere with no slack around it.
 * Only images may be warped other than by the nearest pixel.
 */
rf_status rfi_remap(const planes *from, canvas *to, const pass *p, const fill_element *fill, cpu_level cpu,
                    rf_error *error);
rf_status rfi_warp(const planes *from, canvas *to, const step *warp, const fill_element *fill, cpu_level cpu,
                   rf_error *error);

/* Straight after rfi_remap(), puts another fill where that put one. The elements may have been converted since. */
void rfi_remap_refill(const canvas *c, const fill_element *fill);

#endif

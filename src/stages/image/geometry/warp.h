/* What the portable warp and the one in AVX2 share. They give the same bytes. */
#ifndef RF_STAGES_IMAGE_GEOMETRY_WARP_H
#define RF_STAGES_IMAGE_GEOMETRY_WARP_H

#include "stages/image/geometry/passes.h"

enum { FRACTION_BITS = 7, ONE = 1 << FRACTION_BITS }; /* of a place between pixels, and so of a weight */
enum { BORDER = 3 };                                  /* as far outside the input as a bicubic tap can fall */
enum { WARP_BLOCK = 8 };                              /* the pixels that AVX2 makes at once */

/*
 * Where output pixel (x, y) lies on one axis of the input, whose pixel k is at k:
 *
 *     (by_column[x] + by_row[y] + offset + 1) * half_side - 0.5, and no further out than -1 or `side`
 *
 * These are torchvision's sums in its order. Plain settings, such as a right angle or a scale of a half, put every
 * place midway between two pixels, and then the rounding of floats decides which is the nearest.
 */
typedef struct {
    float *by_column, *by_row;
    float offset, half_side, side;
} warp_axis;

typedef struct {
    planes from, to;
    warp_axis axes[AXES];
    interpolation interpolation;
    const fill_element *fill;
    bool fades; /* see blend_bilinear() */

    /* The input with a pixel's channels together, and then ONE, so that one load brings several taps. */
    unsigned char *bordered;
    size_t stride; /* in pixels */
} warping;

static inline unsigned char *bordered_at(const warping *w, size_t x, size_t y)
{
    return w->bordered + (y * w->stride + x) * PIXEL_SIZE;
}

/* A grey image's one plane stands for all three. */
static inline unsigned char *channel_row(const planes *p, size_t channel, size_t y)
{
    return plane_at(p, channel < p->count ? channel : 0) + y * p->size[ACROSS];
}

/* These need rows of at least WARP_BLOCK pixels. */
void rfi_warp_interleave_avx2(const warping *w);
void rfi_warp_avx2(const warping *w);

#endif

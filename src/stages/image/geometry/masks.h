/* Masks and depth maps, whose values move with the image's pixels and are never blended. */
#ifndef RF_STAGES_IMAGE_GEOMETRY_MASKS_H
#define RF_STAGES_IMAGE_GEOMETRY_MASKS_H

#include "stages/image/geometry/geometry.h"

/* A mask's height and width are its last two dimensions, unless the last is a channel of one. */
typedef struct {
    rf_field in, out;
} mask_type;

/*
 * Checks that a field can be a mask, and works out what comes of it. `size` is that of the images, with 0 for a side
 * that varies. `dtype` is the one asked for, or 0 for an array's own and int64 for an encoded mask.
 */
rf_status rfi_mask_declare(mask_type *type, const rf_field *in, const uint32_t *size, rf_dtype dtype, rf_error *error);

/* Checks that the output's dtype can hold a fill, so that a recipe fails before any sample does. */
rf_status rfi_mask_check_fill(const mask_type *type, double fill, rf_error *error);

/* One sample's mask as it came. Several views may be made of it. */
typedef struct {
    planes values;
    rf_dtype dtype;
} mask;

/* The value of an array field, which is not copied. */
mask rfi_mask_of_array(const mask_type *type, const void *data, const int64_t *shape);

/* The shape that it has after steps that end at `size`. */
void rfi_mask_shape(const mask_type *type, const mask *m, const uint32_t *size, int64_t *shape);

/*
 * Takes a sample's steps, of every kind, and writes the result to `to`, which has no slack. A value or a fill that the
 * output's dtype cannot hold is RF_ERR_SAMPLE.
 */
rf_status rfi_mask_render(const mask_type *type, const mask *m, const step *steps, size_t count, canvas *work, void *to,
                          rf_error *error);

#endif

/* A list of operations under torchvision's names, read once and then drawn for each sample. */
#ifndef RF_STAGES_IMAGE_RECIPE_RECIPE_H
#define RF_STAGES_IMAGE_RECIPE_RECIPE_H

#include <cJSON.h>

#include "stages/image/steps.h"

enum { LONGEST_SIDE = 65535 }; /* that a setting may ask for */

/* What is known of the images before any is seen. */
typedef struct {
    uint32_t size[AXES]; /* 0 for a side that varies */
    unsigned channels;   /* 1 or 3 */
} image_shape;

/*
 * Every step works on levels from 0 to 255. ToDtype and Normalize, wherever they stand, only say how a level is
 * delivered: as (level - offset) / divisor.
 */
typedef struct {
    rf_dtype dtype; /* uint8, for which the other two are 0 and 1; float16, bfloat16 or float32 */
    double offset[MOST_CHANNELS], divisor[MOST_CHANNELS];
} value_scale;

typedef struct operation operation;

typedef struct {
    operation *operations;
    image_shape output;
    value_scale scale;
    bool moves_pixels;
    bool moves_at_random;      /* some operation that does so depends on chance */
    bool has_colour_fill;      /* some fill differs between channels, and does not say what masks get */
    rf_dtype mask_dtype;       /* that ToDtype asks for, or 0 */
    double mask_fills[2];      /* the least and the greatest that masks may get; 0 counts as one */
    padding_mode padding_mode; /* one that is used and is not PAD_CONSTANT, if there is any */

    /* The first of the operations at the list's end that work on a batch, or NULL. It points into what was read. */
    const cJSON *batch_operations;
} recipe;

/* `list` may be NULL for none. A message names the operation and its place in the list. Free `r` even if this fails. */
rf_status rfi_recipe_read(recipe *r, const cJSON *list, const image_shape *input, rf_error *error);

void rfi_recipe_free(recipe *r);

/*
 * Makes `steps` the array of steps for an image of `size`, leaving out those that would change nothing. It is a pure
 * function, and `key` stands for the sample's random numbers. An image that an operation cannot take, or that would
 * have more than `max_pixels` at any point, is RF_ERR_SAMPLE.
 */
rf_status rfi_recipe_draw(const recipe *r, const uint32_t *size, uint64_t key, uint64_t max_pixels, bytes *steps,
                          rf_error *error);

#endif

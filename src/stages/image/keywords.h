/* What the options ask to be done to each image. */
#ifndef RF_STAGES_IMAGE_KEYWORDS_H
#define RF_STAGES_IMAGE_KEYWORDS_H

#include "loaders/options.h"
#include "stages/image/decode.h"

typedef enum { CROP_NONE, CROP_CENTER, CROP_RANDOM, CROP_RANDOM_RESIZED } crop_kind;

/* How pixels are delivered. */
typedef struct {
    unsigned channels; /* 3, or 1 for grey */
    bool floats, channels_first;
    double mean[3], std[3];
} pixel_form;

/* A size that was not given is 0. */
typedef struct {
    uint32_t shorter_side;  /* `resize` with one number */
    uint32_t resized[AXES]; /* and with two */
    uint32_t size[AXES];
    crop_kind crop;
    double scale[2], ratio[2];
    bool flip, exif, full_decode;
    uint64_t max_pixels;
    pixel_form form;
} recipe;

extern const option rfi_recipe_options[];

rf_status rfi_keywords_read(recipe *r, const cJSON *options, rf_error *error);

/* The name of an option that was given and means something only for decoded images, or NULL. */
const char *rfi_recipe_first_given(const cJSON *options);

/* The value of `decode`, or NULL. */
const cJSON *rfi_recipe_decode(const cJSON *options);

/* The size of every image that the recipe makes, or zeros if they vary. */
static inline const uint32_t *recipe_fixed_size(const recipe *r)
{
    return r->size[ACROSS] ? r->size : r->resized;
}

#endif

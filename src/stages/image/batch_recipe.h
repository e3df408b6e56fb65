/* The operations of a recipe that work on a batch: read once, and then drawn for each batch. */
#ifndef RF_STAGES_IMAGE_BATCH_RECIPE_H
#define RF_STAGES_IMAGE_BATCH_RECIPE_H

#include <cJSON.h>

#include <ringfeed.h>

#include "base/bytes.h"

typedef struct batch_operation batch_operation;

typedef struct {
    batch_operation *operations;
    size_t class_count; /* 0 if no operation gives it */
    bool has_mixup, has_cutmix;
} batch_recipe;

/* One MixUp or CutMix, with no chance left in it. */
typedef struct {
    bool cuts;
    double weight;                   /* of a row's own image and label, beside those of the row before it */
    size_t top, left, height, width; /* of the box that a CutMix takes from that row */
} batch_step;

/* Reads `first` and the operations after it. Free `r` even if this fails. */
rf_status rfi_batch_recipe_read(batch_recipe *r, const cJSON *first, rf_error *error);

void rfi_batch_recipe_free(batch_recipe *r);

/* Makes `steps` the array of steps for a batch. `key` stands for its random numbers. False if memory runs out. */
bool rfi_batch_recipe_draw(const batch_recipe *r, size_t height, size_t width, uint64_t key, bytes *steps);

#endif

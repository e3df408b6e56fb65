/* MixUp and CutMix, which blend each image of a batch with its neighbour, and the labels alike. */
#ifndef RF_STAGES_IMAGE_BATCH_MIX_H
#define RF_STAGES_IMAGE_BATCH_MIX_H

#include <cJSON.h>

#include <ringfeed.h>

typedef struct {
    const cJSON *operations; /* the first, and `next` leads to the others. Some may be RandomApply or RandomChoice */
    const size_t *images;    /* the numbers of the fields to blend */
    size_t image_count;
    bool channels_first;
    const char *labels; /* the field that the user named, or NULL */
} batch_mix_request;

/* Returns a new source. */
rf_source *rfi_batch_mix(rf_source *source, const batch_mix_request *request, rf_error *error);

#endif

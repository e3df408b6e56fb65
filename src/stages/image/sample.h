/* Carries out a plan on one sample at a time. */
#ifndef RF_STAGES_IMAGE_SAMPLE_H
#define RF_STAGES_IMAGE_SAMPLE_H

#include "stages/image/augment.h"

typedef struct augmenter augmenter;

/* NULL if memory runs out. */
augmenter *rfi_augmenter_new(const augment_plan *plan, const rf_worker *worker);
void rfi_augmenter_free(augmenter *a);

/* As a transform's callback. */
rf_status rfi_augmenter_run(void *context, const rf_sample *in, rf_sample *out);

#endif

/* Draws steps from the caller's sampler. Every rank draws the whole order, and keeps its own share. */
#ifndef RF_CONSUMER_SAMPLER_H
#define RF_CONSUMER_SAMPLER_H

#include "base/bytes.h"
#include "batch/sample.h"
#include "plan/ranks.h"

typedef struct {
    uint64_t position; /* the draws so far in this epoch: indices, or batches of them */
    uint64_t samples;  /* the indices among them, which key the random streams */
    bool ended;
    uint64_t dropped; /* this rank's samples in a last step that was left out */
    bytes indices;    /* this rank's, in the step drawn last */
    placing placing;
} sampler;

void rfi_sampler_rewind(sampler *s);

/* Draws and forgets, up to a position. A sampler may keep state of its own, so it cannot be asked to jump. */
rf_status rfi_sampler_advance(sampler *s, const rf_options *options, uint64_t epoch, uint64_t position,
                              rf_error *error);

/* Draws the next step. Its span is 0 at the end of the epoch. */
rf_status rfi_sampler_step(sampler *s, const rf_options *options, uint64_t epoch, rank_step *drawn, rf_error *error);

#endif

/*
 * What a loader should deliver, worked out the slow way: whole epochs in arrays, with no workers, cursors or buffers.
 * It shares only the keyed permutation and the hash with the library, and golden vectors pin both.
 */
#ifndef RF_TESTS_MODEL_H
#define RF_TESTS_MODEL_H

#include "support/fixture.h"

typedef struct {
    trace trace;
    uint64_t loads, skipped, dropped, padded, unfinished;
    uint64_t steps;       /* of a stream whose epochs have a set number; else RF_UNKNOWN */
    uint64_t skipped_ids; /* the sum of model_mark() over them */
} forecast;

/*
 * One rank's run from `options.epoch` up to `options.epochs`, skipping bad samples. A map-style one begins at
 * `position`. No default is filled in: give batch_size, world_size, epochs, and for a stream shards and shuffle_window.
 */
forecast model_run(numbers data, rf_options options, uint64_t position);

/* Sums of these are equal only for equal sets of ids. */
uint64_t model_mark(uint64_t id);

#endif

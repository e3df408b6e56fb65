/*
 * What a loader should deliver, worked out the slow way: whole epochs in arrays, with no workers, cursors or buffers.
 * It shares with the library the keyed permutation, the hash and which parts a shard reads. Golden vectors pin those,
 * and the tests of the deal show that each part is read once.
 */
#ifndef RF_TESTS_MODEL_H
#define RF_TESTS_MODEL_H

#include "support/fixture.h"

typedef struct {
    trace trace;
    uint64_t loads, skipped, dropped, padded;
    uint64_t unfinished; /* at least: a shard that has nothing left may not have been found to end */
    bool continues, shares_parts;
    bool refused;         /* an epoch would be mostly padding */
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

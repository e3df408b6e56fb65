/* What a trial in C reports, in the same JSON as trial.py. */
#ifndef PEERS_OUTCOME_H
#define PEERS_OUTCOME_H

#include <stdint.h>

/*
 * Calls `advance` for `warm_up` seconds and then for `seconds` more, and prints the samples, CPU time and memory of the
 * second stretch. `advance` returns the samples so far. `first_batch_seconds` may be NaN.
 */
void outcome_measure(uint64_t (*advance)(void *context), void *context, double warm_up, double seconds,
                     double first_batch_seconds);

#endif

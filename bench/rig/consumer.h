/* The training loop's side of a loader, where any error ends the program. */
#ifndef LOADERBENCH_CONSUMER_H
#define LOADERBENCH_CONSUMER_H

#include <ringfeed.h>

#include "synthetic.h"

/* Both fill in options.size. */
rf_loader *open_loader(rf_source *source, rf_options options);
rf_loader *open_synthetic_loader(synthetic *recipe, rf_options options);

/* NULL at the end of an epoch. */
rf_batch *next_batch(rf_loader *loader);

/* Goes on into the next epoch, and fails if that is empty. */
rf_batch *next_batch_of_any_epoch(rf_loader *loader);

rf_stats stats_of(rf_loader *loader);

/* Takes batches for at least `seconds`, holds each for `step`, and returns the samples a second. */
double consume_for(rf_loader *loader, double seconds, double step);

#endif

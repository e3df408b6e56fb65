/* Trials of a large job on one machine: 1,024 ranks over 10^10 samples, which as a stream lie in 100,000 files. */
#ifndef LOADERBENCH_RANKS_H
#define LOADERBENCH_RANKS_H

#include "trials.h"

/* For one rank: milliseconds to its first batch, the megabytes that it then takes, and the job's padding in percent. */
void trial_rank(const setting *s, reading *readings);

/* Runs each rank's whole epoch in turn. Fails unless all take the same steps, and every sample comes once. */
void trial_cluster(const setting *s, reading *readings);

#endif

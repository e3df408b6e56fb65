/* How an epoch is divided among ranks. */
#ifndef RF_PLAN_RANKS_H
#define RF_PLAN_RANKS_H

#include <ringfeed.h>

#include "base/number.h"

/* How many of the numbers below `total` are `index` modulo `count`. Positions, shards and parts are all dealt so. */
static inline uint64_t share_of(uint64_t total, uint64_t index, uint64_t count)
{
    return total > index ? divide_up(total - index, count) : 0;
}

/* One rank's batch out of a step that all ranks take together. */
typedef struct {
    uint64_t span; /* the positions that the step uses up; 0 if there is no step */
    uint64_t rows; /* the same on every rank */
    uint64_t real; /* the rows that are not padding */
} rank_step;

/* The next step, when `left` positions remain in the epoch. `options` has its defaults filled in. */
rank_step rfi_plan_step(const rf_options *options, uint64_t left);

/* The steps in an epoch of `length` positions. */
uint64_t rfi_plan_steps(const rf_options *options, uint64_t length);

/* Whether the ranks of an iterable source must all take the same number of steps. */
static inline bool plan_keeps_ranks_level(const rf_options *options)
{
    return options->world_size > 1 && !options->uneven_ranks;
}

#endif

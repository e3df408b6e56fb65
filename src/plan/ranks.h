/* How an epoch is divided: positions among ranks, and an iterable source into shards. */
#ifndef RF_PLAN_RANKS_H
#define RF_PLAN_RANKS_H

#include <ringfeed.h>

#include "base/number.h"

/* Divisible by 1, 2, 3, 4, 6, 8 and 12, so the usual worker counts get equal shares. */
enum { SHARDS_A_RANK = 24 };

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
} step;

/* The next step, when `left` positions remain in the epoch. `options` has its defaults filled in. */
step rfi_plan_step(const rf_options *options, uint64_t left);

/* The steps in an epoch of `length` positions. */
uint64_t rfi_plan_steps(const rf_options *options, uint64_t length);

/* Whether the ranks of an iterable source must all take the same number of steps. */
static inline bool plan_keeps_ranks_level(const rf_options *options)
{
    return options->world_size > 1 && !options->uneven_ranks;
}

/* Whether the default is a shard for each worker. */
bool rfi_plan_shards_follow_workers(const rf_options *options, bool own_split);

/* The shard count when neither the options nor a saved state give one. */
uint64_t rfi_plan_shards(const rf_options *options, uint64_t max_shards, bool own_split);

#endif

#include "plan/ranks.h"

step rfi_plan_step(const rf_options *options, uint64_t left)
{
    const uint64_t world = (uint64_t)options->world_size, whole = options->batch_size * world;

    if (left >= whole)
        return (step){.span = whole, .rows = options->batch_size, .real = options->batch_size};
    if (options->drop_last)
        return (step){0};
    return (step){.span = left, .rows = divide_up(left, world), .real = share_of(left, (uint64_t)options->rank, world)};
}

uint64_t rfi_plan_steps(const rf_options *options, uint64_t length)
{
    const uint64_t whole = options->batch_size * (uint64_t)options->world_size;

    return options->drop_last ? length / whole : divide_up(length, whole);
}

/* Ranks may disagree on their workers. */
bool rfi_plan_shards_follow_workers(const rf_options *options, bool own_split)
{
    return options->world_size == 1 && options->workers != RF_AUTO && !own_split;
}

uint64_t rfi_plan_shards(const rf_options *options, uint64_t max_shards, bool own_split)
{
    if (rfi_plan_shards_follow_workers(options, own_split))
        return clamp_u64((uint64_t)options->workers, 1, max_shards);
    return min_u64(max_shards, SHARDS_A_RANK * (uint64_t)options->world_size);
}

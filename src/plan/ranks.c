#include "plan/ranks.h"

rank_step rfi_plan_step(const rf_options *options, uint64_t left)
{
    const uint64_t world = (uint64_t)options->world_size, whole = options->batch_size * world;

    if (left >= whole)
        return (rank_step){.span = whole, .rows = options->batch_size, .real = options->batch_size};
    if (options->drop_last)
        return (rank_step){0};
    return (rank_step){
        .span = left, .rows = divide_up(left, world), .real = share_of(left, (uint64_t)options->rank, world)};
}

uint64_t rfi_plan_steps(const rf_options *options, uint64_t length)
{
    const uint64_t whole = options->batch_size * (uint64_t)options->world_size;

    return options->drop_last ? length / whole : divide_up(length, whole);
}

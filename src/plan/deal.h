/*
 * Which shard reads which parts. They are either shuffled for each epoch and dealt in turn, which takes no table, or
 * dealt once by their lengths, so that each rank has nearly as many samples as any other.
 */
#ifndef RF_PLAN_DEAL_H
#define RF_PLAN_DEAL_H

#include <ringfeed.h>

/* All zero, it is the deal in turn. */
typedef struct {
    uint64_t ranks;    /* that it is balanced for */
    uint64_t *parts;   /* shard by shard, and each shard's rising */
    uint64_t *starts;  /* of each shard in `parts`, and then the end */
    uint64_t *lengths; /* each shard's samples */
} deal;

/* One shard's parts. */
typedef struct {
    const uint64_t *parts;
    uint64_t count; /* RF_UNKNOWN if they are dealt in turn */
} hand;

/* Deals by length. There are no more `ranks` than `shards`. Call rfi_deal_free() whatever the result. */
bool rfi_deal_balance(deal *d, const uint64_t *lengths, uint64_t parts, uint64_t shards, uint64_t ranks);
void rfi_deal_free(deal *d);

static inline hand deal_hand(const deal *d, uint64_t shard)
{
    if (!d->ranks)
        return (hand){.count = RF_UNKNOWN};
    return (hand){d->parts + d->starts[shard], d->starts[shard + 1] - d->starts[shard]};
}

#endif

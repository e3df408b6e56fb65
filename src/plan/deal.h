/* A table that deals parts to groups of shards by their weights, so that each rank and group has nearly as much. */
#ifndef RF_PLAN_DEAL_H
#define RF_PLAN_DEAL_H

#include <ringfeed.h>

#include "base/bytes.h"

/* All zero is no table. The parts are ranked, heaviest first, and what is dealt are the places in that ranking. */
typedef struct {
    uint64_t groups, ranks;
    uint64_t *ranking; /* the part at each place */
    uint64_t *places;  /* group by group */
    uint64_t *starts;  /* of each group in `places`, and then the end */
    uint64_t *weights; /* each group's */
    bytes ties;        /* where each run of places that can be exchanged begins, and then the end */
} deal;

/*
 * Group g belongs to rank g mod `ranks`, of which there are no more than groups. Unless `exact`, nearly equal weights
 * count as ties. Call rfi_deal_free() whatever the result.
 */
bool rfi_deal_make(deal *d, const uint64_t *weights, uint64_t parts, uint64_t groups, uint64_t ranks, bool exact);
void rfi_deal_free(deal *d);

/* Writes a group's parts, rising. A `key` other than 0 exchanges parts that tie, which leaves the balance as it is. */
bool rfi_deal_hand(const deal *d, uint64_t group, uint64_t key, bytes *parts);

#endif

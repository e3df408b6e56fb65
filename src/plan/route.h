/* The parts that one shard reads in one epoch, in their order. It is worked out for each place, like the shuffle. */
#ifndef RF_PLAN_ROUTE_H
#define RF_PLAN_ROUTE_H

#include "plan/deal.h"
#include "plan/keys.h"
#include "plan/ranks.h"
#include "plan/shuffle.h"

typedef struct {
    uint64_t count;
    uint64_t first, stride; /* the shard's places in the order */
    const uint64_t *hand;   /* if not NULL, the order is one of these alone */
    bool shuffled;
    shuffle order;
} route;

/* `parts` is the source's. The hand must outlive the route. */
static inline void route_init(route *r, const rf_shard *shard, uint64_t parts, hand dealt)
{
    uint64_t key = epoch_key(shard->seed, shard->epoch, KEY_PARTS);

    *r = (route){.count = dealt.count, .stride = 1, .hand = dealt.parts, .shuffled = shard->shuffle};
    if (dealt.count == RF_UNKNOWN) {
        r->count = share_of(parts, shard->index, shard->count);
        r->first = shard->index;
        r->stride = shard->count;
    } else {
        parts = dealt.count;
        key = hash_pair(key, shard->index);
    }
    if (r->shuffled)
        rfi_shuffle_init(&r->order, parts, key);
}

/* `number` is below the count. */
static inline uint64_t route_part(const route *r, uint64_t number)
{
    const uint64_t place = r->first + number * r->stride, pick = r->shuffled ? rfi_shuffle_at(&r->order, place) : place;

    return r->hand ? r->hand[pick] : pick;
}

#endif

/* What one shard reads of one source in one pass: which parts, in what order, and which of their records. */
#ifndef RF_PLAN_SHARE_H
#define RF_PLAN_SHARE_H

#include "base/hash.h"
#include "plan/deal.h"
#include "plan/division.h"
#include "plan/selection.h"
#include "plan/shuffle.h"

/* What is known of a source's parts. Either table may be NULL. */
typedef struct {
    uint64_t count;
    const uint64_t *lengths, *bytes;
} part_sizes;

/* How a mix finds its own history, through the mixes and stages above it. All zero beneath any other wrapper. */
typedef struct {
    struct mix_history *history;
    uint64_t path; /* a hash of the keys of the members on the way */
    uint64_t era;  /* rises whenever a mix above starts one of those again */
} mix_trail;

/* The trail of a member, to whose era its pass is added. */
static inline mix_trail mix_trail_enter(mix_trail trail, uint64_t key, bool repeats)
{
    return (mix_trail){trail.history, hash_pair(trail.path, key), repeats ? trail.era << 16 : trail.era};
}

/* A count within one reading of a mix, as one that goes on rising when the mix is started again. */
static inline uint64_t mix_trail_count(mix_trail trail, uint64_t count)
{
    return (trail.era << 32) + count;
}

/* It points to its divisions and its hand, which must outlive it. */
typedef struct {
    rf_shard told;         /* first, so that the built-in wrappers find the rest. Its index and count are the group's */
    uint64_t index, count; /* the shard's own */
    uint64_t ranks;        /* that the plan was made for */
    selection selection;

    const division *divisions; /* the source's, and then its members' if the plan goes through it */
    size_t division_count;

    const uint64_t *hand; /* the parts, if a table dealt them */
    uint64_t hand_size;

    mix_trail trail;

    /* For a wrapper's member. */
    uint64_t slice, slices; /* unless `slices` is 0, only this slice of each part is read */
    bool parks;             /* its iterator is closed between windows, to save its descriptor and buffers */
} shard_share;

static inline bool division_has_table(const division *how)
{
    return how->deal == DEAL_BY_LENGTH || how->deal == DEAL_BY_SIZE;
}

/* Makes the table that a division calls for, if it calls for one. Call rfi_deal_free() whatever the result. */
bool rfi_division_deal(deal *d, const division *how, part_sizes parts, uint64_t shards, uint64_t ranks);

/* The number whose data a shard has in an epoch. Under `redeal`, the ranks' shares move on by one rank an epoch. */
uint64_t rfi_division_rotate(const division *how, const rf_shard *shard, uint64_t ranks);

/* `d` is the division's table, or NULL if it has none. The share's hand is written to `hand`. */
bool rfi_share_init(shard_share *s, const rf_shard *shard, const division *how, uint64_t ranks, const deal *d,
                    bytes *hand);

/* The order of a share's parts and their slices. It is worked out for each place, like the shuffle. */
typedef struct {
    const shard_share *share;
    part_sizes sizes;
    uint64_t parts;  /* the share's */
    uint64_t slices; /* as many for each part as the most slices that any has */
    uint64_t key;
    shuffle part_order, slice_order;
} route;

typedef struct {
    uint64_t part;
    uint64_t slice, slices; /* the slice is empty unless the one is below the other */
} part_slice;

/* A source without parts counts as one part. The share must outlive the route. */
void rfi_route_init(route *r, const shard_share *s, part_sizes parts);

/* `number` is below the count of parts, or of slices. */
uint64_t rfi_route_part(const route *r, uint64_t number);
part_slice rfi_route_slice(const route *r, uint64_t number);

#endif

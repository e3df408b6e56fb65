/* A mix, as the planner and the mix's own shards see it. */
#ifndef RF_GRAPH_MIX_H
#define RF_GRAPH_MIX_H

#include "graph/combination.h"
#include "graph/source.h"
#include "plan/mix_history.h"

typedef struct {
    rf_mix_until until;
    uint64_t window; /* the most records in a member's window, or 0 */
    bool weighted;   /* the weights were given */
    bool by_tokens;
    size_t field; /* whose values are the tokens */

    /* These point into the same allocation. */
    uint64_t *identities; /* of each member's data and stages, if it has a name; else 0 */
    keyed_weight *shares; /* of the members that have any, by rising key */
    size_t share_count;

    double weights[]; /* the largest is 1, so that their sum is finite */
} mix_params;

/* NULL unless the source is a mix, or a transform of one. Its `params` are mix_params. */
static inline const combination *source_mix(const rf_source *source)
{
    return source->base->mixes ? source->base->combination : NULL;
}

/* The member with a key, or the count of members. The one at `guess` is tried first. */
size_t rfi_mix_find_member(const combination *mix, uint64_t key, size_t guess);

/* mix_shard.c: the callbacks that read one shard. */
rf_iterable_spec rfi_mix_shard_spec(void);

#endif

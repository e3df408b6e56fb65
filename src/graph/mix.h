/* What the planner needs to know of a mix. */
#ifndef RF_GRAPH_MIX_H
#define RF_GRAPH_MIX_H

#include "graph/combination.h"
#include "graph/source.h"

typedef struct {
    rf_mix_until until;
    uint64_t window;  /* the most records in a member's window, or 0 */
    double weights[]; /* the largest is 1, so that their sum is finite */
} mix_params;

/* The same mix of other sources, which have the fields of its members. */
rf_source *rfi_mix_over(const combination *mix, rf_source *const *sources, rf_error *error);

/* NULL unless the source is a mix, or a transform of one. Its `params` are mix_params. */
static inline const combination *source_mix(const rf_source *source)
{
    return source->base->mixes ? source->base->iterable.context : NULL;
}

#endif

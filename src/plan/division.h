/*
 * The plan of a stream: all that sets its order, besides the data, the seed and the epoch. The planner chooses it when
 * a run begins and it stays in the saved state, so a resume depends on neither the planner nor the machine.
 */
#ifndef RF_PLAN_DIVISION_H
#define RF_PLAN_DIVISION_H

#include <stdlib.h>

#include <ringfeed.h>

typedef enum {
    DEAL_IN_TURN,    /* in order or permuted, one to each group in turn */
    DEAL_STRATIFIED, /* the same, but each turn takes one part from every stretch of the data */
    DEAL_BY_LENGTH,  /* so that the groups have nearly as many samples each */
    DEAL_BY_SIZE,    /* or as many bytes */
    DEAL_RULES
} deal_rule;

enum { MOST_SLICES = 1 << 16 };

/* How one source is divided among the shards, and shuffled in each. Every member is a number in the saved state. */
typedef struct {
    /* The parts are dealt to groups of shards. The shards of one group read the same parts, and keep every nth record.
     */
    uint64_t groups;
    uint64_t deal;   /* a deal_rule */
    uint64_t redeal; /* 1: a rank gets other parts in each epoch */
    uint64_t thin;   /* 1: a longer rank leaves out records all along, to end with the shortest */
    uint64_t sizes;  /* a hash of the parts' lengths and sizes, where the order depends on them */

    /* A part is read in slices of about this size, at most so many, in a shuffled order. */
    uint64_t slice_bytes, slices;
    uint64_t scatter; /* 1: the slices of a shard's parts are shuffled together */

    /* A window closes at the first of these. With no records, there is no window. */
    uint64_t window_records;
    uint64_t window_bytes;  /* of values */
    uint64_t window_memory; /* which also counts ids, offsets and shapes */

    /* Unless 0, a shard's first window is this small, for a quick start, and each is twice the one before. */
    uint64_t first_records, first_memory;

    /* Where a mix has named sources, a resume finds each division by its `node`. See graph/mix_resume.h. */
    uint64_t node, identity;
    uint64_t idle; /* 1: the source has the weight 0, or has been dropped */

    /* Only a state of version 1 sets these. */
    uint64_t eager;        /* 1: members are transformed before the window, and a mix reads indices in runs */
    uint64_t row_overhead; /* the bytes of each row that `window_bytes` does not count */
} division;

/* Each of `shards` shards reads whole parts of its own, with no window. */
static inline division division_plain(uint64_t shards)
{
    return (division){.groups = shards, .slices = 1, .window_bytes = RF_UNLIMITED, .window_memory = RF_UNLIMITED};
}

typedef struct {
    uint64_t shards;     /* over all ranks */
    uint64_t ranks;      /* that it was made for */
    division *divisions; /* the source's, and where it is a mix or a stage, then its members', in preorder */
    size_t count;
    size_t dormant; /* after those: the divisions of named sources that have been dropped, and may come back */

    /* Hashes of the mixes' weights, and of those that they have had earlier in the pass `reweighed_in`. Else 0. */
    uint64_t weights, earlier_weights, reweighed_in;
} stream_plan;

static inline void stream_plan_free(stream_plan *plan)
{
    free(plan->divisions);
    *plan = (stream_plan){0};
}

#endif

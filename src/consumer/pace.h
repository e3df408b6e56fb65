/* What batches have been costing, in time and in bytes, and how many to have in flight as a result. */
#ifndef RF_CONSUMER_PACE_H
#define RF_CONSUMER_PACE_H

#include "pool/board.h"

enum {
    USUAL_DEPTH = 16,      /* a worker: enough for the others to work on past a batch that is 20 times slower */
    CHEAP_DEPTH = 256,     /* a worker: enough to spread the cost of waking it */
    MOST_CHEAP_DEPTH = 512 /* of an open lane: few workers are awake for cheap tickets, however many there are */
};

typedef struct {
    uint64_t prefetch, prefetch_bytes; /* the options' */
    uint64_t shards;                   /* this rank's */
    bool addressed;
    unsigned workers;

    uint64_t costs[2]; /* of a ticket in the open lane and in the others; 0 until known */
    uint64_t bytes;    /* of the larger recent batches */
    bool bytes_known;
    uint64_t depth;
} pace;

void rfi_pace_init(pace *p, const rf_options *options, const settings *set, const rf_source *source);
void rfi_pace_set_workers(pace *p, unsigned workers);

/* Takes in a good result. It is `raw` if the batch has yet to be transformed. */
void rfi_pace_learn(pace *p, unsigned lane, const result *r, bool raw);

static inline void pace_observe(pace *p, unsigned lane, const result *r, bool raw)
{
    if (r->cost || r->bytes > p->bytes)
        rfi_pace_learn(p, lane, r, raw);
}

/* A cost that is not known counts as high. */
static inline uint64_t pace_cost(const pace *p, unsigned lane)
{
    const uint64_t cost = p->costs[lane != OPEN_LANE];

    return cost ? cost : SECOND;
}

#endif

/* What batches have been costing, in time and in bytes, and how many to have in flight as a result. */
#ifndef RF_CONSUMER_PREFETCH_H
#define RF_CONSUMER_PREFETCH_H

#include "pool/control_block.h"

enum {
    USUAL_DEPTH = 16,      /* a worker: enough for the others to work on past a batch that is 20 times slower */
    CHEAP_DEPTH = 256,     /* a worker: enough to spread the cost of waking it */
    MOST_CHEAP_DEPTH = 512 /* of a shared queue: few workers are awake for cheap requests, however many there are */
};

/* A large batch is many samples, so its time varies little, and a few of them a worker are enough. */
#define DEFAULT_BYTES_A_WORKER (32 * MIB)
#define MOST_DEFAULT_BYTES (256 * MIB)

typedef struct {
    uint64_t prefetch, prefetch_bytes; /* the options' */
    uint64_t shards;                   /* this rank's */
    bool addressed;
    unsigned workers;

    uint64_t costs[2]; /* of a request in the shared queue and in the others; 0 until known */
    uint64_t bytes;    /* of the larger recent batches */
    bool bytes_known;
    uint64_t depth;
} prefetch_depth;

void rfi_prefetch_init(prefetch_depth *p, const rf_options *options, const settings *set, const rf_source *source);
void rfi_prefetch_set_workers(prefetch_depth *p, unsigned workers);

/* Takes in a good result. It is `raw` if the batch has yet to be transformed. */
void rfi_prefetch_learn(prefetch_depth *p, unsigned queue, const result *r, bool raw);

static inline void prefetch_observe(prefetch_depth *p, unsigned queue, const result *r, bool raw)
{
    if (r->cost || r->bytes > p->bytes)
        rfi_prefetch_learn(p, queue, r, raw);
}

/* A cost that is not known counts as high. */
static inline uint64_t request_cost(const prefetch_depth *p, unsigned queue)
{
    const uint64_t cost = p->costs[queue != SHARED_QUEUE];

    return cost ? cost : SECOND;
}

#endif

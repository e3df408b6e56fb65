#include "consumer/prefetch.h"

/* Quick batches must last a worker for as long as the consumer may be kept waiting for a CPU. */
#define DEFAULT_WORK_A_WORKER (10 * MILLISECOND)

/* The work to have queued for a worker, where the usual depth would be less. */
#define QUEUED_WORK (500 * MICROSECOND)

/* But no more than this of it: every buffer in flight takes its turn, and more would have left the caches by then. */
#define QUEUED_BYTES (2 * MIB)

static uint64_t depth_by_time(const prefetch_depth *p, uint64_t cost)
{
    const uint64_t usual = max_u64((uint64_t)USUAL_DEPTH * p->workers, 2 * p->shards);
    const uint64_t queued = cost ? min_u64(QUEUED_WORK / cost, QUEUED_BYTES / max_u64(p->bytes, 1)) : 0;
    const uint64_t cheap = min_u64(queued, CHEAP_DEPTH) * p->workers;

    return max_u64(usual, p->addressed ? cheap : min_u64(cheap, MOST_CHEAP_DEPTH));
}

static uint64_t depth_by_bytes(const prefetch_depth *p, uint64_t cost)
{
    const uint64_t size = max_u64(p->bytes, 1), least = 2 * (uint64_t)p->workers;

    if (p->prefetch_bytes)
        return p->bytes_known ? p->prefetch_bytes / size : 1;
    if (p->prefetch)
        return p->prefetch; /* a depth that was set is not second-guessed */
    if (!p->bytes_known)
        return least;

    const uint64_t enough =
        max_u64(DEFAULT_BYTES_A_WORKER * p->workers / size, cost ? DEFAULT_WORK_A_WORKER * p->workers / cost : 0);
    return max_u64(min_u64(enough, MOST_DEFAULT_BYTES / size), least);
}

static void set_depth(prefetch_depth *p)
{
    const uint64_t cost = max_u64(p->costs[0], p->costs[1]);
    const uint64_t by_time = p->prefetch ? p->prefetch : depth_by_time(p, cost);

    p->depth = p->workers ? clamp_u64(depth_by_bytes(p, cost), 1, by_time) : 0;
}

void rfi_prefetch_init(prefetch_depth *p, const rf_options *options, const settings *set, const rf_source *source)
{
    *p = (prefetch_depth){.prefetch = options->prefetch,
                          .prefetch_bytes = options->prefetch_bytes,
                          .shards = set->own_shards,
                          .addressed = set->addressed > 0};
    if (source_is_opaque(source) || source->schema.variable_count || options->batch_sampler)
        return;
    p->bytes_known = true;
    if (__builtin_mul_overflow(source->schema.row_bytes - sizeof(uint64_t), options->batch_size, &p->bytes))
        p->bytes = RF_UNLIMITED;
}

void rfi_prefetch_set_workers(prefetch_depth *p, unsigned workers)
{
    p->workers = workers;
    set_depth(p);
}

void rfi_prefetch_learn(prefetch_depth *p, unsigned queue, const result *r, bool raw)
{
    uint64_t *cost = &p->costs[queue != SHARED_QUEUE];

    /*
     * A running mean in which no one request counts as more than four of the usual: a worker that lost its CPU for a
     * millisecond must not make 50 ns requests look dear. It falls fast, since the first requests pay for page faults.
     */
    if (r->cost && !*cost)
        *cost = r->cost;
    else if (r->cost > *cost)
        *cost += divide_up(min_u64(r->cost, 4 * *cost) - *cost, 8);
    else if (r->cost)
        *cost -= (*cost - r->cost) / (r->cost < *cost / 8 ? 2 : 8);

    /* A raw batch or a tail can show that batches are larger than was thought, but not that they are smaller. */
    const bool typical = r->rows && !raw && !r->tail;
    p->bytes = max_u64(r->bytes, p->bytes - (typical ? p->bytes / 16 : 0));
    p->bytes_known |= typical;
    set_depth(p);
}

/* The control area that a loader's processes share. Each word has one writer, which its comment names. */
#ifndef RF_POOL_CONTROL_BLOCK_H
#define RF_POOL_CONTROL_BLOCK_H

#include <signal.h>

#include "base/remarks.h"
#include "graph/source.h"
#include "ipc/futex_wait.h"
#include "ipc/segment.h"
#include "pool/lookahead.h"
#include "pool/request.h"

/* What the supervisor and the workers need of the options. It is written once, before they start. */
typedef struct {
    char version[16];   /* first, so that any release can tell that it is not its own */
    uint64_t signature; /* of the source */
    uint64_t seed, batch_size, epochs;
    uint64_t max_memory, shuffle_memory;
    uint64_t stages; /* in the source's outline */
    int rank, world_size;
    int declared_workers;  /* what callbacks are told */
    unsigned own_shards;   /* the most that this rank has; 0 for a map-style source */
    unsigned most_workers; /* that may ever run */
    unsigned addressed;    /* the workers that have a queue of their own */
    unsigned shared_slots, addressed_slots;
    unsigned cpus;
    rf_wait wait;
    bool shuffle, skip;
    bool whole_blocks; /* each block of a stream is a batch */
    bool timed;        /* a timeout may ask how long a worker has been at its sample */
    bool automatic;
    bool keeps_drawn; /* a sampler's indices go in a ring, since the source takes hints */
} settings;

/* The number after those of the rank's shards. It stands for any shard, opened for one batch that padding repeats. */
static inline unsigned spare_shard(const settings *s)
{
    return s->own_shards;
}

typedef enum { PHASE_ABSENT, PHASE_STARTING, PHASE_RUNNING, PHASE_LEAVING } phase;

/* Written by its worker, and by the supervisor while there is none. */
typedef struct {
    alignas(CACHE_LINE) word phase;
    word doing, sample, since;
    word samples, batches;
    stopwatch busy, idle;

    /* The supervisor's at all times. */
    alignas(CACHE_LINE) word pid;
    word restarts, last_death; /* its wait status */
    word past_cpu;             /* of those that had this place before */
} worker_record;

typedef struct {
    settings settings;
    sigset_t handled; /* by the caller, when it started the supervisor */

    /* The consumer's orders. */
    alignas(CACHE_LINE) word stop; /* the supervisor's too, once the caller has gone */
    word active;                   /* the workers below this number are to run */

    /* The supervisor's news. */
    word advice; /* how many workers there should be */
    word failed; /* `failure` has been written, and the loader can do no more */

    /* The consumer's counters. */
    alignas(CACHE_LINE) word delivered;
    stopwatch waiting;

    alignas(CACHE_LINE) remarks remarks; /* any worker's */
    lookahead lookahead;

    alarm_clock alarm;
    idle_set idle;
    rf_error failure;
    worker_record workers[]; /* and after them the rings, each stage's time and a sampler's indices */
} control_block;

size_t rfi_control_size(const settings *s);

ring rfi_control_ring(control_block *b, unsigned queue);

/* All workers add to these, with word_add_shared(). Each is an estimate, and may be below 0 as a signed number. */
word *rfi_control_stage_times(control_block *b);

/* DRAWN_INDICES of them, if it `keeps_drawn`. */
word *rfi_control_drawn_indices(control_block *b);

/* A hash of what a rebuilt source must share with the caller's. */
rf_status rfi_source_signature(const rf_source *source, uint64_t *signature, rf_error *error);

/* The processor time of a worker and of those that it replaced. */
uint64_t rfi_worker_cpu(const worker_record *record);

static inline unsigned control_awake(const control_block *b)
{
    const unsigned active = (unsigned)word_get(&b->active);

    return active - rfi_idle_count(&b->idle, active);
}

/* For after any change that a sleeping worker might miss. */
static inline void control_wake_all(control_block *b)
{
    idle_fence();
    rfi_idle_wake_some(&b->idle, b->settings.most_workers, RF_MAX_WORKERS);
}

/* Spinning costs nothing only while the consumer and every worker that is awake have a CPU each. */
static inline bool control_has_spare_cpu(const control_block *b)
{
    return control_awake(b) < b->settings.cpus;
}

/* What every process of a loader has. */
typedef struct {
    segment *segment;
    control_block *control;
    rf_source *source;
    rf_hooks hooks;
    int event; /* an eventfd, for a consumer that polls */
} loader_context;

static inline rf_worker context_worker(const loader_context *context, unsigned index)
{
    const settings *set = &context->control->settings;

    return (rf_worker){.size = sizeof(rf_worker),
                       .index = (int)index,
                       .count = set->declared_workers,
                       .rank = set->rank,
                       .world_size = set->world_size,
                       .seed = set->seed};
}

#endif

/* The control area that a loader's processes share. Each word has one writer, which its comment names. */
#ifndef RF_POOL_BOARD_H
#define RF_POOL_BOARD_H

#include "ipc/bell.h"
#include "ipc/segment.h"
#include "pool/ticket.h"
#include "graph/source.h"

/* What the supervisor and the workers need of the options. It is written once, before they start. */
typedef struct {
    char version[16];   /* first, so that any release can tell that it is not its own */
    uint64_t signature; /* of the source */
    uint64_t seed, batch_size;
    uint64_t shards, shuffle_window, shuffle_bytes; /* over all ranks; 0 for a map-style source */
    uint64_t max_memory;
    int rank, world_size;
    int declared_workers;  /* what callbacks are told */
    unsigned own_shards;   /* this rank's */
    unsigned most_workers; /* that may ever run */
    unsigned addressed;    /* the workers that have a lane of their own */
    unsigned open_slots, addressed_slots;
    unsigned cpus;
    rf_wait wait;
    bool shuffle, skip, keep_tails;
    bool timed; /* a timeout may ask how long a worker has been at its sample */
    bool automatic;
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

    /* The consumer's orders. */
    alignas(CACHE_LINE) word stop; /* the supervisor's too, once the caller has gone */
    word active;                   /* the workers below this number are to run */

    /* The supervisor's news. */
    word advice; /* how many workers there should be */
    word failed; /* `failure` has been written, and the loader can do no more */

    /* The consumer's counters. */
    alignas(CACHE_LINE) word delivered;
    stopwatch waiting;

    alarm_clock alarm;
    dorm dorm;
    rf_error failure;
    worker_record workers[]; /* and after them the rings */
} board;

size_t rfi_board_size(const settings *s);

ring rfi_board_ring(board *b, unsigned lane);

/* A hash of what a rebuilt source must share with the caller's. */
rf_status rfi_source_signature(const rf_source *source, uint64_t *signature, rf_error *error);

/* The processor time of a worker and of those that it replaced. */
uint64_t rfi_worker_cpu(const worker_record *record);

static inline unsigned board_awake(const board *b)
{
    const unsigned active = (unsigned)word_get(&b->active);

    return active - rfi_dorm_count(&b->dorm, active);
}

/* For after any change that a sleeping worker might miss. */
static inline void board_wake_all(board *b)
{
    dorm_fence();
    rfi_dorm_wake_some(&b->dorm, b->settings.most_workers, RF_MAX_WORKERS);
}

/* Spinning costs nothing only while the consumer and every worker that is awake have a CPU each. */
static inline bool board_has_spare_cpu(const board *b)
{
    return board_awake(b) < b->settings.cpus;
}

/* What every process of a loader has. */
typedef struct {
    segment *segment;
    board *board;
    rf_source *source;
    rf_hooks hooks;
    int event; /* an eventfd, for a consumer that polls */
} workshop;

static inline rf_worker workshop_worker(const workshop *shop, unsigned index)
{
    const settings *set = &shop->board->settings;

    return (rf_worker){.size = sizeof(rf_worker),
                       .index = (int)index,
                       .count = set->declared_workers,
                       .rank = set->rank,
                       .world_size = set->world_size,
                       .seed = set->seed};
}

#endif

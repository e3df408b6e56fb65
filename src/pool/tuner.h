/* workers = RF_AUTO. The supervisor watches the counters, and posts advice for the consumer to act on. */
#ifndef RF_POOL_TUNER_H
#define RF_POOL_TUNER_H

#include "pool/control_block.h"
#include "pool/sizing.h"

/* The kernel counts a process's time in the run queue, but does not report it once the process has gone. */
typedef struct {
    uint64_t pid, past, current;
} queue_count;

typedef struct {
    const loader_context *context;
    sizing sizing;
    unsigned most;      /* the workers that may be started */
    uint64_t refused;   /* when the system last refused one */
    uint64_t memory;    /* that they may have between them */
    uint64_t footprint; /* of one */
    uint64_t measured;  /* when that was read */
    bool watching;
    activity start; /* the totals when the interval began */
    queue_count *queues;
} tuner;

bool rfi_tuner_init(tuner *t, const loader_context *context);
void rfi_tuner_free(tuner *t);

/* Call it several times a second. It does nothing for a fixed number of workers. */
void rfi_tuner_tick(tuner *t);

/* No more than `workers` can be started. False if the loader cannot manage with those. */
bool rfi_tuner_make_do(tuner *t, unsigned workers);

#endif

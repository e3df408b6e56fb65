/*
 * The consumer's end of the rings. A feed submits jobs and asks whether they are done. Here they become requests, wake
 * workers, and are redone when a worker dies.
 */
#ifndef RF_CONSUMER_DISPATCH_H
#define RF_CONSUMER_DISPATCH_H

#include "consumer/batch.h"
#include "consumer/prefetch.h"
#include "pool/death.h"
#include "pool/server.h"
#include "pool/worker_pool.h"

typedef enum {
    JOB_NEW,     /* or withdrawn */
    JOB_WAITING, /* for a slot */
    JOB_POSTED,
    JOB_DONE
} job_state;

typedef struct job {
    struct job *next; /* in its feed's queue, or among the spare or the discarded */
    struct job *next_waiting;
    job_state state;
    bool discarded;
    unsigned queue;
    uint64_t sequence;
    rf_batch *batch;
    bool viewed;
    bool is_raw;    /* a block whose rows have yet to be transformed */
    bool is_spared; /* its buffer goes back to `spare_blocks` */
    unsigned users; /* of a block: its shard, and the steps that take rows from it */
    request request;
    result result; /* LOST only where the feed redoes it, or once the tries have run out */
    tries tries;
    uint64_t start, end; /* map-style: the positions of its step */
} job;

typedef struct {
    job *first, *last;
    size_t count;
} job_list;

static inline void job_list_push(job_list *q, job *j)
{
    j->next = NULL;
    *(q->last ? &q->last->next : &q->first) = j;
    q->last = j;
    q->count++;
}

static inline void job_list_push_front(job_list *q, job *j)
{
    j->next = q->first;
    q->first = j;
    if (!q->count++)
        q->last = j;
}

/* Takes out the job after `before`, or the first if that is NULL. */
static inline job *job_list_remove(job_list *q, job *before)
{
    job **link = before ? &before->next : &q->first, *j = *link;

    *link = j->next;
    if (q->last == j)
        q->last = before;
    q->count--;
    return j;
}

typedef struct {
    ring ring;
    job **jobs;            /* by slot; NULL once collected */
    uint64_t oldest, next; /* every job in a slot has a sequence from the one up to the other */
    uint64_t in_slots;
    uint64_t unannounced; /* posted since waking a worker was last considered */
    job *first_waiting, *last_waiting;
} request_queue;

typedef struct {
    const loader_context *context;
    control_block *control;
    buffer_pool *buffers;
    worker_pool *pool; /* NULL with no workers, */
    server *server;    /* when requests are served here instead */
    prefetch_depth prefetch;
    request_queue *queues;
    unsigned queue_count;
    bool finish_discarded; /* rather than withdraw them */
    bool on_demand;
    unsigned wanted, demanded; /* workers */

    size_t in_flight; /* jobs that are not discarded */
    size_t done;      /* those of them that have been collected */
    size_t waiting;
    uint64_t collected; /* ever */
    job_list discarded;
    job *spare;
    free_item *spare_blocks; /* buffers, kept apart from the batches' where those may be far larger */
} dispatcher;

/* Call rfi_dispatch_close() whatever the result, once no worker runs and the feed has discarded its jobs. */
rf_status rfi_dispatch_open(dispatcher *d, const loader_context *context, buffer_pool *batches, worker_pool *workers,
                            const rf_options *options, rf_error *error);
void rfi_dispatch_close(dispatcher *d);

/* Has the workers below `count` run. */
void rfi_dispatch_want(dispatcher *d, unsigned count);

/* Whether to submit another, with this many ahead of the consumer. One depth of discarded jobs may be finishing too. */
static inline bool dispatch_has_room(const dispatcher *d, size_t ahead)
{
    return ahead < d->prefetch.depth && ahead + d->discarded.count < 2 * d->prefetch.depth;
}

/* With one job under way nothing is fetched ahead, so what counts is how soon it comes back. */
static inline bool dispatch_is_in_lockstep(const dispatcher *d)
{
    return d->in_flight == 1;
}

/* A job with a buffer, and a request that is blank but for that. NULL if memory runs out. */
job *rfi_job_new(dispatcher *d, rf_error *error);
job *rfi_job_new_block(dispatcher *d, rf_error *error);

/* For a block that is far smaller than a batch. There are many, and each would keep the size of a batch once it had
 * been one. */
job *rfi_job_new_small_block(dispatcher *d, rf_error *error);

/* For a job that is new, withdrawn or done. */
void rfi_job_submit(dispatcher *d, job *j, unsigned queue_number);

/* Takes the result out of the job's slot, which must be DONE. The job may then be under way again. */
void rfi_job_collect(dispatcher *d, job *j);

static inline bool job_is_done(dispatcher *d, job *j)
{
    if (j->state == JOB_POSTED && ring_state(d->queues[j->queue].ring, j->sequence) == SLOT_DONE)
        rfi_job_collect(d, j);
    return j->state == JOB_DONE;
}

static inline bool job_succeeded(const job *j)
{
    return j->result.outcome == OUTCOME_SERVED && j->result.status == RF_OK;
}

/* False if a worker has begun it. */
bool rfi_job_withdraw(dispatcher *d, job *j);

/* Stops counting it as in flight, while its buffer is still needed. */
void rfi_job_retire(dispatcher *d, job *j);

/* Lets go of a job in any state. Its buffer is reused only when no worker can be writing to it. */
void rfi_job_discard(dispatcher *d, job *j);

/* Moves on whatever no feed asks after: discarded or waiting jobs. */
void rfi_dispatch_tend(dispatcher *d);

static inline void dispatch_tend(dispatcher *d)
{
    if (d->waiting || d->discarded.count)
        rfi_dispatch_tend(d);
}

void rfi_dispatch_collect_all(dispatcher *d);

/* The results that are in slots and have not been collected, up to `most`. With `wanted`, not discarded ones. */
size_t rfi_dispatch_count_results(const dispatcher *d, size_t most, bool wanted);

/* wake.c: decides whether the requests posted lately call for waking a worker. */
void rfi_wake_for_posts(dispatcher *d, unsigned queue_number);

/* Before a wait: makes sure that someone is awake for a queue, or that every request has a worker awake for it. */
void rfi_wake_for_queue(dispatcher *d, unsigned queue_number);
void rfi_wake_for_all(dispatcher *d);

/* A wake costs both sides some microseconds, so one is worth its price for this much work. */
#define WORK_A_WAKE (50 * MICROSECOND)

#endif

#include "consumer/dispatch.h"

#include <stdlib.h>

#include "base/error.h"

/* How far ahead to ask for a line that another core has, so that it is here when its turn comes. */
enum { LOOK_AHEAD = 4 };

static rf_status open_queues(dispatcher *d, rf_error *error)
{
    const settings *set = &d->control->settings;

    d->queues = calloc(1 + set->addressed, sizeof *d->queues);
    if (!d->queues)
        return rfi_error_no_memory(error);
    for (; d->queue_count <= set->addressed; d->queue_count++) {
        request_queue *l = &d->queues[d->queue_count];

        l->oldest = l->next = FIRST_SEQUENCE;
        if (d->queue_count == SHARED_QUEUE && !set->shared_slots)
            continue;
        l->ring = rfi_control_ring(d->control, d->queue_count);
        l->jobs = calloc(l->ring.mask + 1, sizeof(job *));
        if (!l->jobs)
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

rf_status rfi_dispatch_open(dispatcher *d, const loader_context *context, buffer_pool *batches, worker_pool *workers,
                            const rf_options *options, rf_error *error)
{
    const settings *set = &context->control->settings;

    *d = (dispatcher){.context = context,
                      .control = context->control,
                      .buffers = batches,
                      .pool = workers,
                      .finish_discarded = options->round_robin,
                      .on_demand = options->on_demand};
    rfi_prefetch_init(&d->prefetch, options, set, context->source);
    if (workers)
        return open_queues(d, error);
    d->server = malloc(sizeof *d->server);
    if (!d->server)
        return rfi_error_no_memory(error);
    rfi_server_open(d->server, context, 0);
    return RF_OK;
}

static void recycle(dispatcher *d, job *j)
{
    if (j->is_spared && j->batch) {
        j->batch->item.next = d->spare_blocks;
        d->spare_blocks = &j->batch->item;
    } else {
        buffer_pool_put(d->buffers, j->batch);
    }
    j->next = d->spare;
    d->spare = j;
}

static rf_batch *take_spare_block(dispatcher *d)
{
    rf_batch *block = (rf_batch *)d->spare_blocks;

    d->spare_blocks = block->item.next;
    return block;
}

void rfi_dispatch_close(dispatcher *d)
{
    while (d->discarded.first)
        recycle(d, job_list_remove(&d->discarded, NULL));
    while (d->spare_blocks)
        buffer_pool_put(d->buffers, take_spare_block(d));
    for (job *j; (j = d->spare); free(j))
        d->spare = j->next;
    for (unsigned i = 0; i < d->queue_count; i++)
        free(d->queues[i].jobs);
    free(d->queues);
    if (d->server && buffer_pool_is_home(d->buffers))
        rfi_server_close(d->server);
    free(d->server);
}

void rfi_dispatch_want(dispatcher *d, unsigned count)
{
    d->wanted = count;
    if (d->pool)
        rfi_worker_pool_resize(d->pool, d->on_demand ? (unsigned)min_u64(count, d->demanded) : count);
}

static inline job *job_with(dispatcher *d, rf_batch *batch, bool is_raw, rf_error *error)
{
    job *j = d->spare;

    if (!batch)
        return NULL;
    if (j) {
        d->spare = j->next;
    } else if (!(j = malloc(sizeof *j))) {
        buffer_pool_put(d->buffers, batch);
        rfi_error_no_memory(error);
        return NULL;
    }
    j->state = JOB_NEW;
    j->discarded = false;
    j->batch = batch;
    j->viewed = false;
    j->is_raw = j->is_spared = is_raw;
    j->request = (request){.buffer = batch->buffer.root};
    j->tries = (tries){0};
    d->in_flight++;
    return j;
}

job *rfi_job_new(dispatcher *d, rf_error *error)
{
    return job_with(d, buffer_pool_take(d->buffers, error), false, error);
}

job *rfi_job_new_block(dispatcher *d, rf_error *error)
{
    if (!d->context->source->transforms)
        return rfi_job_new(d, error);
    if (segment_sync(&d->buffers->segment, error) != RF_OK)
        return NULL;
    return job_with(d, d->spare_blocks ? take_spare_block(d) : rfi_buffer_pool_grow(d->buffers, error), true, error);
}

/* At a stream's end such a block may be a batch after all, and go back to the pool. So new ones come from there. */
job *rfi_job_new_small_block(dispatcher *d, rf_error *error)
{
    if (d->context->source->transforms)
        return rfi_job_new_block(d, error);
    if (segment_sync(&d->buffers->segment, error) != RF_OK)
        return NULL;

    job *j = d->spare_blocks ? job_with(d, take_spare_block(d), false, error) : rfi_job_new(d, error);
    if (j)
        j->is_spared = true;
    return j;
}

static job **job_in_slot(const request_queue *l, uint64_t sequence)
{
    return &l->jobs[sequence & l->ring.mask];
}

static void vacate(request_queue *l, const job *j)
{
    *job_in_slot(l, j->sequence) = NULL;
    l->in_slots--;
}

static inline void post(dispatcher *d, job *j)
{
    request_queue *l = &d->queues[j->queue];

    j->state = JOB_POSTED;
    j->sequence = l->next++;
    *job_in_slot(l, j->sequence) = j;
    ring_post(l->ring, j->sequence, &j->request);
    l->in_slots++;
    l->unannounced++;

    /* Also when a third of the queue is new, so that a sleeper is at work again before the consumer runs out. */
    if (l->unannounced * request_cost(&d->prefetch, j->queue) >= WORK_A_WAKE || 3 * l->unannounced >= l->in_slots)
        rfi_wake_for_posts(d, j->queue);
}

/* Puts a job in its queue's next slot, or behind the others that wait for one. */
static void send(dispatcher *d, job *j, unsigned queue_number)
{
    request_queue *l = &d->queues[queue_number];

    j->queue = queue_number;
    if (d->on_demand && d->demanded < d->control->settings.most_workers) {
        d->demanded = (unsigned)max_u64(d->demanded, queue_number == SHARED_QUEUE
                                                         ? l->in_slots + 1 + (d->control->settings.own_shards > 0)
                                                         : queue_number);
        rfi_dispatch_want(d, d->wanted);
    }
    if (!l->first_waiting && !*job_in_slot(l, l->next)) {
        post(d, j);
        return;
    }
    j->state = JOB_WAITING;
    j->next_waiting = NULL;
    *(l->first_waiting ? &l->last_waiting->next_waiting : &l->first_waiting) = j;
    l->last_waiting = j;
    d->waiting++;
}

static void mark_done(dispatcher *d, job *j)
{
    j->state = JOB_DONE;
    d->done += !j->discarded;
}

/* The thread's own clock takes a system call, so a quick request is taken to have had the CPU throughout. */
__attribute__((noinline)) static void serve_here(dispatcher *d, job *j)
{
    worker_record *record = d->server->record;
    const bool slow = request_cost(&d->prefetch, SHARED_QUEUE) >= WORK_A_WAKE;
    const uint64_t cpu = slow ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0, start = clock_now();

    stopwatch_start(&record->busy, start);
    rfi_server_serve(d->server, &j->request, &j->result);

    const uint64_t end = clock_now();
    stopwatch_stop(&record->busy, end);
    word_add(&record->past_cpu, slow ? clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu : end - start);
    d->prefetch.costs[0] = max_u64(end - start, 1);
    mark_done(d, j);
}

void rfi_job_submit(dispatcher *d, job *j, unsigned queue_number)
{
    d->done -= j->state == JOB_DONE;
    if (d->server)
        serve_here(d, j);
    else
        send(d, j, queue_number);
}

/* Only the feed can redo a read, whose shard must be opened again, or the work of a source that carries bytes. */
static bool redo(dispatcher *d, job *j)
{
    const result *r = &j->result;

    if (j->request.kind == REQUEST_READ || d->context->source->carries)
        return false;
    if (!rfi_tries_count(&j->tries, r->lost.wait_status, r->lost.sample, false))
        return false;
    j->request.singly = tries_suspect(&j->tries);
    send(d, j, j->queue);
    return true;
}

/* A block may have any number of rows, and tells what a batch of such rows would take. */
static inline void observe(dispatcher *d, const job *j)
{
    const settings *set = &d->control->settings;

    if (j->request.kind != REQUEST_READ || set->whole_blocks || !j->result.rows) {
        prefetch_observe(&d->prefetch, j->queue, &j->result, j->is_raw);
        return;
    }

    result scaled = j->result;
    scaled.bytes = divide_up(scaled.bytes, scaled.rows) * set->batch_size;
    scaled.tail = false;
    prefetch_observe(&d->prefetch, j->queue, &scaled, j->is_raw);
}

/* True if the job is under way again. */
static inline bool follow_up(dispatcher *d, job *j)
{
    if (j->result.outcome == OUTCOME_LOST)
        return redo(d, j);
    if (job_succeeded(j))
        observe(d, j);
    return false;
}

void rfi_job_collect(dispatcher *d, job *j)
{
    request_queue *l = &d->queues[j->queue];

    memcpy(&j->result, ring_slot(l->ring, j->sequence)->body, sizeof j->result);
    __builtin_prefetch(ring_slot(l->ring, j->sequence + LOOK_AHEAD));
    vacate(l, j);
    d->collected++;
    if (segment_sync(&d->buffers->segment, NULL) != RF_OK)
        j->result = (result){.status = RF_ERR_MEMORY, .worker = -1};
    if (j->discarded || !follow_up(d, j))
        mark_done(d, j);
}

static void stop_waiting(dispatcher *d, job *j)
{
    request_queue *l = &d->queues[j->queue];
    job *before = NULL, **link = &l->first_waiting;

    for (; *link != j; link = &before->next_waiting)
        before = *link;
    *link = j->next_waiting;
    if (l->last_waiting == j)
        l->last_waiting = before;
    d->waiting--;
}

bool rfi_job_withdraw(dispatcher *d, job *j)
{
    if (j->state == JOB_WAITING)
        stop_waiting(d, j);
    else if (j->state == JOB_POSTED && ring_withdraw(d->queues[j->queue].ring, j->sequence))
        vacate(&d->queues[j->queue], j);
    else
        return j->state == JOB_NEW;
    j->state = JOB_NEW;
    return true;
}

void rfi_job_retire(dispatcher *d, job *j)
{
    if (j->discarded)
        return;
    d->in_flight--;
    d->done -= j->state == JOB_DONE;
    j->discarded = true;
}

void rfi_job_discard(dispatcher *d, job *j)
{
    const bool finish = d->finish_discarded || request_is_notice(&j->request) || !buffer_pool_is_home(d->buffers);

    rfi_job_retire(d, j);
    if (j->state == JOB_DONE || j->state == JOB_NEW || (!finish && rfi_job_withdraw(d, j)))
        recycle(d, j);
    else
        job_list_push(&d->discarded, j);
}

/* True if the slot is empty afterwards. */
static bool clear_slot(dispatcher *d, request_queue *l, uint64_t sequence)
{
    job *occupant = *job_in_slot(l, sequence);

    if (occupant && ring_state(l->ring, sequence) == SLOT_DONE)
        rfi_job_collect(d, occupant);
    return !*job_in_slot(l, sequence);
}

static void post_waiting(dispatcher *d)
{
    for (request_queue *l = d->queues; d->waiting && l < d->queues + d->queue_count; l++) {
        while (l->first_waiting && clear_slot(d, l, l->next)) {
            job *j = l->first_waiting;
            stop_waiting(d, j);
            post(d, j);
        }
    }
}

static uint64_t oldest_in(const request_queue *l)
{
    return l->next - l->oldest > l->ring.mask ? l->next - l->ring.mask - 1 : l->oldest;
}

/* One worker serves an addressed queue in order, so nothing after its first unfinished request is finished. */
static void collect_queue(dispatcher *d, unsigned queue_number)
{
    request_queue *l = &d->queues[queue_number];

    for (l->oldest = oldest_in(l); l->oldest < l->next && clear_slot(d, l, l->oldest);)
        l->oldest++;
    for (uint64_t sequence = l->oldest + 1; queue_number == SHARED_QUEUE && sequence < l->next; sequence++)
        clear_slot(d, l, sequence);
}

void rfi_dispatch_tend(dispatcher *d)
{
    for (job *before = NULL, *j; (j = before ? before->next : d->discarded.first);) {
        if (job_is_done(d, j) || (j->queue > d->wanted && rfi_job_withdraw(d, j))) /* a retired worker's */
            recycle(d, job_list_remove(&d->discarded, before));
        else
            before = j;
    }
    post_waiting(d);
}

void rfi_dispatch_collect_all(dispatcher *d)
{
    for (unsigned i = 0; i < d->queue_count; i++)
        collect_queue(d, i);
    post_waiting(d);
}

size_t rfi_dispatch_count_results(const dispatcher *d, size_t most, bool wanted)
{
    size_t count = 0;

    for (const request_queue *l = d->queues; l < d->queues + d->queue_count; l++) {
        for (uint64_t sequence = oldest_in(l); sequence < l->next && count < most; sequence++) {
            const job *j = *job_in_slot(l, sequence);
            count += j && !(wanted && j->discarded) && ring_state(l->ring, sequence) == SLOT_DONE;
        }
    }
    return count;
}

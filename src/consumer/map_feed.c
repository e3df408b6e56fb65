/*
 * The feed of a map-style source. An epoch is a run of positions, cut into steps. Each step is a job, and the jobs
 * queue in the order of their positions, across epochs too.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "consumer/loader.h"
#include "consumer/options.h"
#include "consumer/sampler.h"

/* A call that skips returns this often, so that the caller can be interrupted. */
enum { STEPS_SKIPPED_AT_ONCE = 4096 };

typedef struct {
    job_list jobs;

    /* What has been delivered: every step before the frontier that is neither queued, owed nor failed. */
    uint64_t frontier;
    uint64_t *owed; /* the starts of steps that a saved state lacked, and that have not been asked for yet */
    size_t owed_first, owed_count;

    /* A step whose error the caller has just had. It counts as passed only if the caller goes on. */
    bool has_failed;
    uint64_t failed_start, failed_end;
    bool was_interrupted; /* the first job was, by Ctrl-C with no workers, and is to be served again */

    /* What to ask for next. */
    uint64_t ask_epoch, ask_position;
    bool ask_ended;
    uint64_t asked; /* the steps of that epoch, so far */
    sampler sampler;
    rf_error sampler_error; /* waits for its turn, if its status is not RF_OK */
} map_feed;

static rf_status check_resumable(const rf_loader *loader, const state *saved, rf_error *error)
{
    const rf_options *o = &loader->options;

    if (!options_have_sampler(o) && saved->position > loader->context.source->info.length)
        return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"position\" is past the end of the data");
    if (!saved->missing_count || (saved->batch_size == o->batch_size && saved->rank == (uint64_t)o->rank &&
                                  saved->world_size == (uint64_t)o->world_size))
        return RF_OK;
    return rf_error_set(error, RF_ERR_STATE,
                        "the state was saved with batches delivered out of order, so it needs the same `batch_size` "
                        "(%" PRIu64 "), `rank` (%" PRIu64 ") and `world_size` (%" PRIu64 ")",
                        saved->batch_size, saved->rank, saved->world_size);
}

static uint64_t step_span(const rf_options *o)
{
    return o->batch_size * (uint64_t)o->world_size;
}

/* Where `first_step` begins. */
static uint64_t first_position(const rf_loader *loader)
{
    const rf_options *o = &loader->options;
    const uint64_t end = options_have_sampler(o) ? INT64_MAX : loader->context.source->info.length;

    return loader->first_step > end / step_span(o) ? end : loader->first_step * step_span(o);
}

static rf_status open_feed(rf_loader *loader, state *saved, rf_error *error)
{
    map_feed *f = loader->feed = calloc(1, sizeof *f);

    if (!f)
        return rfi_error_no_memory(error);
    f->ask_epoch = loader->epoch;
    if (saved)
        RETURN_ON_ERROR(check_resumable(loader, saved, error));
    if (!saved || saved->position < first_position(loader)) {
        f->frontier = f->ask_position = first_position(loader);
        return RF_OK;
    }
    f->frontier = f->ask_position = saved->position;
    f->owed = saved->missing;
    f->owed_count = saved->missing_count;
    saved->missing = NULL;
    return RF_OK;
}

static void discard_before(rf_loader *loader, map_feed *f, uint64_t epoch)
{
    while (f->jobs.first && f->jobs.first->request.fetch.epoch < epoch)
        rfi_job_discard(&loader->dispatch, job_list_remove(&f->jobs, NULL));
}

static void close_feed(rf_loader *loader)
{
    map_feed *f = loader->feed;

    discard_before(loader, f, RF_UNLIMITED);
    rfi_bytes_free(&f->sampler.indices);
    free(f->owed);
    free(f);
}

static void ask_from_start(map_feed *f, uint64_t epoch)
{
    f->ask_epoch = epoch;
    f->ask_position = f->asked = 0;
    f->ask_ended = false;
    f->sampler_error.status = RF_OK;
    rfi_sampler_rewind(&f->sampler);
}

/* Writes the request for the step at `j->start`, and sets `j->end`: to the same if the epoch has no such step. */
static inline rf_status plan_job(rf_loader *loader, map_feed *f, job *j)
{
    const rf_options *o = &loader->options;
    placing where = {.position = j->start + (uint64_t)o->rank, .stride = (uint64_t)o->world_size};
    rf_status status = RF_OK;
    rank_step planned = {0};

    if (!options_have_sampler(o)) {
        planned = rfi_plan_step(o, loader->context.source->info.length - j->start);
    } else {
        sampler *s = &f->sampler;
        status = rfi_sampler_advance(s, o, f->ask_epoch, j->start, &f->sampler_error);
        if (s->ended && loader->first_step)
            status = RF_OK; /* the steps that were passed over were all that it had */
        if (status == RF_OK)
            status = rfi_sampler_step(s, o, f->ask_epoch, &planned, &f->sampler_error);
        if (status == RF_OK)
            status = rfi_buffer_write(&j->batch->buffer, BLOCK_ARGUMENTS, s->indices.data, s->indices.size,
                                      &f->sampler_error);
        f->sampler_error.status = status;
        j->request.kind = REQUEST_LIST;
        where = s->placing;
    }
    j->end = j->start + planned.span;
    j->request.capacity = (uint32_t)max_u64(planned.rows, 1);
    j->request.fetch.epoch = f->ask_epoch;
    j->request.fetch.position = where.position;
    j->request.fetch.stride = where.stride;
    j->request.fetch.rows = (uint32_t)planned.rows;
    j->request.fetch.real = (uint32_t)planned.real;
    return status;
}

/* With `round_robin`. */
static unsigned worker_for(const rf_loader *loader, const job *j)
{
    return (unsigned)(j->start / step_span(&loader->options) % loader->workers);
}

static unsigned queue_for(const rf_loader *loader, const job *j)
{
    return loader->options.round_robin ? queue_of_worker(worker_for(loader, j)) : SHARED_QUEUE;
}

static bool can_ask(const map_feed *f)
{
    return !f->ask_ended && f->sampler_error.status == RF_OK;
}

/* Queues the next step, or finds that the epoch has none or that the sampler fails. Fails only for want of memory. */
static inline rf_status queue_step(rf_loader *loader, map_feed *f, bool submit, rf_error *error)
{
    dispatcher *d = &loader->dispatch;
    const bool owed = f->owed_first < f->owed_count;
    job *j = rfi_job_new(d, error);

    if (!j)
        return RF_ERR_MEMORY;
    j->start = owed ? f->owed[f->owed_first] : f->ask_position;

    const rf_status status = plan_job(loader, f, j);
    if (status != RF_OK || j->end == j->start) {
        f->owed_first += owed && status == RF_OK;
        f->ask_ended = !owed && status == RF_OK;
        rfi_job_discard(d, j);
        return RF_OK;
    }
    if (f->asked < loader->carriers.count &&
        rfi_carriers_restore(&loader->carriers, worker_for(loader, j), j, error) != RF_OK) {
        f->sampler_error.status = rfi_error_no_memory(&f->sampler_error);
        rfi_job_discard(d, j);
        return RF_ERR_MEMORY;
    }
    f->asked++;
    if (owed)
        f->owed_first++;
    else
        f->ask_position = j->end;
    job_list_push(&f->jobs, j);
    if (!submit)
        return RF_OK;
    if (d->control->settings.keeps_drawn)
        j->request.fetch.number = lookahead_publish(&d->control->lookahead, rfi_control_drawn_indices(d->control),
                                                    (const uint64_t *)f->sampler.indices.data, j->request.fetch.rows);
    rfi_job_submit(d, j, queue_for(loader, j));
    return RF_OK;
}

static rf_status ask(rf_loader *loader, map_feed *f, rf_error *error)
{
    return queue_step(loader, f, true, error);
}

static void fill(rf_loader *loader)
{
    map_feed *f = loader->feed;

    while (dispatch_has_room(&loader->dispatch, f->jobs.count)) {
        /* An epoch with no steps at all is followed by more of the same. */
        if (f->ask_ended && loader->looks_ahead && f->ask_position && f->ask_epoch + 1 < loader->options.epochs)
            ask_from_start(f, f->ask_epoch + 1);
        if (!can_ask(f) || ask(loader, f, NULL) != RF_OK)
            return;
    }
}

static bool is_current(const rf_loader *loader, const job *j)
{
    return j && j->request.fetch.epoch == loader->epoch;
}

static rf_status end_epoch(rf_loader *loader, const map_feed *f, rf_error *error)
{
    const rf_options *o = &loader->options;

    if (f->sampler_error.status != RF_OK) {
        loader->halted = true;
        return rfi_error_copy(error, &f->sampler_error);
    }
    loader->totals.dropped += options_have_sampler(o) ? f->sampler.dropped
                                                      : share_of(loader->context.source->info.length - f->frontier,
                                                                 (uint64_t)o->rank, (uint64_t)o->world_size);
    return RF_END;
}

/* Takes the job whose turn it is out of the queue, if it is done. */
static inline job *next_done(rf_loader *loader, map_feed *f)
{
    for (job *before = NULL, *j = f->jobs.first; is_current(loader, j); before = j, j = j->next) {
        if (job_is_done(&loader->dispatch, j))
            return job_list_remove(&f->jobs, before);
        if (!loader->options.unordered)
            break;
    }
    return NULL;
}

/*
 * The first job's worker has died, and what it carried is gone. Its replacement turns down the later jobs, which are
 * then all asked for again, in order. RF_AGAIN, unless the job has had its tries.
 */
static rf_status recover(rf_loader *loader, map_feed *f, rf_error *error)
{
    job *first = f->jobs.first;
    const result *r = &first->result;
    const unsigned queue = first->queue;

    for (job *j = first; j; j = j->next) {
        loader->waiter.awaited = j;
        if (j->queue == queue && !job_is_done(&loader->dispatch, j))
            return RF_AGAIN;
    }
    if (r->outcome == OUTCOME_LOST && !rfi_tries_count(&first->tries, r->lost.wait_status, r->lost.sample, false)) {
        loader->halted = true;
        return rfi_error_from_death(loader, r, &first->tries, error);
    }
    RETURN_ON_ERROR(rfi_carriers_restore(&loader->carriers, worker_for(loader, first), first, error));
    for (job *j = first; j; j = j->next) {
        if (j->queue != queue)
            continue;
        j->request.restores = j == first;
        rfi_job_submit(&loader->dispatch, j, queue);
    }
    loader->waiter.awaited = first;
    return RF_AGAIN;
}

static rf_status accept_job(rf_loader *loader, job *j, rf_error *error)
{
    RETURN_ON_ERROR(rfi_job_check(loader, j, loader->skips.in_epoch, error));
    RETURN_ON_ERROR(rfi_job_view(j, error));
    if (!j->result.carries || !loader->carriers.count)
        return RF_OK;
    return rfi_carriers_keep(&loader->carriers, worker_for(loader, j), j->batch, error);
}

static void pass_failed_step(map_feed *f)
{
    if (f->has_failed)
        f->frontier = max_u64(f->frontier, f->failed_end);
    f->has_failed = false;
}

static rf_status take(rf_loader *loader, rf_batch **batch, rf_error *error)
{
    map_feed *f = loader->feed;

    pass_failed_step(f);
    if (f->was_interrupted && f->jobs.first)
        rfi_job_submit(&loader->dispatch, f->jobs.first, queue_for(loader, f->jobs.first));
    f->was_interrupted = false;
    while (!f->jobs.first && f->ask_epoch == loader->epoch && can_ask(f))
        if (ask(loader, f, error) != RF_OK)
            return RF_ERR_MEMORY;
    if (!is_current(loader, f->jobs.first))
        return end_epoch(loader, f, error);

    job *j = next_done(loader, f);
    if (!j) {
        loader->waiter.awaited = f->jobs.first;
        return RF_AGAIN;
    }
    if (loader->carriers.count && j->result.outcome != OUTCOME_SERVED) {
        job_list_push_front(&f->jobs, j);
        return recover(loader, f, error);
    }

    const rf_status status = accept_job(loader, j, error);
    if (status == RF_OK) {
        f->frontier = max_u64(f->frontier, j->end);
        *batch = rfi_job_deliver(loader, j);
        loader->latest.pass = loader->epoch;
        return RF_OK;
    }

    if (loader->dispatch.server && !loader->carriers.count && rfi_interrupted()) {
        job_list_push_front(&f->jobs, j);
        f->was_interrupted = true;
        return status;
    }

    /* Such a worker fails requests faster than the others serve them, so going on would lose most of the epoch. */
    loader->halted = j->result.outcome == OUTCOME_SERVED && j->result.failed_to_start;
    f->has_failed = true;
    f->failed_start = j->start;
    f->failed_end = j->end;
    rfi_job_discard(&loader->dispatch, j);
    return status;
}

/* What a source carries depends on all that it has loaded. */
static rf_status load_and_drop(rf_loader *loader, rf_error *error)
{
    rf_batch *batch = NULL;
    const rf_status status = take(loader, &batch, error);

    rf_batch_release(batch);
    return status;
}

static rf_status drop_step(rf_loader *loader, map_feed *f, rf_error *error)
{
    pass_failed_step(f);
    while (!f->jobs.first && f->ask_epoch == loader->epoch && can_ask(f))
        RETURN_ON_ERROR(queue_step(loader, f, false, error));
    if (!is_current(loader, f->jobs.first))
        return end_epoch(loader, f, error);
    f->frontier = max_u64(f->frontier, f->jobs.first->end);
    rfi_job_discard(&loader->dispatch, job_list_remove(&f->jobs, NULL));
    return RF_OK;
}

static rf_status skip(rf_loader *loader, uint64_t *steps, rf_error *error)
{
    for (unsigned passed = 0; *steps; --*steps, passed++) {
        loader->waiter.awaited = NULL;
        if (passed == STEPS_SKIPPED_AT_ONCE)
            return RF_AGAIN;
        RETURN_ON_ERROR(loader->carriers.count ? load_and_drop(loader, error) : drop_step(loader, loader->feed, error));
        loader->totals.passed_over++;
    }
    return RF_OK;
}

static void move(rf_loader *loader, uint64_t epoch)
{
    map_feed *f = loader->feed;
    const bool fetched = epoch > loader->epoch && epoch <= f->ask_epoch;

    discard_before(loader, f, fetched ? epoch : RF_UNLIMITED);
    if (!fetched)
        ask_from_start(f, epoch);
    if (epoch <= loader->epoch)
        word_set(&loader->context.control->lookahead.hinted.next, 0);
    f->frontier = f->owed_first = f->owed_count = 0;
    f->has_failed = f->was_interrupted = false;
}

static void resize(rf_loader *loader, unsigned workers)
{
    rfi_dispatch_want(&loader->dispatch, workers);
}

static rf_status save(rf_loader *loader, state *s, rf_error *error)
{
    const map_feed *f = loader->feed;

    s->position = f->frontier;
    s->missing = calloc(f->jobs.count + f->owed_count + 1, sizeof *s->missing);
    if (!s->missing)
        return rfi_error_no_memory(error);
    if (f->has_failed && f->failed_start < f->frontier)
        s->missing[s->missing_count++] = f->failed_start;
    for (const job *j = f->jobs.first; is_current(loader, j) && j->start < f->frontier; j = j->next)
        s->missing[s->missing_count++] = j->start;
    for (size_t i = f->owed_first; i < f->owed_count; i++)
        s->missing[s->missing_count++] = f->owed[i];
    qsort(s->missing, s->missing_count, sizeof *s->missing, compare_u64);
    return RF_OK;
}

uint64_t rf_loader_position(const rf_loader *loader)
{
    if (loader->style != &rfi_map_feed || !loader->feed)
        return RF_UNKNOWN;

    const map_feed *f = loader->feed;
    uint64_t position = f->has_failed ? min_u64(f->failed_start, f->frontier) : f->frontier;
    if (is_current(loader, f->jobs.first))
        position = min_u64(position, f->jobs.first->start);
    return f->owed_first < f->owed_count ? min_u64(position, f->owed[f->owed_first]) : position;
}

const feed_style rfi_map_feed = {open_feed, close_feed, fill, take, skip, move, resize, save};

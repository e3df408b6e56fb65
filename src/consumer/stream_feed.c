/*
 * The feed of an iterable source. The next batch comes from the live shard with the least (batches delivered, index),
 * which depends on nothing but what a saved state holds. The shards' tails follow, and then any padding, until the
 * schedule's steps are up.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "consumer/options.h"
#include "consumer/padding.h"
#include "plan/cursor.h"

typedef struct {
    size_t count;
    size_t tails;   /* being held, and so not ahead of the consumer */
    bool retiring;  /* workers that are not wanted still own shards */
    bool hints_due; /* since the epoch began */
    padding padding;
    shard shards[];
} stream_feed;

static int compare_index(const void *index, const void *saved)
{
    const uint64_t a = *(const uint64_t *)index, b = ((const shard_state *)saved)->index;

    return (a > b) - (a < b);
}

static rf_status resume_shard(shard *s, state *saved, rf_error *error)
{
    shard_state *found = bsearch(&s->delivered.index, saved->shards, saved->shard_count, sizeof *found, compare_index);

    if (!found)
        return rf_error_set(error, RF_ERR_STATE,
                            "the state is that of rank %" PRIu64 " of %" PRIu64 ", and lacks shard %" PRIu64
                            "; give each rank its own, or join all of them with rf_state_merge()",
                            saved->rank, saved->world_size, s->delivered.index);
    s->delivered = *found;
    s->ended = found->done;
    found->cursor = (bytes){0};
    return RF_OK;
}

static rf_status open_schedule(rf_loader *loader, stream_feed *f, const state *saved, rf_error *error)
{
    schedule *plan = &loader->schedule;
    rf_status status = rfi_schedule_init(plan, &loader->context.source->info, &loader->options, error);

    if (status == RF_OK && saved)
        status = rfi_schedule_resume(plan, saved, error);
    rfi_padding_rewind(loader, &f->padding);
    f->hints_due = true;

    /* A worker would take its parts on into the next epoch, where they are dealt anew. */
    if (plan->deal != &plan->usual) {
        loader->begun = loader->looks_ahead;
        loader->looks_ahead = false;
    }
    return status;
}

static rf_status open_feed(rf_loader *loader, state *saved, rf_error *error)
{
    const uint64_t rank = (uint64_t)loader->options.rank, world = (uint64_t)loader->options.world_size;
    const size_t count = loader->context.control->settings.own_shards;
    stream_feed *f = loader->feed = calloc(1, sizeof *f + count * sizeof(shard));
    rf_status status = f ? open_schedule(loader, f, saved, error) : rfi_error_no_memory(error);

    for (unsigned i = 0; f && status == RF_OK && i < count; i++) {
        shard *s = &f->shards[f->count++];

        s->number = i;
        s->delivered.index = rank + i * world;
        if (saved)
            status = resume_shard(s, saved, error);
        else if (!cursor_set_fresh(&s->delivered.cursor, loader->epoch))
            status = rfi_error_no_memory(error);
    }
    return status;
}

static void close_feed(rf_loader *loader)
{
    stream_feed *f = loader->feed;

    for (shard *s = f->shards; s < f->shards + f->count; s++) {
        rfi_shard_restart(loader, s);
        if (s->tail)
            rfi_job_discard(&loader->dispatch, s->tail);
        rfi_bytes_free(&s->delivered.cursor);
    }
    rfi_padding_close(loader, &f->padding);
    rfi_schedule_free(&loader->schedule);
    free(f);
}

/* A worker stays until the last of its shards has gone to another. */
static void keep_owners(rf_loader *loader, stream_feed *f)
{
    unsigned needed = loader->workers;

    for (const shard *s = f->shards; s < f->shards + f->count; s++)
        if ((s->open || s->jobs.count) && s->owner >= needed)
            needed = s->owner + 1;
    f->retiring = needed > loader->workers;
    rfi_dispatch_want(&loader->dispatch, needed);
}

static void resize(rf_loader *loader, unsigned workers)
{
    stream_feed *f = loader->feed;

    for (shard *s = f->shards; s < f->shards + f->count; s++) {
        s->next_owner = s->number % workers;
        rfi_shard_hand_over(loader, s);
    }
    keep_owners(loader, f);
}

/*
 * The shard whose next read is needed soonest. Each has a quota, because a worker that reaches the end of a shard goes
 * on into the next epoch: the last shard left would otherwise fill the whole depth with batches that are due late.
 */
static shard *next_to_ask(rf_loader *loader, stream_feed *f, uint64_t quota)
{
    shard *best = NULL;
    uint64_t soonest = UINT64_MAX;
    bool held_up = false;

    for (shard *s = f->shards; s < f->shards + f->count; s++) {
        const uint64_t due = (s->ended ? INT64_MAX : s->delivered.batches) + s->jobs.count;
        if (due >= soonest || s->jobs.count >= quota)
            continue;
        if ((s->open && !s->ended) || rfi_shard_can_ask(loader, s)) {
            best = s;
            soonest = due;
        } else if (!s->ended) {
            held_up = true;
        }
    }

    /* The room is kept for a live shard that is changing hands. */
    return best && best->ended && held_up ? NULL : best;
}

/* Before any read, or a worker's shards would each wait in turn for their first part to be fetched. */
static void send_hints(rf_loader *loader, stream_feed *f)
{
    for (size_t i = 0; loader->context.source->base->iterable.foresee && i < f->count; i++)
        rfi_shard_send_hint(loader, &f->shards[i]);
    f->hints_due = false;
}

static void fill(rf_loader *loader)
{
    stream_feed *f = loader->feed;
    const dispatcher *d = &loader->dispatch;
    const schedule *plan = &loader->schedule;
    const uint64_t quota = divide_up(d->prefetch.depth, f->count);

    /* What a source that is not replayable gives past the epoch's last step would be lost for good. */
    const uint64_t most =
        loader->context.source->info.replayable ? RF_UNLIMITED : plan->steps - min_u64(plan->step, plan->steps);

    if (f->hints_due)
        send_hints(loader, f);
    for (shard *s; d->in_flight - f->tails < most && dispatch_has_room(d, d->in_flight - f->tails) &&
                   (s = next_to_ask(loader, f, quota));)
        if (rfi_shard_ask(loader, s, NULL) != RF_OK)
            break;
    if (f->retiring)
        keep_owners(loader, f);
}

/* With `ready`, only among those whose next batch is there. */
static inline shard *next_in_turn(rf_loader *loader, stream_feed *f, bool ready)
{
    shard *best = NULL;

    for (shard *s = f->shards; s < f->shards + f->count; s++)
        if (!s->ended && (!best || s->delivered.batches < best->delivered.batches) &&
            (!ready || (s->jobs.first && job_is_done(&loader->dispatch, s->jobs.first))))
            best = s;
    return best;
}

/* A tail's skipped samples are listed when it is reached. A resume reads it again, and must not list them again. */
static void reach_tail(rf_loader *loader, stream_feed *f, shard *s, job *j)
{
    s->ended = true;
    if (!s->delivered.tail_reached)
        rfi_job_list_skips(loader, j);
    s->delivered.tail_reached = true;
    if (loader->options.keep_tails || !j->result.rows) {
        s->delivered.done = true;
        loader->totals.dropped += j->result.rows;
        rfi_job_discard(&loader->dispatch, j);
    } else {
        s->tail = j;
        f->tails++;
    }
}

static void drop_batch(rf_loader *loader, job *j)
{
    rfi_job_list_skips(loader, j);
    loader->totals.dropped += j->result.rows;
    rfi_job_discard(&loader->dispatch, j);
}

/* Deals with a shard's first job, which is done. Leaves `*batch` NULL if it makes none. */
static inline rf_status take_from(rf_loader *loader, stream_feed *f, shard *s, rf_batch **batch, rf_error *error)
{
    const rf_options *o = &loader->options;
    job *j = s->jobs.first;

    if (shard_job_is_lost(j))
        return rfi_shard_recover(loader, s, error);

    rf_status status = s->delivered.tail_reached && job_succeeded(j) ? RF_OK : rfi_job_check(loader, j, error);
    if (status != RF_OK || (status = rfi_job_view(j, error)) != RF_OK)
        return status;

    const bool dropped = !j->result.tail && schedule_spreads_drops(&loader->schedule) &&
                         rfi_ending_drops(loader, f->shards, f->count, s);
    if (!j->result.tail && !rfi_bytes_assign(&s->delivered.cursor, job_cursor(j), j->result.cursor_size))
        return rfi_error_no_memory(error);
    job_list_remove(&s->jobs, NULL);
    s->tries = (tries){0};
    if (j->result.tail)
        rfi_ending_count(s, j);
    if (j->result.tail && !(o->keep_tails && j->result.rows && !o->drop_last && !schedule_is_over(&loader->schedule))) {
        reach_tail(loader, f, s, j);
        return RF_OK;
    }
    s->delivered.batches++;
    s->ended = s->delivered.done = j->result.tail;
    if (dropped)
        drop_batch(loader, j);
    else
        *batch = rfi_job_deliver(loader, j);
    return RF_OK;
}

/* What follows once every shard has ended. */
static rf_status take_last(rf_loader *loader, stream_feed *f, rf_batch **batch, rf_error *error)
{
    const schedule *plan = &loader->schedule;
    const rf_status status = rfi_tails_merge(loader, f->shards, f->count, batch, error);

    f->tails = 0;
    for (size_t i = 0; i < f->count; i++)
        f->tails += f->shards[i].tail != NULL;
    if (status != RF_END)
        return status;
    loader->halted = rfi_ending_check(loader, f->shards, f->count, error) != RF_OK;
    if (loader->halted)
        return error->status;
    if (plan->steps == RF_UNKNOWN || schedule_is_over(plan))
        return RF_END;
    return rfi_padding_take(loader, &f->padding, batch, error);
}

static inline rf_status take_next(rf_loader *loader, stream_feed *f, rf_batch **batch, rf_error *error)
{
    while (!*batch) {
        shard *s = loader->options.unordered ? next_in_turn(loader, f, true) : NULL;

        if (!s && !(s = next_in_turn(loader, f, false)))
            return take_last(loader, f, batch, error);
        if (!s->jobs.first && f->hints_due)
            send_hints(loader, f);
        if (!s->jobs.first && rfi_shard_ask(loader, s, error) != RF_OK)
            return RF_ERR_MEMORY;
        if (!job_is_done(&loader->dispatch, s->jobs.first)) {
            loader->waiter.awaited = s->jobs.first;
            return RF_AGAIN;
        }

        /* Going on after an error would pass the rest of the shard over, as if the data ended there. */
        const rf_status status = take_from(loader, f, s, batch, error);
        loader->halted = status != RF_OK;
        if (status != RF_OK)
            return status;
    }
    return RF_OK;
}

static rf_status take(rf_loader *loader, rf_batch **batch, rf_error *error)
{
    stream_feed *f = loader->feed;

    if (schedule_is_over(&loader->schedule))
        rfi_ending_cut(loader, f->shards, f->count);

    const rf_status status = take_next(loader, f, batch, error);
    if (status != RF_OK)
        return status;
    loader->schedule.step++;
    if (f->padding.watching)
        rfi_padding_keep(loader, &f->padding, *batch);
    return RF_OK;
}

static void move(rf_loader *loader, uint64_t epoch)
{
    stream_feed *f = loader->feed;

    for (size_t i = 0; i < f->count; i++)
        rfi_shard_move(loader, &f->shards[i], epoch);
    f->tails = 0;
    loader->looks_ahead = rfi_options_look_ahead(&loader->options, loader->context.source);
    f->hints_due = true;
    rfi_schedule_rewind(&loader->schedule);
    rfi_padding_rewind(loader, &f->padding);
}

static rf_status save(rf_loader *loader, state *s, rf_error *error)
{
    const stream_feed *f = loader->feed;

    rfi_schedule_save(&loader->schedule, s);
    s->all_shards = loader->options.shards;
    s->shards = calloc(f->count, sizeof *s->shards);
    for (; s->shards && s->shard_count < f->count; s->shard_count++) {
        const shard_state *delivered = &f->shards[s->shard_count].delivered;
        shard_state *copy = &s->shards[s->shard_count];

        *copy = *delivered;
        copy->cursor = (bytes){0};
        if (!rfi_bytes_assign(&copy->cursor, delivered->cursor.data, delivered->cursor.size))
            break;
    }
    if (s->shard_count < f->count)
        return rfi_error_no_memory(error);
    if (!loader->context.source->info.replayable && !(loader->untouched && rfi_state_is_at_start(s)))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the source can be read only once, as a pipe can (it is not `replayable`), "
                            "so a state can be saved only between epochs");
    return RF_OK;
}

const feed_style rfi_stream_feed = {open_feed, close_feed, fill, take, move, resize, save};

#include "consumer/stream_feed.h"

#include <stdlib.h>

#include "base/error.h"
#include "consumer/options.h"
#include "plan/ranks.h"

/* While it passes over the steps of earlier epochs, a call returns this often, so that the caller can be interrupted.
 */
enum { STEPS_PASSED_AT_ONCE = 4096 };

/* ---- Opening and closing --------------------------------------------------------------------------------------- */

static turn_rule choose_turns(const rf_loader *loader, size_t shards)
{
    const rf_source *source = loader->context.source;
    const rf_options *o = &loader->options;

    if (shards == 1)
        return TURNS_BY_BLOCK;
    if (o->shuffle)
        return o->keep_tails ? TURNS_BY_BLOCK : TURNS_BY_ROW;
    if (o->unordered || (o->keep_tails && !source_makes_batches(source)))
        return TURNS_BY_BLOCK;
    if (source->info.parts && loader->schedule.plan.count == 1)
        return TURNS_BY_PART;

    /* The shards of a live source, such as a queue, need not wait for each other within a batch. */
    return o->keep_tails || !source->info.replayable ? TURNS_BY_BLOCK : TURNS_BY_ROW;
}

static void adopt_schedule(rf_loader *loader, stream_feed *f)
{
    const rf_options *o = &loader->options;
    assembler *a = &f->assembler;

    a->shards = f->shards;
    a->count = share_of(o->shards, (uint64_t)o->rank, (uint64_t)o->world_size);
    a->rule = choose_turns(loader, a->count);
    a->shares_parts = a->rule == TURNS_BY_PART && loader->schedule.plan.divisions->groups < o->shards;
    a->grows = (o->workers || a->rule == TURNS_BY_ROW) && loader->context.source->info.replayable && !o->keep_tails &&
               !o->prefetch && !o->prefetch_bytes;
    for (size_t i = 0; i < a->count; i++)
        f->shards[i].delivered.index = (uint64_t)o->rank + i * (uint64_t)o->world_size;
}

static void dispose(rf_loader *loader, stream_feed *f, stream_step *step)
{
    if (!step)
        return;
    if (!rfi_step_withdraw(loader, step)) {
        step_list_push(&f->abandoned, step);
        return;
    }
    rfi_step_clear(loader, step);
    step->next = f->spare;
    f->spare = step;
}

static void dispose_abandoned(rf_loader *loader, stream_feed *f)
{
    step_list steps = f->abandoned;

    f->abandoned = (step_list){0};
    while (steps.first)
        dispose(loader, f, step_list_pop(&steps));
}

static void discard_steps(rf_loader *loader, stream_feed *f)
{
    while (f->steps.first)
        dispose(loader, f, step_list_pop(&f->steps));
    dispose(loader, f, f->unfinished);
    f->unfinished = NULL;
    f->error.status = RF_OK;
    assembler_next_step(&f->assembler);
}

static void rewind_padding(rf_loader *loader, stream_feed *f)
{
    dispose(loader, f, rfi_padding_rewind(loader, &f->padding, &f->delivered));
}

/* Has the assembler go on from what has been delivered. */
static rf_status seek_delivered(rf_loader *loader, stream_feed *f, rf_error *error)
{
    assembler *a = &f->assembler;

    discard_steps(loader, f);
    for (shard *s = a->shards; s < a->shards + a->count; s++)
        RETURN_ON_ERROR(rfi_shard_seek(loader, s, &s->delivered, error));
    f->assembled = f->delivered;
    f->pads = false;
    f->hints_due = true;
    a->epoch = f->delivered.epoch;
    rfi_assembler_start(a, f->delivered.pass, f->delivered_turn);
    return RF_OK;
}

static void rewind_delivered(rf_loader *loader, stream_feed *f, uint64_t epoch, uint64_t pass)
{
    f->delivered = (stream_place){.epoch = epoch, .steps = rfi_schedule_steps(&loader->schedule, pass), .pass = pass};
    f->delivered_turn = 0;
    for (size_t i = 0; i < f->assembler.count; i++)
        shard_state_rewind(&f->shards[i].delivered, pass);
}

/* The place in a stream that continues is found by going through it from its start. */
static uint64_t first_epoch_towards(const rf_loader *loader, uint64_t epoch)
{
    return loader->continues && loader->context.source->info.replayable ? 0 : epoch;
}

static rf_status open_feed(rf_loader *loader, state *saved, rf_error *error)
{
    const size_t capacity = loader->context.control->settings.own_shards;
    stream_feed *f = loader->feed = calloc(1, sizeof *f + capacity * sizeof(shard));

    if (!f)
        return rfi_error_no_memory(error);
    f->capacity = capacity;
    f->runs_ahead = loader->options.workers && loader->context.source->transforms;
    for (unsigned i = 0; i < capacity; i++) {
        shard *s = &f->shards[i];

        s->number = i;
        if (!cursor_set_fresh(&s->delivered.cursor, 0) || !cursor_set_fresh(&s->assembled.cursor, 0))
            return rfi_error_no_memory(error);
    }
    adopt_schedule(loader, f);
    if (!saved) {
        const uint64_t first = first_epoch_towards(loader, loader->epoch);
        rewind_delivered(loader, f, first, first);
    } else if (saved->place.mid_pass && !saved->place.step && !loader->continues) {
        /* Epochs have become whole passes since, so this one is not left with the rest of another's. */
        rewind_delivered(loader, f, saved->epoch, saved->epoch);
    } else if (rfi_state_is_at_start(saved)) {
        rewind_delivered(loader, f, saved->place.epoch, saved->place.pass);
    } else {
        RETURN_ON_ERROR(rfi_schedule_resume(&loader->schedule, saved, &f->delivered, error));
        RETURN_ON_ERROR(rfi_stream_feed_resume(f, saved, error));
    }
    rewind_padding(loader, f);
    return seek_delivered(loader, f, error);
}

static void free_steps(rf_loader *loader, stream_step *step)
{
    while (step) {
        stream_step *next = step->next;

        rfi_step_free(loader, step);
        free(step);
        step = next;
    }
}

static void close_feed(rf_loader *loader)
{
    stream_feed *f = loader->feed;

    if (f->unfinished)
        step_list_push(&f->abandoned, f->unfinished);
    if (f->padding.step)
        step_list_push(&f->abandoned, f->padding.step);
    free_steps(loader, f->steps.first);
    free_steps(loader, f->abandoned.first);
    free_steps(loader, f->spare);
    for (size_t i = 0; i < f->capacity; i++)
        rfi_shard_free(loader, &f->shards[i]);
    rfi_shard_free(loader, &f->padding.reader);
    buffer_pool_put(loader->buffers, f->padding.pattern);
    free(f);
}

/* ---- Keeping the workers busy ---------------------------------------------------------------------------------- */

/* Before any read, or a worker's shards would each wait in turn for their first part to be fetched. */
static void send_hints(rf_loader *loader, stream_feed *f)
{
    const rf_iterable_spec *spec = &loader->context.source->base->iterable;

    for (size_t i = 0; spec->foresee && spec->parts && i < f->assembler.count; i++)
        rfi_shard_send_hint(loader, &f->shards[i]);
    f->hints_due = false;
}

static bool may_load(const rf_loader *loader, uint64_t epoch)
{
    return epoch < loader->options.epochs && epoch <= loader->epoch + loader->looks_ahead;
}

static read_limits limits_of(const rf_loader *loader, const stream_feed *f)
{
    const stream_place *at = &f->assembled;
    const bool next_pass = loader->continues ? loader->looks_ahead : may_load(loader, at->epoch + 1);
    read_limits limits = {.last_pass = at->pass + next_pass, .most_blocks = RF_UNLIMITED, .steps = f->steps.count};

    /* What such a source gives past the epoch's last step would be lost for good, or be loaded again in the next. */
    const rf_source *source = loader->context.source;
    if ((!source->info.replayable || source->carries) && !loader->continues && f->assembler.rule != TURNS_BY_ROW)
        limits.most_blocks = at->steps - min_u64(at->step, at->steps);
    return limits;
}

static void fill(rf_loader *loader)
{
    stream_feed *f = loader->feed;

    if (!loader->options.workers)
        return;
    if (f->abandoned.first)
        dispose_abandoned(loader, f);
    if (f->hints_due && may_load(loader, f->assembled.epoch))
        send_hints(loader, f);
    if (f->runs_ahead && f->assembler.stirred && may_load(loader, f->assembled.epoch))
        rfi_assembler_read_ahead(loader, &f->assembler, limits_of(loader, f));
    while (f->runs_ahead && f->error.status == RF_OK && may_load(loader, f->assembled.epoch) &&
           dispatch_has_room(&loader->dispatch, f->steps.count) && rfi_epochs_add_step(loader, f) == RF_OK)
        continue;
    if (f->assembler.stirred && may_load(loader, f->assembled.epoch))
        rfi_assembler_read_ahead(loader, &f->assembler, limits_of(loader, f));
    if (f->retiring)
        rfi_owners_keep(loader, f);
}

/* ---- Delivering ------------------------------------------------------------------------------------------------ */

static const unsigned char *notes_of(const block_use *use)
{
    return (const unsigned char *)buffer_block(&use->block->batch->buffer, BLOCK_NOTES) + use->notes_begin;
}

/* Fails with the step's error if it has one, or if its skipped samples would exceed the budget. */
static rf_status check_step(rf_loader *loader, const stream_step *step, rf_error *error)
{
    uint64_t skipped = loader->skips.in_epoch;

    for (const block_use *use = step_uses(step); step->bad_records && use != step_uses_end(step); use++)
        if (use->notes_end > use->notes_begin)
            RETURN_ON_ERROR(rfi_skips_check(loader, notes_of(use), use->notes_end - use->notes_begin, &skipped, error));
    return step->assembly ? rfi_job_check(loader, step->assembly, skipped, error) : RF_OK;
}

static void count_step(rf_loader *loader, const stream_step *step)
{
    for (const block_use *use = step_uses(step); step->bad_records && use != step_uses_end(step); use++)
        if (use->notes_end > use->notes_begin)
            rfi_skips_list(loader, notes_of(use), use->notes_end - use->notes_begin);
    if (step->assembly && step->assembly->result.notes_size)
        rfi_job_list_skips(loader, step->assembly);
    loader->totals.dropped += step->dropped;
    loader->totals.unfinished += step->unfinished;
}

/* So that moving the delivered place cannot fail half way. */
static rf_status reserve_places(rf_loader *loader, const stream_step *step, rf_error *error)
{
    for (const block_use *use = step_uses(step); use != step_uses_end(step); use++) {
        if (use->closes && !rfi_bytes_reserve(&use->shard->delivered.cursor, use->block->result.cursor_size))
            return rfi_error_no_memory(error);
        if (keeps_marks(loader))
            RETURN_ON_ERROR(rfi_marks_reserve(loader, &use->shard->delivered, error));
        if (use->block->result.landmarks)
            RETURN_ON_ERROR(rfi_trail_extend(step, use, error));
        if (use->block->result.carries && loader->carriers.count)
            RETURN_ON_ERROR(rfi_carriers_reserve(&loader->carriers, use->shard->number, use->block->batch, error));
    }
    return RF_OK;
}

/* Moves the delivered place past the first step. `batch` has the buffer of any block that the step has given away. */
static void pass_step(rf_loader *loader, stream_feed *f, rf_batch *batch)
{
    stream_step *step = step_list_pop(&f->steps);
    const bool new_pass = step->place.pass != f->delivered.pass;

    for (const block_use *use = step_uses(step); use != step_uses_end(step); use++) {
        shard_state *place = &use->shard->delivered;
        rf_batch *block = use->block->batch ? use->block->batch : batch;

        if (use->closes && block)
            rfi_bytes_assign(&place->cursor, buffer_block(&block->buffer, BLOCK_CURSOR),
                             use->block->result.cursor_size);
        if (use->block->result.carries && loader->carriers.count && block)
            rfi_carriers_keep(&loader->carriers, use->shard->number, block, NULL);
        if (keeps_marks(loader) && block)
            rfi_marks_keep(place, use, block);
        place->rows = use->closes ? 0 : use->end;
        place->transformed = false;
        place->records = use->records;
        place->batches = use->batches;
    }
    f->delivered = step->place;
    f->delivered_turn = step->turn;
    for (shard *s = f->shards; new_pass && s < f->shards + f->assembler.count; s++)
        if (!loader->continues || shard_state_is_fresh(&s->delivered, f->delivered.pass))
            shard_state_rewind(&s->delivered, f->delivered.pass);
    if (step->kind == STEP_END)
        rewind_padding(loader, f);
    dispose(loader, f, step);
}

static void note_batch(rf_loader *loader, stream_feed *f, const stream_step *step, const rf_batch *batch)
{
    loader->totals.bytes += rfi_table_bytes(&batch->table);
    loader->latest.pass = step->place.pass;
    loader->latest.shards = loader->options.shards;
    loader->latest.earlier_rows = step->earlier_rows ? rfi_trail_earlier_rows(step, batch) : 0;
    if (f->padding.watching)
        rfi_padding_keep(loader, &f->padding, batch);
}

/* For a first step that is ready. Leaves `*batch` NULL if it makes none. */
static rf_status deliver(rf_loader *loader, stream_feed *f, rf_batch **batch, rf_error *error)
{
    stream_step *step = f->steps.first;

    RETURN_ON_ERROR(check_step(loader, step, error));
    RETURN_ON_ERROR(reserve_places(loader, step, error));
    if (step->kind == STEP_PADDING)
        RETURN_ON_ERROR(rfi_padding_take(loader, &f->padding, step->place.pass, batch, error));
    count_step(loader, step);
    if (step->kind == STEP_BATCH)
        RETURN_ON_ERROR(rfi_step_batch(loader, step, batch, error));
    if (*batch)
        note_batch(loader, f, step, *batch);

    const step_kind kind = step->kind;
    pass_step(loader, f, *batch);
    return kind == STEP_END ? RF_END : RF_OK;
}

static rf_status await(rf_loader *loader, stream_feed *f, job *j)
{
    const assembler *a = &f->assembler;

    loader->waiter.awaited = j;
    loader->waiter.any |= f->runs_ahead || (a->rule == TURNS_BY_PART && loader->workers > 1);
    f->assembler.stirred = true;
    return RF_AGAIN;
}

/* Has a first step. */
static rf_status reach_step(rf_loader *loader, stream_feed *f, rf_error *error)
{
    if (f->hints_due)
        send_hints(loader, f);

    const rf_status status = f->error.status ? f->error.status : rfi_epochs_add_step(loader, f);
    if (status == RF_AGAIN)
        return await(loader, f, f->assembler.awaited);
    if (status == RF_OK)
        return RF_OK;
    return f->assembler.failed ? rfi_job_check(loader, f->assembler.failed, 0, error)
                               : rfi_error_copy(error, &f->error);
}

/* With `only_passes`, it stops before the first step that would make a batch. */
static inline rf_status take_next(rf_loader *loader, stream_feed *f, rf_batch **batch, bool only_passes,
                                  rf_error *error)
{
    for (unsigned passed = 0; !*batch;) {
        stream_step *step = f->steps.first;

        if (only_passes && !is_passed_over(loader, &f->delivered, STEP_BATCH))
            return RF_OK;
        if (!step) {
            RETURN_ON_ERROR(reach_step(loader, f, error));
            continue;
        }
        if (!is_passed_over(loader, &f->delivered, step->kind)) {
            if (!step_is_ready(loader, step))
                return await(loader, f, step->assembly);
            RETURN_ON_ERROR(deliver(loader, f, batch, error));
            continue;
        }
        RETURN_ON_ERROR(reserve_places(loader, step, error));
        loader->totals.passed_over += f->delivered.epoch == loader->epoch && step->place.step > f->delivered.step;
        pass_step(loader, f, NULL);
        if (++passed == STEPS_PASSED_AT_ONCE)
            return await(loader, f, NULL);
    }
    return RF_OK;
}

/* Going on after an error would pass the rest of a shard over, as if the data ended there. */
static rf_status take(rf_loader *loader, rf_batch **batch, rf_error *error)
{
    const rf_status status = take_next(loader, loader->feed, batch, false, error);

    loader->halted = status < 0;
    return status;
}

/* The steps of this epoch that are behind the caller. */
static uint64_t steps_gone(const rf_loader *loader, const stream_feed *f)
{
    return max_u64(loader->first_step, f->delivered.epoch == loader->epoch ? f->delivered.step : 0);
}

static rf_status skip(rf_loader *loader, uint64_t *steps, rf_error *error)
{
    stream_feed *f = loader->feed;
    const uint64_t before = steps_gone(loader, f), passed = loader->totals.passed_over;
    const uint64_t owed = before - (f->delivered.epoch == loader->epoch ? f->delivered.step : 0);
    rf_batch *none = NULL;

    loader->skip_until = max_u64(loader->skip_until, before + min_u64(*steps, INT64_MAX));

    const rf_status status = take_next(loader, f, &none, true, error);
    const uint64_t gone = loader->totals.passed_over - passed;
    *steps -= min_u64(*steps, gone - min_u64(gone, owed));
    loader->halted = status < 0;
    return status;
}

/* ---- Changing the epoch ---------------------------------------------------------------------------------------- */

/* The epoch that was resumed under another plan is over. */
static void change_schedule(rf_loader *loader, stream_feed *f)
{
    discard_steps(loader, f);
    for (shard *s = f->shards; s < f->shards + f->assembler.count; s++)
        rfi_shard_stop(loader, s);
    rfi_plans_change(loader);
    adopt_schedule(loader, f);
    rfi_owners_resize(loader, loader->workers);
}

/* Keeps what has been read or assembled for the next epoch. */
static void skip_rest_of_epoch(rf_loader *loader, stream_feed *f)
{
    const uint64_t next = f->delivered.epoch + 1;

    if (f->assembled.epoch < next) {
        discard_steps(loader, f);
        rfi_epochs_begin(loader, f, next, next);
    }
    for (bool ended = false; f->steps.first && !ended;) {
        ended = f->steps.first->kind == STEP_END;
        dispose(loader, f, step_list_pop(&f->steps));
    }
    rewind_delivered(loader, f, next, next);
    rewind_padding(loader, f);
}

static void move(rf_loader *loader, uint64_t epoch)
{
    stream_feed *f = loader->feed;
    const bool replans = loader->next_schedule.plan.shards != 0;
    const uint64_t at = f->delivered.epoch;

    /* The steps that have been assembled for epochs before the loader's have no batches. */
    const bool goes_on = !replans && !loader->halted && epoch >= loader->epoch;
    if (goes_on && epoch == at && f->delivered.step == 0)
        return;
    if (goes_on && epoch > at && first_epoch_towards(loader, epoch) < epoch)
        return;
    if (goes_on && epoch == at + 1 && loader->looks_ahead && !loader->continues) {
        skip_rest_of_epoch(loader, f);
        return;
    }

    const uint64_t first = replans ? epoch : first_epoch_towards(loader, epoch);
    if (replans)
        change_schedule(loader, f);
    rewind_delivered(loader, f, first, first);
    rewind_padding(loader, f);
    f->error.status = seek_delivered(loader, f, &f->error);
}

const feed_style rfi_stream_feed = {open_feed,         close_feed,          fill, take, skip, move,
                                    rfi_owners_resize, rfi_stream_feed_save};

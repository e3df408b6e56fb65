/*
 * Cuts a stream into epochs. As a rule an epoch is one pass over the data, padded or cut to its steps if it has a set
 * number. But `steps_per_epoch` only marks off the epochs of a stream that `continues`: each goes on where the last
 * stopped, and one pass follows another.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "consumer/stream_feed.h"

/* This many copies are no more than keeping uneven ranks in step may take. */
enum { FEW_COPIES = 16 };

rf_status rfi_epochs_check_padding(const rf_options *options, uint64_t batches, rf_error *error)
{
    const uint64_t steps = options->steps_per_epoch;

    if (batches >= steps - steps / 2 || steps - batches <= FEW_COPIES)
        return RF_OK;
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "`steps_per_epoch` is %" PRIu64 ", but the data gives a rank only %" PRIu64
                        " batch%s, so most of an epoch would be copies of one batch; lower it, or repeat the data "
                        "with a mix that has until=\"forever\"",
                        steps, batches, batches == 1 ? "" : "es");
}

void rfi_epochs_begin(rf_loader *loader, stream_feed *f, uint64_t epoch, uint64_t pass)
{
    f->assembled = (stream_place){.epoch = epoch, .steps = rfi_schedule_steps(&loader->schedule, pass), .pass = pass};
    f->assembler.epoch = epoch;
    f->pads = false;
    f->hints_due = true;
    rfi_assembler_enter_pass(loader, &f->assembler, pass, loader->continues);
}

static rf_status finish_step(rf_loader *loader, stream_feed *f, step_kind kind)
{
    stream_step *step = f->unfinished;

    if (kind == STEP_BATCH && !is_passed_over(loader, &f->assembled, kind))
        RETURN_ON_ERROR(rfi_step_submit(loader, step, f->assembled.epoch, &f->error));
    f->runs_ahead |= step->assembly && loader->options.workers;
    f->assembled.step += kind == STEP_BATCH || kind == STEP_PADDING;
    step->kind = kind;
    step->place = f->assembled;
    step->turn = f->assembler.turn;
    if (kind == STEP_DROP)
        step->dropped = step->rows;
    step_list_push(&f->steps, step);
    f->unfinished = NULL;
    assembler_next_step(&f->assembler);
    return RF_OK;
}

/* The records that this rank's shards should have had in the pass, or RF_UNKNOWN. */
static uint64_t expected_records(const rf_loader *loader, const assembler *a)
{
    uint64_t total = 0;

    for (const shard *s = a->shards; s < a->shards + a->count; s++) {
        const uint64_t length = rfi_schedule_length(&loader->schedule, s->assembled.index, a->pass);
        if (length == RF_UNKNOWN)
            return RF_UNKNOWN;
        total += length;
    }
    return total;
}

/* Once every shard has ended: fails if they show the source's length to be wrong. */
static rf_status check_length(const rf_loader *loader, const assembler *a, rf_error *error)
{
    const uint64_t length = loader->context.source->info.length;
    bool counted = true;
    uint64_t seen = 0;

    if (length == RF_UNKNOWN)
        return RF_OK;
    for (const shard *s = a->shards; s < a->shards + a->count; s++) {
        if (s->assembled.records == RF_UNKNOWN || !shard_state_is_fresh(&s->assembled, a->pass + 1))
            counted = false;
        else
            seen += s->assembled.records;
    }

    const bool all = counted && a->count == loader->options.shards && !loader->schedule.kept;
    if (seen > length || (all && seen < length))
        return rf_error_set(error, RF_ERR_SOURCE,
                            "the source's `length` is %" PRIu64 ", but epoch %" PRIu64 " had %s%" PRIu64
                            " samples, bad ones included; has the data changed? Leave out a length that is not exact",
                            length, a->epoch, all ? "" : "at least ", seen);

    /* A part that is read whole is checked as it ends, but one that is read in slices or shared only here. */
    const uint64_t expected = counted && !all ? expected_records(loader, a) : RF_UNKNOWN;
    if (expected == RF_UNKNOWN || expected == seen)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SOURCE,
                        "this rank should have %" PRIu64 " samples, bad ones included, but has %" PRIu64
                        "; has the data changed since it was counted?",
                        expected, seen);
}

/* The records that the live shards have yet to give, or RF_UNKNOWN. */
static uint64_t records_left(const rf_loader *loader, const assembler *a)
{
    uint64_t left = 0;

    for (const shard *s = a->shards; s < a->shards + a->count; s++) {
        if (s->pass != a->pass)
            continue;

        const uint64_t length = rfi_schedule_length(&loader->schedule, s->assembled.index, a->pass);
        if (length == RF_UNKNOWN)
            return RF_UNKNOWN;
        left += length - min_u64(length, s->assembled.records);
    }
    return left;
}

static rf_status end_epoch(rf_loader *loader, stream_feed *f)
{
    assembler *a = &f->assembler;
    stream_step *step = f->unfinished;
    const uint64_t next = f->assembled.epoch + 1;

    for (const shard *s = a->shards; s < a->shards + a->count; s++)
        step->dropped += rfi_schedule_thinned(&loader->schedule, s->assembled.index, a->pass);
    if (!loader->continues) {
        rfi_epochs_begin(loader, f, next, next);
    } else if (!a->live) {
        rfi_epochs_begin(loader, f, next, a->pass + 1);
    } else {
        f->assembled.epoch = a->epoch = next;
        f->assembled.step = 0;
        f->assembled.mid_pass = true;
    }
    return finish_step(loader, f, STEP_END);
}

/* Once the epoch's steps are up. Less than a batch is still read, which checks the length and lists what is bad. */
static rf_status cut_epoch(rf_loader *loader, stream_feed *f)
{
    assembler *a = &f->assembler;
    stream_step *step = f->unfinished;

    if (loader->continues || f->pads)
        return end_epoch(loader, f);

    const uint64_t left = records_left(loader, a);
    const uint64_t least_batch = source_makes_batches(loader->context.source) ? 1 : loader->options.batch_size;
    if (left >= least_batch) {
        step->dropped = step->rows + (left == RF_UNKNOWN ? 0 : left);
        step->unfinished = left == RF_UNKNOWN ? a->live : 0;
        return end_epoch(loader, f);
    }

    const rf_status status = rfi_assembler_fill(loader, a, step, &f->error);
    if (status == RF_OK)
        return finish_step(loader, f, STEP_DROP);
    if (status != RF_END)
        return status;
    RETURN_ON_ERROR(check_length(loader, a, &f->error));
    step->dropped = step->rows;
    return end_epoch(loader, f);
}

/* Once the data has ended, before the epoch's steps are up. The step may have its last few rows. */
static rf_status end_data(rf_loader *loader, stream_feed *f)
{
    if (f->unfinished->rows)
        return finish_step(loader, f, loader->options.drop_last ? STEP_DROP : STEP_BATCH);
    RETURN_ON_ERROR(check_length(loader, &f->assembler, &f->error));
    if (f->assembled.steps == RF_UNKNOWN)
        return end_epoch(loader, f);

    /* Where the lengths tell, this was checked at the start, and for the longest rank. */
    if (!loader->schedule.counts_batches)
        RETURN_ON_ERROR(rfi_epochs_check_padding(&loader->options, f->assembled.step, &f->error));
    f->pads = true;
    return finish_step(loader, f, STEP_PADDING);
}

/* An epoch that has had all of a pass is padded, and one that has had only its end goes on with the next. */
static rf_status fill_across_passes(rf_loader *loader, stream_feed *f)
{
    assembler *a = &f->assembler;
    const rf_status status = rfi_assembler_fill(loader, a, f->unfinished, &f->error);

    if (status != RF_END || !loader->continues || !f->assembled.mid_pass)
        return status;
    RETURN_ON_ERROR(check_length(loader, a, &f->error));
    f->unfinished->earlier_rows = f->unfinished->rows;
    f->assembled.pass++;
    f->assembled.mid_pass = false;
    rfi_assembler_enter_pass(loader, a, f->assembled.pass, true);
    return rfi_assembler_fill(loader, a, f->unfinished, &f->error);
}

static rf_status add_step(rf_loader *loader, stream_feed *f)
{
    if (f->assembled.step >= f->assembled.steps)
        return cut_epoch(loader, f);
    if (f->pads)
        return finish_step(loader, f, STEP_PADDING);

    const rf_status status = fill_across_passes(loader, f);
    if (status == RF_END)
        return end_data(loader, f);
    RETURN_ON_ERROR(status);
    return finish_step(loader, f, f->assembler.cut_short && loader->options.drop_last ? STEP_DROP : STEP_BATCH);
}

rf_status rfi_epochs_add_step(rf_loader *loader, stream_feed *f)
{
    if (!f->unfinished && f->spare) {
        f->unfinished = f->spare;
        f->spare = f->spare->next;
    } else if (!f->unfinished) {
        f->unfinished = calloc(1, sizeof *f->unfinished);
    }

    const rf_status status = f->unfinished ? add_step(loader, f) : rfi_error_no_memory(&f->error);
    f->error.status = status < 0 ? status : RF_OK;
    return status;
}

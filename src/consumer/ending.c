/* The end of a stream's epoch: fitting its batches to its steps, and checking its length when its data is up. */
#include <inttypes.h>

#include "batch/notes.h"
#include "consumer/shard.h"
#include "plan/cursor.h"

/*
 * Shuffling leaves the end of a large part near the end of the epoch, where it would be cut every time. So each batch
 * is kept with the chance of the steps left over the batches left, which keeps just enough, and any as often as
 * another. It all follows from what a saved state holds.
 */
bool rfi_ending_drops(const rf_loader *loader, const shard *shards, size_t count, const shard *next)
{
    const rf_options *o = &loader->options;
    const schedule *plan = &loader->schedule;
    uint64_t samples = 0;

    for (const shard *s = shards; s < shards + count; s++) {
        const uint64_t left = rfi_schedule_left(plan, &s->delivered);
        samples += o->keep_tails ? left - left % o->batch_size : left;
    }

    const uint64_t batches = samples / o->batch_size, steps = plan->steps - plan->step;
    const uint64_t key = hash_pair(epoch_key(o->seed, loader->epoch, KEY_DROP), next->delivered.index);
    return batches > steps && hash_pair(key, next->delivered.batches) % batches >= steps;
}

void rfi_ending_cut(rf_loader *loader, shard *shards, size_t count)
{
    const uint64_t least_batch = source_makes_batches(loader->context.source) ? 1 : loader->options.batch_size;

    for (shard *s = shards; s < shards + count; s++) {
        const uint64_t left =
            s->ended || s->delivered.tail_reached ? 0 : rfi_schedule_left(&loader->schedule, &s->delivered);

        /* A tail is still read: that checks the shard's length, and keeps what has been fetched for the next epoch. */
        if (left < least_batch)
            continue;
        if (left == RF_UNKNOWN)
            loader->totals.unfinished++;
        else
            loader->totals.dropped += left;
        rfi_shard_abandon(loader, s);
    }
}

void rfi_ending_count(shard *s, job *tail)
{
    const unsigned char *notes = tail->result.notes_size ? buffer_block(&tail->batch->buffer, BLOCK_NOTES) : NULL;

    s->delivered.counted = true;
    s->delivered.samples = cursor_passed(cursor_head_of(s->delivered.cursor.data)) + tail->result.rows;
    for (size_t at = 0; at < tail->result.notes_size; at += rfi_notes_read(notes + at, NULL))
        s->delivered.samples++;
}

rf_status rfi_ending_check(const rf_loader *loader, const shard *shards, size_t count, rf_error *error)
{
    const uint64_t length = loader->context.source->info.length;
    bool all = count == loader->options.shards;
    uint64_t seen = 0;

    for (const shard *s = shards; s < shards + count; s++) {
        all &= s->delivered.counted;
        seen += s->delivered.samples;
    }
    if (length == RF_UNKNOWN || seen == length || (seen < length && !all))
        return RF_OK;
    return rf_error_set(error, RF_ERR_SOURCE,
                        "the source's `length` is %" PRIu64 ", but epoch %" PRIu64 " had %s%" PRIu64
                        " samples, bad ones included; has the data changed? Leave out a length that is not exact",
                        length, loader->epoch, all ? "" : "at least ", seen);
}

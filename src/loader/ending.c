/* The end of a stream's epoch: cutting it short when its steps are up, and checking its length when its data is. */
#include <inttypes.h>

#include "batch/notes.h"
#include "loader/shard.h"
#include "plan/cursor.h"

void rfi_ending_cut(rf_loader *loader, shard *shards, size_t count)
{
    const uint64_t least_batch = source_makes_batches(loader->shop.source) ? 1 : loader->options.batch_size;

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
    const uint64_t length = loader->shop.source->info.length;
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

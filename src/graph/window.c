#include "graph/window.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/notes.h"
#include "plan/keys.h"

/* A larger window grows as it fills, so one that is meant to hold the whole shard costs only what the shard does. */
enum { FIRST_CAPACITY = 4096 };

enum { PICKS_AT_ONCE = 256 };

bool rfi_window_init(window *w, const rf_reader *reader, size_t most_records, size_t most_bytes)
{
    const schema *fields = &reader->source->base->schema;

    *w = (window){.most_bytes = most_bytes, .dealt.count = RF_UNKNOWN};
    if (most_records)
        w->most_records = clamp_u64(most_bytes / fields->row_bytes, 1, most_records);
    return rfi_scratch_init(&w->rows, fields);
}

void rfi_window_free(window *w)
{
    rfi_stream_close(&w->stream);
    rfi_scratch_free(&w->rows);
    rfi_bytes_free(&w->notes);
    rfi_bytes_free(&w->note_offsets);
    rfi_bytes_free(&w->start);
}

/* Reads one window's records. Where it closes depends on their sizes alone, not on how the source hands them over. */
static rf_status read_records(window *w, load *l)
{
    table *rows = &w->rows.table;
    const uint64_t goal = w->stream.at.offset + w->most_records;
    rf_status status =
        scratch_begin(&w->rows, min_u64(max_u64(rows->capacity, FIRST_CAPACITY), w->most_records), l->error);

    while (status == RF_OK && w->stream.at.offset < goal && rfi_table_bytes(rows) < w->most_bytes) {
        const size_t room = min_u64(rows->capacity - rows->rows, goal - w->stream.at.offset);

        if (room)
            status = rfi_stream_read(&w->stream, rows->schema->variable_count ? 1 : room, rows, l);
        else
            status = rfi_scratch_grow(&w->rows, min_u64(2 * rows->capacity, w->most_records), l->error);
    }
    return status == RF_END ? RF_OK : status;
}

/* Moves the notes after the first `kept` bytes from the load to the window, until their turn comes. */
static bool hold_notes(window *w, load *l, size_t kept)
{
    const size_t size = l->notes.size - kept;

    w->notes.size = w->note_offsets.size = 0;
    l->notes.size = kept;
    if (size && !rfi_bytes_assign(&w->notes, l->notes.data + kept, size))
        return false;
    for (size_t offset = 0; offset < size; offset += rfi_notes_read(w->notes.data + offset, NULL))
        if (!rfi_bytes_append(&w->note_offsets, &offset, sizeof offset))
            return false;
    return true;
}

static rf_status refill(window *w, load *l)
{
    const rf_shard *shard = &w->stream.shard;
    const uint64_t offset = w->stream.at.offset;
    const size_t noted = l->notes.size;
    const bool skip = l->skip;
    rf_status status = rfi_stream_tell(&w->stream, &w->start, l);

    /* Whether a bad record is an error is settled when its turn comes, so the batches before it are delivered. */
    l->skip = true;
    if (status == RF_OK)
        status = read_records(w, l);
    l->skip = skip;
    if (!hold_notes(w, l, noted) && status == RF_OK)
        status = rfi_error_no_memory(l->error);
    w->size = w->stream.at.offset - offset;
    w->emitted = 0;
    rfi_shuffle_init(&w->order, w->size,
                     hash_pair(hash_pair(epoch_key(shard->seed, shard->epoch, KEY_WINDOW), shard->index), offset));
    return status;
}

rf_status rfi_window_open(window *w, rf_reader *reader, const rf_shard *shard, const void *cursor, size_t size,
                          size_t batch_size, load *l)
{
    const uint64_t emitted = cursor_head_of(cursor).emitted;

    rfi_stream_close(&w->stream);
    rfi_stream_start(&w->stream, reader, shard, w->dealt);
    w->size = w->emitted = 0;

    rf_status status = rfi_stream_seek(&w->stream, cursor, size, batch_size, l);
    if (status != RF_OK || !emitted)
        return status;
    l->replaying = true;
    status = refill(w, l);
    l->replaying = false;
    w->emitted = emitted;
    if (status == RF_OK && emitted >= w->size)
        return rf_error_set(l->error, RF_ERR_STATE,
                            "shard %" PRIu64 " was %" PRIu64 " samples into a shuffle window that now has %" PRIu64
                            "; has the data changed?",
                            shard->index, emitted, w->size);
    return status;
}

static rf_status emit_bad(const window *w, size_t number, load *l)
{
    size_t offset;

    memcpy(&offset, w->note_offsets.data + number * sizeof offset, sizeof offset);
    rfi_notes_read(w->notes.data + offset, l->error);
    if (!l->skip)
        return RF_ERR_SAMPLE;
    return rfi_notes_add(&l->notes, l->error) ? RF_OK : rfi_error_no_memory(l->error);
}

/* Hands out the window's next `count` records. */
static rf_status emit(window *w, size_t count, table *out, load *l)
{
    const table *rows = &w->rows.table;
    uint64_t picks[PICKS_AT_ONCE];
    rf_status status = RF_OK;

    for (size_t i = 0; i < count; i++)
        picks[i] = w->emitted + i;
    rfi_shuffle_each(&w->order, picks, count);
    for (size_t i = 0, run; status == RF_OK && i < count; i += run) {
        for (run = 0; i + run < count && picks[i + run] < rows->rows;)
            run++;
        status = run ? rfi_table_gather(out, rows, picks + i, run, l->error) : emit_bad(w, picks[i] - rows->rows, l);
        run += !run;
        w->emitted += run;
    }
    return status;
}

rf_status rfi_window_read(window *w, size_t count, table *out, load *l)
{
    rf_status status = RF_OK;

    if (!w->most_records)
        return rfi_stream_read(&w->stream, count, out, l);
    for (size_t some; status == RF_OK && count > 0; count -= some) {
        if (w->emitted == w->size && (status = refill(w, l)) != RF_OK)
            return status;
        if (!w->size)
            return RF_END;
        some = min_u64(min_u64(count, PICKS_AT_ONCE), w->size - w->emitted);
        status = emit(w, some, out, l);
    }
    return status;
}

rf_status rfi_window_tell(window *w, bytes *cursor, load *l)
{
    if (w->emitted == w->size)
        return rfi_stream_tell(&w->stream, cursor, l);
    if (!rfi_bytes_assign(cursor, w->start.data, w->start.size))
        return rfi_error_no_memory(l->error);
    memcpy(cursor->data + offsetof(cursor_head, emitted), &w->emitted, sizeof w->emitted);
    return RF_OK;
}

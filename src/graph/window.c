#include "graph/window.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/notes.h"
#include "batch/origins.h"
#include "plan/ending.h"
#include "plan/keys.h"

/* A window grows as it fills, so one that is meant to hold the whole shard costs only what the shard does. */
enum { FIRST_CAPACITY = 16, GROWTH = 4 };
#define FIRST_RESERVED MIB

enum { READ_AT_ONCE = 4096, PICKS_AT_ONCE = 256 };

/* What a bad record counts as, in memory. The text of its error may differ from run to run. */
enum { NOTE_BYTES = 256 };

typedef struct {
    uint64_t records, memory;
} window_size;

static const division *division_of(const window *w)
{
    return w->stream.share.divisions;
}

rf_status rfi_window_open(window *w, rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                          size_t batch_size, rf_error *error)
{
    w->reader = reader;
    w->filling = meter_beside(&reader->stages->meter);
    RETURN_ON_ERROR(rfi_stream_open(&w->stream, reader, share, cursor, size, batch_size, error));
    w->emitted = cursor_head_of(cursor).emitted;
    if (!division_of(w)->window_records && w->emitted)
        return rf_error_set(error, RF_ERR_STATE, "the cursor is not one of shard %" PRIu64, share->index);
    if (!division_of(w)->window_records)
        return RF_OK;
    if (!w->rows.table.columns && !rfi_scratch_init(&w->rows, &reader->source->base->schema))
        return rfi_error_no_memory(error);
    return rfi_bytes_assign(&w->start, cursor, size) ? RF_OK : rfi_error_no_memory(error);
}

void rfi_window_end(window *w)
{
    rfi_stream_close(&w->stream);
    w->size = w->emitted = 0;
}

void rfi_window_close(window *w)
{
    rfi_stream_close(&w->stream);
    rfi_scratch_free(&w->rows);
    rfi_bytes_free(&w->notes);
    rfi_bytes_free(&w->note_offsets);
    rfi_bytes_free(&w->start);
    *w = (window){0};
}

static uint64_t doubled(uint64_t first, uint64_t times, uint64_t most)
{
    if (!first || times + bit_width(first) >= 64)
        return most;
    return min_u64(first << times, most);
}

/* Shards begin with windows of different sizes, so that they do not all stop to fill the next one at the same time. */
static window_size next_size(const window *w)
{
    const division *how = division_of(w);
    const uint64_t sixteenths = hash_mix(w->stream.share.index) % 16;
    const uint64_t first_memory = how->first_memory + how->first_memory / 16 * sixteenths;

    return (window_size){.records = doubled(how->first_records, w->stream.at.number, how->window_records),
                         .memory = doubled(first_memory, w->stream.at.number, how->window_memory)};
}

static size_t bad_records(const window *w)
{
    return w->note_offsets.size / sizeof(size_t);
}

static uint64_t memory_of(const window *w)
{
    const table *rows = &w->rows.table;
    uint64_t memory = rows->rows * rows->schema->row_bytes + origins_bytes(rows) + bad_records(w) * NOTE_BYTES;

    for (const column *c = rows->columns; rows->schema->variable_count && c < rows->columns + rows->schema->count; c++)
        if (c->offsets)
            memory += column_start(c, rows->rows);
    return memory;
}

/* Roughly, and 0 unless the parts are read in slices. */
static uint64_t bytes_read(const window *w)
{
    return (w->stream.at.part - cursor_head_of(w->start.data).part) * division_of(w)->slice_bytes;
}

/* How many records to read next, or 0 if the window is full. It follows from the data alone. */
static size_t room_in(const window *w, window_size limit)
{
    const table *rows = &w->rows.table;
    const division *how = division_of(w);
    const uint64_t records = rows->rows + bad_records(w), memory = memory_of(w);
    const uint64_t values = rfi_table_bytes(rows) - rows->rows * how->row_overhead;

    if (records >= limit.records || memory >= limit.memory || values >= how->window_bytes)
        return 0;
    if (limit.memory < how->window_memory && records && bytes_read(w) >= limit.memory)
        return 0; /* a first window is to fill quickly, also where it keeps little of what it reads */
    if (!w->stream.share.told.shuffle && bad_records(w))
        return 0; /* it would come after rows that follow it */
    if (rows->schema->variable_count)
        return 1;
    return min_u64(min_u64(limit.records - records, READ_AT_ONCE),
                   divide_up(limit.memory - memory, rows->schema->row_bytes));
}

static rf_status make_room(window *w, size_t count, window_size limit, rf_error *error)
{
    const table *rows = &w->rows.table;
    const uint64_t most = min_u64(limit.records, divide_up(limit.memory, rows->schema->row_bytes));

    if (rows->rows + count <= rows->capacity)
        return RF_OK;
    return rfi_scratch_grow(&w->rows, max_u64(min_u64(GROWTH * rows->capacity, most), rows->rows + count), error);
}

/* Whether a bad record is an error is settled when its turn comes, so the batches before it are delivered. */
static rf_status hold_bad_record(window *w, rf_error *error)
{
    const size_t offset = w->notes.size;

    if (!rfi_notes_add(&w->notes, error, 0) || !rfi_bytes_append(&w->note_offsets, &offset, sizeof offset))
        return rfi_error_no_memory(error);
    return RF_OK;
}

/* Room that is not used costs nothing, whereas thousands of windows that grew step by step would riddle the heap. */
static rf_status reserve_values(window *w, rf_error *error)
{
    table *rows = &w->rows.table;
    const uint64_t memory = min_u64(division_of(w)->window_memory, FIRST_RESERVED);

    for (column *c = rows->columns; c < rows->columns + rows->schema->count; c++)
        if (c->offsets)
            RETURN_ON_ERROR(rfi_column_reserve(rows, c, memory / rows->schema->variable_count, 0, error));
    return RF_OK;
}

/* RF_END if the stream ends before the window is full. */
static rf_status read_records(window *w, window_size limit, load *l)
{
    table *rows = &w->rows.table;

    w->notes.size = w->note_offsets.size = 0;
    RETURN_ON_ERROR(scratch_begin(&w->rows, max_u64(rows->capacity, min_u64(FIRST_CAPACITY, limit.records)), l->error));
    RETURN_ON_ERROR(reserve_values(w, l->error));
    for (size_t count = room_in(w, limit); count; count = room_in(w, limit)) {
        RETURN_ON_ERROR(make_room(w, count, limit, l->error));

        const rf_status status = rfi_stream_read(&w->stream, count, rows, l);
        RETURN_ON_ERROR(status == RF_ERR_SAMPLE ? hold_bad_record(w, l->error) : status);
    }
    return RF_OK;
}

/* For a full window, which went through so many parts or slices to their end. */
static bool mixes_poorly(const window *w, uint64_t parts)
{
    const division *how = division_of(w);

    return w->stream.share.told.shuffle && w->stream.base->source->has_layout && memory_of(w) >= how->window_memory &&
           (parts + 1) * how->groups < ENOUGH_PLACES;
}

static rf_status refill(window *w, load *l)
{
    shard_stream *stream = &w->stream;
    const rf_shard *shard = &stream->share.told;
    const cursor_head start = stream->at;

    RETURN_ON_ERROR(rfi_stream_tell(stream, &w->start, l));
    meter_enter(&w->filling);

    const rf_status status = read_records(w, next_size(w), l);
    meter_leave(&w->filling);
    if (status < 0)
        return status;
    if (status == RF_OK && mixes_poorly(w, stream->at.part - start.part))
        w->reader->root->mixes_poorly = true;
    w->size = w->rows.table.rows + bad_records(w);
    stream->at.number += stream->at.number < 64 && (division_of(w)->first_records || division_of(w)->first_memory);

    const uint64_t key = hash_pair(epoch_key(shard->seed, shard->epoch, KEY_WINDOW), stream->share.index);
    rfi_shuffle_init(&w->order, w->size, hash_pair(key, start.offset));
    return stream->share.parks ? rfi_stream_park(stream, l) : RF_OK;
}

static rf_status read_again(window *w, load *l)
{
    const bool replaying = l->replaying;

    l->replaying = true;

    const rf_status status = refill(w, l);
    l->replaying = replaying;
    if (status == RF_OK && w->emitted >= w->size)
        return rf_error_set(l->error, RF_ERR_STATE,
                            "shard %" PRIu64 " was %" PRIu64 " samples into a shuffle window that now has %" PRIu64
                            "; has the data changed?",
                            w->stream.share.index, w->emitted, w->size);
    return status;
}

static rf_status emit_bad(window *w, size_t number, rf_error *error)
{
    size_t offset;

    memcpy(&offset, w->note_offsets.data + number * sizeof offset, sizeof offset);
    rfi_notes_read(w->notes.data + offset, error);
    w->emitted++;
    return RF_ERR_SAMPLE;
}

/* Hands out the window's next `count` records, or those up to the first bad one. */
static rf_status emit(window *w, size_t count, table *out, rf_error *error)
{
    const table *rows = &w->rows.table;
    uint64_t picks[PICKS_AT_ONCE];
    size_t good = 0;

    for (size_t i = 0; i < count; i++)
        picks[i] = w->emitted + i;
    if (w->stream.share.told.shuffle)
        rfi_shuffle_each(&w->order, picks, count);
    while (good < count && picks[good] < rows->rows)
        good++;
    RETURN_ON_ERROR(rfi_table_gather(out, rows, picks, good, error));
    w->emitted += good;
    return good < count ? emit_bad(w, picks[good] - rows->rows, error) : RF_OK;
}

rf_status rfi_window_read(window *w, size_t count, table *out, load *l)
{
    const size_t goal = out->rows + count;

    if (!division_of(w)->window_records)
        return rfi_stream_read(&w->stream, count, out, l);
    if (w->emitted > w->size)
        RETURN_ON_ERROR(read_again(w, l));
    while (out->rows < goal) {
        if (w->emitted == w->size) {
            w->size = w->emitted = 0;
            RETURN_ON_ERROR(refill(w, l));
        }
        if (!w->size)
            return RF_END;
        RETURN_ON_ERROR(
            emit(w, min_u64(min_u64(goal - out->rows, PICKS_AT_ONCE), w->size - w->emitted), out, l->error));
    }
    return RF_OK;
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

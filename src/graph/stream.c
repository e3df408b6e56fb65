#include "graph/stream.h"

#include <inttypes.h>

#include "base/error.h"

enum { PARTS_AHEAD = 2 };

static const rf_iterable_spec *spec_of(const shard_stream *s)
{
    return &s->base->source->iterable;
}

/* The id of the next record, which is also its position for the random streams. */
static uint64_t next_id(const shard_stream *s)
{
    return s->at.offset * s->shard.count + s->shard.index;
}

void rfi_stream_start(shard_stream *s, rf_reader *reader, const rf_shard *shard, hand dealt)
{
    const uint64_t parts = source_parts(reader->source);

    *s = (shard_stream){.base = reader->stages, .shard = *shard, .declared = RF_UNKNOWN, .at.epoch = shard->epoch};
    if (parts)
        route_init(&s->route, shard, parts, dealt);
    s->parts = parts ? s->route.count : 1;
}

void rfi_stream_close(shard_stream *s)
{
    if (s->open && spec_of(s)->close)
        spec_of(s)->close(s->iterator);
    s->open = false;
}

/* For the callbacks that have no sample: open, seek and tell. Nothing they return can be skipped. */
static rf_status check_call(const shard_stream *s, rf_status returned, const char *callback, load *l)
{
    if (returned == RF_OK)
        return RF_OK;
    if (rfi_error_from_callback(l->error, returned, callback) == RF_ERR_SAMPLE)
        l->error->status = RF_ERR_SOURCE;
    return rfi_load_add_context(l, DOING_OPEN, next_id(s));
}

/* Names the part that is about to be opened, and those that come soon after it. */
static void hint_parts(const shard_stream *s)
{
    const rf_iterable_spec *spec = spec_of(s);

    for (uint64_t number = s->at.part; number < min_u64(s->at.part + 1 + PARTS_AHEAD, s->route.count); number++)
        spec->foresee(spec->foresee_context, route_part(&s->route, number), number - s->at.part);
}

static rf_status open_part(shard_stream *s, load *l)
{
    if (load_announce(l, DOING_OPEN, next_id(s)) != RF_OK)
        return RF_ERR_WORKER;
    if (spec_of(s)->parts)
        s->shard.part = route_part(&s->route, s->at.part);
    if (spec_of(s)->part_lengths)
        s->declared = spec_of(s)->part_lengths[s->shard.part];
    if (spec_of(s)->foresee)
        hint_parts(s);
    s->iterator = NULL;

    const rf_status status = spec_of(s)->open(s->base->state, &s->shard, &s->iterator, l->error);
    s->open = status == RF_OK;
    return check_call(s, status, "open", l);
}

/* Calls `next_batch`, and sets `*count` to the good rows. */
static rf_status call_next_batch(const shard_stream *s, rf_sample *rows, size_t *count)
{
    const size_t room = *count;
    const rf_status status = spec_of(s)->next_batch(s->iterator, count, rows);
    const bool counted = status == RF_OK || status == RF_END || status == RF_ERR_SAMPLE;

    /* A bad record takes up room too. */
    if (counted && *count <= room - (status == RF_ERR_SAMPLE) && (*count || status != RF_OK))
        return status;
    if (counted && !rows->broken) {
        rows->broken = true;
        rf_error_set(rows->error, RF_ERR_SOURCE, "`next_batch` had room for %zu, and set `count` to %zu with %s", room,
                     *count,
                     status == RF_ERR_SAMPLE ? "RF_ERR_SAMPLE; it must be the good rows before the bad one"
                     : status == RF_END      ? "RF_END"
                                             : "RF_OK");
    }
    *count = 0;
    return status;
}

/* One callback, for up to `room` records of the open part. Returns RF_END at the end of the part. */
static rf_status read_some(shard_stream *s, size_t room, table *out, load *l)
{
    const rf_iterable_spec *spec = spec_of(s);
    const bool whole = source_makes_batches(s->base->source);
    const bool single = spec->next && !whole && (room == 1 || !spec->next_batch || l->singly);
    const uint64_t id = next_id(s);
    size_t count = single || (l->singly && !whole) ? 1 : room;
    rf_sample rows = load_rows(l, out, count, (placing){id, s->shard.count}, 0);
    const doing what = count > 1 ? DOING_BATCH : DOING_SAMPLE;

    rows.saved_draws = &s->base->draws;
    if (load_announce(l, what, id) != RF_OK)
        return RF_ERR_WORKER;
    for (size_t i = 0; i < count; i++)
        out->ids[out->rows + i] = id + i * s->shard.count;

    const rf_status status = single ? spec->next(s->iterator, &rows) : call_next_batch(s, &rows, &count);
    if (rows.broken || (single && status != RF_OK))
        count = 0;
    rfi_table_commit(out, count, rows.end);
    s->at.offset += count;
    s->at.within += count;
    if ((status == RF_OK || status == RF_END) && !rows.broken)
        return status;
    if (rfi_load_failure(l, &rows, status, single ? "next" : "next_batch") != RF_ERR_SAMPLE)
        return rfi_load_add_context(l, what, id);

    const uint64_t bad = next_id(s);
    s->at.offset++;
    s->at.within++;
    return rfi_load_add_context(l, DOING_SAMPLE, bad);
}

/* Every rank's count of steps rests on the lengths, so a wrong one would lose samples or hang the job. */
static rf_status refuse_length(const shard_stream *s, load *l)
{
    rf_error_set(l->error, RF_ERR_SOURCE,
                 "part %" PRIu64 " should have %" PRIu64 " samples, bad ones included, but has %s%" PRIu64
                 "; has the data changed since it was counted?",
                 s->shard.part, s->declared, s->at.within > s->declared ? "at least " : "", s->at.within);
    return rfi_load_add_context(l, DOING_OPEN, RF_UNKNOWN);
}

static rf_status end_part(shard_stream *s, load *l)
{
    if (s->declared != RF_UNKNOWN && s->at.within != s->declared)
        return refuse_length(s, l);
    rfi_stream_close(s);
    s->at.part++;
    s->at.within = 0;
    return RF_OK;
}

rf_status rfi_stream_read(shard_stream *s, size_t count, table *out, load *l)
{
    const uint64_t start = s->at.offset, goal = start + count;
    const bool whole = source_makes_batches(s->base->source);

    while (whole ? s->at.offset == start : s->at.offset < goal) {
        if (s->at.part >= s->parts)
            return RF_END;

        rf_status status = s->open ? RF_OK : open_part(s, l);
        if (status == RF_OK)
            status = read_some(s, goal - s->at.offset, out, l);
        if (status == RF_END)
            status = end_part(s, l);
        else if (status == RF_OK && s->at.within > s->declared)
            status = refuse_length(s, l);
        if (status != RF_OK)
            return status;
    }
    return RF_OK;
}

/* Reads the open part up to record `within`, and throws the rows away. */
static rf_status replay(shard_stream *s, uint64_t within, size_t batch_size, load *l)
{
    const bool whole = source_makes_batches(s->base->source), skip = l->skip, replaying = l->replaying;
    const size_t noted = l->notes.size;
    scratch bin;
    rf_status status = rfi_scratch_init(&bin, &s->base->source->schema) ? RF_OK : rfi_error_no_memory(l->error);

    /* A bad record before the cursor has been skipped and reported already. */
    l->skip = l->replaying = true;
    while (status == RF_OK && s->at.within < within) {
        status = scratch_begin(&bin, batch_size, l->error);
        if (status == RF_OK)
            status = read_some(s, whole ? batch_size : min_u64(batch_size, within - s->at.within), &bin.table, l);
        l->notes.size = noted;
    }
    l->skip = skip;
    l->replaying = replaying;
    rfi_scratch_free(&bin);
    if (status >= RF_OK && s->at.within != within)
        return rf_error_set(l->error, RF_ERR_STATE,
                            "shard %" PRIu64 " was to be replayed for %" PRIu64 " samples, but gave %" PRIu64
                            "; has the data changed?",
                            s->shard.index, within, s->at.within);

    /* `next_batch` may tell of the end together with the last rows, where `next` had not yet. */
    return status == RF_END ? end_part(s, l) : status;
}

rf_status rfi_stream_seek(shard_stream *s, const void *cursor, size_t size, size_t batch_size, load *l)
{
    const cursor_head head = size >= sizeof head ? cursor_head_of(cursor) : (cursor_head){0};

    if (size < sizeof head || head.part > s->parts || (head.part == s->parts && head.within) ||
        head.within > head.offset)
        return rf_error_set(l->error, RF_ERR_STATE, "the cursor is not one of shard %" PRIu64, s->shard.index);
    s->at.part = head.part;
    s->at.offset = head.offset - head.within;
    if (!head.within)
        return RF_OK;

    const rf_status status = open_part(s, l);
    if (status != RF_OK)
        return status;
    if (!head.told || !spec_of(s)->seek)
        return replay(s, head.within, batch_size, l);
    s->at.offset = head.offset;
    s->at.within = head.within;

    /* A copy has malloc()'s alignment, so the source may read it as the struct that it told. */
    bytes told = {0};
    if (!rfi_bytes_assign(&told, (const unsigned char *)cursor + sizeof head, size - sizeof head))
        return rfi_error_no_memory(l->error);
    l->error->status = RF_OK;

    const rf_status sought = spec_of(s)->seek(s->iterator, told.data, told.size, l->error);
    rfi_bytes_free(&told);
    return check_call(s, sought, "seek", l);
}

rf_status rfi_stream_tell(shard_stream *s, bytes *cursor, load *l)
{
    cursor_head head = s->at;
    const void *told = NULL;
    size_t size = 0;

    head.told = head.within && spec_of(s)->tell;
    if (head.told) {
        l->error->status = RF_OK;
        const rf_status status = check_call(s, spec_of(s)->tell(s->iterator, &told, &size, l->error), "tell", l);
        if (status != RF_OK)
            return status;
    }
    if (!rfi_bytes_assign(cursor, &head, sizeof head) || (size && !rfi_bytes_append(cursor, told, size)))
        return rfi_error_no_memory(l->error);
    return RF_OK;
}

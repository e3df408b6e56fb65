#include "graph/stream.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/number.h"
#include "graph/stream_hints.h"

/* Records that are read only to be thrown away are read this many at a time. */
enum { DISCARDED_AT_ONCE = 64 };

static const rf_iterable_spec *spec_of(const shard_stream *s)
{
    return &s->base->source->iterable;
}

static const part_layout *layout_of(const shard_stream *s)
{
    return &s->base->source->layout;
}

/* The id of the next record, which is also its position for the random streams. */
static uint64_t next_id(const shard_stream *s)
{
    return s->at.offset * s->share.count + s->share.index;
}

static void advance(shard_stream *s, uint64_t records)
{
    s->at.offset += records;
    s->at.within += records;
}

rf_status rfi_stream_open(shard_stream *s, rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                          size_t batch_size, rf_error *error)
{
    *s = (shard_stream){.base = reader->stages, .share = *share, .last_part = RF_UNLIMITED, .batch_size = batch_size};
    rfi_route_init(&s->route, &s->share, source_part_sizes(reader->source));
    if (size >= sizeof s->at)
        s->at = cursor_head_of(cursor);

    const bool past_end = s->at.part > s->route.slices || (s->at.part == s->route.slices && s->at.within);
    if (size < sizeof s->at || past_end || s->at.within > s->at.offset)
        return rf_error_set(error, RF_ERR_STATE, "the cursor is not one of shard %" PRIu64, share->index);
    s->at.emitted = 0;
    s->at.told = s->at.told && spec_of(s)->seek;

    /* A copy has malloc()'s alignment, so the source may read it as the struct that it told. */
    if (s->at.told && !rfi_bytes_assign(&s->told, (const unsigned char *)cursor + sizeof s->at, size - sizeof s->at))
        return rfi_error_no_memory(error);
    return RF_OK;
}

static void close_iterator(shard_stream *s)
{
    if (s->open && spec_of(s)->close)
        spec_of(s)->close(s->iterator);
    s->open = s->positioned = false;
}

void rfi_stream_close(shard_stream *s)
{
    close_iterator(s);
    rfi_bytes_free(&s->told);
    rfi_bytes_free(&s->landmarks);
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

static slice_hint slice_of_route(const void *stream, uint64_t number)
{
    const shard_stream *s = stream;
    const part_slice found = rfi_route_slice(&s->route, number);

    if (!layout_of(s)->slice)
        return (slice_hint){.part = found.part, .slice = found.slice, .slices = 1};
    return (slice_hint){.part = found.part, .slice = found.slice, .slices = found.slices};
}

/* Unless slices are scattered, those of a part follow one another, and it is the parts that have to be fetched. */
static slice_hint part_of_route(const void *stream, uint64_t number)
{
    const shard_stream *s = stream;

    return (slice_hint){.part = rfi_route_part(&s->route, number), .slices = 1};
}

/* A window is filled at one go, so as much as it holds is worth having on the way. */
static void hint(shard_stream *s, slice_hint next, bool opens)
{
    const division *how = s->share.divisions;
    slice_order order = {.base = s->base,
                         .shard = &s->share.told,
                         .at = part_of_route,
                         .context = s,
                         .end = s->route.parts,
                         .most_bytes = s->share.told.shuffle ? how->window_memory : 0,
                         .shards = divide_up(s->share.count, s->share.ranks)};

    /* A wrapper that asks for one slice has given the hint for it. */
    if (!s->route.sizes.count || s->share.slices > 1)
        return;
    if (how->scatter) {
        order.at = slice_of_route;
        order.end = s->route.slices;
        rfi_stream_hints_advance(&s->hints, &order, s->at.part, next, opens);
    } else if (opens) {
        const slice_hint whole = {.part = next.part, .slices = 1};

        rfi_stream_hints_advance(&s->hints, &order, s->at.part / how->slices, whole, opens);
    }
}

static rf_status open_iterator(shard_stream *s, uint64_t part, load *l)
{
    const rf_iterable_spec *spec = spec_of(s);

    close_iterator(s);
    s->share.told.part = part;
    s->iterator = NULL;

    const rf_status status = spec->open(s->base->state, &s->share.told, &s->iterator, l->error);
    s->open = status == RF_OK;
    return check_call(s, status, "open", l);
}

/* Calls `next_batch`, and sets `*count` to the good rows. */
static rf_status call_next_batch(const shard_stream *s, rf_sample *rows, size_t *count)
{
    const size_t room = *count;
    const rf_status status = spec_of(s)->next_batch(s->iterator, count, rows);

    /* The turn counts as a record, so that the shard has moved on, and can tell where to. */
    if (status == RF_AGAIN && source_is_opaque(s->base->source)) {
        rows->table->blank = true;
        *count = 1;
        return RF_OK;
    }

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
    rf_sample rows = load_rows(l, out, count, (placing){.position = id, .stride = s->share.count}, 0);
    const doing what = count > 1 ? DOING_BATCH : DOING_SAMPLE;

    rows.saved_draws = &s->base->draws;
    if (load_announce(l, what, id) != RF_OK)
        return RF_ERR_WORKER;
    for (size_t i = 0; i < count; i++)
        out->ids[out->rows + i] = id + i * s->share.count;

    meter_enter(&s->base->meter);

    const rf_status status = single ? spec->next(s->iterator, &rows) : call_next_batch(s, &rows, &count);
    meter_leave(&s->base->meter);
    if (rows.broken || (single && status != RF_OK))
        count = 0;
    rfi_table_commit(out, count, rows.end);
    advance(s, count);
    if ((status == RF_OK || status == RF_END) && !rows.broken)
        return status;
    if (rfi_load_failure(l, &rows, status, single ? "next" : "next_batch") != RF_ERR_SAMPLE)
        return rfi_load_add_context(l, what, id);

    const uint64_t bad = next_id(s);
    advance(s, 1);
    return rfi_load_add_context(l, DOING_SAMPLE, bad);
}

/* Every rank's count of steps rests on the lengths, so a wrong one would lose samples or hang the job. */
static rf_status refuse_length(const shard_stream *s, load *l)
{
    rf_error_set(l->error, RF_ERR_SOURCE,
                 "part %" PRIu64 " should have %" PRIu64 " samples, bad ones included, but has %s%" PRIu64
                 "; has the data changed since it was counted?",
                 s->share.told.part, s->declared, s->at.within > s->declared ? "at least " : "", s->at.within);
    return rfi_load_add_context(l, DOING_OPEN, RF_UNKNOWN);
}

/* Passes over some of the next `most` records of the open part, or over one batch. RF_END at the end of the part. */
static rf_status discard_some(shard_stream *s, uint64_t most, load *l)
{
    if (layout_of(s)->skip) {
        l->error->status = RF_OK;
        meter_enter(&s->base->meter);

        const rf_status status = layout_of(s)->skip(s->iterator, &most, l->error);
        meter_leave(&s->base->meter);
        if (status < 0)
            return check_call(s, status, "skip", l);
        advance(s, most);
        return status;
    }

    const size_t room = source_makes_batches(s->base->source) ? s->batch_size : min_u64(most, DISCARDED_AT_ONCE);
    RETURN_ON_ERROR(scratch_begin(&s->base->output, room, l->error));

    /* A bad record is reported by whoever keeps it. */
    const rf_status status = read_some(s, room, &s->base->output.table, l);
    return status == RF_ERR_SAMPLE ? RF_OK : status;
}

/* Takes an iterator that is at the start of its part to the stream's place, by reading. RF_END if the part ends there.
 */
static rf_status replay(shard_stream *s, load *l)
{
    const uint64_t within = s->at.within;
    const bool replaying = l->replaying;
    rf_status status = RF_OK;

    s->at.offset -= within;
    s->at.within = 0;
    l->replaying = true;
    while (status == RF_OK && s->at.within < within)
        status = discard_some(s, within - s->at.within, l);
    l->replaying = replaying;
    if (status >= RF_OK && s->at.within != within)
        return rf_error_set(l->error, RF_ERR_STATE,
                            "shard %" PRIu64 " was to be replayed for %" PRIu64 " samples, but gave %" PRIu64
                            "; has the data changed?",
                            s->share.index, within, s->at.within);
    return status;
}

/* A shuffle moves records between the parts of `max_tokens`, so their lengths hold only in sum. */
static bool exchanges_records(const shard_stream *s)
{
    const rf_source *source = s->base->source;

    return source->has_layout && source_makes_batches(source) && s->share.told.shuffle;
}

static rf_status leave_landmark(shard_stream *s, part_slice entered, rf_error *error)
{
    const rf_shard *told = &s->share.told;
    landmark mark = {.pass = told->epoch, .offset = s->at.offset - s->at.within};

    /* A source without parts cuts its own slices, which are its shards. */
    if (!spec_of(s)->parts)
        entered = (part_slice){.part = told->index, .slices = min_u64(told->count, 2)};
    mark.part = (uint32_t)entered.part;
    mark.slice = (uint16_t)entered.slice;
    mark.last_slice = (uint16_t)(entered.slices - 1);
    return rfi_landmarks_add(&s->landmarks, mark) ? RF_OK : rfi_error_no_memory(error);
}

/* Has an iterator at the stream's place. RF_END if the part or slice has nothing from there on. */
static rf_status position(shard_stream *s, load *l)
{
    const rf_iterable_spec *spec = spec_of(s);
    const part_slice next = rfi_route_slice(&s->route, s->at.part);
    const bool sliced = next.slices > 1 && layout_of(s)->slice;

    s->declared = RF_UNKNOWN;
    if (next.slice >= next.slices || (next.slice > 0 && !sliced))
        return RF_END;
    RETURN_ON_ERROR(load_announce(l, DOING_OPEN, next_id(s)));

    const bool opens = !s->open || s->share.told.part != next.part;
    hint(s, (slice_hint){.part = next.part, .slice = next.slice, .slices = sliced ? next.slices : 1}, opens);
    if (opens)
        RETURN_ON_ERROR(open_iterator(s, next.part, l));
    if (sliced)
        RETURN_ON_ERROR(check_call(s, layout_of(s)->slice(s->iterator, next.slice, next.slices, l->error), "slice", l));
    else if (spec->part_lengths && !exchanges_records(s))
        s->declared = spec->part_lengths[next.part];
    RETURN_ON_ERROR(leave_landmark(s, sliced ? next : (part_slice){.part = next.part, .slices = 1}, l->error));
    s->positioned = true;
    if (!s->at.told)
        return replay(s, l);
    s->at.told = false;
    return check_call(s, spec->seek(s->iterator, s->told.data, s->told.size, l->error), "seek", l);
}

/* Goes on to the next part or slice if `status` is RF_END. */
static rf_status check_progress(shard_stream *s, rf_status status, load *l)
{
    if (status < 0)
        return status;
    if (s->at.within > s->declared || (status == RF_END && s->declared != RF_UNKNOWN && s->at.within < s->declared))
        return refuse_length(s, l);
    if (status == RF_OK)
        return RF_OK;
    s->at.part++;
    s->at.within = 0;
    s->at.told = false;
    s->positioned = false;

    /* The next slice may be of the same part. */
    if (s->share.divisions->slices == 1 || s->at.part == s->route.slices)
        close_iterator(s);
    return RF_OK;
}

rf_status rfi_stream_reach(shard_stream *s, load *l)
{
    while (!s->positioned || s->at.part > s->last_part) {
        if (s->at.part >= s->route.slices)
            return RF_END;
        if (s->at.part > s->last_part)
            return RF_AGAIN;

        stage_meter opening = meter_beside(&s->base->meter);
        meter_enter(&opening);

        const rf_status status = position(s, l);
        meter_leave(&opening);
        RETURN_ON_ERROR(check_progress(s, status, l));
    }
    return RF_OK;
}

/* Shards that share such a source take its batches in turn. */
static rf_status read_batch(shard_stream *s, size_t room, table *out, load *l)
{
    const selection kept = s->share.selection;

    for (;;) {
        RETURN_ON_ERROR(rfi_stream_reach(s, l));

        const uint64_t before = s->at.offset;
        const bool own = selection_gap(kept, s->at.number) == 0;
        const rf_status status = own ? read_some(s, room, out, l) : discard_some(s, room, l);
        const bool made = s->at.offset > before;

        s->at.number = (uint32_t)((s->at.number + made) % kept.period);
        RETURN_ON_ERROR(check_progress(s, status, l));
        if (own && made)
            return RF_OK;
    }
}

/* One callback: for up to `most` records that the share keeps, or for some that it does not. */
static rf_status read_selected(shard_stream *s, size_t most, table *out, load *l)
{
    const selection kept = s->share.selection;

    if (selection_keeps_all(kept))
        return read_some(s, most, out, l);

    const uint64_t gap = selection_gap(kept, s->at.offset);
    if (gap)
        return discard_some(s, gap, l);
    return read_some(s, min_u64(most, selection_gap(selection_inverse(kept), s->at.offset)), out, l);
}

rf_status rfi_stream_read(shard_stream *s, size_t count, table *out, load *l)
{
    const size_t goal = out->rows + count;

    if (source_makes_batches(s->base->source))
        return read_batch(s, count, out, l);
    while (out->rows < goal) {
        RETURN_ON_ERROR(rfi_stream_reach(s, l));
        RETURN_ON_ERROR(check_progress(s, read_selected(s, goal - out->rows, out, l), l));
    }
    return RF_OK;
}

rf_status rfi_stream_skip(shard_stream *s, load *l)
{
    for (const uint64_t before = s->at.offset; s->at.offset == before;) {
        RETURN_ON_ERROR(rfi_stream_reach(s, l));
        RETURN_ON_ERROR(check_progress(s, discard_some(s, 1, l), l));
    }
    return RF_OK;
}

/* Asks the iterator where it is, if that takes more than opening it. A mix's cursor has its weights, even at the start.
 */
static rf_status ask_place(shard_stream *s, cursor_head *head, const void **told, size_t *size, load *l)
{
    const bool mixes = s->base->source->reweighs;

    if (mixes && s->at.part < s->route.slices)
        RETURN_ON_ERROR(rfi_stream_reach(s, l));
    *head = s->at;
    *told = s->told.data;
    *size = head->told ? s->told.size : 0;
    if (!s->positioned || !spec_of(s)->tell || !(head->within || mixes))
        return RF_OK;
    head->told = true;
    l->error->status = RF_OK;
    return check_call(s, spec_of(s)->tell(s->iterator, told, size, l->error), "tell", l);
}

rf_status rfi_stream_tell(shard_stream *s, bytes *cursor, load *l)
{
    cursor_head head;
    const void *told;
    size_t size;

    RETURN_ON_ERROR(ask_place(s, &head, &told, &size, l));
    if (!rfi_bytes_assign(cursor, &head, sizeof head) || (size && !rfi_bytes_append(cursor, told, size)))
        return rfi_error_no_memory(l->error);
    return RF_OK;
}

rf_status rfi_stream_park(shard_stream *s, load *l)
{
    cursor_head head;
    const void *told;
    size_t size;

    if (s->positioned) {
        RETURN_ON_ERROR(ask_place(s, &head, &told, &size, l));
        if (!rfi_bytes_assign(&s->told, told, size))
            return rfi_error_no_memory(l->error);
        s->at.told = head.told;
    }
    close_iterator(s);
    return RF_OK;
}

/* The iterable style of every format: a reader for each part, its slices and its cursor. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "callbacks.h"

enum { CURSOR_VERSION = 2 };

/* A record_place as saved states hold it: little-endian, and of a size that no cursor of version 1 has. */
typedef struct __attribute__((packed)) {
    uint64_t offset, line;
    uint8_t inside, version;
} stored_cursor;

_Static_assert(sizeof(stored_cursor) == sizeof((driver_reader *)0)->cursor, "a reader has room for its cursor");

static const record_ops *ops_of(const driver_reader *r)
{
    return r->worker->source->ops;
}

static bool counts_records(const record_ops *ops)
{
    return !ops->where;
}

static rf_status start(driver_reader *r, rf_error *error)
{
    if (r->empty)
        return RF_END;
    if (r->started)
        return RF_OK;
    r->started = true;
    return ops_of(r)->start ? ops_of(r)->start(r, error) : RF_OK;
}

static void stop(driver_reader *r)
{
    if (r->started && ops_of(r)->stop)
        ops_of(r)->stop(r);
}

static void move_to(driver_reader *r, record_place place)
{
    const record_ops *ops = ops_of(r);

    if (r->started && !ops->follows_place) {
        stop(r);
        memset(r + 1, 0, ops->reader_size - sizeof *r);
        r->started = false;
    }
    r->place = place;
}

static void confine(driver_reader *r, uint64_t begin, uint64_t end)
{
    r->begin = begin;
    r->end = end;
    move_to(r, (record_place){.offset = begin, .line = begin == 0, .inside = begin > 0});
}

static rf_status open_part(void *state, const rf_shard *shard, void **iterator, rf_error *error)
{
    driver_worker *worker = state;
    driver_reader *r = calloc(1, worker->source->ops->reader_size);

    if (!r)
        return rfi_error_no_memory(error);
    r->worker = worker;
    r->part = &worker->source->parts.at[shard->part];
    r->shuffle = shard->shuffle;
    confine(r, r->part->begin, r->part->end);
    rfi_driver_add_reader(worker);
    *iterator = r;
    return RF_OK;
}

static void close_part(void *iterator)
{
    driver_reader *r = iterator;

    stop(r);
    rfi_driver_remove_reader(r->worker);
    free(r);
}

static rf_status next(void *iterator, rf_sample *sample)
{
    driver_reader *r = iterator;
    rf_error error; /* not zeroed: it is large, and this runs for every sample */

    error.status = RF_OK;

    rf_status status = start(r, &error);
    if (status == RF_OK)
        status = ops_of(r)->next(r, sample, &error);
    return with_reason(status, &error, sample);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    driver_reader *r = iterator;
    rf_error error;

    error.status = RF_OK;

    rf_status status = start(r, &error);
    if (status == RF_OK)
        status = ops_of(r)->next_batch(r, count, rows, &error);
    else
        *count = 0;
    return with_reason(status, &error, rows);
}

static rf_status skip_by_counting(void *iterator, uint64_t *count, rf_error *error)
{
    driver_reader *r = iterator;
    const uint64_t wanted = *count;

    (void)error;
    *count = min_u64(wanted, r->end - r->place.offset);
    r->place.offset += *count;
    return *count < wanted ? RF_END : RF_OK;
}

static rf_status skip_by_passing(void *iterator, uint64_t *count, rf_error *error)
{
    driver_reader *r = iterator;
    const uint64_t wanted = *count;

    for (*count = 0; *count < wanted; ++*count) {
        RETURN_ON_ERROR(start(r, error));
        RETURN_ON_ERROR(ops_of(r)->pass(r, error));
    }
    return RF_OK;
}

/* ---- Slices ---- */

bool rfi_part_is_seekable(const driver_source *source, const file_part *part)
{
    (void)source;
    return part->end != RF_UNLIMITED && content_is_seekable(part->content);
}

rf_status rfi_align_cut_to_frame(driver_reader *reader, uint64_t *cut, rf_error *error)
{
    const frame_table *frames = reader->part->content->frames;

    (void)error;
    if (frames)
        *cut = frames->at[rfi_frames_find(frames, *cut)].begin;
    return RF_OK;
}

rf_status rfi_align_cut_to_entry(driver_reader *reader, uint64_t *cut, rf_error *error)
{
    const driver_source *source = reader->worker->source;
    const uint64_t *entry = rfi_index_find(&source->index, file_number(source, reader->part->content), *cut);

    (void)error;
    *cut = entry ? *entry : reader->part->end;
    return RF_OK;
}

bool rfi_driver_can_slice(const driver_source *source, const file_part *part)
{
    return !source->ops->can_slice || source->ops->can_slice(source, part);
}

/* Where slice `index` of `count` begins. A part that cannot be entered is all in the first. */
static rf_status find_cut(driver_reader *r, uint64_t index, uint64_t count, uint64_t *cut, rf_error *error)
{
    const file_part *part = r->part;

    *cut = index == 0 ? part->begin : part->end;
    if (index == 0 || index >= count || !rfi_driver_can_slice(r->worker->source, part))
        return RF_OK;

    const uint64_t size = part_end(part) - part->begin;
    const uint64_t before = part_begin(size, count, index);
    if (before == size)
        return RF_OK;
    *cut = part->begin + before;
    if (ops_of(r)->align_cut)
        RETURN_ON_ERROR(ops_of(r)->align_cut(r, cut, error));
    *cut = clamp_u64(*cut, part->begin, part->end);
    return RF_OK;
}

rf_status rfi_driver_slice(void *iterator, uint64_t index, uint64_t count, rf_error *error)
{
    driver_reader *r = iterator;
    uint64_t begin, end;

    RETURN_ON_ERROR(find_cut(r, index, count, &begin, error));
    RETURN_ON_ERROR(find_cut(r, index + 1, count, &end, error));
    confine(r, begin, end);
    r->sliced = count > 1 && rfi_driver_can_slice(r->worker->source, r->part);

    /* A part with nothing in it is still read once, since that checks its file. */
    r->empty = begin == end && (index > 0 || r->part->begin < r->part->end);
    return RF_OK;
}

/* ---- Cursors ---- */

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    driver_reader *r = iterator;
    record_place place = r->place;

    (void)error;
    if (counts_records(ops_of(r)))
        place = (record_place){.offset = place.offset};
    else if (r->started)
        place = ops_of(r)->where(r);

    const stored_cursor stored = {htole64(place.offset), htole64(place.line), place.inside, CURSOR_VERSION};
    *cursor = memcpy(r->cursor, &stored, sizeof stored);
    *size = sizeof stored;
    return RF_OK;
}

static bool read_cursor(const driver_reader *r, const void *cursor, size_t size, record_place *place)
{
    stored_cursor stored;

    if (size != sizeof stored)
        return rfi_cursor_v1_read(ops_of(r)->cursor_v1, cursor, size, r->part->begin, place);
    memcpy(&stored, cursor, sizeof stored);
    *place = (record_place){.offset = le64toh(stored.offset), .line = le64toh(stored.line), .inside = stored.inside};
    return stored.version == CURSOR_VERSION;
}

/* A range of bytes has the records that begin in it, so its reader may end up anywhere after it. */
static uint64_t last_place(const driver_reader *r)
{
    if (counts_records(ops_of(r)) || r->part->end == RF_UNLIMITED)
        return r->end;
    return content_size(r->part->content);
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    driver_reader *r = iterator;
    const content *c = r->part->content;
    record_place place;

    if (read_cursor(r, cursor, size, &place) && place.offset >= r->begin && place.offset <= last_place(r)) {
        move_to(r, place);
        return RF_OK;
    }
    if (c)
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this file", c->file->name);
    return rf_error_set(error, RF_ERR_STATE, "the saved place is not one in part %td of this source",
                        r->part - r->worker->source->parts.at);
}

void rfi_driver_set_stream_callbacks(const driver_source *source, rf_iterable_spec *spec, part_layout *layout)
{
    const record_ops *ops = source->ops;
    const bool rereadable = !source->single_pass && !source->data.list.has_pipe;
    bool ends_are_known = true;

    spec->open = open_part;
    spec->close = close_part;
    if (ops->next)
        spec->next = next;
    if (ops->next_batch)
        spec->next_batch = next_batch;
    if (rereadable) {
        spec->tell = tell;
        spec->seek = seek;
    }
    for (const file_part *part = source->parts.at; part < source->parts.at + source->parts.count; part++) {
        ends_are_known &= part->end != RF_UNLIMITED;
        layout->slow_to_seek |= part->content && !content_is_seekable(part->content);
        if (rereadable && rfi_driver_can_slice(source, part))
            layout->slice = rfi_driver_slice;
    }
    if (ops->add_slice_ranges && source->part_bytes)
        layout->prefetch = rfi_driver_prefetch_slices;
    if (!counts_records(ops))
        layout->skip = skip_by_passing;
    else if (ends_are_known)
        layout->skip = skip_by_counting;
}

/* A source as a wrapper reads it, from within a callback of its own. */
#include "graph/nested.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/sized.h"
#include "graph/window.h"
#include "plan/keys.h"

rf_reader *rf_reader_open(rf_source *source, const rf_worker *worker, rf_error *error)
{
    rf_worker inner;

    if (!source)
        rf_error_set(error, RF_ERR_ARGUMENT, "the source is NULL");
    if (!source || rfi_sized_read(&inner, sizeof inner, worker, "rf_worker", error) != RF_OK)
        return NULL;
    if (source_blends(source)) {
        rf_error_set(error, RF_ERR_UNSUPPORTED, "the source " BLENDING_FAULT "; augment the wrapper instead");
        return NULL;
    }
    inner.depth++;
    return rfi_reader_open(source, &inner, error);
}

static rf_status check_map_style(const rf_reader *reader, rf_sample *outer, const char *caller)
{
    if (outer->broken)
        return outer->error->status;
    if (reader->source->info.iterable || source_is_opaque(reader->source))
        return rf_sample_fail(outer, RF_ERR_ARGUMENT, "%s() needs a map-style source with fields", caller);
    return RF_OK;
}

rf_status rf_reader_get(rf_reader *reader, uint64_t index, rf_sample *outer, const rf_sample **sample)
{
    scratch *out = reader_results(reader);
    load l = {.epoch = outer->epoch, .key = rf_sample_random(outer), .nested = true, .error = outer->error};
    rf_status status = check_map_style(reader, outer, "rf_reader_get");

    *sample = NULL;
    if (status == RF_OK)
        status = scratch_begin(out, 1, l.error);
    if (status == RF_OK)
        status = rfi_reader_fetch(reader, &index, 1, (placing){0}, &out->table, &l);
    if (status == RF_OK)
        status = rfi_reader_stamp_all(reader, &out->table, l.error);
    if (status != RF_OK)
        return status;
    reader->view = sample_view(&out->table, 0, l.epoch);
    *sample = &reader->view;
    return RF_OK;
}

static bool can_take(const column *c, size_t row, const field_type *type)
{
    return c->filled <= row && c->type->field->dtype == type->field->dtype && c->type->ndim == type->ndim &&
           (c->nulls || !type->field->nullable) &&
           memcmp(c->type->shape, type->shape, (size_t)type->ndim * sizeof *type->shape) == 0;
}

static rf_status check_room(const schema *fields, size_t count, rf_sample *rows, size_t first_field)
{
    const table *outer = rows->table;

    if (count > rows->end - rows->row)
        return rf_sample_fail(rows, RF_ERR_ARGUMENT, "rfi_reader_fill() was given %zu indices for %zu rows", count,
                              rows->end - rows->row);
    for (size_t i = 0; i < fields->count; i++)
        if (first_field >= outer->schema->count || i >= outer->schema->count - first_field ||
            !can_take(&outer->columns[first_field + i], rows->row, &fields->types[i]))
            return rf_sample_fail(rows, RF_ERR_ARGUMENT,
                                  "field \"%s\" cannot go to field %zu, which is missing, of another type or written",
                                  fields->fields[i].name, first_field + i);
    return RF_OK;
}

rf_status rfi_reader_fill(rf_reader *reader, const uint64_t *indices, size_t count, rf_sample *rows, size_t first_field)
{
    const schema *fields = &reader->source->schema;
    load l = {.epoch = rows->epoch, .key = hash_pair(rows->key, first_field), .nested = true, .error = rows->error};
    rf_status status = check_map_style(reader, rows, "rfi_reader_fill");

    if (status != RF_OK || (status = check_room(fields, count, rows, first_field)) != RF_OK)
        return status;
    if (!rfi_bytes_reserve(&reader->ids, rows->end * sizeof(uint64_t)))
        return rfi_error_no_memory(l.error);

    /* To the source, a run of the wrapper's columns is a table of its own. */
    table part = {.schema = fields,
                  .store = rows->table->store,
                  .capacity = rows->end,
                  .rows = rows->row,
                  .ids = (uint64_t *)reader->ids.data,
                  .columns = rows->table->columns + first_field};
    return rfi_reader_fetch(reader, indices, count, placing_from(rows->placing, rows->row - rows->first), &part, &l);
}

rf_status rfi_reader_hold(rf_reader *reader, const uint64_t *indices, size_t count, placing where,
                          const rf_sample *outer)
{
    scratch *held = reader_results(reader);
    load l = {.epoch = outer->epoch, .key = hash_pair(outer->key, 0), .nested = true, .error = outer->error};

    RETURN_ON_ERROR(scratch_begin(held, count, l.error));
    return rfi_reader_fetch(reader, indices, count, where, &held->table, &l);
}

rf_sample rfi_reader_held(rf_reader *reader, size_t row)
{
    return sample_view(&reader_results(reader)->table, row, 0);
}

struct rf_iterator {
    rf_reader *reader;
    division plain; /* for rf_iterator_open() */
    window window;
    uint64_t key;
    scratch raw, out; /* its own, since a wrapper may hold a sample of each of a reader's iterators */
    rf_sample view;
    bytes cursor;
};

static load load_of(const rf_iterator *s, rf_error *error)
{
    return (load){.epoch = s->window.stream.share.told.epoch, .key = s->key, .nested = true, .error = error};
}

static rf_status start(rf_iterator *s, const shard_share *share, const void *cursor, size_t size, rf_error *error)
{
    const rf_source *source = s->reader->source;
    const cursor_head fresh = {.pass = share->told.epoch};

    /* A wrapper usually passes its own shard on, so the lineage keeps its iterators' numbers and its own apart. */
    s->key = hash_pair(epoch_key(share->told.seed, fresh.pass, KEY_RANDOM), s->reader->depth + s->reader->lineage);
    if (!rfi_scratch_init(&s->raw, &source->base->schema) || !rfi_scratch_init(&s->out, &source->schema))
        return rfi_error_no_memory(error);
    if (!cursor)
        return rfi_window_open(&s->window, s->reader, share, &fresh, sizeof fresh, 1, error);
    return rfi_window_open(&s->window, s->reader, share, cursor, size, 1, error);
}

static rf_iterator *new_iterator(rf_reader *reader, rf_error *error)
{
    rf_iterator *s = calloc(1, sizeof *s);

    if (s)
        s->reader = reader;
    else
        rfi_error_no_memory(error);
    return s;
}

rf_iterator *rfi_iterator_open_share(rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                                     rf_error *error)
{
    rf_iterator *s = new_iterator(reader, error);

    if (s && start(s, share, cursor, size, error) == RF_OK)
        return s;
    rf_iterator_close(s);
    return NULL;
}

/* The caller is promised the errors of `open` and `seek` from this call, so here they are not left to the first read.
 */
static rf_status start_shard(rf_iterator *s, const rf_shard *given, const void *cursor, size_t size, rf_error *error)
{
    const rf_source *source = s->reader->source;
    rf_shard shard;
    shard_share share;
    rf_error reason;

    RETURN_ON_ERROR(rfi_sized_read(&shard, sizeof shard, given, "rf_shard", error));
    if (!source->info.iterable || source_is_opaque(source))
        return rf_error_set(error, RF_ERR_ARGUMENT, "rf_iterator_open() needs an iterable source with fields");
    if (shard.index >= shard.count || shard.count > source->info.max_shards)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "there is no shard %" PRIu64 " of %" PRIu64 ": the source splits into at most %" PRIu64,
                            shard.index, shard.count, source->info.max_shards);
    s->plain = division_plain(shard.count);
    rfi_share_init(&share, &shard, &s->plain, 1, NULL, NULL);
    RETURN_ON_ERROR(start(s, &share, cursor, size, error));

    load l = load_of(s, &reason);
    if (s->window.stream.at.within && rfi_stream_reach(&s->window.stream, &l) < 0)
        return rfi_error_copy(error, &reason);
    return RF_OK;
}

rf_iterator *rf_iterator_open(rf_reader *reader, const rf_shard *shard, const void *cursor, size_t size,
                              rf_error *error)
{
    rf_iterator *s = new_iterator(reader, error);

    if (s && start_shard(s, shard, cursor, size, error) == RF_OK)
        return s;
    rf_iterator_close(s);
    return NULL;
}

/* Gives origins to the rows from `first` on, which have just been read. */
static rf_status stamp_rows(const rf_iterator *s, table *raw, size_t first, rf_error *error)
{
    const shard_stream *stream = &s->window.stream;

    for (size_t row = first; row < raw->rows; row++) {
        record_address address = {0};

        rfi_landmarks_find(&stream->landmarks, stream->share.told.epoch, raw->ids[row] / stream->share.count, &address);
        RETURN_ON_ERROR(rfi_reader_stamp(s->reader, address, raw, row, error));
    }
    return RF_OK;
}

/* The rows that are yet to come are those of the open window, or else those after the stream's place. */
static void forget_landmarks(window *w)
{
    shard_stream *stream = &w->stream;
    const uint64_t offset = w->emitted < w->size ? cursor_head_of(w->start.data).offset : stream->at.offset;

    rfi_landmarks_forget(&stream->landmarks, stream->share.told.epoch, offset);
}

rf_status rfi_iterator_read(rf_iterator *iterator, size_t count, table *raw, bool replaying, rf_error *error)
{
    load l = load_of(iterator, error);
    const size_t first = raw->rows;

    l.replaying = replaying;

    const rf_status status = rfi_window_read(&iterator->window, count, raw, &l);
    if (iterator->reader->stamps)
        RETURN_ON_ERROR(stamp_rows(iterator, raw, first, error));
    forget_landmarks(&iterator->window);
    return status;
}

rf_status rfi_iterator_next_raw(rf_iterator *iterator, rf_sample *outer, const rf_sample **sample)
{
    *sample = NULL;
    if (outer->broken)
        return outer->error->status;
    RETURN_ON_ERROR(scratch_begin(&iterator->raw, 1, outer->error));
    RETURN_ON_ERROR(rfi_iterator_read(iterator, 1, &iterator->raw.table, outer->replaying, outer->error));
    iterator->view = sample_view(&iterator->raw.table, 0, iterator->window.stream.share.told.epoch);
    *sample = &iterator->view;
    return RF_OK;
}

rf_status rf_iterator_next(rf_iterator *iterator, rf_sample *outer, const rf_sample **sample)
{
    table *raw = &iterator->raw.table, *out = &iterator->out.table;

    RETURN_ON_ERROR(rfi_iterator_next_raw(iterator, outer, sample));
    if (!iterator->reader->source->transforms)
        return RF_OK;

    load l = load_of(iterator, outer->error);
    *sample = NULL;
    RETURN_ON_ERROR(scratch_begin(&iterator->out, 1, l.error));
    RETURN_ON_ERROR(rfi_reader_transform(iterator->reader, raw, 0, raw->ids[0], out, &l));
    iterator->view = sample_view(out, 0, l.epoch);
    *sample = &iterator->view;
    return RF_OK;
}

rf_status rfi_iterator_skip(rf_iterator *iterator, rf_sample *outer)
{
    load l = load_of(iterator, outer->error);

    return rfi_stream_skip(&iterator->window.stream, &l);
}

uint64_t rfi_iterator_offset(const rf_iterator *iterator)
{
    return iterator->window.stream.at.offset;
}

rf_status rf_iterator_tell(rf_iterator *iterator, const void **cursor, size_t *size, rf_error *error)
{
    rf_error reason;
    load l = load_of(iterator, &reason);

    if (rfi_window_tell(&iterator->window, &iterator->cursor, &l) != RF_OK)
        return rfi_error_copy(error, &reason);
    *cursor = iterator->cursor.data;
    *size = iterator->cursor.size;
    return RF_OK;
}

void rf_iterator_close(rf_iterator *iterator)
{
    if (!iterator)
        return;
    rfi_window_close(&iterator->window);
    rfi_scratch_free(&iterator->raw);
    rfi_scratch_free(&iterator->out);
    rfi_bytes_free(&iterator->cursor);
    free(iterator);
}

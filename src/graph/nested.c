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
    scratch *out = &reader->stages[reader->opened - 1].output;
    load l = {.epoch = outer->epoch, .key = rf_sample_random(outer), .nested = true, .error = outer->error};
    rf_status status = check_map_style(reader, outer, "rf_reader_get");

    *sample = NULL;
    if (status == RF_OK)
        status = scratch_begin(out, 1, l.error);
    if (status == RF_OK)
        status = rfi_reader_fetch(reader, &index, 1, (placing){0, 0}, &out->table, &l);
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
    return rfi_reader_fetch(reader, indices, count, (placing){sample_position(rows), rows->placing.stride}, &part, &l);
}

struct rf_iterator {
    rf_reader *reader;
    window window;
    scratch raw, out; /* its own, since a wrapper may hold a sample of each of a reader's iterators */
    rf_sample view;
    bytes cursor;
};

/* A wrapper usually passes its own shard on, so it takes the lineage to keep its iterators' numbers and its own apart.
 */
static load load_of(const rf_iterator *s, const rf_shard *shard, rf_error *error)
{
    return (load){
        .epoch = shard->epoch,
        .key = hash_pair(epoch_key(shard->seed, shard->epoch, KEY_RANDOM), s->reader->depth + s->reader->lineage),
        .nested = true,
        .error = error};
}

static rf_status check_shard(const rf_source *source, const rf_shard *shard, rf_error *error)
{
    if (!source->info.iterable || source_is_opaque(source))
        return rf_error_set(error, RF_ERR_ARGUMENT, "rf_iterator_open() needs an iterable source with fields");
    if (shard->index >= shard->count || shard->count > source->info.max_shards)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "there is no shard %" PRIu64 " of %" PRIu64 ": the source splits into at most %" PRIu64,
                            shard->index, shard->count, source->info.max_shards);
    return RF_OK;
}

static rf_status start(rf_iterator *s, const rf_shard *shard, const void *cursor, size_t size, rf_error *error)
{
    const cursor_head fresh = {.epoch = shard->epoch};
    rf_error reason;
    load l = load_of(s, shard, &reason);

    if (cursor && (size < sizeof fresh || (cursor_head_of(cursor).emitted && !s->window.most_records)))
        return rf_error_set(error, RF_ERR_STATE, "the cursor is not one of shard %" PRIu64, shard->index);

    const rf_status status =
        rfi_window_open(&s->window, s->reader, shard, cursor ? cursor : &fresh, cursor ? size : sizeof fresh, 1, &l);
    rfi_bytes_free(&l.notes);
    return status == RF_OK ? RF_OK : rfi_error_copy(error, &reason);
}

rf_iterator *rfi_iterator_open_shuffled(rf_reader *reader, const rf_shard *shard, size_t samples, size_t most_bytes,
                                        const void *cursor, size_t size, rf_error *error)
{
    const rf_source *source = reader->source;
    rf_shard own;

    if (rfi_sized_read(&own, sizeof own, shard, "rf_shard", error) != RF_OK ||
        check_shard(source, &own, error) != RF_OK)
        return NULL;

    const bool windowed = own.shuffle && most_bytes && !source_makes_batches(source);
    rf_iterator *s = calloc(1, sizeof *s);
    if (!s || !rfi_window_init(&s->window, reader, windowed ? samples : 0, most_bytes) ||
        !rfi_scratch_init(&s->raw, &source->base->schema) || !rfi_scratch_init(&s->out, &source->schema)) {
        rfi_error_no_memory(error);
    } else {
        own.part = 0;
        s->reader = reader;
        if (start(s, &own, cursor, size, error) == RF_OK)
            return s;
    }
    rf_iterator_close(s);
    return NULL;
}

rf_iterator *rf_iterator_open(rf_reader *reader, const rf_shard *shard, const void *cursor, size_t size,
                              rf_error *error)
{
    return rfi_iterator_open_shuffled(reader, shard, 0, 0, cursor, size, error);
}

rf_status rf_iterator_next(rf_iterator *iterator, rf_sample *outer, const rf_sample **sample)
{
    load l = load_of(iterator, &iterator->window.stream.shard, outer->error);
    table *result = &iterator->raw.table;
    rf_status status = outer->broken ? outer->error->status : scratch_begin(&iterator->raw, 1, l.error);

    *sample = NULL;
    if (status == RF_OK)
        status = rfi_window_read(&iterator->window, 1, result, &l);
    if (l.notes.data)
        rfi_bytes_free(&l.notes);
    if (status == RF_OK && iterator->reader->source->transforms) {
        result = &iterator->out.table;
        status = scratch_begin(&iterator->out, 1, l.error);
        if (status == RF_OK)
            status =
                rfi_reader_transform(iterator->reader, &iterator->raw.table, 0, iterator->raw.table.ids[0], result, &l);
    }
    if (status != RF_OK)
        return status;
    iterator->view = sample_view(result, 0, l.epoch);
    *sample = &iterator->view;
    return RF_OK;
}

rf_status rf_iterator_tell(rf_iterator *iterator, const void **cursor, size_t *size, rf_error *error)
{
    rf_error reason;
    load l = load_of(iterator, &iterator->window.stream.shard, &reason);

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
    rfi_window_free(&iterator->window);
    rfi_scratch_free(&iterator->raw);
    rfi_scratch_free(&iterator->out);
    rfi_bytes_free(&iterator->cursor);
    free(iterator);
}

/* The callbacks of a source of Arrow streams, in both styles. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/search.h"
#include "part.h"

enum { CURSOR_VERSION = 1, ROWS_AT_ONCE = 1024 }; /* so that a stack stays in the cache between its columns */

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t row, version;
} arrow_cursor;

typedef struct {
    const arrow_source *source;
    void *state; /* the spec's */
    bytes scratch;
    uint64_t checked[]; /* when each mapped file last was */
} arrow_worker;

typedef struct {
    arrow_part part;
    arrow_worker *worker;
    arrow_cursor cursor;
} arrow_iterator;

typedef struct {
    struct ArrowArray batch;
    const arrow_table *table;
    uint64_t part, row, index; /* of its first row: in the part, and in the source */
} held_batch;

static arrow_part part_of(const arrow_worker *w, uint64_t index)
{
    return (arrow_part){.source = w->source, .state = w->state, .index = index};
}

/* A system call costs more than a small batch does, so a file is checked once in each tick of the clock. */
static rf_status check_mapping(arrow_worker *w, uint64_t part, uint64_t now, rf_error *error)
{
    if (!w->source->mapped)
        return RF_OK;

    const content *c = w->source->parts[part].content;
    uint64_t *checked = &w->checked[c - w->source->mapped->contents];
    const rf_status status = *checked == now ? RF_OK : rfi_file_check_mapping(c->file, error);

    if (status == RF_OK)
        *checked = now;
    return status;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    arrow_worker *w = context;
    arrow_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (arrow_iterator){.part = part_of(w, shard->part), .worker = w};
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    rfi_arrow_part_close(&((arrow_iterator *)iterator)->part);
    free(iterator);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    arrow_iterator *it = iterator;
    arrow_part *part = &it->part;
    const size_t room = min_u64(*count, ROWS_AT_ONCE);
    rf_error error;
    rf_status status = check_mapping(it->worker, part->index, clock_coarse(), &error);

    *count = 0;
    if (status == RF_OK && (status = rfi_arrow_part_advance(part, &error)) == RF_OK) {
        const uint64_t left = part->batch_end - part->row;
        arrow_run run = {.plan = &part->source->plan,
                         .table = part->table,
                         .batch = &part->batch,
                         .first = part->batch.length - (int64_t)left,
                         .count = min_u64(room, left),
                         .rows = rows,
                         .scratch = &it->worker->scratch};

        status = rfi_arrow_write(&run, &error);
        *count = run.count;
        part->row += run.count;
        if (status == RF_ERR_SAMPLE)
            rfi_arrow_name_place(part->source, part->index, part->row++, &error);
    }
    return status < 0 ? rf_sample_fail(rows, status, "%s", error.message) : status;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    arrow_iterator *it = iterator;

    (void)error;
    it->cursor = (arrow_cursor){.row = htole64(it->part.row), .version = htole64(CURSOR_VERSION)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    arrow_part *part = &((arrow_iterator *)iterator)->part;
    arrow_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);
    part->row = le64toh(saved.row);
    if (le64toh(saved.version) == CURSOR_VERSION && part->row <= part->source->parts[part->index].length)
        return RF_OK;
    rf_error_set(error, RF_ERR_STATE, "the saved place is not one in this table");
    return rfi_arrow_name_place(part->source, part->index, RF_UNKNOWN, error);
}

static rf_status open_map_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const arrow_source *source = context;
    arrow_worker *w = calloc(1, sizeof *w + (source->mapped ? source->mapped->list.count : 0) * sizeof *w->checked);

    (void)worker;
    if (!w) {
        rfi_error_no_memory(error);
        return RF_ERR_MEMORY;
    }
    w->source = source;
    w->state = source->spec.context;
    *state = w;
    return RF_OK;
}

static void close_map_worker(void *state)
{
    rfi_bytes_free(&((arrow_worker *)state)->scratch);
    free(state);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const rf_arrow_spec *spec = &((const arrow_source *)context)->spec;
    rf_status status = open_map_worker(context, worker, state, error);

    if (status == RF_OK && spec->worker_open &&
        (status = spec->worker_open(spec->context, worker, &((arrow_worker *)*state)->state, error)) != RF_OK)
        close_map_worker(*state);
    return status;
}

static void close_worker(void *state)
{
    arrow_worker *w = state;

    if (w->source->spec.worker_close)
        w->source->spec.worker_close(w->state);
    close_map_worker(w);
}

static const held_batch *batch_holding(const arrow_source *source, uint64_t index)
{
    const held_batch *held = (const held_batch *)source->held.data;

    return held + last_start_by(index, &held->index, source->held.size / sizeof *held, sizeof *held);
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    arrow_worker *w = context;
    arrow_run run = {.plan = &w->source->plan, .rows = rows, .scratch = &w->scratch};
    const uint64_t now = clock_coarse();
    rf_error error;

    for (; run.at < count; run.at += run.count) {
        const uint64_t index = indices[run.at];
        const held_batch *held = batch_holding(w->source, index);
        const uint64_t first = index - held->index;
        const size_t most = min_u64(count - run.at, (uint64_t)held->batch.length - first);

        if (check_mapping(w, held->part, now, &error) != RF_OK)
            return rf_sample_fail(rows, error.status, "%s", error.message);
        run.table = held->table;
        run.batch = &held->batch;
        run.first = (int64_t)first;
        for (run.count = 1; run.count < most && indices[run.at + run.count] == index + run.count;)
            run.count++;
        if (rfi_arrow_write(&run, &error) != RF_OK) {
            rfi_arrow_name_place(w->source, held->part, held->row + first + run.count, &error);
            return rf_sample_fail(rows, error.status, "%s", error.message);
        }
    }
    return RF_OK;
}

typedef struct {
    uint64_t rows, size;
} held_total;

static rf_status hold_batch(arrow_source *source, arrow_part *part, held_total *total, rf_error *error)
{
    const held_batch held = {.batch = part->batch,
                             .table = part->table,
                             .part = part->index,
                             .row = part->row,
                             .index = total->rows + part->row};

    total->size += rfi_arrow_array_bytes(&part->table->root, &part->batch);
    if (total->size > source->max_map_bytes) {
        rf_error_set(error, RF_ERR_UNSUPPORTED,
                     "map mode keeps the chosen columns in memory, and they pass %" PRIu64
                     " bytes; set mode=iterable, choose fewer with `fields`, or raise `max_map_bytes`",
                     source->max_map_bytes);
        return rfi_arrow_name_place(source, part->index, part->row, error);
    }
    if (!rfi_bytes_append(&source->held, &held, sizeof held))
        return rfi_error_no_memory(error);
    part->batch.release = NULL;
    part->row = part->batch_end;
    return RF_OK;
}

static rf_status hold_part(arrow_source *source, arrow_part part, held_total *total, rf_error *error)
{
    rf_status status;

    while ((status = rfi_arrow_part_advance(&part, error)) == RF_OK &&
           (status = hold_batch(source, &part, total, error)) == RF_OK)
        continue;
    total->rows += part.row;
    if (part.table && rfi_bytes_append(&source->held_tables, &part.table, sizeof(arrow_table *)))
        part.table = NULL;
    else if (status >= 0)
        status = rfi_error_no_memory(error);
    rfi_arrow_part_close(&part);
    return status == RF_END ? RF_OK : status;
}

/* The workers share these batches with the caller, since none writes to them. */
static rf_status hold_parts(arrow_source *source, uint64_t *length, rf_error *error)
{
    const rf_worker caller = {.size = sizeof caller, .world_size = 1};
    held_total total = {0};
    void *worker = NULL;
    rf_status status = open_worker(source, &caller, &worker, error);

    if (status != RF_OK)
        return rfi_error_from_callback(error, status, "worker_open");
    for (uint64_t part = 0; status == RF_OK && part < source->spec.parts; part++)
        status = hold_part(source, part_of(worker, part), &total, error);
    close_worker(worker);
    *length = total.rows;
    return status;
}

void rfi_arrow_source_free(arrow_source *source)
{
    for (size_t i = 0; i < source->held.size / sizeof(held_batch); i++)
        arrow_batch_release(&((held_batch *)source->held.data)[i].batch);
    for (size_t i = 0; i < source->held_tables.size / sizeof(arrow_table *); i++) {
        arrow_table *table = ((arrow_table **)source->held_tables.data)[i];

        rfi_arrow_table_free(table);
        free(table);
    }
    rfi_bytes_free(&source->held);
    rfi_bytes_free(&source->held_tables);
    rfi_arrow_plan_free(&source->plan);
    free(source->parts);
    free(source);
}

static void destroy(void *context)
{
    const rf_arrow_spec spec = ((arrow_source *)context)->spec;

    rfi_arrow_source_free(context);
    if (spec.destroy)
        spec.destroy(spec.context);
}

static rf_source *publish_map(arrow_source *source, rf_error *error)
{
    rf_map_spec spec = {.size = sizeof spec,
                        .fields = source->plan.layout.fields,
                        .field_count = source->plan.layout.field_count,
                        .context = source,
                        .get_batch = get_batch,
                        .worker_open = open_map_worker,
                        .worker_close = close_map_worker,
                        .destroy = destroy,
                        .fingerprint = source->spec.fingerprint};
    rf_error reason = {.status = RF_OK};

    if (hold_parts(source, &spec.length, &reason) == RF_OK)
        return rf_source_from_map(&spec, error);
    rfi_error_copy(error, &reason);
    return NULL;
}

static rf_source *publish_iterable(arrow_source *source, open_request *r, rf_error *error)
{
    const bool replayable = source->spec.replayable || source->spec.seekable;
    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = source->plan.layout.fields,
                                   .field_count = source->plan.layout.field_count,
                                   .context = source,
                                   .parts = source->spec.parts,
                                   .open = open_part,
                                   .next_batch = next_batch,
                                   .close = close_part,
                                   .tell = replayable ? tell : NULL,
                                   .seek = replayable ? seek : NULL,
                                   .worker_open = open_worker,
                                   .worker_close = close_worker,
                                   .destroy = destroy,
                                   .fingerprint = source->spec.fingerprint};

    return rfi_request_publish(r, &spec, source->parts, error);
}

rf_source *rfi_arrow_publish(arrow_source *source, open_request *r, rf_error *error)
{
    rf_source *published = r->iterable ? publish_iterable(source, r, error) : publish_map(source, error);

    if (!published)
        rfi_arrow_source_free(source);
    return published;
}

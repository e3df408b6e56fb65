/* Reading Arrow streams: in order, or by index from batches that are all held in memory. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/search.h"
#include "part.h"

enum { ROWS_AT_ONCE = 1024 }; /* so that a stack stays in the cache between its columns */

/* The reader of a sliced part keeps all of it decoded, so a larger part is only read in order. */
#define MOST_SLICED_BYTES (64 * MIB)

typedef struct {
    driver_worker base;
    arrow_opener opener;
    bytes scratch;
    uint64_t *checked; /* when each mapped file last was */
} arrow_worker;

typedef struct {
    driver_reader base;
    arrow_part part;
} arrow_reader;

typedef struct {
    struct ArrowArray batch;
    const arrow_table *table;
    const file_part *part;
    uint64_t row, index; /* of its first row: in the part, and in the source */
} held_batch;

static const arrow_source *source_of(const arrow_worker *w)
{
    return (const arrow_source *)w->base.source;
}

static rf_status open_opener(const arrow_source *source, arrow_opener *opener, const rf_worker *who, rf_error *error)
{
    const rf_arrow_spec *spec = &source->spec;

    opener->state = spec->context;
    return spec->worker_open ? spec->worker_open(spec->context, who, &opener->state, error) : RF_OK;
}

static void close_table_reader(const arrow_source *source, arrow_opener *opener)
{
    if (opener->reader_context)
        source->reader->close(opener->reader_context);
    opener->reader_context = NULL;
}

static void close_opener(const arrow_source *source, arrow_opener *opener)
{
    close_table_reader(source, opener);
    if (source->spec.worker_close)
        source->spec.worker_close(opener->state);
}

/* In map mode the caller has opened all the streams, and a worker opens none. */
static rf_status open_worker(driver_worker *worker, const rf_worker *who, rf_error *error)
{
    arrow_worker *w = (arrow_worker *)worker;

    return worker->source->iterable ? open_opener(source_of(w), &w->opener, who, error) : RF_OK;
}

static void free_buffers(driver_worker *worker)
{
    arrow_worker *w = (arrow_worker *)worker;

    close_table_reader(source_of(w), &w->opener);
    rfi_bytes_free(&w->scratch);
}

static void close_worker(driver_worker *worker)
{
    arrow_worker *w = (arrow_worker *)worker;

    if (worker->source->iterable)
        close_opener(source_of(w), &w->opener);
    free(w->checked);
}

/* A system call costs more than a small batch does, so a file is checked once in each tick of the clock. */
static rf_status check_mapping(arrow_worker *w, const file_part *part, uint64_t now, rf_error *error)
{
    if (!source_of(w)->mapped)
        return RF_OK;
    if (!w->checked)
        w->checked = calloc(w->base.source->data.list.count, sizeof *w->checked);
    if (!w->checked)
        return rfi_error_no_memory(error);

    uint64_t *checked = &w->checked[file_number(w->base.source, part->content)];
    if (*checked != now)
        RETURN_ON_ERROR(rfi_file_check_mapping(part->content->file, error));
    *checked = now;
    return RF_OK;
}

/* ---- In order ---- */

static rf_status start(driver_reader *reader, rf_error *error)
{
    arrow_worker *w = (arrow_worker *)reader->worker;

    (void)error;
    ((arrow_reader *)reader)->part = (arrow_part){.source = source_of(w), .opener = &w->opener, .place = reader->part};
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    rfi_arrow_part_close(&((arrow_reader *)reader)->part);
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    arrow_worker *w = (arrow_worker *)reader->worker;
    arrow_part *part = &((arrow_reader *)reader)->part;
    const uint64_t row = reader->place.offset - reader->part->begin;
    const size_t room = min_u64(min_u64(*count, ROWS_AT_ONCE), reader->end - reader->place.offset);
    arrow_batch *batch;

    /* At the end of the part the stream is asked once more, to see that it ends there too. */
    *count = 0;
    if (room == 0 && reader->end < reader->part->end)
        return RF_END;
    part->keeps = reader->sliced;
    RETURN_ON_ERROR(check_mapping(w, reader->part, clock_coarse(), error));
    RETURN_ON_ERROR(rfi_arrow_part_find(part, row, &batch, error));

    arrow_run run = {.plan = &part->source->plan,
                     .table = part->table,
                     .batch = &batch->array,
                     .first = (int64_t)(row - batch->first),
                     .count = min_u64(room, batch->first + (uint64_t)batch->array.length - row),
                     .rows = rows,
                     .scratch = &w->scratch};
    const rf_status status = rfi_arrow_write(&run, error);
    *count = run.count;
    reader->place.offset += run.count + (status == RF_ERR_SAMPLE);
    if (status == RF_ERR_SAMPLE)
        rfi_arrow_name_place(part->source, reader->part, row + run.count, error);
    return status;
}

/* Of the caller's own streams, only rows that are all of one size can be weighed unseen. */
static uint64_t part_bytes(const driver_source *base, const file_part *part)
{
    const uint64_t row_bytes = ((const arrow_source *)base)->row_bytes;
    uint64_t size;

    if (row_bytes == RF_UNKNOWN || part->length == RF_UNKNOWN || __builtin_mul_overflow(row_bytes, part->length, &size))
        return RF_UNKNOWN;
    return size;
}

static bool can_slice(const driver_source *source, const file_part *part)
{
    return source->part_bytes && source->part_bytes[part - source->parts.at] <= MOST_SLICED_BYTES;
}

/* ---- By index ---- */

static const held_batch *batch_holding(const arrow_source *source, uint64_t index)
{
    const held_batch *held = (const held_batch *)source->held.data;

    return held + last_start_by(index, &held->index, source->held.size / sizeof *held, sizeof *held);
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    arrow_worker *w = (arrow_worker *)worker;
    const arrow_source *source = source_of(w);
    arrow_run run = {.plan = &source->plan, .rows = rows, .scratch = &w->scratch};
    const uint64_t now = clock_coarse();

    for (; run.at < count; run.at += run.count) {
        const uint64_t index = indices[run.at];
        const held_batch *held = batch_holding(source, index);
        const uint64_t first = index - held->index;
        const size_t most = min_u64(count - run.at, (uint64_t)held->batch.length - first);

        RETURN_ON_ERROR(check_mapping(w, held->part, now, error));
        run.table = held->table;
        run.batch = &held->batch;
        run.first = (int64_t)first;
        for (run.count = 1; run.count < most && indices[run.at + run.count] == index + run.count;)
            run.count++;
        if (rfi_arrow_write(&run, error) != RF_OK)
            return rfi_arrow_name_place(source, held->part, held->row + first + run.count, error);
    }
    return RF_OK;
}

/* Takes each batch from the part, and ends with RF_END. `*size` counts the bytes of all that the source holds. */
static rf_status hold_batches(arrow_source *source, arrow_part *part, uint64_t *size, rf_error *error)
{
    for (uint64_t row = 0;;) {
        arrow_batch *batch;

        RETURN_ON_ERROR(rfi_arrow_part_find(part, row, &batch, error));
        *size += rfi_arrow_array_bytes(&part->table->root, &batch->array);
        if (*size > source->max_map_bytes) {
            rf_error_set(error, RF_ERR_UNSUPPORTED,
                         "map mode keeps the chosen columns in memory, and they pass %" PRIu64
                         " bytes; set mode=iterable, choose fewer with `fields`, or raise `max_map_bytes`",
                         source->max_map_bytes);
            return rfi_arrow_name_place(source, part->place, row, error);
        }

        const held_batch held = {batch->array, part->table, part->place, row, source->base.length};
        if (!rfi_bytes_append(&source->held, &held, sizeof held))
            return rfi_error_no_memory(error);
        batch->array.release = NULL;
        row += (uint64_t)held.batch.length;
        source->base.length += (uint64_t)held.batch.length;
    }
}

static rf_status hold_part(arrow_source *source, arrow_part part, uint64_t *size, rf_error *error)
{
    rf_status status = hold_batches(source, &part, size, error);

    if (part.table && rfi_bytes_append(&source->held_tables, &part.table, sizeof(arrow_table *)))
        part.table = NULL;
    else if (status == RF_END)
        status = rfi_error_no_memory(error);
    rfi_arrow_part_close(&part);
    return status == RF_END ? RF_OK : status;
}

/* The workers share these batches with the caller, since none writes to them. */
static rf_status hold_parts(arrow_source *source, rf_error *error)
{
    const rf_worker caller = {.size = sizeof caller, .world_size = 1};
    const part_list *parts = &source->base.parts;
    arrow_opener opener = {0};
    uint64_t size = 0;
    rf_status status = open_opener(source, &opener, &caller, error);

    if (status != RF_OK)
        return rfi_error_from_callback(error, status, "worker_open");
    for (const file_part *part = parts->at; status == RF_OK && part < parts->at + parts->count; part++)
        status = hold_part(source, (arrow_part){.source = source, .opener = &opener, .place = part}, &size, error);
    close_opener(source, &opener);
    return status;
}

/* ---- The source ---- */

static const record_ops ops = {.worker_size = sizeof(arrow_worker),
                               .reader_size = sizeof(arrow_reader),
                               .cursor_v1 = CURSOR_V1_ARROW,
                               .open_worker = open_worker,
                               .close_worker = close_worker,
                               .free_buffers = free_buffers,
                               .get_batch = get_batch,
                               .start = start,
                               .stop = stop,
                               .follows_place = true,
                               .next_batch = next_batch,
                               .can_slice = can_slice,
                               .part_bytes = part_bytes};

static void free_own(driver_source *base)
{
    arrow_source *source = (arrow_source *)base;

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
    if (source->spec.destroy)
        source->spec.destroy(source->spec.context);
}

arrow_source *rfi_arrow_source_new(rf_error *error)
{
    return rfi_driver_new(&(source_type){.size = sizeof(arrow_source), .ops = &ops, .free_own = free_own}, error);
}

static uint64_t measure_row(const rf_field *fields, size_t count)
{
    uint64_t total = 0;

    for (const rf_field *field = fields; field < fields + count; field++) {
        uint64_t size = rf_dtype_size(field->dtype);

        if (dtype_is_string(field->dtype))
            return RF_UNKNOWN;
        for (int d = 0; d < field->ndim; d++) {
            if (field->shape[d] == RF_VARIABLE)
                return RF_UNKNOWN;
            size *= (uint64_t)field->shape[d];
        }
        total += size;
    }
    return total;
}

rf_source *rfi_arrow_publish(arrow_source *source, const open_request *r, rf_error *error)
{
    rf_error reason = {.status = RF_OK};

    source->base.fields = source->plan.layout.fields;
    source->base.field_count = source->plan.layout.field_count;
    source->base.slow_to_open = true;
    source->row_bytes = measure_row(source->base.fields, source->base.field_count);
    if (!r->iterable && hold_parts(source, &reason) != RF_OK) {
        rfi_error_copy(error, &reason);
        return NULL;
    }
    return rfi_driver_publish(&source->base, r, error);
}

/* Reading Arrow streams: in order, or by index from batches that are all held in memory. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/search.h"
#include "page_hints.h"
#include "scan.h"

enum { ROWS_AT_ONCE = 1024 }; /* so that a stack stays in the cache between its columns */

/* The reader of a sliced part keeps all of it decoded, so a larger part is only read in order. */
#define MOST_SLICED_BYTES (64 * MIB)

typedef struct {
    driver_worker base;
    arrow_opener opener;
    bytes scratch;
    page_hints hints;
    bool is_only_rank;
} arrow_worker;

typedef struct {
    driver_reader base;
    arrow_part part;
} arrow_reader;

static const arrow_source *source_of(const arrow_worker *w)
{
    return (const arrow_source *)w->base.source;
}

static size_t file_of(const arrow_part *part)
{
    return part->place->content ? file_number(&part->source->base, part->place->content) : 0;
}

static rf_status open_opener(const arrow_source *source, arrow_opener *opener, const rf_worker *who, rf_error *error)
{
    const rf_arrow_spec *spec = &source->spec;

    opener->state = spec->context;
    opener->workers = (unsigned)who->count;
    return spec->worker_open ? spec->worker_open(spec->context, who, &opener->state, error) : RF_OK;
}

static void close_opener(const arrow_source *source, arrow_opener *opener)
{
    rfi_footer_free(opener->spare.footer);
    if (source->spec.worker_close)
        source->spec.worker_close(opener->state);
}

/* In map mode the caller has opened all the streams, and a worker opens none. */
static rf_status open_worker(driver_worker *worker, const rf_worker *who, rf_error *error)
{
    arrow_worker *w = (arrow_worker *)worker;

    w->is_only_rank = who->world_size == 1;
    return worker->source->iterable ? open_opener(source_of(w), &w->opener, who, error) : RF_OK;
}

static void free_buffers(driver_worker *worker)
{
    arrow_worker *w = (arrow_worker *)worker;

    rfi_bytes_free(&w->scratch);
    rfi_bytes_free(&w->hints.spans);
}

static void close_worker(driver_worker *worker)
{
    arrow_worker *w = (arrow_worker *)worker;

    if (worker->source->iterable)
        close_opener(source_of(w), &w->opener);
}

/* ---- In order ---- */

static rf_status start(driver_reader *reader, rf_error *error)
{
    arrow_worker *w = (arrow_worker *)reader->worker;

    (void)error;
    if (w->is_only_rank && !reader->shuffle)
        rfi_file_stream_hint_following(source_of(w), reader->part);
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
    const arrow_batch *batch;

    /* At the end of the part the stream is asked once more, to see that it ends there too. */
    *count = 0;
    if (room == 0 && reader->end < reader->part->end)
        return RF_END;
    part->keeps = reader->sliced;
    if (part->source->is_ipc)
        RETURN_ON_ERROR(check_mapping(reader->worker, reader->part->content, clock_coarse(), error));
    RETURN_ON_ERROR(rfi_arrow_part_find(part, row, &batch, error));

    arrow_run run = {.plan = &part->source->plan,
                     .table = part->table,
                     .file = file_of(part),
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

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    arrow_worker *w = (arrow_worker *)worker;
    const arrow_source *source = source_of(w);
    arrow_run run = {.plan = &source->plan, .rows = rows, .scratch = &w->scratch};
    const uint64_t now = clock_coarse();

    for (; run.at < count; run.at += run.count) {
        const uint64_t index = indices[run.at];
        const arrow_part *part = arrow_part_holding(source, index);
        const uint64_t row = index - part->first_index;
        const arrow_batch *batch = arrow_batch_holding(part, row);
        const size_t most = min_u64(count - run.at, batch->first + (uint64_t)batch->array.length - row);

        if (source->is_ipc)
            RETURN_ON_ERROR(check_mapping(worker, part->place->content, now, error));
        run.table = part->table;
        run.file = file_of(part);
        run.batch = &batch->array;
        run.first = (int64_t)(row - batch->first);
        for (run.count = 1; run.count < most && indices[run.at + run.count] == index + run.count;)
            run.count++;
        if (rfi_arrow_write(&run, error) != RF_OK)
            return rfi_arrow_name_place(source, part->place, row + run.count, error);
    }
    return RF_OK;
}

/* Parquet has been decoded. A file that has been cut short must not be touched, and is reported when it is read. */
static uint64_t foresee(void *worker, const uint64_t *indices, size_t count)
{
    arrow_worker *w = worker;
    const arrow_source *source = source_of(w);
    const uint64_t now = clock_coarse();
    rf_error ignored;

    if (source->reader && !source->is_ipc)
        return 0;
    for (size_t i = 0; source->is_ipc && i < count; i++)
        if (check_mapping(&w->base, arrow_part_holding(source, indices[i])->place->content, now, &ignored) != RF_OK)
            return 0;
    return rfi_page_hints_give(&w->hints, source, indices, count);
}

/* Has the part receive all of its batches, and ends with RF_END. `*size` counts the bytes that the source holds. */
static rf_status receive_all(arrow_part *part, uint64_t *size, rf_error *error)
{
    const arrow_batch *batch;

    for (uint64_t row = 0;; row += (uint64_t)batch->array.length) {
        RETURN_ON_ERROR(rfi_arrow_part_find(part, row, &batch, error));
        *size += batch->size;
        if (*size > part->source->max_map_bytes) {
            rf_error_set(error, RF_ERR_UNSUPPORTED,
                         "map mode keeps the chosen columns in memory, and they pass %" PRIu64
                         " bytes; set mode=iterable, choose fewer with `fields`, or raise `max_map_bytes`",
                         part->source->max_map_bytes);
            return rfi_arrow_name_place(part->source, part->place, row, error);
        }
    }
}

static rf_status hold_part(arrow_source *source, arrow_opener *opener, const file_part *place, uint64_t *size,
                           rf_error *error)
{
    arrow_part part = {source, opener, place, .keeps = true, .first_index = source->base.length};
    const rf_status status = receive_all(&part, size, error);

    source->base.length += part.received;
    if (status == RF_END && rfi_bytes_append(&source->held, &part, sizeof part))
        return RF_OK;
    rfi_arrow_part_close(&part);
    return status == RF_END ? rfi_error_no_memory(error) : status;
}

/* The workers share the batches of map mode with the caller, since none writes to them. */
static rf_status read_in_caller(arrow_source *source, bool holds, rf_error *error)
{
    const rf_worker caller = {.size = sizeof caller, .world_size = 1};
    const part_list *parts = &source->base.parts;
    arrow_opener opener = {0};
    uint64_t size = 0;
    rf_status status = open_opener(source, &opener, &caller, error);

    if (status != RF_OK)
        return rfi_error_from_callback(error, status, "worker_open");
    for (size_t i = 0; holds && status == RF_OK && i < parts->count; i++) {
        rfi_file_stream_hint_following(source, &parts->at[i]);
        status = hold_part(source, &opener, &parts->at[i], &size, error);
    }
    if (status == RF_OK)
        status = rfi_arrow_scan(source, &opener, error);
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
                               .foresee = foresee,
                               .start = start,
                               .stop = stop,
                               .follows_place = true,
                               .next_batch = next_batch,
                               .can_slice = can_slice,
                               .part_bytes = part_bytes};

static void free_own(driver_source *base)
{
    arrow_source *source = (arrow_source *)base;

    for (size_t i = 0; i < source->held.size / sizeof(arrow_part); i++)
        rfi_arrow_part_close((arrow_part *)source->held.data + i);
    rfi_bytes_free(&source->held);
    rfi_arrow_plan_free(&source->plan);
    if (source->spec.destroy)
        source->spec.destroy(source->spec.context);
}

const source_type rfi_arrow_source_type = {sizeof(arrow_source), &ops, free_own};

static void free_file_source(driver_source *base)
{
    free_own(base);
    rfi_footer_cache_free(&((arrow_file_source *)base)->footers);
}

const source_type rfi_arrow_file_source_type = {sizeof(arrow_file_source), &ops, free_file_source};

static uint64_t measure_row(const rf_field *fields, size_t count)
{
    uint64_t total = 0;

    for (const rf_field *field = fields; field < fields + count; field++) {
        uint64_t size = rf_dtype_size(field->dtype);

        if (dtype_is_string(field->dtype) || rfi_type_varies(field))
            return RF_UNKNOWN;
        for (int d = 0; d < field->ndim; d++)
            size *= (uint64_t)field->shape[d];
        total += size;
    }
    return total;
}

rf_status rfi_arrow_finish(arrow_source *source, const open_request *r, rf_error *error)
{
    source->base.fields = source->plan.layout.fields;
    source->base.field_count = source->plan.layout.field_count;
    source->base.slow_to_open = true;
    source->row_bytes = measure_row(source->base.fields, source->base.field_count);
    if (r->iterable && !source->in_memory)
        return RF_OK;
    return read_in_caller(source, !r->iterable, error);
}

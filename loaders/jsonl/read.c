/* Finding the records of JSON Lines: in order, and by an index of where each begins. */
#include "../driver/offsets.h"
#include "jsonl.h"

enum { INDEX_VERSION = 1 };

typedef struct {
    driver_reader base;
    line_reader lines;
} jsonl_reader;

static const jsonl_source *source_of(const jsonl_worker *w)
{
    return (const jsonl_source *)w->base.source;
}

void rfi_jsonl_free_buffers(driver_worker *worker)
{
    jsonl_worker *w = (jsonl_worker *)worker;

    rfi_record_reader_free(&w->reader);
    w->reader = (record_reader){0};
    rfi_bytes_free(&w->text);
}

/* ---- In order ---- */

static rf_status start(driver_reader *reader, rf_error *error)
{
    jsonl_reader *r = (jsonl_reader *)reader;
    jsonl_worker *w = (jsonl_worker *)reader->worker;
    content text;
    const rf_status status = rfi_jsonl_text_of_part(reader->part, &text, error);

    rfi_lines_open_range(&r->lines, &text, reader->place, reader->end, source_of(w)->max_record_bytes);
    r->lines.input.handle.sparse = reader_is_sparse(reader);
    lines_trade_buffer(&r->lines, &w->text);
    return status;
}

static void stop(driver_reader *reader)
{
    jsonl_reader *r = (jsonl_reader *)reader;

    lines_trade_buffer(&r->lines, &((jsonl_worker *)reader->worker)->text);
    rfi_lines_close(&r->lines);
}

static record_place where(const driver_reader *reader)
{
    return ((const jsonl_reader *)reader)->lines.place;
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    line l;

    return next_record_line(&((jsonl_reader *)reader)->lines, &l, error);
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    jsonl_reader *r = (jsonl_reader *)reader;
    jsonl_worker *w = (jsonl_worker *)reader->worker;
    const size_t room = *count;
    line l;

    for (*count = 0; *count < room; ++*count) {
        RETURN_ON_ERROR(next_record_line(&r->lines, &l, error));
        RETURN_ON_ERROR(rf_sample_select(rows, *count));

        const rf_status status = rfi_jsonl_write(source_of(w), &w->reader, &l, rows, error);
        if (status != RF_OK && error->status != RF_OK)
            rfi_reader_name_line(reader, l.start, error);
        RETURN_ON_ERROR(status);
        RETURN_ON_ERROR(write_partition_columns(source_of(w), reader->part->content, rows, *count));
    }
    return RF_OK;
}

/* ---- By index. A record ends before the next one begins ---- */

static rf_status append_entries(line_reader *lines, index_writer *w, rf_error *error)
{
    line l;

    for (uint64_t count = 0;; count++) {
        RETURN_ON_ERROR(next_record_line(lines, &l, error));
        RETURN_ON_ERROR(rfi_offsets_append(w, l.start, count, error));
    }
}

static rf_status index_file(void *source, const content *c, index_writer *w, rf_error *error)
{
    line_reader lines;

    lines_open(&lines, c, ((const jsonl_source *)source)->max_record_bytes);

    const rf_status status = append_entries(&lines, w, error);
    rfi_lines_close(&lines);
    return status == RF_END ? RF_OK : status;
}

rf_status rfi_jsonl_index(jsonl_source *source, const open_request *r, rf_error *error)
{
    const index_recipe recipe = {.kind = "jsonl",
                                 .version = INDEX_VERSION,
                                 .options = source->max_record_bytes, /* a longer line counts, even if it is blank */
                                 .entry_size = sizeof(uint64_t),
                                 .build = index_file};

    return rfi_driver_index(&source->base, r, recipe, error);
}

static rf_status write_span(driver_worker *worker, const record_span *record, rf_sample *rows, rf_error *error)
{
    jsonl_worker *w = (jsonl_worker *)worker;
    line l = {.text = record->text};

    l.size = (size_t)((const char *)rawmemchr(l.text, '\n') - l.text);
    l.too_long = l.size > source_of(w)->max_record_bytes;
    line_is_record(&l);
    return rfi_jsonl_write(source_of(w), &w->reader, &l, rows, error);
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    jsonl_worker *w = (jsonl_worker *)worker;
    const span_reader spans = {&w->text, source_of(w)->max_record_bytes, write_span};
    const table_layout *layout = &source_of(w)->type.layout;

    RETURN_ON_ERROR(rfi_offsets_get_batch(worker, &spans, indices, count, rows, error));
    for (size_t row = 0; layout->constant_count && row < count; row++)
        RETURN_ON_ERROR(rfi_write_constants(layout, index_file_of(&worker->source->index, indices[row]), rows, row, 1));
    return RF_OK;
}

static void add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    rfi_offsets_add_ranges(worker->source, source_of((jsonl_worker *)worker)->max_record_bytes, indices, count, ranges);
}

const record_ops rfi_jsonl_ops = {.worker_size = sizeof(jsonl_worker),
                                  .reader_size = sizeof(jsonl_reader),
                                  .cursor_v1 = CURSOR_V1_JSONL,
                                  .free_buffers = rfi_jsonl_free_buffers,
                                  .get_batch = get_batch,
                                  .add_ranges = add_ranges,
                                  .add_slice_ranges = rfi_add_byte_ranges,
                                  .start = start,
                                  .stop = stop,
                                  .next_batch = next_batch,
                                  .where = where,
                                  .pass = pass,
                                  .can_slice = rfi_part_is_seekable,
                                  .align_cut = rfi_align_cut_to_frame};

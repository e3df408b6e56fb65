/* Reading the records of CSV in a worker: in order, and by index. */
#include <stdlib.h>

#include "base/error.h"
#include "base/remarks.h"
#include "csv.h"

typedef struct {
    driver_worker base;
    csv_writer writer;

    /* For map mode. */
    bytes text;
    csv_record record;
} csv_worker;

typedef struct {
    driver_reader base;
    csv_reader records;
} csv_part_reader;

static rf_status open_worker(driver_worker *worker, const rf_worker *who, rf_error *error)
{
    const csv_source *source = (const csv_source *)worker->source;
    csv_writer *writer = &((csv_worker *)worker)->writer;

    (void)who;
    writer->source = source;
    writer->data = calloc(source->layout.field_count, sizeof *writer->data);
    return writer->data ? RF_OK : rfi_error_no_memory(error);
}

static void close_worker(driver_worker *worker)
{
    csv_worker *w = (csv_worker *)worker;

    rfi_bytes_free(&w->text);
    free(w->record.cells);
    free(w->writer.data);
}

static void begin_rows(csv_writer *w, rf_sample *rows)
{
    const table_layout *layout = &w->source->layout;

    w->rows = rows;
    for (size_t i = 0; i < layout->field_count; i++)
        if (!dtype_is_string(layout->fields[i].dtype))
            w->data[i] = rf_sample_data(rows, i);
}

/* If a call on the sample fails, its own message stands. */
static rf_status write_partitions(const csv_writer *w, const csv_file *f, size_t first, size_t count, rf_error *error)
{
    const table_layout *layout = &w->source->layout;

    if (layout->constant_count &&
        rfi_write_constants(layout, (size_t)(f - w->source->files), w->rows, first, count) != RF_OK)
        return rfi_error_no_memory(error);
    return RF_OK;
}

/* ---- In order ---- */

/* If a cell may hold a line end, only the index tells where a record begins. Under a manifest there is none. */
static bool can_slice(const driver_source *base, const file_part *part)
{
    const csv_source *source = (const csv_source *)base;

    return rfi_part_is_seekable(base, part) && (!source->settings.dialect.multiline || base->index.count > 0);
}

static rf_status align_cut(driver_reader *reader, uint64_t *cut, rf_error *error)
{
    RETURN_ON_ERROR(rfi_align_cut_to_frame(reader, cut, error));
    if (reader->worker->source->index.count == 0)
        return RF_OK;
    return rfi_align_cut_to_entry(reader, cut, error);
}

static csv_place first_place(const csv_source *source, const csv_file *f, record_place asked)
{
    const offset_index *index = &source->base.index;

    if (asked.offset <= f->start.offset)
        return f->start;
    if (!asked.line && index->count > 0) {
        const run_entry *run = rfi_index_find(index, file_number(&source->base, f->content), asked.offset);
        if (run && run->first.offset == asked.offset)
            return run->first;
    }
    return (csv_place){asked.offset, asked.line};
}

static rf_status start(driver_reader *reader, rf_error *error)
{
    const csv_source *source = (const csv_source *)reader->worker->source;
    const csv_file *f = csv_file_of(source, reader->part->content);
    csv_reader *r = &((csv_part_reader *)reader)->records;

    (void)error;
    *r = csv_reader_of(f);
    r->place = first_place(source, f, reader->place);
    r->end = reader->end;
    r->text.handle.sparse = reader_is_sparse(reader);

    /* Without a scan, cuts fall anywhere, and a line that begins just at one goes to the range before. */
    if (!source->settings.dialect.multiline) {
        r->inside_line = reader->place.inside && reader->place.offset >= f->start.offset;
        r->end += reader->end != RF_UNLIMITED;
    }
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    rfi_csv_reader_close(&((csv_part_reader *)reader)->records);
}

static record_place where(const driver_reader *reader)
{
    const csv_reader *r = &((const csv_part_reader *)reader)->records;

    return (record_place){.offset = r->place.offset, .line = r->place.line, .inside = r->inside_line};
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    csv_reader *r = &((csv_part_reader *)reader)->records;

    r->measuring = true;

    const rf_status status = rfi_csv_next(r, error);
    r->passed.all = 0;
    return status;
}

/* With no index, only a file's first part can number its lines, and a later slice of it has to count them. */
static csv_place place_of_bad_record(const driver_reader *reader, const csv_reader *r)
{
    csv_place place = r->record_place;

    if (place.line || reader->part->begin > r->file->start.offset)
        return place;

    csv_reader counter = csv_reader_of(r->file);
    rf_error ignored;
    counter.measuring = true;
    counter.end = place.offset + 1;
    while (rfi_csv_next(&counter, &ignored) == RF_OK)
        if (counter.record_place.offset == place.offset)
            place.line = counter.record_place.line;
    rfi_csv_reader_close(&counter);
    return place;
}

static rf_status write_records(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    csv_reader *r = &((csv_part_reader *)reader)->records;
    csv_writer *w = &((csv_worker *)reader->worker)->writer;
    const size_t room = *count;

    r->measuring = false;
    begin_rows(w, rows);
    for (*count = 0; *count < room; ++*count) {
        const rf_status status = rfi_csv_next(r, error);

        if (r->passed.all)
            rfi_remark_ignored(r->passed.all);
        r->passed.all = 0;
        RETURN_ON_ERROR(status);
        if (rfi_csv_write(w, r->file, &r->record, *count, error) != RF_OK)
            return rfi_csv_add_context(r->file, place_of_bad_record(reader, r), error);
    }
    return RF_OK;
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    const csv_writer *w = &((csv_worker *)reader->worker)->writer;
    const rf_status status = write_records(reader, count, rows, error);

    RETURN_ON_ERROR(write_partitions(w, ((csv_part_reader *)reader)->records.file, 0, *count, error));
    return status;
}

/* ---- By index ---- */

static rf_status fetch_text(csv_worker *w, const csv_file *f, const record_entry *entry, rf_error *error)
{
    input *in;

    if (!rfi_bytes_reserve(&w->text, (size_t)entry->size + CSV_PADDING))
        return rfi_error_no_memory(error);
    memset(w->text.data + entry->size, '\n', CSV_PADDING);
    if (entry->offset <= f->held.size && entry->size <= f->held.size - entry->offset) {
        memcpy(w->text.data, f->held.data + entry->offset, entry->size);
        return RF_OK;
    }
    RETURN_ON_ERROR(rfi_driver_input(&w->base, f->content, &in, error));
    return rfi_input_read_at(in, entry->offset, w->text.data, entry->size, error);
}

static rf_status get_row(csv_worker *w, uint64_t index, size_t row, rf_error *error)
{
    const csv_source *source = w->writer.source;
    const record_entry *entry = (const record_entry *)source->base.index.entries + index;
    const csv_file *f = &source->files[index_file_of(&source->base.index, index)];

    RETURN_ON_ERROR(fetch_text(w, f, entry, error));
    if (entry->passed)
        rfi_remark_ignored(entry->passed);

    const char *text = (const char *)w->text.data;
    if (rfi_csv_split(&f->dialect, text, text + entry->size, true, &w->record) != RF_OK)
        return rfi_error_no_memory(error);
    if (rfi_csv_write(&w->writer, f, &w->record, row, error) != RF_OK)
        return rfi_csv_add_context(f, (csv_place){entry->offset, entry->line}, error);
    return write_partitions(&w->writer, f, row, 1, error);
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    csv_worker *w = (csv_worker *)worker;

    begin_rows(&w->writer, rows);
    for (size_t row = 0; row < count; row++)
        RETURN_ON_ERROR(get_row(w, indices[row], row, error));
    return RF_OK;
}

/* A file whose text is held in memory cannot be entered, and so adds none. */
static void add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    const offset_index *index = &worker->source->index;

    for (size_t i = 0; i < count; i++) {
        const record_entry *entry = (const record_entry *)index->entries + indices[i];
        const content *c = &worker->source->data.contents[index_file_of(index, indices[i])];

        rfi_ranges_add_content(ranges, c, entry->offset, (uint64_t)entry->offset + entry->size);
    }
}

const record_ops rfi_csv_ops = {.worker_size = sizeof(csv_worker),
                                .reader_size = sizeof(csv_part_reader),
                                .cursor_v1 = CURSOR_V1_CSV,
                                .open_worker = open_worker,
                                .close_worker = close_worker,
                                .get_batch = get_batch,
                                .add_ranges = add_ranges,
                                .add_slice_ranges = rfi_add_byte_ranges,
                                .start = start,
                                .stop = stop,
                                .next_batch = next_batch,
                                .where = where,
                                .pass = pass,
                                .can_slice = can_slice,
                                .align_cut = align_cut};

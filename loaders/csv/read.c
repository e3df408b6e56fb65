/* A CSV source's callbacks, in both styles. */
#include <stdlib.h>

#include "base/error.h"
#include "csv.h"

enum { CURSOR_VERSION = 1 };

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t offset, line, version;
} csv_cursor;

typedef struct {
    csv_writer writer;

    /* For map mode. */
    input input;
    const csv_file *file; /* the input's */
    bytes text;
    csv_record record;
} csv_worker;

typedef struct {
    csv_worker *worker;
    csv_reader reader;
    csv_cursor cursor;
} csv_iterator;

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const csv_source *source = context;
    csv_worker *w = calloc(1, sizeof *w + source->layout.field_count * sizeof(char *));

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->writer = (csv_writer){.source = source, .data = (char **)(w + 1)};
    *state = w;
    return RF_OK;
}

static void close_worker(void *state)
{
    csv_worker *w = state;

    if (w->file)
        rfi_input_close(&w->input);
    rfi_bytes_free(&w->text);
    free(w->record.cells);
    free(w);
}

static void begin_rows(csv_writer *w, rf_sample *rows)
{
    const table_layout *layout = &w->source->layout;

    w->rows = rows;
    for (size_t i = 0; i < layout->field_count; i++)
        if (!dtype_is_string(layout->fields[i].dtype))
            w->data[i] = rf_sample_data(rows, i);
}

static rf_status write_record(const csv_writer *w, const csv_file *f, const csv_record *r, csv_place place, size_t row,
                              rf_error *error)
{
    return rfi_csv_write(w, f, r, row, error) == RF_OK ? RF_OK : rfi_csv_add_context(f, place, error);
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    csv_worker *w = context;
    const csv_source *source = w->writer.source;
    const file_part *part = &source->parts.at[shard->part];
    const csv_file *f = &source->files[part->content - source->data.contents];
    csv_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);
    *it = (csv_iterator){.worker = w, .reader = csv_reader_of(source, f)};
    it->reader.end = part->end;
    if (part->begin > f->start.offset)
        it->reader.place = (csv_place){part->begin, source->first_lines ? source->first_lines[shard->part] : 0};

    /* Without a scan, parts are cut anywhere, and a line that begins just at a cut goes to the part before. */
    if (!source->settings.dialect.multiline) {
        it->reader.inside_line = part->begin > 0 && part->begin >= f->start.offset;
        it->reader.end += part->end != RF_UNLIMITED;
    }
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    rfi_csv_reader_close(&((csv_iterator *)iterator)->reader);
    free(iterator);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    csv_iterator *it = iterator;
    csv_reader *r = &it->reader;
    csv_writer *w = &it->worker->writer;
    rf_status status = RF_OK;
    rf_error error;
    size_t done = 0;

    begin_rows(w, rows);
    while (done < *count && (status = rfi_csv_next(r, &error)) == RF_OK &&
           (status = write_record(w, r->file, &r->record, r->record_place, done, &error)) == RF_OK)
        done++;
    *count = done;
    return status < 0 ? rf_sample_fail(rows, status, "%s", error.message) : status;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    csv_iterator *it = iterator;
    const csv_place place = it->reader.place;

    (void)error;
    it->cursor = (csv_cursor){htole64(place.offset), htole64(place.line), htole64(CURSOR_VERSION)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    csv_reader *r = &((csv_iterator *)iterator)->reader;
    csv_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);

    const csv_place place = {le64toh(saved.offset), le64toh(saved.line)};
    if (le64toh(saved.version) != CURSOR_VERSION || place.offset < r->place.offset ||
        (!r->file->encoding && place.offset > content_size(r->file->content)))
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this file",
                            r->file->content->file->name);
    r->inside_line &= place.offset == r->place.offset;
    r->place = place;
    return RF_OK;
}

static rf_status fetch_text(csv_worker *w, const csv_file *f, const record_entry *entry, rf_error *error)
{
    if (!rfi_bytes_reserve(&w->text, (size_t)entry->size + CSV_PADDING))
        return rfi_error_no_memory(error);
    memset(w->text.data + entry->size, '\n', CSV_PADDING);
    if (entry->offset <= f->held.size && entry->size <= f->held.size - entry->offset) {
        memcpy(w->text.data, f->held.data + entry->offset, entry->size);
        return RF_OK;
    }
    if (w->file != f) {
        if (w->file)
            rfi_input_close(&w->input);
        w->input = input_of(f->content);
        w->file = f;
    }
    return rfi_input_read_at(&w->input, entry->offset, w->text.data, entry->size, error);
}

static rf_status get_row(csv_worker *w, uint64_t index, size_t row, rf_error *error)
{
    const csv_source *source = w->writer.source;
    const record_entry *entry = (const record_entry *)source->index.entries + index;
    const csv_file *f = &source->files[index_file_of(&source->index, index)];
    const rf_status status = fetch_text(w, f, entry, error);
    const char *text = (const char *)w->text.data;

    if (status != RF_OK)
        return status;
    if (rfi_csv_split(&source->settings.dialect, text, text + entry->size, true, &w->record) != RF_OK)
        return rfi_error_no_memory(error);
    return write_record(&w->writer, f, &w->record, (csv_place){entry->offset, entry->line}, row, error);
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    csv_worker *w = context;
    rf_error error;

    begin_rows(&w->writer, rows);
    for (size_t row = 0; row < count; row++)
        if (get_row(w, indices[row], row, &error) != RF_OK)
            return rf_sample_fail(rows, error.status, "%s", error.message);
    return RF_OK;
}

rf_source *rfi_csv_publish(csv_source *source, open_request *r, void (*destroy)(void *), rf_error *error)
{
    if (r->iterable) {
        const rf_iterable_spec spec = {.size = sizeof spec,
                                       .fields = source->layout.fields,
                                       .field_count = source->layout.field_count,
                                       .context = source,
                                       .parts = source->parts.count,
                                       .open = open_part,
                                       .next_batch = next_batch,
                                       .close = close_part,
                                       .tell = tell,
                                       .seek = seek,
                                       .worker_open = open_worker,
                                       .worker_close = close_worker,
                                       .destroy = destroy,
                                       .fingerprint = source->fingerprint};
        return rfi_request_publish(r, &spec, source->parts.at, error);
    }

    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = source->layout.fields,
                              .field_count = source->layout.field_count,
                              .context = source,
                              .length = source->index.count,
                              .get_batch = get_batch,
                              .worker_open = open_worker,
                              .worker_close = close_worker,
                              .destroy = destroy,
                              .fingerprint = source->fingerprint};
    for (size_t i = 0; i < source->data.list.count; i++)
        rfi_request_count(r, i, source->index.starts[i + 1] - source->index.starts[i]);
    return rf_source_from_map(&spec, error);
}

/*
 * Reading JSON documents, whose records are not lines: in order, and by an index. No look at the middle of one can tell
 * where a record begins, so it is read once from its start, and the result is kept in the cache.
 */
#include <stdlib.h>

#include "jsonl.h"

enum { RECORDS_VERSION = 1, RUNS_VERSION = 1, LEAST_PART_BYTES = 32 };

/* Parts and slices are made of runs of records. These keep the index of runs small beside a large file. */
#define LEAST_RUN_BYTES (2 * KIB)
enum { MOST_RUNS_IN_PART = 256 };

#define MOST_BYTES_AT_ONCE (128 * KIB) /* for records that follow one another */

typedef struct {
    uint64_t offset;
    uint64_t size; /* or RF_UNLIMITED if the record is too long */
} record_entry;

/* Where a run begins. A file's last entry is where its last record ends. */
typedef struct {
    uint64_t offset;
    uint64_t records_before;
} run_entry;

typedef struct {
    driver_reader base;
    json_records records;
} document_reader;

static const jsonl_source *source_of(const jsonl_worker *w)
{
    return (const jsonl_source *)w->base.source;
}

/* `value` is NULL if the text has not been parsed. */
static rf_status write_record(jsonl_worker *w, const content *c, const line *text, const json_value *value,
                              rf_sample *rows, size_t row, rf_error *error)
{
    const jsonl_source *source = source_of(w);
    bytes *line_counts = &w->base.files[file_number(&source->base, c)].notes;
    uint64_t place = text->start.offset;
    rf_status status = RF_OK;

    RETURN_ON_ERROR(rf_sample_select(rows, row));
    if (!value)
        status = rfi_json_parse_record(source, &w->reader, text, &value, &place, error);
    if (status == RF_OK)
        status = rfi_record_write(&source->type, &w->reader, value, rows, error);
    if (error->status != RF_OK)
        rfi_json_name_byte(c, place, line_counts, error);
    RETURN_ON_ERROR(status);
    return write_partition_columns(source, c, rows, row);
}

/* ---- In order ---- */

static rf_status start(driver_reader *reader, rf_error *error)
{
    const jsonl_source *source = (const jsonl_source *)reader->worker->source;
    const content *c = reader->part->content;
    json_records *records = &((document_reader *)reader)->records;
    content text;

    RETURN_ON_ERROR(rfi_jsonl_text_of_part(reader->part, &text, error));
    json_records_open(records, &text, jsonl_shape_of(source, c), reader->place, reader->end);
    records->stream.input.handle.sparse = reader_is_sparse(reader);
    return RF_OK;
}

static void stop(driver_reader *reader)
{
    rfi_json_stream_close(&((document_reader *)reader)->records.stream);
}

static record_place where(const driver_reader *reader)
{
    return ((const document_reader *)reader)->records.place;
}

static rf_status pass(driver_reader *reader, rf_error *error)
{
    line text;

    return rfi_json_records_next(&((document_reader *)reader)->records, &text, NULL, NULL, error);
}

static rf_status next_batch(driver_reader *reader, size_t *count, rf_sample *rows, rf_error *error)
{
    json_records *records = &((document_reader *)reader)->records;
    jsonl_worker *w = (jsonl_worker *)reader->worker;
    const size_t room = *count;
    const json_value *value;
    line text;

    w->reader.parser.max_depth = source_of(w)->max_depth;
    for (*count = 0; *count < room; ++*count) {
        RETURN_ON_ERROR(rfi_json_records_next(records, &text, &w->reader.parser, &value, error));
        RETURN_ON_ERROR(write_record(w, reader->part->content, &text, value, rows, *count, error));
    }
    return RF_OK;
}

/* Under a manifest there is no index. */
static bool can_slice(const driver_source *source, const file_part *part)
{
    return source->index.count > 0 && rfi_index_find(&source->index, file_number(source, part->content), 0);
}

static rf_status align_cut(driver_reader *reader, uint64_t *cut, rf_error *error)
{
    RETURN_ON_ERROR(rfi_align_cut_to_frame(reader, cut, error));
    return rfi_align_cut_to_entry(reader, cut, error);
}

/* ---- The pass that makes an index ---- */

typedef rf_status entry_maker(const jsonl_source *source, json_records *records, index_writer *w, rf_error *error);

static rf_status scan_file(const jsonl_source *source, const content *c, entry_maker *append, index_writer *w,
                           rf_error *error)
{
    json_records records;

    json_records_open(&records, c, jsonl_shape_of(source, c), (record_place){0}, RF_UNLIMITED);

    const rf_status status = append(source, &records, w, error);
    rfi_json_stream_close(&records.stream);
    return status == RF_END ? RF_OK : status;
}

/* ---- By index ---- */

static rf_status append_records(const jsonl_source *source, json_records *records, index_writer *w, rf_error *error)
{
    line text;

    records->shape.max_size = 0; /* no text is needed */
    for (;;) {
        RETURN_ON_ERROR(rfi_json_records_next(records, &text, NULL, NULL, error));

        record_entry entry = {text.start.offset, records->place.offset - text.start.offset};
        if (entry.size > source->max_record_bytes)
            entry.size = RF_UNLIMITED;
        RETURN_ON_ERROR(rfi_index_append(w, &entry, error));
    }
}

static rf_status list_records(void *source, const content *c, index_writer *w, rf_error *error)
{
    return scan_file(source, c, append_records, w, error);
}

rf_status rfi_json_document_index(jsonl_source *source, const open_request *r, rf_error *error)
{
    const index_recipe recipe = {.kind = "json",
                                 .version = RECORDS_VERSION,
                                 .options = hash_pair(rfi_json_layout_hash(source), source->max_record_bytes),
                                 .entry_size = sizeof(record_entry),
                                 .build = list_records};

    return rfi_driver_index(&source->base, r, recipe, error);
}

/* How many of the indices follow one another in a file, and are worth reading at once. */
static size_t count_neighbours(const offset_index *index, size_t file_index, const uint64_t *indices, size_t count)
{
    const record_entry *first = (const record_entry *)index->entries + indices[0];
    const uint64_t most = min_u64(count, index->starts[file_index + 1] - indices[0]);
    size_t found = 1;

    if (first->size == RF_UNLIMITED)
        return found;
    while (found < most && indices[found] == indices[0] + found && first[found].size <= MOST_BYTES_AT_ONCE &&
           first[found].offset - first->offset <= MOST_BYTES_AT_ONCE)
        found++;
    return found;
}

/* Of records that are read at once. */
static size_t size_of_records(const record_entry *first, size_t count)
{
    const record_entry *last = first + count - 1;

    return first->size == RF_UNLIMITED ? 0 : last->offset + last->size - first->offset;
}

static void add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges)
{
    const offset_index *index = &worker->source->index;

    for (size_t done = 0; done < count;) {
        const size_t file_index = index_file_of(index, indices[done]);
        const size_t neighbours = count_neighbours(index, file_index, indices + done, count - done);
        const record_entry *first = (const record_entry *)index->entries + indices[done];

        rfi_ranges_add_content(ranges, &worker->source->data.contents[file_index], first->offset,
                               first->offset + size_of_records(first, neighbours));
        done += neighbours;
    }
}

static rf_status read_records(jsonl_worker *w, const content *c, const record_entry *first, size_t count,
                              rf_error *error)
{
    const size_t size = size_of_records(first, count);
    input *in;

    if (!rfi_bytes_reserve(&w->text, size + 1 + JSON_SLACK))
        return rfi_error_no_memory(error);
    memset(w->text.data + size, 0, 1 + JSON_SLACK);
    RETURN_ON_ERROR(rfi_driver_input(&w->base, c, &in, error));
    return rfi_input_read_at(in, first->offset, w->text.data, size, error);
}

static rf_status get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                           rf_error *error)
{
    jsonl_worker *w = (jsonl_worker *)worker;
    const offset_index *index = &worker->source->index;

    for (size_t row = 0; row < count;) {
        const size_t file_index = index_file_of(index, indices[row]);
        const size_t neighbours = count_neighbours(index, file_index, indices + row, count - row);
        const content *c = &worker->source->data.contents[file_index];
        const record_entry *first = (const record_entry *)index->entries + indices[row];

        RETURN_ON_ERROR(read_records(w, c, first, neighbours, error));
        for (const record_entry *entry = first; entry < first + neighbours; entry++) {
            const line text = {.text = (const char *)w->text.data + (entry->offset - first->offset),
                               .size = entry->size,
                               .start.offset = entry->offset,
                               .too_long = entry->size == RF_UNLIMITED};

            RETURN_ON_ERROR(write_record(w, c, &text, NULL, rows, row++, error));
        }
    }
    return RF_OK;
}

/* ---- Parts ---- */

static uint64_t part_bytes(const dataset *d)
{
    uint64_t total = 0;

    for (const content *c = d->contents; c < d->contents + d->list.count; c++)
        if (!c->file->pipe)
            total += content_is_seekable(c) ? content_size(c) : c->file->size;
    return max_u64(divide_up(total, parts_for(total)), LEAST_PART_BYTES);
}

/* The first run of each part begins at the first record after a multiple of `part_bytes`. */
static rf_status append_runs(const jsonl_source *source, json_records *records, index_writer *w, rf_error *error)
{
    const uint64_t run_bytes = source->base.least_slice_bytes, part_bytes = source->part_bytes;
    uint64_t count = 0, run_end = 0;
    rf_status status;
    line text;

    records->shape.max_size = 0;
    for (; (status = rfi_json_records_next(records, &text, NULL, NULL, error)) == RF_OK; count++) {
        const uint64_t offset = text.start.offset;

        if (offset < run_end)
            continue;
        RETURN_ON_ERROR(rfi_index_append(w, &(run_entry){offset, count}, error));
        run_end = min_u64(offset + run_bytes, (offset / part_bytes + 1) * part_bytes);
    }
    if (status != RF_END)
        return status;
    return rfi_index_append(w, &(run_entry){records->place.offset, count}, error);
}

/* A local file is scanned even if it is too small to cut, since its length lets ranks keep in step. */
static rf_status list_runs(void *context, const content *c, index_writer *w, rf_error *error)
{
    const jsonl_source *source = context;

    if (!content_is_seekable(c) || (c->file->remote && content_size(c) <= source->part_bytes))
        return RF_OK;
    return scan_file(source, c, append_runs, w, error);
}

/* To enter a frame of seekable zstd costs all of it, so no two parts begin in one. */
static bool begins_part(const jsonl_source *source, const content *c, uint64_t part_begin, uint64_t offset)
{
    if (c->frames && rfi_frames_find(c->frames, offset) == rfi_frames_find(c->frames, part_begin))
        return false;
    return offset / source->part_bytes > part_begin / source->part_bytes;
}

/* The parts leave out what lies around the list, which may be most of the file. */
static rf_status cut_file(jsonl_source *source, size_t file_index, rf_error *error)
{
    const offset_index *index = &source->base.index;
    const content *c = &source->base.data.contents[file_index];
    part_list *parts = &source->base.parts;

    if (index->count == 0 || index->starts[file_index] == index->starts[file_index + 1])
        return rfi_parts_add(parts, (file_part){c, 0, content_size(c), RF_UNKNOWN}, error);

    const run_entry *first = (const run_entry *)index->entries + index->starts[file_index];
    const run_entry *last = (const run_entry *)index->entries + index->starts[file_index + 1] - 1;
    for (const run_entry *run = first; run <= last; run++) {
        if (run < last && !begins_part(source, c, first->offset, run->offset))
            continue;

        const file_part part = {c, first->offset, run->offset, run->records_before - first->records_before};
        RETURN_ON_ERROR(rfi_parts_add(parts, part, error));
        first = run;
    }
    return RF_OK;
}

rf_status rfi_json_document_cut(jsonl_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;
    const index_recipe recipe = {.kind = "json-parts",
                                 .version = RUNS_VERSION,
                                 .options = rfi_json_layout_hash(source),
                                 .entry_size = sizeof(run_entry),
                                 .build = list_runs};
    bool any_seekable = false;

    for (size_t i = 0; i < d->list.count; i++)
        any_seekable |= content_is_seekable(&d->contents[i]);
    source->part_bytes = part_bytes(d);
    source->base.least_slice_bytes = max_u64(source->part_bytes / MOST_RUNS_IN_PART, LEAST_RUN_BYTES);
    if (any_seekable)
        RETURN_ON_ERROR(rfi_driver_index(&source->base, r, recipe, error));
    for (size_t i = 0; i < d->list.count; i++)
        RETURN_ON_ERROR(cut_file(source, i, error));
    return RF_OK;
}

const record_ops rfi_json_document_ops = {.worker_size = sizeof(jsonl_worker),
                                          .reader_size = sizeof(document_reader),
                                          .free_buffers = rfi_jsonl_free_buffers,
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

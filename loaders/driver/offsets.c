/* Fetches records by their offsets. A record ends before the next one begins. */
#include "offsets.h"

#include <inttypes.h>
#include <string.h>

#include "io/lines.h"

/* Set in an entry whose record's number is not that of its line, as after a blank line. */
#define LINE_UNKNOWN (UINT64_C(1) << 63)

/* To number a bad line, all before it must be read. Further in than this, it is named by its byte instead. */
#define MOST_BYTES_TO_COUNT (1024 * MIB)
#define MOST_BYTES_TO_COUNT_IN_MAP (16 * MIB)

#define MOST_BYTES_AT_ONCE (128 * KIB) /* for records that follow one another */

/* Records that follow one another in a file. */
typedef struct {
    size_t file_index;
    uint64_t first, count;
    uint64_t begin, end; /* of the bytes that are read */
} record_run;

static void name_line(driver_worker *worker, const content *c, record_place at, bool may_count, rf_error *error)
{
    if (!at.line && may_count)
        at.line = rfi_lines_number(c, at.offset, &worker->files[file_number(worker->source, c)].notes);
    if (at.line)
        rfi_error_prefix(error, "%s: line %" PRIu64, c->file->name, at.line);
    else
        rfi_error_prefix(error, "%s: the line at byte %" PRIu64, c->file->name, at.offset);
}

void rfi_reader_name_line(const driver_reader *reader, record_place at, rf_error *error)
{
    name_line(reader->worker, reader->part->content, at, reader->part->begin <= MOST_BYTES_TO_COUNT, error);
}

rf_status rfi_offsets_append(index_writer *w, record_place start, uint64_t number, rf_error *error)
{
    const uint64_t entry = start.offset | (start.line == number + 1 ? 0 : LINE_UNKNOWN);

    return rfi_index_append(w, &entry, error);
}

/* Where a record of a file begins; for the one after its last, where the file ends. */
static uint64_t offset_of(const driver_source *source, size_t file_index, uint64_t record)
{
    if (record == source->index.starts[file_index + 1])
        return content_size(&source->data.contents[file_index]);
    return ((const uint64_t *)source->index.entries)[record] & ~LINE_UNKNOWN;
}

static void name_record(driver_worker *worker, size_t file_index, uint64_t record, rf_error *error)
{
    const driver_source *source = worker->source;
    const uint64_t entry = ((const uint64_t *)source->index.entries)[record];
    record_place at = {.offset = entry & ~LINE_UNKNOWN};

    if (!(entry & LINE_UNKNOWN))
        at.line = record - source->index.starts[file_index] + 1;
    name_line(worker, &source->data.contents[file_index], at, at.offset <= MOST_BYTES_TO_COUNT_IN_MAP, error);
}

/* The first of the indices that are worth reading at once. Of a record that is too long, it takes just enough. */
static record_run find_run(const driver_source *source, size_t max_record_bytes, const uint64_t *indices, size_t count)
{
    const size_t file_index = index_file_of(&source->index, indices[0]);
    const uint64_t most = min_u64(count, source->index.starts[file_index + 1] - indices[0]);
    record_run run = {.file_index = file_index, .first = indices[0], .count = 1};

    run.begin = offset_of(source, file_index, run.first);
    while (run.count < most && indices[run.count] == run.first + run.count &&
           offset_of(source, file_index, run.first + run.count + 1) - run.begin <= MOST_BYTES_AT_ONCE)
        run.count++;
    run.end = offset_of(source, file_index, run.first + run.count);
    run.end = min_u64(run.end, run.begin + max_record_bytes + MOST_BYTES_AT_ONCE);
    return run;
}

void rfi_offsets_add_ranges(const driver_source *source, size_t max_record_bytes, const uint64_t *indices, size_t count,
                            range_list *ranges)
{
    for (size_t done = 0; done < count;) {
        const record_run run = find_run(source, max_record_bytes, indices + done, count - done);

        rfi_ranges_add_content(ranges, &source->data.contents[run.file_index], run.begin, run.end);
        done += run.count;
    }
}

static rf_status read_run(driver_worker *worker, const record_run *run, bytes *buffer, rf_error *error)
{
    const size_t size = run->end - run->begin;
    input *in;

    if (!rfi_bytes_reserve(buffer, size + 1 + LINE_SLACK))
        return rfi_error_no_memory(error);
    memset(buffer->data + size, '\n', 1 + LINE_SLACK);
    RETURN_ON_ERROR(rfi_driver_input(worker, &worker->source->data.contents[run->file_index], &in, error));
    return rfi_input_read_at(in, run->begin, buffer->data, size, error);
}

static rf_status write_record(driver_worker *worker, const span_reader *reader, const record_run *run, uint64_t record,
                              rf_sample *rows, size_t row, rf_error *error)
{
    const uint64_t begin = offset_of(worker->source, run->file_index, record);
    const uint64_t end = offset_of(worker->source, run->file_index, record + 1);
    const record_span span = {.text = (const char *)reader->buffer->data + (begin - run->begin),
                              .size = min_u64(end, run->end) - begin,
                              .content = &worker->source->data.contents[run->file_index],
                              .offset = begin,
                              .row = row,
                              .cut = end > run->end};
    const rf_status status = reader->write(worker, &span, rows, error);

    if (error->status != RF_OK)
        name_record(worker, run->file_index, record, error);
    return status;
}

rf_status rfi_offsets_get_batch(driver_worker *worker, const span_reader *reader, const uint64_t *indices, size_t count,
                                rf_sample *rows, rf_error *error)
{
    for (size_t done = 0; done < count;) {
        const record_run run = find_run(worker->source, reader->max_record_bytes, indices + done, count - done);

        RETURN_ON_ERROR(read_run(worker, &run, reader->buffer, error));
        for (uint64_t record = run.first; record < run.first + run.count; record++, done++) {
            RETURN_ON_ERROR(rf_sample_select(rows, done));
            RETURN_ON_ERROR(write_record(worker, reader, &run, record, rows, done, error));
        }
    }
    return RF_OK;
}

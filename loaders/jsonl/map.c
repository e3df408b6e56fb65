/* JSON Lines by index. An entry of the index is where a record begins, and the record ends before the next one. */
#include <stdlib.h>

#include "base/error.h"
#include "jsonl.h"

enum { INDEX_VERSION = 1 };

/* Set in an entry once its file has had a blank line, so that a record's number is no longer its line's. */
#define AFTER_BLANK (UINT64_C(1) << 63)
#define MOST_BYTES_TO_COUNT (16 * MIB) /* to find the line's number then */

#define MOST_BYTES_AT_ONCE (128 * KIB) /* for records that follow one another */

/* Plain files share all slots but the last. The compressed ones share that, since each holds a decoded frame. */
enum { PLAIN_SLOTS = 32 };

typedef struct {
    const jsonl_source *source;
    record_reader reader;
    bytes text;
    input inputs[PLAIN_SLOTS + 1];
} map_worker;

static rf_status index_file(void *context, const content *c, index_writer *w, rf_error *error)
{
    const jsonl_source *source = context;
    line_reader lines;
    rf_status status;
    line l;

    rfi_lines_open(&lines, c, 0, RF_UNLIMITED, source->max_record_bytes);
    for (uint64_t count = 0; (status = next_record_line(&lines, &l, error)) == RF_OK; count++) {
        const uint64_t entry = l.start.offset | (l.start.newlines == count ? 0 : AFTER_BLANK);
        if ((status = rfi_index_append(w, &entry, error)) != RF_OK)
            break;
    }
    rfi_lines_close(&lines);
    return status == RF_END ? RF_OK : status;
}

rf_status rfi_jsonl_index(jsonl_source *source, rf_error *error)
{
    const index_recipe recipe = {.kind = "jsonl",
                                 .version = INDEX_VERSION,
                                 .options = source->max_record_bytes, /* a longer line counts, even if it is blank */
                                 .fingerprint = source->data.fingerprint,
                                 .entry_size = sizeof(uint64_t),
                                 .build = index_file,
                                 .context = source};

    return rfi_index_open(&source->index, source->data.contents, source->data.list.count, &recipe, error);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    map_worker *w = *state = calloc(1, sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    w->source = context;
    return RF_OK;
}

static void close_worker(void *state)
{
    map_worker *w = state;

    for (size_t i = 0; i < COUNT_OF(w->inputs); i++)
        if (w->inputs[i].content.file)
            rfi_input_close(&w->inputs[i]);
    rfi_record_reader_free(&w->reader);
    rfi_bytes_free(&w->text);
    free(w);
}

static input *input_for(map_worker *w, size_t file_index)
{
    const content *c = &w->source->data.contents[file_index];
    input *in = &w->inputs[c->codec ? PLAIN_SLOTS : file_index % PLAIN_SLOTS];

    if (in->content.file != c->file) {
        if (in->content.file)
            rfi_input_close(in);
        *in = input_of(c);
    }
    return in;
}

/* Where a record of a file begins; for the one after its last, where the file ends. */
static uint64_t offset_of(const jsonl_source *source, size_t file_index, uint64_t record)
{
    if (record == source->index.starts[file_index + 1])
        return content_size(&source->data.contents[file_index]);
    return ((const uint64_t *)source->index.entries)[record] & ~AFTER_BLANK;
}

/* 0 if it is too far to count. */
static uint64_t line_number(const jsonl_source *source, size_t file_index, uint64_t record)
{
    const uint64_t entry = ((const uint64_t *)source->index.entries)[record], offset = entry & ~AFTER_BLANK;
    uint64_t before = record - source->index.starts[file_index];

    if ((entry & AFTER_BLANK) && (offset > MOST_BYTES_TO_COUNT || rfi_lines_count(&source->data.contents[file_index], 0,
                                                                                  offset, &before, NULL) != RF_OK))
        return 0;
    return before + 1;
}

/* How many of the indices follow one another in the file, and are worth reading at once. */
static size_t run_length(const jsonl_source *source, size_t file_index, const uint64_t *indices, size_t count)
{
    const uint64_t begin = offset_of(source, file_index, indices[0]);
    size_t run = 1;

    while (run < count && indices[run] == indices[0] + run && indices[run] < source->index.starts[file_index + 1] &&
           offset_of(source, file_index, indices[run] + 1) - begin <= MOST_BYTES_AT_ONCE)
        run++;
    return run;
}

/* Reads the records, and puts after them what rfi_lines_next() would. Of one that is too long, it reads just enough. */
static rf_status read_run(map_worker *w, size_t file_index, uint64_t first, size_t count, rf_error *error)
{
    const uint64_t begin = offset_of(w->source, file_index, first);
    const size_t size = min_u64(offset_of(w->source, file_index, first + count) - begin,
                                max_u64(w->source->max_record_bytes + 1, MOST_BYTES_AT_ONCE));

    if (!rfi_bytes_reserve(&w->text, size + 1 + LINE_SLACK))
        return rfi_error_no_memory(error);
    memset(w->text.data + size, '\n', 1 + LINE_SLACK);
    w->text.size = size;
    return rfi_input_read_at(input_for(w, file_index), begin, w->text.data, size, error);
}

static rf_status write_record(map_worker *w, size_t file_index, uint64_t first, uint64_t record, rf_sample *sample)
{
    const jsonl_source *source = w->source;
    const uint64_t offset = offset_of(source, file_index, record);
    line l = {.text = (const char *)w->text.data + (offset - offset_of(source, file_index, first))};
    rf_error error; /* not zeroed: it is large, and this runs for every record */

    l.size = (size_t)((const char *)rawmemchr(l.text, '\n') - l.text);
    l.too_long = l.size > source->max_record_bytes;
    line_is_record(&l);
    error.status = RF_OK;

    const rf_status status = rfi_jsonl_write(source, &w->reader, &l, sample, &error);
    if (error.status == RF_OK)
        return status;
    return rfi_jsonl_fail(sample, &source->data.contents[file_index], line_number(source, file_index, record), offset,
                          &error);
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    map_worker *w = context;
    rf_status status = RF_OK;
    rf_error error;

    for (size_t done = 0, run; status == RF_OK && done < count; done += run) {
        const size_t file_index = index_file_of(&w->source->index, indices[done]);

        run = run_length(w->source, file_index, indices + done, count - done);
        if (read_run(w, file_index, indices[done], run, &error) != RF_OK)
            return rf_sample_fail(rows, error.status, "%s", error.message);
        for (size_t i = done; status == RF_OK && i < done + run; i++)
            if ((status = rf_sample_select(rows, i)) == RF_OK)
                status = write_record(w, file_index, indices[done], indices[i], rows);
    }
    return status;
}

void rfi_jsonl_map_callbacks(rf_map_spec *spec)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->get_batch = get_batch;
}

/* Reading the parts of a JSON Lines source, in a worker. */
#include <endian.h>
#include <stdlib.h>

#include "base/error.h"
#include "jsonl.h"

/* To number a bad line, all before its part must be read. Further in than this, it is named by its byte instead. */
#define MOST_BYTES_TO_COUNT (1024 * MIB)

enum { CURSOR_VERSION = 1 };

/* Stored in saved states, little-endian. */
typedef struct {
    uint64_t offset, newlines;
    uint32_t inside_line, version;
} jsonl_cursor;

/* What the open parts of one worker share. */
typedef struct {
    const jsonl_source *source;
    record_reader reader;
    bytes spare;           /* the buffer of the last part to close, which saves the next one its page faults */
    uint64_t *first_lines; /* for each part, the number of the line that its reader starts in, or 0 if not yet known */
} jsonl_worker;

typedef struct {
    jsonl_worker *worker;
    size_t part;
    line_reader lines;
    jsonl_cursor cursor;
} jsonl_iterator;

static void close_worker(void *state)
{
    jsonl_worker *w = state;

    rfi_record_reader_free(&w->reader);
    rfi_bytes_free(&w->spare);
    free(w->first_lines);
    free(w);
}

static rf_status open_worker(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const jsonl_source *source = context;
    jsonl_worker *w = malloc(sizeof *w);

    (void)worker;
    if (!w)
        return rfi_error_no_memory(error);
    *w = (jsonl_worker){.source = source, .first_lines = calloc(source->parts.count, sizeof *w->first_lines)};
    if (!w->first_lines) {
        close_worker(w);
        return rfi_error_no_memory(error);
    }
    *state = w;
    return RF_OK;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    jsonl_worker *w = context;
    const file_part *part = &w->source->parts.at[shard->part];
    content text = *part->content;

    /* A plain file that has not been cut may be UTF-16. */
    if (!text.codec && part->end == RF_UNLIMITED && rfi_jsonl_text_of(part->content, &text, error) != RF_OK)
        return error->status;

    jsonl_iterator *it = malloc(sizeof *it);
    if (!it)
        return rfi_error_no_memory(error);
    it->worker = w;
    it->part = shard->part;
    rfi_lines_open(&it->lines, &text, lines_edge(part->begin), lines_edge(part->end), w->source->max_record_bytes);
    lines_trade_buffer(&it->lines, &w->spare);
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    jsonl_iterator *it = iterator;

    lines_trade_buffer(&it->lines, &it->worker->spare);
    rfi_lines_close(&it->lines);
    free(it);
}

/* Counts on from the nearest part whose number is known, so a worker reads a file for this at most once. 0 if unknown.
 */
static uint64_t first_line_of(jsonl_worker *w, size_t index)
{
    const file_part *parts = w->source->parts.at;
    size_t known = index;

    if (parts[index].begin > MOST_BYTES_TO_COUNT)
        return 0;
    while (known > 0 && parts[known].begin > 0 && !w->first_lines[known])
        known--;
    if (parts[known].begin == 0)
        w->first_lines[known] = 1;
    for (uint64_t count; known < index; known++) {
        const file_part *part = &parts[known];
        if (rfi_lines_count(part->content, part->begin, part->end, &count, NULL))
            return 0;
        w->first_lines[known + 1] = w->first_lines[known] + count;
    }
    return w->first_lines[index];
}

static rf_status fail_at(jsonl_iterator *it, const line *l, rf_sample *sample, const rf_error *cause)
{
    const uint64_t first = first_line_of(it->worker, it->part);

    return rfi_jsonl_fail(sample, &it->lines.input.content, first ? first + l->start.newlines : 0, l->start.offset,
                          cause);
}

static rf_status next_batch(void *iterator, size_t *count, rf_sample *rows)
{
    jsonl_iterator *it = iterator;
    jsonl_worker *w = it->worker;
    const size_t room = *count;
    rf_error error; /* not zeroed: it is large, and a shuffled stream asks for one record at a time */
    line l;

    error.status = RF_OK;
    for (*count = 0; *count < room; ++*count) {
        rf_status status = next_record_line(&it->lines, &l, &error);
        if (status != RF_OK)
            return status == RF_END ? RF_END : rf_sample_fail(rows, status, "%s", error.message);
        if ((status = rf_sample_select(rows, *count)) != RF_OK ||
            (status = rfi_jsonl_write(w->source, &w->reader, &l, rows, &error)) != RF_OK)
            return error.status == RF_OK ? status : fail_at(it, &l, rows, &error);
    }
    return RF_OK;
}

static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    jsonl_iterator *it = iterator;
    const line_place *place = &it->lines.place;

    (void)error;
    it->cursor = (jsonl_cursor){.offset = htole64(place->offset),
                                .newlines = htole64(place->newlines),
                                .inside_line = htole32(place->inside_line),
                                .version = htole32(CURSOR_VERSION)};
    *cursor = &it->cursor;
    *size = sizeof it->cursor;
    return RF_OK;
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    jsonl_iterator *it = iterator;
    const content *c = &it->lines.input.content;
    jsonl_cursor saved = {0};

    if (size == sizeof saved)
        memcpy(&saved, cursor, size);

    const line_place place = {
        .offset = le64toh(saved.offset), .newlines = le64toh(saved.newlines), .inside_line = saved.inside_line != 0};
    if (le32toh(saved.version) != CURSOR_VERSION || place.offset < it->lines.place.offset ||
        place.offset > content_size(c))
        return rf_error_set(error, RF_ERR_STATE, "%s: the saved place is not one in this file", c->file->name);
    lines_seek(&it->lines, place);
    return RF_OK;
}

void rfi_jsonl_stream_callbacks(rf_iterable_spec *spec, bool seekable)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->open = open_part;
    spec->next_batch = next_batch;
    spec->close = close_part;
    spec->tell = seekable ? tell : NULL;
    spec->seek = seekable ? seek : NULL;
}

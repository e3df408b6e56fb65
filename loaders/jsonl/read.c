/* Reading the parts of a JSON Lines source, in a worker. */
#include <endian.h>
#include <inttypes.h>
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
    json_parser parser;
    json_value *found;
    uint64_t *first_lines; /* for each part, the number of the line that its reader starts in, or 0 if not yet known */
} jsonl_worker;

typedef struct {
    jsonl_worker *worker;
    size_t part;
    line_reader lines;
    jsonl_cursor cursor;
} jsonl_iterator;

static bool is_blank(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] != ' ' && text[i] != '\t' && text[i] != '\r')
            return false;
    return true;
}

rf_status rfi_jsonl_next_record(line_reader *lines, json_parser *parser, line *l, json_value *record, rf_error *error)
{
    rf_status status;

    while ((status = rfi_lines_next(lines, l, error)) == RF_OK) {
        if (l->too_long)
            return rf_error_set(error, RF_ERR_SAMPLE,
                                "the line is longer than %zu bytes; raise the option `max_record_bytes`",
                                lines->max_size);

        /* Any line may have a mark, since files are joined with cat. */
        const size_t mark = byte_order_mark_size(l->text, l->size);
        if (!is_blank(l->text + mark, l->size - mark))
            return rfi_json_parse(parser, l->text + mark, l->size - mark, record, error);
    }
    return status;
}

static void close_worker(void *state)
{
    jsonl_worker *w = state;

    rfi_json_parser_free(&w->parser);
    free(w->found);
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
    *w = (jsonl_worker){.source = source,
                        .parser = {.max_depth = source->max_depth},
                        .found = calloc(source->type.count, sizeof *w->found),
                        .first_lines = calloc(source->part_count, sizeof *w->first_lines)};
    if (!w->found || !w->first_lines) {
        close_worker(w);
        return rfi_error_no_memory(error);
    }
    *state = w;
    return RF_OK;
}

static rf_status open_part(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    jsonl_worker *w = context;
    jsonl_iterator *it = malloc(sizeof *it);

    if (!it)
        return rfi_error_no_memory(error);

    const file_part *part = &w->source->parts[shard->part];
    it->worker = w;
    it->part = shard->part;
    rfi_lines_open(&it->lines, part->content, part->begin, part->end, w->source->max_record_bytes);
    *iterator = it;
    return RF_OK;
}

static void close_part(void *iterator)
{
    jsonl_iterator *it = iterator;

    rfi_lines_close(&it->lines);
    free(it);
}

/* Counts on from the nearest part whose number is known, so a worker reads a file for this at most once. 0 if unknown.
 */
static uint64_t first_line_of(jsonl_worker *w, size_t index)
{
    const file_part *parts = w->source->parts;
    size_t known = index;

    if (parts[index].begin > MOST_BYTES_TO_COUNT)
        return 0;
    while (parts[known].begin > 0 && !w->first_lines[known])
        known--;
    if (parts[known].begin == 0)
        w->first_lines[known] = 1;
    for (uint64_t count; known < index; known++) {
        const file_part *part = &parts[known];
        if (rfi_lines_count(part->content, lines_first_byte(part->begin), lines_first_byte(part->end), &count, NULL))
            return 0;
        w->first_lines[known + 1] = w->first_lines[known] + count;
    }
    return w->first_lines[index];
}

static rf_status fail_at(jsonl_iterator *it, const line *l, rf_sample *sample, const rf_error *cause)
{
    const char *name = it->lines.input.content.file->name;
    const uint64_t first = first_line_of(it->worker, it->part);

    return rf_sample_fail(sample, cause->status, "%s: %s %" PRIu64 ": %s", name, first ? "line" : "the line at byte",
                          first ? first + l->start.newlines : l->start.offset, cause->message);
}

static rf_status next_sample(void *iterator, rf_sample *sample)
{
    jsonl_iterator *it = iterator;
    jsonl_worker *w = it->worker;
    json_value record = {0};
    rf_error error; /* not zeroed: it is large, and this runs for every record */
    line l;

    error.status = RF_OK;
    rf_status status = rfi_jsonl_next_record(&it->lines, &w->parser, &l, &record, &error);
    if (status == RF_OK)
        status = rfi_record_write(&w->source->type, record, w->found, sample, &error);
    if (status >= 0 || error.status == RF_OK)
        return status;
    if (status == RF_ERR_SAMPLE)
        return fail_at(it, &l, sample, &error);
    return rf_sample_fail(sample, status, "%s", error.message);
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

void rfi_jsonl_set_callbacks(rf_iterable_spec *spec)
{
    spec->worker_open = open_worker;
    spec->worker_close = close_worker;
    spec->open = open_part;
    spec->next = next_sample;
    spec->close = close_part;
    spec->tell = tell;
    spec->seek = seek;
}

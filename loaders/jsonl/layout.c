/* Telling how the records lie in each file: one on each line, in an array, or as values that follow one another. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "../inference.h"
#include "jsonl.h"

enum { LAYOUTS_VERSION = 1 };

/* Once so many files have been JSON Lines of several records, others that are named so are not read to check it. */
enum { MOST_LINES_PROBED = 16 };

/* A first line that is longer than this is taken to be all of its file, unless the name says JSON Lines. */
#define MOST_PROBED MIB

/* What the start of a file shows. */
typedef struct {
    json_layout layout;
    bool empty;
    bool of_arrays;     /* it has several lines, and the first is an array */
    bool lone_array;    /* it is one line with an array, and so may also be JSON Lines with one record */
    bool lone_object;   /* it is one object, or begins with one that is too long to see the end of */
    bool is_whole_line; /* its first value is on one line, with a newline after it */
} probe;

static bool has_ending(const content *c, const char *ending)
{
    const size_t length = rfi_name_length_uncompressed(c->file->name), size = strlen(ending);

    return length >= size && strncasecmp(c->file->name + length - size, ending, size) == 0;
}

static bool is_named_for_lines(const content *c)
{
    return has_ending(c, ".jsonl") || has_ending(c, ".ndjson");
}

/* Leaves the value in the buffer, or as much of it as `most` allows. Damage is left for the reader to report. */
static rf_status scan_first_value(json_stream *s, size_t most, value_scan *scan, size_t *size, rf_error *error)
{
    rf_status status = RF_OK;

    for (*size = 0; status == RF_OK; status = rfi_json_stream_fill(s, error)) {
        *size += rfi_value_scan(scan, json_stream_text(s) + *size, json_stream_size(s) - *size);
        if (scan->ended || *size > most)
            return RF_OK;
    }
    return status == RF_ERR_FORMAT ? RF_END : status;
}

/*
 * Whether text whose first value is bad or unfinished is JSON Lines with a damaged first line. Within one value, no
 * line that ends in a closing bracket comes just before one that begins with an opening bracket, or ends the file.
 */
static bool has_whole_lines(const unsigned char *text, size_t size, bool file_ends)
{
    const unsigned char opener = text[0], closer = opener == '{' ? '}' : ']';
    const unsigned char *end = text + size;

    for (const unsigned char *newline = memchr(text, '\n', size); newline;) {
        const unsigned char *start = newline + 1;

        newline = memchr(start, '\n', (size_t)(end - start));

        const unsigned char *last = (newline ? newline : end) - 1, *next = last + 1;
        last -= last > start && *last == '\r';
        if (last <= start || *start != opener || *last != closer)
            continue;
        while (next < end && json_is_space(*next))
            next++;
        if (next < end ? *next == opener : file_ends)
            return true;
    }
    return false;
}

static bool is_valid(const unsigned char *text, size_t size)
{
    json_parser parser = {.max_depth = UINT_MAX};
    const json_value *value;
    const bool valid = rfi_json_parse_first(&parser, (const char *)text, size, &value, NULL) != RF_ERR_SAMPLE;

    rfi_json_parser_free(&parser);
    return valid;
}

static bool spans_lines(const unsigned char *text, size_t size)
{
    while (json_is_space(text[size - 1]))
        size--;
    return memchr(text, '\n', size) != NULL;
}

static unsigned char first_item_of(const unsigned char *container)
{
    const unsigned char *item = container + 1;

    while (json_is_space(*item))
        item++;
    return *item;
}

/* For a file whose only line is an array. With no name to go by, a whole line of numbers is taken for token ids. */
static bool is_one_record(const content *c, unsigned char first_item, bool is_whole_line)
{
    if (first_item == '{' || has_ending(c, ".json"))
        return false;
    return is_named_for_lines(c) || (is_whole_line && isdigit(first_item));
}

/* Passes the space after a value. `*next` is what follows it, or 0. */
static rf_status look_past_value(json_stream *s, bool *has_newline, unsigned char *next, rf_error *error)
{
    rf_status status = RF_OK;

    *has_newline = false;
    *next = 0;
    while (status == RF_OK) {
        if (json_stream_size(s) == 0) {
            status = rfi_json_stream_fill(s, error);
        } else if (json_is_space(*json_stream_text(s))) {
            *has_newline |= *json_stream_text(s) == '\n';
            json_stream_pass(s, 1);
        } else {
            *next = *json_stream_text(s) ? *json_stream_text(s) : '?';
            break;
        }
    }
    return status == RF_END || status == RF_ERR_FORMAT ? RF_OK : status;
}

static rf_status probe_stream(json_stream *s, size_t most, probe *p, rf_error *error)
{
    value_scan scan = {0};
    unsigned char first, next = 0;
    size_t size;
    rf_status status = rfi_json_stream_peek(s, &first, error);

    *p = (probe){.layout = LAYOUT_LINES, .empty = status == RF_END};
    if (status != RF_OK || (first != '{' && first != '['))
        return status == RF_END || status == RF_ERR_FORMAT ? RF_OK : status;
    status = scan_first_value(s, most, &scan, &size, error);
    if (status < 0)
        return status;

    const bool file_ends = status == RF_END;
    const unsigned char *text = json_stream_text(s), first_item = first_item_of(text);
    const bool spans = spans_lines(text, size);
    const bool may_be_document = spans || text[size] == '{' || text[size] == '[';
    if (may_be_document && has_whole_lines(text, json_stream_size(s), s->stopped.status != RF_OK) &&
        !(scan.ended && is_valid(text, size)))
        return RF_OK;
    if (scan.ended) {
        json_stream_pass(s, size);
        RETURN_ON_ERROR(look_past_value(s, &p->is_whole_line, &next, error));
        p->is_whole_line &= !spans;
    }
    if (first == '{') {
        p->lone_object = !next && !file_ends;
        if (spans || (next == '{' && !p->is_whole_line))
            p->layout = LAYOUT_VALUES;
    } else if (spans || (!p->is_whole_line && next == '[')) {
        p->layout = LAYOUT_ARRAY;
    } else if (next) {
        p->of_arrays = true;
    } else if (!is_one_record(&s->input.content, first_item, p->is_whole_line)) {
        p->layout = LAYOUT_ARRAY;
        p->lone_array = true;
    }
    return RF_OK;
}

static rf_status probe_file(const jsonl_source *source, const content *c, probe *p, rf_error *error)
{
    json_stream s;
    content text;

    RETURN_ON_ERROR(jsonl_text_in(source, c, &text, error));
    json_stream_open(&s, &text, 0, RF_UNLIMITED);

    const rf_status status = probe_stream(&s, is_named_for_lines(c) ? JSON_MAX_RECORD_BYTES : MOST_PROBED, p, error);
    rfi_json_stream_close(&s);
    return status;
}

/* ---- All of the files ---- */

/* If every file is one object, the largest says whether they are records or hold them. */
static rf_status check_lone_objects(const dataset *d, const probe *probes, rf_error *error)
{
    size_t count = 0, largest = 0;
    content text;

    for (size_t i = 0; i < d->list.count; i++) {
        if (probes[i].empty)
            continue;
        if (!probes[i].lone_object)
            return RF_OK;
        if (count++ == 0 || d->contents[i].file->size > d->contents[largest].file->size)
            largest = i;
    }
    if (count == 0 || (probes[largest].layout == LAYOUT_LINES && is_named_for_lines(&d->contents[largest])))
        return RF_OK;
    RETURN_ON_ERROR(rfi_jsonl_text_of(&d->contents[largest], &text, error));
    return rfi_json_check_lone_object(&text, count, probes[largest].is_whole_line, error);
}

static rf_status probe_files(const jsonl_source *source, probe *probes, char *layouts, rf_error *error)
{
    const dataset *d = &source->base.data;
    size_t files_of_lines = 0;
    bool has_lines_of_arrays = false;

    for (size_t i = 0; i < d->list.count; i++) {
        probe *p = &probes[i];

        p->layout = LAYOUT_LINES;
        if (!is_named_for_lines(&d->contents[i]))
            dataset_look_ahead(d, i, LOOK_AHEAD_PIECE, 0);
        if (files_of_lines < MOST_LINES_PROBED || !is_named_for_lines(&d->contents[i]))
            RETURN_ON_ERROR(probe_file(source, &d->contents[i], p, error));
        files_of_lines += p->layout == LAYOUT_LINES && !p->empty && !p->lone_object;
        has_lines_of_arrays |= p->of_arrays;
    }
    for (size_t i = 0; i < d->list.count; i++)
        layouts[i] = (char)(probes[i].lone_array && has_lines_of_arrays ? LAYOUT_LINES : probes[i].layout);
    return check_lone_objects(d, probes, error);
}

static bool is_all(const char *layouts, json_layout layout)
{
    return layouts[strspn(layouts, (char[]){(char)layout, 0})] == 0;
}

/* The result is a letter for each file, or one for all. */
static rf_status infer_layouts(void *context, cJSON **result, rf_error *error)
{
    const jsonl_source *source = context;
    const dataset *d = &source->base.data;
    probe *probes = calloc(d->list.count + 1, sizeof *probes);
    char *layouts = calloc(d->list.count + 2, 1);
    rf_status status = probes && layouts ? probe_files(source, probes, layouts, error) : rfi_error_no_memory(error);

    if (status == RF_OK && layouts) {
        if (is_all(layouts, (json_layout)layouts[0]))
            layouts[1] = 0;
        *result = cJSON_CreateString(layouts);
        if (!*result)
            status = rfi_error_no_memory(error);
    }
    free(probes);
    free(layouts);
    return status;
}

static rf_status set_layouts(jsonl_source *source, const char *letters, rf_error *error)
{
    const size_t count = source->base.data.list.count, given = strlen(letters);

    if ((given != 1 && given != count) ||
        letters[strspn(letters, (char[]){LAYOUT_LINES, LAYOUT_ARRAY, LAYOUT_VALUES, 0})])
        return rf_error_set(error, RF_ERR_FORMAT, "%s: the manifest's layouts are damaged; take a new snapshot",
                            source->base.data.list.files[0].name);
    if (is_all(letters, LAYOUT_LINES))
        return RF_OK;
    source->layouts = calloc(count + 1, 1);
    if (!source->layouts)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        source->layouts[i] = letters[given == 1 ? 0 : i];
    return RF_OK;
}

rf_status rfi_json_layout_set(jsonl_source *source, json_layout layout, rf_error *error)
{
    source->joins_lists = true;
    return set_layouts(source, (char[]){(char)layout, 0}, error);
}

rf_status rfi_json_layout_detect(jsonl_source *source, const open_request *r, rf_error *error)
{
    const inference_recipe recipe = {
        .kind = "json-layouts", .version = LAYOUTS_VERSION, .infer = infer_layouts, .context = source};
    cJSON *result;

    /* A manifest that has inferred nothing has lines: it would have noted any other layout. */
    if (r->known_lengths && !r->known_inferences)
        return RF_OK;
    RETURN_ON_ERROR(rfi_infer(&source->base.data, r, &recipe, &result, error));

    const rf_status status = set_layouts(source, cJSON_IsString(result) ? result->valuestring : "?", error);
    cJSON_Delete(result);
    return status;
}

uint64_t rfi_json_layout_hash(const jsonl_source *source)
{
    if (!source->layouts)
        return 0;
    return hash_with_text(hash_with_text(source->joins_lists, source->layouts), source->path ? source->path : "");
}

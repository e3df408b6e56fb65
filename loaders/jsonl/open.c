/* Opening JSON Lines: infers the fields from the first records, and cuts the files into parts. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "jsonl.h"

enum { LEAST_PART_BYTES = 32, MOST_FAULTS_BEFORE_A_RECORD = 10 };
enum { TYPES, PAD, INFER_BYTES, MAX_RECORD_BYTES, MAX_DEPTH };

static const option options[] = {
    [TYPES] = {.name = "types", .type = OPTION_TEXT_BY_NAME},
    [PAD] = {.name = "pad", .type = OPTION_FLAG},
    [INFER_BYTES] = {"infer_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = 4 * MIB},
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 64 * MIB},
    [MAX_DEPTH] = {"max_depth", OPTION_COUNT, .least = 1, .most = CJSON_NESTING_LIMIT, .fallback = 128},
    {0},
};

/* With a byte-order mark, or without: JSON begins with ASCII, which these encodings pad with zeros. */
static const char *wide_encoding(const unsigned char *head, size_t size)
{
    if (size < 4)
        return NULL;
    if (memcmp(head, "\xFF\xFE\0\0", 4) == 0 || memcmp(head, "\0\0\xFE\xFF", 4) == 0)
        return "UTF-32";
    if (memcmp(head, "\xFF\xFE", 2) == 0 || memcmp(head, "\xFE\xFF", 2) == 0)
        return "UTF-16";
    if (head[0] && !head[1] && head[2] && !head[3])
        return "UTF-16LE";
    return !head[0] && head[1] && !head[2] && head[3] ? "UTF-16BE" : NULL;
}

static bool recognise(const unsigned char *head, size_t size)
{
    size_t at = byte_order_mark_size(head, size);

    if (wide_encoding(head, size))
        return memchr(head, '{', min_u64(size, 8)) != NULL; /* so that it can be refused by name */
    while (at < size && head[at] && strchr(" \t\r\n", head[at]))
        at++;
    return at < size && (head[at] == '{' || head[at] == '[');
}

static rf_status check_encoding(const content *c, rf_error *error)
{
    unsigned char head[4];
    size_t size;
    const rf_status status = rfi_content_peek(c, head, sizeof head, &size, error);
    const char *encoding = status == RF_OK ? wide_encoding(head, size) : NULL;

    if (encoding)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the text is %s, and JSON Lines is UTF-8; convert it with `iconv -f %s -t UTF-8`",
                            c->file->name, encoding, encoding);
    return status;
}

typedef struct {
    const jsonl_source *source;
    record_type *type;
    json_parser parser;
    uint64_t budget, spent; /* in bytes of content */
    uint64_t records, faults;
    bool in_long_line;
    rf_error first_fault;
} survey;

/* The search for a first good record goes past the budget, but not through a file that holds none. */
static bool wants_more(const survey *s, uint64_t offset)
{
    if (s->spent + offset < s->budget)
        return true;
    return s->records == 0 && !s->in_long_line && s->faults < MOST_FAULTS_BEFORE_A_RECORD;
}

/* A fault in the data is passed over here, so that it is reported in its turn, after the records before it. */
static rf_status survey_file(survey *s, const content *c, rf_error *error)
{
    rf_status status = RF_OK;
    line_reader lines;
    json_value record;
    rf_error fault;
    line l;

    rfi_lines_open(&lines, c, 0, RF_UNLIMITED, s->source->max_record_bytes);
    while ((status == RF_OK || status == RF_ERR_SAMPLE) && wants_more(s, lines.place.offset)) {
        status = rfi_jsonl_next_record(&lines, &s->parser, &l, &record, &fault);
        s->in_long_line = status == RF_ERR_SAMPLE && l.too_long;
        if (status == RF_OK) {
            s->records++;
            if ((status = rfi_record_type_observe(s->type, record, &fault)) != RF_OK)
                rfi_error_prefix(&fault, "%s", c->file->name);
        } else if ((status == RF_ERR_SAMPLE || status == RF_ERR_FORMAT) && s->faults++ == 0) {
            if (status == RF_ERR_SAMPLE)
                rfi_error_prefix(&fault, "%s: line %" PRIu64, c->file->name, l.start.newlines + 1);
            s->first_fault = fault;
        }
    }
    s->spent += lines.place.offset;
    rfi_lines_close(&lines);
    return status >= 0 || status == RF_ERR_SAMPLE || status == RF_ERR_FORMAT ? RF_OK : rfi_error_copy(error, &fault);
}

static rf_status survey_files(const jsonl_source *source, record_type *into, const request *r, rf_error *error)
{
    survey s = {.source = source,
                .type = into,
                .parser = {.max_depth = source->max_depth},
                .budget = option_count(r->options, &options[INFER_BYTES])};
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < source->data.list.count && wants_more(&s, 0); i++)
        status = survey_file(&s, &source->data.contents[i], error);
    rfi_json_parser_free(&s.parser);

    /* No object and mostly faults: this is not JSON Lines, though a few lines of indented JSON are values. */
    if (status == RF_OK && !into->has_objects && s.faults > s.records)
        return rf_error_set(error, RF_ERR_FORMAT, "%s", s.first_fault.message);
    return status;
}

/* Surveys again with no choice of fields, to say what there is to choose from. */
static rf_status refuse_field(const jsonl_source *source, const request *r, const char *name, rf_error *error)
{
    record_type all = {0};
    name_list known = {0};

    survey_files(source, &all, r, NULL);
    for (size_t i = 0; i < all.count; i++)
        rfi_name_list_add(&known, record_key_at(&all, i)->name);
    rfi_record_type_free(&all);
    rfi_refuse_field(source->data.list.files[0].name, name, &known, error);
    if (error)
        rf_error_set(error, RF_ERR_ARGUMENT, "%s; if it comes later, give its type with `types`", error->message);
    return RF_ERR_ARGUMENT;
}

static rf_status infer_fields(jsonl_source *source, const request *r, rf_error *error)
{
    const char *name = source->data.list.files[0].name;
    record_type *s = &source->type;
    rf_status status = r->fields ? rfi_record_type_choose(s, r->fields, error) : RF_OK;

    if (status != RF_OK || (status = survey_files(source, s, r, error)) != RF_OK)
        return status;
    if ((status = rfi_record_type_settle(s, option_value(r->options, &options[TYPES]), error)) != RF_OK) {
        rfi_error_prefix(error, "%s", name);
        return status;
    }
    if (s->count == 0)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the data is empty, or its first records have no keys; name the fields with the option "
                            "`types` to read it anyway",
                            name);
    for (size_t i = 0; i < s->count; i++)
        if (!record_key_at(s, i)->seen.values && !record_key_at(s, i)->declared)
            return refuse_field(source, r, record_key_at(s, i)->name, error);
    return RF_OK;
}

static rf_status cut_into_parts(jsonl_source *source, rf_error *error)
{
    part_list parts = {0};
    const rf_status status = rfi_parts_cut(&source->data, LEAST_PART_BYTES, &parts, error);

    source->parts = parts.at;
    source->part_count = parts.count;
    return status;
}

static void destroy(void *context)
{
    jsonl_source *source = context;

    rfi_dataset_free(&source->data);
    rfi_record_type_free(&source->type);
    free(source->parts);
    free(source);
}

static rf_source *publish(jsonl_source *source, bool pad, rf_error *error)
{
    const record_type *s = &source->type;
    rf_field *fields = calloc(s->count, sizeof *fields);
    rf_iterable_spec spec = {.size = sizeof spec,
                             .fields = fields,
                             .field_count = s->count,
                             .context = source,
                             .parts = source->part_count,
                             .destroy = destroy,
                             .fingerprint = source->data.fingerprint};

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < s->count; i++) {
        const record_key *key = record_key_at(s, i);
        fields[i] = (rf_field){.name = key->name,
                               .dtype = key->dtype,
                               .ndim = key->list,
                               .shape = {key->list ? RF_VARIABLE : 0},
                               .nullable = true,
                               .padded = key->list && pad,
                               .json = key->json};
    }
    rfi_jsonl_set_callbacks(&spec);

    rf_source *published = rf_source_from_iterable(&spec, error);
    if (!published)
        rfi_error_prefix(error, "%s", source->data.list.files[0].name);
    free(fields);
    return published;
}

static rf_source *open_jsonl(request *r, rf_error *error)
{
    jsonl_source *source = calloc(1, sizeof *source);
    rf_source *published = NULL;
    rf_status status = RF_OK;

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->data = request_take_data(r);
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->max_depth = (unsigned)option_count(r->options, &options[MAX_DEPTH]);
    for (size_t i = 0; status == RF_OK && i < source->data.list.count; i++)
        status = check_encoding(&source->data.contents[i], error);
    if (status == RF_OK && infer_fields(source, r, error) == RF_OK && cut_into_parts(source, error) == RF_OK)
        published = publish(source, cJSON_IsTrue(option_value(r->options, &options[PAD])), error);
    if (!published)
        destroy(source);
    return published;
}

static const char *const endings[] = {".jsonl", ".ndjson", ".json", NULL};

const format rfi_format_jsonl = {
    .name = "jsonl", .endings = endings, .options = options, .recognise = recognise, .open = open_jsonl};

/* Opening JSON Lines: finds the fields, and cuts the files into parts or indexes them. */
#include <stdlib.h>

#include "base/error.h"
#include "jsonl.h"

#define RAW_FIELD "line"

enum { LEAST_PART_BYTES = 32 };
enum { PAD, RAW, INFER_BYTES, MAX_RECORD_BYTES, MAX_DEPTH };

static const option options[] = {
    [PAD] = {.name = "pad", .type = OPTION_FLAG},
    [RAW] = {.name = "raw", .type = OPTION_FLAG},
    [INFER_BYTES] = {"infer_bytes", OPTION_COUNT, .least = 1, .most = UINT64_C(1) << 53, .fallback = 4 * MIB},
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 64 * MIB},
    [MAX_DEPTH] = {"max_depth", OPTION_COUNT, .least = 1, .most = 1000000, .fallback = 128},
    {0},
};

static bool recognise(const unsigned char *head, size_t size)
{
    size_t at = byte_order_mark_size(head, size);

    if (rfi_jsonl_wide_encoding(head, size))
        return memchr(head, '{', min_u64(size, 8)) != NULL;
    while (at < size && head[at] && strchr(" \t\r\n", head[at]))
        at++;
    return at < size && (head[at] == '{' || head[at] == '[');
}

static void destroy(void *context)
{
    jsonl_source *source = context;

    rfi_index_close(&source->index);
    rfi_dataset_free(&source->data);
    rfi_record_type_free(&source->type);
    free(source->parts.at);
    free(source);
}

static rf_status find_fields(jsonl_source *source, const open_request *r, rf_error *error)
{
    const cJSON *first = r->fields ? r->fields->child : NULL;

    if (!source->raw)
        return rfi_jsonl_infer(source, r, option_count(r->options, &options[INFER_BYTES]), error);
    if (columns_are_converted(r) || (first && (first->next || strcmp(first->valuestring, RAW_FIELD) != 0)))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "with the option `raw` the one field is `" RAW_FIELD
                            "`; leave out `fields`, `types` and `stack`");
    return RF_OK;
}

/* The caller frees them. */
static rf_field *list_fields(const jsonl_source *source, bool pad, size_t *count)
{
    rf_field *fields = calloc(*count = source->raw ? 1 : source->type.layout.field_count, sizeof *fields);

    for (size_t i = 0; fields && i < *count; i++) {
        fields[i] = source->raw ? (rf_field){.name = RAW_FIELD, .dtype = RF_TEXT} : source->type.layout.fields[i];
        for (int d = 0; d < fields[i].ndim; d++)
            fields[i].padded |= pad && fields[i].shape[d] == RF_VARIABLE;
    }
    return fields;
}

/* Cuts or indexes the files as UTF-8, which those in UTF-16 can give only from their starts. */
static rf_status lay_out(jsonl_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->data;
    dataset text = {.list = d->list, .contents = calloc(d->list.count, sizeof *text.contents)};
    rf_status status = RF_OK;

    if (!text.contents)
        return rfi_error_no_memory(error);
    for (size_t i = 0; status == RF_OK && i < d->list.count; i++)
        if ((status = rfi_content_complete(&d->contents[i], error)) == RF_OK)
            status = rfi_jsonl_text_of(&d->contents[i], &text.contents[i], error);
    if (status == RF_OK)
        status = r->iterable ? rfi_parts_cut(&text, LEAST_PART_BYTES, &source->parts, error)
                             : rfi_require_seekable(&text, error);
    for (file_part *part = source->parts.at; part && part < source->parts.at + source->parts.count; part++)
        part->content = d->contents + (part->content - text.contents);
    free(text.contents);
    return status == RF_OK && !r->iterable ? rfi_jsonl_index(source, error) : status;
}

static rf_status take_known_parts(jsonl_source *source, const open_request *r, rf_error *error)
{
    if (!(source->parts.at = calloc(r->known_part_count, sizeof *r->known_parts)))
        return rfi_error_no_memory(error);
    memcpy(source->parts.at, r->known_parts, r->known_part_count * sizeof *r->known_parts);
    source->parts.count = r->known_part_count;
    return RF_OK;
}

static rf_source *publish_stream(jsonl_source *source, open_request *r, const rf_field *fields, size_t count,
                                 rf_error *error)
{
    rf_iterable_spec spec = {.size = sizeof spec,
                             .fields = fields,
                             .field_count = count,
                             .context = source,
                             .parts = source->parts.count,
                             .destroy = destroy,
                             .fingerprint = source->data.fingerprint};

    rfi_jsonl_stream_callbacks(&spec, !source->data.list.has_pipe);
    return rfi_request_publish(r, &spec, source->parts.at, error);
}

static rf_source *publish_map(jsonl_source *source, open_request *r, const rf_field *fields, size_t count,
                              rf_error *error)
{
    rf_map_spec spec = {.size = sizeof spec,
                        .fields = fields,
                        .field_count = count,
                        .context = source,
                        .length = source->index.count,
                        .destroy = destroy,
                        .fingerprint = source->data.fingerprint};

    for (size_t i = 0; i < source->index.file_count; i++)
        rfi_request_count(r, i, source->index.starts[i + 1] - source->index.starts[i]);
    rfi_jsonl_map_callbacks(&spec);
    return rf_source_from_map(&spec, error);
}

static rf_source *publish(jsonl_source *source, open_request *r, rf_error *error)
{
    size_t count;
    rf_field *fields = list_fields(source, cJSON_IsTrue(option_value(r->options, &options[PAD])), &count);

    if (!fields) {
        rfi_error_no_memory(error);
        return NULL;
    }

    rf_source *published = (r->iterable ? publish_stream : publish_map)(source, r, fields, count, error);
    if (!published)
        rfi_error_prefix(error, "%s", source->data.list.files[0].name);
    free(fields);
    return published;
}

static rf_source *open_jsonl(open_request *r, rf_error *error)
{
    jsonl_source *source = calloc(1, sizeof *source);
    rf_source *published = NULL;

    if (!source) {
        rfi_error_no_memory(error);
        return NULL;
    }
    source->data = request_take_data(r);
    source->raw = cJSON_IsTrue(option_value(r->options, &options[RAW]));
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->max_depth = (unsigned)option_count(r->options, &options[MAX_DEPTH]);
    if (find_fields(source, r, error) == RF_OK &&
        (r->iterable && r->known_parts ? take_known_parts : lay_out)(source, r, error) == RF_OK)
        published = publish(source, r, error);
    if (!published)
        destroy(source);
    return published;
}

static const char *const endings[] = {".jsonl", ".ndjson", ".json", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_documents, NULL};

const format rfi_format_jsonl = {.name = "jsonl",
                                 .endings = endings,
                                 .options = options,
                                 .stages = stages,
                                 .has_map_mode = true,
                                 .iterates_by_default = true,
                                 .recognise = recognise,
                                 .open = open_jsonl};

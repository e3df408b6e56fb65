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

static void free_own(driver_source *base)
{
    jsonl_source *source = (jsonl_source *)base;

    rfi_record_type_free(&source->type);
    free(source->fields);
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

static rf_status list_fields(jsonl_source *source, bool pad, rf_error *error)
{
    const size_t count = source->raw ? 1 : source->type.layout.field_count;
    rf_field *fields = calloc(count, sizeof *fields);

    if (!fields)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        fields[i] = source->raw ? (rf_field){.name = RAW_FIELD, .dtype = RF_TEXT} : source->type.layout.fields[i];
        for (int d = 0; d < fields[i].ndim; d++)
            fields[i].padded |= pad && fields[i].shape[d] == RF_VARIABLE;
    }
    source->base.fields = source->fields = fields;
    source->base.field_count = count;
    return RF_OK;
}

/* Cuts or indexes the files as UTF-8, which those in UTF-16 can give only from their starts. */
static rf_status lay_out_as(jsonl_source *source, const dataset *text, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;
    part_list *parts = &source->base.parts;

    for (size_t i = 0; i < d->list.count; i++) {
        RETURN_ON_ERROR(rfi_content_complete(&d->contents[i], error));
        RETURN_ON_ERROR(rfi_jsonl_text_of(&d->contents[i], &text->contents[i], error));
    }
    if (!r->iterable) {
        RETURN_ON_ERROR(rfi_require_seekable(text, error));
        return rfi_jsonl_index(source, r, error);
    }
    RETURN_ON_ERROR(rfi_parts_cut(text, LEAST_PART_BYTES, parts, error));
    for (size_t i = 0; i < parts->count; i++)
        parts->at[i].content = d->contents + (parts->at[i].content - text->contents);
    return RF_OK;
}

static rf_status lay_out(jsonl_source *source, const open_request *r, rf_error *error)
{
    const file_list *list = &source->base.data.list;
    const dataset text = {.list = *list, .contents = calloc(list->count, sizeof *text.contents)};

    if (!text.contents)
        return rfi_error_no_memory(error);

    const rf_status status = lay_out_as(source, &text, r, error);
    free(text.contents);
    return status;
}

static rf_status prepare(driver_source *base, const open_request *r, rf_error *error)
{
    jsonl_source *source = (jsonl_source *)base;

    source->raw = cJSON_IsTrue(option_value(r->options, &options[RAW]));
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->max_depth = (unsigned)option_count(r->options, &options[MAX_DEPTH]);
    RETURN_ON_ERROR(find_fields(source, r, error));
    RETURN_ON_ERROR(list_fields(source, cJSON_IsTrue(option_value(r->options, &options[PAD])), error));
    if (r->iterable && r->known_parts)
        return rfi_parts_add_known(&base->parts, r, error);
    return lay_out(source, r, error);
}

static rf_source *open_jsonl(open_request *r, rf_error *error)
{
    return rfi_driver_open(&(source_type){sizeof(jsonl_source), &rfi_jsonl_ops, prepare, free_own}, r, error);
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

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

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    jsonl_source *source = (jsonl_source *)base;

    source->raw = cJSON_IsTrue(option_value(r->options, &options[RAW]));
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->max_depth = (unsigned)option_count(r->options, &options[MAX_DEPTH]);
    RETURN_ON_ERROR(find_fields(source, r, error));
    RETURN_ON_ERROR(list_fields(source, cJSON_IsTrue(option_value(r->options, &options[PAD])), error));
    if (r->iterable && r->known_parts)
        return rfi_parts_add_known(&base->parts, r, error);
    for (content *c = base->data.contents; c < base->data.contents + base->data.list.count; c++) {
        RETURN_ON_ERROR(rfi_content_complete(c, error));
        RETURN_ON_ERROR(rfi_jsonl_text_of(c, c, error));
    }
    if (r->iterable)
        return rfi_parts_cut(&base->data, LEAST_PART_BYTES, &base->parts, error);
    RETURN_ON_ERROR(rfi_require_seekable(&base->data, error));
    return rfi_jsonl_index(source, r, error);
}

static const source_type type = {sizeof(jsonl_source), &rfi_jsonl_ops, free_own};
static const char *const endings[] = {".jsonl", ".ndjson", ".json", NULL};
static const stage *const stages[] = {&rfi_stage_columns, &rfi_stage_documents, NULL};

const format rfi_format_jsonl = {.name = "jsonl",
                                 .endings = endings,
                                 .options = options,
                                 .stages = stages,
                                 .iterates_by_default = true,
                                 .recognise = recognise,
                                 .type = &type,
                                 .prepare = prepare};

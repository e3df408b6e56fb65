/* Opening JSON Lines and JSON: finds the layout and the fields, and cuts the files into parts or indexes them. */
#include <stdlib.h>

#include "../inference.h"
#include "base/error.h"
#include "jsonl.h"

#define RAW_FIELD "line"

enum { LEAST_PART_BYTES = 32 };
enum { PAD, RAW, INFER_BYTES, MAX_RECORD_BYTES, MAX_DEPTH, LAYOUT, RECORDS };

static const option options[] = {
    [PAD] = {.name = "pad", .type = OPTION_FLAG},
    [RAW] = {.name = "raw", .type = OPTION_FLAG},
    [INFER_BYTES] = INFER_BYTES_OPTION,
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB,
                          .fallback = JSON_MAX_RECORD_BYTES},
    [MAX_DEPTH] = {"max_depth", OPTION_COUNT, .least = 1, .most = 1000000, .fallback = 128},
    [LAYOUT] = {.name = "layout", .type = OPTION_TEXT},
    [RECORDS] = {.name = "records", .type = OPTION_TEXT},
    {0},
};

static bool recognise(const unsigned char *head, size_t size)
{
    size_t at = utf8_mark_size(head, size);

    if (rfi_jsonl_wide_encoding(head, size))
        return memchr(head, '{', min_u64(size, 8)) || memchr(head, '[', min_u64(size, 4));
    while (at < size && head[at] && strchr(" \t\r\n", head[at]))
        at++;
    return at < size && (head[at] == '{' || head[at] == '[');
}

static void free_own(driver_source *base)
{
    jsonl_source *source = (jsonl_source *)base;

    rfi_record_type_free(&source->type);
    free(source->fields);
    free(source->layouts);
    free(source->path);
}

static rf_status set_layout(jsonl_source *source, const char *name, rf_error *error)
{
    static const struct {
        const char *name;
        json_layout layout;
    } layouts[] = {{"lines", LAYOUT_LINES}, {"array", LAYOUT_ARRAY}, {"values", LAYOUT_VALUES}};

    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (strcmp(name, layouts[i].name) == 0)
            return rfi_json_layout_set(source, layouts[i].layout, error);
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `layout` is \"%s\", but the layouts are: lines, array, values", name);
}

static rf_status find_layout(jsonl_source *source, const open_request *r, rf_error *error)
{
    const char *layout = cJSON_GetStringValue(option_value(r->options, &options[LAYOUT]));
    const char *path = cJSON_GetStringValue(option_value(r->options, &options[RECORDS]));

    if (source->raw && (path || (layout && strcmp(layout, "lines") != 0)))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `raw` reads lines; leave out `layout` and `records`");
    if (source->raw)
        return RF_OK;
    if (!path)
        return layout ? set_layout(source, layout, error) : rfi_json_layout_detect(source, r, error);
    if (!*path || (layout && strcmp(layout, "array") != 0))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the option `records` must be the path of a list, such as \"data.train\", and takes no "
                            "`layout`");
    source->path = strdup(path);
    return source->path ? rfi_json_layout_set(source, LAYOUT_ARRAY, error) : rfi_error_no_memory(error);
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

static rf_status find_encodings(jsonl_source *source, rf_error *error)
{
    const dataset *d = &source->base.data;

    for (content *c = d->contents; c < d->contents + d->list.count; c++) {
        dataset_look_ahead(d, (size_t)(c - d->contents), LOOK_AHEAD_PAGE, 0);
        RETURN_ON_ERROR(rfi_content_complete(c, error));
        RETURN_ON_ERROR(rfi_jsonl_text_of(c, c, error));
    }
    source->knows_encodings = true;
    return RF_OK;
}

static rf_status find_records(jsonl_source *source, const open_request *r, rf_error *error)
{
    driver_source *base = &source->base;

    if (r->iterable && r->known_parts)
        return rfi_parts_add_known(&base->parts, r, error);
    if (r->iterable && source->layouts)
        return rfi_json_document_cut(source, r, error);
    if (r->iterable)
        return rfi_parts_cut(&base->data, LEAST_PART_BYTES, &base->parts, error);
    RETURN_ON_ERROR(rfi_require_seekable(&base->data, error));
    return source->layouts ? rfi_json_document_index(source, r, error) : rfi_jsonl_index(source, r, error);
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    jsonl_source *source = (jsonl_source *)base;

    source->raw = cJSON_IsTrue(option_value(r->options, &options[RAW]));
    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->max_depth = (unsigned)option_count(r->options, &options[MAX_DEPTH]);
    if (!r->iterable || !r->known_parts)
        RETURN_ON_ERROR(find_encodings(source, error));
    RETURN_ON_ERROR(find_layout(source, r, error));
    if (source->layouts) {
        base->ops = &rfi_json_document_ops;
        rfi_driver_extend_fingerprint(base, rfi_json_layout_hash(source));
    }

    /* Inference needs a document's index to enter it in the middle. */
    RETURN_ON_ERROR(find_records(source, r, error));
    RETURN_ON_ERROR(find_fields(source, r, error));
    return list_fields(source, cJSON_IsTrue(option_value(r->options, &options[PAD])), error);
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

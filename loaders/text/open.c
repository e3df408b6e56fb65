/* Opening plain text: finds each file's encoding, and cuts the files into parts or indexes them. */
#include <stdlib.h>
#include <string.h>

#include "../plain_text.h"
#include "base/hash.h"
#include "io/encoding.h"
#include "text.h"

enum { INDEX_VERSION = 1 };
enum { LEAST_PART_BYTES = 32 };
enum { SAMPLE_BY, ENCODING, SKIP_BLANK_LINES, KEEP_LINEBREAKS, MAX_RECORD_BYTES };

static const option options[] = {
    [SAMPLE_BY] = SAMPLE_BY_OPTION,
    [ENCODING] = {.name = "encoding", .type = OPTION_TEXT},
    [SKIP_BLANK_LINES] = {.name = "skip_blank_lines", .type = OPTION_FLAG},
    [KEEP_LINEBREAKS] = {.name = "keep_linebreaks", .type = OPTION_FLAG},
    [MAX_RECORD_BYTES] = {"max_record_bytes", OPTION_COUNT, .least = 1, .most = 2047 * MIB, .fallback = 256 * MIB},
    {0},
};

static const rf_field field = {.name = TEXT_FIELD, .dtype = RF_TEXT};

static rf_status choose_unit(const open_request *r, const text_unit **unit, rf_error *error)
{
    const char *name = cJSON_GetStringValue(option_value(r->options, &options[SAMPLE_BY]));

    *unit = &rfi_text_lines;
    if (!name || strcmp(name, rfi_text_lines.name) == 0)
        return RF_OK;
    *unit = &rfi_text_paragraphs;
    if (strcmp(name, rfi_text_paragraphs.name) == 0)
        return RF_OK;
    if (rfi_text_is_wanted_by_file(r->options))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s: the manifest is of lines or paragraphs; take a snapshot with sample_by=file",
                            rfi_name_shown(r->paths[0]).text);
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the option `sample_by` must be \"line\", \"paragraph\" or \"file\", not \"%s\"", name);
}

static rf_status take_options(text_source *source, const open_request *r, const text_unit *unit, rf_error *error)
{
    const char *encoding = cJSON_GetStringValue(option_value(r->options, &options[ENCODING]));

    source->max_record_bytes = option_count(r->options, &options[MAX_RECORD_BYTES]);
    source->skip_blank_lines = cJSON_IsTrue(option_value(r->options, &options[SKIP_BLANK_LINES]));
    source->keep_linebreaks = cJSON_IsTrue(option_value(r->options, &options[KEEP_LINEBREAKS]));
    if (unit != &rfi_text_lines && source->keep_linebreaks)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `keep_linebreaks` is only for sample_by=line");
    if (!encoding)
        return RF_OK;
    RETURN_ON_ERROR(rfi_encoding_check(encoding, error));
    source->encoding = strdup(encoding);
    return source->encoding ? RF_OK : rfi_error_no_memory(error);
}

static rf_status check_fields(const open_request *r, rf_error *error)
{
    const cJSON *name;

    cJSON_ArrayForEach (name, r->fields)
        if (strcmp(name->valuestring, TEXT_FIELD) != 0)
            return rf_error_set(
                error, RF_ERR_ARGUMENT,
                "%s: the option `fields` names `%s`, but plain text has only `" TEXT_FIELD
                "`; for a table set format=csv, and for each file with its label or path sample_by=file",
                rfi_name_shown(r->paths[0]).text, name->valuestring);
    return RF_OK;
}

static rf_status choose_encodings(text_source *source, const open_request *r, rf_error *error)
{
    const dataset *d = &source->base.data;

    for (content *c = d->contents; c < d->contents + d->list.count; c++) {
        dataset_look_ahead(d, (size_t)(c - d->contents), LOOK_AHEAD_PAGE, 0);
        RETURN_ON_ERROR(rfi_content_complete(c, error));
        RETURN_ON_ERROR(rfi_encoding_choose(c, source->encoding, error));
        if (c->encoding && !r->iterable)
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s: map mode needs UTF-8, and this is %s; set mode=iterable, or convert it with iconv",
                                c->file->name, c->encoding);
    }
    return RF_OK;
}

static rf_status prepare(driver_source *base, open_request *r, rf_error *error)
{
    text_source *source = (text_source *)base;
    const text_unit *unit;

    RETURN_ON_ERROR(choose_unit(r, &unit, error));
    RETURN_ON_ERROR(take_options(source, r, unit, error));
    RETURN_ON_ERROR(check_fields(r, error));
    base->ops = unit->ops;
    base->fields = &field;
    base->field_count = 1;

    const uint64_t which_samples = hash_pair(unit == &rfi_text_paragraphs, source->skip_blank_lines);
    rfi_driver_extend_fingerprint(base, which_samples);

    source->files_unseen = r->iterable && r->known_parts;
    if (source->files_unseen)
        return rfi_parts_add_known(&base->parts, r, error);
    RETURN_ON_ERROR(choose_encodings(source, r, error));
    if (r->iterable)
        return rfi_parts_cut(&base->data, LEAST_PART_BYTES, &base->parts, error);
    RETURN_ON_ERROR(rfi_require_seekable(&base->data, error));

    /* A line that is too long counts, even if it is blank. */
    const index_recipe recipe = {.kind = "text",
                                 .version = INDEX_VERSION,
                                 .options = hash_pair(which_samples, source->max_record_bytes),
                                 .entry_size = sizeof(uint64_t),
                                 .build = unit->build_index};
    return rfi_driver_index(base, r, recipe, error);
}

static void free_own(driver_source *base)
{
    free(((text_source *)base)->encoding);
}

/* Its `ops` are those of the unit that is chosen. */
static const source_type type = {.size = sizeof(text_source), .free_own = free_own};

const format rfi_format_text = {.name = "text",
                                .endings = rfi_text_endings,
                                .options = options,
                                .iterates_by_default = true,
                                .resembles = rfi_text_resembles,
                                .type = &type,
                                .prepare = prepare};

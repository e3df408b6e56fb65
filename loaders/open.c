/* From names and options to a source: finds the files, tells their format, and hands over to it. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/remarks.h"
#include "base/sized.h"
#include "driver/driver.h"
#include "io/fingerprint.h"
#include "io/named_files.h"
#include "migrate/opening.h"
#include "request.h"
#include "stores.h"

ASSERT_ENDS_WITH(rf_origin, snapshot);

const option rfi_common_options[] = {
    [COMMON_FORMAT] = {.name = "format", .type = OPTION_TEXT},
    [COMMON_MODE] = {.name = "mode", .type = OPTION_TEXT},
    [COMMON_FIELDS] = {.name = "fields", .type = OPTION_NAMES},
    [COMMON_ZSTD_WINDOW_LOG] = {"zstd_window_log", OPTION_COUNT, .least = 10, .most = 31, .fallback = 27},
    [COMMON_PARTITIONING] = {.name = "partitioning", .type = OPTION_FLAG},
    {0},
};

void rfi_dataset_free(dataset *d)
{
    for (size_t i = 0; d->contents && i < d->list.count; i++)
        rfi_content_free(&d->contents[i]);
    free(d->contents);
    rfi_partitions_free(&d->partitions);
    rfi_files_free(&d->list);
    *d = (dataset){0};
}

static void add_seek_table(const void *contents, size_t index, range_list *list)
{
    const content *c = (const content *)contents + index;
    const uint64_t size = c->file->size;

    if (c->codec == &rfi_codec_zstd && !c->complete)
        rfi_range_list_add(list, c->file, size - min_u64(size, LOOK_AHEAD_PAGE), size);
}

rf_status rfi_dataset_complete(const dataset *d, rf_error *error)
{
    const file_pass pass = {.steps = d->list.count,
                            .step_bytes = LOOK_AHEAD_PAGE,
                            .sample = d->list.files,
                            .add_ranges = add_seek_table,
                            .context = d->contents};

    for (size_t i = 0; i < d->list.count; i++) {
        rfi_look_ahead_in(&pass, i);
        if (d->contents[i].codec)
            RETURN_ON_ERROR(rfi_content_complete(&d->contents[i], error));
    }
    return RF_OK;
}

rf_status rfi_refuse_field(const char *file_name, const char *field, const name_list *known, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s: the option `fields` names `%s`, but the fields found are: %s",
                        file_name, field, known->text);
}

rf_status rfi_request_pass_over(open_request *r, rf_error *error, const char *text, ...)
{
    char line[sizeof error->message];
    va_list arguments;

    va_start(arguments, text);
    vsnprintf(line, sizeof line, text, arguments);
    va_end(arguments);
    return rfi_bytes_append(&r->passed_over, line, strlen(line) + 1) ? RF_OK : rfi_error_no_memory(error);
}

/* The formats for folders of samples have their own rules for splits. */
static rf_status find_as(const format *f, open_request *r, const char *path, bool named, rf_error *error)
{
    const file_list *list = &r->data.list;
    const size_t first = list->count;

    RETURN_ON_ERROR(f->find(r, path, named, error));
    return f->type == rfi_format_files.type ? RF_OK : rfi_splits_check(list, first, list->count, path, error);
}

/* `*finder` is the format that has found the first path's files in its own way. RF_END if none has. */
static rf_status find_first(open_request *r, const format *named, const format **finder, rf_error *error)
{
    rf_status status = named ? RF_END : rfi_folder_detect(r, finder, error);

    for (const format *const *f = rfi_formats; *f && status == RF_END; f++) {
        if (!(*f)->find || (named && named != *f))
            continue;
        status = find_as(*f, r, r->paths[0], named, error);
        if (status != RF_END)
            *finder = *f;
    }
    return status;
}

/* To the formats for folders of samples a file is just one more sample, so those are found together. */
static rf_status find_another(open_request *r, const format *finder, named_files *found, size_t index, rf_error *error)
{
    const bool takes_files = finder->type == rfi_format_files.type && r->data.sidecars == 0;
    rf_status status = takes_files ? rfi_named_files_take(found, index, &r->data.list, error) : RF_END;

    if (status == RF_END)
        status = find_as(finder, r, r->paths[index], true, error);
    if (status != RF_END)
        return status;
    return rf_error_set(error, RF_ERR_FORMAT, "%s is %s but %s is not; one source reads files of one format",
                        rfi_name_shown(r->paths[0]).text, finder->name, rfi_name_shown(r->paths[index]).text);
}

static rf_status find_rest(open_request *r, const format *finder, rf_error *error)
{
    named_files found = {.names = r->paths, .count = r->path_count};
    rf_status status = RF_OK;

    for (size_t i = 1; status == RF_OK && i < r->path_count; i++)
        status = find_another(r, finder, &found, i, error);
    rfi_named_files_free(&found);
    return status;
}

static rf_status find_files(open_request *r, const format *named, const format **finder, rf_error *error)
{
    file_list *list = &r->data.list;

    for (size_t i = 0; i < r->path_count; i++)
        if (!r->paths[i] || !*r->paths[i])
            return rf_error_set(error, RF_ERR_ARGUMENT, "a path is %s", r->paths[i] ? "empty" : "NULL");
    list->settings = rfi_store_settings(r->options);
    list->hides = r->tally->hides;
    list->is_manifest = rfi_format_manifest.recognise;

    r->format = named;

    const rf_status status = find_first(r, named, finder, error);
    r->format = *finder;
    if (status == RF_END)
        RETURN_ON_ERROR(rfi_files_add_many(list, r->paths, r->path_count, rfi_splits_check, error));
    else if (status == RF_OK)
        RETURN_ON_ERROR(find_rest(r, *finder, error));
    else
        return status;
    return rfi_request_make_contents(r, error);
}

rf_status rfi_request_make_contents(open_request *r, rf_error *error)
{
    const codec_limits limits = {(int)option_count(r->options, &rfi_common_options[COMMON_ZSTD_WINDOW_LOG])};
    dataset *d = &r->data;

    if (!(d->contents = calloc(d->list.count, sizeof *d->contents)))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < d->list.count; i++)
        d->contents[i] = (content){.file = &d->list.files[i], .limits = limits};
    return RF_OK;
}

static rf_status choose_mode(open_request *r, const format *f, rf_error *error)
{
    const char *mode = cJSON_GetStringValue(option_value(r->options, &rfi_common_options[COMMON_MODE]));
    const bool has_pipe = r->data.list.has_pipe;

    r->iterable = mode ? strcmp(mode, "iterable") == 0 : f->iterates_by_default || has_pipe;
    if (mode && !r->iterable && strcmp(mode, "map") != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `mode` must be \"map\" or \"iterable\", not \"%s\"",
                            mode);
    if (!r->iterable && has_pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a pipe can be read only once, in order; leave out the option `mode`, or save the data "
                            "with `ringfeed pack`",
                            rfi_name_shown(r->paths[0]).text);
    r->tally->changed_mode = r->tally->recording && !r->tally->keeps_mode && !r->iterable;
    r->iterable |= r->tally->changed_mode;
    return RF_OK;
}

option_tables rfi_format_options(const format *f)
{
    option_tables tables = {{rfi_common_options}, 1};
    const stage *const *s = f->stages;

    /* A manifest lists its options in this order, and its fingerprint depends on that. */
    if (s && *s == &rfi_stage_columns)
        tables.at[tables.count++] = (*s++)->options;
    tables.at[tables.count++] = f->options;
    for (; s && *s; s++)
        tables.at[tables.count++] = (*s)->options;
    tables.at[tables.count++] = rfi_store_options;
    return tables;
}

rf_status rfi_check_common_options(const cJSON *options, rf_error *error)
{
    RETURN_ON_ERROR(rfi_options_check_values(options, rfi_common_options, error));
    return rfi_options_check_values(options, rfi_store_options, error);
}

static rf_status check_options(const open_request *r, const format *f, rf_error *error)
{
    const option_tables tables = rfi_format_options(f);

    RETURN_ON_ERROR(rfi_options_check_keys(r->options, tables.at, tables.count, f->name, error));
    for (size_t i = 0; i < tables.count; i++)
        RETURN_ON_ERROR(rfi_options_check_values(r->options, tables.at[i], error));
    return RF_OK;
}

rf_source *rfi_stages_apply(rf_source *source, const stage *const *stages, const open_request *r, rf_error *error)
{
    for (const stage *const *s = stages; source && s && *s; s++) {
        rf_source *wrapped = (*s)->wrap(source, r, error);

        rf_source_close(source);
        source = wrapped;
    }
    return source;
}

static const char *compression_of(const dataset *d)
{
    for (size_t i = 1; i < d->list.count; i++)
        if (d->contents[i].codec != d->contents[0].codec)
            return "mixed";
    return d->contents[0].codec ? d->contents[0].codec->name : "none";
}

/* The format is about to take the data. */
static rf_status take_note(tally *t, const dataset *d, const format *f, rf_error *error)
{
    t->format = f;
    t->contents = d->contents;
    t->file_count = d->list.count;
    t->has_pipe = d->list.has_pipe;
    t->origin.format = f->name;
    t->origin.compression = compression_of(d);
    t->origin.files = d->list.count;
    t->origin.bytes = d->list.has_pipe ? RF_UNKNOWN : d->list.size;
    if (!t->recording)
        return RF_OK;
    if (!(t->lengths = reallocarray(NULL, t->file_count, sizeof *t->lengths)))
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < t->file_count; i++)
        t->lengths[i] = RF_UNKNOWN;
    return RF_OK;
}

rf_source *rfi_request_open(open_request *r, const format *f, rf_error *error)
{
    const file *files = r->data.list.files;

    if (check_options(r, f, error) != RF_OK || choose_mode(r, f, error) != RF_OK ||
        take_note(r->tally, &r->data, f, error) != RF_OK)
        return NULL;
    if (r->tally->notes_options)
        r->tally->options = cJSON_Duplicate(r->options, true);
    r->format = f;
    r->fields = option_value(r->options, &rfi_common_options[COMMON_FIELDS]);
    r->size = r->data.list.size;
    for (size_t i = 0; i < r->data.list.count; i++)
        r->remote |= files[i].remote != NULL;

    rf_source *source = rfi_driver_open(f, r, error);
    if (source) {
        rfi_source_set_passed_over(source, (char *)r->passed_over.data, r->passed_over.size);
        r->passed_over = (bytes){0};
    }
    r->tally->length = source ? rf_source_describe(source)->length : RF_UNKNOWN;
    source = rfi_stages_apply(source, f->stages, r, error);
    if (source)
        rfi_files_opened(files, r->tally->file_count);
    return source;
}

static rf_status fingerprint_files(dataset *d, const format *f, rf_error *error)
{
    const file_list samples = dataset_samples(d);
    uint64_t hash;

    if (!f->has_own_index)
        RETURN_ON_ERROR(rfi_dataset_complete(d, error));
    RETURN_ON_ERROR(rfi_files_fingerprint(&samples, &hash, error));
    snprintf(d->fingerprint, sizeof d->fingerprint, "%s-1-%016" PRIx64, f->name, hash);
    return RF_OK;
}

static rf_status identify_files(open_request *r, const format *named, const format **f, rf_error *error)
{
    *f = NULL;
    RETURN_ON_ERROR(find_files(r, named, f, error));
    if (!*f)
        *f = rfi_format_detect(r, named, error);
    return *f ? RF_OK : error->status;
}

/* Shards may have no ending, and one that is compressed or is known to be something else has had its own refusal. */
static bool is_folder_of_other_files(const open_request *r, rf_status refusal)
{
    const file_list *list = &r->data.list;

    if ((refusal != RF_ERR_FORMAT && refusal != RF_ERR_ARGUMENT) || list->count == 0)
        return false;

    const shown_name folder = rfi_name_shown(r->paths[0]);
    const size_t length = strlen(folder.text);
    if (strncmp(list->files[0].name, folder.text, length) != 0 || !list->files[0].name[length])
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const char *name = basename(list->files[i].name);

        if (!strchr(name, '.') || name[rfi_name_length_uncompressed(name)])
            return false;
        if (rfi_format_claims_name(name) && strncmp(name, "metadata.", strlen("metadata.")) != 0)
            return false;
    }
    return true;
}

static const format *find_format(open_request *r, const format *named, rf_error *error)
{
    const format *f;
    rf_error refusal = {.status = RF_OK};
    rf_status status = identify_files(r, named, &f, &refusal);

    /* Files that only resemble text, such as code or web pages, are read by line only if an option asks for that. */
    const bool resembles_text = f == &rfi_format_text && rfi_format_takes_options(&rfi_format_files, r->options);
    if (!named && is_folder_of_other_files(r, resembles_text ? RF_ERR_FORMAT : status)) {
        rfi_dataset_free(&r->data);
        status = identify_files(r, &rfi_format_files, &f, &refusal);
    }
    if (status == RF_OK)
        return f;
    rfi_error_copy(error, &refusal);
    return NULL;
}

static rf_source *open_files(open_request *r, rf_error *error)
{
    const cJSON *name = option_value(r->options, &rfi_common_options[COMMON_FORMAT]);

    if (rfi_check_common_options(r->options, error) != RF_OK)
        return NULL;

    const format *named = name ? rfi_format_called(name->valuestring, error) : NULL;
    if (name && !named)
        return NULL;

    const format *f = find_format(r, named, error);
    if (f == &rfi_format_manifest) /* its options are those of the format that it names */
        return rfi_manifest_open(r, error);
    if (!f || rfi_request_report_side_files(r, error) != RF_OK || fingerprint_files(&r->data, f, error) != RF_OK)
        return NULL;
    return rfi_request_open(r, f, error);
}

rf_source *rfi_open(const char *const *paths, size_t count, const cJSON *options, tally *t, rf_error *error)
{
    if (!paths || count == 0) {
        rf_error_set(error, RF_ERR_ARGUMENT, "no path was given");
        return NULL;
    }

    open_request r = {.paths = paths, .path_count = count, .options = options, .tally = t};
    rf_source *source = open_files(&r, error);
    rfi_dataset_free(&r.data);
    rfi_bytes_free(&r.passed_over);
    return source;
}

rf_source *rf_source_open_many(const char *const *paths, size_t count, const char *options, rf_origin *origin,
                               rf_error *error)
{
    cJSON *parsed = rfi_options_parse(options, error);
    tally t = {.origin.size = sizeof t.origin};
    rf_source *source = parsed ? rfi_open(paths, count, parsed, &t, error) : NULL;

    cJSON_Delete(parsed);
    if (source && origin && rfi_sized_write(origin, &t.origin, sizeof t.origin, "rf_origin", error) != RF_OK) {
        rf_source_close(source);
        return NULL;
    }
    return rfi_source_with_opening(source, paths, count, options, error);
}

rf_source *rf_source_open(const char *path, const char *options, rf_error *error)
{
    return rf_source_open_many(&path, 1, options, NULL, error);
}

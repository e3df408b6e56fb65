/* From names and options to a source: finds the files, tells their format, and hands over to it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format.h"
#include "io/fingerprint.h"

static const format *const formats[] = {&rfi_format_packed,   &rfi_format_npy,        &rfi_format_npz,
                                        &rfi_format_parquet,  &rfi_format_webdataset, &rfi_format_pictures,
                                        &rfi_format_megatron, &rfi_format_tokens,     &rfi_format_idx,
                                        &rfi_format_jsonl,    &rfi_format_csv,        NULL};

/* What people are likely to try that no format reads, so that the refusal can name it. */
static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"PK\3\4", "a zip archive, such as .npz; unpack it with unzip"},
    {"BZh", "compressed with bzip2; decompress it, or use zstd or gzip"},
    {"\3757zXZ", "compressed with xz; decompress it, or use zstd or gzip"},
    {"\4\"M\30", "compressed with lz4; decompress it, or use zstd or gzip"},
    {"\37\213\10", "compressed twice; decompress it once"},
    {"(\265/\375", "compressed twice; decompress it once"},
    {"version https://git-lfs", "a Git LFS pointer and not the data; fetch that with `git lfs pull`"},
};

enum { FORMAT, MODE, FIELDS, ZSTD_WINDOW_LOG };

static const option common_options[] = {
    [FORMAT] = {.name = "format", .type = OPTION_TEXT},
    [MODE] = {.name = "mode", .type = OPTION_TEXT},
    [FIELDS] = {.name = "fields", .type = OPTION_NAMES},
    [ZSTD_WINDOW_LOG] = {.name = "zstd_window_log", .type = OPTION_COUNT, .least = 10, .most = 31, .fallback = 27},
    {0},
};

void rfi_dataset_free(dataset *d)
{
    rfi_files_free(&d->list);
    free(d->contents);
    *d = (dataset){0};
}

rf_status rfi_refuse_field(const char *file_name, const char *field, const name_list *known, rf_error *error)
{
    return rf_error_set(error, RF_ERR_ARGUMENT, "%s: the option `fields` names `%s`, but the fields found are: %s",
                        file_name, field, known->text);
}

rf_source *rfi_request_publish(request *r, const rf_iterable_spec *spec, const file_part *parts, rf_error *error)
{
    (void)r;
    (void)parts;
    return rf_source_from_iterable(spec, error);
}

rf_source *rfi_request_publish_stage(const request *r, const rf_iterable_spec *spec, rf_error *error)
{
    (void)r;
    return rf_source_from_iterable(spec, error);
}

void rfi_request_count(const request *r, size_t file_index, uint64_t length)
{
    (void)r;
    (void)file_index;
    (void)length;
}

/* `*finder` is the format that found the files in its own way, if one did. */
static rf_status find_first(request *r, const format *named, const format **finder, rf_error *error)
{
    for (size_t i = 0; formats[i]; i++) {
        if (!formats[i]->find || (named && named != formats[i]))
            continue;

        const rf_status status = formats[i]->find(&r->data.list, r->paths[0], named, error);
        if (status != RF_END) {
            *finder = formats[i];
            return status;
        }
    }
    return rfi_files_add(&r->data.list, r->paths[0], error);
}

static rf_status find_files(request *r, const format *named, const format **finder, rf_error *error)
{
    const codec_limits limits = {.zstd_window_log = (int)option_count(r->options, &common_options[ZSTD_WINDOW_LOG])};
    dataset *d = &r->data;

    for (size_t i = 0; i < r->path_count; i++)
        if (!r->paths[i] || !*r->paths[i])
            return rf_error_set(error, RF_ERR_ARGUMENT, "a path is %s", r->paths[i] ? "empty" : "NULL");

    rf_status status = find_first(r, named, finder, error);
    for (size_t i = 1; status == RF_OK && i < r->path_count; i++) {
        status =
            *finder ? (*finder)->find(&d->list, r->paths[i], true, error) : rfi_files_add(&d->list, r->paths[i], error);
        if (status == RF_END)
            return rf_error_set(error, RF_ERR_FORMAT, "%s is %s but %s is not; one source reads files of one format",
                                r->paths[0], (*finder)->name, r->paths[i]);
    }
    if (status != RF_OK)
        return status;
    if (!(d->contents = calloc(d->list.count, sizeof *d->contents)))
        return rfi_error_no_memory(error);
    for (size_t i = 0; status == RF_OK && i < d->list.count; i++) {
        d->contents[i] = (content){.file = &d->list.files[i], .limits = limits};
        if (!*finder)
            status = rfi_content_identify(&d->contents[i], &d->list.files[i], &limits, error);
    }
    return status;
}

static name_list format_names(void)
{
    name_list names = {0};

    for (size_t i = 0; formats[i]; i++)
        rfi_name_list_add(&names, formats[i]->name);
    return names;
}

static const format *format_called(const char *name, rf_error *error)
{
    for (size_t i = 0; formats[i]; i++)
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];

    const name_list names = format_names();
    rf_error_set(error, RF_ERR_ARGUMENT, "the option `format` is \"%s\", but the formats are: %s", name, names.text);
    return NULL;
}

static const format *format_by_ending(const char *name)
{
    const size_t length = rfi_name_length_uncompressed(name);

    for (size_t i = 0; formats[i]; i++)
        for (const char *const *ending = formats[i]->endings; ending && *ending; ending++)
            if (length >= strlen(*ending) &&
                strncasecmp(name + length - strlen(*ending), *ending, strlen(*ending)) == 0)
                return formats[i];
    return NULL;
}

static const format *format_by_head(const char *name, const unsigned char *head, size_t size, rf_error *error)
{
    for (size_t i = 0; formats[i]; i++)
        if (formats[i]->recognise && formats[i]->recognise(head, size))
            return formats[i];
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        if (size >= strlen(strangers[i].magic) && memcmp(head, strangers[i].magic, strlen(strangers[i].magic)) == 0) {
            rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the file is %s", name, strangers[i].advice);
            return NULL;
        }
    }

    const format *f = format_by_ending(name);
    for (size_t i = 0; !f && formats[i]; i++)
        if (formats[i]->resembles && formats[i]->resembles(head, size))
            f = formats[i];
    if (!f) {
        const name_list names = format_names();
        rf_error_set(error, RF_ERR_FORMAT,
                     "%s: %sneither its content nor its name tells the format; set the option `format` if it is one "
                     "of: %s",
                     name, size ? "" : "the file is empty, and ", names.text);
    }
    return f;
}

static const format *format_of_file(const content *c, rf_error *error)
{
    unsigned char head[FORMAT_HEAD_SIZE];
    size_t size;

    if (rfi_content_peek(c, head, sizeof head, &size, error) != RF_OK)
        return NULL;
    return format_by_head(c->file->name, head, size, error);
}

static const format *choose_format(const request *r, rf_error *error)
{
    const dataset *d = &r->data;
    const format *first = NULL;
    const char *first_name = NULL;

    for (size_t i = 0; i < d->list.count; i++) {
        const file *f = &d->list.files[i];
        if (f->size == 0 && d->list.size > 0)
            continue; /* an empty shard of an export says nothing against the others */

        const format *found = format_of_file(&d->contents[i], error);
        if (!found)
            return NULL;
        if (first && found != first) {
            rf_error_set(error, RF_ERR_FORMAT, "%s is %s but %s is %s; one source reads files of one format",
                         first_name, first->name, f->name, found->name);
            return NULL;
        }
        first = found;
        first_name = f->name;
    }
    return first;
}

static rf_status choose_mode(request *r, const format *f, const char *path, rf_error *error)
{
    const char *mode = cJSON_GetStringValue(option_value(r->options, &common_options[MODE]));

    r->iterable = mode ? strcmp(mode, "iterable") == 0 : !f->has_map_mode || f->iterates_by_default;
    if (mode && !r->iterable && strcmp(mode, "map") != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the option `mode` must be \"map\" or \"iterable\", not \"%s\"",
                            mode);
    if (!r->iterable && !f->has_map_mode)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: %s can only be read in order; leave out the option `mode`",
                            path, f->name);
    return RF_OK;
}

static rf_status check_options(const request *r, const format *f, rf_error *error)
{
    const option *tables[8] = {common_options, f->options};
    size_t count = 2;

    for (const stage *const *s = f->stages; s && *s; s++)
        tables[count++] = (*s)->options;

    rf_status status = rfi_options_check_keys(r->options, tables, count, f->name, error);
    for (size_t i = 1; status == RF_OK && i < count; i++)
        status = rfi_options_check_values(r->options, tables[i], error);
    return status;
}

static rf_source *apply_stages(rf_source *source, const request *r, const format *f, rf_error *error)
{
    for (const stage *const *s = f->stages; source && s && *s; s++) {
        rf_source *wrapped = (*s)->wrap(source, r, error);

        rf_source_close(source);
        source = wrapped;
    }
    return source;
}

static rf_source *open_request(request *r, rf_error *error)
{
    const cJSON *name = option_value(r->options, &common_options[FORMAT]);
    const format *f = NULL, *finder = NULL;
    uint64_t hash;

    if (rfi_options_check_values(r->options, common_options, error) != RF_OK ||
        (name && !(f = format_called(name->valuestring, error))) || find_files(r, f, &finder, error) != RF_OK ||
        (!f && !(f = finder ? finder : choose_format(r, error))) || check_options(r, f, error) != RF_OK ||
        choose_mode(r, f, r->paths[0], error) != RF_OK || rfi_files_fingerprint(&r->data.list, &hash, error) != RF_OK)
        return NULL;
    snprintf(r->data.fingerprint, sizeof r->data.fingerprint, "%s-1-%016" PRIx64, f->name, hash);
    r->fields = option_value(r->options, &common_options[FIELDS]);
    return apply_stages(f->open(r, error), r, f, error);
}

rf_source *rf_source_open_many(const char *const *paths, size_t count, const char *options, rf_error *error)
{
    if (!paths || count == 0) {
        rf_error_set(error, RF_ERR_ARGUMENT, "no path was given");
        return NULL;
    }

    cJSON *parsed = rfi_options_parse(options, error);
    request r = {.paths = paths, .path_count = count, .options = parsed};
    rf_source *source = parsed ? open_request(&r, error) : NULL;

    rfi_dataset_free(&r.data);
    cJSON_Delete(parsed);
    return source;
}

rf_source *rf_source_open(const char *path, const char *options, rf_error *error)
{
    return rf_source_open_many(&path, 1, options, error);
}

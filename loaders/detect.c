/* The table of formats, and how a file's is told: by its signature, then its name, then what it resembles. */
#include <string.h>

#include "base/error.h"
#include "base/pulse.h"
#include "plain_text.h"
#include "request.h"

enum { FILES_IN_PULSE = 256 };

const format *const rfi_formats[] = {&rfi_format_manifest,   &rfi_format_packed,   &rfi_format_npy,
                                     &rfi_format_npz,        &rfi_format_parquet,  &rfi_format_webdataset,
                                     &rfi_format_images,     &rfi_format_megatron, &rfi_format_tokens,
                                     &rfi_format_idx,        &rfi_format_jsonl,    &rfi_format_csv,
                                     &rfi_format_text,       &rfi_format_audio,    &rfi_format_npy_files,
                                     &rfi_format_text_files, &rfi_format_files,    NULL};

const codec *const rfi_codecs[] = {&rfi_codec_zstd, &rfi_codec_gzip, &rfi_codec_xz, &rfi_codec_bzip2, NULL};

/* What people are likely to try that no format reads, so that the refusal can name it. */
static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"PK\3\4", "a zip archive, and no .npz; unpack it with unzip, or if it is a spreadsheet save it as CSV"},
    {"\320\317\21\340\241\261", "an Office document, such as .xls; save it as CSV"},
    {"7z\274\257'", "a 7z archive; unpack it"},
    {"SQLite format 3", "an SQLite database; pipe an export into `ringfeed pack -`"},
    {"\211HDF\r\n", "HDF5; save its arrays as .npy"},
    {"\200\4\225", "a Python pickle, which is never loaded; save its arrays as .npy"},
    {"\200\5\225", "a Python pickle, which is never loaded; save its arrays as .npy"},
    {"Obj\1", "Avro; export the data as Parquet or JSON Lines"},
    {"<!DOCTYPE html", "a web page and not the data; did the download ask for a login?"},
    {"<!doctype html", "a web page and not the data; did the download ask for a login?"},
    {"<?xml ", "XML; if it was downloaded, it may be the server's refusal"},
    {"\4\"M\30", "compressed with lz4; decompress it, or use zstd or gzip"},
    {"\37\213\10", "compressed twice; decompress it once"},
    {"(\265/\375", "compressed twice; decompress it once"},
    {"\3757zXZ", "compressed twice; decompress it once"},
    {"BZh91AY&SY", "compressed twice; decompress it once"},
    {"version https://git-lfs", "a Git LFS pointer and not the data; fetch that with `git lfs pull`"},
};

static name_list format_names(void)
{
    name_list names = {0};

    for (size_t i = 0; rfi_formats[i]; i++)
        rfi_name_list_add(&names, rfi_formats[i]->name);
    return names;
}

const format *rfi_format_called(const char *name, rf_error *error)
{
    for (size_t i = 0; rfi_formats[i]; i++)
        if (strcmp(rfi_formats[i]->name, name) == 0)
            return rfi_formats[i];

    const name_list names = format_names();
    rf_error_set(error, RF_ERR_ARGUMENT, "the option `format` is \"%s\", but the formats are: %s", name, names.text);
    return NULL;
}

static const format *format_by_ending(const char *name)
{
    const size_t length = rfi_name_length_uncompressed(name);

    for (size_t i = 0; rfi_formats[i]; i++)
        for (const char *const *ending = rfi_formats[i]->endings; ending && *ending; ending++)
            if (length >= strlen(*ending) &&
                strncasecmp(name + length - strlen(*ending), *ending, strlen(*ending)) == 0)
                return rfi_formats[i];
    return NULL;
}

bool rfi_format_claims_name(const char *name)
{
    return format_by_ending(name) != NULL;
}

/* JSON's signature is one bracket. Tokens begin with any bytes, a table with a name such as [id], and so may text. */
static bool yields_to_name(const format *recognised, const format *by_name, const unsigned char *head, size_t size)
{
    if (recognised != &rfi_format_jsonl)
        return false;
    if (by_name == &rfi_format_text)
        return !rfi_text_resembles_json(head, size);
    return by_name == &rfi_format_tokens || (by_name == &rfi_format_csv && !memchr(head, '{', min_u64(size, 4)));
}

static const char *stranger_in(const unsigned char *head, size_t size, size_t least_magic_size)
{
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        const size_t length = strlen(strangers[i].magic);
        if (length >= least_magic_size && size >= length && memcmp(head, strangers[i].magic, length) == 0)
            return strangers[i].advice;
    }
    return NULL;
}

static const format *format_by_head(const char *name, const unsigned char *head, size_t size, rf_error *error)
{
    const format *f = format_by_ending(name);

    for (const format *const *each = rfi_formats; *each; each++)
        if ((*each)->recognise && (*each)->recognise(head, size) && !yields_to_name(*each, f, head, size))
            return *each;

    const char *stranger = stranger_in(head, size, f == &rfi_format_tokens ? 4 : 0);
    if (stranger) {
        rf_error_set(error, RF_ERR_UNSUPPORTED, "%s: the file is %s", name, stranger);
        return NULL;
    }
    for (size_t i = 0; !f && rfi_formats[i]; i++)
        if (rfi_formats[i]->resembles && rfi_formats[i]->resembles(head, size))
            f = rfi_formats[i];
    if (!f) {
        const name_list names = format_names();
        rf_error_set(error, RF_ERR_FORMAT,
                     "%s: %sneither its content nor its name tells the format; set the option `format` if it is one "
                     "of: %s",
                     name, size ? "" : "the file is empty, and ", names.text);
    }
    return f;
}

/* Sets the codec, and gives the head of the file, or with `decode` of its content. A plain file is read once for both.
 */
static rf_status sniff(content *c, bool decode, unsigned char *head, size_t *size, rf_error *error)
{
    memset(head, 0, CODEC_MAGIC_SIZE);

    const rf_status status = rfi_content_peek(c, head, FORMAT_HEAD_SIZE, size, error);
    for (size_t i = 0; status == RF_OK && rfi_codecs[i]; i++)
        if (rfi_codecs[i]->recognise(head))
            c->codec = rfi_codecs[i];
    return c->codec && decode ? rfi_content_peek(c, head, FORMAT_HEAD_SIZE, size, error) : status;
}

rf_status rfi_content_find_codec(content *c, rf_error *error)
{
    unsigned char head[FORMAT_HEAD_SIZE];
    size_t size;

    return sniff(c, false, head, &size, error);
}

static rf_status refuse_mixture(const format *a, const char *a_name, const format *b, const char *b_name,
                                rf_error *error)
{
    if (a == &rfi_format_manifest || b == &rfi_format_manifest)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s is a manifest, and stands for its files; name it or them, not both",
                            a == &rfi_format_manifest ? a_name : b_name);
    return rf_error_set(error, RF_ERR_FORMAT, "%s is %s but %s is %s; one source reads files of one format", a_name,
                        a->name, b_name, b->name);
}

/* ---- Text or a table ---- */

static bool may_be_text_or_table(const format *found, const content *c)
{
    return found == &rfi_format_text || (found == &rfi_format_csv && !format_by_ending(c->file->name));
}

bool rfi_format_takes_options(const format *f, const cJSON *options)
{
    const option_tables tables = rfi_format_options(f);

    return rfi_options_check_keys(options, tables.at, tables.count, f->name, NULL) == RF_OK;
}

static rf_status judge_file(const open_request *r, const file *f, bool *is_table, rf_error *error)
{
    const int window_log = (int)option_count(r->options, &rfi_common_options[COMMON_ZSTD_WINDOW_LOG]);
    content c = {.file = f, .limits.zstd_window_log = window_log};
    unsigned char head[FORMAT_HEAD_SIZE];
    size_t size;

    RETURN_ON_ERROR(sniff(&c, true, head, &size, error));

    const bool lenient = !format_by_ending(f->name) && rfi_format_csv.resembles(head, size);
    return rfi_text_is_table(&c, lenient, is_table, error);
}

/* One of many short documents may well look like a table, so the majority decides. */
rf_status rfi_files_are_tables(const open_request *r, size_t first, size_t end, bool *are_tables, rf_error *error)
{
    enum { MOST_JUDGED = 9 };
    const file *files = r->data.list.files;
    size_t judged = 0;
    size_t tables = 0;

    for (size_t i = first; i < end && judged < MOST_JUDGED; i++) {
        bool is_table;

        if (files[i].size == 0)
            continue;
        RETURN_ON_ERROR(judge_file(r, &files[i], &is_table, error));
        tables += is_table;
        judged++;
    }
    *are_tables = 2 * tables > judged;
    return RF_OK;
}

/* An option that only one of the two has decides, such as `separator`. Otherwise the files from `first` on do. */
static const format *text_or_table(const open_request *r, const content *first, rf_error *error)
{
    bool is_table = rfi_format_takes_options(&rfi_format_csv, r->options);

    if (rfi_text_is_wanted_by_file(r->options))
        return &rfi_format_text;
    if (is_table == rfi_format_takes_options(&rfi_format_text, r->options) &&
        rfi_files_are_tables(r, (size_t)(first - r->data.contents), r->data.list.count, &is_table, error) != RF_OK)
        return NULL;
    return is_table ? &rfi_format_csv : &rfi_format_text;
}

/* ---- All the files ---- */

/* `*plain` is the format of the files that may be text or tables, once there has been one. */
static const format *detect_file(const open_request *r, content *c, const format *named, const format **plain,
                                 rf_error *error)
{
    unsigned char head[FORMAT_HEAD_SIZE];
    size_t size;

    if (sniff(c, !named, head, &size, error) != RF_OK)
        return NULL;
    if (named) /* of a manifest, the name is that of its files' format */
        return rfi_format_manifest.recognise(head, size) ? &rfi_format_manifest : named;

    const format *found = format_by_head(c->file->name, head, size, error);
    if (!may_be_text_or_table(found, c))
        return found;
    if (!*plain)
        *plain = text_or_table(r, c, error);
    return *plain;
}

const format *rfi_format_detect(open_request *r, const format *named, rf_error *error)
{
    const dataset *d = &r->data;
    const format *chosen = NULL;
    const format *plain = NULL;
    const char *chosen_by = NULL;

    for (content *c = d->contents; c < d->contents + d->list.count; c++) {
        const size_t index = (size_t)(c - d->contents);

        if (index % FILES_IN_PULSE == FILES_IN_PULSE - 1 && rfi_pulse(error) != RF_OK)
            return NULL;
        dataset_look_ahead(d, index, LOOK_AHEAD_PAGE, 0);
        if (c->file->size == 0 && d->list.size > 0)
            continue; /* an empty shard of an export says nothing against the others */

        const format *found = detect_file(r, c, named, &plain, error);
        if (!found || (chosen && found != chosen && refuse_mixture(chosen, chosen_by, found, c->file->name, error)))
            return NULL;
        chosen = found;
        chosen_by = c->file->name;
    }
    if (chosen == &rfi_format_text && rfi_text_is_wanted_by_file(r->options))
        return &rfi_format_text_files;
    return chosen;
}

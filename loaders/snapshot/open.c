/* Opening a manifest: hands the files that it lists, unread, to the format that it names. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../stores.h"
#include "base/error.h"
#include "io/remote/remote.h"
#include "manifest.h"

static const option options[] = {{.name = "base", .type = OPTION_TEXT, .local = true}, {0}};

static bool recognise(const unsigned char *head, size_t size)
{
    const char *expected = "{\"" MANIFEST_KEY "\"";

    for (size_t i = 0; i < size && *expected; i++) {
        if (head[i] == (unsigned char)*expected)
            expected++;
        else if (!head[i] || !strchr(" \t\r\n", head[i]))
            break;
    }
    return !*expected;
}

static char *join_unless_here(const char *folder, const char *name)
{
    return strcmp(name, ".") == 0 ? strdup(folder) : rfi_name_join(folder, name);
}

/* One that was made on the hub reads its commit, unless it has been put with a copy of the files. */
static bool reads_from_hub(const manifest *m, const char *folder)
{
    if (!m->hub)
        return false;
    if (rfi_name_is_url(folder))
        return rfi_remote_is_same_repository(folder, m->hub);

    char *first = rfi_name_join(folder, manifest_name(m, 0));
    const bool has_copy = first && access(first, F_OK) == 0;
    free(first);
    return !has_copy;
}

/* A manifest that comes from elsewhere does not get to choose what is read, beyond its own folder. */
static rf_status find_folder(const manifest *m, const char *path, const cJSON *given, char **folder, rf_error *error)
{
    const cJSON *base = option_value(given, &options[0]);

    if (rfi_options_check_values(given, options, error) != RF_OK)
        return RF_ERR_ARGUMENT;
    if (!base && rfi_name_is_url(path) && rfi_manifest_climbs(m->base))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the manifest's files lie outside its folder, in %s; name their folder with the option "
                            "`base`",
                            rfi_name_shown(path).text, m->base);

    char *own = base ? NULL : rfi_name_folder(path);
    if (base)
        *folder = strdup(*base->valuestring ? base->valuestring : ".");
    else if (own)
        *folder = join_unless_here(own, m->base);
    free(own);
    if (!base && *folder && reads_from_hub(m, *folder)) {
        free(*folder);
        *folder = strdup(m->hub);
    }
    return *folder ? RF_OK : rfi_error_no_memory(error);
}

rf_status rfi_manifest_list(const manifest *m, const char *path, const cJSON *given, file_list *list, char **folder,
                            rf_error *error)
{
    rf_status status = find_folder(m, path, given, folder, error);

    list->settings = rfi_store_settings(given);
    for (size_t i = 0; status == RF_OK && i < manifest_file_count(m); i++)
        status = rfi_files_add_known(list, *folder, manifest_name(m, i), &manifest_file(m, i)->digest, error);
    return status;
}

/* What the request for the listed files points to. */
typedef struct {
    cJSON *options;
    char *pinned; /* the URL of a manifest on the hub, at the commit that it was read from */
    char *folder;
    char **paths;
    file_part *parts;
    uint64_t *lengths;
} holdings;

/* Returns `into`, or deletes it and returns NULL. */
static cJSON *with_option(cJSON *into, const cJSON *item)
{
    cJSON *copy = cJSON_Duplicate(item, true);

    cJSON_DeleteItemFromObjectCaseSensitive(into, item->string);
    if (cJSON_AddItemToObject(into, item->string, copy))
        return into;
    cJSON_Delete(copy);
    cJSON_Delete(into);
    return NULL;
}

cJSON *rfi_manifest_options(const cJSON *all, const format *f)
{
    const option_tables tables = rfi_format_options(f);
    cJSON *kept = cJSON_CreateObject();

    for (size_t i = 0; i < tables.count; i++)
        for (const option *o = tables.at[i]; kept && o && o->name; o++)
            if (!o->local && o != &rfi_common_options[COMMON_FORMAT] && option_value(all, o))
                kept = with_option(kept, option_value(all, o));
    return kept;
}

/* The caller's options go over the manifest's. */
static cJSON *merge_options(const manifest *m, const cJSON *given)
{
    cJSON *merged = rfi_manifest_options(m->options, m->format);

    for (const cJSON *item = given->child; merged && item; item = item->next)
        if (strcmp(item->string, options[0].name) != 0)
            merged = with_option(merged, item);
    return merged;
}

static bool is_unchanged(const cJSON *now, const cJSON *then, const option *o)
{
    if (strcmp(o->name, "infer_bytes") == 0) /* a bad record counts as a good one does */
        return true;
    return o->local || !option_value(now, o) || cJSON_Compare(option_value(now, o), option_value(then, o), true);
}

static bool are_unchanged(const cJSON *now, const cJSON *then, const option *table)
{
    for (const option *o = table; o && o->name; o++)
        if (!is_unchanged(now, then, o))
            return false;
    return true;
}

static void offer_stage_counts(const open_request *r, const manifest *m)
{
    bool same = m->staged.size && is_unchanged(r->options, m->options, &rfi_common_options[COMMON_FIELDS]) &&
                is_unchanged(r->options, m->options, &rfi_common_options[COMMON_MODE]);

    for (const stage *const *s = m->format->stages; s && *s; s++)
        same = same && are_unchanged(r->options, m->options, (*s)->options);
    r->tally->stage_lengths = same ? (const uint64_t *)m->staged.data : NULL;
    r->tally->stage_part_count = m->staged.size / sizeof(uint64_t);
}

/* Counts hold for the options that they were made with. */
static bool offer_counts(open_request *r, holdings *h, const manifest *m)
{
    const listed_part *parts = (const listed_part *)m->parts.data;
    const size_t part_count = m->parts.size / sizeof *parts;

    if (!are_unchanged(r->options, m->options, m->format->options))
        return true;
    if (!(h->lengths = calloc(manifest_file_count(m) + 1, sizeof *h->lengths)) ||
        (part_count && !(h->parts = calloc(part_count, sizeof *h->parts))))
        return false;
    for (size_t i = 0; i < manifest_file_count(m); i++)
        h->lengths[i] = manifest_file(m, i)->records;
    for (size_t i = 0; i < part_count; i++)
        h->parts[i] = (file_part){.content = parts[i].file == RF_UNKNOWN ? NULL : &r->data.contents[parts[i].file],
                                  .begin = parts[i].begin,
                                  .end = parts[i].end,
                                  .length = parts[i].records};
    r->known_lengths = h->lengths;
    r->known_parts = h->parts;
    r->known_part_count = part_count;
    offer_stage_counts(r, m);
    return true;
}

static bool rebase_paths(open_request *r, holdings *h, const manifest *m)
{
    if (!(h->paths = calloc((size_t)cJSON_GetArraySize(m->paths), sizeof *h->paths)))
        return false;
    r->paths = (const char *const *)h->paths;
    for (const cJSON *path = m->paths->child; path; path = path->next)
        if (!(h->paths[r->path_count++] = join_unless_here(h->folder, path->valuestring)))
            return false;
    return true;
}

static rf_status make_request(open_request *r, holdings *h, const manifest *m, const open_request *outer,
                              rf_error *error)
{
    const char *found = outer->data.list.files[0].name;
    const char *path = rfi_name_is_web(found) ? outer->paths[0] : found; /* only the first has its password */
    const char *named = cJSON_GetStringValue(option_value(outer->options, &rfi_common_options[COMMON_FORMAT]));

    if (named && strcmp(named, m->format->name) != 0 && strcmp(named, rfi_format_manifest.name) != 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s lists %s, but the option `format` is \"%s\"; leave it out",
                            found, m->format->name, named);
    r->options = h->options = merge_options(m, outer->options);
    if (!r->options)
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(rfi_check_common_options(r->options, error));
    RETURN_ON_ERROR(rfi_remote_pinned_url(&outer->data.list.files[0], found, &h->pinned, error));
    if (h->pinned)
        path = h->pinned;
    RETURN_ON_ERROR(rfi_manifest_list(m, path, outer->options, &r->data.list, &h->folder, error));
    RETURN_ON_ERROR(rfi_request_make_contents(r, error));
    for (size_t i = 0; i < manifest_file_count(m); i++)
        r->data.contents[i].codec = manifest_file(m, i)->codec;
    snprintf(r->data.fingerprint, sizeof r->data.fingerprint, "%s", rfi_manifest_fingerprint(m).text);
    r->known_inferences = m->inferred;
    r->tally->origin.snapshot = MANIFEST_VERSION;
    return rebase_paths(r, h, m) && offer_counts(r, h, m) ? RF_OK : rfi_error_no_memory(error);
}

static void release(holdings *h, open_request *r)
{
    for (size_t i = 0; h->paths && i < r->path_count; i++)
        free(h->paths[i]);
    free(h->paths);
    free(h->pinned);
    free(h->folder);
    free(h->parts);
    free(h->lengths);
    cJSON_Delete(h->options);
    rfi_dataset_free(&r->data);
    rfi_bytes_free(&r->passed_over);
}

rf_source *rfi_manifest_open(open_request *outer, rf_error *error)
{
    const file_list *found = &outer->data.list;
    open_request r = {.tally = outer->tally};
    rf_source *source = NULL;
    holdings h = {0};
    manifest m = {0};

    if (found->count > 1)
        rf_error_set(error, RF_ERR_FORMAT, "%s and %s are both manifests; open each by itself, and concatenate them",
                     found->files[0].name, found->files[1].name);
    else if (outer->tally->recording)
        rf_error_set(error, RF_ERR_ARGUMENT, "%s is a manifest already; name the data itself", found->files[0].name);
    else if (rfi_manifest_read(&m, outer->data.contents, error) == RF_OK &&
             make_request(&r, &h, &m, outer, error) == RF_OK)
        source = rfi_request_open(&r, m.format, error);
    release(&h, &r);
    rfi_manifest_free(&m);
    return source;
}

const format rfi_format_manifest = {.name = "manifest", .recognise = recognise};

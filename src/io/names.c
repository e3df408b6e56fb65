#include "io/names.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/number.h"
#include "io/braces.h"
#include "io/data_files.h"
#include "io/folder.h"
#include "io/look_ahead.h"
#include "io/named_files.h"
#include "io/pipe.h"
#include "io/remote/client.h"
#include "io/remote/remote.h"
#include "io/side_files.h"
#include "io/table_log.h"

size_t rfi_name_length_uncompressed(const char *name)
{
    static const char *const endings[] = {".gz", ".zst", ".zstd", ".xz", ".bz2"};
    const char *dot = strrchr(name, '.');

    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcasecmp(dot, endings[i]) == 0)
            return (size_t)(dot - name);
    return strlen(name);
}

rf_status rfi_files_append(file_list *list, file *f, rf_error *error)
{
    if (list->count == list->capacity) {
        const size_t capacity = max_u64(2 * list->capacity, 4);
        file *files = reallocarray(list->files, capacity, sizeof *files);
        if (!files) {
            rfi_file_free(f);
            return rfi_error_no_memory(error);
        }
        list->files = files;
        list->capacity = capacity;
    }
    list->files[list->count++] = *f;
    list->size += f->pipe ? 0 : f->size;
    list->has_pipe |= f->pipe != NULL;
    return RF_OK;
}

static rf_status add_file(file_list *list, const char *name, rf_error *error)
{
    file f;
    const rf_status status = rfi_file_find(&f, name, error);

    return status == RF_OK ? rfi_files_append(list, &f, error) : status;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const file *)a)->name, ((const file *)b)->name);
}

static bool is_folder(const char *name)
{
    struct stat status;

    return strcmp(name, "-") != 0 && stat(name, &status) == 0 && S_ISDIR(status.st_mode);
}

rf_status rfi_files_add_ending(file_list *list, const char *folder, const char *const *endings, rf_error *error)
{
    if (rfi_name_is_url(folder))
        return rfi_remote_add_ending(list, folder, endings, error);

    const size_t first = list->count;
    const rf_status status = is_folder(folder) ? rfi_folder_walk(list, folder, endings, error) : RF_END;

    if (status == RF_OK && list->count > first)
        qsort(list->files + first, list->count - first, sizeof *list->files, compare_files);
    return status;
}

static rf_status add_file_or_folder(file_list *list, const char *name, rf_error *error)
{
    const size_t first = list->count;
    const rf_status status = rfi_files_add_ending(list, name, NULL, error);

    if (status != RF_OK)
        return status == RF_END ? add_file(list, name, error) : status;
    return rfi_choose_in_folder(list, first, name, error);
}

/* A folder that cannot be listed may hold matches, and to go on without them would lose data. */
static int stops_glob(const char *path, int number)
{
    (void)path;
    return number != ENOENT && number != ENOTDIR;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static rf_status add_match(file_list *list, const char *pattern, named_files *found, size_t index, bool takes_all,
                           rf_error *error)
{
    const char *match = found->names[index];

    if (!list->hides)
        RETURN_ON_ERROR(rfi_table_log_check_path(match, rfi_glob_fixed_size(pattern), error));
    if (!takes_all && rfi_match_is_side(pattern, match, strlen(match)))
        return rfi_files_note_passed(list, match, "", error);

    const rf_status status = rfi_named_files_take(found, index, list, error);
    return status == RF_END ? add_file_or_folder(list, match, error) : status;
}

static rf_status add_data_matches(file_list *list, const char *pattern, const glob_t *matches, rf_error *error)
{
    const size_t first = list->count;
    bool takes_all = list->hides || rfi_glob_spells_names(pattern);
    named_files found = {.names = (const char *const *)matches->gl_pathv, .count = matches->gl_pathc};
    rf_status status = RF_OK;

    for (size_t i = 0; takes_all && !list->hides && i < matches->gl_pathc; i++)
        takes_all = rfi_match_is_side(pattern, matches->gl_pathv[i], strlen(matches->gl_pathv[i]));
    for (size_t i = 0; status == RF_OK && i < matches->gl_pathc; i++)
        status = add_match(list, pattern, &found, i, takes_all, error);
    rfi_named_files_free(&found);
    RETURN_ON_ERROR(status);
    return rfi_choose_among_matches(list, first, pattern, error);
}

static rf_status add_matches(file_list *list, const char *pattern, rf_error *error)
{
    glob_t matches = {0};
    const int result = glob(pattern, GLOB_NOSORT, stops_glob, &matches); /* its own sort follows the locale */
    rf_status status;

    if (result == 0) {
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, compare_names);
        status = add_data_matches(list, pattern, &matches, error);
    } else if (result == GLOB_NOMATCH) {
        status = rfi_error_missing(error, "%s: no file has this name or matches it as a glob", pattern);
    } else {
        status = rfi_error_errno(error, RF_ERR_FILE, "%s: cannot list a folder that the glob names", pattern);
    }
    globfree(&matches);
    return status;
}

static bool exists(const char *name)
{
    struct stat status;

    return lstat(name, &status) == 0;
}

static rf_status add_local(file_list *list, const char *name, rf_error *error)
{
    if (strpbrk(name, "*?[") && !exists(name))
        return add_matches(list, name, error);
    return add_file_or_folder(list, name, error);
}

/* URLs that follow one another are asked for together, and so must lie one after another in memory. */
static rf_status add_all(file_list *list, const char *const *names, size_t count, rf_error *error)
{
    named_files found = {.names = names, .count = count};
    rf_status status = RF_OK;

    for (size_t i = 0, urls; status == RF_OK && i < count; i += max_u64(urls, 1)) {
        for (urls = 0; i + urls < count && rfi_name_is_url(names[i + urls]);)
            urls++;
        status = urls ? rfi_remote_add(list, names[i], urls, error) : rfi_named_files_take(&found, i, list, error);
        if (status == RF_END && !urls)
            status = add_local(list, names[i], error);
    }
    rfi_named_files_free(&found);
    return status;
}

/* Each name ends in a NUL. */
static rf_status add_joined(file_list *list, const bytes *joined, rf_error *error)
{
    const char *end = (const char *)joined->data + joined->size;
    bytes names = {0};
    rf_status status = RF_OK;

    for (const char *name = (const char *)joined->data; status == RF_OK && name < end; name += strlen(name) + 1)
        if (!rfi_bytes_append(&names, (const void *)&name, sizeof name))
            status = rfi_error_no_memory(error);
    if (status == RF_OK)
        status = add_all(list, (const char *const *)names.data, names.size / sizeof(char *), error);
    rfi_bytes_free(&names);
    return status;
}

rf_status rfi_files_add(file_list *list, const char *name, rf_error *error)
{
    /* The command is not quoted, since it may hold a secret. */
    if (strncmp(name, "pipe:", 5) == 0 && !exists(name))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "a name that begins with `pipe:` is a command, and none is run; give the URL itself, or "
                            "pipe the command into `-`");
    if (!rfi_braces_in(name) || exists(name))
        return add_all(list, &name, 1, error);

    bytes names = {0};
    rf_status status = rfi_braces_expand(name, &names, error);
    if (status == RF_OK)
        status = add_joined(list, &names, error);
    else
        rfi_error_prefix(error, "%s", rfi_name_shown(name).text);
    rfi_bytes_free(&names);
    return status;
}

/* In a bucket, a name with no dot is more likely a folder's. */
static bool is_likely_object(const char *name)
{
    if (!rfi_name_is_url(name) || rfi_braces_in(name))
        return false;
    return rfi_name_is_web(name) || (!strpbrk(name, "*?[") && strchr(basename(name), '.'));
}

static rf_status add_likely_objects(file_list *list, const char *const *urls, size_t count, rf_error *error)
{
    bytes joined = {0};
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < count; i++)
        if (!rfi_bytes_append(&joined, urls[i], strlen(urls[i]) + 1))
            status = rfi_error_no_memory(error);
    if (status == RF_OK)
        status = rfi_remote_add(list, (const char *)joined.data, count, error);
    rfi_bytes_free(&joined);
    return status;
}

static bool lies_in(const file *f, const char *folder)
{
    const size_t length = strlen(folder);

    return strncmp(f->name, folder, length) == 0 && f->name[length] == '/';
}

/* Some of the names may have turned out to be folders, whose files begin at `at` or later. */
static rf_status check_folders_among(const file_list *list, size_t at, const char *const *urls, size_t count,
                                     files_check *check, rf_error *error)
{
    for (size_t i = 0; i < count && at < list->count; i++) {
        const size_t first = at++;

        if (!lies_in(&list->files[first], urls[i]))
            continue;
        while (at < list->count && lies_in(&list->files[at], urls[i]))
            at++;
        RETURN_ON_ERROR(check(list, first, at, urls[i], error));
    }
    return RF_OK;
}

static rf_status add_checked(file_list *list, const char *name, files_check *check, rf_error *error)
{
    const size_t first = list->count;
    const rf_status status = rfi_files_add(list, name, error);

    if (status == RF_OK || status == RF_ERR_ARGUMENT)
        RETURN_ON_ERROR(check(list, first, list->count, name, error));
    return status;
}

/* Adds the name at `*next`, and with it those after it that can be asked for together. */
static rf_status add_next(file_list *list, named_files *found, size_t *next, files_check *check, rf_error *error)
{
    const char *const *names = found->names + *next;
    const size_t first = list->count;
    size_t objects = 0;

    while (*next + objects < found->count && is_likely_object(names[objects]))
        objects++;
    if (objects > 1) {
        *next += objects;
        RETURN_ON_ERROR(add_likely_objects(list, names, objects, error));
        return check_folders_among(list, first, names, objects, check, error);
    }

    const rf_status status = rfi_named_files_take(found, (*next)++, list, error);
    return status == RF_END ? add_checked(list, *names, check, error) : status;
}

rf_status rfi_files_add_many(file_list *list, const char *const *names, size_t count, files_check *check,
                             rf_error *error)
{
    named_files found = {.names = names, .count = count};
    rf_status status = RF_OK;

    for (size_t next = 0; status == RF_OK && next < count;)
        status = add_next(list, &found, &next, check, error);
    rfi_named_files_free(&found);
    return status;
}

rf_status rfi_files_add_one(file_list *list, const char *name, rf_error *error)
{
    if (rfi_name_is_url(name))
        return rfi_remote_add_one(list, name, error);
    if (strcmp(name, "-") != 0 && !exists(name) && (errno == ENOENT || errno == ENOTDIR))
        return RF_END;
    return add_file(list, name, error);
}

rf_status rfi_files_add_known(file_list *list, const char *folder, const char *name, const file_digest *digest,
                              rf_error *error)
{
    if (!list->working_folder && !(list->working_folder = getcwd(NULL, 0)) && *folder != '/' &&
        !rfi_name_is_url(folder))
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot tell the working folder", folder);

    file f = {.name = rfi_name_join(folder, name),
              .size = digest->size,
              .inode = digest->hash[0],
              .modified = digest->hash[1],
              .expected = rfi_expected_make(&list->digests, digest)};
    if (f.name && f.expected && rfi_name_is_url(f.name)) {
        const rf_status status = rfi_remote_add_known(list, f.name, f.expected, error);

        free(f.name);
        return status;
    }
    if (f.name && f.expected)
        f.path = rfi_name_join(*f.name == '/' ? "" : list->working_folder, f.name);
    if (f.path)
        return rfi_files_append(list, &f, error);
    rfi_file_free(&f);
    return rfi_error_no_memory(error);
}

void rfi_files_opened(const file *files, size_t count)
{
    rfi_look_ahead_end(files, count);
    for (size_t i = 0; i < count; i++) {
        if (files[i].pipe)
            rfi_pipe_opened(files[i].pipe);
        if (files[i].remote)
            rfi_remote_opened(&files[i]);
    }
}

void rfi_files_free(file_list *list)
{
    rfi_look_ahead_end(list->files, list->count);
    for (size_t i = 0; i < list->count; i++)
        rfi_file_free(&list->files[i]);
    rfi_client_free(list->client);
    rfi_expected_digests_free(&list->digests);
    rfi_bytes_free(&list->passed_over);
    free(list->files);
    free(list->working_folder);
    *list = (file_list){0};
}

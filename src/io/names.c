#include "io/names.h"

#include <errno.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/number.h"

size_t rfi_name_length_uncompressed(const char *name)
{
    const char *dot = strrchr(name, '.');

    if (dot && (strcasecmp(dot, ".gz") == 0 || strcasecmp(dot, ".zst") == 0 || strcasecmp(dot, ".zstd") == 0))
        return (size_t)(dot - name);
    return strlen(name);
}

static rf_status add_file(file_list *list, const char *name, rf_error *error)
{
    if (list->count == list->capacity) {
        const size_t capacity = max_u64(2 * list->capacity, 4);
        file *files = reallocarray(list->files, capacity, sizeof *files);
        if (!files)
            return rfi_error_no_memory(error);
        list->files = files;
        list->capacity = capacity;
    }

    const rf_status status = rfi_file_find(&list->files[list->count], name, error);
    if (status == RF_OK)
        list->size += list->files[list->count++].size;
    return status;
}

/* What people and tools leave beside data: .DS_Store, _SUCCESS, README.md. */
static bool is_clutter(const char *name)
{
    return name[0] == '.' || name[0] == '_' || strncmp(name, "README", 6) == 0 || strncmp(name, "LICENSE", 7) == 0;
}

/* The extension that says what a file holds, so ".jsonl" for "a.jsonl.gz". It may be empty. */
static const char *extension_of(const char *path, size_t *length)
{
    const char *name = basename(path);
    const size_t end = rfi_name_length_uncompressed(name);
    const char *dot = memrchr(name, '.', end);

    *length = dot ? (size_t)(name + end - dot) : 0;
    return dot ? dot : name;
}

/* Content alone cannot tell a metadata.json from the records beside it, so a folder holds files of one extension. */
static rf_status check_one_kind(const file *files, size_t count, const char *folder, rf_error *error)
{
    size_t expected_length, length;
    const char *expected = extension_of(files[0].name, &expected_length);

    for (size_t i = 1; i < count; i++) {
        const char *extension = extension_of(files[i].name, &length);
        if (length != expected_length || strncasecmp(extension, expected, length) != 0)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "%s: the folder holds files of several kinds, such as %s and %s; choose among them "
                                "with a glob",
                                folder, files[0].name, files[i].name);
    }
    return RF_OK;
}

static rf_status add_entry(file_list *list, FTS *walk, FTSENT *entry, rf_error *error)
{
    if (entry->fts_level > 0 && is_clutter(entry->fts_name)) {
        fts_set(walk, entry, FTS_SKIP);
        return RF_OK;
    }
    switch (entry->fts_info) {
    case FTS_D:
    case FTS_DP:
        return RF_OK;
    case FTS_DC:
        return rf_error_set(error, RF_ERR_IO, "%s: the link leads back to a folder that holds it", entry->fts_path);
    case FTS_DNR:
    case FTS_ERR:
        errno = entry->fts_errno;
        return rfi_error_errno(error, RF_ERR_IO, "%s", entry->fts_path);
    default:
        return add_file(list, entry->fts_path, error);
    }
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const file *)a)->name, ((const file *)b)->name);
}

static rf_status add_folder(file_list *list, const char *folder, rf_error *error)
{
    char *const roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    const size_t first = list->count;
    rf_status status = RF_OK;

    if (!walk)
        return rfi_error_errno(error, RF_ERR_IO, "%s", folder);
    while (status == RF_OK) {
        errno = 0;
        FTSENT *entry = fts_read(walk);
        if (entry)
            status = add_entry(list, walk, entry, error);
        else
            status = errno ? rfi_error_errno(error, RF_ERR_IO, "%s", folder) : RF_END;
    }
    fts_close(walk);
    if (status != RF_END)
        return status;
    if (list->count == first)
        return rf_error_set(error, RF_ERR_IO, "%s: the folder holds no data files", folder);
    qsort(list->files + first, list->count - first, sizeof *list->files, compare_files);
    return check_one_kind(list->files + first, list->count - first, folder, error);
}

static rf_status add_file_or_folder(file_list *list, const char *name, rf_error *error)
{
    struct stat status;

    if (stat(name, &status) == 0 && S_ISDIR(status.st_mode))
        return add_folder(list, name, error);
    return add_file(list, name, error);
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

static rf_status add_matches(file_list *list, const char *pattern, rf_error *error)
{
    glob_t matches = {0};
    const int result = glob(pattern, GLOB_NOSORT, stops_glob, &matches); /* its own sort follows the locale */
    rf_status status = RF_OK;

    if (result == 0)
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, compare_names);
    else if (result == GLOB_NOMATCH)
        status = rf_error_set(error, RF_ERR_IO, "%s: no file has this name or matches it as a glob", pattern);
    else
        status = rfi_error_errno(error, RF_ERR_IO, "%s: cannot list a folder that the glob names", pattern);
    for (size_t i = 0; status == RF_OK && i < matches.gl_pathc; i++)
        status = add_file_or_folder(list, matches.gl_pathv[i], error);
    globfree(&matches);
    return status;
}

rf_status rfi_files_add(file_list *list, const char *name, rf_error *error)
{
    struct stat status;

    if (strpbrk(name, "*?[") && lstat(name, &status) != 0)
        return add_matches(list, name, error);
    return add_file_or_folder(list, name, error);
}

void rfi_files_free(file_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        rfi_file_free(&list->files[i]);
    free(list->files);
    *list = (file_list){0};
}

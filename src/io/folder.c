#include "io/folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "io/disk.h"

typedef struct {
    file_list *list;
    const char *const *endings;
    rf_error *error;
} walk;

typedef struct level {
    const char *name, *path;
    struct stat status;
    const struct level *parent;
} level;

static bool begins_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

/* What people and tools leave beside data: .DS_Store, _SUCCESS, README.md. But a camera writes _DSC0001.JPG. */
bool rfi_folder_hides(const char *name, const char *const *endings)
{
    if (endings)
        return name[0] == '.' || begins_with(name, "__MACOSX");
    return name[0] == '.' || name[0] == '_' || begins_with(name, "README") || begins_with(name, "LICENSE");
}

bool rfi_name_has_ending(const char *name, const char *const *endings)
{
    const size_t length = strlen(name);

    for (; endings && *endings; endings++)
        if (length >= strlen(*endings) && strcasecmp(name + length - strlen(*endings), *endings) == 0)
            return true;
    return !endings;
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
rf_status rfi_folder_check(const file_list *list, size_t first, const char *folder, rf_error *error)
{
    if (list->count == first)
        return rf_error_set(error, RF_ERR_FILE, "%s: the folder holds no data files", folder);

    const file *files = list->files + first;
    const size_t count = list->count - first;
    size_t expected_length, length;
    const char *expected = extension_of(files[0].name, &expected_length);

    for (size_t i = 1; i < count; i++) {
        const char *extension = extension_of(files[i].name, &length);
        if (length != expected_length || strncasecmp(extension, expected, length) != 0)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "%s: the folder holds files of several kinds, such as %s and %s; choose among them "
                                "with a glob, or take each file as a sample with format=\"files\"",
                                folder, files[0].name, files[i].name);
    }
    return RF_OK;
}

/* "." is kept, unlike in rfi_name_join(), as a glob would keep it. */
static char *join(const char *folder, const char *name)
{
    const size_t length = strlen(folder), size = strlen(name) + 1;
    char *joined = malloc(length + 1 + size);

    if (joined)
        memcpy(mempcpy(mempcpy(joined, folder, length), "/", folder[length - 1] == '/' ? 0 : 1), name, size);
    return joined;
}

static rf_status pass_over(const walk *w, const char *name)
{
    const name_visitor *visitor = &w->list->on_other;

    if (visitor->visit)
        visitor->visit(visitor->context, name);
    return RF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): each level holds a descriptor, and those run out first */
static rf_status walk_folder(const walk *w, const level *here, int parent, const char *name);

/* Takes `f` over. */
static rf_status visit(const walk *w, const level *here, int folder, const char *name, file *f)
{
    const bool wanted = rfi_name_has_ending(name, w->endings);
    level next = {.name = f->name, .path = f->path, .parent = here};

    if (fstatat(folder, name, &next.status, 0) != 0) {
        if (errno != ENOENT)
            return rfi_error_errno(w->error, RF_ERR_FILE, "%s", f->name);
        return wanted ? rfi_error_missing(
                            w->error, "%s: it has gone, or is a link that leads nowhere; mend or remove it", f->name)
                      : pass_over(w, f->name);
    }
    if (S_ISDIR(next.status.st_mode))
        return walk_folder(w, &next, folder, name);
    if (!wanted)
        return pass_over(w, f->name);
    if (!S_ISREG(next.status.st_mode))
        return rf_error_set(w->error, RF_ERR_UNSUPPORTED,
                            "%s: a folder may hold only regular files, not a pipe or a device; name a pipe by itself",
                            f->name);

    file found = rfi_disk_describe(&next.status);
    found.name = f->name;
    found.path = f->path;
    *f = (file){0};
    return rfi_files_append(w->list, &found, w->error);
}

static rf_status walk_entries(const walk *w, const level *here, DIR *listing)
{
    rf_status status = RF_OK;

    for (const struct dirent *entry; status == RF_OK;) {
        errno = 0;
        if (!(entry = readdir(listing)))
            return errno ? rfi_error_errno(w->error, RF_ERR_FILE, "%s", here->name) : RF_OK;
        if (rfi_folder_hides(entry->d_name, w->endings))
            continue;

        file f = {.name = join(here->name, entry->d_name), .path = join(here->path, entry->d_name)};
        if (!f.name || !f.path)
            status = rfi_error_no_memory(w->error);
        else if (entry->d_type == DT_REG && !rfi_name_has_ending(entry->d_name, w->endings))
            status = pass_over(w, f.name);
        else
            status = visit(w, here, dirfd(listing), entry->d_name, &f);
        rfi_file_free(&f);
    }
    return status;
}

static rf_status walk_folder(const walk *w, const level *here, int parent, const char *name)
{
    for (const level *above = here->parent; above; above = above->parent)
        if (above->status.st_dev == here->status.st_dev && above->status.st_ino == here->status.st_ino)
            return rf_error_set(w->error, RF_ERR_FILE, "%s: the link leads back to a folder that holds it", here->name);

    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        descriptor_close(&fd);
        return rfi_error_errno(w->error, RF_ERR_FILE, "%s", here->name);
    }

    const rf_status status = walk_entries(w, here, listing);
    closedir(listing);
    return status;
}
/* NOLINTEND(misc-no-recursion) */

rf_status rfi_folder_walk(file_list *list, const char *folder, const char *const *endings, rf_error *error)
{
    char *path = realpath(folder, NULL);
    level top = {.name = folder, .path = path};
    const rf_status status = path && stat(path, &top.status) == 0
                                 ? walk_folder(&(walk){list, endings, error}, &top, AT_FDCWD, path)
                                 : rfi_error_errno(error, RF_ERR_FILE, "%s", folder);

    free(path);
    return status;
}

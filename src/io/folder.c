/*
 * A folder is walked a level at a time, so that many folders can be listed at once, and many files asked for their
 * size.
 */
#include "io/folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "io/identity.h"
#include "io/overlap.h"
#include "io/side_files.h"
#include "io/table_log.h"

enum { FOLDERS_AT_ONCE = 512, ENTRIES_AT_ONCE = 4096 };

#define NO_PARENT SIZE_MAX

/* A name in a folder, and then what stat() has said of it. */
typedef struct {
    file file;
    size_t parent; /* among the folders */
    dev_t device;
    mode_t mode;
    int failure; /* an errno */
} entry;

/* What a folder holds: for each name its d_type, and then the name with its NUL. */
typedef struct {
    bytes names;
    int failure;
} folder_listing;

typedef struct {
    file_list *list;
    const char *const *endings;
    rf_error *error;

    int top;         /* the folder that was named */
    size_t top_size; /* of its path, with a slash */

    bytes folders; /* of entries, in the order in which they were found */
    size_t listed; /* those before this one have been */
    folder_listing listings[FOLDERS_AT_ONCE];

    bytes entries; /* that wait for stat() */
} walk;

/* Where endings choose the files, a name such as README or _logs may be that of a class. */
bool rfi_folder_hides(const file_list *list, const char *name, const char *const *endings)
{
    if (endings)
        return name[0] == '.' || strncmp(name, "__MACOSX", strlen("__MACOSX")) == 0;
    return list->hides ? list->hides(name) : rfi_name_is_side(name);
}

bool rfi_name_has_ending(const char *name, const char *const *endings)
{
    const size_t length = strlen(name);

    for (; endings && *endings; endings++)
        if (length >= strlen(*endings) && strcasecmp(name + length - strlen(*endings), *endings) == 0)
            return true;
    return !endings;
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

rf_status rfi_folder_note_other(file_list *list, const char *name, rf_error *error)
{
    if (list->on_other.visit)
        list->on_other.visit(list->on_other.context, name);
    return rfi_files_note_passed(list, name, "", error);
}

static entry *entry_at(const bytes *entries, size_t index)
{
    return (entry *)entries->data + index;
}

static size_t entry_count(const bytes *entries)
{
    return entries->size / sizeof(entry);
}

static void clear_entries(bytes *entries)
{
    for (size_t i = 0; i < entry_count(entries); i++)
        rfi_file_free(&entry_at(entries, i)->file);
    entries->size = 0;
}

/* On success, `e` no longer owns its names. */
static rf_status move_entry(bytes *to, entry *e, rf_error *error)
{
    if (!rfi_bytes_append(to, e, sizeof *e))
        return rfi_error_no_memory(error);
    e->file = (file){0};
    return RF_OK;
}

static const char *below_top(const walk *w, const entry *e)
{
    return e->parent == NO_PARENT ? "." : e->file.path + w->top_size;
}

static rf_status refuse_entry(const walk *w, const entry *e, int failure)
{
    errno = failure;
    return rfi_error_errno(w->error, RF_ERR_FILE, "%s", e->file.name);
}

/* ---- Entries ---- */

static void describe(const walk *w, entry *e)
{
    struct stat status;

    if (fstatat(w->top, below_top(w, e), &status, 0) != 0) {
        e->failure = errno;
        return;
    }

    file found = rfi_disk_describe(&status);
    found.name = e->file.name;
    found.path = e->file.path;
    e->file = found;
    e->device = status.st_dev;
    e->mode = status.st_mode;
}

static void describe_waiting(void *context, size_t index)
{
    const walk *w = context;

    describe(w, entry_at(&w->entries, index));
}

static rf_status add_folder(walk *w, entry *e)
{
    for (size_t at = e->parent; at != NO_PARENT; at = entry_at(&w->folders, at)->parent) {
        const entry *above = entry_at(&w->folders, at);

        if (above->device == e->device && above->file.inode == e->file.inode)
            return rf_error_set(w->error, RF_ERR_FILE, "%s: the link leads back to a folder that holds it",
                                e->file.name);
    }
    return move_entry(&w->folders, e, w->error);
}

static rf_status take_described(walk *w, entry *e)
{
    const char *name = e->file.name;

    if (e->failure && e->failure != ENOENT)
        return refuse_entry(w, e, e->failure);
    if (S_ISDIR(e->mode))
        return add_folder(w, e);
    if (!rfi_name_has_ending(basename(name), w->endings))
        return rfi_folder_note_other(w->list, name, w->error);
    if (e->failure)
        return rfi_error_missing(w->error, "%s: it has gone, or is a link that leads nowhere; mend or remove it", name);
    if (!S_ISREG(e->mode))
        return rf_error_set(w->error, RF_ERR_UNSUPPORTED,
                            "%s: a folder may hold only regular files, not a pipe or a device; name a pipe by itself",
                            name);

    file found = e->file;
    e->file = (file){0};
    return rfi_files_append(w->list, &found, w->error);
}

static rf_status take_waiting(walk *w)
{
    const size_t count = entry_count(&w->entries);

    RETURN_ON_ERROR(rfi_overlap(count, describe_waiting, w, w->error));
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(take_described(w, entry_at(&w->entries, i)));
    clear_entries(&w->entries);
    return rfi_pulse(w->error);
}

static rf_status take_name(walk *w, entry *e, const char *name, unsigned char type)
{
    const entry *folder = entry_at(&w->folders, e->parent);
    const char *whole = e->file.name;

    /* A log is told by a name and that of its folder. But a log that the user names may be read. */
    const char *shown = folder->parent == NO_PARENT ? whole : folder->file.name;
    if (!w->list->hides)
        RETURN_ON_ERROR(rfi_table_log_check_path(whole, (size_t)(basename(shown) - shown), w->error));
    if (rfi_folder_hides(w->list, name, w->endings))
        return rfi_files_note_passed(w->list, whole, type == DT_DIR ? "/" : "", w->error);
    if (type == DT_REG && !rfi_name_has_ending(name, w->endings))
        return rfi_folder_note_other(w->list, whole, w->error);
    RETURN_ON_ERROR(move_entry(&w->entries, e, w->error));
    return entry_count(&w->entries) < ENTRIES_AT_ONCE ? RF_OK : take_waiting(w);
}

/* ---- Folders ---- */

/* 0, or an errno. */
static int read_names(DIR *folder, bytes *names)
{
    for (;;) {
        errno = 0;

        const struct dirent *found = readdir(folder);
        if (!found)
            return errno;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
            continue;
        if (!rfi_bytes_append(names, &found->d_type, 1) ||
            !rfi_bytes_append(names, found->d_name, strlen(found->d_name) + 1))
            return ENOMEM;
    }
}

static void list_folder(void *context, size_t index)
{
    walk *w = context;
    folder_listing *listing = &w->listings[index];
    int fd = openat(w->top, below_top(w, entry_at(&w->folders, w->listed + index)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    listing->failure = folder ? read_names(folder, &listing->names) : errno;
    if (folder)
        closedir(folder);
    else
        descriptor_close(&fd);
}

static rf_status take_listing(walk *w, size_t index)
{
    const folder_listing *listing = &w->listings[index];
    const size_t parent = w->listed + index;

    if (listing->failure == EMFILE) /* the other threads may have had the last descriptors */
        list_folder(w, index);
    if (listing->failure)
        return refuse_entry(w, entry_at(&w->folders, parent), listing->failure);
    for (size_t at = 0; at < listing->names.size;) {
        const file *folder = &entry_at(&w->folders, parent)->file;
        const unsigned char type = listing->names.data[at];
        const char *name = (const char *)listing->names.data + at + 1;
        entry e = {.file = {.name = join(folder->name, name), .path = join(folder->path, name)}, .parent = parent};
        const rf_status status =
            e.file.name && e.file.path ? take_name(w, &e, name, type) : rfi_error_no_memory(w->error);

        rfi_file_free(&e.file);
        RETURN_ON_ERROR(status);
        at += strlen(name) + 2;
    }
    return RF_OK;
}

static rf_status walk_next_folders(walk *w)
{
    const size_t count = min_u64(entry_count(&w->folders) - w->listed, FOLDERS_AT_ONCE);
    rf_status status = rfi_overlap(count, list_folder, w, w->error);

    for (size_t i = 0; i < count; i++) {
        if (status == RF_OK)
            status = take_listing(w, i);
        rfi_bytes_free(&w->listings[i].names);
    }
    w->listed += count;
    RETURN_ON_ERROR(status);
    return take_waiting(w);
}

static rf_status walk_from(walk *w, entry *top)
{
    const char *path = top->file.path;

    w->top = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (w->top < 0)
        return refuse_entry(w, top, errno);
    w->top_size = strlen(path) + (strcmp(path, "/") != 0);
    describe(w, top);
    if (top->failure)
        return refuse_entry(w, top, top->failure);
    RETURN_ON_ERROR(add_folder(w, top));
    while (w->listed < entry_count(&w->folders))
        RETURN_ON_ERROR(walk_next_folders(w));
    return RF_OK;
}

rf_status rfi_folder_walk(file_list *list, const char *folder, const char *const *endings, rf_error *error)
{
    walk w = {.list = list, .endings = endings, .error = error, .top = -1};
    entry top = {.file.name = strdup(folder), .parent = NO_PARENT};

    top.file.path = top.file.name ? realpath(folder, NULL) : NULL;

    const rf_status status = top.file.path ? walk_from(&w, &top) : rfi_error_errno(error, RF_ERR_FILE, "%s", folder);
    rfi_file_free(&top.file);
    descriptor_close(&w.top);
    clear_entries(&w.entries);
    clear_entries(&w.folders);
    rfi_bytes_free(&w.entries);
    rfi_bytes_free(&w.folders);
    return status;
}

#include "io/named_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"
#include "io/folder.h"
#include "io/identity.h"
#include "io/overlap.h"
#include "io/pipe.h"

enum { NAMES_AT_ONCE = 2048 };

/* Only a link gets its path here. */
static void find_one(void *context, size_t index)
{
    const named_files *n = context;
    const char *name = n->names[n->first + index];
    struct stat status;

    if (rfi_name_is_url(name) || rfi_pipe_descriptor_named(name) >= 0 || lstat(name, &status) != 0)
        return;

    const bool is_link = S_ISLNK(status.st_mode);
    if ((is_link && stat(name, &status) != 0) || !S_ISREG(status.st_mode))
        return;

    file f = rfi_disk_describe(&status);
    f.path = is_link ? realpath(name, NULL) : NULL;
    f.name = f.path || !is_link ? strdup(name) : NULL;
    n->found[index] = f;
}

static void drop_found(named_files *n)
{
    for (size_t i = 0; i < n->end - n->first; i++)
        rfi_file_free(&n->found[i]);
}

static rf_status find_from(named_files *n, size_t first, rf_error *error)
{
    if (!n->found)
        n->found = calloc(min_u64(n->count, NAMES_AT_ONCE), sizeof *n->found);
    if (!n->found)
        return rfi_error_no_memory(error);
    drop_found(n);
    n->first = first;
    n->end = min_u64(first + NAMES_AT_ONCE, n->count);
    RETURN_ON_ERROR(rfi_overlap(n->end - n->first, find_one, n, error));
    return rfi_pulse(error);
}

/* realpath() makes a system call for each name on the way, so the files of one folder share those. */
static char *path_of(named_files *n, const char *name)
{
    const char *last = basename(name);
    const size_t size = (size_t)(last - name);
    char *path;

    if (!n->folder || strlen(n->folder) != size || strncmp(n->folder, name, size) != 0) {
        free(n->folder);
        free(n->real_folder);
        n->folder = strndup(name, size);
        n->real_folder = n->folder ? realpath(size ? n->folder : ".", NULL) : NULL;
    }
    if (!n->real_folder || asprintf(&path, "%s%s%s", n->real_folder, n->real_folder[1] ? "/" : "", last) < 0)
        return NULL;
    return path;
}

rf_status rfi_named_files_take(named_files *n, size_t index, file_list *list, rf_error *error)
{
    if (n->count < 2)
        return RF_END;
    if (index >= n->end)
        RETURN_ON_ERROR(find_from(n, index, error));

    file *found = &n->found[index - n->first];
    if (found->name && !found->path)
        found->path = path_of(n, found->name);
    if (!found->name || !found->path)
        return RF_END;

    file taken = *found;
    *found = (file){0};
    return rfi_files_append(list, &taken, error);
}

void rfi_named_files_free(named_files *n)
{
    drop_found(n);
    free(n->found);
    free(n->folder);
    free(n->real_folder);
}

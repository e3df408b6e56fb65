/* Finds the regular files among many names, some hundreds at a time, with the waits overlapped. */
#ifndef RF_IO_NAMED_FILES_H
#define RF_IO_NAMED_FILES_H

#include "io/names.h"

/* Set the first two, and the rest to zero. */
typedef struct {
    const char *const *names;
    size_t count;

    file *found; /* for the names from `first` up to `end`. One with no name is no regular file, or has been taken */
    size_t first, end;
    char *folder, *real_folder; /* of the last name, and its path with no links */
} named_files;

/*
 * Appends the file of one name, as rfi_file_find() would find it. Returns RF_END for anything but a regular file, and
 * for any fault, which is then the caller's to look into. `index` may only rise.
 */
rf_status rfi_named_files_take(named_files *n, size_t index, file_list *list, rf_error *error);

void rfi_named_files_free(named_files *n);

#endif

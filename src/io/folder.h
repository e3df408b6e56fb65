/* Which files of a folder are data, on disk or in a bucket, and the walk of one on disk. */
#ifndef RF_IO_FOLDER_H
#define RF_IO_FOLDER_H

#include "io/names.h"

/* Takes `f` over, and frees it on failure. */
rf_status rfi_files_append(file_list *list, file *f, rf_error *error);

/* Whether to leave out a file or a folder, by the start of its own name. `endings` is NULL for any data. */
bool rfi_folder_hides(const char *name, const char *const *endings);

bool rfi_name_has_ending(const char *name, const char *const *endings);

/* Checks that the files from `first` on, which are the folder's, are at least one and all of one kind. */
rf_status rfi_folder_check(const file_list *list, size_t first, const char *folder, rf_error *error);

/* Appends the files of a folder on disk, in no order. */
rf_status rfi_folder_walk(file_list *list, const char *folder, const char *const *endings, rf_error *error);

#endif

/* From what the user names to a list of files, in an order that is the same on every machine. */
#ifndef RF_IO_NAMES_H
#define RF_IO_NAMES_H

#include "io/file.h"

/* All zero is empty. */
typedef struct {
    file *files;
    size_t count, capacity;
    uint64_t size; /* of them all */
} file_list;

/* Appends the file, the files of the folder or the matches of the glob: at least one. */
rf_status rfi_files_add(file_list *list, const char *name, rf_error *error);
void rfi_files_free(file_list *list);

/* The length of `name` without the ".gz" or ".zst" that it may end in. */
size_t rfi_name_length_uncompressed(const char *name);

#endif

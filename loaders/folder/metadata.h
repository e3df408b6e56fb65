/* The tables that lie among a folder's files and describe them, each row the file that its `file_name` names. */
#ifndef RF_LOADERS_FOLDER_METADATA_H
#define RF_LOADERS_FOLDER_METADATA_H

#include "../format.h"
#include "batch/table.h"

#define FILE_NAME_COLUMN "file_name"
#define NO_ROW SIZE_MAX

typedef struct {
    const char *name; /* the file's own */
    size_t row;       /* or NO_ROW */
} file_row;

/* It is read whole when the source opens, and must not move. All zero is none. */
typedef struct {
    schema columns;
    scratch rows;
    file_row *files; /* sorted by name, and NULL unless there is something to join */
    size_t file_count;
    bool has_all_files; /* each has a row */
    rf_error warning;   /* only its message is used, in which each sentence ends in "; " */
} metadata_table;

/* Reads the dataset's sidecars, with the option `metadata` or NULL. Free the table whatever the result. */
rf_status rfi_metadata_read(metadata_table *m, const dataset *d, const open_request *r, const cJSON *given,
                            rf_error *error);
void rfi_metadata_free(metadata_table *m);

/* SIZE_MAX if there is none. */
size_t rfi_metadata_column(const metadata_table *m, const char *name);

/* The row of one of the dataset's files, or NO_ROW. The name need not end in a NUL. */
size_t rfi_metadata_row(const metadata_table *m, const char *name, size_t size);

#endif

/* One of the library's files, as a table_reader takes it. */
#ifndef RF_LOADERS_ARROW_FILE_ACCESS_H
#define RF_LOADERS_ARROW_FILE_ACCESS_H

#include "base/table_reader.h"
#include "ipc_projection.h"

typedef struct {
    table_file lent;
    handle handle;
    read_ahead ahead;
    mapping mapping;            /* of Arrow IPC on a disk */
    ipc_projection *projection; /* of Arrow IPC behind a URL */
    rf_error failure;           /* of a read, of which the table reader knows only that it failed */
} file_access;

static inline bool file_is_mapped(const file *f, bool is_ipc)
{
    return is_ipc && !f->remote;
}

/* `sparse` is as in a handle. An object is always read so, since all that is needed of it is asked for ahead. */
rf_status rfi_file_access_open(const file *f, bool is_ipc, bool sparse, file_access **access, rf_error *error);
void rfi_file_access_close(file_access *access); /* accepts NULL */

/* Gets ready for the reader's next stream, or with no choice for its footer. Any earlier stream must be released. */
rf_status rfi_file_access_choose(file_access *access, const ipc_index *index, const chunk_choice *choice,
                                 rf_error *error);

/* Gives the failure of a read or a change to the file, if there was one: it is the cause of whatever else seems wrong.
 */
rf_status rfi_file_access_check(const file_access *access, rf_error *error);

/* Takes what a call of the table reader returned, and puts the true cause, or else the file's name, in its message. */
rf_status rfi_file_access_explain(const file_access *access, rf_status status, rf_error *error);

#endif

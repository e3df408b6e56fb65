/*
 * Some record batches of a file of Arrow IPC, as a stream that has only the chosen columns. Arrow's readers take a
 * stream only from its start and each batch whole, so this is how they come to read no more than is wanted.
 */
#ifndef RF_LOADERS_ARROW_IPC_PROJECTION_H
#define RF_LOADERS_ARROW_IPC_PROJECTION_H

#include "ipc_index.h"
#include "read_ahead.h"

typedef struct ipc_projection ipc_projection;

/*
 * It begins with the batch that holds the choice's first row. With no choice it is just the whole schema. It copies
 * what it needs of the index, and reads through `h` and `ahead`. Its messages name the file.
 */
rf_status rfi_ipc_projection_open(const ipc_index *index, const chunk_choice *choice, handle *h, read_ahead *ahead,
                                  ipc_projection **opened, rf_error *error);

/* Reads the next `size` bytes of the stream. */
rf_status rfi_ipc_projection_read(ipc_projection *p, void *data, size_t size, rf_error *error);

void rfi_ipc_projection_close(ipc_projection *p); /* accepts NULL */

#endif

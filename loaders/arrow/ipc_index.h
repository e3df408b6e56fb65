/*
 * What the headers of a file of Arrow IPC say: where its messages are, and its batches' rows and nulls. Arrow tells
 * these only by reading and decompressing each batch.
 */
#ifndef RF_LOADERS_ARROW_IPC_INDEX_H
#define RF_LOADERS_ARROW_IPC_INDEX_H

#include "chunk_map.h"
#include "io/range_list.h"
#include "ipc_message.h"

typedef struct {
    ipc_message place;
    uint64_t id;
    size_t batches_before;
    bool is_delta;
} ipc_dictionary;

/* All zero is empty. */
typedef struct {
    bool is_stream, is_compressed;
    ipc_schema schema;

    /* Only for a file that is not mapped. */
    bytes schema_message; /* its FlatBuffer */
    bytes batches;        /* an ipc_message each */
    bytes dictionaries;
} ipc_index;

uint64_t rfi_ipc_index_memory(const ipc_index *index);
void rfi_ipc_index_free(ipc_index *index);

/* The caller sets the first five. The rest start as zeros. */
typedef struct {
    handle *handle;
    bool is_mapped; /* so the places of its messages and columns are not needed */
    ipc_index *index;
    chunk_map *map; /* a batch's header is the leaf that is always read */
    bytes *marks;   /* LEAF_ flags for each leaf of the schema, depth first */

    int phase;
    bytes held; /* of the file, from `held_at` on */
    uint64_t held_at;
    uint64_t header_size; /* of the last message, with what comes before it */
    uint64_t next;        /* in a stream the place of a message, and in a file its number among `blocks` */
    bytes blocks;         /* a chunk for the header of each message of a file */
    size_t dictionary_count, hinted;
    uint64_t batch_size, size_change; /* running means over a stream's record batches */
    range_list ranges;
} ipc_scan;

/*
 * Reads one more header, or returns RF_END. Behind a URL it then asks for what the next step reads, so that several
 * scans that take turns wait together. Its messages name the file.
 */
rf_status rfi_ipc_scan_step(ipc_scan *scan, rf_error *error);
void rfi_ipc_scan_free(ipc_scan *scan);

#endif

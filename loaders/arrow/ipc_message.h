/* The metadata of Arrow IPC, as Message.fbs, Schema.fbs and File.fbs in Arrow's format/ declare it. */
#ifndef RF_LOADERS_ARROW_IPC_MESSAGE_H
#define RF_LOADERS_ARROW_IPC_MESSAGE_H

#include <ringfeed.h>

#include "base/bytes.h"
#include "flatbuffer.h"

enum { MESSAGE_VERSION, MESSAGE_TYPE, MESSAGE_HEADER, MESSAGE_BODY_SIZE };
enum { IS_SCHEMA = 1, IS_DICTIONARY, IS_BATCH };
enum { BATCH_ROWS, BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION, BATCH_VIEW_COUNTS };
enum { DICTIONARY_ID, DICTIONARY_DATA, DICTIONARY_IS_DELTA };
enum { SCHEMA_FIELDS = 1 };

/* A node is a length and a count of nulls, and a buffer an offset in the body and a length. */
enum { NODE_SIZE = 16, BUFFER_SIZE = 16, VIEW_COUNT_SIZE = 8 };

/* Where a message's FlatBuffer, its body and its end are in the file. */
typedef struct {
    uint64_t header, body, end;
} ipc_message;

/* How many of each item of a record batch belong to a column. */
typedef struct {
    uint64_t nodes, buffers;
    uint64_t views;       /* each has a count of further buffers */
    uint64_t old_buffers; /* those that it has too before version 5 of the format */
} ipc_column;

typedef struct {
    uint64_t id;
    size_t column;
} ipc_dictionary_use;

/* A field of the schema, at any depth. A record batch has a node for each, depth first. */
typedef struct {
    size_t first_leaf, end_leaf;
} ipc_node;

/* All zero is empty. */
typedef struct {
    bytes columns, nodes, dictionary_uses;
    size_t leaf_count;
} ipc_schema;

/* `table` is the place of a Schema. What is amiss marks `b` as damaged. Free it whatever the result. */
rf_status rfi_ipc_schema_read(ipc_schema *schema, flatbuffer *b, uint64_t table, rf_error *error);
void rfi_ipc_schema_free(ipc_schema *schema);

/* Goes through the items of a record batch, a column at a time. */
typedef struct {
    flatbuffer *message;
    bool is_old;
    flat_vector nodes, buffers, view_counts; /* what is left of them */
} ipc_items;

ipc_items rfi_ipc_items_of(flatbuffer *message);

/* Takes the next column's off the front. If there are too few, the message is marked as damaged. */
ipc_items rfi_ipc_items_take(ipc_items *left, const ipc_column *column);

#endif

/* Which nodes and buffers of a record batch belong to which column. */
#include "ipc_message.h"

#include "base/error.h"
#include "base/number.h"

enum { FIELD_TYPE_NUMBER = 2, FIELD_TYPE, FIELD_DICTIONARY, FIELD_CHILDREN };
enum { ENCODING_ID, UNION_MODE = 0 };
enum { VERSION_5 = 4, MAX_DEPTH = 256 };

/* The numbers in the union Type of those that have other buffers than a bitmap and values. */
enum {
    TYPE_NULL = 1,
    TYPE_BINARY = 4,
    TYPE_TEXT = 5,
    TYPE_STRUCT = 13,
    TYPE_UNION = 14,
    TYPE_FIXED_LIST = 16,
    TYPE_LARGE_BINARY = 19,
    TYPE_LARGE_TEXT = 20,
    TYPE_RUN_ENDS = 22,
    TYPE_BINARY_VIEW = 23,
    TYPE_TEXT_VIEW = 24,
    TYPE_LIST_VIEW = 25,
    TYPE_LARGE_LIST_VIEW = 26
};

typedef struct {
    ipc_schema *schema;
    flatbuffer *b;
    ipc_column column; /* the one at hand */
    uint64_t fields;   /* so far. Damaged tables may share their children, and so stand for any number */
    bool out_of_memory;
} schema_walk;

static uint64_t count_buffers(flatbuffer *b, uint64_t field, uint64_t type)
{
    switch (type) {
    case TYPE_NULL:
    case TYPE_RUN_ENDS:
        return 0;
    case TYPE_STRUCT:
    case TYPE_FIXED_LIST:
        return 1;
    case TYPE_UNION: /* a dense one has offsets */
        return 1 + (flat_number(b, flat_table(b, field, FIELD_TYPE), UNION_MODE, 2) != 0);
    case TYPE_BINARY:
    case TYPE_TEXT:
    case TYPE_LARGE_BINARY:
    case TYPE_LARGE_TEXT:
    case TYPE_LIST_VIEW:
    case TYPE_LARGE_LIST_VIEW:
        return 3;
    default:
        return 2;
    }
}

static void count_items(schema_walk *w, uint64_t field, bool is_encoded)
{
    const uint64_t type = is_encoded ? 0 : flat_number(w->b, field, FIELD_TYPE_NUMBER, 1);

    w->column.nodes++;
    w->column.buffers += count_buffers(w->b, field, type);
    w->column.views += type == TYPE_BINARY_VIEW || type == TYPE_TEXT_VIEW;
    w->column.old_buffers += type == TYPE_UNION || type == TYPE_RUN_ENDS;
}

/* What lies within a dictionary's values is not `in_batch`. */
// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH
static void add_field(schema_walk *w, uint64_t field, bool in_batch, int depth)
{
    ipc_schema *schema = w->schema;
    const uint64_t encoding = flat_table(w->b, field, FIELD_DICTIONARY);
    const flat_vector children = flat_items(w->b, field, FIELD_CHILDREN, 4);
    const size_t node_at = schema->nodes.size;
    ipc_node node = {.first_leaf = schema->leaf_count};

    w->b->damaged |= depth > MAX_DEPTH || ++w->fields > w->b->size;
    if (encoding) {
        const ipc_dictionary_use use = {flat_number(w->b, encoding, ENCODING_ID, 8),
                                        schema->columns.size / sizeof(ipc_column)};

        w->out_of_memory |= !rfi_bytes_append(&schema->dictionary_uses, &use, sizeof use);
    }
    if (in_batch) {
        count_items(w, field, encoding != 0);
        schema->leaf_count += encoding || children.count == 0;
        w->out_of_memory |= !rfi_bytes_append(&schema->nodes, &node, sizeof node);
    }
    for (uint64_t i = 0; i < children.count && !w->b->damaged; i++)
        add_field(w, flat_follow(w->b, children.first + 4 * i), in_batch && !encoding, depth + 1);
    node.end_leaf = schema->leaf_count;
    if (in_batch && !w->out_of_memory)
        memcpy(schema->nodes.data + node_at, &node, sizeof node);
}

rf_status rfi_ipc_schema_read(ipc_schema *schema, flatbuffer *b, uint64_t table, rf_error *error)
{
    const flat_vector fields = flat_items(b, table, SCHEMA_FIELDS, 4);
    schema_walk w = {.schema = schema, .b = b};

    b->damaged |= table == 0;
    for (uint64_t i = 0; i < fields.count && !b->damaged; i++) {
        w.column = (ipc_column){0};
        add_field(&w, flat_follow(b, fields.first + 4 * i), true, 0);
        w.out_of_memory |= !rfi_bytes_append(&schema->columns, &w.column, sizeof w.column);
    }
    return w.out_of_memory ? rfi_error_no_memory(error) : RF_OK;
}

void rfi_ipc_schema_free(ipc_schema *schema)
{
    rfi_bytes_free(&schema->columns);
    rfi_bytes_free(&schema->nodes);
    rfi_bytes_free(&schema->dictionary_uses);
}

ipc_items rfi_ipc_items_of(flatbuffer *message)
{
    const uint64_t root = flat_follow(message, 0), batch = flat_table(message, root, MESSAGE_HEADER);

    return (ipc_items){.message = message,
                       .is_old = flat_number(message, root, MESSAGE_VERSION, 2) < VERSION_5,
                       .nodes = flat_items(message, batch, BATCH_NODES, NODE_SIZE),
                       .buffers = flat_items(message, batch, BATCH_BUFFERS, BUFFER_SIZE),
                       .view_counts = flat_items(message, batch, BATCH_VIEW_COUNTS, VIEW_COUNT_SIZE)};
}

static flat_vector take(flatbuffer *message, flat_vector *left, uint64_t count, size_t item_size)
{
    const flat_vector taken = {left->first, min_u64(count, left->count)};

    message->damaged |= count > left->count;
    left->first += taken.count * item_size;
    left->count -= taken.count;
    return taken;
}

ipc_items rfi_ipc_items_take(ipc_items *left, const ipc_column *column)
{
    flatbuffer *message = left->message;
    ipc_items own = {.message = message};
    uint64_t buffers = column->buffers + (left->is_old ? column->old_buffers : 0);

    own.nodes = take(message, &left->nodes, column->nodes, NODE_SIZE);
    own.view_counts = take(message, &left->view_counts, column->views, VIEW_COUNT_SIZE);
    for (uint64_t i = 0; i < own.view_counts.count; i++)
        buffers += min_u64(flat_load(message, own.view_counts.first + i * VIEW_COUNT_SIZE, 8), UINT32_MAX);
    own.buffers = take(message, &left->buffers, buffers, BUFFER_SIZE);
    return own;
}

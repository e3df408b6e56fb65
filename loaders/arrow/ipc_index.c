/* Going through the headers of Arrow IPC: by the footer's list in a file, and from one to the next in a stream. */
#include "ipc_index.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/number.h"
#include "base/table_reader.h"
#include "read_ahead.h"

enum { AT_START, AT_FOOTER, AT_MESSAGES };

/* A file ends with its footer, the footer's size, and ARROW1. */
enum { MAGIC_SIZE = 6, TRAILER_SIZE = 10 };
enum { FOOTER_VERSION, FOOTER_SCHEMA, FOOTER_DICTIONARIES, FOOTER_BATCHES };
enum { BLOCK_BYTES = 24, BLOCK_HEADER_SIZE_AT = 8 };

/* A message begins with a marker of -1 and the size of its header. Before Arrow 0.15 there was no marker. */
enum { PREFIX_SIZE = 8 };

enum { MOST_HEADERS_AHEAD = 256, MOST_GUESSES = 32 };

/* A guess at where a header lies may fetch this fraction of a batch. */
enum { BATCH_FOR_GUESS = 16 };

/* A read of so much costs a disk no more than a smaller one, and may hold many headers. */
#define LEAST_DISK_READ (2 * KIB)
#define MAX_HEADER_BYTES (1024 * MIB)

static const file *file_of(const ipc_scan *scan)
{
    return scan->handle->file;
}

static rf_status refuse_cut(const ipc_scan *scan, uint64_t at, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the Arrow IPC message at byte %" PRIu64
                        " goes past the end of the file; was it cut short?",
                        file_of(scan)->name, at);
}

static rf_status refuse_damage(const ipc_scan *scan, uint64_t at, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the Arrow IPC metadata at byte %" PRIu64 " is damaged; write or copy the file again",
                        file_of(scan)->name, at);
}

/* `*view` is good until the next call. */
static rf_status load(ipc_scan *scan, uint64_t at, uint64_t size, flatbuffer *view, rf_error *error)
{
    const file *f = file_of(scan);

    if (at > f->size || size > f->size - at)
        return refuse_cut(scan, at, error);
    if (size > MAX_HEADER_BYTES)
        return refuse_damage(scan, at, error);
    if (at < scan->held_at || at + size > scan->held_at + scan->held.size) {
        const uint64_t usual = f->remote ? scan->header_size : max_u64(scan->header_size, LEAST_DISK_READ);
        const uint64_t taken = clamp_u64(usual, size, f->size - at);

        scan->held.size = 0;
        if (!rfi_bytes_reserve(&scan->held, taken))
            return rfi_error_no_memory(error);
        RETURN_ON_ERROR(rfi_handle_read(scan->handle, at, scan->held.data, taken, error));
        scan->held.size = taken;
        scan->held_at = at;
    }
    *view = (flatbuffer){.data = scan->held.data + (at - scan->held_at), .size = size};
    return RF_OK;
}

static rf_status append(bytes *to, const void *data, size_t size, rf_error *error)
{
    return rfi_bytes_append(to, data, size) ? RF_OK : rfi_error_no_memory(error);
}

/* ---- What a header says ---- */

static size_t column_count(const ipc_index *index)
{
    return index->schema.columns.size / sizeof(ipc_column);
}

static rf_status take_schema(ipc_scan *scan, flatbuffer *b, uint64_t table, rf_error *error)
{
    RETURN_ON_ERROR(rfi_ipc_schema_read(&scan->index->schema, b, table, error));
    for (size_t i = 0; i < scan->index->schema.leaf_count; i++)
        RETURN_ON_ERROR(append(scan->marks, "", 1, error));
    for (size_t leaf = 1; leaf <= column_count(scan->index) + 1; leaf++)
        RETURN_ON_ERROR(append(&scan->map->first_leaves, &leaf, sizeof leaf, error));
    scan->map->leaf_count = column_count(scan->index) + 1;
    return RF_OK;
}

/* A null struct or list counts for all that lies within it, as it does in Parquet's statistics. */
static void mark_nulls(const ipc_scan *scan, const ipc_items *items)
{
    const bytes *nodes = &scan->index->schema.nodes;

    for (size_t i = 0; i < min_u64(items->nodes.count, nodes->size / sizeof(ipc_node)); i++) {
        const ipc_node *node = (const ipc_node *)nodes->data + i;

        if (flat_load(items->message, items->nodes.first + i * NODE_SIZE + 8, 8) != 0)
            memset(scan->marks->data + node->first_leaf, LEAF_HAS_NULLS, node->end_leaf - node->first_leaf);
    }
}

static chunk span_of(const ipc_items *own, const ipc_message *place)
{
    const uint64_t body_size = place->end - place->body;
    chunk span = {place->end, place->body};

    for (uint64_t i = 0; i < own->buffers.count; i++) {
        const uint64_t at = own->buffers.first + i * BUFFER_SIZE;
        const uint64_t offset = flat_load(own->message, at, 8), size = flat_load(own->message, at + 8, 8);

        if (size == 0 || offset > body_size || size > body_size - offset)
            continue;
        span.begin = min_u64(span.begin, place->body + offset);
        span.end = max_u64(span.end, place->body + offset + size);
    }
    return span;
}

static rf_status add_chunks(ipc_scan *scan, ipc_items left, const ipc_message *place, rf_error *error)
{
    const ipc_column *columns = (const ipc_column *)scan->index->schema.columns.data;
    const chunk header = {place->header, place->body};

    RETURN_ON_ERROR(append(&scan->index->batches, place, sizeof *place, error));
    RETURN_ON_ERROR(append(&scan->map->chunks, &header, sizeof header, error));
    for (size_t i = 0; i < column_count(scan->index) && !left.message->damaged; i++) {
        const ipc_items own = rfi_ipc_items_take(&left, &columns[i]);
        const chunk span = span_of(&own, place);

        RETURN_ON_ERROR(append(&scan->map->chunks, &span, sizeof span, error));
    }
    return RF_OK;
}

static rf_status add_batch(ipc_scan *scan, flatbuffer *b, uint64_t batch, const ipc_message *place, rf_error *error)
{
    const uint64_t first = chunk_map_first_row(scan->map, chunk_map_groups(scan->map));
    const uint64_t rows = flat_number(b, batch, BATCH_ROWS, 8), end = first + rows;
    const ipc_items items = rfi_ipc_items_of(b);

    if (rows > INT64_MAX - first)
        return rf_error_set(error, RF_ERR_FORMAT, "%s: its record batches have impossible numbers of rows",
                            file_of(scan)->name);
    scan->index->is_compressed |= flat_find(b, batch, BATCH_COMPRESSION) != 0;
    mark_nulls(scan, &items);
    RETURN_ON_ERROR(append(&scan->map->group_ends, &end, sizeof end, error));
    return scan->is_mapped ? RF_OK : add_chunks(scan, items, place, error);
}

static rf_status add_dictionary(ipc_scan *scan, flatbuffer *b, uint64_t table, const ipc_message *place,
                                rf_error *error)
{
    const ipc_dictionary dictionary = {.place = *place,
                                       .id = flat_number(b, table, DICTIONARY_ID, 8),
                                       .batches_before = chunk_map_groups(scan->map),
                                       .is_delta = flat_number(b, table, DICTIONARY_IS_DELTA, 1) != 0};

    return scan->is_mapped ? RF_OK : append(&scan->index->dictionaries, &dictionary, sizeof dictionary, error);
}

static rf_status add_stream_schema(ipc_scan *scan, flatbuffer *b, uint64_t table, rf_error *error)
{
    if (!scan->is_mapped)
        RETURN_ON_ERROR(append(&scan->index->schema_message, b->data, b->size, error));
    return take_schema(scan, b, table, error);
}

/* Finds the message at `at`. Returns RF_END for the marker of a stream's end. */
static rf_status load_message(ipc_scan *scan, uint64_t at, ipc_message *place, flatbuffer *b, rf_error *error)
{
    RETURN_ON_ERROR(load(scan, at, 4, b, error));
    place->header = at + 4;
    if (flat_load(b, 0, 4) == UINT32_MAX) {
        RETURN_ON_ERROR(load(scan, at + 4, 4, b, error));
        place->header = at + PREFIX_SIZE;
    }

    const uint64_t header_size = flat_load(b, 0, 4);
    if (header_size == 0)
        return RF_END;
    RETURN_ON_ERROR(load(scan, place->header, header_size, b, error));
    place->body = place->header + header_size;

    const uint64_t body_size = flat_number(b, flat_follow(b, 0), MESSAGE_BODY_SIZE, 8);
    if (body_size > file_of(scan)->size - place->body)
        return refuse_cut(scan, at, error);
    place->end = place->body + body_size;
    return RF_OK;
}

static rf_status read_message(ipc_scan *scan, uint64_t at, ipc_message *place, uint64_t *type, rf_error *error)
{
    flatbuffer b = {0};

    RETURN_ON_ERROR(load_message(scan, at, place, &b, error));

    const uint64_t root = flat_follow(&b, 0), table = flat_table(&b, root, MESSAGE_HEADER);
    const bool wants_schema = scan->index->is_stream && at == 0;
    *type = flat_number(&b, root, MESSAGE_TYPE, 1);
    if (wants_schema && *type == IS_SCHEMA)
        RETURN_ON_ERROR(add_stream_schema(scan, &b, table, error));
    else if (!wants_schema && *type == IS_DICTIONARY)
        RETURN_ON_ERROR(add_dictionary(scan, &b, table, place, error));
    else if (!wants_schema && *type == IS_BATCH)
        RETURN_ON_ERROR(add_batch(scan, &b, table, place, error));
    else
        b.damaged = true;
    if (!wants_schema)
        scan->header_size = place->body - at;
    return b.damaged || table == 0 ? refuse_damage(scan, at, error) : RF_OK;
}

/* ---- A stream ---- */

static void note_batch_size(ipc_scan *scan, uint64_t size)
{
    const uint64_t mean = scan->batch_size ? scan->batch_size : size;
    const uint64_t change = max_u64(size, mean) - min_u64(size, mean);

    scan->batch_size = (3 * mean + size) / 4;
    scan->size_change = (3 * scan->size_change + change) / 4;
}

/* Only a header tells where the next one is, but batches tend to be of one size, so later ones can be guessed. */
static void hint_stream(ipc_scan *scan)
{
    const file *f = file_of(scan);
    const uint64_t size = max_u64(scan->header_size, PREFIX_SIZE), budget = rfi_read_ahead_budget(f) / 4;
    const uint64_t guesses = min_u64(chunk_map_groups(scan->map), MOST_GUESSES);
    uint64_t total = 0;

    rfi_range_list_add(&scan->ranges, f, scan->next, scan->next + size);
    for (uint64_t i = 1; i < guesses && total < budget; i++) {
        const uint64_t middle = scan->next + i * scan->batch_size, doubt = scan->size_change * (i + 3) / 2;

        if (2 * doubt > scan->batch_size / BATCH_FOR_GUESS)
            break;
        rfi_range_list_add(&scan->ranges, f, middle - doubt, middle + doubt + size);
        total += 2 * doubt + size;
    }
    rfi_range_list_prefetch(&scan->ranges);
}

static rf_status step_in_stream(ipc_scan *scan, rf_error *error)
{
    ipc_message place = {0};
    uint64_t type = 0;

    if (scan->next == file_of(scan)->size)
        return RF_END;

    const rf_status status = read_message(scan, scan->next, &place, &type, error);
    if (status == RF_END && scan->next == 0)
        return refuse_damage(scan, 0, error);
    RETURN_ON_ERROR(status);
    if (type == IS_BATCH)
        note_batch_size(scan, place.end - scan->next);
    scan->next = place.end;
    if (file_of(scan)->remote)
        hint_stream(scan);
    return RF_OK;
}

/* ---- A file ---- */

static size_t block_count(const ipc_scan *scan)
{
    return scan->blocks.size / sizeof(chunk);
}

static void hint_blocks(ipc_scan *scan)
{
    const file *f = file_of(scan);
    const uint64_t ahead = clamp_u64(rfi_read_ahead_budget(f) / (16 * KIB), 2, MOST_HEADERS_AHEAD);

    if (scan->hinted > scan->next + ahead / 2)
        return;
    for (; scan->hinted < min_u64(scan->next + ahead, block_count(scan)); scan->hinted++) {
        const chunk *header = (const chunk *)scan->blocks.data + scan->hinted;

        rfi_range_list_add(&scan->ranges, f, header->begin, header->end);
    }
    rfi_range_list_prefetch(&scan->ranges);
}

static rf_status list_blocks(ipc_scan *scan, flatbuffer *footer, unsigned member, rf_error *error)
{
    const flat_vector blocks = flat_items(footer, flat_follow(footer, 0), member, BLOCK_BYTES);

    for (uint64_t i = 0; i < blocks.count; i++) {
        const uint64_t at = blocks.first + i * BLOCK_BYTES, begin = flat_load(footer, at, 8);
        const chunk header = {begin, begin + flat_load(footer, at + BLOCK_HEADER_SIZE_AT, 4)};

        RETURN_ON_ERROR(append(&scan->blocks, &header, sizeof header, error));
    }
    return RF_OK;
}

/* A file's schema is the one in its footer. This puts a Message before the footer, which points to that. */
static rf_status wrap_schema(bytes *message, flatbuffer *footer, rf_error *error)
{
    enum { TABLE_AT = 16, HEADER_AT = 20, VERSION_AT = 24, TYPE_AT = 26, SIZE = 32 };
    /* The root's place, then the sizes of the list of offsets and of the table, that list, and the way back to it. */
    unsigned char front[SIZE] = {TABLE_AT,
                                 0,
                                 0,
                                 0,
                                 10,
                                 0,
                                 12,
                                 0,
                                 VERSION_AT - TABLE_AT,
                                 0,
                                 TYPE_AT - TABLE_AT,
                                 0,
                                 HEADER_AT - TABLE_AT,
                                 0,
                                 0,
                                 0,
                                 TABLE_AT - 4};
    flatbuffer b = {.data = front, .size = SIZE};
    const uint64_t root = flat_follow(footer, 0);

    flat_store(&b, HEADER_AT, 4, SIZE - HEADER_AT + flat_table(footer, root, FOOTER_SCHEMA));
    flat_store(&b, VERSION_AT, 2, flat_number(footer, root, FOOTER_VERSION, 2));
    flat_store(&b, TYPE_AT, 1, IS_SCHEMA);
    RETURN_ON_ERROR(append(message, front, SIZE, error));
    return append(message, footer->data, footer->size, error);
}

static rf_status read_footer(ipc_scan *scan, rf_error *error)
{
    const uint64_t at = scan->next;
    flatbuffer footer = {0};

    RETURN_ON_ERROR(load(scan, at, file_of(scan)->size - TRAILER_SIZE - at, &footer, error));
    RETURN_ON_ERROR(take_schema(scan, &footer, flat_table(&footer, flat_follow(&footer, 0), FOOTER_SCHEMA), error));
    RETURN_ON_ERROR(list_blocks(scan, &footer, FOOTER_DICTIONARIES, error));
    scan->dictionary_count = block_count(scan);
    RETURN_ON_ERROR(list_blocks(scan, &footer, FOOTER_BATCHES, error));
    if (!scan->is_mapped)
        RETURN_ON_ERROR(wrap_schema(&scan->index->schema_message, &footer, error));
    if (footer.damaged)
        return refuse_damage(scan, at, error);
    scan->phase = AT_MESSAGES;
    scan->next = 0;
    hint_blocks(scan);
    return RF_OK;
}

static rf_status find_footer(ipc_scan *scan, rf_error *error)
{
    const file *f = file_of(scan);
    flatbuffer trailer = {0};

    if (f->size >= MAGIC_SIZE + TRAILER_SIZE)
        RETURN_ON_ERROR(load(scan, f->size - TRAILER_SIZE, TRAILER_SIZE, &trailer, error));

    const uint64_t size = flat_load(&trailer, 0, 4);
    if (!trailer.data || memcmp(trailer.data + 4, "ARROW1", MAGIC_SIZE) != 0 || size > f->size - TRAILER_SIZE)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the file does not end in an Arrow IPC footer; was the download cut short?", f->name);
    scan->phase = AT_FOOTER;
    scan->next = f->size - TRAILER_SIZE - size;
    if (f->remote)
        rfi_read_ahead_range(f, scan->next, scan->next + min_u64(size, rfi_read_ahead_budget(f)));
    return RF_OK;
}

static rf_status step_in_file(ipc_scan *scan, rf_error *error)
{
    ipc_message place = {0};
    uint64_t type = 0;

    if (scan->next == block_count(scan))
        return RF_END;

    const uint64_t at = ((const chunk *)scan->blocks.data)[scan->next].begin;
    const rf_status status = read_message(scan, at, &place, &type, error);
    if (status < 0)
        return status;
    if (type != (scan->next < scan->dictionary_count ? IS_DICTIONARY : IS_BATCH))
        return refuse_damage(scan, at, error);
    scan->next++;
    hint_blocks(scan);
    return RF_OK;
}

/* ---- Either ---- */

static bool begins_with(const flatbuffer *head, const char *magic)
{
    return head->data && memcmp(head->data, magic, strlen(magic)) == 0;
}

static rf_status start(ipc_scan *scan, rf_error *error)
{
    flatbuffer head = {0};

    RETURN_ON_ERROR(load(scan, 0, MAGIC_SIZE, &head, error));
    if (begins_with(&head, "FEA1"))
        return rf_error_set(error, RF_ERR_FORMAT, "%s: it is version 1 of Feather; write it again with pyarrow.feather",
                            file_of(scan)->name);
    if (begins_with(&head, "ARROW1"))
        return find_footer(scan, error);
    scan->index->is_stream = true;
    scan->phase = AT_MESSAGES;
    return step_in_stream(scan, error);
}

rf_status rfi_ipc_scan_step(ipc_scan *scan, rf_error *error)
{
    if (scan->phase == AT_START)
        return start(scan, error);
    if (scan->phase == AT_FOOTER)
        return read_footer(scan, error);
    return scan->index->is_stream ? step_in_stream(scan, error) : step_in_file(scan, error);
}

void rfi_ipc_scan_free(ipc_scan *scan)
{
    rfi_bytes_free(&scan->held);
    rfi_bytes_free(&scan->blocks);
    rfi_range_list_free(&scan->ranges);
}

uint64_t rfi_ipc_index_memory(const ipc_index *index)
{
    const ipc_schema *schema = &index->schema;

    return schema->columns.capacity + schema->nodes.capacity + schema->dictionary_uses.capacity +
           index->schema_message.capacity + index->batches.capacity + index->dictionaries.capacity;
}

void rfi_ipc_index_free(ipc_index *index)
{
    rfi_ipc_schema_free(&index->schema);
    rfi_bytes_free(&index->schema_message);
    rfi_bytes_free(&index->batches);
    rfi_bytes_free(&index->dictionaries);
}

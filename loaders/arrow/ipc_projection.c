/* Rewriting the headers of Arrow IPC to list only the chosen columns, and gathering those columns' buffers. */
#include "ipc_projection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"

enum { PREFIX_SIZE = 8, ALIGNMENT = 8 };

typedef struct {
    ipc_column items;
    bool is_chosen;
} column;

struct ipc_projection {
    handle *handle;
    read_ahead *ahead;
    bytes columns;
    bytes messages; /* those of the file that follow the schema */
    size_t next_message;

    /* The message at hand: its header, and then the ranges of the file that make its body, each padded with zeros. */
    bytes header, pieces;
    size_t next_piece;
    uint64_t given; /* of the header, or of the next piece once the header is done */
    bool in_body;
};

static size_t column_count(const ipc_projection *p)
{
    return p->columns.size / sizeof(column);
}

static column *column_at(const ipc_projection *p, size_t index)
{
    return (column *)p->columns.data + index;
}

/* Begins a message, and gives the room for a header of that size. With 0 it is the marker of the end. */
static rf_status begin_message(ipc_projection *p, uint64_t size, flatbuffer *header, rf_error *error)
{
    const uint64_t padded = align_up(size, ALIGNMENT);

    if (!rfi_bytes_reserve(&p->header, PREFIX_SIZE + padded))
        return rfi_error_no_memory(error);
    p->header.size = PREFIX_SIZE + padded;
    memset(p->header.data, 0, p->header.size);

    flatbuffer prefix = {.data = p->header.data, .size = PREFIX_SIZE};
    flat_store(&prefix, 0, 4, UINT32_MAX);
    flat_store(&prefix, 4, 4, padded);
    *header = (flatbuffer){.data = p->header.data + PREFIX_SIZE, .size = size};
    p->pieces.size = 0;
    p->next_piece = 0;
    p->given = 0;
    p->in_body = false;
    return RF_OK;
}

static void set_count(flatbuffer *b, flat_vector v)
{
    if (v.first)
        flat_store(b, v.first - 4, 4, v.count);
}

/* ---- Opening ---- */

static void keep_chosen_fields(const ipc_projection *p, flatbuffer *b)
{
    const flat_vector all = flat_items(b, flat_table(b, flat_follow(b, 0), MESSAGE_HEADER), SCHEMA_FIELDS, 4);
    flat_vector kept = {.first = all.first};

    for (size_t i = 0; i < min_u64(all.count, column_count(p)); i++) {
        const uint64_t to = kept.first + 4 * kept.count;

        if (!column_at(p, i)->is_chosen)
            continue;
        flat_store(b, to, 4, flat_follow(b, all.first + 4 * i) - to);
        kept.count++;
    }
    set_count(b, kept);
}

static bool list_columns(ipc_projection *p, const ipc_schema *schema, const chunk_choice *choice)
{
    for (size_t i = 0; i < schema->columns.size / sizeof(ipc_column); i++) {
        const column c = {.items = ((const ipc_column *)schema->columns.data)[i]};

        if (!rfi_bytes_append(&p->columns, &c, sizeof c))
            return false;
    }
    for (size_t i = 0; i < choice->column_count && choice->columns[i] < column_count(p); i++)
        column_at(p, choice->columns[i])->is_chosen = true;
    return true;
}

/* A dictionary of a chosen column, and the number of the first message of it that is needed. */
typedef struct {
    uint64_t id;
    size_t first;
} wanted_dictionary;

static wanted_dictionary *find_wanted(const bytes *wanted, uint64_t id)
{
    if (!wanted->data)
        return NULL;
    return bsearch(&id, wanted->data, wanted->size / sizeof(wanted_dictionary), sizeof(wanted_dictionary), compare_u64);
}

/* A stream may replace a dictionary, and what has been replaced before the first batch is not needed. */
static bool list_wanted(const ipc_projection *p, const ipc_index *index, size_t first_batch, bytes *wanted)
{
    const ipc_dictionary_use *uses = (const ipc_dictionary_use *)index->schema.dictionary_uses.data;
    const ipc_dictionary *dictionaries = (const ipc_dictionary *)index->dictionaries.data;

    for (size_t i = 0; i < index->schema.dictionary_uses.size / sizeof *uses; i++) {
        const wanted_dictionary one = {.id = uses[i].id};

        if (column_at(p, uses[i].column)->is_chosen && !rfi_bytes_append(wanted, &one, sizeof one))
            return false;
    }
    if (!wanted->data)
        return true;
    qsort(wanted->data, wanted->size / sizeof(wanted_dictionary), sizeof(wanted_dictionary), compare_u64);
    for (size_t i = 0; index->is_stream && i < index->dictionaries.size / sizeof *dictionaries; i++) {
        wanted_dictionary *one = find_wanted(wanted, dictionaries[i].id);

        if (one && !dictionaries[i].is_delta && dictionaries[i].batches_before <= first_batch)
            one->first = i;
    }
    return true;
}

static bool list_messages(ipc_projection *p, const ipc_index *index, const chunk_choice *choice)
{
    const ipc_dictionary *dictionaries = (const ipc_dictionary *)index->dictionaries.data;
    const size_t dictionary_count = index->dictionaries.size / sizeof *dictionaries;
    const size_t first = chunk_map_group_of(choice->map, choice->begin);
    const size_t last = chunk_map_group_of(choice->map, choice->end - 1);
    bytes wanted = {0};
    bool good = list_wanted(p, index, first, &wanted);

    for (size_t batch = first, next = 0; good && batch <= last; batch++) {
        for (; good && next < dictionary_count && dictionaries[next].batches_before <= batch; next++) {
            const wanted_dictionary *one = find_wanted(&wanted, dictionaries[next].id);

            if (one && next >= one->first)
                good = rfi_bytes_append(&p->messages, &dictionaries[next].place, sizeof(ipc_message));
        }
        good = good &&
               rfi_bytes_append(&p->messages, (const ipc_message *)index->batches.data + batch, sizeof(ipc_message));
    }
    rfi_bytes_free(&wanted);
    return good;
}

static rf_status set_up(ipc_projection *p, const ipc_index *index, const chunk_choice *choice, rf_error *error)
{
    flatbuffer schema = {0};

    RETURN_ON_ERROR(begin_message(p, index->schema_message.size, &schema, error));
    memcpy(p->header.data + PREFIX_SIZE, index->schema_message.data, schema.size);
    if (!choice)
        return RF_OK;
    if (!list_columns(p, &index->schema, choice) || !list_messages(p, index, choice))
        return rfi_error_no_memory(error);
    keep_chosen_fields(p, &schema);
    return RF_OK;
}

rf_status rfi_ipc_projection_open(const ipc_index *index, const chunk_choice *choice, handle *h, read_ahead *ahead,
                                  ipc_projection **opened, rf_error *error)
{
    ipc_projection *p = calloc(1, sizeof *p);

    if (!p)
        return rfi_error_no_memory(error);
    p->handle = h;
    p->ahead = ahead;

    const rf_status status = set_up(p, index, choice, error);
    if (status == RF_OK)
        *opened = p;
    else
        rfi_ipc_projection_close(p);
    return status;
}

void rfi_ipc_projection_close(ipc_projection *p)
{
    if (!p)
        return;
    rfi_bytes_free(&p->columns);
    rfi_bytes_free(&p->messages);
    rfi_bytes_free(&p->header);
    rfi_bytes_free(&p->pieces);
    free(p);
}

/* ---- A record batch ---- */

/* Moves items to the end of those that are kept, which lie before them. */
static void keep(flatbuffer *b, flat_vector *kept, flat_vector items, size_t item_size)
{
    memmove(b->data + kept->first + kept->count * item_size, b->data + items.first, items.count * item_size);
    kept->count += items.count;
}

/* Returns the buffers that are left. */
static flat_vector keep_chosen_items(const ipc_projection *p, flatbuffer *b)
{
    ipc_items left = rfi_ipc_items_of(b), kept = left;

    kept.nodes.count = kept.buffers.count = kept.view_counts.count = 0;
    for (size_t i = 0; i < column_count(p); i++) {
        const ipc_items own = rfi_ipc_items_take(&left, &column_at(p, i)->items);

        if (!column_at(p, i)->is_chosen)
            continue;
        keep(b, &kept.nodes, own.nodes, NODE_SIZE);
        keep(b, &kept.buffers, own.buffers, BUFFER_SIZE);
        keep(b, &kept.view_counts, own.view_counts, VIEW_COUNT_SIZE);
    }

    /* With items to spare, a type has been miscounted, and the later columns have taken the wrong ones. */
    b->damaged |= left.nodes.count > 0 || left.buffers.count > 0;
    set_count(b, kept.nodes);
    set_count(b, kept.buffers);
    set_count(b, kept.view_counts);
    return kept.buffers;
}

static rf_status project_batch(ipc_projection *p, flatbuffer *b, const ipc_message *place, rf_error *error)
{
    const flat_vector buffers = keep_chosen_items(p, b);
    const uint64_t old_size = place->end - place->body;
    uint64_t new_size = 0, taken = 0;

    for (uint64_t i = 0; i < buffers.count && !b->damaged; i++) {
        const uint64_t at = buffers.first + i * BUFFER_SIZE;
        const uint64_t offset = flat_load(b, at, 8), size = flat_load(b, at + 8, 8);
        const chunk piece = {place->body + offset, place->body + offset + size};

        flat_store(b, at, 8, new_size);
        if (size == 0)
            continue;
        b->damaged |= offset > old_size || size > old_size - max_u64(offset, taken);
        taken += size;
        new_size += align_up(size, ALIGNMENT);
        if (!rfi_bytes_append(&p->pieces, &piece, sizeof piece))
            return rfi_error_no_memory(error);
    }

    const uint64_t size_at = flat_find(b, flat_follow(b, 0), MESSAGE_BODY_SIZE);
    if (size_at)
        flat_store(b, size_at, 8, new_size);
    return RF_OK;
}

/* ---- Reading ---- */

static rf_status pass_whole(ipc_projection *p, flatbuffer *b, const ipc_message *place, rf_error *error)
{
    const chunk body = {place->body, place->end};
    const uint64_t size_at = flat_find(b, flat_follow(b, 0), MESSAGE_BODY_SIZE);

    if (!size_at || body.begin == body.end)
        return RF_OK;
    flat_store(b, size_at, 8, align_up(body.end - body.begin, ALIGNMENT));
    return rfi_bytes_append(&p->pieces, &body, sizeof body) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status next_message(ipc_projection *p, rf_error *error)
{
    flatbuffer b = {0};

    if (p->next_message == p->messages.size / sizeof(ipc_message))
        return begin_message(p, 0, &b, error);

    const ipc_message *place = (const ipc_message *)p->messages.data + p->next_message++;
    RETURN_ON_ERROR(begin_message(p, place->body - place->header, &b, error));
    RETURN_ON_ERROR(rfi_read_ahead_read(p->ahead, p->handle, place->header, b.data, b.size, error));
    if (flat_number(&b, flat_follow(&b, 0), MESSAGE_TYPE, 1) == IS_BATCH)
        RETURN_ON_ERROR(project_batch(p, &b, place, error));
    else
        RETURN_ON_ERROR(pass_whole(p, &b, place, error));
    if (b.damaged)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the Arrow IPC metadata at byte %" PRIu64 " does not fit its schema and its data; "
                            "write or copy the file again",
                            p->handle->file->name, place->header);
    return RF_OK;
}

static size_t give_header(ipc_projection *p, unsigned char *data, size_t size)
{
    const size_t some = min_u64(size, p->header.size - p->given);

    memcpy(data, p->header.data + p->given, some);
    p->given += some;
    if (p->given == p->header.size) {
        p->given = 0;
        p->in_body = true;
    }
    return some;
}

/* Gives some of a piece or of its padding, and sets `*size` to how much. */
static rf_status give_piece(ipc_projection *p, unsigned char *data, size_t *size, rf_error *error)
{
    const chunk *piece = (const chunk *)p->pieces.data + p->next_piece;
    const uint64_t stored = piece->end - piece->begin, padded = align_up(stored, ALIGNMENT);

    if (p->given < stored) {
        *size = min_u64(*size, stored - p->given);
        RETURN_ON_ERROR(rfi_read_ahead_read(p->ahead, p->handle, piece->begin + p->given, data, *size, error));
    } else {
        *size = min_u64(*size, padded - p->given);
        memset(data, 0, *size);
    }
    p->given += *size;
    if (p->given == padded) {
        p->given = 0;
        p->next_piece++;
    }
    return RF_OK;
}

rf_status rfi_ipc_projection_read(ipc_projection *p, void *data, size_t size, rf_error *error)
{
    for (size_t done = 0, some; done < size; done += some) {
        unsigned char *to = (unsigned char *)data + done;

        some = size - done;
        if (p->in_body && p->next_piece == p->pieces.size / sizeof(chunk))
            RETURN_ON_ERROR(next_message(p, error));
        if (p->in_body)
            RETURN_ON_ERROR(give_piece(p, to, &some, error));
        else
            some = give_header(p, to, some);
    }
    return RF_OK;
}

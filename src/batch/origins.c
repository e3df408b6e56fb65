/* Keeps the lists of origins in a table, and passes them from one sample to another. */
#include "batch/origins.h"

#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/sample.h"

enum { MOST_TOKENS = (1 << 30) - 1 };

static size_t starts_size(size_t capacity)
{
    return align_up((capacity + 1) * sizeof(uint32_t), sizeof(uint64_t));
}

/* Has room for `count` origins, and keeps the first `keep` bytes of the block. */
static rf_status reserve(table *t, size_t count, size_t keep, rf_error *error)
{
    const size_t head = starts_size(t->capacity);

    if (count > UINT32_MAX) {
        rf_error_set(error, RF_ERR_MEMORY, "one table cannot hold the origins of 2^32 records");
        return RF_ERR_MEMORY;
    }

    const span block = t->store->reserve(t->store, BLOCK_ORIGINS, head + count * sizeof(record_origin), keep, error);
    if (!block.data)
        return RF_ERR_MEMORY;
    t->origins.starts = (uint32_t *)block.data;
    t->origins.at = (record_origin *)(block.data + head);
    t->origins.room = (block.size - head) / sizeof(record_origin);
    return RF_OK;
}

rf_status rfi_origins_begin(table *t, rf_error *error)
{
    RETURN_ON_ERROR(reserve(t, t->capacity, 0, error));
    t->origins.starts[0] = 0;
    t->origins.filled = 0;
    return RF_OK;
}

rf_status rfi_origins_view(table *t, rf_error *error)
{
    t->origins.filled = t->rows;
    return t->rows ? reserve(t, 0, 0, error) : RF_OK;
}

const record_origin *rfi_origins_in_store(store *s, size_t capacity, size_t first, size_t end, size_t *count)
{
    table t = {.store = s, .capacity = capacity};

    *count = 0;
    if (first == end || reserve(&t, 0, 0, NULL) != RF_OK)
        return NULL;
    *count = t.origins.starts[end] - t.origins.starts[first];
    return t.origins.at + t.origins.starts[first];
}

void rfi_origins_settle(table *t, size_t rows)
{
    origin_column *c = &t->origins;

    for (size_t row = c->filled; row < rows; row++)
        c->starts[row + 1] = c->starts[row];
    c->filled = rows;
}

rf_status rfi_origins_add(table *t, size_t row, const record_origin *origins, size_t count, rf_error *error)
{
    origin_column *c = &t->origins;

    if (!c->starts)
        RETURN_ON_ERROR(rfi_origins_begin(t, error));
    rfi_origins_settle(t, row + 1);

    const size_t used = c->starts[row + 1];
    if (used + count > c->room)
        RETURN_ON_ERROR(reserve(t, used + count, starts_size(t->capacity) + used * sizeof *origins, error));
    for (size_t i = 0; i < count; i++)
        memcpy(&c->at[used + i], (const unsigned char *)origins + i * sizeof *origins, sizeof *origins);
    c->starts[row + 1] = (uint32_t)(used + count);
    return RF_OK;
}

const record_origin *rfi_sample_origins(const rf_sample *sample, size_t *count)
{
    return origins_of_row(sample->table, sample->row, count);
}

static rf_status add(rf_sample *row, const record_origin *origins, size_t count)
{
    const rf_status status = rfi_origins_add(row->table, row->row, origins, count, row->error);

    row->broken |= status != RF_OK;
    return status;
}

rf_status rfi_sample_add_origins(rf_sample *row, const record_origin *origins, size_t count)
{
    size_t before, after;

    origins_of_row(row->table, row->row, &before);
    RETURN_ON_ERROR(add(row, origins, count));

    /* Sources side by side make one sample. */
    record_origin *all = origins_of_row(row->table, row->row, &after);
    for (size_t i = before; before && i < after; i++)
        all[i].repeats = true;
    return RF_OK;
}

rf_status rfi_sample_copy_origins(rf_sample *row, const rf_sample *from)
{
    size_t count;
    const record_origin *origins = rfi_sample_origins(from, &count);

    return count ? rfi_sample_add_origins(row, origins, count) : RF_OK;
}

/* A document that has been packed before has pieces of its own, and only some of them may lie in the new one. */
rf_status rfi_sample_add_piece(rf_sample *row, const record_origin *origins, size_t count, uint64_t begin,
                               uint64_t length)
{
    const uint64_t end = begin + length;
    uint64_t start = 0;

    for (size_t i = 0; i < count; i++) {
        record_origin piece;
        uint64_t tokens = i == 0 ? length : 0;

        memcpy(&piece, (const unsigned char *)origins + i * sizeof piece, sizeof piece);
        piece.repeats |= start < begin;
        if (piece.is_piece) {
            const uint64_t from = max_u64(start, begin);

            start += piece.tokens;
            if (from > end || start < from || (piece.tokens && from == min_u64(start, end)))
                continue;
            tokens = min_u64(start, end) - from;
        }
        piece.tokens = min_u64(tokens, MOST_TOKENS) & MOST_TOKENS;
        piece.is_piece = true;
        RETURN_ON_ERROR(add(row, &piece, 1));
    }
    return RF_OK;
}

void rfi_sample_stamp_origins(rf_sample *row, uint64_t passes, uint32_t input, uint64_t turn)
{
    size_t count;
    record_origin *origins = origins_of_row(row->table, row->row, &count);

    for (size_t i = 0; i < count; i++) {
        origins[i].pass = (uint32_t)min_u64(origins[i].pass + passes, UINT32_MAX);
        if (origins[i].input)
            continue;
        origins[i].input = input;
        origins[i].turn = turn;
    }
}

/*
 * Rows of samples, stored by column in a store's blocks.
 *
 * One block holds everything whose size follows from the number of rows: the ids, the fixed fields, and the offsets,
 * shapes and nulls. Each variable field's values have a block to themselves, so growing one moves nothing else.
 */
#ifndef RF_BATCH_TABLE_H
#define RF_BATCH_TABLE_H

#include "base/origin.h"
#include "base/schema.h"
#include "base/store.h"

/* The blocks of a batch. The first four travel with it, and a table leaves them alone. */
enum {
    BLOCK_ARGUMENTS, /* what its request had no room for */
    BLOCK_CURSOR,    /* the place in its shard after it */
    BLOCK_NOTES,     /* its skipped samples, or its error */
    BLOCK_CARRY,     /* what its source carries: on the way out the old bytes, and on the way back the new */
    BLOCK_ORIGINS,   /* see origins.h; or in a block of a source that wraps no other, its new landmarks */
    BLOCK_ROWS,
    BLOCK_VALUES /* and up: one for each variable field, and then for each attachment */
};

typedef struct {
    const field_type *type;
    unsigned char *data;
    size_t filled; /* the rows that have a value so far */
    bool *nulls;

    /* Variable fields only. */
    int64_t *offsets, *shapes;
    size_t block, room;
} column;

/* See origins.h. */
typedef struct {
    uint32_t *starts; /* NULL if no row has any */
    record_origin *at;
    size_t filled, room;
} origin_column;

/* What BLOCK_CARRY holds. */
typedef enum { CARRY_NONE, CARRY_OLD, CARRY_NEW } carry_block;

rf_status rfi_carry_write(store *s, const void *data, size_t size, rf_error *error);
const void *rfi_carry_read(store *s, size_t *size);

typedef struct {
    const schema *schema;
    store *store;
    size_t capacity;
    size_t rows; /* committed */
    uint64_t *ids;
    column *columns;
    origin_column origins;
    size_t attachments, attached_bytes;
    carry_block carry;
    bool blank; /* an opaque source has let its turn pass */
} table;

bool rfi_table_init(table *t, const schema *s);
void rfi_table_free(table *t);

/* Makes an empty table with room for `capacity` rows, at least one. */
rf_status rfi_table_begin(table *t, store *s, size_t capacity, rf_error *error);

/* Finds the rows that a table begun with the same capacity has left in the store. */
rf_status rfi_table_view(table *t, store *s, size_t capacity, size_t rows, rf_error *error);

/* Keeps `count` more rows, with zeros for what was not written, and forgets what was written up to row `end`. */
void rfi_table_commit(table *t, size_t count, size_t end);

/* Rows that follow one another in one of several tables. */
typedef struct {
    uint32_t table, first, count;
} row_run;

/* Adds rows of other tables with the same fields. Those must not have been padded. */
rf_status rfi_table_append(table *t, const table *const *from, const row_run *runs, size_t count, rf_error *error);

/* The same for single rows, which may lie anywhere in one table that is too large for the cache. */
rf_status rfi_table_gather(table *t, const table *from, const uint64_t *rows, size_t count, rf_error *error);

/* Pads the fields that ask for it, if `pad`, and gives back memory left over from a much larger batch. */
rf_status rfi_table_finish(table *t, bool pad, rf_error *error);

/* The bytes of all values and attachments. */
size_t rfi_table_bytes(const table *t);

void *rfi_table_attach(table *t, size_t size, rf_error *error);
void *rfi_table_attachment(const table *t, size_t index, size_t *size);

/* Gives every row before `row` a value, zero or empty where it has none. */
void rfi_column_fill(column *c, size_t row);

/* Makes room for `size` bytes of a variable field's values, and keeps the first `keep`. */
rf_status rfi_column_reserve(table *t, column *c, size_t size, size_t keep, rf_error *error);

/* Sizes a row of a variable field. No later row may have been sized. */
void *rfi_column_reshape(table *t, column *c, size_t row, const int64_t *shape, rf_error *error);

/* Copies a row's value between columns of one type. */
rf_status rfi_column_copy(table *t, column *c, size_t row, const column *from, size_t from_row, rf_error *error);

/* Adds `count` rows from `first` on. The columns are of one type, except that `c` may vary where `from` does not. */
rf_status rfi_column_append(table *t, column *c, const column *from, size_t first, size_t count, rf_error *error);

/* The smallest shape that holds each of the first `rows` of a field, and keeps to its `pad_multiple`. */
void rfi_column_bounds(const column *c, size_t rows, int64_t *shape);

rf_status rfi_column_pad(table *t, column *c, rf_error *error);

/* Where a row's value begins, in bytes. For a variable field, the rows before it must be filled. */
static inline size_t column_start(const column *c, size_t row)
{
    return c->offsets ? (size_t)c->offsets[row] * c->type->element : row * c->type->row_bytes;
}

static inline const int64_t *column_shape(const column *c, size_t row)
{
    return c->shapes ? c->shapes + row * (size_t)c->type->ndim : c->type->shape;
}

/* A table in private memory. */
typedef struct {
    table table;
    heap_store heap;
} scratch;

bool rfi_scratch_init(scratch *s, const schema *fields);
void rfi_scratch_free(scratch *s);

/* Moves its rows to where there is room for `capacity`. */
rf_status rfi_scratch_grow(scratch *s, size_t capacity, rf_error *error);

static inline rf_status scratch_begin(scratch *s, size_t capacity, rf_error *error)
{
    return rfi_table_begin(&s->table, &s->heap.store, capacity, error);
}

#endif

#include "batch/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "batch/origins.h"

/* A block is cut back when it is this large and under an eighth full, so one huge batch does not bloat every buffer. */
#define TRIM_ABOVE MIB
enum { TRIM_RATIO = 8 };

enum { ROWS_AHEAD = 32, BYTES_AHEAD = 256, VALUES_AHEAD = 4, VALUE_BYTES_AHEAD = 1024 };

bool rfi_table_init(table *t, const schema *s)
{
    size_t block = BLOCK_VALUES;

    *t = (table){.schema = s, .columns = calloc(s->count + 1, sizeof *t->columns)};
    for (size_t i = 0; t->columns && i < s->count; i++)
        t->columns[i] = (column){.type = &s->types[i], .block = s->types[i].variable_dims ? block++ : BLOCK_ROWS};
    return t->columns != NULL;
}

void rfi_table_free(table *t)
{
    free(t->columns);
    t->columns = NULL;
}

static void *carve(unsigned char **next, size_t size)
{
    void *start = *next;

    *next += align_up(size, CACHE_LINE);
    return start;
}

static rf_status bind_values(table *t, column *c, rf_error *error)
{
    const span values = t->store->reserve(t->store, c->block, 0, 0, error);

    c->data = values.data;
    c->room = values.size;
    return values.data ? RF_OK : RF_ERR_MEMORY;
}

rf_status rfi_table_view(table *t, store *s, size_t capacity, size_t rows, rf_error *error)
{
    const schema *fields = t->schema;
    size_t size;

    if (__builtin_mul_overflow(fields->row_bytes, capacity, &size) || size > MAX_BYTES) {
        rf_error_set(error, RF_ERR_MEMORY, "no memory holds %zu rows of %zu bytes; lower `batch_size`", capacity,
                     fields->row_bytes);
        return RF_ERR_MEMORY;
    }

    /* Rounding costs each array under a cache line: the ids, and up to three for a field. */
    size += CACHE_LINE * (1 + 2 * fields->count + 2 * fields->variable_count);
    unsigned char *next = s->reserve(s, BLOCK_ROWS, size, 0, error).data;
    if (!next)
        return RF_ERR_MEMORY;
    t->store = s;
    t->capacity = capacity;
    t->rows = rows;
    t->attachments = t->attached_bytes = 0;
    t->carry = CARRY_NONE;
    t->blank = false;
    t->origins.starts = NULL;
    t->ids = carve(&next, capacity * sizeof *t->ids);
    for (column *c = t->columns; c < t->columns + fields->count; c++) {
        c->filled = rows;
        if (c->type->field->nullable)
            c->nulls = carve(&next, capacity);
        if (!c->type->variable_dims) {
            c->data = carve(&next, capacity * c->type->row_bytes);
            continue;
        }
        c->offsets = carve(&next, (capacity + 1) * sizeof *c->offsets);
        c->shapes = carve(&next, capacity * (size_t)c->type->ndim * sizeof *c->shapes);
        if (bind_values(t, c, error) != RF_OK)
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rfi_table_begin(table *t, store *s, size_t capacity, rf_error *error)
{
    if (rfi_table_view(t, s, capacity, 0, error) != RF_OK)
        return RF_ERR_MEMORY;
    for (column *c = t->columns; c < t->columns + t->schema->count; c++) {
        if (c->nulls)
            memset(c->nulls, 0, capacity);
        if (c->offsets)
            c->offsets[0] = 0;
    }
    return RF_OK;
}

static void settle_nulls(column *c, size_t first, size_t rows, size_t end)
{
    for (size_t row = first; !c->offsets && row < rows; row++)
        if (c->nulls[row])
            memset(c->data + column_start(c, row), 0, c->type->row_bytes);
    memset(c->nulls + rows, 0, end - rows);
}

void rfi_table_commit(table *t, size_t count, size_t end)
{
    const size_t rows = t->rows + count;

    for (column *c = t->columns, *last = c + t->schema->count; c < last; c++) {
        if (c->filled < rows)
            rfi_column_fill(c, rows);
        c->filled = rows;
        if (c->nulls)
            settle_nulls(c, t->rows, rows, end);
    }
    if (table_has_origins(t))
        rfi_origins_settle(t, rows);
    t->rows = rows;
}

/* Most runs are one number, for which a call of memcpy() would cost several times the copy. */
static inline void copy_bytes(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, size);
}

static rf_status append_variable(table *t, column *c, const column *from, row_run run, rf_error *error)
{
    const size_t ndim = (size_t)c->type->ndim, row = c->filled;
    const size_t used = column_start(c, row), start = column_start(from, run.first);
    const size_t size = column_start(from, run.first + run.count) - start;
    const int64_t shift = c->offsets[row] - from->offsets[run.first];

    RETURN_ON_ERROR(rfi_column_reserve(t, c, used + size, used, error));
    memcpy(c->data + used, from->data + start, size);
    copy_bytes(c->shapes + row * ndim, column_shape(from, run.first), run.count * ndim * sizeof *c->shapes);
    for (size_t i = 1; i <= run.count; i++)
        c->offsets[row + i] = from->offsets[run.first + i] + shift;
    return RF_OK;
}

static rf_status append_column(table *t, size_t field, const table *const *from, const row_run *runs, size_t count,
                               rf_error *error)
{
    column *c = &t->columns[field];
    const size_t size = c->type->row_bytes;

    for (const row_run *run = runs; run < runs + count; run++) {
        const column *source = &from[run->table]->columns[field];

        if (c->offsets)
            RETURN_ON_ERROR(append_variable(t, c, source, *run, error));
        else
            copy_bytes(c->data + c->filled * size, source->data + run->first * size, run->count * size);
        if (c->nulls)
            memcpy(c->nulls + c->filled, source->nulls + run->first, run->count);
        c->filled += run->count;
    }
    return RF_OK;
}

static rf_status append_origins(table *t, const table *const *from, const row_run *runs, size_t count, rf_error *error)
{
    size_t row = t->rows;

    for (const row_run *run = runs; run < runs + count; run++)
        for (size_t i = 0; i < run->count; i++)
            RETURN_ON_ERROR(origins_copy(t, row++, from[run->table], run->first + i, error));
    if (table_has_origins(t))
        rfi_origins_settle(t, row);
    return RF_OK;
}

rf_status rfi_table_append(table *t, const table *const *from, const row_run *runs, size_t count, rf_error *error)
{
    if (count && (table_has_origins(t) || table_has_origins(from[runs->table])))
        RETURN_ON_ERROR(append_origins(t, from, runs, count, error));
    for (size_t field = 0; field < t->schema->count; field++)
        RETURN_ON_ERROR(append_column(t, field, from, runs, count, error));
    for (const row_run *run = runs; run < runs + count; run++) {
        copy_bytes(t->ids + t->rows, from[run->table]->ids + run->first, run->count * sizeof *t->ids);
        t->rows += run->count;
    }
    return RF_OK;
}

static void gather_fixed(unsigned char *to, const unsigned char *from, size_t size, const uint64_t *rows, size_t count)
{
    for (size_t i = 0, asked = 0; i < count; i++) {
        for (; asked < min_u64(i + ROWS_AHEAD, count); asked++)
            for (size_t line = 0; line < min_u64(size, BYTES_AHEAD); line += CACHE_LINE)
                __builtin_prefetch(from + rows[asked] * size + line);
        copy_bytes(to + i * size, from + rows[i] * size, size);
    }
}

/* Each row's place is asked of the memory well ahead, and then its first bytes. */
static rf_status gather_variable(table *t, column *c, const column *from, const uint64_t *rows, size_t count,
                                 rf_error *error)
{
    for (size_t i = 0, placed = 0, asked = 0; i < count; i++) {
        for (; placed < min_u64(i + ROWS_AHEAD, count); placed++) {
            __builtin_prefetch(from->offsets + rows[placed]);
            __builtin_prefetch(column_shape(from, rows[placed]));
        }
        for (; asked < min_u64(i + VALUES_AHEAD, count); asked++) {
            const size_t start = column_start(from, rows[asked]);
            const size_t end = min_u64(column_start(from, rows[asked] + 1), start + VALUE_BYTES_AHEAD);

            for (size_t line = start - start % CACHE_LINE; line < end; line += CACHE_LINE)
                __builtin_prefetch(from->data + line);
        }
        RETURN_ON_ERROR(rfi_column_copy(t, c, t->rows + i, from, rows[i], error));
    }
    return RF_OK;
}

static rf_status gather_origins(table *t, const table *from, const uint64_t *rows, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++)
        RETURN_ON_ERROR(origins_copy(t, t->rows + i, from, rows[i], error));
    if (table_has_origins(t))
        rfi_origins_settle(t, t->rows + count);
    return RF_OK;
}

rf_status rfi_table_gather(table *t, const table *from, const uint64_t *rows, size_t count, rf_error *error)
{
    if (table_has_origins(t) || table_has_origins(from))
        RETURN_ON_ERROR(gather_origins(t, from, rows, count, error));
    for (size_t i = 0; i < min_u64(count, ROWS_AHEAD); i++)
        __builtin_prefetch(from->ids + rows[i]);
    for (size_t field = 0; field < t->schema->count; field++) {
        column *c = &t->columns[field];
        const column *source = &from->columns[field];

        if (c->offsets)
            RETURN_ON_ERROR(gather_variable(t, c, source, rows, count, error));
        for (size_t i = 0; c->nulls && i < count; i++)
            c->nulls[t->rows + i] = source->nulls[rows[i]];
        if (!c->offsets)
            gather_fixed(c->data + column_start(c, t->rows), source->data, c->type->row_bytes, rows, count);
        c->filled = t->rows + count;
    }
    for (size_t i = 0; i < count; i++)
        t->ids[t->rows + i] = from->ids[rows[i]];
    t->rows += count;
    return RF_OK;
}

static void trim(const table *t, size_t block, size_t room, size_t used)
{
    if (room > TRIM_ABOVE && used < room / TRIM_RATIO && t->store->trim)
        t->store->trim(t->store, block, max_u64(2 * used, CACHE_LINE));
}

rf_status rfi_table_finish(table *t, bool pad, rf_error *error)
{
    for (column *c = t->columns; t->schema->variable_count && c < t->columns + t->schema->count; c++) {
        if (!c->offsets)
            continue;
        if (pad && c->type->field->padded && rfi_column_pad(t, c, error) != RF_OK)
            return RF_ERR_MEMORY;
        trim(t, c->block, c->room, column_start(c, t->rows));
    }
    return RF_OK;
}

size_t rfi_table_bytes(const table *t)
{
    size_t total = t->attached_bytes;

    for (size_t i = 0; i < t->schema->count; i++)
        total += column_start(&t->columns[i], t->rows);
    return total;
}

/* An attachment's block begins with a cache line that holds its size. */
static size_t attachment_block(const table *t, size_t index)
{
    return BLOCK_VALUES + t->schema->variable_count + index;
}

void *rfi_table_attach(table *t, size_t size, rf_error *error)
{
    if (size > MAX_BYTES) {
        rf_error_set(error, RF_ERR_MEMORY, "no memory holds an attachment of %zu bytes", size);
        return NULL;
    }

    const size_t block = attachment_block(t, t->attachments);
    const span room = t->store->reserve(t->store, block, CACHE_LINE + size, 0, error);
    if (!room.data)
        return NULL;
    trim(t, block, room.size, CACHE_LINE + size);
    memcpy(room.data, &size, sizeof size);
    t->attachments++;
    t->attached_bytes += size;
    return room.data + CACHE_LINE;
}

void *rfi_table_attachment(const table *t, size_t index, size_t *size)
{
    unsigned char *data =
        index < t->attachments ? t->store->reserve(t->store, attachment_block(t, index), 0, 0, NULL).data : NULL;

    if (size)
        *size = 0;
    if (size && data)
        memcpy(size, data, sizeof *size);
    return data ? data + CACHE_LINE : NULL;
}

rf_status rfi_carry_write(store *s, const void *data, size_t size, rf_error *error)
{
    if (size > MAX_BYTES)
        return rf_error_set(error, RF_ERR_MEMORY, "no memory holds %zu bytes to carry", size);

    unsigned char *room = s->reserve(s, BLOCK_CARRY, CACHE_LINE + size, 0, error).data;
    if (!room)
        return RF_ERR_MEMORY;
    memcpy(room, &size, sizeof size);
    if (size)
        memmove(room + CACHE_LINE, data, size);
    return RF_OK;
}

const void *rfi_carry_read(store *s, size_t *size)
{
    const unsigned char *room = s->reserve(s, BLOCK_CARRY, 0, 0, NULL).data;

    memcpy(size, room, sizeof *size);
    return room + CACHE_LINE;
}

bool rfi_scratch_init(scratch *s, const schema *fields)
{
    rfi_heap_store_init(&s->heap);
    return rfi_table_init(&s->table, fields);
}

void rfi_scratch_free(scratch *s)
{
    rfi_table_free(&s->table);
    rfi_heap_store_free(&s->heap);
}

rf_status rfi_scratch_grow(scratch *s, size_t capacity, rf_error *error)
{
    scratch grown;

    if (!rfi_scratch_init(&grown, s->table.schema))
        return rfi_error_no_memory(error);

    rf_status status = scratch_begin(&grown, capacity, error);
    for (size_t i = 0; status == RF_OK && i < s->table.schema->count; i++)
        status = rfi_column_reserve(&grown.table, &grown.table.columns[i], s->table.columns[i].room, 0, error);
    if (status == RF_OK && s->table.rows) {
        const table *from = &s->table;
        status = rfi_table_append(&grown.table, &from, &(row_run){.count = (uint32_t)from->rows}, 1, error);
    }
    rfi_scratch_free(status == RF_OK ? s : &grown);
    if (status == RF_OK) {
        *s = grown;
        s->table.store = &s->heap.store;
    }
    return status;
}

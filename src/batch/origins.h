/* The origins of a table's rows. They have a block to themselves: where each row's list begins, and then the lists. */
#ifndef RF_BATCH_ORIGINS_H
#define RF_BATCH_ORIGINS_H

#include "base/origin.h"
#include "batch/table.h"

/* A private table begins its origins when it is given the first. One that another process will view must call this. */
rf_status rfi_origins_begin(table *t, rf_error *error);

/* Finds those of a table that has just been viewed. */
rf_status rfi_origins_view(table *t, rf_error *error);

/* Those of some rows of the table in a store, for one who does not know its fields. */
const record_origin *rfi_origins_in_store(store *s, size_t capacity, size_t first, size_t end, size_t *count);

/* Adds to a row's list. No later row may have one. */
rf_status rfi_origins_add(table *t, size_t row, const record_origin *origins, size_t count, rf_error *error);

/* Leaves the first `rows` with a list each, empty where they had none, and forgets the rest. */
void rfi_origins_settle(table *t, size_t rows);

static inline bool table_has_origins(const table *t)
{
    return t->origins.starts != NULL;
}

/* The memory that they take. */
static inline size_t origins_bytes(const table *t)
{
    return table_has_origins(t) ? t->rows * sizeof(uint32_t) + t->origins.starts[t->rows] * sizeof(record_origin) : 0;
}

static inline record_origin *origins_of_row(const table *t, size_t row, size_t *count)
{
    const origin_column *c = &t->origins;

    *count = c->starts && row < c->filled ? c->starts[row + 1] - c->starts[row] : 0;
    return *count ? c->at + c->starts[row] : NULL;
}

static inline rf_status origins_copy(table *t, size_t row, const table *from, size_t from_row, rf_error *error)
{
    size_t count;
    const record_origin *origins = origins_of_row(from, from_row, &count);

    return count ? rfi_origins_add(t, row, origins, count, error) : RF_OK;
}

#endif

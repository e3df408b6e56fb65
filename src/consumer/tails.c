/*
 * Each shard ends in a short batch. Those are held until the last shard has ended, and their rows are then dealt into
 * whole batches in the order of the shards. A shard's cursor stays before its tail until the last of its rows has been
 * delivered, so a resume reads the tail again and passes over the rows taken.
 */
#include "consumer/shard.h"

static uint64_t rows_left(const shard *s)
{
    return s->tail && s->tail->result.rows > s->delivered.taken ? s->tail->result.rows - s->delivered.taken : 0;
}

/* Copies `rows` rows without taking them, so that a failure loses nothing. */
static rf_status copy_rows(rf_batch *batch, const shard *s, uint64_t rows, rf_error *error)
{
    table *t = &batch->table;
    rf_status status = rfi_table_begin(t, &batch->buffer.store, rows, error);

    for (; status == RF_OK && t->rows < rows; s++)
        for (uint64_t i = 0; status == RF_OK && i < rows_left(s) && t->rows < rows; i++)
            status = rfi_table_append(t, &s->tail->batch->table, s->delivered.taken + i, error);
    batch->real = t->rows;
    return status == RF_OK ? rfi_table_finish(t, true, error) : status;
}

static void take_rows(rf_loader *loader, shard *shards, size_t count, uint64_t rows)
{
    for (shard *s = shards; s < shards + count; s++) {
        const uint64_t taken = min_u64(rows, rows_left(s));

        s->delivered.taken += taken;
        rows -= taken;
        if (rows_left(s))
            return;
        if (s->tail)
            rfi_job_discard(&loader->dispatch, s->tail);
        s->tail = NULL;
        s->delivered.done = true;
    }
}

rf_status rfi_tails_merge(rf_loader *loader, shard *shards, size_t count, rf_batch **batch, rf_error *error)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < count; i++)
        rows += rows_left(&shards[i]);
    if (!rows || (loader->options.drop_last && rows < loader->options.batch_size) ||
        schedule_is_over(&loader->schedule)) {
        take_rows(loader, shards, count, rows);
        loader->totals.dropped += rows;
        return RF_END;
    }
    rows = min_u64(rows, loader->options.batch_size);

    rf_batch *merged = buffer_pool_take(loader->buffers, error);
    if (!merged || copy_rows(merged, shards, rows, error) != RF_OK) {
        buffer_pool_put(loader->buffers, merged);
        return RF_ERR_MEMORY;
    }
    take_rows(loader, shards, count, rows);
    loader->totals.bytes += rfi_table_bytes(&merged->table);
    *batch = merged;
    return RF_OK;
}

#include "consumer/padding.h"

#include "base/error.h"
#include "plan/cursor.h"

/* A shard is opened afresh for each batch that is tried, which may take a replay. */
enum { MOST_BATCHES_TRIED = 16 };

static rf_status copy_column(table *t, column *to, const column *from, rf_error *error)
{
    const size_t size = column_start(from, t->rows);

    if (to->offsets) {
        if (rfi_column_reserve(t, to, size, 0, error) != RF_OK)
            return RF_ERR_MEMORY;
        memcpy(to->offsets, from->offsets, (t->rows + 1) * sizeof *to->offsets);
        memcpy(to->shapes, from->shapes, t->rows * (size_t)to->type->ndim * sizeof *to->shapes);
    }
    if (to->nulls)
        memcpy(to->nulls, from->nulls, t->rows);
    memcpy(to->data, from->data, size);
    return RF_OK;
}

static rf_status copy_attachment(table *to, const table *from, size_t index, rf_error *error)
{
    size_t size;
    const void *data = rfi_table_attachment(from, index, &size);
    void *room = rfi_table_attach(to, size, error);

    if (room)
        memcpy(room, data, size);
    return room ? RF_OK : RF_ERR_MEMORY;
}

/* Whole columns are copied, since the rows of a padded field cannot be taken one by one. */
static rf_status copy_table(table *to, store *memory, const table *from, rf_error *error)
{
    rf_status status = rfi_table_view(to, memory, from->rows, from->rows, error);

    if (status == RF_OK)
        memcpy(to->ids, from->ids, from->rows * sizeof *to->ids);
    for (size_t i = 0; status == RF_OK && i < from->schema->count; i++)
        status = copy_column(to, &to->columns[i], &from->columns[i], error);
    for (size_t i = 0; status == RF_OK && i < from->attachments; i++)
        status = copy_attachment(to, from, i, error);
    return status;
}

/* Of NULL, the copy is empty. */
static rf_batch *copy_batch(buffer_pool *d, const rf_batch *from, rf_error *error)
{
    rf_batch *copy = buffer_pool_take(d, error);

    if (!copy)
        return NULL;
    copy->real = 0;
    if ((from ? copy_table(&copy->table, &copy->buffer.store, &from->table, error)
              : rfi_table_begin(&copy->table, &copy->buffer.store, 1, error)) == RF_OK)
        return copy;
    buffer_pool_put(d, copy);
    return NULL;
}

void rfi_padding_rewind(rf_loader *loader, padding *p)
{
    rfi_shard_restart(loader, &p->reader);
    buffer_pool_put(loader->buffers, p->pattern);
    *p = (padding){.watching = loader->schedule.steps != RF_UNKNOWN && !loader->context.source->info.replayable,
                   .reader = {.number = spare_shard(&loader->context.control->settings),
                              .delivered.cursor = p->reader.delivered.cursor}};
}

void rfi_padding_close(rf_loader *loader, padding *p)
{
    rfi_padding_rewind(loader, p);
    rfi_bytes_free(&p->reader.delivered.cursor);
}

void rfi_padding_keep(rf_loader *loader, padding *p, const rf_batch *batch)
{
    if (batch->table.rows)
        p->pattern = copy_batch(loader->buffers, batch, NULL);
    p->watching = !p->pattern;
}

static void try_next_shard(padding *p)
{
    p->tried++;
    p->reader.delivered.batches = 0;
}

/* Asks for the next batch to try: of this rank's own shards, and then of any. RF_END if none is left. */
static rf_status ask(rf_loader *loader, padding *p, rf_error *error)
{
    const rf_options *o = &loader->options;
    const uint64_t own = loader->context.control->settings.own_shards;
    shard_state *place = &p->reader.delivered;

    for (; p->tried < own + o->shards; try_next_shard(p)) {
        if (!place->batches && !cursor_set_fresh(&place->cursor, loader->epoch))
            return rfi_error_no_memory(error);
        place->index = p->tried < own ? (uint64_t)o->rank + p->tried * (uint64_t)o->world_size : p->tried - own;
        if (rfi_schedule_left(&loader->schedule, place))
            return rfi_shard_ask(loader, &p->reader, error);
    }
    return RF_END;
}

/* Deals with the read, which is done. */
static rf_status receive(rf_loader *loader, padding *p, rf_error *error)
{
    job *j = p->reader.jobs.first;

    if (shard_job_is_lost(j))
        return rfi_shard_recover(loader, &p->reader, error);

    /* A skipped sample is counted and reported where it is real. */
    rf_status status = job_succeeded(j) ? rfi_job_view(j, error) : rfi_job_check(loader, j, error);
    if (status == RF_OK && j->result.tail && !loader->options.keep_tails)
        status = rfi_table_finish(&j->batch->table, true, error);
    if (status != RF_OK)
        return status;
    if (j->result.rows) {
        p->pattern = j->batch;
        j->batch = NULL;
    } else if (j->result.tail || ++p->reader.delivered.batches == MOST_BATCHES_TRIED) {
        try_next_shard(p);
    } else if (!rfi_bytes_assign(&p->reader.delivered.cursor, job_cursor(j), j->result.cursor_size)) {
        return rfi_error_no_memory(error);
    }
    rfi_shard_restart(loader, &p->reader);
    return RF_OK;
}

/* RF_END if the data has nothing to repeat. */
static rf_status find_pattern(rf_loader *loader, padding *p, rf_error *error)
{
    rf_status status = RF_OK;

    while (status == RF_OK && !p->pattern) {
        job *j = p->reader.jobs.first;

        if (!j) {
            status = ask(loader, p, error);
        } else if (job_is_done(&loader->dispatch, j)) {
            status = receive(loader, p, error);
            loader->halted = status != RF_OK;
        } else {
            loader->waiter.awaited = j;
            status = RF_AGAIN;
        }
    }
    return status;
}

rf_status rfi_padding_take(rf_loader *loader, padding *p, rf_batch **batch, rf_error *error)
{
    const rf_status status = loader->context.source->info.replayable ? find_pattern(loader, p, error) : RF_OK;

    if (status != RF_OK && status != RF_END)
        return status;
    *batch = copy_batch(loader->buffers, p->pattern, error);
    if (!*batch)
        return RF_ERR_MEMORY;
    loader->totals.bytes += rfi_table_bytes(&(*batch)->table);
    return RF_OK;
}

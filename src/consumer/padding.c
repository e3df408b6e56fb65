#include "consumer/padding.h"

#include <stdlib.h>

#include "base/error.h"
#include "plan/ranks.h"

/* Of each shard, in case a transform skips all their samples. */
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

stream_step *rfi_padding_rewind(rf_loader *loader, padding *p, const stream_place *place)
{
    const rf_source *source = loader->context.source;
    const bool from_start = place->step == 0 && loader->first_step == 0;
    stream_step *step = p->step;

    if (p->assembler.count)
        rfi_shard_stop(loader, &p->reader);
    buffer_pool_put(loader->buffers, p->pattern);
    p->pattern = NULL;
    p->rereads = source->info.replayable || (source->info.seekable && !from_start);
    p->watching = place->steps != RF_UNKNOWN && (!p->rereads || (from_start && source_is_opaque(source)));
    p->assembler.count = 0;
    p->step = NULL;
    p->submitted = false;
    p->shards_tried = 0;
    return step;
}

void rfi_padding_keep(rf_loader *loader, padding *p, const rf_batch *batch)
{
    if (batch->table.rows)
        p->pattern = copy_batch(loader->buffers, batch, NULL);
    p->watching = !p->pattern;
}

/* Opens the next shard to try: this rank's own, and then any. RF_END if none is left. */
static rf_status try_next_shard(rf_loader *loader, padding *p, uint64_t pass, rf_error *error)
{
    const rf_options *o = &loader->options;
    const uint64_t own = share_of(o->shards, (uint64_t)o->rank, (uint64_t)o->world_size);
    shard_state *place = &p->reader.delivered;

    do {
        const uint64_t tried = p->shards_tried++;
        if (tried >= own + o->shards)
            return RF_END;
        place->index = tried < own ? (uint64_t)o->rank + tried * (uint64_t)o->world_size : tried - own;
    } while (rfi_schedule_length(&loader->schedule, place->index, pass) == 0);
    if (!cursor_set_fresh(&place->cursor, pass))
        return rfi_error_no_memory(error);
    p->reader.number = spare_shard(&loader->context.control->settings);
    p->reader.spare = true;
    RETURN_ON_ERROR(rfi_shard_seek(loader, &p->reader, place, error));
    p->assembler =
        (assembler){.shards = &p->reader, .count = 1, .rule = TURNS_BY_BLOCK, .epoch = loader->epoch, .step_number = 1};
    p->batches_tried = 0;
    rfi_assembler_start(&p->assembler, pass, 0);
    return RF_OK;
}

static rf_status submit_next_batch(rf_loader *loader, padding *p, uint64_t pass, rf_error *error)
{
    assembler *a = &p->assembler;

    if (!a->count || !a->live || p->batches_tried == MOST_BATCHES_TRIED)
        RETURN_ON_ERROR(try_next_shard(loader, p, pass, error));

    const rf_status status = rfi_assembler_fill(loader, a, p->step, error);
    if (status == RF_AGAIN)
        loader->waiter.awaited = a->awaited;
    if (a->failed)
        return rfi_job_check(loader, a->failed, 0, error);
    if (status != RF_OK && status != RF_END)
        return status;
    p->submitted = true;
    return rfi_step_submit(loader, p->step, loader->epoch, error);
}

/* Leaves the pattern NULL if the batch has no rows. A skipped sample is counted and reported where it is real. */
static rf_status try_next_batch(rf_loader *loader, padding *p, uint64_t pass, rf_error *error)
{
    if (!p->submitted)
        RETURN_ON_ERROR(submit_next_batch(loader, p, pass, error));

    job *assembly = p->step->assembly;
    if (!step_is_ready(loader, p->step)) {
        loader->waiter.awaited = assembly;
        return RF_AGAIN;
    }
    if (assembly && !job_succeeded(assembly))
        return rfi_job_check(loader, assembly, 0, error);
    if (assembly ? assembly->result.rows : p->step->rows) {
        RETURN_ON_ERROR(rfi_step_batch(loader, p->step, &p->pattern, error));
        rfi_shard_stop(loader, &p->reader);
    }
    rfi_step_clear(loader, p->step);
    assembler_next_step(&p->assembler);
    p->submitted = false;
    p->batches_tried++;
    return RF_OK;
}

/* RF_END if the data has nothing to repeat. */
static rf_status find_pattern(rf_loader *loader, padding *p, uint64_t pass, rf_error *error)
{
    if (!p->step)
        p->step = calloc(1, sizeof *p->step);
    if (!p->step)
        return rfi_error_no_memory(error);
    while (!p->pattern)
        RETURN_ON_ERROR(try_next_batch(loader, p, pass, error));
    return RF_OK;
}

rf_status rfi_padding_take(rf_loader *loader, padding *p, uint64_t pass, rf_batch **batch, rf_error *error)
{
    const rf_status status = p->rereads ? find_pattern(loader, p, pass, error) : RF_OK;

    if (status != RF_OK && status != RF_END)
        return status;
    *batch = copy_batch(loader->buffers, p->pattern, error);
    return *batch ? RF_OK : RF_ERR_MEMORY;
}

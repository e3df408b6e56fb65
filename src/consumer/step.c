#include "consumer/step.h"

#include "base/error.h"

/*
 * The consumer gathers a batch itself where that takes no longer than asking a worker: up to this many bytes, with each
 * separate copy counted as a cache line more.
 */
#define MOST_GATHERED_HERE (64 * KIB)

static const row_run *runs_of(const stream_step *step)
{
    return (const row_run *)step->runs.data;
}

static size_t run_count(const stream_step *step)
{
    return step->runs.size / sizeof(row_run);
}

static bool has_padded_field(const schema *fields)
{
    for (size_t i = 0; fields->variable_count && i < fields->count; i++)
        if (fields->fields[i].padded)
            return true;
    return false;
}

/* The block that is the batch as it lies, or NULL. */
static job *whole_block(const rf_loader *loader, const stream_step *step)
{
    const rf_source *source = loader->context.source;

    if (source->transforms || run_count(step) != 1)
        return NULL;

    const block_use *use = &step_uses(step)[runs_of(step)->table];
    if (!use->closes || step->rows != use->block->result.rows)
        return NULL;
    return loader->options.keep_tails || !has_padded_field(&source->schema) ? use->block : NULL;
}

static bool is_for_a_worker(const rf_loader *loader, const stream_step *step)
{
    const rf_source *source = loader->context.source;

    if (source->transforms)
        return true;
    if (!loader->options.workers || !step->rows || whole_block(loader, step))
        return false;

    const result *sample = &step_uses(step)[runs_of(step)->table].block->result;
    const uint64_t size = sample->bytes / max_u64(sample->rows, 1) * step->rows;
    return size + run_count(step) * source->schema.count * CACHE_LINE > MOST_GATHERED_HERE;
}

static rf_status write_arguments(job *j, const stream_step *step, rf_error *error)
{
    const size_t count = step_use_count(step);
    store *memory = &j->batch->buffer.store;
    const span room = memory->reserve(memory, BLOCK_ARGUMENTS, count * sizeof(block_name) + step->runs.size, 0, error);
    block_name *names = (block_name *)room.data;

    if (!names)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const job *block = step_uses(step)[i].block;
        names[i] = (block_name){block->request.buffer, block->request.capacity, block->result.rows};
    }
    if (step->runs.size)
        memcpy(names + count, step->runs.data, step->runs.size);
    return RF_OK;
}

rf_status rfi_step_submit(rf_loader *loader, stream_step *step, uint64_t epoch, rf_error *error)
{
    if (!is_for_a_worker(loader, step))
        return RF_OK;

    job *j = step->assembly = rfi_job_new(&loader->dispatch, error);
    if (!j)
        return RF_ERR_MEMORY;
    RETURN_ON_ERROR(write_arguments(j, step, error));
    j->request.kind = REQUEST_ASSEMBLE;
    j->request.capacity = (uint32_t)max_u64(step->rows, 1);
    j->request.assemble.epoch = epoch;
    j->request.assemble.shards = loader->options.shards;
    j->request.assemble.blocks = step_use_count(step);
    j->request.assemble.runs = run_count(step);
    rfi_job_submit(&loader->dispatch, j, SHARED_QUEUE);
    return RF_OK;
}

static rf_status gather(rf_loader *loader, const stream_step *step, rf_batch *batch, rf_error *error)
{
    const size_t count = step_use_count(step);
    table *t = &batch->table;

    if (count * sizeof(table *) > loader->views.capacity && !rfi_bytes_reserve(&loader->views, count * sizeof(table *)))
        return rfi_error_no_memory(error);

    const table **views = (const table **)loader->views.data;
    for (size_t i = 0; i < count; i++) {
        job *block = step_uses(step)[i].block;

        if (block->result.rows && !block->viewed)
            RETURN_ON_ERROR(rfi_job_view(block, error));
        views[i] = &block->batch->table;
    }
    RETURN_ON_ERROR(rfi_table_begin(t, &batch->buffer.store, max_u64(step->rows, 1), error));
    RETURN_ON_ERROR(rfi_table_append(t, views, runs_of(step), run_count(step), error));
    batch->real = t->rows;
    return rfi_table_finish(t, true, error);
}

rf_status rfi_step_batch(rf_loader *loader, stream_step *step, rf_batch **batch, rf_error *error)
{
    job *made = step->assembly ? step->assembly : whole_block(loader, step);

    if (made) {
        RETURN_ON_ERROR(rfi_job_view(made, error));
        *batch = made->batch;
        made->batch = NULL;
        return RF_OK;
    }

    rf_batch *gathered = buffer_pool_take(loader->buffers, error);
    if (!gathered || gather(loader, step, gathered, error) != RF_OK) {
        buffer_pool_put(loader->buffers, gathered);
        return RF_ERR_MEMORY;
    }
    *batch = gathered;
    return RF_OK;
}

bool rfi_step_withdraw(rf_loader *loader, stream_step *step)
{
    return step_is_ready(loader, step) || rfi_job_withdraw(&loader->dispatch, step->assembly);
}

void rfi_step_clear(rf_loader *loader, stream_step *step)
{
    if (step->assembly)
        rfi_job_discard(&loader->dispatch, step->assembly);
    for (size_t i = 0; i < step_use_count(step); i++)
        block_release(loader, step_uses(step)[i].block);
    step->assembly = NULL;
    step->uses.size = step->runs.size = 0;
    step->rows = step->bad_records = step->earlier_rows = 0;
    step->dropped = step->unfinished = 0;
}

void rfi_step_free(rf_loader *loader, stream_step *step)
{
    rfi_step_clear(loader, step);
    rfi_bytes_free(&step->uses);
    rfi_bytes_free(&step->runs);
}

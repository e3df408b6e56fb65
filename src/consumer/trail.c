/* Keeps the landmarks that come with a plain stream's blocks, for as long as a batch may need them. */
#include "base/error.h"
#include "consumer/stream_feed.h"
#include "graph/landmarks.h"

rf_status rfi_trail_extend(const stream_step *step, const block_use *use, rf_error *error)
{
    job *block = use->block;
    const landmark *marks = buffer_block(&block->batch->buffer, BLOCK_ORIGINS);
    const cursor_head delivered = cursor_head_of(use->shard->delivered.cursor.data);

    /* The other steps leave the latest batch as it is. */
    if (step->kind == STEP_BATCH)
        rfi_landmarks_forget(&use->shard->landmarks, delivered.pass, delivered.offset);
    for (size_t i = 0; i < block->result.landmarks; i++)
        if (!rfi_landmarks_add(&use->shard->landmarks, marks[i]))
            return rfi_error_no_memory(error);
    block->result.landmarks = 0;
    return RF_OK;
}

/* The batch has the step's rows in their order, less any that a transform has skipped. */
size_t rfi_trail_earlier_rows(const stream_step *step, const rf_batch *batch)
{
    const row_run *run = (const row_run *)step->runs.data;
    size_t found = 0;

    for (size_t seen = 0; seen < step->earlier_rows; seen += run->count, run++) {
        rf_batch *block = step_uses(step)[run->table].block->batch;
        const uint64_t *ids = block ? buffer_block(&block->buffer, BLOCK_ROWS) : batch->table.ids;

        for (size_t row = run->first; row < run->first + run->count; row++)
            found += found < batch->table.rows && batch->table.ids[found] == ids[row];
    }
    return found;
}

bool rfi_trail_find(const rf_loader *loader, size_t row, uint64_t id, record_address *address)
{
    const stream_feed *f = loader->feed;
    const latest_batch *latest = &loader->latest;
    const shard *s = &f->shards[id % latest->shards / (uint64_t)loader->options.world_size];

    return rfi_landmarks_find(&s->landmarks, latest->pass - (row < latest->earlier_rows), id / latest->shards, address);
}

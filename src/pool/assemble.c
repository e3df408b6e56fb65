/* Serves an assembly: makes a batch out of rows of blocks. Those are only read, so the request can be redone. */
#include <stdlib.h>

#include "base/error.h"
#include "batch/origins.h"
#include "graph/hints.h"
#include "pool/server.h"

struct block_view {
    table table; /* first */
    buffer buffer;
};

static table **views_of(const server *s)
{
    return (table **)s->views.data;
}

static size_t view_count(const server *s)
{
    return s->views.size / sizeof(table *);
}

void rfi_server_free_views(server *s)
{
    for (size_t i = 0; i < view_count(s); i++) {
        rfi_table_free(views_of(s)[i]);
        free(views_of(s)[i]);
    }
    rfi_bytes_free(&s->views);
}

static bool add_view(server *s)
{
    if (!rfi_bytes_reserve(&s->views, s->views.size + sizeof(table *)))
        return false;

    struct block_view *view = calloc(1, sizeof *view);
    if (!view || !rfi_table_init(&view->table, &s->context->source->base->schema)) {
        free(view);
        return false;
    }
    views_of(s)[view_count(s)] = &view->table;
    s->views.size += sizeof(table *);
    return true;
}

static rf_status view_blocks(server *s, const block_name *blocks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i == view_count(s) && !add_view(s))
            return rfi_error_no_memory(&s->error);

        struct block_view *view = (struct block_view *)views_of(s)[i];
        if (!blocks[i].rows)
            continue;
        rfi_buffer_open(&view->buffer, s->context->segment, blocks[i].buffer);
        RETURN_ON_ERROR(
            rfi_table_view(&view->table, &view->buffer.store, blocks[i].capacity, blocks[i].rows, &s->error));
        if (s->has_origins)
            RETURN_ON_ERROR(rfi_origins_view(&view->table, &s->error));
    }
    return RF_OK;
}

static rf_status transform_runs(server *s, const row_run *runs, size_t count)
{
    s->reader->coming.size = 0;
    for (const row_run *run = runs; run < runs + count; run++)
        reader_expect(s->reader, views_of(s)[run->table]->ids + run->first, run->count);
    for (const row_run *run = runs; run < runs + count; run++) {
        table *block = views_of(s)[run->table];

        for (size_t row = run->first; row < run->first + run->count; row++)
            RETURN_ON_ERROR(rfi_reader_transform(s->reader, block, row, block->ids[row], &s->out, &s->load));
    }
    return rfi_reader_end_batch(s->reader, &s->out, 0, &s->load);
}

static rf_status transform_together(server *s, const row_run *runs, size_t count)
{
    scratch *raw = &s->reader->stages->output;

    RETURN_ON_ERROR(scratch_begin(raw, s->out.capacity, &s->error));
    RETURN_ON_ERROR(rfi_table_append(&raw->table, (const table *const *)views_of(s), runs, count, &s->error));
    return rfi_reader_transform_all(s->reader, &raw->table, (placing){.each = raw->table.ids}, &s->out, &s->load);
}

static void expect_rows(server *s, table *block, size_t first, size_t count)
{
    if (first < block->rows)
        rfi_reader_expect_files(s->reader, block, first, min_u64(count, block->rows - first));
}

/*
 * The rows that follow a run in its block belong to the next batches. So each row tells of the files of the one that is
 * two batches a worker later, and the first of a block of all before that.
 */
static void expect_files(server *s, const request *t, const row_run *runs)
{
    const uint64_t batches = 2 * max_u64(word_get(&s->context->control->active), 1);
    const size_t ahead = batches * divide_up(t->capacity, s->settings->shuffle ? s->settings->own_shards : 1);

    for (const row_run *run = runs; run < runs + t->assemble.runs; run++)
        if (run->first == 0)
            expect_rows(s, views_of(s)[run->table], 0, ahead);
    for (const row_run *run = runs; run < runs + t->assemble.runs; run++)
        expect_rows(s, views_of(s)[run->table], run->first + ahead, run->count);
}

rf_status rfi_server_assemble(server *s, const request *t)
{
    const block_name *blocks = buffer_block(&s->buffer, BLOCK_ARGUMENTS);
    const row_run *runs = (const row_run *)(blocks + t->assemble.blocks);

    s->load.shards = t->assemble.shards;
    RETURN_ON_ERROR(rfi_server_enter_epoch(s, t->assemble.epoch, t->assemble.epoch));
    RETURN_ON_ERROR(view_blocks(s, blocks, t->assemble.blocks));
    RETURN_ON_ERROR(rfi_table_begin(&s->out, &s->buffer.store, t->capacity, &s->error));
    if (reader_expects_files(s->reader))
        expect_files(s, t, runs);
    if (s->context->source->batched)
        return transform_together(s, runs, t->assemble.runs);
    if (s->context->source->transforms)
        return transform_runs(s, runs, t->assemble.runs);
    return rfi_table_append(&s->out, (const table *const *)views_of(s), runs, t->assemble.runs, &s->error);
}

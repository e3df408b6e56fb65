#include "consumer/assembler.h"

#include "base/error.h"
#include "batch/notes.h"

void rfi_assembler_start(assembler *a, uint64_t pass, size_t turn)
{
    a->pass = pass;
    a->live = 0;
    for (size_t i = 0; i < a->count; i++)
        a->live += a->shards[i].pass == pass;
    a->turn = a->rule == TURNS_BY_ROW ? turn : a->count;
    a->failed = NULL;
    a->stirred = true;
}

void rfi_assembler_enter_pass(rf_loader *loader, assembler *a, uint64_t pass, bool in_series)
{
    for (shard *s = a->shards; s < a->shards + a->count; s++)
        if (!in_series || s->pass <= pass)
            rfi_shard_enter_pass(loader, s, pass);
    rfi_assembler_start(a, pass, 0);
}

/* Shards that share a part have its records in turn, so of those the one that has given the fewest is next. */
static wide_count precedence(const assembler *a, const shard *s)
{
    if (a->rule != TURNS_BY_PART)
        return s->assembled.batches;

    const wide_count part = shard_part(s, cursor_head_of(s->assembled.cursor.data).part);
    return part << 64 | (a->shares_parts ? s->assembled.records : 0);
}

/* The first of the live shards with the least precedence, or `count`. With `ready`, of those that have a block. */
static size_t choose_turn(rf_loader *loader, assembler *a, bool ready)
{
    wide_count least = ~(wide_count)0;
    size_t chosen = a->count;

    for (size_t i = 0; i < a->count; i++) {
        shard *s = &a->shards[i];

        if (s->pass != a->pass || precedence(a, s) >= least)
            continue;
        if (ready && !s->last_read)
            rfi_assembler_poll(loader, a, s);
        if (ready && !s->last_read)
            continue;
        least = precedence(a, s);
        chosen = i;
    }
    return chosen;
}

static inline void pass_turn(assembler *a)
{
    a->turn = a->turn + 1 < a->count ? a->turn + 1 : 0;
}

shard *rfi_assembler_turn(rf_loader *loader, assembler *a)
{
    if (a->rule == TURNS_BY_ROW) {
        while (a->shards[a->turn].pass != a->pass)
            pass_turn(a);
        return &a->shards[a->turn];
    }
    if (loader->options.unordered && (a->turn == a->count || !a->shards[a->turn].last_read))
        a->turn = choose_turn(loader, a, true);
    if (a->turn == a->count)
        a->turn = choose_turn(loader, a, false);
    return &a->shards[a->turn];
}

/* Has the shard's first block be one that a worker has served, or returns RF_AGAIN. */
static rf_status await_block(rf_loader *loader, assembler *a, shard *s, size_t lacking, rf_error *error)
{
    for (;;) {
        if (!s->blocks.first)
            RETURN_ON_ERROR(rfi_assembler_ask(loader, a, s, lacking, error));
        rfi_assembler_poll(loader, a, s);
        if (s->last_read && s->blocks.first->result.outcome == OUTCOME_SERVED)
            return RF_OK;
        a->stirred = true;
        if (s->last_read) {
            RETURN_ON_ERROR(rfi_shard_recover(loader, s, error));
        } else if (s->blocks.first) {
            a->awaited = s->blocks.first;
            return RF_AGAIN;
        }
    }
}

/* Makes room for one more item of a list, and returns it or NULL. */
static inline void *extend(bytes *list, size_t item_size)
{
    if (list->size + item_size > list->capacity && !rfi_bytes_reserve(list, list->size + item_size))
        return NULL;
    list->size += item_size;
    return list->data + list->size - item_size;
}

/* The step's use of the shard's first block, or NULL if memory runs out. */
static inline block_use *use_of(const assembler *a, shard *s, stream_step *step)
{
    if (s->step_number == a->step_number)
        return &step_uses(step)[s->use];

    block_use *use = extend(&step->uses, sizeof *use);
    if (!use)
        return NULL;
    *use = (block_use){.shard = s, .block = s->blocks.first, .notes_begin = s->note, .notes_end = s->note};
    use->block->users++;
    s->step_number = a->step_number;
    s->use = (uint32_t)(use - step_uses(step));
    return use;
}

/* A bad record goes with the row after it, or with the block's end. So it is the same batch's wherever blocks end. */
static void take_notes(shard *s, stream_step *step, block_use *use, size_t before_row)
{
    const unsigned char *notes = buffer_block(&use->block->batch->buffer, BLOCK_NOTES);

    while (s->note < use->block->result.notes_size && rfi_note_row(notes + s->note) < before_row) {
        s->note += rfi_notes_read(notes + s->note, NULL);
        s->assembled.records++;
        step->bad_records++;
    }
    use->notes_end = s->note;
}

static inline rf_status take_rows(shard *s, stream_step *step, block_use *use, uint32_t count, rf_error *error)
{
    row_run *run = extend(&step->runs, sizeof *run);

    if (!run)
        return rfi_error_no_memory(error);
    *run = (row_run){.table = s->use, .first = s->row, .count = count};
    step->rows += count;
    s->row += count;
    s->assembled.records += count;
    if (use->block->result.notes_size)
        take_notes(s, step, use, s->row);
    use->end = s->row;
    use->records = s->assembled.records;
    use->batches = s->assembled.batches;
    return RF_OK;
}

/* Bad records alone keep their batch's place, since it has been counted. Nothing counts a shard stage's batches. */
static bool is_empty_batch(const rf_loader *loader, const result *r)
{
    return r->notes_size && !r->tail && !loader->context.source->base->stages;
}

static rf_status close_block(rf_loader *loader, assembler *a, shard *s, stream_step *step, block_use *use,
                             rf_error *error)
{
    const result *r = &use->block->result;
    const uint64_t part = cursor_head_of(s->assembled.cursor.data).part;

    if (r->notes_size)
        take_notes(s, step, use, SIZE_MAX);
    if (a->rule == TURNS_BY_BLOCK || loader->options.keep_tails)
        s->assembled.batches += r->rows || r->blank || is_empty_batch(loader, r);
    RETURN_ON_ERROR(rfi_shard_pop(loader, s, error));
    use->closes = true;
    use->records = s->assembled.records;
    use->batches = s->assembled.batches;
    a->live -= r->tail;
    a->stirred = true;
    if (a->rule == TURNS_BY_BLOCK ||
        (a->rule == TURNS_BY_PART && (r->tail || cursor_head_of(s->assembled.cursor.data).part != part)))
        a->turn = a->count;
    return RF_OK;
}

static rf_status fail_with(assembler *a, job *block)
{
    a->failed = block;
    return (rf_status)block->result.status;
}

/* Takes what is due from a shard's first block. */
static inline rf_status take_turn(rf_loader *loader, assembler *a, shard *s, stream_step *step, rf_error *error)
{
    job *block = s->blocks.first;
    const result *r = &block->result;
    const uint32_t left = r->rows - s->row;
    block_use *use = use_of(a, s, step);

    if (!use)
        return rfi_error_no_memory(error);
    if (!left)
        return r->status == RF_OK ? close_block(loader, a, s, step, use, error) : fail_with(a, block);

    const bool one_row = (a->rule == TURNS_BY_ROW || a->shares_parts) && a->live > 1;
    const uint64_t due = one_row ? 1 : loader->options.batch_size - step->rows;
    RETURN_ON_ERROR(take_rows(s, step, use, (uint32_t)min_u64(due, left), error));
    if (a->rule == TURNS_BY_ROW)
        pass_turn(a);
    if (a->shares_parts)
        a->turn = a->count;

    /* Bad records after its last row belong to the shard's next turn. */
    if (s->row < r->rows || r->status != RF_OK || s->note < r->notes_size)
        return RF_OK;
    return close_block(loader, a, s, step, use, error);
}

/* Where each block is a batch. RF_END if this one makes none. */
static rf_status take_block(rf_loader *loader, assembler *a, shard *s, stream_step *step, rf_error *error)
{
    const result r = s->blocks.first->result;

    if (r.status != RF_OK)
        return fail_with(a, s->blocks.first);

    block_use *use = use_of(a, s, step);
    if (!use)
        return rfi_error_no_memory(error);
    if (r.rows)
        RETURN_ON_ERROR(take_rows(s, step, use, r.rows, error));
    RETURN_ON_ERROR(close_block(loader, a, s, step, use, error));
    a->cut_short = r.tail && r.rows;
    return r.rows || is_empty_batch(loader, &r) ? RF_OK : RF_END;
}

rf_status rfi_assembler_fill(rf_loader *loader, assembler *a, stream_step *step, rf_error *error)
{
    const rf_options *o = &loader->options;

    /* With more bad records than an epoch may have, the step is an error whatever follows. */
    while (step->rows < o->batch_size && step->bad_records <= o->max_skipped) {
        if (!a->live)
            return RF_END;

        shard *s = rfi_assembler_turn(loader, a);
        if (!s->last_read || s->blocks.first->result.outcome != OUTCOME_SERVED)
            RETURN_ON_ERROR(await_block(loader, a, s, o->batch_size - step->rows, error));
        if (!o->keep_tails) {
            RETURN_ON_ERROR(take_turn(loader, a, s, step, error));
            continue;
        }

        const rf_status status = take_block(loader, a, s, step, error);
        if (status != RF_END)
            return status;
    }
    return RF_OK;
}

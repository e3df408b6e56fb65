/* The delivered place of a stream's shards, into a state and out of one. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "batch/origins.h"
#include "consumer/stream_feed.h"
#include "plan/ranks.h"

static int compare_index(const void *index, const void *saved)
{
    const uint64_t a = *(const uint64_t *)index, b = ((const shard_state *)saved)->index;

    return (a > b) - (a < b);
}

rf_status rfi_stream_feed_resume(stream_feed *f, const state *saved, rf_error *error)
{
    for (size_t i = 0; i < f->assembler.count; i++) {
        shard_state *own = &f->shards[i].delivered;
        const shard_state *found =
            bsearch(&own->index, saved->shards, saved->shard_count, sizeof *found, compare_index);

        if (!found)
            return rfi_error_other_ranks(error,
                                         "the state is that of rank %" PRIu64 " of %" PRIu64
                                         ", and lacks shard %" PRIu64 "; give each rank its own",
                                         saved->rank, saved->world_size, own->index);
        if (!shard_state_copy(own, found))
            return rfi_error_no_memory(error);
        if (found->served)
            f->delivered_turn = (i + 1) % f->assembler.count;
    }
    return RF_OK;
}

static rf_status save_plan(stream_plan *to, const stream_plan *plan, uint64_t pass, rf_error *error)
{
    *to = *plan;
    to->count += plan->dormant;
    to->dormant = 0;
    if (pass != plan->reweighed_in)
        to->earlier_weights = 0;
    to->divisions = calloc(to->count, sizeof *plan->divisions);
    if (!to->divisions)
        return rfi_error_no_memory(error);
    memcpy(to->divisions, plan->divisions, to->count * sizeof *plan->divisions);
    return RF_OK;
}

rf_status rfi_stream_feed_save(rf_loader *loader, state *s, rf_error *error)
{
    const stream_feed *f = loader->feed;
    const assembler *a = &f->assembler;
    const bool resumable = source_can_resume(loader->context.source);

    if (!resumable && (!loader->untouched || loader->skip_until > loader->first_step))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "the source can be read only once, as a pipe can (it is not `replayable`), "
                            "so a state can be saved only between epochs");
    s->level = plan_keeps_ranks_level(&loader->options);
    s->place = f->delivered;
    s->first_step = is_passed_over(loader, &f->delivered, STEP_BATCH) ? loader->skip_until : 0;
    s->step_ranks = (uint64_t)loader->options.world_size;
    RETURN_ON_ERROR(save_plan(&s->plan, &loader->schedule.plan, s->place.pass, error));
    s->shards = calloc(a->count, sizeof *s->shards);
    if (!s->shards)
        return rfi_error_no_memory(error);
    for (size_t i = 0; i < a->count; i++) {
        shard_state *copy = &s->shards[s->shard_count++];

        if (!shard_state_copy(copy, &f->shards[i].delivered))
            return rfi_error_no_memory(error);
        copy->served = resumable && a->rule == TURNS_BY_ROW && i < f->delivered_turn;
        if (!resumable)
            shard_state_rewind(copy, s->place.pass);
    }
    return RF_OK;
}

rf_status rfi_marks_reserve(const rf_loader *loader, shard_state *place, rf_error *error)
{
    const size_t size = loader->schedule.plan.count * sizeof(uint64_t);
    bytes *marks = &place->marks;

    if (marks->size >= size)
        return RF_OK;
    if (!rfi_bytes_reserve(marks, size))
        return rfi_error_no_memory(error);
    memset(marks->data + marks->size, 0, size - marks->size);
    marks->size = size;
    return RF_OK;
}

void rfi_marks_keep(shard_state *place, const block_use *use, rf_batch *block)
{
    uint64_t *marks = (uint64_t *)place->marks.data;
    size_t count;

    if (use->closes && use->block->result.tail) {
        memset(marks, 0, place->marks.size);
        place->last_input = place->last_tokens = 0;
        return;
    }
    if (use->end <= place->rows)
        return;

    const record_origin *origins =
        rfi_origins_in_store(&block->buffer.store, use->block->request.capacity, place->rows, use->end, &count);
    for (const record_origin *o = origins; o < origins + count; o++) {
        const bool goes_on = o->input == place->last_input && o->turn == marks[o->input];

        place->last_input = o->input;
        place->last_tokens = (goes_on ? place->last_tokens : 0) + (o->is_piece ? o->tokens : 0);
        marks[o->input] = max_u64(marks[o->input], o->turn);
    }
}

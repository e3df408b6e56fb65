/* Joins the states of a job's ranks into that of one rank which does everything. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "plan/cursor.h"
#include "plan/state.h"

bool rfi_state_is_at_start(const state *s)
{
    for (size_t i = 0; i < s->shard_count; i++)
        if (s->shards[i].done || s->shards[i].tail_reached ||
            !cursor_is_fresh(cursor_head_of(s->shards[i].cursor.data)))
            return false;
    return s->position == 0;
}

static rf_status check_positions(const state *states, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const state *s = &states[i];
        if (s->missing_count)
            return rf_error_set(error, RF_ERR_STATE,
                                "state %zu was saved with batches delivered out of order, so only its own rank can "
                                "resume it; save at the end of an epoch, or without `unordered`",
                                i);
        if (s->epoch != states->epoch || s->position != states->position)
            return rf_error_set(error, RF_ERR_STATE,
                                "state 0 is at position %" PRIu64 " of epoch %" PRIu64 ", but state %zu at %" PRIu64
                                " of epoch %" PRIu64 "; save every rank at the same step",
                                states->position, states->epoch, i, s->position, s->epoch);
    }
    return RF_OK;
}

/* Moves the shards of state `number` to their places in `merged`. */
static rf_status take_shards(state *merged, state *from, size_t number, rf_error *error)
{
    /* A rank whose shards are shorter finishes first, and is then at the start of the next epoch. */
    const bool finished = from->epoch == merged->epoch + 1 && rfi_state_is_at_start(from);

    if (from->all_shards != merged->all_shards)
        return rf_error_set(error, RF_ERR_STATE, "state 0 has %" PRIu64 " shards, but state %zu has %" PRIu64,
                            merged->all_shards, number, from->all_shards);
    if (from->epoch != merged->epoch && !finished)
        return rf_error_set(error, RF_ERR_STATE,
                            "state %zu is in epoch %" PRIu64 ", but another is in epoch %" PRIu64
                            "; save every rank at the same step",
                            number, from->epoch, merged->epoch);
    for (size_t i = 0; i < from->shard_count; i++) {
        shard_state *place = &merged->shards[from->shards[i].index];
        if (place->cursor.data)
            return rf_error_set(error, RF_ERR_STATE,
                                "shard %" PRIu64 " is in state %zu and in an earlier one; give each rank's state once",
                                place->index, number);
        *place = from->shards[i];
        place->done |= finished;
        from->shards[i].cursor = (bytes){0};
    }
    return RF_OK;
}

/* The epoch's end is kept only if all ranks are at one step. Otherwise those that resume work it out afresh. */
static rf_status merge_steps(state *merged, const state *states, size_t count, rf_error *error)
{
    const state *first = states;

    while (first->epoch != merged->epoch)
        first++;
    merged->level = first->level;
    merged->dealt_for = first->dealt_for;
    merged->step = first->step;
    merged->steps = first->steps;
    merged->step_ranks = first->step_ranks;
    for (const state *s = states; s < states + count; s++) {
        const bool finished = s->epoch != merged->epoch;

        if (!finished && s->dealt_for != first->dealt_for)
            return rf_error_set(error, RF_ERR_STATE,
                                "states %td and %td divide the data differently; give those of one job, whose ranks "
                                "all have the same options",
                                first - states, s - states);
        if (finished ? first->step < first->steps : s->step != first->step || s->steps != first->steps)
            merged->steps = RF_UNKNOWN;
        if (!finished)
            merged->step = min_u64(merged->step, s->step);
    }
    return RF_OK;
}

static rf_status merge_shards(state *merged, state *states, size_t count, rf_error *error)
{
    rf_status status = RF_OK;
    uint64_t given = 0;

    for (size_t i = 0; i < count; i++)
        given += states[i].shard_count;
    if (given < merged->all_shards)
        return rf_error_set(error, RF_ERR_STATE,
                            "the states hold %" PRIu64 " of the %" PRIu64 " shards; give those of all %" PRIu64
                            " ranks",
                            given, merged->all_shards, states->world_size);
    merged->shards = calloc(merged->all_shards, sizeof *merged->shards);
    if (!merged->shards)
        return rfi_error_no_memory(error);
    merged->shard_count = merged->all_shards;
    for (size_t i = 0; status == RF_OK && i < count; i++)
        status = take_shards(merged, &states[i], i, error);
    return status == RF_OK ? merge_steps(merged, states, count, error) : status;
}

static char *merge(state *states, size_t count, rf_error *error)
{
    state merged = {.identity = states->identity,
                    .epoch = states->epoch,
                    .world_size = 1,
                    .batch_size = states->batch_size,
                    .position = states->position,
                    .all_shards = states->all_shards};

    for (size_t i = 0; i < count; i++) {
        if (rfi_identity_compare(&merged.identity, &states[i].identity, "another of the states", error) != RF_OK)
            return NULL;
        merged.epoch = min_u64(merged.epoch, states[i].epoch);
        merged.skipped = max_u64(merged.skipped, states[i].skipped);
    }

    const rf_status status =
        merged.all_shards ? merge_shards(&merged, states, count, error) : check_positions(states, count, error);
    char *text = status == RF_OK ? rfi_state_print(&merged, error) : NULL;
    rfi_state_free(&merged);
    return text;
}

char *rf_state_merge(const char *const *states, size_t count, rf_error *error)
{
    if (!states || !count) {
        rf_error_set(error, RF_ERR_ARGUMENT, "there are no states to merge");
        return NULL;
    }

    state *parsed = calloc(count, sizeof *parsed);
    if (!parsed) {
        rfi_error_no_memory(error);
        return NULL;
    }

    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < count; i++) {
        status = states[i] ? rfi_state_parse(&parsed[i], states[i], error)
                           : rf_error_set(error, RF_ERR_ARGUMENT, "it is NULL");
        if (status != RF_OK)
            rfi_error_prefix(error, "state %zu", i);
    }
    char *text = status == RF_OK ? merge(parsed, count, error) : NULL;
    for (size_t i = 0; i < count; i++)
        rfi_state_free(&parsed[i]);
    free(parsed);
    return text;
}

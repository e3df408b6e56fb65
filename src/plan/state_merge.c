/* Joins the states of a job's ranks into that of one rank which does everything. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "plan/cursor.h"
#include "plan/ranks.h"
#include "plan/state.h"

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

/* A rank that has had its RF_END and nothing since is in the next epoch, while the others may not be. */
static bool has_finished(const state *s, uint64_t epoch)
{
    return s->epoch == epoch + 1 && s->place.epoch == s->epoch && s->place.step == 0;
}

static bool is_same_plan(const stream_plan *a, const stream_plan *b)
{
    if (a->ranks != b->ranks || a->count != b->count)
        return false;
    return !a->count || memcmp(a->divisions, b->divisions, a->count * sizeof *a->divisions) == 0;
}

/* Such a rank may have gone on to a new plan, if its job had resumed under one that did not suit it. */
static bool is_at_next_start(const state *s, uint64_t epoch)
{
    return has_finished(s, epoch) && rfi_state_is_at_start(s);
}

/* `first` is the first of the states that is in the merged one's epoch. */
static rf_status check_stream(const state *states, const state *first, const state *s, rf_error *error)
{
    const bool finished = has_finished(s, first->epoch);

    if (is_at_next_start(s, first->epoch))
        return RF_OK;
    if (s->plan.shards != first->plan.shards)
        return rf_error_set(error, RF_ERR_STATE, "state %td has %" PRIu64 " shards, but state %td has %" PRIu64,
                            first - states, first->plan.shards, s - states, s->plan.shards);
    if (!finished && (s->epoch != first->epoch || s->place.epoch != first->place.epoch))
        return rf_error_set(error, RF_ERR_STATE,
                            "state %td is in epoch %" PRIu64 ", but another is in epoch %" PRIu64
                            "; save every rank at the same step",
                            s - states, s->epoch, first->epoch);
    if (!is_same_plan(&s->plan, &first->plan) || s->batch_size != first->batch_size)
        return rf_error_set(error, RF_ERR_STATE,
                            "states %td and %td divide the data differently; give those of one job, whose ranks "
                            "all have the same options",
                            first - states, s - states);
    return RF_OK;
}

/* How many shards of the first state's plan another stands for. No rank has two more than another. */
static uint64_t count_shards(const state *first, const state *from)
{
    if (!from->shard_count || !is_at_next_start(from, first->epoch))
        return from->shard_count;
    return min_u64(share_of(first->plan.shards, from->rank, from->world_size), first->shard_count + 1);
}

/* Moves the shards of state `number` to their places in `merged`. */
static rf_status take_shards(state *merged, const state *first, const state *from, size_t number, rf_error *error)
{
    const bool all_ended = is_at_next_start(from, merged->epoch);

    for (size_t i = 0; i < count_shards(first, from); i++) {
        const uint64_t index = all_ended ? from->rank + i * from->world_size : from->shards[i].index;
        shard_state *place = &merged->shards[index];

        if (place->cursor.data)
            return rf_error_set(
                error, RF_ERR_STATE,
                "shard %" PRIu64
                " is at one place in state %zu and at another in an earlier one; save every rank at the same step",
                place->index, number);
        *place = from->shards[all_ended ? 0 : i];
        place->index = index;
        if (all_ended)
            place->records = RF_UNKNOWN;
    }
    return RF_OK;
}

/* The epoch's end is kept only if all ranks are at one step. Otherwise those that resume work it out afresh. */
static void merge_place(stream_place *merged, const stream_place *first, const stream_place *other)
{
    const bool finished = other->epoch != first->epoch;

    if (finished ? first->step < first->steps : other->step != first->step || other->steps != first->steps)
        merged->steps = RF_UNKNOWN;
    if (!finished)
        merged->step = min_u64(merged->step, other->step);
    if (other->pass < merged->pass)
        merged->mid_pass = other->mid_pass;
    merged->pass = min_u64(merged->pass, other->pass);
}

/* The merged state borrows the plan and the cursors. */
static rf_status merge_streams(state *merged, const state *states, size_t count, rf_error *error)
{
    const state *first = states;
    uint64_t given = 0;

    while (first->epoch != merged->epoch)
        first++;
    merged->plan = first->plan;
    merged->level = first->level;
    merged->place = first->place;
    merged->step_ranks = first->step_ranks;
    merged->batch_size = first->batch_size;
    for (size_t i = 0; i < count; i++)
        given += count_shards(first, &states[i]);
    if (given < merged->plan.shards)
        return rf_error_set(error, RF_ERR_STATE,
                            "the states hold %" PRIu64 " of the %" PRIu64 " shards; give those of all %" PRIu64
                            " ranks",
                            given, merged->plan.shards, states->world_size);
    merged->shards = calloc(merged->plan.shards + 1, sizeof *merged->shards);
    if (!merged->shards)
        return rfi_error_no_memory(error);
    merged->shard_count = merged->plan.shards;
    for (size_t i = 0; i < count; i++) {
        RETURN_ON_ERROR(check_stream(states, first, &states[i], error));
        RETURN_ON_ERROR(take_shards(merged, first, &states[i], i, error));
        merge_place(&merged->place, &first->place, &states[i].place);
        merged->first_step = max_u64(merged->first_step, states[i].first_step);
    }
    return RF_OK;
}

/* The merged state borrows the bytes. A rank that has saved none carries none. */
static rf_status merge_carries(state *merged, const state *states, size_t count, rf_error *error)
{
    const state *first = states;

    while (first < states + count && !first->carriers)
        first++;
    if (first == states + count)
        return RF_OK;
    if (count != first->world_size || divide_up(first->carriers, count) > first->carry_count + 1)
        return rf_error_set(error, RF_ERR_STATE,
                            "the source carries bytes on each rank; give the states of all %" PRIu64,
                            first->world_size);
    merged->carries = calloc(first->carriers, sizeof *merged->carries);
    if (!merged->carries)
        return rfi_error_no_memory(error);
    merged->carry_count = merged->carriers = first->carriers;
    for (size_t i = 0; i < merged->carry_count; i++)
        merged->carries[i].index = i;
    for (const state *s = first; s < states + count; s++) {
        if (s->carriers && s->carriers != first->carriers)
            return rf_error_set(error, RF_ERR_STATE, "the ranks had different numbers of workers or shards");
        for (size_t i = 0; i < s->carry_count; i++)
            merged->carries[s->carries[i].index] = s->carries[i];
    }
    return RF_OK;
}

static rf_status merge_progress(state *merged, const state *states, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!rfi_progress_join(&merged->progress, &states[i].progress))
            return rfi_error_no_memory(error);
    rfi_progress_scale(&merged->progress, count, states->world_size);
    return RF_OK;
}

/* Tensor-parallel peers read as one rank. Frees each state that repeats another, and returns how many are left. */
static size_t drop_repeats(state *states, size_t count)
{
    size_t kept = 1;

    for (size_t i = 1; i < count; i++) {
        state next = states[i];
        const state *peer = states;

        while (peer < states + kept && peer->rank != next.rank)
            peer++;
        states[i] = (state){0};
        if (peer < states + kept && rfi_state_digest(peer) == rfi_state_digest(&next))
            rfi_state_free(&next);
        else
            states[kept++] = next;
    }
    return kept;
}

static char *merge(const state *states, size_t count, rf_error *error)
{
    state merged = {.identity = states->identity,
                    .epoch = states->epoch,
                    .world_size = 1,
                    .batch_size = states->batch_size,
                    .position = states->position};

    for (size_t i = 0; i < count; i++) {
        if (rfi_identity_compare(&merged.identity, &states[i].identity, "another of the states", error) != RF_OK)
            return NULL;
        merged.epoch = min_u64(merged.epoch, states[i].epoch);
        merged.skipped = max_u64(merged.skipped, states[i].skipped);
    }

    rf_status status =
        states->plan.shards ? merge_streams(&merged, states, count, error) : check_positions(states, count, error);
    if (status == RF_OK)
        status = merge_carries(&merged, states, count, error);
    if (status == RF_OK)
        status = merge_progress(&merged, states, count, error);

    char *text = status == RF_OK ? rfi_state_print(&merged, error) : NULL;
    rfi_progress_free(&merged.progress);
    free(merged.carries);
    free(merged.shards);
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
    char *text = status == RF_OK ? merge(parsed, drop_repeats(parsed, count), error) : NULL;
    for (size_t i = 0; i < count; i++)
        rfi_state_free(&parsed[i]);
    free(parsed);
    return text;
}

#include "plan/schedule.h"

#include <inttypes.h>

#include "base/error.h"
#include "plan/cursor.h"

void rfi_schedule_route(const schedule *s, route *r, uint64_t index, uint64_t epoch)
{
    const rf_options *o = s->options;
    const rf_shard shard = {.index = index, .count = o->shards, .epoch = epoch, .shuffle = o->shuffle, .seed = o->seed};

    route_init(r, &shard, s->source->parts, deal_hand(s->deal, index));
}

static uint64_t shard_length(const schedule *s, uint64_t index, uint64_t epoch)
{
    uint64_t length = 0;
    route r;

    if (s->deal->ranks)
        return s->deal->lengths[index];
    rfi_schedule_route(s, &r, index, epoch);
    for (uint64_t number = 0; number < r.count; number++)
        length += s->source->part_lengths[route_part(&r, number)];
    return length;
}

uint64_t rfi_schedule_left(const schedule *s, const shard_state *shard)
{
    if (shard->done)
        return 0;
    if (!s->source->part_lengths)
        return RF_UNKNOWN;

    const cursor_head at = cursor_head_of(shard->cursor.data);
    const uint64_t length = shard_length(s, shard->index, at.epoch);
    return length - min_u64(length, cursor_passed(at) + shard->taken);
}

static uint64_t batches_in(const rf_options *o, uint64_t samples)
{
    return o->drop_last ? samples / o->batch_size : divide_up(samples, o->batch_size);
}

/* Bad samples count as good. Skipping them can only leave a rank with fewer batches, which padding makes up. */
static uint64_t batches_of_rank(const schedule *s, uint64_t rank, const shard_state *all)
{
    const rf_options *o = s->options;
    uint64_t samples = 0, unmerged = 0;

    for (uint64_t index = rank; index < o->shards; index += (uint64_t)o->world_size) {
        const uint64_t left = all ? rfi_schedule_left(s, &all[index]) : s->deal->lengths[index];
        samples += left;
        unmerged += batches_in(o, left);
    }
    return o->keep_tails ? unmerged : batches_in(o, samples);
}

/* From the places of all shards, or with none from the start: the shortest rank's if tails are dropped. */
static uint64_t steps_left(const schedule *s, const shard_state *all)
{
    uint64_t fewest = UINT64_MAX, most = 0;

    for (uint64_t rank = 0; rank < (uint64_t)s->options->world_size; rank++) {
        const uint64_t batches = batches_of_rank(s, rank, all);
        fewest = min_u64(fewest, batches);
        most = max_u64(most, batches);
    }
    return s->options->drop_last ? fewest : most;
}

static rf_status balance(const schedule *s, deal *d, uint64_t ranks, rf_error *error)
{
    if (rfi_deal_balance(d, s->source->part_lengths, s->source->parts, s->options->shards, ranks))
        return RF_OK;
    return rfi_error_no_memory(error);
}

rf_status rfi_schedule_init(schedule *s, const rf_source_info *source, const rf_options *options, rf_error *error)
{
    *s = (schedule){.deal = &s->usual, .usual_steps = RF_UNKNOWN, .source = source, .options = options};
    if (plan_keeps_ranks_level(options) && source->part_lengths) {
        if (balance(s, &s->usual, (uint64_t)options->world_size, error) != RF_OK)
            return RF_ERR_MEMORY;
        s->usual_steps = steps_left(s, NULL);
    }
    if (options->steps_per_epoch)
        s->usual_steps = options->steps_per_epoch;
    rfi_schedule_rewind(s);
    return RF_OK;
}

void rfi_schedule_free(schedule *s)
{
    rfi_deal_free(&s->usual);
    rfi_deal_free(&s->inherited);
}

void rfi_schedule_rewind(schedule *s)
{
    rfi_deal_free(&s->inherited);
    s->deal = &s->usual;
    s->step = 0;
    s->steps = s->usual_steps;
}

/*
 * One rank's state says nothing of where the others are, so the plan that they all follow must be the one that they
 * followed. Uneven ranks may even be in different epochs.
 */
static rf_status check_own_state(const schedule *s, const state *saved, rf_error *error)
{
    const bool level = plan_keeps_ranks_level(s->options);

    if (level == saved->level && (!level || saved->step_ranks == (uint64_t)s->options->world_size))
        return RF_OK;
    return rf_error_set(error, RF_ERR_STATE,
                        "the state is that of rank %" PRIu64 " of %" PRIu64
                        " alone, whose ranks %s; resume with %s, or "
                        "join the states of all ranks with rf_state_merge()",
                        saved->rank, saved->world_size, saved->level ? "were kept in step" : "were uneven",
                        saved->level ? "that `world_size` and without `uneven_ranks`" : "`uneven_ranks`");
}

/* The cursors count the parts of the deal that the epoch began with, so that deal sees it out. */
static rf_status inherit_deal(schedule *s, const state *saved, rf_error *error)
{
    if (saved->dealt_for == s->usual.ranks)
        return RF_OK;
    s->deal = &s->inherited;
    if (saved->dealt_for && !s->source->part_lengths)
        return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"dealt_for\" needs the lengths of the parts");
    return saved->dealt_for ? balance(s, &s->inherited, saved->dealt_for, error) : RF_OK;
}

rf_status rfi_schedule_resume(schedule *s, const state *saved, rf_error *error)
{
    const uint64_t ranks = (uint64_t)s->options->world_size;
    const bool whole = state_has_all_shards(saved);

    if (whole && rfi_state_is_at_start(saved))
        return RF_OK;

    rf_status status = whole ? RF_OK : check_own_state(s, saved, error);
    if (status != RF_OK || (status = inherit_deal(s, saved, error)) != RF_OK)
        return status;

    /* The batches of all ranks together stay as many, so `steps_per_epoch` still marks the same share of the data. */
    s->step = saved->step * saved->step_ranks / ranks;
    if (s->options->steps_per_epoch || s->steps == RF_UNKNOWN)
        return RF_OK;
    if (saved->steps != RF_UNKNOWN && saved->step_ranks == ranks)
        s->steps = saved->steps;
    else if (whole)
        s->steps = s->step + steps_left(s, saved->shards);
    else
        return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"steps\" is missing");
    return RF_OK;
}

void rfi_schedule_save(const schedule *s, state *to)
{
    to->level = plan_keeps_ranks_level(s->options);
    to->dealt_for = s->deal->ranks;
    to->step = s->step;
    to->steps = s->steps;
    to->step_ranks = (uint64_t)s->options->world_size;
}

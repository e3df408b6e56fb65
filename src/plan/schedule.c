#include "plan/schedule.h"

#include <inttypes.h>

#include "base/error.h"
#include "plan/cursor.h"
#include "plan/keys.h"
#include "plan/ranks.h"

static uint64_t rank_weight(const deal *d, uint64_t rank)
{
    uint64_t total = 0;

    for (uint64_t group = rank; group < d->groups; group += d->ranks)
        total += d->weights[group];
    return total;
}

/*
 * A rank that is cut at the end of the epoch would lose the end of its longest part every time. So each of its groups
 * keeps the same share of its records, and the rank as many as the shortest has.
 */
static bool thin_ranks(schedule *s)
{
    const deal *d = &s->deal;
    uint64_t shortest = RF_UNLIMITED;

    s->kept = calloc(d->groups, sizeof *s->kept);
    if (!s->kept)
        return false;
    for (uint64_t rank = 0; rank < d->ranks; rank++)
        shortest = min_u64(shortest, rank_weight(d, rank));
    for (uint64_t rank = 0; rank < d->ranks; rank++) {
        const selection kept = {.kept = shortest, .period = rank_weight(d, rank)};
        uint64_t before = 0;

        for (uint64_t group = rank; group < d->groups; group += d->ranks) {
            s->kept[group] = selection_count(kept, before + d->weights[group]) - selection_count(kept, before);
            before += d->weights[group];
        }
    }
    return true;
}

rf_status rfi_schedule_init(schedule *s, stream_plan *plan, part_sizes parts, uint64_t length, bool makes_batches,
                            const rf_options *options, rf_error *error)
{
    const division *how = plan->divisions;

    *s = (schedule){.plan = *plan, .parts = parts, .length = length, .options = options};
    *plan = (stream_plan){0};
    s->counts_batches = !makes_batches && (parts.lengths || (length != RF_UNKNOWN && how->groups == 1));
    if (!rfi_division_deal(&s->deal, how, parts, s->plan.shards, s->plan.ranks) || (how->thin && !thin_ranks(s)))
        return rfi_error_no_memory(error);
    return RF_OK;
}

void rfi_schedule_free(schedule *s)
{
    stream_plan_free(&s->plan);
    rfi_deal_free(&s->deal);
    free(s->kept);
    s->kept = NULL;
}

static rf_shard shard_of(const schedule *s, uint64_t index, uint64_t pass)
{
    return (rf_shard){.size = sizeof(rf_shard),
                      .index = index,
                      .count = s->plan.shards,
                      .epoch = pass,
                      .shuffle = s->options->shuffle,
                      .seed = s->options->seed};
}

static uint64_t rotated_index(const schedule *s, uint64_t index, uint64_t pass)
{
    const rf_shard shard = shard_of(s, index, pass);

    return rfi_division_rotate(s->plan.divisions, &shard, s->plan.ranks);
}

bool rfi_schedule_share(const schedule *s, uint64_t index, uint64_t pass, shard_share *to, bytes *hand)
{
    const rf_shard shard = shard_of(s, index, pass);

    if (!rfi_share_init(to, &shard, s->plan.divisions, s->plan.ranks, &s->deal, hand))
        return false;
    to->division_count = s->plan.count;
    if (rfi_schedule_thinned(s, index, pass)) {
        const uint64_t group = to->told.index, period = s->deal.weights[group];
        const uint64_t phase = hash_pair(epoch_key(shard.seed, pass, KEY_THIN), group) % period;
        to->selection = (selection){.kept = s->kept[group], .period = period, .phase = phase};
    }
    return true;
}

/* Of a deal that has no table of lengths. */
static uint64_t sum_lengths(const schedule *s, uint64_t index, uint64_t pass)
{
    uint64_t length = 0;
    bytes hand = {0};
    shard_share own;
    route r;

    if (!rfi_schedule_share(s, index, pass, &own, &hand))
        return RF_UNKNOWN;
    rfi_route_init(&r, &own, s->parts);
    for (uint64_t number = 0; number < r.parts; number++)
        length += s->parts.lengths[rfi_route_part(&r, number)];
    rfi_bytes_free(&hand);
    return length;
}

uint64_t rfi_schedule_length(const schedule *s, uint64_t index, uint64_t pass)
{
    const division *how = s->plan.divisions;
    const uint64_t rotated = rotated_index(s, index, pass);
    uint64_t length = RF_UNKNOWN;

    if (s->kept)
        return s->kept[rotated];
    if (how->groups == 1)
        length = s->length;
    else if (how->deal == DEAL_BY_LENGTH)
        length = s->deal.weights[rotated % how->groups];
    else if (s->parts.lengths)
        length = sum_lengths(s, index, pass);
    if (length == RF_UNKNOWN)
        return RF_UNKNOWN;
    return share_of(length, rotated / how->groups, s->plan.shards / how->groups);
}

uint64_t rfi_schedule_thinned(const schedule *s, uint64_t index, uint64_t pass)
{
    if (!s->kept)
        return 0;

    const uint64_t group = rotated_index(s, index, pass);
    return s->deal.weights[group] - s->kept[group];
}

static uint64_t batches_in(const rf_options *o, uint64_t samples)
{
    return o->drop_last ? samples / o->batch_size : divide_up(samples, o->batch_size);
}

static uint64_t records_left(const schedule *s, uint64_t index, uint64_t pass, const shard_state *all)
{
    if (all && cursor_head_of(all[index].cursor.data).pass > pass)
        return 0;

    const uint64_t length = rfi_schedule_length(s, index, pass);
    return all ? length - min_u64(length, all[index].records) : length;
}

/* Bad samples count as good. Skipping them can only leave a rank with fewer batches, which padding makes up. */
static uint64_t batches_of_rank(const schedule *s, uint64_t rank, uint64_t pass, const shard_state *all)
{
    const rf_options *o = s->options;
    uint64_t samples = 0, unmerged = 0;

    for (uint64_t index = rank; index < s->plan.shards; index += (uint64_t)o->world_size) {
        const uint64_t left = records_left(s, index, pass, all);
        samples += left;
        unmerged += batches_in(o, left);
    }
    return o->keep_tails ? unmerged : batches_in(o, samples);
}

batch_counts rfi_schedule_batches(const schedule *s, uint64_t pass, const shard_state *all)
{
    batch_counts counts = {.fewest = RF_UNKNOWN};

    if (!s->counts_batches)
        return (batch_counts){RF_UNKNOWN, RF_UNKNOWN};
    for (uint64_t rank = 0; rank < (uint64_t)s->options->world_size; rank++) {
        const uint64_t batches = batches_of_rank(s, rank, pass, all);
        counts.fewest = min_u64(counts.fewest, batches);
        counts.most = max_u64(counts.most, batches);
    }
    return counts;
}

/* Ranks pad to the longest, or with `drop_last` end with the shortest. */
static uint64_t level_steps(const schedule *s, uint64_t pass, const shard_state *all)
{
    const batch_counts counts = rfi_schedule_batches(s, pass, all);

    return s->options->drop_last ? counts.fewest : counts.most;
}

uint64_t rfi_schedule_steps(const schedule *s, uint64_t pass)
{
    if (s->options->steps_per_epoch)
        return s->options->steps_per_epoch;
    return plan_keeps_ranks_level(s->options) ? level_steps(s, pass, NULL) : RF_UNKNOWN;
}

/*
 * One rank's state says nothing of where the others are, so the plan that they all follow must be the one that they
 * followed. Uneven ranks may even be in different epochs.
 */
static rf_status check_own_state(const schedule *s, const state *saved, rf_error *error)
{
    const rf_options *o = s->options;
    const bool level = plan_keeps_ranks_level(o);

    if (level != saved->level || (level && saved->step_ranks != (uint64_t)o->world_size))
        return rfi_error_other_ranks(
            error, "the state is that of rank %" PRIu64 " of %" PRIu64 " alone, whose ranks %s; resume with %s",
            saved->rank, saved->world_size, saved->level ? "were kept in step" : "were uneven",
            saved->level ? "that `world_size` and without `uneven_ranks`" : "`uneven_ranks`");
    if (level && saved->batch_size != o->batch_size)
        return rfi_error_other_ranks(error,
                                     "the state is that of rank %" PRIu64 " of %" PRIu64
                                     " alone, whose `batch_size` was %" PRIu64 "; resume with that",
                                     saved->rank, saved->world_size, saved->batch_size);
    return RF_OK;
}

rf_status rfi_schedule_resume(const schedule *s, const state *saved, stream_place *place, rf_error *error)
{
    const rf_options *o = s->options;
    const uint64_t ranks = (uint64_t)o->world_size;
    const bool whole = state_has_all_shards(saved);

    if (!whole)
        RETURN_ON_ERROR(check_own_state(s, saved, error));

    /* The samples of all ranks together stay as many, so `steps_per_epoch` still marks the same share of the data. */
    const wide_count samples = (wide_count)(saved->place.step * saved->step_ranks) * saved->batch_size;
    *place = saved->place;
    place->step = (uint64_t)(samples / o->batch_size / ranks);
    place->steps = rfi_schedule_steps(s, place->pass);
    if (o->steps_per_epoch || place->steps == RF_UNKNOWN)
        return RF_OK;

    const bool same_steps = saved->step_ranks == ranks && saved->batch_size == o->batch_size;
    if (saved->place.steps != RF_UNKNOWN && same_steps)
        place->steps = saved->place.steps;
    else if (whole)
        place->steps = place->step + level_steps(s, place->pass, saved->shards);
    else
        return rf_error_set(error, RF_ERR_STATE, "the state is damaged: \"steps\" is missing");
    return RF_OK;
}

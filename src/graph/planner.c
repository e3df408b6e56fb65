/*
 * A rank takes a row from each of its shards in turn, so a shuffle is even only while all of them last. The planner
 * therefore takes the most shards, up to 24 a rank, that the parts can be dealt to evenly. Shards share parts, which
 * multiplies the reading, only where there is no other way or the data is so small that it does not matter.
 *
 * The plan is saved with the state, so these choices may change from release to release.
 */
#include "graph/planner.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "graph/mix.h"
#include "plan/ending.h"
#include "plan/ranks.h"

/* Divisible by 1, 2, 3, 4, 6, 8 and 12, so the usual worker counts and world sizes get equal shares. */
enum { SHARDS_A_RANK = 24 };

/* The share of a mixed source that must come before a shard runs out of it, or in an endless mix repeats it. */
static const double EVEN = 0.9, EVEN_FOREVER = 0.98;

/* Of the data in a shuffle: see `ending`. */
static const double MOST_EARLY = 0.025, MOST_NARROW = 0.005;

/* Parts within one in this many of the largest need no table. */
enum { NEARLY_EQUAL = 20 };

/* A mix has fewer shards rather than do more than this many times the reading, or keep more decoders open in a rank. */
static const double MOST_REREADING = 2;
enum { MOST_DECODERS = 256 };

/* What a member of an unshuffled mix reads ahead in each shard, so that its file can be closed in between. */
#define READ_AHEAD (256 * KIB)
#define ALL_READ_AHEAD (64 * MIB) /* of a rank's members and shards together */

typedef struct {
    const rf_options *options;
    uint64_t ranks;
    bool endless;
    bool out_of_memory;
} planner;

static const uint64_t *weights_of(const rf_source *source)
{
    const part_sizes parts = source_part_sizes(source);

    return parts.lengths ? parts.lengths : parts.bytes;
}

static ending foresee_ending(planner *p, const rf_source *source, uint64_t groups)
{
    ending end = {.even = 1};

    if (groups > source->info.max_shards)
        return (ending){.early = 1};
    if (source->info.parts && groups > 1)
        p->out_of_memory |= !rfi_ending_foresee(&end, weights_of(source), source->info.parts, groups);
    return end;
}

static double evenness(planner *p, const rf_source *source, uint64_t groups)
{
    return foresee_ending(p, source, groups).even;
}

/* A model remembers its last batches best, so one shard that outlasts the rest is worse than one that ends early. */
static bool ends_well_mixed(planner *p, const rf_source *source, uint64_t groups)
{
    const ending end = foresee_ending(p, source, groups);

    return end.early <= MOST_EARLY && end.narrow <= MOST_NARROW;
}

/* Each shard that shares a part reads it for itself. */
static bool can_share(const rf_source *source)
{
    return source->info.replayable && !source_is_opaque(source);
}

static bool is_small(const planner *p, const rf_source *source)
{
    const uint64_t size = rfi_source_size(source);
    const bool counts_matter = p->endless && !source->info.part_lengths;

    if (source->base->layout.slow_to_open && source->info.parts > SHARDS_A_RANK && source->info.part_lengths)
        return false; /* each shard would open every part, and there are enough to deal */
    return source->base->has_layout && can_share(source) && size &&
           size <= (counts_matter ? SMALL_UNCOUNTED_SOURCE : SMALL_SOURCE);
}

/* The groups that so many shards make of a source. */
static uint64_t choose_groups(planner *p, const rf_source *source, uint64_t shards)
{
    const uint64_t most = source->info.max_shards;
    const bool must_be_even = p->endless || (p->options->shuffle && is_small(p, source));

    if (!source->info.iterable || (most >= shards && (!must_be_even || !can_share(source))))
        return shards;
    if (is_small(p, source) && (p->endless || evenness(p, source, shards) < EVEN))
        return 1;

    uint64_t groups = min_u64(shards, most);
    while (groups > 1 && (shards % groups != 0 || evenness(p, source, groups) < (p->endless ? EVEN_FOREVER : EVEN)))
        groups--;
    return groups;
}

/* How many times over a mix's data is read. Sources that are read to their end count by their size too. */
static double rereading(planner *p, const combination *mix, uint64_t shards)
{
    const mix_params *params = mix->params;
    double by_weight = 0, weights = 0, by_size = 0, sizes = 0;

    for (size_t i = 0; i < mix->count; i++) {
        const rf_source *source = mix->members[i].source;
        const uint64_t sharers = shards / choose_groups(p, source, shards);
        const double times = is_small(p, source) ? 1 : (double)sharers;
        const bool read_whole = params->until == RF_MIX_ALL && params->weights[i] > 0;
        const double size = read_whole ? (double)rfi_source_size(source) : 0;

        if (sharers > 1 && !can_share(source))
            return INFINITY;
        by_weight += params->weights[i] * times;
        weights += params->weights[i];
        by_size += size * times;
        sizes += size;
    }
    return fmax(by_weight / weights, sizes > 0 ? by_size / sizes : 0);
}

static uint64_t shards_of_mix(planner *p, const combination *mix)
{
    uint64_t decoders = 0;

    /* Only one reader can keep every source in its files' order. */
    if (!p->options->shuffle && !p->options->unordered)
        return p->ranks;
    for (const member *m = mix->members; m < mix->members + mix->count; m++)
        decoders += m->info->iterable && !source_can_park(m->source);

    const double least = rereading(p, mix, p->ranks);
    uint64_t each = clamp_u64(MOST_DECODERS / max_u64(decoders, 1), 1, SHARDS_A_RANK);
    while (each > 1 && !(rereading(p, mix, each * p->ranks) <= MOST_REREADING * least))
        each--;
    return each * p->ranks;
}

/* Ranks may disagree on their workers. Files, and what is made of them, should give the same batches on any machine. */
bool rfi_plan_follows_workers(const rf_source *source, const rf_options *options)
{
    const bool own_split = source->info.parts || source->base->mixes || source->base->has_layout ||
                           (source_makes_batches(source) && !source_is_opaque(source));

    return options->world_size == 1 && options->workers != RF_AUTO && !own_split;
}

static uint64_t choose_shards(planner *p, const rf_source *source)
{
    const rf_options *o = p->options;
    const uint64_t most = source->info.max_shards;

    if (o->shards)
        return o->shards;
    if (source_mix(source))
        return shards_of_mix(p, source_mix(source));
    if (rfi_plan_follows_workers(source, o))
        return clamp_u64((uint64_t)o->workers, 1, most);
    if (!o->shuffle || source_makes_batches(source))
        return max_u64(min_u64(most, SHARDS_A_RANK * p->ranks), p->ranks);
    if (is_small(p, source))
        return SHARDS_A_RANK * p->ranks;

    uint64_t each = SHARDS_A_RANK;
    while (each > 1 && !ends_well_mixed(p, source, each * p->ranks))
        each--;
    return each * p->ranks;
}

static bool are_nearly_equal(const uint64_t *weights, uint64_t parts)
{
    uint64_t least = RF_UNLIMITED, most = 0;

    for (uint64_t part = 0; part < parts; part++) {
        least = min_u64(least, weights[part]);
        most = max_u64(most, weights[part]);
    }
    return most - least <= most / NEARLY_EQUAL;
}

/* A table keeps the count of steps the same in every epoch, and lets a rank keep the files that it has fetched. */
static deal_rule choose_deal(const planner *p, const rf_source *source, uint64_t groups, bool counts_steps)
{
    const part_sizes parts = source_part_sizes(source);
    const deal_rule by_weight = parts.lengths ? DEAL_BY_LENGTH : DEAL_BY_SIZE;
    const uint64_t *weights = weights_of(source);

    if (!parts.count || groups == 1)
        return DEAL_IN_TURN;
    if (counts_steps && parts.lengths)
        return DEAL_BY_LENGTH;
    if (weights && p->endless)
        return by_weight;
    if (!p->options->shuffle)
        return DEAL_IN_TURN;
    if (weights && (!are_nearly_equal(weights, parts.count) || (source->base->layout.remote && p->ranks > 1)))
        return by_weight;
    return DEAL_STRATIFIED;
}

static uint64_t hash_sizes(const division *how, const rf_source *source)
{
    const part_sizes parts = source_part_sizes(source);
    const size_t size = parts.count * sizeof(uint64_t);
    uint64_t hash = 0;

    if (how->deal == DEAL_BY_LENGTH)
        hash = parts.lengths ? XXH3_64bits(parts.lengths, size) : ~how->sizes;
    if (how->deal == DEAL_BY_SIZE || how->slices > 1)
        hash = parts.bytes ? XXH3_64bits_withSeed(parts.bytes, size, hash) : ~how->sizes;
    return hash;
}

static rf_status refuse_sharing(const planner *p, const rf_source *source, uint64_t shards, rf_error *error)
{
    const uint64_t most = source->info.max_shards;

    return rf_error_set(
        error, RF_ERR_ARGUMENT, "%s is %" PRIu64 ", but the source can be split only %" PRIu64 " way%s, and %s",
        p->options->shards ? "`shards`" : "`world_size`", shards, most, most == 1 ? "" : "s",
        source_is_opaque(source) ? "its batches are opaque; have its `open` read one shard, and set its `max_shards`"
                                 : "can be read only once; save it with `ringfeed pack`, and open that");
}

/* `memory` is for the source's window in one shard. */
static rf_status divide(planner *p, division *how, const rf_source *source, const rf_options *o, uint64_t shards,
                        uint64_t memory, bool counts_steps, rf_error *error)
{
    *how = division_plain(choose_groups(p, source, shards));
    if (!source->info.iterable)
        return RF_OK;
    if (how->groups < shards && !can_share(source))
        return refuse_sharing(p, source, shards, error);
    how->deal = choose_deal(p, source, how->groups, counts_steps);
    how->redeal = o->shuffle && source->info.replayable && !source_is_opaque(source) && !source->base->layout.remote &&
                  (source->info.parts || how->groups < shards);
    if (o->shuffle && !source_makes_batches(source))
        rfi_plan_shuffling(how, source, o, shards, memory);
    how->sizes = hash_sizes(how, source);
    return RF_OK;
}

/* An eighth of the memory is shared equally, and the rest by size. The weights play no part, since they may change. */
static double share_of_memory(const rf_source *source, double streams, double total_size)
{
    if (total_size <= 0)
        return 1 / streams;
    return (1 / streams + 7 * (double)rfi_source_size(source) / total_size) / 8;
}

static rf_status divide_members(planner *p, stream_plan *plan, const combination *mix, uint64_t memory, rf_error *error)
{
    const mix_params *params = mix->params;
    rf_options o = *p->options;
    double streams = 0, total_size = 0;

    if (params->window && (!o.shuffle_window || params->window < o.shuffle_window))
        o.shuffle_window = params->window;
    for (const member *m = mix->members; m < mix->members + mix->count; m++) {
        if (!m->info->iterable)
            continue;
        streams++;
        total_size += rfi_source_size(m->source) ? (double)rfi_source_size(m->source) : -INFINITY;
    }
    for (size_t i = 0; i < mix->count; i++) {
        const rf_source *source = mix->members[i].source;
        const double part = source->info.iterable ? share_of_memory(source, streams, total_size) : 0;
        const uint64_t own = (uint64_t)(part * (double)memory);
        division *how = &plan->divisions[1 + i];

        RETURN_ON_ERROR(divide(p, how, source, &o, plan->shards, own, false, error));
        if (!o.shuffle && source->info.iterable && source_can_park(source)) {
            how->window_records = INT32_MAX;
            how->window_memory = clamp_u64(own, 1, READ_AHEAD);
        }
    }
    return RF_OK;
}

rf_status rfi_plan_stream(stream_plan *plan, const rf_source *source, const rf_options *options, rf_error *error)
{
    planner p = {.options = options, .ranks = (uint64_t)options->world_size, .endless = source->base->endless};
    const combination *mix = source_mix(source);
    const bool level = plan_keeps_ranks_level(options);

    *plan = (stream_plan){.shards = choose_shards(&p, source), .ranks = p.ranks, .count = mix ? 1 + mix->count : 1};
    plan->divisions = calloc(plan->count, sizeof *plan->divisions);
    if (!plan->divisions)
        return rfi_error_no_memory(error);

    const uint64_t memory =
        (options->shuffle ? options->shuffle_memory : ALL_READ_AHEAD) / divide_up(plan->shards, plan->ranks);
    division *how = plan->divisions;
    if (mix) {
        *how = division_plain(plan->shards);
        RETURN_ON_ERROR(divide_members(&p, plan, mix, memory, error));
    } else {
        RETURN_ON_ERROR(divide(&p, how, source, options, plan->shards, memory, level, error));
        how->thin = level && options->shuffle && options->drop_last && !options->steps_per_epoch &&
                    how->deal == DEAL_BY_LENGTH && how->groups == plan->shards && !source_makes_batches(source);
    }
    return p.out_of_memory ? rfi_error_no_memory(error) : RF_OK;
}

static bool fits(const division *how, const rf_source *source)
{
    const bool has_window = how->window_records || how->slices > 1;

    return how->sizes == hash_sizes(how, source) && !(has_window && source_makes_batches(source));
}

rf_status rfi_plan_check(const stream_plan *plan, const rf_source *source, rf_error *error)
{
    const combination *mix = source_mix(source);
    bool sound = plan->count == (mix ? 1 + mix->count : 1) && fits(plan->divisions, source);

    /* A mix's members are divided among all of its shards. */
    if (mix && plan->divisions->groups != plan->shards)
        sound = false;
    for (size_t i = 1; sound && mix && i < plan->count; i++)
        sound = fits(&plan->divisions[i], mix->members[i - 1].source);
    if (sound)
        return RF_OK;
    return rf_error_set(error, RF_ERR_STATE,
                        "the state's \"divisions\" are for parts of other sizes than this source has; open the data "
                        "as it was opened when the state was saved");
}

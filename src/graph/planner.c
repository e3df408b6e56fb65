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
#include "graph/shard_stage.h"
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

/* A stage keeps every shard's owner as busy as the next, so the workers should divide the shards. */
enum { LEAST_COSTLY_SHARDS = 6 };

/* Each shard of a stage that joins rows ends in a row or batch that is not full, so it should have this many. */
enum { LEAST_UNITS_A_SHARD = 32 };

typedef struct {
    const rf_options *options;
    uint64_t ranks;
    const plan_node *nodes, *end; /* the first is the whole source */
    bool out_of_memory;
} planner;

/* Writes the nodes beneath one after it, and returns their end. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the graph */
static plan_node *list_members(const plan_node *first, plan_node *parent)
{
    const size_t number = (size_t)(parent - first);
    const plan_node node = *parent;
    plan_node *next = parent + 1;

    if (!source_has_members(node.source))
        return next;

    const combination *c = node.source->base->combination;
    const mix_params *mix = node.source->base->mixes ? c->params : NULL;
    double total = 0;
    for (size_t i = 0; mix && i < c->count; i++)
        total += mix->weights[i];
    for (size_t i = 0; i < c->count; i++) {
        plan_node inner = node;

        inner.source = c->members[i].source;
        inner.parent = number;
        inner.member = i;
        inner.key = hash_mix(~node.key);
        if (mix) {
            inner.key = inner.path = hash_pair(node.path, c->members[i].key);
            inner.weight *= mix->weights[i] / total;
            inner.read_whole &= mix->until == RF_MIX_ALL && mix->weights[i] > 0;
            inner.endless |= mix->until == RF_MIX_FOREVER;
            inner.window = mix->window ? mix->window : node.window;
        }
        *next = inner;
        next = list_members(first, next);
    }
    return next;
}

plan_node *rfi_plan_nodes(const rf_source *source, rf_error *error)
{
    plan_node *nodes = calloc(source->base->divisions, sizeof *nodes);

    if (!nodes) {
        rfi_error_no_memory(error);
        return NULL;
    }
    *nodes = (plan_node){.source = source, .weight = 1, .read_whole = true};
    list_members(nodes, nodes);
    return nodes;
}

static bool is_leaf(const plan_node *n)
{
    return !source_has_members(n->source);
}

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

static bool is_small(const plan_node *n)
{
    const rf_source *source = n->source;
    const uint64_t size = rfi_source_size(source);
    const bool counts_matter = n->endless && !source->info.part_lengths;

    if (source->base->costly)
        return false; /* each shard would run the user's code on all of it */
    if (source->base->layout.slow_to_open && source->info.parts > SHARDS_A_RANK && source->info.part_lengths)
        return false; /* each shard would open every part, and there are enough to deal */
    return source->base->has_layout && can_share(source) && size &&
           size <= (counts_matter ? SMALL_UNCOUNTED_SOURCE : SMALL_SOURCE);
}

/* The groups that so many shards make of a source. */
static uint64_t choose_groups(planner *p, const plan_node *n, uint64_t shards)
{
    const rf_source *source = n->source;
    const uint64_t most = source->info.max_shards;
    const bool must_be_even = n->endless || (p->options->shuffle && is_small(n));

    if (!source->info.iterable || (most >= shards && (!must_be_even || !can_share(source))))
        return shards;
    if (is_small(n) && (n->endless || evenness(p, source, shards) < EVEN))
        return 1;

    uint64_t groups = min_u64(shards, most);
    while (groups > 1 && (shards % groups != 0 || evenness(p, source, groups) < (n->endless ? EVEN_FOREVER : EVEN)))
        groups--;
    return groups;
}

/* How many times over the leaves' data is read. Those that are read to their end count by their size too. */
static double rereading(planner *p, uint64_t shards)
{
    double by_weight = 0, by_size = 0, sizes = 0;

    for (const plan_node *n = p->nodes; n < p->end; n++) {
        if (!is_leaf(n))
            continue;

        const uint64_t sharers = shards / choose_groups(p, n, shards);
        const double times = is_small(n) ? 1 : (double)sharers;
        const double size = n->read_whole ? (double)rfi_source_size(n->source) : 0;
        if (sharers > 1 && !can_share(n->source))
            return INFINITY;
        by_weight += n->weight * times;
        by_size += size * times;
        sizes += size;
    }
    return fmax(by_weight, sizes > 0 ? by_size / sizes : 0);
}

/* The most shards a rank that leave each enough to fill many of a joining stage's rows or batches. */
static uint64_t most_for_stages(const planner *p)
{
    uint64_t most = SHARDS_A_RANK;

    for (const plan_node *n = p->nodes; n < p->end; n++) {
        const rf_source *base = n->source->base;

        if (base->stages && !n->endless)
            most = min_u64(most, rfi_shard_stage_units(base) / LEAST_UNITS_A_SHARD / p->ranks);
    }
    return max_u64(most, 1);
}

/* The next count to try. With a stage, those that keep the usual numbers of workers and ranks equally busy. */
static uint64_t fewer_than(const planner *p, uint64_t each)
{
    bool must_divide = p->nodes->source->base->costly;

    for (const plan_node *n = p->nodes; n < p->end; n++)
        must_divide |= n->source->base->stages;
    do
        each--;
    while (must_divide && each > 1 && (SHARDS_A_RANK % each != 0 || each % 3 != 0));
    return each;
}

/* `least_rereading` is that of a mix with one shard a rank. */
static bool mixes_well(planner *p, uint64_t shards, double least_rereading)
{
    const plan_node *leaf = p->end - 1;

    if (p->nodes->source->base->reweighs)
        return rereading(p, shards) <= MOST_REREADING * least_rereading;
    return !leaf->source->info.iterable || is_small(leaf) || ends_well_mixed(p, leaf->source, shards);
}

/* Shards that share a leaf's parts each run all that is in it, such as the stages beneath a concatenation. */
static bool sharing_spreads_work(const planner *p)
{
    for (const plan_node *n = p->nodes; n < p->end; n++)
        if (is_leaf(n) && n->source->base->costly)
            return false;
    return p->nodes->source->base->costly;
}

/* For a shuffle, or a mix in no order. */
static uint64_t shards_for_mixing(planner *p)
{
    uint64_t decoders = 0;

    for (const plan_node *n = p->nodes; n < p->end; n++)
        decoders += is_leaf(n) && n->source->info.iterable && !source_can_park(n->source);

    const uint64_t most = min_u64(most_for_stages(p), max_u64(MOST_DECODERS / max_u64(decoders, 1), 1));
    const double least_rereading = p->nodes->source->base->reweighs ? rereading(p, p->ranks) : 1;
    uint64_t each = fewer_than(p, most + 1);
    while (each > 1 && !mixes_well(p, each * p->ranks, least_rereading)) {
        if (sharing_spreads_work(p) && each <= LEAST_COSTLY_SHARDS && isfinite(rereading(p, each * p->ranks)))
            break;
        each = fewer_than(p, each);
    }
    return each * p->ranks;
}

/* Ranks may disagree on their workers. Files, and what is made of them, should give the same batches on any machine. */
bool rfi_plan_follows_workers(const rf_source *source, const rf_options *options)
{
    const bool own_split = source->info.parts || source_has_members(source) || source->base->has_layout ||
                           (source_makes_batches(source) && !source_is_opaque(source));

    return options->world_size == 1 && options->workers != RF_AUTO && !own_split;
}

/* An unshuffled stage is dealt by its own parts, which keeps the files' order, if there are enough for the ranks. */
static bool goes_through(const rf_source *source, const rf_options *o)
{
    const bool by_parts = source->info.parts && source->info.max_shards >= (uint64_t)o->world_size;

    return source_has_members(source) && (o->shuffle || !by_parts);
}

static uint64_t choose_shards(planner *p)
{
    const rf_source *source = p->nodes->source;
    const rf_options *o = p->options;
    const uint64_t most = source->info.max_shards;

    if (o->shards)
        return o->shards;

    /* Only one reader can keep every source of a mix in its files' order. */
    if (source->base->reweighs)
        return o->shuffle || o->unordered ? shards_for_mixing(p) : p->ranks;
    if (rfi_plan_follows_workers(source, o))
        return clamp_u64((uint64_t)o->workers, 1, most);
    if (!o->shuffle || (source_makes_batches(source) && !source->base->stages))
        return max_u64(min_u64(most, SHARDS_A_RANK * p->ranks), p->ranks);
    return shards_for_mixing(p);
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
static deal_rule choose_deal(const planner *p, const plan_node *n, uint64_t groups, bool counts_steps)
{
    const rf_source *source = n->source;
    const part_sizes parts = source_part_sizes(source);
    const deal_rule by_weight = parts.lengths ? DEAL_BY_LENGTH : DEAL_BY_SIZE;
    const uint64_t *weights = weights_of(source);

    if (!parts.count || groups == 1)
        return DEAL_IN_TURN;
    if (counts_steps && parts.lengths)
        return DEAL_BY_LENGTH;
    if (weights && n->endless)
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
static rf_status divide(planner *p, division *how, const plan_node *n, uint64_t shards, uint64_t memory,
                        bool counts_steps, rf_error *error)
{
    const rf_source *source = n->source;
    rf_options o = *p->options;

    if (n->window && (!o.shuffle_window || n->window < o.shuffle_window))
        o.shuffle_window = n->window;
    *how = division_plain(choose_groups(p, n, shards));
    if (!source->info.iterable)
        return RF_OK;
    if (how->groups < shards && !can_share(source))
        return refuse_sharing(p, source, shards, error);
    how->deal = choose_deal(p, n, how->groups, counts_steps);
    how->redeal = o.shuffle && source->info.replayable && !source_is_opaque(source) && !source->base->layout.remote &&
                  (source->info.parts || how->groups < shards);
    if (o.shuffle && !source_makes_batches(source))
        rfi_plan_shuffling(how, source, &o, shards, memory);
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

static rf_status divide_leaves(planner *p, stream_plan *plan, uint64_t memory, rf_error *error)
{
    double streams = 0, total_size = 0;

    for (const plan_node *n = p->nodes; n < p->end; n++) {
        if (!is_leaf(n) || !n->source->info.iterable)
            continue;
        streams++;
        total_size += rfi_source_size(n->source) ? (double)rfi_source_size(n->source) : -INFINITY;
    }
    for (const plan_node *n = p->nodes; n < p->end; n++) {
        const rf_source *source = n->source;
        division *how = &plan->divisions[n - p->nodes];

        *how = division_plain(plan->shards);
        if (!is_leaf(n) || !source->info.iterable)
            continue;

        const uint64_t own = (uint64_t)(share_of_memory(source, streams, total_size) * (double)memory);
        RETURN_ON_ERROR(divide(p, how, n, plan->shards, own, false, error));
        if (!p->options->shuffle && source_can_park(source)) {
            how->window_records = INT32_MAX;
            how->window_memory = clamp_u64(own, 1, READ_AHEAD);
        }
    }
    return RF_OK;
}

static rf_status make_plan(planner *p, stream_plan *plan, rf_error *error)
{
    const rf_source *source = p->nodes->source;
    const rf_options *o = p->options;
    const bool level = plan_keeps_ranks_level(o);

    *plan = (stream_plan){.shards = choose_shards(p), .ranks = p->ranks, .count = (size_t)(p->end - p->nodes)};
    plan->divisions = calloc(plan->count, sizeof *plan->divisions);
    if (!plan->divisions)
        return rfi_error_no_memory(error);

    const uint64_t memory = (o->shuffle ? o->shuffle_memory : ALL_READ_AHEAD) / divide_up(plan->shards, plan->ranks);
    if (plan->count > 1)
        return divide_leaves(p, plan, memory, error);

    division *how = plan->divisions;
    RETURN_ON_ERROR(divide(p, how, p->nodes, plan->shards, memory, level, error));
    how->thin = level && o->shuffle && o->drop_last && !o->steps_per_epoch && how->deal == DEAL_BY_LENGTH &&
                how->groups == plan->shards && !source_makes_batches(source);
    return RF_OK;
}

rf_status rfi_plan_stream(stream_plan *plan, const rf_source *source, const rf_options *options, rf_error *error)
{
    plan_node *nodes = rfi_plan_nodes(source, error);

    *plan = (stream_plan){0};
    if (!nodes)
        return RF_ERR_MEMORY;

    const size_t count = goes_through(source, options) ? source->base->divisions : 1;
    planner p = {.options = options, .ranks = (uint64_t)options->world_size, .nodes = nodes, .end = nodes + count};
    const rf_status status = make_plan(&p, plan, error);
    free(nodes);
    return p.out_of_memory ? rfi_error_no_memory(error) : status;
}

static bool fits(const division *how, const rf_source *source)
{
    const bool has_window = how->window_records || how->slices > 1;

    return how->sizes == hash_sizes(how, source) && !(has_window && source_makes_batches(source));
}

rf_status rfi_plan_check(const stream_plan *plan, const rf_source *source, rf_error *error)
{
    plan_node *nodes = rfi_plan_nodes(source, error);
    bool sound = plan->count == source->base->divisions || (plan->count == 1 && source->info.parts);

    if (!nodes)
        return RF_ERR_MEMORY;
    for (size_t i = 0; sound && i < plan->count; i++) {
        const division *how = &plan->divisions[i];

        /* Members are divided among all of the shards. */
        if (plan->count > 1 && !is_leaf(&nodes[i]))
            sound = how->groups == plan->shards && how->slices == 1 && !division_has_table(how);
        sound = sound && fits(how, nodes[i].source);
    }
    free(nodes);
    if (sound)
        return RF_OK;
    return rf_error_set(error, RF_ERR_STATE,
                        "the state's \"divisions\" are for parts of other sizes than this source has; open the data "
                        "as it was opened when the state was saved");
}

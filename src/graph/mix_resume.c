#include "graph/mix_resume.h"

#include "base/error.h"
#include "graph/mix_tree.h"
#include "graph/planner.h"

enum { NODE_LEAF, NODE_STAGE, NODE_MIX };

/* What goes into the new plan, and where each of its divisions was in the saved one. */
typedef struct {
    const plan_node *nodes;
    size_t count;
    stream_plan fresh;   /* made only if a source has been added */
    division *divisions; /* those of the nodes, and then the dormant ones */
    size_t *origins;     /* the count of saved divisions, for a new one */
    size_t total;
} adaptation;

/* 0 stands for a division that has no label. */
static uint64_t label_of(const plan_node *node)
{
    return node->key ? node->key : 1;
}

static uint64_t identity_of(const plan_node *nodes, size_t index)
{
    const plan_node *node = &nodes[index];
    const combination *above = index ? source_mix(nodes[node->parent].source) : NULL;
    const uint64_t own = above ? ((const mix_params *)above->params)->identities[node->member] : 0;

    if (source_mix(node->source))
        return hash_pair(own, NODE_MIX);
    return hash_pair(own, rfi_tree_input(node->source) ? NODE_STAGE : NODE_LEAF);
}

static const combination *named_mix_above(const plan_node *nodes, size_t index)
{
    const combination *mix = index ? source_mix(nodes[nodes[index].parent].source) : NULL;

    return mix && mix->members->name ? mix : NULL;
}

static bool is_idle(const plan_node *nodes, size_t index)
{
    const combination *mix = named_mix_above(nodes, index);

    return mix && ((const mix_params *)mix->params)->weights[nodes[index].member] == 0;
}

rf_status rfi_mixes_label_plan(stream_plan *plan, const rf_source *source, rf_error *error)
{
    plan->weights = rfi_mixes_digest(source);
    if (!rfi_mixes_have_names(source))
        return RF_OK;

    plan_node *nodes = rfi_plan_nodes(source, error);
    if (!nodes)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < plan->count; i++) {
        plan->divisions[i].node = label_of(&nodes[i]);
        plan->divisions[i].identity = identity_of(nodes, i);
        plan->divisions[i].idle = is_idle(nodes, i);
    }
    free(nodes);
    return RF_OK;
}

static size_t find_division(const stream_plan *plan, uint64_t node, size_t guess)
{
    size_t index = 0;

    if (guess < plan->count && plan->divisions[guess].node == node)
        return guess;
    while (index < plan->count && plan->divisions[index].node != node)
        index++;
    return index;
}

static rf_status refuse_node(const adaptation *a, size_t index, rf_error *error)
{
    while (index && !named_mix_above(a->nodes, index))
        index = a->nodes[index].parent;
    if (!index)
        return rf_error_set(error, RF_ERR_STATE,
                            "the state belongs to other stages than this source has; use those that it was saved with, "
                            "or start afresh");
    return rf_error_set(
        error, RF_ERR_STATE,
        "%s of the mix has other data, another tokenizer or other stages than when the state was saved; "
        "use those that it had, or give it a new name to read it from its start",
        rfi_member_title(named_mix_above(a->nodes, index), a->nodes[index].member).text);
}

/* A new source is divided among the shards that the state has. */
static rf_status plan_newcomers(adaptation *a, const stream_plan *saved, const rf_options *options, rf_error *error)
{
    rf_options o = *options;

    if (a->fresh.count)
        return RF_OK;
    o.shards = saved->shards;
    o.world_size = (int)saved->ranks;
    RETURN_ON_ERROR(rfi_plan_stream(&a->fresh, a->nodes->source, &o, error));
    return rfi_mixes_label_plan(&a->fresh, a->nodes->source, error);
}

static bool has_ended_shard(const state *saved)
{
    for (size_t i = 0; i < saved->shard_count; i++)
        if (cursor_head_of(saved->shards[i].cursor.data).pass > saved->place.pass)
            return true;
    return false;
}

/* A node that the state lacks must be a named source, or a part of one. */
static bool may_be_new(const adaptation *a, size_t index, const stream_plan *saved)
{
    return index && (named_mix_above(a->nodes, index) || a->origins[a->nodes[index].parent] == saved->count);
}

/* For a source that was not being read when the state was saved. */
static rf_status check_joining(const adaptation *a, size_t index, const state *saved, rf_error *error)
{
    const combination *mix = named_mix_above(a->nodes, index);

    if (!mix || is_idle(a->nodes, index) || ((const mix_params *)mix->params)->until != RF_MIX_ALL)
        return RF_OK;
    return has_ended_shard(saved) ? rfi_mixes_refuse_late(mix, a->nodes[index].member, error) : RF_OK;
}

static rf_status match_nodes(adaptation *a, const state *saved, const rf_options *options, rf_error *error)
{
    const stream_plan *plan = &saved->plan;

    for (size_t i = 0; i < a->count; i++) {
        const size_t origin = find_division(plan, label_of(&a->nodes[i]), i);
        const bool is_new = origin == plan->count;
        division *how = &a->divisions[i];

        a->origins[i] = origin;
        if (is_new && !may_be_new(a, i, plan))
            return refuse_node(a, i, error);
        if (is_new)
            RETURN_ON_ERROR(plan_newcomers(a, plan, options, error));
        *how = is_new ? a->fresh.divisions[i] : plan->divisions[origin];
        if (how->identity != identity_of(a->nodes, i))
            return refuse_node(a, i, error);
        if (is_new || how->idle)
            RETURN_ON_ERROR(check_joining(a, i, saved, error));
        how->idle = is_idle(a->nodes, i);
    }
    a->total = a->count;
    return RF_OK;
}

static void keep_dropped(adaptation *a, const stream_plan *saved)
{
    const stream_plan kept = {.divisions = a->divisions, .count = a->count};

    for (size_t i = 0; i < saved->count; i++) {
        if (find_division(&kept, saved->divisions[i].node, i) < kept.count)
            continue;
        a->divisions[a->total] = saved->divisions[i];
        a->divisions[a->total].idle = true;
        a->origins[a->total++] = i;
    }
}

static rf_status move_marks(const adaptation *a, shard_state *shard, rf_error *error)
{
    bytes *marks = &shard->marks;
    const uint64_t last_input = shard->last_input;
    const size_t count = marks->size / sizeof(uint64_t);
    bytes moved = {0};

    if (!count)
        return RF_OK;
    if (!rfi_bytes_reserve(&moved, a->total * sizeof(uint64_t)))
        return rfi_error_no_memory(error);
    moved.size = a->total * sizeof(uint64_t);
    for (size_t i = 0; i < a->total; i++) {
        ((uint64_t *)moved.data)[i] = a->origins[i] < count ? ((const uint64_t *)marks->data)[a->origins[i]] : 0;
        if (a->origins[i] == last_input)
            shard->last_input = i;
    }
    rfi_bytes_free(marks);
    *marks = moved;
    return RF_OK;
}

static rf_status adapt(adaptation *a, state *saved, const rf_options *options, rf_error *error)
{
    stream_plan *plan = &saved->plan;
    division *old = plan->divisions;

    a->divisions = calloc(a->count + plan->count, sizeof *a->divisions);
    a->origins = calloc(a->count + plan->count, sizeof *a->origins);
    if (!a->divisions || !a->origins)
        return rfi_error_no_memory(error);
    RETURN_ON_ERROR(match_nodes(a, saved, options, error));
    keep_dropped(a, plan);
    plan->divisions = a->divisions;
    plan->count = a->count;
    plan->dormant = a->total - a->count;
    a->divisions = old;
    for (shard_state *shard = saved->shards; shard < saved->shards + saved->shard_count; shard++) {
        RETURN_ON_ERROR(move_marks(a, shard, error));
        if (plan->dormant)
            RETURN_ON_ERROR(rfi_mixes_drop_from_shard(shard, plan, a->nodes->source, error));
    }
    return RF_OK;
}

/* One rank's place can be worked out from another's state only by a run that has had the same weights all along. */
static void note_weights(state *saved, const rf_source *source)
{
    stream_plan *plan = &saved->plan;
    const uint64_t weights = rfi_mixes_digest(source);

    if (plan->weights && plan->weights != weights && !rfi_state_is_at_start(saved))
        plan->earlier_weights = hash_pair(plan->earlier_weights, plan->weights);
    plan->weights = weights;
    plan->reweighed_in = saved->place.pass;
}

rf_status rfi_mixes_adapt_state(state *saved, const rf_source *source, const rf_options *options, rf_error *error)
{
    note_weights(saved, source);
    if (!rfi_mixes_have_names(source))
        return RF_OK;

    plan_node *nodes = rfi_plan_nodes(source, error);
    adaptation a = {.nodes = nodes, .count = source->base->divisions};
    const rf_status status = nodes ? adapt(&a, saved, options, error) : RF_ERR_MEMORY;
    stream_plan_free(&a.fresh);
    free(a.divisions);
    free(a.origins);
    free(nodes);
    return status;
}

#include "graph/mix_tree.h"

#include <xxhash.h>

#include "base/error.h"
#include "graph/planner.h"

const rf_source *rfi_tree_input(const rf_source *source)
{
    const combination *stage = source->base->stages ? source->base->combination : NULL;

    return stage ? stage->members->source : NULL;
}

const combination *rfi_tree_mix(const rf_source *source)
{
    while (rfi_tree_input(source))
        source = rfi_tree_input(source);
    return source_mix(source);
}

bool rfi_mixes_have_names(const rf_source *source) /* NOLINT(misc-no-recursion): as deep as the mixes nest */
{
    const combination *mix = rfi_tree_mix(source);

    for (size_t i = 0; mix && i < mix->count; i++)
        if (mix->members[i].name || rfi_mixes_have_names(mix->members[i].source))
            return true;
    return false;
}

uint64_t rfi_mixes_digest(const rf_source *source) /* NOLINT(misc-no-recursion): as deep as the mixes nest */
{
    const combination *mix = rfi_tree_mix(source);
    uint64_t digest = 0;

    if (!mix)
        return 0;

    const mix_params *p = mix->params;
    for (size_t i = 0; i < p->share_count; i++) {
        const size_t index = rfi_mix_find_member(mix, p->shares[i].key, i);

        digest = XXH3_64bits_withSeed(&p->shares[i], sizeof *p->shares, digest);
        digest = hash_pair(hash_pair(digest, p->identities[index]), rfi_mixes_digest(mix->members[index].source));
    }
    return digest;
}

static rf_status add_logs(mix_history *h, const plan_node *nodes, size_t count, rf_error *error)
{
    const bool stamps = rfi_mixes_have_names(nodes->source);

    for (size_t i = 0; i < count; i++) {
        const combination *mix = source_mix(nodes[i].source);
        if (!mix)
            continue;

        const mix_params *p = mix->params;
        mix_log *log = rfi_history_find(h, nodes[i].path);
        if (!log)
            log = rfi_history_add(h, nodes[i].path, p->shares, p->share_count);
        if (!log)
            return rfi_error_no_memory(error);
        log->division = (uint32_t)i;
        log->stamps = stamps;
    }
    return RF_OK;
}

rf_status rfi_mixes_open(mix_history *h, const rf_source *source, unsigned char *cursor, size_t *size, rf_error *error)
{
    RETURN_ON_ERROR(rfi_history_detach(h, cursor, size, error));

    plan_node *nodes = rfi_plan_nodes(source, error);
    const rf_status status = nodes ? add_logs(h, nodes, source->base->divisions, error) : RF_ERR_MEMORY;
    free(nodes);
    return status;
}

rf_status rfi_mixes_refuse_late(const combination *mix, size_t index, rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE,
                        "%s cannot join the mix this late in the epoch: a shard has come to the end of the others, and "
                        "would leave out its part of it. Finish the epoch without it, or resume from an earlier state",
                        rfi_member_title(mix, index).text);
}

static rf_status check_newcomers(const mix_log *log, const combination *mix, rf_error *error)
{
    const mix_params *p = mix->params;
    uint64_t end;
    const weighting *last = rfi_log_weighting(log, log->reached, &end);

    for (size_t i = 0; i < mix->count; i++)
        if (mix->members[i].name && p->weights[i] > 0 && !rfi_weighting_has(last, mix->members[i].key))
            return rfi_mixes_refuse_late(mix, i, error);
    return RF_OK;
}

static rf_status settle_logs(mix_history *h, const plan_node *nodes, size_t count, rf_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const combination *mix = source_mix(nodes[i].source);
        if (!mix)
            continue;

        const mix_params *p = mix->params;
        mix_log *log = rfi_history_find(h, nodes[i].path);
        if (log->exhausted && !nodes->source->base->endless)
            RETURN_ON_ERROR(check_newcomers(log, mix, error));
        if (!rfi_log_reweigh(log, log->reached, p->shares, p->share_count))
            return rfi_error_no_memory(error);
    }
    return RF_OK;
}

rf_status rfi_mixes_settle(mix_history *h, const rf_source *source, rf_error *error)
{
    plan_node *nodes = rfi_plan_nodes(source, error);
    const rf_status status = nodes ? settle_logs(h, nodes, source->base->divisions, error) : RF_ERR_MEMORY;

    free(nodes);
    return status;
}

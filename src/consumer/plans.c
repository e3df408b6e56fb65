/*
 * Which plan a stream follows: a new one, or that of the saved state. A state whose plan does not suit this loader
 * keeps it to the end of its epoch, since its cursors mean nothing under another.
 */
#include <inttypes.h>

#include "base/error.h"
#include "consumer/options.h"
#include "consumer/stream_feed.h"
#include "graph/mix_resume.h"
#include "graph/planner.h"
#include "plan/ranks.h"

enum { MOST_SHARDS_A_RANK = 4096 }; /* each is open at once, in some worker */

static const char *way_to_more_ranks(const rf_loader *loader)
{
    const rf_options *o = &loader->options;

    if (o->steps_per_epoch && (o->shuffle || loader->context.source->base->endless))
        return "; a stream that goes on from epoch to epoch keeps its shards, so resume on fewer, or begin a new run "
               "with `shards` set to the most ranks that it may have";
    return "; finish the epoch on fewer, and merge the states at its end";
}

static rf_status check_shards(const rf_loader *loader, uint64_t count, bool saved, rf_error *error)
{
    const rf_options *o = &loader->options;
    const uint64_t ranks = (uint64_t)o->world_size;
    const char *origin = saved ? "the state's shard count" : "`shards`";

    if (count < ranks)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "%s is %" PRIu64 ", which leaves nothing for some of the %" PRIu64
                            " ranks in `world_size`%s",
                            origin, count, ranks, saved ? way_to_more_ranks(loader) : "");
    if (count > MOST_SHARDS_A_RANK * ranks)
        return rf_error_set(error, RF_ERR_ARGUMENT, "%s is %" PRIu64 ", and the most is %d a rank", origin, count,
                            MOST_SHARDS_A_RANK);
    return RF_OK;
}

/* Ranks that end at different steps would hang at their next collective call, long after the start. */
static rf_status check_steps(const rf_loader *loader, const schedule *s, rf_error *error)
{
    const rf_source *source = loader->context.source;
    const rf_options *o = &loader->options;
    const bool own_batches = source_makes_batches(source);

    if (o->steps_per_epoch && s->counts_batches)
        return rfi_epochs_check_padding(o, rfi_schedule_batches(s, 0, NULL).most, error);
    if (!plan_keeps_ranks_level(o) || o->steps_per_epoch || s->counts_batches || source->base->endless)
        return RF_OK;

    const char *cause = "it is unknown how the stream's length divides among them";
    if (own_batches)
        cause = "the source makes its own batches, and their number is unknown";
    else if (source->base->stages)
        cause = "it is unknown how many samples its stages leave";
    else if (source->info.length == RF_UNKNOWN)
        cause = "the stream's length is unknown";

    const char *counting = "open a manifest from `ringfeed snapshot`, give `part_lengths`, ";
    if (source->base->stages)
        counting = "save the result with `ringfeed pack` and open that, ";
    if (own_batches || source->base->mixes)
        counting = "";
    return rf_error_set(error, RF_ERR_ARGUMENT,
                        "the %d ranks would end at different steps, since %s; %sset `steps_per_epoch`, or set "
                        "`uneven_ranks` if no rank waits for another",
                        o->world_size, cause, counting);
}

static rf_status make_schedule(const rf_loader *loader, schedule *s, stream_plan *plan, rf_error *error)
{
    const rf_source *source = loader->context.source;

    RETURN_ON_ERROR(rfi_schedule_init(s, plan, source_part_sizes(source), source->info.length,
                                      source_makes_batches(source), &loader->options, error));
    return check_steps(loader, s, error);
}

static rf_status plan_anew(const rf_loader *loader, schedule *s, rf_error *error)
{
    const rf_options *o = &loader->options;
    stream_plan plan = {0};

    if (o->shards)
        RETURN_ON_ERROR(check_shards(loader, o->shards, false, error));

    rf_status status = rfi_plan_stream(&plan, loader->context.source, o, error);
    if (status == RF_OK)
        status = rfi_mixes_label_plan(&plan, loader->context.source, error);
    if (status == RF_OK)
        status = make_schedule(loader, s, &plan, error);
    stream_plan_free(&plan);
    return status;
}

/* A shuffle gives the same global batches on any world size that divides the shards, so there its plan goes on. */
static bool suits(const stream_plan *plan, const rf_options *o)
{
    const uint64_t ranks = (uint64_t)o->world_size;

    if (plan->divisions->eager || (o->shards && o->shards != plan->shards))
        return false;
    return ranks == plan->ranks || (o->shuffle && plan->shards % ranks == 0);
}

/* An epoch that has room for a whole pass of every rank is simply that pass. */
static bool continues(const rf_loader *loader)
{
    const rf_source *source = loader->context.source;
    const rf_options *o = &loader->options;

    if (!o->steps_per_epoch || source_is_opaque(source) || loader->schedule.plan.divisions->eager)
        return false;
    return source->base->endless ||
           (o->shuffle && o->steps_per_epoch < rfi_schedule_batches(&loader->schedule, 0, NULL).most);
}

static rf_status inherit_plan(rf_loader *loader, state *saved, rf_error *error)
{
    const rf_options *o = &loader->options;
    const bool stays = suits(&saved->plan, o);
    const uint64_t shards = saved->plan.shards;

    if (o->shards && o->shards != shards)
        return rf_error_set(error, RF_ERR_STATE,
                            "the state has %" PRIu64 " shards, but `shards` is %" PRIu64 "; leave it at 0 to resume",
                            shards, o->shards);
    RETURN_ON_ERROR(check_shards(loader, shards, true, error));
    RETURN_ON_ERROR(rfi_mixes_adapt_state(saved, loader->context.source, o, error));
    RETURN_ON_ERROR(rfi_plan_check(&saved->plan, loader->context.source, error));

    const rf_status status = make_schedule(loader, &loader->schedule, &saved->plan, error);
    saved->plan.shards = shards;
    RETURN_ON_ERROR(status);

    /* The ranks of a stream that continues never begin a pass together, and what a shard carries is its own. */
    return stays || continues(loader) || loader->context.source->carries
               ? RF_OK
               : plan_anew(loader, &loader->next_schedule, error);
}

static void follow_schedule(rf_loader *loader)
{
    loader->options.shards = loader->schedule.plan.shards;
    loader->continues = continues(loader);
    loader->looks_ahead = rfi_options_look_ahead(&loader->options, loader->context.source);
}

rf_status rfi_plans_settle(rf_loader *loader, state *saved, rf_error *error)
{
    const rf_options *o = &loader->options;
    const bool inherits = saved && (suits(&saved->plan, o) || !rfi_state_is_at_start(saved));

    loader->shards_chosen = inherits || o->shards || !rfi_plan_follows_workers(loader->context.source, o);
    RETURN_ON_ERROR(inherits ? inherit_plan(loader, saved, error) : plan_anew(loader, &loader->schedule, error));
    follow_schedule(loader);

    /* The next epoch's parts are dealt anew, so nothing of it can be read ahead. */
    if (loader->next_schedule.plan.shards) {
        loader->begun = loader->looks_ahead;
        loader->looks_ahead = false;
    }
    return RF_OK;
}

void rfi_plans_change(rf_loader *loader)
{
    rfi_schedule_free(&loader->schedule);
    loader->schedule = loader->next_schedule;
    loader->next_schedule = (schedule){0};
    follow_schedule(loader);
}

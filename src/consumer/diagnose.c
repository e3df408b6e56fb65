/* What the counters say limits a job, and what to set. */
#include <inttypes.h>
#include <stdio.h>

#include "base/machine.h"
#include "consumer/loader.h"
#include "graph/mix.h"
#include "graph/planner.h"

/* Shares of time, from 0 to 1. */
typedef struct {
    double waited;  /* of the caller's, after its first batch */
    double busy;    /* of the workers' */
    double cpu;     /* of that of the CPUs which the loader may use */
    double wanted;  /* the same, with the time that the workers were ready to run and had no CPU; it may pass 1 */
    double blocked; /* of the workers' busy time: neither running nor ready to */
    double readers; /* of that of the workers which own shards */
} shares;

static double share(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static shares measure(rf_loader *loader, const rf_stats *stats)
{
    const settings *set = &loader->context.control->settings;
    const double start_up = clock_seconds(loader->first_wait);
    double busy = 0, alive = 0, cpu = 0, queued = 0, readers = 0;

    for (int i = 0; i < stats->peak_workers; i++) {
        rf_worker_stats w = {.size = sizeof w};

        rf_loader_worker_stats(loader, i, &w, NULL);
        busy += w.busy_seconds;
        alive += w.busy_seconds + w.idle_seconds;
        cpu += w.cpu_seconds < w.busy_seconds ? w.cpu_seconds : w.busy_seconds; /* spinning is no work */
        queued += w.pid ? clock_seconds(rfi_process_queued_time((pid_t)w.pid)) : 0;
        if (i + 1 == (int)set->addressed)
            readers = share(busy, alive);
    }
    return (shares){.waited = share(stats->workers ? stats->wait_seconds - start_up : busy, stats->seconds - start_up),
                    .busy = share(busy, alive),
                    .cpu = share(cpu, stats->seconds * set->cpus),
                    .wanted = share(cpu + queued, stats->seconds * set->cpus),
                    .blocked = 1 - share(cpu + queued, busy),
                    .readers = readers};
}

/* Whether more could be read at once if the batches did not have to come in order. */
static bool keeps_order(const rf_loader *loader)
{
    return loader->context.source->info.iterable && !loader->options.shuffle && !loader->options.unordered;
}

/* One worker may then be busy with a part that is too large to be read ahead, while the others wait. */
static bool waits_for_parts(const rf_loader *loader)
{
    return keeps_order(loader) && loader->context.source->info.parts && loader->schedule.plan.count == 1 &&
           loader->dispatch.prefetch.shards > 1 && loader->workers > 1 && !loader->options.prefetch;
}

static rf_bottleneck judge(const rf_loader *loader, const rf_stats *stats, const shares *s)
{
    const uint64_t shards = loader->dispatch.prefetch.shards;

    if (stats->batches < 2)
        return RF_BOTTLENECK_UNKNOWN;
    if (s->waited < 0.05)
        return RF_BOTTLENECK_CONSUMER;
    if (!stats->workers)
        return RF_BOTTLENECK_WORKERS;
    if (s->cpu > 0.8 || (s->wanted > 0.8 && s->busy > 0.8 && s->blocked < 0.2))
        return RF_BOTTLENECK_CPU;

    if (waits_for_parts(loader) && s->busy < 0.8)
        return RF_BOTTLENECK_PREFETCH;

    /* Where the count of shards follows that of the workers, more workers bring more shards. */
    const bool shards_fixed =
        loader->shards_chosen || loader->options.shards == loader->context.source->info.max_shards;
    if (shards && shards <= (uint64_t)stats->workers && shards_fixed && s->readers > 0.6 &&
        !(loader->context.source->transforms && s->busy > 0.8))
        return RF_BOTTLENECK_SHARDS;
    return s->busy < 0.6 ? RF_BOTTLENECK_PREFETCH : RF_BOTTLENECK_WORKERS;
}

static const char *how_to_add_shards(const rf_loader *loader)
{
    const rf_source *source = loader->context.source;

    if (source->base->reweighs && keeps_order(loader))
        return "a mix keeps its sources' order by reading them in one place, so set `unordered` or `shuffle`";
    if (loader->options.shards < source->info.max_shards)
        return "raise `shards`";
    return "split the data into more parts, as `ringfeed pack` does";
}

static bool is_small(const rf_source *source)
{
    const uint64_t size = rfi_source_size(source);

    return size && size <= SMALL_UNCOUNTED_SOURCE;
}

/* The most shards that read one part of a large source, each to keep some of its records. */
static uint64_t most_sharers(const rf_loader *loader)
{
    const stream_plan *plan = &loader->schedule.plan;
    plan_node *nodes = rfi_plan_nodes(loader->context.source, NULL);
    uint64_t most = 1;

    for (size_t i = 0; nodes && i < plan->count; i++)
        if (!is_small(nodes[i].source))
            most = max_u64(most, plan->shards / plan->divisions[i].groups);
    free(nodes);
    return most;
}

static void explain(const rf_loader *loader, rf_bottleneck bottleneck, const rf_stats *stats, const shares *s,
                    rf_error *advice)
{
    const unsigned cpus = loader->context.control->settings.cpus;
    const bool automatic = loader->options.workers == RF_AUTO;

    if (bottleneck == RF_BOTTLENECK_CONSUMER)
        rf_error_set(advice, RF_OK, ", so the loader keeps up: more workers would not help.");
    else if (bottleneck == RF_BOTTLENECK_CPU)
        rf_error_set(advice, RF_OK,
                     " and the workers use %.0f%% of %u CPU%s%s: give the job more CPUs or make samples cheaper; "
                     "more workers would not help.",
                     100 * s->cpu, cpus, cpus == 1 ? "" : "s", s->cpu > 0.8 ? "" : ", and other processes the rest");
    else if (bottleneck == RF_BOTTLENECK_SHARDS)
        rf_error_set(advice, RF_OK, " and no more than %" PRIu64 " can read the source at once: %s.",
                     loader->dispatch.prefetch.shards, how_to_add_shards(loader));
    else if (bottleneck == RF_BOTTLENECK_PREFETCH && waits_for_parts(loader))
        rf_error_set(advice, RF_OK,
                     " while the workers idle for %.0f%% of theirs, waiting for their files' turns: set `unordered` "
                     "if the order does not matter, or raise `batch_size` if batches take only microseconds.",
                     100 * (1 - s->busy));
    else if (bottleneck == RF_BOTTLENECK_PREFETCH)
        rf_error_set(advice, RF_OK,
                     " while the workers idle for %.0f%% of theirs: raise `prefetch` above %" PRIu64
                     " or set `unordered`, or raise `batch_size` if batches take only microseconds.",
                     100 * (1 - s->busy), stats->prefetch);
    else if (!stats->workers)
        rf_error_set(advice, RF_OK, ", loading in its own thread: set `workers`, to a number or to auto.");
    else if (automatic && (unsigned)stats->workers < loader->context.control->settings.most_workers)
        rf_error_set(advice, RF_OK,
                     " and the workers, always busy, use only %.0f%% of %u CPU%s: if their number stays at %d, raise "
                     "`max_memory` or `ulimit -u`.",
                     100 * s->cpu, cpus, cpus == 1 ? "" : "s", stats->workers);
    else
        rf_error_set(advice, RF_OK, " and the workers, always busy, use only %.0f%% of %u CPU%s: raise `%s` above %d.",
                     100 * s->cpu, cpus, cpus == 1 ? "" : "s", automatic ? "max_workers" : "workers", stats->workers);
}

static void name_slowest_stage(rf_loader *loader, rf_error *sentence)
{
    rf_stage_stats stage = {.size = sizeof stage}, slowest = {0};
    double total = 0;

    for (size_t i = 0; rf_loader_stage_stats(loader, i, &stage, NULL) == RF_OK; i++) {
        total += stage.seconds;
        if (stage.seconds > slowest.seconds)
            slowest = stage;
    }
    if (loader->outline.count < 2 || !slowest.name)
        return;

    const bool is_named = slowest.source && loader->outline.name_count > 1;
    rf_error_set(sentence, RF_OK, " The slowest stage is %s%s%s, with %.0f%% of the stages' time.", slowest.name,
                 is_named ? " of " : "", is_named ? slowest.source : "", 100 * slowest.seconds / total);
}

rf_bottleneck rf_loader_diagnose(rf_loader *loader, char *text, size_t size)
{
    rf_stats stats = {.size = sizeof stats};
    rf_error advice;

    rf_loader_stats(loader, &stats, NULL);

    const shares s = measure(loader, &stats);
    const rf_bottleneck bottleneck = judge(loader, &stats, &s);
    if (bottleneck == RF_BOTTLENECK_UNKNOWN) {
        snprintf(text, size, "Too few batches have been delivered to tell what limits the job.");
        return bottleneck;
    }
    explain(loader, bottleneck, &stats, &s, &advice);

    const uint64_t sharers = bottleneck == RF_BOTTLENECK_CONSUMER ? 1 : most_sharers(loader);
    rf_error slowest = {.message = ""}, sharing = {.message = ""};
    if (bottleneck != RF_BOTTLENECK_CONSUMER)
        name_slowest_stage(loader, &slowest);
    if (sharers > 1)
        rf_error_set(&sharing, RF_OK,
                     " The data has too few parts, so some is read %" PRIu64
                     " times over: split it, as `ringfeed pack` does.",
                     sharers);
    snprintf(text, size, "The caller waits for %.0f%% of its time%s%s%s", 100 * s.waited, advice.message,
             slowest.message, sharing.message);
    return bottleneck;
}

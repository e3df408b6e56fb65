/* Loads for a moment in this process, and prints the plan with the time that each stage took. */
#include "cli/plan.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/common/console.h"

#define TRIAL_TIME (250 * MILLISECOND)
enum { TRIAL_BATCHES = 1024, NAME_WIDTH = 28 };

/* A failure only ends it: the samples that are shown, and `ringfeed verify`, report those. */
static void run_trial(rf_loader *loader)
{
    const uint64_t start = clock_now();
    rf_batch *batch;

    for (int i = 0; i < TRIAL_BATCHES && clock_now() - start < TRIAL_TIME; i++) {
        if (rf_loader_next(loader, &batch, NULL) != RF_OK)
            return;
        rf_batch_release(batch);
    }
}

static double total_seconds(rf_loader *loader)
{
    rf_stage_stats stage = {.size = sizeof stage};
    double total = 0;

    for (size_t i = 0; rf_loader_stage_stats(loader, i, &stage, NULL) == RF_OK; i++)
        total += stage.seconds;
    return total;
}

static void print_stage(const rf_stage_stats *stage, double total)
{
    int width = printf("  %*s%s", 2 * (int)stage->depth, "", stage->name);

    if (stage->depth && stage->source)
        width += printf(" (%s)", stage->source);
    printf("%*s %-12s", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "",
           stage->in_shard ? "in the shard" : "any worker");
    if (total > 0)
        printf(" %8.1f ms %3.0f%%", 1000 * stage->seconds, 100 * stage->seconds / total);
    if (stage->readers > 1)
        printf("  %" PRIu64 " shards read each part", stage->readers);
    putchar('\n');
}

static void print_stages(rf_loader *loader)
{
    const double total = total_seconds(loader);
    rf_stage_stats stage = {.size = sizeof stage};
    rf_stats stats = {.size = sizeof stats};

    rf_loader_stats(loader, &stats, NULL);
    fputs("plan         ", stdout);
    if (stats.shards)
        printf("%" PRIu64 " shard%s; ", stats.shards, plural(stats.shards));
    fputs("the last stage first", stdout);
    if (total > 0)
        printf(", with its own time up to sample %" PRIu64, stats.samples);
    putchar('\n');
    for (size_t i = 0; rf_loader_stage_stats(loader, i, &stage, NULL) == RF_OK; i++)
        print_stage(&stage, total);
}

void print_plan(rf_source *source, rf_options options)
{
    rf_stage_stats second = {.size = sizeof second};
    rf_error error;

    options.workers = 0;
    options.epochs = options.epoch + 1;
    options.on_error = RF_ON_ERROR_SKIP;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    if (!loader)
        fail_with(&error);
    if (rf_loader_stage_stats(loader, 1, &second, NULL) == RF_OK) {
        if (rf_source_describe(source)->replayable)
            run_trial(loader);
        print_stages(loader);
    }
    rf_loader_close(loader);
}

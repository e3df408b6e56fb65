/* loaderbench grid: loading and training are both sleeps, so what is left to see is how well they overlap. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cli/common/console.h"
#include "cli/common/flags.h"
#include "commands.h"
#include "report/plot.h"
#include "report/results.h"
#include "rig/consumer.h"
#include "rig/timing.h"

typedef struct {
    list workers, load_ms, step_ms, kinds;
    uint64_t batches, sample_bytes;

    results *results;
    figure figure;
    size_t cells_begun;
    double worst; /* the greatest ratio over its ideal, among the kinds that can reach it */
} grid;

/* The cells that differ only in their workers. */
typedef struct {
    source_kind kind;
    double load_ms, step_ms;
} curve;

typedef struct {
    uint64_t batches, loads;
    double seconds, ideal_seconds;
} cell;

static const column columns[] = {{"kind", 0},  {"workers", 0}, {"load_ms", AS_IS}, {"step_ms", AS_IS}, {"batches", 0},
                                 {"loads", 0}, {"seconds", 3}, {"ratio", 3},       {"ideal", 3},       {NULL, 0}};

static cell measure_cell(const grid *g, const curve *c, int workers)
{
    synthetic recipe = {.kind = c->kind,
                        .length = g->batches,
                        .sample_bytes = g->sample_bytes,
                        .wait_seconds = c->load_ms / 1e3,
                        .tally = map_shared(sizeof(tally))};
    const size_t cells = g->kinds.count * g->load_ms.count * g->step_ms.count * g->workers.count;
    cell result = {0};
    double stepped = 0;

    progress("cell %zu of %zu: %s, load %g ms, step %g ms, %d workers", g->cells_begun, cells, kind_names[c->kind],
             c->load_ms, c->step_ms, workers);

    const double start = now();
    rf_loader *loader = open_synthetic_loader(&recipe, (rf_options){.workers = workers, .epochs = 1});
    for (rf_batch *batch; (batch = next_batch(loader)); result.batches++) {
        stepped += sleep_for(c->step_ms / 1e3);
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    result.seconds = now() - start;

    /* Sleeps overshoot, so the ideal is built on what they took in this very cell. */
    result.loads = recipe.tally->loads;
    const double load = (double)recipe.tally->slept_ns / 1e9 / (double)result.loads;
    result.ideal_seconds = pipeline_seconds(g->batches, workers, load, stepped / (double)result.batches);
    munmap(recipe.tally, sizeof(tally));
    return result;
}

static void report_cell(results *r, const curve *c, int workers, const cell *result, double ratio, double ideal)
{
    results_text(r, kind_names[c->kind]);
    results_number(r, workers);
    results_number(r, c->load_ms);
    results_number(r, c->step_ms);
    results_number(r, (double)result->batches);
    results_number(r, (double)result->loads);
    results_number(r, result->seconds);
    results_number(r, ratio);
    results_number(r, ideal);
}

/* Returns the cell with the most loads. */
static cell measure_curve(grid *g, const curve *c, size_t panel, size_t look)
{
    plot_add_series(&g->figure, panel, look, true);
    series *measured = plot_add_series(&g->figure, panel, look, false), *best = measured - 1;
    cell alone = {0}, busiest = {0};

    if (panel == 0)
        snprintf(measured->label, sizeof measured->label, "load %g ms, step %g ms", c->load_ms, c->step_ms);

    for (size_t i = 0; i < g->workers.count; i++) {
        const int workers = (int)g->workers.values[i];

        g->cells_begun++;
        if (i == 0)
            alone = measure_cell(g, c, 0);

        const cell result = workers ? measure_cell(g, c, workers) : alone;
        const double ratio = result.seconds / alone.seconds, ideal = workers ? result.ideal_seconds / alone.seconds : 1;
        report_cell(g->results, c, workers, &result, ratio, ideal);
        plot_add_point(measured, workers, ratio);
        plot_add_point(best, workers, ideal);
        if (c->kind != KIND_REPLICATED && workers && ideal > 0)
            g->worst = fmax(g->worst, ratio / ideal);
        if (result.loads > busiest.loads)
            busiest = result;
    }
    return busiest;
}

static void measure_kind(grid *g, size_t panel)
{
    static const char *const titles[] = {"map: indices are assigned", "iterable: each reads its shard",
                                         "replicated: each reads it all"};
    const source_kind kind = (source_kind)g->kinds.values[panel];
    cell busiest = {0};

    for (size_t look = 0; look < g->load_ms.count * g->step_ms.count; look++) {
        const curve c = {kind, g->load_ms.values[look / g->step_ms.count], g->step_ms.values[look % g->step_ms.count]};
        const cell result = measure_curve(g, &c, panel, look);

        if (result.loads > busiest.loads)
            busiest = result;
    }
    snprintf(g->figure.panels[panel].title, LABEL_SIZE, "%s", titles[kind]);
    snprintf(g->figure.panels[panel].subtitle, LABEL_SIZE, "%s%" PRIu64 " batches from %" PRIu64 " loads",
             busiest.loads > g->batches ? "up to " : "", busiest.batches, busiest.loads);
}

int grid_main(int argc, char **argv)
{
    grid g = {.workers = {5, {0, 1, 2, 3, 4}},
              .load_ms = {2, {10, 1}},
              .step_ms = {2, {10, 1}},
              .kinds = {3, {KIND_MAP, KIND_ITERABLE, KIND_REPLICATED}},
              .batches = 100,
              .sample_bytes = 8};
    results_format format = {0};
    const char *plot = NULL;
    const flag flags[] = {
        {"workers", "LIST", "worker counts", 0, RF_MAX_WORKERS, .wholes = &g.workers},
        {"load-ms", "LIST", "the sleep that loads a batch", 0, 1e6, .numbers = &g.load_ms},
        {"step-ms", "LIST", "the sleep that trains on a batch", 0, 1e6, .numbers = &g.step_ms},
        {"batches", "N", "batches in the data", 1, 1e9, .whole = &g.batches},
        {"sample-bytes", "BYTES", "the size of a batch's one sample", 1, 0x1p34, .bytes = true,
         .whole = &g.sample_bytes},
        {"kinds", .help = "the kinds of source", .chosen = &g.kinds, .choices = kind_names},
        {"plot", "FILE.svg", "also draw the kinds side by side", .text = &plot},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {.usage = "loaderbench grid [OPTION]...",
                            .about = "Loads batches that take one sleep to load and another to train on. `ratio` is\n"
                                     "the time over the time with no workers, and `ideal` the least that a pipeline\n"
                                     "could reach. A replicated source ignores its shard, so every worker loads\n"
                                     "everything. The defaults take about a minute.",
                            .examples =
                                "  loaderbench grid --plot grid.svg\n"
                                "  loaderbench grid --kinds map --workers 0,2,8 --load-ms 20 --step-ms 2 --json\n",
                            .flags = flags};

    flags_parse(&command, argc, argv);
    g.results = results_open(format, "cells", columns);
    plot_check_path(plot);

    g.figure = (figure){.title = "Time to load and train on every batch, relative to no workers",
                        .caption = "Lower is faster. The pale band of each colour is the best that a pipeline could do "
                                   "with the same sleeps.",
                        .x_label = "workers",
                        .y_label = "time / time with no workers (log scale)",
                        .log_y = true,
                        .panel_count = g.kinds.count};
    for (size_t panel = 0; panel < g.kinds.count; panel++)
        measure_kind(&g, panel);
    snprintf(plot_add_series(&g.figure, 0, GREY, true)->label, LABEL_SIZE, "ideal");

    if (g.worst > 0)
        results_note(g.results, NULL, "The worst map or iterable cell took %.1f%% longer than its ideal.",
                     100 * (g.worst - 1));
    results_close(g.results);
    plot_write(&g.figure, plot);
    return EXIT_SUCCESS;
}

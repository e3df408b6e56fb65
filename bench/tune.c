/* loaderbench tune: throughput against workers, what workers=auto makes of the same job, and what limits it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "cli/common/console.h"
#include "commands.h"
#include "report/plot.h"
#include "report/results.h"
#include "rig/consumer.h"
#include "workload.h"

/* A count is good enough once it has this share of the best rate: a difference below that is mostly noise. */
#define ENOUGH 0.95

typedef struct {
    workload work;
    list workers;
    double seconds, settle;
    rf_source *source;
    char subject[256]; /* for the plot's title */

    list rates; /* samples a second, for each of `workers` */
    double auto_rate;
    int auto_workers;
    rf_bottleneck bottleneck;
    char diagnosis[1024];
} tuning;

static const column columns[] = {
    {"auto", 0}, {"workers", 0}, {"samples_per_s", AS_IS}, {"share_of_best", 3}, {NULL, 0}};

static const char *const bottleneck_names[] = {
    [RF_BOTTLENECK_UNKNOWN] = "unknown", [RF_BOTTLENECK_CONSUMER] = "consumer", [RF_BOTTLENECK_WORKERS] = "workers",
    [RF_BOTTLENECK_CPU] = "cpu",         [RF_BOTTLENECK_SHARDS] = "shards",     [RF_BOTTLENECK_PREFETCH] = "prefetch"};

static double measure(tuning *t, int workers)
{
    const double step = t->work.step_ms / 1e3;
    rf_loader *loader = workload_start(&t->work, t->source, workers);

    /* A fixed count needs only to get its processes and buffers going. */
    consume_for(loader, workers == RF_AUTO ? t->settle : fmin(t->settle, 0.25), step);

    const double rate = consume_for(loader, t->seconds, step);
    if (workers == RF_AUTO) {
        t->auto_workers = stats_of(loader).workers;
        t->bottleneck = rf_loader_diagnose(loader, t->diagnosis, sizeof t->diagnosis);
    }
    workload_stop(loader);
    return rate;
}

static void measure_all(tuning *t)
{
    for (size_t i = 0; i < t->workers.count; i++) {
        progress("run %zu of %zu: %g workers", i + 1, t->workers.count + 1, t->workers.values[i]);
        t->rates.values[t->rates.count++] = measure(t, (int)t->workers.values[i]);
    }
    progress("last run: workers=auto");
    t->auto_rate = measure(t, RF_AUTO);
}

static double best_rate(const tuning *t)
{
    double best = 0;

    for (size_t i = 0; i < t->rates.count; i++)
        best = fmax(best, t->rates.values[i]);
    return best;
}

static double fewest_workers_reaching(const tuning *t, double rate)
{
    double fewest = INFINITY;

    for (size_t i = 0; i < t->rates.count; i++)
        if (t->rates.values[i] >= rate)
            fewest = fmin(fewest, t->workers.values[i]);
    return fewest;
}

static void report_run(results *r, bool automatic, double workers, double rate, double best)
{
    results_bool(r, automatic);
    results_number(r, workers);
    results_number(r, rate);
    results_number(r, rate / best);
}

static void report_all(results *r, const tuning *t, const char *verdict)
{
    const double best = best_rate(t);

    for (size_t i = 0; i < t->rates.count; i++)
        report_run(r, false, t->workers.values[i], t->rates.values[i], best);
    report_run(r, true, t->auto_workers, t->auto_rate, best);
    results_total(r, "enough_workers", fewest_workers_reaching(t, ENOUGH * best));
    results_label(r, "bottleneck", t->bottleneck < COUNT_OF(bottleneck_names) ? bottleneck_names[t->bottleneck] : NULL);
    results_note(r, "diagnosis", "%s", t->diagnosis);
    results_note(r, NULL, "%s", verdict);
}

static void draw(const tuning *t, const char *verdict, const char *path)
{
    char title[512], caption[2048];
    figure f = {.title = title,
                .caption = caption,
                .x_label = "workers (log scale)",
                .y_label = "samples a second",
                .log_x = true,
                .panel_count = 1};

    snprintf(title, sizeof title, "Throughput of %s", t->subject);
    snprintf(caption, sizeof caption, "%s %s", t->diagnosis, verdict);

    series *fixed = plot_add_series(&f, 0, 0, false);
    snprintf(fixed->label, sizeof fixed->label, "a fixed count");
    for (size_t i = 0; i < t->rates.count; i++)
        plot_add_point(fixed, t->workers.values[i], t->rates.values[i]);

    series *level = plot_add_series(&f, 0, 1, true);
    for (size_t i = 0; i < t->rates.count; i++)
        plot_add_point(level, t->workers.values[i], t->auto_rate);

    series *automatic = plot_add_series(&f, 0, 1, false);
    snprintf(automatic->label, sizeof automatic->label, "workers=auto, where it ended");
    plot_add_point(automatic, t->auto_workers, t->auto_rate);
    plot_write(&f, path);
}

static void conclude(results *r, const tuning *t, const char *plot)
{
    const double best = best_rate(t);
    char verdict[256];

    if (best == 0)
        fail("the data has no samples");
    snprintf(verdict, sizeof verdict,
             "workers=auto ended at %d and gave %.0f%% of the best fixed count's rate; workers=%g is the fewest that "
             "gave %.0f%%.",
             t->auto_workers, 100 * t->auto_rate / best, fewest_workers_reaching(t, ENOUGH * best), 100 * ENOUGH);
    report_all(r, t, verdict);
    results_close(r);
    draw(t, verdict, plot);
}

/* Samples made to order, in place of DATA. */
typedef struct {
    double cpu_ms, wait_ms;
    bool asked, iterable;
    synthetic recipe;
} stand_in;

static void check_choice(const data_arguments *data, const stand_in *made)
{
    if (!data->count && !made->asked)
        fail_usage("name the data, or give --cpu-ms or --wait-ms");
    if (data->count && made->asked)
        fail_usage("give DATA or --cpu-ms and --wait-ms, not both");
    if (data->count && made->iterable)
        fail_usage("--iterable is for --cpu-ms and --wait-ms; with DATA, use -o mode=iterable");
    if (made->asked && data->options)
        fail_usage("-o is for DATA; with --cpu-ms and --wait-ms, --iterable picks the mode");
    if (made->asked && data->stage_count)
        fail_usage("--stage is for DATA, and not for --cpu-ms and --wait-ms");
}

static void open_data(tuning *t)
{
    const data_arguments *data = &t->work.data;

    for (size_t i = 0, used = 0; i < data->count && used < sizeof t->subject; i++)
        used += (size_t)snprintf(t->subject + used, sizeof t->subject - used, "%s%s", i ? " " : "", data->words[i]);
    t->source = workload_open(&t->work, false);
}

static void open_stand_in(tuning *t, stand_in *made)
{
    made->recipe = (synthetic){.kind = made->iterable ? KIND_ITERABLE : KIND_MAP,
                               .seekable = true,
                               .length = ENDLESS,
                               .sample_bytes = 8,
                               .cpu_seconds = made->cpu_ms / 1e3,
                               .wait_seconds = made->wait_ms / 1e3};
    snprintf(t->subject, sizeof t->subject, "samples that compute for %g ms and wait for %g ms", made->cpu_ms,
             made->wait_ms);
    if (!t->work.loading.batch_size_given)
        t->work.loading.options.batch_size = 1;
    t->source = synthetic_open(&made->recipe);
}

int tune_main(int argc, char **argv)
{
    tuning t = {.work.loading = loading_defaults(),
                .workers = {10, {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}},
                .seconds = 1,
                .settle = 2};
    stand_in made = {0};
    results_format format = {0};
    const char *plot = NULL;
    const flag flags[] = {
        WORKLOAD_FLAGS(t.work),
        {"workers", "LIST", "fixed counts", 1, RF_MAX_WORKERS, .wholes = &t.workers},
        {"seconds", "S", "the time measured for each", 0.001, 1e6, .number = &t.seconds},
        {"settle", "S", "the time that auto gets before that", 0, 1e6, .number = &t.settle},
        {"cpu-ms", "MS", "without DATA: each sample's computing", 0, 1e6, .number = &made.cpu_ms, .given = &made.asked},
        {"wait-ms", "MS", "without DATA: each sample's waiting", 0, 1e6, .number = &made.wait_ms, .given = &made.asked},
        {"iterable", .help = "those samples come from a stream that can seek", .given = &made.iterable},
        {"plot", "FILE.svg", "also draw throughput against workers", .text = &plot},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {.usage = "loaderbench tune DATA... [OPTION]...\n"
                                     "   or: loaderbench tune [--cpu-ms MS] [--wait-ms MS] [OPTION]...",
                            .about = "Measures throughput with fixed worker counts and with workers=auto, and says\n"
                                     "what limits the job and what to set. Give --step-ms the time of your training\n"
                                     "step, or the loader alone is measured. DATA is as for `ringfeed cat`. Without\n"
                                     "it, a batch is one sample unless --batch-size is given.",
                            .examples =
                                "  loaderbench tune train.jsonl.zst --batch-size 256 --step-ms 20 --plot tune.svg\n"
                                "  loaderbench tune --cpu-ms 1 --wait-ms 4 --workers 1-32\n",
                            .flags = flags,
                            .takes_operands = true};

    data_parse_optional(&t.work.data, &command, argc, argv);
    loading_settle(&t.work.loading);
    check_choice(&t.work.data, &made);

    results *r = results_open(format, "runs", columns);
    plot_check_path(plot);
    if (made.asked)
        open_stand_in(&t, &made);
    else
        open_data(&t);
    measure_all(&t);
    rf_source_close(t.source);
    conclude(r, &t, plot);
    data_free(&t.work.data);
    return EXIT_SUCCESS;
}

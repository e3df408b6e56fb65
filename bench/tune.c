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
    rf_loader_close(loader);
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

static void draw(const tuning *t, const char *subject, const char *verdict, const char *path)
{
    char title[512], caption[2048];
    figure f = {.title = title,
                .caption = caption,
                .x_label = "workers (log scale)",
                .y_label = "samples a second",
                .log_x = true,
                .panel_count = 1};

    snprintf(title, sizeof title, "Throughput of %s", subject);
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

static void conclude(results *r, const tuning *t, const char *subject, const char *plot)
{
    const double best = best_rate(t);
    char verdict[256];

    snprintf(verdict, sizeof verdict,
             "workers=auto ended at %d and gave %.0f%% of the best fixed count's rate; workers=%g is the fewest that "
             "gave %.0f%%.",
             t->auto_workers, 100 * t->auto_rate / best, fewest_workers_reaching(t, ENOUGH * best), 100 * ENOUGH);
    report_all(r, t, verdict);
    results_close(r);
    draw(t, subject, verdict, plot);
}

/* Cut short to fit. */
static void name_data(const data_arguments *data, char *text, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < data->count && used < size; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", i ? " " : "", data->words[i]);
}

int tune_main(int argc, char **argv)
{
    tuning t = {.work.loading = loading_defaults(),
                .workers = {10, {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}},
                .seconds = 1,
                .settle = 2};
    double cpu_ms = NAN, wait_ms = NAN;
    bool iterable = false;
    results_format format = {0};
    const char *plot = NULL;
    const flag flags[] = {
        {"cpu-ms", "MS", "in place of DATA: each sample's computing", 0, 1e6, .number = &cpu_ms},
        {"wait-ms", "MS", "in place of DATA: each sample's waiting", 0, 1e6, .number = &wait_ms},
        {"iterable", NULL, "those samples come from a stream that can seek", .given = &iterable},
        WORKLOAD_FLAGS(t.work),
        {"workers", "LIST", "fixed counts", 1, RF_MAX_WORKERS, .wholes = &t.workers},
        {"seconds", "S", "the time measured for each", 0.001, 1e6, .number = &t.seconds},
        {"settle", "S", "the time that auto gets before that", 0, 1e6, .number = &t.settle},
        {"plot", "FILE.svg", "also draw throughput against workers", .text = &plot},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {
        .usage = "loaderbench tune DATA... [OPTION]...\n"
                 "   or: loaderbench tune [--cpu-ms MS] [--wait-ms MS] [OPTION]...",
        .about = "Measures throughput with fixed worker counts and with workers=auto, and says what\n"
                 "limits the job and what to set. DATA is as for 'loaderbench run'. Give --step-ms the\n"
                 "time of your training step, or the loader alone is measured.",
        .examples = "  loaderbench tune train.jsonl.zst --batch-size 256 --step-ms 20 --plot tune.svg\n"
                    "  loaderbench tune --cpu-ms 1 --wait-ms 4 --workers 1-32\n",
        .flags = flags,
        .takes_operands = true};
    char subject[256];

    data_parse_optional(&t.work.data, &command, argc, argv);
    loading_settle(&t.work.loading);
    const bool real = t.work.data.count > 0;
    if (real == !(isnan(cpu_ms) && isnan(wait_ms)))
        fail_usage(real ? "give DATA or --cpu-ms and --wait-ms, not both" : "expected DATA, --cpu-ms or --wait-ms");
    if (real && iterable)
        fail_usage("--iterable is for --cpu-ms and --wait-ms; with DATA, use -o mode=iterable");
    if (!real && !t.work.loading.batch_size_given)
        t.work.loading.options.batch_size = 1;
    results *r = results_open(format, "runs", columns);
    plot_check_path(plot);

    /* fmax() reads a flag that was not given as 0. */
    synthetic recipe = {.kind = iterable ? KIND_ITERABLE : KIND_MAP,
                        .seekable = true,
                        .length = ENDLESS,
                        .sample_bytes = 8,
                        .cpu_seconds = fmax(cpu_ms, 0) / 1e3,
                        .wait_seconds = fmax(wait_ms, 0) / 1e3};
    if (real)
        name_data(&t.work.data, subject, sizeof subject);
    else
        snprintf(subject, sizeof subject, "samples that compute for %g ms and wait for %g ms", fmax(cpu_ms, 0),
                 fmax(wait_ms, 0));
    t.source = real ? workload_open(&t.work) : synthetic_open(&recipe);

    measure_all(&t);
    rf_source_close(t.source);
    conclude(r, &t, subject, plot);
    data_free(&t.work.data);
    return EXIT_SUCCESS;
}

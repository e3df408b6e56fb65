/* loaderbench run: how the user's own data loads, for each style and worker count. */
#include <math.h>
#include <stdlib.h>

#include "commands.h"
#include "console.h"
#include "consumer.h"
#include "processes.h"
#include "results.h"
#include "timing.h"
#include "workload.h"

typedef struct {
    workload work;
    list workers;
    double seconds;
    uint64_t epochs;
    results *results;
} sweep;

typedef struct {
    double seconds, first_batch_seconds;
    histogram waits; /* for each batch after the first */
} pass;

/* clang-format off */
static const column columns[] = {
    {"style", 0}, {"workers", 0}, {"samples", 0}, {"seconds", 2}, {"samples_per_s", 0}, {"mb_per_s", 1},
    {"first_batch_ms", 1}, {"wait_p50_us", AS_IS}, {"wait_p99_us", AS_IS}, {"cpu_seconds", 2}, {"memory_mb", 1},
    {NULL, 0},
};
/* clang-format on */

static const char *style_of(const rf_source *source)
{
    return kind_names[rf_source_describe(source)->iterable ? KIND_ITERABLE : KIND_MAP];
}

/* Without a bound, the wait for an epoch's end counts towards the batch that follows it. */
static rf_batch *next_within_epochs(const sweep *s, rf_loader *loader, uint64_t *epoch)
{
    rf_batch *batch = NULL;

    if (s->epochs == 0)
        return next_batch_of_any_epoch(loader);
    while (*epoch < s->epochs && !(batch = next_batch(loader)))
        ++*epoch;
    return batch;
}

static void take_batches(const sweep *s, rf_loader *loader, double start, pass *p)
{
    uint64_t epoch = 0;
    double asked = start;

    for (rf_batch *batch; asked - start < s->seconds && (batch = next_within_epochs(s, loader, &epoch));) {
        const double arrived = now();

        if (isnan(p->first_batch_seconds))
            p->first_batch_seconds = arrived - start;
        else
            histogram_add(&p->waits, arrived - asked);
        sleep_for(s->work.step_ms / 1e3);
        rf_batch_release(batch);
        asked = now();
    }
    p->seconds = now() - start;
}

static void measure(const sweep *s, rf_source *source, int workers)
{
    rf_options options = workload_options(&s->work, workers);
    pass p = {.first_batch_seconds = NAN};
    family members;

    progress("%s, %d workers", style_of(source), workers);
    options.epochs = s->epochs;
    family_find(&members);

    const double cpu = family_cpu_seconds(&members), start = now();
    rf_loader *loader = open_loader(source, options);
    take_batches(s, loader, start, &p);

    const rf_stats stats = stats_of(loader);
    if (stats.samples == 0)
        fail("the data has no samples");
    family_find(&members);
    results_text(s->results, style_of(source));
    results_number(s->results, workers);
    results_number(s->results, (double)stats.samples);
    results_number(s->results, p.seconds);
    results_number(s->results, (double)stats.samples / p.seconds);
    results_number(s->results, (double)stats.bytes / 1e6 / p.seconds);
    results_number(s->results, p.first_batch_seconds * 1e3);
    results_number(s->results, histogram_quantile(&p.waits, 0.50) * 1e6);
    results_number(s->results, histogram_quantile(&p.waits, 0.99) * 1e6);
    results_number(s->results, family_cpu_seconds(&members) - cpu);
    results_number(s->results, family_megabytes(&members));
    rf_loader_close(loader);
}

/* Closes the source, so that its memory is not counted against the next. */
static void measure_style(const sweep *s, rf_source *source)
{
    for (size_t i = 0; i < s->workers.count; i++)
        measure(s, source, (int)s->workers.values[i]);
    rf_source_close(source);
}

static void measure_other_style(sweep *s, const char *style)
{
    rf_source *source = workload_open_as(&s->work, style);

    if (source)
        measure_style(s, source);
    else
        results_note(s->results, "note", "This data has no %s style.", style);
}

int run_main(int argc, char **argv)
{
    sweep s = {.workers = {4, {0, 1, 2, 4}}, .seconds = 2};
    results_format format = {0};
    const flag flags[] = {
        WORKLOAD_FLAGS(s.work),
        {"workers", "LIST", "worker counts (default 0,1,2,4)", 0, RF_MAX_WORKERS, .wholes = &s.workers},
        {"seconds", "S", "the time for each (default 2)", 0.001, 1e6, .number = &s.seconds},
        {"epochs", "N", "stop sooner, after this many epochs", 1, 1e15, .whole = &s.epochs},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {
        .usage = "loaderbench run DATA... [OPTION]...",
        .about = "Loads your data with each worker count, map-style and iterable unless -o mode= picks\n"
                 "one. Several DATA are read one after another, and NAME=DATA NAME=DATA side by side.\n"
                 "CPU time and memory are those of all the processes together.",
        .examples = "  loaderbench run 'train/*.jsonl.zst' --workers 1-8 --batch-size 256\n"
                    "  loaderbench run image=images.npy label=labels.npy --shuffle --step-ms 5 --csv\n",
        .flags = flags,
        .takes_operands = true};

    workload_parse(&s.work, &command, argc, argv);
    s.results = results_open(format, "runs", columns);

    rf_source *source = workload_open(&s.work);
    const char *other_style = kind_names[rf_source_describe(source)->iterable ? KIND_MAP : KIND_ITERABLE];
    measure_style(&s, source);
    if (!workload_fixes_style(&s.work))
        measure_other_style(&s, other_style);
    results_close(s.results);
    data_free(&s.work.data);
    return EXIT_SUCCESS;
}

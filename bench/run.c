/* loaderbench run: how the user's own data loads, for each mode and worker count. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/common/console.h"
#include "commands.h"
#include "report/results.h"
#include "rig/consumer.h"
#include "rig/processes.h"
#include "rig/timing.h"
#include "workload.h"

typedef struct {
    workload work;
    list workers;
    double seconds;
    results *results;
} sweep;

typedef struct {
    double seconds, first_batch_seconds;
    histogram waits; /* for each batch after the first */
} pass;

/* clang-format off */
static const column columns[] = {
    {"mode", 0}, {"workers", 0}, {"samples", 0}, {"seconds", 2}, {"samples_per_s", 0}, {"mb_per_s", 1},
    {"first_batch_ms", 1}, {"wait_p50_us", AS_IS}, {"wait_p99_us", AS_IS}, {"cpu_seconds", 2}, {"memory_mb", 1},
    {NULL, 0},
};
/* clang-format on */

/* That in which the data was opened, though a stage may have made a stream of it. */
static const char *mode_of(const sweep *s)
{
    return kind_names[s->work.data.iterable ? KIND_ITERABLE : KIND_MAP];
}

/* Without a bound, the wait for an epoch's end counts towards the batch that follows it. */
static rf_batch *next_within_epochs(const sweep *s, rf_loader *loader, uint64_t *epoch)
{
    const uint64_t epochs = s->work.loading.options.epochs;
    rf_batch *batch = NULL;

    if (epochs == 0)
        return next_batch_of_any_epoch(loader);
    while (*epoch < epochs && !(batch = next_batch(loader)))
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
    pass p = {.first_batch_seconds = NAN};
    process_tree members;

    progress("%s, %d workers", mode_of(s), workers);
    process_tree_find(&members);

    const double cpu = process_tree_cpu_seconds(&members), start = now();
    rf_loader *loader = workload_start(&s->work, source, workers);
    take_batches(s, loader, start, &p);

    const rf_stats stats = stats_of(loader);
    if (stats.samples == 0)
        fail("the data has no samples");
    process_tree_find(&members);
    results_text(s->results, mode_of(s));
    results_number(s->results, workers);
    results_number(s->results, (double)stats.samples);
    results_number(s->results, p.seconds);
    results_number(s->results, (double)stats.samples / p.seconds);
    results_number(s->results, (double)stats.bytes / 1e6 / p.seconds);
    results_number(s->results, p.first_batch_seconds * 1e3);
    results_number(s->results, histogram_quantile(&p.waits, 0.50) * 1e6);
    results_number(s->results, histogram_quantile(&p.waits, 0.99) * 1e6);
    results_number(s->results, process_tree_cpu_seconds(&members) - cpu);
    results_number(s->results, process_tree_megabytes(&members));
    workload_stop(loader);
}

/* Closes the source, so that its memory is not counted against the next. */
static void measure_mode(const sweep *s, rf_source *source)
{
    for (size_t i = 0; i < s->workers.count; i++)
        measure(s, source, (int)s->workers.values[i]);
    rf_source_close(source);
}

/* The other arguments have already opened the data, so a refusal of them now is one of the mode. */
static void measure_other_mode(sweep *s, const char *mode)
{
    char assignment[32];
    rf_error error;

    snprintf(assignment, sizeof assignment, "mode=%s", mode);
    data_add_option(&s->work.data, assignment);

    rf_source *source = data_try_open(&s->work.data, &error);
    if (source)
        measure_mode(s, source);
    else if (error.status == RF_ERR_UNSUPPORTED || error.status == RF_ERR_ARGUMENT)
        results_note(s->results, "note", "There is no %s run: %s", mode, error.message);
    else
        fail_with(&error);
}

int run_main(int argc, char **argv)
{
    sweep s = {.work.loading = loading_defaults(), .workers = {4, {0, 1, 2, 4}}, .seconds = 2};
    results_format format = {0};
    const flag flags[] = {
        WORKLOAD_FLAGS(s.work),
        {"workers", "LIST", "worker counts", 0, RF_MAX_WORKERS, .wholes = &s.workers},
        {"seconds", "S", "the time for each", 0.001, 1e6, .number = &s.seconds},
        {"epochs", "N", "stop sooner, after this many epochs", 1, 1e14, .whole = &s.work.loading.options.epochs},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {.usage = "loaderbench run DATA... [OPTION]...",
                            .about = "Loads your data with each worker count, map-style and iterable unless -o mode=\n"
                                     "picks one. DATA is as for `ringfeed cat`. CPU time and memory are those of all\n"
                                     "the processes together.",
                            .examples =
                                "  loaderbench run 'train/*.jsonl.zst' --workers 1-8 --batch-size 256\n"
                                "  loaderbench run image=images.npy label=labels.npy --shuffle --step-ms 5 --csv\n",
                            .flags = flags,
                            .takes_operands = true};

    data_parse(&s.work.data, &command, argc, argv);
    loading_settle(&s.work.loading);
    s.results = results_open(format, "runs", columns);

    rf_source *source = workload_open(&s.work, s.workers.count == 1 && s.work.loading.options.epochs == 1);
    const char *other_mode = kind_names[s.work.data.iterable ? KIND_MAP : KIND_ITERABLE];
    measure_mode(&s, source);
    if (!data_has_option(&s.work.data, "mode") && !data_has_pipe(&s.work.data))
        measure_other_mode(&s, other_mode);
    results_close(s.results);
    data_free(&s.work.data);
    return EXIT_SUCCESS;
}

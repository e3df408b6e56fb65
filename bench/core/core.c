/* loaderbench core: the loader's own costs, each beside its target. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../commands.h"
#include "../report/results.h"
#include "../rig/timing.h"
#include "cli/common/console.h"
#include "cli/common/flags.h"
#include "ranks.h"
#include "trials.h"

enum { MAX_REPEATS = 100, MAX_SETTINGS = 6 };

typedef struct {
    const char *name;
    double at_most, at_least; /* the target; 0 for none */
} measure;

typedef struct {
    const char *name;
    void (*trial)(const setting *s, reading *readings);
    source_kind kind;
    int workers[MAX_SETTINGS]; /* ends with 0 */
    measure measures[MAX_READINGS];
} check;

static const char *const check_names[] = {"handoff", "bandwidth", "straggler", "idle", "open",
                                          "shuffle", "ranks",     "cluster",   NULL};

/* clang-format off */
static const check checks[] = {
    {"handoff", trial_handoff, KIND_MAP, {1, 2, 16},
     {{"ns a batch", .at_most = 250}, {.name = "context switches a batch"}, {.name = "page faults a batch"}}},
    {"handoff", trial_handoff, KIND_ITERABLE, {1, 2, 16},
     {{"ns a batch", .at_most = 1000}, {.name = "context switches a batch"}, {.name = "page faults a batch"}}},
    {"bandwidth", trial_bandwidth, KIND_MAP, {1, 2, 4},
     {{.name = "GB/s"}, {"share of the limit", .at_least = 0.8}}},
    {"straggler", trial_straggler, KIND_MAP, {4},
     {{.name = "seconds"}, {"times the limit", .at_most = 1.1}}},
    {"idle", trial_idle, KIND_MAP, {4},
     {{"% of a core, ring full", .at_most = 1}, {"% of a core, sample stuck", .at_most = 1}}},
    {"open", trial_open, KIND_MAP, {4},
     {{"ms to open, load and close", .at_most = 5}}},
    {"shuffle", trial_shuffle, KIND_MAP, {4},
     {{"ms to the first batch", .at_most = 10}, {"MB", .at_most = 5}}},
    {"ranks", trial_rank, KIND_MAP, {8},
     {{"ms to the first batch", .at_most = 100}, {"MB", .at_most = 50}, {"% of rows padded", .at_most = 0.1}}},
    {"ranks", trial_rank, KIND_ITERABLE, {8},
     {{"ms to the first batch", .at_most = 100}, {"MB", .at_most = 50}, {"% of rows padded", .at_most = 0.1}}},
    {"cluster", trial_cluster, KIND_ITERABLE, {8},
     {{.name = "samples that came once"}, {.name = "steps of each rank"}, {.name = "% of rows padded"}}},
    {0},
};

static const column columns[] = {
    {"check", 0}, {"mode", 0}, {"workers", 0}, {"measure", 0}, {"median", AS_IS}, {"low", AS_IS}, {"high", AS_IS},
    {"limit", AS_IS}, {"at_most", AS_IS}, {"at_least", AS_IS}, {"met", 0}, {NULL, 0},
};
/* clang-format on */

static void report_measure(results *r, const measure *m, double *values, double *limits, size_t repeats)
{
    const double median = sort_for_median(values, repeats);

    results_text(r, m->name);
    results_number(r, median);
    results_number(r, values[0]);
    results_number(r, values[repeats - 1]);
    results_number(r, sort_for_median(limits, repeats));
    results_number(r, m->at_most > 0 ? m->at_most : NAN);
    results_number(r, m->at_least > 0 ? m->at_least : NAN);
    if (m->at_most > 0 || m->at_least > 0)
        results_bool(r, m->at_most > 0 ? median <= m->at_most : median >= m->at_least);
    else
        results_text(r, NULL);
}

static void run_check(results *r, const check *c, int workers, uint64_t repeats, double seconds)
{
    double values[MAX_READINGS][MAX_REPEATS], limits[MAX_READINGS][MAX_REPEATS];

    for (uint64_t repeat = 0; repeat < repeats; repeat++) {
        reading readings[MAX_READINGS] = {{.limit = NAN}, {.limit = NAN}, {.limit = NAN}};

        progress("%s: %s, %d workers, repeat %" PRIu64 " of %" PRIu64, c->name, kind_names[c->kind], workers,
                 repeat + 1, repeats);
        c->trial(&(setting){c->kind, workers, repeat, seconds}, readings);
        for (size_t i = 0; i < MAX_READINGS; i++) {
            values[i][repeat] = readings[i].value;
            limits[i][repeat] = readings[i].limit;
        }
    }

    for (size_t i = 0; i < MAX_READINGS && c->measures[i].name; i++) {
        results_text(r, c->name);
        results_text(r, kind_names[c->kind]);
        results_number(r, workers);
        report_measure(r, &c->measures[i], values[i], limits[i], repeats);
    }
}

static void run_named(results *r, const char *name, uint64_t repeats, double seconds)
{
    for (const check *c = checks; c->name; c++)
        if (strcmp(c->name, name) == 0)
            for (const int *workers = c->workers; *workers; workers++)
                run_check(r, c, *workers, repeats, seconds);
}

int core_main(int argc, char **argv)
{
    list chosen = {7, {0, 1, 2, 3, 4, 5, 6}};
    uint64_t repeats = 5;
    double seconds = 0.3;
    results_format format = {0};
    const flag flags[] = {
        {"checks", .help = "which to run", .chosen = &chosen, .choices = check_names},
        {"seconds", "S", "for each run of handoff and bandwidth", 0.001, 1e4, .number = &seconds},
        {"repeats", "N", "runs of each", 1, MAX_REPEATS, .whole = &repeats},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {.usage = "loaderbench core [OPTION]...",
                            .about =
                                "Measures the loader's own costs. Each row has the median, lowest and highest of the\n"
                                "repeats, the target, and where there is one the limit, measured in the same run.\n"
                                "The defaults take about a minute, and want an otherwise idle machine.\n\n"
                                "  handoff    an 8-byte batch, in the steady state\n"
                                "  bandwidth  9.6 MB batches; the limit is bare processes filling as many buffers\n"
                                "  straggler  5% of samples 20 times slower; the limit is the work over the workers\n"
                                "  idle       the CPU that all processes use while no batch moves\n"
                                "  open       open, one batch and close; the limit is forking and reaping as many\n"
                                "  shuffle    the start of 10^10 shuffled samples\n"
                                "  ranks      the start of one rank in 1,024, over 10^10 samples in 100,000 files\n"
                                "  cluster    that job's whole epoch, rank by rank, with every sample checked",
                            .examples = "  loaderbench core\n"
                                        "  loaderbench core --checks handoff --repeats 11 --json\n",
                            .flags = flags};

    flags_parse(&command, argc, argv);
    results *r = results_open(format, "results", columns);
    for (size_t i = 0; i < chosen.count; i++)
        run_named(r, check_names[(size_t)chosen.values[i]], repeats, seconds);
    results_close(r);
    return EXIT_SUCCESS;
}

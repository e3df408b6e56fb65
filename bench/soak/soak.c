/* loaderbench soak: kills workers at random, and checks that the batches never show it. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "../commands.h"
#include "../report/results.h"
#include "../rig/consumer.h"
#include "../rig/processes.h"
#include "../rig/timing.h"
#include "base/number.h"
#include "cli/common/console.h"
#include "cli/common/flags.h"
#include "ledger.h"
#include "specimen.h"

enum {
    EPOCHS = 3,         /* that are recorded, and then gone through again and again */
    KILLS_IN_A_RUN = 8, /* fewer than the loader allows one sample */
    PATIENCE_SECONDS = 30
};

typedef struct {
    const char *name;
    specimen_kind kind;
    bool shuffled, transformed;
} scenario;

static const scenario scenarios[] = {
    {"map", SPECIMEN_MAP, false, false},
    {"map", SPECIMEN_MAP, true, true},
    {"replayable", SPECIMEN_REPLAYABLE, false, false},
    {"replayable", SPECIMEN_REPLAYABLE, true, true},
    {"seekable", SPECIMEN_SEEKABLE, false, false},
    {"seekable", SPECIMEN_SEEKABLE, true, false},
    {"seekable", SPECIMEN_SEEKABLE, true, true},
    {"unsplit", SPECIMEN_UNSPLIT, true, true},
};

enum { SCENARIO_COUNT = COUNT_OF(scenarios) };

/* clang-format off */
static const column columns[] = {
    {"source", 0}, {"shuffle", 0}, {"transform", 0}, {"kills", 0}, {"batches", 0},
    {"lost", 0}, {"repeated", 0}, {"reordered", 0}, {"changed", 0},
    {"start_mb", 1}, {"end_mb", 1}, {"start_fds", 0}, {"end_fds", 0}, {NULL, 0},
};
/* clang-format on */

typedef struct {
    double megabytes, descriptors;
} footprint;

typedef struct {
    const scenario *scenario;
    int workers;
    uint64_t seed;
    unsigned short random[3];

    rf_loader *loader;
    ledger *ledgers[EPOCHS];
    uint64_t epoch, batches;
    faults found;

    uint64_t kills;
    int64_t last_victims[RF_MAX_WORKERS];
} soak;

static uint64_t random_below(soak *s, uint64_t bound)
{
    return (uint64_t)nrand48(s->random) % bound;
}

noreturn static void give_up(const soak *s, const char *reason)
{
    fail("%s source%s%s, after %" PRIu64 " kills: %s", s->scenario->name, s->scenario->shuffled ? ", shuffled" : "",
         s->scenario->transformed ? ", transformed" : "", s->kills, reason);
}

/* Audits the next batch, or the end of an epoch. Returns false when the recorded epochs begin again. */
static bool audit_next(soak *s)
{
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(s->loader, &batch, &error);

    if (status == RF_OK) {
        ledger_add(s->ledgers[s->epoch], batch, &s->found);
        rf_batch_release(batch);
        s->batches++;
        return true;
    }
    if (status != RF_END)
        give_up(s, error.message);

    ledger_end(s->ledgers[s->epoch], &s->found);
    s->epoch = (s->epoch + 1) % EPOCHS;
    if (s->epoch == 0 && rf_loader_set_epoch(s->loader, 0, &error) != RF_OK)
        give_up(s, error.message);
    return s->epoch != 0;
}

static void audit_several(soak *s, uint64_t count)
{
    while (count--)
        audit_next(s);
}

static void audit_to_last_epoch(soak *s)
{
    while (audit_next(s))
        continue;
}

/* Waits for the process now in that place. One that was killed is never named again: its pid may be another's. */
static pid_t living_worker(soak *s, int worker)
{
    const double deadline = now() + PATIENCE_SECONDS;
    rf_worker_stats stats = {.size = sizeof stats};
    rf_error error;

    for (;;) {
        if (rf_loader_worker_stats(s->loader, worker, &stats, &error) == RF_OK && stats.pid > 0 &&
            stats.pid != s->last_victims[worker])
            return (pid_t)stats.pid;
        if (now() > deadline)
            give_up(s, "a worker has not started");
        audit_next(s);
    }
}

/* Kills `count` different workers at once, and goes on loading until the loader has noticed them all. */
static void kill_workers(soak *s, int count)
{
    const int first = (int)random_below(s, (uint64_t)s->workers);
    const double deadline = now() + PATIENCE_SECONDS;

    for (int i = 0; i < count; i++) {
        const int worker = (first + i) % s->workers;
        const pid_t victim = living_worker(s, worker);

        if (kill(victim, SIGKILL) != 0)
            give_up(s, "a worker had already gone");
        s->last_victims[worker] = victim;
    }
    while (stats_of(s->loader).restarts < s->kills + (uint64_t)count) {
        if (now() > deadline)
            give_up(s, "a killed worker was not replaced");
        audit_next(s);
    }
    s->kills += (uint64_t)count;
}

static void kill_at_random(soak *s, uint64_t kills)
{
    for (uint64_t paced = s->kills; s->kills < kills;) {
        const bool two = s->workers > 1 && kills - s->kills > 1 && random_below(s, 4) == 0;

        audit_several(s, random_below(s, 32));
        kill_workers(s, two ? 2 : 1);

        /* Taking all that is in flight keeps any one sample from being blamed for a long run of deaths. */
        if (s->kills - paced >= KILLS_IN_A_RUN) {
            audit_several(s, stats_of(s->loader).in_flight + 1);
            paced = s->kills;
            progress("%s source: %" PRIu64 " of %" PRIu64 " kills", s->scenario->name, s->kills, kills);
        }
    }
}

/* Each buffer grows to the largest batch that it meets. Until they all have, growth is no sign of a leak. */
static void let_buffers_grow(soak *s)
{
    uint64_t bytes = 0;

    for (int round = 0, steady = 0; round < 20 && steady < 3; round++) {
        const uint64_t before = bytes;

        audit_to_last_epoch(s);
        bytes = stats_of(s->loader).shared_bytes;
        steady = bytes == before ? steady + 1 : 0;
    }
}

/* Loads in peace, then reads the footprint. A worker that is still starting holds other descriptors. */
static footprint settle(soak *s)
{
    double previous = -1;
    process_tree members;

    for (int worker = 0; worker < s->workers; worker++)
        living_worker(s, worker);
    let_buffers_grow(s);
    for (;;) {
        sleep_for(0.02);
        process_tree_find(&members);

        const double descriptors = process_tree_descriptors(&members);
        if (descriptors == previous)
            return (footprint){process_tree_megabytes(&members), descriptors};
        previous = descriptors;
    }
}

/* Records the epochs with no workers, and leaves a loader open that has them. */
static void begin(soak *s)
{
    rf_source *source = specimen_open(s->scenario->kind, s->scenario->transformed);
    const bool sharded = s->scenario->kind == SPECIMEN_REPLAYABLE || s->scenario->kind == SPECIMEN_SEEKABLE;
    rf_options options = {.batch_size = 7,
                          .seed = s->seed,
                          .shuffle = s->scenario->shuffled,
                          .shards = sharded ? (uint64_t)s->workers + 2 : 0,
                          .shuffle_window = s->scenario->kind == SPECIMEN_MAP ? 0 : 50,
                          .timeout = PATIENCE_SECONDS};

    for (size_t i = 0; i < EPOCHS; i++)
        s->ledgers[i] = ledger_open(SPECIMEN_SAMPLES);
    s->loader = open_loader(source, options);
    audit_to_last_epoch(s);
    rf_loader_close(s->loader);

    s->batches = 0;
    options.workers = s->workers;
    options.prefetch = 16 * (uint64_t)s->workers; /* fixed, so that the number of buffers is too */
    s->loader = open_loader(source, options);
    rf_source_close(source);
}

static void report_row(results *r, const soak *s, footprint start, footprint end)
{
    const uint64_t counts[] = {s->kills,          s->batches,         s->found.lost,
                               s->found.repeated, s->found.reordered, s->found.changed};

    results_text(r, s->scenario->name);
    results_bool(r, s->scenario->shuffled);
    results_bool(r, s->scenario->transformed);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        results_number(r, (double)counts[i]);
    results_number(r, start.megabytes);
    results_number(r, end.megabytes);
    results_number(r, start.descriptors);
    results_number(r, end.descriptors);
}

/* Returns whether all went well. */
static bool run_scenario(results *r, soak *s, uint64_t kills)
{
    /* The first kills land while the buffers are still growing. */
    begin(s);
    kill_at_random(s, kills / 10);

    const footprint start = settle(s);
    kill_at_random(s, kills);
    const footprint end = settle(s);

    if (stats_of(s->loader).restarts != s->kills)
        give_up(s, "more workers died than were killed");
    rf_loader_close(s->loader);
    for (size_t i = 0; i < EPOCHS; i++)
        ledger_close(s->ledgers[i]);
    report_row(r, s, start, end);

    /* Memory has slack, since a buffer that is seldom used may still have had some growing to do. */
    const bool wrong = s->found.lost || s->found.repeated || s->found.reordered || s->found.changed;
    const bool leaked = end.descriptors > start.descriptors || end.megabytes > 1.5 * start.megabytes + 8;
    if (wrong)
        remark("%s source: the batches differ from those of an undisturbed run", s->scenario->name);
    if (leaked)
        remark("%s source: memory or descriptors grew", s->scenario->name);
    return !wrong && !leaked;
}

int soak_main(int argc, char **argv)
{
    uint64_t kills = 10000, workers = 4, seed = 0;
    results_format format = {0};
    const flag flags[] = {
        {"kills", "N", "over all sources", 1, 1e12, .whole = &kills},
        {"workers", "N", "worker processes", 1, RF_MAX_WORKERS, .whole = &workers},
        {"seed", "N", "of the shuffles and of the choice of victims", 0, UINT32_MAX, .whole = &seed},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {.usage = "loaderbench soak [OPTION]...",
                            .about =
                                "Kills its own loader's workers at random with SIGKILL, and compares every batch,\n"
                                "byte for byte, with that of an undisturbed run. Exits with 1 if a sample is\n"
                                "lost, repeated, reordered or changed, or if memory or descriptors grow.",
                            .examples = "  loaderbench soak\n"
                                        "  loaderbench soak --kills 500 --workers 16 --seed 7 --json\n",
                            .flags = flags};
    bool sound = true;

    flags_parse(&command, argc, argv);
    results *r = results_open(format, "results", columns);
    for (size_t i = 0; i < SCENARIO_COUNT; i++) {
        soak s = {.scenario = &scenarios[i],
                  .workers = (int)workers,
                  .seed = seed,
                  .random = {(unsigned short)i, (unsigned short)seed, (unsigned short)(seed >> 16)}};

        sound &= run_scenario(r, &s, kills / SCENARIO_COUNT + (i < kills % SCENARIO_COUNT));
    }
    if (sound)
        results_note(r, NULL, "After %" PRIu64 " kills nothing was lost, repeated, reordered or changed.", kills);
    results_close(r);
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

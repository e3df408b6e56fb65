/* loaderbench replay-soak: pushers are killed and stopped at random while every sampled row is checked. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "../commands.h"
#include "../report/results.h"
#include "../rig/child.h"
#include "../rig/timing.h"
#include "base/number.h"
#include "cli/common/console.h"
#include "cli/common/flags.h"

enum { WORDS = 7, BATCH = 128, MOST_PUSHERS = 64, TINY = 8, DRAWS_A_ROW = 200 };

#define SECONDS_BETWEEN_BLOWS 1e-3
#define LEAST_P 1e-6 /* a sound sampler fails one of the four tests, at either end, once in 125,000 runs */

/* 64 bytes a row. Each word is a checksum of the key, so any mixture of two rows shows. */
typedef struct {
    uint64_t keys[BATCH], words[BATCH][WORDS];
} rows;

typedef struct {
    uint64_t capacity, seed;
    bool prioritised;
    int pusher_count;

    rf_replay *replay;
    pid_t pushers[MOST_PUSHERS];
    pid_t stopped;
    unsigned short random[3];
    uint64_t started, kills, stops, sampled, torn;
    double *counts, *masses; /* by position */
} soak;

/* clang-format off */
static const column columns[] = {
    {"sampling", 0}, {"capacity", 0}, {"pushed", 0}, {"sampled", 0}, {"kills", 0}, {"stops", 0}, {"torn", 0},
    {"rows_held", 0}, {"chi_squared", 1}, {"p", 4}, {NULL, 0},
};
/* clang-format on */

static uint64_t word_for(uint64_t key, uint64_t index)
{
    const uint64_t product = key * (0x9E3779B97F4A7C15 + 2 * index);

    return ~(product ^ product >> 32);
}

static double priority_for(uint64_t key)
{
    return (double)(1 + word_for(key, 0) % 16);
}

noreturn static void push_for_ever(soak *s)
{
    uint64_t key = s->started << 40;
    double priorities[BATCH];
    rf_error error;
    rows r;

    for (size_t count = 1;; count = count % BATCH + 1) {
        for (size_t i = 0; i < count; i++, key++) {
            r.keys[i] = key;
            priorities[i] = priority_for(key);
            for (int w = 0; w < WORDS; w++)
                r.words[i][w] = word_for(key, (uint64_t)w);
        }
        if (rf_replay_push(s->replay, (const void *[]){r.keys, r.words}, count, s->prioritised ? priorities : NULL,
                           &error) != RF_OK)
            fail("%s", error.message);
    }
}

static void start_pusher(soak *s, int index)
{
    s->started++;
    if ((s->pushers[index] = child_start()) == 0)
        push_for_ever(s);
}

/* One blow in four stops a pusher, until the next such. The others kill one. */
static void strike(soak *s)
{
    const int victim = (int)(nrand48(s->random) % s->pusher_count);

    if (nrand48(s->random) % 4) {
        s->stopped = s->stopped == s->pushers[victim] ? 0 : s->stopped;
        child_kill(s->pushers[victim]);
        start_pusher(s, victim);
        s->kills++;
        return;
    }
    if (s->stopped)
        kill(s->stopped, SIGCONT);
    kill(s->stopped = s->pushers[victim], SIGSTOP);
    s->stops++;
}

static void sample(soak *s, bool counted)
{
    uint64_t ids[BATCH];
    const rf_replay_draw draw = {.size = sizeof draw, .ids = ids};
    rf_error error;
    rows r;

    if (rf_replay_sample(s->replay, (void *[]){r.keys, r.words}, BATCH, &draw, &error) != RF_OK)
        fail("%s", error.message);
    for (size_t i = 0; i < BATCH; i++) {
        bool whole = true;

        for (int w = 0; w < WORDS; w++)
            whole &= r.words[i][w] == word_for(r.keys[i], (uint64_t)w);
        s->torn += !whole;
        if (counted) {
            s->counts[ids[i] % s->capacity]++;
            s->masses[ids[i] % s->capacity] = s->prioritised ? sqrt(priority_for(r.keys[i])) : 1;
        }
    }
    s->sampled += BATCH;
}

/* Uniform draws are counted in the thick of it. Priorities must hold still, so those are counted afterwards. */
static void disturb(soak *s, uint64_t goal)
{
    rf_error error;

    for (int i = 0; i < s->pusher_count; i++)
        start_pusher(s, i);
    if (rf_replay_wait(s->replay, s->capacity, 600, &error) != RF_OK)
        fail("%s", error.message);
    while (s->sampled < goal || rf_replay_pushed(s->replay) < goal) {
        progress("%" PRIu64 " rows sampled, %" PRIu64 " pushed", s->sampled, rf_replay_pushed(s->replay));
        strike(s);
        for (const double next = now() + 2 * SECONDS_BETWEEN_BLOWS * erand48(s->random); now() < next;)
            sample(s, !s->prioritised);
    }
    for (int i = 0; i < s->pusher_count; i++)
        child_kill(s->pushers[i]);
    for (uint64_t drawn = 0; drawn < DRAWS_A_ROW * s->capacity; drawn += BATCH)
        sample(s, true);
}

static double chi_squared(const soak *s, uint64_t *held)
{
    double draws = 0, mass = 0, sum = 0;

    for (uint64_t i = 0; i < s->capacity; i++) {
        draws += s->counts[i];
        mass += s->masses[i];
        *held += s->counts[i] > 0;
    }
    for (uint64_t i = 0; i < s->capacity; i++) {
        const double expected = draws * s->masses[i] / mass;
        sum += expected > 0 ? pow(s->counts[i] - expected, 2) / expected : 0;
    }
    return sum;
}

/* The chance of a greater sum, by Wilson and Hilferty's approximation. */
static double p_value(double sum, double freedom)
{
    const double variance = 2 / (9 * freedom);

    return erfc((cbrt(sum / freedom) - 1 + variance) / sqrt(2 * variance)) / 2;
}

static bool report(results *r, const soak *s)
{
    uint64_t held = 0;
    const double sum = chi_squared(s, &held), p = p_value(sum, (double)s->capacity - 1);
    const uint64_t counts[] = {s->capacity, rf_replay_pushed(s->replay), s->sampled, s->kills, s->stops, s->torn, held};
    const bool fair = p > LEAST_P && p < 1 - LEAST_P;

    results_text(r, s->prioritised ? "prioritised" : "uniform");
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        results_number(r, (double)counts[i]);
    results_number(r, sum);
    results_number(r, p);
    if (s->torn)
        remark("%" PRIu64 " rows were torn", s->torn);
    if (held < s->capacity || !fair)
        remark("the rows were not drawn as often as they should be");
    return !s->torn && held == s->capacity && fair;
}

static bool run_scenario(results *r, soak s, uint64_t goal)
{
    const rf_field fields[] = {{.name = "key", .dtype = RF_UINT64},
                               {.name = "words", .dtype = RF_UINT64, .ndim = 1, .shape = {WORDS}}};
    const rf_replay_spec spec = {.size = sizeof spec,
                                 .fields = fields,
                                 .field_count = 2,
                                 .capacity = s.capacity,
                                 .seed = s.seed,
                                 .alpha = s.prioritised ? 0.5 : 0};
    rf_error error;

    if (!(s.replay = rf_replay_create(&spec, &error)))
        fail("%s", error.message);
    s.counts = allocated(calloc(s.capacity, sizeof *s.counts));
    s.masses = allocated(calloc(s.capacity, sizeof *s.masses));
    disturb(&s, goal);

    const bool sound = report(r, &s);
    rf_replay_close(s.replay);
    free(s.counts);
    free(s.masses);
    return sound;
}

int replay_soak_main(int argc, char **argv)
{
    uint64_t total = 100000000, capacity = 100000, pushers = 3, seed = 0;
    results_format format = {0};
    const flag flags[] = {
        {"rows", "N", "to push and to sample, over all buffers", 1, 1e14, .whole = &total},
        {"capacity", "N", "of the large buffers", TINY, 1e8, .whole = &capacity},
        {"pushers", "N", "processes that push", 2, MOST_PUSHERS, .whole = &pushers},
        {"seed", "N", "of the draws and of the choice of victims", 0, UINT32_MAX, .whole = &seed},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {
        .usage = "loaderbench replay-soak [OPTION]...",
        .about = "Kills and stops a replay buffer's pushers at random while sampling it, for a large buffer\n"
                 "and one of 8 rows, uniformly and by priority. Exits with 1 if a row fails its checksum,\n"
                 "if capacity is lost, or if the frequencies of the rows fail a chi-squared test.",
        .examples = "  loaderbench replay-soak\n"
                    "  loaderbench replay-soak --rows 1000000 --pushers 8 --seed 7 --json\n",
        .flags = flags};
    bool sound = true;

    flags_parse(&command, argc, argv);
    results *r = results_open(format, "results", columns);
    for (unsigned i = 0; i < 4; i++) {
        const soak s = {.capacity = i % 2 ? TINY : capacity,
                        .seed = seed,
                        .prioritised = i >= 2,
                        .pusher_count = (int)pushers,
                        .random = {(unsigned short)i, (unsigned short)seed, (unsigned short)(seed >> 16)}};

        sound &= run_scenario(r, s, (total + 3) / 4);
    }
    if (sound)
        results_note(r, NULL, "No row was torn, no capacity was lost, and the frequencies pass the chi-squared test.");
    results_close(r);
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

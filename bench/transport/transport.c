/* loaderbench transport: the ring in each wait mode, beside pipes, sockets and bare spinning. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "../commands.h"
#include "../report/results.h"
#include "../rig/timing.h"
#include "cli/common/console.h"
#include "cli/common/flags.h"
#include "traffic.h"

enum { MAX_REPEATS = 100, MAX_ROWS = 2 * VIA_COUNT, CROWD = 16, CROWD_CPUS = 2 };

static const char *const transport_names[] = {"bare", "spin", "auto", "block", "pipe", "unix", "tcp", NULL};

enum { ROUND_TRIP, FLOW, PAUSED, BEHIND, STOP, IDLE, CROWD_TRIP, CROWD_FLOW, CHECK_COUNT };
static const char *const check_names[] = {"round-trip", "flow",       "paused",     "behind", "stop",
                                          "idle",       "crowd-trip", "crowd-flow", NULL};

typedef enum { EACH_SIZE, ONE_BYTE, LARGE } sizing;

typedef struct {
    figures (*measure)(const traffic *t);
    sizing sizes;
    transport first, last;
    int more_workers; /* a second count, after 1 */
    transport rival;  /* whose time that of `auto` is set against, */
    double at_most;   /* if there is a target */
} check;

/* clang-format off */
static const check checks[CHECK_COUNT] = {
    [ROUND_TRIP] = {traffic_round_trip, EACH_SIZE, VIA_BARE, VIA_TCP, .rival = VIA_SPIN, .at_most = 2},
    [FLOW]       = {traffic_flow,       EACH_SIZE, VIA_BARE, VIA_TCP, .rival = VIA_SPIN, .at_most = 2},
    [PAUSED]     = {traffic_round_trip, ONE_BYTE,  VIA_BARE, VIA_TCP, .rival = VIA_PIPE, .at_most = 1},
    [BEHIND]     = {traffic_behind,     LARGE,     VIA_SPIN, VIA_TCP, .more_workers = MOST_STREAMS},
    [STOP]       = {traffic_stop,       LARGE,     VIA_SPIN, VIA_TCP, .more_workers = 0},
    [IDLE]       = {traffic_idle,       ONE_BYTE,  VIA_BARE, VIA_TCP, .at_most = 1},
    [CROWD_TRIP] = {traffic_round_trip, ONE_BYTE,  VIA_SPIN, VIA_BLOCK, .more_workers = CROWD, .at_most = 2},
    [CROWD_FLOW] = {traffic_flow,       ONE_BYTE,  VIA_SPIN, VIA_BLOCK, .more_workers = CROWD, .at_most = 2},
};

static const column columns[] = {
    {"check", 0}, {"transport", 0}, {"workers", 0}, {"bytes", 0}, {"p50_us", AS_IS}, {"p99_us", AS_IS},
    {"per_s", 0}, {"mb_per_s", AS_IS}, {"cpu_percent", AS_IS}, {"against", 0}, {"ratio", 2}, {"at_most", AS_IS},
    {"met", 0}, {NULL, 0},
};
/* clang-format on */

typedef struct {
    list checks, transports, sizes;
    uint64_t large_bytes, repeats;
    double seconds, pause_ms;
    bool apart;
    results *results;
} plan;

typedef struct {
    traffic traffic;
    double readings[FIGURE_COUNT][MAX_REPEATS];
    figures median;
} row;

/* One check at one size. */
typedef struct {
    int check;
    row rows[MAX_ROWS];
    size_t count;
} group;

static bool is_crowd(const group *g)
{
    return checks[g->check].more_workers == CROWD;
}

static void add_rows(group *g, const plan *p, size_t bytes)
{
    const check *c = &checks[g->check];

    for (size_t i = 0; i < p->transports.count; i++) {
        traffic t = {
            (transport)p->transports.values[i], 1, bytes, p->seconds, g->check == PAUSED ? p->pause_ms / 1e3 : 0,
            p->apart && !c->more_workers};

        if (t.via < c->first || t.via > c->last)
            continue;
        g->rows[g->count++].traffic = t;
        if ((t.workers = c->more_workers))
            g->rows[g->count++].traffic = t;
    }
}

/* The transports take turns, so that a slow spell of the machine falls on all alike. */
static void measure_rows(group *g, uint64_t repeats)
{
    for (uint64_t repeat = 0; repeat < repeats; repeat++) {
        for (row *r = g->rows; r < g->rows + g->count; r++) {
            progress("%s: %s, %zu bytes, repeat %" PRIu64 " of %" PRIu64, check_names[g->check],
                     transport_names[r->traffic.via], r->traffic.bytes, repeat + 1, repeats);

            traffic_confine(is_crowd(g) ? CROWD_CPUS : INT_MAX);

            const figures f = checks[g->check].measure(&r->traffic);
            for (int i = 0; i < FIGURE_COUNT; i++)
                r->readings[i][repeat] = f.of[i];
        }
    }
    for (row *r = g->rows; r < g->rows + g->count; r++)
        for (int i = 0; i < FIGURE_COUNT; i++)
            r->median.of[i] = sort_for_median(r->readings[i], repeats);
}

/* The median where messages are timed singly, and else the mean. NaN if that transport was left out. */
static double time_of(const group *g, transport via, int workers)
{
    for (const row *r = g->rows; r < g->rows + g->count; r++)
        if (r->traffic.via == via && r->traffic.workers == workers)
            return isnan(r->median.of[FIGURE_P50]) ? 1 / r->median.of[FIGURE_RATE] : r->median.of[FIGURE_P50];
    return NAN;
}

static void report_target(results *out, const group *g, const row *r)
{
    const check *c = &checks[g->check];
    const traffic *t = &r->traffic;
    const char *against = NULL;
    double ratio = NAN;

    if (is_crowd(g) && t->workers == CROWD) {
        against = "1 worker";
        ratio = time_of(g, t->via, CROWD) / time_of(g, t->via, 1);
    } else if (!is_crowd(g) && c->at_most > 0 && t->via == VIA_AUTO) {
        against = g->check == IDLE ? "1% of a core" : transport_names[c->rival];
        ratio = g->check == IDLE ? 100 * r->median.of[FIGURE_CPU] : time_of(g, VIA_AUTO, 1) / time_of(g, c->rival, 1);
    }

    const bool judged = !isnan(ratio) && t->via == VIA_AUTO;
    results_text(out, isnan(ratio) ? NULL : against);
    results_number(out, ratio);
    results_number(out, judged ? c->at_most : (double)NAN);
    if (judged)
        results_bool(out, ratio <= c->at_most);
    else
        results_text(out, NULL);
}

static void report_row(results *out, const group *g, const row *r)
{
    const double *of = r->median.of;

    results_text(out, check_names[g->check]);
    results_text(out, transport_names[r->traffic.via]);
    results_number(out, r->traffic.workers);
    results_number(out, (double)r->traffic.bytes);
    results_number(out, of[FIGURE_P50] * 1e6);
    results_number(out, of[FIGURE_P99] * 1e6);
    results_number(out, of[FIGURE_RATE]);
    results_number(out, of[FIGURE_RATE] * (double)r->traffic.bytes / 1e6);
    results_number(out, of[FIGURE_CPU] * 100);
    report_target(out, g, r);
}

static void run_group(const plan *p, int which, size_t bytes)
{
    group g = {.check = which};

    add_rows(&g, p, bytes);
    measure_rows(&g, p->repeats);
    for (size_t i = 0; i < g.count; i++)
        report_row(p->results, &g, &g.rows[i]);
}

static void run_check(const plan *p, int which)
{
    const sizing sizes = checks[which].sizes;

    if (sizes != EACH_SIZE)
        run_group(p, which, sizes == LARGE ? p->large_bytes : 1);
    for (size_t i = 0; sizes == EACH_SIZE && i < p->sizes.count; i++)
        run_group(p, which, (size_t)p->sizes.values[i]);
}

int transport_main(int argc, char **argv)
{
    plan p = {.checks = {CHECK_COUNT, {0, 1, 2, 3, 4, 5, 6, 7}},
              .transports = {VIA_COUNT, {0, 1, 2, 3, 4, 5, 6}},
              .sizes = {5, {1, 4e3, 64e3, 1e6, 64e6}},
              .large_bytes = 16000000,
              .repeats = 3,
              .seconds = 0.05,
              .pause_ms = 1};
    results_format format = {0};
    const flag flags[] = {
        {"checks", .help = "which to run", .chosen = &p.checks, .choices = check_names},
        {"transports", .help = "which to time", .chosen = &p.transports, .choices = transport_names},
        {"sizes", "LIST", "of the messages", 1, 0x1p30, .bytes = true, .wholes = &p.sizes},
        {"large-bytes", "BYTES", "for behind and stop", 1, 0x1p30, .bytes = true, .whole = &p.large_bytes},
        {"pause-ms", "MS", "for paused", 0, 1e4, .number = &p.pause_ms},
        {"apart", .help = "pin the caller and a lone worker to two different CPUs", .given = &p.apart},
        {"seconds", "S", "for each run", 0.001, 1e4, .number = &p.seconds},
        {"repeats", "N", "runs of each", 1, MAX_REPEATS, .whole = &p.repeats},
        RESULTS_FLAGS(format),
        {0},
    };
    const syntax command = {
        .usage = "loaderbench transport [OPTION]...",
        .about = "Times messages from a worker process, which writes every byte, to a caller that reads\n"
                 "every cache line. The transports are the loader in each wait mode (spin, auto, block),\n"
                 "blocking streams (pipe, unix, tcp) and, as the limit, two spinning processes (bare).\n"
                 "The defaults take under a minute, and want an otherwise idle machine.\n\n"
                 "  round-trip  from asking for a message to having read it, back to back, at each size\n"
                 "  flow        messages as fast as they come, at each size\n"
                 "  paused      the round trip of one byte, with a pause after each\n"
                 "  behind      that of one byte asked for just after a large message, with 1 and 2 workers\n"
                 "  stop        how soon a worker with three large messages to go hears that it is to stop\n"
                 "  idle        the CPU in use while nothing is asked for\n"
                 "  crowd-trip  the round trip of one byte with 16 workers on 2 CPUs, beside 1 worker\n"
                 "  crowd-flow  the same for the flow",
        .examples = "  loaderbench transport\n"
                    "  loaderbench transport --checks round-trip --transports bare,spin --sizes 1 --json\n",
        .flags = flags};

    flags_parse(&command, argc, argv);
    p.results = results_open(format, "results", columns);
    for (size_t i = 0; i < p.checks.count; i++)
        run_check(&p, (int)p.checks.values[i]);
    results_close(p.results);
    return EXIT_SUCCESS;
}

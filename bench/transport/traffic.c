#include "traffic.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "../rig/processes.h"
#include "../rig/synthetic.h"
#include "../rig/timing.h"
#include "cli/common/console.h"

/* However long they take. The warm ones bring every buffer's pages in. */
enum { LEAST_WARM = 2, LEAST_WARM_FLOWING = 8, LEAST_TIMED = 3 };

#define WARM_SHARE 0.2

typedef struct {
    process_tree members;
    double cpu, start;
} meter;

/* To `count` of the CPUs that the program began with, after the first `skipped`. */
static void confine(pid_t pid, int skipped, int count)
{
    static cpu_set_t usable;
    cpu_set_t chosen = {0};

    if (!CPU_COUNT(&usable) && sched_getaffinity(0, sizeof usable, &usable) != 0)
        fail("sched_getaffinity: %s", strerror(errno));
    for (size_t cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&chosen) < count; cpu++)
        if (CPU_ISSET(cpu, &usable) && skipped-- <= 0)
            CPU_SET(cpu, &chosen);
    if (!CPU_COUNT(&chosen))
        fail("--apart needs two CPUs, and there is one");
    if (sched_setaffinity(pid, sizeof chosen, &chosen) != 0)
        fail("sched_setaffinity: %s", strerror(errno));
}

void traffic_confine(int count)
{
    confine(0, 0, count);
}

/* A loader counts its CPUs as it opens, so this comes later. */
static void find_and_place(process_tree *members, const traffic *t)
{
    process_tree_find(members);
    for (size_t i = 0; t->apart && i < members->count; i++)
        confine(members->pids[i], members->pids[i] != getpid(), 1);
}

static void meter_start(meter *m)
{
    m->cpu = process_tree_cpu_seconds(&m->members);
    m->start = now();
}

static figures meter_read(const meter *m, const histogram *times, double messages)
{
    const double seconds = now() - m->start;

    return (figures){{histogram_quantile(times, 0.50), histogram_quantile(times, 0.99), messages / seconds,
                      (process_tree_cpu_seconds(&m->members) - m->cpu) / seconds}};
}

/* Times each round up to the message that was asked for last. */
static void time_rounds(channel *c, double seconds, double pause, uint64_t least, histogram *times)
{
    const uint64_t count = c->spec.count;
    const double end = now() + seconds;

    for (double start; (start = now()) < end || times->total < least;) {
        double took = 0;

        channel_ask(c);
        for (uint64_t i = 0; i < count; i++)
            if (channel_receive(c) == count - 1)
                took = now() - start;
        channel_settle(c);
        histogram_add(times, took);
        sleep_for(pause);
    }
}

/* Finding the processes takes long enough for a worker to fall asleep, so it comes before the warming. */
static channel *open_warm(const channel_spec *spec, const traffic *t, meter *m)
{
    channel *c = channel_open(spec);

    time_rounds(c, 0, 0, 1, &(histogram){0});
    find_and_place(&m->members, t);
    time_rounds(c, t->seconds * WARM_SHARE, t->pause, LEAST_WARM, &(histogram){0});
    return c;
}

static figures measure_rounds(const channel_spec *spec, const traffic *t)
{
    histogram times = {0};
    meter m;
    channel *c = open_warm(spec, t, &m);

    meter_start(&m);
    time_rounds(c, t->seconds, t->pause, LEAST_TIMED, &times);

    const figures f = meter_read(&m, &times, (double)times.total);
    channel_close(c);
    return f;
}

figures traffic_round_trip(const traffic *t)
{
    return measure_rounds(&(channel_spec){t->via, t->workers, .count = 1, .bytes = t->bytes}, t);
}

figures traffic_behind(const traffic *t)
{
    return measure_rounds(&(channel_spec){t->via, t->workers, .count = 2, .bytes = 1, .leader_bytes = t->bytes}, t);
}

/* Looks at the clock too seldom for that to count. Returns the messages. */
static double receive_for(channel *c, double seconds, uint64_t least)
{
    const uint64_t run = 1 + 256 / (1 + c->spec.bytes / 1024);
    const double end = now() + seconds;
    uint64_t messages = 0;

    for (; messages < least || now() < end; messages += run)
        for (uint64_t i = 0; i < run; i++)
            channel_receive(c);
    return (double)messages;
}

figures traffic_flow(const traffic *t)
{
    channel *c = channel_open(&(channel_spec){t->via, t->workers, .count = ENDLESS, .bytes = t->bytes});
    meter m;

    channel_ask(c);
    channel_receive(c);
    find_and_place(&m.members, t);
    receive_for(c, t->seconds * WARM_SHARE, LEAST_WARM_FLOWING);
    meter_start(&m);

    const double messages = receive_for(c, t->seconds, 2 * (uint64_t)LEAST_WARM_FLOWING);
    const figures f = meter_read(&m, &(histogram){0}, messages);
    channel_close(c);
    return f;
}

figures traffic_stop(const traffic *t)
{
    const double end = now() + t->seconds;
    histogram times = {0};

    while (times.total < LEAST_TIMED || now() < end) {
        channel *c = channel_open(&(channel_spec){t->via, t->workers, .count = 4, .bytes = t->bytes});

        time_rounds(c, 0, 0, 1, &(histogram){0});
        channel_ask(c);
        channel_receive(c);
        histogram_add(&times, channel_close(c));
    }
    return (figures){{histogram_quantile(&times, 0.50), histogram_quantile(&times, 0.99), NAN, NAN}};
}

/* The cost of reading the counters is in the result, which therefore errs on the high side. */
figures traffic_idle(const traffic *t)
{
    meter m;
    channel *c = open_warm(&(channel_spec){t->via, t->workers, .count = 1, .bytes = t->bytes}, t, &m);

    meter_start(&m);
    sleep_for(3 * t->seconds);

    const figures f = meter_read(&m, &(histogram){0}, NAN);
    channel_close(c);
    return f;
}

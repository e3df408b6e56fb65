/*
 * Two numbers bound the useful workers, and both can be worked out rather than searched for.
 *
 * The consumer's demand: the batches it would take each second if it never waited, times the time a worker needs for
 * one. And the CPUs' supply: workers that are blocked for a part of their time leave room for that many more.
 */
#include "pool/sizing.h"

#include <math.h>

#include "base/number.h"

static const double STARVED = 0.02;      /* the share of its time that the consumer may wait before we act */
static const double HEADROOM = 1.25;     /* over the demand, for the batches that take longer than most */
static const double OVERLAP = 1.75;      /* over the supply: a worker that wakes does not always find a CPU free */
static const double GROWTH = 4;          /* the most in one step, since each worker is a fork */
static const double GROW_AFTER = 0.09;   /* seconds */
static const double SHRINK_AFTER = 0.29; /* a worker too many costs less than one too few */
static const double REGRET_WITHIN = 10;  /* growing this soon after shrinking shows that it was a mistake */
static const double FIRST_HOLD = 2, LONGEST_HOLD = 600;

static bool is_starved(const activity *a)
{
    return a->waited > STARVED * a->elapsed;
}

bool rfi_sizing_is_due(const activity *a)
{
    return a->produced >= 1 &&
           (is_starved(a) ? a->elapsed >= GROW_AFTER : a->elapsed >= SHRINK_AFTER && a->consumed >= 2);
}

static double demand(const activity *a)
{
    const double cost = fmax(a->busy - a->queued, fmin(a->cpu, a->busy)) / a->produced;

    return ceil(HEADROOM * cost * a->consumed / fmax(a->elapsed - a->waited, 1e-6));
}

static double supply(const sizing *s, const activity *a)
{
    const double blocked = fmax(a->busy - a->cpu - a->queued, 0);

    return round(s->cpus * (1 + OVERLAP * blocked / fmax(a->cpu, 1e-6)));
}

/* With 24 shards, 13 workers are no faster than 12: someone still has two. Rounds up to a count that is. */
static unsigned fit_to_shards(const sizing *s, unsigned wanted)
{
    return s->shards && wanted < s->shards ? (unsigned)divide_up(s->shards, s->shards / wanted) : wanted;
}

static unsigned propose(sizing *s, const activity *a, unsigned workers, unsigned most)
{
    const unsigned before = s->last_need;
    double wanted;

    if (!is_starved(a))
        wanted = fmin(demand(a), workers);
    else if (a->busy < 0.5 * workers * a->elapsed)
        wanted = workers; /* they idle while the consumer waits, so it does not wait for want of them */
    else if (supply(s, a) < 0.5 * workers)
        wanted = supply(s, a);
    else
        wanted = fmax(workers, fmin(supply(s, a), fmin(fmax(demand(a), workers + 1), GROWTH * workers)));

    const unsigned need = fit_to_shards(s, (unsigned)fmax(fmin(wanted, most), 1));
    s->last_need = need < workers ? need : 0;

    /* Shrinking takes two intervals that agree, so that one pause of the consumer's costs it no workers. */
    if (need < workers)
        return (unsigned)min_u64(before ? max_u64(before, need) : workers, most);
    return (unsigned)min_u64(need, most);
}

/*
 * Averages can call for fewer workers than bursts do, and each change costs a fork and may move shards. So every
 * shrinking that has to be undone doubles the time before the next.
 */
unsigned rfi_sizing_decide(sizing *s, const activity *a, unsigned workers, unsigned most)
{
    const unsigned proposed = propose(s, a, workers, most);

    s->clock += a->elapsed;
    if (proposed < workers && s->clock < s->held_until)
        return (unsigned)min_u64(workers, most);
    if (proposed > workers && s->shrank > 0) {
        s->hold = s->clock - s->shrank < REGRET_WITHIN ? fmin(fmax(2 * s->hold, FIRST_HOLD), LONGEST_HOLD) : 0;
        s->held_until = s->clock + s->hold;
    }
    if (proposed != workers)
        s->shrank = proposed < workers ? s->clock : 0;
    return proposed;
}

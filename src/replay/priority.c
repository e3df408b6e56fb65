#include "replay/priority.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "replay/draw.h"
#include "replay/writer_slot.h"

/* A mark is a first position, and below it a count. Its limit bounds the work that a sampler may take over. */
enum { COUNT_BITS = 8, MOST_UNSUMMED = 32 };

typedef enum { LEAF, SUM, MINIMUM } node_kind;

/* False if the row has been replaced meanwhile, which leaves the leaf to whoever replaced it. */
static bool read_leaf(const rf_replay *r, uint64_t position, float *mass)
{
    const uint64_t entry = atomic_load(&r->ring[position]);
    const uint64_t rating = entry ? atomic_load(&r->ratings[index_of(r, entry)]) : 0;

    *mass = mass_of(rating);
    return has_tag(rating, lap_of(r, entry));
}

static float sum_of(const word *children)
{
    double sum = 0;

    for (int i = 0; i < FANOUT; i++)
        sum += mass_of(atomic_load(&children[i]));
    return (float)sum;
}

/* The least that is not 0, or else 0, which taking 1 away turns into the greatest. */
static float minimum_of(const word *children)
{
    uint64_t least = UINT32_MAX;

    for (int i = 0; i < FANOUT; i++)
        least = min_u64(least, (uint32_t)(atomic_load(&children[i]) - 1));
    return mass_of(least + 1);
}

/*
 * Makes a node reflect every change below it that came before the call. The tag fails the write of anyone who read the
 * children before the node last changed, however long they then slept. If both tries fail, the winner of the second
 * read the node after the first began, and so the children too. That needs one order of all these loads and writes, so
 * they are sequentially consistent, as are the changes of entries and ratings.
 */
static inline void refresh(rf_replay *r, node_kind kind, unsigned level, uint64_t index)
{
    word *const *tree = kind == MINIMUM ? r->minima : r->sums;

    for (int tries = 0; tries < 2; tries++) {
        uint64_t old = atomic_load(&tree[level][index]);
        float mass;

        if (kind != LEAF)
            mass = (kind == SUM ? sum_of : minimum_of)(&tree[level - 1][index * FANOUT]);
        else if (!read_leaf(r, index, &mass))
            return;
        if (atomic_compare_exchange_strong(&tree[level][index], &old, with_tag((old >> 32) + 1, mass)))
            return;
    }
}

void rfi_priority_sum(rf_replay *r, uint64_t first, uint64_t count)
{
    uint64_t last = first + count - 1;

    for (uint64_t position = first; position <= last; position++)
        refresh(r, LEAF, 0, position);
    for (unsigned level = 1; level <= r->top; level++) {
        first /= FANOUT;
        last /= FANOUT;
        for (uint64_t index = first; index <= last; index++) {
            refresh(r, SUM, level, index);
            refresh(r, MINIMUM, level, index);
        }
    }
}

static bool sum_marked(rf_replay *r, const writer_slot *s)
{
    const uint64_t mark = word_get(&s->unsummed);

    if (mark)
        rfi_priority_sum(r, mark >> COUNT_BITS, mark % (1 << COUNT_BITS));
    return mark != 0;
}

/* Release: a sampler that finds the mark gone finds the sums made. */
void rfi_priority_settle(rf_replay *r, writer_slot *s)
{
    if (sum_marked(r, s))
        word_set(&s->unsummed, 0);
}

/* The compare-and-swap that changes the mass releases the mark, so whoever sees the change can see the mark. */
void rfi_priority_mark(rf_replay *r, writer_slot *s, uint64_t position)
{
    const uint64_t mark = word_get(&s->unsummed), first = mark >> COUNT_BITS;

    if (mark && position >= first && position < first + MOST_UNSUMMED) {
        word_set(&s->unsummed, max_u64(mark, first << COUNT_BITS | (position - first + 1)));
        return;
    }
    rfi_priority_settle(r, s);
    word_set(&s->unsummed, position << COUNT_BITS | 1);
}

void rfi_priority_catch_up(rf_replay *r)
{
    const uint64_t used = word_get(&r->head->slots_used);

    for (uint64_t i = 0; i < used; i++)
        sum_marked(r, &r->slots[i]);
}

/*
 * Each step has a random number of its own and goes by the children alone, so a small mass is not lost in the rounding
 * of a great sum. Relaxed: the sampler checks the pick against the row's rating.
 */
static void descend(const word *level, uint64_t random, pick *p)
{
    const word *children = &level[p->position * FANOUT];
    float masses[FANOUT];
    double ends[FANOUT], total = 0;
    unsigned child = 0;

#pragma GCC unroll 8
    for (int i = 0; i < FANOUT; i++) {
        masses[i] = mass_of(atomic_load_explicit(&children[i], memory_order_relaxed));
        ends[i] = total += masses[i];
    }

    const double target = random_fraction(random) * total;
#pragma GCC unroll 8
    for (int i = 0; i < FANOUT - 1; i++)
        child += ends[i] <= target;
    child = total > 0 ? child : 0; /* the first child is never padding */
    *p = (pick){p->position * FANOUT + child, masses[child]};
}

/* Level by level, so that the picks' cache misses overlap. */
void rfi_priority_pick(const rf_replay *r, uint64_t *stream, pick *picks, size_t count)
{
    memset(picks, 0, count * sizeof *picks);
    for (unsigned level = r->top; level-- > 0;) {
        for (pick *p = picks; p < picks + count; p++) {
            descend(r->sums[level], random_next(stream), p);
            __builtin_prefetch(level ? &r->sums[level - 1][p->position * FANOUT] : &r->ring[p->position]);
        }
    }
}

rf_status rfi_priority_check(const rf_replay *r, const double *priorities, size_t count, rf_error *error)
{
    if (!r->ratings)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "this replay buffer keeps no priorities; create it with an `alpha` such as 0.6");
    for (size_t i = 0; i < count; i++)
        if (!(priorities[i] >= 0 && priorities[i] <= MOST_PRIORITY))
            return rf_error_set(error, RF_ERR_ARGUMENT, "priority %zu is %g, and must be 0 to %g; %s", i, priorities[i],
                                MOST_PRIORITY,
                                priorities[i] < 0 ? "use the error's absolute value" : "has the training diverged?");
    return RF_OK;
}

float rfi_priority_mass(const rf_replay *r, double priority)
{
    return priority > 0 ? fmaxf((float)pow(priority, r->about.spec.alpha), FLT_MIN) : 0;
}

/* The tag fails the write if the cell has since been given another row. */
static void update_row(rf_replay *r, writer_slot *s, uint64_t place, float mass)
{
    const uint64_t lap = lap_of(r, place), position = index_of(r, place), entry = word_get(&r->ring[position]);
    word *rating = &r->ratings[index_of(r, entry)];

    if (lap_of(r, entry) != lap)
        return;
    rfi_priority_mark(r, s, position);
    for (uint64_t old = word_get(rating); has_tag(old, lap);) {
        if (atomic_compare_exchange_weak(rating, &old, with_tag(lap, mass))) {
            word_raise(&r->head->greatest, bits_of(mass));
            return;
        }
    }
}

static rf_status check_ids(const rf_replay *r, const uint64_t *ids, size_t count, rf_error *error)
{
    const uint64_t pushed = rf_replay_pushed(r);

    for (size_t i = 0; i < count; i++)
        if (ids[i] >= pushed && ids[i] / r->capacity >= lap_of(r, word_get(&r->ring[ids[i] % r->capacity])))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "id %zu is %" PRIu64 ", but only %" PRIu64
                                " rows have been pushed; use the ids that came with a sample of this buffer",
                                i, ids[i], pushed);
    return RF_OK;
}

rf_status rf_replay_update(rf_replay *replay, const uint64_t *ids, const double *priorities, size_t count,
                           rf_error *error)
{
    rf_status status;
    writer_slot *s;

    if (count && (!ids || !priorities))
        return rf_error_set(error, RF_ERR_ARGUMENT, "rf_replay_update: `%s` is NULL", ids ? "priorities" : "ids");
    if ((status = rfi_priority_check(replay, priorities, count, error)) != RF_OK ||
        (status = check_ids(replay, ids, count, error)) != RF_OK ||
        (status = rfi_slot_take(replay, &s, error)) != RF_OK)
        return status;
    for (size_t i = 0; i < count; i++) {
        backoff_heed(replay);
        update_row(replay, s, place_of_id(replay, ids[i]), rfi_priority_mass(replay, priorities[i]));
    }
    rfi_slot_leave(replay, s);
    return RF_OK;
}

/*
 * Which records of a run are kept: `kept` of every `period`, as evenly spaced as can be. Shards that share their parts
 * keep one in n each, and a rank that must end with a shorter one keeps most.
 */
#ifndef RF_PLAN_SELECTION_H
#define RF_PLAN_SELECTION_H

#include <ringfeed.h>

__extension__ typedef unsigned __int128 wide_count;

/* Where run `index` begins, when `total` things are cut into `runs` as evenly as can be. */
static inline uint64_t run_begin(uint64_t total, uint64_t runs, uint64_t index)
{
    return (uint64_t)((wide_count)total * index / runs);
}

typedef struct {
    uint64_t kept, period;
    uint64_t phase; /* below the period */
} selection;

static inline selection selection_of_all(void)
{
    return (selection){.kept = 1, .period = 1};
}

/* Those that are `index` modulo `count`. */
static inline selection selection_of_every_nth(uint64_t index, uint64_t count)
{
    return (selection){.kept = 1, .period = count, .phase = count - 1 - index};
}

static inline bool selection_keeps_all(selection s)
{
    return s.kept == s.period;
}

/* The records that `s` leaves out. */
static inline selection selection_inverse(selection s)
{
    return (selection){.kept = s.period - s.kept, .period = s.period, .phase = s.period - 1 - s.phase};
}

/* How many of the first `records` are kept. */
static inline uint64_t selection_count(selection s, uint64_t records)
{
    if (selection_keeps_all(s))
        return records;
    return (uint64_t)(((wide_count)records * s.kept + s.phase) / s.period);
}

/* Where the kept record with that number is, or RF_UNLIMITED if none is kept. */
static inline uint64_t selection_at(selection s, uint64_t number)
{
    if (!s.kept)
        return RF_UNLIMITED;
    return (uint64_t)(((wide_count)(number + 1) * s.period - s.phase - 1) / s.kept);
}

/* How many records from `offset` on are left out, before one is kept. */
static inline uint64_t selection_gap(selection s, uint64_t offset)
{
    return selection_at(s, selection_count(s, offset)) - offset;
}

#endif

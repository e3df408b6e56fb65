/* How many workers there should be, from what those that there are have been doing. No I/O. */
#ifndef RF_POOL_SIZING_H
#define RF_POOL_SIZING_H

#include <stdbool.h>

/* Totals over an interval of time, in seconds and batches. */
typedef struct {
    double elapsed;
    double waited;            /* the consumer */
    double busy, cpu, queued; /* all workers; queued is the time spent waiting for a CPU */
    double produced, consumed;
} activity;

typedef struct {
    unsigned cpus;
    unsigned shards;    /* if each worker's share is a whole number of them; else 0 */
    unsigned last_need; /* what the interval before this one called for; 0 if it called for no fewer */

    /* In seconds of the intervals so far. */
    double clock;
    double shrank; /* when it last did; 0 if it has grown since */
    double hold;   /* how long the last regretted shrinking put off the next */
    double held_until;
} sizing;

/* Whether an interval is long enough to act on. */
bool rfi_sizing_is_due(const activity *a);

/* The workers for the next interval, at most `most`. */
unsigned rfi_sizing_decide(sizing *s, const activity *a, unsigned workers, unsigned most);

#endif

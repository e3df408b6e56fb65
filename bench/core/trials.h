/* The measurements behind `loaderbench core`. A trial runs once, and gives a few readings. */
#ifndef LOADERBENCH_TRIALS_H
#define LOADERBENCH_TRIALS_H

#include "../rig/synthetic.h"

enum { MAX_READINGS = 3 };

typedef struct {
    source_kind kind;
    int workers;
    uint64_t repeat;
    double seconds; /* over which a rate is measured */
} setting;

typedef struct {
    double value;
    double limit; /* the best that the machine allows; left alone where there is none */
} reading;

/* Nanoseconds, context switches and page faults for each 8-byte batch. */
void trial_handoff(const setting *s, reading *readings);

/* GB/s in 9.6 MB batches, and that as a share of the limit. */
void trial_bandwidth(const setting *s, reading *readings);

/* Seconds for samples of which 5% are 20 times slower, and that over the limit. */
void trial_straggler(const setting *s, reading *readings);

/* Percent of a core with the ring full, and with the caller waiting for a sample. */
void trial_idle(const setting *s, reading *readings);

/* Milliseconds to open, take a batch and close. */
void trial_open(const setting *s, reading *readings);

/* Milliseconds to the first of 10^10 shuffled samples, and the megabytes that the loader then takes. */
void trial_shuffle(const setting *s, reading *readings);

#endif

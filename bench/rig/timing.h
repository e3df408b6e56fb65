/* Reading time and spending it, in seconds. */
#ifndef LOADERBENCH_TIMING_H
#define LOADERBENCH_TIMING_H

#include <stdint.h>
#include <time.h>

double seconds_on(clockid_t clock);
double now(void);

/* Returns how long the sleep really took, which is always more than was asked. */
double sleep_for(double seconds);

/* Uses this much CPU time, however long it must wait for a core. */
void compute_for(double seconds);

/* The least time in which `workers` can load the batches, each taking `load`, and one consumer can `step` on each. */
double pipeline_seconds(uint64_t batches, int workers, double load, double step);

/* Any number of durations in constant memory, each to within 1%. All zero is empty. */
typedef struct {
    uint64_t total, counts[2048];
} histogram;

void histogram_add(histogram *h, double seconds);

/* The least duration that at least `share` of them do not exceed; NaN if there are none. */
double histogram_quantile(const histogram *h, double share);

/* Sorts the values, of which there must be one at least, and returns their median. */
double sort_for_median(double *values, size_t count);

#endif

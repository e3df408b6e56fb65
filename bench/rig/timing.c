#include "timing.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"

/* Bucket i is centred on 2^(i / 48) ns, which reaches past an hour. */
#define BUCKETS_PER_DOUBLING 48.0

double seconds_on(clockid_t clock)
{
    return clock_seconds(clock_read(clock));
}

double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double sleep_for(double seconds)
{
    if (seconds <= 0)
        return 0;

    struct timespec left = {.tv_sec = (time_t)seconds, .tv_nsec = (long)((seconds - floor(seconds)) * 1e9)};
    const double start = now();
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
    return now() - start;
}

void compute_for(double seconds)
{
    if (seconds <= 0)
        return;

    /* Reading a CPU clock is a system call, so most of the time goes on counting between readings. */
    const double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 1000; i++)
            continue;
}

double pipeline_seconds(uint64_t batches, int workers, double load, double step)
{
    if (workers == 0)
        return (double)batches * (load + step);

    /*
     * Batches become ready in rounds, one from each worker. The job cannot end before any round is ready and the
     * consumer has stepped on that round and on all later ones. That bound is linear in the round, so the first or the
     * last is the greatest.
     */
    const uint64_t rounds = (batches + (uint64_t)workers - 1) / (uint64_t)workers;
    const uint64_t in_last_round = batches - (rounds - 1) * (uint64_t)workers;
    return fmax(load + (double)batches * step, (double)rounds * load + (double)in_last_round * step);
}

void histogram_add(histogram *h, double seconds)
{
    const size_t buckets = COUNT_OF(h->counts);
    const size_t bucket = (size_t)lround(log2(fmax(seconds * 1e9, 1)) * BUCKETS_PER_DOUBLING);

    h->counts[bucket < buckets ? bucket : buckets - 1]++;
    h->total++;
}

double histogram_quantile(const histogram *h, double share)
{
    uint64_t seen = 0;

    for (size_t bucket = 0; seen < h->total; bucket++) {
        seen += h->counts[bucket];
        if (seen > 0 && (double)seen >= share * (double)h->total)
            return exp2((double)bucket / BUCKETS_PER_DOUBLING) / 1e9;
    }
    return NAN;
}

static int compare_numbers(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

double sort_for_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

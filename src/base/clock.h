/* Time, in nanoseconds from an arbitrary start that all processes share. */
#ifndef RF_BASE_CLOCK_H
#define RF_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* A few milliseconds behind clock_now(), at a fifth of its cost. */
static inline uint64_t clock_coarse(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

static inline struct timespec clock_timespec(uint64_t time)
{
    return (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
}

static inline double clock_seconds(uint64_t time)
{
    return (double)time / (double)SECOND;
}

/* Saturates at a century, so that the result can be added to a clock. */
static inline uint64_t clock_from_seconds(double seconds)
{
    return seconds > 0 ? (uint64_t)((seconds < 3e9 ? seconds : 3e9) * (double)SECOND) : 0;
}

#endif

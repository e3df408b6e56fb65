/* Spinning, and whether it has been paying. */
#ifndef RF_IPC_SPIN_H
#define RF_IPC_SPIN_H

#include <stdbool.h>

#include "base/clock.h"

/*
 * About what a sleep and its wake cost together, so spinning for longer cannot pay. Whoever may not sleep yields from
 * then on: on a busy machine the other side may be waiting for this CPU, and would get it only after a time slice.
 */
#define SPIN_LIMIT (50 * MICROSECOND)

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/*
 * A spin comes to nothing when the other side is slow, or is waiting for this very CPU. Each one in a row doubles the
 * number of waits that go straight to sleep.
 */
typedef struct {
    unsigned penalty, skips;
} spin_gauge;

enum { MOST_SKIPS = 63 };

static inline bool gauge_allows_spin(spin_gauge *g)
{
    if (!g->skips)
        return true;
    g->skips--;
    return false;
}

static inline void gauge_record(spin_gauge *g, bool paid)
{
    g->penalty = paid ? 0 : (2 * g->penalty + 1) & MOST_SKIPS;
    g->skips = g->penalty / 2; /* one miss may be no more than an interrupt */
}

#endif

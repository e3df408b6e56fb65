/* Words in shared memory that one process writes and others read. */
#ifndef RF_IPC_WORD_H
#define RF_IPC_WORD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

_Static_assert(ATOMIC_LONG_LOCK_FREE == 2 && ATOMIC_INT_LOCK_FREE == 2, "a lock would not survive its holder's death");

typedef _Atomic uint64_t word;

/* Acquire and release: whoever reads a value also sees what its writer wrote before it. */
static inline uint64_t word_get(const word *w)
{
    return atomic_load_explicit(w, memory_order_acquire);
}

static inline void word_set(word *w, uint64_t value)
{
    atomic_store_explicit(w, value, memory_order_release);
}

/* Not atomic as a whole, which the only writer does not need. */
static inline void word_add(word *w, uint64_t amount)
{
    word_set(w, atomic_load_explicit(w, memory_order_relaxed) + amount);
}

/* For a counter that has several writers, and that publishes nothing else. */
static inline void word_add_shared(word *w, uint64_t amount)
{
    atomic_fetch_add_explicit(w, amount, memory_order_relaxed);
}

/*
 * A total of time that can be read while it runs. It is one word so that it cannot be read torn: the low bit says that
 * it is running, and the rest is then the total less the time at which it started, modulo 2^63.
 */
typedef struct {
    word value;
} stopwatch;

static inline void stopwatch_start(stopwatch *s, uint64_t now)
{
    const uint64_t value = word_get(&s->value);

    if (!(value & 1))
        word_set(&s->value, value - 2 * now + 1);
}

static inline void stopwatch_stop(stopwatch *s, uint64_t now)
{
    const uint64_t value = word_get(&s->value);

    if (value & 1)
        word_set(&s->value, value + 2 * now - 1);
}

static inline uint64_t stopwatch_read(const stopwatch *s)
{
    const uint64_t value = word_get(&s->value);

    return (value & 1 ? value + 2 * clock_now() : value) / 2;
}

#endif

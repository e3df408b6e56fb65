#include "io/overlap.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pulse.h"

/* A step that finds all in memory takes a few microseconds, and to start a thread some tens. */
#define SLOW_STEP (30 * MICROSECOND)
#define PERIOD (300 * MICROSECOND)
#define ROUND_TRIP MILLISECOND /* too long to be worth a second look */
#define PULSE_PERIOD (20 * MILLISECOND)
#define STACK_SIZE MIB /* the threads' variables of all libraries come out of it */

/* One slow period may only mean that the caller was preempted. */
enum { MOST_THREADS = 31, SLOW_PERIODS = 2 };

typedef struct {
    overlapped_step *step;
    void *context;
    size_t count;
    _Atomic size_t next;
} work;

bool rfi_thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;
    sigset_t all, before;

    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const bool started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static bool take_step(work *w)
{
    const size_t index = atomic_fetch_add_explicit(&w->next, 1, memory_order_relaxed);

    if (index < w->count)
        w->step(w->context, index);
    return index < w->count;
}

static void *take_steps(void *context)
{
    while (take_step(context))
        continue;
    return NULL;
}

/* Returns how long a step takes once they have turned out slow, or 0 if none is left. */
static uint64_t take_quick_steps(work *w)
{
    uint64_t began = clock_now();
    uint64_t steps = 0;
    int slow_periods = 0;

    while (take_step(w)) {
        const uint64_t spent = clock_now() - began;

        steps++;
        if (spent < PERIOD)
            continue;
        slow_periods = spent / steps >= SLOW_STEP ? slow_periods + 1 : 0;
        if (slow_periods == SLOW_PERIODS || spent / steps >= ROUND_TRIP)
            return spent / steps;
        began += spent;
        steps = 0;
    }
    return 0;
}

static rf_status take_slow_steps(work *w, rf_error *error)
{
    uint64_t pulsed = clock_coarse();

    while (take_step(w)) {
        if (clock_coarse() - pulsed < PULSE_PERIOD)
            continue;
        RETURN_ON_ERROR(rfi_pulse(error));
        pulsed = clock_coarse();
    }
    return RF_OK;
}

rf_status rfi_overlap(size_t count, overlapped_step *step, void *context, rf_error *error)
{
    work w = {.step = step, .context = context, .count = count};
    pthread_t threads[MOST_THREADS];
    size_t started = 0;

    const uint64_t step_time = take_quick_steps(&w);
    if (!step_time)
        return RF_OK;

    /* Each thread should have a period's work. */
    const size_t left = count - w.next;
    const size_t wanted = min_u64(min_u64(left, left * step_time / PERIOD), MOST_THREADS);
    while (started < wanted && rfi_thread_start(&threads[started], take_steps, &w))
        started++;

    const rf_status status = take_slow_steps(&w, error);
    w.next = count;
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    return status;
}

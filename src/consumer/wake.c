/* When the consumer wakes workers. A wake too few costs only time, since every wait begins by making up for it. */
#include <sched.h>

#include "consumer/dispatch.h"

/* Below this, a request is mostly its own hand-off, and a worker with no CPU of its own only takes the consumer's. */
#define TINY_REQUEST (2 * MICROSECOND)

static bool is_unclaimed(const request_queue *l, uint64_t sequence)
{
    return l->jobs[sequence & l->ring.mask] && ring_state(l->ring, sequence) == SLOT_POSTED;
}

/* Up to `most`. Requests are claimed in order, so the count stops at the latest that has been. */
static unsigned count_unclaimed(const request_queue *l, unsigned most)
{
    unsigned count = 0;

    for (uint64_t back = 1, seen = 0; count < most && seen < l->in_slots; back++) {
        if (!l->jobs[(l->next - back) & l->ring.mask])
            continue;
        if (!is_unclaimed(l, l->next - back))
            break;
        seen++;
        count++;
    }
    return count;
}

static void wake_any(const dispatcher *d, unsigned count)
{
    rfi_idle_wake_some(&d->control->idle, (unsigned)word_get(&d->control->active), count);
}

/* Spinning workers read this line all the time, so it is written only to change it. */
static void hint(word *w, uint64_t value)
{
    if (word_get(w) != value)
        word_set(w, value);
}

void rfi_wake_for_posts(dispatcher *d, unsigned queue_number)
{
    request_queue *l = &d->queues[queue_number];
    const uint64_t first = l->next - l->unannounced;

    l->unannounced = 0;
    hint(&d->control->idle.lockstep, dispatch_is_in_lockstep(d));
    hint(&d->control->idle.cpu, (uint64_t)sched_getcpu() + 1);
    idle_fence();
    if (queue_number != SHARED_QUEUE) {
        rfi_idle_wake(&d->control->idle, queue_number - 1);
        return;
    }

    const unsigned awake = control_awake(d->control);
    const bool has_room =
        request_cost(&d->prefetch, SHARED_QUEUE) >= TINY_REQUEST || awake + 1 < d->control->settings.cpus;
    if (!awake || (has_room && is_unclaimed(l, first)))
        wake_any(d, 1);
}

void rfi_wake_for_queue(dispatcher *d, unsigned queue_number)
{
    idle_fence();
    if (queue_number == SHARED_QUEUE) {
        if (!control_awake(d->control))
            wake_any(d, count_unclaimed(&d->queues[SHARED_QUEUE], 1));
    } else if (idle_is_asleep(&d->control->idle, queue_number - 1) && count_unclaimed(&d->queues[queue_number], 1)) {
        rfi_idle_wake(&d->control->idle, queue_number - 1);
    }
}

void rfi_wake_for_all(dispatcher *d)
{
    for (unsigned i = queue_of_worker(0); i < d->queue_count; i++)
        rfi_wake_for_queue(d, i);
    idle_fence();
    wake_any(d, count_unclaimed(&d->queues[SHARED_QUEUE], d->control->settings.most_workers));
}

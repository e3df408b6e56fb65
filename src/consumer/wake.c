/* When the consumer wakes workers. A wake too few costs only time, since every wait begins by making up for it. */
#include <sched.h>

#include "consumer/dispatch.h"

/* Below this, a ticket is mostly its own hand-off, and a worker with no CPU of its own only takes the consumer's. */
#define TINY_TICKET (2 * MICROSECOND)

static bool is_unclaimed(const lane *l, uint64_t sequence)
{
    return l->jobs[sequence & l->ring.mask] && ring_state(l->ring, sequence) == SLOT_POSTED;
}

/* Up to `most`. Tickets are claimed in order, so the count stops at the latest that has been. */
static unsigned count_unclaimed(const lane *l, unsigned most)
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
    rfi_dorm_wake_some(&d->board->dorm, (unsigned)word_get(&d->board->active), count);
}

/* Spinning workers read this line all the time, so it is written only to change it. */
static void hint(word *w, uint64_t value)
{
    if (word_get(w) != value)
        word_set(w, value);
}

void rfi_wake_for_posts(dispatcher *d, unsigned lane_number)
{
    lane *l = &d->lanes[lane_number];
    const uint64_t first = l->next - l->unannounced;

    l->unannounced = 0;
    hint(&d->board->dorm.lockstep, dispatch_is_in_lockstep(d));
    hint(&d->board->dorm.cpu, (uint64_t)sched_getcpu() + 1);
    dorm_fence();
    if (lane_number != OPEN_LANE) {
        rfi_dorm_wake(&d->board->dorm, lane_number - 1);
        return;
    }

    const unsigned awake = board_awake(d->board);
    const bool has_room = pace_cost(&d->pace, OPEN_LANE) >= TINY_TICKET || awake + 1 < d->board->settings.cpus;
    if (!awake || (has_room && is_unclaimed(l, first)))
        wake_any(d, 1);
}

void rfi_wake_for_lane(dispatcher *d, unsigned lane_number)
{
    dorm_fence();
    if (lane_number == OPEN_LANE) {
        if (!board_awake(d->board))
            wake_any(d, count_unclaimed(&d->lanes[OPEN_LANE], 1));
    } else if (dorm_is_asleep(&d->board->dorm, lane_number - 1) && count_unclaimed(&d->lanes[lane_number], 1)) {
        rfi_dorm_wake(&d->board->dorm, lane_number - 1);
    }
}

void rfi_wake_for_all(dispatcher *d)
{
    for (unsigned i = lane_of_worker(0); i < d->lane_count; i++)
        rfi_wake_for_lane(d, i);
    dorm_fence();
    wake_any(d, count_unclaimed(&d->lanes[OPEN_LANE], d->board->settings.most_workers));
}

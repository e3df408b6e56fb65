#include "pool/worker.h"

#include <sched.h>

#include "ipc/spin.h"
#include "pool/crowding.h"
#include "pool/server.h"

/* Two readings of the clock would show in a ticket that is cheaper than this, so only some of those are timed. */
#define TIME_EACH_ABOVE (2 * MICROSECOND)
enum { TIME_ONE_IN = 32 };

enum { PAUSES_A_LOOK = 32, EAGER_LOOKS_A_CLOCK = 8 };

typedef struct {
    ring ring;
    unsigned lane;
    uint64_t place;
} inbox;

typedef struct {
    server server;
    board *board;
    worker_record *record;
    unsigned index;
    inbox inboxes[2]; /* its own first: a shard that waits for its reader may keep the other workers idle */
    unsigned inbox_count;
    unsigned untimed;   /* tickets to go before one is timed */
    uint64_t flow_ends; /* tickets are flowing if that one is done by then */
    spin_gauge gauge;
    crowding crowding;
} worker;

static bool is_dismissed(const worker *w)
{
    return word_get(&w->board->stop) || w->index >= word_get(&w->board->active);
}

static bool has_news(worker *w)
{
    for (inbox *in = w->inboxes; in < w->inboxes + w->inbox_count; in++)
        if (ring_look(in->ring, &in->place))
            return true;
    return is_dismissed(w);
}

static bool is_crowded(const worker *w, uint64_t now)
{
    const rf_wait mode = w->board->settings.wait;
    const bool would_spin = mode == RF_WAIT_SPIN || (mode == RF_WAIT_AUTO && now < w->flow_ends);
    const uint64_t consumer = word_get(&w->board->dorm.cpu);

    return would_spin && consumer && consumer - 1 == (uint64_t)sched_getcpu() && board_has_spare_cpu(w->board);
}

static void serve_timed(worker *w, const ticket *t, result *r)
{
    const uint64_t start = clock_now();

    rfi_server_serve(&w->server, t, r);
    if (r->outcome != OUTCOME_SERVED || t->kind == TICKET_DROP || (r->tail && !r->rows))
        return; /* no sign of what a batch costs */

    const uint64_t now = clock_now();
    if (rfi_crowding_observe(&w->crowding, is_crowded(w, now), now))
        rfi_leave_cpu();
    r->cost = max_u64(now - start, 1);
    w->untimed = r->cost < TIME_EACH_ABOVE ? TIME_ONE_IN - 1 : 0;
    w->flow_ends = now + (w->untimed + 1) * SPIN_LIMIT;
}

static bool serve_from(worker *w, inbox *in)
{
    slot *claimed = ring_claim(in->ring, &in->place, w->index);
    ticket t;
    result r;

    if (!claimed)
        return false;
    memcpy(&t, claimed->body, sizeof t);
    if (w->untimed) {
        w->untimed--;
        rfi_server_serve(&w->server, &t, &r);
    } else {
        serve_timed(w, &t, &r);
    }

    /* The batch may have been cut short by the order to stop, and nobody will collect it. */
    if (word_get(&w->board->stop))
        return false;
    ring_finish(claimed, &r);
    alarm_notify(&w->board->alarm, ticket_name(in->lane, in->place - 1), w->server.shop->event);
    return true;
}

static bool serve_one(worker *w)
{
    for (inbox *in = w->inboxes; in < w->inboxes + w->inbox_count; in++)
        if (serve_from(w, in))
            return true;
    return false;
}

/* A look takes the line that the consumer is about to write. Pausing between looks lets it post several tickets. */
static bool look_after_pause(worker *w, uint64_t *now)
{
    for (int i = 0; i < PAUSES_A_LOOK; i++)
        cpu_relax();
    *now = clock_now();
    return has_news(w);
}

/* In lockstep only one ticket will come, and the pause or a reading of the clock would add to its round trip. */
static bool look_eagerly(worker *w, uint64_t *now)
{
    for (int i = 0; i < EAGER_LOOKS_A_CLOCK; i++) {
        if (has_news(w))
            return true;
        cpu_relax();
    }
    *now = clock_now();
    return false;
}

/* True if there is news. Keeps `*now` within a few looks of the time. */
static bool spin(worker *w, uint64_t *now)
{
    const rf_wait mode = w->board->settings.wait;
    const uint64_t limit = *now + SPIN_LIMIT;
    bool found;

    if (mode == RF_WAIT_BLOCK || (mode == RF_WAIT_AUTO && !gauge_allows_spin(&w->gauge)))
        return false;
    do {
        if (*now >= limit || !board_has_spare_cpu(w->board)) {
            if (mode == RF_WAIT_AUTO)
                return false;
            sched_yield();
            *now = clock_now();
        }
        found = word_get(&w->board->dorm.lockstep) ? look_eagerly(w, now) : look_after_pause(w, now);
    } while (!found && (mode == RF_WAIT_SPIN || *now < limit));
    gauge_record(&w->gauge, found);
    return found;
}

static void await_news(worker *w)
{
    uint64_t now = clock_now();

    stopwatch_stop(&w->record->busy, now);
    stopwatch_start(&w->record->idle, now);
    if (!spin(w, &now)) {
        rfi_dorm_announce(&w->board->dorm, w->index);
        dorm_fence();
        if (has_news(w))
            rfi_dorm_retract(&w->board->dorm, w->index);
        else
            rfi_dorm_sleep(&w->board->dorm, w->index);
        now = clock_now();
    }
    stopwatch_stop(&w->record->idle, now);
    stopwatch_start(&w->record->busy, now);
}

static void add_inbox(worker *w, unsigned lane)
{
    w->inboxes[w->inbox_count++] = (inbox){rfi_board_ring(w->board, lane), lane, FIRST_SEQUENCE};
}

void rfi_worker_run(const workshop *shop, unsigned index)
{
    worker w = {.board = shop->board, .record = &shop->board->workers[index], .index = index};

    if (index < w.board->settings.addressed)
        add_inbox(&w, lane_of_worker(index));
    if (w.board->settings.open_slots)
        add_inbox(&w, OPEN_LANE);
    rfi_server_open(&w.server, shop, index);
    stopwatch_start(&w.record->busy, clock_now());
    word_set(&w.record->phase, PHASE_RUNNING);
    while (!is_dismissed(&w))
        if (!serve_one(&w))
            await_news(&w);
    word_set(&w.record->phase, PHASE_LEAVING);
    rfi_server_close(&w.server);
}

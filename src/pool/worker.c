#include "pool/worker.h"

#include <sched.h>

#include "base/pulse.h"
#include "ipc/spin.h"
#include "pool/cpu_migration.h"
#include "pool/server.h"

/* Two readings of the clock would show in a request that is cheaper than this, so only some of those are timed. */
#define TIME_EACH_ABOVE (2 * MICROSECOND)
enum { TIME_ONE_IN = 32 };

enum { PAUSES_A_LOOK = 32, EAGER_LOOKS_A_CLOCK = 8 };

typedef struct {
    ring ring;
    unsigned queue;
    uint64_t place;
} inbox;

typedef struct {
    server server;
    control_block *control;
    worker_record *record;
    unsigned index;
    inbox inboxes[2]; /* in the order that it looks at them */
    unsigned inbox_count;
    unsigned untimed;   /* requests to go before one is timed */
    uint64_t flow_ends; /* requests are flowing if that one is done by then */
    spin_gauge gauge;
    cpu_migration migration;
} worker;

static bool is_dismissed(const worker *w)
{
    return word_get(&w->control->stop) || w->index >= word_get(&w->control->active);
}

static bool has_news(worker *w)
{
    for (inbox *in = w->inboxes; in < w->inboxes + w->inbox_count; in++)
        if (ring_look(in->ring, &in->place))
            return true;
    return is_dismissed(w);
}

static bool shares_consumers_cpu(const worker *w, uint64_t now)
{
    const rf_wait mode = w->control->settings.wait;
    const bool would_spin = mode == RF_WAIT_SPIN || (mode == RF_WAIT_AUTO && now < w->flow_ends);
    const uint64_t consumer = word_get(&w->control->idle.cpu);

    return would_spin && consumer && consumer - 1 == (uint64_t)sched_getcpu() && control_has_spare_cpu(w->control);
}

static void serve_timed(worker *w, const request *t, result *r)
{
    const uint64_t start = clock_now();

    rfi_server_serve(&w->server, t, r);
    if (r->outcome != OUTCOME_SERVED || t->kind == REQUEST_DROP ||
        (t->kind == REQUEST_READ && !r->rows && !r->notes_size))
        return; /* no sign of what a batch costs */

    const uint64_t now = clock_now();
    if (rfi_migration_observe(&w->migration, shares_consumers_cpu(w, now), now))
        rfi_leave_cpu();
    r->cost = max_u64(now - start, 1);
    w->untimed = r->cost < TIME_EACH_ABOVE ? TIME_ONE_IN - 1 : 0;
    w->flow_ends = now + (w->untimed + 1) * SPIN_LIMIT;
}

static bool serve_from(worker *w, inbox *in)
{
    slot *claimed = ring_claim(in->ring, &in->place, w->index);
    request t;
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
    if (word_get(&w->control->stop))
        return false;
    ring_finish(claimed, &r);
    alarm_notify(&w->control->alarm, request_name(in->queue, in->place - 1), w->server.context->event);
    return true;
}

static bool serve_one(worker *w)
{
    for (inbox *in = w->inboxes; in < w->inboxes + w->inbox_count; in++)
        if (serve_from(w, in))
            return true;
    return false;
}

/* A look takes the line that the consumer is about to write. Pausing between looks lets it post several requests. */
static bool look_after_pause(worker *w, uint64_t *now)
{
    for (int i = 0; i < PAUSES_A_LOOK; i++)
        cpu_relax();
    *now = clock_now();
    return has_news(w);
}

/* In lockstep only one request will come, and the pause or a reading of the clock would add to its round trip. */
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
    const rf_wait mode = w->control->settings.wait;
    const uint64_t limit = *now + SPIN_LIMIT;
    bool found;

    if (mode == RF_WAIT_BLOCK || (mode == RF_WAIT_AUTO && !gauge_allows_spin(&w->gauge)))
        return false;
    do {
        if (*now >= limit || !control_has_spare_cpu(w->control)) {
            if (mode == RF_WAIT_AUTO)
                return false;
            sched_yield();
            *now = clock_now();
        }
        found = word_get(&w->control->idle.lockstep) ? look_eagerly(w, now) : look_after_pause(w, now);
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
        rfi_idle_announce(&w->control->idle, w->index);
        idle_fence();
        if (has_news(w))
            rfi_idle_retract(&w->control->idle, w->index);
        else
            rfi_idle_sleep(&w->control->idle, w->index);
        now = clock_now();
    }
    stopwatch_stop(&w->record->idle, now);
    stopwatch_start(&w->record->busy, now);
}

static void add_inbox(worker *w, unsigned queue)
{
    w->inboxes[w->inbox_count++] = (inbox){rfi_control_ring(w->control, queue), queue, FIRST_SEQUENCE};
}

static const control_block *own_control;

/* A worker ignores Ctrl-C. Its wait for a server ends when the loader closes, or closing would take its whole grace. */
static rf_status fail_if_stopped(rf_error *error)
{
    return word_get(&own_control->stop) ? rf_error_set(error, RF_ERR_SOURCE, "the loader is closing") : RF_OK;
}

void rfi_worker_run(const loader_context *context, unsigned index)
{
    worker w = {.control = context->control, .record = &context->control->workers[index], .index = index};

    /*
     * A shard that waits for its reader may keep the other workers from transforming, so a worker's own queue comes
     * first. But where the shared one has only rows to copy, they are due before any that have yet to be read.
     */
    const bool reads_first = context->source->transforms > 0;
    if (w.control->settings.shared_slots && !reads_first)
        add_inbox(&w, SHARED_QUEUE);
    if (index < w.control->settings.addressed)
        add_inbox(&w, queue_of_worker(index));
    if (w.control->settings.shared_slots && reads_first)
        add_inbox(&w, SHARED_QUEUE);
    own_control = w.control;
    rfi_pulse_set(fail_if_stopped);
    rfi_server_open(&w.server, context, index);
    stopwatch_start(&w.record->busy, clock_now());
    word_set(&w.record->phase, PHASE_RUNNING);
    while (!is_dismissed(&w))
        if (!serve_one(&w))
            await_news(&w);
    word_set(&w.record->phase, PHASE_LEAVING);
    rfi_server_close(&w.server);
}

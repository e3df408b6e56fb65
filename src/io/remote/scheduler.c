#include "io/remote/scheduler.h"

#if RF_WITH_CURL

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"

#define LOOK_AGAIN (2 * MILLISECOND)

/* A line that is gone within this time was a burst, and needs no more connections. */
#define STANDING_LINE (10 * MILLISECOND)

/* Past the first connections, more of large ranges would only share the bandwidth, and delay the one that is due. */
#define MOST_BYTES (64 * MIB)

/*
 * The number of CURLOPT_QUICK_EXIT, which is new in 7.87. Without it, to end a transfer waits for getaddrinfo(). With
 * it, the resolver's thread is left to end by itself.
 */
#define OPTION_QUICK_EXIT ((CURLoption)322)

/* Between two looks at the network. */
enum { MOST_STARTS = 64 };

rf_status rfi_scheduler_open(scheduler *s, rf_error *error)
{
    *s = (scheduler){.throttle.limit = FIRST_LIMIT};
    return rfi_network_open(&s->network, error);
}

void rfi_scheduler_close(scheduler *s)
{
    rfi_network_close(&s->network);
    free(s->waiting.entries);
    free(s->timers.entries);
    *s = (scheduler){0};
}

static void take_place(scheduler *s, fetch *f)
{
    f->started = true;
    f->bytes = f->to > f->from ? f->to - f->from : 0;
    f->ticked = clock_now();
    s->places++;
    s->awaited += !f->detached;
    s->bytes += f->bytes;
    rfi_network_keep(&s->network, f->client->most_connections);
}

static void conclude(scheduler *s, fetch *f, rf_status status)
{
    rfi_fetch_queue_remove(f);
    if (f->started) {
        s->places--;
        s->awaited -= !f->detached;
        s->bytes -= f->bytes;
    }
    s->transfers -= f->sent_at != 0;
    rfi_transfer_free(f, s->network.multi);
    free(f->redirect);
    f->redirect = NULL;
    fetch_end(f, status);
    f->next = s->done;
    s->done = f;
}

/* When it is to be dropped, or RF_UNLIMITED. */
static uint64_t drop_time(const scheduler *s, const fetch *f)
{
    const uint64_t dropping = f->client->dropping;

    if (s->exiting)
        return 0;
    if (!f->detached || !dropping)
        return RF_UNLIMITED;
    return f->transfer ? dropping : 0;
}

static uint64_t next_look(const scheduler *s, const fetch *f)
{
    uint64_t time = f->transfer ? f->transfer->heard + f->client->stall : f->not_before;

    if (f->started && f->kind->tick)
        time = min_u64(time, f->ticked + SECOND);
    return min_u64(time, drop_time(s, f));
}

/* Puts it in the queue that it belongs in now, or drops it. */
static void enqueue(scheduler *s, fetch *f, uint64_t now)
{
    bool added;

    rfi_fetch_queue_remove(f);
    if (drop_time(s, f) <= now) {
        conclude(s, f, f->detached ? RF_END : refuse_at_exit(&f->error));
        return;
    }
    if (f->started || f->not_before > now)
        added = rfi_fetch_queue_add(&s->timers, f, max_u64(next_look(s, f), now + 1));
    else
        added = rfi_fetch_queue_add(&s->waiting, f, f->detached ? max_u64(f->due, 1) : 0);
    if (!added)
        conclude(s, f, rfi_error_no_memory(&f->error));
}

void rfi_scheduler_add(scheduler *s, fetch *f)
{
    f->number = s->numbered++;
    enqueue(s, f, clock_now());
}

void rfi_scheduler_cancel(scheduler *s, fetch *f)
{
    if (!f->done)
        conclude(s, f, rf_error_set(&f->error, RF_ERR_SOURCE, "interrupted"));
}

static void move_to_list(fetch_queue *q, fetch **list)
{
    while (q->count) {
        fetch *f = q->entries[q->count - 1].fetch;

        rfi_fetch_queue_remove(f);
        f->next = *list;
        *list = f;
    }
}

void rfi_scheduler_review(scheduler *s)
{
    const uint64_t now = clock_now();
    fetch *all = NULL;

    move_to_list(&s->waiting, &all);
    move_to_list(&s->timers, &all);
    while (all) {
        fetch *f = all;

        all = f->next;
        enqueue(s, f, now);
    }
}

/* One more is allowed where someone waits, so that hints cannot take every place. */
static uint64_t limit_for(const scheduler *s, const fetch *f)
{
    return min_u64(s->throttle.limit, f->client->most_connections) + !f->detached;
}

static bool has_place_for(const scheduler *s, const fetch *f)
{
    if (!f->detached && !s->awaited)
        return true;
    if (f->detached && s->bytes >= MOST_BYTES && s->places >= f->client->connections)
        return false;
    return s->places < limit_for(s, f);
}

static void attempt(scheduler *s, fetch *f, uint64_t now)
{
    rf_status status = f->kind->begin(f);

    if (status == RF_OK && !f->started)
        take_place(s, f);
    if (status == RF_OK)
        status = rfi_transfer_start(f, s->network.multi);
    if (status != RF_OK && status != RF_AGAIN) {
        conclude(s, f, status == RF_END ? RF_OK : status);
        return;
    }
    if (status == RF_OK) {
        rfi_curl.curl_easy_setopt(f->transfer->easy, OPTION_QUICK_EXIT, 1L);
        f->sent_at = now;
        s->transfers++;
    } else {
        f->not_before = max_u64(f->not_before, now + LOOK_AGAIN);
    }
    enqueue(s, f, now);
}

static void adjust_throttle(scheduler *s, const fetch *f, rf_status status, uint64_t now)
{
    const uint64_t most = f->client->most_connections;
    const bool line_stands = s->backed_up_at && now - s->backed_up_at >= STANDING_LINE;

    if (f->code == 429 || f->code == 503)
        throttle_cut(&s->throttle, most, f->sent_at, now);
    else if (status == RF_OK && line_stands)
        throttle_grow(&s->throttle, most);
}

static void finish(scheduler *s, fetch *f, CURLcode result, uint64_t now)
{
    const rf_status status = rfi_transfer_finish(f, s->network.multi, result);

    adjust_throttle(s, f, status, now);
    f->sent_at = 0;
    s->transfers--;
    if (status == RF_AGAIN)
        enqueue(s, f, now);
    else
        conclude(s, f, status);
}

static void move_data(scheduler *s)
{
    CURLcode result;

    rfi_network_move(&s->network);
    for (fetch *f; (f = rfi_network_ended(&s->network, &result));)
        finish(s, f, result, clock_now());
}

/* A stall is judged by when the network was last drained, so that a pause of this process is not taken for one. */
static void look_at(scheduler *s, fetch *f, uint64_t now)
{
    if (f->started && f->kind->tick && now >= f->ticked + SECOND) {
        f->ticked = now;
        f->kind->tick(f);
    }
    if (f->transfer && s->network.drained >= f->transfer->heard + f->client->stall) {
        finish(s, f, CURLE_OPERATION_TIMEDOUT, now);
        return;
    }

    const bool resumes = f->started && !f->transfer && f->not_before <= now && drop_time(s, f) > now;
    if (resumes && s->transfers < limit_for(s, f)) {
        attempt(s, f, now);
        return;
    }
    if (resumes)
        f->not_before = now + STANDING_LINE;
    enqueue(s, f, now);
}

static fetch *next_to_start(const scheduler *s)
{
    fetch *f = fetch_queue_first(&s->waiting, RF_UNLIMITED);

    return f && has_place_for(s, f) ? f : NULL;
}

static void start_some(scheduler *s, uint64_t now)
{
    fetch *f = next_to_start(s);

    for (int starts = 0; f && starts < MOST_STARTS; starts++) {
        if (drop_time(s, f) > now)
            attempt(s, f, now);
        else
            enqueue(s, f, now);
        f = next_to_start(s);
    }

    /* A line that something other than the throttle holds up is no reason to raise that. */
    const bool is_throttled = s->places >= s->throttle.limit;
    if (!s->waiting.count || (!is_throttled && !f))
        s->backed_up_at = 0;
    else if (is_throttled && !s->backed_up_at)
        s->backed_up_at = now;
}

uint64_t rfi_scheduler_work(scheduler *s)
{
    move_data(s);

    const uint64_t now = clock_now();
    for (fetch *f; (f = fetch_queue_first(&s->timers, now));)
        look_at(s, f, now);
    start_some(s, now);
    move_data(s);
    if (next_to_start(s))
        return now;
    return s->timers.count ? s->timers.entries[0].key : RF_UNLIMITED;
}

#endif

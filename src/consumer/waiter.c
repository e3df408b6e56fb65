/* How the consumer waits: spinning, sleeping, or in the caller's event loop. */
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "consumer/loader.h"

/* The dearest request that is likely to finish within a spin. */
#define SPIN_FOR_REQUESTS_UNDER (SPIN_LIMIT / 2)

/*
 * A consumer that has caught up with cheap requests lets a run of them finish, rather than wait for each in turn: a
 * spinning one would take each slot's line from under the worker, and a sleeping one would need a wake for each.
 */
#define SPIN_RUN (2 * MICROSECOND)
#define SLEEP_RUN (200 * MICROSECOND)

/* A wait this long shows that the requests are not as cheap as they were. */
#define ROUSE_AFTER (500 * MICROSECOND)

/*
 * With every worker at work there is nobody to rouse, and the timer only ends the wait for a run that has a slow
 * request in it. One that is due after the kernel's next tick is set without reprogramming the hardware.
 */
#define GIVE_UP_RUN_AFTER (5 * MILLISECOND)

/* A source that waits for the consumer, such as a queue that it feeds, would lose that much on every run. */
#define WARY_FOR (50 * GIVE_UP_RUN_AFTER)

/* Nothing wakes a sleeper when the supervisor dies, so it looks this often. */
#define CHECK_EVERY (100 * MILLISECOND)

/*
 * A consumer that has not looked for this long was not waiting: it was stopped, most likely with its workers, as a
 * scheduler suspends a job. That time does not count towards the timeout.
 */
#define SUSPENDED_AFTER (3 * CHECK_EVERY)

enum { PAUSES_A_CLOCK = 16 };

static bool has_news(const rf_loader *loader)
{
    const control_block *b = loader->context.control;

    return word_get(&b->failed) || word_get(&b->advice) != loader->workers;
}

/* Whether a request of the awaited job's queue is finished; or any, if any will do. */
static bool has_result(const rf_loader *loader, uint64_t sequence)
{
    const dispatcher *d = &loader->dispatch;

    if (loader->waiter.any)
        return rfi_dispatch_count_results(d, 1, false) > 0;
    return ring_state(d->queues[loader->waiter.awaited->queue].ring, sequence) == SLOT_DONE;
}

static uint64_t name_of(const rf_loader *loader, uint64_t sequence)
{
    return loader->waiter.any ? ALARM_ANY : request_name(loader->waiter.awaited->queue, sequence);
}

/*
 * The request that ends a run from the awaited one, which the workers get through in `time`. Half of the queue is left
 * to keep them busy meanwhile. Where they have all the CPUs a quarter is, since each wake then interrupts one of them.
 */
static uint64_t end_of_run(const rf_loader *loader, uint64_t time)
{
    const job *j = loader->waiter.awaited;
    const request_queue *l = &loader->dispatch.queues[j->queue];
    const uint64_t posted = l->next - j->sequence, cpus = loader->context.control->settings.cpus;

    if (loader->waiter.any || loader->waiter.roused)
        return j->sequence;

    const uint64_t serving = j->queue == SHARED_QUEUE ? clamp_u64(loader->waiter.awake, 1, cpus) : 1;
    const uint64_t most = serving == cpus ? 3 * posted / 4 : posted / 2;
    const uint64_t later =
        j->sequence + min_u64(time * serving / request_cost(&loader->dispatch.prefetch, j->queue), most);
    const slot_state now = ring_state(l->ring, later);
    return now == SLOT_POSTED || now == SLOT_CLAIMED ? later : j->sequence;
}

/* True if there is a result. */
static bool spin(rf_loader *loader, uint64_t now, uint64_t until)
{
    const uint64_t sequence = end_of_run(loader, SPIN_RUN);
    bool found = false;

    do {
        if (now - loader->waiter.since >= SPIN_LIMIT || !control_has_spare_cpu(loader->context.control)) {
            if (loader->options.wait != RF_WAIT_SPIN)
                return false;
            sched_yield();
        }
        for (int i = 0; i < PAUSES_A_CLOCK && !(found = has_result(loader, sequence)); i++)
            cpu_relax();
    } while (!found && (now = clock_now()) < until);

    /* The caller is about to read the batch, most likely where its buffer had the first field last time. */
    if (found)
        __builtin_prefetch(loader->waiter.awaited->batch->table.columns->data);
    gauge_record(&loader->waiter.gauge, found);
    return found;
}

/* False if a signal was handled. */
static bool doze(const rf_loader *loader, uint64_t sequence, uint64_t duration)
{
    alarm_clock *alarm = &loader->context.control->alarm;
    const uint32_t rings = alarm_set(alarm, name_of(loader, sequence));
    const bool slept = has_result(loader, sequence) || has_result(loader, loader->waiter.awaited->sequence) ||
                       has_news(loader) || rfi_alarm_sleep(alarm, rings, duration);

    alarm_clear(alarm);
    return slept;
}

/* When the loader has something to do even if no result comes. */
static uint64_t next_chore(const rf_loader *loader)
{
    const waiter *w = &loader->waiter;

    if (w->roused)
        return min_u64(w->checked + CHECK_EVERY, w->deadline);

    const bool patient = w->awake >= loader->workers && w->since >= w->wary_until;
    return min_u64(w->since + (patient ? GIVE_UP_RUN_AFTER : ROUSE_AFTER), w->deadline);
}

static void make_readable(const rf_loader *loader)
{
    if (loader->waiter.poll >= 0)
        eventfd_write(loader->context.event, 1);
}

bool rf_loader_wait(rf_loader *loader, double seconds)
{
    waiter *w = &loader->waiter;

    if (!w->since || !buffer_pool_is_home(loader->buffers))
        return true;

    const uint64_t start = clock_now(), limit = start + clock_from_seconds(seconds);
    const uint64_t until = min_u64(limit, next_chore(loader)), spin_until = min_u64(until, w->since + SPIN_LIMIT);
    const bool cheap = request_cost(&loader->dispatch.prefetch, w->awaited->queue) < SPIN_FOR_REQUESTS_UNDER;

    make_readable(loader); /* the alarm that was set for the descriptor is about to be replaced */
    if (loader->options.wait == RF_WAIT_SPIN)
        return spin(loader, start, until) || until < limit;
    if (loader->options.wait == RF_WAIT_AUTO && cheap && start < spin_until && gauge_allows_spin(&w->gauge) &&
        spin(loader, start, spin_until))
        return true;

    const uint64_t now = clock_now();
    if (now < until && !doze(loader, end_of_run(loader, SLEEP_RUN), until - now))
        return false;
    return until < limit || clock_now() < limit || has_result(loader, w->awaited->sequence);
}

/* Makes the descriptor unreadable until there is a result, news or a timeout. */
static void arm_descriptor(const rf_loader *loader)
{
    const waiter *w = &loader->waiter;
    const struct itimerspec expiry = {.it_value = clock_timespec(next_chore(loader))};
    eventfd_t count;

    eventfd_read(loader->context.event, &count);
    timerfd_settime(w->timer, TFD_TIMER_ABSTIME, &expiry, NULL);
    alarm_set(&loader->context.control->alarm, name_of(loader, w->awaited->sequence));
    if (has_result(loader, w->awaited->sequence) || has_news(loader))
        make_readable(loader);
}

/*
 * Dear requests have each woken a worker already, and in lockstep with a single worker there is no other to wake. The
 * sleep then needs no timer as near as ROUSE_AFTER, for which the kernel would have to reprogram the hardware.
 */
static bool rousing_is_free(const rf_loader *loader)
{
    const dispatcher *d = &loader->dispatch;

    return request_cost(&d->prefetch, loader->waiter.awaited->queue) >= SLEEP_RUN ||
           (dispatch_is_in_lockstep(d) && loader->workers == 1);
}

static rf_status give_up(rf_loader *loader, rf_status status)
{
    rfi_waiter_finish(loader);
    return status;
}

rf_status rfi_waiter_continue(rf_loader *loader, rf_error *error)
{
    waiter *w = &loader->waiter;
    dispatcher *d = &loader->dispatch;
    const uint64_t now = clock_now();
    const uint64_t awaited =
        w->awaited->state == JOB_POSTED ? request_name(w->awaited->queue, w->awaited->sequence) : 0;

    if (w->since && loader->timeout && now - w->looked > SUSPENDED_AFTER)
        w->deadline += now - w->looked - CHECK_EVERY;
    w->looked = now;

    /* A request that is posted only now, such as a transform's or a second try, cannot have been late. */
    if (!w->since || awaited != w->request)
        w->deadline = loader->timeout ? now + loader->timeout : RF_UNLIMITED;
    w->request = awaited;
    if (!w->since) {
        w->since = w->checked = now;
        loader->totals.waits++;
        stopwatch_start(&d->control->waiting, now);
    }
    if (now - w->checked >= CHECK_EVERY || !loader->pool.pid || now >= w->deadline) {
        const rf_status status = rfi_worker_pool_check(&loader->pool, error);
        w->checked = now;
        if (status != RF_OK)
            return give_up(loader, status);
        if (now >= w->deadline)
            return give_up(loader, rfi_error_from_timeout(loader, error));
    }

    w->roused = w->poll >= 0 || now - w->since >= ROUSE_AFTER || rousing_is_free(loader);
    if (w->roused) {
        rfi_wake_for_all(d);
    } else {
        rfi_wake_for_queue(d, w->awaited->queue);
        w->awake = control_awake(d->control);
    }
    if (w->poll >= 0)
        arm_descriptor(loader);
    return RF_AGAIN;
}

void rfi_waiter_finish(rf_loader *loader)
{
    waiter *w = &loader->waiter;
    const uint64_t now = clock_now();

    /* A request that was still not done by the timer would have had the workers roused. */
    if (w->since && !w->roused && now - w->since >= GIVE_UP_RUN_AFTER)
        w->wary_until = now + WARY_FOR;
    stopwatch_stop(&loader->context.control->waiting, now);
    w->since = 0;
    make_readable(loader);
}

static bool watch(int poll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};

    return fd >= 0 && epoll_ctl(poll, EPOLL_CTL_ADD, fd, &event) == 0;
}

int rf_loader_fd(rf_loader *loader, rf_error *error)
{
    waiter *w = &loader->waiter;

    if (w->poll >= 0)
        return w->poll;
    if (loader->context.event < 0) /* with no workers it is always readable */
        loader->context.event = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    w->timer = descriptor_lift(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    w->poll = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));
    if (w->poll < 0 || !watch(w->poll, loader->context.event) || !watch(w->poll, w->timer)) {
        rfi_error_errno(error, RF_ERR_RESOURCE, "cannot create the loader's descriptor");
        descriptor_close(&w->poll);
        descriptor_close(&w->timer);
        return -1;
    }
    word_set(&loader->context.control->alarm.polled, true);
    make_readable(loader);
    return w->poll;
}

#include "io/remote/engine.h"

#include "base/error.h"

#if RF_WITH_CURL

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/pulse.h"
#include "io/remote/scheduler.h"
#include "io/url.h"

#define LEAST_VERSION 0x075600 /* 7.86 is the first to sign every header, as S3 demands */
#define LOOK_AGAIN (2 * MILLISECOND)
#define LONGEST_EXIT (2 * SECOND)
#define PULSE_TIME (50 * MILLISECOND)

/* The thread waits this long for another fetch, since one mostly follows another. */
#define LINGER (100 * MILLISECOND)

enum { MOST_DETACHED = 65536 };

struct curl_calls rfi_curl;

static library libcurl = {.files = (const char *const[]){"libcurl.so.4", "libcurl-gnutls.so.4", NULL},
                          .package = "libcurl4",
                          .names = (const char *const[]){CURL_CALLS(LIBRARY_NAME) NULL},
                          .functions = &rfi_curl};

static struct engine {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t generation; /* the forks that lead to this process */
    size_t count;        /* of fetches that have not been handed back */

    /* What the thread has yet to take up. */
    fetch *arrivals, *last_arrival;
    fetch *cancelled;
    bool needs_review;

    pthread_t thread;
    enum { NO_THREAD, RUNNING, ENDED } state;
    bool working;  /* the thread may hold a lock of libcurl's or OpenSSL's */
    bool sleeping; /* and nobody has woken it yet */
    int forks;     /* that wait for it not to work */
    int leavers;   /* that wait for it to drop fetches, or to end */
    _Atomic bool exiting;

    scheduler scheduler; /* the thread's, while that runs */
} engine = {.lock = PTHREAD_MUTEX_INITIALIZER};

static CURLcode initialised;

static void wake_thread(void)
{
    if (engine.sleeping)
        rfi_network_wake(&engine.scheduler.network);
    engine.sleeping = false;
}

static bool thread_is_idle(void)
{
    return engine.state == RUNNING && !engine.count;
}

static void join_if_ended(void)
{
    if (engine.state == ENDED) {
        pthread_join(engine.thread, NULL);
        engine.state = NO_THREAD;
    }
}

/* Closes the connections, and returns true, unless the thread still runs. */
static bool wind_down(void)
{
    join_if_ended();
    if (engine.state == RUNNING)
        return false;
    rfi_scheduler_close(&engine.scheduler);
    return true;
}

/*
 * OpenSSL's own handler, which runs after this one, frees what a transfer uses. The wait polls and is bounded, since a
 * signal handler may call exit() in the midst of any function here.
 */
static void at_exit(void)
{
    const struct timespec pause = clock_timespec(LOOK_AGAIN);

    engine.exiting = true;
    for (const uint64_t end = clock_now() + LONGEST_EXIT; clock_now() < end; nanosleep(&pause, NULL)) {
        if (pthread_mutex_trylock(&engine.lock) != 0)
            continue;
        engine.needs_review = true;
        wake_thread();

        const bool done = wind_down();
        pthread_mutex_unlock(&engine.lock);
        if (done)
            return;
    }
}

static void before_fork(void)
{
    pthread_mutex_lock(&engine.lock);
    engine.forks++;
    wake_thread();
    while (engine.working || thread_is_idle())
        pthread_cond_wait(&engine.changed, &engine.lock);
    join_if_ended();
}

static void after_fork_in_parent(void)
{
    engine.forks--;
    pthread_cond_broadcast(&engine.changed);
    pthread_mutex_unlock(&engine.lock);
}

static void init_condition(void)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&engine.changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void after_fork_in_child(void)
{
    rfi_network_forget(&engine.scheduler.network);
    engine = (struct engine){.lock = PTHREAD_MUTEX_INITIALIZER, .generation = engine.generation + 1};
    init_condition();
}

static void initialise(void)
{
    init_condition();
    initialised = rfi_curl.curl_global_init(CURL_GLOBAL_DEFAULT);
    if (initialised == CURLE_OK &&
        (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) != 0 || atexit(at_exit) != 0))
        initialised = CURLE_OUT_OF_MEMORY;
}

rf_status rfi_engine_load(rf_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const rf_status status = rfi_library_load(&libcurl, error);

    if (status != RF_OK)
        return status;
    pthread_once(&once, initialise);
    if (initialised != CURLE_OK)
        return rf_error_set(error, RF_ERR_RESOURCE, "libcurl: %s", rfi_curl.curl_easy_strerror(initialised));

    const curl_version_info_data *about = rfi_curl.curl_version_info(CURLVERSION_NOW);
    if (about->version_num < LEAST_VERSION)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "URLs need libcurl 7.86 or later, not %s", about->version);
    return RF_OK;
}

static size_t *detached_of(store_client *c)
{
    if (c->counted_by != engine.generation)
        c->detached = 0;
    c->counted_by = engine.generation;
    return &c->detached;
}

/* True if someone waits for one of them. */
static bool hand_back_done(void)
{
    bool awaited = false;

    while (engine.scheduler.done) {
        fetch *f = engine.scheduler.done;

        engine.scheduler.done = f->next;
        engine.count--;
        if (f->detached) {
            --*detached_of(f->client);
            free(f);
            continue;
        }
        if (engine.cancelled == f)
            engine.cancelled = NULL;
        f->returned = true;
        awaited = true;
    }
    return awaited;
}

/* It is called with the lock, and does the work without. Returns as rfi_scheduler_work(). */
static uint64_t work(void)
{
    scheduler *s = &engine.scheduler;
    fetch *arrivals = engine.arrivals;
    fetch *cancelled = engine.cancelled;
    const bool needs_review = engine.needs_review;

    engine.arrivals = NULL;
    engine.needs_review = false;
    engine.working = true;
    pthread_mutex_unlock(&engine.lock);

    s->exiting = engine.exiting;
    while (arrivals) {
        fetch *f = arrivals;

        arrivals = f->next;
        rfi_scheduler_add(s, f);
    }
    if (cancelled)
        rfi_scheduler_cancel(s, cancelled);
    if (needs_review)
        rfi_scheduler_review(s);

    const uint64_t until = rfi_scheduler_work(s);
    pthread_mutex_lock(&engine.lock);
    engine.working = false;
    if (hand_back_done() || engine.forks || engine.leavers)
        pthread_cond_broadcast(&engine.changed);
    return until;
}

static void sleep_until(uint64_t time)
{
    const bool has_news = engine.arrivals || engine.cancelled || engine.needs_review;

    engine.sleeping = !has_news;
    pthread_mutex_unlock(&engine.lock);
    rfi_network_sleep(&engine.scheduler.network, has_news ? 0 : time);
    pthread_mutex_lock(&engine.lock);
    engine.sleeping = false;
}

static bool may_linger(uint64_t until)
{
    return !engine.forks && !engine.leavers && !engine.exiting && clock_now() < until;
}

static void *run(void *unused)
{
    uint64_t linger_until = 0;

    pthread_mutex_lock(&engine.lock);
    while (engine.count || may_linger(linger_until)) {
        while (engine.forks)
            pthread_cond_wait(&engine.changed, &engine.lock);

        const bool had_fetches = engine.count > 0;
        const uint64_t until = work();
        if (had_fetches)
            linger_until = clock_now() + LINGER;
        if (engine.count)
            sleep_until(until);
        else if (may_linger(linger_until))
            sleep_until(linger_until);
    }
    engine.state = ENDED;
    pthread_cond_broadcast(&engine.changed);
    pthread_mutex_unlock(&engine.lock);
    return unused;
}

/* The thread takes none of the caller's signals, and the SIGPIPE of a dead connection goes with it. */
static rf_status ensure_thread(rf_error *error)
{
    sigset_t all, before;

    if (engine.exiting)
        return refuse_at_exit(error);
    join_if_ended();
    if (engine.state == RUNNING)
        return RF_OK;
    if (!engine.scheduler.network.multi)
        RETURN_ON_ERROR(rfi_scheduler_open(&engine.scheduler, error));
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int failure = pthread_create(&engine.thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if ((errno = failure))
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot start a thread for the transfers");
    engine.state = RUNNING;
    return RF_OK;
}

static void add_arrival(fetch *f)
{
    f->next = NULL;
    if (engine.arrivals)
        engine.last_arrival->next = f;
    else
        engine.arrivals = f;
    engine.last_arrival = f;
    engine.count++;
    *detached_of(f->client) += f->detached;
    wake_thread();
}

void rfi_engine_post(fetch *f)
{
    pthread_mutex_lock(&engine.lock);

    const rf_status status = f->detached && engine.count >= MOST_DETACHED ? RF_END : ensure_thread(&f->error);
    if (status == RF_OK)
        add_arrival(f);
    pthread_mutex_unlock(&engine.lock);
    if (status == RF_OK)
        return;
    fetch_end(f, status);
    f->returned = true;
    if (f->detached)
        free(f);
}

void rfi_engine_cancel(fetch *f)
{
    pthread_mutex_lock(&engine.lock);
    while (!f->returned) {
        if (!engine.cancelled)
            engine.cancelled = f;
        wake_thread();
        pthread_cond_wait(&engine.changed, &engine.lock);
    }
    pthread_mutex_unlock(&engine.lock);
}

static bool returns_by(const fetch *f, uint64_t time)
{
    const struct timespec end = clock_timespec(time);
    int failure = 0;

    pthread_mutex_lock(&engine.lock);
    while (!f->returned && !failure)
        failure = pthread_cond_timedwait(&engine.changed, &engine.lock, &end);

    const bool returned = f->returned;
    pthread_mutex_unlock(&engine.lock);
    return returned;
}

/* The time of the next pulse is the thread's, since a long wait may be made of many short ones. */
static rf_status await_return(const fetch *f, rf_error *error)
{
    static _Thread_local uint64_t next_pulse;

    while (!returns_by(f, next_pulse)) {
        RETURN_ON_ERROR(rfi_pulse(error));
        next_pulse = clock_now() + PULSE_TIME;
    }
    return RF_OK;
}

rf_status rfi_engine_wait(fetch *f)
{
    rf_error interruption;

    if (await_return(f, &interruption) != RF_OK) {
        rfi_engine_cancel(f);

        /* One that ended well in the meantime has handed over what it holds. The next wait is interrupted instead. */
        if (f->status != RF_OK) {
            f->status = rfi_error_copy(&f->error, &interruption);
            f->code = 0;
        }
    }
    if (f->status == RF_OK)
        return RF_OK;
    return rf_error_set(&f->error, f->status, "%s: %s", rfi_name_shown(f->url).text, f->error.message);
}

void rfi_engine_leave(store_client *c, uint64_t grace)
{
    c->dropping = clock_now() + grace;
    pthread_mutex_lock(&engine.lock);
    engine.leavers++;
    engine.needs_review |= *detached_of(c) > 0;
    wake_thread();
    while (*detached_of(c) || thread_is_idle())
        pthread_cond_wait(&engine.changed, &engine.lock);
    engine.leavers--;
    wind_down();
    pthread_mutex_unlock(&engine.lock);
    c->dropping = 0;
}

#else

rf_status rfi_engine_load(rf_error *error)
{
    return rf_error_set(error, RF_ERR_UNSUPPORTED,
                        "this build reads no URLs; install libcurl4-openssl-dev and build again");
}

/* With no client there is no fetch, so these are never called. */
void rfi_engine_post(fetch *f)
{
    (void)f;
}

rf_status rfi_engine_wait(fetch *f)
{
    return rfi_engine_load(&f->error);
}

void rfi_engine_cancel(fetch *f)
{
    (void)f;
}

void rfi_engine_leave(store_client *c, uint64_t grace)
{
    (void)c;
    (void)grace;
}

#endif

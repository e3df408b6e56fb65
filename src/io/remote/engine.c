#include "io/remote/engine.h"

#include "base/error.h"

#if RF_WITH_CURL

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "io/remote/curl.h"
#include "io/url.h"

#define LEAST_VERSION 0x075600 /* 7.86 is the first to sign every header, as S3 demands */
#define LOOK_AGAIN (2 * MILLISECOND)
#define LONGEST_SLEEP (100 * MILLISECOND)
#define LONGEST_EXIT (2 * SECOND)

enum { MOST_DETACHED = 2048, MOST_IDLE_CONNECTIONS = 64 };

struct curl_calls rfi_curl;

static library libcurl = {.files = (const char *const[]){"libcurl.so.4", "libcurl-gnutls.so.4", NULL},
                          .package = "libcurl4",
                          .names = (const char *const[]){CURL_CALLS(LIBRARY_NAME) NULL},
                          .functions = &rfi_curl};

/* Only the thread changes `fetches`, and with the lock held, so it alone may walk them without. */
static struct engine {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    fetch *arrivals, *fetches; /* each by `due` */
    size_t count;
    CURLM *multi;
    pthread_t thread;
    enum { NO_THREAD, RUNNING, ENDED } state;
    bool working; /* the thread may hold a lock of libcurl's or OpenSSL's */
    int forks;    /* that wait for it not to */
    _Atomic bool exiting;
} engine = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static CURLcode initialised;

static void join_if_ended(void)
{
    if (engine.state == ENDED) {
        pthread_join(engine.thread, NULL);
        engine.state = NO_THREAD;
    }
}

/* Closes the connections. If the thread still has work, it wakes that instead and returns false. */
static bool wind_down(void)
{
    join_if_ended();
    if (engine.state == RUNNING) {
        rfi_curl.curl_multi_wakeup(engine.multi);
        return false;
    }
    if (engine.multi)
        rfi_curl.curl_multi_cleanup(engine.multi);
    engine.multi = NULL;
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

        const bool done = wind_down();
        pthread_mutex_unlock(&engine.lock);
        if (done)
            return;
    }
}

static rf_status refuse_at_exit(rf_error *error)
{
    return rf_error_set(error, RF_ERR_FILE, "the process is exiting");
}

static void before_fork(void)
{
    pthread_mutex_lock(&engine.lock);
    engine.forks++;
    while (engine.working)
        pthread_cond_wait(&engine.changed, &engine.lock);
    join_if_ended();
}

static void after_fork_in_parent(void)
{
    engine.forks--;
    pthread_cond_broadcast(&engine.changed);
    pthread_mutex_unlock(&engine.lock);
}

/* To clean up would say goodbye on connections that are still the parent's. */
static void after_fork_in_child(void)
{
    engine = (struct engine){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

static void initialise(void)
{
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

static void conclude(fetch *f, rf_status status)
{
    rfi_transfer_free(f, engine.multi);
    free(f->redirect);
    f->redirect = NULL;
    f->status = status;
    f->done = true;
    if (f->kind->end)
        f->kind->end(f);
}

static void finish(fetch *f, CURLcode result)
{
    const rf_status status = rfi_transfer_finish(f, engine.multi, result);

    if (status != RF_AGAIN)
        conclude(f, status);
}

static void start(fetch *f, uint64_t now)
{
    rf_status status = f->kind->begin(f);

    if (status == RF_OK)
        status = rfi_transfer_start(f, engine.multi);
    if (status == RF_OK)
        f->started = true;
    else if (status == RF_AGAIN)
        f->not_before = max_u64(f->not_before, now + LOOK_AGAIN);
    else
        conclude(f, status == RF_END ? RF_OK : status);
}

/* One that has started keeps its place through its pauses, so a server that asks for less gets less. */
static void tend(fetch *f, uint64_t now, uint64_t *busy)
{
    const uint64_t dropping = f->detached ? f->client->dropping : 0;

    if (engine.exiting || (dropping && (!f->transfer || now >= dropping))) {
        conclude(f, f->detached ? RF_END : refuse_at_exit(&f->error));
        return;
    }
    if (f->transfer && now > f->transfer->heard + f->client->stall)
        finish(f, CURLE_OPERATION_TIMEDOUT);
    if (!f->done && !f->transfer && now >= f->not_before &&
        (f->started || *busy < f->client->connections + !f->detached)) {
        *busy -= f->started;
        start(f, now);
        *busy += f->started;
    }
    if (!f->done && f->started && f->kind->tick && now > f->ticked + SECOND) {
        f->ticked = now;
        f->kind->tick(f);
    }
}

static void move_data(void)
{
    int count;

    rfi_curl.curl_multi_perform(engine.multi, &count);
    for (const CURLMsg *message; (message = rfi_curl.curl_multi_info_read(engine.multi, &count));) {
        char *f = NULL;

        rfi_curl.curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &f);
        finish((fetch *)f, message->data.result);
    }
}

/* Returns how long nothing but the network can need attention. */
static uint64_t work(void)
{
    const uint64_t now = clock_now(); /* from before the data moves, so that a pause of ours is not taken for a stall */
    uint64_t busy = 0, sleep = LONGEST_SLEEP;

    move_data();
    for (const fetch *f = engine.fetches; f; f = f->next)
        busy += f->started && !f->done;
    for (fetch *f = engine.fetches; f; f = f->next) {
        if (!f->done)
            tend(f, now, &busy);
        if (f->done || (f->started && !f->transfer && f->not_before <= now))
            sleep = 0;
        else if (f->not_before > now)
            sleep = min_u64(sleep, f->not_before - now);
    }
    return sleep;
}

/* Behind its equals. Returns where it went. */
static fetch **insert(fetch **list, fetch *f)
{
    while (*list && (*list)->due <= f->due)
        list = &(*list)->next;
    f->next = *list;
    *list = f;
    return list;
}

static void admit_arrivals(void)
{
    for (fetch **at = &engine.fetches, *f; (f = engine.arrivals);) {
        engine.arrivals = f->next;
        at = insert(at, f);
    }
}

static bool hand_back_done(void)
{
    const size_t before = engine.count;

    for (fetch **at = &engine.fetches, *f; (f = *at);) {
        if (!f->done) {
            at = &f->next;
            continue;
        }
        *at = f->next;
        engine.count--;
        f->returned = true;
        if (f->detached)
            free(f);
    }
    return engine.count < before;
}

static void *run(void *unused)
{
    pthread_mutex_lock(&engine.lock);
    while (engine.count) {
        while (engine.forks)
            pthread_cond_wait(&engine.changed, &engine.lock);
        admit_arrivals();
        engine.working = true;
        pthread_mutex_unlock(&engine.lock);

        const uint64_t sleep = work();
        pthread_mutex_lock(&engine.lock);
        engine.working = false;
        if (hand_back_done() || engine.forks)
            pthread_cond_broadcast(&engine.changed);
        if (sleep && !engine.arrivals) {
            pthread_mutex_unlock(&engine.lock);
            rfi_curl.curl_multi_poll(engine.multi, NULL, 0, (int)divide_up(sleep, MILLISECOND), NULL);
            pthread_mutex_lock(&engine.lock);
        }
    }
    engine.state = ENDED;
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
    if (engine.state == RUNNING) {
        rfi_curl.curl_multi_wakeup(engine.multi);
        return RF_OK;
    }
    if (!engine.multi && !(engine.multi = rfi_curl.curl_multi_init()))
        return rfi_error_no_memory(error);
    rfi_curl.curl_multi_setopt(engine.multi, CURLMOPT_MAXCONNECTS, (long)MOST_IDLE_CONNECTIONS);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int failure = pthread_create(&engine.thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if ((errno = failure))
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot start a thread for the transfers");
    engine.state = RUNNING;
    return RF_OK;
}

void rfi_engine_post(fetch *f)
{
    pthread_mutex_lock(&engine.lock);

    const rf_status status = f->detached && engine.count >= MOST_DETACHED ? RF_END : ensure_thread(&f->error);
    if (status == RF_OK) {
        insert(&engine.arrivals, f);
        engine.count++;
    }
    pthread_mutex_unlock(&engine.lock);
    if (status == RF_OK)
        return;
    conclude(f, status);
    f->returned = true;
    if (f->detached)
        free(f);
}

rf_status rfi_engine_wait(fetch *f)
{
    pthread_mutex_lock(&engine.lock);
    while (!f->returned)
        pthread_cond_wait(&engine.changed, &engine.lock);
    pthread_mutex_unlock(&engine.lock);
    if (f->status == RF_OK)
        return RF_OK;
    return rf_error_set(&f->error, f->status, "%s: %s", rfi_name_shown(f->url).text, f->error.message);
}

static bool has_detached(const fetch *f, const store_client *c)
{
    while (f && !(f->client == c && f->detached))
        f = f->next;
    return f != NULL;
}

void rfi_engine_leave(store_client *c, uint64_t grace)
{
    c->dropping = clock_now() + grace;
    pthread_mutex_lock(&engine.lock);
    if (engine.state == RUNNING)
        rfi_curl.curl_multi_wakeup(engine.multi);
    while (has_detached(engine.arrivals, c) || has_detached(engine.fetches, c))
        pthread_cond_wait(&engine.changed, &engine.lock);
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

void rfi_engine_leave(store_client *c, uint64_t grace)
{
    (void)c;
    (void)grace;
}

#endif

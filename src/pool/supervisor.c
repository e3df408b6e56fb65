#include "pool/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "pool/death.h"
#include "pool/inherit.h"
#include "pool/process_tree.h"
#include "pool/tuner.h"
#include "pool/worker.h"

#define TICK (100 * MILLISECOND)
#define REPLACEMENT_PATIENCE (2 * SECOND)

/* Nobody is waiting for the workers' last words, and they may be holding memory that the next job needs. */
#define ORPHANED_GRACE (100 * MILLISECOND)

typedef struct {
    tries tries;      /* deaths that no request answers for */
    uint64_t batches; /* as of the last of them */
    uint64_t died;    /* when the last death of any kind was */
} history;

typedef struct {
    const loader_context *context;
    control_block *control;
    int socket, signals;
    process_tree tree;
    bytes files;
    history *histories;
    tuner tuner;
    unsigned running;
    unsigned index; /* in a worker, its own */
    bool orphaned;
} supervisor;

void rfi_supervisor_fail(const loader_context *context, const rf_error *failure)
{
    control_block *b = context->control;

    if (word_get(&b->failed))
        return;
    b->failure = *failure;
    word_set(&b->failed, true);
    rfi_alarm_ring(&b->alarm, context->event);
}

static void call_hook(const supervisor *s, void (*hook)(void *, int), unsigned index)
{
    if (hook)
        hook(s->context->hooks.context, (int)index);
}

/* Skips the caller's exit handlers and its other streams, which are not this process's to run or flush. */
static _Noreturn void leave(int status, void *unused)
{
    (void)unused;
    fflush(stdout);
    fflush(stderr);
    _exit(status);
}

static void serve(void *argument)
{
    const supervisor *s = argument;

    rfi_worker_run(s->context, s->index);
}

static _Noreturn void become_worker(supervisor *s, unsigned index, pid_t head)
{
    const rf_worker described = context_worker(s->context, index);
    rf_error error;
    sigset_t none;

    if (!rfi_process_tree_join(&s->tree, head))
        _exit(EXIT_FAILURE);
    word_set(&s->control->workers[index].pid, (uint64_t)getpid()); /* its batches may come before the supervisor runs */
    descriptor_close(&s->socket);
    descriptor_close(&s->signals);
    signal(SIGTERM, SIG_DFL);
    rfi_inherit_outlast(&s->control->handled);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    on_exit(leave, NULL); /* the latest runs first, so this is what a callback's exit() comes to */

    /* It takes a spare descriptor, which the supervisor had too when it did the same. */
    if (rfi_inherit_files(&s->files, &error) != RF_OK)
        _exit(EXIT_FAILURE);
    call_hook(s, s->context->hooks.after_fork_child, index);
    s->index = index;
    if (s->context->hooks.run_worker)
        s->context->hooks.run_worker(s->context->hooks.context, &described, serve, s);
    else
        serve(s);
    leave(EXIT_SUCCESS, NULL);
}

/* The shortage that killed a worker is likely to refuse its replacement too, so that is tried for a while. */
static bool may_pass(const supervisor *s, unsigned index)
{
    return s->histories[index].died && clock_now() - s->histories[index].died < REPLACEMENT_PATIENCE;
}

static void start_worker(supervisor *s, unsigned index)
{
    worker_record *record = &s->control->workers[index];
    const pid_t head = getpid();
    rf_error error;

    word_set(&record->sample, RF_UNKNOWN);
    word_set(&record->since, clock_coarse());
    word_set(&record->phase, PHASE_STARTING);
    call_hook(s, s->context->hooks.before_fork, index);

    const pid_t pid = fork();
    if (pid == 0)
        become_worker(s, index, head);
    if (pid < 0)
        rfi_error_errno(&error, RF_ERR_RESOURCE, "cannot start worker %u", index);
    call_hook(s, s->context->hooks.after_fork_parent, index);
    if (pid > 0) {
        word_set(&record->pid, (uint64_t)pid);
        s->running++;
        return;
    }
    word_set(&record->phase, PHASE_ABSENT);
    if (!may_pass(s, index) && !rfi_tuner_make_do(&s->tuner, index))
        rfi_supervisor_fail(s->context, &error);
}

static void start_workers(supervisor *s)
{
    for (unsigned i = 0; i < word_get(&s->control->active) && i < s->tuner.most; i++)
        if (!word_get(&s->control->workers[i].pid) && !word_get(&s->control->failed) && !word_get(&s->control->stop))
            start_worker(s, i);
}

/* Finishes the request that a dead worker held in a queue, if it held one. The consumer decides what to do about it. */
static bool return_claim(supervisor *s, unsigned queue, unsigned index, int wait_status)
{
    const worker_record *record = &s->control->workers[index];
    const ring r = rfi_control_ring(s->control, queue);
    const result lost = {.outcome = OUTCOME_LOST,
                         .worker = (int16_t)index,
                         .lost = {word_get(&record->sample), (int32_t)word_get(&record->doing), wait_status}};

    for (slot *held = r.slots; held <= r.slots + r.mask; held++) {
        if (slot_is_claimed_by(held, index)) {
            ring_finish(held, &lost);
            return true;
        }
    }
    return false;
}

/* A worker that keeps dying with no request in hand would otherwise be replaced for ever, and serve nobody. */
static void count_idle_death(supervisor *s, unsigned index, int wait_status)
{
    const worker_record *record = &s->control->workers[index];
    const bool starting = word_get(&record->phase) == PHASE_STARTING;
    history *past = &s->histories[index];
    rf_error error;

    if (past->batches != word_get(&record->batches) || (!starting && rfi_death_is_kill(wait_status)))
        *past = (history){.batches = word_get(&record->batches)};
    if (rfi_tries_count(&past->tries, wait_status, RF_UNKNOWN, false))
        return;
    rf_error_set(&error, RF_ERR_WORKER, "worker %u %s %s, %u times in a row; set `workers` to 0 to debug the source",
                 index, rfi_death_text(wait_status).text,
                 starting ? "while starting (in worker_open or a fork hook)" : "between batches", past->tries.deaths);
    error.worker = (int)index;
    rfi_supervisor_fail(s->context, &error);
}

static void bury(supervisor *s, unsigned index, int wait_status, const struct rusage *usage)
{
    const settings *set = &s->control->settings;
    worker_record *record = &s->control->workers[index];
    const uint64_t now = clock_now();
    struct timeval cpu;

    s->running--;
    timeradd(&usage->ru_utime, &usage->ru_stime, &cpu);
    word_set(&record->pid, 0);
    word_add(&record->past_cpu, (uint64_t)cpu.tv_sec * SECOND + (uint64_t)cpu.tv_usec * MICROSECOND);
    stopwatch_stop(&record->busy, now);
    stopwatch_stop(&record->idle, now);
    rfi_idle_retract(&s->control->idle, index);
    if (word_get(&record->phase) != PHASE_LEAVING && !word_get(&s->control->stop)) {
        word_set(&record->last_death, (uint64_t)wait_status);
        word_add(&record->restarts, 1);
        if (!(index < set->addressed && return_claim(s, queue_of_worker(index), index, wait_status)) &&
            !(set->shared_slots && return_claim(s, SHARED_QUEUE, index, wait_status)))
            count_idle_death(s, index, wait_status);
        s->histories[index].died = now;
    }
    word_set(&record->phase, PHASE_ABSENT);

    /* It may have taken a wake that was meant for any worker, or have died half-way through waking the consumer. */
    control_wake_all(s->control);
    rfi_alarm_ring(&s->control->alarm, s->context->event);
}

static void reap(supervisor *s)
{
    struct rusage usage;
    int wait_status;

    for (pid_t pid; (pid = wait4(-1, &wait_status, WNOHANG, &usage)) > 0;)
        for (unsigned i = 0; i < s->control->settings.most_workers; i++)
            if (word_get(&s->control->workers[i].pid) == (uint64_t)pid)
                bury(s, i, wait_status, &usage);
}

/* Waits for a child to end, for a word from the caller, or for the caller's end of the socket to close. */
static void await_event(supervisor *s, uint64_t duration)
{
    struct pollfd watched[] = {{.fd = s->signals, .events = POLLIN}, {.fd = s->socket, .events = POLLIN}};
    const struct timespec timeout = clock_timespec(duration);
    struct signalfd_siginfo discarded;

    if (ppoll(watched, s->orphaned ? 1 : 2, &timeout, NULL) <= 0)
        return;
    if (watched[0].revents && read(s->signals, &discarded, sizeof discarded) < 0)
        return;
    if (watched[1].revents && recv(s->socket, &discarded, sizeof discarded, MSG_DONTWAIT) <= 0)
        s->orphaned = true;
}

/*
 * The socket stays open for as long as any fork of the caller has it. A record lock is not inherited, and it goes with
 * the caller's exit or exec, so the caller holds one on the shared memory.
 */
static bool caller_has_gone(const supervisor *s)
{
    struct flock probe = {.l_type = F_WRLCK, .l_len = 1};

    return s->orphaned || (fcntl(s->context->segment->fd, F_GETLK, &probe) == 0 && probe.l_type == F_UNLCK);
}

static void dismiss_workers(supervisor *s)
{
    const uint64_t deadline = clock_now() + (word_get(&s->control->stop) ? CLOSING_GRACE : ORPHANED_GRACE);

    word_set(&s->control->stop, true);
    control_wake_all(s->control);
    for (uint64_t now; s->running && (now = clock_now()) < deadline; reap(s))
        await_event(s, min_u64(deadline - now, TICK));
    for (unsigned i = 0; i < s->control->settings.most_workers; i++)
        if (word_get(&s->control->workers[i].pid))
            kill((pid_t)word_get(&s->control->workers[i].pid), SIGKILL);
}

/* The workers inherit what is ignored here. Outside the foreground group, using the terminal would stop them. */
static rf_status take_over_signals(supervisor *s, rf_error *error)
{
    static const int ignored[] = {SIGINT, SIGTERM, SIGTTIN, SIGTTOU};
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    rfi_inherit_no_handlers();
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* ignored, it would take the wait statuses with it */
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    s->signals = descriptor_lift(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    return s->signals < 0 ? rfi_error_errno(error, RF_ERR_RESOURCE, "cannot set up the loader's supervisor") : RF_OK;
}

static rf_status prepare(supervisor *s, rf_error *error)
{
    rf_status status = rfi_process_tree_start(&s->tree, error);

    if (status == RF_OK)
        status = take_over_signals(s, error);
    if (status == RF_OK)
        status = rfi_inherit_descriptors(s->context->segment->fd, &s->files, error);
    s->histories = calloc(s->control->settings.most_workers, sizeof *s->histories);
    if (status == RF_OK && !(s->histories && rfi_tuner_init(&s->tuner, s->context)))
        status = rfi_error_no_memory(error);
    return status;
}

rf_status rfi_supervise(const loader_context *context, int socket, rf_error *error)
{
    supervisor s = {.context = context, .control = context->control, .socket = socket, .signals = -1};
    rf_error failure;
    const rf_status status = prepare(&s, &failure);

    if (status == RF_OK) {
        send(socket, "", 1, MSG_NOSIGNAL);
        while (!word_get(&s.control->stop) && !caller_has_gone(&s)) {
            start_workers(&s);
            await_event(&s, TICK);
            reap(&s);
            rfi_tuner_tick(&s.tuner);
        }
        dismiss_workers(&s);
    } else {
        rfi_supervisor_fail(context, &failure);
        rfi_error_copy(error, &failure);
    }
    rfi_process_tree_end(&s.tree);
    descriptor_close(&s.signals);
    rfi_tuner_free(&s.tuner);
    rfi_bytes_free(&s.files);
    free(s.histories);
    return status;
}

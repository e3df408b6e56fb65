#include "pool/worker_pool.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "pool/death.h"
#include "pool/inherit.h"
#include "pool/supervisor.h"

/* Together they keep closing under 2 s. */
#define ORDERLY_EXIT (CLOSING_GRACE + 500 * MILLISECOND)
#define FORCED_EXIT (300 * MILLISECOND)

/* glibc names P_PIDFD only from 2.36. */
#define WAIT_BY_PIDFD ((idtype_t)3)

static bool has_other_threads(void)
{
    struct stat status;

    /* A folder's links are its own two, and one for each folder in it. */
    return stat("/proc/self/task", &status) == 0 && status.st_nlink > 3;
}

static rf_status fork_supervisor(worker_pool *c, int far_end, rf_error *error)
{
    const rf_hooks *hooks = &c->context->hooks;
    rf_status status = RF_OK;
    sigset_t all, before;

    c->had_threads = has_other_threads();
    if (hooks->before_fork)
        hooks->before_fork(hooks->context, -1);

    /* None of the caller's handlers may run in the child before it has dropped them. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0) {
        descriptor_close(&c->socket);
        rfi_inherit_no_output();
        if (hooks->after_fork_child)
            hooks->after_fork_child(hooks->context, -1);
        _exit(rfi_supervise(c->context, far_end, NULL) == RF_OK ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (pid < 0)
        status = rfi_error_errno(error, RF_ERR_RESOURCE, "cannot start the loader's supervisor");
    else
        c->pid = pid;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (hooks->after_fork_parent)
        hooks->after_fork_parent(hooks->context, -1);
    return status;
}

/* The caller's environment with one more variable, which goes first so that it is the one found. */
static char **environment_with(char *variable)
{
    size_t count = 0;

    while (environ && environ[count])
        count++;

    char **made = calloc(count + 2, sizeof *made);
    if (made && count)
        memcpy(made + 1, environ, count * sizeof *made);
    if (made)
        made[0] = variable;
    return made;
}

static rf_status spawn_supervisor(worker_pool *c, int far_end, const char *const *command, rf_error *error)
{
    const int kept[] = {c->context->segment->fd, far_end, c->context->event};
    char variable[sizeof SUPERVISOR_VARIABLE + 40];
    char **environment = environment_with(variable);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int failure = environment ? 0 : ENOMEM;
    pid_t pid = 0;

    snprintf(variable, sizeof variable, SUPERVISOR_VARIABLE "=%d %d %d", kept[0], kept[1], kept[2]);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    /* The program may take seconds to start, and has to outlast in that time what the caller does. */
    posix_spawnattr_setsigmask(&attributes, &c->context->control->handled);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    for (size_t i = 0; !failure && i < COUNT_OF(kept); i++)
        failure = posix_spawn_file_actions_adddup2(&actions, kept[i], kept[i]); /* onto itself: keep it across exec */
    if (!failure)
        failure = posix_spawnp(&pid, command[0], &actions, &attributes, (char *const *)command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    errno = failure;
    if (failure)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "`exec`: cannot run %s", command[0]);
    c->pid = pid;
    return RF_OK;
}

/*
 * Reaps the supervisor if it has ended. A caller that ignores SIGCHLD or reaps any child gets there first, and the id
 * may then pass to another of its children. A pidfd cannot be mistaken in that way.
 */
static bool has_ended(worker_pool *c)
{
    siginfo_t info = {0};
    int failed = -1;

    if (!c->pid)
        return true;
    if (c->pidfd >= 0)
        failed = waitid(WAIT_BY_PIDFD, (id_t)c->pidfd, &info, WEXITED | WNOHANG);
    if (c->pidfd < 0 || (failed && errno == EINVAL)) /* Linux 5.3 has the descriptor, but cannot wait on it */
        failed = waitid(P_PID, (id_t)c->pid, &info, WEXITED | WNOHANG);
    if (!failed && !info.si_pid)
        return false;
    if (!failed)
        c->wait_status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
    c->pid = 0;
    return true;
}

static bool await_end(worker_pool *c, uint64_t duration)
{
    const uint64_t deadline = clock_now() + duration;
    struct pollfd watched = {.fd = c->pidfd, .events = POLLIN};

    for (uint64_t now; !has_ended(c);) {
        if ((now = clock_now()) >= deadline)
            return false;

        const struct timespec timeout = clock_timespec(c->pidfd >= 0 ? deadline - now : 200 * MICROSECOND);
        ppoll(&watched, 1, &timeout, NULL);
    }
    return true;
}

rf_status rfi_worker_pool_check(worker_pool *c, rf_error *error)
{
    const control_block *b = c->context->control;
    const bool ended = has_ended(c);

    if (word_get(&b->failed))
        return rfi_error_copy(error, &b->failure);
    if (!ended)
        return RF_OK;
    return rf_error_set(error, RF_ERR_WORKER,
                        "the loader's supervisor %s, and its workers have gone with it; save the state and open the "
                        "loader again",
                        c->wait_status < 0 ? "has died" : rfi_death_text(c->wait_status).text);
}

/* Until it is ready, the supervisor shares the offsets of the caller's files, so the caller must not go on. */
static rf_status await_ready(worker_pool *c, const char *const *exec, uint64_t timeout, rf_error *error)
{
    const uint64_t start = clock_now();
    struct pollfd watched = {.fd = c->socket, .events = POLLIN};
    char ready;

    while (!timeout || clock_now() - start < timeout) {
        const int events = poll(&watched, 1, 20);
        if (events > 0 && recv(c->socket, &ready, 1, MSG_DONTWAIT) == 1)
            return RF_OK;
        if (!await_end(c, events > 0 ? 20 * MILLISECOND : 0))
            continue;
        if (word_get(&c->context->control->failed))
            return rfi_error_copy(error, &c->context->control->failure);
        return rf_error_set(error, RF_ERR_WORKER, "%s %s before %s", exec ? exec[0] : "the loader's supervisor",
                            c->wait_status < 0 ? "ended" : rfi_death_text(c->wait_status).text,
                            exec ? "it became the supervisor; it must call rf_supervisor_run(), of ringfeed " RF_VERSION
                                 : "it was ready");
    }
    return rf_error_set(error, RF_ERR_TIMEOUT, "the loader's supervisor did not start within %g s; %s",
                        clock_seconds(timeout),
                        exec ? "the program in `exec` must call rf_supervisor_run()" : "is a fork hook stuck?");
}

rf_status rfi_worker_pool_start(worker_pool *c, const loader_context *context, const char *const *exec,
                                uint64_t timeout, rf_error *error)
{
    const struct flock lifeline = {.l_type = F_WRLCK, .l_len = 1}; /* see caller_has_gone() */
    int ends[2] = {-1, -1};

    *c = (worker_pool){.context = context, .pidfd = -1, .socket = -1, .wait_status = -1};
    rfi_inherit_handled_signals(&context->control->handled);
    if (fcntl(context->segment->fd, F_SETLK, &lifeline) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        c->socket = descriptor_lift(ends[0]);
        ends[1] = descriptor_lift(ends[1]);
    }

    rf_status status;
    if (c->socket < 0 || ends[1] < 0)
        status = rfi_error_errno(error, RF_ERR_RESOURCE, "cannot make a link to the loader's supervisor");
    else
        status = exec ? spawn_supervisor(c, ends[1], exec, error) : fork_supervisor(c, ends[1], error);
    descriptor_close(&ends[1]);
    if (status != RF_OK)
        return status;
    c->pidfd = descriptor_lift((int)syscall(SYS_pidfd_open, c->pid, 0));
    return await_ready(c, exec, timeout, error);
}

static void announce_orders(const worker_pool *c)
{
    control_wake_all(c->context->control);
    send(c->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void rfi_worker_pool_resize(worker_pool *c, unsigned count)
{
    if (word_get(&c->context->control->active) == count)
        return;
    word_set(&c->context->control->active, count);
    announce_orders(c);
}

static void signal_supervisor(const worker_pool *c, int number)
{
    if (c->pidfd < 0 || (syscall(SYS_pidfd_send_signal, c->pidfd, number, NULL, 0) != 0 && errno != ESRCH))
        kill(c->pid, number);
}

void rfi_worker_pool_stop(worker_pool *c)
{
    word_set(&c->context->control->stop, true);
    if (!has_ended(c)) {
        announce_orders(c);
        signal_supervisor(c, SIGCONT); /* only it can find the descendants that have left its group */
    }
    if (!await_end(c, ORDERLY_EXIT)) {
        /* It has not been reaped, so a group of that number is its own. A program in `exec` may have no tripwire yet.
         */
        kill(-c->pid, SIGKILL);
        signal_supervisor(c, SIGKILL);
        await_end(c, FORCED_EXIT);
    }
    rfi_worker_pool_forget(c);
}

void rfi_worker_pool_forget(worker_pool *c)
{
    descriptor_close(&c->socket);
    descriptor_close(&c->pidfd);
}

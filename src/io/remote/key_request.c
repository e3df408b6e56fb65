#include "io/remote/key_request.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/number.h"
#include "io/remote/setting_text.h"

#define BLANKS " \t\r\n"
#define WAIT_BY_PIDFD ((idtype_t)3)
#define LONGEST_DEATH (200 * MILLISECOND)

/* Less than a pipe holds, so a program can finish while nobody reads. */
#define LONGEST_ANSWER (32 * KIB)

enum { MOST_SECONDS = 60 };

/* Appends the word at `*at` and a NUL to `*to`, which has room. False if a quote or an escape is left open. */
static bool copy_word(const char **at, char **to)
{
    const char *c = *at;
    char quote = '\0';

    for (; *c && (quote || !strchr(BLANKS, *c)); c++) {
        if (*c == quote) {
            quote = '\0';
            continue;
        }
        if (!quote && (*c == '"' || *c == '\'')) {
            quote = *c;
            continue;
        }
        if (*c == '\\' && (!quote || (quote == '"' && (c[1] == '"' || c[1] == '\\'))))
            c++;
        if (!*c)
            return false;
        *(*to)++ = *c;
    }
    *(*to)++ = '\0';
    *at = c;
    return !quote;
}

static bool split(const char *command, char **words, char *text)
{
    for (const char *at = command + strspn(command, BLANKS); *at; at += strspn(at, BLANKS)) {
        *words++ = text;
        if (!copy_word(&at, &text))
            return false;
    }
    return true;
}

/* The caller may change directory. `path` has room for the result. */
static char *absolute_program(char *program, char *path, size_t room)
{
    if (*program == '/' || !strchr(program, '/') || !getcwd(path, PATH_MAX))
        return program;

    const size_t length = strlen(path);
    snprintf(path + length, room - length, "/%s", program);
    return path;
}

rf_status rfi_command_split(const char *command, char ***words, rf_error *error)
{
    const size_t size = strlen(command) + 1, most_words = size / 2 + 2;
    char **list = calloc(1, most_words * sizeof *list + size + PATH_MAX + size);

    if (!list)
        return rfi_error_no_memory(error);

    char *text = (char *)(list + most_words);
    if (!split(command, list, text) || !list[0]) {
        free((void *)list);
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "`credential_process` is empty, or leaves a quote or an escape open");
    }
    list[0] = absolute_program(list[0], text + size, PATH_MAX + size);
    *words = list;
    return RF_OK;
}

static void begin(key_request *r, int output)
{
    *r = (key_request){
        .owner = getpid(), .pidfd = -1, .output = output, .deadline = clock_now() + MOST_SECONDS * SECOND};
}

/* The thread that calls this blocks all signals, and the caller may ignore some. The program starts with neither. */
static int spawn(pid_t *child, char *const *words, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);

    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure)
        failure = posix_spawnp(child, words[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

rf_status rfi_key_request_run(key_request *r, char *const *words, rf_error *error)
{
    int ends[2];
    pid_t child = 0;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "cannot be run");
    begin(r, descriptor_lift(ends[0]));

    const int failure = fcntl(r->output, F_SETFL, O_NONBLOCK) == 0 ? spawn(&child, words, ends[1]) : errno;
    close(ends[1]);
    if (failure) {
        errno = failure;
        return rfi_error_errno(error, RF_ERR_FILE, "cannot be run");
    }
    r->child = child;
    r->pidfd = descriptor_lift((int)syscall(SYS_pidfd_open, child, 0));
    return RF_OK;
}

/* Each request carries a socket of its own for the answer, so that any process may ask, and be killed meanwhile. */
rf_status rfi_key_request_send(key_request *r, int socket, rf_error *error)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    char byte = 0;
    struct iovec data = {.iov_base = &byte, .iov_len = 1};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)(void *)control;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "cannot be asked");
    begin(r, descriptor_lift(ends[0]));
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &ends[1], sizeof(int));

    const bool sent =
        fcntl(r->output, F_SETFL, O_NONBLOCK) == 0 && sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
    descriptor_close(&ends[1]);
    if (sent)
        return RF_OK;
    if (errno == EPIPE || errno == ECONNRESET)
        return rf_error_set(error, RF_ERR_FILE, "was given in a process that has ended; open the source in this one");
    return rfi_error_errno(error, RF_ERR_FILE, "cannot be asked");
}

/*
 * Reaps the program if it has ended. A caller that ignores SIGCHLD or reaps any child gets there first. `how` then
 * stays zero, and the output alone decides. The id may pass to another child of the caller's, but a pidfd cannot.
 */
static bool has_ended(key_request *r, siginfo_t *how)
{
    int failed = -1;

    *how = (siginfo_t){0};
    if (r->pidfd >= 0)
        failed = waitid(WAIT_BY_PIDFD, (id_t)r->pidfd, how, WEXITED | WNOHANG);
    if (r->pidfd < 0 || (failed && errno == EINVAL)) /* Linux 5.3 has the descriptor, but cannot wait on it */
        failed = waitid(P_PID, (id_t)r->child, how, WEXITED | WNOHANG);
    if (!failed && !how->si_pid)
        return false;
    r->child = 0;
    return true;
}

/* RF_END once the other end has closed. */
static rf_status read_output(key_request *r, rf_error *error)
{
    char chunk[4096];

    while (r->answer.size <= LONGEST_ANSWER) {
        const ssize_t size = read(r->output, chunk, sizeof chunk);

        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return RF_OK;
        if (size <= 0)
            return RF_END;
        if (!rfi_bytes_append(&r->answer, chunk, (size_t)size))
            return rfi_error_no_memory(error);
    }
    return rf_error_set(error, RF_ERR_FILE, "gave more than 32 KiB, which is too much for keys");
}

/* A program's own end counts, and not that of its output, which a daemon that it has started may hold open. */
rf_status rfi_key_request_poll(key_request *r, rf_error *error)
{
    siginfo_t how = {0};
    const bool ended = r->child && has_ended(r, &how);
    const rf_status status = read_output(r, error);

    if (status != RF_OK && status != RF_END)
        return status;
    if (how.si_status != 0)
        return rf_error_set(error, RF_ERR_FILE, "%s %d; run it by hand to see why",
                            how.si_code == CLD_EXITED ? "exited with status" : "was killed by signal", how.si_status);
    if (ended || (!r->child && status == RF_END))
        return rfi_bytes_append(&r->answer, "", 1) ? RF_OK : rfi_error_no_memory(error);
    if (clock_now() > r->deadline)
        return rf_error_set(error, RF_ERR_FILE, "gave no answer within %d s", MOST_SECONDS);
    return RF_AGAIN;
}

/* The wait is bounded, since a process that waits for a dead file server does not die. */
static void kill_child(key_request *r)
{
    const struct timespec pause = clock_timespec(200 * MICROSECOND);
    const uint64_t end = clock_now() + LONGEST_DEATH;
    siginfo_t how;

    if (has_ended(r, &how))
        return;
    if (r->pidfd < 0 || (syscall(SYS_pidfd_send_signal, r->pidfd, SIGKILL, NULL, 0) != 0 && errno != ESRCH))
        kill(r->child, SIGKILL);
    while (!has_ended(r, &how) && clock_now() < end)
        nanosleep(&pause, NULL);
}

void rfi_key_request_close(key_request *r)
{
    if (!r->owner)
        return;
    if (r->child && r->owner == getpid())
        kill_child(r);
    descriptor_close(&r->pidfd);
    descriptor_close(&r->output);
    rfi_bytes_free(&r->answer);
    *r = (key_request){0};
}

#include "pool/inherit.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "base/pipes.h"

/* Only a supervisor sets it, for its workers. */
static struct sigaction callers_alarm;

static bool has_handler(int number)
{
    struct sigaction action;

    return sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void rfi_inherit_handled_signals(sigset_t *handled)
{
    /* A crash must still end a worker, and the last three would do no more than interrupt it. */
    static const int left_out[] = {SIGABRT, SIGBUS,  SIGFPE,  SIGILL,  SIGSEGV,
                                   SIGSYS,  SIGTRAP, SIGCHLD, SIGCONT, SIGWINCH};

    sigemptyset(handled);
    for (int number = 1; number < NSIG; number++)
        if (has_handler(number))
            sigaddset(handled, number);
    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        sigdelset(handled, left_out[i]);
}

/* A callback that limits its own time with alarm() counts on the program's handler, and would hang without it. */
static void outlast(int number, siginfo_t *info, void *context)
{
    if (number != SIGALRM || (info->si_code != SI_KERNEL && info->si_code != SI_TIMER))
        return;
    if (callers_alarm.sa_handler == SIG_DFL) {
        signal(SIGALRM, SIG_DFL);
        raise(SIGALRM);
    } else if (callers_alarm.sa_flags & SA_SIGINFO) {
        callers_alarm.sa_sigaction(number, info, context);
    } else {
        callers_alarm.sa_handler(number);
    }
}

void rfi_inherit_no_handlers(void)
{
    struct sigaction action;

    /* A loader within a worker keeps the handler that the worker has kept. */
    if (has_handler(SIGALRM) && sigaction(SIGALRM, NULL, &action) == 0 && action.sa_sigaction != outlast)
        callers_alarm = action;
    for (int number = 1; number < NSIG; number++)
        if (has_handler(number))
            signal(number, SIG_DFL);
}

/* With a handler, since a program that a callback runs would go on ignoring or blocking the signal. */
void rfi_inherit_outlast(const sigset_t *handled)
{
    struct sigaction present;

    for (int number = 1; number < NSIG; number++) {
        const int restart = number == SIGALRM ? callers_alarm.sa_flags & SA_RESTART : SA_RESTART;
        const struct sigaction action = {.sa_sigaction = outlast, .sa_flags = SA_SIGINFO | restart};

        if (sigismember(handled, number) == 1 && sigaction(number, NULL, &present) == 0 &&
            present.sa_handler == SIG_DFL)
            sigaction(number, &action, NULL);
    }
}

void rfi_inherit_no_output(void)
{
    __fpurge(stdout);
    __fpurge(stderr);
}

typedef struct {
    char text[32];
} fd_path;

static fd_path path_of(int fd)
{
    fd_path path;

    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool is_gpu(int fd)
{
    static const char *const prefixes[] = {"/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/accel", "/dev/dxg"};
    char target[32] = "";

    if (readlink(path_of(fd).text, target, sizeof target - 1) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(target, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* Puts `fresh` in the place of `fd`, and closes it. */
static bool replace(int fd, int fresh)
{
    const bool replaced = fresh >= 0 && dup3(fresh, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;

    descriptor_close(&fresh);
    return replaced;
}

/* Standard output and error are left out whatever their mode, as is any write-only file: writers need one offset. */
static bool is_input_file(int fd)
{
    const int flags = fcntl(fd, F_GETFL), mode = flags & O_ACCMODE;
    struct stat status;

    return (mode == O_RDONLY || (mode == O_RDWR && fd != STDOUT_FILENO && fd != STDERR_FILENO)) && !(flags & O_PATH) &&
           fstat(fd, &status) == 0 && (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode));
}

static rf_status reopen(int fd, rf_error *error)
{
    const off_t offset = lseek(fd, 0, SEEK_CUR);

    if (offset < 0)
        return RF_OK; /* it has no offset to share */

    /* Flags such as O_NOFOLLOW and O_TMPFILE are reported too, but were about the name that it was opened by. */
    const int kept = O_ACCMODE | O_APPEND | O_NONBLOCK | O_DIRECT | O_SYNC | O_NOATIME;
    int fresh = open(path_of(fd).text, (fcntl(fd, F_GETFL) & kept) | O_CLOEXEC);
    if (fresh >= 0 && lseek(fresh, offset, SEEK_SET) < 0)
        descriptor_close(&fresh);

    /* A file that we could not have opened ourselves is most likely none of the source's. A shortage is an error. */
    if (replace(fd, fresh) || (errno != EMFILE && errno != ENFILE && errno != ENOMEM))
        return RF_OK;
    return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot reopen descriptor %d for the workers", fd);
}

rf_status rfi_inherit_files(const bytes *files, rf_error *error)
{
    rf_status status = RF_OK;

    /* A fork hook may have closed one since, or put something else in its place. */
    for (const int *fd = (const int *)files->data; status == RF_OK && fd < (const int *)(files->data + files->size);
         fd++)
        if (is_input_file(*fd))
            status = reopen(*fd, error);
    return status;
}

rf_status rfi_inherit_descriptors(int memory, bytes *files, rf_error *error)
{
    rf_status status = rfi_bytes_reserve(files, 1) ? RF_OK : rfi_error_no_memory(error);
    DIR *listing = opendir("/proc/self/fd");

    if (!listing)
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot list /proc/self/fd, which the workers need");
    for (const struct dirent *entry; status == RF_OK && (entry = readdir(listing));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);

        if (entry->d_name[0] == '.' || fd == dirfd(listing) || fd == memory)
            continue;
        /*
         * A pipe that the caller feeds to a source would never end while we held its write end. The number stays taken,
         * so that a library which still holds it cannot reach another file through it.
         */
        if ((is_gpu(fd) || rfi_pipes_are_fed_by(fd)) && !replace(fd, open("/dev/null", O_RDWR | O_CLOEXEC)))
            close(fd);
        else if (is_input_file(fd) && !rfi_bytes_append(files, &fd, sizeof fd))
            status = rfi_error_no_memory(error);
    }
    closedir(listing);
    return status == RF_OK ? rfi_inherit_files(files, error) : status;
}

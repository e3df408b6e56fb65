#include "pool/process_tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"

/* A process in an uninterruptible wait dies when that ends, with nobody's further help. */
#define PATIENCE (400 * MILLISECOND)

/*
 * The tripwire covers the head being killed outright, when it can do nothing itself. It is a pipe whose only writing
 * end is the head's. When that closes, the kernel signals the owner of the reading end, and here the owner is the whole
 * group and the signal is SIGKILL. PR_SET_PDEATHSIG alone would not reach the children of a callback.
 */
static bool arm_tripwire(process_tree *f)
{
    if (pipe2(f->tripwire, O_CLOEXEC) != 0)
        return false;
    f->tripwire[0] = descriptor_lift(f->tripwire[0]);
    f->tripwire[1] = descriptor_lift(f->tripwire[1]);
    if (f->tripwire[0] < 0 || f->tripwire[1] < 0)
        return false;

    /* Some sandboxes have no signal-driven I/O. Workers still die with the head there. */
    if (fcntl(f->tripwire[0], F_SETOWN, -getpid()) == 0 && fcntl(f->tripwire[0], F_SETSIG, SIGKILL) == 0)
        fcntl(f->tripwire[0], F_SETFL, O_ASYNC);
    return true;
}

rf_status rfi_process_tree_start(process_tree *f, rf_error *error)
{
    *f = (process_tree){{-1, -1}};

    /* A group of its own also keeps the terminal's Ctrl-C from it. */
    if ((getpgrp() != getpid() && setpgid(0, 0) != 0) || !arm_tripwire(f))
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot set up the loader's supervisor");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return RF_OK;
}

bool rfi_process_tree_join(process_tree *f, int head)
{
    descriptor_close(&f->tripwire[1]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return getppid() == head;
}

/* Reaps what has ended, and says whether any child is left. */
static bool has_children(void)
{
    pid_t reaped;

    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

static void kill_children(void)
{
    DIR *listing = opendir("/proc");
    siginfo_t info;

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        /* This succeeds only for a child of ours, and the id of one that is not reaped cannot be reused. */
        if (pid > 0 && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(pid, SIGKILL);
    }
    if (listing)
        closedir(listing);
}

void rfi_process_tree_end(process_tree *f)
{
    const uint64_t deadline = clock_now() + PATIENCE;
    const struct timespec pause = clock_timespec(MILLISECOND);

    /* Each death hands us the next generation. */
    while (has_children()) {
        if (clock_now() > deadline)
            return; /* the tripwire stays armed for what is left */
        kill_children();
        nanosleep(&pause, NULL);
    }
    descriptor_close(&f->tripwire[0]);
    descriptor_close(&f->tripwire[1]);
}

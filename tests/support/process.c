#include "support/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ATTEMPTS = 5, NOBODY = 65534, LONGEST_HANG = 100 };

void compute(uint64_t duration)
{
    const uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);

    while (clock_read(CLOCK_THREAD_CPUTIME_ID) - start < duration)
        continue;
}

void hang(void)
{
    for (int i = 0; i < LONGEST_HANG; i++)
        sleep(1);
    _exit(EXIT_FAILURE);
}

void adopt_orphans(void)
{
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
}

pid_t start_child(void (*body)(void))
{
    const pid_t pid = fork();

    require(pid >= 0);
    if (pid)
        return pid;

    /* Check's own handlers would pass these on to the test runner's group. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    body();
    _exit(EXIT_SUCCESS);
}

void finish_child(pid_t pid)
{
    int status;

    require(waitpid(pid, &status, 0) == pid);
    if (WIFSIGNALED(status))
        ck_abort_msg("the child was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status))
        _exit(WEXITSTATUS(status)); /* Check shows only the last message, and the child's says more */
}

bool has_children(void)
{
    pid_t reaped;

    do
        reaped = waitpid(-1, NULL, WNOHANG);
    while (reaped > 0);
    return reaped == 0;
}

void assert_childless(void)
{
    require(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

void assert_within(uint64_t bound, uint64_t (*attempt)(int), int argument)
{
    uint64_t took = 0;

    for (int i = 0; i < ATTEMPTS; i++)
        if ((took = attempt(argument)) <= bound)
            return;
    ck_abort_msg("%d attempts took over %g s, the last %g s", ATTEMPTS, clock_seconds(bound), clock_seconds(took));
}

uint64_t process_number(pid_t pid, const char *file, const char *label)
{
    char path[64], text[8192] = "";

    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);

    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    require(fd >= 0 && read(fd, text, sizeof text - 1) > 0);
    close(fd);

    const char *found = strstr(text, label);
    require(found);
    return strtoull(found + strlen(label), NULL, 10);
}

unsigned count_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    unsigned count = 0;

    require(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count - 1; /* the listing's own */
}

void use_one_cpu(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
}

void become_ordinary_user(void)
{
    if (geteuid() != 0)
        return;
    require(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    require(prctl(PR_SET_DUMPABLE, 1) == 0); /* as if it had never been root */
}

static bool write_file(const char *path, const char *text)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    const bool written = write(fd, text, strlen(text)) > 0;
    close(fd);
    return written;
}

static bool enter_user_namespace(void)
{
    char users[32], groups[32];

    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/uid_map", users) && write_file("/proc/self/gid_map", groups);
}

bool mount_private_tmpfs(const char *folder, const char *options)
{
    if ((geteuid() == 0 ? unshare(CLONE_NEWNS) == 0 : enter_user_namespace()) &&
        mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 && mount("tmpfs", folder, "tmpfs", 0, options) == 0)
        return true;
    if (getenv("CI"))
        ck_abort_msg("cannot mount a private %s: %s", folder, strerror(errno));
    fprintf(stderr, "SKIP: %s cannot mount a private %s: %s\n", tcase_name(), folder, strerror(errno));
    return false;
}

#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ringfeed.h>

#include "base/descriptor.h"
#include "base/launcher.h"
#include "base/number.h"

typedef struct {
    char text[4096];
} small_file;

/* Leaves the text empty if the file cannot be read. */
RF_PRINTF(2, 3) static const char *read_file(small_file *file, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, file->text, sizeof file->text - 1);
    descriptor_close(&fd);
    file->text[size > 0 ? size : 0] = '\0';
    return file->text;
}

/* The number that follows `label`, or 0. So "max" and "-1", the two ways to say that there is no limit, give 0. */
static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    const long long number = found ? strtoll(found + strlen(label), NULL, 10) : 0;

    return number > 0 ? (uint64_t)number : 0;
}

/* Reads a limit from one cgroup's folder; 0 for none. */
typedef uint64_t limit_reader(const char *folder, bool unified);

/* In thousandths of a CPU. */
static uint64_t cpu_limit(const char *folder, bool unified)
{
    small_file file;
    const uint64_t quota = number_after(read_file(&file, "%s/cpu.%s", folder, unified ? "max" : "cfs_quota_us"), "");

    if (!quota)
        return 0;

    const uint64_t period =
        unified ? number_after(file.text, " ") : number_after(read_file(&file, "%s/cpu.cfs_period_us", folder), "");
    return period ? divide_up(1000 * quota, period) : 0;
}

static uint64_t memory_limit(const char *folder, bool unified)
{
    small_file file;

    return number_after(read_file(&file, "%s/memory.%s", folder, unified ? "max" : "limit_in_bytes"), "");
}

/* The tightest limit of a cgroup and its ancestors. In a container only the top may be there, as its own cgroup. */
static uint64_t tightest_above(const char *root, const char *controller, const char *path, limit_reader *read_limit)
{
    char folder[PATH_MAX];
    const int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controller);
    uint64_t tightest = RF_UNLIMITED;

    if (top >= PATH_MAX)
        return tightest;
    snprintf(folder + top, sizeof folder - (size_t)top, "%s", strcmp(path, "/") == 0 ? "" : path);
    for (char *cut = folder + strlen(folder); cut; cut = strrchr(folder + top, '/')) {
        *cut = '\0';

        const uint64_t limit = read_limit(folder, !*controller);
        tightest = limit ? min_u64(tightest, limit) : tightest;
    }
    return tightest;
}

static bool list_has(char *list, const char *name)
{
    for (const char *item; (item = strsep(&list, ","));)
        if (strcmp(item, name) == 0)
            return true;
    return false;
}

/* Each line of /proc/self/cgroup is "number:controllers:path". Version 2's has no controllers. */
static uint64_t cgroup_limit(const char *root, const char *controller, limit_reader *read_limit)
{
    small_file file;
    char *rest = file.text;
    uint64_t tightest = RF_UNLIMITED;

    read_file(&file, "%s/proc/self/cgroup", root);
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");

        char *controllers = strsep(&line, ":");
        const bool unified = line && !*controllers;
        if (unified || (line && list_has(controllers, controller)))
            tightest = min_u64(tightest, tightest_above(root, unified ? "" : controller, line, read_limit));
    }
    return tightest;
}

/* The CPUs that a process may run on; 0 if unknown. */
static uint64_t affinity_of(pid_t pid)
{
    cpu_set_t sets[8]; /* as many CPUs as a kernel can have */

    return sched_getaffinity(pid, sizeof sets, sets) == 0 ? (uint64_t)CPU_COUNT_S(sizeof sets, sets) : 0;
}

unsigned rfi_machine_cpus(const char *root)
{
    const uint64_t ranks = rfi_launcher_local_ranks(), own = affinity_of(0);
    const uint64_t quota = divide_up(cgroup_limit(root, "cpu", cpu_limit), 1000);

    /* A launcher that binds each rank has divided the CPUs already. Its own mask shows how many there were. */
    const uint64_t pool = ranks > 1 ? max_u64(own, affinity_of(getppid())) : own;
    return (unsigned)max_u64(min_u64(own, divide_up(min_u64(pool, quota), ranks)), 1);
}

uint64_t rfi_machine_memory(const char *root)
{
    small_file file;
    const uint64_t available = number_after(read_file(&file, "%s/proc/meminfo", root), "MemAvailable:") * KIB;

    return min_u64(available ? available : RF_UNLIMITED, cgroup_limit(root, "memory", memory_limit)) /
           rfi_launcher_local_ranks();
}

uint64_t rfi_process_private_memory(pid_t pid)
{
    small_file file;

    /* Clean pages are left out: they are mapped files, which the kernel can drop. */
    return number_after(read_file(&file, "/proc/%d/smaps_rollup", pid), "Private_Dirty:") * KIB;
}

uint64_t rfi_process_queued_time(pid_t pid)
{
    small_file file;

    return number_after(read_file(&file, "/proc/%d/schedstat", pid), " ");
}

char rfi_process_state(pid_t pid)
{
    small_file file;
    const char *name_end = strrchr(read_file(&file, "/proc/%d/stat", pid), ')');

    return (char)(name_end && name_end[1] ? name_end[2] : '\0');
}

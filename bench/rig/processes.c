#include "processes.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "cli/common/console.h"
#include "timing.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { STAT_PARENT = 4, STAT_MINOR_FAULTS = 10, STAT_MAJOR_FAULTS = 12, STAT_REAPED_USER = 16, STAT_REAPED_SYSTEM };

typedef struct {
    char text[64];
} proc_path;

static proc_path path_of(pid_t pid, const char *name)
{
    proc_path path;

    snprintf(path.text, sizeof path.text, "/proc/%d/%s", (int)pid, name);
    return path;
}

bool proc_field(const char *path, const char *name, char *value, size_t size)
{
    FILE *file = fopen(path, "re");
    const size_t length = strlen(name);
    bool found = false;
    char line[256];

    if (!file)
        return false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, name, length) == 0 && line[length + strspn(line + length, " \t")] == ':';
    fclose(file);

    if (found) {
        const char *start = line + length + strspn(line + length, " \t:");
        snprintf(value, size, "%.*s", (int)strcspn(start, "\n"), start);
    }
    return found;
}

/* Here and below, a process that has gone counts as 0. */
static double named_number(pid_t pid, const char *file, const char *name)
{
    const proc_path path = path_of(pid, file);
    char value[64];

    return proc_field(path.text, name, value, sizeof value) ? strtod(value, NULL) : 0;
}

static double stat_number(pid_t pid, int field)
{
    const proc_path path = path_of(pid, "stat");
    FILE *file = fopen(path.text, "re");
    char line[1024];

    if (!file)
        return 0;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);

    /* Field 2 is the program's name in parentheses, and may hold anything. */
    const char *at = strrchr(line, ')');
    for (int i = 2; at && i < field; i++)
        at = strchr(at + 1, ' ');
    return at ? strtod(at, NULL) : 0;
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 0 && pid != ancestor)
        pid = (pid_t)stat_number(pid, STAT_PARENT);
    return pid == ancestor;
}

void process_tree_find(process_tree *members)
{
    DIR *all = opendir("/proc");
    const pid_t self = getpid();

    if (!all)
        fail("/proc: %s", strerror(errno));
    members->count = 0;
    for (const struct dirent *entry; (entry = readdir(all));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (descends_from(pid, self) && members->count < COUNT_OF(members->pids))
            members->pids[members->count++] = pid;
    }
    closedir(all);
    if (members->count == 0)
        fail("/proc does not list this process; mount the one of this PID namespace");
}

static double sum(const process_tree *members, double (*measure)(pid_t))
{
    double total = 0;

    for (size_t i = 0; i < members->count; i++)
        total += measure(members->pids[i]);
    return total;
}

/* The process's own time comes from its clock, since /proc rounds to a hundredth of a second. */
static double cpu_seconds(pid_t pid)
{
    const double reaped = stat_number(pid, STAT_REAPED_USER) + stat_number(pid, STAT_REAPED_SYSTEM);
    clockid_t clock;

    return reaped / (double)sysconf(_SC_CLK_TCK) + (clock_getcpuclockid(pid, &clock) == 0 ? seconds_on(clock) : 0);
}

static double context_switches(pid_t pid)
{
    return named_number(pid, "status", "voluntary_ctxt_switches") +
           named_number(pid, "status", "nonvoluntary_ctxt_switches");
}

static double page_faults(pid_t pid)
{
    return stat_number(pid, STAT_MINOR_FAULTS) + stat_number(pid, STAT_MAJOR_FAULTS);
}

static double descriptors(pid_t pid)
{
    const proc_path path = path_of(pid, "fd");
    DIR *open_files = opendir(path.text);
    int count = pid == getpid() ? -1 : 0; /* the listing's own */

    if (!open_files)
        return 0;
    for (const struct dirent *entry; (entry = readdir(open_files));)
        count += entry->d_name[0] != '.';
    closedir(open_files);
    return count;
}

static double megabytes(pid_t pid)
{
    return named_number(pid, "smaps_rollup", "Pss") * 1024 / 1e6;
}

double process_tree_cpu_seconds(const process_tree *members)
{
    return sum(members, cpu_seconds);
}

double process_tree_context_switches(const process_tree *members)
{
    return sum(members, context_switches);
}

double process_tree_page_faults(const process_tree *members)
{
    return sum(members, page_faults);
}

double process_tree_descriptors(const process_tree *members)
{
    return sum(members, descriptors);
}

double process_tree_megabytes(const process_tree *members)
{
    return sum(members, megabytes);
}

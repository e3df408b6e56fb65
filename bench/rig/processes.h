/* What this process and its descendants use, as the kernel counts it rather than as the loader does. */
#ifndef LOADERBENCH_PROCESSES_H
#define LOADERBENCH_PROCESSES_H

#include <sys/types.h>

#include <ringfeed.h>

typedef struct {
    size_t count;
    pid_t pids[4 * RF_MAX_WORKERS];
} process_tree;

/* This walks all of /proc, so it belongs outside anything that is timed. */
void process_tree_find(process_tree *members);

/* Each is a sum over the members. CPU time includes that of the children that they have reaped. */
double process_tree_cpu_seconds(const process_tree *members);
double process_tree_context_switches(const process_tree *members);
double process_tree_page_faults(const process_tree *members);
double process_tree_descriptors(const process_tree *members);

/* The proportional set size, in which a page that the members share counts once. */
double process_tree_megabytes(const process_tree *members);

/* Finds the first line "name: value" in a file such as /proc/cpuinfo. */
bool proc_field(const char *path, const char *name, char *value, size_t size);

#endif

/* What the kernel says this process may use, and what its workers are using. */
#ifndef RF_BASE_MACHINE_H
#define RF_BASE_MACHINE_H

#include <stdint.h>
#include <sys/types.h>

/* In both, `root` is "" except in tests, and stands before /proc and /sys. */

/* The CPUs allowed by affinity and by cgroup quotas, shared with the job's other ranks on this machine. At least 1. */
unsigned rfi_machine_cpus(const char *root);

/* The bytes that are available within the cgroup limits, shared likewise. */
uint64_t rfi_machine_memory(const char *root);

/* The memory that a process shares with no other, in bytes; 0 if unknown. */
uint64_t rfi_process_private_memory(pid_t pid);

/* How long a process has been ready to run with no CPU to run on; 0 if unknown. */
uint64_t rfi_process_queued_time(pid_t pid);

/* The letter that ps shows for it, such as 'T' for stopped; 0 if unknown. */
char rfi_process_state(pid_t pid);

#endif

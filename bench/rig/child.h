/* Processes that a measurement starts for itself. */
#ifndef LOADERBENCH_CHILD_H
#define LOADERBENCH_CHILD_H

#include <stddef.h>
#include <sys/types.h>

/* As fork(), but a failure ends the program, and the child dies with it. */
pid_t child_start(void);

/* Kills and reaps it. Fails if it had ended by itself. */
void child_kill(pid_t child);

/* Zeroed memory that later forks share. Free it with munmap(). */
void *map_shared(size_t bytes);

#endif

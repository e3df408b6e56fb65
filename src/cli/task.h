/* The callbacks of a long task: a counter on a terminal, and an orderly end at a signal. */
#ifndef RF_CLI_TASK_H
#define RF_CLI_TASK_H

#include <ringfeed.h>

typedef struct {
    uint64_t done, faults;
    const char *lead; /* of each fault, which goes to stderr; NULL to only count them */
} task_counts;

/* A task with automatic workers, whose callbacks keep `counts`. */
rf_task task_counting(task_counts *counts);

/* From now on a first Ctrl-C or SIGTERM has the task give up, so that it can remove what it has written. */
void task_catch_signals(void);

/* Ends the process by that signal, if one came. */
void task_obey_signal(void);

#endif

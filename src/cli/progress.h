/* The callbacks of a long task: a counter on a terminal, and an orderly end at a signal. */
#ifndef RF_CLI_PROGRESS_H
#define RF_CLI_PROGRESS_H

#include <ringfeed.h>

typedef struct {
    uint64_t done, faults;
    const char *lead; /* of each fault, which goes to stderr; NULL to only count them */
} progress;

/* Sets the task's context and callbacks. */
void progress_follow(progress *p, rf_task *task);

/* Wipes the counter, before a message. */
void progress_clear(void);

/* From now on a first Ctrl-C or SIGTERM has the task give up, so that it can remove what it has written. */
void progress_catch_signals(void);

/* Ends the process by that signal, if one came. */
void progress_obey_signal(void);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Such as "12.3 MB". */
typedef struct {
    char text[24];
} size_text;

size_text spell_size(uint64_t size);

#endif

/* What a tool says on stderr: progress, remarks and last words. */
#ifndef RF_CLI_COMMON_CONSOLE_H
#define RF_CLI_COMMON_CONSOLE_H

#include <stdnoreturn.h>

#include <ringfeed.h>

enum { EXIT_USAGE = 2 };

/* Names the speaker of later messages. `command` may be NULL. */
void console_introduce(const char *tool, const char *command);
const char *console_tool(void);

/* Replaces the progress line, if stderr is a terminal. */
void progress(const char *format, ...) RF_PRINTF(1, 2);
void progress_clear(void);

void remark(const char *format, ...) RF_PRINTF(1, 2);

/* These exit, with 1 and with 2. An open loader's processes end with the program. */
noreturn void fail(const char *format, ...) RF_PRINTF(1, 2);
noreturn void fail_usage(const char *format, ...) RF_PRINTF(1, 2);

/* The same for a call that was given the user's arguments, so that a bad one is a misuse. */
noreturn void fail_with(const rf_error *error);

/* Returns the result of an allocation, or fails if it is NULL. */
void *allocated(void *memory);

/* Call it straight after writing to stdout. False once that has failed. */
bool output_is_open(void);

/* Flushes stdout. Fails if anything written there was lost, unless its reader left early, as head does. */
void output_finish(void);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif

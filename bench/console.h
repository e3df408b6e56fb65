/* What loaderbench says on stderr: progress, remarks and last words. */
#ifndef LOADERBENCH_CONSOLE_H
#define LOADERBENCH_CONSOLE_H

#include <stdnoreturn.h>

#include <ringfeed.h>

/* Names the command in later messages. */
void console_set_command(const char *name);

/* Replaces the progress line, if stderr is a terminal. */
void progress(const char *format, ...) RF_PRINTF(1, 2);
void progress_clear(void);

void remark(const char *format, ...) RF_PRINTF(1, 2);

/* These exit, with 1 and with 2. An open loader's processes end with the program. */
noreturn void fail(const char *format, ...) RF_PRINTF(1, 2);
noreturn void fail_usage(const char *format, ...) RF_PRINTF(1, 2);

/* Returns the result of an allocation, or fails if it is NULL. */
void *allocated(void *memory);

#endif

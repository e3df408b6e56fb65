#include "cli/common/console.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *tool_name, *command_name;
static int progress_width, output_errno;

void console_introduce(const char *tool, const char *command)
{
    tool_name = tool;
    command_name = command;
}

const char *console_tool(void)
{
    return tool_name ? tool_name : program_invocation_short_name;
}

bool output_is_open(void)
{
    if (!output_errno && ferror(stdout))
        output_errno = errno ? errno : EIO;
    return !output_errno;
}

static bool flush_output(void)
{
    fflush(stdout);
    return output_is_open();
}

void output_finish(void)
{
    progress_clear();
    if (!flush_output() && output_errno != EPIPE)
        fail("cannot write the output: %s", strerror(output_errno));
}

void progress_clear(void)
{
    if (progress_width > 0)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
}

void progress(const char *format, ...)
{
    struct winsize window = {0};
    char line[160];
    va_list arguments;

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;

    /* A line that wraps cannot be taken back with a carriage return. */
    va_start(arguments, format);
    vsnprintf(line, window.ws_col > 0 && window.ws_col < sizeof line ? window.ws_col : sizeof line, format, arguments);
    va_end(arguments);
    progress_clear();
    progress_width = fprintf(stderr, "%s", line);
}

RF_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    progress_clear();
    flush_output(); /* so that where both streams go to one place, a message follows the data before it */
    fprintf(stderr, "%s: ", console_tool());
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void remark(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

/* By _exit(), since the caller may be a fork, and since a leak checker would object to what is still open. */
void fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try `%s%s%s --help`.\n", console_tool(), command_name ? " " : "",
            command_name ? command_name : "");
    _exit(EXIT_USAGE);
}

void fail_with(const rf_error *error)
{
    if (error->status == RF_ERR_ARGUMENT)
        fail_usage("%s", error->message);
    fail("%s", error->message);
}

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

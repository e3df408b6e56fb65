#include "console.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/command.h"

static char speaker[64] = "loaderbench";
static int progress_width;

void console_set_command(const char *name)
{
    snprintf(speaker, sizeof speaker, "loaderbench %s", name);
}

void progress_clear(void)
{
    if (progress_width)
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
    fprintf(stderr, "%s: ", speaker);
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

void fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", speaker);
    exit(EXIT_USAGE);
}

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

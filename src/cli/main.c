#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"

static const command *const commands[] = {&cat_command, NULL};
static const command *running;
static int output_errno;

bool output_is_open(void)
{
    if (!output_errno && ferror(stdout))
        output_errno = errno ? errno : EIO;
    return !output_errno;
}

static void flush_output(void)
{
    fflush(stdout);
    output_is_open();
}

RF_PRINTF(1, 0) static void report(const char *format, va_list arguments)
{
    flush_output(); /* so that where both streams go to one place, a message follows the data before it */
    fputs("ringfeed: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int report_failure(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int report_usage(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try `ringfeed %s%s--help`.\n", running ? running->name : "", running ? " " : "");
    return EXIT_USAGE;
}

int report_error(const rf_error *error)
{
    return (error->status == RF_ERR_ARGUMENT ? report_usage : report_failure)("%s", error->message);
}

bool parse_number(const char *flag, const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end && !errno && *number >= least && *number <= most)
        return true;
    report_usage("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", flag, least, most, text);
    return false;
}

static void print_help(FILE *to)
{
    fputs("Usage: ringfeed COMMAND [ARGUMENT]...\n"
          "Reads training data through the ringfeed loader.\n"
          "\n"
          "Commands:\n",
          to);
    for (const command *const *c = commands; *c; c++)
        fprintf(to, "  %-9s  %s\n", (*c)->name, (*c)->summary);
    fputs("\n"
          "  --help     show this text, or after a command, that command's\n"
          "  --version  show the version\n"
          "\n"
          "Examples:\n"
          "  ringfeed cat train.jsonl.zst --limit 3\n"
          "  ringfeed cat image=images.npy label=labels.npy --shuffle\n"
          "\n"
          "See ringfeed(1), and ringfeed-formats(5) for the files that it reads.\n",
          to);
}

static bool has_flag(int argc, char **argv, const char *flag)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], flag) == 0)
            return true;
    return false;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (const command *const *c = commands; *c; c++)
        if (strcmp(argv[1], (*c)->name) == 0)
            running = *c;

    if (has_flag(argc, argv, "--help") || has_flag(argc, argv, "-h")) {
        if (running)
            fputs(running->help, stdout);
        else
            print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (has_flag(argc, argv, "--version")) {
        printf("ringfeed %s\n", rf_version());
        return EXIT_SUCCESS;
    }
    return running ? running->run(argc - 1, argv + 1) : report_usage("there is no command `%s`", argv[1]);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);

    const int status = dispatch(argc, argv);
    flush_output();

    /* A reader that leaves early, as head does, has what it came for. */
    if (output_errno && output_errno != EPIPE)
        return report_failure("cannot write the output: %s", strerror(output_errno));
    return status;
}

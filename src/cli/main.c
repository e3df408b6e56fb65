#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/progress.h"

static const command *const commands[] = {&cat_command,      &inspect_command, &pack_command,
                                          &snapshot_command, &verify_command,  NULL};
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

RF_PRINTF(1, 0) static void report(const char *format, va_list values)
{
    flush_output(); /* so that where both streams go to one place, a message follows the data before it */
    progress_clear();
    fputs("ringfeed: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
}

void report_note(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    report(format, values);
    va_end(values);
}

int report_failure(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    report(format, values);
    va_end(values);
    return EXIT_FAILURE;
}

int report_usage(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    report(format, values);
    va_end(values);
    fprintf(stderr, "Try `ringfeed %s%s--help`.\n", running ? running->name : "", running ? " " : "");
    return EXIT_USAGE;
}

int report_error(const rf_error *error)
{
    return (error->status == RF_ERR_ARGUMENT ? report_usage : report_failure)("%s", error->message);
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
          "  ringfeed inspect train.jsonl.zst\n"
          "  ringfeed pack export.csv.gz --to train\n"
          "  ringfeed cat image=images.npy label=labels.npy --shuffle\n"
          "\n"
          "See ringfeed(1), and ringfeed-formats(5) for the files that it reads.\n",
          to);
}

static bool has_flag(int argc, char **argv, const char *name)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], name) == 0)
            return true;
    return false;
}

static int run(int argc, char **argv)
{
    command_line a;
    int status = arguments_parse(&a, running->flags, argc, argv);

    if (status == EXIT_SUCCESS)
        status = running->run(&a);
    data_free(&a.data);
    return status;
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
    return running ? run(argc - 1, argv + 1) : report_usage("there is no command `%s`", argv[1]);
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

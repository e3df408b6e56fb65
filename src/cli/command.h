/* The ringfeed tool: what its commands share. A new command defines one `command`, and main.c lists it. */
#ifndef RF_CLI_COMMAND_H
#define RF_CLI_COMMAND_H

#include <ringfeed.h>

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name, *summary, *help;
    int (*run)(int argc, char **argv); /* argv[0] is the command's name. Returns the exit status */
} command;

extern const command cat_command;

/* Print a message on stderr, and return EXIT_FAILURE or EXIT_USAGE. */
int report_failure(const char *format, ...) RF_PRINTF(1, 2);
int report_usage(const char *format, ...) RF_PRINTF(1, 2);

/* The same for an error of the library's: a bad argument is a misuse. */
int report_error(const rf_error *error);

/* Reads a whole number in a range, or reports the misuse of `--flag`. */
bool parse_number(const char *flag, const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* Call it straight after writing to stdout. False once that has failed, and main() reports why. */
bool output_is_open(void);

#endif

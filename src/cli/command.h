/* The ringfeed tool: what its commands share. A new command defines one `command`, and main.c lists it. */
#ifndef RF_CLI_COMMAND_H
#define RF_CLI_COMMAND_H

#include "cli/arguments.h"

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name, *summary, *help;
    unsigned flags;              /* those that it takes, each as FLAG_BIT() */
    int (*run)(command_line *a); /* returns the exit status */
} command;

extern const command cat_command, inspect_command, pack_command, snapshot_command, verify_command;

void report_note(const char *format, ...) RF_PRINTF(1, 2);

/* Print a message on stderr, and return EXIT_FAILURE or EXIT_USAGE. */
int report_failure(const char *format, ...) RF_PRINTF(1, 2);
int report_usage(const char *format, ...) RF_PRINTF(1, 2);

/* The same for an error of the library's: a bad argument is a misuse. */
int report_error(const rf_error *error);

/* Call it straight after writing to stdout. False once that has failed, and main() reports why. */
bool output_is_open(void);

#endif

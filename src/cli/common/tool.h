/* A program with commands. */
#ifndef RF_CLI_COMMON_TOOL_H
#define RF_CLI_COMMON_TOOL_H

typedef struct {
    const char *name;                  /* NULL ends the table */
    int (*run)(int argc, char **argv); /* takes the arguments from the name on, and returns the exit status */
    const char *summary;
} tool_command;

typedef struct {
    const char *name, *about, *examples;
    const tool_command *commands;
} tool;

/* The whole of main(). */
int tool_run(const tool *t, int argc, char **argv);

#endif

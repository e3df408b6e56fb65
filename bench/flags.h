/* A command's flags, as one table from which both the parsing and the help come. */
#ifndef LOADERBENCH_FLAGS_H
#define LOADERBENCH_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LIST_CAPACITY = 64 };

typedef struct {
    size_t count;
    double values[LIST_CAPACITY];
} list;

/* The one target that is set says what the flag takes. A target is left alone unless the flag is given. */
typedef struct {
    const char *name; /* one letter makes a short flag, which must take a value; NULL ends the table */
    const char *value_name, *help;
    double least, most;

    bool *present;
    uint64_t *whole;
    double *number;
    list *wholes; /* such as 0,2,4-8 */
    list *numbers;
    list *chosen; /* indices into `choices`, which ends with NULL */
    const char *const *choices;
    const char **text;
    void (*each)(void *context, const char *value); /* for a flag that may be repeated */
    void *context;
} flag;

typedef struct {
    const char *usage, *about, *examples;
    const flag *flags;
    bool takes_operands;
} syntax;

/* Returns the index in argv of the first operand. Exits after --help, --version or a mistake. */
int flags_parse(const syntax *command, int argc, char **argv);

void print_version(void);

#endif

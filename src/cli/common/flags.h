/* A command's flags, as one table from which the parsing, the help and, through that, the completion all come. */
#ifndef RF_CLI_COMMON_FLAGS_H
#define RF_CLI_COMMON_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ANY_WHOLE 0x1p64 /* as `most` */

enum { LIST_CAPACITY = 64 };

typedef struct {
    size_t count;
    double values[LIST_CAPACITY];
} list;

typedef struct {
    const char *name;       /* one letter makes a short flag; NULL ends the table */
    const char *value_name; /* in capitals, such as N, FILE or FOLDER. NULL for a switch, or with `choices` */
    const char *help;
    double least, most;
    bool bytes;                 /* a whole number may end in K, M, G or T */
    const char *const *choices; /* ends with NULL */
    bool *given;                /* may be NULL, except for a switch */

    /* The one that is set says what the flag takes. What it holds beforehand is the default, if that is in range. */
    uint64_t *whole;
    int *integer;
    int *integer_or_auto; /* RF_AUTO for "auto" */
    double *number;
    unsigned *choice; /* an index into `choices` */
    list *wholes;     /* such as 0,2,4-8 */
    list *numbers;
    list *chosen;
    const char **text;
    void (*each)(void *context, const char *value); /* for a flag that may be repeated */
    void *context;
} flag;

typedef struct {
    const char *usage, *about, *examples;
    const flag *flags;
    bool takes_operands;
} syntax;

/*
 * argv[0] is the command's name. Moves the operands to follow it, and returns how many there are. Exits after --help,
 * --version or a mistake.
 */
size_t flags_parse(const syntax *command, int argc, char **argv);

/* The bytes in a size such as 4096, 1e6 or 1.5G, or NaN. */
double flags_read_size(const char *text);

#endif

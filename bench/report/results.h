/* Results, gathered row by row and printed as a table, JSON or CSV. */
#ifndef LOADERBENCH_RESULTS_H
#define LOADERBENCH_RESULTS_H

#include <ringfeed.h>

typedef struct {
    bool json, csv;
} results_format;

/* Rows for a command's table of flags. */
/* clang-format off */
#define RESULTS_FLAGS(format)                                                   \
    {"json", .help = "print JSON rather than a table", .given = &(format).json}, \
    {"csv", .help = "print CSV rather than a table", .given = &(format).csv}
/* clang-format on */

enum { AS_IS = -1 };

typedef struct {
    const char *name; /* NULL ends the columns */
    int decimals;     /* of a number in the table, or AS_IS for a few significant digits. JSON and CSV keep more */
} column;

typedef struct results results;

/* In JSON the rows are an array named `rows_name`, beside a description of the machine. */
results *results_open(results_format format, const char *rows_name, const column *columns);

/* Each fills the next cell, and a row ends with its last column. NULL and NaN are missing values. */
void results_text(results *r, const char *text);
void results_number(results *r, double value);
void results_bool(results *r, bool value);

/* Values for JSON alone, beside the rows. */
void results_total(results *r, const char *name, double value);
void results_label(results *r, const char *name, const char *text);

/* A paragraph under the table. If it has a name it is also a string in JSON, and goes to stderr beside CSV. */
void results_note(results *r, const char *name, const char *format, ...) RF_PRINTF(3, 4);

/* Prints the results and frees them. */
void results_close(results *r);

#endif

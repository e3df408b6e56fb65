/* Results, gathered row by row and printed as a table, JSON or CSV. */
#ifndef LOADERBENCH_REPORT_H
#define LOADERBENCH_REPORT_H

#include <ringfeed.h>

typedef struct {
    bool json, csv;
} report_format;

/* Rows for a command's table of flags. */
/* clang-format off */
#define REPORT_FLAGS(format)                                                   \
    {"json", .help = "print JSON rather than a table", .present = &(format).json}, \
    {"csv", .help = "print CSV rather than a table", .present = &(format).csv}
/* clang-format on */

enum { AS_IS = -1 };

typedef struct {
    const char *name; /* NULL ends the columns */
    int decimals;     /* of a number in the table, or AS_IS for a few significant digits. JSON and CSV keep more */
} column;

typedef struct report report;

/* In JSON the rows are an array named `rows_name`, beside a description of the machine. */
report *report_open(report_format format, const char *rows_name, const column *columns);

/* Each fills the next cell, and a row ends with its last column. NULL and NaN are missing values. */
void report_text(report *r, const char *text);
void report_number(report *r, double value);
void report_bool(report *r, bool value);

/* A value for JSON alone, beside the rows. */
void report_total(report *r, const char *name, double value);

/* A paragraph under the table. If it has a name it is also a string in JSON, and goes to stderr beside CSV. */
void report_note(report *r, const char *name, const char *format, ...) RF_PRINTF(3, 4);

/* Prints the report and frees it. */
void report_close(report *r);

#endif

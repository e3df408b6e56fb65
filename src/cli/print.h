/* Samples as JSON. */
#ifndef RF_CLI_PRINT_H
#define RF_CLI_PRINT_H

#include <stdio.h>

#include <ringfeed.h>

/* One row as one line of strict JSON. */
void print_sample(FILE *to, const rf_batch *batch, size_t row);

/* One field of a row. */
void print_value(FILE *to, const rf_batch *batch, size_t index, size_t row);

void print_string(FILE *to, const char *text, size_t size);

/* One element of a floating-point dtype. */
double float_value(rf_dtype dtype, const void *element);

/* The same, in the fewest digits that read back as it. */
void print_float(FILE *to, rf_dtype dtype, const void *element);

/* JSON has no word for it, but this is a valid number, and every reader that uses doubles rounds it there. */
#define INFINITY_TEXT "1e999"

/* The elements from the start of a row to its first value: none, unless it is padded on the left. */
size_t padding_before(const rf_batch *batch, size_t index, size_t row);

#endif

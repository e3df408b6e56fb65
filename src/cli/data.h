/* The DATA... and -o KEY=VALUE arguments, by which every command names its source. */
#ifndef RF_CLI_DATA_H
#define RF_CLI_DATA_H

#include <cJSON.h>

#include <ringfeed.h>

/* All zero is empty. */
typedef struct {
    char **words; /* each DATA or NAME=DATA */
    size_t count;
    cJSON *options;
} data_arguments;

/* These report their own errors, and return an exit status. */
int data_add_option(data_arguments *data, const char *assignment);
int data_open(const data_arguments *data, rf_source **source);

void data_free(data_arguments *data);

#endif

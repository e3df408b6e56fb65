/* The DATA... and -o KEY=VALUE arguments, by which every command names its source. */
#ifndef RF_CLI_DATA_H
#define RF_CLI_DATA_H

#include <cJSON.h>

#include <ringfeed.h>

#define DATA_IS_MISSING "name the data: a file, a folder or a glob"

/* All zero is empty. */
typedef struct {
    char **words; /* each DATA or NAME=DATA */
    size_t count;
    cJSON *options;
    char *options_text; /* NULL if there are none */

    /* From data_inspect(): of all the words together, or of each where they were opened apart. */
    rf_origin *origins;
    size_t origin_count;
} data_arguments;

/* These report their own errors, and return an exit status. */
int data_add_option(data_arguments *data, const char *assignment);
int data_open(const data_arguments *data, rf_source **source);
int data_inspect(data_arguments *data, rf_source **source);

/* Whether the first word is NAME=DATA. */
bool data_is_named(const data_arguments *data);

/* The DATA of a word. */
const char *data_path(const data_arguments *data, size_t index);

void data_free(data_arguments *data);

#endif

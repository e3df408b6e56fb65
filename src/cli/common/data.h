/* The DATA..., -o and --stage arguments, by which a command names its source. */
#ifndef RF_CLI_COMMON_DATA_H
#define RF_CLI_COMMON_DATA_H

#include <cJSON.h>

#include <ringfeed.h>

#include "cli/common/flags.h"

/* All zero is empty. */
typedef struct {
    char **words; /* each DATA or NAME=DATA */
    size_t count;
    cJSON *options;
    char *options_text;  /* NULL if there are none */
    const char **stages; /* each is NAME, and perhaps a space and JSON */
    size_t stage_count;

    /* From the last opening: of all the words together, or of each where they were opened apart. */
    rf_origin *origins;
    size_t origin_count;
    bool iterable; /* before any stage */
} data_arguments;

/* Rows for a command's table of flags: -o alone, and -o with --stage. */
/* clang-format off */
#define FORMAT_FLAG(data)                                                                    \
    {"o", "KEY=VALUE", "an option of the format; VALUE is JSON, or else a string",           \
     .each = data_add_option, .context = &(data)}
#define OPTION_FLAG(data)                                                                    \
    FORMAT_FLAG(data),                                                                       \
    {"stage", "STAGE", "a stage, as 'NAME {JSON OPTIONS}'; several run in their order",      \
     .each = data_add_stage, .context = &(data)}
/* clang-format on */

/* Parses a command's arguments, and takes its operands as the data. Fails if there are none. */
void data_parse(data_arguments *data, const syntax *command, int argc, char **argv);

/* The same for a command that can do without. */
void data_parse_optional(data_arguments *data, const syntax *command, int argc, char **argv);

/* `context` is the data_arguments. */
void data_add_option(void *context, const char *assignment);
void data_add_stage(void *context, const char *stage);
void data_remove_option(data_arguments *data, const char *key);
bool data_has_option(const data_arguments *data, const char *key);

/* The first fails where the second returns NULL. */
rf_source *data_open(data_arguments *data);
rf_source *data_try_open(data_arguments *data, rf_error *error);

/* Whether the words are NAME=DATA. */
bool data_is_named(const data_arguments *data);

/* The DATA of a word. */
const char *data_path(const data_arguments *data, size_t index);

/* Whether any is a pipe or the like, which can be read only once. */
bool data_has_pipe(const data_arguments *data);

/* Some of the words, with a copy of the options and no stages. Free it too. */
data_arguments data_slice(const data_arguments *data, size_t first, size_t count);

void data_free(data_arguments *data);

#endif

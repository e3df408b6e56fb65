#include "cli/data.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/command.h"

int data_add_option(data_arguments *data, const char *assignment)
{
    const char *equals = strchr(assignment, '=');

    if (!equals || equals == assignment)
        return report_usage("-o takes KEY=VALUE, not \"%s\"", assignment);
    if (!data->options)
        data->options = cJSON_CreateObject();

    char *key = strndup(assignment, (size_t)(equals - assignment));
    cJSON *value = cJSON_ParseWithOpts(equals + 1, NULL, true);
    if (!value)
        value = cJSON_CreateString(equals + 1);
    cJSON_DeleteItemFromObjectCaseSensitive(data->options, key);

    const bool added = cJSON_AddItemToObject(data->options, key, value);
    free(key);
    if (added)
        return EXIT_SUCCESS;
    cJSON_Delete(value);
    return report_failure("out of memory");
}

static bool names_files(const char *word)
{
    struct stat status;
    glob_t matches = {0};
    const bool found = lstat(word, &status) == 0 || glob(word, GLOB_NOSORT, NULL, &matches) == 0;

    globfree(&matches);
    return found;
}

/* The length of the NAME in NAME=DATA, or 0. Paths have equals signs too, as in year=2024/a.jsonl, and come first. */
static size_t name_length(const char *word)
{
    const size_t length = strcspn(word, "=/");

    return word[length] == '=' && !names_files(word) ? length : 0;
}

static rf_source *open_zipped(const data_arguments *data, const char *options, rf_error *error)
{
    rf_source **sources = calloc(data->count, sizeof(rf_source *));
    char **names = calloc(data->count, sizeof *names);
    rf_source *zipped = NULL;
    size_t opened = 0;

    rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    for (; sources && names && opened < data->count; opened++) {
        const char *word = data->words[opened];
        const size_t length = strcspn(word, "=");
        if (!(names[opened] = strndup(word, length)) ||
            !(sources[opened] = rf_source_open(word + length + 1, options, error)))
            break;
    }
    if (opened == data->count)
        zipped = rf_source_zip(sources, (const char *const *)names, data->count, error);
    for (size_t i = 0; sources && names && i < data->count; i++) {
        rf_source_close(sources[i]);
        free(names[i]);
    }
    free(sources);
    free(names);
    return zipped;
}

int data_open(const data_arguments *data, rf_source **source)
{
    rf_error error;

    if (data->count == 0)
        return report_usage("name the data: a file, a folder or a glob");

    const bool named = name_length(data->words[0]) > 0;
    for (size_t i = 1; i < data->count; i++)
        if ((name_length(data->words[i]) > 0) != named)
            return report_usage("%s is not a file, so it is taken as NAME=DATA, but %s has no name; name all or none",
                                data->words[named ? 0 : i], data->words[named ? i : 0]);

    char *options = data->options ? cJSON_PrintUnformatted(data->options) : NULL;
    if (data->options && !options)
        return report_failure("out of memory");
    *source = named ? open_zipped(data, options, &error)
                    : rf_source_open_many((const char *const *)data->words, data->count, options, &error);
    cJSON_free(options);
    return *source ? EXIT_SUCCESS : report_error(&error);
}

void data_free(data_arguments *data)
{
    cJSON_Delete(data->options);
    *data = (data_arguments){0};
}

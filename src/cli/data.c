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
    if (!added)
        cJSON_Delete(value);
    cJSON_free(data->options_text);
    data->options_text = added ? cJSON_PrintUnformatted(data->options) : NULL;
    return data->options_text ? EXIT_SUCCESS : report_failure("out of memory");
}

static bool names_files(const char *word)
{
    struct stat status;
    glob_t matches = {0};
    const bool found = lstat(word, &status) == 0 || glob(word, GLOB_NOSORT | GLOB_BRACE, NULL, &matches) == 0;

    globfree(&matches);
    return found;
}

/* The length of the NAME in NAME=DATA, or 0. Paths have equals signs too, as in year=2024/a.jsonl, and come first. */
static size_t name_length(const char *word)
{
    const size_t length = strcspn(word, "=/");

    return word[length] == '=' && !names_files(word) ? length : 0;
}

bool data_is_named(const data_arguments *data)
{
    return name_length(data->words[0]) > 0;
}

const char *data_path(const data_arguments *data, size_t index)
{
    const size_t length = name_length(data->words[index]);

    return data->words[index] + (length ? length + 1 : 0);
}

static rf_source *zip(const data_arguments *data, rf_source *const *sources, rf_error *error)
{
    char **names = calloc(data->count, sizeof *names);
    size_t named = 0;

    rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    while (names && named < data->count &&
           (names[named] = strndup(data->words[named], name_length(data->words[named]))))
        named++;

    rf_source *zipped = named == data->count ? rf_source_zip(sources, (const char *const *)names, named, error) : NULL;
    while (named)
        free(names[--named]);
    free(names);
    return zipped;
}

/* Otherwise the refusal to open them together stands. A manifest beside its own files would give each sample twice. */
static rf_source *concatenate(const data_arguments *data, rf_source *const *sources, rf_error *error)
{
    bool differ = data->origins[0].snapshot;

    for (size_t i = 1; i < data->count; i++) {
        if (!data->origins[i].snapshot != !data->origins[0].snapshot)
            return NULL;
        differ = differ || strcmp(data->origins[i].format, data->origins[0].format) != 0;
    }
    return differ ? rf_source_concat(sources, data->count, error) : NULL;
}

static rf_source *open_apart(data_arguments *data, bool named, rf_error *error)
{
    rf_source **sources = calloc(data->count, sizeof(rf_source *)), *joined = NULL;
    size_t opened = 0;

    if (!sources)
        rf_error_set(error, RF_ERR_MEMORY, "out of memory");
    for (; sources && opened < data->count; opened++) {
        const char *path = data_path(data, opened);
        data->origins[opened].size = sizeof(rf_origin);
        if (!(sources[opened] = rf_source_open_many(&path, 1, data->options_text, &data->origins[opened], error)))
            break;
    }
    if (sources && opened == data->count)
        joined = (named ? zip : concatenate)(data, sources, error);
    while (opened)
        rf_source_close(sources[--opened]);
    free(sources);
    data->origin_count = data->count;
    return joined;
}

/* What an attempt has read of a pipe is gone. */
static bool has_pipe(const data_arguments *data)
{
    struct stat status;

    for (size_t i = 0; i < data->count; i++)
        if (strcmp(data->words[i], "-") == 0 ||
            (stat(data->words[i], &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return true;
    return false;
}

static rf_source *open_unnamed(data_arguments *data, rf_error *error)
{
    data->origins[0].size = sizeof(rf_origin);
    data->origin_count = 1;

    rf_source *source =
        rf_source_open_many((const char *const *)data->words, data->count, data->options_text, data->origins, error);
    if (source || data->count == 1 || error->status == RF_ERR_ARGUMENT || has_pipe(data))
        return source;
    return open_apart(data, false, error);
}

int data_inspect(data_arguments *data, rf_source **source)
{
    rf_error error;

    if (data->count == 0)
        return report_usage(DATA_IS_MISSING);

    const bool named = data_is_named(data);
    for (size_t i = 1; i < data->count; i++)
        if ((name_length(data->words[i]) > 0) != named)
            return report_usage(
                "%.*s= is taken as a name, since no file has it, but another DATA has none; name all or none",
                (int)name_length(data->words[named ? 0 : i]), data->words[named ? 0 : i]);
    if (!(data->origins = calloc(data->count, sizeof *data->origins)))
        return report_failure("out of memory");
    *source = named ? open_apart(data, true, &error) : open_unnamed(data, &error);
    return *source ? EXIT_SUCCESS : report_error(&error);
}

int data_open(const data_arguments *data, rf_source **source)
{
    data_arguments copy = *data;

    copy.origins = NULL;

    const int status = data_inspect(&copy, source);
    free(copy.origins);
    return status;
}

void data_free(data_arguments *data)
{
    cJSON_Delete(data->options);
    cJSON_free(data->options_text);
    free(data->origins);
    *data = (data_arguments){0};
}

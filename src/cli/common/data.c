#include "cli/common/data.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/common/console.h"
#include "cli/common/loading.h"

/* JSON is passed on as it was written, since cJSON would round a long number in printing it. */
static void add_value(cJSON *options, const char *key, const char *text)
{
    const char *last_word = strrchr(key, '_');
    const double size = last_word && strcmp(last_word, "_bytes") == 0 ? flags_read_size(text) : NAN;
    cJSON *parsed = cJSON_ParseWithOpts(text, NULL, true);
    char digits[32];

    snprintf(digits, sizeof digits, "%.17g", size);
    if (parsed || isfinite(size))
        allocated(cJSON_AddRawToObject(options, key, parsed ? text : digits));
    else
        allocated(cJSON_AddStringToObject(options, key, text));
    cJSON_Delete(parsed);
}

static void print_options(data_arguments *data)
{
    cJSON_free(data->options_text);
    data->options_text = allocated(cJSON_PrintUnformatted(data->options));
}

void data_add_option(void *context, const char *assignment)
{
    data_arguments *data = context;
    const char *equals = strchr(assignment, '=');

    if (!equals || equals == assignment)
        fail_usage("-o takes KEY=VALUE, not \"%s\"", assignment);
    if (!data->options)
        data->options = allocated(cJSON_CreateObject());

    char *key = allocated(strndup(assignment, (size_t)(equals - assignment)));
    cJSON_DeleteItemFromObjectCaseSensitive(data->options, key);
    add_value(data->options, key, equals + 1);
    free(key);
    print_options(data);
}

void data_remove_option(data_arguments *data, const char *key)
{
    cJSON_DeleteItemFromObjectCaseSensitive(data->options, key);
    print_options(data);
}

bool data_has_option(const data_arguments *data, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(data->options, key) != NULL;
}

static char *stage_name(const char *stage)
{
    return allocated(strndup(stage, strcspn(stage, " \t\n{")));
}

/* Opening the data may take long, or use up a pipe, so a wrong name is refused first. */
static void check_stage_name(const char *stage)
{
    char *name = stage_name(stage);
    rf_error error;

    /* With no source this always fails, and if there is such a stage, the message begins with its name. */
    rf_source_apply(NULL, name, NULL, &error);

    const bool known = strncmp(error.message, name, strlen(name)) == 0 && error.message[strlen(name)] == ':';
    free(name);
    if (!known)
        fail_usage("--stage: %s", error.message);
}

void data_add_stage(void *context, const char *stage)
{
    data_arguments *data = context;

    check_stage_name(stage);
    data->stages = allocated(reallocarray(data->stages, data->stage_count + 1, sizeof *data->stages));
    data->stages[data->stage_count++] = stage;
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

void data_parse_optional(data_arguments *data, const syntax *command, int argc, char **argv)
{
    data->count = flags_parse(command, argc, argv);
    data->words = argv + 1;
    for (size_t i = 1; i < data->count; i++) {
        const char *named = data->words[data_is_named(data) ? 0 : i];

        if ((name_length(data->words[i]) > 0) != data_is_named(data))
            fail_usage("%.*s= is taken as a name, since no file has it, but another DATA has none; name all or none",
                       (int)name_length(named), named);
    }
}

void data_parse(data_arguments *data, const syntax *command, int argc, char **argv)
{
    data_parse_optional(data, command, argc, argv);
    if (data->count == 0)
        fail_usage("name the data: a file, a folder or a glob");
}

bool data_has_pipe(const data_arguments *data)
{
    struct stat status;

    for (size_t i = 0; i < data->count; i++) {
        const char *path = data_path(data, i);

        if (strcmp(path, "-") == 0 ||
            (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return true;
    }
    return false;
}

static rf_source *zip(const data_arguments *data, rf_source *const *sources, rf_error *error)
{
    char **names = allocated(calloc(data->count, sizeof *names));

    for (size_t i = 0; i < data->count; i++)
        names[i] = allocated(strndup(data->words[i], name_length(data->words[i])));

    rf_source *zipped = rf_source_zip(sources, (const char *const *)names, data->count, error);
    for (size_t i = 0; i < data->count; i++)
        free(names[i]);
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

static rf_source *open_apart(data_arguments *data, rf_error *error)
{
    rf_source **sources = allocated(calloc(data->count, sizeof(rf_source *))), *joined = NULL;
    size_t opened = 0;

    for (; opened < data->count; opened++) {
        const char *path = data_path(data, opened);
        data->origins[opened].size = sizeof(rf_origin);
        if (!(sources[opened] = rf_source_open_many(&path, 1, data->options_text, &data->origins[opened], error)))
            break;
    }
    if (opened == data->count)
        joined = (data_is_named(data) ? zip : concatenate)(data, sources, error);
    while (opened)
        rf_source_close(sources[--opened]);
    free(sources);
    data->origin_count = data->count;
    return joined;
}

static rf_source *open_all(data_arguments *data, rf_error *error)
{
    free(data->origins);
    data->origins = allocated(calloc(data->count, sizeof *data->origins));
    if (data_is_named(data))
        return open_apart(data, error);

    data->origins[0].size = sizeof(rf_origin);
    data->origin_count = 1;

    rf_source *source =
        rf_source_open_many((const char *const *)data->words, data->count, data->options_text, data->origins, error);
    if (source || data->count == 1 || error->status == RF_ERR_ARGUMENT || data_has_pipe(data))
        return source;
    return open_apart(data, error);
}

/* A shell makes [a,b] of ["a","b"], and the library then asks for just what the user has typed. */
static void explain_lost_quotes(const cJSON *options, rf_error *error)
{
    for (const cJSON *option = options ? options->child : NULL; option; option = option->next) {
        const char *text = cJSON_GetStringValue(option);
        char mention[64];

        snprintf(mention, sizeof mention, "the option `%s` must be", option->string);
        if (text && (*text == '[' || *text == '{') && strstr(error->message, mention))
            rf_error_set(error, error->status,
                         "%s; %s is not JSON: names need double quotes, and the shell keeps those only within single "
                         "ones, as in -o '%s=...'",
                         error->message, text, option->string);
    }
}

/* Takes `source`. */
static rf_source *apply_stage(rf_source *source, const char *stage, rf_error *error)
{
    char *name = stage_name(stage);
    const char *options = stage + strlen(name);

    options += strspn(options, " \t\n");

    rf_source *made = rf_source_apply(source, name, options, error);
    if (!made && *options == '{' && !strchr(options, '"') && strchr(options, ':'))
        rf_error_set(error, error->status,
                     "%s; names need double quotes, and the shell keeps those only within single ones, as in --stage "
                     "'%s {\"...\": ...}'",
                     error->message, name);
    rf_source_close(source);
    free(name);
    return made;
}

rf_source *data_try_open(data_arguments *data, rf_error *error)
{
    rf_source *source = open_all(data, error);

    if (!source) {
        explain_lost_quotes(data->options, error);
        return NULL;
    }
    loading_show_source_warnings(source);
    data->iterable = rf_source_describe(source)->iterable;
    for (size_t i = 0; source && i < data->stage_count; i++)
        source = apply_stage(source, data->stages[i], error);
    return source;
}

rf_source *data_open(data_arguments *data)
{
    rf_error error;
    rf_source *source = data_try_open(data, &error);

    if (!source)
        fail_with(&error);
    return source;
}

data_arguments data_slice(const data_arguments *data, size_t first, size_t count)
{
    return (data_arguments){.words = data->words + first,
                            .count = count,
                            .options = data->options ? allocated(cJSON_Duplicate(data->options, true)) : NULL,
                            .options_text = data->options ? allocated(cJSON_PrintUnformatted(data->options)) : NULL};
}

void data_free(data_arguments *data)
{
    cJSON_Delete(data->options);
    cJSON_free(data->options_text);
    free(data->stages);
    free(data->origins);
    *data = (data_arguments){0};
}

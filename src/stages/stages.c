/* The table of built-in stages, and applying one by its name. */
#include "stages/stages.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "graph/source.h"

static const stage_type *const stages[] = {
    &rfi_augment_stage,    &rfi_bucket_stage,         &rfi_decode_audio_stage,
    &rfi_filter_stage,     &rfi_pack_sequences_stage, &rfi_pad_stage,
    &rfi_read_files_stage, &rfi_select_stage,         NULL,
};

rf_status rfi_stage_find_field(const rf_source *source, const char *name, size_t *index, rf_error *error)
{
    name_list known = {0};

    for (*index = 0; *index < source->info.field_count; ++*index) {
        if (strcmp(source->info.fields[*index].name, name) == 0)
            return RF_OK;
        rfi_name_list_add(&known, source->info.fields[*index].name);
    }
    return rf_error_set(error, RF_ERR_ARGUMENT, "there is no field \"%s\"; the fields are: %s", name, known.text);
}

static size_t find_member(const rf_source *source, const char *name, const char *ending)
{
    const size_t length = strlen(name);

    for (size_t i = 0; i < source->info.field_count; i++) {
        const char *own = source->info.fields[i].name;

        if (strncmp(own, name, length) == 0 && strcmp(own + length, ending) == 0)
            return i;
    }
    return SIZE_MAX;
}

rf_status rfi_stage_find_media(const rf_source *source, const char *name, media_field *found, rf_error *error)
{
    *found = (media_field){find_member(source, name, ".bytes"), find_member(source, name, ".path")};
    if (found->index != SIZE_MAX && find_member(source, name, "") == SIZE_MAX)
        return RF_OK;
    found->path_index = SIZE_MAX;
    return rfi_stage_find_field(source, name, &found->index, error);
}

rf_status rfi_stage_refuse_unread(rf_error *error)
{
    return rf_error_set(error, RF_ERR_SAMPLE,
                        "the sample has a path but no bytes; read the files with read_files first");
}

rf_status rfi_stage_refuse_option(const char *name, const char *expected, const cJSON *value, rf_error *error)
{
    if (!value)
        return rf_error_set(error, RF_ERR_ARGUMENT, "give the option `%s`: %s", name, expected);

    char *found = cJSON_PrintUnformatted(value);
    rf_error_set(error, RF_ERR_ARGUMENT, "the option `%s` must be %s, not %s", name, expected,
                 found ? found : "what was given");
    cJSON_free(found);
    return RF_ERR_ARGUMENT;
}

static const stage_type *find_stage(const char *name, rf_error *error)
{
    name_list known = {0};

    for (size_t i = 0; stages[i]; i++) {
        if (name && strcmp(stages[i]->name, name) == 0)
            return stages[i];
        rfi_name_list_add(&known, stages[i]->name);
    }
    rf_error_set(error, RF_ERR_ARGUMENT, "there is no stage \"%s\"; the stages are: %s", name ? name : "", known.text);
    return NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = hash_pair(hash, (unsigned char)*text);
    return hash;
}

/* Spacing, the spelling of a number and the order of an object's keys make no difference. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as cJSON parses
static uint64_t hash_value(const cJSON *value)
{
    uint64_t hash = hash_mix((uint64_t)value->type & 0xFF);

    if (cJSON_IsString(value) || cJSON_IsRaw(value))
        return hash_text(hash, value->valuestring);
    if (cJSON_IsNumber(value)) {
        uint64_t bits;
        memcpy(&bits, &value->valuedouble, sizeof bits);
        return hash_pair(hash, bits);
    }
    for (const cJSON *item = value->child; item; item = item->next) {
        if (cJSON_IsObject(value))
            hash += hash_text(hash_value(item), item->string);
        else
            hash = hash_pair(hash, hash_value(item));
    }
    return hash;
}

/* Saved states hold it, so an option that a later release adds must not change it unless it is given. */
static uint64_t hash_options(const cJSON *options, const option *table)
{
    uint64_t hash = 0;

    for (const option *o = table; o && o->name; o++) {
        const cJSON *value = option_value(options, o);

        if (!value || o->local)
            continue;
        if (o->type == OPTION_COUNT && option_count(options, o) == o->fallback)
            continue;
        hash += hash_text(hash_value(value), o->name);
    }
    return hash;
}

static rf_status check_source(const rf_source *source, rf_error *error)
{
    if (!source)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the source is NULL");
    if (source_is_opaque(source))
        return rf_error_set(error, RF_ERR_ARGUMENT, "an opaque source has no samples");
    if (source->collate)
        return rf_error_set(error, RF_ERR_ARGUMENT, "the source is collated, which must come last");
    return RF_OK;
}

static rf_source *apply_options(const stage_type *type, rf_source *source, const cJSON *options, rf_error *error)
{
    const option *const tables[] = {type->options, type->local_options};
    char fingerprint[64];

    if (check_source(source, error) != RF_OK)
        return NULL;
    if (rfi_options_check_keys(options, tables, 2, "this stage", error) != RF_OK)
        return NULL;
    if (rfi_options_check_values(options, type->options, error) != RF_OK)
        return NULL;
    if (rfi_options_check_values(options, type->local_options, error) != RF_OK)
        return NULL;
    snprintf(fingerprint, sizeof fingerprint, "%s:%016" PRIx64, type->name, hash_options(options, type->options));

    const stage_request request = {.source = source, .options = options, .fingerprint = fingerprint};
    return type->apply(&request, error);
}

rf_source *rf_source_apply(rf_source *source, const char *name, const char *options, rf_error *error)
{
    const stage_type *type = find_stage(name, error);

    if (!type)
        return NULL;

    cJSON *parsed = rfi_options_parse_exactly(options, error);
    rf_source *made = parsed ? apply_options(type, source, parsed, error) : NULL;
    cJSON_Delete(parsed);
    if (!made)
        rfi_error_prefix(error, "%s", type->name);
    return made;
}

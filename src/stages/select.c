/* The stage `select`: keeps, orders and renames fields. */
#include "stages/select.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "batch/sample.h"
#include "graph/source.h"

enum { FIELDS };

static const option options[] = {
    [FIELDS] = {.name = "fields", .type = OPTION_ANY},
    {0},
};

typedef struct {
    size_t count;
    size_t from[]; /* for each field, its number in the source */
} field_choice;

static rf_status select_columns(void *context, rf_sample *in, size_t count, rf_sample *out)
{
    const field_choice *choice = context;

    for (size_t field = 0; field < choice->count; field++) {
        const column *from = &in->table->columns[choice->from[field]];

        RETURN_ON_ERROR(rfi_column_append(out->table, &out->table->columns[field], from, in->first, count, out->error));
    }
    return RF_OK;
}

/* A field that is taken twice, or gets a rule for padding, must keep its type. */
static bool is_passed(const field_choice *choice, const rf_source *select, size_t field)
{
    const rf_field *own = &select->info.fields[field];
    const rf_field *old = &select->inner->info.fields[choice->from[field]];

    if (own->padded && !(old->padded && rfi_paddings_agree(old, own)))
        return false;
    for (size_t other = 0; other < choice->count; other++)
        if (other != field && choice->from[other] == choice->from[field])
            return false;
    return true;
}

rf_source *rfi_select_fields(const stage_request *request, const char *name, const rf_field *fields, const size_t *from,
                             size_t count, rf_error *error)
{
    field_choice *choice = malloc(sizeof *choice + count * sizeof *choice->from);

    if (!choice) {
        rfi_error_no_memory(error);
        return NULL;
    }
    choice->count = count;
    for (size_t field = 0; field < count; field++)
        choice->from[field] = from ? from[field] : field;

    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields,
                                    .field_count = count,
                                    .context = choice,
                                    .transform_batch = select_columns,
                                    .destroy = free,
                                    .fingerprint = request->fingerprint,
                                    .name = name};
    rf_source *made = rf_source_transform(request->source, &spec, error);
    if (!made) {
        free(choice);
        return NULL;
    }
    for (size_t field = 0; field < count; field++)
        if (is_passed(choice, made, field))
            made->passed[field] = choice->from[field];
    return made;
}

/* The string that names the source's field: the entry itself, or the value in {"new": "old"}. Otherwise NULL. */
static const cJSON *old_name_in(const cJSON *entry)
{
    if (cJSON_IsObject(entry) && entry->child && !entry->child->next)
        entry = entry->child;
    return cJSON_IsString(entry) ? entry : NULL;
}

static bool is_list_of_entries(const cJSON *list)
{
    if (!cJSON_IsArray(list) || !list->child)
        return false;
    for (const cJSON *entry = list->child; entry; entry = entry->next)
        if (!old_name_in(entry))
            return false;
    return true;
}

static rf_status choose_fields(const rf_source *source, const cJSON *list, rf_field *fields, size_t *from,
                               rf_error *error)
{
    size_t count = 0;

    for (const cJSON *entry = list->child; entry; entry = entry->next, count++) {
        const cJSON *old = old_name_in(entry);
        const char *name = old == entry ? old->valuestring : old->string;

        RETURN_ON_ERROR(rfi_stage_find_field(source, old->valuestring, &from[count], error));
        for (size_t earlier = 0; earlier < count; earlier++)
            if (strcmp(fields[earlier].name, name) == 0)
                return rf_error_set(error, RF_ERR_ARGUMENT, "two fields would be named \"%s\"; rename one", name);
        fields[count] = rf_source_describe(source)->fields[from[count]];
        fields[count].name = name;
    }
    return RF_OK;
}

static rf_source *apply(const stage_request *request, rf_error *error)
{
    const cJSON *list = option_value(request->options, &options[FIELDS]);

    if (!is_list_of_entries(list)) {
        rfi_stage_refuse_option("fields", "a list of one or more names, such as [\"a\",{\"new\":\"old\"}]", list,
                                error);
        return NULL;
    }

    const size_t count = (size_t)cJSON_GetArraySize(list);
    rf_field *fields = calloc(count, sizeof *fields);
    size_t *from = calloc(count, sizeof *from);
    rf_source *made = NULL;

    if (!fields || !from)
        rfi_error_no_memory(error);
    else if (choose_fields(request->source, list, fields, from, error) == RF_OK)
        made = rfi_select_fields(request, "select", fields, from, count, error);
    free(from);
    free(fields);
    return made;
}

const stage_type rfi_select_stage = {.name = "select", .options = options, .apply = apply};

/*
 * Adds a folder's metadata to its samples. It is a transform, so the table's values take no room in a shuffle window,
 * and a saved state does not depend on them.
 */
#include <stdlib.h>
#include <string.h>

#include "batch/sample.h"
#include "folder.h"
#include "graph/source.h"

typedef struct {
    bool is_column; /* of the metadata, and not a field of the source */
    size_t from;
} field_origin;

typedef struct {
    metadata_table *metadata; /* the source's, which outlasts the transform */
    size_t place;             /* the source's field that names the file */
    size_t count;
    field_origin origins[];
} metadata_join;

static rf_status join_row(void *context, const rf_sample *in, rf_sample *out)
{
    const metadata_join *j = context;
    size_t size;
    const char *name = rf_sample_value(in, j->place, &size);
    const size_t row = rfi_metadata_row(j->metadata, name, size);
    const rf_sample cells = sample_view(&j->metadata->rows.table, row, 0);

    for (size_t field = 0; field < j->count; field++) {
        const field_origin *origin = &j->origins[field];

        if (origin->is_column && row == NO_ROW)
            RETURN_ON_ERROR(rf_sample_set_null(out, field));
        else
            RETURN_ON_ERROR(rf_sample_copy(out, field, origin->is_column ? &cells : in, origin->from));
    }
    return RF_OK;
}

static size_t own_field_named(const rf_source_info *info, const char *name)
{
    for (size_t field = 0; field < info->field_count; field++)
        if (strcmp(info->fields[field].name, name) == 0)
            return field;
    return SIZE_MAX;
}

/* The source has only those of its own fields whose names no column takes. */
static void add_field(metadata_join *j, const rf_source_info *info, const char *name, rf_field *fields)
{
    const size_t own = own_field_named(info, name);
    field_origin *origin = &j->origins[j->count];
    rf_field *field = &fields[j->count++];

    if (own != SIZE_MAX) {
        *origin = (field_origin){.from = own};
        *field = info->fields[own];
        return;
    }
    *origin = (field_origin){.is_column = true, .from = rfi_metadata_column(j->metadata, name)};
    *field = j->metadata->columns.fields[origin->from];
    field->nullable |= !j->metadata->has_all_files;
}

static void add_all_fields(metadata_join *j, const rf_source_info *info, rf_field *fields)
{
    const schema *columns = &j->metadata->columns;

    for (size_t field = 0; field < j->place; field++)
        add_field(j, info, info->fields[field].name, fields);
    for (const rf_field *c = columns->fields; c < columns->fields + columns->count; c++)
        if (strcmp(c->name, FILE_NAME_COLUMN) != 0 && own_field_named(info, c->name) == SIZE_MAX)
            add_field(j, info, c->name, fields);
}

static rf_source *publish(metadata_join *j, rf_source *source, const open_request *r, rf_field *fields, rf_error *error)
{
    folder_source *folder = source->lifecycle.context;
    const rf_source_info *info = rf_source_describe(source);

    j->metadata = &folder->metadata;
    j->place = info->field_count - 1;
    if (!r->fields)
        add_all_fields(j, info, fields);
    for (const cJSON *name = r->fields ? r->fields->child : NULL; name; name = name->next)
        add_field(j, info, name->valuestring, fields);
    if (folder->is_decoded)
        add_field(j, info, info->fields[j->place].name, fields);

    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields,
                                    .field_count = j->count,
                                    .context = j,
                                    .transform = join_row,
                                    .destroy = free,
                                    .name = "join metadata"};
    return rf_source_transform(source, &spec, error);
}

static rf_status set_warning(rf_source *source, const folder_source *folder, const open_request *r, rf_error *error)
{
    rf_error warning = {.status = RF_OK};

    rfi_left_out_describe(&r->left_out, folder->kind, &warning);
    rfi_error_suffix(&warning, "%s", folder->metadata.warning.message);
    if (!*warning.message)
        return RF_OK;
    source->warning = strndup(warning.message, strlen(warning.message) - strlen("; "));
    return source->warning ? RF_OK : rfi_error_no_memory(error);
}

static rf_source *wrap(rf_source *source, const open_request *r, rf_error *error)
{
    const folder_source *folder = source->lifecycle.context;

    if (set_warning(source, folder, r, error) != RF_OK)
        return NULL;
    if (!folder->metadata.files)
        return rf_source_retain(source);

    const size_t most = FOLDER_FIELDS + folder->metadata.columns.count;
    metadata_join *j = calloc(1, sizeof *j + most * sizeof *j->origins);
    rf_field *fields = calloc(most, sizeof *fields);
    rf_source *made = NULL;

    if (j && fields)
        made = publish(j, source, r, fields, error);
    else
        rfi_error_no_memory(error);
    if (!made)
        free(j);
    free(fields);
    return made;
}

const stage rfi_stage_metadata = {.wrap = wrap};

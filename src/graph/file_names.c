#include "graph/file_names.h"

#include <string.h>

#include "base/error.h"

static bool find_row(table *t, uint64_t id, rf_sample *row)
{
    for (size_t i = 0; i < t->rows; i++) {
        if (t->ids[i] == id) {
            *row = sample_view(t, i, 0);
            return true;
        }
    }
    return false;
}

/* As a folder's samples have. */
static void name_path_field(const rf_sample *row, rf_error *error)
{
    const schema *fields = row->table->schema;

    for (size_t i = 0; i < fields->count; i++) {
        if (fields->fields[i].dtype != RF_TEXT || strcmp(fields->fields[i].name, "path") != 0)
            continue;

        size_t size;
        const char *path = rf_sample_value(row, i, &size);
        if (size > 0 && size < sizeof error->message && !memmem(error->message, strlen(error->message), path, size))
            rfi_error_suffix(error, " (`path` is %.*s)", (int)size, path);
    }
}

/* The input of each earlier transform is still in the scratch table of the one before it. */
void rfi_reader_name_files(const rf_reader *reader, const reader_stage *failed, table *raw, uint64_t id,
                           rf_error *error)
{
    table *input = raw;
    rf_sample row;

    if (error->status != RF_ERR_SAMPLE)
        return;
    if (find_row(raw, id, &row))
        name_path_field(&row, error);
    for (const reader_stage *s = reader->stages + 1; s < failed; s++) {
        if (s->source->name_files && find_row(input, id, &row))
            s->source->name_files(s->state, &row, error);
        input = (table *)&s->output.table;
    }
}

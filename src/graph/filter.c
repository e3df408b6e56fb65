/* The samples that a callback keeps. A group is what is left of the input's chunk, whose rows are copied from there. */
#include "graph/filter.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/sized.h"
#include "graph/callback_stage.h"

typedef struct {
    const table *from;
    bytes picks;
} kept_rows;

static void free_group(void *group)
{
    kept_rows *kept = group;

    rfi_bytes_free(&kept->picks);
}

static rf_status gather(void *state, void *group, stage_input *input, const group_setting *setting, uint64_t *rows)
{
    const callback_stage *stage = state;
    kept_rows *kept = group;

    (void)setting;
    kept->picks.size = 0;
    do {
        rf_sample *row;
        bool keep = false;

        RETURN_ON_ERROR(rfi_stage_input_peek(input, &row));

        const rf_status status = stage->filter(stage->life.context, row, &keep);
        if (status != RF_OK || row->broken)
            return rfi_stage_input_reject(input, status);
        kept->from = row->table;
        if (keep && !rfi_bytes_append(&kept->picks, &(uint64_t){row->row}, sizeof(uint64_t)))
            return rfi_error_no_memory(row->error);
        *rows += keep;
        rfi_stage_input_pop(input);
    } while (rfi_stage_input_has_row(input));
    return RF_OK;
}

static rf_status write_rows(void *state, void *group, uint64_t first, size_t count, rf_sample *rows)
{
    const kept_rows *kept = group;

    (void)state;
    return rfi_stage_copy_rows(rows, kept->from, (const uint64_t *)kept->picks.data, first, count);
}

rf_source *rfi_source_filter(rf_source *source, const rf_filter_spec *spec, bool costly, rf_error *error)
{
    rf_filter_spec own;

    if (rfi_sized_read(&own, sizeof own, spec, "rf_filter_spec", error) != RF_OK)
        return NULL;
    if (!own.filter) {
        rf_error_set(error, RF_ERR_ARGUMENT, "rf_filter_spec: give `filter`");
        return NULL;
    }

    const shard_stage_spec stage = {.name = own.name ? own.name : "filter",
                                    .fingerprint = own.fingerprint,
                                    .costly = costly,
                                    .group_size = sizeof(kept_rows),
                                    .free_group = free_group,
                                    .gather = gather,
                                    .write = write_rows};
    return rfi_callback_stage(source, stage, (callback_stage){.life = LIFECYCLE_OF(own), .filter = own.filter}, error);
}

rf_source *rf_source_filter(rf_source *source, const rf_filter_spec *spec, rf_error *error)
{
    return rfi_source_filter(source, spec, true, error);
}

static rf_status keep_all(void *context, rf_sample *sample, bool *keep)
{
    (void)context;
    (void)sample;
    *keep = true;
    return RF_OK;
}

rf_source *rfi_source_materialize(rf_source *source, rf_error *error)
{
    const rf_filter_spec spec = {.size = sizeof spec, .filter = keep_all, .name = "read ahead"};
    rf_source *made = rfi_source_filter(source, &spec, false, error);

    for (size_t field = 0; made && field < made->info.field_count; field++)
        made->passed[field] = field;
    return made;
}

/* Any number of samples for each one. A group is a table of the results of a few. */
#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"
#include "batch/origins.h"
#include "graph/callback_stage.h"

enum { FIRST_CAPACITY = 16 };

/* A group takes no more samples once its results have this size. */
#define ENOUGH_BYTES (64 * KIB)

static void free_group(void *group)
{
    rfi_scratch_free(group);
}

/* Adds the results of one row. If it fails there are none, and the reason is the row's. */
static rf_status expand(const callback_stage *stage, rf_sample *in, table *results)
{
    const size_t before = results->rows;
    rf_sample out = *in;

    out.table = results;
    out.first = out.row = before;
    out.end = before + 1;
    out.read_only = false;
    out.emits = true;
    results->ids[before] = rf_sample_id(in);

    const rf_status status = stage->flat_map(stage->life.context, in, &out);
    in->broken = out.broken;
    if (status != RF_OK || out.broken)
        results->rows = before;
    rfi_table_commit(results, 0, out.end);
    for (size_t row = before; row < results->rows; row++)
        RETURN_ON_ERROR(origins_copy(results, row, in->table, in->row, in->error));
    return status;
}

static rf_status gather(void *state, void *group, stage_input *input, const group_setting *setting, uint64_t *rows)
{
    const callback_stage *stage = state;
    scratch *results = group;

    (void)setting;
    if (!results->table.columns && !rfi_scratch_init(results, stage->fields))
        return rfi_error_no_memory(rfi_stage_input_error(input));
    RETURN_ON_ERROR(
        scratch_begin(results, max_u64(results->table.capacity, FIRST_CAPACITY), rfi_stage_input_error(input)));
    do {
        rf_sample *row;

        RETURN_ON_ERROR(rfi_stage_input_peek(input, &row));

        const rf_status status = expand(stage, row, &results->table);
        if (status != RF_OK || row->broken)
            return rfi_stage_input_reject(input, status);
        *rows = results->table.rows;
        rfi_stage_input_pop(input);
    } while (rfi_stage_input_has_row(input) && rfi_table_bytes(&results->table) < ENOUGH_BYTES);
    return RF_OK;
}

static rf_status write_rows(void *state, void *group, uint64_t first, size_t count, rf_sample *rows)
{
    const scratch *results = group;

    (void)state;
    return rfi_stage_copy_rows(rows, &results->table, NULL, first, count);
}

rf_source *rf_source_flat_map(rf_source *source, const rf_flat_map_spec *spec, rf_error *error)
{
    rf_flat_map_spec own;

    if (rfi_sized_read(&own, sizeof own, spec, "rf_flat_map_spec", error) != RF_OK)
        return NULL;
    if (!own.flat_map) {
        rf_error_set(error, RF_ERR_ARGUMENT, "rf_flat_map_spec: give `flat_map`");
        return NULL;
    }

    const shard_stage_spec stage = {.name = own.name ? own.name : "flat_map",
                                    .fields = own.fields,
                                    .field_count = own.field_count,
                                    .fingerprint = own.fingerprint,
                                    .costly = true,
                                    .group_size = sizeof(scratch),
                                    .free_group = free_group,
                                    .gather = gather,
                                    .write = write_rows};
    const callback_stage callbacks = {.life = LIFECYCLE_OF(own), .flat_map = own.flat_map};
    return rfi_callback_stage(source, stage, callbacks, error);
}

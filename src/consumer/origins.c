/* The records behind the rows of a batch. Their addresses are copied at once, and each is looked up only on demand. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/sized.h"
#include "batch/origins.h"
#include "consumer/stream_feed.h"
#include "graph/combination.h"

ASSERT_ENDS_WITH(rf_record, number);

typedef struct {
    uint32_t node; /* a source that reads no other */
    record_address address;
} found_record;

/* Such as "<input 2>", which tells apart sources of one name that have no files. Empty for the only one. */
typedef struct {
    char text[24];
} input_label;

struct rf_origins {
    rf_source *source;
    outline outline;
    input_label *labels; /* for each node */
    bytes records;       /* of found_record */
    size_t rows;
    size_t starts[]; /* where each row's begin, and where the last one's end */
};

static size_t record_count(const rf_origins *o)
{
    return o->records.size / sizeof(found_record);
}

/* Follows the index of a map-style source down to the sources that hold its sample. */
static bool add_record(rf_origins *o, uint32_t node, record_address address) /* NOLINT(misc-no-recursion): by depth */
{
    const outline_node *nodes = o->outline.nodes;
    const uint32_t base = node + (uint32_t)source_own_nodes(nodes[node].source) - 1;
    const combination *c = nodes[base].source->base->combination;

    if (!c)
        return rfi_bytes_append(&o->records, &(found_record){base, address}, sizeof(found_record));

    const size_t only = c->follow ? c->follow(c, &address.record) : SIZE_MAX;
    for (uint32_t input = base + 1, i = 0; input < nodes[base].end && i <= only; input = nodes[input].end, i++)
        if ((only == SIZE_MAX || i == only) && !add_record(o, input, address))
            return false;
    return true;
}

static bool add_carried(rf_origins *o, const table *rows, size_t row)
{
    size_t count;
    const record_origin *origins = origins_of_row(rows, row, &count);

    for (size_t i = 0; i < count; i++)
        if (!add_record(o, origins[i].node, origins[i].address))
            return false;
    return true;
}

static rf_status add_row(rf_origins *o, const rf_loader *loader, const table *rows, size_t row, rf_error *error)
{
    record_address address = {.record = rows->ids[row]};

    if (source_has_origins(o->source))
        return add_carried(o, rows, row) ? RF_OK : rfi_error_no_memory(error);
    if (o->source->info.iterable && !rfi_trail_find(loader, row, rows->ids[row], &address))
        return rf_error_set(error, RF_ERR_ARGUMENT, "the loader has moved on, and no longer knows the batch's origins");
    return add_record(o, 0, address) ? RF_OK : rfi_error_no_memory(error);
}

static rf_status label_inputs(rf_origins *o, rf_error *error)
{
    const outline *all = &o->outline;
    uint32_t *counts = calloc(2 * all->name_count, sizeof *counts);

    o->labels = calloc(all->count, sizeof *o->labels);
    if (!counts || !o->labels) {
        free(counts);
        return rfi_error_no_memory(error);
    }

    uint32_t *labelled = counts + all->name_count;
    for (size_t i = 0; i < all->count; i++)
        if (all->nodes[i].end == i + 1)
            counts[all->nodes[i].name]++;
    for (size_t i = 0; i < all->count; i++) {
        const uint32_t name = all->nodes[i].name;

        if (all->nodes[i].end == i + 1 && counts[name] > 1)
            snprintf(o->labels[i].text, sizeof o->labels[i].text, "<input %u>", labelled[name]++);
    }
    free(counts);
    return RF_OK;
}

static rf_status fill_origins(rf_origins *o, const rf_loader *loader, const rf_batch *batch, rf_error *error)
{
    RETURN_ON_ERROR(rfi_outline_init(&o->outline, o->source, error));
    RETURN_ON_ERROR(label_inputs(o, error));
    for (size_t row = 0; row < o->rows; row++) {
        if (row < batch->real)
            RETURN_ON_ERROR(add_row(o, loader, &batch->table, row, error));
        o->starts[row + 1] = record_count(o);
    }
    return RF_OK;
}

static rf_status check_batch(const rf_loader *loader, const rf_batch *batch, rf_error *error)
{
    const rf_source *source = loader->context.source;

    if (source->info.iterable && source_is_opaque(source))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "an opaque stream does not tell where its samples come from; put that in the samples");
    if (!batch || batch != loader->latest.batch)
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "origins are known only for the latest batch, until steps are skipped or an epoch is set");
    return RF_OK;
}

rf_origins *rf_loader_origins(rf_loader *loader, const rf_batch *batch, rf_error *error)
{
    if (check_batch(loader, batch, error) != RF_OK)
        return NULL;

    rf_origins *o = calloc(1, sizeof *o + (batch->table.rows + 1) * sizeof *o->starts);
    if (!o) {
        rfi_error_no_memory(error);
        return NULL;
    }
    o->source = rf_source_retain(loader->context.source);
    o->rows = batch->table.rows;
    if (fill_origins(o, loader, batch, error) == RF_OK)
        return o;
    rf_origins_free(o);
    return NULL;
}

void rf_origins_free(rf_origins *origins)
{
    if (!origins)
        return;
    rfi_outline_free(&origins->outline);
    rfi_bytes_free(&origins->records);
    rf_source_close(origins->source);
    free(origins->labels);
    free(origins);
}

/* For a source made of the caller's callbacks. One without parts that divides itself may do so in any way. */
static uint64_t number_in(const rf_source *source, record_address address)
{
    uint64_t number = address.record;

    if (!source->info.iterable)
        return number;
    if (address.last_slice || (address.part && !source->info.part_lengths))
        return RF_UNKNOWN;
    for (uint32_t part = 0; part < address.part; part++)
        number += source->info.part_lengths[part];
    return number;
}

rf_status rf_origins_get(const rf_origins *origins, size_t row, size_t index, rf_record *record, rf_error *error)
{
    if (row >= origins->rows)
        return rf_error_set(error, RF_ERR_ARGUMENT, "there is no row %zu: the batch has %zu", row, origins->rows);
    if (index >= origins->starts[row + 1] - origins->starts[row])
        return RF_END;

    const found_record *found = (const found_record *)origins->records.data + origins->starts[row] + index;
    const outline_node *node = &origins->outline.nodes[found->node];
    const rf_source *source = node->source;
    rf_record own = {.source = origins->outline.names[node->name]};
    if (source->locate)
        RETURN_ON_ERROR(source->locate(source->lifecycle.context, found->address, &own.file, &own.number, error));
    else
        own.number = number_in(source, found->address);
    if (!own.file && origins->labels[found->node].text[0])
        own.file = origins->labels[found->node].text;
    return rfi_sized_write(record, &own, sizeof own, "rf_record", error);
}

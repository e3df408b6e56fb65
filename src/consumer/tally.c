/* Adds each delivered batch to the counts of its sources. */
#include "consumer/tally.h"

#include "base/error.h"
#include "base/number.h"
#include "base/sized.h"
#include "batch/origins.h"
#include "consumer/loader.h"
#include "graph/mix.h"

ASSERT_ENDS_WITH(rf_progress, passes);

/* The field that the outermost mix by tokens goes by, or NULL. */
static const char *field_mixed_by(const outline *o)
{
    for (size_t i = 0; i < o->count; i++) {
        const combination *mix = source_mix(o->nodes[i].source);
        const mix_params *params = mix ? mix->params : NULL;

        if (params && params->by_tokens)
            return ((const rf_field *)mix->fields.data)[params->field].name;
    }
    return NULL;
}

static size_t find_tokens(const outline *o)
{
    const schema *fields = &o->nodes->source->schema;
    const char *const names[] = {field_mixed_by(o), "tokens", "input_ids"};

    for (size_t n = 0; n < COUNT_OF(names); n++)
        for (size_t i = 0; names[n] && i < fields->count; i++)
            if (fields->fields[i].ndim && strcmp(fields->fields[i].name, names[n]) == 0)
                return i;
    return SIZE_MAX;
}

rf_status rfi_tally_open(tally *t, const outline *o, const rf_options *options, const state *saved, rf_error *error)
{
    const rf_source *source = o->nodes->source;
    const uint64_t rank = (uint64_t)options->rank, world_size = (uint64_t)options->world_size;

    *t = (tally){.outline = o, .tokens = find_tokens(o), .by_origins = source_has_origins(source)};
    t->looks = t->by_origins || t->tokens != SIZE_MAX;
    for (size_t i = 0; i < o->name_count; i++)
        if (!rfi_progress_add(&t->list, o->names[i]))
            return rfi_error_no_memory(error);
    if (!saved)
        return RF_OK;
    if (!rfi_progress_join(&t->list, &saved->progress))
        return rfi_error_no_memory(error);
    if (saved->world_size != world_size) {
        rfi_progress_scale(&t->list, 1, saved->world_size);
        rfi_progress_divide(&t->list, rank, world_size);
    }
    return RF_OK;
}

void rfi_tally_begin_pass(tally *t, uint64_t pass)
{
    t->list.pass = pass + 1;
    for (size_t i = 0; i < t->list.count; i++)
        t->list.sources[i].earlier_passes = t->list.sources[i].passes;
    if (!t->by_origins)
        t->list.sources->passes++;
}

/* Without their padding. */
static uint64_t tokens_in(const tally *t, const table *rows, size_t first, size_t end)
{
    if (t->tokens == SIZE_MAX)
        return 0;

    const column *c = &rows->columns[t->tokens];
    uint64_t total = 0;
    if (!c->shapes)
        return (end - first) * (uint64_t)c->type->shape[0];
    for (size_t row = first; row < end; row++)
        total += (uint64_t)column_shape(c, row)[0];
    return total;
}

static void count_row(tally *t, const table *rows, size_t row)
{
    size_t count;
    const record_origin *origins = origins_of_row(rows, row, &count);

    for (size_t i = 0; i < count; i++) {
        const record_origin *origin = &origins[i];
        source_progress *source = &t->list.sources[t->outline->nodes[origin->node].name];

        source->samples += !origin->repeats;
        source->passes = max_u64(source->passes, source->earlier_passes + origin->pass + 1);
        if (origin->is_piece)
            source->tokens += origin->tokens;
        else if (i == 0)
            source->tokens += tokens_in(t, rows, row, row + 1);
    }
}

void rfi_tally_rows(tally *t, const rf_batch *batch)
{
    if (t->by_origins) {
        for (size_t row = 0; row < batch->real; row++)
            count_row(t, &batch->table, row);
        return;
    }
    t->list.sources->samples += batch->real;
    t->list.sources->tokens += tokens_in(t, &batch->table, 0, batch->real);
}

rf_status rf_loader_progress(rf_loader *loader, size_t index, rf_progress *progress, rf_error *error)
{
    if (index >= loader->tally.list.count)
        return RF_END;

    const source_progress *source = &loader->tally.list.sources[index];
    const rf_progress own = {
        .source = source->name, .samples = source->samples, .tokens = source->tokens, .passes = source->passes};
    return rfi_sized_write(progress, &own, sizeof own, "rf_progress", error);
}

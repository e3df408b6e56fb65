#include "graph/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "batch/origins.h"
#include "graph/combination.h"
#include "graph/file_names.h"
#include "graph/hints.h"
#include "graph/outline.h"

/* The reader whose `worker_open` is running, and so the parent of any that is opened now. */
static _Thread_local rf_reader *parent;

static rf_status open_stage(reader_stage *s, const rf_worker *worker, rf_error *error)
{
    const lifecycle *life = &s->source->lifecycle;
    rf_error reason = {.status = RF_OK};

    s->state = life->context;
    if (!rfi_scratch_init(&s->output, &s->source->schema))
        return rfi_error_no_memory(error);

    const rf_status status = life->worker_open ? life->worker_open(life->context, worker, &s->state, &reason) : RF_OK;
    if (status == RF_OK)
        return RF_OK;
    rfi_scratch_free(&s->output);
    rfi_error_from_callback(&reason, status, "worker_open");
    return rfi_error_copy(error, &reason);
}

static bool open_stages(rf_reader *reader, const rf_worker *worker, rf_error *error)
{
    rf_reader *outer = parent;
    const size_t count = reader->source->transforms + 1;

    parent = reader;
    while (reader->opened < count && open_stage(&reader->stages[reader->opened], worker, error) == RF_OK)
        reader->opened++;
    parent = outer;
    return reader->opened == count;
}

/* Readers open in the outline's order: a base opens those of its inputs in turn, before any other. */
static void take_numbers(rf_reader *reader)
{
    const rf_source *source = reader->source;
    const size_t own = source_own_nodes(source);
    rf_reader *root = reader->root;

    if (parent && !(parent->outlined && rfi_source_input(parent->source->base, parent->inputs) == source))
        return;
    if (parent) {
        parent->inputs++;
        reader->stamps = parent->source->info.iterable && !source_has_origins(source);
    }
    reader->outlined = true;
    reader->node = root->nodes;
    root->nodes += (uint32_t)own;
    for (size_t i = 0; i <= source->transforms; i++) {
        const uint32_t node = reader->node + (uint32_t)min_u64(source->transforms - i, own - 1);

        reader->stages[i].meter = (stage_meter){.meter = &root->meter, .node = node};
    }
}

rf_reader *rfi_reader_open(rf_source *source, const rf_worker *worker, rf_error *error)
{
    rf_reader *reader = calloc(1, sizeof *reader + (source->transforms + 1) * sizeof(reader_stage));
    if (!reader) {
        rfi_error_no_memory(error);
        return NULL;
    }
    reader->source = rf_source_retain(source);
    reader->depth = worker->depth;
    for (const rf_source *s = source; s; s = s->inner)
        reader->stages[s->transforms].source = s;
    reader->root = parent ? parent->root : reader;
    for (size_t i = 0; i <= source->transforms; i++)
        reader->stages[i].coming = &reader->root->coming;
    if (parent)
        reader->lineage = hash_pair(parent->lineage, parent->children++);
    take_numbers(reader);
    if (!open_stages(reader, worker, error)) {
        rf_reader_close(reader);
        return NULL;
    }
    rfi_hints_open(reader, worker);
    return reader;
}

void *rfi_reader_base_state(void)
{
    return parent->stages[0].state;
}

void rfi_reader_number_next(uint64_t number)
{
    parent->children = number;
}

void rf_reader_close(rf_reader *reader)
{
    if (!reader)
        return;
    while (reader->opened) {
        reader_stage *s = &reader->stages[--reader->opened];
        if (s->source->lifecycle.worker_close)
            s->source->lifecycle.worker_close(s->state);
        rfi_scratch_free(&s->output);
        rfi_bytes_free(&s->draws);
    }
    rfi_hints_close(reader);
    rfi_bytes_free(&reader->ids);
    rfi_bytes_free(&reader->positions);
    rfi_bytes_free(&reader->coming);
    rf_source_close(reader->source);
    free(reader);
}

rf_status rfi_reader_stamp(const rf_reader *reader, record_address address, table *t, size_t row, rf_error *error)
{
    size_t before;

    origins_of_row(t, row, &before);
    return rfi_origins_add(t, row, &(record_origin){.address = address, .node = reader->node, .repeats = before > 0}, 1,
                           error);
}

rf_status rfi_reader_stamp_all(const rf_reader *reader, table *t, rf_error *error)
{
    for (size_t row = 0; reader->stamps && row < t->rows; row++)
        RETURN_ON_ERROR(rfi_reader_stamp(reader, (record_address){.record = t->ids[row]}, t, row, error));
    return RF_OK;
}

/* Commits the rows that a callback was given if it succeeded, and forgets them if not. */
static inline rf_status conclude(load *l, rf_sample *rows, rf_status returned, const char *callback)
{
    const bool good = returned == RF_OK && !rows->broken;

    rfi_table_commit(rows->table, good ? rows->end - rows->first : 0, rows->end);
    return good ? RF_OK : rfi_load_failure(l, rows, returned, callback);
}

/* One call of `transform_batch`, for `count` rows from `first` on. */
static rf_status run_batch(reader_stage *s, table *from, size_t first, size_t count, placing where, table *out, load *l)
{
    const rf_transform_spec *spec = &s->source->transform;
    rf_sample rows = load_rows(l, out, count, where, s->source->transforms);
    rf_sample in = rows;
    rf_status status = RF_OK;

    rows.saved_draws = &s->draws;
    in.saved_draws = &s[-1].draws;
    in.table = from;
    in.first = in.row = first;
    in.end = first + count;
    in.read_only = true;
    memcpy(out->ids + out->rows, from->ids + first, count * sizeof *out->ids);
    for (size_t i = 0; !spec->field_count && i < out->schema->count; i++)
        for (size_t row = 0; status == RF_OK && row < count; row++)
            status = rfi_column_copy(out, &out->columns[i], out->rows + row, &from->columns[i], first + row, l->error);
    for (size_t row = 0; table_has_origins(from) && status == RF_OK && row < count; row++)
        status = origins_copy(out, out->rows + row, from, first + row, l->error);
    meter_enter(&s->meter);
    if (status == RF_OK)
        status = spec->transform_batch(s->state, &in, count, &rows);
    meter_leave(&s->meter);
    rows.broken |= in.broken;
    return conclude(l, &rows, status, "transform_batch");
}

static rf_status run_transform(reader_stage *s, const rf_sample *in, uint64_t position, table *out, load *l)
{
    const rf_transform_spec *spec = &s->source->transform;
    const placing where = {.position = position};

    if (spec->transform_batch)
        return run_batch(s, in->table, in->row, 1, where, out, l);

    rf_sample sample = load_rows(l, out, 1, where, s->source->transforms);
    rf_status status = RF_OK;

    sample.coming = s->coming;
    out->ids[out->rows] = rf_sample_id(in);
    for (size_t i = 0; !spec->field_count && status == RF_OK && i < out->schema->count; i++)
        status = rfi_column_copy(out, &out->columns[i], out->rows, &in->table->columns[i], in->row, l->error);
    if (table_has_origins(in->table) && status == RF_OK)
        status = origins_copy(out, out->rows, in->table, in->row, l->error);
    meter_enter(&s->meter);
    if (status == RF_OK)
        status = spec->transform(s->state, in, &sample);
    meter_leave(&s->meter);
    return conclude(l, &sample, status, "transform");
}

rf_status rfi_reader_transform(rf_reader *reader, table *raw, size_t row, uint64_t position, table *out, load *l)
{
    const uint64_t id = raw->ids[row];
    rf_sample in = sample_view(raw, row, l->epoch);
    rf_status status = load_announce(l, DOING_SAMPLE, id);

    for (size_t i = 1; status == RF_OK && i < reader->opened; i++) {
        reader_stage *s = &reader->stages[i];
        table *to = out;
        if (i + 1 < reader->opened) {
            to = &s->output.table;
            status = scratch_begin(&s->output, 1, l->error);
        }
        if (status == RF_OK)
            status = run_transform(s, &in, position, to, l);
        if (status != RF_OK)
            rfi_reader_name_files(reader, s, raw, id, l->error);
        in = sample_view(to, 0, l->epoch);
    }
    return status == RF_OK ? RF_OK : rfi_load_add_context(l, DOING_SAMPLE, id);
}

/* Those that a transform has just added to `out` are the rows from `first` on. One row alone has none to blend with. */
static inline rf_status blend_rows(reader_stage *s, table *out, size_t first, load *l)
{
    if (!s->source->blend || out->rows - first < 2)
        return RF_OK;
    RETURN_ON_ERROR(load_announce(l, DOING_BATCH, out->ids[first]));

    rf_sample rows = {.table = out, .first = first, .end = out->rows, .row = first, .error = l->error};
    stage_meter whole = meter_beside(&s->meter);
    meter_enter(&whole);

    const rf_status status = s->source->blend(s->state, &rows);
    meter_leave(&whole);
    return status;
}

rf_status rfi_reader_end_batch(rf_reader *reader, table *out, size_t first, load *l)
{
    return blend_rows(&reader->stages[reader->opened - 1], out, first, l);
}

/* Runs one transform on all rows that are left of `raw`, and takes the positions of those it skips out of the list. */
static rf_status run_on_all(rf_reader *reader, reader_stage *s, table *raw, table *out, load *l)
{
    uint64_t *positions = (uint64_t *)reader->positions.data;
    table *from = s == reader->stages + 1 ? raw : &s[-1].output.table;
    const size_t before = out->rows;

    if (s->source->transform.transform_batch && from->rows > 1) {
        RETURN_ON_ERROR(load_announce(l, DOING_BATCH, from->ids[0]));

        const rf_status status = run_batch(s, from, 0, from->rows, (placing){.each = positions}, out, l);
        if (status != RF_ERR_SAMPLE)
            return status == RF_OK ? RF_OK : rfi_load_add_context(l, DOING_BATCH, from->ids[0]);
        /* One of them is bad, and trying them singly finds which. */
    }
    for (size_t row = 0; row < from->rows; row++) {
        const rf_sample in = sample_view(from, row, l->epoch);

        RETURN_ON_ERROR(load_announce(l, DOING_SAMPLE, from->ids[row]));
        if (run_transform(s, &in, positions[row], out, l) == RF_OK) {
            positions[out->rows - before - 1] = positions[row];
        } else {
            rfi_reader_name_files(reader, s, raw, from->ids[row], l->error);
            RETURN_ON_ERROR(rfi_load_add_context(l, DOING_SAMPLE, from->ids[row]));
        }
    }
    return blend_rows(s, out, before, l);
}

/* A transform at a time, for rows whose positions are in the reader's list. */
static rf_status run_batched_chain(rf_reader *reader, table *raw, table *out, load *l)
{
    reader_stage *last = &reader->stages[reader->opened - 1];
    table *from = raw;

    for (reader_stage *s = reader->stages + 1; s < last; from = &s++->output.table) {
        RETURN_ON_ERROR(scratch_begin(&s->output, max_u64(from->rows, 1), l->error));
        RETURN_ON_ERROR(run_on_all(reader, s, raw, &s->output.table, l));
    }
    return run_on_all(reader, last, raw, out, l);
}

static uint64_t *room_for_positions(rf_reader *reader, size_t count, rf_error *error)
{
    if (rfi_bytes_reserve(&reader->positions, (count + 1) * sizeof(uint64_t)))
        return (uint64_t *)reader->positions.data;
    rfi_error_no_memory(error);
    return NULL;
}

/* Otherwise each row goes through all transforms while it is in the cache. */
rf_status rfi_reader_transform_all(rf_reader *reader, table *raw, placing where, table *out, load *l)
{
    if (where.each && raw->rows > 1) {
        reader->root->coming.size = 0;
        reader_expect(reader, where.each, raw->rows);
    }
    if (!reader->source->batched) {
        const size_t first = out->rows;

        for (size_t row = 0; row < raw->rows; row++)
            RETURN_ON_ERROR(rfi_reader_transform(reader, raw, row, placing_at(where, row), out, l));
        return rfi_reader_end_batch(reader, out, first, l);
    }

    uint64_t *positions = room_for_positions(reader, raw->rows, l->error);
    if (!positions)
        return RF_ERR_MEMORY;
    for (size_t row = 0; row < raw->rows; row++)
        positions[row] = placing_at(where, row);
    return run_batched_chain(reader, raw, out, l);
}

/* One call of the base's `get` or `get_batch`. */
__attribute__((always_inline)) static inline rf_status get_rows(reader_stage *base, const uint64_t *indices,
                                                                size_t count, placing where, table *out, load *l)
{
    const rf_map_spec *spec = &base->source->map;
    rf_sample rows = load_rows(l, out, count, where, 0);

    rows.saved_draws = &base->draws;
    if (load_announce(l, count > 1 ? DOING_BATCH : DOING_SAMPLE, count ? indices[0] : RF_UNKNOWN) != RF_OK)
        return RF_ERR_WORKER;

    const bool single = count == 1 && spec->get && spec->field_count;
    if (single)
        out->ids[out->rows] = indices[0];
    else if (count)
        memcpy(out->ids + out->rows, indices, count * sizeof *indices);
    meter_enter(&base->meter);

    const rf_status status =
        single ? spec->get(base->state, indices[0], &rows) : spec->get_batch(base->state, indices, count, &rows);
    meter_leave(&base->meter);
    return conclude(l, &rows, status, single ? "get" : "get_batch");
}

void rfi_reader_fetch_base(rf_reader *reader, const uint64_t *indices, size_t count, table *raw, load *l)
{
    const size_t together = reader->source->base->map.get_batch ? 64 : 1;

    for (size_t done = 0; done < count; done += together)
        get_rows(reader->stages, indices + done, min_u64(together, count - done), (placing){0}, raw, l);
}

/* Fetches samples with one callback, and finishes them unless the chain is batched. Sets `*fetched` unless that
 * callback is what failed. */
static inline rf_status fetch_together(rf_reader *reader, const uint64_t *indices, size_t count, placing where,
                                       table *out, load *l, bool *fetched)
{
    reader_stage *base = reader->stages;
    const bool direct = reader->opened == 1 || reader->source->batched;
    rf_status status = direct ? RF_OK : scratch_begin(&base->output, count, l->error);

    if (status == RF_OK)
        status = get_rows(base, indices, count, where, direct ? out : &base->output.table, l);
    *fetched = status == RF_OK;
    if (*fetched && !direct && count > 1)
        rfi_reader_expect_files(reader, &base->output.table, 0, count);
    for (size_t i = 0; !direct && status == RF_OK && i < count; i++)
        status = rfi_reader_transform(reader, &base->output.table, i, placing_at(where, i), out, l);
    return status;
}

static rf_status check_indices(const rf_source *source, const uint64_t *indices, size_t count, rf_error *error)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        if (indices[i] >= source->info.length)
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "index %" PRIu64 " was asked for, but the source has %" PRIu64 " samples", indices[i],
                                source->info.length);
    return RF_OK;
}

static inline rf_status fetch(rf_reader *reader, const uint64_t *indices, size_t count, placing where, table *out,
                              load *l)
{
    const bool opaque = source_is_opaque(reader->source);
    const bool singly = l->singly && !rfi_combination_has_batched(reader->source->base->combination);
    bool fetched;

    if (opaque || (count > 1 && reader->source->base->map.get_batch && !singly)) {
        const rf_status status = fetch_together(reader, indices, count, where, out, l, &fetched);

        if (fetched)
            return status;
        if (opaque || (l->nested && !l->skip) || status != RF_ERR_SAMPLE)
            return rfi_load_add_context(l, count > 1 ? DOING_BATCH : DOING_SAMPLE, count ? indices[0] : RF_UNKNOWN);
        /* One of them is bad, and fetching them singly finds which. */
    }
    for (size_t i = 0; i < count; i++) {
        const placing own = {.position = placing_at(where, i)};
        const rf_status status = fetch_together(reader, &indices[i], 1, own, out, l, &fetched);

        RETURN_ON_ERROR(fetched ? status : rfi_load_add_context(l, DOING_SAMPLE, indices[i]));
    }
    return RF_OK;
}

static rf_status fetch_batched(rf_reader *reader, const uint64_t *indices, size_t count, placing where, table *out,
                               load *l)
{
    table *raw = &reader->stages->output.table;
    uint64_t *positions = room_for_positions(reader, count, l->error);

    if (!positions)
        return RF_ERR_MEMORY;
    RETURN_ON_ERROR(scratch_begin(&reader->stages->output, max_u64(count, 1), l->error));
    RETURN_ON_ERROR(fetch(reader, indices, count, where, raw, l));
    rfi_reader_expect_files(reader, raw, 0, raw->rows);
    for (size_t i = 0, row = 0; row < raw->rows; i++)
        if (indices[i] == raw->ids[row])
            positions[row++] = placing_at(where, i);
    return run_batched_chain(reader, raw, out, l);
}

rf_status rfi_reader_fetch(rf_reader *reader, const uint64_t *indices, size_t count, placing where, table *out, load *l)
{
    if (!source_is_opaque(reader->source))
        RETURN_ON_ERROR(check_indices(reader->source, indices, count, l->error));
    if (reader->source->batched)
        return fetch_batched(reader, indices, count, where, out, l);

    const size_t first = out->rows;
    RETURN_ON_ERROR(fetch(reader, indices, count, where, out, l));
    return rfi_reader_end_batch(reader, out, first, l);
}

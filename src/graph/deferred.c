/* A row is a run of entries. Each is a head, and for a sample then each field's null flag, shape and values. */
#include "graph/deferred.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "graph/hints.h"

typedef enum { ENTRY_RAW, ENTRY_FINISHED, ENTRY_INDEX } entry_kind;

typedef struct {
    uint32_t member, kind;
    uint64_t id; /* of the sample, which for a map-style member is its index */
} entry_head;

const rf_field rfi_deferred_field = {.name = "samples", .dtype = RF_BYTES};

static size_t shape_size(const field_type *type)
{
    return (size_t)type->ndim * sizeof(int64_t);
}

static size_t overhead_of(const schema *fields)
{
    size_t size = sizeof(entry_head);

    for (size_t i = 0; i < fields->count; i++)
        size += sizeof(bool) + shape_size(&fields->types[i]);
    return size;
}

size_t rfi_deferred_overhead(const member *m)
{
    return overhead_of(&m->source->schema);
}

static size_t value_size(const column *c, size_t row)
{
    return column_start(c, row + 1) - column_start(c, row);
}

/* Makes the selected row `size` bytes longer, and returns where those are, or NULL. */
static unsigned char *extend(rf_sample *rows, size_t size)
{
    const column *c = rows->table->columns;
    const size_t used = c->filled > rows->row ? value_size(c, rows->row) : 0;
    unsigned char *row = rf_sample_resize(rows, 0, used + size);

    return row ? row + used : NULL;
}

rf_status rfi_deferred_add_index(rf_sample *rows, size_t member_index, uint64_t index)
{
    const entry_head head = {(uint32_t)member_index, ENTRY_INDEX, index};
    unsigned char *to = extend(rows, sizeof head);

    if (!to)
        return RF_ERR_MEMORY;
    memcpy(to, &head, sizeof head);
    return RF_OK;
}

rf_status rfi_deferred_add_sample(rf_sample *rows, size_t member_index, const rf_sample *sample, bool finished)
{
    const entry_head head = {(uint32_t)member_index, finished ? ENTRY_FINISHED : ENTRY_RAW, rf_sample_id(sample)};
    const column *columns = sample->table->columns, *end = columns + sample->table->schema->count;
    const size_t row = sample->row;
    size_t size = overhead_of(sample->table->schema);

    for (const column *c = columns; c < end; c++)
        size += value_size(c, row);

    unsigned char *to = extend(rows, size);
    if (!to)
        return RF_ERR_MEMORY;
    to = mempcpy(to, &head, sizeof head);
    for (const column *c = columns; c < end; c++) {
        *to++ = c->nulls && c->nulls[row];
        to = mempcpy(to, column_shape(c, row), shape_size(c->type));
        to = mempcpy(to, c->data + column_start(c, row), value_size(c, row));
    }
    return RF_OK;
}

/* Adds the sample at `*from` to a table, and moves past it. */
static rf_status unpack(table *t, uint64_t id, const unsigned char **from, rf_error *error)
{
    const size_t row = t->rows;

    for (column *c = t->columns; c < t->columns + t->schema->count; c++) {
        const bool null = *(*from)++;
        int64_t shape[RF_MAX_DIMS];

        memcpy(shape, *from, shape_size(c->type));
        *from += shape_size(c->type);
        if (c->offsets && !rfi_column_reshape(t, c, row, shape, error))
            return RF_ERR_MEMORY;
        memcpy(c->data + column_start(c, row), *from, value_size(c, row));
        *from += value_size(c, row);
        c->filled = row + 1;
        if (c->nulls)
            c->nulls[row] = null;
    }
    t->ids[t->rows++] = id;
    return RF_OK;
}

/* Where a member's samples of one kind are unpacked. */
static scratch *table_for(rf_reader *reader, uint32_t kind)
{
    return kind == ENTRY_RAW ? &reader->stages->output : reader_results(reader);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the graph */
uint64_t rfi_deferred_foresee_files(const combiner *w, table *raw, size_t first, size_t count)
{
    const unsigned char *from = raw->columns->data + column_start(raw->columns, first);
    const unsigned char *end = raw->columns->data + column_start(raw->columns, first + count);
    uint64_t total = 0;

    while (from < end) {
        entry_head head;

        memcpy(&head, from, sizeof head);
        from += sizeof head;
        if (head.kind == ENTRY_INDEX)
            continue; /* it was foreseen when it was chosen */

        rf_reader *reader = w->readers[head.member];
        scratch *into = table_for(reader, head.kind);
        if (scratch_begin(into, 1, NULL) != RF_OK || unpack(&into->table, head.id, &from, NULL) != RF_OK)
            break;
        if (head.kind == ENTRY_RAW)
            total += rfi_reader_foresee_files(reader, &into->table, 0, 1);
    }
    return total;
}

/* Where an entry goes, in the order of the rows. */
typedef struct {
    uint32_t member, row;
} entry_place;

/* A member's entries among the rows that are being finished. They are all of one kind. */
typedef struct {
    uint32_t kind;
    size_t copied;
    bytes indices, positions;
} member_rows;

/* A worker's state. The two sources have one reader of each member between them. */
typedef struct {
    const combiner *combiner;
    bytes places;
    member_rows members[];
} finisher;

static size_t count_of(const member_rows *m)
{
    return m->positions.size / sizeof(uint64_t);
}

/* Hands the entries of one row to their members. */
static rf_status sort_row(finisher *f, const rf_sample *in, size_t row, const rf_sample *out)
{
    const column *c = in->table->columns;
    const unsigned char *from = c->data + column_start(c, in->first + row);
    const unsigned char *end = from + value_size(c, in->first + row);
    const uint64_t position = placing_at(out->placing, row);

    while (from < end) {
        entry_head head;

        memcpy(&head, from, sizeof head);
        from += sizeof head;

        member_rows *m = &f->members[head.member];
        scratch *into = table_for(f->combiner->readers[head.member], head.kind);
        if (!count_of(m))
            RETURN_ON_ERROR(scratch_begin(into, out->end - out->first, out->error));
        m->kind = head.kind;
        if (!rfi_bytes_append(&f->places, &(entry_place){head.member, (uint32_t)row}, sizeof(entry_place)) ||
            !rfi_bytes_append(&m->positions, &position, sizeof position) ||
            !rfi_bytes_append(&m->indices, &head.id, sizeof head.id))
            return rfi_error_no_memory(out->error);
        if (head.kind != ENTRY_INDEX)
            RETURN_ON_ERROR(unpack(&into->table, head.id, &from, out->error));
    }
    return RF_OK;
}

/* Leaves a member's finished samples in its reader's last output. */
static rf_status finish_member(const finisher *f, uint32_t index, const rf_sample *out)
{
    const member_rows *m = &f->members[index];
    rf_reader *reader = f->combiner->readers[index];
    scratch *unpacked = table_for(reader, m->kind), *results = reader_results(reader);
    load l = {.epoch = out->epoch,
              .key = hash_pair(out->key, f->combiner->of->members[index].key),
              .nested = true,
              .error = out->error};
    const placing where = {.each = (const uint64_t *)m->positions.data};

    if (m->kind == ENTRY_INDEX)
        return rfi_reader_fetch(reader, (const uint64_t *)m->indices.data, count_of(m), where, &results->table, &l);
    if (unpacked == results)
        return RF_OK;
    RETURN_ON_ERROR(scratch_begin(results, count_of(m), l.error));
    return rfi_reader_transform_all(reader, &unpacked->table, where, &results->table, &l);
}

static rf_status copy_entry(finisher *f, entry_place place, rf_sample *out)
{
    const combination *c = f->combiner->of;
    member_rows *m = &f->members[place.member];

    if (!m->copied)
        RETURN_ON_ERROR(finish_member(f, place.member, out));

    table *results = &reader_results(f->combiner->readers[place.member])->table;
    const rf_sample finished = sample_view(results, m->copied++, out->epoch);
    RETURN_ON_ERROR(rf_sample_select(out, place.row));
    RETURN_ON_ERROR(rfi_member_copy(&c->members[place.member], &finished, out));
    return rfi_combination_label(c, place.member, out);
}

static rf_status finish_rows(finisher *f, const rf_sample *in, size_t count, rf_sample *out)
{
    rf_status status = RF_OK;

    f->places.size = 0;
    for (size_t row = 0; status == RF_OK && row < count; row++)
        status = sort_row(f, in, row, out);

    const entry_place *places = (const entry_place *)f->places.data;
    const size_t entries = f->places.size / sizeof *places;
    for (size_t i = 0; status == RF_OK && i < entries; i++)
        status = copy_entry(f, places[i], out);
    for (size_t i = 0; i < entries; i++) {
        member_rows *m = &f->members[places[i].member];
        m->copied = m->indices.size = m->positions.size = 0;
    }
    return status;
}

static rf_status finish_one(void *state, const rf_sample *in, rf_sample *out)
{
    return finish_rows(state, in, 1, out);
}

static rf_status finish_many(void *state, rf_sample *in, size_t count, rf_sample *out)
{
    return finish_rows(state, in, count, out);
}

static rf_status open_finisher(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    const combiner *w = rfi_reader_base_state();
    finisher *f = calloc(1, sizeof *f + w->of->count * sizeof *f->members);

    (void)context;
    (void)worker;
    if (!f)
        return rfi_error_no_memory(error);
    f->combiner = w;
    *state = f;
    return RF_OK;
}

static void close_finisher(void *state)
{
    finisher *f = state;

    for (member_rows *m = f->members; m < f->members + f->combiner->of->count; m++) {
        rfi_bytes_free(&m->indices);
        rfi_bytes_free(&m->positions);
    }
    rfi_bytes_free(&f->places);
    free(f);
}

rf_source *rfi_deferred_finish(rf_source *first, combination *c, rf_error *error)
{
    rf_transform_spec spec = {.size = sizeof spec,
                              .fields = (const rf_field *)c->fields.data,
                              .field_count = combination_field_count(c),
                              .worker_open = open_finisher,
                              .worker_close = close_finisher,
                              .name = first->name};

    for (const member *m = c->members; m < c->members + c->count; m++)
        if (m->source->batched)
            spec.transform_batch = finish_many;
    if (!spec.transform_batch)
        spec.transform = finish_one;

    rf_source *second = rf_source_transform(first, &spec, error);
    rf_source_close(first);
    return second;
}

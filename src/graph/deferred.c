/* A row is a run of entries. Each is a head, and for a sample then each field's null flag, shape and values. */
#include "graph/deferred.h"

#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "graph/reader.h"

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

/* Makes the sample at `*from` the only row of a table, and moves past it. */
static rf_status unpack(scratch *into, uint64_t id, const unsigned char **from, rf_error *error)
{
    table *t = &into->table;

    RETURN_ON_ERROR(scratch_begin(into, 1, error));
    for (column *c = t->columns; c < t->columns + t->schema->count; c++) {
        const bool null = *(*from)++;
        int64_t shape[RF_MAX_DIMS];

        memcpy(shape, *from, shape_size(c->type));
        *from += shape_size(c->type);
        if (c->offsets && !rfi_column_reshape(t, c, 0, shape, error))
            return RF_ERR_MEMORY;
        memcpy(c->data, *from, value_size(c, 0));
        *from += value_size(c, 0);
        c->filled = 1;
        if (c->nulls)
            c->nulls[0] = null;
    }
    t->ids[0] = id;
    t->rows = 1;
    return RF_OK;
}

/* Leaves the member's finished sample as the only row of its reader's last output. */
static rf_status finish_entry(rf_reader *reader, const entry_head *head, const unsigned char **from,
                              const rf_sample *out)
{
    scratch *raw = &reader->stages[0].output, *last = &reader->stages[reader->opened - 1].output;
    load l = {.epoch = out->epoch, .key = hash_pair(out->key, head->member), .nested = true, .error = out->error};
    const uint64_t position = sample_position(out);

    if (head->kind == ENTRY_INDEX) {
        RETURN_ON_ERROR(scratch_begin(last, 1, l.error));
        return rfi_reader_fetch(reader, &head->id, 1, (placing){position, 0}, &last->table, &l);
    }
    if (head->kind == ENTRY_FINISHED || raw == last)
        return unpack(last, head->id, from, l.error);
    RETURN_ON_ERROR(unpack(raw, head->id, from, l.error));
    RETURN_ON_ERROR(scratch_begin(last, 1, l.error));
    return rfi_reader_transform(reader, &raw->table, 0, position, &last->table, &l);
}

static rf_status finish(void *state, const rf_sample *in, rf_sample *out)
{
    const combiner *w = state;
    size_t size;
    const unsigned char *from = rf_sample_value(in, 0, &size), *end = from + size;

    while (from < end) {
        entry_head head;

        memcpy(&head, from, sizeof head);
        from += sizeof head;

        rf_reader *reader = w->readers[head.member];
        RETURN_ON_ERROR(finish_entry(reader, &head, &from, out));

        const rf_sample finished = sample_view(&reader->stages[reader->opened - 1].output.table, 0, out->epoch);
        RETURN_ON_ERROR(rfi_member_copy(&w->of->members[head.member], &finished, out));
        RETURN_ON_ERROR(rfi_combination_label(w->of, head.member, out));
    }
    return RF_OK;
}

/* The two sources have one reader of each member between them. */
static rf_status borrow_combiner(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    (void)context;
    (void)worker;
    (void)error;
    *state = rfi_reader_base_state();
    return RF_OK;
}

rf_source *rfi_deferred_finish(rf_source *first, combination *c, rf_error *error)
{
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = (const rf_field *)c->fields.data,
                                    .field_count = combination_field_count(c),
                                    .transform = finish,
                                    .worker_open = borrow_combiner};
    rf_source *second = rf_source_transform(first, &spec, error);

    rf_source_close(first);
    return second;
}

/* Copying documents into a pool, and out of it as rows. */
#include "stages/documents/pool.h"

#include <string.h>

#include "base/element.h"
#include "base/error.h"
#include "batch/origins.h"
#include "batch/sample.h"
#include "stages/documents/ids.h"

/*
 * A record has a head, and then for each kept field: its size in bytes or ABSENT, its shape, and its bytes, padded
 * to 8. Pools close by the size of their records without the heads, so saved states depend on this.
 */
typedef struct {
    uint64_t begin; /* the record's first token, within its document */
    size_t count;
    record_origin origins[];
} record_head;

#define ABSENT (-1)

/* Loops of a constant length become vector code at -O2. */
enum { BLOCK = 8 };

typedef struct {
    int64_t size;
    const int64_t *shape;
    const unsigned char *data;
} value;

void rfi_document_pool_clear(document_pool *p)
{
    p->records.size = p->slices.size = p->origin_bytes = 0;
    p->tokens = 0;
}

void rfi_document_pool_free(document_pool *p)
{
    rfi_bytes_free(&p->records);
    rfi_bytes_free(&p->slices);
    rfi_bytes_free(&p->spare);
}

/* Lengthens `b`, and returns what it gained. NULL if memory runs out. */
static void *extend(bytes *b, size_t size)
{
    if (b->size + size > b->capacity && !rfi_bytes_reserve(b, b->size + size))
        return NULL;
    b->size += size;
    return b->data + b->size - size;
}

static bool add_head(document_pool *p, const rf_sample *document, uint64_t begin)
{
    size_t count;
    const record_origin *origins = origins_of_row(document->table, document->row, &count);
    const size_t size = sizeof(record_head) + count * sizeof *origins;
    record_head *head = extend(&p->records, size);

    if (!head)
        return false;
    head->begin = begin;
    head->count = count;
    for (size_t i = 0; i < count; i++)
        head->origins[i] = origins[i];
    p->origin_bytes += size;
    return true;
}

static bool add_absent(bytes *records, size_t ndim)
{
    int64_t *numbers = extend(records, (1 + ndim) * sizeof *numbers);

    if (!numbers)
        return false;
    numbers[0] = ABSENT;
    return true;
}

static bool add_value(bytes *records, const kept_field *kept, const rf_sample *document, uint64_t begin,
                      uint64_t length)
{
    const column *c = &document->table->columns[kept->index];
    const size_t row = document->row, ndim = (size_t)kept->type->ndim;

    if (c->nulls && c->nulls[row])
        return add_absent(records, ndim);

    size_t start = column_start(c, row), size = column_start(c, row + 1) - start;
    if (kept->per_token) {
        start += begin * kept->width;
        size = length * kept->width;
    }

    int64_t *numbers = extend(records, (1 + ndim) * sizeof *numbers + align_up(size, sizeof *numbers));
    if (!numbers)
        return false;
    numbers[0] = (int64_t)size;
    for (size_t d = 0; d < ndim; d++)
        numbers[1 + d] = column_shape(c, row)[d];
    if (kept->per_token)
        numbers[1] = (int64_t)length;
    if (size)
        memcpy(numbers + 1 + ndim, c->data + start, size);
    return true;
}

bool rfi_document_pool_add(document_pool *p, const grouping *g, const rf_sample *document, uint64_t length,
                           uint64_t *used)
{
    const uint64_t most = g->cut == CUT_ANYWHERE ? g->pool_tokens - p->tokens : g->limit;
    const uint64_t piece = min_u64(length - *used, most);

    if (piece == 0 && g->packs)
        return true;

    slice *s = extend(&p->slices, sizeof *s);
    if (!s)
        return false;
    *s = (slice){.record = p->records.size, .length = piece};
    if (!add_head(p, document, *used))
        return false;
    for (size_t i = 0; i < g->kept_count; i++)
        if (!add_value(&p->records, &g->kept[i], document, *used, piece))
            return false;
    p->tokens += max_u64(piece, 1);
    *used += piece;
    return true;
}

static const record_head *head_of(const document_pool *p, const slice *s)
{
    return (const record_head *)(p->records.data + s->record);
}

static const unsigned char *after_head(const record_head *head)
{
    return (const unsigned char *)(head->origins + head->count);
}

static value take_value(const unsigned char **record, const kept_field *kept)
{
    const int64_t *numbers = (const int64_t *)*record;
    const value v = {numbers[0], numbers + 1, (const unsigned char *)(numbers + 1 + kept->type->ndim)};

    *record = v.data + (v.size == ABSENT ? 0 : align_up((uint64_t)v.size, sizeof(int64_t)));
    return v;
}

/* What a slice has of a kept field that has a value for each token. */
static const unsigned char *values_of(const document_pool *p, const grouping *g, const slice *s, const kept_field *kept)
{
    const unsigned char *record = after_head(head_of(p, s));

    for (const kept_field *earlier = g->kept; earlier < kept; earlier++)
        take_value(&record, earlier);
    return take_value(&record, kept).data + s->begin * kept->width;
}

static bool begins_with_its_token(const document_pool *p, const grouping *g, const slice *s, const kept_field *labels)
{
    const kept_field *tokens = g->kept;

    while (tokens->index != g->tokens)
        tokens++;
    return load_id(labels->type->field->dtype, values_of(p, g, s, labels), 0) ==
           load_id(tokens->type->field->dtype, values_of(p, g, s, tokens), 0);
}

static void write_field(const document_pool *p, const grouping *g, const slice *slices, size_t count,
                        const kept_field *kept, unsigned char *to)
{
    const unsigned char *end = to + g->limit * kept->width;

    for (const slice *s = slices; s < slices + count; s++) {
        memcpy(to, values_of(p, g, s, kept), s->length * kept->width);
        if (kept->masks_first && begins_with_its_token(p, g, s, kept))
            memcpy(to, kept->padding, kept->width);
        to += s->length * kept->width;
    }
    rfi_element_fill(to, (size_t)(end - to), kept->padding, kept->type->element);
}

/* Marks `length` tokens. It may run on into the rest of the `room`, which is written later. */
static void mark_segment(int32_t *restrict segments, int32_t *restrict positions, int32_t number, size_t length,
                         size_t room)
{
    const size_t in_blocks = min_u64(align_up(length, BLOCK), room / BLOCK * BLOCK);
    int32_t counts[BLOCK];
    size_t at = 0;

    for (int32_t i = 0; i < BLOCK; i++)
        counts[i] = i;
    for (; at < in_blocks; at += BLOCK) {
        for (size_t i = 0; i < BLOCK; i++) {
            segments[at + i] = number;
            positions[at + i] = counts[i];
            counts[i] += BLOCK;
        }
    }
    for (; at < length; at++) {
        segments[at] = number;
        positions[at] = (int32_t)at;
    }
}

static void write_packed(const document_pool *p, const grouping *g, const slice *slices, size_t count, rf_sample *row)
{
    int32_t *segments = rf_sample_data(row, g->kept_count), *positions = rf_sample_data(row, g->kept_count + 1);
    size_t at = 0;

    for (size_t i = 0; i < g->kept_count; i++)
        write_field(p, g, slices, count, &g->kept[i], rf_sample_data(row, i));
    for (size_t i = 0; i < count; i++) {
        mark_segment(segments + at, positions + at, (int32_t)i + 1, slices[i].length, g->limit - at);
        at += slices[i].length;
    }
    memset(segments + at, 0, (g->limit - at) * sizeof *segments);
    memset(positions + at, 0, (g->limit - at) * sizeof *positions);
}

static rf_status write_document(const document_pool *p, const grouping *g, const slice *s, rf_sample *row)
{
    const unsigned char *record = after_head(head_of(p, s));

    for (size_t i = 0; i < g->kept_count; i++) {
        const value v = take_value(&record, &g->kept[i]);

        if (v.size == ABSENT) {
            RETURN_ON_ERROR(rf_sample_set_null(row, i));
            continue;
        }

        void *to = rf_sample_reshape(row, i, v.shape);
        if (!to)
            return RF_ERR_MEMORY;
        memcpy(to, v.data, (size_t)v.size);
    }
    return RF_OK;
}

static rf_status write_origins(const document_pool *p, const grouping *g, const slice *slices, size_t count,
                               rf_sample *row)
{
    const bool has_ids = dtype_is_integer(g->input.fields[g->tokens].dtype) && !g->number_scale;
    const bool counts_tokens = g->packs || g->cut != CUT_NEVER || has_ids;

    for (const slice *s = slices; s < slices + count; s++) {
        const record_head *head = head_of(p, s);

        if (counts_tokens)
            RETURN_ON_ERROR(rfi_sample_add_piece(row, head->origins, head->count, head->begin + s->begin, s->length));
        else
            RETURN_ON_ERROR(rfi_sample_add_origins(row, head->origins, head->count));
    }
    return RF_OK;
}

rf_status rfi_document_pool_write(const document_pool *p, const grouping *g, uint64_t *next, size_t *count,
                                  rf_sample *rows)
{
    const slice *slices = (const slice *)p->slices.data;
    const size_t room = *count;

    for (*count = 0; *count < room && *next < pool_count(p); ++*count) {
        const size_t taken = g->packs ? pool_group_size(p, *next) : 1;

        RETURN_ON_ERROR(rf_sample_select(rows, *count));
        if (g->packs)
            write_packed(p, g, slices + *next, taken, rows);
        else
            RETURN_ON_ERROR(write_document(p, g, slices + *next, rows));
        RETURN_ON_ERROR(write_origins(p, g, slices + *next, taken, rows));
        *next += taken;
    }
    return RF_OK;
}

/* A pool of documents: keeping them, planning them into rows or batches, and writing those. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "stages/documents/documents.h"

/* A record has, for each kept field: its size in bytes or ABSENT, its shape, and its bytes, padded to 8. */
#define ABSENT (-1)

typedef struct {
    int64_t size;
    const int64_t *shape;
    const unsigned char *data;
} value;

static size_t dimensions(const rf_field *field)
{
    return field->dtype == RF_BYTES || field->dtype == RF_TEXT ? 1 : (size_t)field->ndim;
}

static bool add_value(bytes *records, const kept_field *kept, const rf_sample *document, uint64_t begin,
                      uint64_t length)
{
    static const int64_t zeros[RF_MAX_DIMS];
    const size_t width = rf_dtype_size(kept->field->dtype);
    const bool null = rf_sample_is_null(document, kept->index);
    size_t size;
    const unsigned char *data = rf_sample_value(document, kept->index, &size);

    size = kept->per_token ? length * width : null ? 0 : size;

    const int64_t recorded = null ? ABSENT : (int64_t)size;
    return rfi_bytes_append(records, &recorded, sizeof recorded) &&
           rfi_bytes_append(records, null ? zeros : rf_sample_shape(document, kept->index),
                            dimensions(kept->field) * sizeof(int64_t)) &&
           rfi_bytes_append(records, data + (kept->per_token ? begin * width : 0), size) &&
           rfi_bytes_append(records, zeros, -size % sizeof(int64_t));
}

static value take_value(const unsigned char **record, const rf_field *field)
{
    const int64_t *numbers = (const int64_t *)*record;
    const value v = {numbers[0], numbers + 1, (const unsigned char *)(numbers + 1 + dimensions(field))};

    *record = v.data + (v.size == ABSENT ? 0 : align_up((uint64_t)v.size, sizeof(int64_t)));
    return v;
}

bool rfi_document_pool_add(document_pool *p, const regrouping *g, const rf_sample *document, uint64_t begin,
                           uint64_t length)
{
    const slice s = {.record = p->records.size, .length = length};

    for (size_t i = 0; i < g->kept_count; i++)
        if (!add_value(&p->records, &g->kept[i], document, begin, length))
            return false;
    p->tokens += max_u64(length, 1);
    return rfi_bytes_append(&p->slices, &s, sizeof s);
}

static int compare(const void *first, const void *second)
{
    const slice *a = first, *b = second;

    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Numbers in order, or with a key, different numbers in a shuffled order. */
static uint64_t order_of(uint64_t key, uint64_t number)
{
    return key ? hash_pair(key, number) : number;
}

/* Lays the slices end to end, and cuts them where a row ends. */
static bool fill_rows(document_pool *p, uint64_t row_length)
{
    const slice *whole = (const slice *)p->slices.data;
    bytes cut = {0};
    uint64_t at = 0;

    for (size_t i = 0; i < pool_count(p); i++) {
        for (slice s = whole[i]; s.begin < whole[i].length; s.begin += s.length, at += s.length) {
            s.length = min_u64(whole[i].length - s.begin, row_length - at % row_length);
            s.group = at / row_length;
            if (!rfi_bytes_append(&cut, &s, sizeof s)) {
                rfi_bytes_free(&cut);
                return false;
            }
        }
    }
    rfi_bytes_free(&p->slices);
    p->slices = cut;
    return true;
}

/* Gives each slice, longest first, the first row with room. A tree holds the most room below each of its nodes. */
static bool fit_rows(slice *slices, size_t count, uint64_t row_length)
{
    const size_t leaves = UINT64_C(1) << bit_width(count);
    uint32_t *room = calloc(2 * leaves, sizeof *room);

    if (!room)
        return false;
    for (size_t node = 0; node < 2 * leaves; node++)
        room[node] = (uint32_t)row_length;
    for (size_t i = count; i-- > 0;) {
        size_t node = 1;

        while (node < leaves)
            node = 2 * node + (room[2 * node] < slices[i].length);
        slices[i].group = node - leaves;
        room[node] -= (uint32_t)slices[i].length;
        for (node /= 2; node > 0; node /= 2)
            room[node] = (uint32_t)max_u64(room[2 * node], room[2 * node + 1]);
    }
    free(room);
    return true;
}

/* The slices rise in length, so each is the longest of its batch so far. */
static void fill_batches(slice *slices, size_t count, uint64_t budget, size_t most_rows)
{
    for (size_t i = 0, batch = 0, rows = 0; i < count; i++, rows++) {
        if (rows == most_rows || (rows + 1) * slices[i].length > budget) {
            batch++;
            rows = 0;
        }
        slices[i].group = batch;
    }
}

bool rfi_document_pool_plan(document_pool *p, const regrouping *g, size_t most_rows, uint64_t key)
{
    slice *slices = (slice *)p->slices.data;
    const size_t count = pool_count(p);

    if (count == 0)
        return true;
    for (size_t i = 0; i < count; i++) {
        slices[i].group = g->cut == CUT_ANYWHERE ? 0 : slices[i].length;
        slices[i].rank = order_of(key, i);
    }
    qsort(slices, count, sizeof *slices, compare);
    if (g->cut == CUT_ANYWHERE)
        return fill_rows(p, g->limit);
    if (!g->packs)
        fill_batches(slices, count, g->limit, most_rows);
    else if (!fit_rows(slices, count, g->limit))
        return false;
    for (size_t i = 0; i < count; i++)
        slices[i].group = order_of(key, count + slices[i].group);
    qsort(slices, count, sizeof *slices, compare);
    return true;
}

/* The selected row. After the kept fields come `segments` and `positions`. */
static void write_packed(const document_pool *p, const regrouping *g, const slice *slices, size_t count, rf_sample *row)
{
    int32_t *segments = rf_sample_data(row, g->kept_count), *positions = rf_sample_data(row, g->kept_count + 1);
    size_t at = 0;

    for (size_t s = 0; s < count; s++) {
        const unsigned char *record = p->records.data + slices[s].record;
        const size_t length = slices[s].length;

        for (size_t i = 0; i < g->kept_count; i++) {
            const size_t width = rf_dtype_size(g->kept[i].field->dtype);
            memcpy((unsigned char *)rf_sample_data(row, i) + at * width,
                   take_value(&record, g->kept[i].field).data + slices[s].begin * width, length * width);
        }
        for (size_t i = 0; i < length; i++, at++) {
            segments[at] = (int32_t)s + 1;
            positions[at] = (int32_t)i;
        }
    }
    for (size_t i = 0; i < g->kept_count + 2; i++) {
        const size_t width = i < g->kept_count ? rf_dtype_size(g->kept[i].field->dtype) : sizeof(int32_t);
        memset((unsigned char *)rf_sample_data(row, i) + at * width, 0, (g->limit - at) * width);
    }
}

static rf_status write_document(const document_pool *p, const regrouping *g, const slice *s, rf_sample *row)
{
    const unsigned char *record = p->records.data + s->record;
    rf_status status = RF_OK;

    for (size_t i = 0; status == RF_OK && i < g->kept_count; i++) {
        const value v = take_value(&record, g->kept[i].field);
        void *to;

        if (v.size == ABSENT)
            status = rf_sample_set_null(row, i);
        else if ((to = rf_sample_reshape(row, i, g->kept[i].per_token ? &(int64_t){(int64_t)s->length} : v.shape)))
            memcpy(to, v.data, (size_t)v.size);
        else
            status = RF_ERR_MEMORY;
    }
    return status;
}

static size_t group_size(const document_pool *p, size_t first)
{
    const slice *slices = (const slice *)p->slices.data;
    size_t end = first;

    while (end < pool_count(p) && slices[end].group == slices[first].group)
        end++;
    return end - first;
}

rf_status rfi_document_pool_write(const document_pool *p, const regrouping *g, uint64_t *next, size_t *count,
                                  rf_sample *rows)
{
    const slice *slices = (const slice *)p->slices.data;
    const size_t room = g->packs ? *count : min_u64(*count, group_size(p, *next));
    rf_status status = RF_OK;

    for (*count = 0; status == RF_OK && *count < room && *next < pool_count(p); ++*count) {
        const size_t taken = g->packs ? group_size(p, *next) : 1;

        if ((status = rf_sample_select(rows, *count)) != RF_OK)
            break;
        if (g->packs)
            write_packed(p, g, slices + *next, taken, rows);
        else
            status = write_document(p, g, slices + *next, rows);
        *next += taken;
    }
    return status;
}

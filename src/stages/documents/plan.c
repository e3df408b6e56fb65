/* Planning a pool: which slices make each row or batch, and in what order. Saved states depend on every choice here. */
#include <stdlib.h>

#include "base/hash.h"
#include "stages/documents/pool.h"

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
static void fill_batches(slice *slices, size_t count, const grouping *g, size_t most_rows)
{
    const uint64_t multiple = grouping_multiple(g);

    for (size_t i = 0, batch = 0, rows = 0; i < count; i++, rows++) {
        const uint64_t padded = divide_up(slices[i].length, multiple) * multiple;

        if (rows == most_rows || (rows + 1) * padded > g->limit) {
            batch++;
            rows = 0;
        }
        slices[i].group = batch;
    }
}

bool rfi_document_pool_plan(document_pool *p, const grouping *g, size_t most_rows, uint64_t key)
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
        fill_batches(slices, count, g, most_rows);
    else if (!fit_rows(slices, count, g->limit))
        return false;
    for (size_t i = 0; i < count; i++)
        slices[i].group = order_of(key, count + slices[i].group);
    qsort(slices, count, sizeof *slices, compare);
    return true;
}

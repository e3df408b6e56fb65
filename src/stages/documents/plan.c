/* Planning a pool: which slices make each row or batch, and in what order. Saved states depend on every choice here. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "stages/documents/pool.h"

enum { DIGIT_BITS = 8, FEW_SLICES = 16 };

static bool precedes(const slice *a, const slice *b)
{
    return a->group != b->group ? a->group < b->group : a->rank < b->rank;
}

static void sort_few(slice *slices, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const slice moved = slices[i];
        size_t at = i;

        for (; at > 0 && precedes(&moved, &slices[at - 1]); at--)
            slices[at] = slices[at - 1];
        slices[at] = moved;
    }
}

static size_t digit_of(const slice *s, bool of_group, unsigned shift)
{
    return (of_group ? s->group : s->rank) >> shift & ((1U << DIGIT_BITS) - 1);
}

/* A radix sort by group and rank, from the first digit that differs. With short documents qsort() took a tenth. */
// NOLINTNEXTLINE(misc-no-recursion): once for each digit
static void sort(slice *slices, slice *spare, size_t count)
{
    uint64_t groups = 0, ranks = 0; /* the bits that differ. No two ranks are equal */

    if (count <= FEW_SLICES) {
        sort_few(slices, count);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        groups |= slices[i].group ^ slices->group;
        ranks |= slices[i].rank ^ slices->rank;
    }

    const unsigned shift = (unsigned)max_u64(bit_width(groups ? groups : ranks), DIGIT_BITS) - DIGIT_BITS;
    size_t ends[(1U << DIGIT_BITS) + 1] = {0};
    for (size_t i = 0; i < count; i++)
        ends[digit_of(&slices[i], groups, shift) + 1]++;
    for (size_t digit = 1; digit < COUNT_OF(ends); digit++)
        ends[digit] += ends[digit - 1];
    for (size_t i = 0; i < count; i++)
        spare[ends[digit_of(&slices[i], groups, shift)]++] = slices[i];
    memcpy(slices, spare, count * sizeof *slices);
    for (size_t digit = 0, begin = 0; begin < count; begin = ends[digit++])
        if (ends[digit] - begin > 1)
            sort(slices + begin, spare, ends[digit] - begin);
}

/* Numbers in order, or with a key, different numbers in a shuffled order. */
static uint64_t order_of(uint64_t key, uint64_t number)
{
    return key ? hash_pair(key, number) : number;
}

/* Lays the slices end to end, and cuts them where a row ends. */
static void fill_rows(document_pool *p, uint64_t row_length)
{
    const bytes whole = p->slices;
    const slice *from = (const slice *)whole.data;
    slice *to = (slice *)p->spare.data;
    uint64_t row = 0, room = row_length;
    size_t count = 0;

    for (size_t i = 0; i < pool_count(p); i++) {
        for (uint64_t begin = 0; begin < from[i].length;) {
            const uint64_t length = min_u64(from[i].length - begin, room);

            to[count++] = (slice){.record = from[i].record, .begin = begin, .length = length, .group = row};
            begin += length;
            room -= length;
            if (room == 0) {
                row++;
                room = row_length;
            }
        }
    }
    p->slices = p->spare;
    p->slices.size = count * sizeof *to;
    p->spare = whole;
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

    /* A cut adds at most one slice for each row. */
    if (!rfi_bytes_reserve(&p->spare, (count + p->tokens / g->limit) * sizeof *slices))
        return false;

    slice *spare = (slice *)p->spare.data;
    if (g->cut != CUT_ANYWHERE || key) {
        for (size_t i = 0; i < count; i++) {
            slices[i].group = g->cut == CUT_ANYWHERE ? 0 : slices[i].length;
            slices[i].rank = order_of(key, i);
        }
        sort(slices, spare, count);
    }
    if (g->cut == CUT_ANYWHERE) {
        fill_rows(p, g->limit);
        return true;
    }
    if (!g->packs)
        fill_batches(slices, count, g, most_rows);
    else if (!fit_rows(slices, count, g->limit))
        return false;
    for (size_t i = 0; i < count; i++)
        slices[i].group = order_of(key, count + slices[i].group);
    sort(slices, spare, count);
    return true;
}

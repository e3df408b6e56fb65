/* Finding the pages that hold some rows, and asking the kernel for them. */
#include "page_hints.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/number.h"

enum { PROBES = 4, COLD_CALLS = 8, MOST_LEVELS = 4, MOST_SPANS = 1 << 16 };

/* The kernel reads no more than its read-ahead for one call, and this is the usual one. */
#define LARGEST_ADVICE (128 * KIB)
#define LARGEST_SPAN (16 * MIB)

typedef struct {
    uint64_t begin, end; /* addresses */
} span;

/*
 * Where a string or a list lies is in its offsets, which must be read first. So rows are gone through once for each
 * level of offsets, and each time the pages that the last has asked for arrive together.
 */
typedef struct {
    bytes *spans;
    int level;
    bool goes_deeper;
} pass;

static void add_span(pass *p, const void *buffer, int64_t first_byte, int64_t size)
{
    const uint64_t begin = (uintptr_t)buffer + (uint64_t)first_byte;
    const span s = {begin, begin + min_u64((uint64_t)size, LARGEST_SPAN)};

    if (buffer && size > 0 && p->spans->size < MOST_SPANS * sizeof s)
        (void)rfi_bytes_append(p->spans, &s, sizeof s);
}

static bool has_offsets(const arrow_type *type)
{
    return type->kind == ARROW_STRING || type->kind == ARROW_LIST;
}

/* Views and runs are left to their page faults, and a dictionary is soon in memory. */
static void add_own_buffers(pass *p, arrow_cell c, int64_t count)
{
    const arrow_type *type = c.type;
    int64_t width = (int64_t)rf_dtype_size(type->stored);

    if (type->kind == ARROW_DECIMAL || type->kind == ARROW_FIXED_STRING)
        width = type->size;
    if (array_may_have_nulls(type, c.array))
        add_span(p, c.array->buffers[0], c.at / 8, count / 8 + 1);
    if (type->kind == ARROW_BOOL)
        add_span(p, c.array->buffers[1], c.at / 8, count / 8 + 1);
    else if (type->kind != ARROW_STRUCT && type->kind != ARROW_FIXED_LIST && type->kind != ARROW_RUN_ENDS)
        add_span(p, c.array->buffers[1], c.at * width, (count + has_offsets(type)) * width);
}

/* `level` counts the offsets that have been followed to these cells. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static void add_cells(pass *p, arrow_cell c, int64_t count, int level)
{
    const arrow_type *type = c.type;

    if (type->kind == ARROW_NULL || type->kind == ARROW_UNREADABLE || count <= 0)
        return;
    if (c.at < c.array->offset || count > c.array->offset + c.array->length - c.at)
        return;
    if (level == p->level)
        add_own_buffers(p, c, count);
    for (size_t i = 0; type->kind == ARROW_STRUCT && i < type->child_count; i++)
        add_cells(p, cell_in_child(c, i, c.at), count, level);
    if (type->kind == ARROW_FIXED_LIST)
        add_cells(p, list_first(c), count * type->size, level);
    if (!has_offsets(type))
        return;
    if (level == p->level) {
        p->goes_deeper = true;
        return;
    }

    const int64_t begin = cell_start(c, c.at), end = cell_start(c, c.at + count);
    if (begin < 0 || end < begin)
        return;
    if (type->kind == ARROW_LIST && end <= c.array->children[0]->length)
        add_cells(p, list_first(c), end - begin, level + 1);
    else if (type->kind == ARROW_STRING && level + 1 == p->level)
        add_span(p, c.array->buffers[2], begin, end - begin);
}

/* The cell of a column, which may be a member of a struct. Unlike rfi_arrow_locate(), this reads no buffer. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static arrow_cell cell_of(const arrow_type *type, const struct ArrowArray *batch, int64_t row)
{
    if (!type->parent)
        return (arrow_cell){type, batch, batch->offset + row};

    const arrow_cell outer = cell_of(type->parent, batch, row);
    return cell_in_child(outer, (size_t)(type - type->parent->children), outer.at);
}

static void add_row(pass *p, const arrow_source *source, uint64_t index, size_t first_use, size_t end_use)
{
    const arrow_part *part = arrow_part_holding(source, index);
    const arrow_batch *batch = arrow_batch_holding(part, index - part->first_index);
    const int64_t row = (int64_t)(index - part->first_index - batch->first);

    for (size_t use = first_use; use < end_use; use++)
        if (part->table->used[use])
            add_cells(p, cell_of(part->table->used[use], &batch->array, row), 1, 0);
}

/* Empties the list, and returns the bytes of its pages. */
static uint64_t advise(bytes *list)
{
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    span *spans = (span *)list->data;
    const size_t count = list->size / sizeof *spans;
    uint64_t total = 0;

    if (count > 1)
        qsort(spans, count, sizeof *spans, compare_u64);
    for (size_t i = 0; i < count;) {
        const uint64_t begin = spans[i].begin / page * page;
        uint64_t end = begin;

        for (; i < count && spans[i].begin < end + page; i++)
            end = max_u64(end, align_up(spans[i].end, page));
        for (uint64_t at = begin; at < end; at += LARGEST_ADVICE)
            madvise((void *)(uintptr_t)at, min_u64(end - at, LARGEST_ADVICE), // NOLINT(performance-no-int-to-ptr)
                    MADV_WILLNEED);
        total += end - begin;
    }
    list->size = 0;
    return total;
}

static uint64_t advise_rows(page_hints *hints, const arrow_source *source, const uint64_t *indices, size_t count,
                            size_t first_use, size_t end_use)
{
    pass p = {.spans = &hints->spans, .goes_deeper = true};
    uint64_t total = 0;

    for (; p.goes_deeper && p.level < MOST_LEVELS; p.level++) {
        p.goes_deeper = false;
        for (size_t i = 0; i < count; i++)
            add_row(&p, source, indices[i], first_use, end_use);
        total += advise(p.spans);
    }
    return total;
}

uint64_t rfi_page_hints_give(page_hints *hints, const arrow_source *source, const uint64_t *indices, size_t count)
{
    const size_t columns = source->plan.layout.use_count;
    const long before = rfi_blocks_read();

    /* Data that is in memory pays for a few values of one column. */
    if (hints->cold_calls == 0 && columns > 0) {
        const size_t probed = hints->next_probed++ % columns;

        advise_rows(hints, source, indices, min_u64(count, PROBES), probed, probed + 1);
    }
    if (hints->cold_calls == 0 && rfi_blocks_read() == before)
        return 0;

    const uint64_t total = advise_rows(hints, source, indices, count, 0, columns);
    hints->cold_calls = rfi_blocks_read() == before ? hints->cold_calls - 1 : COLD_CALLS;
    return total;
}

/* Choosing which bytes of a file's column chunks to ask for next. */
#include "read_ahead.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/number.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

/* With some dozens of parts open in a rank, these keep a disk's queue full, and last a reader for a round trip. */
#define DISK_BUDGET (4 * MIB)
#define MOST_REMOTE_BUDGET (16 * MIB)
#define LEAST_WINDOW (64 * KIB)

/* To find that a part is in memory costs about 1% of decoding this much. */
#define LEAST_PROBED MIB

enum { PARTS_SHARING_CACHE = 8 };

typedef struct {
    uint64_t begin, end; /* of the chunk */
    uint64_t asked;      /* up to here */
    uint64_t size;
} window;

static atomic_bool disk_is_cold;

bool rfi_read_ahead_found_disk_cold(void)
{
    return disk_is_cold;
}

long rfi_blocks_read(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
}

static bool has_read_disk_lately(void)
{
    static _Thread_local long seen;
    const long before = seen;

    seen = rfi_blocks_read();
    return seen != before;
}

uint64_t rfi_read_ahead_budget(const file *f)
{
    if (!f->remote)
        return DISK_BUDGET;
    return min_u64(rfi_remote_most_ahead(f->remote->client) / PARTS_SHARING_CACHE, MOST_REMOTE_BUDGET);
}

static size_t window_count(const read_ahead *r)
{
    return r->windows.size / sizeof(window);
}

static window *window_at(const read_ahead *r, size_t index)
{
    return (window *)r->windows.data + index;
}

/* Returns their bytes. */
static uint64_t add_chunks(read_ahead *r, const chunk *first, const chunk *end)
{
    uint64_t total = 0;

    for (const chunk *c = first; c < end; c++) {
        const window w = {.begin = c->begin, .end = min_u64(c->end, r->file->size), .asked = c->begin};

        if (w.begin < w.end && rfi_bytes_append(&r->windows, &w, sizeof w))
            total += w.end - w.begin;
    }
    return total;
}

/* A group's chunks share the budget by their sizes, since they are used up together. Returns their bytes. */
static uint64_t add_group(read_ahead *r, const chunk_choice *choice, size_t group)
{
    const chunk_map *map = choice->map;
    const chunk *chunks = (const chunk *)map->chunks.data + group * map->leaf_count;
    const size_t *firsts = (const size_t *)map->first_leaves.data;
    const size_t column_count = map->first_leaves.size / sizeof *firsts - 1, first_window = window_count(r);
    uint64_t total = add_chunks(r, chunks, chunks + firsts[0]);

    for (size_t i = 0; i < choice->column_count && choice->columns[i] < column_count; i++) {
        const size_t column = choice->columns[i];

        total += add_chunks(r, chunks + firsts[column], chunks + firsts[column + 1]);
    }

    const uint64_t turns = max_u64(divide_up(total, r->budget), 1);
    for (size_t i = first_window; i < window_count(r); i++) {
        window *w = window_at(r, i);

        w->size = max_u64((w->end - w->begin) / turns, LEAST_WINDOW);
    }
    return total;
}

static bool is_in_order(const read_ahead *r)
{
    for (size_t i = 1; i < window_count(r); i++)
        if (window_at(r, i)->begin < window_at(r, i - 1)->begin)
            return false;
    return true;
}

/* It stops after the group with which the chunks pass `most` bytes. Returns their bytes. */
static uint64_t list_windows(read_ahead *r, const chunk_choice *choice, uint64_t most)
{
    const chunk_map *map = choice->map;
    uint64_t total = 0;

    if (map->chunks.size == 0)
        return 0;

    const size_t known = min_u64(map->chunks.size / sizeof(chunk) / map->leaf_count, chunk_map_groups(map));
    for (size_t group = chunk_map_group_of(map, choice->begin); group < known && total < most; group++) {
        if (chunk_map_first_row(map, group) >= choice->end)
            break;
        total += add_group(r, choice, group);
    }
    if (!is_in_order(r))
        qsort(r->windows.data, window_count(r), sizeof(window), compare_u64);
    return total;
}

static void extend(read_ahead *r, window *w, uint64_t position)
{
    const uint64_t end = min_u64(position + w->size, w->end);

    if (end <= w->asked)
        return;
    rfi_range_list_add(&r->ranges, r->file, w->asked, end);
    r->asked += end - w->asked;
    w->asked = end;
}

/* Begins at least the first `least` windows, and then as many as the budget has room for. */
static void begin_windows(read_ahead *r, size_t least)
{
    for (; r->begun < window_count(r); r->begun++) {
        window *w = window_at(r, r->begun);

        if (r->begun >= least && r->asked >= r->read + r->budget)
            return;
        extend(r, w, w->begin);
    }
}

static void send(read_ahead *r)
{
    if (r->ranges.ranges.size == 0)
        return;

    const bool was_missing = rfi_range_list_prefetch(&r->ranges) > 0;
    if (!r->file->remote)
        disk_is_cold = was_missing;
}

void rfi_read_ahead_start(read_ahead *r, const chunk_choice *choice)
{
    rfi_read_ahead_free(r);
    r->file = choice->file;
    r->budget = rfi_read_ahead_budget(choice->file);

    const uint64_t total = list_windows(r, choice, RF_UNLIMITED);
    if (!r->file->remote && total < LEAST_PROBED && !disk_is_cold && !has_read_disk_lately())
        r->windows.size = 0;
}

static void note_read(read_ahead *r, uint64_t offset, uint64_t size)
{
    const size_t index = last_start_by(offset, &window_at(r, 0)->begin, window_count(r), sizeof(window));
    window *w = window_at(r, index);
    if (offset < w->begin || offset >= w->end)
        return;

    /* Each is topped up once half is gone, so that few small reads each make a request. */
    if (w->asked < offset + size + w->size / 2)
        extend(r, w, offset + size);
    r->read += size;
    if (index >= r->begun || r->asked < r->read + r->budget / 2)
        begin_windows(r, index + 1);
    send(r);
}

/* A long read goes in steps, since a small cache could not hold all of it at once. */
rf_status rfi_read_ahead_read(read_ahead *r, handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    if (window_count(r) == 0)
        return rfi_handle_read(h, offset, data, size, error);
    for (size_t done = 0, some; done < size; done += some) {
        some = min_u64(size - done, max_u64(r->budget / 2, LEAST_WINDOW));
        note_read(r, offset + done, some);
        RETURN_ON_ERROR(rfi_handle_read(h, offset + done, (char *)data + done, some, error));
    }
    return RF_OK;
}

void rfi_read_ahead_free(read_ahead *r)
{
    rfi_bytes_free(&r->windows);
    rfi_range_list_free(&r->ranges);
    *r = (read_ahead){0};
}

void rfi_read_ahead_hint(const chunk_choice *choice, uint64_t ahead)
{
    read_ahead r = {.file = choice->file, .budget = rfi_read_ahead_budget(choice->file) / (ahead + 1) + 1};

    list_windows(&r, choice, r.budget);
    begin_windows(&r, 0);
    send(&r);
    rfi_read_ahead_free(&r);
}

bool rfi_read_ahead_range(const file *f, uint64_t begin, uint64_t end)
{
    range_list ranges = {0};

    rfi_range_list_add(&ranges, f, begin, end);

    const bool was_missing = rfi_range_list_prefetch(&ranges) > 0;
    rfi_range_list_free(&ranges);
    return was_missing;
}

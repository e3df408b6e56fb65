#include "io/range_list.h"

#include <stdlib.h>

#include "base/number.h"
#include "io/disk_prefetch.h"
#include "io/remote/remote.h"

/* No whole page lies in a gap that is smaller than this, so closing it costs nothing. */
#define SMALLEST_PAGE (4 * KIB)

static bool extends(const file_range *range, const file_range *next)
{
    return next->file == range->file && next->begin >= range->begin && next->begin < range->end + SMALLEST_PAGE;
}

void rfi_range_list_add(range_list *list, const file *f, uint64_t begin, uint64_t end)
{
    const file_range range = {f, begin, min_u64(end, f->size)};

    if (f->pipe || range.begin >= range.end || range_list_is_full(list))
        return;
    if (list->ranges.size > 0) {
        file_range *last = (file_range *)(list->ranges.data + list->ranges.size) - 1;

        if (extends(last, &range)) {
            last->end = max_u64(last->end, range.end);
            return;
        }
    }
    (void)rfi_bytes_append(&list->ranges, &range, sizeof range);
}

static int compare_ranges(const void *a, const void *b)
{
    const file_range *first = a, *second = b;

    if (first->file != second->file)
        return first->file < second->file ? -1 : 1;
    return compare_u64(&first->begin, &second->begin);
}

/* Moves those that are on a disk to the front, and returns their count. */
static size_t put_local_first(file_range *ranges, size_t count)
{
    size_t local = 0;

    for (size_t i = 0; i < count; i++) {
        const file_range range = ranges[i];

        if (range.file->remote)
            continue;
        ranges[i] = ranges[local];
        ranges[local++] = range;
    }
    return local;
}

static uint64_t prefetch_local(range_list *list, file_range *ranges, size_t count)
{
    if (count == 0 || !rfi_disk_prefetch_is_needed(list, ranges, count))
        return 0;
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    return rfi_disk_prefetch(list, ranges, count);
}

static uint64_t prefetch_remote(file_range *ranges, size_t count)
{
    uint64_t total = 0;

    qsort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ranges[end].file == ranges[first].file)
            end++;
        total += rfi_remote_prefetch(ranges + first, end - first);
    }
    return total;
}

uint64_t rfi_range_list_prefetch(range_list *list)
{
    file_range *ranges = (file_range *)list->ranges.data;
    const size_t count = list->ranges.size / sizeof *ranges;

    if (count == 0)
        return 0;
    list->ranges.size = 0;

    const size_t local = put_local_first(ranges, count);
    const uint64_t remote_bytes = prefetch_remote(ranges + local, count - local);
    return remote_bytes + prefetch_local(list, ranges, local);
}

void rfi_range_list_free(range_list *list)
{
    rfi_bytes_free(&list->ranges);
    rfi_disk_prefetcher_free(list->disk);
    list->disk = NULL;
}

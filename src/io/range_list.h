/* The stored bytes that are about to be read. They are asked for together, so that many reads are under way at once. */
#ifndef RF_IO_RANGE_LIST_H
#define RF_IO_RANGE_LIST_H

#include "base/bytes.h"
#include "io/file.h"

typedef struct {
    const file *file;
    uint64_t begin, end;
} file_range;

/* One reader's. All zero is empty. The files must outlast it. */
typedef struct {
    bytes ranges;
    struct disk_prefetcher *disk; /* what is kept from one hint to the next */

    /* Its user will in time read all that lies between its ranges. Files that fit in memory may then be read whole. */
    bool reads_all;

    bool closes_files; /* it keeps no descriptor from one hint to the next */
} range_list;

/* Then it takes no more. */
static inline bool range_list_is_full(const range_list *list)
{
    enum { MOST_RANGES = 1 << 18 };

    return list->ranges.size >= MOST_RANGES * sizeof(file_range);
}

/* All here is a hint, and fails in silence. A range may reach beyond its file. */
void rfi_range_list_add(range_list *list, const file *f, uint64_t begin, uint64_t end);

/*
 * Sorts the ranges, merges those that are near, starts to read them into the page cache or the object cache, and
 * empties the list. It does not wait for them, and any process of the machine may then read them. Returns roughly
 * their bytes, or 0 if all that it looked at were at hand.
 */
uint64_t rfi_range_list_prefetch(range_list *list);

void rfi_range_list_free(range_list *list);

#endif

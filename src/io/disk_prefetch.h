/* Starts reads from a disk into the page cache, and does not wait for them. */
#ifndef RF_IO_DISK_PREFETCH_H
#define RF_IO_DISK_PREFETCH_H

#include "io/range_list.h"

/*
 * These three are for range_list.c, and take all of a list's ranges that are on a disk. The first looks at a few. If it
 * says yes, the second takes them sorted, and answers as rfi_range_list_prefetch() does.
 */
bool rfi_disk_prefetch_is_needed(range_list *list, const file_range *ranges, size_t count);
uint64_t rfi_disk_prefetch(range_list *list, const file_range *ranges, size_t count);
void rfi_disk_prefetcher_free(struct disk_prefetcher *p);

/* As rfi_range_list_prefetch(), for the first `most` bytes of a file that is one sample, of which nothing is known. */
uint64_t rfi_disk_prefetch_sample(const char *path, uint64_t most);

#endif

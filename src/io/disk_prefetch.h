/* Starts reads from a disk into the page cache, and does not wait for them. */
#ifndef RF_IO_DISK_PREFETCH_H
#define RF_IO_DISK_PREFETCH_H

#include "io/range_list.h"

/* For range_list.c alone: ranges of one file, in order. They may overlap. */
uint64_t rfi_disk_prefetch(const file_range *ranges, size_t count);

/* As rfi_range_list_prefetch(), for the first `most` bytes of a file that is one sample, of which nothing is known. */
uint64_t rfi_disk_prefetch_sample(const char *path, uint64_t most);

#endif

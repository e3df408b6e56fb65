/*
 * Reading ahead for batches that are held in memory, but may lie in a mapped file, as those of Arrow IPC and of a
 * Hugging Face dataset do. Otherwise each value would wait for a page fault of its own.
 */
#ifndef RF_LOADERS_ARROW_PAGE_HINTS_H
#define RF_LOADERS_ARROW_PAGE_HINTS_H

#include "part.h"

/* One worker's. All zero is new. */
typedef struct {
    unsigned cold_calls; /* for so many more, all is asked for without a look at whether that is needed */
    size_t next_probed;  /* of the columns */
    bytes spans;
} page_hints;

/* As `foresee` in rf_map_spec. */
uint64_t rfi_page_hints_give(page_hints *hints, const arrow_source *source, const uint64_t *indices, size_t count);

#endif

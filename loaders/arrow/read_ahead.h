/*
 * Keeps the chosen chunks of one part on their way while a table reader goes through them. Small ones are asked for
 * whole, many row groups ahead. Large ones are read side by side, so each has a window that follows its reads.
 */
#ifndef RF_LOADERS_ARROW_READ_AHEAD_H
#define RF_LOADERS_ARROW_READ_AHEAD_H

#include "chunk_map.h"
#include "io/range_list.h"

/* Some rows of some columns of a file. */
typedef struct {
    const file *file;
    const chunk_map *map;
    const size_t *columns; /* by their numbers in the schema, rising */
    size_t column_count;
    uint64_t begin, end;
} chunk_choice;

/* All zero asks for nothing. What it asks for is a hint, and fails in silence. */
typedef struct {
    const file *file;
    bytes windows;        /* in the file's order */
    size_t begun;         /* how many of them have been asked for at all */
    uint64_t budget;      /* about how far it keeps ahead, in bytes. It may reach twice that */
    uint64_t asked, read; /* in all */
    range_list ranges;
} read_ahead;

/* It copies what it needs of the choice. */
void rfi_read_ahead_start(read_ahead *r, const chunk_choice *choice);

/* As rfi_handle_read(), and asks for what follows. */
rf_status rfi_read_ahead_read(read_ahead *r, handle *h, uint64_t offset, void *data, size_t size, rf_error *error);

void rfi_read_ahead_free(read_ahead *r);

/* Asks for the start of a part that is to be opened after `ahead` others. */
void rfi_read_ahead_hint(const chunk_choice *choice, uint64_t ahead);

/* Whether the last that this process asked of a disk had to be read. Until then, later parts are worth no hint. */
bool rfi_read_ahead_found_disk_cold(void);

/* What this thread has had read from storage. Unlike mincore(), it tells the truth about a file that is read-only. */
long rfi_blocks_read(void);

/* The bytes that one of a rank's open files may ask for at a time. */
uint64_t rfi_read_ahead_budget(const file *f);

/* Asks for one range. Returns false if it was at hand. */
bool rfi_read_ahead_range(const file *f, uint64_t begin, uint64_t end);

#endif

/*
 * Hints for a pass over many files while a source opens, so that it does not wait for one after another. They fail in
 * silence, cost next to nothing where the files are in memory, and leave no thread running.
 *
 * A file on disk is also opened ahead, since on NFS or FUSE each open() is a round trip. Its readers copy that
 * descriptor, so no other thread may be reading the files that a hint is for.
 */
#ifndef RF_IO_LOOK_AHEAD_H
#define RF_IO_LOOK_AHEAD_H

#include "io/range_list.h"

/* Enough for a signature, a header or a seek table's footer. */
#define LOOK_AHEAD_PAGE UINT64_C(4096)

/* What a decoder or a parser takes at once. */
#define LOOK_AHEAD_PIECE (16 * LOOK_AHEAD_PAGE)

/* For a pass that reads all of each file. The reader of a longer one soon reads ahead for itself. */
#define LOOK_AHEAD_WHOLE (256 * LOOK_AHEAD_PAGE)

/* Call it before each file, in order, of a pass that reads about `head` bytes at their starts and `tail` at their ends.
 */
void rfi_look_ahead(const file *files, size_t count, size_t index, uint64_t head, uint64_t tail);

/* Any pass, in steps that each read one file or none. */
typedef struct {
    size_t steps;
    uint64_t step_bytes; /* about the most that one reads */
    const file *sample;  /* any of the files, which tells where they are kept */
    void (*add_ranges)(const void *context, size_t step, range_list *list);
    const void *context;
    bool is_shared; /* threads take its steps side by side, so no file is left open for them */
} file_pass;

/* Call it before each step, in order. */
void rfi_look_ahead_in(const file_pass *pass, size_t step);

/* Closes what has been opened ahead. */
void rfi_look_ahead_end(const file *files, size_t count);

#endif

/* The seek table that ends a file in zstd's seekable format: where each frame lies, in the file and in the content. */
#ifndef RF_IO_FRAMES_H
#define RF_IO_FRAMES_H

#include "io/file.h"

#define SEEK_TABLE_FRAME_MAGIC UINT32_C(0x184D2A5E)
#define SEEK_TABLE_MAGIC UINT32_C(0x8F92EAB1)

typedef struct {
    uint64_t packed;   /* where it begins in the file */
    uint64_t begin;    /* and in the content */
    uint32_t checksum; /* the low half of its content's XXH64 */
} frame;

/* Frames with no content, such as skippable ones, count as part of a neighbour. */
typedef struct {
    size_t count;
    bool has_checksums;
    frame at[]; /* and one more, where the last ends */
} frame_table;

/* Sets `*table`, for free(), or to NULL if the file does not end in a table that accounts for all before it. */
rf_status rfi_frames_read(handle *h, frame_table **table, rf_error *error);

/* The frame that holds a byte of the content, or `count` for one past the end. */
size_t rfi_frames_find(const frame_table *table, uint64_t position);

#endif

/* Writing packed shards. */
#ifndef RF_TASKS_SHARDS_H
#define RF_TASKS_SHARDS_H

#include <zstd.h>

#include "loaders/packed/packed.h"

/* Numbered shards in a folder. None can be read until all are sealed. Set the first three members, and `fd` to -1. */
typedef struct {
    int folder;
    const char *name; /* for messages */
    uint64_t shard_bytes;
    int fd;
    uint64_t shards, size, header_hash;
    bytes header; /* compressed */
    uint32_t header_size, largest_frame;
    bytes frames, rows;
} shard_writer;

rf_status rfi_shards_begin(shard_writer *w, const rf_source *source, rf_error *error);
rf_status rfi_shards_add(shard_writer *w, const void *data, frame_sizes sizes, uint32_t rows, rf_error *error);
rf_status rfi_shards_seal(shard_writer *w, rf_error *error);
void rfi_shards_free(shard_writer *w);

/* One that adds checksums, or NULL. */
ZSTD_CCtx *rfi_packed_compressor(int level);

#endif

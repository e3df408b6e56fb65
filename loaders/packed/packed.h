/*
 * Packed shards, as ringfeed-packed(5) lays them out: zstd frames that hold a header and then blocks of samples, a
 * skippable frame that counts each block's samples, and the seek table of zstd's seekable format.
 */
#ifndef RF_LOADERS_PACKED_H
#define RF_LOADERS_PACKED_H

#include "../driver/driver.h"
#include "base/bytes.h"
#include "base/schema.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shards are little-endian, and are read as they lie");

#define PACKED_SIGNATURE "{\"ringfeed_packed\":"
#define PACKED_ENDING ".rf.zst"
#define MOST_HEADER_BYTES (16 * MIB)
#define MOST_FRAME_BYTES (1024 * MIB) /* zstd's own reader of seekable files takes no more */
#define USUAL_MOST_FRAME_BYTES (256 * MIB)

/* Version 2 adds `padding` to a field. A shard that needs none is written as version 1. */
enum { PACKED_VERSION = 2, MOST_BLOCK_ROWS = 65536, MOST_BLOCKS = 1 << 20 };

/* ---- The header: a line of JSON ---- */

/* All zero is empty. */
typedef struct {
    schema fields;
    cJSON *categories; /* as rf_source_categories() gave them for the source that was packed; or NULL */
    uint64_t hash;     /* of the line, by which other shards are known to have the same */
} packed_header;

/* `categories` is JSON. The caller frees the result. NULL if memory runs out. */
char *rfi_packed_header_print(const rf_field *fields, size_t count, const char *categories);

/* Free the header whatever the result. */
rf_status rfi_packed_header_read(const content *c, packed_header *header, rf_error *error);
rf_status rfi_packed_header_parse(const cJSON *json, packed_header *header, rf_error *error);
void rfi_packed_header_free(packed_header *header);

/* Whether their samples are stored alike. What they know of the values may differ, if they are of two packs. */
bool rfi_packed_headers_match(const packed_header *a, const packed_header *b);

/* Adds to `all` what a header that matches it knows. An error gives only the cause. */
rf_status rfi_packed_header_unite(packed_header *all, const packed_header *other, rf_error *error);

/* ---- Blocks: samples, field by field ---- */

/* All zero but for `fields` is empty. */
typedef struct {
    const schema *fields;
    bytes *runs; /* each field's nulls, sizes and values */
    uint64_t rows, size;
} block_builder;

rf_status rfi_block_add(block_builder *b, const rf_sample *sample, rf_error *error);

/* Writes `b->size` bytes, and leaves the builder empty. */
void rfi_block_take(block_builder *b, unsigned char *to);
void rfi_block_builder_free(block_builder *b);

typedef struct {
    const unsigned char *nulls, *sizes, *values;
    size_t first_start;
} block_column;

/* All zero is none. */
typedef struct {
    bytes plain;
    bytes columns; /* a block_column for each field */
    bytes starts;  /* for each variable field, where each row's values begin */
    uint64_t rows;
} block;

/* Finds the columns in `b->plain`, which should hold `rows` rows. An error gives only the cause. */
rf_status rfi_block_parse(block *b, const schema *fields, uint64_t rows, rf_error *error);

/* Copies `count` rows of a field, from `row` on, to the rows of `out` from `at` on. */
rf_status rfi_block_copy(const block *b, const schema *fields, size_t field, uint64_t row, size_t count, rf_sample *out,
                         size_t out_field, size_t at);
void rfi_block_free(block *b);

/* ---- The index: the last two frames ---- */

/* An entry of the seek table. */
typedef struct {
    uint32_t stored, plain;
} frame_sizes;

/* `frames` has the frame_sizes of the header and each block, and `rows` a uint32_t for each block. */
bool rfi_packed_index_print(bytes *out, const bytes *frames, const bytes *rows, uint64_t header_hash);

typedef struct {
    uint64_t rows, header_hash;
} shard_summary;

/* Reads only the end of the file. */
rf_status rfi_packed_summary_read(handle *h, shard_summary *summary, rf_error *error);

typedef struct {
    shard_summary summary;
    size_t count;
    struct {
        uint64_t offset, first_row;
    } blocks[]; /* and one more, for the end */
} shard_index;

/* The caller frees it. */
shard_index *rfi_packed_index_read(handle *h, rf_error *error);

/* ---- A source: what open.c works out in the caller, and read.c goes by in the workers ---- */

typedef struct {
    driver_source base;   /* its parts are ranges of a file's rows */
    packed_header header; /* the first shard's, with what the others' know */
    uint64_t max_frame_bytes;
    rf_field *fields;
    size_t *chosen; /* for each of those, which stored one it is */
    size_t chosen_count;
    bool gives_origins;   /* in one more field */
    uint64_t *first_rows; /* of each file, and then the total */
} packed_source;

extern const record_ops rfi_packed_ops;

/* For a shard whose summary has another hash than the source's header: fails unless its own header matches that. */
rf_status rfi_packed_check_header(const packed_source *source, const file *f, uint64_t hash, rf_error *error);

#endif

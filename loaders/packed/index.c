/* The end of a shard: a skippable frame with each block's count of samples and a summary, and then the seek table. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/error.h"
#include "packed.h"

#define COUNTS_MAGIC UINT32_C(0x184D2A5D)

typedef struct {
    uint32_t magic, size;
} skippable_head;

typedef struct __attribute__((packed)) {
    uint32_t frames;
    uint8_t descriptor;
    uint32_t magic;
} seek_footer;

/* It ends the frame of counts, so the footer says where it is. */
typedef struct {
    shard_summary summary;
    uint64_t index_offset;
    uint64_t tables_hash; /* of the counts, and then of the seek table's entries */
    uint64_t hash;        /* of the members above */
} trailer;

enum { OTHER_FRAMES = 2 }; /* in the seek table, beside the blocks: the header and the counts */

static uint64_t counts_frame_size(uint64_t blocks)
{
    return sizeof(skippable_head) + blocks * sizeof(uint32_t) + sizeof(trailer);
}

static uint64_t seek_table_size(uint64_t blocks)
{
    return sizeof(skippable_head) + (blocks + OTHER_FRAMES) * sizeof(frame_sizes) + sizeof(seek_footer);
}

static uint64_t hash_tables(const unsigned char *index, uint64_t blocks)
{
    const unsigned char *entries = index + counts_frame_size(blocks) + sizeof(skippable_head);

    return XXH3_64bits_withSeed(entries, (blocks + OTHER_FRAMES) * sizeof(frame_sizes),
                                XXH3_64bits(index + sizeof(skippable_head), blocks * sizeof(uint32_t)));
}

bool rfi_packed_index_print(bytes *out, const bytes *frames, const bytes *rows, uint64_t header_hash)
{
    const uint64_t blocks = rows->size / sizeof(uint32_t);
    const frame_sizes own = {.stored = (uint32_t)counts_frame_size(blocks)};
    const skippable_head counts = {COUNTS_MAGIC, own.stored - sizeof counts};
    const skippable_head table = {SEEK_TABLE_FRAME_MAGIC, (uint32_t)(seek_table_size(blocks) - sizeof table)};
    const seek_footer footer = {.frames = (uint32_t)blocks + OTHER_FRAMES, .magic = SEEK_TABLE_MAGIC};
    trailer t = {.summary.header_hash = header_hash};

    if (!rfi_bytes_assign(out, &counts, sizeof counts) || !rfi_bytes_append(out, rows->data, rows->size) ||
        !rfi_bytes_append(out, &t, sizeof t) || !rfi_bytes_append(out, &table, sizeof table) ||
        !rfi_bytes_append(out, frames->data, frames->size) || !rfi_bytes_append(out, &own, sizeof own) ||
        !rfi_bytes_append(out, &footer, sizeof footer))
        return false;
    for (uint64_t i = 0; i < blocks; i++)
        t.summary.rows += ((const uint32_t *)rows->data)[i];
    for (uint64_t i = 0; i <= blocks; i++)
        t.index_offset += ((const frame_sizes *)frames->data)[i].stored;
    t.tables_hash = hash_tables(out->data, blocks);
    t.hash = XXH3_64bits(&t, offsetof(trailer, hash));
    memcpy(out->data + own.stored - sizeof t, &t, sizeof t);
    return true;
}

static rf_status refuse_index(const file *f, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FORMAT,
                        "%s: the index at the end of the shard is damaged; fetch or pack the data again", f->name);
}

static rf_status read_trailer(handle *h, trailer *t, uint64_t *blocks, rf_error *error)
{
    const file *f = h->file;
    seek_footer footer = {0};

    if (f->size >= sizeof footer)
        RETURN_ON_ERROR(rfi_handle_read(h, f->size - sizeof footer, &footer, sizeof footer, error));
    if (footer.magic != SEEK_TABLE_MAGIC)
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the shard does not end with its index; was it cut short, or compressed anew?",
                            f->name);
    *blocks = footer.frames - (uint64_t)OTHER_FRAMES;
    if (*blocks > MOST_BLOCKS || footer.descriptor || counts_frame_size(*blocks) + seek_table_size(*blocks) > f->size)
        return refuse_index(f, error);

    const uint64_t table = f->size - seek_table_size(*blocks);
    RETURN_ON_ERROR(rfi_handle_read(h, table - sizeof *t, t, sizeof *t, error));
    if (t->hash != XXH3_64bits(t, offsetof(trailer, hash)) || t->summary.rows > *blocks * MOST_BLOCK_ROWS)
        return refuse_index(f, error);
    if (t->index_offset != table - counts_frame_size(*blocks))
        return rf_error_set(error, RF_ERR_FORMAT,
                            "%s: the index covers %" PRIu64 " bytes but %" PRIu64
                            " come before it; shards cannot be joined into one file, so keep them apart",
                            f->name, t->index_offset, table - counts_frame_size(*blocks));
    return RF_OK;
}

rf_status rfi_packed_summary_read(handle *h, shard_summary *summary, rf_error *error)
{
    trailer t = {0};
    uint64_t blocks;
    const rf_status status = read_trailer(h, &t, &blocks, error);

    *summary = t.summary;
    return status;
}

/* `stored` has malloc()'s alignment, and each table in it begins at a multiple of 4. */
static bool add_up(shard_index *index, const unsigned char *stored, const trailer *t)
{
    const uint32_t *rows = (const uint32_t *)(stored + sizeof(skippable_head));
    const frame_sizes *frames =
        (const frame_sizes *)(stored + counts_frame_size(index->count) + sizeof(skippable_head));

    index->summary = t->summary;
    index->blocks[0].offset = frames[0].stored;
    for (size_t i = 0; i < index->count; i++) {
        index->blocks[i + 1].offset = index->blocks[i].offset + frames[i + 1].stored;
        index->blocks[i + 1].first_row = index->blocks[i].first_row + rows[i];
    }
    return hash_tables(stored, index->count) == t->tables_hash &&
           index->blocks[index->count].offset == t->index_offset &&
           index->blocks[index->count].first_row == t->summary.rows;
}

shard_index *rfi_packed_index_read(handle *h, rf_error *error)
{
    const file *f = h->file;
    trailer t = {0};
    uint64_t blocks = 0;

    if (read_trailer(h, &t, &blocks, error) != RF_OK)
        return NULL;

    const size_t size = f->size - t.index_offset;
    unsigned char *stored = malloc(size);
    shard_index *index = calloc(1, sizeof *index + (blocks + 1) * sizeof *index->blocks);
    rf_status status = RF_ERR_MEMORY;
    if (!stored || !index) {
        rfi_error_no_memory(error);
    } else if ((status = rfi_handle_read(h, t.index_offset, stored, size, error)) == RF_OK) {
        index->count = blocks;
        status = add_up(index, stored, &t) ? RF_OK : refuse_index(f, error);
    }
    free(stored);
    if (status == RF_OK)
        return index;
    free(index);
    return NULL;
}

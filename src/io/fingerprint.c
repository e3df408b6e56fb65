#include "io/fingerprint.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/look_ahead.h"

/*
 * The files share a budget. One that fits its share is hashed whole, and any other in evenly spaced blocks. Of very
 * many, evenly spaced ones are read. An object's tag or a manifest's hash stands for the content, and costs no read.
 */
#define BUDGET (32 * MIB)
#define BLOCK (16 * KIB)
enum { LEAST_BLOCKS = 2, MOST_SPACED_BLOCKS = 64, MOST_FILES_READ = BUDGET / (LEAST_BLOCKS * BLOCK) };

typedef struct {
    const file *files;
    uint64_t share;
    size_t stride;
} sampling;

/* The blocks that are read of one file. */
typedef struct {
    const file *file;
    bool whole;
    uint64_t count;
} blocks;

static bool has_tag(const file *f)
{
    return f->expected || (f->remote && f->modified);
}

static blocks blocks_of(const sampling *s, const file *f)
{
    const uint64_t share = f->remote ? LEAST_BLOCKS * BLOCK : s->share;

    if (has_tag(f) || f->pipe)
        return (blocks){.file = f};
    if (f->size <= share)
        return (blocks){f, true, divide_up(f->size, BLOCK)};
    return (blocks){f, false, min_u64(share / BLOCK, MOST_SPACED_BLOCKS)};
}

static uint64_t block_offset(const blocks *b, uint64_t index)
{
    const uint64_t last = b->file->size - BLOCK;

    if (b->whole)
        return index * BLOCK;
    return index + 1 < b->count ? last / (b->count - 1) * index : last;
}

static void add_blocks(const void *context, size_t step, range_list *list)
{
    const sampling *s = context;
    const blocks b = blocks_of(s, &s->files[step * s->stride]);

    if (b.whole)
        rfi_range_list_add(list, b.file, 0, b.file->size);
    for (uint64_t i = 0; !b.whole && i < b.count; i++)
        rfi_range_list_add(list, b.file, block_offset(&b, i), block_offset(&b, i) + BLOCK);
}

static rf_status hash_blocks(blocks b, unsigned char *block, uint64_t *hash, rf_error *error)
{
    handle h = handle_of(b.file);
    rf_status status = RF_OK;

    for (uint64_t i = 0; status == RF_OK && i < b.count; i++) {
        const uint64_t offset = block_offset(&b, i);
        const size_t size = min_u64(BLOCK, b.file->size - offset);

        status = rfi_handle_read(&h, offset, block, size, error);
        if (status == RF_OK)
            *hash = hash_pair(*hash, XXH3_64bits(block, size));
    }
    rfi_handle_close(&h);
    return status;
}

rf_status rfi_files_fingerprint(const file_list *list, uint64_t *fingerprint, rf_error *error)
{
    const bool fits = list->size <= BUDGET;
    const sampling s = {.files = list->files,
                        .share = fits ? BUDGET : max_u64(BUDGET / list->count, LEAST_BLOCKS * BLOCK),
                        .stride = fits ? 1 : divide_up(list->count, MOST_FILES_READ)};
    const file_pass pass = {.steps = divide_up(list->count, s.stride),
                            .step_bytes = LEAST_BLOCKS * BLOCK,
                            .sample = list->files,
                            .add_ranges = add_blocks,
                            .context = &s};
    unsigned char *block = malloc(BLOCK);
    rf_status status = block ? RF_OK : rfi_error_no_memory(error);

    *fingerprint = 0;
    for (size_t i = 0; status == RF_OK && i < list->count; i++) {
        const file *f = &list->files[i];

        *fingerprint = hash_pair(*fingerprint, f->size);
        if (has_tag(f))
            *fingerprint = hash_pair(*fingerprint, f->modified);
        if (i % s.stride != 0)
            continue;
        rfi_look_ahead_in(&pass, i / s.stride);
        status = hash_blocks(blocks_of(&s, f), block, fingerprint, error);
    }
    free(block);
    return status;
}

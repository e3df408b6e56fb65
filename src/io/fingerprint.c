#include "io/fingerprint.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"

/*
 * The files share a budget. One that fits its share is hashed whole, and any other in evenly spaced blocks. Of very
 * many, evenly spaced ones are read. An object's tag or a manifest's hash stands for the content, and costs no read.
 */
#define BUDGET (32 * MIB)
#define BLOCK (16 * KIB)
enum { LEAST_BLOCKS = 2, MOST_SPACED_BLOCKS = 64, MOST_FILES_READ = BUDGET / (LEAST_BLOCKS * BLOCK) };

static rf_status hash_file(const file *f, uint64_t share, unsigned char *block, uint64_t *hash, rf_error *error)
{
    const bool whole = f->size <= share;
    const uint64_t blocks = whole ? divide_up(f->size, BLOCK) : min_u64(share / BLOCK, MOST_SPACED_BLOCKS);
    handle h = handle_of(f);
    rf_status status = RF_OK;

    for (uint64_t i = 0; status == RF_OK && i < blocks; i++) {
        uint64_t offset = i * BLOCK;
        if (!whole)
            offset = i + 1 < blocks ? (f->size - BLOCK) / (blocks - 1) * i : f->size - BLOCK;

        const size_t size = min_u64(BLOCK, f->size - offset);
        status = rfi_handle_read(&h, offset, block, size, error);
        if (status == RF_OK)
            *hash = hash_pair(*hash, XXH3_64bits(block, size));
    }
    rfi_handle_close(&h);
    return status;
}

rf_status rfi_files_fingerprint(const file_list *list, uint64_t *fingerprint, rf_error *error)
{
    const uint64_t share = list->size <= BUDGET ? BUDGET : max_u64(BUDGET / list->count, LEAST_BLOCKS * BLOCK);
    const size_t stride = list->size <= BUDGET ? 1 : divide_up(list->count, MOST_FILES_READ);
    unsigned char *block = malloc(BLOCK);
    rf_status status = block ? RF_OK : rfi_error_no_memory(error);

    *fingerprint = 0;
    for (size_t i = 0; status == RF_OK && i < list->count; i++) {
        const file *f = &list->files[i];

        *fingerprint = hash_pair(*fingerprint, f->size);
        if (f->expected || (f->remote && f->modified))
            *fingerprint = hash_pair(*fingerprint, f->modified);
        else if (!f->pipe && i % stride == 0)
            status = hash_file(f, f->remote ? LEAST_BLOCKS * BLOCK : share, block, fingerprint, error);
    }
    free(block);
    return status;
}

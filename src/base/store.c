#include "base/store.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"

static bool add_blocks(heap_store *heap, size_t count)
{
    span *blocks = reallocarray(heap->blocks, count, sizeof *blocks);

    if (!blocks)
        return false;
    memset(blocks + heap->count, 0, (count - heap->count) * sizeof *blocks);
    heap->blocks = blocks;
    heap->count = count;
    return true;
}

static bool grow(span *block, size_t size, size_t keep)
{
    if (size > PTRDIFF_MAX)
        return false;
    size = align_up(max_u64(max_u64(size, 1), 2 * block->size), CACHE_LINE);

    unsigned char *data = aligned_alloc(CACHE_LINE, size);
    if (!data)
        return false;
    if (block->data)
        memcpy(data, block->data, keep);
    free(block->data);
    *block = (span){data, size};
    return true;
}

static span reserve(store *self, size_t block, size_t size, size_t keep, rf_error *error)
{
    heap_store *heap = (heap_store *)self;

    if (block < heap->count || add_blocks(heap, block + 1)) {
        span *found = &heap->blocks[block];
        if ((found->data && size <= found->size) || grow(found, size, keep))
            return *found;
    }
    rf_error_set(error, RF_ERR_MEMORY, "out of memory for %zu bytes of samples", size);
    return (span){0};
}

void rfi_heap_store_init(heap_store *heap)
{
    *heap = (heap_store){.store.reserve = reserve};
}

void rfi_heap_store_free(heap_store *heap)
{
    for (size_t i = 0; i < heap->count; i++)
        free(heap->blocks[i].data);
    free(heap->blocks);
    rfi_heap_store_init(heap);
}

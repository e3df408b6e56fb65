#include "base/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/number.h"

/*
 * A block of this size has a mapping of its own, which grows without a copy. From malloc(), each size that a shuffle
 * window has outgrown would stay resident, and the windows would take half as much again as their budget.
 */
#define MAPPED_FROM (64 * KIB)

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

static void release(span block)
{
    if (block.size >= MAPPED_FROM)
        munmap(block.data, block.size);
    else
        free(block.data);
}

static void *allocate(size_t size)
{
    if (size < MAPPED_FROM)
        return aligned_alloc(CACHE_LINE, size);

    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

static void *reallocate(span block, size_t size, size_t keep)
{
    if (block.size >= MAPPED_FROM) {
        void *data = mremap(block.data, block.size, size, MREMAP_MAYMOVE);
        return data == MAP_FAILED ? NULL : data;
    }

    void *data = allocate(size);
    if (data && block.data) {
        memcpy(data, block.data, keep);
        release(block);
    }
    return data;
}

static bool grow(span *block, size_t size, size_t keep)
{
    if (size > PTRDIFF_MAX)
        return false;
    size = align_up(max_u64(max_u64(size, 1), 2 * block->size), CACHE_LINE);

    unsigned char *data = reallocate(*block, size, keep);
    if (!data)
        return false;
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
        release(heap->blocks[i]);
    free(heap->blocks);
    rfi_heap_store_init(heap);
}

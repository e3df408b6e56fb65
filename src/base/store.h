/* Numbered blocks of memory that grow one by one. A batch is built the same way in private and in shared memory. */
#ifndef RF_BASE_STORE_H
#define RF_BASE_STORE_H

#include <ringfeed.h>

typedef struct {
    unsigned char *data; /* aligned to a cache line */
    size_t size;
} span;

typedef struct store store;

struct store {
    /* Makes a block hold at least `size` bytes, and keeps its first `keep`. No other block moves. NULL data: failure.
     */
    span (*reserve)(store *self, size_t block, size_t size, size_t keep, rf_error *error);

    /* Gives back what a block holds beyond `size` bytes. May be NULL. */
    void (*trim)(store *self, size_t block, size_t size);
};

typedef struct {
    store store;
    span *blocks;
    size_t count;
} heap_store;

void rfi_heap_store_init(heap_store *heap);
void rfi_heap_store_free(heap_store *heap);

#endif

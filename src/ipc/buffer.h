/*
 * The memory of one batch: a store whose blocks lie in a segment.
 *
 * One process at a time has a buffer, and requests pass it on. Whoever has it may grow it, and may die doing so: the
 * buffer is then still sound, though the block that was growing is empty.
 */
#ifndef RF_IPC_BUFFER_H
#define RF_IPC_BUFFER_H

#include "base/store.h"
#include "ipc/segment.h"

typedef struct {
    store store;
    segment *segment;
    uint64_t root; /* its name in every process */
} buffer;

/* Returns the root of a new buffer that expects `blocks` blocks, or 0. */
uint64_t rfi_buffer_create(segment *s, size_t blocks, rf_error *error);

void rfi_buffer_open(buffer *b, segment *s, uint64_t root);

/* Gives its memory back to the kernel, for every process that has it mapped. */
void rfi_buffer_punch(buffer *b);

/* Replaces a block's contents. */
rf_status rfi_buffer_write(buffer *b, size_t block, const void *data, size_t size, rf_error *error);

/* A block that has been written. */
static inline void *buffer_block(buffer *b, size_t block)
{
    return b->store.reserve(&b->store, block, 0, 0, NULL).data;
}

#endif

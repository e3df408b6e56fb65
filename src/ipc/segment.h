/*
 * All of a loader's shared memory: one memfd, with a fixed control area and a heap after it.
 *
 * Any process allocates from the heap, without a lock, and nothing is ever freed into it: an owner keeps what it got,
 * or gives the pages back to the kernel. The heap is mapped in chunks that double in size, each when first used, so no
 * address ever moves and no more address space is reserved than a small multiple of what is needed.
 */
#ifndef RF_IPC_SEGMENT_H
#define RF_IPC_SEGMENT_H

#include <stdalign.h>

#include <ringfeed.h>

#include "base/number.h"
#include "ipc/word.h"

enum { FIRST_CHUNK_BITS = 20, SEGMENT_CHUNKS = 28 };

#define FIRST_OFFSET (UINT64_C(1) << FIRST_CHUNK_BITS)

typedef struct {
    alignas(CACHE_LINE) uint64_t control_size; /* with this head, in whole pages */
    word used;                                 /* a bit for each chunk that holds anything */
    alignas(CACHE_LINE) word top;              /* the next free offset */
} segment_head;

/* Chunk k holds the offsets from 2^(20 + k) up to twice that. So 0 is no offset. */
typedef struct {
    int fd;
    segment_head *head;
    uint64_t mapped; /* a bit for each chunk */
    unsigned char *chunks[SEGMENT_CHUNKS];
} segment;

/* The control area starts zeroed. Call rfi_segment_close() whatever the result. */
rf_status rfi_segment_create(segment *s, size_t control_size, rf_error *error);

/* For a process that has inherited only the descriptor. */
rf_status rfi_segment_attach(segment *s, int fd, rf_error *error);

void rfi_segment_close(segment *s);

/* Returns the offset of new, zeroed memory, or 0. */
uint64_t rfi_segment_allocate(segment *s, size_t size, rf_error *error);

/* Gives the whole pages of a range back to the kernel, and takes them again before they are next touched. */
void rfi_segment_punch(segment *s, uint64_t offset, size_t size);
rf_status rfi_segment_commit(segment *s, uint64_t offset, size_t size, rf_error *error);

void rfi_segment_punch_all(segment *s);

rf_status rfi_segment_map(segment *s, uint64_t chunks, rf_error *error);

/* The bytes of memory behind it. */
uint64_t rfi_segment_resident(const segment *s);

static inline void *segment_control(const segment *s)
{
    return s->head + 1;
}

/* Maps what other processes have allocated. Call it before following an offset that one of them has handed over. */
static inline rf_status segment_sync(segment *s, rf_error *error)
{
    const uint64_t missing = word_get(&s->head->used) & ~s->mapped;

    return missing ? rfi_segment_map(s, missing, error) : RF_OK;
}

static inline unsigned segment_chunk_of(uint64_t offset)
{
    return 63 - (unsigned)__builtin_clzll(offset) - FIRST_CHUNK_BITS;
}

static inline void *segment_at(const segment *s, uint64_t offset)
{
    const unsigned chunk = segment_chunk_of(offset);

    return s->chunks[chunk] + (offset - (FIRST_OFFSET << chunk));
}

#endif

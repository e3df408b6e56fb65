/*
 * An object is fetched and cached in blocks. A block's file is a run of pages, each followed by its checksum, and is
 * only ever written in order. So its length says how much is there, two writers can only agree, and whatever a crash
 * or a disk has spoilt shows when it is read.
 */
#ifndef RF_IO_REMOTE_BLOCK_H
#define RF_IO_REMOTE_BLOCK_H

#include <xxhash.h>

#include "base/hash.h"
#include "base/number.h"

#define BLOCK_SIZE (2 * MIB)
#define PAGE_BYTES (16 * KIB)
#define STORED_PAGE (PAGE_BYTES + sizeof(uint64_t))

/* Formats look at both ends of every file as they open, so those blocks are small, unless the object is. */
#define END_BLOCK_SIZE (256 * KIB)
#define MOST_IN_ONE_BLOCK MIB

typedef struct {
    uint64_t begin, end;
} byte_range;

/* The block that holds `offset`, which is less than `size`. */
static inline byte_range block_at(uint64_t size, uint64_t offset)
{
    if (size <= MOST_IN_ONE_BLOCK)
        return (byte_range){0, size};

    const uint64_t tail = (size - END_BLOCK_SIZE) / END_BLOCK_SIZE * END_BLOCK_SIZE;
    const uint64_t begin = offset / BLOCK_SIZE * BLOCK_SIZE;
    if (offset < END_BLOCK_SIZE)
        return (byte_range){0, END_BLOCK_SIZE};
    if (offset >= tail)
        return (byte_range){tail, size};
    return (byte_range){max_u64(begin, END_BLOCK_SIZE), min_u64(begin + BLOCK_SIZE, tail)};
}

/* The bytes in the file for the first `size` of a block. */
static inline uint64_t stored_size(uint64_t size)
{
    return size + divide_up(size, PAGE_BYTES) * sizeof(uint64_t);
}

/* It depends on the object and the place, so a page that is sound but belongs elsewhere fails too. */
static inline uint64_t page_checksum(const uint64_t key[2], uint64_t offset, const void *page, size_t size)
{
    return XXH3_64bits(page, size) ^ hash_pair(key[0], offset);
}

#endif

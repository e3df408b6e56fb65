/* Finding the members of a FlatBuffer, which Arrow IPC's metadata is in. A place is a byte's number in it. */
#ifndef RF_LOADERS_ARROW_FLATBUFFER_H
#define RF_LOADERS_ARROW_FLATBUFFER_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    unsigned char *data;
    size_t size;
    bool damaged; /* something lay outside it, and was taken to be 0 */
} flatbuffer;

typedef struct {
    uint64_t first, count;
} flat_vector;

static inline bool flat_holds(flatbuffer *b, uint64_t at, uint64_t size)
{
    const bool holds = at <= b->size && size <= b->size - at;

    b->damaged |= !holds;
    return holds;
}

static inline uint64_t flat_load(flatbuffer *b, uint64_t at, size_t size)
{
    uint64_t value = 0;

    if (flat_holds(b, at, size))
        memcpy(&value, b->data + at, size);
    return le64toh(value);
}

static inline void flat_store(flatbuffer *b, uint64_t at, size_t size, uint64_t value)
{
    const uint64_t stored = htole64(value);

    if (flat_holds(b, at, size))
        memcpy(b->data + at, &stored, size);
}

/* The place that the offset at `at` points to. The one at 0 points to the root table. */
static inline uint64_t flat_follow(flatbuffer *b, uint64_t at)
{
    return at + flat_load(b, at, 4);
}

/* The place of a table's member, by its number in the declaration. It is 0 if that or the table is left out. */
static inline uint64_t flat_find(flatbuffer *b, uint64_t table, unsigned member)
{
    if (table == 0)
        return 0;

    const uint64_t offsets = table - (uint64_t)(int32_t)flat_load(b, table, 4), entry = 4 + 2 * (uint64_t)member;
    if (entry >= flat_load(b, offsets, 2))
        return 0;

    const uint64_t offset = flat_load(b, offsets + entry, 2);
    return offset ? table + offset : 0;
}

static inline uint64_t flat_number(flatbuffer *b, uint64_t table, unsigned member, size_t size)
{
    const uint64_t at = flat_find(b, table, member);

    return at ? flat_load(b, at, size) : 0;
}

static inline uint64_t flat_table(flatbuffer *b, uint64_t table, unsigned member)
{
    const uint64_t at = flat_find(b, table, member);

    return at ? flat_follow(b, at) : 0;
}

/* All of its items lie within the buffer. Its count is stored in the 4 bytes before the first. */
static inline flat_vector flat_items(flatbuffer *b, uint64_t table, unsigned member, size_t item_size)
{
    const uint64_t at = flat_table(b, table, member), count = at ? flat_load(b, at, 4) : 0;

    if (count == 0 || !flat_holds(b, at + 4, count * item_size))
        return (flat_vector){0};
    return (flat_vector){at + 4, count};
}

#endif

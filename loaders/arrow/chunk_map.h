/* Where a file's columns are stored: a range of bytes for each leaf of each row group or record batch. */
#ifndef RF_LOADERS_ARROW_CHUNK_MAP_H
#define RF_LOADERS_ARROW_CHUNK_MAP_H

#include <stdint.h>

#include "base/bytes.h"
#include "base/search.h"

typedef struct {
    uint64_t begin, end;
} chunk;

/* All zero is empty. */
typedef struct {
    bytes first_leaves; /* a size_t for each column, and then `leaf_count`. Those before the first are always read */
    size_t leaf_count;
    bytes group_ends; /* a uint64_t for each group: the row after its last */
    bytes chunks;     /* by group and then by leaf. It may have fewer groups, or none */
} chunk_map;

static inline size_t chunk_map_groups(const chunk_map *map)
{
    return map->group_ends.size / sizeof(uint64_t);
}

static inline uint64_t chunk_map_first_row(const chunk_map *map, size_t group)
{
    return group ? ((const uint64_t *)map->group_ends.data)[group - 1] : 0;
}

/* The number of groups if the row is past the last. */
static inline size_t chunk_map_group_of(const chunk_map *map, uint64_t row)
{
    const uint64_t *ends = (const uint64_t *)map->group_ends.data;

    if (!ends || row < ends[0])
        return 0;
    return last_start_by(row, ends, chunk_map_groups(map), sizeof *ends) + 1;
}

static inline uint64_t chunk_map_memory(const chunk_map *map)
{
    return map->first_leaves.capacity + map->group_ends.capacity + map->chunks.capacity;
}

static inline void chunk_map_free(chunk_map *map)
{
    rfi_bytes_free(&map->first_leaves);
    rfi_bytes_free(&map->group_ends);
    rfi_bytes_free(&map->chunks);
}

#endif

#include "stages/filter/value_set.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/number.h"

bool rfi_value_set_init(value_set *set, size_t most)
{
    /* It is under half full, so a search is short and always ends. */
    const size_t count = (size_t)2 << bit_width(most);

    *set = (value_set){.slots = calloc(count, sizeof *set->slots), .mask = count - 1};
    return set->slots != NULL;
}

static uint64_t hash_of(const void *value, size_t size)
{
    return XXH3_64bits(value, size) | UINT64_C(1) << 63;
}

/* The slot that has the value, or the empty one where it belongs. */
static set_slot *find(const value_set *set, uint64_t hash, const void *value, size_t size)
{
    for (size_t at = hash;; at++) {
        set_slot *slot = &set->slots[at & set->mask];

        if (!slot->hash)
            return slot;
        if (slot->hash != hash || slot->size != size)
            continue;
        if (size == 0 || memcmp(set->values.data + slot->start, value, size) == 0)
            return slot;
    }
}

bool rfi_value_set_add(value_set *set, const void *value, size_t size)
{
    const uint64_t hash = hash_of(value, size);
    const size_t start = set->values.size;
    set_slot *slot = find(set, hash, value, size);

    if (slot->hash)
        return true;
    if (!rfi_bytes_append(&set->values, value, size))
        return false;
    *slot = (set_slot){.hash = hash, .start = start, .size = size};
    return true;
}

bool rfi_value_set_has(const value_set *set, const void *value, size_t size)
{
    return find(set, hash_of(value, size), value, size)->hash != 0;
}

void rfi_value_set_free(value_set *set)
{
    free(set->slots);
    rfi_bytes_free(&set->values);
}

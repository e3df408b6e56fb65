/* A hash set of byte strings, which is filled once and then only read. */
#ifndef RF_STAGES_FILTER_VALUE_SET_H
#define RF_STAGES_FILTER_VALUE_SET_H

#include <stdint.h>

#include "base/bytes.h"

typedef struct {
    uint64_t hash; /* 0: the slot is empty */
    size_t start, size;
} set_slot;

/* All zero can be freed. */
typedef struct {
    set_slot *slots;
    size_t mask;
    bytes values;
} value_set;

/* These two return false when memory runs out. No more than `most` values may be added. */
bool rfi_value_set_init(value_set *set, size_t most);
bool rfi_value_set_add(value_set *set, const void *value, size_t size);

bool rfi_value_set_has(const value_set *set, const void *value, size_t size);
void rfi_value_set_free(value_set *set);

#endif

/* The keys drawn from a seed, one for each use. Changing any of them changes what a saved state means. */
#ifndef RF_PLAN_KEYS_H
#define RF_PLAN_KEYS_H

#include "base/hash.h"

typedef enum {
    KEY_ORDER = 1,
    KEY_PARTS = 2,
    KEY_WINDOW = 3,
    KEY_RANDOM = 4,
    KEY_THIN = 5,
    KEY_SLICES = 6,
    KEY_DEAL = 7,
    KEY_GROUP = 8
} key_use;

static inline uint64_t epoch_key(uint64_t seed, uint64_t epoch, key_use use)
{
    return hash_pair(hash_pair(seed, use), epoch);
}

#endif

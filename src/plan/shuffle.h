/* A keyed permutation of 0 to size - 1 that is worked out for each position, so it needs no table. */
#ifndef RF_PLAN_SHUFFLE_H
#define RF_PLAN_SHUFFLE_H

#include <stddef.h>
#include <stdint.h>

enum { MOST_SHUFFLE_ROUNDS = 16 };

typedef struct {
    uint64_t size;
    uint64_t rows; /* of 2^column_bits numbers each, and together at least `size` */
    unsigned column_bits, rounds;
    uint64_t keys[MOST_SHUFFLE_ROUNDS];
} shuffle;

/* `size` is at most 2^63. */
void rfi_shuffle_init(shuffle *s, uint64_t size, uint64_t key);

/* `position` is below the size. */
uint64_t rfi_shuffle_at(const shuffle *s, uint64_t position);

/* The same for each of several, in place, and a few times faster. */
void rfi_shuffle_each(const shuffle *s, uint64_t *positions, size_t count);

/* One position of a permutation that is not needed again. */
static inline uint64_t shuffle_one(uint64_t size, uint64_t key, uint64_t position)
{
    shuffle s;

    if (size == 1)
        return 0;
    rfi_shuffle_init(&s, size, key);
    return rfi_shuffle_at(&s, position);
}

#endif

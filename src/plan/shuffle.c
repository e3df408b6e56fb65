/*
 * A Feistel network over a nearly square grid. Rounds alternately shift a number along its column by a hash of the
 * column, and along its row by a hash of the row. Each round is a bijection, so the whole is one. The shifts are
 * modular additions because XOR gives only even permutations.
 *
 * The grid exceeds the size by less than a row, and a number that lands in the excess goes round again (cycle
 * walking). Small sizes use a grid of 8 by 8, since narrower halves mix poorly.
 *
 * Saved states depend on every constant here. The golden vectors in the tests pin them.
 */
#include "plan/shuffle.h"

#include "base/hash.h"
#include "base/number.h"

enum { LEAST_BITS = 3 };

/*
 * Two numbers in one column stay there by chance, once in 2^column_bits for each pair of rounds, and keep their
 * distance for as long as they do. On a narrow grid it takes more rounds to make that too rare to measure.
 */
enum { WIDE_BITS = 6, WIDE_ROUNDS = 8 };

void rfi_shuffle_init(shuffle *s, uint64_t size, uint64_t key)
{
    s->size = size;
    s->column_bits = (unsigned)max_u64(LEAST_BITS, bit_width(size ? size - 1 : 0) / 2);
    s->rows = max_u64(1 << LEAST_BITS, divide_up(size, UINT64_C(1) << s->column_bits));
    s->rounds = s->column_bits < WIDE_BITS ? MOST_SHUFFLE_ROUNDS : WIDE_ROUNDS;
    for (unsigned round = 0; round < s->rounds; round++)
        s->keys[round] = hash_pair(key, round);
}

/* 32 well-mixed bits. */
static inline uint64_t scramble(uint64_t half, uint64_t key)
{
    const uint64_t x = (half + key) * UINT64_C(0xBF58476D1CE4E5B9);

    return ((x ^ (x >> 32)) * UINT64_C(0x94D049BB133111EB)) >> 32;
}

uint64_t rfi_shuffle_at(const shuffle *s, uint64_t position)
{
    const uint64_t mask = (UINT64_C(1) << s->column_bits) - 1;
    uint64_t row = position >> s->column_bits, column = position & mask;

    do {
        for (unsigned round = 0; round < s->rounds; round += 2) {
            row += (scramble(column, s->keys[round]) * s->rows) >> 32;
            row -= row >= s->rows ? s->rows : 0;
            column = (column + scramble(row, s->keys[round + 1])) & mask;
        }
        position = row << s->column_bits | column;
    } while (position >= s->size);
    return position;
}

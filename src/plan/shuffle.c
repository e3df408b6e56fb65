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

enum { LEAST_BITS = 3, FEW_LANES = 32, MANY_LANES = 128 };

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

static inline void two_rounds(const shuffle *s, unsigned round, uint64_t *row, uint64_t *column)
{
    *row += (scramble(*column, s->keys[round]) * s->rows) >> 32;
    *row -= *row >= s->rows ? s->rows : 0;
    *column = (*column + scramble(*row, s->keys[round + 1])) & ((UINT64_C(1) << s->column_bits) - 1);
}

uint64_t rfi_shuffle_at(const shuffle *s, uint64_t position)
{
    uint64_t row = position >> s->column_bits, column = position - (row << s->column_bits);

    do {
        for (unsigned round = 0; round < s->rounds; round += 2)
            two_rounds(s, round, &row, &column);
        position = row << s->column_bits | column;
    } while (position >= s->size);
    return position;
}

#define INLINED inline __attribute__((always_inline))

/* Each round waits for the last one's multiplications, so a constant number of `lanes` take a round side by side. */
static INLINED void shuffle_lanes(const shuffle *restrict s, uint64_t *restrict positions, size_t lanes)
{
    uint64_t rows[MANY_LANES], columns[MANY_LANES], highest = 0;

    for (size_t i = 0; i < lanes; i++) {
        rows[i] = positions[i] >> s->column_bits;
        columns[i] = positions[i] - (rows[i] << s->column_bits);
    }
    for (unsigned round = 0; round < s->rounds; round += 2)
        for (size_t i = 0; i < lanes; i++)
            two_rounds(s, round, &rows[i], &columns[i]);
    for (size_t i = 0; i < lanes; i++) {
        positions[i] = rows[i] << s->column_bits | columns[i];
        highest = max_u64(highest, positions[i]);
    }
    for (size_t i = 0; highest >= s->size && i < lanes; i++)
        if (positions[i] >= s->size)
            positions[i] = rfi_shuffle_at(s, positions[i]);
}

static INLINED void shuffle_each(const shuffle *s, uint64_t *positions, size_t count)
{
    for (; count >= MANY_LANES; count -= MANY_LANES, positions += MANY_LANES)
        shuffle_lanes(s, positions, MANY_LANES);
    for (; count >= FEW_LANES; count -= FEW_LANES, positions += FEW_LANES)
        shuffle_lanes(s, positions, FEW_LANES);
    for (size_t i = 0; i < count; i++)
        positions[i] = rfi_shuffle_at(s, positions[i]);
}

#ifdef __x86_64__
/* These are the first vector instructions that multiply 64 bits. */
__attribute__((target("avx512dq"))) static void shuffle_each_wide(const shuffle *s, uint64_t *positions, size_t count)
{
    shuffle_each(s, positions, count);
}
#endif

void rfi_shuffle_each(const shuffle *s, uint64_t *positions, size_t count)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq")) {
        shuffle_each_wide(s, positions, count);
        return;
    }
#endif
    shuffle_each(s, positions, count);
}

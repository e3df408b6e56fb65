/*
 * All three generators are Mersenne Twisters, and seeding one is a chain of up to 1,248 multiplications that each wait
 * for the last: 17 µs a sample through their own functions. So the states for the next few samples are worked out side
 * by side in vectors. A wrong guess at the next samples costs only time.
 */
#include "seeder.h"

#include <stdlib.h>
#include <string.h>

#include "batch/sample.h"

enum { WIDTH = 8, VECTORS = 2, LANES = WIDTH * VECTORS };

typedef uint32_t vector __attribute__((vector_size(WIDTH * sizeof(uint32_t)), aligned(WIDTH * sizeof(uint32_t))));

#define INLINE static inline __attribute__((always_inline))

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vector){__VA_ARGS__})
#endif

struct seed_block {
    vector states[GENERATORS][LANES][WORDS / WIDTH];
    uint64_t seeds[LANES];
    size_t next; /* the lane that is expected */
    bool has_torch;
};

typedef vector lanes[VECTORS];

#define SPREAD(word) ((word) ^ ((word) >> 30))

/* Matsumoto and Nishimura's init_genrand(). */
INLINE void from_word(lanes *state, const vector *seed)
{
    memcpy(state[0], seed, sizeof(lanes));
    for (uint32_t i = 1; i < WORDS; i++)
        for (int v = 0; v < VECTORS; v++)
            state[i][v] = SPREAD(state[i - 1][v]) * 1812433253U + i;
}

/* Their init_by_array(), with two words of the key for `random` and three for NumPy. Each has its number added. */
INLINE void from_keys(lanes (*state)[WORDS], lanes *key)
{
    uint32_t start = 19650218;
    lanes last[2];

    for (int v = 0; v < VECTORS; v++)
        last[PYTHON][v] = last[NUMPY][v] = (vector){0} + start;
    for (uint32_t k = 0; k < WORDS; k++) {
        const uint32_t i = k % (WORDS - 1) + 1;
        start = SPREAD(start) * 1812433253U + i;
#pragma GCC unroll 4
        for (int n = 0; n < 2 * VECTORS; n++) {
            const int g = n / VECTORS, v = n % VECTORS;
            const vector old = k == WORDS - 1 ? state[g][i][v] : (vector){0} + start;
            last[g][v] = (old ^ SPREAD(last[g][v]) * 1664525U) + key[g == PYTHON ? k % 2 : k % 3][v];
            state[g][i][v] = last[g][v];
        }
    }
    for (uint32_t k = 1; k < WORDS; k++) {
        const uint32_t i = k % (WORDS - 1) + 1;
#pragma GCC unroll 4
        for (int n = 0; n < 2 * VECTORS; n++) {
            const int g = n / VECTORS, v = n % VECTORS;
            last[g][v] = (state[g][i][v] ^ SPREAD(last[g][v]) * 1566083941U) - i;
            state[g][i][v] = last[g][v];
        }
    }
    for (int v = 0; v < VECTORS; v++)
        state[PYTHON][0][v] = state[NUMPY][0][v] = (vector){0} + 0x80000000U;
}

/* Turns a square of words over: within each half of the vectors twice, and then the halves. */
INLINE void transpose(vector *rows)
{
    vector turned[WIDTH];

    for (int round = 0; round < 2; round++) {
#pragma GCC unroll 4
        for (int i = 0; i < WIDTH; i += 2) {
            const int from = i / 4 * 4 + i % 4 / 2;
            turned[i] = SHUFFLE(rows[from], rows[from + 2], 0, 8, 1, 9, 4, 12, 5, 13);
            turned[i + 1] = SHUFFLE(rows[from], rows[from + 2], 2, 10, 3, 11, 6, 14, 7, 15);
        }
#pragma GCC unroll 8
        for (int i = 0; i < WIDTH; i++)
            rows[i] = turned[i];
    }
#pragma GCC unroll 4
    for (int i = 0; i < WIDTH / 2; i++) {
        rows[i] = SHUFFLE(turned[i], turned[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        rows[i + 4] = SHUFFLE(turned[i], turned[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

INLINE void separate(vector (*states)[WORDS / WIDTH], lanes *together)
{
    for (int at = 0; at < WORDS / WIDTH; at++) {
        for (int v = 0; v < VECTORS; v++) {
            vector square[WIDTH];
#pragma GCC unroll 8
            for (int i = 0; i < WIDTH; i++)
                square[i] = together[at * WIDTH + i][v];
            transpose(square);
#pragma GCC unroll 8
            for (int i = 0; i < WIDTH; i++)
                states[v * WIDTH + i][at] = square[i];
        }
    }
}

INLINE void work_out(seed_block *block)
{
    static lanes together[2][WORDS];
    lanes key[3];

    for (int lane = 0; lane < LANES; lane++) {
        key[0][lane / WIDTH][lane % WIDTH] = (uint32_t)block->seeds[lane];
        key[1][lane / WIDTH][lane % WIDTH] = (uint32_t)(block->seeds[lane] >> 32) + 1;
        key[2][lane / WIDTH][lane % WIDTH] = 1 + 2;
    }
    from_keys(together, key);
    separate(block->states[PYTHON], together[PYTHON]);
    separate(block->states[NUMPY], together[NUMPY]);
    if (block->has_torch) {
        from_word(together[0], key[0]);
        separate(block->states[TORCH], together[0]);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void work_out_wide(seed_block *block)
{
    work_out(block);
}
#endif

/* The positions that the library is about to work on, if it knows. A filter or a flat_map goes down its input. */
static const uint64_t *list_coming(const rf_sample *in, const rf_sample *keyed, size_t *count)
{
    if (keyed->coming) {
        *count = keyed->coming->size / sizeof(uint64_t);
        return (const uint64_t *)keyed->coming->data;
    }
    *count = in->end - in->first == 1 ? in->table->rows : 0;
    return in->table->ids;
}

/* Those after the sample's own in that list, or else at the stride that it has seen. */
static void guess_positions(seeder *s, const rf_sample *in, const rf_sample *keyed, uint64_t *positions)
{
    size_t count, listed = 0;
    const uint64_t *list = list_coming(in, keyed, &count);

    for (size_t looked = 0; looked < count && !listed; looked++) {
        const size_t at = (s->listed_at + looked) % count;
        if (list[at] == s->position) {
            s->listed_at = at;
            listed = count - at;
        }
    }
    for (size_t lane = 0; lane < LANES; lane++)
        positions[lane] = lane < listed ? list[s->listed_at + lane] : s->position + lane * (s->stride ? s->stride : 1);
}

static void fill_block(seed_block *block, const rf_sample *keyed, const uint64_t *positions)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        rf_sample later = *keyed;
        later.placing = (placing){.position = positions[lane]};
        block->seeds[lane] = rf_sample_random(&later);
    }
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        work_out_wide(block);
        return;
    }
#endif
    work_out(block);
}

/* Learns how far apart the samples come. */
static void follow(seeder *s, uint64_t position)
{
    const uint64_t step = position - s->position;

    if (step == s->step)
        s->stride = step;
    s->position = position;
    s->step = step;
}

bool seeder_states(seeder *s, const rf_sample *in, const rf_sample *keyed, bool with_torch, sample_states *found)
{
    rf_sample copy = *keyed;

    if (!s->block) {
        s->block = aligned_alloc(_Alignof(seed_block), sizeof *s->block);
        if (!s->block)
            return false;
        s->block->next = LANES;
        s->block->has_torch = with_torch;
    }

    seed_block *block = s->block;
    found->seed = rf_sample_random(&copy);
    follow(s, sample_position(keyed));
    while (block->next < LANES && block->seeds[block->next] != found->seed)
        block->next++;
    if (block->next == LANES || block->has_torch != with_torch) {
        uint64_t positions[LANES];

        block->next = 0;
        block->has_torch = with_torch;
        guess_positions(s, in, keyed, positions);
        fill_block(block, keyed, positions);
    }
    for (int generator = 0; generator < GENERATORS; generator++)
        found->words[generator] = block->states[generator][block->next];
    return true;
}

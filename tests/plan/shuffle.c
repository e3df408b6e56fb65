/* The keyed permutation: a bijection at every size, and as even as a table shuffled with good random numbers. */
#include <inttypes.h>
#include <math.h>

#include "plan/keys.h"
#include "plan/shuffle.h"
#include "support/fixture.h"

static shuffle shuffle_of(uint64_t size, uint64_t seed, uint64_t epoch)
{
    shuffle s;

    rfi_shuffle_init(&s, size, epoch_key(seed, epoch, KEY_ORDER));
    return s;
}

static void assert_bijection(uint64_t size)
{
    const shuffle s = shuffle_of(size, size, 0);
    bool *seen = test_memory(size);
    uint64_t *together = test_memory(size * sizeof *together);

    for (uint64_t position = 0; position < size; position++)
        together[position] = position;
    rfi_shuffle_each(&s, together, size);
    for (uint64_t position = 0; position < size; position++) {
        const uint64_t index = rfi_shuffle_at(&s, position);
        require_msg(together[position] == index, "size %" PRIu64 " differs when shuffled together", size);
        require_msg(index < size && !seen[index], "size %" PRIu64 " gives %" PRIu64 " out of turn", size, index);
        seen[index] = true;
    }
}

START_TEST(every_size_gives_a_bijection)
{
    for (uint64_t size = 1; size <= 1100; size++)
        assert_bijection(size);
    for (uint64_t power = 2048; power <= 1 << 19; power *= 2)
        for (uint64_t size = power - 1; size <= power + 1; size++)
            assert_bijection(size);
    assert_bijection(1000003);
}
END_TEST

/*
 * Fails if counts that should be equal are too uneven, or too even, to be chance. The cube root of chi-squared is
 * nearly normal (Wilson and Hilferty), and 4.5 deviations are passed about once in 150,000 tries.
 */
static void assert_uniform(const unsigned *cells, size_t count, const char *what, uint64_t size)
{
    const double freedom = (double)count - 1, variance = 2 / (9 * freedom);
    double total = 0, chi_squared = 0;

    for (size_t i = 0; i < count; i++)
        total += cells[i];
    for (size_t i = 0; i < count; i++)
        chi_squared += pow(cells[i] - total / (double)count, 2) / (total / (double)count);

    const double deviations = (cbrt(chi_squared / freedom) - (1 - variance)) / sqrt(variance);
    ck_assert_msg(fabs(deviations) < 4.5, "%s at size %" PRIu64 ": chi-squared is %.1f on %.0f degrees of freedom",
                  what, size, chi_squared, freedom);
}

/* The permutation's number among all size! of them. */
static size_t lehmer_rank(const shuffle *s)
{
    uint64_t order[8];
    size_t rank = 0;

    for (size_t i = 0; i < s->size; i++) {
        order[i] = rfi_shuffle_at(s, i);
        rank *= i + 1;
        for (size_t k = 0; k < i; k++)
            rank += order[k] > order[i];
    }
    return rank;
}

START_TEST(every_order_of_a_few_samples_is_as_likely)
{
    const uint64_t size = (uint64_t)_i;
    size_t orders = 1;

    for (size_t n = 2; n <= size; n++)
        orders *= n;

    unsigned *cells = test_memory(orders * sizeof *cells);
    for (uint64_t epoch = 0; epoch < 40000; epoch++) {
        const shuffle s = shuffle_of(size, 0, epoch);
        cells[lehmer_rank(&s)]++;
    }
    assert_uniform(cells, orders, "whole orders", size);
}
END_TEST

static const uint64_t edges[] = {7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257};

START_TEST(any_sample_is_as_likely_at_any_position)
{
    const uint64_t size = edges[_i], positions[] = {0, size / 2, size - 1};

    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        unsigned *cells = test_memory(size * sizeof *cells);
        for (uint64_t seed = 0; seed < 20000; seed++) {
            const shuffle s = shuffle_of(size, seed, 0);
            cells[rfi_shuffle_at(&s, positions[i])]++;
        }
        assert_uniform(cells, size, "one position", size);
    }
}
END_TEST

/* Too few rounds show here: two positions in one row or column of the grid stay together. */
START_TEST(pairs_of_positions_are_independent)
{
    const uint64_t size = edges[_i];

    for (uint64_t other = 1; other <= 16 && other < size; other *= 2) {
        unsigned *gaps = test_memory(size * sizeof *gaps);
        for (uint64_t seed = 0; seed < 40000; seed++) {
            const shuffle s = shuffle_of(size, seed, other);
            gaps[(size + rfi_shuffle_at(&s, other) - rfi_shuffle_at(&s, 0)) % size]++;
        }
        assert_uniform(gaps + 1, size - 1, "the gap within a pair", size);
    }
}
END_TEST

/* The narrowest grid, in enough draws to show the 3% by which 8 rounds would favour a pair's keeping its distance. */
START_TEST(pairs_in_one_column_are_independent_in_millions_of_draws)
{
    enum { SIZE = 128, COLUMNS = 8 };
    unsigned gaps[SIZE] = {0};

    for (uint64_t seed = 0; seed < 400000; seed++) {
        const shuffle s = shuffle_of(SIZE, seed, 0);
        for (uint64_t column = 0; column < COLUMNS; column++)
            gaps[(rfi_shuffle_at(&s, COLUMNS + column) - rfi_shuffle_at(&s, column)) % SIZE]++;
    }
    assert_uniform(gaps + 1, SIZE - 1, "the gap within a pair", SIZE);
}
END_TEST

static bool is_odd(const shuffle *s)
{
    bool seen[257] = {0}, odd = s->size % 2;

    for (uint64_t start = 0; start < s->size; start++) {
        odd ^= !seen[start];
        for (uint64_t at = start; !seen[at]; at = rfi_shuffle_at(s, at))
            seen[at] = true;
    }
    return odd;
}

START_TEST(odd_and_even_permutations_are_as_likely)
{
    unsigned parities[2] = {0};

    for (uint64_t epoch = 0; epoch < 2000; epoch++) {
        const shuffle s = shuffle_of(edges[_i], 1, epoch);
        parities[is_odd(&s)]++;
    }
    assert_uniform(parities, 2, "parity", edges[_i]);
}
END_TEST

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static const uint64_t huge_sizes[] = {(UINT64_C(1) << 32) - 1, (UINT64_C(1) << 32) + 1, UINT64_C(10000000000),
                                      (UINT64_C(1) << 62) + 1, INT64_MAX};

START_TEST(huge_sizes_are_mixed_from_end_to_end)
{
    enum { DRAWS = 100000, CELLS = 256 };
    const uint64_t size = huge_sizes[_i];
    const shuffle s = shuffle_of(size, 7, 0);
    uint64_t *indices = test_memory(DRAWS * sizeof *indices);
    unsigned high[CELLS] = {0}, low[CELLS] = {0};

    for (uint64_t i = 0; i < DRAWS; i++) {
        indices[i] = rfi_shuffle_at(&s, i % 2 ? i / 2 : size - 1 - i / 2);
        require_msg(indices[i] < size, "%" PRIu64 " is past the end", indices[i]);
        high[indices[i] / (size / CELLS + 1)]++;
        low[indices[i] % CELLS]++;
    }
    assert_uniform(high, CELLS, "high bits", size);
    assert_uniform(low, CELLS, "low bits", size);
    qsort(indices, DRAWS, sizeof *indices, compare_numbers);
    for (size_t i = 1; i < DRAWS; i++)
        require_msg(indices[i - 1] != indices[i], "%" PRIu64 " comes twice", indices[i]);
}
END_TEST

START_TEST(a_loader_shuffles_huge_sources_without_a_table)
{
    const shuffle s = shuffle_of(huge_sizes[_i], 7, 0);
    rf_loader *loader = open_numbers((numbers){.length = huge_sizes[_i]},
                                     (rf_options){.batch_size = 64, .shuffle = true, .seed = 7, .workers = 2});
    const turn first = take_turn(loader);

    ck_assert_uint_eq(first.size, 64);
    for (size_t i = 0; i < first.size; i++)
        ck_assert_uint_eq(first.rows[i].value, rfi_shuffle_at(&s, i));
    ck_assert_uint_eq(rf_loader_length(loader), (huge_sizes[_i] + 63) / 64);
    rf_loader_close(loader);
}
END_TEST

START_TEST(seed_and_epoch_are_not_interchangeable)
{
    enum { SIDE = 40 };
    uint64_t firsts[SIDE * SIDE];

    for (uint64_t i = 0; i < COUNT_OF(firsts); i++) {
        const rf_options options = {.shuffle = true, .seed = i / SIDE, .epoch = i % SIDE};
        rf_loader *loader = open_numbers((numbers){.length = INT64_MAX}, options);
        firsts[i] = take_turn(loader).rows->value;
        rf_loader_close(loader);
    }
    qsort(firsts, COUNT_OF(firsts), sizeof *firsts, compare_numbers);
    for (size_t i = 1; i < COUNT_OF(firsts); i++)
        ck_assert_uint_ne(firsts[i - 1], firsts[i]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("shuffle");
    TCase *tests = add_case(suite, "shuffle");

    tcase_add_test(tests, every_size_gives_a_bijection);
    tcase_add_loop_test(tests, every_order_of_a_few_samples_is_as_likely, 2, 7);
    tcase_add_loop_test(tests, any_sample_is_as_likely_at_any_position, 0, COUNT_OF(edges));
    tcase_add_loop_test(tests, pairs_of_positions_are_independent, 0, COUNT_OF(edges));
    tcase_add_test(tests, pairs_in_one_column_are_independent_in_millions_of_draws);
    tcase_add_loop_test(tests, odd_and_even_permutations_are_as_likely, 0, COUNT_OF(edges));
    tcase_add_loop_test(tests, huge_sizes_are_mixed_from_end_to_end, 0, COUNT_OF(huge_sizes));
    tcase_add_loop_test(tests, a_loader_shuffles_huge_sources_without_a_table, 0, COUNT_OF(huge_sizes));
    tcase_add_test(tests, seed_and_epoch_are_not_interchangeable);
    return suite;
}

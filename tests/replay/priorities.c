#include <math.h>

#include "base/hash.h"
#include "replay/cases.h"

START_TEST(draws_follow_the_priorities_and_weights_undo_them)
{
    const uint64_t capacity = (uint64_t[]){1, 8, 9, 100, 600}[_i], first = capacity / 2 + 3;
    rf_replay *r = make((rf_replay_spec){.capacity = capacity, .alpha = 0.7});
    double *shares = test_memory(capacity * sizeof *shares), total = 0, greatest = 0;

    push(r, 0, first + capacity, true);
    for (uint64_t i = 0; i < capacity; i++)
        total += shares[i] = pow(key_priority(first + i), 0.7);
    assert_frequencies(r, (rf_replay_draw){0}, first, shares, capacity);
    assert_frequencies(r, (rf_replay_draw){.uniform = true}, first, NULL, capacity);

    for (uint64_t i = 0; i < capacity; i++)
        greatest = fmax(greatest, pow((double)capacity * shares[i] / total, -0.4));
    for (int round = 0; round < 50; round++) {
        const batch *b = sample(r, 1, (rf_replay_draw){.beta = 0.4});
        const double chance = shares[b->keys[0] - first] / total;
        ck_assert_double_eq_tol(b->weights[0], pow((double)capacity * chance, -0.4) / greatest, 1e-6);
    }
    rf_replay_close(r);
}
END_TEST

START_TEST(a_new_row_gets_the_greatest_priority_so_far)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 10, .alpha = 1});

    push(r, 0, 2, false);
    update(r, 0, 5);
    update(r, 0, 2);
    push(r, 2, 1, false);
    push(r, 3, 4, true);
    push(r, 7, 1, false);
    assert_frequencies(r, (rf_replay_draw){0}, 0, (double[]){2, 1, 5, 4, 5, 6, 7, 7}, 8);
    rf_replay_close(r);
}
END_TEST

START_TEST(an_update_to_an_overwritten_row_is_ignored)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 3, .alpha = 1});

    push(r, 0, 7, false);
    for (uint64_t id = 0; id < 4; id++)
        update(r, id, 1000);
    update(r, 6, 0.5);
    push(r, 7, 1, false);
    assert_frequencies(r, (rf_replay_draw){0}, 5, (double[]){1, 0.5, 1}, 3);
    rf_replay_close(r);
}
END_TEST

START_TEST(a_bad_priority_or_id_is_refused_and_changes_nothing)
{
    const double bad[] = {NAN, -1, -INFINITY, INFINITY, 1.1e28};
    rf_replay *r = make((rf_replay_spec){.capacity = 4, .alpha = 1});
    batch *b = test_memory(sizeof *b);

    push(r, 0, 2, false);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const double pair[] = {9, bad[i]};
        assert_refused(rf_replay_update(r, (uint64_t[]){0, 1}, pair, 2, &error), RF_ERR_ARGUMENT, "priority 1 is");
        assert_refused(rf_replay_push(r, (const void **)COLUMNS(b), 2, pair, &error), RF_ERR_ARGUMENT, "priority 1 is");
    }
    assert_refused(rf_replay_update(r, (uint64_t[]){0, 2}, (double[]){9, 9}, 2, &error), RF_ERR_ARGUMENT,
                   "id 1 is 2, but only 2 rows");
    assert_refused(rf_replay_update(r, (uint64_t[]){UINT64_MAX}, (double[]){9}, 1, &error), RF_ERR_ARGUMENT, "id 0");
    push(r, 2, 1, false);
    assert_frequencies(r, (rf_replay_draw){0}, 0, NULL, 3);
    rf_replay_close(r);
}
END_TEST

START_TEST(a_row_of_priority_0_is_never_drawn)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 70, .alpha = 1});

    push(r, 0, 70, false);
    for (uint64_t id = 0; id < 70; id++)
        update(r, id, id % 2 ? 0.0 : -0.0);
    assert_refused(rf_replay_sample(r, COLUMNS(&unread), 1, NULL, &error), RF_ERR_STATE, "the priority 0");
    update(r, 69, 1e-300);
    assert_frequencies(r, (rf_replay_draw){0}, 69, NULL, 1);
    ck_assert(sample(r, 1, (rf_replay_draw){.beta = 1})->weights[0] == 1);
    rf_replay_close(r);
}
END_TEST

/* A tree that added and took away would be left with errors far greater than the last priorities. */
START_TEST(millions_of_updates_over_40_orders_of_magnitude_leave_no_drift)
{
    enum { ROWS = 200, UPDATES = 2000000 };
    rf_replay *r = make((rf_replay_spec){.capacity = ROWS, .alpha = 1});
    double priorities[ROWS];
    uint64_t ids[ROWS];

    push(r, 0, ROWS, false);
    for (uint64_t n = 0; n < UPDATES; n++) {
        ids[n % ROWS] = hash_pair(1, n) % ROWS;
        priorities[n % ROWS] = ldexp(1.37, (int)(hash_pair(2, n) % 133) - 40);
        if (n % ROWS == ROWS - 1)
            require(rf_replay_update(r, ids, priorities, ROWS, NULL) == RF_OK);
    }
    for (uint64_t id = 0; id < ROWS; id++)
        update(r, id, priorities[id] = (double)(id % 4) * 1e-12);
    assert_trees_true(r);
    assert_frequencies(r, (rf_replay_draw){0}, 0, priorities, ROWS);
    rf_replay_close(r);
}
END_TEST

void add_priority_tests(TCase *tests)
{
    tcase_add_loop_test(tests, draws_follow_the_priorities_and_weights_undo_them, 0, 5);
    tcase_add_test(tests, a_new_row_gets_the_greatest_priority_so_far);
    tcase_add_test(tests, an_update_to_an_overwritten_row_is_ignored);
    tcase_add_test(tests, a_bad_priority_or_id_is_refused_and_changes_nothing);
    tcase_add_test(tests, a_row_of_priority_0_is_never_drawn);
    tcase_add_test(tests, millions_of_updates_over_40_orders_of_magnitude_leave_no_drift);
}

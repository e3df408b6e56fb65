/* Runs of steps. sample() itself checks that the keys of each are consecutive and cross no episode's end. */
#include "replay/cases.h"

START_TEST(every_run_of_interleaved_pushers_is_drawn_in_proportion)
{
    enum { PUSHERS = 3, EACH = 100, HELD_EACH = 45, STEPS = 4 };
    rf_replay *r = make((rf_replay_spec){.capacity = PUSHERS * HELD_EACH, .alpha = _i, .episode_ends = row_ends});
    rf_replay *pushers[PUSHERS] = {r, attach(r), attach(r)};
    double shares[PUSHERS * EACH];

    for (uint64_t step = 0; step < EACH; step += 5)
        for (uint64_t p = 0; p < PUSHERS; p++)
            push(pushers[p], p * EACH + step, 5, _i);
    for (uint64_t key = 0; key < PUSHERS * EACH; key++) {
        const bool ends_run = key % EPISODE >= STEPS - 1 && key % EACH >= EACH - HELD_EACH + STEPS - 1;
        shares[key] = !ends_run ? 0 : _i ? key_priority(key) : 1;
    }
    assert_frequencies(r, (rf_replay_draw){.steps = STEPS}, 0, shares, PUSHERS * EACH);

    const batch *b = sample(r, 20, (rf_replay_draw){.steps = STEPS});
    for (size_t i = 0; i < 20 * STEPS; i++)
        ck_assert_uint_eq(b->ids[i], b->keys[i] % EACH / 5 * 15 + b->keys[i] / EACH * 5 + b->keys[i] % 5);
    for (int p = 0; p < PUSHERS; p++)
        rf_replay_close(pushers[p]);
}
END_TEST

/* Nearly all the mass is on a row that ends no run, so drawing and rejecting would never finish. */
START_TEST(runs_that_are_hard_to_hit_are_still_drawn_in_proportion)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 4, .alpha = 1, .episode_ends = row_ends});

    push(r, 0, 4, true);
    update(r, 0, 1e20);
    assert_frequencies(r, (rf_replay_draw){.steps = 2}, 1, (double[]){2, 3, 4}, 3);
    rf_replay_close(r);
}
END_TEST

static rf_status try_run(rf_replay *r, uint64_t steps, rf_error *error)
{
    const rf_replay_draw draw = {.size = sizeof draw, .steps = steps};

    return rf_replay_sample(r, COLUMNS(&unread), 1, &draw, error);
}

START_TEST(a_run_longer_than_any_episode_is_refused)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 50, .episode_ends = row_ends});

    push(r, 0, 75, false);
    assert_refused(try_run(r, EPISODE + 1, &error), RF_ERR_STATE, "50 rows ends a run of 11 steps");
    assert_refused(try_run(r, 51, &error), RF_ERR_ARGUMENT, "the capacity is only 50");
    ck_assert_int_eq(try_run(r, EPISODE, NULL), RF_OK);
    rf_replay_close(r);
}
END_TEST

START_TEST(with_no_field_to_end_it_an_episode_goes_on)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 50, .episode_ends = (const char *[]){NULL}});

    push(r, 0, 75, false);
    ck_assert_int_eq(try_run(r, 50, NULL), RF_OK);
    rf_replay_close(r);
}
END_TEST

static rf_replay *inherited;

static void push_as_a_fork(void)
{
    push(inherited, 102, 2, false);
}

START_TEST(a_fork_is_another_pusher)
{
    inherited = make((rf_replay_spec){.capacity = 50, .episode_ends = row_ends});
    push(inherited, 0, 2, false);
    finish_child(start_child(push_as_a_fork));
    push(inherited, 2, 1, false);
    assert_frequencies(inherited, (rf_replay_draw){.steps = 3}, 2, NULL, 1);
    rf_replay_close(inherited);
}
END_TEST

void add_episode_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_run_of_interleaved_pushers_is_drawn_in_proportion, 0, 2);
    tcase_add_test(tests, runs_that_are_hard_to_hit_are_still_drawn_in_proportion);
    tcase_add_test(tests, a_run_longer_than_any_episode_is_refused);
    tcase_add_test(tests, with_no_field_to_end_it_an_episode_goes_on);
    tcase_add_test(tests, a_fork_is_another_pusher);
}

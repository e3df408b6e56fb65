/* When a worker leaves the consumer's CPU, and what that does to its affinity. */
#include <sched.h>

#include "base/clock.h"
#include "pool/cpu_migration.h"
#include "support/suite.h"

#define STEP (100 * MICROSECOND)

/* The moves in `duration`, with the two seen apart at every so many steps. */
static unsigned moves_in(cpu_migration *c, uint64_t *now, uint64_t duration, uint64_t apart_every)
{
    unsigned moves = 0;

    for (uint64_t step = 0; step < duration / STEP; step++, *now += STEP)
        moves += rfi_migration_observe(c, step % apart_every != 0, *now);
    return moves;
}

START_TEST(short_bursts_move_nobody)
{
    ck_assert_uint_eq(moves_in(&(cpu_migration){0}, &(uint64_t){SECOND}, SECOND, 8), 0);
}
END_TEST

START_TEST(a_move_comes_soon_and_grows_rare_if_it_does_not_help)
{
    cpu_migration c = {0};
    uint64_t now = SECOND;

    ck_assert_uint_eq(moves_in(&c, &now, 15 * STEP, UINT64_MAX), 1);
    ck_assert_uint_eq(moves_in(&c, &now, SECOND, UINT64_MAX), 9);
    ck_assert_uint_eq(moves_in(&c, &now, 10 * SECOND, UINT64_MAX), 10);
}
END_TEST

/* With all the usable CPUs, and with one. */
START_TEST(leaving_a_cpu_keeps_the_affinity)
{
    cpu_set_t all, before = {0}, after;

    ck_assert_int_eq(sched_getaffinity(0, sizeof all, &all), 0);
    if (_i)
        CPU_SET((size_t)sched_getcpu(), &before);
    else
        before = all;
    ck_assert_int_eq(sched_setaffinity(0, sizeof before, &before), 0);
    rfi_leave_cpu();
    ck_assert_int_eq(sched_getaffinity(0, sizeof after, &after), 0);
    ck_assert_int_eq(sched_setaffinity(0, sizeof all, &all), 0);
    ck_assert(CPU_EQUAL(&before, &after));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("crowding");
    TCase *tests = add_case(suite, "crowding");

    tcase_add_test(tests, short_bursts_move_nobody);
    tcase_add_test(tests, a_move_comes_soon_and_grows_rare_if_it_does_not_help);
    tcase_add_loop_test(tests, leaving_a_cpu_keeps_the_affinity, 0, 2);
    return suite;
}

/* The rule behind workers = RF_AUTO, run against a simulated job whose best worker count is known. */
#include <math.h>

#include "base/number.h"
#include "pool/sizing.h"
#include "support/suite.h"

enum { MOST = 32, SETTLING = 20 };

#define TICK 0.1

/* Seconds for each batch. */
typedef struct {
    double computing, blocked; /* a worker */
    double step;               /* the consumer, which has a CPU of its own */
    unsigned cpus;
    unsigned shards; /* 0 if any worker can take any batch */
} job;

/* The batches a second that workers make if they never idle. With shards, the worker that has most sets the pace. */
static double capacity(const job *j, unsigned workers)
{
    const double effective = j->shards ? (double)j->shards / (double)divide_up(j->shards, workers) : workers;

    return fmin(effective / (j->computing + j->blocked), j->cpus / j->computing);
}

static double rate(const job *j, unsigned workers)
{
    return fmin(capacity(j, workers), 1 / j->step);
}

static activity simulate(const job *j, unsigned workers, double elapsed)
{
    const double batches = rate(j, workers) * elapsed, work = batches * (j->computing + j->blocked);
    const bool sharing = rate(j, workers) >= j->cpus / j->computing;
    const double busy = sharing ? workers * elapsed : work;

    return (activity){.elapsed = elapsed,
                      .waited = elapsed - batches * j->step,
                      .busy = busy,
                      .cpu = batches * j->computing,
                      .queued = busy - work,
                      .produced = batches,
                      .consumed = batches};
}

static unsigned run(sizing *s, const job *j, unsigned workers, unsigned most, int ticks)
{
    for (int interval = 1; ticks--; interval++) {
        const activity a = simulate(j, workers, interval * TICK);
        if (!rfi_sizing_is_due(&a))
            continue;
        workers = rfi_sizing_decide(s, &a, workers, most);
        ck_assert(workers >= 1 && workers <= most);
        interval = 0;
    }
    return workers;
}

static unsigned settle(const job *j, unsigned workers, unsigned most)
{
    return run(&(sizing){.cpus = j->cpus, .shards = j->shards}, j, workers, most, SETTLING);
}

static const job jobs[] = {
    {1e-3, 0, 1e-5, 2, 0},     {1e-3, 0, 1e-5, 16, 0},    {1e-5, 1e-2, 1e-5, 2, 0},  {1e-5, 1e-3, 1e-5, 1, 0},
    {1e-3, 1e-3, 1e-5, 2, 0},  {1e-3, 9e-3, 1e-5, 2, 0},  {2e-3, 3e-3, 1e-5, 8, 0},  {1e-5, 1e-2, 1e-3, 2, 0},
    {1e-2, 0, 2e-3, 16, 0},    {1e-5, 1e-2, 1e-5, 2, 24}, {1e-3, 5e-3, 1e-5, 2, 24}, {1e-4, 0.15, 1e-2, 4, 0},
    {1e-5, 1e-2, 8e-4, 2, 24},
};

START_TEST(two_seconds_bring_nine_tenths_of_the_best_fixed_count)
{
    const job *j = &jobs[_i];

    for (unsigned start = 1; start <= MOST; start++)
        ck_assert_double_ge(rate(j, settle(j, start, MOST)), 0.9 * rate(j, MOST));
}
END_TEST

START_TEST(steady_job_keeps_a_steady_count)
{
    const job *j = &jobs[_i];
    sizing s = {.cpus = j->cpus, .shards = j->shards};
    const unsigned settled = run(&s, j, j->cpus, MOST, 3 * SETTLING);

    for (int i = 0; i < 10; i++)
        ck_assert_uint_eq(run(&s, j, settled, MOST, 4), settled);
}
END_TEST

START_TEST(count_never_passes_the_cap_even_one_that_has_just_fallen)
{
    for (unsigned most = 1; most <= MOST; most++) {
        ck_assert_uint_le(settle(&jobs[_i], 1, most), most);
        ck_assert_uint_le(settle(&jobs[_i], MOST, most), most);
    }
}
END_TEST

START_TEST(computing_workers_stay_near_the_number_of_cpus)
{
    const job j = {.cpus = 4, .computing = 1e-3, .step = 1e-5};

    ck_assert_uint_le(settle(&j, 1, MOST), 6);
    ck_assert_uint_le(settle(&j, 4, MOST), 6);
    ck_assert_uint_le(settle(&j, MOST, MOST), 8);
}
END_TEST

START_TEST(slow_consumer_is_left_one_or_two_workers)
{
    const job j = {.cpus = 16, .computing = 1e-3, .blocked = 1e-3, .step = 1e-2, .shards = _i ? 24 : 0};

    ck_assert_uint_le(settle(&j, 24, MOST), 2);
}
END_TEST

START_TEST(one_pause_of_the_consumer_costs_no_workers)
{
    const job busy = {.cpus = 2, .computing = 1e-5, .blocked = 1e-2, .step = 1e-5};
    job paused = busy;
    sizing s = {.cpus = 2};

    paused.step = 0.1;

    const activity pause = simulate(&paused, MOST, 1);
    for (int i = 0; i < 3; i++) {
        ck_assert_uint_eq(rfi_sizing_decide(&s, &pause, MOST, MOST), MOST);
        ck_assert_uint_eq(run(&s, &busy, MOST, MOST, 2), MOST);
    }
}
END_TEST

/* On average one worker would do, but with one the consumer waits. */
START_TEST(bursty_job_changes_its_count_ever_more_seldom)
{
    const activity enough = {.elapsed = 0.3, .busy = 0.2, .cpu = 0.01, .produced = 30, .consumed = 30};
    activity starved = enough;
    sizing s = {.cpus = 2};
    unsigned workers = 2, changes = 0;

    starved.waited = 0.03;
    for (int interval = 0; interval < 12000; interval++) { /* an hour */
        const unsigned next = rfi_sizing_decide(&s, workers > 1 ? &enough : &starved, workers, MOST);
        changes += next != workers;
        workers = next;
    }
    ck_assert_uint_ge(changes, 4);
    ck_assert_uint_le(changes, 30);
}
END_TEST

START_TEST(none_is_added_while_those_that_there_are_idle)
{
    const activity a = {.elapsed = 1, .waited = 0.9, .busy = 1, .cpu = 0.01, .produced = 10, .consumed = 10};

    ck_assert_uint_le(rfi_sizing_decide(&(sizing){.cpus = 8}, &a, 8, MOST), 8);
}
END_TEST

START_TEST(interval_with_no_batch_is_not_acted_on)
{
    ck_assert(!rfi_sizing_is_due(&(activity){.elapsed = 10, .waited = 10, .busy = 10}));
    ck_assert(!rfi_sizing_is_due(&(activity){.elapsed = 10}));
}
END_TEST

/* The totals come from different clocks, read at different moments, so they need not agree. */
START_TEST(totals_that_disagree_still_give_a_count_in_range)
{
    static const double values[] = {-0.01, 0, 1e-9, 1, 1e6};
    const size_t n = COUNT_OF(values);

    for (size_t i = 0; i < n * n * n * n * 2; i++) {
        const activity a = {.elapsed = 1,
                            .waited = values[i % n],
                            .busy = values[i / n % n],
                            .cpu = values[i / n / n % n],
                            .queued = values[i / n / n / n % n],
                            .produced = 1,
                            .consumed = i < n * n * n * n ? 0 : 1e9};
        const unsigned count = rfi_sizing_decide(&(sizing){.cpus = 2, .shards = _i ? 24 : 0}, &a, 4, MOST);
        ck_assert(count >= 1 && count <= MOST);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sizing");
    TCase *tests = add_case(suite, "sizing");

    tcase_add_loop_test(tests, two_seconds_bring_nine_tenths_of_the_best_fixed_count, 0, COUNT_OF(jobs));
    tcase_add_loop_test(tests, steady_job_keeps_a_steady_count, 0, COUNT_OF(jobs));
    tcase_add_loop_test(tests, count_never_passes_the_cap_even_one_that_has_just_fallen, 0, COUNT_OF(jobs));
    tcase_add_test(tests, computing_workers_stay_near_the_number_of_cpus);
    tcase_add_loop_test(tests, slow_consumer_is_left_one_or_two_workers, 0, 2);
    tcase_add_test(tests, one_pause_of_the_consumer_costs_no_workers);
    tcase_add_test(tests, bursty_job_changes_its_count_ever_more_seldom);
    tcase_add_test(tests, none_is_added_while_those_that_there_are_idle);
    tcase_add_test(tests, interval_with_no_batch_is_not_acted_on);
    tcase_add_loop_test(tests, totals_that_disagree_still_give_a_count_in_range, 0, 2);
    return suite;
}

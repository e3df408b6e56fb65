/* Workers that die of what they run: what is redone, when the loader gives up, and what it then says. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool/death.h"
#include "pool/trial.h"

enum { DEATHS, STARTS, EXIT_HANDLERS, FIRST_SAMPLE };
enum { CULPRIT = 17, LENGTH = 60 };

static const rf_options usual = {.batch_size = 4, .workers = 3, .epochs = 1};

static int fatal_signal = SIGSEGV;
static uint64_t most_deaths = RF_UNLIMITED;

static void die(void)
{
    if (notes[DEATHS] == most_deaths)
        return;
    notes[DEATHS]++;
    raise(fatal_signal);
}

static void die_at_culprit(uint64_t id)
{
    if (id == CULPRIT)
        die();
}

static void die_once_at_each(uint64_t id)
{
    if (!notes[FIRST_SAMPLE + id]++)
        raise(SIGSEGV);
}

START_TEST(sample_that_crashes_twice_is_still_delivered)
{
    most_deaths = 2;

    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .loading = die_at_culprit}, usual);
    trial_finish_epoch(t);
    ck_assert_uint_eq(trial_stats(t).restarts, 2);
    trial_close(t);
    assert_childless();
}
END_TEST

START_TEST(crashes_at_different_samples_do_not_add_up)
{
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .loading = die_once_at_each}, usual);

    trial_finish_epoch(t);
    ck_assert_uint_eq(trial_stats(t).restarts, LENGTH);
    trial_close(t);
}
END_TEST

START_TEST(kills_have_a_larger_budget_than_crashes)
{
    fatal_signal = SIGKILL;
    most_deaths = 10;
    trial_whole((recipe){.style = _i, .length = LENGTH, .loading = die_at_culprit}, usual);
    ck_assert_uint_eq(notes[DEATHS], 10);
}
END_TEST

static void assert_culprit_is_named(recipe r, const char *cause)
{
    trial *t = trial_open(r, usual);

    assert_error(t, trial_run(t), RF_ERR_WORKER, cause);
    assert_contains(t->error.message,
                    r.style <= ROUND_ROBIN || r.style == RELAYED ? "sample 17" : "sample 4 of shard 1");
    ck_assert_uint_eq(t->error.sample, CULPRIT);
    ck_assert(t->error.worker >= 0 && t->error.worker < usual.workers);
    trial_close(t);
    assert_childless();
}

START_TEST(sample_that_always_crashes_is_named_with_its_signal)
{
    assert_culprit_is_named((recipe){.style = _i, .length = LENGTH, .loading = die_at_culprit}, "SIGSEGV");
    ck_assert_uint_eq(notes[DEATHS], MOST_CRASHES);
}
END_TEST

START_TEST(sample_that_is_always_killed_is_named_with_its_signal)
{
    fatal_signal = SIGKILL;
    assert_culprit_is_named((recipe){.style = _i, .length = LENGTH, .loading = die_at_culprit}, "SIGKILL");
    ck_assert_uint_eq(notes[DEATHS], MOST_KILLS);
}
END_TEST

START_TEST(transform_that_always_crashes_is_named)
{
    fatal_signal = SIGABRT;
    assert_culprit_is_named((recipe){.style = RELAYED, .length = LENGTH, .transforming = die_at_culprit}, "SIGABRT");
}
END_TEST

static void count_exit_handler(void)
{
    notes[EXIT_HANDLERS]++;
}

static void exit_at_culprit(uint64_t id)
{
    if (id == CULPRIT)
        exit(0);
}

START_TEST(callback_that_exits_is_a_death_and_runs_none_of_the_callers_handlers)
{
    ck_assert_int_eq(atexit(count_exit_handler), 0);
    assert_culprit_is_named((recipe){.style = _i, .length = LENGTH, .loading = exit_at_culprit},
                            "exited with status 0");
    ck_assert_uint_eq(notes[EXIT_HANDLERS], 0);
}
END_TEST

START_TEST(map_goes_on_after_the_batch_that_crashes)
{
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .loading = die_at_culprit}, usual);
    rf_batch *lost;

    assert_error(t, trial_run(t), RF_ERR_WORKER, "sample 17");
    ck_assert_int_eq(rf_loader_next(t->reference, &lost, NULL), RF_OK);
    ck_assert_uint_eq(rf_batch_ids(lost)[0], 16);
    rf_batch_release(lost);
    trial_finish_epoch(t);
    trial_close(t);
}
END_TEST

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    (void)context, (void)rows;
    for (size_t i = 0; i < count; i++)
        die_at_culprit(indices[i]);
    return RF_OK;
}

START_TEST(crash_in_a_whole_batch_is_traced_to_its_sample)
{
    const rf_field field = {.name = "x", .dtype = RF_INT8};
    const rf_map_spec spec = {sizeof spec, &field, 1, .length = LENGTH, .get_batch = get_batch};
    const rf_options options = {sizeof options, .batch_size = 32, .workers = 2, .epochs = 1};
    rf_source *source = rf_source_from_map(&spec, NULL);
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch;
    rf_error error;

    ck_assert_int_eq(rf_loader_next(loader, &batch, &error), RF_ERR_WORKER);
    assert_contains(error.message, "at sample 17");
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

START_TEST(death_in_a_stream_that_cannot_be_replayed_says_why)
{
    most_deaths = 1;
    assert_culprit_is_named((recipe){.style = ONE_PASS, .length = LENGTH, .loading = die_at_culprit},
                            "not `replayable`");
}
END_TEST

START_TEST(death_between_batches_of_such_a_stream_is_not_its_end)
{
    trial *t =
        trial_open((recipe){.style = ONE_PASS, .length = 4000}, (rf_options){.workers = 1, .shards = 1, .prefetch = 2});

    trial_take(t, 1);
    await(trial_stats(t).ready == 2);
    kill(trial_worker(t, 0), SIGKILL);
    await(trial_stats(t).restarts == 1);
    assert_error(t, trial_run(t), RF_ERR_WORKER, "not `replayable`");
    assert_contains(t->error.message, "SIGKILL");
    ck_assert_uint_eq(t->error.sample, 3);
    assert_error(t, trial_next(t), RF_ERR_WORKER, "not `replayable`");
    ck_assert_int_eq(t->error.reason, RF_REASON_NOT_REPLAYABLE);

    ck_assert_int_eq(rf_loader_set_epoch(t->loader, 1, NULL), RF_OK);
    ck_assert_int_eq(rf_loader_set_epoch(t->reference, 1, NULL), RF_OK);
    trial_finish_epoch(t);
    trial_close(t);
}
END_TEST

START_TEST(idle_worker_is_replaced_however_often_it_is_killed)
{
    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH}, (rf_options){.workers = 1, .epochs = 1});

    for (uint64_t kills = 1; kills <= 2 * MOST_KILLS; kills++) {
        rf_worker_stats before = {.size = sizeof before}, now = before;
        const pid_t pid = trial_worker(t, 0);

        rf_loader_worker_stats(t->loader, 0, &before, NULL);
        await(rf_loader_worker_stats(t->loader, 0, &now, NULL) == RF_OK && now.idle_seconds > before.idle_seconds);
        kill(pid, SIGKILL);
        await(trial_stats(t).restarts == kills);
    }
    trial_finish_epoch(t);
    trial_close(t);
}
END_TEST

static rf_status refuse_to_start(int worker, rf_error *error)
{
    (void)worker;
    return rf_error_set(error, RF_ERR_FILE, "the database is down");
}

START_TEST(failure_of_worker_open_reaches_the_caller)
{
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .starting = refuse_to_start}, usual);

    assert_error(t, trial_next(t), RF_ERR_FILE, "could not start: the database is down");
    trial_close(t);
    assert_childless();
}
END_TEST

static rf_status die_starting(int worker, rf_error *error)
{
    (void)worker, (void)error;
    die();
    return RF_OK;
}

START_TEST(worker_open_that_always_crashes_ends_in_an_error)
{
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .starting = die_starting}, usual);

    assert_error(t, trial_next(t), RF_ERR_WORKER, "SIGSEGV");
    assert_contains(t->error.message, "worker_open");
    assert_error(t, trial_next(t), RF_ERR_WORKER, "worker_open");
    trial_close(t);
    assert_childless();
    ck_assert_uint_le(notes[DEATHS], MOST_CRASHES * usual.workers);
}
END_TEST

START_TEST(worker_open_that_crashes_once_does_no_harm)
{
    most_deaths = 1;
    trial_whole((recipe){.style = _i, .length = LENGTH, .starting = die_starting},
                (rf_options){.batch_size = 4, .workers = 1});
    ck_assert_uint_eq(notes[DEATHS], 1);
}
END_TEST

START_TEST(crash_in_worker_close_does_no_harm)
{
    trial_whole((recipe){.style = MAP, .length = LENGTH, .closing = die}, (rf_options){.workers = 1});
    ck_assert_uint_eq(notes[DEATHS], 1);
    assert_childless();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("crashes");
    TCase *tests = add_trial_case(suite, "crashes");

    tcase_add_loop_test(tests, sample_that_crashes_twice_is_still_delivered, 0, STYLES);
    tcase_add_loop_test(tests, crashes_at_different_samples_do_not_add_up, 0, STYLES);
    tcase_add_loop_test(tests, kills_have_a_larger_budget_than_crashes, 0, STYLES);
    tcase_add_loop_test(tests, sample_that_always_crashes_is_named_with_its_signal, 0, STYLES);
    tcase_add_loop_test(tests, sample_that_is_always_killed_is_named_with_its_signal, 0, STYLES);
    tcase_add_test(tests, transform_that_always_crashes_is_named);
    tcase_add_loop_test(tests, callback_that_exits_is_a_death_and_runs_none_of_the_callers_handlers, 0, STYLES);
    tcase_add_loop_test(tests, map_goes_on_after_the_batch_that_crashes, MAP, ROUND_ROBIN + 1);
    tcase_add_test(tests, crash_in_a_whole_batch_is_traced_to_its_sample);
    tcase_add_test(tests, death_in_a_stream_that_cannot_be_replayed_says_why);
    tcase_add_test(tests, death_between_batches_of_such_a_stream_is_not_its_end);
    tcase_add_test(tests, idle_worker_is_replaced_however_often_it_is_killed);
    tcase_add_loop_test(tests, failure_of_worker_open_reaches_the_caller, 0, ONE_PASS + 1);
    tcase_add_loop_test(tests, worker_open_that_always_crashes_ends_in_an_error, 0, ONE_PASS + 1);
    tcase_add_loop_test(tests, worker_open_that_crashes_once_does_no_harm, 0, ONE_PASS + 1);
    tcase_add_test(tests, crash_in_worker_close_does_no_harm);
    return suite;
}

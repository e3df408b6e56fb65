/* The ways in which a front end has a say in starting processes: fork hooks, and a supervisor started by exec. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool/trial.h"

enum { LENGTH = 60 };

/* What has happened in this process, and in its ancestors before they forked it. */
static char story[256];

static void tell(const char *event, int worker)
{
    snprintf(story + strlen(story), sizeof story - strlen(story), "%s(%d) ", event, worker);
}

static void before_fork(void *context, int worker)
{
    require(context == story);
    tell("before", worker);
}

static void after_fork_parent(void *context, int worker)
{
    require(context == story);
    tell("parent", worker);
}

static void after_fork_child(void *context, int worker)
{
    require(context == story);
    tell("child", worker);
}

static char (*stories)[sizeof story];

static rf_status publish_story(int worker, rf_error *error)
{
    (void)error;
    memcpy(stories[worker], story, sizeof story);
    notes[0]++;
    return RF_OK;
}

START_TEST(hooks_run_in_order_around_every_fork)
{
    const rf_hooks hooks = {sizeof hooks, story, before_fork, after_fork_parent, .after_fork_child = after_fork_child};

    stories = shared_memory(2 * sizeof story);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .starting = publish_story},
                          (rf_options){.workers = 2, .hooks = &hooks});
    await(notes[0] == 2);
    ck_assert_str_eq(stories[0], "before(-1) child(-1) before(0) child(0) ");
    ck_assert_str_eq(stories[1], "before(-1) child(-1) before(0) parent(0) before(1) child(1) ");
    kill(trial_worker(t, 0), SIGKILL);
    await(notes[0] == 3);
    ck_assert_str_eq(stories[0], "before(-1) child(-1) before(0) parent(0) before(1) parent(1) before(0) child(0) ");
    trial_finish_epoch(t);
    trial_close(t);
    ck_assert_str_eq(story, "before(-1) parent(-1) ");
}
END_TEST

static int doomed;

static void crash_in_hook(void *context, int worker)
{
    (void)context;
    if (worker == doomed)
        _exit(9);
}

START_TEST(death_in_a_hook_is_an_error)
{
    const rf_hooks hooks = {sizeof hooks, .after_fork_child = crash_in_hook};

    doomed = _i;

    trial *t = trial_try_open((recipe){.style = MAP, .length = LENGTH}, (rf_options){.workers = 1, .hooks = &hooks});
    ck_assert((t->loader == NULL) == (doomed < 0));
    assert_error(t, t->loader ? trial_next(t) : t->error.status, RF_ERR_WORKER, "exited with status 9");
    assert_contains(t->error.message, doomed < 0 ? "supervisor" : "fork hook");
    trial_close(t);
    assert_childless();
}
END_TEST

/* The command that rebuilds a recipe. The program lies beside this one. */
static const char *const *command_for(style s, uint64_t length)
{
    static char program[PATH_MAX], style_text[16], length_text[24];
    static const char *const command[] = {program, style_text, length_text, NULL};
    const ssize_t size = readlink("/proc/self/exe", program, sizeof program - sizeof "_program");

    require(size > 0);
    memcpy(program + size, "_program", sizeof "_program");
    snprintf(style_text, sizeof style_text, "%d", s);
    snprintf(length_text, sizeof length_text, "%llu", (unsigned long long)length);
    return command;
}

START_TEST(exec_gives_the_same_batches_and_replaces_workers)
{
    const unsigned descriptors = count_descriptors();
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH},
                          (rf_options){.batch_size = 4, .workers = 3, .seed = 5, .exec = command_for(_i, LENGTH)});

    trial_take(t, 3);
    kill(trial_worker(t, 0), SIGKILL);
    await(trial_stats(t).restarts == 1);
    trial_finish_epoch(t);
    trial_finish_epoch(t);
    trial_close(t);
    assert_childless();
    ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

static void exec_and_hang(void)
{
    trial_take(trial_open((recipe){.style = MAP, .length = LENGTH},
                          (rf_options){.workers = 2, .exec = command_for(MAP, LENGTH)}),
               1);
    notes[0] = true;
    hang();
}

static uint64_t kill_caller(int unused)
{
    (void)unused;
    clear_notes();

    const pid_t caller = start_child(exec_and_hang);
    await(notes[0]);

    const uint64_t start = clock_now();
    kill(caller, SIGKILL);
    await(!has_children());
    return clock_now() - start;
}

START_TEST(killed_caller_takes_the_program_with_it)
{
    assert_within(SECOND, kill_caller, 0);
}
END_TEST

static void assert_refused(const char *const *command, double timeout, rf_status status, const char *reason)
{
    const unsigned descriptors = count_descriptors();
    trial *t = trial_try_open((recipe){.style = MAP, .length = LENGTH},
                              (rf_options){.workers = 2, .exec = command, .timeout = timeout});

    ck_assert_ptr_null(t->loader);
    assert_error(t, t->error.status, status, reason);
    trial_close(t);
    await(!has_children());
    ck_assert_uint_eq(count_descriptors(), descriptors);
}

START_TEST(program_that_builds_another_source_is_refused)
{
    assert_refused(command_for(MAP, LENGTH + 1), 0, RF_ERR_ARGUMENT, "another source");
    assert_refused(command_for(SEEKABLE, LENGTH), 0, RF_ERR_ARGUMENT, "another source");
}
END_TEST

/* The consumer hands shards over, and redoes reads, by what its own source says that it can do. */
START_TEST(program_whose_source_cannot_be_read_again_as_the_callers_can_is_refused)
{
    trial *t = trial_try_open((recipe){.style = _i ? SEEKABLE : REPLAYED, .length = LENGTH},
                              (rf_options){.workers = 2, .exec = command_for(_i ? REPLAYED : ONE_PASS, LENGTH)});

    ck_assert_ptr_null(t->loader);
    assert_error(t, t->error.status, RF_ERR_ARGUMENT, "another source");
    trial_close(t);
}
END_TEST

START_TEST(missing_program_is_named)
{
    const char *missing = scratch_path("missing");

    assert_refused((const char *[]){missing, NULL}, 0, RF_ERR_RESOURCE, missing);
}
END_TEST

START_TEST(program_that_ends_early_is_an_error)
{
    assert_refused((const char *[]){"sh", "-c", "exit 3", NULL}, 0, RF_ERR_WORKER,
                   "sh exited with status 3 before it became the supervisor");
    assert_refused((const char *[]){"sh", "-c", "kill -KILL $$", NULL}, 0, RF_ERR_WORKER, "SIGKILL");
}
END_TEST

START_TEST(program_that_never_supervises_times_out_and_leaves_nothing)
{
    assert_refused((const char *[]){"sh", "-c", "sleep 100; :", NULL}, 0.2, RF_ERR_TIMEOUT,
                   "must call rf_supervisor_run()");
}
END_TEST

START_TEST(supervisor_run_without_a_loader_is_refused)
{
    rf_error error;

    ck_assert_int_eq(rf_supervisor_run(NULL, NULL, &error), RF_ERR_ARGUMENT);
    assert_contains(error.message, "`exec`");
}
END_TEST

enum { LOCKED, UNLOCK };

static void *hold_lock(void *unused)
{
    pthread_mutex_lock(&recipe_lock);
    notes[LOCKED] = true;
    await(notes[UNLOCK]);
    pthread_mutex_unlock(&recipe_lock);
    return unused;
}

START_TEST(lock_held_at_the_fork_is_a_timeout_that_points_to_exec)
{
    const recipe r = {.style = MAP, .length = LENGTH, .loading = take_recipe_lock};
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, hold_lock, NULL), 0);
    await(notes[LOCKED]);

    trial *t = trial_open_impatient(r, (rf_options){.workers = 1});
    await(trial_next(t) == RF_ERR_TIMEOUT && t->error.sample == 0 && strstr(t->error.message, "a lock"));
    assert_contains(t->error.message, "use `exec`");
    ck_assert_int_eq(t->error.reason, RF_REASON_FORKED_THREADS);
    ck_assert_str_eq(t->error.message + strlen(t->error.message) - t->error.payload, "use `exec`");
    kill(trial_supervisor(t), SIGKILL); /* which spares the test the wait for a stuck worker */
    trial_close(t);

    trial_whole(r, (rf_options){.workers = 1, .exec = command_for(MAP, LENGTH)});
    notes[UNLOCK] = true;
    pthread_join(thread, NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("exec");
    TCase *tests = add_trial_case(suite, "exec");

    tcase_add_test(tests, hooks_run_in_order_around_every_fork);
    tcase_add_loop_test(tests, death_in_a_hook_is_an_error, -1, 1);
    tcase_add_loop_test(tests, exec_gives_the_same_batches_and_replaces_workers, 0, STYLES);
    tcase_add_test(tests, killed_caller_takes_the_program_with_it);
    tcase_add_test(tests, program_that_builds_another_source_is_refused);
    tcase_add_loop_test(tests, program_whose_source_cannot_be_read_again_as_the_callers_can_is_refused, 0, 2);
    tcase_add_test(tests, missing_program_is_named);
    tcase_add_test(tests, program_that_ends_early_is_an_error);
    tcase_add_test(tests, program_that_never_supervises_times_out_and_leaves_nothing);
    tcase_add_test(tests, supervisor_run_without_a_loader_is_refused);
    tcase_add_test(tests, lock_held_at_the_fork_is_a_timeout_that_points_to_exec);
    return suite;
}

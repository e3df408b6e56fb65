/* Workers that make no progress: what a timeout says, and that closing does not wait for them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/machine.h"
#include "pool/trial.h"

enum {
    STUCK_WORKER,
    STUCK_SINCE,
    RELEASED,
    IN_PLIGHT,
    SUPERVISOR,
    STOPPED_AT,
    CONTINUED_AT,
    CLOSED /* one for each worker */
};
enum { CULPRIT = 17, LENGTH = 60 };

static int this_worker;

static rf_status note_worker(int worker, rf_error *error)
{
    (void)error;
    this_worker = worker;
    return RF_OK;
}

static void stall(void)
{
    notes[STUCK_WORKER] = (uint64_t)this_worker;
    notes[STUCK_SINCE] = clock_now();
    while (!notes[RELEASED])
        nap(MILLISECOND);
}

static void stall_at_culprit(uint64_t id)
{
    if (id == CULPRIT)
        stall();
}

/* On a busy machine, a short timeout may pass at other samples too. */
static void run_to_timeout_at_culprit(trial *t, rf_status (*next)(trial *))
{
    for (;;) {
        const bool stuck = notes[STUCK_SINCE];
        const rf_status status = next(t);

        require(status == RF_OK || status == RF_ERR_TIMEOUT);
        if (status == RF_ERR_TIMEOUT && stuck && t->error.sample == CULPRIT)
            return;
    }
}

static void finish_despite_timeouts(trial *t)
{
    rf_status status;

    do
        status = trial_run(t);
    while (status == RF_ERR_TIMEOUT);
    ck_assert_int_eq(status, RF_END);
}

static void assert_timeout_names_culprit(recipe r, rf_wait wait, rf_status (*next)(trial *))
{
    const rf_options options = {.batch_size = 4, .workers = 3, .epochs = 1, .wait = wait};
    char expected[128];

    r.starting = note_worker;

    const uint64_t start = clock_now();
    trial *t = trial_open_impatient(r, options);
    run_to_timeout_at_culprit(t, next);
    snprintf(expected, sizeof expected, "worker %d (pid %d) has been at %s for ", (int)notes[STUCK_WORKER],
             trial_worker(t, (int)notes[STUCK_WORKER]),
             r.style <= ROUND_ROBIN ? "sample 17"
             : r.style == RELAYED   ? "sample 17 of shard 0"
                                    : "sample 4 of shard 1");
    assert_contains(t->error.message, expected);
    ck_assert_int_eq(t->error.worker, notes[STUCK_WORKER]);

    /* The slack is for the coarse clock, and for rounding. */
    const double seconds = strtod(strstr(t->error.message, expected) + strlen(expected), NULL);
    ck_assert_double_ge(seconds, IMPATIENCE - 0.03);
    ck_assert_double_le(seconds, clock_seconds(clock_now() - start) + 0.03);

    notes[RELEASED] = true;
    finish_despite_timeouts(t);
    ck_assert_uint_eq(trial_stats(t).restarts, 0);
    trial_close(t);
}

START_TEST(timeout_names_worker_sample_and_time_and_the_caller_may_wait_on)
{
    assert_timeout_names_culprit((recipe){.style = _i, .length = LENGTH, .loading = stall_at_culprit}, RF_WAIT_AUTO,
                                 trial_next);
}
END_TEST

START_TEST(timeout_names_a_stuck_transform)
{
    assert_timeout_names_culprit((recipe){.style = RELAYED, .length = LENGTH, .transforming = stall_at_culprit},
                                 RF_WAIT_AUTO, trial_next);
}
END_TEST

START_TEST(timeout_reaches_a_caller_that_polls)
{
    assert_timeout_names_culprit((recipe){.style = MAP, .length = LENGTH, .loading = stall_at_culprit}, RF_WAIT_AUTO,
                                 trial_poll_next);
}
END_TEST

START_TEST(timeout_reaches_a_caller_that_spins)
{
    assert_timeout_names_culprit((recipe){.style = MAP, .length = LENGTH, .loading = stall_at_culprit}, RF_WAIT_SPIN,
                                 trial_next);
}
END_TEST

static rf_status stall_starting(int worker, rf_error *error)
{
    (void)worker, (void)error;
    stall();
    return RF_OK;
}

START_TEST(timeout_names_a_stuck_worker_open)
{
    trial *t = trial_open_impatient((recipe){.style = _i, .length = LENGTH, .starting = stall_starting},
                                    (rf_options){.workers = 2});

    await(notes[STUCK_SINCE]);
    assert_error(t, trial_next(t), RF_ERR_TIMEOUT, "worker_open");
    notes[RELEASED] = true;
    finish_despite_timeouts(t);
    trial_close(t);
}
END_TEST

static void stop_at_culprit(uint64_t id)
{
    if (id != CULPRIT)
        return;
    notes[STUCK_SINCE] = clock_now();
    raise(SIGSTOP);
}

START_TEST(timeout_says_that_a_worker_is_stopped)
{
    trial *t = trial_open_impatient((recipe){.style = MAP, .length = LENGTH, .loading = stop_at_culprit},
                                    (rf_options){.workers = 1, .epochs = 1});
    const pid_t pid = trial_worker(t, 0);

    run_to_timeout_at_culprit(t, trial_next);
    await(rfi_process_state(pid) == 'T');
    assert_error(t, trial_next(t), RF_ERR_TIMEOUT, "stopped by a signal");
    kill(pid, SIGCONT);
    finish_despite_timeouts(t);
    trial_close(t);
}
END_TEST

#define SUSPENSION (1200 * MILLISECOND)
#define PATIENCE (800 * MILLISECOND)

static style suspended_style;

/* The worker stays stuck, so a timeout must come. But the time for which the job was stopped is no part of it. */
static void wait_through_a_suspension(void)
{
    const recipe r = {.style = suspended_style, .length = LENGTH, .loading = stall_at_culprit};

    require(setpgid(0, 0) == 0);

    trial *t = trial_open(r, (rf_options){.workers = 2, .epochs = 1, .timeout = clock_seconds(PATIENCE)});
    notes[SUPERVISOR] = (uint64_t)trial_supervisor(t);
    while (!notes[CONTINUED_AT]) {
        const uint64_t start = clock_now();
        const rf_status status = trial_next(t);

        require(status == RF_OK || status == RF_ERR_TIMEOUT);
        if (status == RF_ERR_TIMEOUT && notes[CONTINUED_AT] && start < notes[STOPPED_AT])
            require(clock_now() - start >= notes[CONTINUED_AT] - notes[STOPPED_AT] + PATIENCE / 2);
    }
    notes[RELEASED] = true;
    finish_despite_timeouts(t);
    require(trial_stats(t).restarts == 0);
    trial_close(t);
}

/* The consumer leads one process group, and the supervisor another with the workers. */
static void signal_job(pid_t consumer, int number)
{
    require(kill(-(pid_t)notes[SUPERVISOR], number) == 0);
    require(kill(-consumer, number) == 0);
}

START_TEST(a_job_that_is_suspended_for_longer_than_its_timeout_goes_on)
{
    suspended_style = _i;

    const pid_t job = start_child(wait_through_a_suspension);
    await(notes[SUPERVISOR] && notes[STUCK_SINCE] && rfi_process_state(job) == 'S');
    nap(PATIENCE / 8);
    signal_job(job, SIGSTOP);
    await(rfi_process_state(job) == 'T');
    notes[STOPPED_AT] = clock_now();
    nap(SUSPENSION);
    notes[CONTINUED_AT] = clock_now();
    signal_job(job, SIGCONT);
    finish_child(job);
}
END_TEST

static void spin_with_signals_blocked(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    compute(60 * SECOND);
}

enum { IDLE_AND_STOPPED, STOPPED, SPINNING, SLEEPING, STARTING, CLOSING, PLIGHTS };

/* One worker is in each plight, since each would take the whole grace if it had a test of its own. */
static rf_status take_up_plight(int worker, rf_error *error)
{
    note_worker(worker, error);
    if (worker == STARTING) {
        notes[IN_PLIGHT]++;
        hang();
    }
    return RF_OK;
}

static void fall_into_plight(uint64_t id)
{
    (void)id;
    if (this_worker < STOPPED || this_worker > SLEEPING)
        return;
    notes[IN_PLIGHT]++;
    if (this_worker == STOPPED)
        raise(SIGSTOP);
    if (this_worker == SPINNING)
        spin_with_signals_blocked();
    hang();
}

static void close_in_plight(void)
{
    notes[CLOSED + this_worker]++;
    if (this_worker == CLOSING)
        hang();
}

static uint64_t time_to_close(int unused)
{
    const recipe r = {.style = ROUND_ROBIN,
                      .length = LENGTH,
                      .starting = take_up_plight,
                      .loading = fall_into_plight,
                      .closing = close_in_plight};

    (void)unused;
    clear_notes();

    trial *t = trial_open(r, (rf_options){.workers = PLIGHTS + 1});
    trial_take(t, 1);
    await(notes[IN_PLIGHT] == 4);
    trial_worker(t, PLIGHTS);
    kill(trial_worker(t, IDLE_AND_STOPPED), SIGSTOP);

    const uint64_t start = clock_now();
    trial_close(t);

    const uint64_t took = clock_now() - start;
    assert_childless();
    ck_assert_uint_eq(notes[CLOSED + PLIGHTS], 1); /* the one that is well */
    return took;
}

START_TEST(close_returns_within_two_seconds_and_reaps_workers_in_any_plight)
{
    assert_within(2 * SECOND, time_to_close, 0);
}
END_TEST

static void load_slowly(uint64_t id)
{
    (void)id;
    notes[STUCK_SINCE] = clock_now();
    nap(10 * MILLISECOND);
}

START_TEST(close_cuts_a_long_batch_short_and_lets_its_worker_close)
{
    trial *t = trial_open((recipe){.style = _i, .length = 100000, .loading = load_slowly, .closing = close_in_plight},
                          (rf_options){.batch_size = 10000, .workers = 1});

    await(notes[STUCK_SINCE]);
    trial_close(t);
    ck_assert_uint_eq(notes[CLOSED], 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stuck");
    TCase *tests = add_trial_case(suite, "stuck");

    tcase_add_loop_test(tests, timeout_names_worker_sample_and_time_and_the_caller_may_wait_on, 0, ONE_PASS + 1);
    tcase_add_test(tests, timeout_names_a_stuck_transform);
    tcase_add_test(tests, timeout_reaches_a_caller_that_polls);
    tcase_add_test(tests, timeout_reaches_a_caller_that_spins);
    tcase_add_loop_test(tests, timeout_names_a_stuck_worker_open, MAP, SEEKABLE + 1);
    tcase_add_test(tests, timeout_says_that_a_worker_is_stopped);
    tcase_add_loop_test(tests, a_job_that_is_suspended_for_longer_than_its_timeout_goes_on, ROUND_ROBIN, SEEKABLE + 1);
    tcase_add_test(tests, close_returns_within_two_seconds_and_reaps_workers_in_any_plight);
    tcase_add_loop_test(tests, close_cuts_a_long_batch_short_and_lets_its_worker_close, 0, STYLES);
    return suite;
}

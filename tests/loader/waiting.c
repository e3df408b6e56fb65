/* The ways to wait for a batch, and the counters. */
#include <poll.h>
#include <signal.h>
#include <time.h>

#include "consumer/loader.h"
#include "support/fixture.h"

static const rf_wait modes[] = {RF_WAIT_AUTO, RF_WAIT_BLOCK, RF_WAIT_SPIN};

/* A loop test's number picks the way of waiting, and one of the three routes that a batch can take. */
enum { VARIANTS = 9 };

static rf_loader *open_variant(int variant, uint64_t length)
{
    const int way = variant / 3;
    const numbers data = {
        .style = way ? SEEKABLE : INDEXED, .length = length, .max_shards = way == 2, .transformed = way == 2};

    return open_numbers(data, (rf_options){.workers = 2, .wait = modes[variant % 3]});
}

static rf_status try_value(rf_loader *loader, uint64_t expected)
{
    rf_error error;
    rf_batch *batch;
    const rf_status status = rf_loader_try_next(loader, &batch, &error);

    require_msg(status >= RF_OK, "%s", error.message);
    require_msg(status == RF_OK ? read_batch(batch).rows->value == expected : !batch, "not batch %d", (int)expected);
    rf_batch_release(batch);
    return status;
}

START_TEST(every_way_of_waiting_gives_the_same_batches)
{
    rf_loader *loader = open_variant(_i, 1000);
    const trace t = take_epoch(loader);

    ck_assert_uint_eq(t.count, 1001);
    for (size_t i = 0; i < 1000; i++)
        require_msg(t.turns[i].rows->value == i, "batch %zu is out of turn", i);
    rf_loader_close(loader);
}
END_TEST

START_TEST(try_next_returns_at_once_and_a_wait_runs_out)
{
    hold_back(0);

    rf_loader *loader = open_variant(_i, 2);
    do
        ck_assert_int_eq(try_value(loader, 0), RF_AGAIN);
    while (rf_loader_wait(loader, 0.01));
    ck_assert(!rf_loader_wait(loader, 0));
    let_through();
    while (try_value(loader, 0) == RF_AGAIN)
        rf_loader_wait(loader, 1e9);
    assert_trace(take_epoch(loader), "1|.");
    rf_loader_close(loader);
}
END_TEST

/* The waits are backdated, so that the outcome does not depend on the machine's load. */
START_TEST(a_run_that_was_given_up_makes_the_next_wait_short)
{
    hold_back(0);

    rf_loader *loader = open_numbers((numbers){.length = 2}, (rf_options){.workers = 1, .wait = RF_WAIT_BLOCK});
    waiter *w = &loader->waiter;
    ck_assert_int_eq(try_value(loader, 0), RF_AGAIN);

    const uint64_t now = clock_now();
    w->roused = false;
    w->awake = 1;
    w->since = now - 10 * MILLISECOND;
    rfi_waiter_finish(loader);
    w->since = now - MILLISECOND;
    ck_assert(rf_loader_wait(loader, 0));
    let_through();
    rf_loader_close(loader);
}
END_TEST

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

START_TEST(an_event_loop_gets_every_batch_through_the_descriptor)
{
    hold_back(0);

    rf_loader *loader = open_variant(_i, 300);
    const int fd = rf_loader_fd(loader, NULL);
    rf_status status = RF_OK;

    ck_assert_int_gt(fd, STDERR_FILENO);
    ck_assert_int_eq(rf_loader_fd(loader, NULL), fd);
    ck_assert(is_readable(fd, 0));

    /* While nothing can come, the descriptor goes quiet. */
    do
        ck_assert_int_eq(try_value(loader, 0), RF_AGAIN);
    while (is_readable(fd, 10));
    let_through();
    for (uint64_t taken = 0; status != RF_END; taken += status == RF_OK) {
        require_msg(is_readable(fd, status == RF_OK && taken ? 0 : -1), "the descriptor is quiet after a batch");
        status = try_value(loader, taken);
        require_msg(status != RF_END || taken == 300, "the epoch ended early");
    }
    rf_loader_close(loader);
}
END_TEST

/* The read finishes while the caller is away, and its transform is asked for only when the caller comes back. */
START_TEST(a_request_that_is_posted_late_is_not_overdue)
{
    const numbers data = {.style = SEEKABLE, .length = 1, .max_shards = 1, .transformed = true};
    rf_batch *batch;

    hold_back(0);

    rf_loader *loader = open_numbers(data, (rf_options){.workers = 2, .timeout = 0.5, .epochs = 1, .prefetch = 1});
    ck_assert_int_eq(rf_loader_try_next(loader, &batch, NULL), RF_AGAIN);
    let_through();
    for (rf_worker_stats reader = {.size = sizeof reader}; !(reader.idle_seconds > 0.6); usleep(1000))
        ck_assert_int_eq(rf_loader_worker_stats(loader, 0, &reader, NULL), RF_OK);
    ck_assert_int_ge(rf_loader_try_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

START_TEST(with_no_workers_there_is_never_a_wait)
{
    rf_loader *loader = open_numbers((numbers){.length = 3}, (rf_options){0});
    const int fd = rf_loader_fd(loader, NULL);

    for (uint64_t i = 0; i <= 3; i++) {
        ck_assert(is_readable(fd, 0) && rf_loader_wait(loader, 1e9));
        ck_assert_int_eq(try_value(loader, i), i < 3 ? RF_OK : RF_END);
    }
    rf_loader_close(loader);
}
END_TEST

static volatile sig_atomic_t signals;
static call_counts *shared_counts;

/* The twentieth in a row lets the source go on. */
static void on_signal(int number)
{
    (void)number;
    if (++signals == 20)
        shared_counts->gate = 0;
}

/* They repeat, since one may come between two waits. */
static void start_signals(int flags)
{
    const struct timespec every = {.tv_nsec = 3000000};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    timer_t timer;

    shared_counts = counts();
    ck_assert_int_eq(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL), 0);
    ck_assert_int_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    ck_assert_int_eq(timer_settime(timer, 0, &(struct itimerspec){every, every}, NULL), 0);
}

START_TEST(a_signal_ends_a_wait)
{
    hold_back(0);

    rf_loader *loader = open_variant(_i % 2, 2);
    start_signals(_i / 2 ? SA_RESTART : 0);
    do {
        signals = 0;
        ck_assert_int_eq(try_value(loader, 0), RF_AGAIN);
    } while (rf_loader_wait(loader, 1e9));
    ck_assert_int_gt(signals, 0);
    let_through();
    assert_trace(take_epoch(loader), "0|1|.");
    rf_loader_close(loader);
}
END_TEST

START_TEST(next_goes_on_through_signals)
{
    hold_back(0);

    rf_loader *loader = open_variant(_i, 2);
    start_signals(0);
    assert_trace(take_epoch(loader), "0|1|.");
    ck_assert_int_ge(signals, 20);
    rf_loader_close(loader);
}
END_TEST

static rf_worker_stats worker_stats_of(rf_loader *loader, int worker)
{
    rf_worker_stats stats = {.size = sizeof stats};

    require_msg(rf_loader_worker_stats(loader, worker, &stats, NULL) == RF_OK, "there is no worker %d", worker);
    return stats;
}

/* The bounds on times are those that must hold however slow the machine is: each load sleeps half a millisecond. */
START_TEST(the_counters_add_up)
{
    const int workers = _i / 2 ? 3 : 0, counted = workers ? workers : 1;
    rf_loader *loader = open_numbers((numbers){.style = _i % 2 ? SEEKABLE : INDEXED, .length = 50, .slow = true},
                                     (rf_options){.batch_size = 4, .workers = workers, .epochs = 2});
    rf_worker_stats sum = {0};
    rf_error error;

    take_turns(loader, 28);
    for (int i = 0; i < counted; i++) {
        const rf_worker_stats own = worker_stats_of(loader, i);
        sum.samples += own.samples;
        sum.busy_seconds += own.busy_seconds;
        sum.cpu_seconds += own.cpu_seconds;
        ck_assert_double_le(own.busy_seconds + own.idle_seconds, stats_of(loader).seconds);
        ck_assert(!workers || !own.samples || (own.pid > 0 && own.pid != getpid()));
    }
    ck_assert_uint_eq(sum.samples, 100);
    ck_assert_double_ge(sum.busy_seconds, 0.05);
    ck_assert_double_gt(sum.cpu_seconds, 0);
    ck_assert_int_eq(rf_loader_worker_stats(loader, counted, &sum, &error), RF_ERR_ARGUMENT);
    assert_contains(error.message, "there is no worker");

    const rf_stats stats = stats_of(loader);
    ck_assert_int_eq(stats.workers, workers);
    ck_assert_int_eq(stats.peak_workers, counted);
    ck_assert_uint_eq(stats.batches, 26);
    ck_assert_uint_eq(stats.samples, 100);
    ck_assert_uint_eq(stats.bytes, 2400);
    ck_assert(!stats.skipped && !stats.padded && !stats.dropped && !stats.restarts && !stats.ready && !stats.in_flight);
    ck_assert_double_le(stats.wait_seconds, stats.seconds);
    rf_loader_close(loader);
}
END_TEST

START_TEST(the_counters_show_a_wait_and_what_is_in_the_ring)
{
    hold_back(0);

    rf_loader *loader = open_numbers((numbers){.length = 50, .slow = true}, (rf_options){.workers = 2, .prefetch = 5});
    await(stats_of(loader).ready == 4);
    ck_assert_uint_eq(stats_of(loader).in_flight, 5);
    ck_assert_uint_eq(stats_of(loader).prefetch, 5);
    ck_assert_uint_eq(stats_of(loader).waits, 0);
    await(worker_stats_of(loader, counts()->worker_of[1]).idle_seconds > 0.01);

    /* One wait, however often the caller tries. */
    while (try_value(loader, 0) == RF_AGAIN && rf_loader_wait(loader, 0.02))
        continue;
    let_through();
    take_turn(loader);

    const rf_stats stats = stats_of(loader);
    ck_assert_uint_eq(stats.waits, 1);
    ck_assert_double_ge(stats.wait_seconds, 0.02);
    settle(loader);
    ck_assert_double_eq(stats_of(loader).wait_seconds, stats.wait_seconds);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("waiting");
    TCase *tests = add_case(suite, "waiting");

    tcase_add_loop_test(tests, every_way_of_waiting_gives_the_same_batches, 0, VARIANTS);
    tcase_add_loop_test(tests, try_next_returns_at_once_and_a_wait_runs_out, 0, VARIANTS);
    tcase_add_loop_test(tests, an_event_loop_gets_every_batch_through_the_descriptor, 0, VARIANTS);
    tcase_add_test(tests, a_run_that_was_given_up_makes_the_next_wait_short);
    tcase_add_test(tests, a_request_that_is_posted_late_is_not_overdue);
    tcase_add_test(tests, with_no_workers_there_is_never_a_wait);
    tcase_add_loop_test(tests, a_signal_ends_a_wait, 0, 4);
    tcase_add_loop_test(tests, next_goes_on_through_signals, 0, COUNT_OF(modes));

    tests = add_case(suite, "counters");
    tcase_add_loop_test(tests, the_counters_add_up, 0, 4);
    tcase_add_test(tests, the_counters_show_a_wait_and_what_is_in_the_ring);
    return suite;
}

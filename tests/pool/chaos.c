/* Workers killed and delayed at random. The seeds fix what is done, though not where each blow lands. */
#include <signal.h>
#include <unistd.h>

#include "base/hash.h"
#include "pool/trial.h"

enum { KILLS = 150, WORKERS = 3, LENGTH = 301 };

/* Mostly small, and now and then a thousand times that, so that buffers grow all through a run. */
static size_t uneven_bytes(uint64_t id)
{
    const uint64_t draw = hash_pair(1, id);

    return draw % 16 ? draw % 100 : (draw >> 8) % 100000;
}

static void dawdle(uint64_t id)
{
    const uint64_t draw = hash_pair(id, notes[0]++);

    if (draw % 8 == 0)
        nap((draw >> 8) % (200 * MICROSECOND));
}

/* Returns once the worker has been buried, so that no later blow is aimed at an id which is free again. */
static void kill_worker(const trial *t, int worker)
{
    const uint64_t restarts = trial_stats(t).restarts;

    require(kill(trial_worker(t, worker), SIGKILL) == 0);
    await(trial_stats(t).restarts > restarts);
}

START_TEST(killed_workers_leave_batches_unchanged)
{
    const rf_options options = {.batch_size = 5, .workers = WORKERS, .shuffle = _i == MAP, .seed = 7};
    trial *t = trial_open(
        (recipe){.style = _i, .length = LENGTH, .bytes = uneven_bytes, .loading = dawdle, .transforming = dawdle},
        options);
    const unsigned descriptors = count_descriptors();

    for (uint64_t blow = 0; blow < KILLS; blow++) {
        const uint64_t draw = hash_pair((uint64_t)_i, blow);

        trial_take(t, 4 + draw % 20);
        kill_worker(t, (int)((draw >> 8) % WORKERS));
    }
    trial_finish_epoch(t);
    ck_assert_uint_eq(trial_stats(t).restarts, KILLS);
    ck_assert_uint_eq(count_descriptors(), descriptors);
    trial_close(t);
    assert_childless();
}
END_TEST

/* A timer lands anywhere, also while the caller sleeps and while other workers are dying. */
static rf_status light_fuse(int worker, rf_error *error)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const uint64_t draw = hash_pair((uint64_t)worker, notes[1]++);
    const struct itimerspec fuse = {.it_value = clock_timespec(1 + draw % (4 * MILLISECOND))};
    timer_t timer;

    /* Every fourth worker in a place is spared for long enough to do some work, however busy the machine is. */
    const struct itimerspec long_fuse = {.it_value = clock_timespec(50 * MILLISECOND)};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, ++notes[2 + worker] % 4 ? &fuse : &long_fuse, NULL) != 0)
        return rf_error_set(error, RF_ERR_RESOURCE, "cannot set a timer");
    return RF_OK;
}

START_TEST(workers_that_die_together_leave_batches_unchanged)
{
    const rf_options options = {.batch_size = 5, .workers = WORKERS, .shuffle = _i == MAP};
    trial *t =
        trial_open((recipe){.style = _i, .length = LENGTH, .bytes = uneven_bytes, .starting = light_fuse}, options);

    while (trial_stats(t).restarts < KILLS / 2)
        trial_finish_epoch(t);
    trial_close(t);
    assert_childless();
}
END_TEST

/* A request that is abandoned may be in a dying worker's hands, and its buffer must not be reused before its time. */
START_TEST(kills_among_abandoned_epochs_leave_no_stale_batch)
{
    trial *t = trial_open((recipe){.style = _i, .length = LENGTH, .bytes = uneven_bytes, .loading = dawdle},
                          (rf_options){.batch_size = 5, .workers = WORKERS});

    for (uint64_t blow = 0; blow < KILLS / 2; blow++) {
        const uint64_t draw = hash_pair(blow, (uint64_t)_i), epoch = (draw >> 16) % 4;

        trial_take(t, 4 + draw % 8);
        require(rf_loader_set_epoch(t->loader, epoch, NULL) == RF_OK);
        require(rf_loader_set_epoch(t->reference, epoch, NULL) == RF_OK);
        kill_worker(t, (int)((draw >> 8) % WORKERS));
    }
    trial_finish_epoch(t);
    trial_close(t);
}
END_TEST

START_TEST(two_thousand_tiny_epochs_with_random_delays_end)
{
    trial *t =
        trial_open((recipe){.style = _i, .length = 3, .loading = dawdle}, (rf_options){.batch_size = 2, .workers = 4});

    for (uint64_t epoch = 0; epoch < 2000; epoch++) {
        trial_finish_epoch(t);
        dawdle(epoch);
    }
    ck_assert_uint_eq(trial_stats(t).samples, 3 * 2000);
    trial_close(t);
    assert_childless();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("chaos");
    TCase *tests = add_trial_case(suite, "chaos");

    tcase_add_loop_test(tests, killed_workers_leave_batches_unchanged, 0, STYLES);
    tcase_add_loop_test(tests, workers_that_die_together_leave_batches_unchanged, 0, STYLES);
    tcase_add_loop_test(tests, kills_among_abandoned_epochs_leave_no_stale_batch, 0, STYLES);
    tcase_add_loop_test(tests, two_thousand_tiny_epochs_with_random_delays_end, 0, ONE_PASS + 1);
    return suite;
}

/* workers = RF_AUTO in a real loader: resizing changes no batch, and the count goes where it should. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash.h"
#include "consumer/loader.h"
#include "pool/trial.h"

enum { LENGTH = 203, EPOCHS = 9, MOST = 6, SHARDS = 8 };

static const style tunable[] = {WINDOWED, MAP, SEEKABLE, REPLAYED, RELAYED, ONE_PASS};

static void count_load(uint64_t id)
{
    if (hash_pair(id, notes[id]++) % 16 == 0)
        nap(100 * MICROSECOND);
}

static void count_transform(uint64_t id)
{
    notes[LENGTH + id]++;
}

static trial *open_tuned(style s)
{
    return trial_open((recipe){.style = s, .length = LENGTH, .loading = count_load, .transforming = count_transform},
                      (rf_options){.batch_size = 3,
                                   .workers = RF_AUTO,
                                   .max_workers = MOST,
                                   .shards = s == RELAYED ? 0 : SHARDS,
                                   .prefetch = 16,
                                   .epochs = EPOCHS});
}

/* Retired workers come and go, so a pidfd makes sure that the signal is for the one that the loader names. */
static bool kill_if_running(const trial *t, unsigned worker)
{
    const word *place = &t->loader->context.control->workers[worker].pid;
    const uint64_t pid = word_get(place);
    const int pidfd = pid ? (int)syscall(SYS_pidfd_open, (pid_t)pid, 0) : -1;

    if (pidfd < 0)
        return false;

    const bool killed = word_get(place) == pid && syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) == 0;
    close(pidfd);
    await(!killed || word_get(place) != pid);
    return killed;
}

/* Gives advice in the supervisor's place, every few batches. Returns how often the count of workers changed. */
static unsigned run_with_resizes(trial *t, bool kills)
{
    unsigned changes = 0;

    for (uint64_t turn = 0; rf_loader_epoch(t->loader) < EPOCHS; turn++) {
        const uint64_t draw = hash_pair(t->recipe.style, turn);
        const int before = trial_stats(t).workers;

        if (draw % 4 == 0)
            word_set(&t->loader->context.control->advice, 1 + (draw >> 8) % MOST);
        if (trial_next(t) < 0)
            ck_abort_msg("%s", t->error.message);
        if (kills && (draw >> 16) % 8 == 0)
            kill_if_running(t, (draw >> 24) % MOST);
        changes += trial_stats(t).workers != before;
    }
    return changes;
}

/* WINDOWED is left out: a shard that changes hands reads its current shuffle window again, as it does at a resume. */
START_TEST(resizing_changes_no_batch_and_loads_nothing_twice)
{
    trial *t = open_tuned(tunable[_i]);

    ck_assert_uint_ge(run_with_resizes(t, false), 2);
    ck_assert_uint_eq(trial_stats(t).restarts, 0);
    trial_close(t);
    assert_childless();
    for (uint64_t id = 0; id < LENGTH; id++) {
        ck_assert_uint_eq(notes[id], EPOCHS);
        ck_assert_uint_eq(notes[LENGTH + id], tunable[_i] == RELAYED ? EPOCHS : 0);
    }
}
END_TEST

START_TEST(resizing_among_kills_changes_no_batch)
{
    trial *t = open_tuned(tunable[_i]);

    ck_assert_uint_ge(run_with_resizes(t, true), 2);
    ck_assert_uint_ge(trial_stats(t).restarts, 10);
    trial_close(t);
    assert_childless();
}
END_TEST

static int running_workers(const trial *t)
{
    rf_worker_stats stats = {.size = sizeof stats};
    int count = 0;

    for (int i = 0; rf_loader_worker_stats(t->loader, i, &stats, NULL) == RF_OK; i++)
        count += stats.pid != 0;
    return count;
}

static int running_after_a_step(trial *t, uint64_t turn)
{
    trial_take(t, 1);
    if (turn)
        nap(turn);
    return running_workers(t);
}

static void block(uint64_t id)
{
    (void)id;
    nap(notes[0]);
}

START_TEST(workers_grow_to_the_cap_while_blocked_and_retire_for_a_slow_consumer)
{
    const style s = tunable[_i];

    notes[0] = 5 * MILLISECOND;

    trial *t =
        trial_open((recipe){.style = s, .length = 48, .loading = s == RELAYED ? NULL : block, .transforming = block},
                   (rf_options){.workers = RF_AUTO, .max_workers = 8, .shards = s == RELAYED ? 0 : 16});
    if (s == MAP || s == SEEKABLE || s == WINDOWED)
        ck_assert_int_eq(trial_stats(t).workers, 1);
    await(running_after_a_step(t, 0) >= 8);
    trial_take(t, 200);
    notes[0] = 0;
    await(running_after_a_step(t, 5 * MILLISECOND) <= 2);
    ck_assert_int_eq(trial_stats(t).peak_workers, 8);
    ck_assert_uint_eq(trial_stats(t).restarts, 0);
    trial_close(t);
    assert_childless();
}
END_TEST

enum { BALLAST = 24 << 20 };

static rf_status take_ballast(int worker, rf_error *error)
{
    static volatile char ballast[BALLAST];

    (void)worker, (void)error;
    for (size_t i = 0; i < sizeof ballast; i += KIB)
        ballast[i] = 1;
    return RF_OK;
}

/* Whatever else a worker holds is small beside its ballast, so there is room for three and never for four. */
START_TEST(workers_stay_within_max_memory)
{
    notes[0] = 5 * MILLISECOND;

    trial *t = trial_open((recipe){tunable[_i], 48, .starting = take_ballast, .loading = block},
                          (rf_options){.workers = RF_AUTO, .shards = 12, .max_memory = 4 * BALLAST - 1});
    await(running_after_a_step(t, 0) >= 3);
    trial_take(t, 250);
    ck_assert_int_eq(trial_stats(t).peak_workers, 3);
    trial_close(t);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tuning");
    TCase *forced = add_trial_case(suite, "forced"), *measured = add_trial_case(suite, "measured");

    tcase_add_loop_test(forced, resizing_changes_no_batch_and_loads_nothing_twice, 1, COUNT_OF(tunable));
    tcase_add_loop_test(forced, resizing_among_kills_changes_no_batch, 0, COUNT_OF(tunable) - 1);
    tcase_add_checked_fixture(measured, use_one_cpu, NULL);
    tcase_add_loop_test(measured, workers_grow_to_the_cap_while_blocked_and_retire_for_a_slow_consumer, 0, 5);
    tcase_add_loop_test(measured, workers_stay_within_max_memory, 1, 4);
    return suite;
}

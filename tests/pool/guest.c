/* The loader as a guest in the caller's process: its signals, children, threads and forks stay as the caller has them.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "pool/trial.h"

enum { HANDLED, HELD, RELEASED, READY };
enum { LENGTH = 120, CULPRIT = 17 };

static const rf_options usual = {.batch_size = 4, .workers = 2};

static void count_signal(int number)
{
    (void)number;
    notes[HANDLED]++;
}

static void handle(int number, void (*handler)(int))
{
    const struct sigaction action = {.sa_handler = handler};

    require(sigaction(number, &action, NULL) == 0);
}

/* An epoch in which a worker dies. */
static void run_eventful_epoch(trial *t)
{
    const uint64_t restarts = trial_stats(t).restarts;

    trial_take(t, 1);
    require(kill(trial_worker(t, 0), SIGKILL) == 0);
    await(trial_stats(t).restarts > restarts);
    trial_finish_epoch(t);
}

static void run_eventful_loader(style s)
{
    trial *t = trial_open((recipe){.style = s, .length = LENGTH}, usual);

    run_eventful_epoch(t);
    trial_close(t);
}

typedef struct {
    void (*handlers[NSIG])(int);
    int flags[NSIG], blocked[NSIG];
} signal_state;

static void read_signal_state(signal_state *s)
{
    sigset_t mask;

    memset(s, 0, sizeof *s);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};

        sigaction(number, NULL, &action);
        s->handlers[number] = action.sa_handler;
        s->flags[number] = action.sa_flags;
        s->blocked[number] = sigismember(&mask, number);
    }
}

static void assert_signal_state(const signal_state *expected)
{
    signal_state now;

    read_signal_state(&now);
    for (int number = 1; number < NSIG; number++)
        require(now.handlers[number] == expected->handlers[number] && now.flags[number] == expected->flags[number] &&
                now.blocked[number] == expected->blocked[number]);
}

START_TEST(no_handler_mask_or_descriptor_of_the_callers_changes)
{
    const unsigned descriptors = count_descriptors();
    signal_state before;
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, _i ? SIGCHLD : SIGUSR2);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    handle(SIGUSR1, count_signal);
    read_signal_state(&before);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH}, usual);
    ck_assert_int_ge(rf_loader_fd(t->loader, NULL), 0);
    run_eventful_epoch(t);
    assert_signal_state(&before);
    trial_close(t);
    assert_signal_state(&before);
    ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

static void end_at_once(void)
{
}

START_TEST(no_foreign_child_is_reaped)
{
    const pid_t foreign = start_child(end_at_once);

    await(rfi_process_state(foreign) == 'Z');
    run_eventful_loader(MAP);
    finish_child(foreign);
    assert_childless();
}
END_TEST

static void reap_any(int number)
{
    const int saved = errno;

    (void)number;
    has_children();
    errno = saved;
}

START_TEST(caller_may_ignore_sigchld_or_reap_any_child)
{
    handle(SIGCHLD, _i % 2 ? SIG_IGN : reap_any);
    run_eventful_loader(_i / 2);
    assert_childless();
}
END_TEST

static void crash_at_culprit(uint64_t id)
{
    if (id == CULPRIT)
        raise(SIGBUS);
}

START_TEST(signal_of_a_crash_is_known_though_the_caller_ignores_sigchld_and_handles_it)
{
    handle(SIGCHLD, SIG_IGN);
    handle(SIGBUS, count_signal);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .loading = crash_at_culprit}, usual);
    assert_error(t, trial_run(t), RF_ERR_WORKER, "SIGBUS");
    ck_assert_uint_eq(notes[HANDLED], 0);
    trial_close(t);
}
END_TEST

static void run_as_ordinary_user(void)
{
    become_ordinary_user();
    for (style s = 0; s < STYLES; s++)
        run_eventful_loader(s);
}

START_TEST(ordinary_user_needs_no_privilege)
{
    finish_child(start_child(run_as_ordinary_user));
    assert_childless();
}
END_TEST

static void hold_at_culprit(uint64_t id)
{
    if (id != CULPRIT)
        return;
    notes[HELD] = true;
    while (!notes[RELEASED])
        nap(MILLISECOND);
}

static int group_signal;

static void catch_signal_to_group(void)
{
    require(setpgid(0, 0) == 0);
    handle(group_signal, count_signal);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .loading = hold_at_culprit}, usual);
    trial_take(t, CULPRIT / 4);
    notes[READY] = true;
    trial_take(t, 1);

    char *saved = rf_loader_save(t->loader, NULL);
    require(saved && notes[HANDLED] == 1);
    free(saved);
    trial_finish_epoch(t);
    require(trial_stats(t).restarts == 0);
    trial_close(t);
}

START_TEST(signal_to_the_group_reaches_the_caller_once_and_loading_goes_on)
{
    group_signal = _i ? SIGTERM : SIGINT;

    const pid_t caller = start_child(catch_signal_to_group);
    await(notes[HELD] && notes[READY] && rfi_process_state(caller) == 'S');
    ck_assert_int_eq(killpg(caller, group_signal), 0);
    await(notes[HANDLED]);
    notes[RELEASED] = true;
    finish_child(caller);
    ck_assert_uint_eq(notes[HANDLED], 1);
}
END_TEST

/* As a batch scheduler does, which signals every process of the job. */
START_TEST(signal_to_every_process_runs_the_callers_handler_and_ends_no_worker)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGHUP, SIGALRM, SIGXCPU, SIGRTMIN};

    for (size_t n = 0; n < COUNT_OF(numbers); n++)
        handle(numbers[n], count_signal);

    trial *t = trial_open((recipe){.style = _i, .length = LENGTH}, usual);
    const pid_t others[] = {trial_supervisor(t), trial_worker(t, 0), trial_worker(t, 1)};
    for (size_t n = 0; n < COUNT_OF(numbers); n++) {
        for (size_t i = 0; i < COUNT_OF(others); i++)
            kill(others[i], numbers[n]);
        raise(numbers[n]);
    }
    trial_finish_epoch(t);
    trial_finish_epoch(t);
    ck_assert(trial_worker(t, 0) == others[1] && trial_worker(t, 1) == others[2]);
    ck_assert_uint_eq(trial_stats(t).restarts, 0);
    trial_close(t);
    ck_assert_uint_eq(notes[HANDLED], COUNT_OF(numbers));
}
END_TEST

START_TEST(signal_that_the_caller_does_not_handle_ends_a_worker)
{
    const int number = _i ? SIGTERM : SIGUSR1;

    handle(number, SIG_DFL);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH}, usual);
    kill(trial_worker(t, 0), number);
    await(trial_stats(t).restarts == 1);
    trial_finish_epoch(t);
    trial_close(t);
}
END_TEST

static void interrupt_parent(void)
{
    while (!notes[RELEASED]) {
        kill(getppid(), SIGUSR1);
        nap(200 * MICROSECOND);
    }
}

START_TEST(signals_end_a_wait_and_disturb_nothing_else)
{
    handle(SIGUSR1, count_signal);

    const pid_t pest = start_child(interrupt_parent);
    for (style s = 0; s < STYLES; s++)
        run_eventful_loader(s);

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .loading = hold_at_culprit}, usual);
    trial_take(t, CULPRIT / 4);
    await(trial_try_next(t) == RF_AGAIN && !rf_loader_wait(t->loader, 1000));
    handle(SIGUSR1, SIG_IGN);
    notes[RELEASED] = true;
    trial_finish_epoch(t);
    trial_close(t);
    finish_child(pest);
    assert_childless();
}
END_TEST

static void *open_in_thread(void *thread_id)
{
    *(pid_t *)thread_id = gettid();
    return trial_open((recipe){.style = SEEKABLE, .length = LENGTH}, usual);
}

START_TEST(thread_that_opened_the_loader_may_exit)
{
    pthread_t thread;
    pid_t thread_id;
    void *t;

    ck_assert_int_eq(pthread_create(&thread, NULL, open_in_thread, &thread_id), 0);
    ck_assert_int_eq(pthread_join(thread, &t), 0);
    await(!rfi_process_state(thread_id));
    run_eventful_epoch(t);
    trial_close(t);
    assert_childless();
}
END_TEST

START_TEST(several_loaders_are_open_at_once_and_close_in_any_order)
{
    trial *trials[STYLES];

    for (style s = 0; s < STYLES; s++)
        trials[s] = trial_open((recipe){.style = s, .length = LENGTH}, usual);
    for (int closed = 0; closed < STYLES; closed++) {
        for (int i = closed; i < STYLES; i++)
            run_eventful_epoch(trials[(i + _i) % STYLES]);
        trial_close(trials[(closed + _i) % STYLES]);
    }
    assert_childless();
}
END_TEST

/* ASan's allocator, unlike libc's, stays locked in a fork. With it, the threads take turns. */
static void *run_loaders(void *barrier)
{
#ifdef __SANITIZE_ADDRESS__
    const bool in_turn = true;
#else
    const bool in_turn = false;
#endif
    pthread_barrier_t *all_here = barrier;

    pthread_barrier_wait(all_here);
    for (style s = 0; s < STYLES; s++) {
        if (in_turn)
            pthread_mutex_lock(&recipe_lock);
        run_eventful_loader(s);
        if (in_turn)
            pthread_mutex_unlock(&recipe_lock);
    }
    pthread_barrier_wait(all_here);
    return NULL;
}

START_TEST(several_threads_run_loaders_at_once)
{
    const unsigned descriptors = count_descriptors();
    pthread_barrier_t all_here;
    pthread_t threads[4];

    pthread_barrier_init(&all_here, NULL, COUNT_OF(threads));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_loaders, &all_here), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_childless();
    ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

static trial *inherited;
enum { HELD_BATCHES = 2 };
static rf_batch *held[HELD_BATCHES];

static size_t page_sized_bytes(uint64_t id)
{
    return 10000 + id; /* memory is given back in whole pages */
}

static void use_and_close_inherited(void)
{
    rf_batch *batch;

    assert_error(inherited, rf_loader_next(inherited->loader, &batch, &inherited->error), RF_ERR_ARGUMENT, "fork");
    require(!batch && rf_loader_set_epoch(inherited->loader, 1, NULL) == RF_ERR_ARGUMENT);
    rf_batch_release(held[0]);
    rf_loader_close(inherited->loader);
    rf_batch_release(held[1]);
    run_eventful_loader(MAP);
}

START_TEST(fork_of_the_caller_cannot_use_or_harm_the_loader)
{
    trial *t = inherited = trial_open((recipe){.style = _i, .length = LENGTH, .bytes = page_sized_bytes}, usual);

    for (size_t i = 0; i < HELD_BATCHES; i++)
        ck_assert_int_eq(rf_loader_next(t->loader, &held[i], NULL), RF_OK);

    /* With the workers stopped, there are requests that the fork could withdraw. */
    for (int i = 0; i < usual.workers; i++)
        kill(trial_worker(t, i), SIGSTOP);
    finish_child(start_child(use_and_close_inherited));
    for (int i = 0; i < usual.workers; i++)
        kill(trial_worker(t, i), SIGCONT);
    for (size_t i = 0; i < HELD_BATCHES; i++) {
        trial_check(t, held[i]);
        rf_batch_release(held[i]);
    }
    trial_finish_epoch(t);
    run_eventful_epoch(t);
    trial_close(t);
    assert_childless();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("guest");
    TCase *tests = add_trial_case(suite, "guest");

    tcase_add_loop_test(tests, no_handler_mask_or_descriptor_of_the_callers_changes, 0, 2);
    tcase_add_test(tests, no_foreign_child_is_reaped);
    tcase_add_loop_test(tests, caller_may_ignore_sigchld_or_reap_any_child, 0, 2 * STYLES);
    tcase_add_test(tests, signal_of_a_crash_is_known_though_the_caller_ignores_sigchld_and_handles_it);
    tcase_add_test(tests, ordinary_user_needs_no_privilege);
    tcase_add_loop_test(tests, signal_to_the_group_reaches_the_caller_once_and_loading_goes_on, 0, 2);
    tcase_add_loop_test(tests, signal_to_every_process_runs_the_callers_handler_and_ends_no_worker, 0, STYLES);
    tcase_add_loop_test(tests, signal_that_the_caller_does_not_handle_ends_a_worker, 0, 2);
    tcase_add_test(tests, signals_end_a_wait_and_disturb_nothing_else);
    tcase_add_test(tests, thread_that_opened_the_loader_may_exit);
    tcase_add_loop_test(tests, several_loaders_are_open_at_once_and_close_in_any_order, 0, 2);
    tcase_add_test(tests, several_threads_run_loaders_at_once);
    tcase_add_loop_test(tests, fork_of_the_caller_cannot_use_or_harm_the_loader, 0, STYLES);
    return suite;
}

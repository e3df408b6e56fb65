/* The caller or the supervisor goes, in any way, and nothing is left: no worker, and no child of a callback. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "pool/trial.h"

enum { SETTLED, SUPERVISOR, FORK, GO };
enum { WORKERS = 3, LENGTH = 1000, HARMLESS = 8 };

/* The circumstances of a caller. */
enum {
    IN_CALLBACK = 1 << 0, /* the workers never return; otherwise they fill the ring */
    CHILDREN = 1 << 1,    /* each has a child, a grandchild whose parent has gone, and another program running */
    SESSIONS = 1 << 2,    /* the forks among those have left the process group */
    LIVING_FORK = 1 << 3, /* of the caller, with all its descriptors */
    NO_SIGCHLD = 1 << 4,
    NO_PIDFD = 1 << 5,
    ORDINARY = 1 << 6,
};

static int circumstances;

static void settle_for_good(void)
{
    if (circumstances & SESSIONS)
        require(setsid() > 0);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    notes[SETTLED]++;
    hang();
}

static void leave_an_orphan(void)
{
    start_child(settle_for_good);
}

static rf_status start_children(int worker, rf_error *error)
{
    const char *const command[] = {"sleep", "100", NULL};
    pid_t pid;

    (void)worker, (void)error;
    if (circumstances & CHILDREN) {
        start_child(settle_for_good);
        finish_child(start_child(leave_an_orphan));
        require(posix_spawnp(&pid, command[0], NULL, NULL, (char *const *)command, environ) == 0);
    }
    notes[SETTLED]++;
    return RF_OK;
}

static void hang_in_callback(uint64_t id)
{
    if (id < HARMLESS || !(circumstances & IN_CALLBACK))
        return;
    notes[SETTLED]++;
    hang();
}

static void refuse_pidfd(void)
{
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 1, 0),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_send_signal, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog program = {COUNT_OF(filter), filter};

    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    require(syscall(SYS_pidfd_open, getpid(), 0) < 0 && errno == ENOSYS);
}

static void live_on(void)
{
    hang();
}

/* Returns when every process is where the circumstances say. */
static trial *open_and_settle(void)
{
    const uint64_t each = 1 + !!(circumstances & IN_CALLBACK) + 2 * !!(circumstances & CHILDREN);

    if (circumstances & NO_SIGCHLD)
        signal(SIGCHLD, SIG_IGN);
    if (circumstances & NO_PIDFD)
        refuse_pidfd();
    if (circumstances & ORDINARY)
        become_ordinary_user();

    trial *t =
        trial_open((recipe){.style = MAP, .length = LENGTH, .starting = start_children, .loading = hang_in_callback},
                   (rf_options){.workers = WORKERS, .prefetch = 16, .epochs = 1});
    await(notes[SETTLED] == WORKERS * each && (circumstances & IN_CALLBACK || trial_stats(t).ready == 16));
    if (circumstances & LIVING_FORK)
        notes[FORK] = (uint64_t)start_child(live_on);
    notes[SUPERVISOR] = (uint64_t)trial_supervisor(t);
    return t;
}

static void call_and_hang(void)
{
    open_and_settle();
    hang();
}

static pid_t start_caller(void (*body)(void), int how)
{
    clear_notes();
    circumstances = how;

    const pid_t caller = start_child(body);
    await(notes[SUPERVISOR] || rfi_process_state(caller) == 'Z');
    if (!notes[SUPERVISOR])
        finish_child(caller);
    return caller;
}

static bool has_ended(pid_t pid)
{
    const char now = rfi_process_state(pid);

    return now == 'Z' || !now;
}

/* The time until the supervisor has ended. Then all that is left must be `survivors`, which the test ends itself. */
static uint64_t time_to_clear(uint64_t start, pid_t caller)
{
    const pid_t survivors[] = {caller, (pid_t)notes[FORK]};

    await(has_ended((pid_t)notes[SUPERVISOR]));
    for (size_t i = 0; i < COUNT_OF(survivors); i++)
        if (survivors[i])
            require(!has_ended(survivors[i]) && kill(survivors[i], SIGKILL) == 0);
    await(!has_children());
    return clock_now() - start;
}

static uint64_t kill_caller(int how)
{
    const pid_t caller = start_caller(call_and_hang, how);
    const uint64_t start = clock_now();

    kill(caller, SIGKILL);
    return time_to_clear(start, 0);
}

static const int callers[] = {0,
                              IN_CALLBACK,
                              CHILDREN,
                              IN_CALLBACK | CHILDREN | SESSIONS,
                              IN_CALLBACK | CHILDREN | SESSIONS | LIVING_FORK,
                              IN_CALLBACK | CHILDREN | SESSIONS | NO_SIGCHLD | ORDINARY,
                              IN_CALLBACK | CHILDREN | SESSIONS | NO_PIDFD | LIVING_FORK};

START_TEST(killed_caller_leaves_nothing_after_a_second)
{
    assert_within(SECOND, kill_caller, callers[_i]);
}
END_TEST

static void call_and_exec(void)
{
    open_and_settle();
    await(notes[GO]);
    execlp("sleep", "sleep", "100", NULL);
    ck_abort_msg("cannot run sleep");
}

static uint64_t replace_caller(int how)
{
    const pid_t caller = start_caller(call_and_exec, how);

    notes[GO] = true;
    return time_to_clear(clock_now(), caller);
}

START_TEST(caller_that_execs_leaves_nothing_after_a_second)
{
    assert_within(SECOND, replace_caller, callers[_i]);
}
END_TEST

static void call_several_and_hang(void)
{
    for (int i = 0; i < 3; i++)
        trial_take(trial_open((recipe){.style = SEEKABLE, .length = LENGTH}, (rf_options){.workers = 2}), 1);
    call_and_hang();
}

/* Each supervisor has inherited the caller's ends of the earlier ones' sockets. */
static uint64_t kill_caller_of_several(int how)
{
    kill(start_caller(call_several_and_hang, how), SIGKILL);
    return time_to_clear(clock_now(), 0);
}

START_TEST(killed_caller_of_several_loaders_leaves_nothing_after_a_second)
{
    assert_within(SECOND, kill_caller_of_several, IN_CALLBACK | CHILDREN);
}
END_TEST

static uint64_t kill_caller_and_supervisor(int how)
{
    const pid_t caller = start_caller(call_and_hang, how);

    kill((pid_t)notes[SUPERVISOR], SIGKILL);
    kill(caller, SIGKILL);
    return time_to_clear(clock_now(), 0);
}

START_TEST(caller_and_supervisor_killed_together_leave_nothing_after_a_second)
{
    assert_within(SECOND, kill_caller_and_supervisor, IN_CALLBACK | CHILDREN);
}
END_TEST

static void run_job(void)
{
    trial *t =
        trial_open((recipe){.style = MAP, .length = 100}, (rf_options){.batch_size = 8, .workers = 2, .shuffle = true});

    for (;;) {
        trial_finish_epoch(t);
        notes[circumstances]++;
    }
}

static void open_and_close_for_ever(void)
{
    for (;;) {
        trial_whole((recipe){.style = SEEKABLE, .length = 4}, (rf_options){.workers = 2});
        notes[circumstances]++;
    }
}

/* Private folders, so that whatever is in them afterwards is the jobs' own litter. */
static void restart_two_jobs(void)
{
    const bool private = mount_private_tmpfs("/dev/shm", "") && chdir("/dev/shm") == 0;

    adopt_orphans();
    setenv("TMPDIR", "/dev/shm", true);
    for (uint64_t round = 0; round < 20; round++) {
        pid_t jobs[2];

        clear_notes();
        for (circumstances = 0; circumstances < 2; circumstances++)
            jobs[circumstances] = start_child(circumstances ? run_job : open_and_close_for_ever);
        await(notes[0] && notes[1]);
        nap(round * 150 * MICROSECOND);
        kill(jobs[0], SIGKILL);
        kill(jobs[1], SIGKILL);
    }
    await(!has_children());
    require(!private || system("test -z \"$(ls -A /dev/shm)\"") == 0);
}

START_TEST(two_jobs_killed_and_restarted_twenty_times_leave_nothing)
{
    finish_child(start_child(restart_two_jobs));
}
END_TEST

/* Runs `body` as a caller of its own, since some circumstances cannot be undone, and then looks for what is left. */
static void run_caller(void (*body)(void), int how)
{
    clear_notes();
    circumstances = how;
    finish_child(start_child(body));
    await(!has_children());
}

static void close_and_look(void)
{
    adopt_orphans();
    trial_close(open_and_settle());
    assert_childless();
}

START_TEST(close_ends_the_children_of_callbacks)
{
    run_caller(close_and_look, CHILDREN | SESSIONS | (_i == 1 ? NO_PIDFD : _i == 2 ? NO_SIGCHLD : 0));
}
END_TEST

static rf_status (*next_of_caller)(trial *);

static void lose_supervisor(void)
{
    rf_status status;

    adopt_orphans();

    trial *t = open_and_settle();
    kill(trial_supervisor(t), SIGKILL);
    if (!(circumstances & IN_CALLBACK))
        await(has_ended(trial_supervisor(t))); /* or the workers might finish the epoch first */
    do
        status = next_of_caller(t);
    while (status == RF_OK);
    assert_error(t, status, RF_ERR_WORKER,
                 circumstances & NO_SIGCHLD ? "supervisor has died" : "supervisor was killed");
    await(!has_children());
    assert_error(t, trial_run(t), RF_ERR_WORKER, "supervisor");

    /* The way out that the message gives. */
    char *saved = rf_loader_save(t->loader, NULL);
    trial *resumed = trial_open((recipe){.style = MAP, .length = LENGTH}, (rf_options){.workers = 1, .resume = saved});
    trial_finish_epoch(resumed);
    require(saved && trial_stats(t).samples + trial_stats(resumed).samples == LENGTH);
    trial_close(resumed);
    trial_close(t);
    free(saved);
}

static const int bereaved[] = {CHILDREN, IN_CALLBACK | CHILDREN, IN_CALLBACK | CHILDREN | NO_SIGCHLD | ORDINARY,
                               IN_CALLBACK | CHILDREN | NO_PIDFD};

START_TEST(killed_supervisor_is_an_error_and_leaves_nothing)
{
    next_of_caller = _i % 2 ? trial_poll_next : trial_next;
    run_caller(lose_supervisor, bereaved[_i / 2]);
}
END_TEST

static void signal_supervisor_and_close(int number)
{
    trial *t = open_and_settle();
    const pid_t pid = trial_supervisor(t);

    kill(pid, number);
    await(number == SIGKILL ? has_ended(pid) : rfi_process_state(pid) == 'T');

    const uint64_t start = clock_now();
    trial_close(t);
    notes[GO] = clock_now() - start;
    require(!rfi_process_state(pid));
}

static void kill_supervisor_and_close(void)
{
    signal_supervisor_and_close(SIGKILL);
}

static void stop_supervisor_and_close(void)
{
    signal_supervisor_and_close(SIGSTOP);
}

static uint64_t close_with_supervisor_killed(int how)
{
    run_caller(kill_supervisor_and_close, how);
    return notes[GO];
}

static uint64_t close_with_supervisor_stopped(int how)
{
    run_caller(stop_supervisor_and_close, how);
    return notes[GO];
}

START_TEST(close_reaps_a_killed_supervisor_within_two_seconds)
{
    assert_within(2 * SECOND, close_with_supervisor_killed, bereaved[_i]);
}
END_TEST

START_TEST(close_with_a_stopped_supervisor_leaves_nothing_within_two_seconds)
{
    assert_within(2 * SECOND, close_with_supervisor_stopped, CHILDREN | SESSIONS | (_i ? NO_PIDFD : 0));
}
END_TEST

static void hang_before_second_worker(void *context, int worker)
{
    (void)context;
    if (worker == 1)
        settle_for_good();
}

static void close_with_a_stuck_hook(void)
{
    const rf_hooks hooks = {sizeof hooks, .before_fork = hang_before_second_worker};

    if (circumstances & NO_PIDFD)
        refuse_pidfd();

    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .starting = start_children},
                          (rf_options){.workers = 2, .hooks = &hooks});
    await(notes[SETTLED] == 4);

    const uint64_t start = clock_now();
    trial_close(t);
    notes[GO] = clock_now() - start;
    assert_childless();
}

static uint64_t close_with_supervisor_stuck(int how)
{
    run_caller(close_with_a_stuck_hook, how);
    return notes[GO];
}

START_TEST(close_with_a_stuck_supervisor_leaves_nothing_within_two_seconds)
{
    assert_within(2 * SECOND, close_with_supervisor_stuck, CHILDREN | (_i ? NO_PIDFD : 0));
}
END_TEST

START_TEST(stopped_supervisor_holds_up_only_the_replacing_of_workers)
{
    trial *t =
        trial_open_impatient((recipe){.style = MAP, .length = LENGTH}, (rf_options){.workers = 1, .prefetch = 4});
    const pid_t worker = trial_worker(t, 0), supervisor = trial_supervisor(t);
    rf_status status;

    kill(supervisor, SIGSTOP);
    await(rfi_process_state(supervisor) == 'T');
    await(trial_run(t) == RF_END);
    kill(worker, SIGKILL);
    await(has_ended(worker));
    do
        status = _i ? trial_poll_next(t) : trial_next(t);
    while (status == RF_OK);
    assert_error(t, status, RF_ERR_TIMEOUT, "supervisor");
    kill(supervisor, SIGCONT);
    await(trial_run(t) == RF_END);
    trial_close(t);
    assert_childless();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("orphans");
    TCase *caller = add_trial_case(suite, "caller"), *supervisor = add_trial_case(suite, "supervisor");

    tcase_add_loop_test(caller, killed_caller_leaves_nothing_after_a_second, 0, COUNT_OF(callers));
    tcase_add_loop_test(caller, caller_that_execs_leaves_nothing_after_a_second, 0, COUNT_OF(callers));
    tcase_add_test(caller, killed_caller_of_several_loaders_leaves_nothing_after_a_second);
    tcase_add_test(caller, caller_and_supervisor_killed_together_leave_nothing_after_a_second);
    tcase_add_test(caller, two_jobs_killed_and_restarted_twenty_times_leave_nothing);
    tcase_add_loop_test(caller, close_ends_the_children_of_callbacks, 0, 3);
    tcase_add_loop_test(supervisor, killed_supervisor_is_an_error_and_leaves_nothing, 0, 2 * COUNT_OF(bereaved));
    tcase_add_loop_test(supervisor, close_reaps_a_killed_supervisor_within_two_seconds, 0, COUNT_OF(bereaved));
    tcase_add_loop_test(supervisor, close_with_a_stopped_supervisor_leaves_nothing_within_two_seconds, 0, 2);
    tcase_add_loop_test(supervisor, close_with_a_stuck_supervisor_leaves_nothing_within_two_seconds, 0, 2);
    tcase_add_loop_test(supervisor, stopped_supervisor_holds_up_only_the_replacing_of_workers, 0, 2);
    return suite;
}

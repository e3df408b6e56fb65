/* Real processes and threads at full speed. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "replay/backoff.h"
#include "replay/cases.h"

enum { PUSHERS = 3 };

static rf_replay *inherited;
static uint64_t next_key;

static void kill_child(pid_t pid)
{
    int status;

    require(kill(pid, SIGKILL) == 0 && waitpid(pid, &status, 0) == pid);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void push_and_update(void)
{
    for (uint64_t key = next_key, count = 1;; key += count, count = count % 40 + 1) {
        push(inherited, key, count, inherited->ratings);
        if (inherited->ratings)
            update(inherited, rf_replay_pushed(inherited) - 1, (double)count);
    }
}

static pid_t start_pusher(void)
{
    next_key += UINT64_C(1000000000000);
    return start_child(push_and_update);
}

START_TEST(pushers_killed_at_random_tear_nothing_and_lose_no_capacity)
{
    const uint64_t capacity = (uint64_t[]){1, 5, 300}[_i / 2];
    pid_t pushers[PUSHERS];

    inherited =
        make((rf_replay_spec){.capacity = capacity, .alpha = _i % 2, .episode_ends = row_ends, .max_pushers = 4});
    push(inherited, 0, capacity, false);
    for (int i = 0; i < PUSHERS; i++)
        pushers[i] = start_pusher();
    for (uint64_t round = 0; round < 20; round++) {
        const uint64_t goal = rf_replay_pushed(inherited) + 1000, victim = hash_pair(1, round) % PUSHERS;

        for (int calls = 0; calls < 20 || rf_replay_pushed(inherited) < goal; calls++)
            sample(inherited, 64, (rf_replay_draw){.steps = capacity > 100 ? calls % 4 : 0});
        kill_child(pushers[victim]);
        pushers[victim] = start_pusher();
    }
    for (int i = 0; i < PUSHERS; i++)
        kill_child(pushers[i]);
    sample(inherited, 1, (rf_replay_draw){0});
    if (inherited->ratings)
        assert_trees_true(inherited);
    assert_nothing_lost(inherited);
    rf_replay_close(inherited);
}
END_TEST

static void *push_from_a_thread(void *first_key)
{
    for (uint64_t key = *(uint64_t *)first_key; key < *(uint64_t *)first_key + 700; key += 7) {
        push(inherited, key, 7, false);
        sample(inherited, 7, (rf_replay_draw){0});
    }
    return NULL;
}

START_TEST(threads_that_share_a_buffer_and_too_few_slots_lose_no_row)
{
    uint64_t first_keys[] = {0, 700, 1400, 2100};
    pthread_t threads[COUNT_OF(first_keys)];

    inherited = make((rf_replay_spec){.capacity = 2800, .alpha = 1, .max_pushers = 2});
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, push_from_a_thread, &first_keys[i]) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(rf_replay_pushed(inherited), 2800);
    assert_trees_true(inherited);
    assert_frequencies(inherited, (rf_replay_draw){.uniform = true}, 0, NULL, 2800);
    rf_replay_close(inherited);
}
END_TEST

static void sample_with_system_calls_forbidden(void)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};

    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
    for (uint64_t call = 0; call < 3000; call++)
        sample(inherited, 16, (rf_replay_draw){.steps = call % 3, .beta = 0.5, .uniform = call % 2});
    syscall(SYS_exit_group, 0);
}

/* Any 3 rows of one pusher hold a run of 2. */
START_TEST(sampling_makes_no_system_call_even_in_a_tiny_buffer_at_full_speed)
{
    inherited = make((rf_replay_spec){.capacity = 3, .alpha = 1, .episode_ends = row_ends});
    const pid_t pusher = start_pusher();

    await(rf_replay_length(inherited) == 3);
    finish_child(start_child(sample_with_system_calls_forbidden));
    kill_child(pusher);
    rf_replay_close(inherited);
}
END_TEST

static void request_backoff_and_die(void)
{
    for (backoff_request p = {0}; !p.posted;)
        rfi_backoff_miss(inherited, &p);
}

START_TEST(a_dead_samplers_backoff_lapses)
{
    inherited = make((rf_replay_spec){.capacity = 3});
    finish_child(start_child(request_backoff_and_die));
    ck_assert(inherited->head->backoff);
    push(inherited, 0, 3, false);
    ck_assert(!inherited->head->backoff);
    rf_replay_close(inherited);
}
END_TEST

void add_race_tests(TCase *tests)
{
    tcase_add_loop_test(tests, pushers_killed_at_random_tear_nothing_and_lose_no_capacity, 0, 6);
    tcase_add_test(tests, threads_that_share_a_buffer_and_too_few_slots_lose_no_row);
    tcase_add_test(tests, sampling_makes_no_system_call_even_in_a_tiny_buffer_at_full_speed);
    tcase_add_test(tests, a_dead_samplers_backoff_lapses);
}

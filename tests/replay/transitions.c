/*
 * Vector environments, frame stacks and n-step returns. An environment's steps are numbered on through its episodes,
 * and everything about a step follows from its key, so any transition can be checked by itself.
 */
#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "pool/tracer.h"
#include "replay/cases.h"

/* Episodes are terminated and truncated in turn. A final observation is its last step's key with FINAL added. */
enum { ENVS = 3, LENGTH = 5, FRAMES = 3, N_STEP = 3, WIDTH = 9, DRAWS = 64, FINAL = 1 << 30 };
#define KEYS_AN_ENV UINT64_C(10000000000)
#define GAMMA 0.5

static const rf_field step_fields[] = {{.name = "key", .dtype = RF_UINT64},
                                       {.name = "terminated", .dtype = RF_BOOL},
                                       {.name = "obs", .dtype = RF_UINT64, .ndim = 1, .shape = {WIDTH}},
                                       {.name = "reward", .dtype = RF_FLOAT32},
                                       {.name = "truncated", .dtype = RF_BOOL}};

typedef struct {
    uint64_t keys[DRAWS], obs[DRAWS][FRAMES][WIDTH], next_obs[DRAWS][FRAMES][WIDTH];
    float rewards[DRAWS], discounts[DRAWS];
    bool terminated[DRAWS], truncated[DRAWS];
} transitions;

/* A vector environment. */
typedef struct {
    uint64_t keys[ENVS];
    bool resetting[ENVS];
} player;

static rf_replay *buffer;

static bool is_last(uint64_t key)
{
    return key % LENGTH == LENGTH - 1;
}

static bool terminates(uint64_t key)
{
    return is_last(key) && key / LENGTH % 2 == 0;
}

static float reward_of(uint64_t key)
{
    return (float)(key % 64);
}

static void draw_frame(uint64_t *frame, uint64_t key)
{
    for (int i = 0; i < WIDTH; i++)
        frame[i] = key + (uint64_t)i;
}

static void open_buffer(uint64_t capacity, double alpha, rf_autoreset autoreset)
{
    const rf_replay_spec spec = {.size = sizeof spec,
                                 .fields = step_fields,
                                 .field_count = COUNT_OF(step_fields),
                                 .capacity = capacity,
                                 .alpha = alpha,
                                 .episode_ends = (const char *[]){"terminated", "truncated", NULL},
                                 .max_pushers = 4,
                                 .num_envs = ENVS,
                                 .autoreset = autoreset,
                                 .observations = (const char *[]){"obs", NULL}};
    rf_error error;

    rf_replay_close(buffer);
    buffer = rf_replay_create(&spec, &error);
    require_msg(buffer, "%s", error.message);
}

static player new_player(uint64_t number)
{
    player p = {0};

    for (uint64_t env = 0; env < ENVS; env++)
        p.keys[env] = (number * ENVS + env) * KEYS_AN_ENV;
    return p;
}

static void play(player *p, int steps)
{
    const bool next_step = rf_replay_describe(buffer)->autoreset == RF_AUTORESET_NEXT_STEP;
    uint64_t keys[ENVS], obs[ENVS][WIDTH], finals[ENVS][WIDTH];
    bool terminated[ENVS], truncated[ENVS];
    float rewards[ENVS];
    const void *const columns[] = {keys, terminated, obs, rewards, truncated}, *const final_obs[] = {finals};

    for (; steps > 0; steps--) {
        for (int env = 0; env < ENVS; env++) {
            keys[env] = p->resetting[env] ? p->keys[env] - 1 + FINAL : p->keys[env]++;
            terminated[env] = !p->resetting[env] && terminates(keys[env]);
            truncated[env] = !p->resetting[env] && is_last(keys[env]) && !terminated[env];
            p->resetting[env] = next_step && (terminated[env] || truncated[env]);
            rewards[env] = reward_of(keys[env]);
            draw_frame(obs[env], keys[env]);
            draw_frame(finals[env], keys[env] + FINAL);
        }
        require(rf_replay_push_envs(buffer, columns, ENVS, NULL, NULL, next_step ? NULL : final_obs, NULL) == RF_OK);
    }
}

/* The stack that ends with the observation number `t` of the episode that begins with `start`. */
static void assert_stack(uint64_t (*stack)[WIDTH], uint64_t start, int t, bool may_lack_final)
{
    for (int i = 0; i < FRAMES; i++) {
        const int own = t - (FRAMES - 1) + i;
        uint64_t key = start + clamp_u64(own < 0 ? 0 : (uint64_t)own, 0, LENGTH - 1), frame[WIDTH];

        if (own == LENGTH && !(may_lack_final && stack[i][0] == key))
            key += FINAL;
        draw_frame(frame, key);
        require_msg(memcmp(frame, stack[i], sizeof frame) == 0, "frame %" PRIu64 " is in place of %" PRIu64,
                    stack[i][0], key);
    }
}

/* While pushers run, a transition may stop at whichever step was the latest. Returns the steps that it has. */
static int check_transition(transitions *b, size_t i, bool settled)
{
    const uint64_t key = b->keys[i];
    const int t = (int)(key % LENGTH);
    const int horizon = b->terminated[i] ? LENGTH - t : (int)lroundf(-log2f(b->discounts[i]));
    const uint64_t last = key + (uint64_t)horizon - 1;
    double sum = 0;

    require(key % KEYS_AN_ENV < FINAL && horizon >= 1 && horizon <= N_STEP && t + horizon <= LENGTH);
    for (int step = 0; step < horizon; step++)
        sum += pow(GAMMA, step) * reward_of(key + (uint64_t)step);
    require(b->rewards[i] == sum);
    require(b->terminated[i] == terminates(last) && b->truncated[i] == (is_last(last) && !terminates(last)));
    require(b->discounts[i] == (terminates(last) ? 0 : pow(GAMMA, horizon)));
    assert_stack(b->obs[i], key - (uint64_t)t, t, false);
    assert_stack(b->next_obs[i], key - (uint64_t)t, t + horizon, !settled && terminates(last));
    return horizon;
}

static rf_status draw_into(transitions *b, size_t count, rf_error *error)
{
    const rf_replay_draw draw = {.size = sizeof draw,
                                 .frames = FRAMES,
                                 .n_step = N_STEP,
                                 .gamma = GAMMA,
                                 .next_obs = (void *[]){b->next_obs},
                                 .discounts = b->discounts};

    return rf_replay_sample(buffer, (void *[]){b->keys, b->terminated, b->obs, b->rewards, b->truncated}, count, &draw,
                            error);
}

static void assert_transitions_true(size_t count)
{
    transitions b;
    rf_error error;

    require_msg(draw_into(&b, count, &error) == RF_OK, "%s", error.message);
    for (size_t i = 0; i < count; i++)
        check_transition(&b, i, false);
}

/* Each environment's steps from `first` to before `end` come, equally often, and none looks past `end`. */
static void assert_steps_drawn(uint64_t first, uint64_t end)
{
    enum { CALLS = 300, MOST_STEPS = 20 };
    const double expected = (double)CALLS * DRAWS / (double)(ENVS * (end - first));
    int seen[ENVS][MOST_STEPS] = {0};
    transitions b;

    for (int call = 0; call < CALLS; call++) {
        require(draw_into(&b, DRAWS, NULL) == RF_OK);
        for (size_t i = 0; i < DRAWS; i++) {
            const uint64_t env = b.keys[i] / KEYS_AN_ENV, step = b.keys[i] % KEYS_AN_ENV;
            const uint64_t left = min_u64(end - step, LENGTH - step % LENGTH);

            require_msg(env < ENVS && step >= first && step < end, "key %" PRIu64 " came", b.keys[i]);
            require((uint64_t)check_transition(&b, i, true) == min_u64(left, N_STEP));
            seen[env][step]++;
        }
    }
    for (int env = 0; env < ENVS; env++)
        for (uint64_t step = first; step < end; step++)
            require(fabs(seen[env][step] - expected) < 6 * sqrt(expected));
}

static void save_and_load(void)
{
    require(rf_replay_save(buffer, scratch_path("saved"), NULL) == RF_OK);
    rf_replay_close(buffer);
    buffer = rf_replay_load(scratch_path("saved"), NULL);
    require(buffer);
}

/* Steps 0 to 13, of which the last has no outcome yet, and two final observations. */
static void play_into_the_third_episode(uint64_t capacity, int variant)
{
    player p = new_player(0);

    open_buffer(capacity, variant >= 2, variant % 2 ? RF_AUTORESET_NEXT_STEP : RF_AUTORESET_SAME_STEP);
    play(&p, variant % 2 ? 16 : 14);
    ck_assert_uint_eq(rf_replay_pushed(buffer), 16 * ENVS);
}

START_TEST(every_state_is_drawn_equally_often_with_its_whole_horizon)
{
    play_into_the_third_episode(100, _i);
    assert_steps_drawn(0, 13);
    save_and_load();
    assert_steps_drawn(0, 13);
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

/* The buffer holds the steps from 6 on, so the first whole stack is that of 8. */
START_TEST(frames_that_are_overwritten_are_not_taken_for_an_episodes_start)
{
    play_into_the_third_episode(9 * ENVS, _i);
    for (int saves = 0; saves < 3; saves++) {
        assert_steps_drawn(8, 13);
        save_and_load();
    }
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

static uint64_t players;

static void play_for_ever(void)
{
    player p = new_player(players);

    for (;;)
        play(&p, 1);
}

static pid_t start_player(void)
{
    players++;
    return start_child(play_for_ever);
}

static void kill_player(pid_t pid)
{
    int status;

    require(kill(pid, SIGKILL) == 0 && waitpid(pid, &status, 0) == pid && WIFSIGNALED(status));
}

START_TEST(transitions_stay_true_while_pushers_race_and_die)
{
    open_buffer(100, _i, _i ? RF_AUTORESET_NEXT_STEP : RF_AUTORESET_SAME_STEP);
    pid_t pids[] = {start_player(), start_player()};

    await(rf_replay_length(buffer) == 100);
    for (int round = 0; round < 10; round++) {
        const uint64_t goal = rf_replay_pushed(buffer) + 1000;

        for (int calls = 0; calls < 20 || rf_replay_pushed(buffer) < goal; calls++)
            assert_transitions_true(DRAWS);
        kill_player(pids[round % 2]);
        pids[round % 2] = start_player();
    }
    require(rf_replay_save(buffer, scratch_path("among pushes"), NULL) == RF_OK);
    kill_player(pids[0]);
    kill_player(pids[1]);
    assert_transitions_true(DRAWS);
    assert_nothing_lost(buffer);
    rf_replay_close(buffer);

    /* The pushers may have left the saver only scattered rows. */
    transitions b;
    buffer = rf_replay_load(scratch_path("among pushes"), NULL);
    require(buffer);
    if (draw_into(&b, 1, NULL) != RF_ERR_STATE)
        assert_transitions_true(DRAWS);
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

enum { STARTING, READY, ALLOWED, CALLING, CALLED };
static atomic_int *stage;

static void sample_when_allowed(void)
{
    transitions b;

    for (*stage = READY; *stage != ALLOWED;)
        sched_yield();
    *stage = CALLING;

    const rf_status status = draw_into(&b, DRAWS / 4, NULL);
    *stage = CALLED;
    require(status == RF_OK);
    for (size_t i = 0; i < DRAWS / 4; i++)
        check_transition(&b, i, false);
}

/* Every so many of its instructions, a sampler loses most of the buffer. The periods fall on each part of a draw. */
START_TEST(a_sampler_that_is_overtaken_anywhere_in_a_walk_gives_true_transitions)
{
    const size_t period = (size_t[]){37, 101, 211, 499}[_i];
    player p = new_player(0);

    use_one_cpu();
    stage = shared_memory(sizeof *stage);
    open_buffer(7 * ENVS, 0, RF_AUTORESET_NEXT_STEP);
    play(&p, 10);
    assert_transitions_true(1);

    const pid_t pid = start_child(sample_when_allowed);
    while (*stage != READY)
        sched_yield();
    tracer_seize(pid);
    *stage = ALLOWED;
    for (size_t steps = 0; *stage != CALLED && steps < 10000; steps++) {
        tracer_step(pid);
        if (steps % period == 0 && !buffer->head->backoff)
            play(&p, 1 + (int)(steps / period % 7));
    }
    tracer_release(pid);
    finish_child(pid);
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

START_TEST(the_file_of_a_vector_environment_is_as_documented)
{
    enum { HEAD = 48, SPEC = 32, FIELD = 72, ROLES_AT = 4, RECORD = 24, KIND_AT = 20, ROW = 8 + 1 + 8 * WIDTH + 4 + 1 };
    const uint32_t roles[] = {0, 1 + 8, 2, 4, 1}, kinds[] = {1, 0, 0, 0, 0, 2, 1};
    unsigned char file[4096], *at = file + HEAD + SPEC;
    player p = new_player(0);

    open_buffer(100, 0, RF_AUTORESET_NEXT_STEP);
    play(&p, COUNT_OF(kinds));
    save_and_load();

    FILE *in = fopen(scratch_path("saved"), "rb");
    require(in);
    const size_t size = fread(file, 1, sizeof file, in);
    fclose(in);
    ck_assert_mem_eq(file + 8, &(uint32_t){2}, 4);
    for (size_t f = 0; f < COUNT_OF(roles); at += FIELD + strlen(step_fields[f++].name) + 1)
        ck_assert_mem_eq(at + ROLES_AT, &roles[f], 4);
    ck_assert_mem_eq(at, ((uint32_t[]){ENVS, 1}), 8);
    at += 8;
    for (size_t row = 0; row < ENVS * COUNT_OF(kinds); row++, at += RECORD + ROW)
        ck_assert_mem_eq(at + KIND_AT, &kinds[row / ENVS], 4);
    ck_assert_uint_eq(size, (size_t)(at - file) + 8);
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

/* Python's tests have the refusals that it can reach. */
START_TEST(what_only_c_can_get_wrong_is_refused)
{
    static transitions b;
    void *const columns[] = {b.keys, b.terminated, b.obs, b.rewards, b.truncated}, *const no_column[] = {NULL};
    const void *const *rows = (const void *const *)columns;
    const rf_replay_draw no_next = {.size = sizeof no_next, .next_obs = no_column};
    const rf_replay_draw no_gamma = {.size = sizeof no_gamma, .discounts = b.discounts};
    const rf_replay_draw bad_gamma = {.size = sizeof bad_gamma, .gamma = NAN};
    const rf_replay_draw aimed = {.size = sizeof aimed, .gamma = 1, .discounts = b.discounts};

    open_buffer(100, 0, RF_AUTORESET_DISABLED);
    assert_refused(rf_replay_push_envs(buffer, rows, ENVS, NULL, NULL, (const void *[]){NULL}, &error), RF_ERR_ARGUMENT,
                   "`final_obs`: the column of field \"obs\" is NULL");
    assert_refused(rf_replay_sample(buffer, columns, 1, &no_next, &error), RF_ERR_ARGUMENT, "`next_obs`: the column");
    assert_refused(rf_replay_sample(buffer, columns, 1, &no_gamma, &error), RF_ERR_ARGUMENT, "needs `gamma`");
    assert_refused(rf_replay_sample(buffer, columns, 1, &bad_gamma, &error), RF_ERR_ARGUMENT, "`gamma` is nan");
    assert_refused(rf_source_from_replay(buffer, &aimed, 0, 0, 0, &error), RF_ERR_ARGUMENT, "leave them NULL");
    rf_replay_close(buffer);

    buffer = make((rf_replay_spec){.capacity = 5});
    rf_replay_spec spec = *rf_replay_describe(buffer);
    assert_refused(rf_replay_push_envs(buffer, rows, 1, NULL, NULL, rows, &error), RF_ERR_ARGUMENT, "`observations`");
    memset(&spec.autoreset, 1, sizeof spec.autoreset);
    assert_refused(rf_replay_create(&spec, &error), RF_ERR_ARGUMENT, "no rf_autoreset");
    rf_replay_close(buffer);
    buffer = NULL;
}
END_TEST

void add_transition_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_state_is_drawn_equally_often_with_its_whole_horizon, 0, 4);
    tcase_add_loop_test(tests, frames_that_are_overwritten_are_not_taken_for_an_episodes_start, 0, 4);
    tcase_add_loop_test(tests, transitions_stay_true_while_pushers_race_and_die, 0, 2);
    tcase_add_loop_test(tests, a_sampler_that_is_overtaken_anywhere_in_a_walk_gives_true_transitions, 0, 4);
    tcase_add_test(tests, the_file_of_a_vector_environment_is_as_documented);
    tcase_add_test(tests, what_only_c_can_get_wrong_is_refused);
}

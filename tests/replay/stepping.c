/*
 * A process killed or stopped in the middle of a call. A test first traces the call, an instruction at a time. Then it
 * stages the call again and again, and strikes at another instruction each time: on both sides of each one that changes
 * shared memory, and at an even spread of the others.
 */
#include <sched.h>
#include <xxhash.h>

#include "pool/tracer.h"
#include "replay/cases.h"
#include "replay/priority.h"
#include "replay/writer_slot.h"

enum { CAPACITY = 2, SLOTS = 4, VICTIMS_KEY = 1000, SPREAD = 60, LONGEST_CALL = 1 << 17 };

typedef enum {
    PUSHING,
    UPDATING,
    SAMPLING,
    INHERITING, /* a push that takes the writer slot of one that died straight after its swap */
    EVICTING,   /* a push from another writer slot, which overwrites that one's row */
    SCENES
} scene;

typedef enum { KILLED, KILLED_AND_LAPPED, STOPPED_AND_LAPPED, FATES } fate;
enum { STARTING, READY, ALLOWED, CALLING, DONE };

typedef struct {
    size_t length, first_swap;
    struct {
        uintptr_t landmark;
        bool changed;
    } after[LONGEST_CALL];
} trace;

static rf_replay *buffer;
static scene playing;
static atomic_int *stage;
static trace pushing, traced;

static void make_call(void)
{
    if (playing == UPDATING)
        require(rf_replay_update(buffer, (uint64_t[]){2, 1}, (double[]){1000, 0.5}, 2, NULL) == RF_OK);
    else if (playing == SAMPLING)
        sample(buffer, 2, (rf_replay_draw){0});
    else
        push(buffer, VICTIMS_KEY, 2, true);
}

static void be_victim(void)
{
    buffer->last_slot = playing == EVICTING;
    for (*stage = READY; *stage != ALLOWED;)
        sched_yield();
    *stage = CALLING;
    make_call();
    *stage = DONE;
}

static pid_t start_victim(scene s)
{
    playing = s;
    *stage = STARTING;

    const pid_t pid = start_child(be_victim);
    while (*stage != READY)
        sched_yield();
    tracer_seize(pid);
    for (*stage = ALLOWED; *stage != CALLING;)
        tracer_step(pid);
    return pid;
}

static pid_t victim_after(scene s, const trace *t, size_t steps)
{
    const pid_t pid = start_victim(s);
    size_t from = steps, visit = 0;

    while (from && !t->after[from].landmark)
        from--;
    for (size_t i = 0; from && i <= from; i++)
        visit += t->after[i].landmark == t->after[from].landmark;
    require(!from || tracer_run_to(pid, t->after[from].landmark, visit, (uintptr_t)hang));
    for (; from < steps; from++)
        tracer_step(pid);
    return pid;
}

static void set_up(scene s)
{
    rf_replay_close(buffer);
    buffer = make((rf_replay_spec){.capacity = CAPACITY, .alpha = 1, .episode_ends = row_ends, .max_pushers = SLOTS});
    push(buffer, 0, 3, true);
    if (s == INHERITING || s == EVICTING)
        tracer_kill(victim_after(PUSHING, &pushing, pushing.first_swap));
}

static uint64_t hash_shared_memory(void)
{
    return XXH3_64bits(buffer->head, (size_t)((char *)(buffer->minima[buffer->top] + 1) - (char *)buffer->head));
}

static void record(scene s, trace *t)
{
    set_up(s);

    const pid_t pid = start_victim(s);
    const uint64_t oldest = buffer->ring[1];
    t->after[0].landmark = tracer_landmark(pid);
    for (t->length = 1; *stage != DONE; t->length++) {
        const uint64_t before = hash_shared_memory();

        require(t->length + 1 < LONGEST_CALL);
        tracer_step(pid);
        t->after[t->length].landmark = tracer_landmark(pid);
        t->after[t->length].changed = hash_shared_memory() != before;
        if (!t->first_swap && buffer->ring[1] != oldest)
            t->first_swap = t->length;
    }
    tracer_kill(pid);
}

static void assert_samples_true(void)
{
    sample(buffer, 16, (rf_replay_draw){0});
    assert_trees_true(buffer);
}

/* The ring has the last of the lapping rows, or rows that the victim pushed on waking, with their own priorities. */
static void assert_nothing_spoilt(uint64_t last_key)
{
    const batch *b = sample(buffer, 16, (rf_replay_draw){.beta = 1});

    for (size_t i = 0; i < 16; i++) {
        const double ratio = b->weights[i] * key_priority(b->keys[i]) / (b->weights[0] * key_priority(b->keys[0]));

        require(b->keys[i] + CAPACITY > last_key && ratio > 0.999 && ratio < 1.001);
    }
    assert_nothing_lost(buffer);
    assert_trees_true(buffer);
}

static void strike(scene s, fate f, size_t steps)
{
    const uint64_t lapping = f == KILLED ? CAPACITY : 7 * CAPACITY + steps % 2;

    set_up(s);

    const pid_t pid = victim_after(s, &traced, steps);
    if (f != STOPPED_AND_LAPPED)
        tracer_kill(pid);
    assert_samples_true();
    buffer->last_slot = f == KILLED_AND_LAPPED ? SLOTS - 1 : 0;
    push(buffer, 100, lapping, true);
    assert_samples_true();
    if (f == STOPPED_AND_LAPPED) {
        tracer_release(pid);
        finish_child(pid);
    }
    assert_nothing_spoilt(100 + lapping - 1);
}

/* A first call binds its symbols, and so would take another path. One CPU makes the tracer's turns quick. */
static void prepare(void)
{
    use_one_cpu();
    stage = shared_memory(sizeof *stage);
    set_up(PUSHING);
    for (playing = SAMPLING; playing != PUSHING; playing--)
        make_call();
    record(PUSHING, &pushing);
    require(pushing.first_swap);
    set_up(INHERITING);
    assert_nothing_lost(buffer);
}

START_TEST(a_death_or_a_long_stop_at_any_step_spoils_nothing)
{
    const scene s = (scene)_i;

    prepare();
    record(s, &traced);
    for (size_t steps = 0; steps < traced.length; steps++)
        if (traced.after[steps].changed || traced.after[steps + 1].changed || steps % (traced.length / SPREAD) == 0)
            for (fate f = 0; f < FATES; f++)
                strike(s, f, steps);
    rf_replay_close(buffer);
}
END_TEST

/* The worst schedule there is: the whole buffer is overwritten every few of the sampler's instructions. */
START_TEST(a_sampler_finishes_however_fast_the_pushers_are)
{
    uint64_t key = 100;

    prepare();
    set_up(SAMPLING);

    const pid_t pid = start_victim(SAMPLING);
    for (size_t steps = 0; *stage != DONE; steps++) {
        require(steps < LONGEST_CALL);
        tracer_step(pid);
        if (steps % 8 == 0 && !buffer->head->backoff)
            push(buffer, key += CAPACITY, CAPACITY, true);
    }
    ck_assert(buffer->head->backoffs > 0 && !buffer->head->backoff);
    tracer_release(pid);
    finish_child(pid);
    rf_replay_close(buffer);
}
END_TEST

/*
 * One long push laps a tiny buffer without ever summing, and each leaf that the sampler would sum for it is replaced
 * under its hands. The pushes here stand in for that one: they keep its mark, and their sums go to another buffer.
 */
START_TEST(trees_that_lag_behind_the_first_push_do_not_pass_for_priorities_of_0)
{
    uint64_t key = 100;
    writer_slot *held;

    prepare();

    rf_replay *other = buffer;
    buffer = make(*rf_replay_describe(other));

    rf_replay *pusher = attach(buffer);
    memcpy(pusher->sums, other->sums, sizeof other->sums);
    memcpy(pusher->minima, other->minima, sizeof other->minima);
    require(rfi_slot_take(buffer, &held, NULL) == RF_OK);
    for (uint64_t position = 0; position < CAPACITY; position++)
        rfi_priority_mark(buffer, held, position);
    push(pusher, 0, CAPACITY, true);

    const pid_t pid = start_victim(SAMPLING);
    for (size_t steps = 0; *stage != DONE && !buffer->head->backoff; steps++) {
        require(steps < LONGEST_CALL);
        tracer_step(pid);
        if (!buffer->head->backoff)
            push(pusher, key += 2 * CAPACITY, 2 * CAPACITY, true);
    }
    tracer_release(pid);
    finish_child(pid);
    rfi_slot_leave(buffer, held);
    rf_replay_close(pusher);
    rf_replay_close(other);
    rf_replay_close(buffer);
}
END_TEST

void add_stepping_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_death_or_a_long_stop_at_any_step_spoils_nothing, 0, SCENES);
    tcase_add_test(tests, a_sampler_finishes_however_fast_the_pushers_are);
    tcase_add_test(tests, trees_that_lag_behind_the_first_push_do_not_pass_for_priorities_of_0);
}

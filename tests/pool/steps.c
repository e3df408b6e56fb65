/*
 * A worker killed at each step of the request protocol. A test first traces one through a whole cycle, an instruction
 * at a time: waking, claiming a request, serving and finishing it, waking the consumer, and announcing its next sleep.
 * Then it stages that cycle again and again, and kills the worker at another instruction each time.
 *
 * All that a dead worker leaves is what it wrote to shared memory, so a kill after each instruction that changes that
 * memory stands for a kill at every one. A seeded sample of the others checks that reasoning.
 */
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include <xxhash.h>

#include "base/hash.h"
#include "base/machine.h"
#include "consumer/loader.h"
#include "pool/tracer.h"
#include "pool/trial.h"

enum { LENGTH = 10, SAMPLED = 30, LONGEST_CYCLE = 1 << 20 };

/* Each style has one kind of request, but RELAYED has a second. */
enum { TRANSFORM = STYLES, SCENES };

/* The worker after each instruction of the cycle. */
static struct {
    uintptr_t landmark;
    bool changed;
} cycle[LONGEST_CYCLE];

typedef struct {
    trial *trial;
    pid_t worker;
    pid_t bystander; /* a second worker, which is stopped so that the first gets every request */
} stage_set;

/* Each batch outgrows every buffer that has been used before it. */
static size_t doubling_bytes(uint64_t id)
{
    return (size_t)8 << id;
}

static uint64_t heap_size(const trial *t)
{
    return word_get(&t->loader->context.segment->head->top) - FIRST_OFFSET;
}

static uint64_t hash_shared_memory(const trial *t)
{
    const segment *s = t->loader->context.segment;
    struct stat file;

    /* The heap's top moves before the file grows, and a page past its end cannot be read. */
    require(fstat(s->fd, &file) == 0);

    const uint64_t readable = min_u64(heap_size(t), (uint64_t)file.st_size - s->head->control_size);
    return XXH3_64bits_withSeed(s->chunks[0], readable, XXH3_64bits(s->head, s->head->control_size));
}

static bool sleeps(const trial *t, unsigned worker)
{
    return idle_is_asleep(&t->loader->context.control->idle, worker);
}

static pid_t await_rest(const trial *t, unsigned worker)
{
    const pid_t pid = trial_worker(t, (int)worker);

    await(sleeps(t, worker) && rfi_process_state(pid) == 'S');
    return pid;
}

/* Leaves the worker stopped in its sleep, with one request posted for it, and the consumer's alarm set. */
static pid_t catch_with_a_request(trial *t)
{
    const pid_t pid = await_rest(t, 0);
    rf_status status;

    tracer_seize(pid);
    do
        status = trial_try_next(t);
    while (status == RF_OK);
    require(status == RF_AGAIN && !sleeps(t, 0));
    return pid;
}

static stage_set set_stage(int scene, bool growing)
{
    const recipe r = {
        .style = scene == TRANSFORM ? RELAYED : scene, .length = LENGTH, .bytes = growing ? doubling_bytes : NULL};
    stage_set set = {.trial = trial_open(r, (rf_options){.batch_size = growing ? 2 : 1,
                                                         .workers = r.style == RELAYED ? 2 : 1,
                                                         .shards = 1,
                                                         .shuffle_window = 2,
                                                         .prefetch = 1,
                                                         .epochs = 1,
                                                         .wait = RF_WAIT_BLOCK,
                                                         .timeout = 30})};

    require(rf_loader_fd(set.trial->loader, NULL) >= 0);
    if (r.style == RELAYED) {
        set.bystander = await_rest(set.trial, 1);
        require(kill(set.bystander, SIGSTOP) == 0);
    }
    trial_take(set.trial, 1);
    if (scene == RELAYED)
        tracer_release(catch_with_a_request(set.trial)); /* that one is a transform */
    set.worker = catch_with_a_request(set.trial);
    return set;
}

/* The eventfd alone: the timer behind the loader's descriptor would hide a wake that was lost. */
static bool consumer_is_woken(const trial *t)
{
    return poll(&(struct pollfd){.fd = t->loader->context.event, .events = POLLIN}, 1, 0) == 1;
}

static void kill_and_check(stage_set set)
{
    tracer_kill(set.worker);
    await(consumer_is_woken(set.trial));
    if (set.bystander)
        require(kill(set.bystander, SIGCONT) == 0);
    trial_finish_epoch(set.trial);
    await(trial_stats(set.trial).restarts == 1);
    trial_close(set.trial);
}

/* Fills in `cycle`, from 1 on, and returns its instructions. */
static size_t record_cycle(int scene, bool growing)
{
    const stage_set set = set_stage(scene, growing);
    const uint64_t heap = heap_size(set.trial);
    size_t count = 0;

    for (uint64_t before = hash_shared_memory(set.trial), after; !sleeps(set.trial, 0); before = after) {
        tracer_step(set.worker);
        after = hash_shared_memory(set.trial);
        require(++count < LONGEST_CYCLE);
        cycle[count].landmark = tracer_landmark(set.worker);
        cycle[count].changed = after != before;
    }
    require(consumer_is_woken(set.trial) && (!growing || heap_size(set.trial) > heap));
    kill_and_check(set);
    return count;
}

/* A step takes as long as many thousands of instructions do, so the worker runs freely to the last landmark. */
static void kill_after(int scene, bool growing, size_t instructions)
{
    stage_set set = set_stage(scene, growing);
    size_t done = instructions, visit = 0;

    while (done && !cycle[done].landmark)
        done--;
    for (size_t i = 1; i <= done; i++)
        visit += cycle[i].landmark == cycle[done].landmark;

    /* Only a request that is stepped through is slow enough for some branches. */
    if (done && !tracer_run_to(set.worker, cycle[done].landmark, visit, (uintptr_t)rfi_idle_sleep)) {
        kill_and_check(set);
        set = set_stage(scene, growing);
        done = 0;
    }
    for (; done < instructions && !sleeps(set.trial, 0); done++)
        tracer_step(set.worker);
    kill_and_check(set);
}

static void kill_throughout(int scene, bool growing)
{
    const size_t length = record_cycle(scene, growing), run = 1 + length / SAMPLED;
    size_t changes = 0;

    for (size_t i = 1; i <= length; i++) {
        changes += cycle[i].changed;
        if (cycle[i].changed || hash_pair((uint64_t)scene, i / run) % run == i % run)
            kill_after(scene, growing, i);
    }
    ck_assert_uint_gt(changes, 12); /* the protocol alone makes that many */
    assert_childless();
}

START_TEST(kill_at_any_step_of_a_tiny_request_leaves_batches_unchanged)
{
    kill_throughout(_i, false);
}
END_TEST

START_TEST(kill_at_any_step_of_a_growing_buffer_leaves_batches_unchanged)
{
    kill_throughout(_i, true);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("steps");
    TCase *tests = add_trial_case(suite, "steps");

    tcase_add_checked_fixture(tests, use_one_cpu, NULL); /* the tracer and the worker take turns, which is quicker so */
    tcase_add_loop_test(tests, kill_at_any_step_of_a_tiny_request_leaves_batches_unchanged, 0, SCENES);
    tcase_add_loop_test(tests, kill_at_any_step_of_a_growing_buffer_leaves_batches_unchanged, 0, SCENES);
    return suite;
}

/* rf_loader_diagnose() on jobs that are each held back by one thing, and by far. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "pool/trial.h"

enum { LENGTH = 1 << 20, STRAGGLERS_APART = 8 };

static void block(uint64_t id)
{
    (void)id;
    nap(10 * MILLISECOND);
}

static void burn(uint64_t id)
{
    (void)id;
    compute(2 * MILLISECOND);
}

static void straggle(uint64_t id)
{
    if (id % STRAGGLERS_APART == 0)
        block(id);
}

static const struct {
    rf_bottleneck bottleneck;
    const char *advice;
    recipe recipe;
    rf_options options;
    uint64_t step;
} jobs[] = {
    {RF_BOTTLENECK_CONSUMER, "keeps up", {.style = MAP}, {.workers = 2}, 10 * MILLISECOND},
    {RF_BOTTLENECK_CONSUMER, "keeps up", {.style = SEEKABLE}, {.workers = 0}, 10 * MILLISECOND},
    {RF_BOTTLENECK_WORKERS, "set `workers`", {.style = MAP, .loading = block}, {.workers = 0}, 0},
    {RF_BOTTLENECK_WORKERS, "raise `workers` above 2", {.style = MAP, .loading = block}, {.workers = 2}, 0},
    {RF_BOTTLENECK_WORKERS, "raise `workers` above 2", {.style = SEEKABLE, .loading = block}, {.workers = 2}, 0},
    {RF_BOTTLENECK_WORKERS, "raise `workers` above 3", {.style = RELAYED, .transforming = block}, {.workers = 3}, 0},
    {RF_BOTTLENECK_WORKERS,
     "raise `max_workers`",
     {.style = MAP, .loading = block},
     {.workers = RF_AUTO, .max_workers = 1},
     0},
    {RF_BOTTLENECK_WORKERS,
     "raise `max_memory`",
     {.style = MAP, .loading = block},
     {.workers = RF_AUTO, .max_memory = 1},
     0},
    {RF_BOTTLENECK_CPU, "more CPUs", {.style = MAP, .loading = burn}, {.workers = 3}, 0},
    {RF_BOTTLENECK_SHARDS, "raise `shards`", {.style = SEEKABLE, .loading = block}, {.workers = 4, .shards = 2}, 0},
    {RF_BOTTLENECK_SHARDS, "split the data", {.style = RELAYED, .loading = block}, {.workers = 4}, 0},
    {RF_BOTTLENECK_PREFETCH,
     "raise `prefetch` above 4",
     {.style = MAP, .loading = straggle},
     {.workers = 4, .prefetch = 4},
     0},
};

START_TEST(diagnosis_names_the_bottleneck_and_what_to_set)
{
    recipe r = jobs[_i].recipe;
    char text[512];

    r.length = LENGTH;

    trial *t = trial_open(r, jobs[_i].options);
    const uint64_t start = clock_now();
    rf_bottleneck bottleneck;

    /* It judges the whole run, so a slow start on a busy machine takes a while to fade. */
    do {
        for (int i = 0; i < 20; i++) {
            trial_take(t, 1);
            if (jobs[_i].step)
                nap(jobs[_i].step);
        }
        bottleneck = rf_loader_diagnose(t->loader, text, sizeof text);
    } while ((bottleneck != jobs[_i].bottleneck || !strstr(text, jobs[_i].advice)) &&
             clock_now() - start < 10 * SECOND);
    assert_contains(text, jobs[_i].advice);
    ck_assert_int_eq(bottleneck, jobs[_i].bottleneck);
    trial_close(t);
}
END_TEST

/* Parts that are slow to read, and too large to be read ahead within the `prefetch_bytes` below. */
enum { PART_LENGTH = 1 << 16, ROW_BYTES = 1024 };

static rf_status open_part(void *context, const rf_shard *shard, void **left, rf_error *error)
{
    (void)context, (void)shard;
    if (!(*left = malloc(sizeof(uint64_t))))
        return rf_error_set(error, RF_ERR_MEMORY, "no memory for an iterator");
    *(uint64_t *)*left = PART_LENGTH;
    return RF_OK;
}

static rf_status next_of_part(void *left, rf_sample *sample)
{
    nap(2 * MILLISECOND);
    memset(rf_sample_data(sample, 0), 0, ROW_BYTES);
    return (*(uint64_t *)left)-- ? RF_OK : RF_END;
}

static rf_source *slow_parts(uint64_t parts, bool mixed)
{
    static const rf_field field = {.name = "row", .dtype = RF_UINT8, .ndim = 1, .shape = {ROW_BYTES}};
    const rf_iterable_spec spec = {.size = sizeof spec,
                                   .fields = &field,
                                   .field_count = 1,
                                   .parts = parts,
                                   .replayable = true,
                                   .open = open_part,
                                   .next = next_of_part,
                                   .close = free};
    rf_source *files = rf_source_from_iterable(&spec, NULL);
    if (!mixed)
        return files;

    rf_source *mix = rf_source_mix(&(rf_mix_spec){.size = sizeof(rf_mix_spec), .sources = &files, .count = 1}, NULL);
    rf_source_close(files);
    return mix;
}

static const struct {
    uint64_t parts;
    bool mixed;
    rf_options options;
    const char *advice;
} streams[] = {
    {8, false, {.workers = 4, .prefetch_bytes = 16 * KIB}, "files' turns: set `unordered`"},
    {8, true, {.workers = 4}, "so set `unordered` or `shuffle`"},
    {1, false, {.workers = 1, .world_size = 3, .uneven_ranks = true}, "too few parts, so some is read 3 times over"},
};

START_TEST(diagnosis_names_what_the_parts_cost)
{
    rf_options options = streams[_i].options;
    rf_source *source = slow_parts(streams[_i].parts, streams[_i].mixed);
    const uint64_t start = clock_now();
    rf_error error;
    char text[512];

    options.size = sizeof options;
    options.batch_size = 1;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader, "%s", error.message);
    do {
        rf_batch *batch;

        ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
        rf_batch_release(batch);
        rf_loader_diagnose(loader, text, sizeof text);
    } while (!strstr(text, streams[_i].advice) && clock_now() - start < 10 * SECOND);
    assert_contains(text, streams[_i].advice);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

static void hog(void)
{
    compute(60 * SECOND);
}

START_TEST(cpu_that_other_processes_take_is_not_a_want_of_workers)
{
    const pid_t hogs[] = {start_child(hog), start_child(hog)};
    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .loading = burn}, (rf_options){.workers = 2});
    char text[512];

    trial_take(t, 50);
    await((trial_take(t, 10), rf_loader_diagnose(t->loader, text, sizeof text) == RF_BOTTLENECK_CPU));
    assert_contains(text, "other processes");
    trial_close(t);
    kill(hogs[0], SIGKILL);
    kill(hogs[1], SIGKILL);
    await(!has_children());
}
END_TEST

START_TEST(diagnosis_before_any_batch_says_so_in_as_much_room_as_it_has)
{
    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH}, (rf_options){.workers = 1});
    char text[8];

    ck_assert_int_eq(rf_loader_diagnose(t->loader, NULL, 0), RF_BOTTLENECK_UNKNOWN);
    ck_assert_int_eq(rf_loader_diagnose(t->loader, text, sizeof text), RF_BOTTLENECK_UNKNOWN);
    ck_assert_str_eq(text, "Too few");
    trial_close(t);
}
END_TEST

static void hold_the_supervisor(void *context, int worker)
{
    (void)context;
    if (worker >= 0)
        await(notes[0]);
}

START_TEST(worker_that_has_delivered_has_a_pid_however_late_the_supervisor_runs)
{
    const rf_hooks hooks = {.size = sizeof hooks, .after_fork_parent = hold_the_supervisor};
    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH},
                          (rf_options){.workers = 1, .on_demand = true, .hooks = &hooks});
    rf_worker_stats stats = {.size = sizeof stats};

    trial_take(t, 1);
    ck_assert_int_eq(rf_loader_worker_stats(t->loader, 0, &stats, NULL), RF_OK);
    notes[0] = true;
    ck_assert_int_gt(stats.pid, 0);
    trial_close(t);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("diagnosis");
    TCase *tests = add_trial_case(suite, "diagnosis");

    tcase_add_checked_fixture(tests, use_one_cpu, NULL);
    tcase_add_loop_test(tests, diagnosis_names_the_bottleneck_and_what_to_set, 0, COUNT_OF(jobs));
    tcase_add_loop_test(tests, diagnosis_names_what_the_parts_cost, 0, COUNT_OF(streams));
    tcase_add_test(tests, cpu_that_other_processes_take_is_not_a_want_of_workers);
    tcase_add_test(tests, diagnosis_before_any_batch_says_so_in_as_much_room_as_it_has);
    tcase_add_test(tests, worker_that_has_delivered_has_a_pid_however_late_the_supervisor_runs);
    return suite;
}

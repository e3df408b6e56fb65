/* Skipping steps, the counts of what has been delivered, origins and the time in each stage. */
#include "support/fixture.h"
#include "support/process.h"

static const numbers kinds[] = {
    {.length = 50},
    {.length = 50, .transformed = true},
    {.length = 50, .style = SEEKABLE, .parts = 7, .uneven = true, .tells_parts = true},
    {.length = 50, .style = REPLAYABLE, .parts = 7, .uneven = true, .tells_parts = true, .transformed = true},
    {.length = 50, .style = REPLAYABLE, .max_shards = 1},
};

/* Each kind in order, shuffled, and for a stream cut into epochs of 5 steps; with no workers and with two. */
enum { ROUNDS = COUNT_OF(kinds) * 6 };

static numbers kind_of(int round)
{
    return kinds[round / 6];
}

static rf_options options_of(int round)
{
    return (rf_options){.batch_size = 4,
                        .seed = 3,
                        .epochs = 9,
                        .workers = round % 2 * 2,
                        .shuffle = round % 6 >= 2,
                        .steps_per_epoch = round % 6 >= 4 && kind_of(round).style != INDEXED ? 5 : 0};
}

static void skip(rf_loader *loader, uint64_t steps)
{
    rf_error error;

    ck_assert_msg(rf_loader_skip(loader, steps, &error) == RF_OK, "%s", error.message);
}

/* What follows so many batches. */
static trace after_batches(trace all, size_t batches, size_t turns)
{
    size_t first = 0;

    while (batches)
        batches -= !all.turns[first++].end;
    return (trace){all.turns + first, turns};
}

static rf_progress progress_of(rf_loader *loader, size_t index)
{
    rf_progress progress = {.size = sizeof progress};

    ck_assert_int_eq(rf_loader_progress(loader, index, &progress, NULL), RF_OK);
    return progress;
}

START_TEST(skipping_is_as_taking_and_so_is_the_state_after_it)
{
    static const size_t cases[][2] = {{0, 3}, {2, 11}, {1, 27}};
    const trace all = run_numbers(kind_of(_i), options_of(_i));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const size_t taken = cases[i][0], skipped = cases[i][1];
        rf_options options = options_of(_i);
        rf_loader *loader = open_numbers(kind_of(_i), options);

        take_turns(loader, taken);
        skip(loader, skipped);
        options.resume = saved_state(loader);
        ck_assert_uint_eq(stats_of(loader).passed_over, skipped);
        ck_assert_uint_eq(progress_of(loader, 0).samples, 4 * taken);
        set_epoch(loader, taken ? 8 : 0);
        if (!taken)
            assert_same(take_turns(loader, 8), after_batches(all, skipped, 8));
        rf_loader_close(loader);

        loader = open_numbers(kind_of(_i), options);
        take_turns(loader, 1);
        skip(loader, 1);

        const size_t ended = after_batches(all, taken + skipped, 1).turns->end;
        assert_same(take_turns(loader, 8), after_batches(all, taken + skipped + 2 - ended, 8));
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(skipping_loads_nothing_of_a_map_and_runs_no_transform_of_a_stream)
{
    rf_loader *loader = open_numbers((numbers){.length = 100000}, (rf_options){.batch_size = 4});

    skip(loader, 20000);
    assert_trace(take_turns(loader, 1), "80000 80001 80002 80003|");
    ck_assert_uint_eq(counts()->loads, 4);
    rf_loader_close(loader);

    const numbers failing = {.length = 50, .style = SEEKABLE, .transformed = true, .bad_every = 10};
    loader = open_numbers(failing, (rf_options){.batch_size = 5, .epochs = 1});
    skip(loader, 8);
    assert_trace(take_turns(loader, 1), "40 41 42 43 44|");
    ck_assert_int_eq(rf_loader_skip(loader, 2, NULL), RF_END);
    rf_loader_close(loader);
}
END_TEST

START_TEST(skipping_through_empty_epochs_ends)
{
    rf_loader *loader = open_numbers((numbers){.length = 3}, (rf_options){.batch_size = 4, .drop_last = true});

    ck_assert_int_eq(rf_loader_skip(loader, 1, NULL), RF_END);
    rf_loader_close(loader);
}
END_TEST

/* Each number is the one record of its row, and a row that pads has none. */
static void check_origins(rf_loader *loader, const rf_batch *batch)
{
    const turn taken = read_batch(batch);
    rf_origins *origins = rf_loader_origins(loader, batch, NULL);
    rf_record record = {.size = sizeof record};

    ck_assert_ptr_nonnull(origins);
    for (size_t i = 0; i < taken.size; i++) {
        ck_assert_int_eq(rf_origins_get(origins, i, i < taken.real, &record, NULL), RF_END);
        if (i >= taken.real)
            continue;
        ck_assert_int_eq(rf_origins_get(origins, i, 0, &record, NULL), RF_OK);
        ck_assert_uint_eq(record.number, taken.rows[i].value);
        ck_assert_str_eq(record.source, "data");
        ck_assert_ptr_null(record.file);
    }
    ck_assert_int_eq(rf_origins_get(origins, taken.size, 0, &record, NULL), RF_ERR_ARGUMENT);
    rf_origins_free(origins);
}

/* Returns the real rows of so many turns. */
static uint64_t take_checked(rf_loader *loader, int turns)
{
    uint64_t rows = 0;

    while (turns--) {
        rf_batch *batch;

        ck_assert_int_ge(rf_loader_next(loader, &batch, NULL), RF_OK);
        if (!batch)
            continue;
        check_origins(loader, batch);
        rows += rf_batch_real_size(batch);
        rf_batch_release(batch);
    }
    return rows;
}

START_TEST(origins_and_progress_hold_across_epochs_bad_samples_and_a_resume)
{
    rf_options options = options_of(_i);
    numbers data = kind_of(_i);

    data.bad_every = 7;
    options.on_error = RF_ON_ERROR_SKIP;

    rf_loader *loader = open_numbers(data, options);
    uint64_t rows = take_checked(loader, 9);
    options.resume = saved_state(loader);
    rf_loader_close(loader);
    loader = open_numbers(data, options);
    rows += take_checked(loader, 26);

    /* A pass has 43 good numbers. */
    ck_assert_uint_eq(progress_of(loader, 0).samples, rows);
    ck_assert_uint_eq(progress_of(loader, 0).passes, divide_up(rows, 43));
    ck_assert_int_eq(rf_loader_progress(loader, 1, &(rf_progress){.size = sizeof(rf_progress)}, NULL), RF_END);
    rf_loader_close(loader);
}
END_TEST

START_TEST(progress_adds_up_over_ranks_after_a_resume_on_more_of_them)
{
    const numbers data = kinds[_i * 2];
    rf_options options = {.batch_size = 4, .shuffle = true, .world_size = 2, .shards = _i ? 6 : 0};
    const char *states[2];
    uint64_t rows = 0, sum = 0;

    for (options.rank = 0; options.rank < 2; options.rank++) {
        rf_loader *loader = open_numbers(data, options);

        rows += take_checked(loader, 12);
        states[options.rank] = saved_state(loader);
        rf_loader_close(loader);
    }
    options.resume = merged_state(states, 2);
    options.world_size = 3;
    for (options.rank = 0; options.rank < 3; options.rank++) {
        rf_loader *loader = open_numbers(data, options);

        rows += take_checked(loader, 1);
        sum += progress_of(loader, 0).samples;
        ck_assert_uint_eq(progress_of(loader, 0).passes, 2);
        rf_loader_close(loader);
    }
    ck_assert_uint_eq(sum, rows);
}
END_TEST

START_TEST(only_the_latest_batch_has_origins)
{
    rf_loader *loader = open_numbers(kinds[2], (rf_options){0});
    rf_batch *first = next_batch(loader), *second = next_batch(loader);
    rf_error error;

    ck_assert_ptr_null(rf_loader_origins(loader, first, &error));
    assert_contains(error.message, "only for the latest batch");

    rf_origins *origins = rf_loader_origins(loader, second, &error);
    rf_record record = {.size = sizeof record};
    rf_batch_release(first);
    rf_batch_release(second);
    rf_loader_close(loader);
    ck_assert_int_eq(rf_origins_get(origins, 0, 0, &record, &error), RF_OK);
    ck_assert_uint_eq(record.number, 1);
    rf_origins_free(origins);
}
END_TEST

/* It keeps its own account of its time, so that the test does not depend on how busy the machine is. */
static rf_status work(void *context, const rf_sample *in, rf_sample *out)
{
    const uint64_t start = clock_now();

    (void)in;
    (void)out;
    compute(MILLISECOND);
    atomic_fetch_add((_Atomic uint64_t *)context, clock_now() - start);
    return RF_OK;
}

static rf_status keep_all(void *context, rf_sample *sample, bool *keep)
{
    (void)context;
    (void)sample;
    *keep = true;
    return RF_OK;
}

START_TEST(a_stage_has_its_own_time_over_all_workers_and_not_that_of_its_input)
{
    _Atomic uint64_t *spent = shared_memory(sizeof *spent);
    const rf_transform_spec slow = {.transform = work, .context = (void *)spent, .name = "slow"};
    rf_source *inner = transformed_source(numbers_source(&kinds[2]), slow);
    rf_source *source = rf_source_filter(inner, &(rf_filter_spec){sizeof(rf_filter_spec), .filter = keep_all}, NULL);
    rf_loader *loader = open_source(source, (rf_options){.batch_size = 5, .workers = _i * 2, .epochs = 1});
    rf_stage_stats stages[4];
    char diagnosis[1024];

    take_epoch(loader);
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        stages[i].size = sizeof *stages;
        ck_assert_int_eq(rf_loader_stage_stats(loader, i, &stages[i], NULL), i < 3 ? RF_OK : RF_END);
    }
    ck_assert_str_eq(stages[0].name, "filter");
    ck_assert_str_eq(stages[1].name, "slow");
    ck_assert_str_eq(stages[2].name, "read");
    ck_assert(stages[0].in_shard && stages[1].in_shard);
    ck_assert_double_ge(stages[1].seconds, 0.99 * clock_seconds(*spent));
    ck_assert_double_lt(stages[0].seconds, stages[1].seconds);
    rf_loader_diagnose(loader, diagnosis, sizeof diagnosis);
    assert_contains(diagnosis, "The slowest stage is slow, with");
    rf_loader_close(loader);
    rf_source_close(inner);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("observing");
    TCase *tests = add_case(suite, "observing");

    tcase_add_loop_test(tests, skipping_is_as_taking_and_so_is_the_state_after_it, 0, ROUNDS);
    tcase_add_test(tests, skipping_loads_nothing_of_a_map_and_runs_no_transform_of_a_stream);
    tcase_add_test(tests, skipping_through_empty_epochs_ends);
    tcase_add_loop_test(tests, origins_and_progress_hold_across_epochs_bad_samples_and_a_resume, 0, ROUNDS);
    tcase_add_loop_test(tests, progress_adds_up_over_ranks_after_a_resume_on_more_of_them, 0, 2);
    tcase_add_test(tests, only_the_latest_batch_has_origins);
    tcase_add_loop_test(tests, a_stage_has_its_own_time_over_all_workers_and_not_that_of_its_input, 0, 2);
    return suite;
}

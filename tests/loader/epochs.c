/* Epochs, and how far the workers run ahead of the caller. */
#include "support/fixture.h"

#define STYLE ((numbers_style)_i)

START_TEST(workers_persist_and_each_epoch_has_its_own_order)
{
    const numbers data = {.style = STYLE, .length = 60};
    rf_options options = {.batch_size = 5, .shuffle = true, .workers = 2, .epochs = 3};
    rf_loader *loader = open_numbers(data, options);
    trace epochs[3];

    for (int epoch = 0; epoch < 3; epoch++) {
        epochs[epoch] = take_epoch(loader);
        assert_each_once(epochs[epoch], data);
        ck_assert_uint_eq(counts()->loads_in[epoch], 60);
        for (int earlier = 0; earlier < epoch; earlier++)
            ck_assert_str_ne(trace_text(epochs[earlier]), trace_text(epochs[epoch]));
    }
    rf_loader_close(loader);
    ck_assert_uint_le(counts()->workers_opened, 2);

    loader = open_numbers(data, options);
    set_epoch(loader, 2);
    assert_same(take_epoch(loader), epochs[2]);
    rf_loader_close(loader);
    options.epoch = 2;
    assert_same(run_numbers(data, options), epochs[2]);
}
END_TEST

START_TEST(nothing_is_loaded_after_the_last_epoch)
{
    rf_loader *loader =
        open_numbers((numbers){.style = STYLE, .length = 2, .slow = true}, (rf_options){.workers = 2, .epochs = 2});
    rf_error error;

    assert_trace(take_turns(loader, 8), "0|1|.0|1|...");
    settle(loader);
    ck_assert_uint_eq(counts()->loads, 4);
    ck_assert_int_eq(rf_loader_set_epoch(loader, 2, &error), RF_ERR_ARGUMENT);
    assert_contains(error.message, "`epochs` is 2");
    set_epoch(loader, 1);
    assert_trace(take_turns(loader, 4), "0|1|..");
    rf_loader_close(loader);
}
END_TEST

START_TEST(within_epoch_loads_nothing_for_an_epoch_that_the_caller_is_not_in)
{
    rf_loader *loader = open_numbers((numbers){.style = STYLE, .length = 2, .slow = true},
                                     (rf_options){.workers = 2, .within_epoch = true});

    for (uint64_t epoch = 0; epoch < 3; epoch++) {
        settle(loader);
        ck_assert_uint_eq(counts()->loads, 2 * epoch);
        assert_trace(take_turns(loader, 3), "0|1|.");
    }
    rf_loader_close(loader);
}
END_TEST

/* The epoch that each callback saw is checked against the loader's as the batches are taken. */
START_TEST(setting_an_epoch_leaves_no_batch_of_another)
{
    static const uint64_t epochs[] = {5, 6, 6, 2, 4, 0, 1};
    const numbers data = {.style = STYLE, .length = 12, .slow = true};
    rf_options options = {.batch_size = 2, .shuffle = true, .workers = 3};
    rf_loader *loader = open_numbers(data, options);

    for (size_t i = 0; i < COUNT_OF(epochs); i++) {
        options.epoch = epochs[i];
        settle(loader);
        set_epoch(loader, epochs[i]);
        assert_same(take_turns(loader, 1 + i), (trace){run_numbers(data, options).turns, 1 + i});
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_abandoned_batch_still_being_loaded_spoils_no_later_one)
{
    hold_back(3);

    rf_loader *loader = open_numbers((numbers){.length = 8, .slow = true}, (rf_options){.workers = 4, .prefetch = 4});
    rf_batch *held[3];

    assert_trace(take_turns(loader, 3), "0|1|2|");
    await(counts()->loads_of[4]); /* so 3 has been claimed */
    set_epoch(loader, 7);
    for (int i = 0; i < 3; i++)
        held[i] = next_batch(loader);
    let_through();
    assert_trace(take_epoch(loader), "3|4|5|6|7|.");
    rf_loader_close(loader);
    for (int i = 0; i < 3; i++) {
        ck_assert_uint_eq(read_batch(held[i]).rows->value, i);
        rf_batch_release(held[i]);
    }
}
END_TEST

START_TEST(naming_the_epoch_that_is_next_loads_nothing_again)
{
    rf_loader *loader =
        open_numbers((numbers){.style = STYLE, .length = 6, .slow = true}, (rf_options){.workers = 2, .epochs = 3});

    /* The loop counts its batches, so it never sees the end of an epoch. */
    for (uint64_t epoch = 0; epoch < 3; epoch++) {
        settle(loader);
        set_epoch(loader, epoch);
        assert_trace(take_turns(loader, 6), "0|1|2|3|4|5|");
    }
    ck_assert_uint_eq(counts()->loads, 18);
    rf_loader_close(loader);
}
END_TEST

/* A step that outlasts the loading of a batch is one after which the loader has settled. */
START_TEST(later_epochs_begin_without_a_wait)
{
    rf_loader *loader = open_numbers((numbers){.style = STYLE, .length = 3, .slow = true}, (rf_options){.workers = 2});

    settle(loader);
    for (int epoch = 0; epoch < 30; epoch++) {
        for (int step = 0; step < 3; step++) {
            rf_batch_release(next_batch(loader));
            settle(loader);
        }
        ck_assert(take_turn(loader).end);
    }
    ck_assert_uint_eq(stats_of(loader).waits, 0);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_source_that_cannot_be_replayed_is_read_only_for_an_epoch_that_is_asked_for)
{
    rf_loader *loader =
        open_numbers((numbers){.style = ONE_PASS, .length = 4, .slow = true}, (rf_options){.workers = 2});

    for (uint64_t epoch = 0; epoch < 3; epoch++) {
        settle(loader);
        ck_assert_uint_eq(counts()->opens, 2 * epoch);
        assert_trace(take_epoch(loader), "0|1|2|3|.");
    }
    rf_loader_close(loader);
    ck_assert_uint_eq(counts()->loads, 12);
}
END_TEST

static void assert_runs_ahead_by(rf_loader *loader, uint64_t batches, uint64_t batch_size)
{
    for (uint64_t taken = 0; taken < 20; taken++) {
        settle(loader);
        ck_assert_uint_eq(counts()->loads, (taken + batches) * batch_size);
        rf_batch_release(next_batch(loader));
    }
    rf_loader_close(loader);
}

/* Each of a stream's 3 shards gives a third of each batch. */
START_TEST(prefetch_bounds_the_batches_loaded_ahead)
{
    static const uint64_t depths[] = {1, 2, 3, 7, 100};

    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        reset_counts();
        assert_runs_ahead_by(open_numbers((numbers){.style = STYLE, .length = 10000, .slow = true},
                                          (rf_options){.batch_size = 6, .workers = 3, .prefetch = depths[i]}),
                             depths[i], 6);
    }
}
END_TEST

/* A batch is 9 rows of 24 bytes. One batch is always allowed. */
START_TEST(prefetch_bytes_bounds_them_too)
{
    const numbers data = {.style = STYLE, .length = 10000, .slow = true};

    assert_runs_ahead_by(open_numbers(data, (rf_options){.batch_size = 9, .workers = 3, .prefetch_bytes = 1200}), 5, 9);
    reset_counts();
    assert_runs_ahead_by(open_numbers(data, (rf_options){.batch_size = 9, .workers = 3, .prefetch_bytes = 1}), 1, 9);
}
END_TEST

static rf_status get_swelling(void *context, uint64_t index, rf_sample *sample)
{
    const size_t size = index < 100 ? 1000 : 10000;

    (void)context;
    memset(rf_sample_resize(sample, 0, size), 0, size);
    usleep(500);
    counts()->loads++;
    return RF_OK;
}

START_TEST(prefetch_bytes_follows_the_size_of_recent_batches)
{
    const rf_field field = {.name = "blob", .dtype = RF_BYTES};
    const rf_map_spec spec = {.fields = &field, .field_count = 1, .length = 1000, .get = get_swelling};

    reset_counts();
    rf_loader *loader = open_source(map_source(spec), (rf_options){.workers = 2, .prefetch_bytes = 20000});
    for (uint64_t taken = 0; taken < 200; taken++) {
        settle(loader);
        require_msg(counts()->loads - taken <= (taken < 125 ? 20 : 2), "%d batches are ahead after %d",
                    (int)(counts()->loads - taken), (int)taken);
        if (taken == 50)
            ck_assert_uint_eq(counts()->loads - taken, 20);
        rf_batch_release(next_batch(loader));
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(with_no_workers_nothing_is_loaded_ahead)
{
    assert_runs_ahead_by(open_numbers((numbers){.style = STYLE, .length = 1000}, (rf_options){.batch_size = 4}), 0, 4);
}
END_TEST

static rf_status inflate(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context, (void)in;
    memset(rf_sample_resize(out, 0, 10000), 0, 10000);
    return RF_OK;
}

/* Small batches are read by one worker, and become large in the others. */
START_TEST(prefetch_bytes_counts_what_a_transform_makes)
{
    const rf_field field = {.name = "blob", .dtype = RF_BYTES};
    rf_source *source =
        transformed_source(numbers_source(&(numbers){.style = SEEKABLE, .length = 100, .max_shards = 1}),
                           (rf_transform_spec){.fields = &field, .field_count = 1, .transform = inflate});
    rf_loader *loader = open_source(source, (rf_options){.workers = 4, .prefetch_bytes = 40000});

    for (int i = 0; i < 100; i++) {
        rf_batch_release(next_batch(loader));
        ck_assert_uint_le(stats_of(loader).in_flight, 4);
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(short_tails_do_not_deepen_the_prefetch)
{
    rf_loader *loader =
        open_numbers((numbers){.style = SEEKABLE, .length = 24 * 101},
                     (rf_options){.batch_size = 100, .workers = 2, .shards = 24, .prefetch_bytes = 4 * 100 * 24});

    for (int i = 0; i < 60; i++) {
        take_turn(loader);
        ck_assert_uint_eq(stats_of(loader).prefetch, 4);
    }
    rf_loader_close(loader);
}
END_TEST

/* Worker 1 is stuck on its first batch throughout, so nothing that is abandoned in its queue is ever finished. */
START_TEST(abandoned_work_under_round_robin_is_bounded)
{
    hold_back(1);

    rf_loader *loader = open_numbers((numbers){.style = STYLE, .length = 100},
                                     (rf_options){.workers = 2, .prefetch = 4, .round_robin = true});
    for (uint64_t epoch = 1; epoch < 200; epoch++) {
        assert_trace(take_turns(loader, 1), "0|");
        set_epoch(loader, epoch);
    }
    ck_assert_uint_le(stats_of(loader).buffers, 3 * 4);
    let_through();
    assert_trace(take_turns(loader, 3), "0|1|2|");
    rf_loader_close(loader);
}
END_TEST

START_TEST(round_robin_finishes_abandoned_work)
{
    hold_back(0);

    rf_loader *loader = open_numbers((numbers){.style = STYLE, .length = 100},
                                     (rf_options){.workers = 2, .prefetch = 6, .round_robin = true});
    set_epoch(loader, 3);
    let_through();
    assert_trace(take_turns(loader, 2), "0|1|");
    ck_assert_uint_eq(counts()->loads_in[0], 6);
    rf_loader_close(loader);
}
END_TEST

START_TEST(on_demand_starts_only_the_workers_that_have_work)
{
    const rf_options options = {.workers = 6, .on_demand = true, .round_robin = _i, .epochs = 1};
    rf_loader *loader = open_numbers((numbers){.length = 2, .slow = true}, options);

    assert_trace(take_epoch(loader), "0|1|.");
    ck_assert_int_eq(stats_of(loader).peak_workers, 2);
    rf_loader_close(loader);
    ck_assert_uint_le(counts()->workers_opened, 2);

    loader = open_numbers((numbers){.style = ONE_PASS, .length = 2, .slow = true}, options);
    ck_assert_int_eq(stats_of(loader).peak_workers, 0);
    assert_trace(take_epoch(loader), "0|1|.");
    rf_loader_close(loader);
}
END_TEST

static uint64_t epoch_begun = RF_UNKNOWN;

static rf_status begin_epoch(void *context, uint64_t epoch, rf_error *error)
{
    const bool refused = epoch == epoch_begun || epoch == 3;

    (void)context;
    epoch_begun = refused ? RF_UNKNOWN : epoch;
    return refused ? rf_error_set(error, RF_ERR_FILE, "epoch %d will not begin", (int)epoch) : RF_OK;
}

static rf_status check_begun(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    return rf_sample_epoch(in) == epoch_begun ? RF_OK : rf_sample_fail(out, RF_ERR_SOURCE, "the hook has not run");
}

START_TEST(a_worker_hears_of_each_epoch_before_it_works_on_it)
{
    const rf_hooks hooks = {.size = sizeof hooks, .begin_epoch = begin_epoch};
    const numbers data = {.style = STYLE, .length = 20, .max_shards = 2};
    rf_loader *loader =
        open_source(transformed_source(numbers_source(&data), (rf_transform_spec){.transform = check_begun}),
                    (rf_options){.workers = 3, .hooks = &hooks});

    for (int epoch = 0; epoch < 3; epoch++)
        assert_each_once(take_epoch(loader), data);
    for (int i = 0; i < 21; i++) /* more often than there are batches */
        assert_contains(next_error(loader, RF_ERR_FILE)->message, "epoch 3 will not begin");
    set_epoch(loader, 4);
    assert_each_once(take_epoch(loader), data);
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_epoch_that_was_about_to_be_passed_over_is_still_transformed)
{
    const numbers data = {.style = SEEKABLE, .length = 200, .parts = 4, .transformed = true, .slow = true};
    rf_options options = {.batch_size = 4, .shuffle = true, .shuffle_window = 5, .steps_per_epoch = 2, .epoch = _i};
    rf_loader *loader = open_numbers(data, options);
    const trace expected = take_epoch(loader);

    rf_loader_close(loader);
    options.workers = 2;
    options.epoch = 3;
    loader = open_numbers(data, options);
    for (int round = 0; round < 4; round++) {
        set_epoch(loader, 3);
        settle(loader);
    }
    set_epoch(loader, _i);
    assert_same(take_epoch(loader), expected);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("epochs");
    TCase *tests = add_case(suite, "epochs");

    tcase_add_loop_test(tests, workers_persist_and_each_epoch_has_its_own_order, INDEXED, ONE_PASS + 1);
    tcase_add_loop_test(tests, nothing_is_loaded_after_the_last_epoch, INDEXED, ONE_PASS + 1);
    tcase_add_loop_test(tests, within_epoch_loads_nothing_for_an_epoch_that_the_caller_is_not_in, INDEXED,
                        ONE_PASS + 1);
    tcase_add_loop_test(tests, setting_an_epoch_leaves_no_batch_of_another, INDEXED, ONE_PASS + 1);
    tcase_add_test(tests, an_abandoned_batch_still_being_loaded_spoils_no_later_one);
    tcase_add_loop_test(tests, naming_the_epoch_that_is_next_loads_nothing_again, INDEXED, ONE_PASS + 1);
    tcase_add_loop_test(tests, a_worker_hears_of_each_epoch_before_it_works_on_it, INDEXED, ONE_PASS + 1);
    tcase_add_loop_test(tests, an_epoch_that_was_about_to_be_passed_over_is_still_transformed, 0, 2);

    tests = add_case(suite, "prefetch");
    tcase_add_loop_test(tests, later_epochs_begin_without_a_wait, INDEXED, REPLAYABLE + 1);
    tcase_add_test(tests, a_source_that_cannot_be_replayed_is_read_only_for_an_epoch_that_is_asked_for);
    tcase_add_loop_test(tests, prefetch_bounds_the_batches_loaded_ahead, INDEXED, SEEKABLE + 1);
    tcase_add_loop_test(tests, prefetch_bytes_bounds_them_too, INDEXED, SEEKABLE + 1);
    tcase_add_test(tests, prefetch_bytes_follows_the_size_of_recent_batches);
    tcase_add_test(tests, prefetch_bytes_counts_what_a_transform_makes);
    tcase_add_test(tests, short_tails_do_not_deepen_the_prefetch);
    tcase_add_loop_test(tests, abandoned_work_under_round_robin_is_bounded, INDEXED, SEEKABLE + 1);
    tcase_add_loop_test(tests, with_no_workers_nothing_is_loaded_ahead, INDEXED, SEEKABLE + 1);
    tcase_add_loop_test(tests, round_robin_finishes_abandoned_work, INDEXED, SEEKABLE + 1);
    tcase_add_loop_test(tests, on_demand_starts_only_the_workers_that_have_work, 0, 2);
    return suite;
}

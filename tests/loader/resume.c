/* Saving and resuming: named cases, and what a resume costs. property.c tries it from every step of random jobs. */
#include "support/fixture.h"

START_TEST(two_hundred_rows_in_windows_of_32_resume_from_every_step)
{
    const numbers data = {.style = _i % 2 ? SEEKABLE : REPLAYABLE, .length = 200};
    rf_options options = {
        .batch_size = _i / 2 ? 7 : 1, .shuffle = true, .shuffle_window = 32, .workers = 2, .epochs = 1};
    const trace whole = run_numbers(data, options);
    rf_loader *loader = open_numbers(data, options);

    assert_each_once(whole, data);
    for (size_t step = 0; step <= whole.count; step++) {
        options.resume = saved_state(loader);
        options.workers = step % 8 ? 0 : 3;
        assert_same(run_numbers(data, options), trace_from(whole, step));
        take_turn(loader);
    }
    rf_loader_close(loader);
}
END_TEST

/* The values of each step over all ranks, in the order of their positions. */
static uint64_t *take_global_batches(rf_options *options, size_t steps, uint64_t *values)
{
    const size_t world = (size_t)options->world_size;
    const char *states[3];

    options->batch_size = 24 / world;
    for (size_t rank = 0; rank < world; rank++) {
        options->rank = (int)rank;

        rf_loader *loader = open_numbers((numbers){.length = 240}, *options);
        const trace t = take_turns(loader, steps);
        for (size_t i = 0; i < steps * options->batch_size; i++)
            values[i * world + rank] = t.turns[i / options->batch_size].rows[i % options->batch_size].value;
        states[rank] = saved_state(loader);
        rf_loader_close(loader);
    }
    options->resume = merged_state(states, world);
    return values + 24 * steps;
}

START_TEST(a_global_batch_of_24_survives_other_world_sizes)
{
    uint64_t whole[240], pieced[240], *end = pieced;
    rf_options options = {.shuffle = true, .seed = 5, .world_size = 1};

    take_global_batches(&options, 10, whole);
    options = (rf_options){.shuffle = true, .seed = 5, .world_size = 2, .workers = 3};
    end = take_global_batches(&options, 4, end);
    options.world_size = 3;
    options.workers = 1;
    end = take_global_batches(&options, 3, end);
    options.world_size = 1;
    options.workers = 0;
    take_global_batches(&options, 3, end);
    ck_assert_mem_eq(pieced, whole, sizeof whole);
}
END_TEST

START_TEST(one_ranks_map_style_state_serves_every_rank)
{
    const numbers data = {.length = 13};
    const char *state = state_after(data, (rf_options){.batch_size = 2, .rank = 1, .world_size = 2}, 2);

    assert_trace(run_numbers(data, (rf_options){.resume = state, .rank = 2, .world_size = 3}), "10|(0)|.");
}
END_TEST

START_TEST(a_map_style_resume_loads_nothing_already_seen)
{
    const numbers data = {.length = 100};
    rf_options options = {.batch_size = 8, .shuffle = true, .workers = 3, .unordered = _i};

    for (size_t steps = 0; steps <= 13; steps++) {
        options.resume = NULL;
        options.epochs = 1;

        rf_loader *loader = open_numbers(data, options);
        const trace head = take_turns(loader, steps);
        options.resume = saved_state(loader);
        rf_loader_close(loader);
        reset_counts();
        assert_each_once(trace_join(head, run_numbers(data, options)), data);
        for (size_t i = 0; i < steps; i++)
            for (size_t k = 0; k < head.turns[i].size; k++)
                counts()->loads_of[head.turns[i].rows[k].value]++;
        for (size_t value = 0; value < 100; value++)
            require_msg(counts()->loads_of[value] == 1, "%zu was loaded again", value);
    }
}
END_TEST

START_TEST(batches_that_were_overtaken_are_owed_after_a_resume)
{
    const numbers data = {.length = 12, .slow = true};
    rf_options options = {.batch_size = 2, .workers = 2, .unordered = true};

    hold_back(2);

    rf_loader *loader = open_numbers(data, options);
    const trace head = take_turns(loader, 5);
    options.resume = saved_state(loader);
    let_through();
    rf_loader_close(loader);
    options.workers = 0;
    options.resume = state_after(data, options, 0); /* it is still owed after a second restart */
    assert_trace(run_numbers(data, options), "2 3|.");
    assert_each_once(trace_join(head, run_numbers(data, options)), data);

    rf_error error;
    ck_assert_ptr_null(rf_state_merge(&options.resume, 1, &error));
    assert_contains(error.message, "out of order");
    options.batch_size = 3;
    assert_contains(refusal(numbers_source(&data), options, RF_ERR_STATE)->message, "the same `batch_size` (2)");
}
END_TEST

/* Each of three shards gives 4 rows of a batch, or in the order of the parts, 9 whole batches at a time. */
START_TEST(a_stream_that_seeks_reads_again_at_most_a_window_of_each_shard)
{
    const numbers data = {.style = SEEKABLE, .length = 972, .parts = _i / 2 ? 9 : 0};
    const uint64_t window = _i % 2 ? 32 : 0;
    rf_options options = {.batch_size = 12,
                          .shards = 3,
                          .workers = 2,
                          .prefetch = EXACT_BLOCKS,
                          .shuffle = window,
                          .shuffle_window = window};

    for (size_t steps = 0; steps <= 81; steps += 5) {
        rf_options later = options;

        later.resume = state_after(data, options, steps);
        reset_counts();
        run_numbers(data, later);
        ck_assert_uint_le(counts()->loads, 972 - 12 * steps + 3 * window);
    }
}
END_TEST

START_TEST(a_stream_that_cannot_seek_replays_only_its_open_part)
{
    const numbers data = {.style = REPLAYABLE, .length = 100, .parts = 10};
    rf_options options = {.shards = 1, .workers = _i, .prefetch = EXACT_BLOCKS};

    options.resume = state_after(data, options, 73);
    reset_counts();
    ck_assert_uint_eq(run_numbers(data, options).count, 28);
    ck_assert_uint_eq(counts()->loads, 30);
}
END_TEST

enum { WORDS = 8 };

static rf_status open_words(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    (void)context, (void)shard, (void)error;
    *iterator = test_memory(sizeof(size_t));
    return RF_OK;
}

static rf_status next_word(void *iterator, rf_sample *sample)
{
    return (*(size_t *)iterator)++ < WORDS ? rf_sample_write(sample, 0, "word", 4) : RF_END;
}

static rf_status next_words(void *iterator, size_t *count, rf_sample *rows)
{
    *count = min_u64(*count, WORDS - *(size_t *)iterator);
    for (size_t i = 0; i < *count; i++) {
        rf_sample_select(rows, i);
        next_word(iterator, rows);
    }
    return *(size_t *)iterator == WORDS ? RF_END : RF_OK;
}

/* The window reads with `next`, which has not yet told of the end. The replay reads with `next_batch`, which does. */
START_TEST(a_replay_may_meet_the_end_together_with_its_last_rows)
{
    const rf_field field = {.name = "word", .dtype = RF_TEXT};
    const rf_iterable_spec spec = {.fields = &field,
                                   .field_count = 1,
                                   .replayable = true,
                                   .open = open_words,
                                   .next = next_word,
                                   .next_batch = next_words};
    rf_options options = {.batch_size = WORDS, .shuffle = true, .shuffle_window = WORDS};
    rf_loader *loader = open_source(iterable_source(spec), options);
    rf_batch *batch;

    rf_batch_release(next_batch(loader));
    options.resume = saved_state(loader);
    rf_loader_close(loader);
    loader = open_source(iterable_source(spec), options);
    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_END);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_stream_that_has_shrunk_is_an_error_and_not_an_end)
{
    rf_options options = {.workers = 1, .shuffle = _i, .shuffle_window = 100};

    options.resume = state_after((numbers){.style = REPLAYABLE, .length = 50}, options, 30);

    rf_loader *loader = open_numbers((numbers){.style = REPLAYABLE, .length = 20}, options);
    assert_contains(next_error(loader, RF_ERR_STATE)->message, "has the data changed?");
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_resumed_loop_may_set_its_epoch_as_usual)
{
    const numbers data = {.style = (numbers_style)_i, .length = 4};
    rf_options options = {.workers = 2};

    options.resume = state_after(data, options, 8);
    options.epoch = 9; /* the state overrides it */

    rf_loader *loader = open_numbers(data, options);
    ck_assert_uint_eq(rf_loader_epoch(loader), 1);
    set_epoch(loader, 1);
    assert_trace(take_turns(loader, 1), "3|");
    set_epoch(loader, 1);
    assert_trace(take_epoch(loader), "0|1|2|3|.");
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_source_that_cannot_be_replayed_is_saved_only_between_epochs)
{
    const numbers data = {.style = ONE_PASS, .length = 3};
    rf_options options = {.workers = _i, .epochs = 2};
    rf_loader *loader = open_numbers(data, options);
    rf_error error;

    take_turn(loader);
    ck_assert_ptr_null(rf_loader_save(loader, &error));
    ck_assert_int_eq(error.status, RF_ERR_UNSUPPORTED);
    assert_contains(error.message, "`replayable`");
    assert_trace(take_epoch(loader), "1|2|.");
    options.resume = saved_state(loader);
    assert_same(run_numbers(data, options), take_epoch(loader));
    rf_loader_close(loader);

    options.resume = state_after((numbers){.style = REPLAYABLE, .length = 3}, (rf_options){0}, 1);
    assert_contains(refusal(numbers_source(&data), options, RF_ERR_STATE)->message, "`replayable`");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("resume");
    TCase *tests = add_case(suite, "resume");

    tcase_add_loop_test(tests, two_hundred_rows_in_windows_of_32_resume_from_every_step, 0, 4);
    tcase_add_test(tests, a_global_batch_of_24_survives_other_world_sizes);
    tcase_add_test(tests, one_ranks_map_style_state_serves_every_rank);
    tcase_add_loop_test(tests, a_map_style_resume_loads_nothing_already_seen, 0, 2);
    tcase_add_test(tests, batches_that_were_overtaken_are_owed_after_a_resume);
    tcase_add_loop_test(tests, a_stream_that_seeks_reads_again_at_most_a_window_of_each_shard, 0, 4);
    tcase_add_loop_test(tests, a_stream_that_cannot_seek_replays_only_its_open_part, 0, 2);
    tcase_add_test(tests, a_replay_may_meet_the_end_together_with_its_last_rows);
    tcase_add_loop_test(tests, a_stream_that_has_shrunk_is_an_error_and_not_an_end, 0, 2);
    tcase_add_loop_test(tests, a_resumed_loop_may_set_its_epoch_as_usual, INDEXED, REPLAYABLE + 1);
    tcase_add_loop_test(tests, a_source_that_cannot_be_replayed_is_saved_only_between_epochs, 0, 2);
    return suite;
}

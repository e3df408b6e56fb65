/* Which samples make which batch, over workers, shards and ranks, in cases small enough to work out by hand. */
#include "support/fixture.h"

static const int worker_counts[] = {0, 1, 3, 8, RF_AUTO};

#define WORKERS worker_counts[_i]

START_TEST(indices_come_in_order_with_one_short_batch)
{
    const numbers data = {.length = 8};

    assert_trace(run_numbers(data, (rf_options){.batch_size = 3, .workers = WORKERS}), "0 1 2|3 4 5|6 7|.");
    assert_trace(run_numbers(data, (rf_options){.batch_size = 3, .workers = WORKERS, .drop_last = true}),
                 "0 1 2|3 4 5|.");
    assert_trace(run_numbers(data, (rf_options){.batch_size = 9, .workers = WORKERS, .drop_last = true}), ".");
}
END_TEST

/* The three shards are 0 1, 2 to 7, and 8 to 18. */
START_TEST(shards_take_turns_by_the_row_or_if_they_are_live_by_the_batch)
{
    numbers data = {.style = SEEKABLE, .length = 19, .uneven = true};
    rf_options options = {.batch_size = 4, .shards = 3, .workers = WORKERS};

    assert_trace(run_numbers(data, options), "0 2 8 1|3 9 4 10|5 11 6 12|7 13 14 15|16 17 18|.");
    data.style = ONE_PASS;
    assert_trace(run_numbers(data, options), "0 1 2 3|4 5 8 9|10 11 6 7|12 13 14 15|16 17 18|.");
    options.drop_last = true;
    assert_trace(run_numbers(data, options), "0 1 2 3|4 5 8 9|10 11 6 7|12 13 14 15|.");
    options.keep_tails = true;
    assert_trace(run_numbers(data, options), "2 3 4 5|8 9 10 11|12 13 14 15|.");
    options.drop_last = false;
    assert_trace(run_numbers(data, options), "0 1|2 3 4 5|8 9 10 11|6 7|12 13 14 15|16 17 18|.");
}
END_TEST

START_TEST(a_stream_of_1003_gives_each_once_with_one_short_batch)
{
    const numbers data = {.style = ONE_PASS, .length = 1003};
    rf_options options = {.batch_size = 10, .workers = WORKERS};
    const trace t = run_numbers(data, options);

    assert_each_once(t, data);
    ck_assert_uint_eq(counts()->loads, 1003);
    ck_assert_uint_eq(t.count, 102);
    for (size_t i = 0; i < 101; i++)
        ck_assert_uint_eq(t.turns[i].size, i < 100 ? 10 : 3);

    options.shards = 5;
    assert_same(run_numbers(data, options), run_numbers(data, (rf_options){.batch_size = 10, .shards = 5}));
}
END_TEST

START_TEST(each_worker_reads_its_own_shard)
{
    run_numbers((numbers){.style = ONE_PASS, .length = 40}, (rf_options){.workers = 4});
    ck_assert_uint_eq(counts()->opens, 4);
    for (int value = 0; value < 40; value++)
        ck_assert_int_eq(counts()->worker_of[value], value % 4);
}
END_TEST

START_TEST(a_source_that_cannot_be_split_is_read_once)
{
    const numbers data = {.style = ONE_PASS, .length = 7, .max_shards = 1};

    assert_trace(run_numbers(data, (rf_options){.batch_size = 3, .workers = WORKERS}), "0 1 2|3 4 5|6|.");
    ck_assert_uint_eq(counts()->opens, 1);
    ck_assert_uint_eq(counts()->loads, 7);
}
END_TEST

/* The three parts are 0, 1 to 3, and 4 to 8. */
START_TEST(parts_come_in_their_order_from_any_shards)
{
    const numbers data = {.style = SEEKABLE, .length = 9, .parts = 3, .uneven = true};

    assert_trace(run_numbers(data, (rf_options){.batch_size = 2, .shards = 2, .workers = WORKERS}),
                 "0 1|2 3|4 5|6 7|8|.");
    ck_assert_uint_eq(counts()->loads, 9);
    assert_trace(run_numbers(data, (rf_options){.batch_size = 2, .workers = WORKERS}), "0 1|2 3|4 5|6 7|8|.");
}
END_TEST

/* Every rank and run must come to the same count, so only a lone rank's given workers may decide it. */
START_TEST(shards_default_to_24_a_rank_unless_workers_decide)
{
    const struct {
        numbers data;
        rf_options options;
        const char *count;
    } cases[] = {
        {{.style = SEEKABLE}, {.workers = 0}, "\"shard_count\":\"1\""},
        {{.style = SEEKABLE}, {.workers = 3}, "\"shard_count\":\"3\""},
        {{.style = SEEKABLE, .max_shards = 2}, {.workers = 3}, "\"shard_count\":\"2\""},
        {{.style = SEEKABLE}, {.workers = RF_AUTO}, "\"shard_count\":\"24\""},
        {{.style = SEEKABLE}, {.workers = 3, .world_size = 2, .uneven_ranks = true}, "\"shard_count\":\"48\""},
        {{.style = SEEKABLE, .parts = 100}, {.workers = 3}, "\"shard_count\":\"24\""},
        {{.style = SEEKABLE, .parts = 7}, {.workers = 3}, "\"shard_count\":\"7\""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rf_loader *loader = open_numbers(cases[i].data, cases[i].options);
        assert_contains(saved_state(loader), cases[i].count);
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(ranks_take_equal_steps_and_padding_is_marked)
{
    rf_options options = {.batch_size = 4, .world_size = 2, .workers = WORKERS};

    assert_trace(run_numbers((numbers){.length = 21}, options), "0 2 4 6|8 10 12 14|16 18 20|.");
    options.rank = 1;
    assert_trace(run_numbers((numbers){.length = 21}, options), "1 3 5 7|9 11 13 15|17 19 (0)|.");
    options.world_size = 4;
    for (options.rank = 0; options.rank < 4; options.rank++)
        assert_trace(run_numbers((numbers){.length = 1}, options), options.rank ? "(0)|." : "0|.");
}
END_TEST

static int compare_draws(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

START_TEST(random_draws_never_repeat_and_do_not_depend_on_workers)
{
    const numbers data = {.style = _i ? SEEKABLE : INDEXED, .length = 500};
    uint64_t draws[1500];
    size_t count = 0;

    for (int rank = 0; rank < 2; rank++) {
        rf_options options = {.batch_size = 8,
                              .shuffle = true,
                              .epochs = 3,
                              .rank = rank,
                              .world_size = 2,
                              .uneven_ranks = true,
                              .workers = 4};
        const trace t = run_numbers(data, options);

        options.workers = 1;
        assert_same(run_numbers(data, options), t);
        for (size_t i = 0; i < t.count; i++)
            for (size_t k = 0; k < t.turns[i].real && count < COUNT_OF(draws); k++)
                draws[count++] = t.turns[i].rows[k].draw >> 2;
    }
    ck_assert_uint_eq(count, COUNT_OF(draws));
    qsort(draws, count, sizeof *draws, compare_draws);
    for (size_t i = 1; i < count; i++)
        require_msg(draws[i - 1] != draws[i], "a draw comes twice");
}
END_TEST

START_TEST(filling_whole_batches_gives_the_same_batches)
{
    const rf_options options = {.batch_size = 7, .shuffle = true, .shards = 3, .shuffle_window = 16, .workers = 2};
    numbers data = {.style = (numbers_style)_i, .length = 100, .ragged = _i % 2};
    const trace singly = run_numbers(data, options);

    data.batched = true;
    assert_same(run_numbers(data, options), singly);
}
END_TEST

/* A row is four numbers of 8 bytes with its id, so 320 bytes hold 10. */
START_TEST(a_window_closes_at_its_count_or_its_bytes)
{
    const rf_options options = {
        .batch_size = 10, .shuffle = true, .shuffle_window = _i ? 0 : 10, .shuffle_bytes = _i ? 320 : 0};
    const trace t = run_numbers((numbers){.style = ONE_PASS, .length = 100}, options);
    size_t moved = 0;

    for (size_t i = 0; i < 100; i++) {
        const uint64_t value = t.turns[i / 10].rows[i % 10].value;
        ck_assert_uint_eq(value / 10, i / 10);
        moved += value != i;
    }
    ck_assert_uint_gt(moved, 50);
}
END_TEST

START_TEST(round_robin_gives_batch_i_to_worker_i_in_each_epoch_and_after_a_resume)
{
    const numbers data = {.length = 62};
    rf_options options = {.batch_size = 2, .workers = 3, .round_robin = true, .epochs = 2};

    if (_i)
        options.resume = state_after(data, (rf_options){.batch_size = 2, .epoch = 1}, 1);
    run_numbers(data, options);
    for (int value = 0; value < 62; value++)
        ck_assert_int_eq(counts()->worker_of[value], value / 2 % 3);
}
END_TEST

START_TEST(unordered_batches_pass_a_slow_one_within_their_epoch)
{
    hold_back(0);

    rf_loader *loader = open_numbers((numbers){.style = _i ? SEEKABLE : INDEXED, .length = _i ? 2 : 5, .slow = true},
                                     (rf_options){.workers = 2, .unordered = true});
    rf_batch *batch;

    assert_trace(take_turns(loader, _i ? 1 : 4), _i ? "1|" : "1|2|3|4|");
    await(rf_loader_try_next(loader, &batch, NULL) != RF_AGAIN || counts()->loads_in[1]);
    ck_assert_ptr_null(batch);
    ck_assert_uint_gt(counts()->loads_in[1], 0);
    ck_assert_int_eq(rf_loader_try_next(loader, &batch, NULL), RF_AGAIN);
    let_through();
    assert_trace(take_epoch(loader), "0|.");
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_empty_source_has_empty_epochs)
{
    for (numbers_style style = INDEXED; style <= ONE_PASS; style++) {
        rf_loader *loader = open_numbers((numbers){.style = style, .transformed = style == REPLAYABLE},
                                         (rf_options){.workers = WORKERS, .shuffle = true, .batch_size = 4});
        assert_trace(take_turns(loader, 3), "...");
        ck_assert_uint_eq(rf_loader_epoch(loader), 3);
        rf_loader_close(loader);
    }
}
END_TEST

static rf_status count_to_ten(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error)
{
    (void)context, (void)epoch, (void)error;
    *index = position;
    return position < 10 ? RF_OK : RF_END;
}

START_TEST(the_length_is_right_or_unknown)
{
    const numbers map = {.length = 21}, stream = {.style = SEEKABLE, .length = 21, .tells_length = true};
    const struct {
        numbers data;
        rf_options options;
        uint64_t length;
    } cases[] = {
        {map, {.batch_size = 4}, 6},
        {map, {.batch_size = 4, .drop_last = true}, 5},
        {map, {.batch_size = 4, .world_size = 2, .rank = 1}, 3},
        {map, {.batch_size = 4, .world_size = 2, .drop_last = true}, 2},
        {{.length = 21, .bad_every = 1}, {.batch_size = 4, .on_error = RF_ON_ERROR_SKIP}, 6},
        {{.length = 0}, {.batch_size = 4}, 0},
        {map, {.sampler = count_to_ten}, RF_UNKNOWN},
        {stream, {.batch_size = 4, .shards = 4}, 6},
        {stream, {.batch_size = 4, .shards = 4, .drop_last = true}, 5},
        {stream, {.batch_size = 4, .keep_tails = true}, 6},
        {stream, {.batch_size = 4, .shards = 4, .keep_tails = true}, RF_UNKNOWN},
        {stream, {.batch_size = 4, .world_size = 2, .uneven_ranks = true}, RF_UNKNOWN},
        {stream, {.batch_size = 4, .on_error = RF_ON_ERROR_SKIP}, RF_UNKNOWN},
        {{.style = SEEKABLE, .length = 21}, {.batch_size = 4}, RF_UNKNOWN},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rf_loader *loader = open_numbers(cases[i].data, cases[i].options);
        ck_assert_uint_eq(rf_loader_length(loader), cases[i].length);
        if (cases[i].length != RF_UNKNOWN)
            ck_assert_uint_eq(take_epoch(loader).count - 1, cases[i].length);
        rf_loader_close(loader);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("order");
    TCase *tests = add_case(suite, "order");
    const int each_count = COUNT_OF(worker_counts);

    tcase_add_loop_test(tests, indices_come_in_order_with_one_short_batch, 0, each_count);
    tcase_add_loop_test(tests, shards_take_turns_by_the_row_or_if_they_are_live_by_the_batch, 0, each_count);
    tcase_add_loop_test(tests, a_stream_of_1003_gives_each_once_with_one_short_batch, 0, each_count);
    tcase_add_test(tests, each_worker_reads_its_own_shard);
    tcase_add_loop_test(tests, a_source_that_cannot_be_split_is_read_once, 0, each_count);
    tcase_add_loop_test(tests, parts_come_in_their_order_from_any_shards, 0, each_count);
    tcase_add_test(tests, shards_default_to_24_a_rank_unless_workers_decide);
    tcase_add_loop_test(tests, ranks_take_equal_steps_and_padding_is_marked, 0, each_count);
    tcase_add_loop_test(tests, random_draws_never_repeat_and_do_not_depend_on_workers, 0, 2);
    tcase_add_loop_test(tests, filling_whole_batches_gives_the_same_batches, INDEXED, ONE_PASS + 1);
    tcase_add_loop_test(tests, a_window_closes_at_its_count_or_its_bytes, 0, 2);
    tcase_add_loop_test(tests, round_robin_gives_batch_i_to_worker_i_in_each_epoch_and_after_a_resume, 0, 2);
    tcase_add_loop_test(tests, unordered_batches_pass_a_slow_one_within_their_epoch, 0, 2);
    tcase_add_loop_test(tests, an_empty_source_has_empty_epochs, 0, each_count);
    tcase_add_test(tests, the_length_is_right_or_unknown);
    return suite;
}

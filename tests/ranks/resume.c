/* A stream goes on with other ranks. tests/loader/property.c does the same for jobs made at random. */
#include "support/fixture.h"

enum { MOST_RANKS = 64 };

static const numbers files = {.style = SEEKABLE, .length = 1000, .parts = 120, .uneven = true, .tells_parts = true};

/* Takes `steps` turns on every rank, or an epoch, and leaves the merged state in `options`. All must take as many. */
static trace run_leg(numbers data, rf_options *options, int world_size, size_t steps)
{
    const char *states[MOST_RANKS];
    trace all = {0};

    options->world_size = world_size;
    for (options->rank = 0; options->rank < world_size; options->rank++) {
        rf_loader *loader = open_numbers(data, *options);
        const trace own = steps ? take_turns(loader, steps) : take_epoch(loader);

        ck_assert_uint_eq(own.count * (size_t)options->rank, all.count);
        all = trace_join(all, own);
        states[options->rank] = saved_state(loader);
        rf_loader_close(loader);
    }
    options->rank = 0;
    options->resume = merged_state(states, (size_t)world_size);
    return all;
}

START_TEST(any_ranks_up_to_the_shards_finish_the_epoch_in_step)
{
    static const int sizes[] = {1, 3, 5, 48};
    rf_options options = {.batch_size = 4, .shuffle = true, .shuffle_window = 5};
    const trace first = run_leg(files, &options, 2, 40);

    assert_each_once(trace_join(first, run_leg(files, &options, sizes[_i], 0)), files);
    assert_each_once(run_leg(files, &options, sizes[_i], 0), files);
}
END_TEST

/* Which batches the longer ranks drop follows from the state alone. */
START_TEST(ranks_that_drop_at_random_resume_exactly_and_never_pad)
{
    const numbers data = {.style = SEEKABLE, .length = 300, .parts = 4, .uneven = true, .tells_parts = true};
    rf_options options = {.batch_size = 4, .world_size = 3, .drop_last = true, .shuffle = true, .keep_tails = _i};
    const trace unbroken = run_numbers(data, options);

    for (size_t steps = 0; steps < unbroken.count; steps++) {
        rf_options later = options;

        later.resume = state_after(data, options, steps);
        later.workers = (int)steps % 2;
        assert_same(run_numbers(data, later), trace_from(unbroken, steps));
    }

    const trace first = run_leg(data, &options, 3, 5), all = trace_join(first, run_leg(data, &options, 2, 0));
    bool seen[300] = {0};
    for (const turn *one = all.turns; one < all.turns + all.count; one++) {
        require(one->end || one->real == 4);
        for (size_t i = 0; i < one->real; i++) {
            require(!seen[one->rows[i].value]);
            seen[one->rows[i].value] = true;
        }
    }
}
END_TEST

START_TEST(more_ranks_than_shards_must_wait_for_the_end_of_the_epoch)
{
    rf_options options = {.batch_size = 4};

    run_leg(files, &options, 1, 3);
    options.world_size = 25;
    assert_contains(refusal(numbers_source(&files), options, RF_ERR_ARGUMENT)->message, "finish the epoch on fewer");
    run_leg(files, &options, 24, 0);
    assert_each_once(run_leg(files, &options, 60, 0), files);
    assert_contains(options.resume, "\"shard_count\":\"120\"");
}
END_TEST

/* Otherwise the rest of the epoch would have 3 steps on 3 ranks, too few for the 18 batches that are left. */
START_TEST(steps_per_epoch_keeps_its_share_of_the_data)
{
    const numbers data = {.style = REPLAYABLE, .length = 36};
    rf_options options = {.shards = 6, .steps_per_epoch = 18};
    const trace first = run_leg(data, &options, 2, 9);

    options.steps_per_epoch = 12;

    const trace rest = run_leg(data, &options, 3, 0);
    ck_assert_uint_eq(rest.count, 3 * (6 + 1));
    assert_each_once(trace_join(first, rest), data);
}
END_TEST

START_TEST(setting_the_resumed_epoch_again_starts_it_on_the_new_deal)
{
    rf_options options = {.batch_size = 4, .shards = 6, .workers = 2};

    run_leg(files, &options, 2, 5);
    options.world_size = 3;

    rf_loader *loader = open_numbers(files, options);
    take_turns(loader, 2);
    set_epoch(loader, 0);
    options.resume = NULL;
    assert_same(take_epoch(loader), run_numbers(files, options));
    rf_loader_close(loader);
}
END_TEST

static const char *complaint(numbers data, rf_options options)
{
    return refusal(numbers_source(&data), options, RF_ERR_STATE)->message;
}

/* Rank 0 of 2 has every shard that rank 0 of 4 needs, but cannot say how many steps the others have left. */
START_TEST(one_ranks_state_serves_only_the_job_that_saved_it)
{
    const char *level = state_after(files, (rf_options){.world_size = 2}, 3);
    const char *uneven = state_after(files, (rf_options){.world_size = 2, .uneven_ranks = true}, 3);
    numbers recounted = files;

    assert_contains(complaint(files, (rf_options){.resume = level, .world_size = 4}), "rf_state_merge()");
    assert_contains(complaint(files, (rf_options){.resume = level, .world_size = 2, .uneven_ranks = true}),
                    "were kept in step");
    assert_contains(complaint(files, (rf_options){.resume = uneven, .world_size = 2}), "were uneven");
    recounted.uneven = false;
    assert_contains(complaint(recounted, (rf_options){.resume = level, .world_size = 2}), "part_lengths was");
}
END_TEST

START_TEST(states_of_different_deals_are_not_merged)
{
    const char *states[] = {state_after(files, (rf_options){.world_size = 2}, 3),
                            state_after(files, (rf_options){.rank = 1, .world_size = 2, .uneven_ranks = true}, 3)};
    rf_error error;

    ck_assert_ptr_null(rf_state_merge(states, 2, &error));
    assert_contains(error.message, "divide the data differently");
}
END_TEST

#define PINNED(rank, rest)                                                                                             \
    "{\"format\":\"ringfeed-state\",\"version\":1,\"rank\":\"" rank "\",\"world_size\":\"2\","                         \
    "\"batch_size\":\"2\",\"epoch\":\"0\",\"skipped\":\"0\",\"shard_count\":\"2\",\"identity\":{\"style\":"            \
    "\"iterable\","                                                                                                    \
    "\"fields\":\"value:uint64,epoch:uint64,draw:uint64\",\"length\":\"12\",\"parts\":\"3\",\"order\":\"sequential\"," \
    "\"seed\":\"0\",\"drop_last\":\"false\",\"batch_size\":\"2\",\"keep_tails\":\"false\"" rest "}"
#define AFTER_A_BATCH(index) \
    "\"shards\":[{\"index\":\"" index "\",\"batches\":\"1\",\"offset\":\"2\",\"within\":\"2\"}]"

static const uint64_t pinned_sizes[] = {3, 3, 6};
static const numbers pinned = {
    .style = REPLAYABLE, .length = 12, .parts = 3, .sizes = pinned_sizes, .tells_parts = true};

/* Its parts were dealt in turn, so rank 0 had 0 to 2 and 6 to 11. */
START_TEST(uneven_ranks_go_on_as_they_were_or_in_step)
{
    const char *states[] = {PINNED("0", "}," AFTER_A_BATCH("0")), PINNED("1", "}," AFTER_A_BATCH("1"))};
    rf_options options = {.batch_size = 2, .rank = 1, .world_size = 2, .uneven_ranks = true, .resume = states[1]};

    assert_trace(run_numbers(pinned, options), "5|.");
    options.uneven_ranks = false;
    options.resume = merged_state(states, 2);
    assert_trace(run_leg(pinned, &options, 2, 0), "2 6|7 8|9 10|11|.5|(3) (4)|(3) (4)|(3) (4)|.");
    assert_trace(run_leg(pinned, &options, 2, 0), "6 7|8 9|10 11|.0 1|2 3|4 5|.");
}
END_TEST

START_TEST(a_rank_that_has_gone_on_to_a_new_plan_is_merged_with_one_that_has_not)
{
    rf_options options = {.batch_size = 10, .uneven_ranks = true};
    trace all = run_leg(files, &options, 1, 2);
    const char *states[2];

    options.world_size = 2;
    for (options.rank = 0; options.rank < 2; options.rank++) {
        rf_loader *loader = open_numbers(files, options);

        all = trace_join(all, options.rank == _i ? take_epoch(loader) : take_turns(loader, 3));
        states[options.rank] = saved_state(loader);
        rf_loader_close(loader);
    }
    options.resume = merged_state(states, 2);
    assert_each_once(trace_join(all, run_leg(files, &options, 1, 0)), files);
}
END_TEST

/* Like those in tests/plan/golden.c, it must resume so for good. */
START_TEST(a_state_of_ranks_in_step_is_pinned)
{
    const rf_options options = {
        .batch_size = 2,
        .rank = 1,
        .world_size = 2,
        .resume = PINNED("1", ",\"part_lengths\":\"13489973421692525372\"},\"level\":true,\"dealt_for\":\"2\","
                              "\"step\":\"1\",\"steps\":\"3\"," AFTER_A_BATCH("1"))};

    assert_trace(run_numbers(pinned, options), "2 3|4 5|.");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("resume");
    TCase *tests = add_case(suite, "ranks");

    tcase_add_loop_test(tests, any_ranks_up_to_the_shards_finish_the_epoch_in_step, 0, 4);
    tcase_add_loop_test(tests, ranks_that_drop_at_random_resume_exactly_and_never_pad, 0, 2);
    tcase_add_test(tests, more_ranks_than_shards_must_wait_for_the_end_of_the_epoch);
    tcase_add_test(tests, steps_per_epoch_keeps_its_share_of_the_data);
    tcase_add_test(tests, setting_the_resumed_epoch_again_starts_it_on_the_new_deal);
    tcase_add_test(tests, one_ranks_state_serves_only_the_job_that_saved_it);
    tcase_add_test(tests, states_of_different_deals_are_not_merged);
    tcase_add_test(tests, uneven_ranks_go_on_as_they_were_or_in_step);
    tcase_add_loop_test(tests, a_rank_that_has_gone_on_to_a_new_plan_is_merged_with_one_that_has_not, 0, 2);
    tcase_add_test(tests, a_state_of_ranks_in_step_is_pinned);
    return suite;
}

/* A state that is damaged, or that belongs to another job, is refused with the reason. */
#include <stdio.h>

#include "support/fixture.h"

#define MAP .length = 40, .fingerprint = "v1"
#define STREAM .style = SEEKABLE, .length = 40, .fingerprint = "v1"
#define SHUFFLED .batch_size = 3, .shuffle = true

static const numbers map = {MAP}, stream = {STREAM};
static const rf_options shuffled = {SHUFFLED, .shards = 2};

static const char *complaint_about(const char *state, numbers data, rf_options options)
{
    options.resume = state;
    return refusal(numbers_source(&data), options, RF_ERR_STATE)->message;
}

static const char *replaced(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    const size_t size = strlen(text) + strlen(new) + 1;
    char *result = test_memory(size);

    require_msg(at, "%s lacks %s", text, old);
    snprintf(result, size, "%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
    return result;
}

static const struct {
    const numbers *saved_from;
    numbers data;
    rf_options options;
    const char *complaint;
} mismatches[] = {
    {&map, {STREAM}, {SHUFFLED}, "options: style was map, and is iterable in this loader. Use"},
    {&map, {MAP, .ragged = true}, {SHUFFLED}, "and is value:uint64,epoch:uint64,draw:uint64,echo:uint64[?] in"},
    {&map, {.length = 41, .fingerprint = "v1"}, {SHUFFLED}, "length was 40, and is 41"},
    {&map, {.length = 40, .fingerprint = "v2"}, {SHUFFLED}, "fingerprint was v1, and is v2"},
    {&map, {.length = 40}, {SHUFFLED}, "fingerprint was v1, and is none"},
    {&map, {MAP}, {.batch_size = 3}, "order was shuffled, and is sequential"},
    {&map, {MAP}, {SHUFFLED, .seed = 1, .drop_last = true}, "seed was 0, and is 1 in this loader; drop_last was false"},
    {&stream, {STREAM, .parts = 4}, {SHUFFLED}, "parts was none, and is 4"},
    {&stream, {STREAM}, {SHUFFLED, .shuffle_memory = 9}, "shuffle_memory was 402653184, and is 9"},
    {&stream, {STREAM}, {SHUFFLED, .keep_tails = true}, "keep_tails was false, and is true"},
    {&stream, {STREAM}, {SHUFFLED, .shuffle_window = 9}, "shuffle_window was none, and is 9"},
    {&stream, {STREAM}, {SHUFFLED, .shuffle_bytes = 9}, "shuffle_bytes was none, and is 9"},
    {&stream, {STREAM}, {SHUFFLED, .shards = 3}, "the state has 2 shards, but `shards` is 3"},
};

START_TEST(a_mismatch_is_refused_saying_what_differs)
{
    const char *state = state_after(*mismatches[_i].saved_from, shuffled, 2);

    assert_contains(complaint_about(state, mismatches[_i].data, mismatches[_i].options), mismatches[_i].complaint);
}
END_TEST

START_TEST(any_fingerprint_is_kept_exactly)
{
    char *lengthy = memset(test_memory(5001), 'x', 5000);
    const char *const fingerprints[] = {
        "a \"quoted\" \\ path", "two\nlines", "caf\xC3\xA9", "\xFF\xFE", lengthy, lengthy + 1};

    for (size_t i = 0; i < COUNT_OF(fingerprints); i++) {
        const rf_options options = {
            .resume = state_after((numbers){.length = 2, .fingerprint = fingerprints[i]}, (rf_options){0}, 1)};

        ck_assert_uint_lt(strlen(options.resume), 500);
        for (size_t k = 0; k < COUNT_OF(fingerprints); k++) {
            const numbers data = {.length = 2, .fingerprint = fingerprints[k]};
            if (k == i)
                assert_trace(run_numbers(data, options), "1|.");
            else
                assert_contains(complaint_about(options.resume, data, options), "fingerprint was");
        }
    }
}
END_TEST

static const struct {
    const numbers *data;
    const char *old, *new, *complaint;
} damages[] = {
    {&map, "ringfeed-state", "another-format", "not a state from rf_loader_save()"},
    {&map, "\"version\":2", "\"version\":3", "version 3, and this library reads up to 2; upgrade"},
    {&map, "\"version\":2", "\"version\":0", "\"version\" is missing or impossible"},
    {&map, "\"version\":2", "\"version\":\"1\"", "\"version\""},
    {&map, "\"identity\"", "\"identities\"", "\"identity\""},
    {&map, "\"seed\":\"0\"", "\"seed\":0", "\"seed\""},
    {&map, "\"rank\":\"0\"", "\"rank\":\"1\"", "\"rank\""},
    {&map, "\"epoch\":\"0\"", "\"epoch\":\"9223372036854775808\"", "\"epoch\""},
    {&map, "\"position\"", "\"place\"", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":6", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":\"-6\"", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":\"6x\"", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":\"\"", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":\"18446744073709551616\"", "\"position\""},
    {&map, "\"position\":\"6\"", "\"position\":\"41\"", "\"position\" is past the end"},
    {&map, "\"position\":\"6\"", "\"position\":\"6\",\"missing\":[\"6\"]", "\"missing\""},
    {&map, "\"position\":\"6\"", "\"position\":\"6\",\"missing\":[\"3\",\"3\"]", "\"missing\""},
    {&map, "\"position\":\"6\"", "\"position\":\"6\",\"missing\":[\"0\",\"1\"]", "\"missing\""},
    {&map, "\"position\":\"6\"", "\"position\":\"6\",\"missing\":\"3\"", "\"missing\""},
    {&stream, "\"shard_count\":\"2\"", "\"shard_count\":\"0\"", "\"shard_count\""},
    {&stream, "\"shard_count\":\"2\"", "\"shard_count\":\"3\"", "\"groups\""},
    {&stream, "\"shard_count\":\"2\"", "\"shard_count\":\"4\"", "lacks shard 2"},
    {&stream, "\"step\":\"2\"", "\"step\":\"-2\"", "\"step\""},
    {&stream, "\"step\":\"2\"", "\"step\":\"2\",\"step_ranks\":\"0\"", "\"step_ranks\""},
    {&stream, "\"step\":\"2\"", "\"step\":\"2\",\"level\":1", "\"level\""},
    {&stream, "\"step\":\"2\"", "\"step\":\"2\",\"dealt_for\":\"3\"", "\"dealt_for\" is missing or"},
    {&stream, "\"step\":\"2\"", "\"step\":\"2\",\"step_epoch\":\"1\"", "\"step_epoch\""},
    {&stream, "\"groups\":\"2\"", "\"groups\":\"2\",\"deal\":\"4\"", "\"deal\""},
    {&stream, "\"groups\":\"2\"", "\"groups\":\"2\",\"deal\":\"2\"", "\"divisions\" are for parts of other sizes"},
    {&stream, "\"groups\":\"2\"", "\"groups\":\"2\",\"slices\":\"0\"", "\"slices\""},
    {&stream, "\"groups\":\"2\"", "\"groups\":\"2\",\"thin\":\"1\"", "\"thin\""},
    {&stream, "\"index\":\"1\"", "\"index\":\"2\"", "\"index\""},
    {&stream, "\"index\":\"1\"", "\"index\":\"0\"", "\"index\""},
    {&stream, "\"shards\":[", "\"shards\":[7,", "\"index\""},
    {&stream, "\"offset\":\"0\"", "\"offset\":\"5\"", "\"offset\""},
    {&stream, "\"offset\":\"0\"", "\"offset\":\"0\",\"cursor\":\"abc\"", "\"cursor\""},
    {&stream, "\"offset\":\"0\"", "\"offset\":\"0\",\"cursor\":\"zz\"", "\"cursor\""},
    {&stream, "\"offset\":\"0\"", "\"offset\":\"0\",\"done\":\"true\"", "\"done\""},
    {&stream, "\"offset\":\"0\"", "\"offset\":\"0\",\"taken\":\"3\"", "\"taken\""},
};

START_TEST(a_damaged_state_is_refused_saying_where)
{
    const numbers data = *damages[_i].data;
    const char *state = replaced(state_after(data, shuffled, 2), damages[_i].old, damages[_i].new);

    assert_contains(complaint_about(state, data, (rf_options){SHUFFLED}), damages[_i].complaint);
}
END_TEST

START_TEST(text_that_is_not_a_whole_state_is_refused)
{
    const char *state = state_after(stream, shuffled, 2);
    char *cut = test_memory(strlen(state));

    for (size_t length = 0; length < strlen(state); length++)
        assert_contains(complaint_about(memcpy(cut, state, length), stream, shuffled), "was it cut short");
    assert_contains(complaint_about("state.json", stream, shuffled), "is it a file's name?");
    assert_contains(complaint_about(replaced(state, "]}", "]}{}"), stream, shuffled), "not JSON");
    assert_contains(complaint_about("[1]", stream, shuffled), "not a state from rf_loader_save()");
}
END_TEST

START_TEST(a_state_survives_being_kept_in_a_file_or_another_program)
{
    rf_options options = shuffled;
    const char *state = state_after(stream, options, 2);

    options.resume = replaced(replaced(state, "{", "\xEF\xBB\xBF{\r\n  \"note\": [1, 2],\r\n  "), "]}", "]\r\n}\r\n");
    assert_same(run_numbers(stream, options), trace_from(run_numbers(stream, shuffled), 2));
}
END_TEST

/* Whatever one character becomes, the result is a refusal, an error or an epoch that ends. */
START_TEST(no_slip_in_a_state_crashes_or_hangs)
{
    const numbers data = {.style = _i ? REPLAYABLE : SEEKABLE, .length = 40, .parts = 5};
    rf_options options = {.size = sizeof options, SHUFFLED, .shuffle_window = 7, .shards = 2};
    const char *state = state_after(data, options, 7);
    char *changed = test_memory(strlen(state) + 1);
    rf_source *source = numbers_source(&data);
    size_t opened = 0;

    options.resume = changed;
    for (size_t at = 0; at < strlen(state); at++) {
        for (const char *with = "019\"x"; *with; with++) {
            rf_error error;
            rf_batch *batch;

            memcpy(changed, state, strlen(state) + 1);
            changed[at] = *with;

            rf_loader *loader = rf_loader_open(source, &options, &error);
            require_msg(loader || error.status == RF_ERR_STATE, "%s", error.message);
            for (int steps = 0; loader && rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch))
                require_msg(++steps <= 14, "%s goes on and on", changed);
            opened += loader != NULL;
            rf_loader_close(loader);
        }
    }
    ck_assert_uint_gt(opened, 20);
    rf_source_close(source);
}
END_TEST

/* A rank with one shard reads blocks across parts, and so may save this. One with two takes turns by the part. */
START_TEST(delivered_rows_may_reach_past_the_part_of_their_cursor)
{
    const numbers data = {.style = SEEKABLE, .length = 20, .parts = 4, .sizes = (const uint64_t[]){5, 5, 5, 5}};
    rf_options options = {.batch_size = 7, .shards = 2, .workers = _i};

    options.resume = replaced(state_after(data, options, 0), "\"offset\":\"0\"", "\"offset\":\"0\",\"rows\":\"7\"");
    assert_trace(run_numbers(data, options), "5 6 7 8 9 12 13|14 15 16 17 18 19|.");
}
END_TEST

START_TEST(numbers_above_two_to_the_53_survive)
{
    const numbers data = {.length = INT64_MAX};
    rf_options options = {.seed = UINT64_MAX, .epoch = (UINT64_C(1) << 62) + 1};

    options.resume =
        replaced(state_after(data, options, 0), "\"position\":\"0\"", "\"position\":\"9223372036854775803\"");
    options.resume = state_after(data, options, 1);
    options.resume = merged_state(&options.resume, 1);
    options.batch_size = 2;

    const trace t = run_numbers(data, options);
    assert_trace(t, "9223372036854775804 9223372036854775805|9223372036854775806|.");
    ck_assert_uint_eq(t.turns->epoch, options.epoch);
    options.seed--;
    assert_contains(complaint_about(options.resume, data, options),
                    "seed was 18446744073709551615, and is 18446744073709551614");
}
END_TEST

static const char *rank_state(numbers data, int rank, uint64_t epoch, size_t steps)
{
    return state_after(
        data, (rf_options){SHUFFLED, .shards = 4, .rank = rank, .world_size = 2, .uneven_ranks = true, .epoch = epoch},
        steps);
}

static const char *merge_complaint(const char *first, const char *second)
{
    rf_error *error = test_memory(sizeof *error);

    ck_assert_ptr_null(rf_state_merge((const char *[]){first, second}, second ? 2 : 1, error));
    ck_assert_int_eq(error->status, first ? RF_ERR_STATE : RF_ERR_ARGUMENT);
    return error->message;
}

START_TEST(states_that_do_not_make_a_whole_are_not_merged)
{
    const char *first = rank_state(stream, 0, 0, 2), *second = rank_state(stream, 1, 0, 2);

    assert_contains(merge_complaint(rank_state(map, 0, 0, 2), rank_state(map, 1, 0, 3)), "at the same step");
    assert_contains(merge_complaint(rank_state(map, 0, 0, 2), rank_state(map, 1, 1, 2)), "at the same step");
    assert_contains(merge_complaint(first, rank_state(stream, 1, 1, 2)), "at the same step");
    assert_contains(merge_complaint(first, rank_state(map, 1, 0, 2)), "style was iterable, and is map");
    assert_contains(merge_complaint(first, NULL), "2 of the 4 shards");
    assert_contains(merge_complaint(first, first), "2 of the 4 shards");
    assert_contains(merge_complaint(first, rank_state(stream, 0, 0, 3)), "at another in an earlier one");
    assert_contains(merge_complaint(first, replaced(second, "\"shard_count\":\"4\"", "\"shard_count\":\"8\"")),
                    "has 8");
    assert_contains(merge_complaint(first, "{"), "state 1: the state is not JSON");
    assert_contains(merge_complaint(NULL, second), "state 0: it is NULL");
    ck_assert_ptr_null(rf_state_merge(NULL, 0, NULL));
    assert_contains(
        complaint_about(first, stream, (rf_options){SHUFFLED, .rank = 1, .world_size = 2, .uneven_ranks = true}),
        "rf_state_merge()");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("state");
    TCase *tests = add_case(suite, "state");

    tcase_add_loop_test(tests, a_mismatch_is_refused_saying_what_differs, 0, COUNT_OF(mismatches));
    tcase_add_test(tests, any_fingerprint_is_kept_exactly);
    tcase_add_loop_test(tests, a_damaged_state_is_refused_saying_where, 0, COUNT_OF(damages));
    tcase_add_test(tests, text_that_is_not_a_whole_state_is_refused);
    tcase_add_test(tests, a_state_survives_being_kept_in_a_file_or_another_program);
    tcase_add_loop_test(tests, no_slip_in_a_state_crashes_or_hangs, 0, 2);
    tcase_add_loop_test(tests, delivered_rows_may_reach_past_the_part_of_their_cursor, 0, 3);
    tcase_add_test(tests, numbers_above_two_to_the_53_survive);
    tcase_add_test(tests, states_that_do_not_make_a_whole_are_not_merged);
    return suite;
}

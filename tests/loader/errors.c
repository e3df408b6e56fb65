/* A callback's failure: when it arrives, what it says, and skipping it. */
#include <stdio.h>

#include "base/error.h"
#include "support/fixture.h"

/* A loop test's number picks the workers, and how the sample fails. */
enum { VARIANTS = 8 };
#define WORKERS (_i % 2 ? 3 : 0)

static numbers one_bad_in(uint64_t every, numbers_style style, int variant)
{
    return (numbers){.style = style,
                     .length = 100,
                     .max_shards = 1,
                     .bad_every = every,
                     .batched = variant & 2,
                     .transformed = variant & 4};
}

static void assert_names(const rf_error *error, uint64_t sample)
{
    char text[64];

    ck_assert_int_eq(error->status, RF_ERR_SAMPLE);
    ck_assert_uint_eq(error->sample, sample);
    ck_assert_int_ge(error->worker, 0);
    snprintf(text, sizeof text, "number %d is bad (sample %d", (int)sample, (int)sample);
    assert_contains(error->message, text);
}

START_TEST(a_bad_index_fails_its_batch_in_turn_and_the_rest_follow)
{
    rf_loader *loader = open_numbers(one_bad_in(30, INDEXED, _i), (rf_options){.batch_size = 4, .workers = WORKERS});

    settle(loader);
    for (uint64_t first = 0; first < 100; first += 4) {
        if (first / 30 == (first + 4) / 30)
            ck_assert_uint_eq(take_turn(loader).rows->value, first);
        else
            assert_names(next_error(loader, RF_ERR_SAMPLE), first / 30 * 30 + 29);
    }
    ck_assert(take_turn(loader).end);
    ck_assert(!rf_loader_skipped(loader, NULL));
    ck_assert_ptr_null(rf_loader_failure(loader));
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_bad_record_stops_its_stream_until_an_epoch_is_set)
{
    rf_loader *loader = open_numbers(one_bad_in(10, SEEKABLE, _i), (rf_options){.batch_size = 4, .workers = WORKERS});

    for (uint64_t epoch = 1; epoch < 3; epoch++) {
        assert_trace(take_turns(loader, 2), "0 1 2 3|4 5 6 7|");
        for (int i = 0; i < 3; i++)
            assert_names(next_error(loader, RF_ERR_SAMPLE), 9);
        set_epoch(loader, epoch);
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_error_names_the_shard_and_the_worker)
{
    rf_loader *loader =
        open_numbers((numbers){.style = ONE_PASS, .length = 30, .bad_every = 17}, (rf_options){.workers = 3});

    ck_assert_uint_eq(take_turns(loader, 16).turns[15].rows->value, 15);

    const rf_error *error = next_error(loader, RF_ERR_SAMPLE);
    ck_assert_str_eq(error->message, "number 16 is bad (sample 5 of shard 1)");
    ck_assert_uint_eq(error->sample, 16);
    ck_assert_int_eq(error->worker, 1);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_bad_record_in_a_window_fails_only_the_batch_that_it_falls_in)
{
    const numbers data = one_bad_in(100, SEEKABLE, _i);
    rf_options options = {.batch_size = 4, .shuffle = true, .seed = 1, .workers = WORKERS};
    rf_loader *loader = open_numbers(data, options);

    options.on_error = RF_ON_ERROR_SKIP;

    rf_loader *skipping = open_numbers(data, options);
    trace before = {0};
    while (!stats_of(skipping).skipped)
        trace_add(&before, take_turn(skipping));
    before.count--;
    rf_loader_close(skipping);
    ck_assert_uint_gt(before.count, 0);
    assert_same(take_turns(loader, before.count), before);
    assert_names(next_error(loader, RF_ERR_SAMPLE), 99);
    rf_loader_close(loader);
}
END_TEST

/* A stream's batch is assembled from the records that could be read. */
static bool stays_full(numbers data)
{
    return data.style != INDEXED && !data.transformed;
}

START_TEST(three_bad_samples_in_100_are_skipped_and_listed)
{
    for (numbers_style style = INDEXED; style <= ONE_PASS; style++) {
        reset_counts();

        const numbers data = one_bad_in(30, style, _i);
        rf_loader *loader =
            open_numbers(data, (rf_options){.batch_size = 10, .workers = WORKERS, .on_error = RF_ON_ERROR_SKIP});
        rf_error report;

        await(_i % 2 == 0 || style == ONE_PASS || counts()->loads_of[29]);
        ck_assert(!rf_loader_skipped(loader, &report)); /* nothing is listed before its batch is delivered */

        const trace t = take_epoch(loader);
        assert_each_once(t, data);
        for (size_t i = 0; i < 10; i++)
            ck_assert_uint_eq(t.turns[i].size, stays_full(data) ? 10 - 3 * (i == 9) : 10 - (i % 3 == 2));
        for (uint64_t sample = 29; sample < 100; sample += 30) {
            ck_assert(rf_loader_skipped(loader, &report));
            assert_names(&report, sample);
        }
        ck_assert(!rf_loader_skipped(loader, &report));
        ck_assert_uint_eq(stats_of(loader).samples, 97);
        ck_assert_uint_eq(stats_of(loader).skipped, 3);
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(only_a_bad_sample_can_be_skipped)
{
    for (numbers_style style = INDEXED; style <= SEEKABLE; style++) {
        numbers data = one_bad_in(6, style, _i);

        data.bad_status = RF_ERR_FORMAT;
        rf_loader *loader =
            open_numbers(data, (rf_options){.batch_size = 2, .workers = WORKERS, .on_error = RF_ON_ERROR_SKIP});
        assert_trace(take_turns(loader, 2), "0 1|2 3|");
        assert_contains(next_error(loader, RF_ERR_FORMAT)->message, "number 5 is bad");
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(the_budget_is_for_each_epoch_and_a_resume_does_not_renew_it)
{
    for (numbers_style style = INDEXED; style <= SEEKABLE; style++) {
        const numbers data = one_bad_in(30, style, _i);
        rf_options options = {.batch_size = 10, .workers = WORKERS, .on_error = RF_ON_ERROR_SKIP, .max_skipped = 3};

        options.epochs = 3;
        ck_assert_uint_eq(run_numbers(data, options).count, 33);

        options.max_skipped = 2;
        rf_loader *loader = open_numbers(data, options);
        take_turns(loader, 7);
        options.resume = saved_state(loader);
        rf_loader_close(loader);
        loader = open_numbers(data, options);
        take_turn(loader);

        const rf_error *error = next_error(loader, RF_ERR_SAMPLE);
        assert_contains(error->message, "`max_skipped`, 2");
        assert_names(error, 89);
        rf_loader_close(loader);
    }
}
END_TEST

START_TEST(the_default_budget_is_100)
{
    rf_loader *loader =
        open_numbers((numbers){.length = 200, .bad_every = 1}, (rf_options){.on_error = RF_ON_ERROR_SKIP});

    ck_assert_uint_eq(take_turns(loader, 100).turns[99].size, 0);
    assert_names(next_error(loader, RF_ERR_SAMPLE), 100);
    rf_loader_close(loader);
}
END_TEST

START_TEST(the_last_10000_reports_are_kept)
{
    const rf_options options = {
        .batch_size = 1000, .workers = 1, .on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED, .epochs = 1};
    rf_loader *loader = open_numbers((numbers){.length = 25000, .bad_every = 1}, options);
    uint64_t expected = 15000;

    take_epoch(loader);
    for (rf_error report; rf_loader_skipped(loader, &report); expected++)
        require_msg(report.sample == expected, "report %d is out of turn", (int)report.sample);
    ck_assert_uint_eq(expected, 25000);
    ck_assert_uint_eq(stats_of(loader).skipped, 25000);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_state_saved_after_an_error_tries_the_batch_again)
{
    for (numbers_style style = INDEXED; style <= SEEKABLE; style++) {
        rf_options options = {.batch_size = 4, .workers = WORKERS};
        rf_loader *loader = open_numbers(one_bad_in(10, style, _i), options);

        take_turns(loader, 2);
        next_error(loader, RF_ERR_SAMPLE);
        options.resume = saved_state(loader);
        rf_loader_close(loader);
        options.on_error = RF_ON_ERROR_SKIP;
        loader = open_numbers(one_bad_in(10, style, _i), options);
        assert_trace(take_turns(loader, 2),
                     stays_full(one_bad_in(10, style, _i)) ? "8 10 11 12|13 14 15 16|" : "8 10 11|12 13 14 15|");
        rf_loader_close(loader);
    }
}
END_TEST

static rf_status get_oddly(void *context, uint64_t index, rf_sample *sample)
{
    char *text = context;

    switch (index) {
    case 0:
        return RF_ERR_FILE;
    case 1:
        return RF_END;
    case 2:
        return rf_sample_fail(sample, RF_OK, "no status");
    case 3:
        return rf_sample_fail(sample, RF_ERR_SAMPLE, "%s", text);
    default:
        rf_sample_fail(sample, RF_ERR_FILE, "a first try failed");
        return RF_OK;
    }
}

START_TEST(whatever_a_callback_returns_makes_sense)
{
    const rf_field field = {.name = "x", .dtype = RF_INT8};
    char *text = test_memory(3001);

    for (size_t i = 0; i < 1000; i++)
        strcpy(text + 3 * i, "€"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits

    const rf_map_spec spec = {.fields = &field, .field_count = 1, .context = text, .length = 5, .get = get_oddly};
    rf_loader *loader = open_source(map_source(spec), (rf_options){.workers = WORKERS});
    assert_contains(next_error(loader, RF_ERR_FILE)->message, "`get` failed with status -4 and gave no reason");
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "`get` returned status 1");
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "no status");

    const rf_error *cut = next_error(loader, RF_ERR_SAMPLE);
    assert_contains(cut->message, "€...");
    ck_assert_uint_eq(cut->sample, 3);
    rf_batch_release(next_batch(loader));
    rf_loader_close(loader);
}
END_TEST

#define PAYLOAD(value) (UINT64_MAX - (value))

static rf_status fail_with_payload(void *context, const rf_sample *in, rf_sample *out)
{
    const uint64_t value = *(const uint64_t *)rf_sample_value(in, VALUE, NULL);
    rf_error cause;

    if (value % 10 != 9)
        return RF_OK;
    rf_error_set(&cause, RF_ERR_SAMPLE, "%s", (const char *)context);
    cause.reason = RF_REASON_CALLBACK;
    cause.payload = PAYLOAD(value);
    return rf_sample_set_error(out, &cause);
}

static void assert_payload(const rf_error *error, uint64_t value)
{
    ck_assert_int_eq(error->reason, RF_REASON_CALLBACK);
    ck_assert_uint_eq(error->payload, PAYLOAD(value));
}

START_TEST(a_callbacks_payload_survives_workers_reports_and_a_message_that_is_cut)
{
    char *text = test_memory(2001);

    memset(text, 'x', 2000);
    text[_i & 4 ? 2000 : 1] = 0;

    const numbers data = {.style = _i & 2 ? SEEKABLE : INDEXED, .length = 100, .max_shards = 1};
    rf_source *source =
        transformed_source(numbers_source(&data), (rf_transform_spec){.context = text, .transform = fail_with_payload});
    rf_loader *loader = open_source(
        source, (rf_options){.batch_size = 10, .workers = WORKERS, .on_error = RF_ON_ERROR_SKIP, .max_skipped = 2});
    rf_error report;

    for (uint64_t value = 9; value < 29; value += 10) {
        rf_batch_release(next_batch(loader));
        ck_assert(rf_loader_skipped(loader, &report));
        assert_payload(&report, value);
    }
    assert_payload(next_error(loader, RF_ERR_SAMPLE), 29);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_bindings_words_replace_only_an_ending_that_is_whole)
{
    rf_error error;

    rfi_error_other_ranks(&error, "resume with that");
    rfi_error_prefix(&error, "state 1");
    ck_assert_int_eq(error.reason, RF_REASON_OTHER_RANKS);
    ck_assert_str_eq(error.message + strlen(error.message) - error.payload, "rf_state_merge()");

    rfi_error_prefix(&error, "%1000s", "");
    ck_assert_int_eq(error.reason, RF_REASON_OTHER_RANKS);
    ck_assert_uint_eq(error.payload, 0);
}
END_TEST

START_TEST(an_error_needs_no_place_to_go)
{
    rf_loader *loader = open_numbers(one_bad_in(1, SEEKABLE, _i), (rf_options){.workers = WORKERS});
    rf_batch *batch;

    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_ERR_SAMPLE);
    assert_names(next_error(loader, RF_ERR_SAMPLE), 0);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("errors");
    TCase *tests = add_case(suite, "errors");

    tcase_add_loop_test(tests, a_bad_index_fails_its_batch_in_turn_and_the_rest_follow, 0, VARIANTS);
    tcase_add_loop_test(tests, a_bad_record_stops_its_stream_until_an_epoch_is_set, 0, VARIANTS);
    tcase_add_test(tests, an_error_names_the_shard_and_the_worker);
    tcase_add_loop_test(tests, a_bad_record_in_a_window_fails_only_the_batch_that_it_falls_in, 0, VARIANTS);
    tcase_add_loop_test(tests, a_state_saved_after_an_error_tries_the_batch_again, 0, VARIANTS);
    tcase_add_loop_test(tests, whatever_a_callback_returns_makes_sense, 0, 2);
    tcase_add_loop_test(tests, a_callbacks_payload_survives_workers_reports_and_a_message_that_is_cut, 0, VARIANTS);
    tcase_add_test(tests, a_bindings_words_replace_only_an_ending_that_is_whole);
    tcase_add_loop_test(tests, an_error_needs_no_place_to_go, 0, 2);

    tests = add_case(suite, "skipping");
    tcase_add_loop_test(tests, three_bad_samples_in_100_are_skipped_and_listed, 0, VARIANTS);
    tcase_add_loop_test(tests, only_a_bad_sample_can_be_skipped, 0, VARIANTS);
    tcase_add_loop_test(tests, the_budget_is_for_each_epoch_and_a_resume_does_not_renew_it, 0, VARIANTS);
    tcase_add_test(tests, the_default_budget_is_100);
    tcase_add_test(tests, the_last_10000_reports_are_kept);
    return suite;
}

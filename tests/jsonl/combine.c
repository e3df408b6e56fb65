/* Zip, concatenation, subsets, splits and mixes. The conformance suite also runs each, through kinds.c. */
#include <inttypes.h>

#include "support/fixture.h"

enum { SECOND_BASE = 1000 };

static rf_error error;

static rf_status add_base(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context, (void)in;
    *(uint64_t *)rf_sample_data(out, VALUE) += SECOND_BASE; /* a multiple of 4, so the echo keeps its length */
    return RF_OK;
}

/* The numbers from SECOND_BASE on. */
static rf_source *second(numbers data)
{
    return transformed_source(numbers_source(&data), (rf_transform_spec){.transform = add_base});
}

static rf_source *first(numbers data)
{
    return numbers_source(&data);
}

/* These drop the caller's references, and give NULL for a refusal. */
static rf_source *done_with(rf_source *made, rf_source *a, rf_source *b)
{
    rf_source_close(a);
    rf_source_close(b);
    return made;
}

static rf_source *concat(rf_source *a, rf_source *b)
{
    return done_with(rf_source_concat((rf_source *[]){a, b}, 2, &error), a, b);
}

static rf_source *zip(rf_source *a, rf_source *b)
{
    return done_with(rf_source_zip((rf_source *[]){a, b}, (const char *[]){NULL, "b"}, 2, &error), a, b);
}

static rf_source *range(rf_source *a, uint64_t start, uint64_t stop, uint64_t step)
{
    return done_with(rf_source_range(a, start, stop, step, &error), a, NULL);
}

static rf_source *split(rf_source *a, double from, double to, uint64_t seed)
{
    return done_with(rf_source_split(a, from, to, seed, &error), a, NULL);
}

static rf_source *subset(rf_source *a, const uint64_t *indices, size_t count)
{
    return done_with(rf_source_subset(a, indices, count, &error), a, NULL);
}

static rf_source *mix(rf_source *a, rf_source *b, double weight, rf_mix_spec spec)
{
    const double weights[] = {weight, 1};
    rf_source *const sources[] = {a, b};

    spec.size = sizeof spec;
    spec.sources = sources;
    spec.count = 2;
    spec.weights = weights;
    return done_with(rf_source_mix(&spec, &error), a, b);
}

static void assert_refused(rf_source *made, const char *complaint)
{
    ck_assert_ptr_null(made);
    assert_contains(error.message, complaint);
}

static trace run(rf_source *source, rf_options options)
{
    ck_assert_msg(source, "%s", error.message);

    rf_loader *loader = open_source(source, options);
    const trace t = take_epoch(loader);
    rf_loader_close(loader);
    return t;
}

/* How often each value came, and at the end how many were below SECOND_BASE and how many were not. */
enum { FROM_FIRST = 2 * SECOND_BASE, FROM_SECOND, TALLIES };

static const unsigned *tally_of(trace t)
{
    unsigned *seen = test_memory(TALLIES * sizeof *seen);

    for (const turn *one = t.turns; one < t.turns + t.count; one++) {
        for (size_t i = 0; i < one->real; i++) {
            seen[one->rows[i].value]++;
            seen[FROM_FIRST + one->rows[i].value / SECOND_BASE]++;
        }
    }
    return seen;
}

static void assert_both_once(trace t, uint64_t first_length, uint64_t second_length)
{
    const unsigned *seen = tally_of(t);

    for (uint64_t i = 0; i < SECOND_BASE; i++)
        require_msg(seen[i] == (i < first_length) && seen[SECOND_BASE + i] == (i < second_length),
                    "%" PRIu64 " came %u and %u times", i, seen[i], seen[SECOND_BASE + i]);
}

static const numbers styles[] = {
    {.style = INDEXED},
    {.style = INDEXED, .batched = true},
    {.style = SEEKABLE, .parts = 30, .uneven = true},
    {.style = REPLAYABLE, .batched = true},
    {.style = SEEKABLE, .max_shards = 1},
};

static numbers in_style(int style, uint64_t length)
{
    numbers data = styles[(size_t)style % COUNT_OF(styles)];

    data.length = length;
    return data;
}

START_TEST(a_concatenation_is_one_source_and_then_the_other)
{
    rf_source *source = concat(concat(first(in_style(_i, 5)), first(in_style(_i, 0))), second(in_style(_i + 1, 3)));
    const rf_source_info *info = rf_source_describe(source);

    ck_assert_int_eq(info->iterable, _i > 0);
    ck_assert_int_eq(info->seekable, _i != 2 && _i != 3);
    assert_trace(run(source, (rf_options){.batch_size = 3, .shards = 1}), "0 1 2|3 4 1000|1001 1002|.");
    assert_both_once(run(concat(first(in_style(_i, 300)), second(in_style(_i + 1, 200))),
                         (rf_options){.batch_size = 16, .shuffle = true, .workers = 2}),
                     300, 200);
}
END_TEST

/* A source that splits itself may give each shard every nth sample, so its pieces in turn are not its own order. */
START_TEST(a_concatenation_read_in_order_stays_beside_its_labels)
{
    numbers data = in_style(_i, SECOND_BASE);

    if (data.parts)
        data.max_shards = 4;

    rf_source *inner = concat(first(data), first(in_style(_i, 0)));
    rf_source *source = zip(concat(inner, second(in_style(_i, 300))), first(in_style(0, SECOND_BASE + 300)));
    rf_loader *loader = open_source(source, (rf_options){.batch_size = SECOND_BASE + 300});
    rf_batch *batch = next_batch(loader);

    ck_assert_uint_eq(rf_batch_size(batch), SECOND_BASE + 300);
    require(memcmp(rf_batch_data(batch, VALUE), rf_batch_data(batch, ECHO + VALUE),
                   rf_batch_size(batch) * sizeof(uint64_t)) == 0);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_concatenation_knows_its_parts_lengths_where_its_sources_do)
{
    const numbers told = {.style = SEEKABLE, .length = 7, .max_shards = 1, .tells_length = true};
    trace all = {0};

    for (int rank = 0; rank < 2; rank++) {
        const rf_options options = {.batch_size = 4, .rank = rank, .world_size = 2, .shuffle = true};
        const trace t = run(concat(first(told), second(in_style(0, 300))), options);
        ck_assert(rank == 0 || t.count == all.count);
        all = trace_join(all, t);
    }
    assert_both_once(all, 7, 300);
}
END_TEST

static rf_status get_ones(void *context, uint64_t index, rf_sample *sample)
{
    const rf_field *fields = context;

    (void)index;
    for (size_t i = 0; i < 2; i++)
        rf_sample_write(sample, i, fields[i].name, fields[i].ndim ? (size_t)fields[i].shape[0] : 1);
    return RF_OK;
}

/* One sample, whose values are the first letters of its two fields' names. */
static rf_source *named(rf_field a, rf_field b)
{
    rf_field *fields = memcpy(test_memory(2 * sizeof a), (rf_field[]){a, b}, 2 * sizeof a);

    return map_source(
        (rf_map_spec){.fields = fields, .field_count = 2, .context = fields, .length = 1, .get = get_ones});
}

START_TEST(fields_are_matched_by_name_and_widened_or_refused)
{
    const rf_field x = {.name = "x", .dtype = RF_UINT8}, pair = {.name = "abc", RF_UINT8, 1, {2}};
    const rf_field triple = {.name = "abc", RF_UINT8, 1, {3}, .nullable = true};
    rf_loader *loader = open_source(concat(named(x, pair), named(triple, x)), (rf_options){.batch_size = 2});
    rf_batch *batch = next_batch(loader);

    ck_assert_mem_eq(rf_batch_data(batch, 0), "xx", 2);
    ck_assert_mem_eq(rf_batch_data(batch, 1), "ababc", 5);
    ck_assert_mem_eq(rf_batch_offsets(batch, 1), ((int64_t[]){0, 2, 5}), 3 * sizeof(int64_t));
    ck_assert_ptr_nonnull(rf_batch_nulls(batch, 1));
    rf_batch_release(batch);
    rf_loader_close(loader);

    assert_refused(concat(named(x, pair), named(x, (rf_field){.name = "abc", .dtype = RF_INT8})),
                   "`abc` is uint8 with 1 dimensions in source 0, but int8 with 0 in source 1");
    assert_refused(concat(first((numbers){0}), first((numbers){.ragged = true})), "source 1 has the field `echo`");
    assert_refused(concat(first((numbers){.ragged = true}), first((numbers){0})), "source 0 has the field `echo`");
    assert_refused(concat(first((numbers){0}), NULL), "cannot concatenate: source 1 is NULL");
    assert_refused(concat(first(in_style(0, INT64_MAX)), first(in_style(0, 1))), "2^63");
    assert_refused(rf_source_concat(NULL, 0, &error), "no sources");
}
END_TEST

static rf_status count_calls(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    ++*(int *)context;
    memcpy(rf_sample_data(rows, 0), indices, count * sizeof *indices);
    return RF_OK;
}

START_TEST(wrappers_of_map_sources_fetch_a_batch_in_one_call)
{
    int calls = 0;
    rf_source *base = map_source((rf_map_spec){.fields = &(rf_field){.name = "i", .dtype = RF_UINT64},
                                               .field_count = 1,
                                               .context = &calls,
                                               .length = 100,
                                               .get_batch = count_calls});
    rf_source *both = concat(subset(rf_source_retain(base), (uint64_t[]){7, 7, 99}, 3), split(base, 0, 0.5, 1));
    rf_loader *loader = open_source(range(both, 1, RF_UNLIMITED, 1), (rf_options){.batch_size = 40});
    rf_batch *batch = next_batch(loader);

    ck_assert_mem_eq(rf_batch_data(batch, 0), ((uint64_t[]){7, 99}), 2 * sizeof(uint64_t));
    ck_assert_int_eq(calls, 2);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_range_or_a_list_gives_just_its_samples)
{
    const rf_options options = {.batch_size = 9, .on_error = RF_ON_ERROR_SKIP};
    numbers data = in_style(_i, 20);

    assert_trace(run(range(first(data), 3, 12, 4), options), "3 7 11|.");
    assert_trace(run(range(first(data), 17, RF_UNLIMITED, 1), options), "17 18 19|.");
    assert_trace(run(range(first(data), 30, 2, 1), options), ".");
    assert_refused(range(first(data), 0, 1, 0), "`step` is 0");

    /* A bad sample that is left out is no error. */
    data.bad_every = 2;
    assert_trace(run(range(first(data), 0, 5, 2), (rf_options){.batch_size = 9}), "0 2 4|.");
    assert_trace(run(range(first(data), 0, 5, 1), options), "0 2 4|.");
    if (data.style == INDEXED)
        assert_trace(run(subset(first(data), (uint64_t[]){18, 1, 0, 18}, 4), options), "18 0 18|.");
    assert_refused(subset(first(data), (uint64_t[]){0, 20}, 2), _i < 2 ? "entry 1 is the index 20" : "mode=map");
}
END_TEST

START_TEST(the_sides_of_a_split_have_each_sample_once_however_they_are_read)
{
    const numbers data = in_style(_i, 1000);
    const trace training = run(split(first(data), 0, 0.8, 7), (rf_options){.batch_size = 50});
    const unsigned *seen = tally_of(training);

    if (data.style == INDEXED)
        ck_assert_uint_eq(seen[FROM_FIRST], 800);
    ck_assert(seen[FROM_FIRST] > 750 && seen[FROM_FIRST] < 850);
    for (int i = 0; i < 3; i++) {
        const rf_options options = {.batch_size = 50, .workers = i, .shuffle = i, .seed = 9, .epoch = (uint64_t)i};
        assert_each_once(trace_join(training, run(split(first(data), 0.8, 1, 7), options)), data);
    }

    /* Another seed keeps about a fifth of what this one does not. */
    const unsigned *other = tally_of(run(split(first(data), 0.8, 1, 8), (rf_options){.batch_size = 50}));
    unsigned in_both = 0, early = 0;
    for (int i = 0; i < 1000; i++) {
        in_both += other[i] && !seen[i];
        early += other[i] && i < 500;
    }
    ck_assert(in_both > 15 && in_both < 70 && early > 60 && early < 140);
    assert_refused(split(first(data), 0.5, 0.4, 0), "rising fractions");
    assert_refused(split(first(data), 0, 90, 0), "rising fractions");
}
END_TEST

/* A saved state, and a model's claim not to have seen its validation data, depend on these. */
START_TEST(a_split_is_pinned_and_needs_no_table)
{
    rf_source *huge = split(first(in_style(0, 10000000000)), 0.9, 1, 1);

    ck_assert_uint_eq(rf_source_describe(huge)->length, 1000000000);
    assert_trace(run(range(huge, 999999998, RF_UNLIMITED, 1), (rf_options){0}), "6872482593|3685569187|.");
    assert_trace(run(split(first(in_style(2, 30)), 0.8, 1, 2), (rf_options){.shards = 1}), "2|4|12|.");
}
END_TEST

START_TEST(a_state_is_refused_by_another_choice_of_samples)
{
    const numbers data = in_style(0, 10);
    rf_source *sources[] = {
        split(first(data), 0, 0.5, 1),
        split(first(data), 0, 0.5, 2),
        split(first(data), 0.5, 1, 1),
        range(first(data), 0, 5, 1),
        range(first(data), 0, 10, 2),
        subset(first(data), (uint64_t[]){0, 1, 2, 3, 4}, 5),
        subset(first(data), (uint64_t[]){0, 1, 2, 4, 3}, 5),
        concat(first(in_style(0, 2)), first(in_style(0, 3))),
        concat(first(in_style(0, 3)), first(in_style(0, 2))),
        NULL,
    };

    ck_assert_int_eq(error.status, RF_OK);
    for (size_t i = 0; sources[i]; i++) {
        for (size_t k = i + 1; sources[k]; k++)
            ck_assert_str_ne(rf_source_describe(sources[i])->fingerprint, rf_source_describe(sources[k])->fingerprint);
        rf_source_close(sources[i]);
    }
}
END_TEST

/* Checks each row of an epoch's batches, each from a loader of its own, and returns how many there were. */
static size_t zipped_rows(numbers a, numbers b, rf_options options)
{
    size_t count = 0;

    for (rf_status status = RF_OK; status == RF_OK;) {
        rf_loader *loader = open_source(zip(first(a), second(b)), options);
        rf_batch *batch;

        if ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
            const uint64_t *left = rf_batch_data(batch, VALUE), *right = rf_batch_data(batch, ECHO + VALUE);
            for (size_t i = 0; i < rf_batch_size(batch); i++, count++)
                require(left[i] + SECOND_BASE == right[i]);
            rf_batch_release(batch);
            options.resume = saved_state(loader);
        }
        rf_loader_close(loader);
    }
    return count;
}

START_TEST(zipped_streams_stay_in_step_past_bad_samples_and_must_end_together)
{
    rf_options options = {.batch_size = 3, .shuffle = _i % 2, .shuffle_window = 5, .on_error = RF_ON_ERROR_SKIP};
    numbers a = in_style(2, 30), b = in_style(_i, 30);

    a.bad_every = 3;
    b.bad_every = 5;
    error.status = RF_OK;
    ck_assert_uint_eq(zipped_rows(a, b, options), 30 - 10 - 6 + 2);
    ck_assert_int_eq(error.status, RF_OK);
    b.length = 31;
    zipped_rows(a, b, options);
    assert_contains(error.message, "source 0 ends after 30 samples but source 1 goes on");
    for (b.length = 28; b.length < 30; b.length++) {
        zipped_rows(a, b, options);
        assert_contains(error.message, b.length == 28 ? "source 1 ends after 28" : "source 1 ends after 29");
    }
}
END_TEST

static rf_source *mix_of_styles(int style, double weight, rf_mix_until until)
{
    return mix(first(in_style(style, 900)), second(in_style(style + 1, 700)), weight,
               (rf_mix_spec){.until = until, .shuffle_window = 7});
}

START_TEST(a_mix_resumed_under_other_weights_goes_on_from_each_sources_next_sample)
{
    rf_options options = {.batch_size = 20, .shuffle = _i / 5, .workers = _i % 3, .shards = _i % 5 < 3 ? 3 : 1};
    rf_loader *loader = open_source(mix_of_styles(_i, 1, RF_MIX_ALL), options);
    const trace head = take_turns(loader, 30);

    options.resume = saved_state(loader);
    rf_loader_close(loader);

    const trace tail = run(mix_of_styles(_i, 2, RF_MIX_ALL), options);
    ck_assert_int_le(abs((int)tally_of(head)[FROM_FIRST] - 300), 4);
    ck_assert_int_le(abs((int)tally_of((trace){tail.turns, 9})[FROM_FIRST] - 120), 4);
    assert_both_once(trace_join(head, tail), 900, 700);

    /* Under the same weights it is the unbroken run, with the same random numbers. */
    const trace same = run(mix_of_styles(_i, 1, RF_MIX_ALL), options);
    options.resume = NULL;
    assert_same(trace_join(head, same), run(mix_of_styles(_i, 1, RF_MIX_ALL), options));
}
END_TEST

START_TEST(a_mix_ends_by_its_rule)
{
    const rf_options options = {.batch_size = 30, .shards = 1};
    const unsigned *seen = tally_of(run(mix_of_styles(_i, 3, RF_MIX_FIRST), options));

    ck_assert_uint_eq(seen[FROM_FIRST], 900);
    ck_assert_int_le(abs((int)seen[FROM_SECOND] - 300), 3);
    assert_both_once(run(mix_of_styles(_i, 0, RF_MIX_ALL), options), 0, 700);

    seen = tally_of(run(mix_of_styles(_i, 1, RF_MIX_FOREVER),
                        (rf_options){.batch_size = 30, .shards = 1, .steps_per_epoch = 100, .shuffle = true}));
    ck_assert_uint_eq(seen[FROM_FIRST] + seen[FROM_SECOND], 3000);
    for (int i = 0; i < 700; i++)
        require(seen[i] >= 1 && seen[i] <= 2 && seen[SECOND_BASE + i] >= 2 && seen[SECOND_BASE + i] <= 3);
}
END_TEST

START_TEST(a_source_with_fewer_samples_than_shards_keeps_its_weight_and_draws_anew)
{
    const rf_options options = {.batch_size = 10, .steps_per_epoch = 48, .shuffle = true};
    const rf_mix_spec forever = {.until = RF_MIX_FOREVER};
    const trace t = run(mix(first(in_style(_i, 2)), second(in_style(0, 900)), 1, forever), options);
    const unsigned *seen = tally_of(t);

    ck_assert(seen[0] > 80 && seen[1] > 80 && abs((int)seen[FROM_FIRST] - 240) < 20);
    for (size_t i = 0; i < 480; i++)
        for (size_t k = 0; k < i; k++)
            require(t.turns[i / 10].rows[i % 10].draw != t.turns[k / 10].rows[k % 10].draw);

    rf_loader *loader = open_source(mix(first(in_style(_i, 0)), second(in_style(0, 9)), 1, forever), options);
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "source 0 is empty");
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_lone_sample_in_parts_that_shards_share_is_repeated)
{
    const numbers lone = {.style = SEEKABLE, .length = 1, .parts = 2};
    rf_source *source = mix(first((numbers){.length = 900}), second(lone), 1, (rf_mix_spec){.until = RF_MIX_FOREVER});
    const trace t = run(source, (rf_options){.batch_size = 24, .shuffle = true, .shards = 12, .steps_per_epoch = 10});

    ck_assert_int_le(abs((int)tally_of(t)[SECOND_BASE] - 120), 12);
}
END_TEST

START_TEST(a_mix_can_say_where_each_sample_is_from)
{
    rf_source *source = mix(first(in_style(0, 9)), second(in_style(2, 9)), 1, (rf_mix_spec){.label = "from"});
    rf_loader *loader = open_source(source, (rf_options){.batch_size = 18, .shards = 1});
    rf_batch *batch = next_batch(loader);

    ck_assert_uint_eq(rf_batch_size(batch), 18);
    for (size_t i = 0; i < 18; i++)
        ck_assert_int_eq(((int32_t *)rf_batch_data(batch, ECHO))[i],
                         ((int64_t *)rf_batch_data(batch, VALUE))[i] / SECOND_BASE);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

START_TEST(what_cannot_be_mixed_is_refused)
{
    const numbers data = {.length = 1}, once = {.style = ONE_PASS};

    assert_refused(mix(first(data), first(data), -1, (rf_mix_spec){0}), "the weight of source 0 is -1");
    assert_refused(mix(first(data), first(data), __builtin_nan(""), (rf_mix_spec){0}), "must be finite");
    assert_refused(mix(first(data), first(data), 1, (rf_mix_spec){.label = "value"}), "have a field `value` already");
    assert_refused(mix(first(data), first(data), 1, (rf_mix_spec){.until = 3}), "`until` is 3");
    assert_refused(mix(first(data), first(once), 1, (rf_mix_spec){.until = RF_MIX_FOREVER}), "read only once");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("combine");
    TCase *tests = add_case(suite, "combine");
    const int count = COUNT_OF(styles);

    tcase_add_loop_test(tests, a_concatenation_is_one_source_and_then_the_other, 0, count);
    tcase_add_loop_test(tests, a_concatenation_read_in_order_stays_beside_its_labels, 0, count);
    tcase_add_test(tests, a_concatenation_knows_its_parts_lengths_where_its_sources_do);
    tcase_add_test(tests, fields_are_matched_by_name_and_widened_or_refused);
    tcase_add_test(tests, wrappers_of_map_sources_fetch_a_batch_in_one_call);
    tcase_add_loop_test(tests, a_range_or_a_list_gives_just_its_samples, 0, count);
    tcase_add_loop_test(tests, the_sides_of_a_split_have_each_sample_once_however_they_are_read, 0, count);
    tcase_add_test(tests, a_split_is_pinned_and_needs_no_table);
    tcase_add_test(tests, a_state_is_refused_by_another_choice_of_samples);
    tcase_add_loop_test(tests, zipped_streams_stay_in_step_past_bad_samples_and_must_end_together, 0, count);
    tcase_add_loop_test(tests, a_mix_resumed_under_other_weights_goes_on_from_each_sources_next_sample, 0, 2 * count);
    tcase_add_loop_test(tests, a_mix_ends_by_its_rule, 0, count);
    tcase_add_loop_test(tests, a_source_with_fewer_samples_than_shards_keeps_its_weight_and_draws_anew, 0, count);
    tcase_add_test(tests, a_lone_sample_in_parts_that_shards_share_is_repeated);
    tcase_add_test(tests, a_mix_can_say_where_each_sample_is_from);
    tcase_add_test(tests, what_cannot_be_mixed_is_refused);
    return suite;
}

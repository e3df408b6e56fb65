/* Mixes of named sources, weights by tokens, and what can be built on a mix. */
#include <math.h>

#include "mix/corpus.h"

static const char *const names[] = {"web", "code", "books"};
static const corpus web = {.number = 0, .documents = 900, .longest = 20, .parts = 6, .fingerprint = "web"};
static const corpus code = {.number = 1, .documents = 500, .longest = 200, .fingerprint = "code"};
static const corpus books = {.number = 2, .documents = 300, .longest = 60, .parts = 3, .fingerprint = "books"};

static rf_source *web_and_code(double weight, rf_mix_spec spec)
{
    rf_source *const sources[] = {corpus_source(web), corpus_source(code)};

    spec.sources = sources;
    spec.count = 2;
    spec.names = names;
    spec.weights = (const double[]){weight, 1};
    return mixed(spec);
}

static rf_source *alone(corpus data, const char *name, rf_mix_spec spec)
{
    spec.sources = (rf_source *[]){corpus_source(data)};
    spec.count = 1;
    spec.names = &name;
    return mixed(spec);
}

static double count_of(token_list list, unsigned number)
{
    double count = 0;

    for (size_t i = 0; i < list.count; i++)
        count += corpus_of(list.at[i]) == number;
    return count;
}

static const char *state_of(rf_source *source, rf_options options, size_t batches, token_list *list)
{
    rf_loader *loader = open_source(source, options);

    for (size_t i = 0; i < batches; i++)
        ck_assert(take_tokens(loader, list));

    const char *state = saved_state(loader);
    rf_loader_close(loader);
    return state;
}

static void assert_not_built(rf_source *made, const char *complaint)
{
    ck_assert_ptr_null(made);
    assert_contains(build_error.message, complaint);
}

/* ---- By tokens ------------------------------------------------------------------------------------------------- */

static const rf_mix_spec tokens_forever = {.until = RF_MIX_FOREVER, .by = RF_MIX_BY_TOKENS};

START_TEST(token_shares_hold_to_within_a_document_in_each_shard)
{
    const uint64_t shards = _i ? 6 : 1;
    rf_source *const sources[] = {copied(corpus_source(web)), corpus_source(code),
                                  without_every(corpus_source(books), 3)};
    const double weights[] = {0.7, 0.2, 0.1};
    rf_mix_spec spec = tokens_forever;
    token_list list = {0};

    spec.sources = sources;
    spec.count = 3;
    spec.weights = weights;

    rf_loader *loader = open_source(mixed(spec), (rf_options){.batch_size = 12, .shuffle = _i, .shards = shards});
    for (int step = 0; step < 300; step++) {
        take_tokens(loader, &list);
        for (unsigned i = 0; step % 10 == 0 && i < 3; i++)
            require_msg(fabs(count_of(list, i) - weights[i] * (double)list.count) <= (double)(shards * code.longest),
                        "after %zu tokens, `%s` has given %g", list.count, names[i], count_of(list, i));
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(new_token_weights_hold_from_the_resume_and_make_up_for_nothing)
{
    rf_options options = {.batch_size = 10};
    token_list before = {0};

    options.resume = state_of(web_and_code(9, tokens_forever), options, 100, &before);

    const token_list after = tokens_of(web_and_code(1, tokens_forever), options, 50);
    ck_assert_double_eq_tol(count_of(before, 0), 0.9 * (double)before.count, code.longest);
    ck_assert_double_eq_tol(count_of(after, 0), 0.5 * (double)after.count, code.longest);
}
END_TEST

START_TEST(a_source_of_empty_documents_does_not_starve_the_others)
{
    rf_mix_spec spec = tokens_forever;

    spec.sources = (rf_source *[]){corpus_source((corpus){.number = 1, .documents = 10}), corpus_source(web)};
    spec.count = 2;
    ck_assert_uint_ge(tokens_of(mixed(spec), (rf_options){.batch_size = 100}, 20).count, 100);
}
END_TEST

START_TEST(the_field_to_count_must_be_clear)
{
    static const rf_field fields[] = {{.name = "a", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}},
                                      {.name = "b", .dtype = RF_UINT16, .ndim = 1, .shape = {RF_VARIABLE}},
                                      {.name = "text", .dtype = RF_TEXT}};
    static const struct {
        size_t first, count;
        rf_mix_by by;
        const char *field, *complaint;
    } cases[] = {
        {0, 3, RF_MIX_BY_TOKENS, NULL, "could be in `a` or in `b`"},
        {0, 3, RF_MIX_BY_TOKENS, "b", NULL},
        {1, 2, RF_MIX_BY_TOKENS, NULL, NULL},
        {2, 1, RF_MIX_BY_TOKENS, NULL, "tokenize each source"},
        {0, 3, RF_MIX_BY_TOKENS, "text", "`text` is text"},
        {0, 3, RF_MIX_BY_TOKENS, "c", "`field` is `c`"},
        {0, 3, RF_MIX_BY_SAMPLES, "a", "needs `by`"},
        {0, 3, 2, NULL, "`by` is 2"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rf_source *source = with_fields(corpus_source(web), fields + cases[i].first, cases[i].count);
        const rf_mix_spec spec = {
            .size = sizeof spec, .sources = &source, .count = 1, .by = cases[i].by, .field = cases[i].field};
        rf_source *made = rf_source_mix(&spec, &build_error);

        if (cases[i].complaint)
            assert_not_built(made, cases[i].complaint);
        else
            rf_source_close(built(made, NULL));
        rf_source_close(source);
    }
}
END_TEST

/* ---- Names ----------------------------------------------------------------------------------------------------- */

START_TEST(errors_call_a_source_by_its_name)
{
    static const rf_field fields[] = {{.name = "tokens", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}},
                                      {.name = "url", .dtype = RF_TEXT}};
    rf_source *const sources[] = {corpus_source(web), with_fields(corpus_source(code), fields, 2)};
    rf_mix_spec spec = {.size = sizeof spec, .sources = sources, .count = 2, .names = names};

    assert_not_built(rf_source_mix(&spec, &build_error), "source `code` has the field `url` and source `web` does not");
    assert_contains(build_error.message, "`select`, which also renames. All of them have `tokens`");
    spec.weights = (const double[]){1, -1};
    assert_not_built(rf_source_mix(&spec, &build_error), "the weight of source `code` is -1");
    spec.names = (const char *[]){"web", "web"};
    assert_not_built(rf_source_mix(&spec, &build_error), "two sources have the name `web`");
    spec.names = (const char *[]){"web", NULL};
    assert_not_built(rf_source_mix(&spec, &build_error), "source 1 has no name");
    rf_source_close(sources[0]);
    rf_source_close(sources[1]);
}
END_TEST

static rf_status toss(void *context, rf_sample *sample, bool *keep)
{
    (void)context;
    *keep = rf_sample_random(sample) % 2;
    return RF_OK;
}

static rf_status cut_at_random(void *context, const rf_sample *in, rf_sample *out)
{
    size_t size;

    (void)context;
    rf_sample_value(in, 0, &size);
    rf_sample_resize(out, 0, rf_sample_random(out) % (size / sizeof(int32_t) + 1));
    return RF_OK;
}

static rf_source *with_chance(corpus data)
{
    const rf_filter_spec spec = {.size = sizeof spec, .filter = toss};
    rf_source *source = corpus_source(data);

    source = built(rf_source_filter(source, &spec, &build_error), source);
    return transformed_source(source, (rf_transform_spec){.transform = cut_at_random});
}

START_TEST(the_order_of_named_sources_has_no_effect_even_on_their_random_streams)
{
    const rf_options options = {.batch_size = 7, .shuffle = true, .seed = 3, .shards = 3};
    const rf_mix_spec one = {.sources = (rf_source *[]){with_chance(web), with_chance(code), with_chance(books)},
                             .count = 3,
                             .weights = (const double[]){3, 2, 1},
                             .names = names,
                             .by = _i};
    const rf_mix_spec other = {.sources = (rf_source *[]){with_chance(books), with_chance(web), with_chance(code)},
                               .count = 3,
                               .weights = (const double[]){1, 3, 2},
                               .names = (const char *[]){"books", "web", "code"},
                               .by = _i};

    assert_same_tokens(tokens_of(mixed(one), options, SIZE_MAX), tokens_of(mixed(other), options, SIZE_MAX));
}
END_TEST

static rf_source *tossed_mix(size_t count)
{
    const rf_filter_spec spec = {.size = sizeof spec, .filter = toss};
    rf_source *const sources[] = {corpus_source(web), count > 1 ? copied(corpus_source(code)) : NULL};
    rf_source *mix =
        mixed((rf_mix_spec){.sources = sources, .count = count, .names = names, .weights = (double[]){1, 0}});

    return built(rf_source_filter(mix, &spec, &build_error), mix);
}

START_TEST(a_random_filter_replays_as_it_ran_when_a_transformed_source_is_added_beneath_it)
{
    rf_options options = {.batch_size = 3};
    token_list found = {0};
    const token_list unbroken = tokens_of(tossed_mix(1), options, 40);

    options.resume = state_of(tossed_mix(1), options, 10, &found);
    state_of(tossed_mix(2), options, 30, &found);
    assert_same_tokens(found, unbroken);
}
END_TEST

START_TEST(a_kept_name_with_other_data_is_refused_and_named)
{
    const rf_mix_spec forever = {.until = RF_MIX_FOREVER};
    rf_options options = {.batch_size = 4};
    token_list list = {0};
    corpus changed = code;

    if (_i)
        changed.documents++;
    else
        changed.fingerprint = "another tokenizer";
    options.resume = state_of(in_halves(web_and_code(1, forever)), options, 3, &list);
    assert_contains(refusal(in_halves(alone(changed, "code", forever)), options, RF_ERR_STATE)->message,
                    "source `code` of the mix has other data");

    /* It is still known after it has been dropped. */
    options.resume = state_of(in_halves(alone(web, "web", forever)), options, 3, &list);
    assert_contains(refusal(in_halves(alone(changed, "code", forever)), options, RF_ERR_STATE)->message,
                    "source `code` of the mix has other data");
    ck_assert_uint_eq(document_of(*tokens_of(in_halves(alone(changed, "new", forever)), options, 9).at), 0);
}
END_TEST

START_TEST(a_source_in_a_pool_is_dropped_by_way_of_the_weight_0)
{
    static const char pool[] = "{\"length\": 256, \"cut\": \"never\", \"pool_tokens\": 2000}";
    const rf_mix_spec forever = {.until = RF_MIX_FOREVER};
    rf_options options = {.batch_size = 1};
    token_list list = {0};

    options.resume = state_of(packed(web_and_code(1, forever), pool), options, 3, &list);
    assert_contains(refusal(packed(alone(code, "code", forever), pool), options, RF_ERR_STATE)->message,
                    "resume with that source at the weight 0");
    options.resume = state_of(packed(web_and_code(0, forever), pool), options, 80, &list);
    assert_same_tokens(tokens_of(packed(alone(code, "code", forever), pool), options, 20),
                       tokens_of(packed(web_and_code(0, forever), pool), options, 20));
}
END_TEST

static rf_source *few_and_code(double weight, size_t count, bool staged)
{
    const corpus few = {.documents = 5, .longest = 20, .parts = 2};
    rf_source *const sources[] = {corpus_source(few), count > 1 ? corpus_source(code) : NULL};
    rf_source *mix =
        mixed((rf_mix_spec){.sources = sources, .count = count, .names = names, .weights = (double[]){1, weight}});

    return staged ? in_halves(mix) : mix;
}

/* A shard that has ended, or whose stage has read ahead to the end, would not read its part of that source. */
START_TEST(a_source_cannot_join_when_part_of_it_would_be_left_out)
{
    const bool staged = _i % 2;
    const size_t earlier_count = 1 + (size_t)_i / 2;
    rf_options options = {.batch_size = staged ? 2 : 4, .shards = 2, .shuffle = true, .keep_tails = !staged};
    token_list list = {0};

    options.resume = state_of(few_and_code(0, earlier_count, staged), options, 1, &list);
    if (!staged) {
        assert_contains(refusal(few_and_code(1, 2, false), options, RF_ERR_STATE)->message, "`code` cannot join");
        return;
    }

    rf_loader *loader = open_source(few_and_code(1, 2, true), options);
    assert_contains(next_error(loader, RF_ERR_STATE)->message, "`code` cannot join");
    rf_loader_close(loader);
}
END_TEST

static uint64_t digest_after(const double *weights, size_t legs)
{
    rf_state_info info = {.size = sizeof info};
    rf_options options = {.batch_size = 4};
    token_list list = {0};

    for (size_t i = 0; i < legs; i++)
        options.resume = state_of(web_and_code(weights[i], tokens_forever), options, 6 / legs, &list);
    ck_assert_int_eq(rf_state_describe(options.resume, &info, NULL), RF_OK);
    return info.digest;
}

/* Python checks a replay by the digest, when it works out one rank's place from another's state. */
START_TEST(runs_that_had_other_weights_do_not_pass_for_the_same)
{
    const uint64_t unbroken = digest_after((double[]){2}, 1);

    ck_assert_uint_eq(digest_after((double[]){2, 2}, 2), unbroken);
    ck_assert_uint_ne(digest_after((double[]){3}, 1), unbroken);
    ck_assert_uint_ne(digest_after((double[]){3, 2}, 2), unbroken);
}
END_TEST

/* ---- Building on a mix ----------------------------------------------------------------------------------------- */

static rf_source *sliced(rf_source *source, uint64_t start, uint64_t stop)
{
    return built(rf_source_range(source, start, stop, 1, &build_error), source);
}

static rf_source *split(rf_source *source, double from, double to)
{
    return built(rf_source_split(source, from, to, 5, &build_error), source);
}

static int compare_tokens(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static token_list sorted(token_list list)
{
    qsort(list.at, list.count, sizeof *list.at, compare_tokens);
    return list;
}

static token_list joined(token_list list, token_list more)
{
    for (size_t i = 0; i < more.count; i++)
        add_token(&list, more.at[i]);
    return list;
}

static token_list all_of(corpus data)
{
    token_list list = {0};

    for (unsigned document = 0; document < data.documents; document++)
        for (unsigned i = 0; i < document_length(data, document); i++)
            add_token(&list, token_at(data.number, document, i));
    return list;
}

START_TEST(the_weights_of_nested_mixes_multiply)
{
    rf_mix_spec spec = tokens_forever;

    spec.sources = (rf_source *[]){web_and_code(3, tokens_forever), corpus_source(books)};
    spec.count = 2;
    spec.weights = (const double[]){4, 1};

    const token_list list = tokens_of(mixed(spec), (rf_options){.batch_size = 50, .shuffle = true, .shards = 2}, 100);
    ck_assert_double_eq_tol(count_of(list, 0) / (double)list.count, 0.6, 0.005);
    ck_assert_double_eq_tol(count_of(list, 1) / (double)list.count, 0.2, 0.005);
}
END_TEST

/* With two shards and an even length, a shard that kept every second record would never have one that passes. */
START_TEST(no_shard_of_a_filtered_endless_mix_is_left_with_the_same_records_for_good)
{
    const corpus data = {.documents = 10, .longest = 255, .parts = (unsigned)_i};
    const rf_options options = {.batch_size = 100, .world_size = 2};
    rf_source *odd = without_every(alone(data, "web", (rf_mix_spec){.until = RF_MIX_FOREVER}), 2);
    const token_list list = tokens_of(odd, options, 10);
    double times[10] = {0};

    for (size_t i = 0; i < list.count; i++)
        times[document_of(list.at[i])] += position_of(list.at[i]) == 0;
    for (size_t document = 1; document < 10; document += 2)
        ck_assert_double_eq_tol(times[document], 200, 10);
}
END_TEST

START_TEST(a_slice_of_an_endless_mix_is_those_of_its_rows_on_any_ranks)
{
    const token_list head = tokens_of(web_and_code(3, tokens_forever), (rf_options){.batch_size = 100}, 1);
    const token_list whole = tokens_of(web_and_code(3, tokens_forever), (rf_options){.batch_size = 100}, 25);
    const token_list expected = {whole.at + head.count, whole.count - head.count, 0};
    rf_options options = {.batch_size = 8};
    token_list found = {0};

    assert_same_tokens(tokens_of(sliced(web_and_code(3, tokens_forever), 100, 2500), options, SIZE_MAX), expected);
    options = (rf_options){.batch_size = 8, .shuffle = true, .world_size = 3, .workers = 2};
    for (options.rank = 0; options.rank < 3; options.rank++) {
        options.resume = NULL;
        options.resume = state_of(sliced(web_and_code(3, tokens_forever), 100, 2500), options, 7, &found);
        found = joined(found, tokens_of(sliced(web_and_code(3, tokens_forever), 100, 2500), options, SIZE_MAX));
    }
    assert_same_tokens(sorted(found), sorted(expected));
}
END_TEST

START_TEST(a_slice_of_a_mix_under_other_weights_is_other_data)
{
    rf_options options = {.batch_size = 4};
    token_list list = {0};

    options.resume = state_of(sliced(web_and_code(3, tokens_forever), 0, 100), options, 3, &list);
    assert_contains(refusal(sliced(web_and_code(2, tokens_forever), 0, 100), options, RF_ERR_STATE)->message,
                    "fingerprint was");
}
END_TEST

START_TEST(the_splits_of_a_mix_have_each_document_once_whatever_their_weights_and_loaders)
{
    const rf_mix_spec spec = {.by = _i};
    rf_options options = {.batch_size = 16, .shuffle = true, .seed = 1, .workers = 2};
    token_list train = {0};

    options.resume = state_of(split(in_halves(web_and_code(3, spec)), 0, 0.8), options, 5, &train);
    train = joined(train, tokens_of(split(in_halves(web_and_code(1, spec)), 0, 0.8), options, SIZE_MAX));

    const token_list valid = tokens_of(split(web_and_code(0.5, spec), 0.8, 1), (rf_options){.batch_size = 5}, SIZE_MAX);
    ck_assert_double_eq_tol((double)valid.count / (double)(train.count + valid.count), 0.2, 0.05);
    assert_same_tokens(sorted(joined(train, valid)), joined(all_of(web), all_of(code)));
}
END_TEST

static rf_source *then_books(rf_source *first)
{
    rf_source *const sources[] = {first, corpus_source(books)};
    rf_source *made = rf_source_concat(sources, 2, &build_error);

    rf_source_close(sources[0]);
    rf_source_close(sources[1]);
    return made;
}

START_TEST(a_concatenation_has_a_mix_in_its_own_order_or_shuffled_once)
{
    const rf_mix_spec spec = {.by = _i};
    rf_options options = {.batch_size = 16, .workers = 2};
    const token_list expected = joined(tokens_of(web_and_code(3, spec), options, SIZE_MAX), all_of(books));
    token_list found = {0};

    assert_same_tokens(tokens_of(then_books(web_and_code(3, spec)), options, SIZE_MAX), expected);
    options.shuffle = true;
    options.resume = state_of(then_books(web_and_code(3, spec)), options, 20, &found);
    found = joined(found, tokens_of(then_books(web_and_code(3, spec)), options, SIZE_MAX));
    assert_same_tokens(sorted(found), sorted(expected));
}
END_TEST

static rf_source *zipped(rf_source *first, rf_source *second)
{
    rf_source *made = rf_source_zip((rf_source *[]){first, second}, (const char *[]){"a", "b"}, 2, &build_error);

    rf_source_close(first);
    rf_source_close(second);
    return made;
}

START_TEST(an_endless_mix_is_joined_only_to_what_can_keep_up_with_it)
{
    const rf_options options = {.batch_size = 16, .steps_per_epoch = 10};
    rf_source *both = built(zipped(web_and_code(3, tokens_forever), web_and_code(1, tokens_forever)), NULL);

    assert_same_tokens(tokens_of(both, options, SIZE_MAX), tokens_of(web_and_code(3, tokens_forever), options, 10));
    assert_not_built(zipped(corpus_source(code), web_and_code(1, tokens_forever)), "`b` never ends but `a` does");
    assert_not_built(then_books(web_and_code(1, tokens_forever)), "source 0 never ends");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("mix_sources");
    TCase *tests = add_case(suite, "mix_sources");

    tcase_add_loop_test(tests, token_shares_hold_to_within_a_document_in_each_shard, 0, 2);
    tcase_add_test(tests, new_token_weights_hold_from_the_resume_and_make_up_for_nothing);
    tcase_add_test(tests, a_source_of_empty_documents_does_not_starve_the_others);
    tcase_add_test(tests, the_field_to_count_must_be_clear);
    tcase_add_test(tests, errors_call_a_source_by_its_name);
    tcase_add_loop_test(tests, the_order_of_named_sources_has_no_effect_even_on_their_random_streams, 0, 2);
    tcase_add_test(tests, a_random_filter_replays_as_it_ran_when_a_transformed_source_is_added_beneath_it);
    tcase_add_loop_test(tests, a_kept_name_with_other_data_is_refused_and_named, 0, 2);
    tcase_add_test(tests, a_source_in_a_pool_is_dropped_by_way_of_the_weight_0);
    tcase_add_loop_test(tests, a_source_cannot_join_when_part_of_it_would_be_left_out, 0, 4);
    tcase_add_test(tests, runs_that_had_other_weights_do_not_pass_for_the_same);
    tcase_add_test(tests, the_weights_of_nested_mixes_multiply);
    tcase_add_loop_test(tests, no_shard_of_a_filtered_endless_mix_is_left_with_the_same_records_for_good, 0, 2);
    tcase_add_test(tests, a_slice_of_an_endless_mix_is_those_of_its_rows_on_any_ranks);
    tcase_add_test(tests, a_slice_of_a_mix_under_other_weights_is_other_data);
    tcase_add_loop_test(tests, the_splits_of_a_mix_have_each_document_once_whatever_their_weights_and_loaders, 0, 2);
    tcase_add_loop_test(tests, a_concatenation_has_a_mix_in_its_own_order_or_shuffled_once, 0, 2);
    tcase_add_test(tests, an_endless_mix_is_joined_only_to_what_can_keep_up_with_it);
    return suite;
}

/* Holds every stage to the promises: alone on each kind of source, and after each other stage. */
#include <xxhash.h>

#include "stages/pipelines.h"

enum { BATCH = 6, CALLBACK_STAGES = 4 /* the first kinds, which are modelled and tell the probe */ };

#define FOR_EACH_PIPELINE(p) for (size_t number_ = 0; next_pipeline((source_kind)_i, &number_, &(p));)

/* What a loader has delivered. */
typedef struct {
    tokens tokens;
    tokens batches; /* a hash of each one's ids and fields */
    size_t rows, short_batches;
} delivery;

static void record(delivery *d, const rf_batch *batch)
{
    const int32_t *ids = rf_batch_data(batch, 0);
    uint64_t hash = XXH3_64bits(rf_batch_ids(batch), rf_batch_size(batch) * sizeof(uint64_t));
    size_t fields;

    rf_batch_fields(batch, &fields);
    for (size_t i = 0; i < fields; i++)
        hash = XXH3_64bits_withSeed(rf_batch_data(batch, i), rf_batch_bytes(batch, i), hash);
    tokens_add(&d->batches, (int32_t)(hash >> 33));
    for (size_t i = 0; i < rf_batch_bytes(batch, 0) / sizeof *ids; i++)
        if (ids[i])
            tokens_add(&d->tokens, ids[i]);
    d->rows += rf_batch_size(batch);
    d->short_batches += rf_batch_size(batch) < BATCH;
}

/* Up to so many batches, or to the epoch's end. */
static void take(rf_loader *loader, size_t steps, delivery *d)
{
    rf_batch *batch;
    rf_error error;

    for (size_t step = 0; step < steps; step++) {
        const rf_status status = rf_loader_next(loader, &batch, &error);

        require_msg(status >= 0, "%s", error.message);
        if (status == RF_END)
            return;
        record(d, batch);
        rf_batch_release(batch);
    }
}

static rf_options usual(bool shuffle)
{
    return (rf_options){.batch_size = BATCH, .shuffle = shuffle, .seed = 5, .epochs = 1};
}

static void run_into(delivery *d, rf_source *source, rf_options options)
{
    rf_loader *loader = open_source(source, options);

    take(loader, SIZE_MAX, d);
    rf_loader_close(loader);
}

static delivery run(rf_source *source, rf_options options)
{
    delivery d = {0};

    run_into(&d, source, options);
    return d;
}

static bool are_equal(tokens a, tokens b)
{
    return a.count == b.count && (!a.count || memcmp(a.at, b.at, a.count * sizeof *a.at) == 0);
}

static int compare_tokens(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static tokens sorted(tokens list)
{
    if (list.count)
        qsort(list.at, list.count, sizeof *list.at, compare_tokens);
    return list;
}

static void require_each_once(const pipeline *p, tokens found)
{
    const tokens expected = expected_tokens(p);

    require_msg(are_equal(sorted(found), expected), "%s: %zu tokens for %zu, or others", p->name, found.count,
                expected.count);
}

/* Without `shards`, a transform of a source that splits itself has a shard for each worker. */
static rf_options fixed(const pipeline *p, bool shuffle)
{
    rf_options options = usual(shuffle);

    options.shards = p->source == FROM_SHARDS && !p->all.counts ? 3 : 0;
    return options;
}

START_TEST(with_no_shuffle_rows_come_in_order_and_batches_are_full)
{
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        if (!p.modelled || p.all.reorders)
            continue;

        const delivery d = run(build(&p), usual(false));
        require_msg(are_equal(d.tokens, expected_tokens(&p)), "%s", p.name);
        require_msg(d.short_batches == (d.rows % BATCH != 0), "%s", p.name);
    }
}
END_TEST

START_TEST(a_shuffle_gives_each_token_once_in_another_order_each_epoch)
{
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        rf_options options = usual(true);
        delivery first = {0}, second = {0};

        options.epochs = 2;
        rf_loader *loader = open_source(build(&p), options);
        take(loader, SIZE_MAX, &first);
        take(loader, SIZE_MAX, &second);
        rf_loader_close(loader);
        require_msg(!are_equal(first.tokens, second.tokens), "%s", p.name);
        require_msg(p.all.batches || first.short_batches == (first.rows % BATCH != 0), "%s", p.name);
        if (!p.modelled)
            continue;
        require_each_once(&p, first.tokens);
        require_each_once(&p, second.tokens);
    }
}
END_TEST

START_TEST(workers_and_their_deaths_change_no_batch)
{
    pipeline p;
    bool shuffle = false;

    FOR_EACH_PIPELINE (p) {
        shuffle = !shuffle;

        rf_options options = fixed(&p, shuffle);
        const delivery alone = run(build(&p), options);
        probe *seen = reset_probe();

        seen->fatal = 150;
        options.workers = 3;
        require_msg(are_equal(run(build(&p), options).batches, alone.batches), "%s", p.name);
        require(p.source == FROM_FILE || seen->fatal == -1);
    }
}
END_TEST

static void require_exact_resumes(const pipeline *p, rf_options options)
{
    const delivery unbroken = run(build(p), options);
    delivery pieces = {0};

    for (size_t steps = 1; pieces.batches.count < unbroken.batches.count; steps += steps / 2 + 1) {
        rf_loader *loader = open_source(build(p), options);
        const size_t before = pieces.batches.count;

        take(loader, min_u64(steps, unbroken.batches.count - before), &pieces);
        require_msg(pieces.batches.count > before, "%s ends early", p->name);
        options.resume = saved_state(loader);
        rf_loader_close(loader);
    }
    run_into(&pieces, build(p), options);
    require_msg(are_equal(pieces.batches, unbroken.batches), "%s, shuffle %d", p->name, options.shuffle);
}

START_TEST(resumes_give_the_batches_of_an_unbroken_run)
{
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        require_exact_resumes(&p, usual(false));
        require_exact_resumes(&p, usual(true));
    }
}
END_TEST

START_TEST(ranks_share_the_tokens_or_are_told_how_to_keep_in_step)
{
    pipeline p;
    bool shuffle = true;

    FOR_EACH_PIPELINE (p) {
        shuffle = !shuffle;

        rf_options options = usual(shuffle);
        delivery all = {0};
        if (!p.modelled || !p.all.counts)
            continue;
        options.world_size = 3;
        assert_contains(refusal(build(&p), options, RF_ERR_ARGUMENT)->message, "`steps_per_epoch`");
        options.uneven_ranks = true;
        for (options.rank = 0; options.rank < 3; options.rank++)
            run_into(&all, build(&p), options);
        require_each_once(&p, all.tokens);
    }
}
END_TEST

static rf_source *mixed(rf_source *first, rf_source *second, rf_mix_until until)
{
    rf_source *sources[] = {first, second};
    const rf_mix_spec spec = {.size = sizeof spec, .sources = sources, .count = second ? 2 : 1, .until = until};
    rf_error error;
    rf_source *mix = rf_source_mix(&spec, &error);

    require_msg(mix, "%s", error.message);
    rf_source_close(first);
    rf_source_close(second);
    return mix;
}

/* The first stage stands beneath the mix, and any second above it. */
static rf_source *endless(const pipeline *p)
{
    rf_source *mix = mixed(p->stages[0]->apply(documents(p->source)), NULL, RF_MIX_FOREVER);

    return p->stages[1] ? p->stages[1]->apply(mix) : mix;
}

/* Adds each step's tokens over all ranks, sorted, and returns the merged state. */
static const char *take_global_steps(const pipeline *p, int ranks, const char *resume, size_t steps, tokens *all)
{
    rf_options options = {
        .batch_size = (size_t)(BATCH / ranks), .shuffle = true, .world_size = ranks, .resume = resume};
    rf_loader *loaders[3];
    const char *states[3];

    /* Where a callback runs in the shards, their default count suits 3 ranks however few the parts are. */
    options.shards = p->all.counts && p->stages[0] < stage_kinds + CALLBACK_STAGES ? 0 : 12;
    for (options.rank = 0; options.rank < ranks; options.rank++)
        loaders[options.rank] = open_source(endless(p), options);
    for (size_t step = 0; step < steps; step++) {
        delivery d = {0};

        for (int rank = 0; rank < ranks; rank++)
            take(loaders[rank], 1, &d);
        d.tokens = sorted(d.tokens);
        for (size_t i = 0; i < d.tokens.count; i++)
            tokens_add(all, d.tokens.at[i]);
    }
    for (int rank = 0; rank < ranks; rank++) {
        states[rank] = saved_state(loaders[rank]);
        rf_loader_close(loaders[rank]);
    }
    return merged_state(states, (size_t)ranks);
}

START_TEST(an_endless_mix_resumes_on_other_ranks_with_the_same_global_batches)
{
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        tokens unbroken = {0}, pieces = {0};

        /* A rank's batch is not a global one, so what depends on all of a batch differs. */
        if (p.all.batches || p.stages[0] == &stage_kinds[CALLBACK_STAGES] ||
            p.stages[1] == &stage_kinds[CALLBACK_STAGES])
            continue;
        take_global_steps(&p, 2, NULL, 50, &unbroken);
        take_global_steps(&p, 3, take_global_steps(&p, 2, NULL, 21, &pieces), 29, &pieces);
        require_msg(are_equal(pieces, unbroken), "%s", p.name);
    }
}
END_TEST

static rf_source *share_of_source(rf_source *source, double from, double to)
{
    rf_error error;
    rf_source *share = rf_source_split(source, from, to, 3, &error);

    require_msg(share, "%s", error.message);
    rf_source_close(source);
    return share;
}

static rf_source *concatenated(rf_source *first, rf_source *second)
{
    rf_error error;
    rf_source *whole = rf_source_concat((rf_source *[]){first, second}, 2, &error);

    require_msg(whole, "%s", error.message);
    rf_source_close(first);
    rf_source_close(second);
    return whole;
}

START_TEST(the_shares_of_a_split_join_up_again_in_a_mix_or_a_concatenation)
{
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        for (int way = 0; way < 4 && p.modelled && !p.all.batches; way++) {
            rf_source *first = share_of_source(build(&p), 0, 0.3), *second = share_of_source(build(&p), 0.3, 1);
            rf_source *whole = way / 2 ? mixed(first, second, RF_MIX_ALL) : concatenated(first, second);

            require_each_once(&p, run(whole, usual(way % 2)).tokens);
        }
    }
}
END_TEST

START_TEST(a_stage_runs_once_on_each_sample_that_a_split_keeps_and_on_no_other)
{
    for (size_t kind = 0; kind < CALLBACK_STAGES; kind++) {
        for (int shuffle = 0; shuffle < 2; shuffle++) {
            const probe *seen = reset_probe();
            size_t called = 0;

            run(share_of_source(stage_kinds[kind].apply(documents((source_kind)_i)), 0, 0.5), usual(shuffle));
            for (size_t i = 0; i < DOCUMENTS; i++)
                called += seen->calls[i];
            require(called > DOCUMENTS / 3 && called < 2 * DOCUMENTS / 3);
            run(share_of_source(stage_kinds[kind].apply(documents((source_kind)_i)), 0.5, 1), usual(shuffle));
            for (size_t i = 0; i < DOCUMENTS; i++)
                require_msg(seen->calls[i] == 1, "%s ran %u times on %zu", stage_kinds[kind].name, seen->calls[i], i);
        }
    }
}
END_TEST

START_TEST(a_stage_runs_once_on_each_sample_beneath_a_concatenation_or_a_slice)
{
    const probe *seen = reset_probe();
    rf_source *filtered = stage_kinds[2].apply(documents((source_kind)_i));

    run(rf_source_range(filtered, 0, RF_UNLIMITED, 2, NULL), usual(true));
    run(concatenated(share_of_source(rf_source_retain(filtered), 0, 0.5), share_of_source(filtered, 0.5, 1)),
        usual(true));
    for (size_t i = 0; i < DOCUMENTS; i++)
        require_msg(seen->calls[i] == 2, "it ran %u times on %zu in two epochs", seen->calls[i], i);
}
END_TEST

static rf_status get_token(void *context, uint64_t index, rf_sample *sample)
{
    (void)context, (void)index;
    return rf_sample_write(sample, 0, &(int32_t){1}, sizeof(int32_t));
}

/* The records are tiny for rows of that length, as the names of audio files are. */
START_TEST(a_transform_beneath_packing_runs_on_all_workers_however_small_its_input)
{
    const rf_field field = {.name = "tokens", .dtype = RF_INT32, .ndim = 1, .shape = {1}};
    const probe *seen = reset_probe();
    rf_source *tiny = stage_kinds[0].apply(
        map_source((rf_map_spec){.fields = &field, .field_count = 1, .length = 2000, .get = get_token}));
    rf_options options = usual(_i);

    options.workers = 3;
    ck_assert_uint_eq(run(rf_source_apply(tiny, "pack_sequences", "{\"length\": 1000}", NULL), options).tokens.count,
                      2000);
    ck_assert_uint_eq(seen->workers, 7);
    rf_source_close(tiny);
}
END_TEST

START_TEST(a_stage_in_the_shards_runs_on_all_workers)
{
    const bool has_parts = _i != FROM_ONE_PART && _i != FROM_MIX;

    for (int shuffle = !has_parts; shuffle < 2; shuffle++) {
        const probe *seen = reset_probe();
        rf_options options = usual(shuffle);

        options.workers = 3;
        run(stage_kinds[2].apply(documents((source_kind)_i)), options);
        ck_assert_uint_eq(seen->workers, 7);
    }
}
END_TEST

START_TEST(a_pack_holds_the_rows_in_order_and_lets_ranks_count_their_steps)
{
    const rf_task task = {.size = sizeof task, .replace = true};
    const char *folder = scratch_path("packed");
    rf_error error;
    pipeline p;

    FOR_EACH_PIPELINE (p) {
        if (!p.modelled || p.all.reorders || p.stages[1])
            continue;

        rf_source *source = build(&p);
        require_msg(rf_pack(source, folder, &task, &error) == RF_OK, "%s: %s", p.name, error.message);
        rf_source_close(source);
        require_msg(are_equal(run(rf_source_open(folder, NULL, NULL), usual(false)).tokens, expected_tokens(&p)), "%s",
                    p.name);
        rf_loader_close(open_source(rf_source_open(folder, NULL, NULL), (rf_options){.world_size = 2}));
    }
}
END_TEST

static rf_status keep_none(void *context, rf_sample *sample, bool *keep)
{
    (void)context, (void)sample;
    *keep = false;
    return RF_OK;
}

START_TEST(what_would_never_end_is_an_error)
{
    const rf_filter_spec spec = {.size = sizeof spec, .filter = keep_none};
    const rf_task task = {.size = sizeof task};
    rf_error error;

    reset_probe();
    rf_source *mix = mixed(documents(FROM_MAP), NULL, RF_MIX_FOREVER);
    rf_loader *loader = open_source(rf_source_filter(mix, &spec, NULL), usual(false));
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "filter has given nothing for ");
    rf_loader_close(loader);
    ck_assert_int_eq(rf_pack(mix, scratch_path("packed"), &task, &error), RF_ERR_ARGUMENT);
    assert_contains(error.message, "the source has no end");
    rf_source_close(mix);
}
END_TEST

static void require_bad_samples_are_skipped_or_fail(const pipeline *p, bool shuffle)
{
    rf_options options = usual(shuffle);
    delivery d = {0};
    rf_batch *batch;
    rf_error error;
    rf_status status;

    rf_loader *loader = open_source(build(p), options);
    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK)
        rf_batch_release(batch);
    rf_loader_close(loader);
    require_msg(status == RF_ERR_SAMPLE && strstr(error.message, " is bad"), "%s", p->name);

    options.on_error = RF_ON_ERROR_SKIP;
    loader = open_source(build(p), options);
    take(loader, SIZE_MAX, &d);
    require_msg(stats_of(loader).skipped == divide_up(DOCUMENTS, 7), "%s", p->name);
    rf_loader_close(loader);
    require_each_once(p, d.tokens);
    require_exact_resumes(p, options);
}

START_TEST(a_failure_is_an_error_or_one_skipped_sample)
{
    pipeline p;
    bool shuffle = false;

    FOR_EACH_PIPELINE (p) {
        if (!p.modelled || p.stages[0] >= stage_kinds + CALLBACK_STAGES)
            continue;
        shuffle = !shuffle;
        reset_probe()->bad_every = 7;
        require_bad_samples_are_skipped_or_fail(&p, shuffle);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stages");
    TCase *promises = add_case(suite, "promises");
    const int some_kinds = seed_count(SOURCE_KINDS); /* all, but under the sanitizers in a quick run */

    tcase_add_loop_test(promises, with_no_shuffle_rows_come_in_order_and_batches_are_full, 0, ORDERED_KINDS);
    tcase_add_loop_test(promises, a_shuffle_gives_each_token_once_in_another_order_each_epoch, 0, SOURCE_KINDS);
    tcase_add_loop_test(promises, workers_and_their_deaths_change_no_batch, 0, some_kinds);
    tcase_add_loop_test(promises, resumes_give_the_batches_of_an_unbroken_run, 0, some_kinds);
    tcase_add_loop_test(promises, ranks_share_the_tokens_or_are_told_how_to_keep_in_step, 0, some_kinds);
    tcase_add_loop_test(promises, an_endless_mix_resumes_on_other_ranks_with_the_same_global_batches, 0, some_kinds);
    tcase_add_loop_test(promises, the_shares_of_a_split_join_up_again_in_a_mix_or_a_concatenation, 0, some_kinds);
    tcase_add_loop_test(promises, a_stage_runs_once_on_each_sample_that_a_split_keeps_and_on_no_other, 0, SOURCE_KINDS);
    tcase_add_loop_test(promises, a_stage_in_the_shards_runs_on_all_workers, 0, SOURCE_KINDS);
    tcase_add_loop_test(promises, a_failure_is_an_error_or_one_skipped_sample, 0, SOURCE_KINDS);
    tcase_add_loop_test(promises, a_pack_holds_the_rows_in_order_and_lets_ranks_count_their_steps, 0, ORDERED_KINDS);
    tcase_add_loop_test(promises, a_stage_runs_once_on_each_sample_beneath_a_concatenation_or_a_slice, 0, SOURCE_KINDS);
    tcase_add_loop_test(promises, a_transform_beneath_packing_runs_on_all_workers_however_small_its_input, 0, 2);
    tcase_add_test(promises, what_would_never_end_is_an_error);
    return suite;
}

/* A map-style source is told which samples come next, however it is wrapped, and only as far as is of use. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "graph/source.h"
#include "support/fixture.h"

enum { LENGTH = 3000, BATCH = 10 };

/* A store whose time is its count of loads. A sample that is loaded within `latency` of its hint has to wait. */
typedef struct {
    uint64_t latency, sample_bytes;
    _Atomic bool cached;
    _Atomic uint64_t loads, unforeseen, hints, waits, last_wait, most_pending;
    _Atomic uint64_t hinted_at[LENGTH];
    _Atomic int hints_of[LENGTH], loads_of[LENGTH];
} slow_store;

static const rf_field value_field = {.name = "value", .dtype = RF_UINT64};

static uint64_t foresee(void *context, const uint64_t *indices, size_t count)
{
    slow_store *s = context;

    for (size_t i = 0; i < count; i++) {
        if (indices[i] >= LENGTH)
            abort();
        s->hinted_at[indices[i]] = s->loads;
        s->hints_of[indices[i]]++;
    }
    s->hints += count;
    if (s->hints > s->loads + s->most_pending)
        s->most_pending = s->hints - s->loads;
    return s->cached ? 0 : count * s->sample_bytes;
}

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    slow_store *s = context;
    const uint64_t now = s->loads++;

    s->unforeseen += ++s->loads_of[index] > s->hints_of[index];
    if (now < s->hinted_at[index] + s->latency) {
        s->waits++;
        s->last_wait = now;
        usleep(50);
    }
    return rf_sample_write(sample, 0, &index, sizeof index);
}

static slow_store *new_store(void)
{
    slow_store *s = mmap(NULL, sizeof *s, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    ck_assert_ptr_ne(s, MAP_FAILED);
    s->sample_bytes = 4 * KIB;
    return s;
}

static rf_source *source_of(slow_store *s)
{
    return map_source((rf_map_spec){
        .fields = &value_field, .field_count = 1, .context = s, .length = LENGTH, .get = get, .foresee = foresee});
}

static void take_batches(rf_loader *loader, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rf_batch_release(next_batch(loader));
}

static void finish_epoch(rf_loader *loader)
{
    rf_batch *batch;
    rf_error error;
    rf_status status;

    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK)
        rf_batch_release(batch);
    ck_assert_msg(status == RF_END, "%s", error.message);
}

static void run_epoch(rf_source *source, rf_options options)
{
    options.batch_size = BATCH;
    options.epochs = 1;

    rf_loader *loader = open_source(source, options);
    finish_epoch(loader);
    rf_loader_close(loader);
}

static void assert_hints_match_loads(const slow_store *s)
{
    for (size_t i = 0; i < LENGTH; i++)
        ck_assert_msg(s->hints_of[i] == s->loads_of[i], "sample %zu: %d hints, %d loads", i, s->hints_of[i],
                      s->loads_of[i]);
}

START_TEST(a_rank_foresees_its_own_samples_once_and_before_they_are_loaded)
{
    slow_store *s = new_store();

    run_epoch(source_of(s), (rf_options){.workers = _i % 2, .shuffle = _i / 2, .rank = 1, .world_size = 3});
    ck_assert_uint_eq(s->loads, LENGTH / 3);
    ck_assert_uint_eq(s->unforeseen, 0);
    assert_hints_match_loads(s);
}
END_TEST

START_TEST(workers_share_the_hints_and_leave_none_out)
{
    slow_store *s = new_store();

    s->latency = 100;
    run_epoch(source_of(s), (rf_options){.workers = 4, .shuffle = true, .round_robin = _i});
    for (size_t i = 0; i < LENGTH; i++)
        ck_assert_int_ge(s->hints_of[i], 1);

    /* Each worker on its own would tell of all. */
    ck_assert_uint_lt(s->hints, 2 * LENGTH);
}
END_TEST

START_TEST(hints_reach_into_the_next_epoch)
{
    slow_store *s = new_store();
    rf_loader *loader = open_source(source_of(s), (rf_options){.batch_size = BATCH, .shuffle = true, .epochs = 2});

    finish_epoch(loader);

    const uint64_t early = s->hints;
    ck_assert_uint_ge(early, LENGTH + BATCH);

    rf_batch *first = next_batch(loader);
    for (size_t i = 0; i < BATCH; i++)
        ck_assert_uint_lt(s->hinted_at[((const uint64_t *)rf_batch_data(first, 0))[i]], LENGTH);
    rf_batch_release(first);
    finish_epoch(loader);
    assert_hints_match_loads(s);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_resume_and_a_jump_back_are_foreseen)
{
    slow_store *s = new_store();
    rf_options options = {.batch_size = BATCH, .shuffle = true, .epochs = 3};
    rf_loader *loader = open_source(source_of(new_store()), options);

    set_epoch(loader, 2);
    take_batches(loader, 7);
    options.resume = saved_state(loader);
    rf_loader_close(loader);

    loader = open_source(source_of(s), options);
    take_batches(loader, 20);
    set_epoch(loader, 0);
    take_batches(loader, 20);
    ck_assert_uint_eq(s->unforeseen, 0);
    rf_loader_close(loader);
}
END_TEST

START_TEST(the_depth_grows_until_it_hides_the_latency)
{
    slow_store *s = new_store();

    s->latency = _i ? 300 : 30;
    run_epoch(source_of(s), (rf_options){.shuffle = true});
    ck_assert_uint_ge(s->most_pending, s->latency);
    ck_assert_uint_lt(s->most_pending, 6 * s->latency + 20 * BATCH);
    ck_assert_uint_lt(s->last_wait, 2 * s->latency);
}
END_TEST

START_TEST(the_depth_keeps_within_its_bytes)
{
    slow_store *s = new_store();

    s->latency = LENGTH;
    s->sample_bytes = MIB;

    rf_loader *loader = open_source(source_of(s), (rf_options){.batch_size = BATCH, .shuffle = true});
    take_batches(loader, 30);
    ck_assert_uint_gt(s->most_pending, 48);
    ck_assert_uint_le(s->most_pending, 64 + BATCH);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_warm_source_is_only_probed_until_it_turns_cold)
{
    slow_store *s = new_store();
    const uint64_t start = clock_now();

    s->cached = true;

    rf_loader *loader = open_source(source_of(s), (rf_options){.batch_size = BATCH, .shuffle = true});
    take_batches(loader, 200);
    ck_assert_uint_le(s->hints, 300 + (clock_now() - start) / MILLISECOND + 10);

    s->cached = false;
    usleep(20000);

    const uint64_t unforeseen = s->unforeseen;
    take_batches(loader, 50);
    ck_assert_uint_eq(s->unforeseen, unforeseen);
    rf_loader_close(loader);
}
END_TEST

/* Every seventh sample, backwards, and then one that is not there. */
static rf_status draw_index(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error)
{
    (void)context;
    (void)epoch;
    (void)error;
    *index = position < 400 ? LENGTH - 1 - 7 * position : LENGTH;
    return position <= 400 ? RF_OK : RF_END;
}

START_TEST(a_sampler_is_foreseen_as_far_as_it_has_been_drawn)
{
    slow_store *s = new_store();

    s->latency = 60;

    rf_loader *loader =
        open_source(source_of(s), (rf_options){.batch_size = BATCH, .workers = _i, .sampler = draw_index});
    take_batches(loader, 40);
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "index 3000");
    rf_loader_close(loader);
    ck_assert_uint_eq(s->unforeseen, 0);
    assert_hints_match_loads(s);
    if (_i)
        ck_assert_uint_gt(s->most_pending, BATCH);
}
END_TEST

/* ---- Wrappers and stages --------------------------------------------------------------------------------------- */

static rf_source *checked(rf_source *made, rf_source *const *inputs, size_t count, const rf_error *error)
{
    ck_assert_msg(made != NULL, "%s", error->message);
    for (size_t i = 0; i < count; i++)
        rf_source_close(inputs[i]);
    return made;
}

static rf_status keep_even(void *context, rf_sample *sample, bool *keep)
{
    (void)context;
    *keep = *(const uint64_t *)rf_sample_value(sample, 0, NULL) % 2 == 0;
    return RF_OK;
}

static rf_status leave_alone(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    (void)in;
    (void)out;
    return RF_OK;
}

enum { ZIP, CONCAT, SPLIT_OF_CONCAT, FILTER, MIX, FILTERED_MIX, WRAPPINGS };

static rf_source *wrap(int how, slow_store *first, slow_store *second)
{
    static const char *const names[] = {"a", "b"};
    const rf_filter_spec filter = {.size = sizeof filter, .filter = keep_even};
    rf_source *both[] = {transformed_source(source_of(first), (rf_transform_spec){.transform = leave_alone}),
                         source_of(second)};
    const rf_mix_spec mix = {.size = sizeof mix, .sources = both, .count = 2};
    rf_error error;
    rf_source *made;

    if (how == ZIP)
        made = rf_source_zip(both, names, 2, &error);
    else if (how == MIX || how == FILTERED_MIX)
        made = rf_source_mix(&mix, &error);
    else
        made = rf_source_concat(both, 2, &error);
    checked(made, both, 2, &error);
    if (how == SPLIT_OF_CONCAT)
        return checked(rf_source_split(made, 0.2, 0.9, 5, &error), &made, 1, &error);
    if (how == FILTER || how == FILTERED_MIX)
        return checked(rf_source_filter(made, &filter, &error), &made, 1, &error);
    return made;
}

START_TEST(hints_pass_through_every_wrapper_and_stage)
{
    slow_store *stores[] = {new_store(), new_store()};
    const int how = _i % WRAPPINGS;

    run_epoch(wrap(how, stores[0], stores[1]), (rf_options){.shuffle = _i / WRAPPINGS, .workers = 1});
    for (size_t i = 0; i < 2; i++) {
        ck_assert_uint_gt(stores[i]->loads, LENGTH / 2);
        ck_assert_uint_eq(stores[i]->unforeseen, 0);
        if (how < FILTER)
            assert_hints_match_loads(stores[i]);
    }
}
END_TEST

/* The shards of a filter each have an order of their own, and the bound is for all of them. */
START_TEST(shards_foresee_their_next_epoch_and_share_the_depth)
{
    const rf_filter_spec filter = {.size = sizeof filter, .filter = keep_even};
    slow_store *s = new_store();
    rf_source *source = source_of(s);
    rf_error error;

    s->sample_bytes = 128 * KIB;
    s->latency = LENGTH;
    source = checked(rf_source_filter(source, &filter, &error), &source, 1, &error);

    rf_loader *loader = open_source(source, (rf_options){.batch_size = BATCH, .shuffle = true, .epochs = 2});
    finish_epoch(loader);
    ck_assert_uint_le(s->most_pending, 2 * 512);

    int early[LENGTH];
    for (size_t i = 0; i < LENGTH; i++)
        early[i] = s->hints_of[i] - s->loads_of[i];

    rf_batch *first = next_batch(loader);
    for (size_t i = 0; i < BATCH; i++)
        ck_assert_int_eq(early[((const uint64_t *)rf_batch_data(first, 0))[i]], 1);
    rf_batch_release(first);
    rf_loader_close(loader);
}
END_TEST

static rf_status open_reversal(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    *state = rf_reader_open(context, worker, error);
    return *state ? RF_OK : error->status;
}

static void close_reversal(void *state)
{
    rf_reader_close(state);
}

static rf_status get_reversed(void *state, uint64_t index, rf_sample *sample)
{
    const rf_sample *inner;
    const rf_status status = rf_reader_get(state, LENGTH - 1 - index, sample, &inner);

    return status == RF_OK ? rf_sample_copy(sample, 0, inner, 0) : status;
}

static uint64_t foresee_reversed(void *state, const uint64_t *indices, size_t count)
{
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += rf_reader_foresee(state, &(uint64_t){LENGTH - 1 - indices[i]}, 1);
    return total;
}

START_TEST(a_wrapper_of_the_callers_can_pass_hints_on)
{
    slow_store *s = new_store();
    rf_source *inner = source_of(s);

    run_epoch(map_source((rf_map_spec){.fields = &value_field,
                                       .field_count = 1,
                                       .context = inner,
                                       .length = LENGTH,
                                       .get = get_reversed,
                                       .foresee = foresee_reversed,
                                       .worker_open = open_reversal,
                                       .worker_close = close_reversal}),
              (rf_options){.shuffle = true});
    rf_source_close(inner);
    ck_assert_uint_eq(s->unforeseen, 0);
    assert_hints_match_loads(s);
}
END_TEST

/* ---- Files that rows name -------------------------------------------------------------------------------------- */

static uint64_t foresee_file(void *state, size_t field, const void *value, size_t size)
{
    (void)field;
    (void)size;
    return foresee(state, value, 1);
}

static rf_status read_file(void *state, const rf_sample *in, rf_sample *out)
{
    return get(state, *(const uint64_t *)rf_sample_value(in, 0, NULL), out);
}

/* A stage like read_files, whose files are the store's samples. */
static rf_source *with_files(rf_source *table, slow_store *s)
{
    static const bool names_file[] = {true};
    rf_source *made = transformed_source(table, (rf_transform_spec){.context = s, .transform = read_file});

    made->foresee_file = foresee_file;
    made->names_file = names_file;
    return made;
}

static rf_source *open_table(const char *name, const char *options)
{
    const char *path = scratch_path(name);
    FILE *lines = fopen(path, "w");
    rf_error error;

    ck_assert_ptr_nonnull(lines);
    for (int i = 0; i < LENGTH; i++)
        fprintf(lines, "{\"file\": %d}\n", i);
    fclose(lines);
    return checked(rf_source_open(path, options, &error), NULL, 0, &error);
}

enum { BY_INDEX, SPLIT_BY_INDEX, STREAM, FILTERED_STREAM, MIXED_STREAMS, TABLES };

static rf_source *table_with_files(int how, slow_store *s)
{
    const rf_filter_spec filter = {.size = sizeof filter, .filter = keep_even};
    rf_source *source = open_table("table.jsonl", how < STREAM ? "{\"mode\": \"map\"}" : NULL);
    rf_error error;

    if (how == SPLIT_BY_INDEX)
        source = checked(rf_source_split(source, 0.1, 0.9, 5, &error), &source, 1, &error);
    source = with_files(source, s);
    if (how == FILTERED_STREAM)
        return checked(rf_source_filter(source, &filter, &error), &source, 1, &error);
    if (how != MIXED_STREAMS)
        return source;

    rf_source *both[] = {source, with_files(open_table("other.jsonl", NULL), new_store())};
    const rf_mix_spec mix = {.size = sizeof mix, .sources = both, .count = 2};
    return checked(rf_source_mix(&mix, &error), both, 2, &error);
}

START_TEST(the_files_that_a_table_names_are_foreseen_beyond_the_batch)
{
    slow_store *s = new_store();

    run_epoch(table_with_files(_i % TABLES, s), (rf_options){.shuffle = _i / TABLES, .workers = 1});
    ck_assert_uint_gt(s->loads, LENGTH / 2);
    ck_assert_uint_eq(s->unforeseen, 0);

    /* A filter reads the files of a chunk of its input together. */
    ck_assert_uint_gt(s->most_pending, _i % TABLES == FILTERED_STREAM ? 1 : BATCH);
    ck_assert_uint_lt(s->most_pending, LENGTH / 3);
    ck_assert_uint_lt(s->hints, s->loads + LENGTH / 10);
}
END_TEST

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    for (size_t i = 0; i < count; i++) {
        RETURN_ON_ERROR(rf_sample_select(rows, i));
        RETURN_ON_ERROR(get(context, indices[i], rows));
    }
    return RF_OK;
}

/* Its rows may cost anything, so they are not read early for their names. */
START_TEST(a_table_of_the_callers_is_read_once_and_its_files_foreseen_by_the_batch)
{
    slow_store *table = new_store(), *files = new_store();
    const rf_map_spec spec = {
        .fields = &value_field, .field_count = 1, .context = table, .length = LENGTH, .get_batch = get_batch};

    run_epoch(with_files(map_source(spec), files), (rf_options){.shuffle = true, .workers = 1});
    ck_assert_uint_eq(table->loads, LENGTH);
    ck_assert_uint_eq(files->unforeseen, 0);
    ck_assert_uint_eq(files->most_pending, BATCH);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("read_ahead");
    TCase *tests = add_case(suite, "read_ahead");

    tcase_add_loop_test(tests, a_rank_foresees_its_own_samples_once_and_before_they_are_loaded, 0, 4);
    tcase_add_loop_test(tests, workers_share_the_hints_and_leave_none_out, 0, 2);
    tcase_add_test(tests, hints_reach_into_the_next_epoch);
    tcase_add_test(tests, a_resume_and_a_jump_back_are_foreseen);
    tcase_add_loop_test(tests, the_depth_grows_until_it_hides_the_latency, 0, 2);
    tcase_add_test(tests, the_depth_keeps_within_its_bytes);
    tcase_add_test(tests, a_warm_source_is_only_probed_until_it_turns_cold);
    tcase_add_loop_test(tests, a_sampler_is_foreseen_as_far_as_it_has_been_drawn, 0, 2);
    tcase_add_loop_test(tests, hints_pass_through_every_wrapper_and_stage, 0, 2 * WRAPPINGS);
    tcase_add_test(tests, shards_foresee_their_next_epoch_and_share_the_depth);
    tcase_add_test(tests, a_wrapper_of_the_callers_can_pass_hints_on);
    tcase_add_loop_test(tests, the_files_that_a_table_names_are_foreseen_beyond_the_batch, 0, 2 * TABLES);
    tcase_add_test(tests, a_table_of_the_callers_is_read_once_and_its_files_foreseen_by_the_batch);
    return suite;
}

/* Bad options and specs are refused by name, and structs from other releases are understood. */
#include <math.h>

#include "support/fixture.h"

static rf_status no_index(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error)
{
    (void)context, (void)epoch, (void)position, (void)error;
    *index = 0;
    return RF_END;
}

static rf_status no_batch(void *context, uint64_t epoch, uint64_t position, const uint64_t **indices, size_t *count,
                          rf_error *error)
{
    *indices = NULL;
    return no_index(context, epoch, position, count, error);
}

static const struct {
    const char *complaint;
    rf_options options;
    numbers data;
} bad_options[] = {
    {"`batch_size` is 2147483648", {.batch_size = UINT64_C(1) << 31}, {0}},
    {"`batch_size`", {.batch_size = SIZE_MAX}, {0}},
    {"`workers` is -2", {.workers = -2}, {0}},
    {"`workers` is 1025", {.workers = RF_MAX_WORKERS + 1}, {0}},
    {"`max_workers` is -1", {.max_workers = -1}, {0}},
    {"`max_workers` is 1025", {.max_workers = RF_MAX_WORKERS + 1}, {0}},
    {"`world_size` is -2", {.world_size = -2}, {0}},
    {"`rank` is -1", {.rank = -1}, {0}},
    {"`rank` is 1", {.rank = 1}, {0}},
    {"`rank` is 4, and must be 0 to 3", {.rank = 4, .world_size = 4}, {0}},
    {"`prefetch`", {.prefetch = RF_UNLIMITED}, {0}},
    {"`timeout` is -1", {.timeout = -1}, {0}},
    {"`timeout` is nan", {.timeout = NAN}, {0}},
    {"`wait` is 3", {.wait = 3}, {0}},
    {"`on_error` is 2", {.on_error = 2}, {0}},
    {"`epoch` is 3, and must be below `epochs`, 3", {.epoch = 3, .epochs = 3}, {0}},
    {"`epoch`", {.epoch = UINT64_MAX}, {0}},
    {"`sampler` or `batch_sampler`", {.sampler = no_index, .batch_sampler = no_batch}, {0}},
    {"`sampler` needs a map-style", {.sampler = no_index}, {.style = SEEKABLE}},
    {"`batch_sampler` needs a map-style", {.batch_sampler = no_batch}, {.style = SEEKABLE}},
    {"`shuffle` must be off", {.sampler = no_index, .shuffle = true}, {0}},
    {"leave `batch_size`", {.batch_sampler = no_batch, .batch_size = 2}, {0}},
    {"`round_robin`", {.round_robin = true, .workers = RF_AUTO}, {0}},
    {"`exec`", {.exec = (const char *const[]){NULL}, .workers = 1}, {0}},
    {"`exec`", {.exec = (const char *const[]){"true", NULL}}, {0}},
    {"rf_hooks: `size` is 0", {.hooks = &(const rf_hooks){0}}, {0}},
    {"`shards` is 3, but the source can be split only 2 ways", {.shards = 3}, {.style = ONE_PASS, .max_shards = 2}},
    {"`shards` is 3, but the source can be split only 2 ways", {.shards = 3}, {.style = ONE_PASS, .parts = 2}},
    {"`shards` is 2, which leaves nothing", {.shards = 2, .world_size = 3}, {.style = SEEKABLE}},
    {"`shards`", {.shards = RF_UNLIMITED}, {.style = SEEKABLE}},
    {"`world_size` is 2, but the source can be split only 1 way",
     {.world_size = 2},
     {.style = ONE_PASS, .max_shards = 1}},
};

START_TEST(a_bad_option_is_refused_by_name)
{
    rf_source *source = numbers_source(&bad_options[_i].data);
    rf_options options = bad_options[_i].options;

    options.size = sizeof options;
    ck_assert_ptr_null(rf_loader_open(source, &options, NULL));
    assert_contains(refusal(source, options, RF_ERR_ARGUMENT)->message, bad_options[_i].complaint);
}
END_TEST

static const rf_options extremes[] = {
    {.epochs = RF_UNLIMITED, .epoch = INT64_MAX - 1, .seed = UINT64_MAX},
    {.timeout = INFINITY, .workers = 1},
    {.prefetch_bytes = RF_UNLIMITED, .max_memory = RF_UNLIMITED, .workers = RF_AUTO},
    {.shuffle = true, .shuffle_window = RF_UNLIMITED, .workers = 1},
    {.shuffle = true, .shuffle_bytes = RF_UNLIMITED, .workers = 1},
    {.shuffle = true, .shuffle_window = RF_UNLIMITED, .shuffle_bytes = RF_UNLIMITED},
    {.shuffle = true, .shuffle_bytes = 1},
    {.shards = 4096, .workers = 2, .epochs = 1},
    {.prefetch = 5000, .workers = 1, .epochs = 2},
};

START_TEST(the_ends_of_each_range_work)
{
    const numbers data = {.style = _i % 2 ? SEEKABLE : INDEXED, .length = 20};
    rf_loader *loader = open_numbers(data, extremes[_i / 2]);

    assert_each_once(take_epoch(loader), data);
    rf_loader_close(loader);
}
END_TEST

START_TEST(options_may_be_left_out_but_not_the_source)
{
    rf_source *source = numbers_source(&(numbers){.length = 3});
    rf_loader *loader = rf_loader_open(source, NULL, NULL);

    ck_assert_ptr_nonnull(loader);
    assert_trace(take_turns(loader, 5), "0|1|2|.0|");
    rf_loader_close(loader);
    rf_source_close(source);
    assert_contains(refusal(NULL, (rf_options){0}, RF_ERR_ARGUMENT)->message, "the source is NULL");
    rf_loader_close(NULL);
}
END_TEST

/* A struct as a program built against another release would have it, with nothing to read or write beyond it. */
static void *resized(const void *ours, size_t our_size, size_t size)
{
    void *theirs = test_memory(size);

    memcpy(theirs, ours, min_u64(our_size, size));
    return memcpy(theirs, &size, sizeof size);
}

START_TEST(options_from_an_earlier_or_later_release_are_understood)
{
    const rf_options full = {.batch_size = 2, .drop_last = true};
    const size_t sizes[] = {offsetof(rf_options, seed), sizeof full + 64};
    rf_source *source = numbers_source(&(numbers){.length = 3});
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        rf_options *theirs = resized(&full, sizeof full, sizeof full + 64);
        theirs->size = sizes[i];

        rf_loader *loader = rf_loader_open(source, theirs, &error);
        ck_assert_msg(loader, "%s", error.message);
        assert_trace(take_epoch(loader), i ? "0 1|." : "0 1|2|.");
        rf_loader_close(loader);
    }

    unsigned char *later = resized(&full, sizeof full, sizeof full + 64);
    later[sizeof full + 63] = 1;
    ck_assert_ptr_null(rf_loader_open(source, (rf_options *)later, &error));
    ck_assert_int_eq(error.status, RF_ERR_UNSUPPORTED);
    assert_contains(error.message, "upgrade the library");
    for (size_t size = 0; size < 16; size++) {
        ck_assert_ptr_null(rf_loader_open(source, &(rf_options){.size = size}, &error));
        assert_contains(error.message, "set it to sizeof(rf_options)");
    }
    rf_source_close(source);
}
END_TEST

START_TEST(counters_fill_no_more_and_no_less_than_the_callers_struct)
{
    rf_loader *loader = open_numbers((numbers){.length = 3}, (rf_options){.batch_size = 2});
    struct {
        rf_stats stats;
        uint64_t later;
    } room;

    take_turn(loader);
    memset(&room, 0xFF, sizeof room);
    room.stats.size = offsetof(rf_stats, samples);
    ck_assert_int_eq(rf_loader_stats(loader, &room.stats, NULL), RF_OK);
    ck_assert(room.stats.size == offsetof(rf_stats, samples) && room.stats.batches == 1 &&
              room.stats.samples == UINT64_MAX);
    room.stats.size = sizeof room;
    ck_assert_int_eq(rf_loader_stats(loader, &room.stats, NULL), RF_OK);
    ck_assert(room.stats.size == sizeof room && room.stats.samples == 2 && room.later == 0);
    ck_assert_int_eq(rf_loader_stats(loader, &(rf_stats){0}, NULL), RF_ERR_ARGUMENT);
    ck_assert_int_eq(rf_loader_worker_stats(loader, 0, &(rf_worker_stats){0}, NULL), RF_ERR_ARGUMENT);
    rf_loader_close(loader);
}
END_TEST

static rf_status get(void *context, uint64_t index, rf_sample *sample)
{
    (void)context, (void)index, (void)sample;
    return RF_OK;
}

static rf_status open_nothing(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    (void)context, (void)shard, (void)iterator, (void)error;
    return RF_OK;
}

static rf_status next(void *iterator, rf_sample *sample)
{
    return get(iterator, 0, sample);
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    (void)iterator, (void)cursor, (void)size, (void)error;
    return RF_OK;
}

static void must_not_destroy(void *context)
{
    (void)context;
    ck_abort_msg("a source that was never made was destroyed");
}

static const rf_field field = {.name = "x", .dtype = RF_INT8};

#define ONE_FIELD .fields = &field, .field_count = 1

START_TEST(specs_from_an_earlier_or_later_release_are_understood)
{
    const rf_map_spec map = {ONE_FIELD, .length = 7, .get = get, .fingerprint = "v1"};
    const rf_iterable_spec stream = {ONE_FIELD, .open = open_nothing, .next = next, .fingerprint = "v1"};
    rf_source *sources[] = {
        rf_source_from_map(resized(&map, sizeof map, _i ? sizeof map + 8 : offsetof(rf_map_spec, get_batch)), NULL),
        rf_source_from_iterable(
            resized(&stream, sizeof stream, _i ? sizeof stream + 8 : offsetof(rf_iterable_spec, close)), NULL)};

    for (size_t i = 0; i < 2; i++) {
        ck_assert_ptr_nonnull(sources[i]);

        const rf_source_info *info = rf_source_describe(sources[i]);
        ck_assert_str_eq(info->fingerprint, _i ? "v1" : "");
        ck_assert_uint_eq(info->length, i ? RF_UNKNOWN : 7);
        ck_assert_uint_eq(info->max_shards, i ? 1 : RF_UNLIMITED);
        ck_assert(info->iterable == i && info->replayable == !i && info->seekable == !i);
        rf_source_close(sources[i]);
    }
}
END_TEST

static void assert_refused(const rf_source *made, const rf_error *error, const char *complaint)
{
    ck_assert_ptr_null(made);
    ck_assert_int_eq(error->status, RF_ERR_ARGUMENT);
    assert_contains(error->message, complaint);
}

START_TEST(a_bad_spec_is_refused_by_name)
{
    struct {
        const char *complaint;
        rf_map_spec spec;
    } maps[] = {{"`get` or `get_batch`", {ONE_FIELD}},
                {"`field_count` is 0", {.get = get}},
                {"`fields` is NULL", {.field_count = 1, .get = get}},
                {"`field_count` is 65537", {.fields = &field, .field_count = 65537, .get = get}},
                {"`length`", {ONE_FIELD, .get = get, .length = RF_UNKNOWN}}};
    struct {
        const char *complaint;
        rf_iterable_spec spec;
    } streams[] = {{"`open`", {ONE_FIELD, .next = next}},
                   {"`next` or `next_batch`", {ONE_FIELD, .open = open_nothing}},
                   {"`field_count` is 0", {.open = open_nothing, .next = next}},
                   {"`whole_batches`", {ONE_FIELD, .open = open_nothing, .next = next, .whole_batches = true}},
                   {"`tell` and `seek`", {ONE_FIELD, .open = open_nothing, .next = next, .seek = seek}},
                   {"`parts`", {ONE_FIELD, .open = open_nothing, .next = next, .parts = RF_UNLIMITED}}};
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        maps[i].spec.size = sizeof maps[i].spec;
        maps[i].spec.destroy = must_not_destroy;
        assert_refused(rf_source_from_map(&maps[i].spec, &error), &error, maps[i].complaint);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i].spec.size = sizeof streams[i].spec;
        streams[i].spec.destroy = must_not_destroy;
        assert_refused(rf_source_from_iterable(&streams[i].spec, &error), &error, streams[i].complaint);
    }
    assert_refused(rf_source_from_map(NULL, &error), &error, "the rf_map_spec is NULL");
    assert_refused(rf_source_from_iterable(&(rf_iterable_spec){0}, &error), &error, "sizeof(rf_iterable_spec)");

    const rf_transform_spec transform = {.size = sizeof transform, .destroy = must_not_destroy};
    rf_source *source = numbers_source(&(numbers){0});
    assert_refused(rf_source_transform(source, &transform, &error), &error, "give `transform`");
    assert_refused(rf_source_transform(NULL, &transform, &error), &error, "the source is NULL");
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("options");
    TCase *tests = add_case(suite, "options");

    tcase_add_loop_test(tests, a_bad_option_is_refused_by_name, 0, COUNT_OF(bad_options));
    tcase_add_loop_test(tests, the_ends_of_each_range_work, 0, 2 * COUNT_OF(extremes));
    tcase_add_test(tests, options_may_be_left_out_but_not_the_source);
    tcase_add_test(tests, a_bad_spec_is_refused_by_name);

    tests = add_case(suite, "releases");
    tcase_add_test(tests, options_from_an_earlier_or_later_release_are_understood);
    tcase_add_test(tests, counters_fill_no_more_and_no_less_than_the_callers_struct);
    tcase_add_loop_test(tests, specs_from_an_earlier_or_later_release_are_understood, 0, 2);
    return suite;
}

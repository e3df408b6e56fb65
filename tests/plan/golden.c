/*
 * What a seed and a saved state mean, for good. If one of these fails, the states that users have saved no longer
 * resume to the same batches: mend the library, and never the expected values.
 */
#include "support/fixture.h"

static const struct {
    uint64_t length, seed, epoch;
    const char *start;
} shuffles[] = {
    {10, 0, 0, "5 1 6 3 0 8 7 9 2 4|"},
    {10, 0, 1, "6 9 1 0 2 3 4 7 5 8|"},
    {10, 1, 0, "4 1 0 3 9 8 6 5 7 2|"},
    {64, 42, 0, "42 5 16 8 20 46 0 17 51 54|"},
    {65, 42, 0, "55 24 45 43 1 0 22 10 34 16|"},
    {2048, 42, 3, "290 77 282 948 1061 758 192 1501 838 1976|"},
    {2049, 42, 3, "954 1780 1032 764 468 1294 292 1689 242 1118|"},
    {60000, 42, 3, "31952 22686 48765 31212 16263 29221 29688 53611 40921 4011|"},
    {10000000000, UINT64_MAX, 1000000, "316803553 9248191116 9831575802|"},
    {INT64_MAX, 7, 0, "3646296741649966312 3937946593496064465 5266290225480820153|"},
};

START_TEST(the_shuffle_is_pinned)
{
    const rf_options options = {.batch_size = shuffles[_i].length > UINT32_MAX ? 3 : 10,
                                .shuffle = true,
                                .seed = shuffles[_i].seed,
                                .epoch = shuffles[_i].epoch};
    rf_loader *loader = open_numbers((numbers){.length = shuffles[_i].length}, options);

    assert_trace(take_turns(loader, 1), shuffles[_i].start);
    rf_loader_close(loader);
}
END_TEST

#define KEYED .shuffle = true, .seed = 42, .epoch = 3

START_TEST(the_order_of_parts_is_pinned)
{
    assert_trace(run_numbers((numbers){.style = SEEKABLE, .length = 10, .parts = 10},
                             (rf_options){KEYED, .batch_size = 5, .shards = 2, .shuffle_window = 1}),
                 "6 0 3 7 2|5 4 8 9 1|.");
}
END_TEST

/* The parts are 0, 1-2, 3-7, 8-13, 14-22 and 23-32. In odd epochs rank 1 has the second, third and last. */
START_TEST(the_deal_by_length_is_pinned)
{
    const numbers data = {
        .style = SEEKABLE, .length = 33, .parts = 6, .sizes = (uint64_t[]){1, 2, 5, 6, 9, 10}, .tells_parts = true};
    rf_options options = {KEYED, .batch_size = 4, .shards = 4, .shuffle_window = 1, .world_size = 2};

    assert_trace(run_numbers(data, options), "14 0 15 8|16 9 17 10|18 11 19 12|20 13 21 22|(14) (15) (16) (17)|.");
    options.rank = 1;
    assert_trace(run_numbers(data, options), "23 1 24 2|25 3 26 4|27 5 28 6|29 7 30 31|32|.");
}
END_TEST

/* A row counts as its values and an id, 32 bytes here. */
START_TEST(the_order_within_windows_is_pinned)
{
    const rf_options options = {KEYED, .batch_size = 10, .shards = 2, .shuffle_window = _i ? 0 : 6,
                                .shuffle_bytes = _i ? 7 * 32 - 1 : 0};

    assert_trace(run_numbers((numbers){.style = SEEKABLE, .length = 20}, options),
                 "10 7 8 5 6 1 2 11 0 3|4 9 18 17 16 15 12 19 14 13|.");
}
END_TEST

static rf_status draw_twice(void *context, uint64_t index, rf_sample *sample)
{
    uint64_t *draws = rf_sample_data(sample, 0);

    (void)context, (void)index;
    draws[0] = rf_sample_random(sample);
    draws[1] = rf_sample_random(sample);
    return RF_OK;
}

/* All at position 5, which in a stream of 3 shards is the second sample of the last. */
START_TEST(random_streams_are_pinned)
{
    const uint64_t base[] = {0xd6c7cc185661426e, 0xdc6d258933a22699}, transforms = 0x1732a1985512760e;
    const rf_field field = {.name = "draws", .dtype = RF_UINT64, .ndim = 1, .shape = {2}};
    const rf_options options = {.seed = 42, .epoch = 3, .shards = 3};
    rf_loader *loader =
        open_source(map_source((rf_map_spec){.fields = &field, .field_count = 1, .length = 6, .get = draw_twice}),
                    (rf_options){.seed = 42, .epoch = 3, .rank = 5, .world_size = 6});
    rf_batch *batch = next_batch(loader);

    ck_assert_mem_eq(rf_batch_data(batch, 0), base, sizeof base);
    rf_batch_release(batch);
    rf_loader_close(loader);
    ck_assert_uint_eq(run_numbers((numbers){.length = 9}, (rf_options){KEYED}).turns[5].rows->draw, base[0]);
    ck_assert_uint_eq(run_numbers((numbers){.style = ONE_PASS, .length = 9}, options).turns[5].rows->draw, base[0]);
    ck_assert_uint_eq(run_numbers((numbers){.length = 9, .transformed = true}, options).turns[5].rows->draw,
                      base[0] ^ transforms);
}
END_TEST

/* The states are written with ' for ". */
#define VERSION_1(style)                                                      \
    "{'format':'ringfeed-state','version':1,'identity':{'style':'" style "'," \
    "'fields':'value:uint64,epoch:uint64,draw:uint64',"

#define MAP_VERSION_1 \
    VERSION_1("map") "'length':'20','fingerprint':'v1','order':'shuffled','seed':'42','drop_last':'false'},"

static const struct {
    numbers data;
    rf_options options;
    const char *state, *rest;
} saved[] = {
    {{.length = 20, .fingerprint = "v1"},
     {KEYED, .batch_size = 3, .rank = 1, .world_size = 2},
     MAP_VERSION_1 "'rank':'1','world_size':'2','batch_size':'3','epoch':'3','skipped':'0','position':'12'}",
     "5 16 14|17|."},

    /* Saved with `unordered`. */
    {{.length = 20, .fingerprint = "v1"},
     {KEYED, .batch_size = 3},
     MAP_VERSION_1 "'rank':'0','world_size':'1','batch_size':'3','epoch':'3','skipped':'0','position':'15',"
                   "'missing':['3','9']}",
     "10 7 6|15 19 13|16 0 14|8 17|."},

    /* Inside parts and windows, with a fingerprint that is stored as its hash. */
    {{.style = SEEKABLE, .length = 30, .parts = 5, .fingerprint = "caf\xC3\xA9"},
     {KEYED, .batch_size = 3, .shuffle_window = 4},
     VERSION_1("iterable") "'parts':'5','fingerprint':'xxh128:fc88ba8ad8a06b6234b319bdcedd52af','order':'shuffled',"
                           "'seed':'42','drop_last':'false','batch_size':'3','keep_tails':'false','shuffle_window':'4',"
                           "'shuffle_bytes':'16777216'},'rank':'0','world_size':'1','batch_size':'3','epoch':'3','"
                           "skipped':'0',"
                           "'shard_count':'2','shards':["
                           "{'index':'0','batches':'3','offset':'8','part':'1','within':'2','emitted':'1','cursor':'"
                           "0200000000000000'},"
                           "{'index':'1','batches':'2','offset':'4','within':'4','emitted':'2','cursor':'"
                           "0400000000000000'}]}",
     "27 1 22|6 17 16|5 11 0|26 10 21|15 20 25|."},

    /* Inside the merged tails. */
    {{.style = REPLAYABLE, .length = 19, .uneven = true},
     {.batch_size = 3},
     VERSION_1("iterable") "'order':'sequential','seed':'0','drop_last':'false','batch_size':'3','keep_tails':'false'},"
                           "'rank':'0','world_size':'1','batch_size':'3','epoch':'0','skipped':'0','shard_count':'3','"
                           "shards':["
                           "{'index':'0','done':true},{'index':'1','done':true},"
                           "{'index':'2','batches':'3','offset':'9','within':'9','taken':'1'}]}",
     "18|."},

    /* After skipped samples. */
    {{.style = REPLAYABLE, .length = 19, .uneven = true, .bad_every = 5},
     {.batch_size = 3, .keep_tails = true, .on_error = RF_ON_ERROR_SKIP},
     VERSION_1("iterable") "'order':'sequential','seed':'0','drop_last':'false','batch_size':'3','keep_tails':'true'},"
                           "'rank':'0','world_size':'1','batch_size':'3','epoch':'0','skipped':'2','shard_count':'3','"
                           "shards':["
                           "{'index':'0','done':true},{'index':'1','batches':'2','offset':'6','within':'6'},"
                           "{'index':'2','batches':'1','offset':'3','within':'3'}]}",
     "11 12 13|15 16|17 18|."},
};

START_TEST(states_of_version_1_resume_to_the_same_samples)
{
    const size_t size = strlen(saved[_i].state) + 1;
    char *state = memcpy(test_memory(size), saved[_i].state, size);
    rf_options options = saved[_i].options;

    for (char *quote; (quote = strchr(state, '\''));)
        *quote = '"';
    options.resume = state;
    for (options.workers = 0; options.workers <= 2; options.workers++)
        assert_trace(run_numbers(saved[_i].data, options), saved[_i].rest);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("golden");
    TCase *tests = add_case(suite, "golden");

    tcase_add_loop_test(tests, the_shuffle_is_pinned, 0, COUNT_OF(shuffles));
    tcase_add_test(tests, the_order_of_parts_is_pinned);
    tcase_add_test(tests, the_deal_by_length_is_pinned);
    tcase_add_loop_test(tests, the_order_within_windows_is_pinned, 0, 2);
    tcase_add_test(tests, random_streams_are_pinned);
    tcase_add_loop_test(tests, states_of_version_1_resume_to_the_same_samples, 0, COUNT_OF(saved));
    return suite;
}

/* Shuffling files that are larger than `shuffle_memory`: when the caller is warned, and what a saved state means. */
#include <stdlib.h>

#include "base/hash.h"
#include "loaders/fixtures.h"
#include "plan/state.h"
#include "support/watch.h"

static rf_loader *open_loader(const char *path, rf_options options)
{
    rf_source *source = open_or_fail(path, NULL);
    rf_error error;

    options.size = sizeof options;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader, "%s", error.message);
    rf_source_close(source);
    return loader;
}

/* The rest of an epoch. */
typedef struct {
    uint64_t rows, hash; /* of the numbers in their order */
    const char *warnings;
} summary;

static summary read_rest(rf_loader *loader)
{
    summary s = {.warnings = ""};
    rf_batch *batch;
    rf_error error;
    rf_status status;

    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        const uint64_t *numbers = rf_batch_data(batch, 0);
        const char *warning = rf_loader_warning(loader);

        for (size_t i = 0; i < rf_batch_size(batch); i++, s.rows++)
            s.hash = hash_pair(s.hash, numbers[i]);
        if (warning)
            s.warnings = text_of("%s%s\n", s.warnings, warning);
        rf_batch_release(batch);
    }
    ck_assert_msg(status == RF_END, "%s", error.message);
    return s;
}

/* With rows of 17 bytes in memory, too many for every shard to read them all. */
enum { MANY_ROWS = 150000, LITTLE_MEMORY = 100000 };

static const struct {
    uint64_t memory;
    bool compressed, shuffle, warns;
} shuffles[] = {
    {.compressed = true, .shuffle = true, .memory = LITTLE_MEMORY, .warns = true},
    {.compressed = true, .shuffle = true},
    {.compressed = true, .memory = LITTLE_MEMORY},
    {.shuffle = true, .memory = LITTLE_MEMORY},
};

START_TEST(only_data_that_neither_fits_nor_seeks_gets_a_warning_and_that_once)
{
    const int workers = _i % 2 * 2, which = _i / 2;
    const blob lines = text_blob(counting_lines(0, MANY_ROWS));
    const char *path =
        shuffles[which].compressed ? write_blob("a.jsonl.gz", gzipped(lines)) : write_blob("a.jsonl", lines);
    rf_loader *loader = open_loader(path, (rf_options){.batch_size = 500,
                                                       .workers = workers,
                                                       .shuffle = shuffles[which].shuffle,
                                                       .shuffle_memory = shuffles[which].memory});
    const summary first = read_rest(loader);

    ck_assert_uint_eq(first.rows, MANY_ROWS);
    ck_assert_uint_eq(count_of(first.warnings, "\n"), shuffles[which].warns);
    if (shuffles[which].warns)
        assert_contains(first.warnings, "ringfeed pack --shuffle");
    ck_assert_str_eq(read_rest(loader).warnings, "");
    rf_loader_close(loader);
}
END_TEST

/*
 * Saved after 370 batches of epoch 1, within slices and windows. Like the states in tests/plan/golden.c it must resume
 * so for good, whatever the planner would choose today: mend the library, and never the expected values.
 */
static const char sliced_state[] =
    "{'format':'ringfeed-state','version':2,'identity':{'style':'iterable','fields':'id:int64','parts':'385',"
    "'fingerprint':'jsonl-1-39992a293dab63cb','order':'shuffled','seed':'42','drop_last':'false',"
    "'keep_tails':'false','shuffle_memory':'60000'},'rank':'0','world_size':'1','batch_size':'101','epoch':'1',"
    "'skipped':'0','step':'370','shard_count':'3','dealt_for':'1',"
    "'divisions':[{'groups':'3','deal':'1','redeal':'1','sizes':'14919047210609449247','slice_bytes':'2048',"
    "'slices':'7','scatter':'1','window_records':'2147483647','window_memory':'20000'}],"
    "'shards':[{'index':'0','batches':'0','samples':'12457','served':true,'offset':'11770','part':'79',"
    "'within':'101','emitted':'96','cursor':'7e5302000000000000000000000000000002','rows':'591'},"
    "{'index':'1','batches':'0','samples':'12457','served':true,'offset':'11770','part':'78','within':'47',"
    "'emitted':'96','cursor':'f2d000000000000000000000000000000002','rows':'591'},"
    "{'index':'2','batches':'0','samples':'12456','offset':'11770','part':'78','within':'139','emitted':'96',"
    "'cursor':'fcae09000000000000000000000000000002','rows':'590'}]}";

START_TEST(a_state_of_version_2_with_slices_is_pinned)
{
    write_text("a.jsonl", counting_lines(0, 300000));
    write_text("b.jsonl", counting_lines(300000, 100000));

    char *saved = keep(strdup(sliced_state));
    for (char *quote; (quote = strchr(saved, '\''));)
        *quote = '"';

    const rf_options options = {
        .batch_size = 101, .workers = _i * 2, .shuffle = true, .seed = 42, .shuffle_memory = 60000, .resume = saved};
    rf_loader *loader = open_loader(scratch_path("*.jsonl"), options);
    const summary rest = read_rest(loader);

    ck_assert_uint_eq(rest.rows, 400000 - 370 * 101);
    ck_assert_uint_eq(rest.hash, UINT64_C(0xD8415E0E27423271));
    ck_assert_uint_eq(read_rest(loader).hash, UINT64_C(0xC158F1F560955ACE));
    rf_loader_close(loader);
}
END_TEST

static const char *const absurd_numbers[] = {"0", "1", "65536", "2147483647", "18446744073709551615"};

/* The state may be refused, or fail later, or mean other batches. But it takes no more memory than the data does. */
static bool try_state(rf_source *source, rf_options options, const char *saved)
{
    rf_error error = {0};
    rf_batch *batch;

    options.resume = saved;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    for (int steps = 0; loader && steps < 3 && rf_loader_next(loader, &batch, &error) == RF_OK; steps++)
        rf_batch_release(batch);
    require_msg(error.status != RF_ERR_MEMORY, "%s: %s", error.message, saved);
    rf_loader_close(loader);
    return loader != NULL;
}

static rf_source *mix_of(rf_source *source)
{
    const rf_mix_spec spec = {.size = sizeof spec, .sources = (rf_source *[]){source, source}, .count = 2};
    rf_source *mix = rf_source_mix(&spec, NULL);

    ck_assert_ptr_nonnull(mix);
    rf_source_close(source);
    return mix;
}

START_TEST(absurd_numbers_in_a_state_with_slices_do_no_harm)
{
    const char *wide_lines = repeated(text_blob(text_of("{\"id\":\"%02000d\"}\n", 0)), 500).data;
    const rf_options options = {
        .size = sizeof options, .batch_size = 9, .shuffle = true, .shuffle_memory = 20000, .shards = 2};
    rf_source *source = open_or_fail(write_text("a.jsonl", wide_lines), NULL);
    size_t opened = 0, tried = 0;
    rf_batch *batch;

    source = _i ? mix_of(source) : source;

    rf_loader *loader = rf_loader_open(source, &options, NULL);
    for (int steps = 0; steps < 20; steps++, rf_batch_release(batch))
        ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);

    const char *saved = keep(rf_loader_save(loader, NULL));
    rf_loader_close(loader);
    assert_contains(saved, "\"slices\"");
    for (const char *const *number = absurd_numbers; number < absurd_numbers + COUNT_OF(absurd_numbers); number++) {
        for (const char *at = strstr(saved, "\"rank\""); (at = strstr(at, ":\"")); at++, tried++) {
            const int before = (int)(at - saved);
            opened += try_state(source, options, text_of("%.*s:\"%s%s", before, saved, *number, strchr(at + 2, '"')));
        }

        /* And each member of a division, also those that were left out. The first with a name is the one that counts.
         */
        for (const char *at = saved; (at = strstr(at, "\"groups\"")); at++)
            for (size_t i = 0; i < COUNT_OF(rfi_division_members); i++)
                try_state(source, options,
                          text_of("%.*s\"%s\":\"%s\",%s", (int)(at - saved), saved, rfi_division_members[i].name,
                                  *number, at));
    }
    ck_assert_uint_gt(opened, 0);
    ck_assert_uint_lt(opened, tried);
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("shuffling");
    TCase *tests = add_case(suite, "shuffling");

    tcase_add_loop_test(tests, only_data_that_neither_fits_nor_seeks_gets_a_warning_and_that_once, 0,
                        2 * COUNT_OF(shuffles));
    tcase_add_loop_test(tests, a_state_of_version_2_with_slices_is_pinned, 0, 2);
    tcase_add_loop_test(tests, absurd_numbers_in_a_state_with_slices_do_no_harm, 0, 2);
    return suite;
}

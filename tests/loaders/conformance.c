/* The loader's promises, kept by every kind of file source. */
#include <stdlib.h>

#include "cli/print.h"
#include "loaders/kinds.h"

static kind kinds[256];

static int list_kinds(void)
{
    const kind *const lists[] = {array_kinds, jsonl_kinds, packed_kinds, picture_kinds, table_kinds};
    int count = 0;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const kind *k = lists[i]; k->open; k++)
            kinds[count++] = *k;
    return count;
}

static rf_options options_for(int round)
{
    return (rf_options){.size = sizeof(rf_options),
                        .batch_size = 7,
                        .shuffle = round % 2,
                        .seed = 5,
                        .shuffle_window = 4,
                        .on_error = RF_ON_ERROR_SKIP};
}

/* Adds up to `limit` batches to `text`, each followed by an empty line, and returns the state after them. */
static const char *take(rf_source *source, rf_options options, size_t limit, FILE *text)
{
    rf_error error;
    rf_loader *loader = rf_loader_open(source, &options, &error);
    rf_status status = RF_OK;
    rf_batch *batch;

    ck_assert_msg(loader, "%s", error.message);
    for (; limit > 0 && (status = rf_loader_next(loader, &batch, &error)) == RF_OK; limit--) {
        for (size_t row = 0; row < rf_batch_real_size(batch); row++)
            print_sample(text, batch, row);
        fputc('\n', text);
        rf_batch_release(batch);
    }
    ck_assert_msg(status >= 0, "%s", error.message);

    const char *state = status == RF_OK ? keep(rf_loader_save(loader, NULL)) : NULL;
    rf_loader_close(loader);
    return state;
}

/* An epoch, loaded by a new loader after every `stride` batches, and by one more worker each time, up to two. */
static const char *batches_of(rf_source *source, rf_options options, size_t stride)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    while ((options.resume = take(source, options, stride, out)))
        options.workers = (options.workers + 1) % 3;
    fclose(out);
    return keep(text);
}

START_TEST(each_sample_comes_once_over_all_ranks)
{
    rf_source *source = kinds[_i / 2].open(kinds[_i / 2].options);
    rf_options options = options_for(_i);
    int seen[SAMPLES] = {0};

    options.world_size = 3;
    options.uneven_ranks = true;
    for (options.rank = 0; options.rank < 3; options.rank++) {
        for (const char *at = batches_of(source, options, SIZE_MAX); (at = strchr(at, '{')); at++) {
            const long number = strtol(strpbrk(at, "0123456789"), NULL, 10);
            ck_assert_int_lt(number, SAMPLES);
            seen[number]++;
        }
    }
    for (int i = 0; i < SAMPLES; i++)
        ck_assert_msg(seen[i] == 1, "sample %d came %d times", i, seen[i]);
    rf_source_close(source);
}
END_TEST

START_TEST(batches_are_the_same_for_any_workers_and_across_a_resume_at_every_step)
{
    rf_source *source = kinds[_i / 2].open(kinds[_i / 2].options);
    rf_options options = options_for(_i);
    const char *unbroken = batches_of(source, options, SIZE_MAX);

    ck_assert_uint_eq(count_of(unbroken, "{"), SAMPLES);
    assert_same_text(batches_of(source, options, 1), unbroken);
    for (int i = 0; i < 3; i++) {
        options.workers = (int[]){1, 3, 8}[i];
        assert_same_text(batches_of(source, options, SIZE_MAX), unbroken);
    }
    rf_source_close(source);
}
END_TEST

START_TEST(a_state_resumes_on_a_copy_of_the_data_and_on_no_other)
{
    rf_source *original = open_or_fail(write_text("original", counting_lines(0, SAMPLES)), NULL);
    rf_source *copy = open_or_fail(write_text("copy", counting_lines(0, SAMPLES)), NULL);
    rf_source *other = open_or_fail(write_text("other", counting_lines(1, SAMPLES)), NULL);
    rf_options options = {.size = sizeof options, .shards = 1};
    FILE *discarded = fopen(scratch_path("head"), "w");
    rf_error error;

    options.resume = take(original, options, 50, discarded);
    assert_same_text(read_source(copy, options), counting_lines(50, SAMPLES - 50));
    ck_assert_ptr_null(rf_loader_open(other, &options, &error));
    ck_assert_int_eq(error.status, RF_ERR_STATE);
    fclose(discarded);
    rf_source_close(original);
    rf_source_close(copy);
    rf_source_close(other);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("conformance");
    TCase *tests = add_case(suite, "conformance");
    const int rounds = 2 * list_kinds(); /* each in order, and shuffled */

    tcase_add_loop_test(tests, each_sample_comes_once_over_all_ranks, 0, rounds);
    tcase_add_loop_test(tests, batches_are_the_same_for_any_workers_and_across_a_resume_at_every_step, 0, rounds);
    tcase_add_test(tests, a_state_resumes_on_a_copy_of_the_data_and_on_no_other);
    return suite;
}

/* The loader's promises, kept by every kind of file source. */
#include <signal.h>
#include <stdlib.h>

#include "cli/print.h"
#include "graph/source.h"
#include "loaders/hints.h"
#include "loaders/slices.h"
#include "support/process.h"

static kind kinds[256];

static int list_kinds(void)
{
    const kind *const lists[] = {array_kinds, jsonl_kinds, packed_kinds, image_kinds, table_kinds, text_kinds, NULL};
    int count = 0;

    for (size_t i = 0; lists[i]; i++)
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

static rf_source *open_kind(int index)
{
    return kinds[index].open(kinds[index].options);
}

static rf_loader *start(rf_source *source, rf_options options)
{
    rf_error error;
    rf_loader *loader = rf_loader_open(source, &options, &error);

    ck_assert_msg(loader, "%s", error.message);
    return loader;
}

/* NULL at the end of the epoch. */
static rf_batch *next(rf_loader *loader)
{
    rf_batch *batch;
    rf_error error;
    const rf_status status = rf_loader_next(loader, &batch, &error);

    ck_assert_msg(status >= 0, "%s", error.message);
    return status == RF_OK ? batch : NULL;
}

/* Its real rows, and then an empty line. */
static void print_and_release(FILE *text, rf_batch *batch)
{
    for (size_t row = 0; row < rf_batch_real_size(batch); row++)
        print_sample(text, batch, row);
    fputc('\n', text);
    rf_batch_release(batch);
}

/* Adds up to `limit` batches to `text`, and returns the state after them, or NULL if the epoch has ended. */
static const char *take(rf_source *source, rf_options options, size_t limit, FILE *text)
{
    rf_loader *loader = start(source, options);

    for (rf_batch *batch; limit > 0 && (batch = next(loader)); limit--)
        print_and_release(text, batch);

    const char *state = limit == 0 ? keep(rf_loader_save(loader, NULL)) : NULL;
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

static long number_of(const char *sample)
{
    return strtol(strpbrk(sample, "0123456789"), NULL, 10);
}

static size_t steps_in(const char *batches)
{
    return count_of(batches, "\n") - count_of(batches, "}\n");
}

/* Returns whether all three ranks took the same number of steps. */
static bool assert_once_over_ranks(rf_source *source, rf_options options)
{
    int seen[SAMPLES] = {0};
    size_t steps[3];

    options.world_size = 3;
    for (options.rank = 0; options.rank < 3; options.rank++) {
        const char *batches = batches_of(source, options, SIZE_MAX);

        steps[options.rank] = steps_in(batches);
        for (const char *at = batches; (at = strchr(at, '{')); at++) {
            const long number = number_of(at);
            ck_assert_int_lt(number, SAMPLES);
            seen[number]++;
        }
    }
    for (int i = 0; i < SAMPLES; i++)
        ck_assert_msg(seen[i] == 1, "sample %d came %d times", i, seen[i]);
    return steps[0] == steps[1] && steps[1] == steps[2];
}

START_TEST(each_sample_comes_once_over_all_ranks)
{
    rf_source *source = open_kind(_i / 2);
    rf_options options = options_for(_i);

    options.uneven_ranks = true;
    assert_once_over_ranks(source, options);
    rf_source_close(source);
}
END_TEST

START_TEST(batches_are_the_same_for_any_workers_and_across_a_resume_at_every_step)
{
    rf_source *source = open_kind(_i / 2);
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

static pid_t pid_of(rf_loader *loader, int index)
{
    rf_worker_stats worker = {.size = sizeof worker};

    return rf_loader_worker_stats(loader, index, &worker, NULL) == RF_OK ? (pid_t)worker.pid : 0;
}

/* Waits until each has been replaced, so that no pid is stale when it is next asked for. */
static void kill_workers(rf_loader *loader, int count)
{
    for (int i = 0; i < count; i++) {
        pid_t pid, successor;

        await((pid = pid_of(loader, i)) != 0);
        ck_assert_int_eq(kill(pid, SIGKILL), 0);
        await((successor = pid_of(loader, i)) != 0 && successor != pid);
    }
}

START_TEST(killed_workers_leave_the_batches_unchanged)
{
    rf_source *source = open_kind(_i);
    rf_options options = options_for(1);
    rf_stats stats = {.size = sizeof stats};
    char *text;
    size_t size, step = 0;
    FILE *out = open_memstream(&text, &size);

    /* So little is loaded ahead that the epoch cannot end without new workers. */
    options.shards = rf_source_describe(source)->iterable ? 2 : 0;
    options.prefetch = 2;

    const char *unbroken = batches_of(source, options, SIZE_MAX);
    options.workers = 2;

    rf_loader *loader = start(source, options);
    for (rf_batch *batch; (batch = next(loader)); step++) {
        print_and_release(out, batch);
        if (step == 2 || step == 11)
            kill_workers(loader, options.workers);
    }
    fclose(out);
    assert_same_text(keep(text), unbroken);
    ck_assert_int_eq(rf_loader_stats(loader, &stats, NULL), RF_OK);
    ck_assert_uint_gt(stats.restarts, 0);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

START_TEST(held_batches_outlive_the_loader_and_nothing_else_does)
{
    const unsigned descriptors = count_descriptors();
    rf_source *source = open_kind(_i);
    rf_options options = options_for(1);
    const char *released_at_once = batches_of(source, options, SIZE_MAX);
    rf_batch *held[SAMPLES + 1];
    char *text;
    size_t size, count = 0;

    adopt_orphans();
    options.workers = 2;

    rf_loader *loader = start(source, options);
    while ((held[count] = next(loader)))
        ck_assert_uint_le(++count, SAMPLES);
    for (rf_batch *batch; (batch = next(loader));)
        rf_batch_release(batch);
    rf_loader_close(loader);
    rf_source_close(source);
    assert_childless();

    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; i < count; i++)
        print_and_release(out, held[i]);
    fclose(out);
    assert_same_text(keep(text), released_at_once);
    ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

/* The samples in the source's own order, one a line. */
static const char *samples_of(rf_source *source, uint64_t epoch)
{
    rf_options options = options_for(0);

    options.epoch = epoch;
    options.shards = rf_source_describe(source)->iterable;

    char *text = (char *)batches_of(source, options, SIZE_MAX), *to = text;
    for (const char *at = text; *at; at++)
        if (*at != '\n' || (to > text && to[-1] != '\n'))
            *to++ = *at;
    *to = '\0';
    return text;
}

static const char *numbers_in(const char *samples)
{
    char *text = keep(calloc(strlen(samples) + 1, 1)), *to = text;

    for (const char *at = samples; (at = strchr(at, '{')); at++)
        to += sprintf(to, "%ld ", number_of(at));
    return text;
}

static const char *pack_of(rf_source *source)
{
    const rf_task task = {.size = sizeof task, .workers = 2, .on_error = RF_ON_ERROR_SKIP};
    rf_error error;

    ck_assert_msg(rf_pack(source, scratch_path("_pack"), &task, &error) == RF_OK, "%s", error.message);
    return scratch_path("_pack/_manifest.json");
}

static void assert_same_fields(const rf_source_info *a, const rf_source_info *b)
{
    ck_assert_uint_eq(a->field_count, b->field_count);
    for (size_t i = 0; i < a->field_count; i++) {
        rf_field first = a->fields[i], second = b->fields[i];

        ck_assert_str_eq(first.name, second.name);
        ck_assert(rfi_classes_agree(&first, &second));
        first.name = second.name;
        first.classes = second.classes;
        ck_assert_mem_eq(&first, &second, sizeof first);
    }
}

START_TEST(a_pack_has_the_same_samples_and_gives_ranks_equal_steps)
{
    rf_source *source = open_kind(_i);
    rf_source *packed = open_or_fail(pack_of(source), NULL);
    const char *expected = samples_of(source, 0), *found = samples_of(packed, 0);

    assert_same_fields(rf_source_describe(packed), rf_source_describe(source));

    /* The order of a source that makes its own batches depends on their size and on the shards. */
    if (source_makes_batches(source)) {
        for (const char *at = expected; *at; at = strchr(at, '\n') + 1)
            assert_contains(found, text_of("%.*s", (int)strcspn(at, "\n") + 1, at));
    } else if (strcmp(samples_of(source, 1), expected) != 0) {
        /* A source that crops at random has other values at each reading. */
        assert_same_text(numbers_in(found), numbers_in(expected));
    } else {
        assert_same_text(found, expected);
    }
    ck_assert(assert_once_over_ranks(packed, options_for(1)));
    rf_source_close(packed);
    rf_source_close(source);
}
END_TEST

/* Sources that are made of others, or of memory, have no files of their own but those of their pack. */
static const char *manifest_of(rf_source *source)
{
    const opening files = last_opening;
    rf_error error;

    if (files.source != source)
        return pack_of(source);
    if (strstr(files.path, "_manifest.json"))
        return files.path;

    char *path = rf_snapshot(&files.path, 1, files.options, scratch_path("_snapshot.json"), NULL, &error);
    ck_assert_msg(path, "%s", error.message);
    return keep(path);
}

START_TEST(a_snapshot_has_the_same_samples_and_gives_ranks_equal_steps)
{
    rf_source *source = open_kind(_i);
    const bool is_of_files = last_opening.source == source;
    const char *path = manifest_of(source);
    rf_source *pinned = open_or_fail(path, NULL);
    rf_options options = options_for(1);

    ck_assert_int_eq(rf_snapshot_verify(path, NULL, NULL, NULL), RF_OK);
    if (is_of_files) {
        ck_assert(rf_source_describe(pinned)->iterable == rf_source_describe(source)->iterable);
        assert_same_text(samples_of(pinned, 0), samples_of(source, 0));
    }

    /* No count of samples says how many batches such a source makes. */
    if (source_makes_batches(pinned))
        options.steps_per_epoch = steps_in(batches_of(pinned, options, SIZE_MAX)) / 3 + 8;
    ck_assert(assert_once_over_ranks(pinned, options));
    rf_source_close(pinned);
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
    const int count = list_kinds(), rounds = seed_count(2 * count); /* each in order, and shuffled */

    tcase_add_loop_test(tests, each_sample_comes_once_over_all_ranks, 0, rounds);
    tcase_add_loop_test(tests, batches_are_the_same_for_any_workers_and_across_a_resume_at_every_step, 0, rounds);
    tcase_add_loop_test(tests, killed_workers_leave_the_batches_unchanged, 0, count);
    tcase_add_loop_test(tests, held_batches_outlive_the_loader_and_nothing_else_does, 0, count);
    tcase_add_loop_test(tests, a_pack_has_the_same_samples_and_gives_ranks_equal_steps, 0, count);
    tcase_add_loop_test(tests, a_snapshot_has_the_same_samples_and_gives_ranks_equal_steps, 0, count);
    tcase_add_test(tests, a_state_resumes_on_a_copy_of_the_data_and_on_no_other);
    add_hint_tests(suite, kinds, count);
    add_slice_tests(suite, kinds, count);
    return suite;
}

/* A shuffled pack: each sample once, in a uniform order that only the seed sets, within its memory. */
#include <glob.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "loaders/fixtures.h"

enum { ID, NOTE, RAGGED, BAD_EVERY = 97, LONG_EVERY = 1000, LONG_NOTE = 20000 };

static const rf_field fields[] = {
    [ID] = {.name = "id", .dtype = RF_INT64},
    [NOTE] = {.name = "note", .dtype = RF_BYTES, .nullable = true},
    [RAGGED] = {.name = "ragged", .dtype = RF_INT16, .ndim = 2, .shape = {RF_VARIABLE, 2}},
};

static bool has_bad_samples;

static bool is_null(uint64_t id)
{
    return id % 5 == 3;
}

/* Some are larger than a small budget. */
static size_t note_size(uint64_t id)
{
    return id % LONG_EVERY == 1 ? LONG_NOTE : id % 40;
}

static rf_status get_sample(void *context, uint64_t id, rf_sample *sample)
{
    (void)context;
    if (has_bad_samples && id % BAD_EVERY == 0)
        return rf_sample_fail(sample, RF_ERR_SAMPLE, "bad");

    int16_t *ragged = rf_sample_reshape(sample, RAGGED, (int64_t[]){(int64_t)(id % 3), 2});
    for (size_t i = 0; i < id % 3 * 2; i++)
        ragged[i] = (int16_t)((id + i) % 1000);
    memset(rf_sample_resize(sample, NOTE, note_size(id)), (int)(id % 251), note_size(id));
    if (is_null(id))
        rf_sample_set_null(sample, NOTE);
    return rf_sample_write(sample, ID, &id, sizeof id);
}

static bool is_intact(const rf_batch *batch, size_t row, uint64_t id)
{
    const int64_t *notes = rf_batch_offsets(batch, NOTE);
    const unsigned char *note = (const unsigned char *)rf_batch_data(batch, NOTE) + notes[row];
    const size_t size = is_null(id) ? 0 : note_size(id);
    const int64_t *raggeds = rf_batch_offsets(batch, RAGGED);
    bool good = rf_batch_nulls(batch, NOTE)[row] == is_null(id) && (size_t)(notes[row + 1] - notes[row]) == size;

    for (size_t i = 0; good && i < size; i++)
        good = note[i] == id % 251;
    good = good && (size_t)(raggeds[row + 1] - raggeds[row]) == id % 3 * 2;
    for (size_t i = 0; good && i < id % 3 * 2; i++)
        good = ((const int16_t *)rf_batch_data(batch, RAGGED))[(size_t)raggeds[row] + i] == (int16_t)((id + i) % 1000);
    return good;
}

static rf_status try_pack(const char *name, uint64_t length, rf_task task, rf_error *error)
{
    const rf_map_spec spec = {
        .size = sizeof spec, .fields = fields, .field_count = COUNT_OF(fields), .length = length, .get = get_sample};
    rf_source *source = rf_source_from_map(&spec, NULL);

    task.size = sizeof task;
    task.shuffle = true;

    const rf_status status = rf_pack(source, scratch_path(name), &task, error);
    rf_source_close(source);
    return status;
}

static void pack(const char *name, uint64_t length, rf_task task)
{
    rf_error error;

    ck_assert_msg(try_pack(name, length, task, &error) == RF_OK, "%s", error.message);
}

/* The ids in the pack's order, once each sample has been checked. */
static const uint64_t *ids_of(const char *name, uint64_t length)
{
    rf_source *source = open_or_fail(scratch_path(name), "{\"mode\":\"map\"}");
    rf_loader *loader = rf_loader_open(source, &(rf_options){.size = sizeof(rf_options), .batch_size = 512}, NULL);
    uint64_t *ids = keep(calloc(length + 1, sizeof *ids)), count = 0;
    bool intact = true;
    rf_batch *batch;

    ck_assert_uint_eq(rf_source_describe(source)->length, length);
    while (rf_loader_next(loader, &batch, NULL) == RF_OK) {
        for (size_t row = 0; row < rf_batch_size(batch); row++, count++) {
            ids[count] = ((const uint64_t *)rf_batch_data(batch, ID))[row];
            intact = intact && is_intact(batch, row, ids[count]);
        }
        rf_batch_release(batch);
    }
    ck_assert(intact);
    ck_assert_uint_eq(count, length);
    rf_loader_close(loader);
    rf_source_close(source);
    return ids;
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};

    glob(scratch_path(pattern), GLOB_PERIOD, NULL, &found);

    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

START_TEST(each_sample_comes_once_and_intact_in_the_order_of_its_key)
{
    static const uint64_t lengths[] = {0, 1, 2, 300, 30000};
    const uint64_t length = lengths[_i], seed = 7;

    pack("pack", length, (rf_task){.seed = seed, .workers = 2, .shuffle_memory = 8 * KIB, .frame_bytes = 4 * KIB});

    /* Keys that rise are distinct, so the ids are too. */
    const uint64_t *ids = ids_of("pack", length);
    bool sorted = true;
    for (uint64_t i = 0; sorted && i < length; i++)
        sorted = ids[i] < length && (i == 0 || hash_pair(seed, ids[i - 1]) < hash_pair(seed, ids[i]));
    ck_assert(sorted);
    ck_assert_uint_eq(count_files("pack/*"), 4); /* ., .., the manifest and a shard */
}
END_TEST

START_TEST(sorted_data_comes_out_uniform)
{
    enum { LENGTH = 50000, CLASSES = 10, EXPECTED = LENGTH / CLASSES / CLASSES };
    double by_place[CLASSES][CLASSES] = {{0}}, by_neighbour[CLASSES][CLASSES] = {{0}}, place = 0, neighbour = 0;

    pack("pack", LENGTH, (rf_task){.seed = (uint64_t)_i, .shuffle_memory = 64 * KIB});

    const uint64_t *ids = ids_of("pack", LENGTH);
    for (uint64_t i = 0; i < LENGTH; i++) {
        by_place[i * CLASSES / LENGTH][ids[i] * CLASSES / LENGTH]++;
        by_neighbour[ids[(i + 1) % LENGTH] * CLASSES / LENGTH][ids[i] * CLASSES / LENGTH]++;
    }
    for (int a = 0; a < CLASSES; a++) {
        for (int b = 0; b < CLASSES; b++) {
            place += (by_place[a][b] - EXPECTED) * (by_place[a][b] - EXPECTED) / EXPECTED;
            neighbour += (by_neighbour[a][b] - EXPECTED) * (by_neighbour[a][b] - EXPECTED) / EXPECTED;
        }
    }

    /* Chi-squared with 81 degrees of freedom has a mean of 81 and a deviation of 13. */
    ck_assert_double_eq_tol(place, 81, 50);
    ck_assert_double_eq_tol(neighbour, 81, 50);
}
END_TEST

static bool have_same_shard(const char *first, const char *second)
{
    const blob a = read_blob(text_of("%s/000000.rf.zst", first)), b = read_blob(text_of("%s/000000.rf.zst", second));

    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

START_TEST(the_bytes_depend_on_the_seed_but_not_on_workers_or_memory)
{
    enum { LENGTH = 20000, FRAME = 2000 };

    pack("a", LENGTH, (rf_task){.seed = 1, .frame_bytes = FRAME});
    pack("b", LENGTH, (rf_task){.seed = 1, .frame_bytes = FRAME, .workers = 3, .shuffle_memory = 1});
    pack("c", LENGTH, (rf_task){.seed = 1, .frame_bytes = FRAME, .workers = RF_AUTO, .shuffle_memory = 100 * KIB});
    pack("d", LENGTH, (rf_task){.seed = 2, .frame_bytes = FRAME});
    ck_assert(have_same_shard("a", "b"));
    ck_assert(have_same_shard("a", "c"));
    ck_assert(!have_same_shard("a", "d"));
}
END_TEST

static size_t most_allocated;

static size_t allocated_now(void)
{
    const struct mallinfo2 info = mallinfo2();

    return info.uordblks + info.hblkhd;
}

static bool note_memory(void *context, uint64_t done)
{
    (void)context;
    (void)done;
    most_allocated = max_u64(most_allocated, allocated_now());
    return true;
}

START_TEST(data_many_times_the_budget_takes_little_memory_and_few_descriptors)
{
    enum { LENGTH = 400000 }; /* 30 MB */
    const size_t before = allocated_now();

    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}), 0);
    pack("pack", LENGTH, (rf_task){.shuffle_memory = 64 * KIB, .level = 1, .progress = note_memory});
    ck_assert_uint_le(most_allocated, before + 3 * MIB);
    ids_of("pack", LENGTH);
}
END_TEST

START_TEST(a_bad_sample_stops_it_or_is_left_out)
{
    enum { LENGTH = 10 * BAD_EVERY };
    const char *reports = "";
    rf_error error;

    has_bad_samples = true;
    ck_assert_int_eq(try_pack("pack", LENGTH, (rf_task){.workers = _i}, &error), RF_ERR_SAMPLE);
    ck_assert_uint_eq(count_files("*pack*"), 0);
    pack("pack", LENGTH,
         (rf_task){.workers = _i, .on_error = RF_ON_ERROR_SKIP, .report = add_report, .context = &reports});
    ck_assert_uint_eq(count_of(reports, "bad"), 10);

    const uint64_t *ids = ids_of("pack", LENGTH - 10);
    bool seen[LENGTH] = {0};
    for (size_t i = 0; i < LENGTH - 10; i++) {
        ck_assert(ids[i] % BAD_EVERY != 0 && !seen[ids[i]]);
        seen[ids[i]] = true;
    }
}
END_TEST

typedef struct {
    uint64_t at, calls; /* gives up at this count of samples, after so many calls with it */
    uint64_t last;
} quitter;

static bool go_on(void *context, uint64_t done)
{
    quitter *q = context;

    ck_assert_uint_ge(done, q->last);
    q->last = done;
    return done < q->at || q->calls-- > 0;
}

START_TEST(giving_up_while_reading_or_writing_leaves_nothing)
{
    enum { LENGTH = 30000 };
    quitter q = {.at = _i % 2 ? LENGTH : LENGTH / 2, .calls = 5};
    const rf_task task = {.workers = _i / 2 * 2, .shuffle_memory = 4 * KIB, .progress = go_on, .context = &q};
    const int lowest_free = dup(STDERR_FILENO);
    rf_error error;

    close(lowest_free);
    ck_assert_int_eq(try_pack("pack", LENGTH, task, &error), RF_ERR_SOURCE);
    assert_contains(error.message, "interrupted");
    ck_assert_uint_eq(count_files("*pack*"), 0);
    ck_assert_int_eq(dup(STDERR_FILENO), lowest_free);
}
END_TEST

START_TEST(no_room_for_the_temporary_file_is_an_error_that_leaves_nothing)
{
    rf_error error;

    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * MIB, 4 * MIB}), 0);
    ck_assert_int_eq(try_pack("pack", 100000, (rf_task){.shuffle_memory = MIB}, &error), RF_ERR_FILE);
    assert_contains(error.message, "the shuffle's temporary file");
    ck_assert_uint_eq(count_files("*pack*"), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pack shuffle");
    TCase *tests = add_case(suite, "pack shuffle");

    tcase_add_loop_test(tests, each_sample_comes_once_and_intact_in_the_order_of_its_key, 0, 5);
    tcase_add_loop_test(tests, sorted_data_comes_out_uniform, 0, 3);
    tcase_add_test(tests, the_bytes_depend_on_the_seed_but_not_on_workers_or_memory);
    tcase_add_test(tests, data_many_times_the_budget_takes_little_memory_and_few_descriptors);
    tcase_add_loop_test(tests, a_bad_sample_stops_it_or_is_left_out, 0, 2);
    tcase_add_loop_test(tests, giving_up_while_reading_or_writing_leaves_nothing, 0, 4);
    tcase_add_test(tests, no_room_for_the_temporary_file_is_an_error_that_leaves_nothing);
    return suite;
}

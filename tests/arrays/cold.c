/* What is read from a disk for data that is not in memory. Pages are counted, and nothing is timed. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"
#include "io/disk_prefetch.h"

/* More than is copied at opening. A row, a window's step and a document are each a page. */
enum { PAGE = 4096, ROWS = 6000, ROW_TOKENS = PAGE / 2, SIZE = ROWS * PAGE };

/* In the build folder, since the scratch folder may be a tmpfs, which is never cold. */
static char folder[] = "cold-XXXXXX";

static const char *path_of(const char *name)
{
    return text_of("%s/%s", folder, name);
}

static void write_through(const char *name, blob head, blob rest)
{
    const int fd = open(path_of(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ck_assert_int_eq(write(fd, head.data, head.size), (ssize_t)head.size);
    ck_assert_int_eq(write(fd, rest.data, rest.size), (ssize_t)rest.size);
    ck_assert_int_eq(fsync(fd), 0);
    close(fd);
}

/* Each row's tokens are its number plus 1, but for a 0 at its end. */
static void make_files(void)
{
    uint16_t *tokens = keep(malloc(SIZE));
    int *lengths = keep(malloc(ROWS * sizeof *lengths));
    const blob header = npy_blob(1, "{'descr':'<u2','fortran_order':False,'shape':(6000,2048)}", BLOB(""));

    for (size_t i = 0; i < SIZE / 2; i++)
        tokens[i] = i % ROW_TOKENS == ROW_TOKENS - 1 ? 0 : htole16((uint16_t)(i / ROW_TOKENS + 1));
    for (size_t i = 0; i < ROWS; i++)
        lengths[i] = ROW_TOKENS;
    ck_assert_ptr_nonnull(mkdtemp(folder));
    write_through("rows.npy", header, (blob){tokens, SIZE});
    write_through("pair.bin", BLOB(""), (blob){tokens, SIZE});
    write_through("pair.idx", BLOB(""), megatron_index(lengths, ROWS));
}

static void remove_files(void)
{
    unlink(path_of("rows.npy"));
    unlink(path_of("pair.bin"));
    unlink(path_of("pair.idx"));
    rmdir(folder);
}

static void *map_file(const char *name)
{
    const int fd = open(path_of(name), O_RDONLY | O_CLOEXEC);
    void *data = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);

    ck_assert_ptr_ne(data, MAP_FAILED);
    close(fd);
    return data;
}

/* Of the pages from `begin` up to `end`. One that is on its way does not count. */
static size_t pages_in_memory(const char *name, size_t begin, size_t end)
{
    const size_t system_page = (size_t)sysconf(_SC_PAGESIZE);
    void *data = map_file(name);
    unsigned char resident[ROWS];
    size_t count = 0;

    ck_assert_int_eq(mincore(data, SIZE, resident), 0);
    for (size_t i = begin; i < end; i++)
        count += resident[i * PAGE / system_page] & 1;
    munmap(data, SIZE);
    return count;
}

static void wait_for_pages(const char *name, size_t begin, size_t end)
{
    while (pages_in_memory(name, begin, end) < end - begin)
        usleep(1000);
}

/* Pages that are on their way cannot be dropped, so it first reads all. */
static void make_cold(const char *name)
{
    const int fd = open(path_of(name), O_RDONLY | O_CLOEXEC);
    void *all = keep(malloc(SIZE));

    ck_assert_int_eq(read(fd, all, SIZE), SIZE);
    while (pages_in_memory(name, 0, ROWS) > 0)
        ck_assert_int_eq(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(fd);
}

/* `pages` of 4 KiB, as many as the kernel brings in for that many scattered ones. */
static void assert_little_was_read(const char *name, size_t pages)
{
    ck_assert_uint_le(pages_in_memory(name, 0, ROWS), pages * (size_t)sysconf(_SC_PAGESIZE) / PAGE);
}

static const struct kind {
    const char *name, *options;
} kinds[] = {
    {"rows.npy", "{}"},
    {"pair.bin", "{\"format\":\"tokens\",\"dtype\":\"uint16\",\"seq_len\":2048}"},
    {"pair.bin", "{\"format\":\"tokens\",\"dtype\":\"uint16\",\"seq_len\":2048,\"eos\":0}"},
    {"pair.bin", "{\"format\":\"tokens\",\"dtype\":\"uint16\",\"eos\":0}"},
    {"pair.bin", "{}"},
    {"pair.bin", NULL}, /* mapped by the caller */
};

static rf_source *open_cold(const struct kind *k)
{
    const rf_field field = {.name = "x", .dtype = RF_UINT16, .ndim = 1, .shape = {ROW_TOKENS}};
    rf_source *source;

    ck_assert_int_eq(setenv("RINGFEED_CACHE", scratch_path("cache"), 1), 0);
    if (k->options) {
        source = open_or_fail(path_of(k->name), k->options);
    } else {
        const rf_array array = {.data = map_file(k->name)};
        const rf_arrays_spec spec = {
            .size = sizeof spec, .fields = &field, .field_count = 1, .arrays = &array, .length = ROWS};

        source = rf_source_from_arrays(&spec, NULL);
    }
    make_cold(k->name);
    return source;
}

static rf_reader *open_reader(rf_source *source)
{
    rf_reader *reader = rf_reader_open(source, &(rf_worker){.size = sizeof(rf_worker), .world_size = 1}, NULL);

    ck_assert_ptr_nonnull(reader);
    return reader;
}

START_TEST(a_hint_reads_its_samples_and_no_others_and_then_finds_them_at_hand)
{
    const uint64_t indices[] = {5000, 17, 3100, 0, 4242, 900, 2000, 5990, 1234, 2600, 77, 3700};
    const struct kind *k = &kinds[_i];
    rf_source *source = open_cold(k);
    rf_reader *reader = open_reader(source);

    ck_assert_uint_ge(rf_reader_foresee(reader, indices, COUNT_OF(indices)), COUNT_OF(indices) * PAGE);
    for (size_t i = 0; i < COUNT_OF(indices); i++)
        wait_for_pages(k->name, indices[i], indices[i] + (_i < 3 ? 2 : 1));
    assert_little_was_read(k->name, 2 * COUNT_OF(indices));
    ck_assert_uint_eq(rf_reader_foresee(reader, indices, COUNT_OF(indices)), 0);
    rf_reader_close(reader);
    rf_source_close(source);
}
END_TEST

/* For a wrapper that passes on no hints. */
static rf_status get_scattered(void *reader, uint64_t index, rf_sample *sample)
{
    const rf_sample *inner;
    const rf_status status = rf_reader_get(reader, 5000 - 2000 * index, sample, &inner);

    return status == RF_OK ? rf_sample_write(sample, 0, rf_sample_value(inner, 0, NULL), sizeof(uint16_t)) : status;
}

START_TEST(a_scattered_read_with_no_hint_brings_in_nothing_around_it)
{
    const struct kind *k = &kinds[_i];
    rf_source *source = open_cold(k);
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = &(rf_field){.name = "x", .dtype = RF_UINT16},
                              .field_count = 1,
                              .length = 3,
                              .context = open_reader(source),
                              .get = get_scattered};
    rf_source *wrapper = rf_source_from_map(&spec, NULL);

    assert_same_text(read_source(wrapper, (rf_options){0}), "{\"x\":5001}\n{\"x\":3001}\n{\"x\":1001}\n");
    assert_little_was_read(k->name, 6);
    rf_source_close(wrapper);
    rf_reader_close(spec.context);
    rf_source_close(source);
}
END_TEST

START_TEST(a_shuffled_stream_reads_little_more_than_its_slices)
{
    const char *name = kinds[_i].name;
    const char *given =
        text_of("{\"mode\":\"iterable\"%s%s", kinds[_i].options[1] == '}' ? "" : ",", kinds[_i].options + 1);
    rf_source *source = open_cold(&(struct kind){name, given});
    const rf_options options = {.size = sizeof options, .shuffle = true, .shards = 1, .shuffle_window = 16};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch;

    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);
    rf_loader_close(loader);
    rf_source_close(source);
    assert_little_was_read(name, ROWS / 10);
}
END_TEST

static file find_cold(const char *name)
{
    file f;

    ck_assert_int_eq(rfi_file_find(&f, path_of(name), NULL), RF_OK);
    make_cold(name);
    return f;
}

START_TEST(a_range_is_read_to_its_end_however_large)
{
    file f = find_cold("pair.bin");
    range_list list = {0};

    rfi_range_list_add(&list, &f, 10 * PAGE + 1, RF_UNLIMITED);
    ck_assert_uint_eq(rfi_range_list_prefetch(&list), SIZE - 10 * PAGE);
    wait_for_pages("pair.bin", 10, ROWS);
    rfi_range_list_free(&list);
    rfi_file_free(&f);
}
END_TEST

START_TEST(a_file_that_fits_in_memory_is_read_whole_once_much_of_it_has_been_asked_for)
{
    enum { STEP = 97, HINTS = 24, EACH = ROWS / STEP };
    file f = find_cold("pair.bin");
    range_list list = {.reads_all = _i};

    for (uint64_t hint = 0; hint < HINTS; hint++) {
        for (uint64_t i = 0; i < EACH; i++)
            rfi_range_list_add(&list, &f, (i * STEP + hint) * PAGE, (i * STEP + hint + 1) * PAGE);
        rfi_range_list_prefetch(&list);
    }
    if (list.reads_all)
        wait_for_pages("pair.bin", 0, ROWS - 2 * STEP);
    else
        assert_little_was_read("pair.bin", (size_t)HINTS * EACH);
    rfi_range_list_free(&list);
    rfi_file_free(&f);
}
END_TEST

START_TEST(a_file_that_is_one_sample_is_read_up_to_the_limit)
{
    make_cold("pair.bin");
    ck_assert_uint_eq(rfi_disk_prefetch_sample(path_of("pair.bin"), MIB), MIB);
    wait_for_pages("pair.bin", 0, MIB / PAGE);
    assert_little_was_read("pair.bin", MIB / PAGE);
    ck_assert_uint_eq(rfi_disk_prefetch_sample(path_of("pair.bin"), MIB), 0);
    ck_assert_uint_eq(rfi_disk_prefetch_sample(path_of("absent"), MIB), 0);
    ck_assert_uint_eq(rfi_disk_prefetch_sample(folder, MIB), 0);
}
END_TEST

/* A file of tmpfs, which takes no RWF_NOWAIT. */
START_TEST(a_file_in_memory_is_at_hand)
{
    const int fd = memfd_create("sample", MFD_CLOEXEC);
    const file f = {.path = (char *)text_of("/proc/self/fd/%d", fd), .size = 4};
    range_list list = {0};

    ck_assert_int_eq(write(fd, "data", 4), 4);
    rfi_range_list_add(&list, &f, 0, 4);
    ck_assert_uint_eq(rfi_range_list_prefetch(&list), 0);
    ck_assert_uint_eq(rfi_disk_prefetch_sample(f.path, MIB), 0);
    rfi_range_list_free(&list);
    close(fd);
}
END_TEST

START_TEST(a_hint_survives_an_index_that_has_been_cut_short)
{
    const char *index = write_blob("own.idx", megatron_index((int[]){SIZE / 4, SIZE / 4}, 2));
    const char *tokens = write_text("own.bin", "");

    ck_assert_int_eq(truncate(tokens, SIZE), 0);

    rf_source *source = open_or_fail(tokens, "{}");
    rf_reader *reader = open_reader(source);
    ck_assert_int_eq(truncate(index, 0), 0);
    ck_assert_uint_eq(rf_reader_foresee(reader, (uint64_t[]){1, 0}, 2), 0);
    rf_reader_close(reader);
    rf_source_close(source);
}
END_TEST

START_TEST(files_that_are_too_many_to_map_and_too_large_to_copy_are_read_as_needed)
{
    enum { FILES = 16385, KINDS = 7, ROWS_EACH = 300 };
    const char *originals[KINDS];
    rf_batch *batch;

    for (int i = 0; i < KINDS; i++)
        originals[i] = write_blob(text_of("original-%d", i), counting_npy(i * ROWS_EACH, ROWS_EACH, 1));
    for (int i = 0; i < FILES; i++)
        ck_assert_int_eq(link(originals[i % KINDS], scratch_path(text_of("%05d.npy", i))), 0);

    rf_source *source = open_or_fail(scratch_path("*.npy"), "{\"max_map_bytes\":16777216}");
    const rf_options options = {.size = sizeof options, .batch_size = 64, .shuffle = true};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    for (size_t i = 0; i < options.batch_size; i++)
        ck_assert_int_eq(((const int32_t *)rf_batch_data(batch, 0))[i],
                         rf_batch_ids(batch)[i] % ((uint64_t)KINDS * ROWS_EACH));
    rf_batch_release(batch);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cold arrays");
    TCase *tests = add_case(suite, "disk");

    tcase_add_unchecked_fixture(tests, make_files, remove_files);
    tcase_add_loop_test(tests, a_hint_reads_its_samples_and_no_others_and_then_finds_them_at_hand, 0, COUNT_OF(kinds));
    tcase_add_loop_test(tests, a_scattered_read_with_no_hint_brings_in_nothing_around_it, 0, COUNT_OF(kinds) - 1);
    tcase_add_loop_test(tests, a_shuffled_stream_reads_little_more_than_its_slices, 0, COUNT_OF(kinds) - 1);
    tcase_add_test(tests, a_range_is_read_to_its_end_however_large);
    tcase_add_loop_test(tests, a_file_that_fits_in_memory_is_read_whole_once_much_of_it_has_been_asked_for, 0, 2);
    tcase_add_test(tests, a_file_that_is_one_sample_is_read_up_to_the_limit);
    tcase_add_test(tests, a_file_in_memory_is_at_hand);
    tcase_add_test(tests, a_hint_survives_an_index_that_has_been_cut_short);
    tcase_add_test(tests, files_that_are_too_many_to_map_and_too_large_to_copy_are_read_as_needed);
    return suite;
}

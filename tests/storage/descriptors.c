/* However many files are being read, a process keeps a bounded number of descriptors. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/file.h"
#include "loaders/fixtures.h"

enum { LIMIT = 256, SHARE = LIMIT / 4, FILES = 300, THREADS = 4 };

static file files[FILES];

static void set_limit(void)
{
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
}

static int open_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < LIMIT; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Each holds its own number. */
static void make_files(void)
{
    set_limit();
    for (int i = 0; i < FILES; i++)
        ck_assert_int_eq(rfi_file_find(&files[i], write_blob(text_of("%d", i), (blob){&i, sizeof i}), NULL), RF_OK);
}

static void free_files(void)
{
    for (int i = 0; i < FILES; i++)
        rfi_file_free(&files[i]);
}

static bool reads_its_own(handle *h)
{
    int number = -1;

    return rfi_handle_read(h, 0, &number, sizeof number, NULL) == RF_OK && number == h->file - files;
}

static void open_all(handle *handles)
{
    for (int i = 0; i < FILES; i++) {
        handle h = handle_of(&files[i]);

        ck_assert(reads_its_own(&h));
        handles[i] = h;
    }
}

static void close_all(handle *handles)
{
    for (int i = 0; i < FILES; i++)
        rfi_handle_close(&handles[i]);
}

START_TEST(handles_keep_a_quarter_of_the_limit_and_give_it_back)
{
    const int before = open_descriptors();
    handle handles[FILES];

    make_files();
    open_all(handles);
    ck_assert_int_eq(open_descriptors(), before + SHARE);
    for (int i = 0; i < FILES; i++)
        ck_assert(reads_its_own(&handles[i]));
    ck_assert_int_eq(open_descriptors(), before + SHARE);
    close_all(handles);
    ck_assert_int_eq(open_descriptors(), before);
    free_files();
}
END_TEST

/* A file that has been removed can be read only through a descriptor that has stayed open. */
START_TEST(a_busy_file_stays_open_and_an_idle_one_is_checked_when_it_is_reopened)
{
    handle handles[FILES];
    rf_error error;
    int number;

    make_files();
    for (int i = 0; i < FILES; i++) {
        handles[i] = handle_of(&files[i]);
        ck_assert(reads_its_own(&handles[i]));
        ck_assert(reads_its_own(&handles[0]));
        unlink(files[0].path);
    }
    ck_assert_int_eq(rename(files[2].path, files[1].path), 0);
    ck_assert_int_eq(rfi_handle_read(&handles[1], 0, &number, sizeof number, &error), RF_ERR_FILE);
    assert_contains(error.message, "the file has changed");
    close_all(handles);
    free_files();
}
END_TEST

START_TEST(a_process_that_has_run_out_takes_the_idle_descriptors)
{
    handle handles[FILES];
    int taken[LIMIT], count = 0;

    make_files();
    open_all(handles);
    for (int fd = dup(STDERR_FILENO); fd >= 0; fd = dup(STDERR_FILENO))
        taken[count++] = fd;

    const bool was_read = reads_its_own(&handles[0]);
    while (count > 0)
        close(taken[--count]);
    ck_assert(was_read);
    close_all(handles);
    free_files();
}
END_TEST

/* Returns NULL if every read gave the right file's bytes. */
static void *read_at_random(void *seed)
{
    handle handles[2 * SHARE / THREADS];
    bool good = true;

    for (size_t i = 0; i < COUNT_OF(handles); i++)
        handles[i] = handle_of(&files[rand_r(seed) % FILES]);
    for (int i = 0; good && i < 20000; i++)
        good = reads_its_own(&handles[(size_t)rand_r(seed) % COUNT_OF(handles)]);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        rfi_handle_close(&handles[i]);
    return good ? NULL : seed;
}

START_TEST(threads_evict_each_others_files_and_never_mix_them_up)
{
    const int before = open_descriptors();
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];

    make_files();
    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = i + 1;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, read_at_random, &seeds[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        void *failure;

        ck_assert_int_eq(pthread_join(threads[i], &failure), 0);
        ck_assert_ptr_null(failure);
    }
    ck_assert_int_eq(open_descriptors(), before);
    free_files();
}
END_TEST

/* As a daemon does, it puts files of its own at the numbers that it has inherited. */
static bool child_keeps_its_descriptors(handle *handles)
{
    const int first = STDERR_FILENO + 1, end = LIMIT / 2 - 8;
    bool good = true;

    for (int fd = first; fd < end; fd++)
        dup2(STDERR_FILENO, fd);
    for (int i = 0; good && i < FILES; i++)
        good = reads_its_own(&handles[i]);
    close_all(handles);
    for (int fd = first; good && fd < end; fd++)
        good = fcntl(fd, F_GETFD) == 0;
    return good;
}

START_TEST(a_fork_opens_its_own_files)
{
    handle handles[FILES];
    int status;

    make_files();
    open_all(handles);

    const pid_t child = fork();
    if (child == 0)
        _exit(child_keeps_its_descriptors(handles) ? EXIT_SUCCESS : EXIT_FAILURE);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(reads_its_own(&handles[FILES - 1]));
    close_all(handles);
    free_files();
}
END_TEST

static blob uncompressed(blob plain)
{
    return plain;
}

START_TEST(a_mix_of_a_thousand_files_is_read_under_a_limit_of_256)
{
    enum { SOURCES = 1000, ROWS = 5 };
    static blob (*const compressors[])(blob) = {uncompressed, gzipped, zstd_compressed};
    rf_source *sources[SOURCES];
    double weights[SOURCES];
    rf_error error;

    set_limit();
    for (int i = 0; i < SOURCES; i++) {
        const blob plain = _i ? counting_npy(ROWS * i, ROWS, 1) : text_blob(counting_lines(ROWS * i, ROWS));

        sources[i] = open_or_fail(write_blob(text_of("%d", i), compressors[i % 3](plain)), "{\"mode\":\"iterable\"}");
        weights[i] = 1;
    }

    const rf_mix_spec spec = {.size = sizeof spec, .sources = sources, .weights = weights, .count = SOURCES};
    rf_source *mix = rf_source_mix(&spec, &error);
    ck_assert_msg(mix, "%s", error.message);
    for (int workers = 0; workers <= 2; workers += 2) {
        const char *rows = read_source(mix, (rf_options){.batch_size = 64, .workers = workers});

        ck_assert_ptr_null(strstr(rows, "error"));
        ck_assert_uint_eq(count_of(rows, "\n"), (size_t)SOURCES * ROWS);
    }
    rf_source_close(mix);
    for (int i = 0; i < SOURCES; i++)
        rf_source_close(sources[i]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("descriptors");
    TCase *tests = add_case(suite, "descriptors");

    tcase_add_test(tests, handles_keep_a_quarter_of_the_limit_and_give_it_back);
    tcase_add_test(tests, a_busy_file_stays_open_and_an_idle_one_is_checked_when_it_is_reopened);
    tcase_add_test(tests, a_process_that_has_run_out_takes_the_idle_descriptors);
    tcase_add_test(tests, threads_evict_each_others_files_and_never_mix_them_up);
    tcase_add_test(tests, a_fork_opens_its_own_files);
    tcase_add_loop_test(tests, a_mix_of_a_thousand_files_is_read_under_a_limit_of_256, 0, 2);
    return suite;
}

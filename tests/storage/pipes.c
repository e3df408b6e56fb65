/* Standard input and FIFOs: read once, by one worker, with nothing lost to the look at their start. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/names.h"
#include "loaders/fixtures.h"

enum { LINES = 300000 }; /* more than a pipe holds, and more than opening looks at */
enum { PIPE, FIFO, SOCKET, NON_BLOCKING, REDIRECTED, WAYS };

static void write_all(int fd, blob content)
{
    for (size_t done = 0; done < content.size;) {
        const ssize_t put = write(fd, (const char *)content.data + done, min_u64(content.size - done, 50001));

        if (put < 0)
            _exit(1);
        done += (size_t)put;
    }
    close(fd);
}

/* Returns the name under which the content can be read. Check ends the writer with the test's process group. */
static const char *feed(blob content, int way)
{
    const char *fifo = scratch_path("fifo");
    int ends[2];

    if (way == REDIRECTED) {
        ck_assert_int_eq(dup2(open(write_blob("in", joined(BLOB("skip"), content)), O_RDONLY), STDIN_FILENO), 0);
        ck_assert_int_eq(lseek(STDIN_FILENO, 4, SEEK_SET), 4);
        return "-";
    }
    ck_assert_int_eq(way == SOCKET ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends), 0);
    if (way == FIFO)
        ck_assert_int_eq(mkfifo(fifo, 0600), 0);
    if (fork() == 0) {
        close(ends[0]);
        write_all(way == FIFO ? open(fifo, O_WRONLY) : ends[1], content);
        _exit(0);
    }
    close(ends[1]);
    if (way == NON_BLOCKING)
        ck_assert_int_eq(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    ck_assert_int_eq(dup2(ends[0], STDIN_FILENO), 0);
    return way == FIFO ? fifo : way == SOCKET ? text_of("/dev/fd/%d", ends[0]) : way == PIPE ? "-" : "/dev/stdin";
}

START_TEST(every_line_comes_once_with_or_without_workers)
{
    const char *lines = counting_lines(0, LINES);
    const blob content = _i % 3 == 1 ? zstd_compressed(text_blob(lines)) : text_blob(lines);
    rf_source *source = open_or_fail(feed(content, _i / 2), NULL);

    ck_assert_uint_eq(rf_source_describe(source)->max_shards, 1);
    assert_same_text(read_source(source, (rf_options){.workers = _i % 2 * 3, .batch_size = 1000}), lines);
    rf_source_close(source);
}
END_TEST

START_TEST(a_second_epoch_a_save_and_map_mode_are_refused)
{
    const int count = _i < 2 ? LINES : 3000;
    rf_source *source = open_or_fail(feed(text_blob(counting_lines(0, count)), PIPE), NULL);
    const rf_options options = {.size = sizeof options, .workers = _i % 2, .batch_size = 1000};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch;
    rf_error error;

    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);
    ck_assert_ptr_null(rf_loader_save(loader, &error));
    assert_contains(error.message, "not `replayable`");
    assert_same_text(read_loader(loader), counting_lines(1000, count - 1000));
    ck_assert_int_eq(rf_loader_next(loader, &batch, &error), RF_ERR_UNSUPPORTED);
    assert_contains(error.message, "standard input: a pipe can be read only once");
    rf_loader_close(loader);
    rf_source_close(source);
    assert_contains(refusal(feed(BLOB("{}\n"), PIPE), "{\"mode\":\"map\"}", RF_ERR_UNSUPPORTED), "only once");
}
END_TEST

START_TEST(a_compressed_stream_that_stops_short_is_an_error)
{
    const blob packed = gzipped(text_blob(counting_lines(0, LINES)));
    rf_source *source = open_or_fail(feed((blob){packed.data, packed.size - 9}, PIPE), NULL);

    assert_contains(strstr(read_source(source, (rf_options){.batch_size = 1000}), "error"), "stops unfinished");
    rf_source_close(source);
}
END_TEST

START_TEST(only_what_was_read_while_opening_can_be_read_again)
{
    file_list list = {0};
    mapping m;
    rf_error error;
    char text[5] = "";
    size_t got;

    ck_assert_int_eq(rfi_files_add(&list, feed(BLOB("0123456789abcdef"), PIPE), NULL), RF_OK);
    ck_assert(list.has_pipe && list.files->size == RF_UNKNOWN);

    handle h = handle_of(list.files);
    ck_assert_int_eq(rfi_handle_read(&h, 2, text, 4, NULL), RF_OK);
    rfi_files_opened(list.files, 1);
    ck_assert_int_eq(rfi_handle_read(&h, 0, text, 4, NULL), RF_OK);
    ck_assert_str_eq(text, "0123");
    ck_assert_int_eq(rfi_handle_read(&h, 4, text, 4, NULL), RF_OK);
    ck_assert_str_eq(text, "4567");
    ck_assert_int_eq(rfi_handle_read(&h, 4, text, 4, &error), RF_ERR_UNSUPPORTED);
    assert_contains(error.message, "byte 4 has gone by");
    ck_assert_int_eq(rfi_handle_read_some(&h, 14, text, 4, &got, NULL), RF_OK);
    ck_assert(got == 2 && text[0] == 'e');
    ck_assert_int_eq(rfi_handle_read_some(&h, 16, text, 4, &got, NULL), RF_END);
    ck_assert_int_eq(rfi_handle_read(&h, 16, text, 1, NULL), RF_ERR_FORMAT);
    ck_assert_int_eq(rfi_file_map(list.files, &m, NULL), RF_ERR_UNSUPPORTED);
    rfi_files_free(&list);
}
END_TEST

typedef struct {
    int fd;
    blob content;
} writer;

static void *run_writer(void *context)
{
    const writer *w = context;

    write_all(w->fd, w->content);
    return NULL;
}

START_TEST(a_pipe_that_the_caller_feeds_comes_to_an_end)
{
    const char *lines = counting_lines(0, LINES);
    pthread_t thread;
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);

    writer w = {ends[1], text_blob(lines)};
    ck_assert_int_eq(pthread_create(&thread, NULL, run_writer, &w), 0);

    rf_source *source = open_or_fail(text_of("/dev/fd/%d", ends[0]), NULL);
    assert_same_text(read_source(source, (rf_options){.workers = 2, .batch_size = 1000}), lines);
    pthread_join(thread, NULL);
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pipes");
    TCase *tests = add_case(suite, "pipes");

    tcase_add_loop_test(tests, every_line_comes_once_with_or_without_workers, 0, 2 * WAYS);
    tcase_add_loop_test(tests, a_second_epoch_a_save_and_map_mode_are_refused, 0, 4);
    tcase_add_test(tests, a_compressed_stream_that_stops_short_is_an_error);
    tcase_add_test(tests, only_what_was_read_while_opening_can_be_read_again);
    tcase_add_test(tests, a_pipe_that_the_caller_feeds_comes_to_an_end);
    return suite;
}

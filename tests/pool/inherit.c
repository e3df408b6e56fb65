/* What workers have of the caller's: files with offsets of their own, no GPU, no unwritten output, shared pages. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pool/trial.h"

enum { RECORDS = 2000, WORKERS = 4, CALLERS_OFFSET = 24 };

static int data_fd;
static FILE *data_stream;

static uint64_t record_of(uint64_t id)
{
    return id * id + 7;
}

static void open_records(int mode)
{
    uint64_t records[RECORDS];

    for (uint64_t id = 0; id < RECORDS; id++)
        records[id] = record_of(id);

    const char *path = scratch_file("records", records, sizeof records);
    data_fd = open(path, mode | O_NOFOLLOW);
    data_stream = fopen(path, "rb");
    require(data_stream && lseek(data_fd, CALLERS_OFFSET, SEEK_SET) == CALLERS_OFFSET && unlink(path) == 0);
}

static rf_status check_offset(int worker, rf_error *error)
{
    (void)worker;
    return lseek(data_fd, 0, SEEK_CUR) == CALLERS_OFFSET ? RF_OK : rf_error_set(error, RF_ERR_FILE, "the offset moved");
}

/* The nap lets another worker seek in between. */
static void seek_and_read(uint64_t id)
{
    uint64_t direct = 0, buffered = 0;

    lseek(data_fd, (off_t)(id * sizeof id), SEEK_SET);
    fseek(data_stream, (long)(id * sizeof id), SEEK_SET);
    nap(MICROSECOND);
    require(read(data_fd, &direct, sizeof direct) > 0 && fread(&buffered, sizeof buffered, 1, data_stream) == 1);
    notes[direct == record_of(id) && buffered == direct]++;
}

START_TEST(source_may_seek_and_read_a_file_that_the_caller_opened)
{
    open_records(_i ? O_RDWR : O_RDONLY);

    trial *t = trial_open((recipe){.style = MAP, .length = RECORDS, .starting = check_offset, .loading = seek_and_read},
                          (rf_options){.batch_size = 8, .workers = WORKERS, .shuffle = true, .epochs = 1});
    trial_take(t, 20);
    kill(trial_worker(t, 0), SIGKILL);
    trial_finish_epoch(t);
    trial_close(t);
    ck_assert_uint_eq(notes[false], 0);
    ck_assert_uint_ge(notes[true], RECORDS);
    ck_assert_int_eq(lseek(data_fd, 0, SEEK_CUR), CALLERS_OFFSET);
    fclose(data_stream);
}
END_TEST

static const char *const devices[] = {"/dev/nvidia0",        "/dev/nvidiactl", "/dev/nvidia-uvm",
                                      "/dev/dri/renderD128", "/dev/kfd",       "/dev/accel/accel0"};

static bool holds(pid_t pid, const struct stat *file)
{
    for (int fd = 0; fd < 64; fd++) {
        struct stat held;
        char path[64];

        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
        if (stat(path, &held) == 0 && held.st_dev == file->st_dev && held.st_ino == file->st_ino)
            return true;
    }
    return false;
}

static void load_with_devices_open(void)
{
    struct stat opened[COUNT_OF(devices)], data;

    if (!mount_private_tmpfs("/dev", ""))
        return;
    require(mkdir("/dev/dri", 0755) == 0 && mkdir("/dev/accel", 0755) == 0);
    if (notes[0])
        require(close(creat("/dev/null", 0666)) == 0);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        require(fstat(open(devices[i], O_CREAT | (i % 2 ? O_RDONLY : O_RDWR), 0666), &opened[i]) == 0);
    require(fstat(data_fd, &data) == 0);

    trial *t = trial_open((recipe){.style = MAP, .length = 10}, (rf_options){.workers = 2});
    const pid_t processes[] = {trial_supervisor(t), trial_worker(t, 0), trial_worker(t, 1)};
    trial_finish_epoch(t);
    for (size_t p = 0; p < COUNT_OF(processes); p++) {
        require(holds(processes[p], &data));
        for (size_t i = 0; i < COUNT_OF(devices); i++)
            require(holds(getpid(), &opened[i]) && !holds(processes[p], &opened[i]));
    }
    trial_close(t);
}

START_TEST(workers_hold_the_callers_data_file_and_none_of_its_gpu_devices)
{
    notes[0] = (uint64_t)_i; /* whether there is a /dev/null to put in their place */
    open_records(O_RDONLY);
    finish_child(start_child(load_with_devices_open));
    fclose(data_stream);
}
END_TEST

static const char *output_path, *log_path;

static void print_or_exit(uint64_t id)
{
    if (id == 3)
        printf("worker;");
    if (id == 5 && !notes[0]++)
        exit(EXIT_FAILURE);
}

static void load_with_output_pending(void)
{
    static char buffer[BUFSIZ];
    FILE *log = fopen(log_path, "w");

    require(log && freopen(output_path, "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    printf("out;");
    fprintf(stderr, "err;");
    fprintf(log, "log;");
    trial_whole((recipe){.style = MAP, .length = 10, .loading = print_or_exit},
                (rf_options){.workers = WORKERS, .epochs = 1});
    fflush(stdout);
    fflush(stderr);
    fclose(log);
}

static void assert_file_holds(const char *path, const char *expected)
{
    char text[256] = "";
    const int fd = open(path, O_RDONLY);

    ck_assert_int_ge(read(fd, text, sizeof text - 1), 0);
    ck_assert_str_eq(text, expected);
    close(fd);
}

START_TEST(unflushed_output_appears_once_and_the_loader_adds_none)
{
    output_path = scratch_path("output");
    log_path = scratch_path("log");
    finish_child(start_child(load_with_output_pending));
    assert_file_holds(output_path, "worker;out;err;");
    assert_file_holds(log_path, "log;");
}
END_TEST

static void print_into_nothing(uint64_t id)
{
    static const char noise[4096] = "noise";

    (void)id;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        require(write(fd, noise, sizeof noise) < 0 && fcntl(fd, F_GETFD) < 0);
}

static void load_without_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);

    trial *t = trial_open((recipe){.style = SEEKABLE, .length = 40, .loading = print_into_nothing},
                          (rf_options){.workers = 2});
    require(rf_loader_fd(t->loader, NULL) > STDERR_FILENO);
    print_into_nothing(0);
    kill(trial_worker(t, 0), SIGKILL);
    trial_finish_epoch(t);
    trial_close(t);
}

START_TEST(closed_standard_descriptors_stay_closed)
{
    open_records(O_RDONLY);
    finish_child(start_child(load_without_standard_descriptors));
    fclose(data_stream);
}
END_TEST

enum { PATHS = 2000000, PATH_SIZE = 32 };

static rf_status get_path(void *paths, uint64_t index, rf_sample *sample)
{
    const char *path = ((char **)paths)[index];

    return rf_sample_write(sample, 0, path, strlen(path));
}

START_TEST(two_million_paths_cost_a_worker_under_ten_megabytes)
{
    char **paths = malloc(PATHS * sizeof *paths), *text = malloc((size_t)PATHS * PATH_SIZE);
    const rf_field field = {.name = "path", .dtype = RF_TEXT};
    const rf_map_spec spec = {sizeof spec, &field, 1, paths, PATHS, .get = get_path};
    const rf_options options = {sizeof options, .batch_size = 512, .workers = WORKERS, .shuffle = true, .epochs = 1};
    rf_worker_stats stats = {.size = sizeof stats};
    uint64_t bytes = 0, delivered = 0;

    require(paths && text);
    for (size_t i = 0; i < PATHS; i++) {
        paths[i] = text + i * PATH_SIZE;
        bytes += (uint64_t)snprintf(paths[i], PATH_SIZE, "/data/train/%zu.jpg", i);
    }

    rf_source *source = rf_source_from_map(&spec, NULL);
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    for (rf_batch *batch; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch))
        delivered += rf_batch_bytes(batch, 0);
    ck_assert_uint_eq(delivered, bytes);
    for (int i = 0; i < WORKERS; i++) {
        await(rf_loader_worker_stats(loader, i, &stats, NULL) == RF_OK && stats.pid);
        ck_assert_uint_lt(process_number((pid_t)stats.pid, "smaps_rollup", "Private_Dirty:") * KIB, 10000000);
    }
    rf_loader_close(loader);
    rf_source_close(source);
    free(paths);
    free(text);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("inherit");
    TCase *tests = add_trial_case(suite, "inherit");

    tcase_add_loop_test(tests, source_may_seek_and_read_a_file_that_the_caller_opened, 0, 2);
    tcase_add_loop_test(tests, workers_hold_the_callers_data_file_and_none_of_its_gpu_devices, 0, 2);
    tcase_add_test(tests, unflushed_output_appears_once_and_the_loader_adds_none);
    tcase_add_test(tests, closed_standard_descriptors_stay_closed);
    tcase_add_test(tests, two_million_paths_cost_a_worker_under_ten_megabytes);
    return suite;
}

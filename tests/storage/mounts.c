/*
 * Files and indexes on mounts that are unlike a local disk. This program stands in for the system calls by which they
 * differ, so that it needs no right to mount.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/pulse.h"
#include "io/index.h"
#include "io/names.h"
#include "loaders/fixtures.h"

enum { FUSE = 0x65735546, NFS = 0x6969, EXT4 = 0xEF53 };

static struct {
    long type;
    bool has_no_locks;
    uint64_t inode_offset; /* is added to every number */
    bool is_slow;          /* each look at a name that ends in .jsonl is a round trip */
    bool hurries;          /* a pause takes a tenth of its time */
} mount = {.type = EXT4};

/* Round trips for one kind of call. */
typedef struct {
    _Atomic int made, under_way, alone;
} trips;

static trips stats, opens;

static void travel(trips *t, const char *path)
{
    if (!mount.is_slow || !strstr(path, ".jsonl"))
        return;

    const bool was_alone = t->under_way++ == 0;
    const int before = ++t->made;
    usleep(400);
    t->alone += was_alone && t->made == before;
    t->under_way--;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int fstatat(int folder, const char *path, struct stat *status, int flags)
{
    travel(&stats, path);

    const int result = (int)syscall(SYS_newfstatat, folder, path, status, flags);
    if (result == 0)
        status->st_ino += mount.inode_offset;
    return result;
}

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int fd, struct stat *status)
{
    return fstatat(fd, "", status, AT_EMPTY_PATH);
}

int open(const char *path, int flags, ...)
{
    travel(&opens, path);
    if ((flags & O_TMPFILE) == O_TMPFILE && mount.type == NFS) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

int statfs(const char *path, struct statfs *found)
{
    const int result = (int)syscall(SYS_statfs, path, found);

    found->f_type = mount.type;
    return result;
}

int fstatfs(int fd, struct statfs *found)
{
    const int result = (int)syscall(SYS_fstatfs, fd, found);

    found->f_type = mount.type;
    return result;
}

int flock(int fd, int operation)
{
    errno = ENOLCK;
    return mount.has_no_locks ? -1 : (int)syscall(SYS_flock, fd, operation);
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    const uint64_t length = (uint64_t)time->tv_sec * SECOND + (uint64_t)time->tv_nsec;
    const struct timespec shorter = clock_timespec(mount.hurries ? length / 10 : length);

    return (int)syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &shorter, left);
}

static _Atomic int listings;

DIR *opendir(const char *path)
{
    listings++;
    return fdopendir(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void set_time(const char *path, time_t seconds)
{
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0), 0);
}

static void await_next_tick(void)
{
    for (const uint64_t tick = clock_coarse(); clock_coarse() == tick;)
        continue;
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};

    glob(scratch_path(pattern), 0, NULL, &found);

    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* ---- Inode numbers --------------------------------------------------------------------------------------------- */

static const char *read_in_order(rf_source *source)
{
    return read_source(source, (rf_options){.size = sizeof(rf_options)});
}

/* The file itself, as a stream or a map, or its manifest. It has been read once. */
static rf_source *open_lines(int way)
{
    const char *path = write_text("a.jsonl", counting_lines(100, 50));

    set_time(path, 1000);
    if (way == 2)
        path = keep(rf_snapshot(&path, 1, NULL, scratch_path("m.json"), NULL, NULL));

    rf_source *source = open_or_fail(path, way == 1 ? "{\"mode\":\"map\"}" : NULL);
    assert_same_text(read_in_order(source), counting_lines(100, 50));
    await_next_tick();
    return source;
}

START_TEST(a_file_that_a_mount_renumbers_is_still_read)
{
    mount.type = FUSE;

    rf_source *source = open_lines(_i);
    mount.inode_offset = 77;
    assert_same_text(read_in_order(source), counting_lines(100, 50));

    mount.type = EXT4; /* where another number is another file */
    assert_contains(read_in_order(source), "a.jsonl: the file has changed");
    rf_source_close(source);
}
END_TEST

START_TEST(a_replacement_of_the_same_size_and_time_is_caught_on_such_a_mount)
{
    mount.type = FUSE;

    rf_source *source = open_lines(_i);
    const char *other = write_text("other", counting_lines(500, 50));
    set_time(other, 1000);
    ck_assert_int_eq(rename(other, scratch_path("a.jsonl")), 0);

    const char *text = read_in_order(source);
    assert_contains(text, "a.jsonl: the file has changed");
    ck_assert_ptr_null(strstr(text, "\"id\""));
    rf_source_close(source);
}
END_TEST

START_TEST(a_new_mode_or_link_is_no_change)
{
    rf_source *source = open_lines(_i);

    ck_assert_int_eq(chmod(scratch_path("a.jsonl"), 0400), 0);
    ck_assert_int_eq(link(scratch_path("a.jsonl"), scratch_path("backup")), 0);
    assert_same_text(read_in_order(source), counting_lines(100, 50));
    rf_source_close(source);
}
END_TEST

START_TEST(a_write_to_a_mapped_file_is_caught_after_it_is_renumbered)
{
    file f;

    mount.type = FUSE;
    ck_assert_int_eq(rfi_file_find(&f, write_text("a", "abc"), NULL), RF_OK);
    mount.inode_offset = 77;
    ck_assert_int_eq(rfi_file_check_mapping(&f, NULL), RF_OK);
    set_time(f.path, 1000);
    ck_assert_int_eq(rfi_file_check_mapping(&f, NULL), RF_ERR_FILE);
    rfi_file_free(&f);
}
END_TEST

/* ---- Indexes --------------------------------------------------------------------------------------------------- */

enum { ENTRY_BYTES = 1000, ENTRIES = 300, RANKS = 4 }; /* three indexes fit in 1 MiB, even less a tenth */

static struct {
    _Atomic int builds, pulses[RANKS];
    _Atomic bool may_finish;
} * shared;

static store_settings settings = {.index_bytes = MIB};
static int rank;
static bool holds_up;

static rf_status build(void *context, const content *c, index_writer *w, rf_error *error)
{
    const unsigned char entry[ENTRY_BYTES] = {42};

    (void)context;
    (void)c;
    shared->builds++;
    while (holds_up && !shared->may_finish)
        usleep(1000);
    for (int i = 0; i < ENTRIES; i++)
        RETURN_ON_ERROR(rfi_index_append(w, entry, error));
    return RF_OK;
}

/* A local disk, NFS with locks, or NFS with none. */
static void set_up_cache(int kind)
{
    mount.type = kind ? NFS : EXT4;
    mount.has_no_locks = kind == 2;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    settings.index_dir = scratch_path("cache");
    ck_assert_int_eq(truncate(write_text("a", ""), MIB), 0);
}

static rf_status open_index(offset_index *index, const char *kind, rf_error *error)
{
    const index_recipe recipe = {
        .kind = kind, .fingerprint = "", .entry_size = ENTRY_BYTES, .build = build, .settings = &settings};
    file f;

    RETURN_ON_ERROR(rfi_file_find(&f, scratch_path("a"), error));

    const rf_status status = rfi_index_open(index, &(content){.file = &f}, 1, &recipe, error);
    rfi_file_free(&f);
    return status;
}

static bool is_whole(const offset_index *index)
{
    return index->mapped.data && index->count == ENTRIES &&
           index->mapped.data[(size_t)(ENTRIES - 1) * ENTRY_BYTES] == 42;
}

/* Whether it had to be built. */
static bool use(const char *kind)
{
    const int before = shared->builds;
    offset_index index;

    await_next_tick();
    ck_assert(open_index(&index, kind, NULL) == RF_OK && is_whole(&index));
    rfi_index_close(&index);
    return shared->builds > before;
}

static bool is_cached(const char *kind)
{
    return count_files(text_of("cache/index/%s-????????????????", kind)) == 1;
}

/* NFS keeps a file for its readers only while it has a name. */
static bool maps_a_removed_file(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[1000];
    bool found = false;

    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "/cache/index/") && strstr(line, "(deleted)");
    fclose(maps);
    return found;
}

static rf_status count_pulse(rf_error *error)
{
    (void)error;
    shared->pulses[rank]++;
    return RF_OK;
}

static pid_t start_rank(int number)
{
    const pid_t child = fork();
    offset_index index;

    if (child)
        return child;
    rank = number;
    holds_up = number == 0;
    rfi_pulse_set(count_pulse);
    _exit(open_index(&index, "a", NULL) == RF_OK && is_whole(&index) && !maps_a_removed_file() ? 0 : 1);
}

static pid_t start_builder(void)
{
    const pid_t builder = start_rank(0);

    while (shared->builds == 0)
        usleep(1000);
    return builder;
}

static bool succeeds(pid_t child)
{
    int status;

    return waitpid(child, &status, 0) == child && status == 0;
}

START_TEST(an_index_still_serves_a_renumbered_file_but_not_one_rewritten_with_its_old_time)
{
    set_up_cache(0);
    set_time(scratch_path("a"), 1000);
    ck_assert(use("a"));
    mount.inode_offset = 77;
    ck_assert(!use("a"));
    ck_assert_int_eq(truncate(write_text("a", "other"), MIB), 0);
    set_time(scratch_path("a"), 1000);
    ck_assert(use("a"));
}
END_TEST

START_TEST(one_rank_makes_the_index_while_the_others_wait)
{
    pid_t ranks[RANKS];

    set_up_cache(_i);
    ranks[0] = start_builder();
    for (int i = 1; i < RANKS; i++) {
        ranks[i] = start_rank(i);
        while (shared->pulses[i] == 0)
            usleep(1000);
    }
    shared->may_finish = true;
    for (int i = 0; i < RANKS; i++)
        ck_assert(succeeds(ranks[i]));
    ck_assert_int_eq(shared->builds, 1);
    ck_assert(is_cached("a"));
    ck_assert_uint_eq(count_files("cache/index/*.claim*") + count_files("cache/index/.ringfeed-*"), 0);
}
END_TEST

START_TEST(a_stopped_builder_is_passed_over_and_then_takes_no_file_from_the_other)
{
    offset_index index;

    set_up_cache(2);

    const pid_t builder = start_builder();
    kill(builder, SIGSTOP);
    mount.hurries = true;
    ck_assert_int_eq(open_index(&index, "a", NULL), RF_OK);
    shared->may_finish = true;
    kill(builder, SIGCONT);
    ck_assert(succeeds(builder));
    ck_assert(shared->builds == 2 && is_whole(&index) && !maps_a_removed_file());
    rfi_index_close(&index);
}
END_TEST

START_TEST(a_killed_builder_is_not_waited_for_and_its_leftovers_go)
{
    glob_t left = {0};

    set_up_cache(1);

    const pid_t builder = start_builder();
    kill(builder, SIGKILL);
    ck_assert(!succeeds(builder));
    ck_assert_int_eq(glob(scratch_path("cache/index/.ringfeed-*"), 0, NULL, &left), 0);
    set_time(left.gl_pathv[0], 1000);
    globfree(&left);

    rank = 1;
    rfi_pulse_set(count_pulse);
    ck_assert(use("a"));
    ck_assert_int_eq(shared->pulses[1], 0);
    ck_assert_uint_eq(count_files("cache/index/*") + count_files("cache/index/.ringfeed-*"), 1);
}
END_TEST

static rf_status interrupt(rf_error *error)
{
    return rf_error_set(error, RF_ERR_STATE, "interrupted");
}

START_TEST(the_wait_for_a_builder_can_be_interrupted)
{
    offset_index index;
    rf_error error;

    set_up_cache(0);

    const pid_t builder = start_builder();
    rfi_pulse_set(interrupt);
    ck_assert_int_lt(open_index(&index, "a", &error), 0);
    assert_contains(error.message, "interrupted");
    shared->may_finish = true;
    ck_assert(succeeds(builder));
}
END_TEST

START_TEST(the_least_recently_used_index_goes_unless_it_is_mapped)
{
    offset_index held;

    set_up_cache(_i);
    ck_assert_int_eq(open_index(&held, "held", NULL), RF_OK);
    ck_assert(use("a") && use("b") && !use("a") && use("c"));
    ck_assert(is_cached("held") && is_cached("a") && !is_cached("b") && is_cached("c"));
    rfi_index_close(&held);
    ck_assert(use("d") && !is_cached("held"));
    ck_assert_uint_eq(count_files("cache/index/*"), 3);
}
END_TEST

START_TEST(a_run_on_another_machine_keeps_its_index_and_a_dead_one_here_does_not)
{
    glob_t found = {0};

    set_up_cache(2);
    shared->may_finish = true;
    ck_assert(succeeds(start_rank(0)) && use("b"));
    ck_assert_uint_eq(count_files("cache/index/a-*.lease-*"), 1);
    ck_assert_int_eq(glob(scratch_path("cache/index/b-*"), 0, NULL, &found), 0);

    const char *lease = write_text(text_of("cache/index/%s.lease-1-1-1", basename(found.gl_pathv[0])), "");
    globfree(&found);
    ck_assert(use("c") && use("d") && use("e"));
    ck_assert(!is_cached("a") && is_cached("b") && !is_cached("c"));
    set_time(lease, 1000);
    ck_assert(use("f") && !is_cached("b"));
    ck_assert_uint_eq(count_files("cache/index/*"), 3);
}
END_TEST

START_TEST(the_leases_of_dead_runs_go_even_if_no_index_is_added)
{
    set_up_cache(1);
    shared->may_finish = true;
    ck_assert(succeeds(start_rank(0)));
    ck_assert_uint_eq(count_files("cache/index/*.lease-*"), 1);
    ck_assert_int_eq(unlink(scratch_path("cache/index/.usage")), 0); /* as if the last recount were long ago */
    ck_assert(!use("a"));
    ck_assert_uint_eq(count_files("cache/index/*.lease-*"), 0);
}
END_TEST

START_TEST(the_indexes_of_an_old_release_count_and_other_files_are_left_alone)
{
    set_up_cache(0);
    mkdir(scratch_path("cache"), 0700);
    mkdir(scratch_path("cache/index"), 0700);
    for (int i = 0; i < 300; i++)
        set_time(write_text(text_of("cache/index/csv-parts-%016x", i), "old"), 1000 + i);
    set_time(write_text("cache/index/notes.txt", "mine"), 1);
    ck_assert(use("a"));

    /* Nine tenths of 1 MiB are 230 blocks of 4 KiB, and the new index takes 74. */
    ck_assert_uint_eq(count_files("cache/index/csv-parts-*"), 230 - 74);
    ck_assert_uint_eq(count_files(text_of("cache/index/csv-parts-%016x", 299)), 1);
    ck_assert_uint_eq(count_files("cache/index/notes.txt"), 1);
}
END_TEST

START_TEST(the_folder_is_not_listed_for_each_new_index)
{
    set_up_cache(0);
    ck_assert(use("a") && use("b") && use("c") && !use("a"));
    ck_assert_int_eq(listings, 1);
}
END_TEST

START_TEST(the_options_place_and_bound_the_indexes_of_a_source)
{
    const char *path = write_text("a.txt", repeated(BLOB("a\n"), 600000).data);
    const char *options = text_of("{\"mode\":\"map\",\"index_dir\":\"%s\",\"index_bytes\":1048576", scratch_path("c"));

    rf_source_close(open_or_fail(path, text_of("%s}", options)));
    ck_assert_uint_eq(count_files("c/index/text-*"), 1);
    rf_source_close(open_or_fail(path, text_of("%s,\"max_record_bytes\":5000}", options)));
    ck_assert_uint_eq(count_files("c/index/text-*"), 1);
}
END_TEST

/* ---- Round trips ----------------------------------------------------------------------------------------------- */

enum { FILES = 400 };

static rf_source *open_many_files(int way)
{
    const char *const patterns[] = {"d", "d/*/*.jsonl", "d/a/{000..399}.jsonl"};
    const char *paths[FILES];

    mkdir(scratch_path("d"), 0700);
    mkdir(scratch_path("d/a"), 0700);
    for (int i = 0; i < FILES; i++)
        paths[i] = write_text(text_of("d/a/%03d.jsonl", i), counting_lines(i, 1));
    if (way < 3)
        paths[0] = scratch_path(patterns[way]);
    mount.is_slow = true;
    return rf_source_open_many(paths, way < 3 ? 1 : FILES, "{\"mode\":\"map\"}", NULL, NULL);
}

START_TEST(opening_many_files_overlaps_the_round_trips_and_leaves_no_thread_or_descriptor)
{
    glob_t before = {0}, after = {0};

    glob("/proc/self/{fd,task}/*", GLOB_BRACE, NULL, &before);

    rf_source *source = open_many_files(_i);
    mount.is_slow = false;
    ck_assert_ptr_nonnull(source);
    ck_assert(stats.made >= FILES && opens.made >= FILES);
    ck_assert_int_lt(stats.alone, stats.made / 4);
    ck_assert_int_lt(opens.alone, opens.made / 4);

    /* A thread that has been joined may show for a moment longer. */
    do {
        globfree(&after);
        glob("/proc/self/{fd,task}/*", GLOB_BRACE, NULL, &after);
    } while (after.gl_pathc != before.gl_pathc);
    globfree(&before);
    globfree(&after);
    assert_same_text(read_in_order(source), counting_lines(0, FILES));
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("mounts");
    TCase *tests = add_case(suite, "mounts");

    tcase_add_loop_test(tests, a_file_that_a_mount_renumbers_is_still_read, 0, 3);
    tcase_add_loop_test(tests, a_replacement_of_the_same_size_and_time_is_caught_on_such_a_mount, 0, 3);
    tcase_add_loop_test(tests, a_new_mode_or_link_is_no_change, 0, 3);
    tcase_add_test(tests, a_write_to_a_mapped_file_is_caught_after_it_is_renumbered);
    tcase_add_test(tests, an_index_still_serves_a_renumbered_file_but_not_one_rewritten_with_its_old_time);
    tcase_add_loop_test(tests, one_rank_makes_the_index_while_the_others_wait, 0, 3);
    tcase_add_test(tests, a_stopped_builder_is_passed_over_and_then_takes_no_file_from_the_other);
    tcase_add_test(tests, a_killed_builder_is_not_waited_for_and_its_leftovers_go);
    tcase_add_test(tests, the_wait_for_a_builder_can_be_interrupted);
    tcase_add_loop_test(tests, the_least_recently_used_index_goes_unless_it_is_mapped, 0, 3);
    tcase_add_test(tests, a_run_on_another_machine_keeps_its_index_and_a_dead_one_here_does_not);
    tcase_add_test(tests, the_leases_of_dead_runs_go_even_if_no_index_is_added);
    tcase_add_test(tests, the_indexes_of_an_old_release_count_and_other_files_are_left_alone);
    tcase_add_test(tests, the_folder_is_not_listed_for_each_new_index);
    tcase_add_test(tests, the_options_place_and_bound_the_indexes_of_a_source);
    tcase_add_loop_test(tests, opening_many_files_overlaps_the_round_trips_and_leaves_no_thread_or_descriptor, 0, 4);
    return suite;
}

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "replay/cases.h"

static rf_replay *saved_and_loaded(rf_replay *r)
{
    rf_error error;

    require_msg(rf_replay_save(r, scratch_path("saved"), &error) == RF_OK, "%s", error.message);
    rf_replay *loaded = rf_replay_load(scratch_path("saved"), &error);
    require_msg(loaded, "%s", error.message);
    return loaded;
}

static size_t count_files(void)
{
    glob_t found;

    require(glob(scratch_path("*"), GLOB_PERIOD, NULL, &found) == 0);
    const size_t count = found.gl_pathc - 2; /* . and .. */
    globfree(&found);
    return count;
}

START_TEST(a_loaded_buffer_goes_on_exactly_as_the_saved_one)
{
    const uint64_t pushed = (uint64_t[]){0, 30, 3000, 10000}[_i / 2];
    const rf_replay_draw draw = {.steps = _i % 2 ? 3 : 0, .beta = 0.5};
    rf_replay *r = make((rf_replay_spec){.capacity = 3000, .seed = 9, .alpha = _i % 2 * 0.5, .episode_ends = row_ends});

    push(r, 0, pushed, _i % 2);
    if (pushed)
        sample(r, 1, draw);
    if (pushed && _i % 2) {
        update(r, pushed - 1, 100);
        update(r, pushed - 1, 0.25);
    }

    rf_replay *loaded = saved_and_loaded(r);
    ck_assert_uint_eq(rf_replay_pushed(loaded), pushed);
    for (uint64_t round = 0; round < 8; round++) {
        push(r, pushed + 500 * round, 500, false);
        push(loaded, pushed + 500 * round, 500, false);

        const batch expected = *sample(r, 80, draw);
        ck_assert_mem_eq(&expected, sample(loaded, 80, draw), sizeof expected);
    }
    assert_nothing_lost(loaded);
    rf_replay_close(loaded);
    rf_replay_close(r);
}
END_TEST

static rf_replay *inherited;

static void push_for_ever(void)
{
    for (uint64_t key = 0;; key += 100)
        push(inherited, key, 100, true);
}

START_TEST(a_save_among_pushes_has_whole_rows_in_order)
{
    const uint64_t capacity = _i ? 20000 : 2;

    inherited = make((rf_replay_spec){.capacity = capacity, .alpha = 1, .episode_ends = row_ends});
    const pid_t pusher = start_child(push_for_ever);
    await(rf_replay_length(inherited) == capacity);
    for (int round = 0; round < 10; round++) {
        rf_replay *loaded = saved_and_loaded(inherited);
        const batch *b = sample(loaded, MOST_ROWS, (rf_replay_draw){.beta = 1});

        for (size_t i = 1; i < MOST_ROWS; i++) {
            const double ratio = b->weights[i] * key_priority(b->keys[i]) / (b->weights[0] * key_priority(b->keys[0]));
            require((b->ids[i] < b->ids[i - 1]) == (b->keys[i] < b->keys[i - 1]) && ratio > 0.999 && ratio < 1.001);
        }
        if (_i)
            sample(loaded, 60, (rf_replay_draw){.steps = 4});
        assert_nothing_lost(loaded);
        assert_trees_true(loaded);
        rf_replay_close(loaded);
    }
    require(kill(pusher, SIGKILL) == 0 && waitpid(pusher, NULL, 0) == pusher);
    rf_replay_close(inherited);
}
END_TEST

/* The file of one row, put together as the manual describes it. */
typedef struct __attribute__((packed)) {
    char magic[8];
    uint32_t version, description_size;
    uint64_t rows, calls;
    float greatest;
    uint32_t zero;
    uint64_t head_checksum, capacity, seed;
    double alpha;
    uint32_t max_pushers;
    uint16_t field_count, has_episodes, dtype, ndim;
    uint32_t ends;
    int64_t shape[8];
    char name[2];
    uint64_t id, previous;
    float mass;
    uint32_t zero_too;
    int16_t value;
    uint64_t checksum;
} small_file;

/* clang-format off */
static const small_file documented = {"RFREPLAY", 1, 106, 1, 0, 2, 0, 0, 5, 7, 0.5, 256, 1, 1, 3, 0, 1, {0}, "x",
                                      0, UINT64_MAX, 2, 0, -300, 0};
/* clang-format on */

static small_file sealed(small_file f)
{
    f.head_checksum = XXH3_64bits_withSeed((char *)&f + 48, 106, XXH3_64bits(&f, 40));
    f.checksum = XXH3_64bits((char *)&f + 48 + 106, 26);
    return f;
}

static rf_replay *load_bytes(const void *data, size_t size, rf_error *error)
{
    return rf_replay_load(scratch_file("file", data, size), error);
}

START_TEST(the_file_is_as_documented)
{
    const rf_field field = {.name = "x", .dtype = RF_INT16};
    const rf_replay_spec spec = {.size = sizeof spec,
                                 .fields = &field,
                                 .field_count = 1,
                                 .capacity = 5,
                                 .seed = 7,
                                 .alpha = 0.5,
                                 .episode_ends = (const char *[]){"x", NULL}};
    const small_file expected = sealed(documented);
    rf_replay *r = rf_replay_create(&spec, NULL);
    char found[2 * sizeof expected];

    require(rf_replay_push(r, (const void *[]){&(int16_t){-300}}, 1, (double[]){4}, NULL) == RF_OK);
    rf_replay_close(saved_and_loaded(r));

    FILE *in = fopen(scratch_path("saved"), "rb");
    ck_assert_uint_eq(fread(found, 1, sizeof found, in), sizeof expected);
    ck_assert_mem_eq(found, &expected, sizeof expected);
    fclose(in);
    rf_replay_close(r);
}
END_TEST

START_TEST(any_cut_or_changed_byte_is_refused)
{
    const small_file good = sealed(documented);
    unsigned char copy[sizeof good + 1] = {0};

    for (size_t at = 0; at < sizeof good; at++) {
        const bool in_version = at >= 8 && at < 12;

        assert_refused(load_bytes(&good, at, &error), RF_ERR_FORMAT, at < 8 ? "no saved replay buffer" : "cut short");
        memcpy(copy, &good, sizeof good);
        copy[at] ^= 0x10;
        assert_refused(load_bytes(copy, sizeof good, &error), in_version ? RF_ERR_UNSUPPORTED : RF_ERR_FORMAT,
                       "file: ");
    }
    memcpy(copy, &good, sizeof good);
    assert_refused(load_bytes(copy, sizeof copy, &error), RF_ERR_FORMAT, "appended");
    assert_refused(rf_replay_load(scratch_path("none"), &error), RF_ERR_FILE, "none: cannot open: No such file");
    assert_refused(rf_replay_load(scratch_path("."), &error), RF_ERR_FILE, "not an ordinary file");
}
END_TEST

START_TEST(impossible_values_are_refused_despite_their_checksums)
{
    small_file files[] = {documented, documented, documented, documented, documented, documented, documented};

    files[0].capacity = 0;
    files[1].rows = 6;
    files[2].mass = -1;
    files[3].id = UINT64_MAX;
    files[4].previous = 0;
    files[5].name[1] = 'x';
    files[6].dtype = 99;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        files[i] = sealed(files[i]);
        assert_refused(load_bytes(&files[i], sizeof *files, &error), RF_ERR_FORMAT, "damaged");
    }
}
END_TEST

START_TEST(a_save_that_fails_leaves_the_old_file_and_nothing_else)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 20000});

    push(r, 0, 3, false);
    rf_replay_close(saved_and_loaded(r));
    push(r, 3, 20000, false);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}) == 0);
    assert_refused(rf_replay_save(r, scratch_path("saved"), &error), RF_ERR_FILE, "ulimit -f");
    assert_refused(rf_replay_save(r, scratch_path("no/file"), &error), RF_ERR_FILE, "file: cannot write: No such file");
    assert_refused(rf_replay_save(r, scratch_path("."), &error), RF_ERR_FILE, "is a folder");
    assert_refused(rf_replay_save(r, "", &error), RF_ERR_ARGUMENT, "is empty");
    rf_replay_close(r);

    r = rf_replay_load(scratch_path("saved"), NULL);
    assert_frequencies(r, (rf_replay_draw){0}, 0, NULL, 3);
    ck_assert_uint_eq(count_files(), 1);
    rf_replay_close(r);
}
END_TEST

START_TEST(a_save_follows_a_link_and_keeps_the_mode)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 2});
    struct stat found;

    require(chmod(scratch_file("target", "", 0), 0640) == 0 && symlink("target", scratch_path("saved")) == 0);
    rf_replay_close(saved_and_loaded(r));
    require(lstat(scratch_path("target"), &found) == 0);
    ck_assert(found.st_size > 0 && found.st_mode == (S_IFREG | 0640));
    ck_assert_uint_eq(count_files(), 2);
    rf_replay_close(r);
}
END_TEST

void add_saving_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_loaded_buffer_goes_on_exactly_as_the_saved_one, 0, 8);
    tcase_add_loop_test(tests, a_save_among_pushes_has_whole_rows_in_order, 0, 2);
    tcase_add_test(tests, the_file_is_as_documented);
    tcase_add_test(tests, any_cut_or_changed_byte_is_refused);
    tcase_add_test(tests, impossible_values_are_refused_despite_their_checksums);
    tcase_add_test(tests, a_save_that_fails_leaves_the_old_file_and_nothing_else);
    tcase_add_test(tests, a_save_follows_a_link_and_keeps_the_mode);
}

/* Attaching, waiting, what is left behind, and a buffer as a source. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replay/cases.h"

static char *handle;

static int segment_of(const char *text)
{
    return (int)strtol(strchr(text, ':') + 1, NULL, 10);
}

static void make_and_hang(void)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 9, .seed = 3, .alpha = 0.5, .episode_ends = row_ends});

    push(r, 0, 5, false);
    snprintf(handle + 1, 63, "%s\n", rf_replay_handle(r));
    atomic_store((atomic_char *)handle, 1);
    hang();
}

START_TEST(a_buffer_outlives_its_maker_and_goes_with_its_last_user)
{
    struct shmid_ds about;

    handle = shared_memory(64);
    const pid_t maker = start_child(make_and_hang);
    await(atomic_load((atomic_char *)handle));
    rf_replay *r = rf_replay_attach(++handle, NULL);
    require(r && kill(maker, SIGKILL) == 0 && waitpid(maker, NULL, 0) == maker);

    const rf_replay_spec *spec = rf_replay_describe(r);
    ck_assert(spec->capacity == 9 && spec->seed == 3 && spec->alpha == 0.5 && spec->max_pushers == 256);
    ck_assert(spec->field_count == 3 && spec->fields[1].dtype == RF_UINT64 && spec->fields[1].shape[0] == WORDS);
    ck_assert(strcmp(spec->episode_ends[0], "end") == 0 && !spec->episode_ends[1]);
    assert_frequencies(r, (rf_replay_draw){0}, 0, NULL, 5);
    ck_assert_int_eq(shmctl(segment_of(handle), IPC_STAT, &about), 0);
    ck_assert_uint_eq(about.shm_perm.mode, SHM_DEST | 0600);
    rf_replay_close(r);
    ck_assert_int_eq(shmctl(segment_of(handle), IPC_STAT, &about), -1);
    assert_refused(rf_replay_attach(handle, &error), RF_ERR_STATE, "every process has closed it");
}
END_TEST

START_TEST(a_wrong_handle_is_refused)
{
    const char *const malformed[] = {NULL, "", "ringfeed-replay:", "ringfeed-replay:-1:0123456789abcdef"};
    rf_replay *r = make((rf_replay_spec){.capacity = 1});
    char text[64];

    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_refused(rf_replay_attach(malformed[i], &error), RF_ERR_ARGUMENT, "is not the handle");

    const int last = snprintf(text, sizeof text, "%s", rf_replay_handle(r)) - 1;
    text[last] = text[last] == '0' ? '1' : '0';
    assert_refused(rf_replay_attach(text, &error), RF_ERR_STATE, "there is no replay buffer");
    text[last] = '\0';
    assert_refused(rf_replay_attach(text, &error), RF_ERR_ARGUMENT, "is not the handle");
    r->head->magic++;
    assert_refused(rf_replay_attach(rf_replay_handle(r), &error), RF_ERR_UNSUPPORTED, "another release");
    rf_replay_close(r);
}
END_TEST

static rf_replay *inherited;

/* Root becomes another user. Anyone else can only take away their own permission, which the kernel treats alike. */
static void attach_as_a_stranger(void)
{
    const int id = segment_of(rf_replay_handle(inherited));
    struct shmid_ds about;

    require(shmctl(id, IPC_STAT, &about) == 0);
    about.shm_perm.mode = 0;
    if (geteuid() == 0)
        become_ordinary_user();
    else
        require(shmctl(id, IPC_SET, &about) == 0);
    assert_refused(rf_replay_attach(rf_replay_handle(inherited), &error), RF_ERR_RESOURCE, "another user");
}

START_TEST(another_user_cannot_attach)
{
    inherited = make((rf_replay_spec){.capacity = 1});
    finish_child(start_child(attach_as_a_stranger));
    rf_replay_close(inherited);
}
END_TEST

static void push_slowly(void)
{
    for (uint64_t key = 0; key < 20; key++) {
        nap(MILLISECOND);
        push(inherited, key, 1, inherited->ratings);
    }
}

START_TEST(waiting_ends_in_the_rows_or_a_timeout)
{
    inherited = make((rf_replay_spec){.capacity = 30});
    ck_assert_int_eq(rf_replay_wait(inherited, 0, 0, NULL), RF_OK);

    const pid_t pusher = start_child(push_slowly);
    ck_assert_int_eq(rf_replay_wait(inherited, 20, INFINITY, NULL), RF_OK);
    ck_assert_uint_eq(rf_replay_length(inherited), 20);

    const uint64_t start = clock_now();
    assert_refused(rf_replay_wait(inherited, 21, 0.02, &error), RF_ERR_TIMEOUT, "holds 20 of the 21 rows");
    ck_assert_uint_ge(clock_now() - start, 20 * MILLISECOND);
    finish_child(pusher);
    rf_replay_close(inherited);
}
END_TEST

static rf_status leave_alone(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context, (void)in, (void)out;
    return RF_OK;
}

/* Checks an epoch of 100 runs of 3 steps, and returns their last keys. */
static const uint64_t *read_epoch(rf_loader *loader)
{
    uint64_t *last_keys = test_memory(100 * sizeof *last_keys);
    size_t runs = 0;
    rf_batch *loaded;
    batch b;

    for (; rf_loader_next(loader, &loaded, NULL) == RF_OK; rf_batch_release(loaded)) {
        void *const columns[] = {b.keys, b.words, b.ends, b.ids, b.weights};

        for (size_t f = 0; f < COUNT_OF(columns); f++)
            memcpy(columns[f], rf_batch_data(loaded, f), rf_batch_bytes(loaded, f));
        assert_whole(&b, 3 * rf_batch_size(loaded), 3);
        for (size_t i = 0; i < rf_batch_size(loaded); i++) {
            require(runs < 100 && b.ids[3 * i] == b.keys[3 * i]);
            last_keys[runs++] = b.keys[3 * i + 2];
            require(fabs(b.weights[i] * key_priority(b.keys[3 * i + 2]) - 1) < 1e-6);
        }
    }
    ck_assert_uint_eq(runs, 100);
    return last_keys;
}

START_TEST(a_loader_waits_for_the_fill_and_prefetches_seeded_draws)
{
    const rf_replay_draw draw = {.size = sizeof draw, .steps = 3, .beta = 1};
    const rf_transform_spec transform = {.size = sizeof transform, .transform = leave_alone};

    inherited = make((rf_replay_spec){.capacity = 30, .alpha = 1, .episode_ends = row_ends});
    rf_source *source = rf_source_from_replay(inherited, &draw, 100, 20, INFINITY, NULL);
    rf_source *transformed = rf_source_transform(source, &transform, NULL);
    rf_options options = {.size = sizeof options, .batch_size = 16, .workers = 2};
    rf_loader *early = rf_loader_open(transformed, &options, NULL);

    push_slowly();
    rf_replay_close(inherited);
    options.workers = 0;

    rf_loader *late = rf_loader_open(source, &options, NULL);
    const uint64_t *first = read_epoch(early);
    ck_assert_mem_eq(first, read_epoch(late), 100 * sizeof *first);
    ck_assert_mem_ne(first, first + 16, 16 * sizeof *first);
    ck_assert_mem_ne(first, read_epoch(early), 100 * sizeof *first);
    ck_assert_str_eq(rf_source_describe(source)->fields[3].name, "_id");
    ck_assert_str_eq(rf_source_describe(source)->fields[4].name, "_weight");
    rf_loader_close(early);
    rf_loader_close(late);
    rf_source_close(transformed);
    rf_source_close(source);
}
END_TEST

START_TEST(a_source_that_stays_empty_is_an_error_and_the_loader_goes_on)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 30});
    rf_source *source = rf_source_from_replay(r, NULL, 0, 0, 0.001, NULL);
    rf_loader *loader = rf_loader_open(source, &(rf_options){.size = sizeof(rf_options), .shuffle = true}, NULL);
    rf_batch *loaded;

    assert_refused(rf_source_from_replay(r, NULL, 0, 31, 1, &error), RF_ERR_ARGUMENT, "never hold 31");
    assert_refused(rf_loader_next(loader, &loaded, &error), RF_ERR_SOURCE, "holds 0 of the 1 rows");
    push(r, 7, 1, false);
    ck_assert_int_eq(rf_loader_next(loader, &loaded, NULL), RF_OK);
    ck_assert_uint_eq(*(uint64_t *)rf_batch_data(loaded, 0), 7);
    ck_assert_uint_eq(rf_source_describe(source)->field_count, 3);
    rf_batch_release(loaded);
    rf_loader_close(loader);
    rf_source_close(source);
    rf_replay_close(r);
}
END_TEST

void add_sharing_tests(TCase *tests)
{
    tcase_add_test(tests, a_buffer_outlives_its_maker_and_goes_with_its_last_user);
    tcase_add_test(tests, a_wrong_handle_is_refused);
    tcase_add_test(tests, another_user_cannot_attach);
    tcase_add_test(tests, waiting_ends_in_the_rows_or_a_timeout);
    tcase_add_test(tests, a_loader_waits_for_the_fill_and_prefetches_seeded_draws);
    tcase_add_test(tests, a_source_that_stays_empty_is_an_error_and_the_loader_goes_on);
}

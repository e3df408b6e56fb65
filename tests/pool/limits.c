/* Under any limit, a loader gives the right batches or an error that names the limit, and nothing dies of a signal. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "pool/trial.h"

enum { LENGTH = 41, KEPT = 5000 };

/* A run under one limit, in a process of its own. The limit is lifted before any check, since those write a file. */
static struct run {
    int resource;
    uint64_t limit; /* for address space, over what the process has already */
    style style;
    size_t (*bytes)(uint64_t id);
    int workers;
    bool opened;
    rf_error error;
} * run;

static void set_limit(int resource, uint64_t value)
{
    struct rlimit limit;

    require(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = min_u64(value, limit.rlim_max);
    require(setrlimit(resource, &limit) == 0);
}

/* The reference is opened first, and taken through the epoch after the limit has been lifted. */
static void load_under_limit(void)
{
    const recipe r = {.style = run->style, .length = LENGTH, .bytes = run->bytes};
    rf_options options = {.size = sizeof options, .batch_size = 4, .epochs = 1, .prefetch = 4};
    trial *t = trial_open(r, options);
    rf_source *source = recipe_source(&r);
    const unsigned descriptors = count_descriptors();
    const uint64_t base = run->resource == RLIMIT_AS ? process_number(getpid(), "status", "VmSize:") * KIB : 0;
    rf_batch *batches[LENGTH];
    size_t count = 0;

    options = trial_options(r, options);
    options.workers = run->workers;
    set_limit(run->resource, base + run->limit);

    rf_loader *loader = rf_loader_open(source, &options, &run->error);
    rf_status status = loader && rf_loader_fd(loader, &run->error) >= 0 ? RF_OK : run->error.status;
    while (status == RF_OK && (status = rf_loader_next(loader, &batches[count], &run->error)) == RF_OK)
        count++;

    /* Going on after the error, as a caller may, must be safe too. */
    for (uint64_t again = 0; loader && status != RF_END && again < 3 * LENGTH; again++) {
        rf_batch *batch;
        if (rf_loader_next(loader, &batch, NULL) < 0 && again % 16 == 0)
            rf_loader_set_epoch(loader, 0, NULL);
        rf_batch_release(batch);
    }

    rf_stats stats = {.size = sizeof stats};
    if (loader)
        rf_loader_stats(loader, &stats, NULL);
    rf_loader_close(loader);
    set_limit(run->resource, RF_UNLIMITED);
    for (size_t i = 0; i < count; i++) {
        trial_check(t, batches[i]);
        rf_batch_release(batches[i]);
    }
    if (status == RF_END)
        trial_check(t, NULL);
    require(stats.restarts == 0 && count_descriptors() == descriptors);
    run->opened = loader != NULL;
    run->error.status = status;
}

/* True if the epoch was delivered whole. */
static bool loads_or_names(struct run wanted, rf_status status, const char *remedy)
{
    run = run ? run : shared_memory(sizeof *run);
    *run = wanted;
    finish_child(start_child(load_under_limit));
    assert_childless();
    if (run->error.status != RF_END && (run->error.status != status || !strstr(run->error.message, remedy)))
        ck_abort_msg("at a limit of %llu, status %d: %s", (unsigned long long)run->limit, run->error.status,
                     run->error.message);
    return run->error.status == RF_END;
}

START_TEST(any_descriptor_limit_works_or_is_named)
{
    const unsigned own = count_descriptors() + 2 /* the references' */ + 1;

    /* A worker needs a spare descriptor to reopen this. */
    ck_assert_int_ge(open(scratch_file("data", "", 0), O_RDONLY), 0);
    for (uint64_t limit = own; limit <= 64; limit++) {
        const struct run wanted = {.resource = RLIMIT_NOFILE,
                                   .limit = limit,
                                   .style = _i ? SEEKABLE : MAP,
                                   .workers = _i           ? 4
                                              : limit < 64 ? 2
                                                           : 100};
        const bool loaded = loads_or_names(wanted, RF_ERR_RESOURCE, "ulimit -n");

        ck_assert(limit == own ? !loaded : loaded || limit < own + 10);
    }
}
END_TEST

/* Batches grow all through the epoch, to a megabyte and more. */
static size_t rising_bytes(uint64_t id)
{
    return id * 8 * KIB;
}

/* Rising by about half each time, from too little to plenty. The run must fail at open, later, and not at all. */
static void sweep_memory_limit(struct run wanted, uint64_t first, const char *remedy)
{
    bool refused = false, cut_short = false, loaded = false;

    wanted.bytes = rising_bytes;
    for (wanted.limit = first; wanted.limit < 256 * MIB && !loaded;
         wanted.limit += 4 * KIB + wanted.limit / 4 + hash_pair(wanted.style, wanted.limit) % (1 + wanted.limit / 2)) {
        loaded = loads_or_names(wanted, RF_ERR_MEMORY, remedy);
        refused |= !run->opened;
        cut_short |= run->opened && !loaded;
    }
    ck_assert(loaded && cut_short && (refused || first));
}

START_TEST(any_file_size_limit_works_or_is_named)
{
    sweep_memory_limit((struct run){.resource = RLIMIT_FSIZE, .style = _i / 2, .workers = _i % 2 * 2}, 0, "ulimit -f");
}
END_TEST

/* Has ASan's malloc() fail as libc's does, rather than end the process. */
const char *__asan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

START_TEST(any_address_space_limit_works_or_is_named)
{
    sweep_memory_limit((struct run){.resource = RLIMIT_AS, .style = _i / 2, .workers = _i % 2 * 2}, 0, "memory");
}
END_TEST

static size_t absurd_bytes(uint64_t id)
{
    return id == 5 ? (size_t)1 << 46 : 1;
}

START_TEST(batch_larger_than_the_machine_is_an_error)
{
    trial *t = trial_open((recipe){.style = MAP, .length = LENGTH, .bytes = absurd_bytes}, (rf_options){.workers = 2});

    assert_error(t, trial_run(t), RF_ERR_MEMORY, "more than the machine has");
    ck_assert_uint_eq(t->error.sample, 5);
    ck_assert_uint_eq(trial_stats(t).restarts, 0);
    trial_close(t);
}
END_TEST

static size_t eight_megabytes(uint64_t id)
{
    (void)id;
    return 8 * MIB;
}

static void load_with_small_dev_shm(void)
{
    if (mount_private_tmpfs("/dev/shm", "size=64m"))
        trial_whole((recipe){.style = MAP, .length = 24, .bytes = eight_megabytes},
                    (rf_options){.batch_size = 4, .workers = 4, .epochs = 1});
}

START_TEST(batches_of_32_megabytes_pass_a_dev_shm_of_64)
{
    finish_child(start_child(load_with_small_dev_shm));
}
END_TEST

static void keep_five_thousand(void)
{
    static rf_batch *kept[KEPT];

    set_limit(RLIMIT_NOFILE, 256);

    trial *t = trial_open((recipe){.style = run->style, .length = 2 * KEPT},
                          (rf_options){.batch_size = 2, .workers = 2, .prefetch = 4});
    for (size_t i = 0; i < KEPT; i++)
        require(rf_loader_next(t->loader, &kept[i], NULL) == RF_OK);
    for (size_t i = 0; i < KEPT; i++)
        trial_check(t, kept[i]);
    trial_close(t);
}

START_TEST(five_thousand_batches_are_kept_with_few_descriptors)
{
    run = &(struct run){.style = _i ? SEEKABLE : MAP};
    finish_child(start_child(keep_five_thousand));
}
END_TEST

/*
 * The limit counts all of a user's processes, whose number the test cannot know. So it drops to nothing just before
 * the fork that is to fail: the supervisor's at -1, or a worker's.
 */
static int refused_fork;

static void exhaust_processes(void *context, int worker)
{
    (void)context;
    if (worker == refused_fork)
        set_limit(RLIMIT_NPROC, 0);
}

static const rf_hooks exhausting = {sizeof exhausting, .before_fork = exhaust_processes};

static void load_short_of_processes(void)
{
    become_ordinary_user();

    const unsigned descriptors = count_descriptors();
    trial *t =
        trial_try_open((recipe){.style = SEEKABLE, .length = LENGTH}, (rf_options){.workers = 4, .hooks = &exhausting});
    char expected[32] = "supervisor";

    if (refused_fork >= 0)
        snprintf(expected, sizeof expected, "cannot start worker %d", refused_fork);
    assert_error(t, t->loader ? trial_run(t) : t->error.status, RF_ERR_RESOURCE, expected);
    assert_contains(t->error.message, "ulimit -u");
    trial_close(t);
    require(count_descriptors() == descriptors);
}

START_TEST(process_limit_is_named)
{
    refused_fork = _i;
    finish_child(start_child(load_short_of_processes));
    assert_childless();
}
END_TEST

static void lose_a_worker_for_good(void)
{
    become_ordinary_user();

    trial *t = trial_open((recipe){.style = MAP, .length = 100000}, (rf_options){.workers = 1});
    const pid_t worker = trial_worker(t, 0);

    require(prlimit(trial_supervisor(t), RLIMIT_NPROC, &(struct rlimit){0}, NULL) == 0);
    kill(worker, SIGKILL);
    assert_error(t, trial_run(t), RF_ERR_RESOURCE, "ulimit -u");
    trial_close(t);
}

START_TEST(worker_that_cannot_be_replaced_is_an_error)
{
    finish_child(start_child(lose_a_worker_for_good));
    assert_childless();
}
END_TEST

static void block_briefly(uint64_t id)
{
    (void)id;
    nap(MILLISECOND);
}

static void note_and_exhaust(void *context, int worker)
{
    notes[0] |= worker == refused_fork;
    exhaust_processes(context, worker);
}

static void tune_short_of_processes(void)
{
    const rf_hooks hooks = {sizeof hooks, .before_fork = note_and_exhaust};

    become_ordinary_user();

    trial *t = trial_open((recipe){.style = run->style, .length = LENGTH, .loading = block_briefly},
                          (rf_options){.workers = RF_AUTO, .hooks = &hooks});
    await((trial_take(t, 10), notes[0]));
    trial_take(t, 4 * LENGTH);
    require(trial_stats(t).workers == refused_fork);
    trial_close(t);
}

START_TEST(auto_makes_do_with_the_processes_that_it_can_have)
{
    run = &(struct run){.style = _i ? SEEKABLE : MAP};
    refused_fork = 1;
    use_one_cpu();
    finish_child(start_child(tune_short_of_processes));
    assert_childless();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = add_trial_case(suite, "limits"), *memory = add_trial_case(suite, "memory");

    tcase_add_loop_test(tests, any_descriptor_limit_works_or_is_named, 0, 2);
    tcase_add_loop_test(tests, five_thousand_batches_are_kept_with_few_descriptors, 0, 2);
    tcase_add_loop_test(tests, process_limit_is_named, -1, 3);
    tcase_add_test(tests, worker_that_cannot_be_replaced_is_an_error);
    tcase_add_loop_test(tests, auto_makes_do_with_the_processes_that_it_can_have, 0, 2);
    tcase_add_loop_test(memory, any_file_size_limit_works_or_is_named, 0, 2 * STYLES);
    tcase_add_loop_test(memory, any_address_space_limit_works_or_is_named, 0, 2 * STYLES);
    tcase_add_test(memory, batch_larger_than_the_machine_is_an_error);
    tcase_add_test(memory, batches_of_32_megabytes_pass_a_dev_shm_of_64);
    return suite;
}

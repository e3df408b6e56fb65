/* Batches stay intact for as long as they are held, and a loader in steady state takes no more memory. */
#include <pthread.h>
#include <sys/resource.h>

#include "support/fixture.h"

static rf_batch **hold_batches(rf_loader *loader, size_t count)
{
    rf_batch **held = test_memory(count * sizeof(rf_batch *));

    for (size_t i = 0; i < count; i++)
        held[i] = next_batch(loader);
    return held;
}

static bool holds_number(const rf_batch *batch, uint64_t value)
{
    return rf_batch_size(batch) == 1 && *(const uint64_t *)rf_batch_data(batch, VALUE) == value &&
           rf_batch_bytes(batch, ECHO) == value % 4 * sizeof value &&
           (value % 4 == 0 || *(const uint64_t *)rf_batch_data(batch, ECHO) == value) &&
           strcmp(rf_batch_fields(batch, NULL)[ECHO].name, "echo") == 0;
}

static rf_loader *open_ragged(int variant)
{
    return open_numbers((numbers){.style = variant % 2 ? SEEKABLE : INDEXED, .length = 1000000, .ragged = true},
                        (rf_options){.workers = variant / 2 ? 0 : 2, .prefetch = 4});
}

START_TEST(five_thousand_batches_are_kept_with_a_ring_of_4_and_256_descriptors)
{
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);

    rf_loader *loader = open_ragged(_i);
    rf_batch **held = hold_batches(loader, 5000);
    const void *first = rf_batch_data(held[0], VALUE);

    set_epoch(loader, 1);
    take_turns(loader, 100);
    rf_loader_close(loader);

    /* Neither another loader nor the release of its neighbours touches a batch. */
    run_numbers((numbers){.length = 100}, (rf_options){.workers = 1});
    ck_assert_ptr_eq(rf_batch_data(held[0], VALUE), first);
    for (size_t i = 0; i < 5000; i++) {
        const size_t pick = i * 7 % 5000;
        require_msg(holds_number(held[pick], pick), "batch %zu has changed", pick);
        rf_batch_release(held[pick]);
    }
    rf_batch_release(NULL);
}
END_TEST

enum { THREADS = 3, HANDED_OVER = 6000 };

typedef struct {
    rf_batch *_Atomic batches[HANDED_OVER];
    _Atomic size_t next, damaged;
} conveyor;

static void *release_in_turn(void *argument)
{
    conveyor *c = argument;

    for (size_t i; (i = c->next++) < HANDED_OVER;) {
        await(c->batches[i]);
        c->damaged += !holds_number(c->batches[i], i);
        rf_batch_release(c->batches[i]);
    }
    return NULL;
}

START_TEST(other_threads_release_batches_while_the_loader_runs_and_closes)
{
    conveyor *c = test_memory(sizeof *c);
    rf_loader *loader = open_ragged(_i);
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, release_in_turn, c), 0);
    for (size_t i = 0; i < HANDED_OVER / 2; i++)
        c->batches[i] = next_batch(loader);

    rf_batch **last = hold_batches(loader, HANDED_OVER / 2);
    for (size_t i = 0; i < HANDED_OVER / 2; i++) {
        c->batches[HANDED_OVER / 2 + i] = last[i];
        if (i == HANDED_OVER / 4)
            rf_loader_close(loader);
    }
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    ck_assert_uint_eq(c->damaged, 0);
}
END_TEST

START_TEST(released_batches_are_used_again)
{
    rf_loader *loader = open_ragged(_i);

    for (int round = 0; round < 5; round++) {
        rf_batch **held = hold_batches(loader, 100);
        for (size_t i = 0; i < 100; i++)
            rf_batch_release(held[i]);
        ck_assert_uint_ge(stats_of(loader).buffers, 100);
        ck_assert_uint_le(stats_of(loader).buffers, 105);
    }
    rf_loader_close(loader);
}
END_TEST

/* In shared memory once it is set, so that it counts the workers' too. */
static _Atomic uint64_t *allocations;

static void count_allocation(const volatile void *memory, size_t size)
{
    (void)memory, (void)size;
    if (allocations)
        ++*allocations;
}

#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(const volatile void *memory, size_t size);

__attribute__((visibility("default"))) void __sanitizer_malloc_hook(const volatile void *memory, size_t size)
{
    count_allocation(memory, size);
}
#else
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size), *__libc_realloc(void *memory, size_t size),
    *__libc_memalign(size_t alignment, size_t size);

/* The library uses no other allocator than these, and those that glibc builds on them. */
#pragma GCC visibility push(default)

void *malloc(size_t size)
{
    count_allocation(NULL, size);
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count_allocation(NULL, size);
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    count_allocation(NULL, size);
    return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    count_allocation(NULL, size);
    return __libc_memalign(alignment, size);
}

#pragma GCC visibility pop
#endif

static const struct {
    numbers data;
    rf_options options;
} steady_jobs[] = {
    {{.style = INDEXED}, {.shuffle = true}},
    {{.style = INDEXED, .batched = true, .transformed = true}, {.unordered = true}},
    {{.style = SEEKABLE}, {0}},
    {{.style = SEEKABLE, .batched = true, .transformed = true}, {.shuffle = true, .shuffle_window = 64}},
    {{.style = ONE_PASS, .max_shards = 1, .transformed = true}, {0}},
};

static void pass_batches(rf_loader *loader, int count)
{
    for (int i = 0; i < count; i++)
        rf_batch_release(next_batch(loader));
}

/*
 * Each worker and each buffer allocates when it is first used, which timing can put off for any while. So this asks for
 * a long stretch with none, within so few tries that even one allocation in a thousand batches would fail them all.
 */
START_TEST(steady_state_allocates_nothing_and_memory_is_flat)
{
    numbers data = steady_jobs[_i / 2].data;
    rf_options options = steady_jobs[_i / 2].options;
    bool flat = false;

    data.length = UINT32_MAX;
    data.ragged = true;
    options.batch_size = 4;
    options.prefetch = 8;
    options.workers = _i % 2 * 2;
    allocations = shared_memory(sizeof *allocations);

    rf_loader *loader = open_numbers(data, options);
    ck_assert_uint_gt(*allocations, 0);
    pass_batches(loader, 500);
    for (int try = 0; try < 8 && !flat; try++) {
        const rf_stats before = stats_of(loader);
        *allocations = 0;
        pass_batches(loader, 4000);
        flat = !*allocations && stats_of(loader).buffers == before.buffers &&
               stats_of(loader).shared_bytes == before.shared_bytes;
    }
    ck_assert(flat);

    /* A batch that is being transformed may hold a block of each of two shards. */
    ck_assert_uint_le(stats_of(loader).buffers, (data.transformed ? 3 : 2) * (options.prefetch + 1));
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("memory");
    TCase *tests = add_case(suite, "holding");

    tcase_add_loop_test(tests, five_thousand_batches_are_kept_with_a_ring_of_4_and_256_descriptors, 0, 4);
    tcase_add_loop_test(tests, other_threads_release_batches_while_the_loader_runs_and_closes, 0, 4);
    tcase_add_loop_test(tests, released_batches_are_used_again, 0, 4);

    tests = add_case(suite, "steady state");
    tcase_add_loop_test(tests, steady_state_allocates_nothing_and_memory_is_flat, 0, 2 * COUNT_OF(steady_jobs));
    return suite;
}

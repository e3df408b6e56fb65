/* The default depth of prefetch, for batches of a given cost and size. */
#include "consumer/prefetch.h"
#include "support/suite.h"

static const struct {
    uint64_t cost, bytes;
    unsigned workers;
    uint64_t depth;
} cases[] = {
    /* The usual 16 a worker. */
    {MILLISECOND, KIB, 1, 16},
    {MILLISECOND, MIB, 8, 128},
    {10 * MICROSECOND, MIB, 2, 32},

    /* Cheap batches go deeper, for as long as they stay in a cache. */
    {100, 8, 1, 256},
    {100, 8, 16, 512},
    {5 * MICROSECOND, KIB, 2, 200},
    {5 * MICROSECOND, 64 * KIB, 2, 64},

    /* Large ones get 32 MiB or 10 ms a worker, and at most 256 MiB in all, but 2 a worker in any case. */
    {10 * MILLISECOND, 8 * MIB, 2, 8},
    {MILLISECOND, 8 * MIB, 2, 20},
    {100 * MICROSECOND, 16 * MIB, 2, 16},
    {10 * MILLISECOND, 4 * MIB, 16, 64},
    {10 * MILLISECOND, 19 * MIB, 2, 4},
    {10 * MILLISECOND, 1024 * MIB, 3, 6},
};

START_TEST(the_depth_follows_cost_size_and_workers)
{
    prefetch_depth p = {0};

    rfi_prefetch_set_workers(&p, cases[_i].workers);
    prefetch_observe(&p, SHARED_QUEUE, &(result){.cost = cases[_i].cost, .bytes = cases[_i].bytes, .rows = 1}, false);
    ck_assert_uint_eq(p.depth, cases[_i].depth);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pace");

    tcase_add_loop_test(add_case(suite, "depth"), the_depth_follows_cost_size_and_workers, 0, COUNT_OF(cases));
    return suite;
}

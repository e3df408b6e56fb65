/* Jobs made at random, against the reference model. A failure names its test's number, which is the job's seed. */
#include <inttypes.h>

#include "base/hash.h"
#include "support/model.h"

typedef struct {
    numbers data;
    rf_options options;
} job;

enum { MOST_RANKS = 4 };

static uint64_t random_state;

static uint64_t below(uint64_t bound)
{
    return hash_mix(random_state += HASH_GOLDEN) % bound;
}

static bool one_in(uint64_t count)
{
    return below(count) == 0;
}

/* Changes only what must not change the batches. */
static rf_options with_any_workers(rf_options o)
{
    static const int counts[] = {0, 0, 0, 1, 2, 3, 5, RF_AUTO};

    o.workers = counts[below(COUNT_OF(counts))];
    o.max_workers = 4;
    o.prefetch = one_in(2) ? below(8) : 0;
    o.prefetch_bytes = one_in(6) ? 1 + below(500) : 0;
    o.round_robin = o.workers != RF_AUTO && one_in(5);
    o.on_demand = one_in(5);
    o.wait = one_in(2) ? RF_WAIT_BLOCK : RF_WAIT_AUTO;
    return o;
}

static bool is_refused(job j)
{
    j.options.epoch = 0;
    j.options.epochs = 5;
    for (j.options.rank = 0; j.options.rank < j.options.world_size; j.options.rank++)
        if (model_run(j.data, j.options, 0).refused)
            return true;
    return false;
}

/* One statement for each draw, since the order within an initialiser is the compiler's choice. */
static job make_job(int seed, numbers_style last_style)
{
    job j = {.options = {.on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED}};
    numbers *d = &j.data;
    rf_options *o = &j.options;

    random_state = hash_pair((uint64_t)seed, last_style);
    d->style = (numbers_style)below(last_style + 1);
    d->length = below(one_in(5) ? 6 : 90);
    d->uneven = one_in(2);
    d->batched = one_in(3);
    d->ragged = one_in(2);
    d->transformed = one_in(3);
    d->bad_every = one_in(3) ? 1 + below(9) : 0;
    o->batch_size = 1 + below(8);
    o->seed = below(UINT64_MAX);
    o->epoch = below(3);
    o->epochs = o->epoch + 2;
    o->world_size = one_in(2) ? 1 : 1 + (int)below(MOST_RANKS);
    o->rank = (int)below((uint64_t)o->world_size);
    o->shuffle = one_in(2);
    o->drop_last = one_in(4);
    if (d->style == INDEXED)
        return j;
    o->shards = (uint64_t)o->world_size + below(6);
    o->shuffle_window = 1 + below(20);
    o->keep_tails = one_in(4);
    d->parts = one_in(2) ? o->shards + below(10) : 0;
    if (d->style != ONE_PASS && one_in(5))
        d->parts = 1 + below(o->shards);
    d->tells_length = one_in(2);
    d->tells_parts = d->parts && !one_in(5);
    o->steps_per_epoch = one_in(d->tells_parts ? 6 : 3) ? 1 + below(20) : 0;
    o->uneven_ranks = one_in(6);
    while (o->steps_per_epoch && is_refused(j))
        o->steps_per_epoch /= 2;
    o->uneven_ranks |= !d->tells_parts && !o->steps_per_epoch;
    return j;
}

static uint64_t take_skipped_ids(rf_loader *loader)
{
    uint64_t sum = 0;

    for (rf_error report; rf_loader_skipped(loader, &report);)
        sum += model_mark(report.sample);
    return sum;
}

/* Timing would decide which rows an epoch is cut after, and which batch came first and is repeated. */
static bool may_be_unordered(const job *j)
{
    const rf_options *o = &j->options;

    if (j->data.style == INDEXED || (o->shuffle && !o->keep_tails))
        return true;
    if (o->steps_per_epoch || (o->drop_last && !o->keep_tails))
        return false;
    return o->uneven_ranks || o->world_size == 1 || (!o->drop_last && j->data.style != ONE_PASS);
}

static int by_id(const void *first, const void *second)
{
    const row *a = first, *b = second;

    return (a->id > b->id) - (a->id < b->id);
}

/* Puts each epoch's real rows, sorted, into its first batch, and leaves the other batches empty. */
static trace pooled(trace t, uint64_t length)
{
    trace made = {0};
    size_t first = 0;

    for (size_t i = 0; i < t.count; i++) {
        const turn *next = &t.turns[i];

        trace_add(&made, (turn){.end = next->end, .epoch = next->epoch, .rows = test_memory(length * sizeof(row))});

        turn *pool = &made.turns[first];
        for (size_t k = 0; k < next->real; k++)
            pool->rows[pool->real++] = next->rows[k];
        pool->size = pool->real;
        qsort(pool->rows, pool->size, sizeof(row), by_id);
        if (next->end)
            first = i + 1;
    }
    return made;
}

/* With `unordered`, a stream's shards give their rows as those are ready, unless that would spoil a shuffle. */
static void assert_delivered(const job *j, trace found, trace expected)
{
    const rf_options *o = &j->options;

    if (!o->unordered || (j->data.style != INDEXED && o->shuffle && !o->keep_tails))
        assert_same(found, expected);
    else if (j->data.style == INDEXED || o->keep_tails)
        assert_same_unordered(found, expected);
    else
        assert_same(pooled(found, j->data.length), pooled(expected, j->data.length));
}

/* A failed get_batch is tried again sample by sample, and a shard that changes hands reads its window again.
 * Padding is read again too, and what is cut may not be read at all. */
static bool loads_exactly_once(const job *j, const forecast *expected)
{
    if (expected->shares_parts)
        return false;
    if (expected->steps != RF_UNKNOWN &&
        (expected->padded || j->options.drop_last || j->options.steps_per_epoch || j->data.bad_every))
        return false;
    if (j->data.style == INDEXED)
        return !j->data.batched || !j->data.bad_every || j->data.transformed;
    return j->options.workers != RF_AUTO || !j->options.shuffle;
}

START_TEST(batches_and_counters_agree_with_the_model)
{
    job j = make_job(_i, ONE_PASS);

    j.options = with_any_workers(j.options);
    j.options.unordered = one_in(5) && may_be_unordered(&j);

    const forecast expected = model_run(j.data, j.options, 0);
    rf_loader *loader = open_numbers(j.data, j.options);
    assert_delivered(&j, take_turns(loader, expected.trace.count), expected.trace);
    ck_assert(take_turn(loader).end);

    const rf_stats stats = stats_of(loader);
    ck_assert_uint_eq(stats.batches, expected.trace.count - 2);
    ck_assert_uint_eq(stats.skipped, expected.skipped);
    ck_assert_uint_eq(stats.dropped, expected.dropped);
    ck_assert_uint_eq(stats.padded, expected.padded);
    ck_assert_uint_ge(stats.unfinished, expected.unfinished);
    ck_assert_uint_le(stats.unfinished, j.options.steps_per_epoch && !expected.continues ? 2 * j.options.shards : 0);
    ck_assert_uint_eq(take_skipped_ids(loader), expected.skipped_ids);
    if (expected.steps != RF_UNKNOWN || rf_loader_length(loader) != RF_UNKNOWN)
        ck_assert_uint_eq(2 * rf_loader_length(loader), stats.batches);
    rf_loader_close(loader);
    if (loads_exactly_once(&j, &expected))
        ck_assert_uint_eq(counts()->loads, expected.loads);
    ck_assert_uint_eq(counts()->closes, counts()->opens);
}
END_TEST

START_TEST(resume_from_every_step_agrees_with_the_model)
{
    job j = make_job(_i, REPLAYABLE);

    j.options.unordered = one_in(4) && may_be_unordered(&j);

    const forecast expected = model_run(j.data, j.options, 0);
    rf_loader *first = open_numbers(j.data, with_any_workers(j.options));
    uint64_t skipped_ids = 0;
    trace head = {0};

    for (;; trace_add(&head, take_turn(first))) {
        rf_options later = one_in(4) ? with_any_workers(j.options) : j.options;

        later.resume = saved_state(first);
        later.shards = one_in(2) ? later.shards : 0;
        skipped_ids += take_skipped_ids(first);

        rf_loader *second = open_numbers(j.data, later);
        ck_assert_str_eq(saved_state(second), later.resume);
        assert_delivered(&j, trace_join(head, take_turns(second, expected.trace.count - head.count)), expected.trace);
        ck_assert_uint_eq(skipped_ids + take_skipped_ids(second), expected.skipped_ids);
        rf_loader_close(second);
        if (head.count == expected.trace.count)
            break;
    }
    rf_loader_close(first);
}
END_TEST

START_TEST(a_run_that_restarts_again_and_again_agrees_with_the_model)
{
    job j = make_job(_i + 1000, REPLAYABLE);

    j.options.unordered = one_in(3) && may_be_unordered(&j);

    const forecast expected = model_run(j.data, j.options, 0);
    uint64_t skipped_ids = 0;
    trace found = {0};

    while (found.count < expected.trace.count) {
        rf_loader *loader = open_numbers(j.data, with_any_workers(j.options));
        found = trace_join(found, take_turns(loader, min_u64(below(8), expected.trace.count - found.count)));
        skipped_ids += take_skipped_ids(loader);
        j.options.resume = saved_state(loader);
        rf_loader_close(loader);
    }
    assert_delivered(&j, found, expected.trace);
    ck_assert_uint_eq(skipped_ids, expected.skipped_ids);
}
END_TEST

START_TEST(jumps_between_epochs_agree_with_the_model)
{
    job j = make_job(_i + 2000, ONE_PASS);

    j.options.epochs = 4;

    /* Such a stream goes on where it is, since it cannot go back. */
    if (j.data.style == ONE_PASS && j.options.steps_per_epoch)
        j.options.shuffle = false;

    rf_loader *loader = open_numbers(j.data, with_any_workers(j.options));
    for (int jump = 0; jump < 12; jump++) {
        j.options.epoch = one_in(2) ? below(4) : (rf_loader_epoch(loader) + 1) % 4;
        set_epoch(loader, j.options.epoch);

        trace expected = model_run(j.data, j.options, 0).trace;
        expected.count = below(expected.count / (one_in(2) ? 1 : 4 - j.options.epoch) + 1);
        assert_same(take_turns(loader, expected.count), expected);
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(windows_that_must_grow_agree_with_the_model)
{
    job j = make_job(_i + 4000, ONE_PASS);

    j.data.style = SEEKABLE;
    j.data.length = 20000;
    j.data.bad_every = _i % 2 ? 9 : 0;
    j.options.shuffle = true;
    j.options.batch_size = 100;
    j.options.shuffle_window = 4097 + below(10000);
    j.options.steps_per_epoch = 0;
    j.options.shards = 1;
    j.options.world_size = 1;
    j.options.rank = 0;
    assert_same(run_numbers(j.data, with_any_workers(j.options)), model_run(j.data, j.options, 0).trace);
}
END_TEST

/* Takes up to `steps` batches of the current epoch on each rank, and merges their states into `resume`. */
static trace step_all_ranks(job *j, size_t steps, uint64_t *position)
{
    const char *states[MOST_RANKS];
    rf_options o = j->options;
    trace all = {0};
    size_t turns = 0;

    for (o.rank = 0; o.rank < o.world_size; o.rank++) {
        rf_loader *loader = open_numbers(j->data, with_any_workers(o));
        trace own = {0};

        while (own.count < steps && rf_loader_epoch(loader) == o.epoch)
            trace_add(&own, take_turn(loader));
        if (j->data.style == INDEXED && own.count)
            assert_same(own, (trace){model_run(j->data, o, *position).trace.turns, own.count});
        if (o.rank && !o.uneven_ranks)
            ck_assert_uint_eq(own.count, turns);
        turns = own.count;
        states[o.world_size - 1 - o.rank] = saved_state(loader);
        rf_loader_close(loader);
        all = trace_join(all, own);
    }
    *position += min_u64(steps, j->data.length) * o.batch_size * (uint64_t)o.world_size;
    j->options.resume = merged_state(states, (size_t)o.world_size);
    return all;
}

START_TEST(other_world_sizes_go_on_with_each_sample_once)
{
    job j = make_job(_i + 3000, REPLAYABLE);
    uint64_t position = 0;
    trace all = {0};

    j.options.drop_last = false;
    j.options.steps_per_epoch = 0;
    j.options.uneven_ranks |= j.data.style != INDEXED && !j.data.tells_parts;
    for (int leg = 0; leg < 3; leg++) {
        all = trace_join(all, step_all_ranks(&j, leg < 2 ? below(7) : SIZE_MAX, &position));
        j.options.world_size = 1 + (int)below(j.options.shards ? min_u64(j.options.shards, MOST_RANKS) : MOST_RANKS);
    }
    assert_each_once(all, j.data);

    /* The next epoch owes nothing to how this one was cut, though a shuffle keeps its deal where it can. */
    j.options.rank = 0;
    j.options.epoch++;
    if (j.data.style == INDEXED || !j.options.shuffle)
        assert_same(run_numbers(j.data, j.options), model_run(j.data, j.options, 0).trace);
    assert_each_once(step_all_ranks(&j, SIZE_MAX, &(uint64_t){0}), j.data);
}
END_TEST

START_TEST(a_merged_state_on_as_many_ranks_gives_the_same_batches)
{
    job j = make_job(_i + 5000, REPLAYABLE);
    const rf_options fresh = j.options;
    const size_t steps = below(12);
    uint64_t position = 0;

    step_all_ranks(&j, steps, &position);
    for (j.options.rank = 0; j.options.rank < fresh.world_size; j.options.rank++) {
        const trace expected = model_run(j.data, j.options, 0).trace;
        size_t taken = 0;

        while (taken < steps && !expected.turns[taken].end)
            taken++;

        /* A rank that had had its end is put back before it, unless all had. */
        const trace found = run_numbers(j.data, with_any_workers(j.options));
        assert_same(found, trace_from(expected, taken + (found.turns->epoch > fresh.epoch)));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("property");
    TCase *tests = add_case(suite, "model");

    tcase_add_loop_test(tests, batches_and_counters_agree_with_the_model, 0, seed_count(400));
    tcase_add_loop_test(tests, resume_from_every_step_agrees_with_the_model, 0, seed_count(150));
    tcase_add_loop_test(tests, a_run_that_restarts_again_and_again_agrees_with_the_model, 0, seed_count(80));
    tcase_add_loop_test(tests, jumps_between_epochs_agree_with_the_model, 0, seed_count(150));
    tcase_add_loop_test(tests, windows_that_must_grow_agree_with_the_model, 0, 8);
    tcase_add_loop_test(tests, other_world_sizes_go_on_with_each_sample_once, 0, seed_count(200));
    tcase_add_loop_test(tests, a_merged_state_on_as_many_ranks_gives_the_same_batches, 0, seed_count(150));
    return suite;
}

/* An order that the caller gives. A loop test's number is the workers. */
#include <pthread.h>

#include "support/fixture.h"

typedef struct {
    uint64_t length;
    uint64_t fails_at; /* unless 0 */
    rf_status failure;
    uint64_t calls, last_epoch;
    pthread_t thread;
    uint64_t indices[4];
} script;

static rf_status follow(script *s, uint64_t epoch, uint64_t position, rf_error *error)
{
    s->calls++;
    s->last_epoch = epoch;
    s->thread = pthread_self();
    if (s->fails_at && position == s->fails_at)
        return s->failure < 0 ? rf_error_set(error, s->failure, "the weights are gone") : s->failure;
    return position < s->length ? RF_OK : RF_END;
}

/* Counts down from 99, less the epoch times 10. */
static rf_status countdown(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error)
{
    *index = 99 - 10 * epoch - position;
    return follow(context, epoch, position, error);
}

/* Batch p is 10p and up, with 1, 2, 3 and then no indices in turn. They lie in memory that the next call reuses. */
static rf_status stairs(void *context, uint64_t epoch, uint64_t position, const uint64_t **indices, size_t *count,
                        rf_error *error)
{
    script *s = context;

    *indices = s->indices;
    *count = (position + 1) % 4;
    for (size_t i = 0; i < *count; i++)
        s->indices[i] = 10 * position + i;
    return follow(s, epoch, position, error);
}

static const numbers hundred = {.length = 100};

static rf_options by_index(script *s, int workers)
{
    return (rf_options){.batch_size = 3, .workers = workers, .sampler = countdown, .sampler_context = s};
}

static rf_options by_batch(script *s, int workers)
{
    return (rf_options){.workers = workers, .batch_sampler = stairs, .sampler_context = s};
}

START_TEST(a_sampler_sets_the_order_of_each_epoch)
{
    rf_options options = by_index(&(script){.length = 7}, _i);

    options.epochs = 2;
    assert_trace(run_numbers(hundred, options), "99 98 97|96 95 94|93|.89 88 87|86 85 84|83|.");
    options.drop_last = true;
    assert_trace(run_numbers(hundred, options), "99 98 97|96 95 94|.89 88 87|86 85 84|.");
    assert_trace(run_numbers(hundred, by_index(&(script){0}, _i)), ".");
}
END_TEST

START_TEST(a_batch_sampler_sets_each_batch)
{
    assert_trace(run_numbers(hundred, by_batch(&(script){.length = 5}, _i)), "0|10 11|20 21 22||40|.");
}
END_TEST

static void assert_ranks(rf_options options, const char *first, const char *second, uint64_t dropped)
{
    uint64_t total = 0;

    options.world_size = 2;
    for (options.rank = 0; options.rank < 2; options.rank++) {
        rf_loader *loader = open_numbers(hundred, options);
        assert_trace(take_epoch(loader), options.rank ? second : first);
        total += stats_of(loader).dropped;
        rf_loader_close(loader);
    }
    ck_assert_uint_eq(total, dropped);
}

START_TEST(ranks_share_a_sampler_and_take_equal_steps)
{
    rf_options indices = by_index(&(script){.length = 9}, _i), batches = by_batch(&(script){.length = 3}, _i);

    assert_ranks(indices, "99 97 95|93 91|.", "98 96 94|92 (91)|.", 0);
    assert_ranks(batches, "0|20 21 22|.", "10 11|(20) (21) (22)|.", 0);
    indices.drop_last = batches.drop_last = true;
    assert_ranks(indices, "99 97 95|.", "98 96 94|.", 3);
    assert_ranks(batches, "0|.", "10 11|.", 3);
}
END_TEST

static rf_status always_five(void *context, uint64_t epoch, uint64_t position, uint64_t *index, rf_error *error)
{
    *index = 5;
    return follow(context, epoch, position, error);
}

/* Draws go by position, so they are those of the plain order, whatever the index and however batches are cut. */
START_TEST(a_repeated_index_draws_anew)
{
    const turn plain = run_numbers(hundred, (rf_options){.batch_size = 6}).turns[0];
    const rf_options same = {
        .batch_size = 6, .workers = _i, .sampler = always_five, .sampler_context = &(script){.length = 6}};
    const turn fives = run_numbers(hundred, same).turns[0];
    const turn third = run_numbers(hundred, by_batch(&(script){.length = 3}, _i)).turns[2];

    for (size_t i = 0; i < 6; i++)
        ck_assert_uint_eq(fives.rows[i].draw, plain.rows[i].draw);
    for (size_t i = 0; i < 3; i++)
        ck_assert_uint_eq(third.rows[i].draw, plain.rows[3 + i].draw);
}
END_TEST

START_TEST(a_sampler_runs_on_the_callers_thread_exactly_prefetch_ahead)
{
    script s = {.length = 10};
    rf_options options = by_batch(&s, 2);

    options.prefetch = 4;
    rf_loader *loader = open_numbers((numbers){.length = 100, .slow = true}, options);
    for (uint64_t epoch = 0; epoch < 2; epoch++) {
        ck_assert_uint_eq(s.calls, 0);
        set_epoch(loader, epoch);
        for (uint64_t taken = 0; taken <= 10; taken++) {
            settle(loader);
            ck_assert_uint_eq(s.calls, min_u64(taken + 4, 11));
            ck_assert_uint_eq(s.last_epoch, epoch);
            ck_assert(pthread_equal(s.thread, pthread_self()));
            ck_assert_int_eq(take_turn(loader).end, taken == 10);
        }
        settle(loader);
        s.calls -= 11;
        ck_assert_uint_eq(counts()->loads_in[epoch + 1], 0);
    }
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_sampler_resumes_from_every_step_and_loads_nothing_again)
{
    script s = {.length = 9};
    rf_options options = _i % 2 ? by_batch(&s, _i / 2) : by_index(&s, _i / 2);

    options.world_size = 2;
    options.rank = 1;

    const trace whole = run_numbers(hundred, options);
    for (size_t step = 0; step < whole.count; step++) {
        rf_options later = options;
        rf_loader *loader = open_numbers(hundred, options);
        uint64_t rows = 0;

        take_turns(loader, step);
        later.resume = saved_state(loader);
        rf_loader_close(loader);
        reset_counts();
        assert_same(run_numbers(hundred, later), trace_from(whole, step));
        for (size_t i = step; i < whole.count; i++)
            rows += whole.turns[i].size;
        ck_assert_uint_eq(counts()->loads, rows);
    }
}
END_TEST

START_TEST(a_sampler_that_ends_before_the_saved_place_is_an_error)
{
    script s = {.length = 9};
    rf_options options = by_index(&s, _i);
    rf_loader *loader = open_numbers(hundred, options);

    take_turns(loader, 2);
    options.resume = saved_state(loader);
    rf_loader_close(loader);
    s.length = 4;
    loader = open_numbers(hundred, options);
    assert_contains(next_error(loader, RF_ERR_STATE)->message, "at position 6, but the sampler ended at 4");
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_samplers_error_comes_in_its_turn_and_stays_until_an_epoch_is_set)
{
    script s = {.length = 20, .fails_at = 7, .failure = RF_ERR_FILE};
    rf_loader *loader = open_numbers(hundred, by_index(&s, _i));

    assert_trace(take_turns(loader, 2), "99 98 97|96 95 94|");
    for (int i = 0; i < 2; i++)
        assert_contains(next_error(loader, RF_ERR_FILE)->message, "the weights are gone");
    ck_assert_uint_eq(s.calls, 8);

    s = (script){.length = 20, .fails_at = 3, .failure = RF_AGAIN};
    set_epoch(loader, 1);
    assert_trace(take_turns(loader, 1), "89 88 87|");
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "`sampler` returned status 2");
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_index_past_the_end_never_reaches_the_source)
{
    rf_loader *loader = open_numbers((numbers){.length = 98}, by_index(&(script){.length = 6}, _i));

    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "index 99 was asked for, but the source has 98");
    assert_trace(take_epoch(loader), "96 95 94|.");
    ck_assert_uint_eq(counts()->loads, 3);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sampler");
    TCase *tests = add_case(suite, "sampler");

    tcase_add_loop_test(tests, a_sampler_sets_the_order_of_each_epoch, 0, 3);
    tcase_add_loop_test(tests, a_batch_sampler_sets_each_batch, 0, 3);
    tcase_add_loop_test(tests, ranks_share_a_sampler_and_take_equal_steps, 0, 3);
    tcase_add_loop_test(tests, a_repeated_index_draws_anew, 0, 3);
    tcase_add_test(tests, a_sampler_runs_on_the_callers_thread_exactly_prefetch_ahead);
    tcase_add_loop_test(tests, a_sampler_resumes_from_every_step_and_loads_nothing_again, 0, 6);
    tcase_add_loop_test(tests, a_sampler_that_ends_before_the_saved_place_is_an_error, 0, 3);
    tcase_add_loop_test(tests, a_samplers_error_comes_in_its_turn_and_stays_until_an_epoch_is_set, 0, 3);
    tcase_add_loop_test(tests, an_index_past_the_end_never_reaches_the_source, 0, 3);
    return suite;
}

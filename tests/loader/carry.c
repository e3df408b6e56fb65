/* Opaque sources that carry a state, and what else a binding needs of the core. A loop test's number is the workers. */
#include <signal.h>
#include <stdio.h>

#include "support/fixture.h"

enum { LENGTH = 12, PASS = 4 };

/* The state of a worker's copy of the source: how many batches it has made. */
static uint64_t made;

static void restore(rf_sample *rows, uint64_t *count)
{
    size_t size;
    const void *carried = rf_sample_carried(rows, &size);

    if (!carried)
        return;
    *count = 0;
    memcpy(count, carried, size);
}

static rf_status give(rf_sample *rows, uint64_t value, uint64_t count)
{
    memcpy(rf_sample_attach(rows, sizeof value), &value, sizeof value);
    return rf_sample_carry(rows, &count, sizeof count);
}

/* If `context` is not NULL, the first worker to load index 7 dies there. */
static rf_status get_counted(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    (void)count;
    restore(rows, &made);
    made++;
    if (context && indices[0] == 7 && !counts()->loads_of[7]++)
        raise(SIGKILL);
    return give(rows, 100 * indices[0] + made, made);
}

static rf_source *counted_map(bool dies)
{
    reset_counts();
    return map_source(
        (rf_map_spec){.length = LENGTH, .get_batch = get_counted, .context = dies ? &made : NULL, .carries = true});
}

/* Each shard has PASS turns a pass, and counts its batches over all passes. With a context, odd turns make none. */
typedef struct {
    uint64_t turn, count, index;
    bool lets_turns_pass;
} counter;

static rf_status open_counter(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    counter *c = *iterator = malloc(sizeof *c);

    (void)error;
    *c = (counter){.index = shard->index, .lets_turns_pass = context != NULL};
    return RF_OK;
}

static rf_status next_counted(void *iterator, size_t *count, rf_sample *rows)
{
    counter *c = iterator;

    if (!c->turn)
        restore(rows, &c->count);
    *count = c->turn < PASS;
    if (!*count)
        return RF_END;
    if (c->turn++ % 2 && c->lets_turns_pass)
        return RF_AGAIN;
    counts()->loads++;
    c->count += 1 + c->index;
    return give(rows, 100 * c->index + c->count, c->count);
}

static rf_status tell_counter(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    (void)error;
    *cursor = iterator;
    *size = 2 * sizeof(uint64_t);
    return RF_OK;
}

static rf_status seek_counter(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    (void)error;
    memcpy(iterator, cursor, size);
    return RF_OK;
}

static rf_source *counted_stream(rf_iterable_spec spec)
{
    reset_counts();
    spec.max_shards = RF_UNLIMITED;
    spec.open = open_counter;
    spec.next_batch = next_counted;
    spec.tell = tell_counter;
    spec.seek = seek_counter;
    spec.close = free;
    return iterable_source(spec);
}

static rf_loader *open_carrying(rf_options options)
{
    return open_source(counted_stream((rf_iterable_spec){.carries = true}), options);
}

/* The next batches' numbers, with a stop for the end of an epoch. */
static const char *numbers_of(rf_loader *loader, size_t turns)
{
    char *text = test_memory(24 * turns + 1), *end = text;

    for (size_t i = 0; i < turns; i++) {
        rf_batch *batch;
        rf_error error;
        const rf_status status = rf_loader_next(loader, &batch, &error);

        require_msg(status >= 0, "%s", error.message);
        if (status == RF_END)
            end += sprintf(end, ". ");
        else
            end += sprintf(end, "%u ", (unsigned)*(uint64_t *)rf_batch_attachment(batch, 0, NULL));
        rf_batch_release(batch);
    }
    return text;
}

static rf_state_info info_of(const char *state)
{
    rf_state_info info = {.size = sizeof info};

    ck_assert_int_eq(rf_state_describe(state, &info, NULL), RF_OK);
    return info;
}

START_TEST(a_workers_bytes_outlast_its_death_an_epoch_and_a_resume)
{
    rf_loader *loader = open_source(counted_map(_i), (rf_options){.workers = 2});

    ck_assert_str_eq(numbers_of(loader, 16), "1 101 202 302 403 503 604 704 805 905 1006 1106 . 7 107 208 ");
    ck_assert_uint_eq(stats_of(loader).restarts, (uint64_t)_i);

    const char *state = saved_state(loader);
    rf_loader *resumed = open_source(counted_map(false), (rf_options){.workers = 2, .resume = state});
    size_t size;
    ck_assert_uint_eq(*(const uint64_t *)rf_loader_carried(resumed, 1, &size), 7);
    ck_assert_ptr_null(rf_loader_carried(resumed, 2, &size));
    ck_assert_str_eq(numbers_of(resumed, 3), "308 409 509 ");
    ck_assert_uint_eq(info_of(state).carriers, 2);
    assert_contains(refusal(counted_map(false), (rf_options){.workers = 3, .resume = state}, RF_ERR_STATE)->message,
                    "2 copies");
    rf_loader_close(resumed);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_worker_that_dies_between_batches_gets_its_bytes_back)
{
    rf_loader *loader = open_source(counted_map(false), (rf_options){.workers = 1, .prefetch = 1});
    rf_worker_stats worker = {.size = sizeof worker};

    ck_assert_str_eq(numbers_of(loader, 2), "1 102 ");
    settle(loader);
    ck_assert_int_eq(rf_loader_worker_stats(loader, 0, &worker, NULL), RF_OK);
    kill((pid_t)worker.pid, SIGKILL);
    ck_assert_str_eq(numbers_of(loader, 4), "203 304 405 506 ");
    rf_loader_close(loader);
}
END_TEST

START_TEST(equal_bytes_serve_any_number_of_workers)
{
    rf_loader *loader = open_source(counted_map(false), (rf_options){.workers = 2});

    numbers_of(loader, LENGTH + 1);

    const rf_options later = {.workers = 3, .epoch = 5, .carry_over = saved_state(loader)};
    rf_loader *next = open_source(counted_map(false), later);
    ck_assert_uint_eq(info_of(later.carry_over).carriers, 0);
    ck_assert_str_eq(numbers_of(next, 4), "7 107 207 308 ");
    ck_assert_uint_eq(rf_loader_epoch(next), 5);
    rf_loader_close(next);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_cut_epoch_leaves_the_bytes_of_its_last_batch_and_reads_no_further)
{
    rf_loader *loader = open_carrying((rf_options){.workers = _i, .shards = 2, .steps_per_epoch = 3, .epochs = 2});

    ck_assert_str_eq(numbers_of(loader, 8), "1 102 2 . 3 104 4 . ");
    rf_loader_close(loader);
    ck_assert_uint_eq(counts()->loads, 6);
}
END_TEST

START_TEST(a_merge_gives_each_shard_its_own_bytes_and_accepts_peers)
{
    rf_options options = {.workers = _i, .shards = 2, .world_size = 2, .steps_per_epoch = PASS};
    const char *states[3];

    for (int i = 0; i < 3; i++) {
        options.rank = i % 2;

        rf_loader *loader = open_carrying(options);
        numbers_of(loader, PASS + 1);
        states[i] = saved_state(loader);
        rf_loader_close(loader);
    }
    ck_assert(!info_of(states[0]).whole && info_of(states[0]).digest == info_of(states[2]).digest);
    options.rank = 1;
    options.resume = states[0];
    ck_assert_int_eq(refusal(counted_stream((rf_iterable_spec){.carries = true}), options, RF_ERR_STATE)->reason,
                     RF_REASON_OTHER_RANKS);

    rf_loader *alone = open_carrying((rf_options){.workers = _i, .shards = 2, .resume = merged_state(states, 3)});
    ck_assert_str_eq(numbers_of(alone, 2), "5 110 ");
    rf_loader_close(alone);
}
END_TEST

START_TEST(a_turn_that_passes_is_no_step)
{
    const rf_iterable_spec spec = {.context = &made};
    rf_loader *loader = open_source(counted_stream(spec), (rf_options){.workers = _i, .shards = 2});

    ck_assert_str_eq(numbers_of(loader, 3), "1 102 2 ");

    const char *state = saved_state(loader);
    ck_assert_uint_eq(info_of(state).step, 3);

    rf_loader *resumed = open_source(counted_stream(spec), (rf_options){.workers = _i, .resume = state});
    ck_assert_str_eq(numbers_of(resumed, 2), "104 . ");
    rf_loader_close(resumed);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_source_that_is_only_for_resuming_is_not_read_again_for_padding)
{
    const rf_iterable_spec spec = {.resume_only = true};
    rf_options options = {.workers = _i, .shards = 1, .steps_per_epoch = PASS + 1, .epochs = 1};
    rf_loader *loader = open_source(counted_stream(spec), options);

    ck_assert_str_eq(numbers_of(loader, 2), "1 2 ");
    options.resume = saved_state(loader);
    ck_assert_str_eq(numbers_of(loader, 4), "3 4 1 . ");
    ck_assert_uint_eq(counts()->loads, PASS);
    rf_loader_close(loader);
    loader = open_source(counted_stream(spec), options);
    ck_assert_str_eq(numbers_of(loader, 4), "3 4 1 . ");
    rf_loader_close(loader);
}
END_TEST

START_TEST(the_steps_before_the_first_are_passed_over)
{
    for (numbers_style style = INDEXED; style <= ONE_PASS; style++) {
        const numbers data = {.length = 50, .style = style, .transformed = true};
        rf_options options = {.workers = _i, .batch_size = 4, .shuffle = true, .shards = 3, .epochs = 2};
        const trace whole = run_numbers(data, options);

        options.first_step = 5;
        assert_same(run_numbers(data, options), trace_from(whole, 5));
        options.first_step = 1000;
        assert_same(run_numbers(data, options), trace_from(whole, 13));
        if (style == ONE_PASS)
            continue;
        options.first_step = 5;
        options.resume = state_after(data, options, 0);
        options.first_step = 0;
        ck_assert_uint_eq(info_of(options.resume).step, 5);
        assert_same(run_numbers(data, options), trace_from(whole, 5));
        options.batch_size = 2;
        if (style != INDEXED)
            assert_contains(refusal(numbers_source(&data), options, RF_ERR_STATE)->message, "yet to pass over");
    }
}
END_TEST

START_TEST(a_map_style_source_loads_nothing_before_the_first_step)
{
    rf_loader *loader = open_numbers((numbers){.length = 50},
                                     (rf_options){.workers = _i, .batch_size = 4, .first_step = 10, .epochs = 1});

    ck_assert_uint_eq(rf_loader_position(loader), 40);
    assert_trace(take_epoch(loader), "40 41 42 43|44 45 46 47|48 49|.");
    ck_assert_uint_eq(counts()->loads, 10);
    rf_loader_close(loader);
}
END_TEST

/* Attaches the sum of the batch's numbers, and a random one. */
static rf_status add_up(void *context, const rf_batch *batch, rf_sample *out)
{
    const uint64_t *values = rf_batch_data(batch, VALUE);
    uint64_t *made_here = rf_sample_attach(out, 2 * sizeof *made_here);

    (void)context;
    made_here[0] = 0;
    for (size_t i = 0; i < rf_batch_size(batch); i++)
        made_here[0] += values[i];
    made_here[1] = rf_sample_random(out);
    return RF_OK;
}

static uint64_t check_collated(numbers data, int workers)
{
    rf_source *source = numbers_source(&data);
    const rf_collate_spec spec = {.size = sizeof spec, .collate = add_up};
    rf_source *collated = rf_source_collate(source, &spec, NULL);
    const rf_options options = {.workers = workers, .batch_size = 5, .shuffle = true, .shards = 2};
    const trace plain = run_numbers(data, options);
    uint64_t draws = 0, last = 0;

    rf_source_close(source);
    ck_assert_ptr_null(rf_source_collate(collated, &spec, NULL));

    rf_loader *loader = open_source(collated, options);
    for (const turn *t = plain.turns; !t->end; t++) {
        rf_batch *batch = next_batch(loader);
        const uint64_t *found = rf_batch_attachment(batch, 0, NULL);
        uint64_t sum = 0;

        for (size_t i = 0; i < t->size; i++)
            sum += t->rows[i].value;
        ck_assert_uint_eq(read_batch(batch).size, t->size);
        ck_assert(found[0] == sum && found[1] != last);
        last = found[1];
        draws ^= last;
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
    return draws;
}

START_TEST(a_collated_batch_keeps_its_fields_and_has_the_same_draws_with_any_workers)
{
    const numbers data = {.length = 23, .style = _i ? SEEKABLE : INDEXED, .ragged = true};

    ck_assert_uint_eq(check_collated(data, 0), check_collated(data, 3));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("carry");
    TCase *tests = add_case(suite, "carry");

    tcase_add_loop_test(tests, a_workers_bytes_outlast_its_death_an_epoch_and_a_resume, 0, 2);
    tcase_add_test(tests, a_worker_that_dies_between_batches_gets_its_bytes_back);
    tcase_add_test(tests, equal_bytes_serve_any_number_of_workers);
    tcase_add_loop_test(tests, a_cut_epoch_leaves_the_bytes_of_its_last_batch_and_reads_no_further, 0, 3);
    tcase_add_loop_test(tests, a_merge_gives_each_shard_its_own_bytes_and_accepts_peers, 0, 2);
    tcase_add_loop_test(tests, a_turn_that_passes_is_no_step, 0, 3);
    tcase_add_loop_test(tests, a_source_that_is_only_for_resuming_is_not_read_again_for_padding, 0, 2);
    tcase_add_loop_test(tests, the_steps_before_the_first_are_passed_over, 0, 3);
    tcase_add_loop_test(tests, a_map_style_source_loads_nothing_before_the_first_step, 0, 3);
    tcase_add_loop_test(tests, a_collated_batch_keeps_its_fields_and_has_the_same_draws_with_any_workers, 0, 2);
    return suite;
}

/* The corners of the iterable interface: batches that the source ends, cursors of any length, and callbacks that fail.
 */
#include "support/fixture.h"

static const rf_field tokens = {.name = "tokens", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}, .padded = true};

typedef struct {
    uint64_t next, stride;
    unsigned char *cursor;
    const struct behaviour *behaviour;
} reading;

typedef struct behaviour {
    uint64_t length;
    size_t cursor_size;
    const char *failing; /* the callback that fails */
    size_t false_count;
    rf_status false_status;
} behaviour;

static rf_status verdict_on(const behaviour *b, const char *callback, rf_error *error)
{
    if (!b->failing || strcmp(b->failing, callback) != 0)
        return RF_OK;
    return rf_error_set(error, RF_ERR_SAMPLE, "%s has failed", callback);
}

static rf_status open_reading(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    const behaviour *b = context;

    if (verdict_on(b, "open", error) != RF_OK)
        return error->status;

    reading *r = *iterator = test_memory(sizeof *r);
    *r = (reading){shard->index, shard->count, test_memory(b->cursor_size), b};
    return RF_OK;
}

static size_t length_of(uint64_t document)
{
    return document % 3 ? 1 + document * 7919 % 300 : 1 + document * 7919 % 2000;
}

static rf_status next_document(void *iterator, rf_sample *sample)
{
    reading *r = iterator;

    if (r->next >= r->behaviour->length)
        return RF_END;

    int32_t *data = rf_sample_resize(sample, 0, length_of(r->next));
    for (size_t i = 0; i < length_of(r->next); i++)
        data[i] = (int32_t)r->next;
    r->next += r->stride;
    counts()->loads++;
    return RF_OK;
}

enum { BUDGET = 4096 };

static rf_status next_within_budget(void *iterator, size_t *count, rf_sample *rows)
{
    const reading *r = iterator;
    const size_t room = *count;
    size_t longest = 0;

    for (*count = 0; *count < room; ++*count) {
        longest = max_u64(longest, length_of(r->next));
        if ((*count + 1) * longest > BUDGET)
            break;
        rf_sample_select(rows, *count);
        if (next_document(iterator, rows) == RF_END)
            return RF_END;
    }
    return RF_OK;
}

static unsigned char cursor_byte(uint64_t next, size_t i)
{
    return (unsigned char)(next + i);
}

/* The place is in the first byte, and the other bytes follow from it. With no bytes, it can only be the end. */
static rf_status tell(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    reading *r = iterator;

    *size = r->behaviour->cursor_size;
    *cursor = *size ? r->cursor : NULL;
    for (size_t i = 0; i < *size; i++)
        r->cursor[i] = cursor_byte(r->next, i);
    return verdict_on(r->behaviour, "tell", error);
}

static rf_status seek(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    const unsigned char *bytes = cursor;
    reading *r = iterator;
    bool intact = size == r->behaviour->cursor_size;

    r->next = size ? bytes[0] : r->behaviour->length;
    for (size_t i = 0; i < size; i++)
        intact &= bytes[i] == cursor_byte(r->next, i);
    counts()->seeks++;
    return intact ? verdict_on(r->behaviour, "seek", error)
                  : rf_error_set(error, RF_ERR_STATE, "the cursor has changed");
}

static rf_iterable_spec documents(behaviour *b)
{
    reset_counts();
    return (rf_iterable_spec){.fields = &tokens,
                              .field_count = 1,
                              .context = b,
                              .max_shards = RF_UNLIMITED,
                              .open = open_reading,
                              .next = next_document,
                              .tell = tell,
                              .seek = seek};
}

/* The rest of the epoch, or `most` batches of it, with each row's document as its value. */
static trace take_documents(rf_loader *loader, size_t most)
{
    trace t = {0};
    rf_error error;
    rf_status status = RF_OK;

    for (rf_batch *batch; t.count < most && (status = rf_loader_next(loader, &batch, &error)) == RF_OK;) {
        const size_t size = rf_batch_size(batch);
        row *rows = test_memory(size * sizeof *rows);

        require_msg(size && rf_batch_bytes(batch, 0) <= BUDGET * sizeof(int32_t),
                    "a batch is empty or over the budget");
        for (size_t i = 0; i < size; i++) {
            rows[i].value = (uint64_t)((int32_t *)rf_batch_data(batch, 0))[rf_batch_offsets(batch, 0)[i]];
            require_msg(rf_batch_row_shapes(batch, 0)[i] == (int64_t)length_of(rows[i].value), "a document is cut");
        }
        trace_add(&t, (turn){.size = size, .real = size, .rows = rows});
        rf_batch_release(batch);
    }
    require_msg(status >= RF_OK, "%s", error.message);
    return t;
}

START_TEST(a_source_can_end_its_batches_at_a_token_budget)
{
    rf_iterable_spec spec = documents(&(behaviour){.length = 100, .cursor_size = 1});
    rf_options options = {.batch_size = 64, .shards = 3, .shuffle = true, .drop_last = true, .epochs = 1};

    spec.whole_batches = spec.replayable = true;
    spec.next_batch = next_within_budget;
    if (_i) {
        spec.tell = NULL;
        spec.seek = NULL;
    }

    rf_loader *loader = open_source(iterable_source(spec), options);
    const trace whole = take_documents(loader, SIZE_MAX);
    rf_loader_close(loader);
    assert_each_once(whole, (numbers){.length = 100});
    assert_trace(((trace){whole.turns, 3}),
                 "0 3|1 4 7 10 13 16 19 22 25 28 31 34 37 40|2 5 8 11 14 17 20 23 26 29 32 35 38|");

    options.workers = 2;
    for (size_t step = 0; step <= whole.count; step++) {
        loader = open_source(iterable_source(spec), options);
        assert_same(take_documents(loader, 1), (trace){whole.turns + step, step < whole.count});
        options.resume = saved_state(loader);
        rf_loader_close(loader);
    }
}
END_TEST

static const size_t cursor_sizes[] = {0, 1, 7, 64, 300000};

START_TEST(a_cursor_of_any_length_comes_back_intact)
{
    const size_t size = cursor_sizes[_i / 2];
    const rf_iterable_spec spec = documents(&(behaviour){.length = size ? 5 : 1, .cursor_size = size});
    rf_options options = {.workers = _i % 2, .prefetch = EXACT_BLOCKS, .epochs = 1};
    rf_loader *loader = open_source(iterable_source(spec), options);

    take_documents(loader, size ? 3 : 1);
    options.resume = saved_state(loader);
    rf_loader_close(loader);
    reset_counts();
    loader = open_source(iterable_source(spec), options);
    assert_trace(take_documents(loader, SIZE_MAX), size ? "3|4|" : "");
    ck_assert_uint_eq(counts()->seeks, 1);
    ck_assert_uint_eq(counts()->loads, size ? 2 : 0);
    rf_loader_close(loader);
}
END_TEST

/* The documents take 4, 480, 956, 7032, 708, 1184 and 6060 bytes. */
START_TEST(a_window_of_variable_rows_closes_with_the_row_that_fills_it)
{
    const rf_iterable_spec spec = documents(&(behaviour){.length = 100, .cursor_size = 1});
    rf_loader *loader = open_source(iterable_source(spec), (rf_options){.shuffle = true, .shuffle_bytes = 7500});

    assert_each_once(take_documents(loader, 4), (numbers){.length = 4});
    ck_assert_uint_eq(counts()->loads, 4);
    take_documents(loader, 1);
    ck_assert_uint_eq(counts()->loads, 7);
    rf_loader_close(loader);
}
END_TEST

START_TEST(a_failure_to_open_tell_or_seek_is_never_skipped)
{
    static const char *const callbacks[] = {"open", "tell", "seek"};
    behaviour b = {.length = 9, .cursor_size = 1};
    rf_options options = {.workers = _i % 2,
                          .prefetch = EXACT_BLOCKS,
                          .on_error = RF_ON_ERROR_SKIP,
                          .shuffle = _i / 2,
                          .shuffle_window = 2};
    rf_loader *loader = open_source(iterable_source(documents(&b)), options);

    take_documents(loader, 2);
    options.resume = saved_state(loader);
    rf_loader_close(loader);
    for (size_t i = 0; i < COUNT_OF(callbacks); i++) {
        b.failing = callbacks[i];
        loader = open_source(iterable_source(documents(&b)), options);

        const rf_error *error = next_error(loader, RF_ERR_SOURCE);
        assert_contains(error->message, callbacks[i]);
        assert_contains(error->message, "of shard 0");
        rf_loader_close(loader);
    }
}
END_TEST

static rf_status miscount(void *iterator, size_t *count, rf_sample *rows)
{
    const behaviour *b = ((reading *)iterator)->behaviour;

    (void)rows;
    *count = b->false_count;
    return b->false_status;
}

static const behaviour miscounts[] = {
    {.false_count = 0, .false_status = RF_OK},         {.false_count = 5, .false_status = RF_OK},
    {.false_count = 5, .false_status = RF_END},        {.false_count = 4, .false_status = RF_ERR_SAMPLE},
    {.false_count = SIZE_MAX, .false_status = RF_END}, {.false_count = SIZE_MAX, .false_status = RF_ERR_SAMPLE},
};

START_TEST(a_count_that_cannot_be_right_is_an_error)
{
    behaviour b = miscounts[_i];
    rf_iterable_spec spec = documents(&b);

    spec.next_batch = miscount;

    rf_loader *loader = open_source(iterable_source(spec), (rf_options){.batch_size = 4, .on_error = RF_ON_ERROR_SKIP});
    assert_contains(next_error(loader, RF_ERR_SOURCE)->message, "`next_batch` had room for 4");
    rf_loader_close(loader);
}
END_TEST

static rf_status record_shard(void *context, const rf_shard *shard, void **iterator, rf_error *error)
{
    (void)iterator, (void)error;
    ((rf_shard *)context)[shard->index] = *shard;
    return RF_OK;
}

static rf_status end_at_once(void *iterator, rf_sample *sample)
{
    (void)iterator, (void)sample;
    return RF_END;
}

START_TEST(a_shard_is_told_its_share_epoch_and_seed)
{
    rf_shard *seen = shared_memory(6 * sizeof *seen);
    const rf_iterable_spec spec = {.fields = &tokens,
                                   .field_count = 1,
                                   .context = seen,
                                   .max_shards = 6,
                                   .open = record_shard,
                                   .next = end_at_once};
    const rf_options options = {
        .workers = _i, .rank = 1, .world_size = 2, .uneven_ranks = true, .epoch = 6, .seed = 77, .shuffle = true};
    rf_loader *loader = open_source(iterable_source(spec), options);

    ck_assert(take_turn(loader).end);
    rf_loader_close(loader);
    for (uint64_t i = 0; i < 6; i++)
        ck_assert_uint_eq(seen[i].size, i % 2 ? sizeof(rf_shard) : 0);
    ck_assert(seen[3].count == 6 && seen[3].epoch == 6 && seen[3].seed == 77 && seen[3].shuffle);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("iterators");
    TCase *tests = add_case(suite, "iterators");

    tcase_add_loop_test(tests, a_source_can_end_its_batches_at_a_token_budget, 0, 2);
    tcase_add_loop_test(tests, a_cursor_of_any_length_comes_back_intact, 0, 2 * COUNT_OF(cursor_sizes));
    tcase_add_test(tests, a_window_of_variable_rows_closes_with_the_row_that_fills_it);
    tcase_add_loop_test(tests, a_failure_to_open_tell_or_seek_is_never_skipped, 0, 2);
    tcase_add_loop_test(tests, a_count_that_cannot_be_right_is_an_error, 0, COUNT_OF(miscounts));
    tcase_add_loop_test(tests, a_shard_is_told_its_share_epoch_and_seed, 0, 3);
    return suite;
}

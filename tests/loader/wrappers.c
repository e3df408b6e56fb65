/* Sources that read other sources through rf_reader and rf_iterator. A loop test's number is the workers. */
#include "graph/nested.h"
#include "support/fixture.h"

static rf_status open_reader(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    *state = rf_reader_open(context, worker, error);
    return *state ? RF_OK : error->status;
}

static void close_reader(void *state)
{
    rf_reader_close(state);
}

static void drop_inner(void *context)
{
    rf_source_close(context);
}

/* The wrapper's own draw is mixed in, so one that equals the inner source's shows as zero. */
static rf_status pass_on(rf_status status, const rf_sample *from, rf_sample *to)
{
    for (size_t field = 0; status == RF_OK && field <= ECHO; field++)
        status = rf_sample_copy(to, field, from, field);
    if (status == RF_OK)
        *(uint64_t *)rf_sample_data(to, DRAW) ^= rf_sample_random(to);
    return status;
}

static rf_status get_half(void *state, uint64_t index, rf_sample *sample)
{
    const rf_sample *inner;
    const rf_status status = rf_reader_get(state, index / 2, sample, &inner);

    return pass_on(status, inner, sample);
}

/* Completes a spec that has its length and a way to get samples. */
static rf_source *wrapped(numbers data, rf_map_spec spec)
{
    data.ragged = true;
    spec.context = numbers_source(&data);
    spec.fields = rf_source_describe(spec.context)->fields;
    spec.field_count = rf_source_describe(spec.context)->field_count;
    spec.worker_open = open_reader;
    spec.worker_close = close_reader;
    spec.destroy = drop_inner;
    return map_source(spec);
}

/* Each sample of the numbers twice over. */
static rf_source *doubled(numbers data, uint64_t length)
{
    return wrapped(data, (rf_map_spec){.length = length, .get = get_half});
}

/* The numbers below 10 backwards. It has the first row filled by itself, and then the others together. */
static rf_status fill_backwards(void *state, const uint64_t *indices, size_t count, rf_sample *rows)
{
    uint64_t mirrored[10] = {0};
    rf_status status;

    for (size_t i = 0; i < count; i++)
        mirrored[i] = 9 - indices[i];
    if ((status = rfi_reader_fill(state, mirrored, 1, rows, 0)) != RF_OK || count == 1)
        return status;
    rf_sample_select(rows, 1);
    return rfi_reader_fill(state, mirrored + 1, count - 1, rows, 0);
}

/* Each sample makes another mistake. */
static rf_status fill_wrongly(void *state, uint64_t index, rf_sample *sample)
{
    if (index == 2)
        rf_sample_data(sample, DRAW);
    return rfi_reader_fill(state, (uint64_t[]){0, 1}, index ? 1 : 2, sample, index == 1);
}

typedef struct {
    rf_reader *reader;
    rf_shard shard;
    rf_iterator *stream;
} relay;

static rf_status open_relay(void *state, const rf_shard *shard, void **iterator, rf_error *error)
{
    relay *r = *iterator = test_memory(sizeof *r);

    *r = (relay){state, *shard, rf_iterator_open(state, shard, NULL, 0, error)};
    return r->stream ? RF_OK : error->status;
}

static rf_status next_relayed(void *iterator, rf_sample *sample)
{
    const rf_sample *inner;
    const rf_status status = rf_iterator_next(((relay *)iterator)->stream, sample, &inner);

    return pass_on(status, inner, sample);
}

static rf_status tell_relay(void *iterator, const void **cursor, size_t *size, rf_error *error)
{
    return rf_iterator_tell(((relay *)iterator)->stream, cursor, size, error);
}

static void close_relay(void *iterator)
{
    rf_iterator_close(((relay *)iterator)->stream);
}

static rf_status seek_relay(void *iterator, const void *cursor, size_t size, rf_error *error)
{
    relay *r = iterator;

    rf_iterator_close(r->stream);
    r->stream = rf_iterator_open(r->reader, &r->shard, cursor, size, error);
    return r->stream ? RF_OK : error->status;
}

/* The samples of `inner` as they are. */
static rf_source *relayed_source(rf_source *inner)
{
    const rf_source_info *info = rf_source_describe(inner);

    return iterable_source((rf_iterable_spec){.fields = info->fields,
                                              .field_count = info->field_count,
                                              .context = inner,
                                              .max_shards = RF_UNLIMITED,
                                              .open = open_relay,
                                              .next = next_relayed,
                                              .close = close_relay,
                                              .tell = tell_relay,
                                              .seek = seek_relay,
                                              .worker_open = open_reader,
                                              .worker_close = close_reader,
                                              .destroy = drop_inner});
}

static rf_source *relayed(numbers data)
{
    data.ragged = true;
    return relayed_source(numbers_source(&data));
}

static trace run_source(rf_source *source, rf_options options)
{
    rf_loader *loader = open_source(source, options);
    const trace t = take_epoch(loader);

    rf_loader_close(loader);
    return t;
}

START_TEST(a_wrapper_reads_by_index_and_a_repeated_sample_draws_anew)
{
    const numbers data = {.length = 4, .transformed = true, .bad_every = 3};
    rf_options options = {.batch_size = 4, .workers = _i, .epoch = 3, .on_error = RF_ON_ERROR_SKIP};
    const trace t = run_source(doubled(data, 8), options);

    assert_trace(t, "0 0 1 1|3 3|.");
    ck_assert_uint_ne(t.turns[0].rows[0].draw, t.turns[0].rows[1].draw);
    options.workers = 0;
    assert_same(run_source(doubled(data, 8), options), t);
}
END_TEST

START_TEST(a_wrapped_source_can_fill_the_wrappers_rows)
{
    const numbers data = {.length = 10, .bad_every = 5, .batched = _i % 2, .transformed = _i / 2};
    const rf_map_spec spec = {.length = 10, .get_batch = fill_backwards};
    rf_options options = {.batch_size = 3, .workers = 2, .on_error = RF_ON_ERROR_SKIP};
    const trace t = run_source(wrapped(data, spec), options);

    assert_trace(t, "8 7|6 5|3 2 1|0|.");
    options.batch_size = 1;

    const trace singly = run_source(wrapped(data, spec), options);
    for (size_t i = 0; i < 3; i++) {
        ck_assert_uint_eq(t.turns[2].rows[i].id, 6 + i);
        ck_assert_uint_eq(t.turns[2].rows[i].draw, singly.turns[6 + i].rows->draw);
    }
}
END_TEST

START_TEST(rows_or_fields_that_cannot_be_filled_are_refused)
{
    rf_loader *loader =
        open_source(wrapped((numbers){.length = 2}, (rf_map_spec){.length = 3, .get = fill_wrongly}), (rf_options){0});

    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "given 2 indices for 1 rows");
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "\"draw\" cannot go to field 3");
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "\"draw\" cannot go to field 2");
    rf_loader_close(loader);
}
END_TEST

START_TEST(an_inner_failure_is_blamed_on_the_wrappers_sample)
{
    rf_loader *loader =
        open_source(doubled((numbers){.length = 2, .bad_every = 2}, 6), (rf_options){.batch_size = 2, .workers = _i});

    take_turn(loader);

    const rf_error *error = next_error(loader, RF_ERR_SAMPLE);
    ck_assert_str_eq(error->message, "number 1 is bad (sample 2)");
    ck_assert_uint_eq(error->sample, 2);
    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, "index 2 was asked for, but the source has 2");
    rf_loader_close(loader);
}
END_TEST

static const numbers inner_streams[] = {
    {.style = SEEKABLE, .length = 40, .uneven = true},
    {.style = REPLAYABLE, .length = 40, .bad_every = 7, .batched = true},
    {.style = SEEKABLE, .length = 40, .parts = 7, .uneven = true, .bad_every = 5, .transformed = true},
    {.style = REPLAYABLE, .length = 40, .parts = 7, .bad_every = 6},
};

START_TEST(a_wrapped_stream_gives_the_same_values_and_resumes_from_every_step)
{
    const numbers data = inner_streams[_i];
    rf_options options = {.batch_size = 3,
                          .shards = 3,
                          .workers = 2,
                          .on_error = RF_ON_ERROR_SKIP,
                          .shuffle = _i % 2,
                          .shuffle_window = 5};
    const trace whole = run_source(relayed(data), options);
    rf_loader *loader = open_source(relayed(data), options);

    /* This wrapper does not pass on the parts, by which the loader orders the source alone. */
    if (data.parts)
        assert_each_once(whole, data);
    else
        ck_assert_str_eq(trace_text(whole), trace_text(run_numbers(data, options)));
    options.workers = 0;
    for (size_t step = 0; step < whole.count; step++) {
        options.resume = saved_state(loader);
        assert_same(run_source(relayed(data), options), trace_from(whole, step));
        take_turn(loader);
    }
    rf_loader_close(loader);
}
END_TEST

/* Had two layers the same stream, their draws would cancel, and leave those of the remaining layers. */
START_TEST(a_wrapped_stream_does_not_draw_what_its_wrapper_draws)
{
    const numbers data = {.style = SEEKABLE, .length = 4};
    const rf_options options = {.workers = _i};
    const uint64_t draws[] = {0, run_numbers(data, options).turns->rows->draw,
                              run_source(relayed(data), options).turns->rows->draw,
                              run_source(relayed_source(relayed(data)), options).turns->rows->draw};

    for (size_t i = 0; i < COUNT_OF(draws); i++)
        for (size_t k = 0; k < i; k++)
            ck_assert_msg(draws[i] != draws[k], "%zu layers draw the same as %zu", i, k);
}
END_TEST

static rf_status open_twins(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    rf_reader **readers = *state = test_memory(2 * sizeof(rf_reader *));

    for (int i = 0; i < 2; i++)
        readers[i] = rf_reader_open(context, worker, error);
    return RF_OK;
}

static void close_twins(void *state)
{
    for (int i = 0; i < 2; i++)
        rf_reader_close(((rf_reader **)state)[i]);
}

/* Gives the first draw of each reader's stream of one shard, as the value and the draw. */
static rf_status get_twins(void *state, uint64_t index, rf_sample *sample)
{
    const rf_shard shard = {.size = sizeof shard, .count = 1};
    const rf_sample *inner;

    (void)index;
    for (int i = 0; i < 2; i++) {
        rf_iterator *stream = rf_iterator_open(((rf_reader **)state)[i], &shard, NULL, 0, NULL);
        require(rf_iterator_next(stream, sample, &inner) == RF_OK);
        rf_sample_copy(sample, i ? DRAW : VALUE, inner, DRAW);
        rf_iterator_close(stream);
    }
    return RF_OK;
}

START_TEST(sibling_streams_draw_apart_and_the_same_in_every_worker)
{
    rf_source *inner = numbers_source(&(numbers){.style = SEEKABLE, .length = 1});
    rf_source *twins = map_source((rf_map_spec){.fields = rf_source_describe(inner)->fields,
                                                .field_count = ECHO,
                                                .context = inner,
                                                .length = 4,
                                                .get = get_twins,
                                                .worker_open = open_twins,
                                                .worker_close = close_twins,
                                                .destroy = drop_inner});
    const trace t = run_source(rf_source_retain(twins), (rf_options){0});

    ck_assert_uint_ne(t.turns->rows->value, t.turns->rows->draw);
    assert_same(run_source(rf_source_retain(twins), (rf_options){0}), t);
    assert_same(run_source(twins, (rf_options){.workers = 2, .round_robin = true}), t);
}
END_TEST

static uint64_t draw_at_five(rf_source *source)
{
    return run_source(source, (rf_options){.seed = 42, .epoch = 3}).turns[5].rows->draw;
}

/* Resumed runs depend on these, as on the values in tests/plan/golden.c. Those after ^ are the wrapper's own draws. */
START_TEST(the_random_streams_of_wrapped_sources_are_pinned)
{
    const rf_map_spec filled = {.length = 10, .get_batch = fill_backwards};

    ck_assert_uint_eq(draw_at_five(doubled((numbers){.length = 5}, 10)), 0x0172d1ab59d608c1 ^ 0xdc6d258933a22699);
    ck_assert_uint_eq(draw_at_five(wrapped((numbers){.length = 10}, filled)), 0xa29a278ea2eac9c5);
    ck_assert_uint_eq(draw_at_five(relayed((numbers){.style = SEEKABLE, .length = 10})),
                      0x3acb3f85323c14f0 ^ 0xd6c7cc185661426e);
}
END_TEST

static void assert_fails(rf_source *source, int workers, const char *complaint)
{
    rf_loader *loader = open_source(source, (rf_options){.workers = workers, .shards = 2});

    assert_contains(next_error(loader, RF_ERR_ARGUMENT)->message, complaint);
    rf_loader_close(loader);
}

START_TEST(a_source_is_read_only_as_it_can_be)
{
    assert_fails(doubled((numbers){.style = SEEKABLE, .length = 4}, 8), _i, "needs a map-style source");
    assert_fails(relayed((numbers){.length = 4}), _i, "needs an iterable source");
    assert_fails(relayed((numbers){.style = SEEKABLE, .max_shards = 1}), _i, "splits into at most 1");
}
END_TEST

START_TEST(a_cursor_from_elsewhere_is_refused)
{
    rf_source *source = numbers_source(&(numbers){.style = SEEKABLE, .length = 4});
    rf_reader *reader = rf_reader_open(source, &(rf_worker){.size = sizeof(rf_worker)}, NULL);
    const char text[] = "sixty-four bytes or so of text, which no stream has ever told";
    rf_error error;

    rf_source_close(source); /* the reader holds its own reference */
    for (size_t size = 0; size < sizeof text; size++) {
        ck_assert_ptr_null(
            rf_iterator_open(reader, &(rf_shard){.size = sizeof(rf_shard), .count = 1}, text, size, &error));
        ck_assert_int_eq(error.status, RF_ERR_STATE);
    }
    rf_reader_close(reader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("wrappers");
    TCase *tests = add_case(suite, "wrappers");

    tcase_add_loop_test(tests, a_wrapper_reads_by_index_and_a_repeated_sample_draws_anew, 0, 3);
    tcase_add_loop_test(tests, a_wrapped_source_can_fill_the_wrappers_rows, 0, 4);
    tcase_add_test(tests, rows_or_fields_that_cannot_be_filled_are_refused);
    tcase_add_loop_test(tests, an_inner_failure_is_blamed_on_the_wrappers_sample, 0, 2);
    tcase_add_loop_test(tests, a_wrapped_stream_gives_the_same_values_and_resumes_from_every_step, 0,
                        COUNT_OF(inner_streams));
    tcase_add_loop_test(tests, a_wrapped_stream_does_not_draw_what_its_wrapper_draws, 0, 2);
    tcase_add_test(tests, sibling_streams_draw_apart_and_the_same_in_every_worker);
    tcase_add_test(tests, the_random_streams_of_wrapped_sources_are_pinned);
    tcase_add_loop_test(tests, a_source_is_read_only_as_it_can_be, 0, 2);
    tcase_add_test(tests, a_cursor_from_elsewhere_is_refused);
    return suite;
}

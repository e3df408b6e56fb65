/* Transforms, and the life of a source's stages. A loop test's number picks the style and the workers. */
#include <stdio.h>

#include "support/fixture.h"

enum { VARIANTS = 6 };
#define STYLE (_i % 2 ? SEEKABLE : INDEXED)
#define WORKERS (_i / 2 * 3 / 2) /* 0, 1 or 3: the last is more than can read an unsplit stream */

static uint64_t number_in(const rf_sample *sample, size_t field)
{
    return *(const uint64_t *)rf_sample_value(sample, field, NULL);
}

static rf_status spell(void *context, const rf_sample *in, rf_sample *out)
{
    char text[24];

    (void)context;
    if (number_in(in, VALUE) == 1)
        return rf_sample_set_null(out, 0);
    return rf_sample_write(out, 0, text, (size_t)snprintf(text, sizeof text, "%d", (int)number_in(in, VALUE) * 4));
}

/* It adds to the copy that it is given. */
static rf_status exclaim(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    if (!rf_sample_is_null(in, 0)) {
        const size_t length = (size_t)rf_sample_shape(in, 0)[0];
        ((char *)rf_sample_resize(out, 0, length + 1))[length] = '!';
    }
    return RF_OK;
}

static rf_status label(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    *(uint8_t *)rf_sample_data(out, 0) = (uint8_t)(10 * rf_sample_epoch(out) + rf_sample_id(out));
    return rf_sample_copy(out, 1, in, 0);
}

START_TEST(transforms_chain_and_may_change_the_fields)
{
    const rf_field word = {.name = "word", .dtype = RF_TEXT, .nullable = true};
    const rf_field last[] = {{.name = "label", .dtype = RF_UINT8},
                             {.name = "shout", .dtype = RF_TEXT, .nullable = true, .padded = true}};
    rf_source *source =
        numbers_source(&(numbers){.style = STYLE, .length = 4, .max_shards = 1, .ragged = true, .fingerprint = "n"});

    source = transformed_source(
        source, (rf_transform_spec){.fields = &word, .field_count = 1, .transform = spell, .fingerprint = "s"});
    source = transformed_source(source, (rf_transform_spec){.transform = exclaim});
    source = transformed_source(
        source, (rf_transform_spec){.fields = last, .field_count = 2, .transform = label, .fingerprint = "l"});

    const rf_source_info *info = rf_source_describe(source);
    ck_assert_uint_eq(info->field_count, 2);
    ck_assert_str_eq(info->fields[1].name, "shout");
    ck_assert_str_eq(info->fingerprint, "n|s|l");
    ck_assert_int_eq(info->iterable, STYLE != INDEXED);

    rf_loader *loader = open_source(source, (rf_options){.batch_size = 5, .workers = WORKERS, .epoch = 2});
    rf_batch *batch = next_batch(loader);
    ck_assert_mem_eq(rf_batch_data(batch, 0), ((uint8_t[]){20, 21, 22, 23}), 4);
    ck_assert_uint_eq(rf_batch_bytes(batch, 1), 12);
    ck_assert_mem_eq(rf_batch_data(batch, 1), ((char[]){'0', '!', 0, 0, 0, 0, '8', '!', 0, '1', '2', '!'}), 12);
    ck_assert_mem_eq(rf_batch_nulls(batch, 1), ((bool[]){false, true, false, false}), 4);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

static rf_status draw(void *context, const rf_sample *in, rf_sample *out)
{
    (void)in;
    for (int waste = context ? *(int *)context : 0; waste > 0; waste--)
        rf_sample_random(out);
    *(uint64_t *)rf_sample_data(out, DRAW) = rf_sample_random(out);
    return RF_OK;
}

/* What the last of some transforms draws, when each first wastes that many draws. */
static uint64_t last_draw(int variant, int *wastes, size_t count)
{
    const int _i = variant;
    rf_source *source = numbers_source(&(numbers){.style = STYLE, .length = 9, .max_shards = 1});

    for (size_t i = 0; i < count; i++)
        source = transformed_source(source, (rf_transform_spec){.context = &wastes[i], .transform = draw});

    rf_loader *loader = open_source(source, (rf_options){.batch_size = 4, .workers = WORKERS});
    const uint64_t found = take_turn(loader).rows[3].draw;
    rf_loader_close(loader);
    return found;
}

START_TEST(each_transform_has_a_random_stream_of_its_own)
{
    const uint64_t draws[] = {last_draw(_i, NULL, 0), last_draw(_i, (int[]){0}, 1), last_draw(_i, (int[]){1}, 1),
                              last_draw(_i, (int[]){0, 0}, 2), last_draw(_i, (int[]){0, 1}, 2)};

    for (size_t i = 0; i < COUNT_OF(draws); i++)
        for (size_t k = 0; k < i; k++)
            ck_assert_uint_ne(draws[i], draws[k]);
    ck_assert_uint_eq(last_draw(_i, (int[]){5, 0}, 2), draws[3]);
    ck_assert_uint_eq(last_draw(0, (int[]){0, 0}, 2), draws[3]);
}
END_TEST

/* No call returns until four are under way at once. */
static rf_status meet(void *context, const rf_sample *in, rf_sample *out)
{
    _Atomic int *arrived = context;

    (void)in, (void)out;
    ++*arrived;
    await(*arrived >= 4);
    return RF_OK;
}

START_TEST(a_transform_runs_on_all_workers_over_a_source_that_one_reads)
{
    const numbers data = {.style = (numbers_style)_i, .length = 10, .max_shards = 1};
    const rf_transform_spec spec = {.context = shared_memory(sizeof(int)), .transform = meet};
    rf_loader *loader =
        open_source(transformed_source(numbers_source(&data), spec), (rf_options){.workers = 4, .epochs = 1});

    assert_trace(take_epoch(loader), "0|1|2|3|4|5|6|7|8|9|.");
    ck_assert_uint_eq(counts()->opens, 1);
    ck_assert_uint_eq(counts()->loads, 10);
    rf_loader_close(loader);
}
END_TEST

typedef struct {
    _Atomic int opened, closed, destroyed;
    rf_worker seen[3];
    bool refuses;
} life;

typedef struct {
    life *life;
    uint64_t mark;
} own_state;

static rf_status open_own(void *context, const rf_worker *worker, void **state, rf_error *error)
{
    life *l = context;

    if (l->refuses)
        return rf_error_set(error, RF_ERR_FILE, "no licence server");

    own_state *own = *state = test_memory(sizeof *own);
    *own = (own_state){l, 1000};
    l->seen[worker->index] = *worker;
    l->opened++;
    return RF_OK;
}

static rf_status add_mark(void *state, const rf_sample *in, rf_sample *out)
{
    *(uint64_t *)rf_sample_data(out, VALUE) = number_in(in, VALUE) + ((own_state *)state)->mark;
    return RF_OK;
}

static void close_own(void *state)
{
    ((own_state *)state)->life->closed++;
}

static void destroy(void *context)
{
    ((life *)context)->destroyed++;
}

static rf_source *with_life(rf_source *source, life *l)
{
    return transformed_source(source, (rf_transform_spec){.context = l,
                                                          .transform = add_mark,
                                                          .worker_open = open_own,
                                                          .worker_close = close_own,
                                                          .destroy = destroy});
}

START_TEST(each_worker_opens_and_closes_once_and_the_loader_keeps_its_source)
{
    life *l = shared_memory(sizeof *l);
    const int workers = WORKERS ? WORKERS : 1;
    const rf_options options = {.workers = WORKERS, .rank = 1, .world_size = 2, .uneven_ranks = true, .seed = 9};
    rf_loader *loader = open_source(with_life(numbers_source(&(numbers){.style = STYLE, .length = 4}), l), options);

    assert_trace(take_turns(loader, 6), "1001|1003|.1001|1003|.");
    await(l->opened == workers);
    ck_assert(!l->closed && !l->destroyed);
    rf_loader_close(loader);
    ck_assert_int_eq(l->opened, workers);
    ck_assert_int_eq(l->closed, workers);
    ck_assert_int_eq(l->destroyed, 1);
    for (const rf_worker *w = l->seen; w < l->seen + workers; w++)
        ck_assert(w->size == sizeof *w && w->count == workers && w->rank == 1 && w->world_size == 2 && w->seed == 9);
}
END_TEST

START_TEST(a_stage_that_cannot_open_is_an_error_and_those_before_it_are_closed)
{
    life *l = shared_memory(2 * sizeof *l);

    l[1].refuses = true;

    rf_source *source = with_life(with_life(numbers_source(&(numbers){.style = STYLE, .length = 4}), l), l + 1);
    rf_loader *loader = open_source(source, (rf_options){.workers = WORKERS});
    for (int i = 0; i < 6; i++) /* more often than there are batches */
        assert_contains(next_error(loader, RF_ERR_FILE)->message, "could not start: no licence server");
    rf_loader_close(loader);
    ck_assert_int_gt(l[0].closed, 0);
    ck_assert_int_eq(l[0].closed, l[0].opened);
    ck_assert(!l[1].closed && l[0].destroyed == 1 && l[1].destroyed == 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("transform");
    TCase *tests = add_case(suite, "transform");

    tcase_add_loop_test(tests, transforms_chain_and_may_change_the_fields, 0, VARIANTS);
    tcase_add_loop_test(tests, each_transform_has_a_random_stream_of_its_own, 0, VARIANTS);
    tcase_add_loop_test(tests, a_transform_runs_on_all_workers_over_a_source_that_one_reads, SEEKABLE, ONE_PASS + 1);
    tcase_add_loop_test(tests, each_worker_opens_and_closes_once_and_the_loader_keeps_its_source, 0, VARIANTS);
    tcase_add_loop_test(tests, a_stage_that_cannot_open_is_an_error_and_those_before_it_are_closed, 0, VARIANTS);
    return suite;
}

/* Pushing and uniform sampling, in one process. */
#include <math.h>

#include "replay/cases.h"

START_TEST(the_latest_rows_are_kept_and_drawn_alike)
{
    const uint64_t capacity = (uint64_t[]){1, 2, 7, 64, 257}[_i];
    rf_replay *r = make((rf_replay_spec){.capacity = capacity});
    uint64_t pushed = 0;

    for (uint64_t count = 1; count < 2000; count *= 5) {
        push(r, pushed, count, false);
        pushed += count;

        const uint64_t held = min_u64(pushed, capacity);
        ck_assert_uint_eq(rf_replay_pushed(r), pushed);
        ck_assert_uint_eq(rf_replay_length(r), held);
        assert_frequencies(r, (rf_replay_draw){0}, pushed - held, NULL, held);

        const batch *b = sample(r, 200, (rf_replay_draw){.beta = 1});
        for (size_t i = 0; i < 200; i++)
            require(b->ids[i] == b->keys[i] && b->weights[i] == 1);
    }
    assert_nothing_lost(r);
    rf_replay_close(r);
}
END_TEST

START_TEST(values_of_every_size_come_back_and_touch_nothing_else)
{
    for (size_t size = 0; size < 20000; size += size < 140 ? 1 : 9000) {
        const rf_field fields[] = {{.name = "a", .dtype = RF_UINT8, .ndim = 1, .shape = {(int64_t)size}},
                                   {.name = "b", .dtype = RF_BFLOAT16}};
        const rf_replay_spec spec = {.size = sizeof spec, .fields = fields, .field_count = 2, .capacity = 2};
        rf_replay *r = rf_replay_create(&spec, NULL);
        unsigned char *in = test_memory(3 * size + 1), *out = test_memory(5 * size + 1);
        uint16_t rows[5];

        for (size_t i = 0; i < 3 * size; i++)
            in[i] = (unsigned char)(1 + i % 251);
        require(rf_replay_push(r, (const void *[]){in, (uint16_t[]){0, 1, 2}}, 3, NULL, NULL) == RF_OK);
        require(rf_replay_sample(r, (void *[]){out, rows}, 5, NULL, NULL) == RF_OK);
        for (size_t i = 0; i < 5; i++)
            require((rows[i] == 1 || rows[i] == 2) && memcmp(out + i * size, in + rows[i] * size, size) == 0);
        require(out[5 * size] == 0);
        rf_replay_close(r);
    }
}
END_TEST

static bool next_draws_agree(rf_replay *a, rf_replay *b)
{
    const batch first = *sample(a, 50, (rf_replay_draw){0});

    return memcmp(first.keys, sample(b, 50, (rf_replay_draw){0})->keys, 50 * sizeof *first.keys) == 0;
}

START_TEST(the_seed_decides_the_draws_and_no_two_calls_repeat)
{
    rf_replay *r[4];

    for (int i = 0; i < 3; i++) {
        r[i] = make((rf_replay_spec){.capacity = 100, .seed = 5 + (i == 2), .alpha = _i, .episode_ends = row_ends});
        push(r[i], 0, 100, _i);
    }
    r[3] = attach(r[0]);
    assert_refused(rf_replay_sample(r[0], COLUMNS(&unread), 1,
                                    &(rf_replay_draw){.size = sizeof(rf_replay_draw), .steps = 11}, &error),
                   RF_ERR_STATE, "run of 11");
    ck_assert(!next_draws_agree(r[1], r[2]));
    sample(r[0], 1, (rf_replay_draw){0});
    ck_assert(next_draws_agree(r[0], r[1]));
    ck_assert(!next_draws_agree(r[0], r[3]));
    for (int i = 0; i < 4; i++)
        rf_replay_close(r[i]);
}
END_TEST

START_TEST(a_bad_spec_is_refused)
{
    const struct {
        rf_field field;
        rf_replay_spec spec;
        const char *text;
    } cases[] = {
        {row_fields[0], {.capacity = 0}, "`capacity` is 0"},
        {row_fields[0], {.capacity = (UINT64_C(1) << 32) + 1}, "1 to 2^32"},
        {row_fields[0], {.capacity = 1, .alpha = NAN}, "`alpha` is nan"},
        {row_fields[0], {.capacity = 1, .alpha = -1}, "`alpha` is -1"},
        {row_fields[0], {.capacity = 1, .max_pushers = 4097}, "the most is 4096"},
        {row_fields[0], {.capacity = 1, .episode_ends = row_ends}, "no field \"end\" among key:uint64"},
        {{.name = "end", .dtype = RF_BOOL, .ndim = 1, .shape = {2}}, {.capacity = 1, .episode_ends = row_ends}, "one"},
        {{.name = "a", .dtype = RF_TEXT}, {.capacity = 1}, "\"a\" varies in size"},
        {{.name = "a", .dtype = RF_INT8, .ndim = 1, .shape = {RF_VARIABLE}}, {.capacity = 1}, "varies in size"},
        {{.name = "a", .dtype = RF_INT8, .nullable = true}, {.capacity = 1}, "nullable"},
        {{.name = "_id", .dtype = RF_INT8}, {.capacity = 1}, "choose another"},
        {{.name = "a"}, {.capacity = 1}, "`dtype` is 0"},
    };
    const rf_field huge = {.name = "a", .dtype = RF_INT8, .ndim = 1, .shape = {INT64_C(1) << 40}};
    rf_replay_spec spec;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        spec = cases[i].spec;
        spec.size = sizeof spec;
        spec.fields = &cases[i].field;
        spec.field_count = 1;
        assert_refused(rf_replay_create(&spec, &error), RF_ERR_ARGUMENT, cases[i].text);
    }
    spec = (rf_replay_spec){.size = sizeof spec, .fields = &huge, .capacity = 1, .max_pushers = 60};
    assert_refused(rf_replay_create(&spec, &error), RF_ERR_ARGUMENT, "1 to 1024 fields, not 0");
    for (spec.field_count = 1; spec.capacity <= UINT64_C(1) << 32; spec.capacity <<= 16)
        assert_refused(rf_replay_create(&spec, &error), RF_ERR_MEMORY, "more memory than the machine has");
    assert_refused(rf_replay_create(NULL, &error), RF_ERR_ARGUMENT, "NULL");
}
END_TEST

START_TEST(a_bad_call_is_refused_and_changes_nothing)
{
    rf_replay *r = make((rf_replay_spec){.capacity = 4});
    rf_replay_draw draw = {.size = sizeof draw, .steps = 2};
    batch *b = test_memory(sizeof *b);

    assert_refused(rf_replay_sample(r, COLUMNS(b), 1, NULL, &error), RF_ERR_STATE, "is empty");
    assert_refused(rf_replay_push(r, (const void *[]){b->keys, NULL, b->ends}, 1, NULL, &error), RF_ERR_ARGUMENT,
                   "\"words\" is NULL");
    assert_refused(rf_replay_push(r, (const void **)COLUMNS(b), 1, (double[]){1}, &error), RF_ERR_ARGUMENT, "`alpha`");
    ck_assert_int_eq(rf_replay_push(r, NULL, 0, NULL, NULL), RF_OK);
    ck_assert_uint_eq(rf_replay_pushed(r), 0);
    push(r, 0, 4, false);
    assert_refused(rf_replay_update(r, b->ids, (double[]){1}, 1, &error), RF_ERR_ARGUMENT, "keeps no priorities");
    assert_refused(rf_replay_sample(r, NULL, 1, NULL, &error), RF_ERR_ARGUMENT, "\"key\" is NULL");
    assert_refused(rf_replay_sample(r, COLUMNS(b), 1, &draw, &error), RF_ERR_ARGUMENT, "`episode_ends`");
    draw = (rf_replay_draw){.size = sizeof draw, .beta = NAN};
    assert_refused(rf_replay_sample(r, COLUMNS(b), 1, &draw, &error), RF_ERR_ARGUMENT, "`beta` is nan");
    assert_refused(rf_replay_wait(r, 5, 0, &error), RF_ERR_ARGUMENT, "never hold 5");
    assert_refused(rf_replay_wait(r, 1, NAN, &error), RF_ERR_ARGUMENT, "timeout is nan");
    assert_frequencies(r, (rf_replay_draw){0}, 0, NULL, 4);
    rf_replay_close(r);
}
END_TEST

void add_row_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_latest_rows_are_kept_and_drawn_alike, 0, 5);
    tcase_add_test(tests, values_of_every_size_come_back_and_touch_nothing_else);
    tcase_add_loop_test(tests, the_seed_decides_the_draws_and_no_two_calls_repeat, 0, 2);
    tcase_add_test(tests, a_bad_spec_is_refused);
    tcase_add_test(tests, a_bad_call_is_refused_and_changes_nothing);
}

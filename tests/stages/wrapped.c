/* Stages beneath a concatenation, a range or a zip, which a plan does not go through. */
#include <stdio.h>

#include "support/fixture.h"

enum { RECORDS = 200, BATCH = 8, FATAL_RECORD = 43 };

typedef enum { IN_CONCAT, IN_RANGE, IN_ZIP, WRAPPERS } wrapper;

static const rf_field number_field = {.name = "n", .dtype = RF_INT64};

static struct {
    _Atomic unsigned calls[RECORDS];
    _Atomic bool crashes; /* once */
} * seen;

static void forget_calls(void)
{
    seen = shared_memory(sizeof *seen);
}

static rf_source *replace(rf_source *source, rf_source *result, const rf_error *error)
{
    require_msg(result, "%s", error->message);
    rf_source_close(source);
    return result;
}

/* One small part, which shards can only share. */
static rf_source *records(const char *options)
{
    const char *path = scratch_path("numbers.jsonl");
    FILE *file = fopen(path, "wx");
    rf_error error;

    for (int n = 0; file && n < RECORDS; n++)
        fprintf(file, "{\"n\": %d}\n", n);
    if (file)
        fclose(file);
    return replace(NULL, rf_source_open(path, options, &error), &error);
}

static rf_source *wrapped(rf_source *source, wrapper kind)
{
    rf_error error;

    if (kind == IN_RANGE)
        return replace(source, rf_source_range(source, 0, RF_UNLIMITED, 1, &error), &error);
    if (kind == IN_ZIP)
        return replace(source, rf_source_zip(&source, NULL, 1, &error), &error);
    return replace(source, rf_source_concat(&source, 1, &error), &error);
}

static int64_t number_of(const rf_sample *sample)
{
    return *(const int64_t *)rf_sample_value(sample, 0, NULL);
}

static rf_status give_twice(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    seen->calls[number_of(in)]++;
    for (int copy = 0; copy < 2; copy++) {
        rf_sample_copy(out, 0, in, 0);
        rf_sample_emit(out);
    }
    return RF_OK;
}

static rf_source *doubled(void)
{
    const rf_flat_map_spec spec = {.size = sizeof spec, .flat_map = give_twice};
    rf_source *source = records(NULL);
    rf_error error;

    return replace(source, rf_source_flat_map(source, &spec, &error), &error);
}

/* Writes an epoch's numbers, and returns how many. */
static size_t read_all(rf_source *source, rf_options options, int64_t values[2 * RECORDS])
{
    size_t count = 0;
    rf_batch *batch;
    rf_status status;
    rf_error error;

    options.batch_size = BATCH;
    options.epochs = 1;

    rf_loader *loader = open_source(source, options);
    while ((status = rf_loader_next(loader, &batch, &error)) == RF_OK) {
        require(count + rf_batch_size(batch) <= 2 * RECORDS);
        memcpy(values + count, rf_batch_data(batch, 0), rf_batch_bytes(batch, 0));
        count += rf_batch_size(batch);
        rf_batch_release(batch);
    }
    require_msg(status == RF_END, "%s", error.message);
    rf_loader_close(loader);
    return count;
}

static void require_one_call_each(void)
{
    for (size_t n = 0; n < RECORDS; n++)
        require_msg(seen->calls[n] == 1, "it ran %u times on %zu", seen->calls[n], n);
}

START_TEST(a_shuffle_runs_a_wrapped_stage_once_on_each_sample)
{
    int64_t values[2 * RECORDS];

    forget_calls();
    ck_assert_uint_eq(read_all(wrapped(doubled(), (wrapper)_i), (rf_options){.shuffle = true}, values), 2 * RECORDS);
    require_one_call_each();
}
END_TEST

static rf_status copy_number(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    return rf_sample_copy(out, 0, in, 0);
}

START_TEST(a_split_of_concatenated_stages_has_each_record_on_one_side)
{
    const rf_transform_spec copy = {.fields = &number_field, .field_count = 1, .transform = copy_number};

    forget_calls();
    for (int side = 0; side < 2; side++) {
        rf_source *whole = wrapped(transformed_source(wrapped(doubled(), IN_CONCAT), copy), IN_CONCAT);
        int64_t values[2 * RECORDS];
        unsigned copies[RECORDS] = {0};
        rf_error error;

        rf_source *half = replace(whole, rf_source_split(whole, side / 2.0, (side + 1) / 2.0, 1, &error), &error);
        const size_t count = read_all(half, (rf_options){0}, values);
        require(count > RECORDS / 2);
        for (size_t i = 0; i < count; i++)
            copies[values[i]]++;
        for (size_t i = 0; i < count; i++)
            ck_assert_uint_eq(copies[values[i]], 2);
    }
    require_one_call_each();
}
END_TEST

START_TEST(a_split_that_cannot_reach_the_records_is_refused)
{
    rf_source *whole = wrapped(wrapped(doubled(), (wrapper)_i), IN_CONCAT);
    rf_error error;

    require(!rf_source_split(whole, 0, 0.5, 1, &error));
    ck_assert_int_eq(error.status, RF_ERR_UNSUPPORTED);
    require_msg(strstr(error.message, _i == IN_ZIP ? "take the zip of each" : "take the slice of each"), "%s",
                error.message);
    rf_source_close(whole);
}
END_TEST

static rf_status reverse_rows(void *context, rf_sample *in, size_t count, rf_sample *out)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        rf_sample_select(in, count - 1 - i);
        rf_sample_select(out, i);
        if (number_of(in) == FATAL_RECORD && atomic_exchange(&seen->crashes, false))
            _exit(1);
        rf_sample_copy(out, 0, in, 0);
    }
    return RF_OK;
}

START_TEST(a_wrapped_batched_transform_gets_the_same_rows_after_a_crash)
{
    const rf_transform_spec spec = {.transform_batch = reverse_rows};
    int64_t values[2 * RECORDS];

    forget_calls();
    seen->crashes = true;

    rf_source *source = wrapped(transformed_source(records("{\"mode\": \"map\"}"), spec), (wrapper)_i);
    ck_assert_uint_eq(read_all(wrapped(source, IN_RANGE), (rf_options){.workers = 1}, values), RECORDS);
    require(!seen->crashes);
    for (int64_t i = 0; i < RECORDS; i++)
        ck_assert_int_eq(values[i], i / BATCH * BATCH + BATCH - 1 - i % BATCH);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("wrapped");
    TCase *promises = add_case(suite, "promises");

    tcase_add_loop_test(promises, a_shuffle_runs_a_wrapped_stage_once_on_each_sample, 0, WRAPPERS);
    tcase_add_test(promises, a_split_of_concatenated_stages_has_each_record_on_one_side);
    tcase_add_loop_test(promises, a_split_that_cannot_reach_the_records_is_refused, IN_RANGE, WRAPPERS);
    tcase_add_loop_test(promises, a_wrapped_batched_transform_gets_the_same_rows_after_a_crash, 0, WRAPPERS);
    return suite;
}

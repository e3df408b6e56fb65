/* Arrays in the caller's memory. */
#include <stdlib.h>

#include "loaders/fixtures.h"

static rf_arrays_spec spec_of(const rf_field *field, const rf_array *array, uint64_t length)
{
    return (rf_arrays_spec){
        .size = sizeof(rf_arrays_spec), .fields = field, .field_count = 1, .arrays = array, .length = length};
}

/* The rows as text, which must be the same in both styles; or the refusal. */
static const char *read_array(rf_field field, rf_array array, uint64_t length)
{
    const rf_options options = {.batch_size = 2, .shards = 1, .on_error = RF_ON_ERROR_SKIP};
    rf_arrays_spec spec = spec_of(&field, &array, length);
    rf_error error;

    field.name = "x";
    rf_source *map = rf_source_from_arrays(&spec, &error);
    if (!map) {
        ck_assert_int_eq(error.status, RF_ERR_ARGUMENT);
        return text_of("%s", error.message);
    }
    spec.iterable = true;

    rf_source *iterable = rf_source_from_arrays(&spec, NULL);
    const char *text = read_source(map, (rf_options){.batch_size = 2, .on_error = RF_ON_ERROR_SKIP});
    ck_assert(rf_source_describe(iterable)->iterable);
    if (!strstr(text, "skipped") && !strstr(text, "error"))
        assert_same_text(read_source(iterable, options), text);
    rf_source_close(map);
    rf_source_close(iterable);
    return text;
}

static const char *two_rows(const char *first, const char *second)
{
    return text_of("{\"x\":%s}\n{\"x\":%s}\n", first, second);
}

START_TEST(strides_may_be_anything)
{
    static const int16_t n[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    const rf_field field = {.dtype = RF_INT16, .ndim = 2, .shape = {2, 2}};

    assert_same_text(read_array(field, (rf_array){.data = n}, 2), two_rows("[[0,1],[2,3]]", "[[4,5],[6,7]]"));
    assert_same_text(read_array(field, (rf_array){.data = n, .strides = (int64_t[]){12, 6, 2}}, 2),
                     two_rows("[[0,1],[3,4]]", "[[6,7],[9,10]]"));
    assert_same_text(read_array(field, (rf_array){.data = n, .strides = (int64_t[]){2, 4, 8}}, 2),
                     two_rows("[[0,4],[2,6]]", "[[1,5],[3,7]]"));
    assert_same_text(read_array(field, (rf_array){.data = n + 11, .strides = (int64_t[]){-8, -4, -2}}, 2),
                     two_rows("[[11,10],[9,8]]", "[[7,6],[5,4]]"));
    assert_same_text(read_array(field, (rf_array){.data = n, .strides = (int64_t[]){0, 2, 0}}, 2),
                     two_rows("[[0,0],[1,1]]", "[[0,0],[1,1]]"));
    assert_same_text(
        read_array((rf_field){.dtype = RF_UINT16}, (rf_array){.data = &"?\1\0\0\2"[1], .swapped = true}, 2),
        two_rows("256", "2"));
    assert_same_text(read_array((rf_field){.dtype = RF_INT8, .ndim = 1}, (rf_array){0}, 2), two_rows("[]", "[]"));
}
END_TEST

START_TEST(strings_lists_and_nulls_are_read)
{
    const int64_t offsets[] = {2, 2, 6};
    const bool nulls[] = {true, false};
    const rf_field text = {.dtype = RF_TEXT, .nullable = true};
    const rf_field pairs = {.dtype = RF_INT8, .ndim = 2, .shape = {RF_VARIABLE, 2}};

    assert_same_text(read_array(text, (rf_array){.data = "abcdef", .offsets = offsets}, 2),
                     two_rows("\"\"", "\"cdef\""));
    assert_same_text(read_array(text, (rf_array){.data = "abcd\0\0", .width = 3, .nulls = nulls}, 2),
                     two_rows("null", "\"d\""));
    assert_same_text(read_array(text, (rf_array){.data = U"\u00E9\0ab", .width = 8, .utf32 = true}, 2),
                     two_rows("\"\xC3\xA9\"", "\"ab\""));
    assert_same_text(read_array(pairs, (rf_array){.data = "\1\2\3\4\5\6", .offsets = offsets}, 2),
                     two_rows("[]", "[[3,4],[5,6]]"));
    assert_same_text(
        read_array((rf_field){.dtype = RF_INT8, .nullable = true}, (rf_array){.data = "\1\2", .nulls = nulls}, 2),
        two_rows("null", "2"));
}
END_TEST

static void count_call(void *calls)
{
    ++*(int *)calls;
}

/* Batches are larger than the rows that are gathered at once. */
static void assert_shuffled_rows(rf_dtype dtype, int64_t width, int workers)
{
    enum { ROWS = 1500 };
    const rf_field field = {.name = "x", .dtype = dtype, .ndim = 1, .shape = {width}};
    const size_t size = rf_dtype_size(field.dtype) * (size_t)field.shape[0];
    const rf_options options = {.size = sizeof options, .batch_size = 700, .workers = workers, .shuffle = true};
    unsigned char *data = keep(malloc(ROWS * size));
    const rf_array array = {.data = data};
    rf_arrays_spec spec = spec_of(&field, &array, ROWS);
    size_t rows = 0, wrong = 0;
    int destroyed = 0;
    rf_batch *batch;

    for (size_t i = 0; i < ROWS * size; i++)
        data[i] = (unsigned char)(i * i % 251 % (field.dtype == RF_BOOL ? 2 : 256));
    spec.context = &destroyed;
    spec.destroy = count_call;

    rf_source *source = rf_source_from_arrays(&spec, NULL);
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_source_close(source);
    for (; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch))
        for (size_t row = 0; row < rf_batch_size(batch); row++, rows++)
            wrong +=
                !!memcmp((char *)rf_batch_data(batch, 0) + row * size, data + rf_batch_ids(batch)[row] * size, size);
    ck_assert_uint_eq(rows, ROWS);
    ck_assert_uint_eq(wrong, 0);
    ck_assert_int_eq(destroyed, 0);
    rf_loader_close(loader);
    ck_assert_int_eq(destroyed, 1);
}

START_TEST(shuffled_rows_of_every_type_hold_their_own_bytes)
{
    assert_shuffled_rows((rf_dtype)_i, _i * _i % 37, 1);
}
END_TEST

/* Each way of copying ends at a power of two. */
START_TEST(so_do_rows_of_every_size)
{
    for (int64_t power = 2; power <= 4096; power *= 2)
        for (int64_t size = power - 1; size <= power + 1; size++)
            assert_shuffled_rows(RF_UINT8, size, 0);
}
END_TEST

START_TEST(an_array_that_does_not_fit_its_field_is_refused)
{
    static const int64_t offsets[2];
    static const bool nulls[1];
    static const struct {
        rf_field field;
        rf_array array;
        const char *message;
    } cases[] = {
        {{.dtype = RF_INT8}, {0}, "`data` is NULL"},
        {{.dtype = RF_INT8, .ndim = 9}, {.data = ""}, "`ndim`"},
        {{.dtype = RF_INT8, .ndim = 1, .shape = {-5}}, {.data = ""}, "`shape[0]` is -5"},
        {{0}, {.data = ""}, "`dtype`"},
        {{.dtype = RF_INT8, .ndim = 1, .shape = {RF_VARIABLE}}, {.data = ""}, "give `offsets`"},
        {{.dtype = RF_INT8, .ndim = 2, .shape = {RF_VARIABLE, RF_VARIABLE}}, {.data = ""}, "only one dimension"},
        {{.dtype = RF_INT8}, {.data = "", .offsets = offsets}, "`offsets` is for"},
        {{.dtype = RF_TEXT}, {.data = "", .offsets = offsets, .utf32 = true}, "UTF-8"},
        {{.dtype = RF_TEXT}, {.data = ""}, "`offsets` or `width`"},
        {{.dtype = RF_TEXT}, {.data = "", .width = 6, .utf32 = true}, "multiple of 4"},
        {{.dtype = RF_INT8}, {.data = "", .width = 1}, "`width` is for"},
        {{.dtype = RF_INT8}, {.data = "", .nulls = nulls}, "not `nullable`"},
        {{.dtype = RF_INT8}, {.data = "", .reserved = {1}}, "`reserved`"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(read_array(cases[i].field, cases[i].array, 1), cases[i].message);
}
END_TEST

START_TEST(destroy_does_not_run_if_the_source_is_not_made)
{
    rf_arrays_spec spec = spec_of(&(rf_field){.dtype = RF_INT8}, &(rf_array){.data = ""}, 1);
    int destroyed = 0;

    spec.context = &destroyed;
    spec.destroy = count_call;
    ck_assert_ptr_null(rf_source_from_arrays(&spec, NULL));
    ck_assert_int_eq(destroyed, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("arrays in memory");
    TCase *tests = add_case(suite, "memory");

    tcase_add_test(tests, strides_may_be_anything);
    tcase_add_test(tests, strings_lists_and_nulls_are_read);
    tcase_add_loop_test(tests, shuffled_rows_of_every_type_hold_their_own_bytes, RF_BOOL, RF_FLOAT64 + 1);
    tcase_add_test(tests, so_do_rows_of_every_size);
    tcase_add_test(tests, an_array_that_does_not_fit_its_field_is_refused);
    tcase_add_test(tests, destroy_does_not_run_if_the_source_is_not_made);
    return suite;
}

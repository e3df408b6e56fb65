/* What a batch holds: each type and shape of field, ragged and padded rows, nulls, and rows of any size. */
#include "support/fixture.h"

typedef rf_status getter(void *context, uint64_t index, rf_sample *sample);

/* A loop test's number is the workers. With a depth of one, buffers are soon reused. */
static rf_loader *open_fields(const rf_field *fields, size_t count, getter *get, size_t batch_size, int workers)
{
    return open_source(map_source((rf_map_spec){.fields = fields, .field_count = count, .length = 1000, .get = get}),
                       (rf_options){.batch_size = batch_size, .workers = workers, .prefetch = 1});
}

static void assert_bytes(const void *found, const void *expected, size_t size, int line)
{
    ck_assert_msg(memcmp(found, expected, size) == 0, "the array at line %d differs", line);
}

#define assert_array(found, type, ...) \
    assert_bytes(found, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}), __LINE__)

#define assert_data(batch, field, type, ...)                                                  \
    do {                                                                                      \
        ck_assert_uint_eq(rf_batch_bytes(batch, field), sizeof((const type[]){__VA_ARGS__})); \
        assert_array(rf_batch_data(batch, field), type, __VA_ARGS__);                         \
    } while (0)

#define assert_shape(batch, field, ...)                                                               \
    do {                                                                                              \
        int64_t shape_[RF_MAX_DIMS + 1] = {0};                                                        \
        ck_assert_int_eq(rf_batch_shape(batch, field, shape_), COUNT_OF(((int64_t[]){__VA_ARGS__}))); \
        assert_array(shape_, int64_t, __VA_ARGS__);                                                   \
    } while (0)

static unsigned char pattern(uint64_t index, size_t field, size_t byte)
{
    return (unsigned char)(1 + (index * 31 + field * 7 + byte) % 251);
}

static void paint(unsigned char *data, size_t size, uint64_t index, size_t field)
{
    for (size_t i = 0; i < size; i++)
        data[i] = pattern(index, field, i);
}

static void assert_painted(const unsigned char *data, size_t size, uint64_t index, size_t field)
{
    for (size_t i = 0; i < size; i++)
        require_msg(data[i] == pattern(index, field, i), "byte %zu of field %zu of sample %d is wrong", i, field,
                    (int)index);
}

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {{"bool", 1},     {"int8", 1},    {"int16", 2},   {"int32", 4},  {"int64", 8},
              {"uint8", 1},    {"uint16", 2},  {"uint32", 4},  {"uint64", 8}, {"float16", 2},
              {"bfloat16", 2}, {"float32", 4}, {"float64", 8}, {"bytes", 1},  {"text", 1}};

static rf_status get_three_of_each(void *context, uint64_t index, rf_sample *sample)
{
    unsigned char value[24];

    (void)context;
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        paint(value, sizeof value, index, i);
        rf_sample_write(sample, i, value, 3 * dtypes[i].size);
    }
    return RF_OK;
}

START_TEST(every_dtype_arrives_in_one_batch)
{
    rf_field fields[COUNT_OF(dtypes)];
    size_t count;

    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        const int ndim = RF_BOOL + i < RF_BYTES;
        fields[i] = (rf_field){.name = dtypes[i].name, .dtype = RF_BOOL + i, .ndim = ndim, .shape = {3 * ndim}};
    }

    rf_loader *loader = open_fields(fields, COUNT_OF(fields), get_three_of_each, 5, _i);
    memset(fields, 0xFF, sizeof fields); /* the source has its own copy */
    rf_batch *batch = next_batch(loader);
    const rf_field *given = rf_batch_fields(batch, &count);
    ck_assert_uint_eq(count, COUNT_OF(dtypes));
    for (size_t i = 0; i < count; i++) {
        const unsigned char *data = rf_batch_data(batch, i);
        const size_t size = 3 * dtypes[i].size;

        ck_assert_str_eq(given[i].name, dtypes[i].name);
        ck_assert_str_eq(rf_dtype_name(given[i].dtype), dtypes[i].name);
        ck_assert_uint_eq(rf_dtype_size(given[i].dtype), dtypes[i].size);
        ck_assert_uint_eq((uintptr_t)data % 64, 0);
        ck_assert_uint_eq(rf_batch_bytes(batch, i), 5 * size);
        ck_assert_int_eq(rf_batch_offsets(batch, i) != NULL, given[i].dtype >= RF_BYTES);
        ck_assert_ptr_null(rf_batch_nulls(batch, i));
        for (size_t r = 0; r < 5; r++)
            assert_painted(data + r * size, size, r, i);
    }
    ck_assert_ptr_null(rf_batch_data(batch, count));
    ck_assert_uint_eq(rf_batch_bytes(batch, SIZE_MAX), 0);
    ck_assert_ptr_null(rf_dtype_name(0));
    ck_assert_uint_eq(rf_dtype_size(RF_TEXT + 1), 0);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

static rf_status get_eight_dimensions(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    paint(rf_sample_data(sample, 0), 2 * 3 * 2 * 2 * 5, index, 0);
    return RF_OK;
}

START_TEST(shapes_have_none_to_eight_dimensions)
{
    const rf_field fields[] = {{.name = "deep", .dtype = RF_UINT8, .ndim = 8, .shape = {2, 1, 3, 1, 2, 2, 1, 5}},
                               {.name = "scalar", .dtype = RF_INT32},
                               {.name = "empty", .dtype = RF_INT32, .ndim = 2, .shape = {0, 4}}};
    rf_loader *loader = open_fields(fields, 3, get_eight_dimensions, 4, _i);
    rf_batch *batch = next_batch(loader);

    assert_shape(batch, 0, 4, 2, 1, 3, 1, 2, 2, 1, 5);
    assert_shape(batch, 1, 4);
    assert_shape(batch, 2, 4, 0, 4);
    ck_assert_uint_eq(rf_batch_bytes(batch, 2), 0);
    ck_assert_ptr_null(rf_batch_row_shapes(batch, 0));
    for (size_t r = 0; r < 4; r++)
        assert_painted((unsigned char *)rf_batch_data(batch, 0) + r * 120, 120, r, 0);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

static rf_status get_pairs(void *context, uint64_t index, rf_sample *sample)
{
    static const size_t lengths[] = {2, 0, 3, 1};
    const int16_t pairs[] = {1, 2, 3, 4, 5, 6};

    (void)context;
    for (size_t field = 0; field < 2; field++) {
        rf_sample_write(sample, field, pairs, lengths[index % 4] * 2 * sizeof *pairs);
        rf_sample_write(sample, field + 2, "abc", lengths[index % 4]);
    }
    return RF_OK;
}

START_TEST(variable_rows_come_with_offsets_or_padded)
{
    const rf_field fields[] = {
        {.name = "ragged", .dtype = RF_INT16, .ndim = 2, .shape = {RF_VARIABLE, 2}},
        {.name = "padded", .dtype = RF_INT16, .ndim = 2, .shape = {2, RF_VARIABLE}, .padded = true},
        {.name = "text", .dtype = RF_TEXT},
        {.name = "padded bytes", .dtype = RF_BYTES, .padded = true}};
    rf_loader *loader = open_fields(fields, 4, get_pairs, 4, _i);
    rf_batch *batch = next_batch(loader);

    assert_data(batch, 0, int16_t, 1, 2, 3, 4, 1, 2, 3, 4, 5, 6, 1, 2);
    assert_shape(batch, 0, 12);
    assert_array(rf_batch_offsets(batch, 0), int64_t, 0, 4, 4, 10, 12);
    assert_array(rf_batch_row_shapes(batch, 0), int64_t, 2, 2, 0, 2, 3, 2, 1, 2);
    assert_data(batch, 1, int16_t, 1, 2, 0, 3, 4, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 1, 0, 0, 2, 0, 0);
    assert_shape(batch, 1, 4, 2, 3);
    assert_array(rf_batch_offsets(batch, 1), int64_t, 0, 6, 12, 18, 24);
    assert_array(rf_batch_row_shapes(batch, 1), int64_t, 2, 2, 2, 0, 2, 3, 2, 1);
    assert_data(batch, 2, char, 'a', 'b', 'a', 'b', 'c', 'a');
    assert_array(rf_batch_row_shapes(batch, 2), int64_t, 2, 0, 3, 1);
    assert_data(batch, 3, char, 'a', 'b', 0, 0, 0, 0, 'a', 'b', 'c', 'a', 0, 0);
    assert_shape(batch, 3, 4, 3);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

/* Every mix of sizes from 0 to 4 comes up. */
static void box_shape(uint64_t index, int64_t *shape)
{
    const int64_t code = (int64_t)(index * 37 % 125);

    memcpy(shape, (int64_t[]){code % 5, 2, code / 5 % 5, code / 25}, 4 * sizeof *shape);
}

static rf_status get_box(void *context, uint64_t index, rf_sample *sample)
{
    int64_t shape[4];

    (void)context;
    box_shape(index, shape);
    paint(rf_sample_reshape(sample, 0, shape), (size_t)(shape[0] * shape[1] * shape[2] * shape[3]) * 2, index, 0);
    return RF_OK;
}

static void assert_padded_box(const unsigned char *data, const int64_t *bounds, uint64_t index)
{
    int64_t shape[4];
    size_t copied = 0;

    box_shape(index, shape);
    for (int64_t byte = 0; byte < bounds[0] * bounds[1] * bounds[2] * bounds[3] * 2; byte++) {
        bool inside = true;
        for (int64_t d = 3, rest = byte / 2; d >= 0; rest /= bounds[d--])
            inside &= rest % bounds[d] < shape[d];
        require_msg(data[byte] == (inside ? pattern(index, 0, copied++) : 0), "sample %d is wrongly padded",
                    (int)index);
    }
    require_msg(copied == (size_t)(shape[0] * shape[1] * shape[2] * shape[3]) * 2, "sample %d is cut", (int)index);
}

START_TEST(several_variable_dimensions_are_padded_with_zeros_in_used_buffers)
{
    const rf_field field = {.name = "box",
                            .dtype = RF_UINT16,
                            .ndim = 4,
                            .shape = {RF_VARIABLE, 2, RF_VARIABLE, RF_VARIABLE},
                            .padded = true};
    rf_loader *loader = open_fields(&field, 1, get_box, 3, _i);

    for (uint64_t first = 0; first < 375; first += 3) {
        rf_batch *batch = next_batch(loader);
        int64_t bounds[4] = {0}, shape[4];

        for (size_t r = 0; r < 3; r++) {
            box_shape(first + r, shape);
            ck_assert_mem_eq(rf_batch_row_shapes(batch, 0) + 4 * r, shape, sizeof shape);
            for (int d = 0; d < 4; d++)
                bounds[d] = shape[d] > bounds[d] ? shape[d] : bounds[d];
        }
        assert_shape(batch, 0, 3, bounds[0], bounds[1], bounds[2], bounds[3]);
        for (size_t r = 0; r < 3; r++)
            assert_padded_box((unsigned char *)rf_batch_data(batch, 0) + r * rf_batch_bytes(batch, 0) / 3, bounds,
                              first + r);
        memset(rf_batch_data(batch, 0), 0xFF, rf_batch_bytes(batch, 0));
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
}
END_TEST

/* A row of each four is written, left alone, written and then made null, and made null and then written. */
static rf_status get_gaps(void *context, uint64_t index, rf_sample *sample)
{
    const int32_t value = 7;

    (void)context;
    for (size_t field = 0; index % 4 != 1 && field < 3; field++) {
        if (index % 4 == 3)
            rf_sample_set_null(sample, field);
        if (field == 2)
            *(int32_t *)rf_sample_reshape(sample, field, (int64_t[]){1}) = value;
        else
            rf_sample_write(sample, field, &value, sizeof value);
        if (index % 4 == 2)
            rf_sample_set_null(sample, field);
    }
    return RF_OK;
}

START_TEST(null_and_unwritten_rows_are_zero_or_empty_in_used_buffers)
{
    const rf_field fields[] = {{.name = "fixed", .dtype = RF_INT32, .nullable = true},
                               {.name = "list", .dtype = RF_INT32, .ndim = 1, .shape = {RF_VARIABLE}, .nullable = true},
                               {.name = "reshaped", .dtype = RF_INT32, .ndim = 1, .shape = {1}, .nullable = true},
                               {.name = "never", .dtype = RF_INT32}};
    rf_loader *loader = open_fields(fields, 4, get_gaps, 4, _i);

    for (int i = 0; i < 6; i++) {
        rf_batch *batch = next_batch(loader);

        assert_data(batch, 0, int32_t, 7, 0, 0, 7);
        assert_data(batch, 1, int32_t, 7, 7);
        assert_array(rf_batch_offsets(batch, 1), int64_t, 0, 1, 1, 1, 2);
        assert_data(batch, 2, int32_t, 7, 0, 0, 7);
        assert_data(batch, 3, int32_t, 0, 0, 0, 0);
        for (size_t field = 0; field < 3; field++)
            assert_array(rf_batch_nulls(batch, field), bool, false, false, true, false);
        for (size_t field = 0; field < 4; field++)
            memset(rf_batch_data(batch, field), 0xFF, rf_batch_bytes(batch, field));
        rf_batch_release(batch);
    }
    rf_loader_close(loader);
}
END_TEST

static rf_status get_null_but_bad(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    if (index != 1)
        return RF_OK;
    rf_sample_set_null(sample, 0);
    *(int32_t *)rf_sample_data(sample, 1) = 9;
    rf_sample_write(sample, 2, "litter", 6);
    return rf_sample_fail(sample, RF_ERR_SAMPLE, "bad");
}

START_TEST(a_skipped_sample_leaves_nothing_in_the_next_row)
{
    const rf_field fields[] = {{.name = "a", .dtype = RF_INT32, .nullable = true},
                               {.name = "b", .dtype = RF_INT32},
                               {.name = "c", .dtype = RF_TEXT}};
    rf_loader *loader =
        open_source(map_source((rf_map_spec){.fields = fields, .field_count = 3, .length = 3, .get = get_null_but_bad}),
                    (rf_options){.batch_size = 3, .workers = _i, .on_error = RF_ON_ERROR_SKIP});
    rf_batch *batch = next_batch(loader);

    assert_array(rf_batch_ids(batch), uint64_t, 0, 2);
    assert_array(rf_batch_nulls(batch, 0), bool, false, false);
    assert_data(batch, 1, int32_t, 0, 0);
    assert_array(rf_batch_offsets(batch, 2), int64_t, 0, 0, 0);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

static size_t blob_size(uint64_t index)
{
    return index / 4 == 2 ? 4000000 : 40000;
}

static rf_status get_blob(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    paint(rf_sample_resize(sample, 0, blob_size(index)), blob_size(index), index, 0);
    return RF_OK;
}

START_TEST(a_batch_100_times_the_first_arrives_whole_and_its_memory_goes_back)
{
    rf_loader *loader = open_fields(&(rf_field){.name = "blob", .dtype = RF_BYTES}, 1, get_blob, 4, _i);

    for (uint64_t first = 0; first < 40; first += 4) {
        rf_batch *batch = next_batch(loader);
        const size_t size = blob_size(first);

        ck_assert_uint_eq(rf_batch_bytes(batch, 0), 4 * size);
        for (size_t r = 0; r < 4; r++)
            assert_painted((unsigned char *)rf_batch_data(batch, 0) + r * size, size, first + r, 0);
        rf_batch_release(batch);
    }
    ck_assert_uint_lt(stats_of(loader).shared_bytes, 4 * MIB);
    rf_loader_close(loader);
}
END_TEST

/* The first two fields are written through pointers that were taken before the third grew. */
static rf_status get_growing(void *context, uint64_t index, rf_sample *sample)
{
    unsigned char *fixed = rf_sample_data(sample, 0), *small = rf_sample_resize(sample, 1, 100);

    (void)context;
    for (size_t size = 16, kept = 0; size <= MIB; kept = size, size *= 4) {
        unsigned char *grown = rf_sample_resize(sample, 2, size);
        for (size_t i = kept; i < size; i++)
            grown[i] = pattern(index, 2, i);
    }
    rf_sample_resize(sample, 2, 500000);
    paint(fixed, 100, index, 0);
    paint(small, 100, index, 1);
    return RF_OK;
}

START_TEST(growing_a_field_keeps_its_bytes_and_moves_no_other)
{
    const rf_field fields[] = {{.name = "fixed", .dtype = RF_UINT8, .ndim = 1, .shape = {100}},
                               {.name = "small", .dtype = RF_BYTES},
                               {.name = "growing", .dtype = RF_BYTES}};
    const size_t sizes[] = {100, 100, 500000};
    rf_loader *loader = open_fields(fields, 3, get_growing, 6, _i);
    rf_batch *batch = next_batch(loader);

    for (size_t field = 0; field < 3; field++)
        for (size_t r = 0; r < 6; r++)
            assert_painted((unsigned char *)rf_batch_data(batch, field) + r * sizes[field], sizes[field], r, field);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

/* The fixed field is written in one go, and the variable one only in every other row. */
static rf_status get_whole(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    (void)context;
    memcpy(rf_sample_data(rows, 0), indices, count * sizeof *indices);
    for (size_t r = 1; r < count; r += 2) {
        rf_sample_select(rows, r);
        rf_sample_write(rows, 1, &(char){(char)('a' + rf_sample_id(rows))}, 1);
    }
    return RF_OK;
}

START_TEST(one_callback_can_fill_a_whole_batch)
{
    const rf_field fields[] = {{.name = "index", .dtype = RF_UINT64}, {.name = "letter", .dtype = RF_TEXT}};
    rf_loader *loader =
        open_source(map_source((rf_map_spec){.fields = fields, .field_count = 2, .length = 10, .get_batch = get_whole}),
                    (rf_options){.batch_size = 5, .workers = _i});

    rf_batch_release(next_batch(loader));
    rf_batch *batch = next_batch(loader);
    assert_data(batch, 0, uint64_t, 5, 6, 7, 8, 9);
    assert_data(batch, 1, char, 'g', 'i');
    assert_array(rf_batch_offsets(batch, 1), int64_t, 0, 0, 1, 1, 2, 2);
    rf_batch_release(batch);
    rf_loader_close(loader);
}
END_TEST

/* It goes over the rows once for each draw. */
static rf_status draw_in_passes(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    uint64_t *draws = rf_sample_data(rows, 0);

    (void)context, (void)indices;
    for (size_t i = 0; i < 3 * count; i++) {
        rf_sample_select(rows, i % count);
        draws[i % count * 3 + i / count] = rf_sample_random(rows);
    }
    return RF_OK;
}

START_TEST(a_row_selected_again_goes_on_with_its_random_stream)
{
    const rf_field field = {.name = "draws", .dtype = RF_UINT64, .ndim = 1, .shape = {3}};
    const rf_map_spec spec = {.fields = &field, .field_count = 1, .length = 8, .get_batch = draw_in_passes};
    uint64_t draws[2][8][3];

    for (size_t run = 0, size = 1; run < 2; run++, size = 4) {
        rf_loader *loader = open_source(map_source(spec), (rf_options){.batch_size = size});
        for (size_t first = 0; first < 8; first += size) {
            rf_batch *batch = next_batch(loader);
            memcpy(draws[run][first], rf_batch_data(batch, 0), rf_batch_bytes(batch, 0));
            rf_batch_release(batch);
        }
        rf_loader_close(loader);
    }
    ck_assert_mem_eq(draws[1], draws[0], sizeof draws[0]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fields");
    TCase *tests = add_case(suite, "fields");

    tcase_add_loop_test(tests, every_dtype_arrives_in_one_batch, 0, 2);
    tcase_add_loop_test(tests, shapes_have_none_to_eight_dimensions, 0, 2);
    tcase_add_loop_test(tests, variable_rows_come_with_offsets_or_padded, 0, 2);
    tcase_add_loop_test(tests, several_variable_dimensions_are_padded_with_zeros_in_used_buffers, 0, 3);
    tcase_add_loop_test(tests, null_and_unwritten_rows_are_zero_or_empty_in_used_buffers, 0, 3);
    tcase_add_loop_test(tests, a_skipped_sample_leaves_nothing_in_the_next_row, 0, 2);
    tcase_add_loop_test(tests, a_batch_100_times_the_first_arrives_whole_and_its_memory_goes_back, 0, 3);
    tcase_add_loop_test(tests, growing_a_field_keeps_its_bytes_and_moves_no_other, 0, 2);
    tcase_add_loop_test(tests, one_callback_can_fill_a_whole_batch, 0, 2);
    tcase_add_test(tests, a_row_selected_again_goes_on_with_its_random_stream);
    return suite;
}

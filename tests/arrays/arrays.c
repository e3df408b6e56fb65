/* .npy, .npz and IDX, and zipping them. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../loaders/array/value.h"
#include "arrays/files.h"

static const char *write_npy(const char *descr, const char *shape, bool fortran, blob data)
{
    const char *header =
        text_of("{'descr': %s, 'fortran_order': %s, 'shape': %s, }", descr, fortran ? "True" : "False", shape);

    return write_blob("a.npy", npy_blob(1, header, data));
}

static const char *data_lines(const char *first, const char *second)
{
    return text_of("{\"data\":%s}\n{\"data\":%s}\n", first, second);
}

START_TEST(every_type_is_read_in_either_byte_order)
{
    const struct {
        const char *type;
        blob big_endian;
        const char *first, *second;
    } cases[] = {
        {"b1", BLOB("\0\2"), "false", "true"},
        {"i1", BLOB("\x80\x7F"), "-128", "127"},
        {"u1", BLOB("\x80\xFF"), "128", "255"},
        {"i2", BLOB("\xFF\xFE\1\2"), "-2", "258"},
        {"u2", BLOB("\xFF\xFE\1\2"), "65534", "258"},
        {"i4", BLOB("\x80\0\0\0\0\1\0\2"), "-2147483648", "65538"},
        {"u4", BLOB("\x80\0\0\0\0\1\0\2"), "2147483648", "65538"},
        {"i8", BLOB("\x80\0\0\0\0\0\0\0\0\0\0\1\0\0\0\2"), "-9223372036854775808", "4294967298"},
        {"u8", BLOB("\x80\0\0\0\0\0\0\1\0\0\0\1\0\0\0\2"), "9223372036854775809", "4294967298"},
        {"f2", BLOB("\x3E\0\xC0\0"), "1.5", "-2.0"},
        {"f4", BLOB("\x3F\xC0\0\0\xC0\0\0\0"), "1.5", "-2.0"},
        {"f8", BLOB("\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0"), "1.5", "-2.0"},
        {"U1", BLOB("\0\1\xF6\0\0\0\0\0"), "\"\xF0\x9F\x98\x80\"", "\"\""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const blob big = cases[i].big_endian;
        const size_t size = big.size / 2;
        const char *expected = data_lines(cases[i].first, cases[i].second);
        char little[16];

        for (size_t at = 0; at < big.size; at++)
            little[at] = ((const char *)big.data)[at / size * size + size - 1 - at % size];
        assert_same_text(read_path(write_npy(text_of("'>%s'", cases[i].type), "(2,)", false, big), NULL), expected);
        assert_same_text(
            read_path(write_npy(text_of("'<%s'", cases[i].type), "(2,)", false, (blob){little, big.size}), NULL),
            expected);
    }
}
END_TEST

START_TEST(fortran_order_comes_out_in_c_order)
{
    const blob data = BLOB("\0\1\2\3\4\5\6\7\10\11\12\13");

    assert_same_text(read_path(write_npy("'|u1'", "(2, 3, 2)", true, data), NULL),
                     data_lines("[[0,6],[2,8],[4,10]]", "[[1,7],[3,9],[5,11]]"));
    assert_same_text(read_path(write_npy("'|u1'", "(2, 3, 2)", false, data), NULL),
                     data_lines("[[0,1],[2,3],[4,5]]", "[[6,7],[8,9],[10,11]]"));
}
END_TEST

START_TEST(every_version_and_spelling_of_the_header_is_read)
{
    static const char *const headers[] = {
        "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 1), }",
        "{'shape':(2L,1L),\"descr\":u'u1','fortran_order':True}",
        "{'descr': 'uint8', 'fortran_order': False, 'shape': (2, 1)}",
    };

    for (int version = 1; version <= 3; version++)
        for (size_t i = 0; i < COUNT_OF(headers); i++)
            assert_same_text(read_path(write_blob("a", npy_blob(version, headers[i], BLOB("\5\6"))), NULL),
                             data_lines("[5]", "[6]"));
}
END_TEST

START_TEST(arrays_with_no_axes_rows_or_columns_are_read)
{
    assert_same_text(read_path(write_npy("'|u1'", "()", false, BLOB("\7")), NULL), "{\"data\":7}\n");
    assert_same_text(read_path(write_npy("'|u1'", "(2, 0)", false, BLOB("")), NULL), data_lines("[]", "[]"));
    assert_same_text(read_path(write_npy("'|u1'", "(0, 3)", false, BLOB("")), NULL), "");
    assert_same_text(read_path(scratch_path("a.npy"), "{\"mode\":\"iterable\"}"), "");
}
END_TEST

START_TEST(members_of_a_structured_type_are_fields)
{
    const char *descr =
        "[(('Title', 'caf\xE9'), '>u2'), ('', '|V1'), ('box', [('xy', '|i1', (2,)), ('it\\'s', '|S3')]), "
        "('when', '<M8[s]')]";
    const char *path = write_npy(descr, "(2,)", false, BLOB("\1\0?\1\2a\0b--------\0\2?\3\4c\0\0--------"));

    assert_contains(refusal(path, NULL, RF_ERR_UNSUPPORTED), "`when` has the type <M8[s]");
    assert_same_text(read_path(path, "{\"fields\":[\"box.it's\",\"caf\\u00e9\",\"box.xy\"]}"),
                     "{\"box.it's\":\"YQBi\",\"caf\xC3\xA9\":256,\"box.xy\":[1,2]}\n"
                     "{\"box.it's\":\"Yw==\",\"caf\xC3\xA9\":2,\"box.xy\":[3,4]}\n");
    assert_contains(read_path(path, "{\"fields\":[\"box\"]}"), "{\"box.xy\":[1,2],\"box.it's\":\"YQBi\"}\n");
    assert_contains(refusal(path, "{\"fields\":[\"bo\"]}", RF_ERR_ARGUMENT), "box.xy, box.it's, when");

    path = write_npy("[('a', '|u1'), ('b', '|u1', (2,))]", "(1, 2)", false, BLOB("\1\2\3\4\5\6"));
    assert_same_text(read_path(path, NULL), "{\"a\":[1,4],\"b\":[[2,3],[5,6]]}\n");
}
END_TEST

START_TEST(what_a_batch_cannot_hold_and_damaged_headers_are_refused)
{
    static const struct {
        const char *descr, *shape;
        rf_status status;
        const char *message;
    } cases[] = {
        {"'|O'", "(1,)", RF_ERR_UNSUPPORTED, "pickled"},
        {"[('a', '|u1'), ('b', '|O8')]", "(1,)", RF_ERR_UNSUPPORTED, "pickled"},
        {"[('a', '<c32', (0,)), ('b', '<i8')]", "(2,)", RF_ERR_UNSUPPORTED, "<c32"},
        {"'<c16'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", RF_ERR_UNSUPPORTED, "has 9 dimensions"},
        {"'<i4'", "(0, 4611686018427387904)", RF_ERR_FORMAT, "2^63"},
        {"'<f16'", "(1,)", RF_ERR_UNSUPPORTED, "<f16"},
        {"'|S4'", "(2, 2)", RF_ERR_UNSUPPORTED, "0 for strings"},
        {"'|u1'", "(16, 1, 1, 1, 1, 1, 1, 1, 1, 1)", RF_ERR_UNSUPPORTED, "dimensions"},
        {"'<i4'", "(5,)", RF_ERR_FORMAT, "promises 5 rows (20 bytes) but 16 follow"},
        {"'<i4'", "(3,)", RF_ERR_FORMAT, "more follow"},
        {"'<i4'", "(4611686018427387908,)", RF_ERR_FORMAT, "2^63"},
        {"'<i4'", "(-4,)", RF_ERR_FORMAT, "expected a size"},
        {"'<i4', 'descr': '<f4'", "(4,)", RF_ERR_FORMAT, "once"},
        {"'real'", "(4,)", RF_ERR_FORMAT, "expected a type"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = write_npy(cases[i].descr, cases[i].shape, false, repeated(BLOB("\0"), 16));
        const char *message = refusal(path, NULL, cases[i].status);
        assert_contains(message, cases[i].message);
        ck_assert_uint_eq(count_of(message, path), 1);
    }
}
END_TEST

START_TEST(nesting_cannot_make_a_name_longer_than_the_limit)
{
    const char *descr = text_of("[('%0999d', %s", 0, (const char *)repeated(BLOB("[('', "), 14).data);

    assert_contains(refusal(write_npy(descr, "(1,)", false, BLOB("")), NULL, RF_ERR_UNSUPPORTED), "1000 bytes");
}
END_TEST

START_TEST(an_array_cut_at_any_byte_is_refused)
{
    const blob wholes[] = {counting_npy(0, 3, 2), BLOB("\0\0\x08\2\0\0\0\2\0\0\0\2abcd")};
    const char *options = _i ? "{\"format\":\"idx\"}" : "{\"format\":\"npy\"}";
    const blob packed = gzipped(wholes[_i]);

    for (size_t size = 0; size < wholes[_i].size; size++) {
        const blob cut = {wholes[_i].data, size};
        assert_contains(refusal(write_blob("a", cut), options, RF_ERR_FORMAT), "cut short");
        assert_contains(refusal(write_blob("a", zstd_compressed(cut)), options, RF_ERR_FORMAT), "cut short");
    }
    for (size_t size = 4; size < packed.size; size++)
        assert_contains(refusal(write_blob("a", (blob){packed.data, size}), options, RF_ERR_FORMAT), "cut short");
}
END_TEST

START_TEST(idx_is_big_endian_and_may_be_compressed)
{
    const blob shorts = BLOB("\0\0\x0B\2\0\0\0\2\0\0\0\2\0\1\1\0\xFF\xFF\0\0");
    const blob doubles = BLOB("\0\0\x0E\2\0\0\0\2\0\0\0\1\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0");

    assert_same_text(read_path(write_blob("a", shorts), NULL), data_lines("[1,256]", "[-1,0]"));
    assert_same_text(read_path(write_blob("b", gzipped(shorts)), NULL), data_lines("[1,256]", "[-1,0]"));
    assert_same_text(read_path(write_blob("c", doubles), NULL), data_lines("[1.5]", "[-2.0]"));
    assert_contains(refusal(write_blob("d", gzipped(joined(shorts, BLOB("x")))), NULL, RF_ERR_FORMAT), "more follow");
}
END_TEST

/* The widest rows make the files large enough to be mapped. */
START_TEST(shuffled_rows_of_several_files_hold_their_own_values)
{
    const int width = (int[]){1, 2, 3, 100, 5000}[_i];
    const rf_options options = {.size = sizeof options, .batch_size = 37, .workers = 2, .shuffle = true};
    size_t rows = 0, wrong = 0;
    rf_batch *batch;

    write_blob("0.npy", counting_npy(0, 900, width));
    write_blob("1.npy", counting_npy(0, 0, width));
    write_blob("2.npy", zstd_compressed(counting_npy(900 * width, 99, width)));
    write_blob("3.npy", counting_npy(999 * width, 1, width));

    rf_source *source = open_or_fail(scratch_path("*.npy"), NULL);
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    for (; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch)) {
        const int32_t *values = rf_batch_data(batch, 0);
        for (size_t row = 0; row < rf_batch_size(batch); row++, rows++)
            for (int i = 0; i < width; i++)
                wrong += *values++ != (int32_t)rf_batch_ids(batch)[row] * width + i;
    }
    ck_assert_uint_eq(rows, 1000);
    ck_assert_uint_eq(wrong, 0);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

START_TEST(files_of_one_source_may_differ_in_layout_but_not_in_shape)
{
    write_npy("'>i4'", "(2, 2)", true, BLOB("\0\0\0\0\0\0\0\2\0\0\0\1\0\0\0\3"));
    write_blob("b.npy", counting_npy(4, 1, 2));
    assert_same_text(read_path(scratch_path("*"), NULL), "{\"data\":[0,1]}\n{\"data\":[2,3]}\n{\"data\":[4,5]}\n");

    write_blob("c.npy", counting_npy(0, 1, 3));
    assert_contains(refusal(scratch_path("*"), NULL, RF_ERR_FORMAT), "c.npy has `data` as int32[3]");
}
END_TEST

START_TEST(compressed_arrays_are_streamed_and_checked_to_their_end)
{
    const char *iterable = "{\"mode\":\"iterable\"}";
    const blob whole = counting_npy(0, 3, 1);
    const char *rows = read_path(write_blob("a", whole), NULL);

    assert_same_text(read_path(write_blob("a", gzipped(whole)), iterable), rows);
    assert_contains(read_path(write_blob("a", gzipped((blob){whole.data, whole.size - 1})), iterable),
                    "promises 3 rows (12 bytes) but 11 follow");
    assert_contains(read_path(write_blob("a", gzipped(joined(whole, BLOB("x")))), iterable), "more follow");

    /* It is long enough for its end not to be met when it is opened. */
    const blob longer = gzipped(counting_npy(0, 200, 1));
    assert_contains(read_path(write_blob("a", (blob){longer.data, longer.size - 1}), iterable), "cut short");

    const blob wide = npy_blob(1, "{'descr': '|u1', 'fortran_order': False, 'shape': (9, 999999999999)}", BLOB(""));
    assert_contains(refusal(write_blob("a", gzipped(wide)), iterable, RF_ERR_UNSUPPORTED), "`max_record_bytes`");
    assert_contains(refusal(scratch_path("a"), NULL, RF_ERR_UNSUPPORTED), "`max_map_bytes`");
}
END_TEST

/* The array is larger than what is unpacked into memory. */
START_TEST(unpacking_is_bounded_and_leaves_no_file)
{
    enum { ROWS = 70 };
    blob packed = zstd_compressed(
        npy_blob(1, text_of("{'descr': '|u1', 'fortran_order': False, 'shape': (%d, 1048576)}", ROWS), BLOB("")));
    unsigned char *row = keep(malloc(MIB));
    rf_batch *batch;
    int rows = 0;

    for (int i = 0; i < ROWS; i++)
        packed = joined(packed, zstd_compressed((blob){memset(row, i, MIB), MIB}));

    const char *path = write_blob("a", packed);
    assert_contains(refusal(path, "{\"max_map_bytes\":70000000}", RF_ERR_UNSUPPORTED), "mode=iterable");
    setenv("TMPDIR", scratch_path("folder"), 1);
    assert_contains(refusal(path, NULL, RF_ERR_FILE), "set TMPDIR");
    ck_assert_int_eq(mkdir(scratch_path("folder"), 0700), 0);

    rf_source *source = open_or_fail(path, NULL);
    rf_loader *loader = rf_loader_open(source, NULL, NULL);
    ck_assert_int_eq(rmdir(scratch_path("folder")), 0);
    for (; rf_loader_next(loader, &batch, NULL) == RF_OK; rf_batch_release(batch))
        ck_assert_int_eq(memcmp(rf_batch_data(batch, 0), memset(row, rows++, MIB), MIB), 0);
    ck_assert_int_eq(rows, ROWS);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

START_TEST(a_bad_string_is_one_bad_sample)
{
    const char *header = "{'descr': [('s', '>U1'), ('n', '|u1')], 'fortran_order': False, 'shape': (3,)}";
    const char *path = write_blob("a", gzipped(npy_blob(1, header, BLOB("\0\0\0a\1\0\0\xD8\0\2\0\0\0c\3"))));

    for (int i = 0; i < 2; i++) {
        rf_source *source = open_or_fail(path, i ? "{\"mode\":\"iterable\"}" : NULL);
        const char *text = read_source(source, (rf_options){.batch_size = 3, .on_error = RF_ON_ERROR_SKIP});

        assert_contains(text, ")\n{\"s\":\"a\",\"n\":1}\n{\"s\":\"c\",\"n\":3}\n");
        ck_assert_uint_eq(count_of(text, "skipped: "), 1);
        assert_contains(text, "row 1 of `s`: U+D800 is not a character");
        rf_source_close(source);
    }
}
END_TEST

START_TEST(an_archive_names_what_is_wrong_with_it)
{
    const blob pickled = npy_blob(1, "{'descr': '|O', 'fortran_order': False, 'shape': (2,)}", BLOB("?"));
    const member members[] = {{"x.npy", counting_npy(0, 2, 1), false},
                              {"notes.txt", BLOB("passed over"), false},
                              {"y.npy", counting_npy(5, 3, 1), true},
                              {"z.npy", pickled, true}};
    const char *path = write_blob("a", zipped(members, 4));

    assert_contains(refusal(path, NULL, RF_ERR_UNSUPPORTED), "a: z: the array holds pickled");
    assert_contains(refusal(path, "{\"fields\":[\"x\",\"y\"]}", RF_ERR_FORMAT), "(`x` has 2, `y` has 3)");
    assert_contains(refusal(path, "{\"fields\":[\"x.a\"]}", RF_ERR_ARGUMENT), "are: x, y, z");
    assert_same_text(read_path(path, "{\"fields\":[\"x\"]}"), "{\"x\":[0]}\n{\"x\":[1]}\n");
    assert_contains(refusal(write_blob("a.npz", zipped(members, 0)), NULL, RF_ERR_FORMAT), "holds no .npy");
    assert_contains(refusal(write_blob("a", gzipped(zipped(members, 1))), NULL, RF_ERR_UNSUPPORTED), "from its end");

    write_blob("b0", zipped(members, 1));
    write_blob("b1", zipped(members + 2, 1));
    assert_contains(refusal(scratch_path("b?"), NULL, RF_ERR_FORMAT), "b1 lacks the first file's `x`");
}
END_TEST

START_TEST(a_damaged_archive_never_gives_other_values)
{
    const blob whole = zipped(&(member){"x.npy", counting_npy(0, 2, 1), _i}, 1);
    unsigned char *damaged = keep(malloc(whole.size));

    for (size_t at = 0; at < whole.size; at++) {
        assert_contains(refusal(write_blob("a", (blob){whole.data, at}), "{\"format\":\"npz\"}", RF_ERR_FORMAT),
                        "cut short");
        memcpy(damaged, whole.data, whole.size);
        damaged[at] ^= 2;

        rf_source *source = rf_source_open(write_blob("a", (blob){damaged, whole.size}), NULL, NULL);
        if (source) /* a name has no checksum */
            assert_contains(read_source(source, (rf_options){0}),
                            text_of("\":[0]}\n{\"%s\":[1]}\n", rf_source_describe(source)->fields->name));
        rf_source_close(source);
    }
}
END_TEST

START_TEST(a_whole_array_in_memory_is_one_value)
{
    const blob file = npy_blob(1, "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 2)}", BLOB("\0\1\0\2\0\3\0\4"));
    const blob text = npy_blob(1, "{'descr': '|S1', 'fortran_order': False, 'shape': ()}", BLOB("a"));
    uint16_t numbers[4] = {0};
    npy_value value;

    ck_assert_int_eq(rfi_npy_value(&value, file.data, file.size, NULL), RF_OK);
    ck_assert(value.field.dtype == RF_UINT16 && value.field.ndim == 2 && value.field.shape[1] == 2);
    npy_value_copy(&value, numbers);
    ck_assert(numbers[0] == 1 && numbers[1] == 3 && numbers[2] == 2 && numbers[3] == 4);
    for (size_t size = 0; size < file.size; size++)
        ck_assert_int_eq(rfi_npy_value(&value, file.data, size, NULL), RF_ERR_FORMAT);
    ck_assert_int_eq(rfi_npy_value(&value, text.data, text.size, NULL), RF_ERR_UNSUPPORTED);
}
END_TEST

static const char *zip_and_read(rf_source *first, rf_source *second, const char *first_name, const char *second_name)
{
    rf_error error;
    rf_source *both =
        rf_source_zip((rf_source *[]){first, second}, (const char *[]){first_name, second_name}, 2, &error);
    const char *text =
        both ? read_source(both, (rf_options){.workers = 2, .batch_size = 2}) : text_of("%s", error.message);

    rf_source_close(both);
    return text;
}

START_TEST(zip_joins_and_names_fields)
{
    rf_source *pairs = open_or_fail(write_npy("[('n', '|u1'), ('s', '|S1')]", "(2,)", false, BLOB("\1A\2\0")), NULL);
    rf_source *lone = open_or_fail(write_blob("b", counting_npy(5, 2, 1)), NULL);
    rf_source *longer = open_or_fail(write_blob("c", counting_npy(5, 3, 1)), NULL);

    assert_same_text(zip_and_read(pairs, lone, "p", "x"),
                     "{\"p.n\":1,\"p.s\":\"QQ==\",\"x\":[5]}\n{\"p.n\":2,\"p.s\":\"\",\"x\":[6]}\n");
    assert_same_text(zip_and_read(lone, lone, NULL, "x"), "{\"data\":[5],\"x\":[5]}\n{\"data\":[6],\"x\":[6]}\n");
    assert_contains(zip_and_read(lone, lone, NULL, NULL), "two fields would be called `data`");
    assert_contains(zip_and_read(lone, longer, "a", "b"), "`a` has 2 samples but `b` has 3");
    assert_contains(zip_and_read(NULL, lone, "a", "b"), "source 0 is NULL");
    rf_source_close(pairs);
    rf_source_close(lone);
    rf_source_close(longer);
}
END_TEST

static rf_status fail_on_one(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    return index == 1 ? rf_sample_fail(sample, RF_ERR_SAMPLE, "smudged") : rf_sample_set_null(sample, 0);
}

START_TEST(zip_passes_on_nulls_and_bad_samples)
{
    const rf_field field = {.name = "maybe", .dtype = RF_INT8, .nullable = true};
    const rf_map_spec spec = {.size = sizeof spec, .fields = &field, .field_count = 1, .length = 3, .get = fail_on_one};
    rf_source *sources[] = {open_or_fail(write_blob("a", counting_npy(0, 3, 1)), NULL),
                            rf_source_from_map(&spec, NULL)};
    rf_source *both = rf_source_zip(sources, NULL, 2, NULL);

    rf_source_close(sources[0]);
    rf_source_close(sources[1]);

    const char *text = read_source(both, (rf_options){.batch_size = 3, .on_error = RF_ON_ERROR_SKIP});
    assert_same_text(text,
                     "skipped: smudged (sample 1)\n{\"data\":[0],\"maybe\":null}\n{\"data\":[2],\"maybe\":null}\n");
    rf_source_close(both);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("arrays");
    TCase *tests = add_case(suite, "arrays");

    tcase_add_test(tests, every_type_is_read_in_either_byte_order);
    tcase_add_test(tests, fortran_order_comes_out_in_c_order);
    tcase_add_test(tests, every_version_and_spelling_of_the_header_is_read);
    tcase_add_test(tests, arrays_with_no_axes_rows_or_columns_are_read);
    tcase_add_test(tests, members_of_a_structured_type_are_fields);
    tcase_add_test(tests, what_a_batch_cannot_hold_and_damaged_headers_are_refused);
    tcase_add_test(tests, nesting_cannot_make_a_name_longer_than_the_limit);
    tcase_add_loop_test(tests, an_array_cut_at_any_byte_is_refused, 0, 2);
    tcase_add_test(tests, idx_is_big_endian_and_may_be_compressed);
    tcase_add_loop_test(tests, shuffled_rows_of_several_files_hold_their_own_values, 0, 5);
    tcase_add_test(tests, files_of_one_source_may_differ_in_layout_but_not_in_shape);
    tcase_add_test(tests, compressed_arrays_are_streamed_and_checked_to_their_end);
    tcase_add_test(tests, unpacking_is_bounded_and_leaves_no_file);
    tcase_add_test(tests, a_bad_string_is_one_bad_sample);
    tcase_add_test(tests, an_archive_names_what_is_wrong_with_it);
    tcase_add_loop_test(tests, a_damaged_archive_never_gives_other_values, 0, 2);
    tcase_add_test(tests, a_whole_array_in_memory_is_one_value);
    tcase_add_test(tests, zip_joins_and_names_fields);
    tcase_add_test(tests, zip_passes_on_nulls_and_bad_samples);
    return suite;
}

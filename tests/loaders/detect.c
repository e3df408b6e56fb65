/* Telling the format: by signature, then by name, then by resemblance. */
#include <errno.h>

#include "loaders/fixtures.h"

static rf_origin origin_of(const char *path, const char *options)
{
    rf_origin origin = {.size = sizeof origin};
    rf_error error;
    rf_source *source = rf_source_open_many(&path, 1, options, &origin, &error);

    ck_assert_msg(source, "%s", error.message);
    rf_source_close(source);
    return origin;
}

static const char *format_of(const char *name, blob content, const char *options)
{
    return origin_of(write_blob(name, content), options).format;
}

START_TEST(a_signature_goes_before_the_name_and_the_name_before_a_resemblance)
{
    const blob like_idx = BLOB("\0\0\10\1\0\0\0\2\5\6");

    ck_assert_str_eq(format_of("a.jsonl", counting_npy(0, 3, 1), NULL), "npy");
    ck_assert_str_eq(format_of("a.csv.zst", gzipped(counting_npy(0, 3, 1)), NULL), "npy");
    ck_assert_str_eq(format_of("a.csv", BLOB("{\"a\":1}\n"), NULL), "jsonl");
    ck_assert_str_eq(format_of("a", like_idx, NULL), "idx");
    ck_assert_str_eq(format_of("a.bin", like_idx, "{\"dtype\":\"uint16\",\"seq_len\":1}"), "tokens");
    ck_assert_str_eq(format_of("a", BLOB("x,y\n1,2\n"), NULL), "csv");
}
END_TEST

START_TEST(a_bracket_or_a_short_magic_yields_to_a_name_that_explains_it)
{
    const char *options = "{\"dtype\":\"uint16\",\"seq_len\":1}";

    ck_assert_str_eq(format_of("a.bin", BLOB("{\1\2\3"), options), "tokens");
    ck_assert_str_eq(format_of("a.bin", BLOB("BZh\3"), options), "tokens");
    ck_assert_str_eq(format_of("a.csv", BLOB("[id],[name]\n1,a\n"), NULL), "csv");
}
END_TEST

START_TEST(what_no_format_reads_is_named_whatever_it_is_called)
{
    static const char *const cases[][2] = {{"<!DOCTYPE html>\n<p>a,b\n", "a web page"},
                                           {"SQLite format 3", "SQLite"},
                                           {"\x80\x04\x95", "pickle"},
                                           {"\x89HDF\r\n\x1A\n", "HDF5"},
                                           {"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", ".xls"},
                                           {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(refusal(write_text("a.csv", cases[i][0]), NULL, RF_ERR_UNSUPPORTED), cases[i][1]);
}
END_TEST

START_TEST(the_origin_counts_the_files_and_tells_their_compression)
{
    const blob lines = text_blob(counting_lines(0, 9));

    ck_assert_str_eq(origin_of(write_blob("0", lines), NULL).compression, "none");
    ck_assert_str_eq(origin_of(write_blob("1", zstd_compressed(lines)), "{\"format\":\"jsonl\"}").compression, "zstd");

    const rf_origin both = origin_of(scratch_path("[01]"), NULL);
    ck_assert_str_eq(both.compression, "mixed");
    ck_assert_uint_eq(both.files, 2);
    ck_assert_uint_eq(both.bytes, lines.size + zstd_compressed(lines).size);
    ck_assert_uint_eq(both.snapshot, 0);
}
END_TEST

START_TEST(only_a_name_that_finds_nothing_gives_enoent)
{
    const char *missing[] = {"none.npy", "none/a.npy", "*.npy", "{0..3}.npy"};
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(missing); i++) {
        ck_assert(!rf_source_open(scratch_path(missing[i]), NULL, &error));
        ck_assert_msg(error.status == RF_ERR_FILE && error.os_error == ENOENT, "%s", error.message);
    }
    ck_assert(!rf_replay_load(scratch_path("none"), &error) && error.os_error == ENOENT);
    ck_assert(!rf_source_open(scratch_path("."), NULL, &error));
    ck_assert(error.status == RF_ERR_FILE && error.os_error == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("detect");
    TCase *tests = add_case(suite, "detect");

    tcase_add_test(tests, a_signature_goes_before_the_name_and_the_name_before_a_resemblance);
    tcase_add_test(tests, a_bracket_or_a_short_magic_yields_to_a_name_that_explains_it);
    tcase_add_test(tests, what_no_format_reads_is_named_whatever_it_is_called);
    tcase_add_test(tests, the_origin_counts_the_files_and_tells_their_compression);
    tcase_add_test(tests, only_a_name_that_finds_nothing_gives_enoent);
    return suite;
}

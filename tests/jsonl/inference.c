/* Which JSON records the fields are inferred from, and what becomes of those that were not among them. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/type.h"
#include "jsonl/seekable.h"

/* The fields as "name type", with ? for known nulls and ! for known big integers. */
static const char *fields_of(const char *path, const char *options)
{
    rf_source *source = open_or_fail(path, options);
    const rf_source_info *info = rf_source_describe(source);
    const char *text = "";

    for (const rf_field *f = info->fields; f < info->fields + info->field_count; f++)
        text = text_of("%s%s%s %s%s%s", text, *text ? ", " : "", f->name, rfi_type_text(f).text,
                       f->has_nulls ? "?" : "", f->has_big_integers ? "!" : "");
    rf_source_close(source);
    return text;
}

/* 9 MB, which is enough to be shared by threads. Its surprises are on each side of the middle, and last. */
static blob late_surprises(bool as_array)
{
    const char *end = as_array ? ",\n" : "\n";
    const char *usual = text_of("{\"n\":1,\"l\":[],\"k\":1,\"t\":\"%01000d\"}%s", 0, end);
    const char *some = repeated(text_blob(usual), 4400).data;

    return text_blob(
        text_of("%s%s{\"n\":2.5,\"k\":1,\"t\":\"\",\"z\":true}%s{\"n\":1,\"k\":1,\"t\":\"\",\"a\":\"x\"}%s%s"
                "{\"n\":1,\"l\":[[1]],\"k\":9007199254740993,\"t\":null}%s",
                as_array ? "[" : "", some, end, end, some, as_array ? "]" : ""));
}

START_TEST(late_values_keys_nulls_and_shapes_are_all_known_at_open)
{
    const blob plain = late_surprises(_i % 2);
    const char *path = write_blob("a", _i < 4 ? plain : zstd_compressed(plain));
    const char *options = _i / 2 == 1 ? "{\"mode\":\"map\"}" : NULL;

    assert_same_text(fields_of(path, options), "n float64, l int64[][]?, k int64!, t text?, z bool?, a text?");

    rf_source *source =
        open_or_fail(path, _i / 2 == 1 ? "{\"mode\":\"map\",\"fields\":[\"n\"]}" : "{\"fields\":[\"n\"]}");
    const char *text = read_source(source, (rf_options){.batch_size = 512});
    ck_assert_uint_eq(count_of(text, "{\"n\":1.0}\n"), 8802);
    assert_contains(text, "{\"n\":2.5}\n");
    rf_source_close(source);
}
END_TEST

START_TEST(the_keys_are_those_of_all_files_in_order_of_appearance)
{
    write_text("0.json", "{\"b\":1,\"m\":{}}\n{\"b\":1,\"b\":2,\"m\":{}}\n");
    write_blob("1.json", gzipped(BLOB("{\"a\":\"x\",\"b\":0.5,\"m\":{\"x\":[1]}}\n")));
    assert_same_text(fields_of(scratch_path("*.json"), NULL), "b float64, m json, a text?");
    assert_same_text(fields_of(scratch_path("*.json"), "{\"fields\":[\"m.x\",\"b\"]}"), "m.x int64[]?, b float64");
    assert_same_text(fields_of(scratch_path("*.json"), "{\"infer_bytes\":1}"), "b int64, m json");
    assert_same_text(
        read_path(write_text("c", "{\"v\":null}\n{\"v\":[1]}\n"), "{\"fields\":[\"v\"],\"types\":{\"v\":\"int8\"}}"),
        "{\"v\":null}\n{\"v\":[1]}\n");
}
END_TEST

START_TEST(what_comes_before_a_list_does_not_count_as_data_looked_at)
{
    const char *path = write_text("a", text_of("{\"x\":\"%0100d\",\"l\":[{\"a\":1},{\"b\":1},{\"c\":1}]}", 0));

    assert_same_text(fields_of(path, "{\"records\":\"l\",\"infer_bytes\":10}"), "a int64?, b int64?");
}
END_TEST

START_TEST(a_key_that_was_not_seen_is_reported_once_and_stops_nothing)
{
    const char *late = repeated(BLOB("{\"id\":1,\"late\":2}\n"), 99).data;
    rf_source *source = open_or_fail(write_text("a", text_of("{\"id\":1}\n%s", late)), "{\"infer_bytes\":1}");
    const rf_options options = {.size = sizeof options, .workers = 2 * _i, .batch_size = 7};
    rf_loader *loader = rf_loader_open(source, &options, NULL);

    assert_same_text(read_loader(loader), repeated(BLOB("{\"id\":1}\n"), 100).data);
    assert_contains(rf_loader_warning(loader), "the key `late` is left out");
    ck_assert_ptr_null(rf_loader_warning(loader));
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

/* The file is mostly a hole, which is one line that is too long. */
START_TEST(large_data_is_inferred_from_places_throughout)
{
    const char *path = write_text("a", counting_lines(0, 100)), *tail = "\n{\"id\":0.5,\"late\":\"x\"}\n";
    const int fd = open(path, O_WRONLY);

    ck_assert_int_eq(pwrite(fd, tail, strlen(tail), 1100000000), (ssize_t)strlen(tail));
    close(fd);
    assert_same_text(fields_of(path, "{\"max_record_bytes\":1000}"), "id float64, late text?");
}
END_TEST

START_TEST(keys_without_number_are_read_if_some_are_chosen)
{
    char *text = keep(calloc(5000, 40)), *at = text;

    for (int i = 0; i < 5000; i++)
        at += sprintf(at, "{\"k%d\":1,\"id\":%s}\n", i, i == 4999 ? "0.5" : "1");

    const char *path = write_text("a", text);
    assert_contains(refusal(path, NULL, RF_ERR_UNSUPPORTED), "4096 different keys");
    assert_same_text(fields_of(path, "{\"fields\":[\"k4999\",\"id\"]}"), "k4999 int64?, id float64");
}
END_TEST

/* A change that keeps the size, the time and the blocks that the fingerprint covers shows whether it is read again. */
static uint64_t bytes_read(void)
{
    FILE *counters = fopen("/proc/self/io", "r");
    char line[64];

    ck_assert(counters && fgets(line, sizeof line, counters));
    fclose(counters);
    return strtoull(line + strlen("rchar:"), NULL, 10);
}

START_TEST(the_types_are_cached_for_any_choice_of_keys_until_the_file_changes)
{
    const char *path = write_text("a", "{\"a\":1e0,\"b\":1}\n{\"a\":111,\"b\":1}\n");
    const off_t place = 20 * KIB;
    const int fd = open(path, O_WRONLY);
    struct stat before;

    setenv("RINGFEED_CACHE", scratch_path("cache"), 1);
    ck_assert(ftruncate(fd, 40 * MIB) == 0 && pwrite(fd, "\n{\"b\":1e0}\n", 11, place) == 11 &&
              fstat(fd, &before) == 0);
    assert_same_text(fields_of(path, NULL), "a float64?, b float64");

    const uint64_t first_pass = bytes_read();
    assert_same_text(fields_of(path, "{\"fields\":[\"b\"]}"), "b float64");
    ck_assert_uint_gt(first_pass, 30 * MIB);
    ck_assert_uint_lt(bytes_read() - first_pass, first_pass / 10);

    /* Even a change that hides its time. */
    ck_assert(pwrite(fd, "\n{\"b\":111}\n", 11, place) == 11);
    ck_assert_int_eq(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
    assert_same_text(fields_of(path, "{\"fields\":[\"b\"]}"), "b int64");
    close(fd);
}
END_TEST

START_TEST(a_manifest_gives_the_layouts_and_types_with_no_file_read)
{
    const char *data = scratch_path("[01].json");
    rf_error error;

    write_text("0.json", "{\"a\":1}\n{\"a\":2}\n");
    write_text("1.json", _i ? "[\n{\"a\":0.5,\"b\":\"x\"}]" : "{\"a\":0.5,\"b\":\"x\"}");

    const char *manifest = rf_snapshot(&data, 1, NULL, scratch_path("_m"), NULL, &error);
    ck_assert_msg(manifest, "%s", error.message);
    keep((char *)manifest);
    assert_same_text(read_path(manifest, NULL),
                     "{\"a\":1.0,\"b\":null}\n{\"a\":2.0,\"b\":null}\n{\"a\":0.5,\"b\":\"x\"}\n");
    ck_assert(unlink(scratch_path("0.json")) == 0 && unlink(scratch_path("1.json")) == 0);
    assert_same_text(fields_of(manifest, NULL), "a float64, b text?");
    assert_same_text(fields_of(manifest, "{\"fields\":[\"b\"]}"), "b text?");
}
END_TEST

START_TEST(partition_folders_categories_dates_and_fills_work_in_each_layout_and_mode)
{
    const char *mode = _i % 2 ? "map" : "iterable";
    const char *first = "{\"c\":\"b\\u0061\",\"d\":\"1970-01-03\",\"x\":NaN}", *second = "{\"c\":\"a\",\"x\":2}";

    ck_assert(chdir(scratch_path(".")) == 0 && mkdir("t", 0777) == 0);
    ck_assert(mkdir("t/k=7", 0777) == 0 && mkdir("t/k=8", 0777) == 0);
    write_text("t/k=7/a.json", _i / 2 ? text_of("[%s,%s]", first, second) : text_of("%s\n%s\n", first, second));
    write_text("t/k=8/a.json", "{\"c\":\"ba\"}\n");
    assert_same_text(
        read_path("t", text_of("{\"mode\":\"%s\",\"types\":{\"c\":\"category\",\"d\":\"date\"},"
                               "\"fill\":{\"x\":-1},\"stack\":{\"s\":[\"c\",\"x\",\"k\"]}}",
                               mode)),
        "{\"s\":[1.0,-1.0,7.0],\"d\":2}\n{\"s\":[0.0,2.0,7.0],\"d\":null}\n{\"s\":[1.0,-1.0,8.0],\"d\":null}\n");
    assert_same_text(
        read_path("t", text_of("{\"mode\":\"%s\",\"fields\":[\"k\"],\"types\":{\"k\":\"float32\"}}", mode)),
        "{\"k\":7.0}\n{\"k\":7.0}\n{\"k\":8.0}\n");

    write_text("t/k=8/a.json", "{}\n7\n{}\n");
    rf_source *source = open_or_fail("t", text_of("{\"mode\":\"%s\",\"fields\":[\"k\"]}", mode));
    const char *text = read_source(source, (rf_options){.batch_size = 8, .on_error = RF_ON_ERROR_SKIP});
    assert_contains(text, "{\"k\":7}\n{\"k\":7}\n{\"k\":8}\n{\"k\":8}\n");
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("json inference");
    TCase *tests = add_case(suite, "inference");

    tcase_add_loop_test(tests, late_values_keys_nulls_and_shapes_are_all_known_at_open, 0, 6);
    tcase_add_test(tests, the_keys_are_those_of_all_files_in_order_of_appearance);
    tcase_add_test(tests, what_comes_before_a_list_does_not_count_as_data_looked_at);
    tcase_add_loop_test(tests, a_key_that_was_not_seen_is_reported_once_and_stops_nothing, 0, 2);
    tcase_add_test(tests, large_data_is_inferred_from_places_throughout);
    tcase_add_test(tests, keys_without_number_are_read_if_some_are_chosen);
    tcase_add_test(tests, the_types_are_cached_for_any_choice_of_keys_until_the_file_changes);
    tcase_add_loop_test(tests, a_manifest_gives_the_layouts_and_types_with_no_file_read, 0, 2);
    tcase_add_loop_test(tests, partition_folders_categories_dates_and_fills_work_in_each_layout_and_mode, 0, 4);
    return suite;
}

/* JSON Lines: paths, declared types, raw lines, and reading by index or in parts of seekable zstd. */
#include <stdlib.h>
#include <uchar.h>
#include <unistd.h>

#include "../../loaders/jsonl/json.h"
#include "base/hash.h"
#include "jsonl/seekable.h"

#define MAP "{\"mode\":\"map\"}"

static const char *read_lines(const char *text, const char *options)
{
    return read_path(write_text("a.jsonl", text), options);
}

START_TEST(a_path_leads_through_objects_and_lists)
{
    const char *text = "{\"m\":{\"a\":{\"b\":1},\"l\":[\"x\",{\"c\":2.5}]}}\n"
                       "{\"m\":{\"a\":null,\"l\":[]}}\n"
                       "{}\n"
                       "{\"m\":{\"a\":{\"b\":2},\"a.b\":3},\"m.l.0\":\"literal\"}\n"
                       "{\"m\":{\"\\u0061\":{\"b\":4,\"b\":5,\"bb\":6},\"l\":{\"0\":\"key\"}}}\n";
    const char *options = "{\"fields\":[\"m.a.b\",\"m.l.0\",\"m.l.1.c\"]}";

    assert_same_text(read_lines(text, options), "{\"m.a.b\":1,\"m.l.0\":\"x\",\"m.l.1.c\":2.5}\n"
                                                "{\"m.a.b\":null,\"m.l.0\":null,\"m.l.1.c\":null}\n"
                                                "{\"m.a.b\":null,\"m.l.0\":null,\"m.l.1.c\":null}\n"
                                                "{\"m.a.b\":3,\"m.l.0\":\"literal\",\"m.l.1.c\":null}\n"
                                                "{\"m.a.b\":5,\"m.l.0\":\"key\",\"m.l.1.c\":null}\n");
    assert_contains(read_lines(text_of("%s{\"m\":{\"a\":7}}", text), options), "line 6: the path `m.a.b` leads into");
    assert_contains(read_lines(text_of("%s{\"m\":[1]}", text), options), "line 6: the path `m.a.b` leads into");
    assert_contains(read_lines(text, "{\"types\":{\"m.a.b\":\"float32\"}}"), "\"m.a.b\":5.0}");
    assert_contains(refusal(scratch_path("a.jsonl"), "{\"fields\":[\"m.z\"]}", RF_ERR_ARGUMENT), "names `m.z`");
}
END_TEST

START_TEST(a_declared_type_takes_a_value_exactly_or_not_at_all)
{
    static const char *const cases[][3] = {
        {"int8", "-128", "-128"},
        {"int8", "128"},
        {"uint16", "65535", "65535"},
        {"uint16", "-1"},
        {"int32", "1e3", "1000"},
        {"int32", "0.5"},
        {"bool", "1", "true"},
        {"bool", "2"},
        {"uint8", "true", "1"},
        {"int8", "[1,2]", "[1,2]"},
        {"float32", "0.1", "0.1"},
        {"float32", "16777217", "16777216.0"},
        {"float32", "1e39"},
        {"float64", "100000000000000000000000", "1e+23"},
        {"uint8[3]", "[1,2,3]", "[1,2,3]"},
        {"uint8[3]", "null", "null"},
        {"uint8[3]", "[1,2]"},
        {"uint8[3]", "[1,2,256]"},
        {"uint8[3]", "[]"},
        {"int16[2][2]", "[[1,2],[3,4]]", "[[1,2],[3,4]]"},
        {"int16[2][2]", "[[1,2,3],[4]]"},
        {"int16[2][2]", "[1,2,3,4]"},
        {"float32[][2]", "[]", "[]"},
        {"float32[][2]", "[[0.5,1]]", "[[0.5,1.0]]"},
        {"float32[][2]", "[[]]"},
        {"int64[][]", "[[],[]]", "[[],[]]"},
        {"int64[][]", "[[1],[2,3],[]]"},
        {"int64[][]", "[[1],{}]"},
        {"int64[][]", "[[[]]]"},
        {"int64[]", "[{\"a\":1}]"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text =
            read_lines(text_of("{\"v\":%s}", cases[i][1]), text_of("{\"types\":{\"v\":\"%s\"}}", cases[i][0]));
        assert_contains(text, cases[i][2] ? text_of("{\"v\":%s}\n", cases[i][2])
                                          : text_of("does not fit its type, %s;", cases[i][0]));
    }
    for (int i = 0; i < 6; i++) {
        const char *type =
            (const char *[]){"int", "float16", "text[]", "int8[", "int8[-1]", "int8[][][][][][][][][]"}[i];
        assert_contains(refusal(scratch_path("a.jsonl"), text_of("{\"types\":{\"v\":\"%s\"}}", type), RF_ERR_ARGUMENT),
                        "but the types are");
    }
}
END_TEST

START_TEST(even_nested_lists_are_inferred_as_arrays)
{
    const char *text = "{\"even\":[[1,2],[3,4]],\"ragged\":[[1],[]],\"mixed\":[1],\"late\":[]}\n"
                       "{\"even\":[],\"ragged\":[[1]],\"mixed\":[[1]],\"late\":[[[true]]]}\n";
    rf_source *source = open_or_fail(write_text("a", text), "{\"pad\":true}");
    const rf_field *fields = rf_source_describe(source)->fields;

    ck_assert(fields[0].dtype == RF_INT64 && fields[0].ndim == 2 && fields[0].padded);
    ck_assert(fields[1].json && fields[2].json && fields[3].dtype == RF_BOOL && fields[3].ndim == 3);
    assert_same_text(read_source(source, (rf_options){.batch_size = 2, .shards = 1}), text);
    rf_source_close(source);
}
END_TEST

START_TEST(half_a_surrogate_pair_matters_only_in_text_that_is_wanted)
{
    const char *text = text_of("{\"id\":1,\"t\":\"%s\"}\n",
                               (const char *[]){"\\ud83d", "\\ud83d!", "\\ude00", "\\ud83d\\u0041", "\\ud83d\\n"}[_i]);

    assert_contains(read_lines(text, NULL), "line 1: `t` holds an escape that is half of a surrogate pair");
    assert_same_text(read_lines(text, "{\"fields\":[\"id\"]}"), "{\"id\":1}\n");
    assert_same_text(read_lines(text, "{\"types\":{\"t\":\"json\"}}"), text);
}
END_TEST

/* Strings are scanned and copied in blocks, so each piece is tried at each place in one. */
START_TEST(an_escape_is_read_wherever_it_lies)
{
    static const char *const pieces[] = {"\\n", "\\\\n", "\\\\\\n", "\\\"", "\\\\", "\xE2\x82\xAC\\n", "\\u0001"};
    const char *text = "";

    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        for (int before = 1; before < 36; before++)
            text = text_of("%s{\"a\":\"%0*d%s\",\"b\":\"%0*d\",\"c\":\"%s\"}\n", text, before, 0, pieces[i], before, 0,
                           pieces[i]);
    assert_same_text(read_lines(text, NULL), text);
}
END_TEST

START_TEST(raw_lines_are_not_parsed_but_are_utf8)
{
    const char *options = _i ? "{\"raw\":true,\"mode\":\"map\"}" : "{\"raw\":true}";
    const char *text = read_lines("\xEF\xBB\xBF{\"a\": 1}\r\n\n not\tJSON \xC3\xA9\\n\ncaf\xE9\nend", options);

    assert_contains(text, "{\"line\":\"{\\\"a\\\": 1}\"}\n{\"line\":\" not\\tJSON \xC3\xA9\\\\n\"}\n");
    assert_contains(text, "line 4: column 4: the text is not UTF-8");
    assert_contains(text, "{\"line\":\"end\"}\n");
    assert_contains(refusal(scratch_path("a.jsonl"), "{\"raw\":true,\"fields\":[\"a\"]}", RF_ERR_ARGUMENT), "`line`");
}
END_TEST

static blob utf16(const char16_t *text, bool big_endian)
{
    blob all = BLOB("");

    for (; *text; text++)
        all = joined(all, (blob){(unsigned char[]){*text >> (big_endian ? 8 : 0), *text >> (big_endian ? 0 : 8)}, 2});
    return all;
}

START_TEST(utf16_is_read_in_either_byte_order_with_or_without_a_mark)
{
    const blob text = utf16(&u"\uFEFF{\"t\":\"\u00E9\u0A0A\U0001F600\"}\r\n{\"t\":\"\"}"[_i / 2], _i % 2);
    const char *path = write_blob("a", text);

    assert_same_text(read_path(path, NULL), "{\"t\":\"\xC3\xA9\xE0\xA8\x8A\xF0\x9F\x98\x80\"}\n{\"t\":\"\"}\n");
    refusal(path, MAP, RF_ERR_UNSUPPORTED);
    assert_contains(refusal(write_blob("b", gzipped(text)), NULL, RF_ERR_FORMAT), "iconv -f UTF-16");
    assert_contains(read_path(write_blob("c", (blob){text.data, text.size - 1}), NULL), "stops within a character");
    assert_contains(read_path(write_blob("d", joined(text, BLOB("\xDC\xDC"))), NULL), "the text is not UTF-16");
}
END_TEST

/* Lines of 26 bytes put the edge of some chunk within a surrogate pair. */
START_TEST(long_utf16_is_read_whole_and_resumes_anywhere)
{
    enum { LINES = 20000, BATCH = 7001 };
    const char *path = write_blob("a", repeated(utf16(u"{\"t\":\"\U0001F600\U0001F600\"}\n", _i), LINES));
    const char *line = "{\"t\":\"\xF0\x9F\x98\x80\xF0\x9F\x98\x80\"}\n";
    rf_source *source = open_or_fail(path, NULL);
    rf_options options = {.size = sizeof options, .batch_size = BATCH};
    rf_loader *loader = rf_loader_open(source, &options, NULL);
    rf_batch *batch;

    ck_assert_uint_eq(count_of(read_source(source, options), line), LINES);
    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);
    options.resume = keep(rf_loader_save(loader, NULL));
    rf_loader_close(loader);
    ck_assert_uint_eq(count_of(read_source(source, options), line), LINES - BATCH);
    rf_source_close(source);
}
END_TEST

/* Lines of many lengths, some blank, bad or too long, with every kind of end. */
static const char *untidy_lines(uint64_t seed)
{
    static const char *const ends[] = {"\n", "\n", "\r\n", "\n\n", "\n \r\n", "\n\xEF\xBB\xBF"};
    const char *text = "";

    for (uint64_t i = 0; i < 120; i++) {
        const uint64_t draw = hash_pair(seed, i);
        text = text_of("%s%s{\"v\":\"%0*d\"%s", text, i ? ends[draw % (i < 60 ? 3 : 6)] : "",
                       (int)(draw % (draw % 7 ? 30 : 1500)), (int)i, draw % 11 ? "}" : "");
    }
    return text;
}

/* Without the places in the epoch that end the reports of bad samples, which differ between the styles. */
static const char *without_ids(const char *text)
{
    char *copy = keep(strdup(text));

    for (char *at; (at = strstr(copy, " (sample "));)
        memmove(at, strchr(at, '\n'), strlen(strchr(at, '\n')) + 1);
    return copy;
}

static const char *read_untidy(blob file, const char *mode, size_t batch_size)
{
    rf_source *source =
        open_or_fail(write_blob("a", file), text_of("{\"max_record_bytes\":999,\"mode\":\"%s\"}", mode));
    const rf_options options = {.batch_size = batch_size, .shards = 1, .on_error = RF_ON_ERROR_SKIP};
    const char *text = without_ids(read_source(source, options));

    rf_source_close(source);
    return text;
}

START_TEST(every_way_of_reading_gives_the_same_records_and_line_numbers)
{
    const blob plain = text_blob(untidy_lines((uint64_t)_i));
    const blob files[] = {plain, seekable_zstd(plain, 17 + 300 * (size_t)_i, _i % 2)};
    const char *expected = read_untidy(gzipped(plain), "iterable", 7);
    const char *one_by_one = read_untidy(gzipped(plain), "iterable", 1);

    ck_assert_uint_eq(count_of(expected, "\n"), 120);
    assert_contains(expected, "is longer than 999 bytes");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_same_text(read_untidy(files[i], "iterable", 7), expected);
        assert_same_text(read_untidy(files[i], "map", 1), one_by_one);
    }
}
END_TEST

START_TEST(one_seekable_file_gives_every_worker_work)
{
    rf_source *source =
        open_or_fail(write_blob("a", seekable_zstd(text_blob(counting_lines(0, 1000)), 200, false)), NULL);
    rf_loader *loader =
        rf_loader_open(source, &(rf_options){.size = sizeof(rf_options), .workers = 8, .epochs = 1}, NULL);

    ck_assert_uint_eq(count_of(read_loader(loader), "{\"id\""), 1000);
    for (int worker = 0; worker < 8; worker++) {
        rf_worker_stats stats = {.size = sizeof stats};
        ck_assert_int_eq(rf_loader_worker_stats(loader, worker, &stats, NULL), RF_OK);
        ck_assert_uint_gt(stats.samples, 80);
    }
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

START_TEST(a_cached_index_follows_its_data)
{
    const char *long_line = text_of("{\"v\":\"%01100000d\"}\n", 0), *short_line = "{\"v\":\"\"}\n";

    setenv("RINGFEED_CACHE", scratch_path("cache"), 1);
    for (int i = 0; i < 2; i++) {
        const char *text = text_of("%s%s", i ? long_line : short_line, i ? short_line : long_line); /* of one size */
        assert_same_text(read_lines(text, MAP), text);
        assert_same_text(read_path(scratch_path("a.jsonl"), MAP), text);
    }
    ck_assert_int_ne(rmdir(scratch_path("cache/index")), 0);
    ck_assert_int_eq(access(scratch_path("cache/index"), F_OK), 0);
}
END_TEST

START_TEST(a_pipe_is_read_once_in_order)
{
    const blob plain = text_blob(counting_lines(0, 2000));
    const blob sent = (blob[]){plain, gzipped(plain), seekable_zstd(plain, 500, true)}[_i];
    int ends[2];

    ck_assert(pipe(ends) == 0 && write(ends[1], sent.data, sent.size) == (ssize_t)sent.size && close(ends[1]) == 0);

    rf_source *source = open_or_fail(text_of("/dev/fd/%d", ends[0]), "{\"infer_bytes\":10}");
    ck_assert(rf_source_describe(source)->max_shards == 1 && !rf_source_describe(source)->replayable);
    assert_same_text(read_source(source, (rf_options){.batch_size = 64, .workers = _i}), plain.data);
    rf_source_close(source);
}
END_TEST

START_TEST(a_value_that_spans_lines_can_be_checked)
{
    json_parser parser = {.max_depth = 2};
    const char *text = "\n{\"a\":\n[1]}\r\n";
    size_t size = strlen(text);

    ck_assert_int_eq(rfi_json_trim(&parser, &text, &size, NULL), RF_OK);
    ck_assert_str_eq(text_of("%.*s", (int)size, text), "{\"a\":\n[1]}");
    for (int i = 0; i < 3; i++) {
        size = strlen(text = (const char *[]){"\"a\nb\"", "1\n2", ""}[i]);
        ck_assert_int_eq(rfi_json_trim(&parser, &text, &size, NULL), RF_ERR_SAMPLE);
    }
    rfi_json_parser_free(&parser);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("jsonl fields");
    TCase *tests = add_case(suite, "fields");

    tcase_add_test(tests, a_path_leads_through_objects_and_lists);
    tcase_add_test(tests, a_declared_type_takes_a_value_exactly_or_not_at_all);
    tcase_add_test(tests, even_nested_lists_are_inferred_as_arrays);
    tcase_add_loop_test(tests, half_a_surrogate_pair_matters_only_in_text_that_is_wanted, 0, 5);
    tcase_add_test(tests, an_escape_is_read_wherever_it_lies);
    tcase_add_loop_test(tests, raw_lines_are_not_parsed_but_are_utf8, 0, 2);
    tcase_add_loop_test(tests, utf16_is_read_in_either_byte_order_with_or_without_a_mark, 0, 4);
    tcase_add_loop_test(tests, long_utf16_is_read_whole_and_resumes_anywhere, 0, 2);
    tcase_add_loop_test(tests, every_way_of_reading_gives_the_same_records_and_line_numbers, 0, 4);
    tcase_add_test(tests, one_seekable_file_gives_every_worker_work);
    tcase_add_test(tests, a_cached_index_follows_its_data);
    tcase_add_loop_test(tests, a_pipe_is_read_once_in_order, 0, 3);
    tcase_add_test(tests, a_value_that_spans_lines_can_be_checked);
    return suite;
}

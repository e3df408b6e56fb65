/* The stage `read_files` on a disk. The files hold "abc" and "def", which print in base64 as YWJj and ZGVm. */
#include <sys/stat.h>
#include <unistd.h>

#include "io/root.h"
#include "stages/applying.h"

static void write_files(void)
{
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    ck_assert_int_eq(mkdir("data", 0700) | mkdir("data/sub", 0700) | mkdir("data2", 0700), 0);
    write_text("data/a.jpg", "abc");
    write_text("data/sub/b.jpg", "def");
    write_text("data2/secret", "abc");
}

static rf_source *table_of(const char *lines)
{
    return open_or_fail(write_text("table.jsonl", json(lines)), "{\"mode\":\"map\"}");
}

/* Takes `source`. */
static const char *rows_of(rf_source *source)
{
    const char *text = read_source(source, (rf_options){.on_error = RF_ON_ERROR_SKIP, .max_skipped = RF_UNLIMITED});

    rf_source_close(source);
    return text;
}

static const char *read_table(const char *lines, const char *options)
{
    return rows_of(applied(table_of(lines), "read_files", options));
}

static const char *read_name(const char *name, const char *root)
{
    return read_table(text_of("{'f':'%s'}\n", name), text_of("{'fields':['f'],'root':'%s'}", root));
}

START_TEST(paths_become_bytes_in_place_and_nulls_stay_null)
{
    ck_assert_str_eq(read_table("{'image':'a.jpg','n':1,'mask':'sub/b.jpg'}\n{'image':'sub/b.jpg','n':2,'mask':null}\n",
                                "{'fields':['mask','image'],'root':'data'}"),
                     json("{'image':'YWJj','n':1,'mask':'ZGVm'}\n{'image':'ZGVm','n':2,'mask':null}\n"));
}
END_TEST

START_TEST(a_pattern_makes_a_path_of_an_id)
{
    write_text("data/7.png", "abc");
    write_text("data/0007_mask.png", "def");
    write_text("data/-07", "abc");
    ck_assert_str_eq(read_table("{'id':'b'}\n", "{'fields':['id'],'pattern':'data/sub/{}.jpg'}"),
                     json("{'id':'ZGVm'}\n"));
    ck_assert_str_eq(read_table("{'id':-7}\n", "{'fields':['id'],'pattern':'data/{:03}'}"), json("{'id':'YWJj'}\n"));
    ck_assert_str_eq(read_table("{'a':7,'b':7,'c':'a.jpg'}\n", "{'fields':['a','b','c'],'root':'data/',"
                                                               "'pattern':{'a':'{}.png','b':'{:04d}_mask.png'}}"),
                     json("{'a':'YWJj','b':'ZGVm','c':'YWJj'}\n"));
}
END_TEST

START_TEST(what_is_no_readable_file_is_a_bad_sample_that_names_it)
{
    static const char *const cases[][2] = {
        {"gone.jpg", "/data/gone.jpg: No such file"},
        {"a.jpg/x", "/data/a.jpg/x: Not a directory"},
        {"sub", "/data/sub: this is a folder"},
        {"fifo", "/data/fifo: this is a pipe"},
        {"loop", "/data/loop: Too many levels"},
        {"large", "/data/large: the file is larger than 3 bytes; raise the option `max_record_bytes`"},
        {"*.jpg", "/data/*.jpg: No such file"},
        {"-", "/data/-: No such file"},
        {"", "the path is empty"},
        {"a.jpg\\u0000x", "a.jpg: the path goes on after a NUL"},
    };

    ck_assert_int_eq(mkfifo("data/fifo", 0600) | symlink("loop", "data/loop"), 0);
    write_text("data/large", "abcd");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = read_table(text_of("{'f':'%s'}\n{'f':'a.jpg'}\n", cases[i][0]),
                                      "{'fields':['f'],'root':'data','max_record_bytes':3}");

        assert_contains(text, "skipped: read_files: field `f`: ");
        assert_contains(text, cases[i][1]);
        assert_contains(text, json("(sample 0)\n{'f':'YWJj'}\n"));
    }
    assert_contains(read_name(text_of("%05000d", 1), "data"), "5000 bytes is too long for a path");
}
END_TEST

static rf_status refuse_def(void *context, const rf_sample *in, rf_sample *out)
{
    (void)context;
    return memcmp(rf_sample_value(in, 0, NULL), "def", 3) == 0 ? rf_sample_fail(out, RF_ERR_SAMPLE, "damaged") : RF_OK;
}

/* With `select`, the transforms run one at a time on the whole batch, and the missing file shifts the rows. */
START_TEST(a_later_stages_error_names_the_file)
{
    const rf_transform_spec decode = {.size = sizeof decode, .transform = refuse_def};
    rf_source *source = table_of("{'f':'gone','path':'p'}\n{'f':'a.jpg','path':'q'}\n{'f':'sub/b.jpg','path':'r1'}\n");

    if (_i)
        source = applied(source, "select", "{'fields':['f']}");
    source = applied(source, "read_files", "{'fields':['f'],'root':'data'}");

    rf_source *decoded = rf_source_transform(source, &decode, NULL);
    const char *text = read_source(decoded, (rf_options){.batch_size = 3, .on_error = RF_ON_ERROR_SKIP});
    assert_contains(text, "skipped: damaged (`path` is r1) (`f` is /");
    assert_contains(text, "/data/sub/b.jpg) (sample 2)\n");
    rf_source_close(decoded);
    rf_source_close(source);
}
END_TEST

START_TEST(a_table_reads_only_what_lies_under_the_root)
{
    ck_assert_int_eq(symlink("data", "alias") | symlink("../data2", "data/linked"), 0);
    write_text("secret", "abc");

    const char *inside[] = {"./sub//../a.jpg", "../data/a.jpg", "linked/secret", scratch_path("data/a.jpg"),
                            scratch_path("alias/a.jpg")};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        ck_assert_str_eq(read_name(inside[i], "alias"), json("{'f':'YWJj'}\n"));

    const char *outside[] = {"../secret",
                             "sub/../../secret",
                             "../data2/secret",
                             scratch_path("secret"),
                             scratch_path("data2/secret"),
                             scratch_path("alias/../secret"),
                             text_of("file://%s", scratch_path("secret"))};
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_contains(read_name(outside[i], "alias"), "it lies outside `root`");
    assert_contains(read_name("linked/../secret", "data"), "/data/secret: No such file");
    ck_assert_str_eq(read_name(scratch_path("secret"), "/"), json("{'f':'YWJj'}\n"));
}
END_TEST

START_TEST(a_path_is_normalised_by_its_text)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"/", "/"},
        {"/../a", "/a"},
        {"a/..", ""},
        {"a//b/./c/", "a/b/c"},
        {"a/b/../c", "a/c"},
        {"/a/b/../..", "/"},
        {"..a/...", "..a/..."},
        {"..", NULL},
        {"a/../../a", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = keep(strdup(cases[i][0]));

        ck_assert_pstr_eq(rfi_path_normalise(path) ? path : NULL, cases[i][1]);
    }
}
END_TEST

START_TEST(a_relative_root_keeps_its_meaning_after_chdir)
{
    rf_source *source = table_of("{'f':'a.jpg','g':'data/sub/b.jpg'}\n");

    source = applied(source, "read_files", "{'fields':['f'],'root':'data'}");
    source = applied(source, "read_files", "{'fields':['g']}");
    ck_assert_int_eq(chdir("data2"), 0);
    ck_assert_str_eq(rows_of(source), json("{'f':'YWJj','g':'ZGVm'}\n"));
}
END_TEST

START_TEST(a_mistake_is_an_error_when_the_stage_is_added)
{
    static const char *const cases[][2] = {
        {"{}", "read_files: give the option `fields`"},
        {"{'fields':['x']}", "there is no field \"x\"; the fields are: f, id, score, ids"},
        {"{'fields':['id']}", "say how it names a file with the option `pattern`"},
        {"{'fields':['score'],'pattern':'{}'}", "only text or an integer names a file"},
        {"{'fields':['ids'],'pattern':'{}'}", "only text or an integer names a file"},
        {"{'fields':['f'],'pattern':'.jpg'}", "must have one {}"},
        {"{'fields':['f'],'pattern':'{}/{}'}", "must have one {}"},
        {"{'fields':['f'],'pattern':'{f}'}", "must have one {}"},
        {"{'fields':['f'],'pattern':'a{'}", "must have one {}"},
        {"{'fields':['id'],'pattern':'{:099}'}", "must have one {}"},
        {"{'fields':['f'],'pattern':'{:05}'}", "pads a number, but the field \"f\" is text"},
        {"{'fields':['f'],'pattern':{'id':'{}'}}", "names \"id\", which `fields` does not"},
        {"{'fields':['f'],'pattern':['{}']}", "the option `pattern` must be text"},
        {"{'fields':['f'],'tries':0}", "the option `tries` must be"},
    };
    rf_source *source = table_of("{'f':'a.jpg','id':1,'score':0.5,'ids':[1]}\n");
    rf_error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(stage_refusal(source, "read_files", cases[i][0]), cases[i][1]);
    ck_assert_ptr_null(rf_source_apply(source, "read_files", json("{'fields':['f'],'root':'date'}"), &error));
    ck_assert_str_eq(error.message, "read_files: `root`: date: No such file or directory");
    ck_assert_ptr_null(rf_source_apply(source, "read_files", json("{'fields':['f'],'root':'data/a.jpg'}"), &error));
    assert_contains(error.message, "data/a.jpg: this is not a folder");
    source = applied(source, "read_files", "{'fields':['f']}");
    assert_contains(stage_refusal(source, "read_files", "{'fields':['f']}"), "is bytes already");
    rf_source_close(source);
}
END_TEST

static const char *fingerprint_of(const char *options)
{
    rf_source *source = applied(table_of("{'f':'a'}\n"), "read_files", options);
    const char *text = text_of("%s", rf_source_describe(source)->fingerprint);

    rf_source_close(source);
    return text;
}

START_TEST(the_fingerprint_has_the_pattern_but_not_the_root)
{
    const char *plain = fingerprint_of("{'fields':['f'],'root':'data'}");

    ck_assert_str_eq(plain, fingerprint_of("{'fields':['f'],'root':'data2','max_record_bytes':9,'tries':2}"));
    ck_assert_str_ne(plain, fingerprint_of("{'fields':['f'],'root':'data','pattern':'{}.png'}"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("read_files");
    TCase *tests = add_case(suite, "disk");

    tcase_add_checked_fixture(tests, write_files, NULL);
    tcase_add_test(tests, paths_become_bytes_in_place_and_nulls_stay_null);
    tcase_add_test(tests, a_pattern_makes_a_path_of_an_id);
    tcase_add_test(tests, what_is_no_readable_file_is_a_bad_sample_that_names_it);
    tcase_add_loop_test(tests, a_later_stages_error_names_the_file, 0, 2);
    tcase_add_test(tests, a_table_reads_only_what_lies_under_the_root);
    tcase_add_test(tests, a_path_is_normalised_by_its_text);
    tcase_add_test(tests, a_relative_root_keeps_its_meaning_after_chdir);
    tcase_add_test(tests, a_mistake_is_an_error_when_the_stage_is_added);
    tcase_add_test(tests, the_fingerprint_has_the_pattern_but_not_the_root);
    return suite;
}

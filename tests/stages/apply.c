/* Applying a built-in stage by its name, and `select`. */
#include "applying.h"

static const char LINES[] = "{\"a\":1,\"b\":\"x\",\"n\":[1,2]}\n"
                            "{\"a\":null,\"b\":\"\",\"n\":[]}\n"
                            "{\"a\":3,\"b\":null,\"n\":[3]}\n";

static rf_source *three_rows(const char *options)
{
    return open_or_fail(write_text("rows.jsonl", LINES), options);
}

START_TEST(select_keeps_orders_and_renames)
{
    rf_source *source = three_rows(_i % 2 ? "{\"mode\":\"map\"}" : NULL);

    source = applied(source, "select", "{'fields':[{'list':'n'},'b',{'n':'a'},'a']}");
    assert_same_text(read_source(source, (rf_options){.batch_size = 1 + _i / 2, .workers = _i / 4}),
                     json("{'list':[1,2],'b':'x','n':1,'a':1}\n"
                          "{'list':[],'b':'','n':null,'a':null}\n"
                          "{'list':[3],'b':null,'n':3,'a':3}\n"));
    rf_source_close(source);
}
END_TEST

START_TEST(a_wrong_stage_option_or_field_is_an_error_that_names_the_stage)
{
    static const char *const cases[][3] = {
        {"selct", NULL, "there is no stage \"selct\"; the stages are: "},
        {"select", NULL, "select: give the option `fields`"},
        {"select", "[1]", "select: the options must be a JSON object"},
        {"select", "{'field':['a']}", "select: there is no option `field` for this stage; its options are: fields"},
        {"select", "{'fields':[]}", "select: the option `fields` must be a list of one or more names"},
        {"select", "{'fields':[{'x':'a','y':'b'}]}", "select: the option `fields` must be"},
        {"select", "{'fields':[9007199254740993]}", "not [9007199254740993]"},
        {"select", "{'fields':['c']}", "select: there is no field \"c\"; the fields are: a, b, n"},
        {"select", "{'fields':['a',{'a':'b'}]}", "select: two fields would be named \"a\""},
        {"select", "{'fields':['a\\u0000b']}", "select: a string in the options cannot hold \\u0000"},
    };
    rf_source *source = three_rows(NULL);

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(stage_refusal(source, cases[i][0], cases[i][1]), cases[i][2]);
    assert_contains(stage_refusal(NULL, "select", NULL), "select: the source is NULL");
    rf_source_close(source);
}
END_TEST

static const char *fingerprint_of(const char *name, const char *options)
{
    rf_source *source = applied(open_or_fail(scratch_path("rows.jsonl"), NULL), name, options);
    const char *fingerprint = text_of("%s", rf_source_describe(source)->fingerprint);

    rf_source_close(source);
    return fingerprint;
}

START_TEST(the_fingerprint_follows_what_the_options_mean)
{
    write_text("rows.jsonl", LINES);
    ck_assert_str_eq(fingerprint_of("select", "{'fields':['a','b']}"),
                     fingerprint_of("select", " { 'fields' : ['\\u0061', 'b'], 'other': null }"));
    ck_assert_str_ne(fingerprint_of("select", "{'fields':['a','b']}"),
                     fingerprint_of("select", "{'fields':['b','a']}"));
    ck_assert_str_ne(fingerprint_of("select", "{'fields':[{'a':'b'}]}"),
                     fingerprint_of("select", "{'fields':[{'b':'a'}]}"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("applying stages");
    TCase *tests = add_case(suite, "apply");

    tcase_add_loop_test(tests, select_keeps_orders_and_renames, 0, 6);
    tcase_add_test(tests, a_wrong_stage_option_or_field_is_an_error_that_names_the_stage);
    tcase_add_test(tests, the_fingerprint_follows_what_the_options_mean);
    return suite;
}

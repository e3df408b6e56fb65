/* The stage `filter`, with conditions. tests/python/test_conditions.py compares what they mean with pyarrow. */
#include <stdlib.h>

#include "applying.h"

static const char *const CLASSES[] = {"dog", "cat", "emu", NULL};

static rf_source *animals(void)
{
    static const int64_t ids[] = {0, 1, 2, 3}, offsets[] = {0, 1, 1, 3, 4};
    static const uint64_t large[] = {(UINT64_C(1) << 53) + 1, UINT64_C(1) << 53, UINT64_MAX, 0};
    static const uint8_t labels[] = {0, 1, 2, 1};
    static const uint16_t halves[] = {0x2E66 /* 0.1, rounded down */, 0x3800 /* 0.5 */, 0xFE01 /* NaN */, 0};
    static const bool nulls[] = {false, false, false, true};
    const rf_field fields[] = {
        {.name = "id", .dtype = RF_INT64},
        {.name = "large", .dtype = RF_UINT64},
        {.name = "label", .dtype = RF_UINT8, .classes = CLASSES, .nullable = true},
        {.name = "half", .dtype = RF_FLOAT16},
        {.name = "raw", .dtype = RF_BYTES},
        {.name = "pair", .dtype = RF_UINT8, .ndim = 1, .shape = {2}},
        {.name = "meta", .dtype = RF_TEXT, .json = true},
        {.name = "flag", .dtype = RF_BOOL},
    };
    const rf_array arrays[] = {
        {.data = ids},
        {.data = large},
        {.data = labels, .nulls = nulls},
        {.data = halves},
        {.data = "a\0\xff"
                 "b",
         .offsets = offsets},
        {.data = halves},
        {.data = "1234", .width = 1},
        {.data = nulls},
    };
    const rf_arrays_spec spec = {.size = sizeof spec,
                                 .fields = fields,
                                 .field_count = COUNT_OF(fields),
                                 .length = COUNT_OF(ids),
                                 .arrays = arrays};

    return rf_source_from_arrays(&spec, NULL);
}

/* Takes `source`. The ids, each followed by a space. */
static const char *kept(rf_source *source, const char *conditions, rf_options options)
{
    const char *ids = "";

    source = applied(source, "filter", text_of("{'conditions':%s}", conditions));
    source = applied(source, "select", "{'fields':['id']}");
    for (const char *line = read_source(source, options); *line; line = strchr(line, '\n') + 1)
        ids = text_of("%s%ld ", ids, strtol(line + strlen("{\"id\":"), NULL, 10));
    rf_source_close(source);
    return ids;
}

START_TEST(the_samples_that_meet_the_conditions_are_kept)
{
    static const char *const cases[][2] = {
        {"[['id','>',0],['id','<',3]]", "1 2 "},
        {"[[['id','=',0]],[['id','>',1],['flag','==',true]]]", "0 3 "},
        {"[[['id','>',5],['id','=',0]],[['id','=',2]]]", "2 "},
        {"[['large','=',9007199254740993]]", "0 "},
        {"[['large','in',[-1,9007199254740992,1.5,1e30]]]", "1 "},
        {"[['large','>',18446744073709551614]]", "2 "},
        {"[['large','<',18446744073709551616],['large','>',-1]]", "0 1 2 3 "},
        {"[['label','=','cat']]", "1 "},
        {"[['label','!=','cat']]", "0 2 "},
        {"[['label','not in',['dog',2]]]", "1 3 "},
        {"[['label','<','e']]", "0 1 "},
        {"[['label','>','cat']]", "0 2 "},
        {"[['half','<',0.1]]", "0 3 "},
        {"[['half','in',[0.1,{'float':'nan'}]]]", "0 2 "},
        {"[['raw','in',['',{'hex':'00FF'}]]]", "1 2 "},
        {"[['raw','>',{'hex':'00'}],['raw','<','b']]", "0 2 "},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *found = kept(animals(), cases[i][0], (rf_options){.batch_size = 3});
        ck_assert_msg(strcmp(found, cases[i][1]) == 0, "%s kept %s", cases[i][0], found);
    }
}
END_TEST

START_TEST(a_large_set_has_its_members_and_no_others)
{
    enum { MEMBERS = 100000, STEP = 7, ROWS = 2000 };
    char *list = keep(malloc(MEMBERS * 8)), *end = list;
    const char *expected = "";

    for (int i = MEMBERS; i-- > 0;)
        end += sprintf(end, "%d,", i * STEP);
    for (int id = 0; id < ROWS; id += STEP)
        expected = text_of("%s%d ", expected, id);

    rf_source *source = open_or_fail(write_text("ids.jsonl", counting_lines(0, ROWS)), NULL);
    assert_same_text(kept(source, text_of("[['id','in',[%s0]]]", list), (rf_options){.batch_size = 16, .workers = 2}),
                     expected);
}
END_TEST

START_TEST(a_condition_that_cannot_be_meant_is_refused)
{
    static const char *const cases[][2] = {
        {"null", "filter: give the option `conditions`"},
        {"[]", "must be a list of one or more triples"},
        {"['id','=',1]", "must be a list of one or more triples"},
        {"[[['id','=',1]],[]]", "must be a list of one or more triples"},
        {"[[['id','=',1]],['id','=',1]]", "must be a list of one or more triples"},
        {"[['id','=']]", "made of triples"},
        {"[['id','=',1,2]]", "made of triples"},
        {"[['di','=',1]]", "filter: there is no field \"di\""},
        {"[['id','<>',1]]", "there is no operator \"<>\"; the operators are: =, ==, !="},
        {"[['id','=','1']]", "\"id\" is int64, so compare it with a number, not \"1\""},
        {"[['id','=',[1]]]", "compare it with a number, not [1]"},
        {"[['id','in',[1,true]]]", "compare it with a number, not true"},
        {"[['id','in',1]]", "take a list of values"},
        {"[['flag','=',1]]", "compare it with true or false"},
        {"[['raw','=',{'hex':'0'}]]", "compare it with a string"},
        {"[['label','in',['cow']]]", "has no class \"cow\"; its classes are: dog, cat, emu"},
        {"[['pair','=',1]]", "a condition is on a single value"},
        {"[['meta','=','1']]", "is JSON of any kind"},
    };
    rf_source *source = animals();

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(stage_refusal(source, "filter", text_of("{'conditions':%s}", cases[i][0])), cases[i][1]);
    rf_source_close(source);
}
END_TEST

static rf_source *above(const char *bound)
{
    return applied(animals(), "filter", text_of("{'conditions':[['large','>',%s]]}", bound));
}

START_TEST(a_state_is_refused_under_another_condition)
{
    rf_source *sources[] = {above("9007199254740992"), above("9007199254740992"), above("9007199254740993")};
    rf_options options = {.size = sizeof options};
    rf_loader *loader = rf_loader_open(sources[0], &options, NULL);
    rf_batch *batch;
    rf_error error;

    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);
    options.resume = keep(rf_loader_save(loader, NULL));
    rf_loader_close(loader);
    ck_assert_uint_eq(count_of(read_source(sources[1], options), "\"id\""), 1);
    ck_assert(!rf_loader_open(sources[2], &options, &error));
    ck_assert_int_eq(error.status, RF_ERR_STATE);
    for (size_t i = 0; i < 3; i++)
        rf_source_close(sources[i]);
}
END_TEST

static rf_status write_index(void *context, uint64_t index, rf_sample *sample)
{
    (void)context;
    return rf_sample_write(sample, 0, &index, sizeof index);
}

START_TEST(a_filter_of_a_vast_source_needs_no_vast_table)
{
    const rf_field field = {.name = "id", .dtype = RF_UINT64};
    const rf_map_spec spec = {
        .size = sizeof spec, .fields = &field, .field_count = 1, .length = UINT64_C(1) << 50, .get = write_index};
    const rf_options options = {.size = sizeof options};
    rf_source *source = applied(rf_source_from_map(&spec, NULL), "filter", "{'conditions': [['id', '>', 4]]}");
    rf_batch *batch;

    ck_assert_uint_le(rf_source_describe(source)->parts, 1 << 20);

    rf_loader *loader = rf_loader_open(source, &options, NULL);
    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    ck_assert_uint_eq(*(const uint64_t *)rf_batch_data(batch, 0), 5);
    rf_batch_release(batch);
    rf_loader_close(loader);
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("filter");
    TCase *tests = add_case(suite, "conditions");

    tcase_add_test(tests, the_samples_that_meet_the_conditions_are_kept);
    tcase_add_test(tests, a_large_set_has_its_members_and_no_others);
    tcase_add_test(tests, a_condition_that_cannot_be_meant_is_refused);
    tcase_add_test(tests, a_state_is_refused_under_another_condition);
    tcase_add_test(tests, a_filter_of_a_vast_source_needs_no_vast_table);
    return suite;
}

/* The stage `pad`, and the rule that it leaves in a field. */
#include <math.h>

#include "applying.h"
#include "base/element.h"

static const char LINES[] = "{'id':0,'tokens':[1,2,3],'labels':[4,5,6],'pair':[1,2],'grid':[[1],[2]],'name':'a'}\n"
                            "{'id':1,'tokens':[7],'labels':null,'pair':[3,4],'grid':[[3,4]],'name':'b'}\n";
static const char TYPES[] = "'types':{'tokens':'uint16[]','labels':'int32[]','pair':'int8[2]','grid':'int16[][]'}";
static const char LEFT[] = "{'values':{'tokens':9,'labels':-100},'side':'left','multiple':2}";

static rf_source *two_rows(const char *mode)
{
    static const char *path;

    if (!path)
        path = write_text("rows.jsonl", json(LINES));
    return open_or_fail(path, json(text_of("{%s,'mode':'%s'}", TYPES, mode)));
}

/* The shape of a field's whole array, and its elements. */
static const char *array_in(const rf_batch *batch, const char *name)
{
    size_t count, field = 0;
    const rf_field *fields = rf_batch_fields(batch, &count);
    int64_t shape[RF_MAX_DIMS + 1];
    const char *text = "";

    while (strcmp(fields[field].name, name) != 0)
        ck_assert_uint_lt(++field, count);
    for (int d = 0, ndim = rf_batch_shape(batch, field, shape); d < ndim; d++)
        text = text_of("%s[%d]", text, (int)shape[d]);
    for (size_t at = 0; at < rf_batch_bytes(batch, field); at += rf_dtype_size(fields[field].dtype)) {
        const char *element = (const char *)rf_batch_data(batch, field) + at;
        text = text_of("%s %g", text, number_as_float(number_load(element, fields[field].dtype)));
    }
    return text;
}

static const char *first_array_with(rf_source *source, const char *name, rf_options options)
{
    rf_error error;
    rf_batch *batch;

    options.size = sizeof options;
    rf_loader *loader = rf_loader_open(source, &options, &error);
    ck_assert_msg(loader && rf_loader_next(loader, &batch, &error) == RF_OK, "%s", error.message);

    const char *text = array_in(batch, name);
    rf_batch_release(batch);
    rf_loader_close(loader);
    return text;
}

/* Takes `source`. */
static const char *first_array(rf_source *source, const char *name)
{
    const char *text = first_array_with(source, name, (rf_options){.batch_size = 2});

    rf_source_close(source);
    return text;
}

START_TEST(each_field_is_padded_with_its_value_on_its_side_to_its_multiple)
{
    static const char *const cases[][3] = {
        {NULL, "tokens", "[2][3] 1 2 3 7 0 0"},
        {"{'values':8}", "labels", "[2][3] 4 5 6 -100 -100 -100"},
        {"{'values':{'labels':8}}", "labels", "[2][3] 4 5 6 8 8 8"},
        {"{'values':8,'multiple':4}", "pair", "[2][2] 1 2 3 4"},
        {LEFT, "tokens", "[2][4] 9 1 2 3 9 9 9 7"},
        {LEFT, "labels", "[2][4] -100 4 5 6 -100 -100 -100 -100"},
        {LEFT, "grid", "[4] 1 2 3 4"},
        {"{'values':{'pair':-1},'multiple':3}", "pair", "[2][3] 1 2 -1 3 4 -1"},
        {"{'values':{'grid':-1}}", "grid", "[2][2][2] 1 -1 2 -1 3 4 -1 -1"},
        {"{'values':{'grid':7},'side':'left','multiple':3}", "grid", "[2][3][3] 7 7 7 7 7 1 7 7 2 7 7 7 7 7 7 7 3 4"},
        {"{'values':{'tokens':258},'multiple':19}", "tokens",
         "[2][19] 1 2 3 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258"
         " 7 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258 258"},
    };
    const rf_options options = {.batch_size = 2, .workers = _i / 2};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rf_source *plain = two_rows(_i % 2 ? "map" : "iterable");
        const char *samples = read_source(plain, options);
        rf_source *padded = applied(plain, "pad", cases[i][0]);

        ck_assert_str_eq(first_array_with(padded, cases[i][1], options), cases[i][2]);
        assert_same_text(read_source(padded, options), samples);
        rf_source_close(padded);
    }
}
END_TEST

START_TEST(a_value_is_exact_in_every_dtype_that_holds_it)
{
    static const struct {
        rf_dtype dtype;
        const char *value;
        uint64_t bits; /* or 0, if it does not fit */
    } cases[] = {
        {RF_BOOL, "true", 1},
        {RF_BOOL, "2", 0},
        {RF_INT8, "-128", 0x80},
        {RF_INT8, "128", 0},
        {RF_INT32, "0.5", 0},
        {RF_UINT16, "-100", 0},
        {RF_INT64, "9223372036854775807", INT64_MAX},
        {RF_INT64, "-9223372036854775807", UINT64_C(0x8000000000000001)},
        {RF_INT64, "9223372036854775808", 0},
        {RF_UINT64, "18446744073709551615", UINT64_MAX},
        {RF_UINT64, "18446744073709551616", 0},
        {RF_FLOAT16, "-100", 0xD640},
        {RF_FLOAT16, "0.1", 0x2E66},
        {RF_FLOAT16, "6e-8", 0x0001},
        {RF_FLOAT16, "65519", 0x7BFF},
        {RF_FLOAT16, "65520", 0},
        {RF_FLOAT16, "{'float':'nan'}", 0x7E00},
        {RF_BFLOAT16, "0.1", 0x3DCD},
        {RF_BFLOAT16, "{'float':'-inf'}", 0xFF80},
        {RF_FLOAT32, "{'float':'inf'}", 0x7F800000},
        {RF_FLOAT32, "1e+39", 0},
        {RF_FLOAT64, "-0.0", UINT64_C(1) << 63},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const rf_field field = {.name = "x", .dtype = cases[i].dtype, .ndim = 1, .shape = {RF_VARIABLE}};
        const rf_array array = {.data = "", .offsets = (int64_t[]){0, 0}};
        const rf_arrays_spec spec = {
            .size = sizeof spec, .fields = &field, .field_count = 1, .length = 1, .arrays = &array};
        const char *options = text_of("{'values':%s}", cases[i].value);
        rf_source *source = rf_source_from_arrays(&spec, NULL);

        if (cases[i].bits) {
            source = applied(source, "pad", options);
            ck_assert_mem_eq(rf_source_describe(source)->fields->pad_value, &cases[i].bits, 8);
        } else {
            assert_contains(stage_refusal(source, "pad", options), text_of("which cannot hold %s;", cases[i].value));
        }
        rf_source_close(source);
    }
}
END_TEST

START_TEST(what_cannot_be_padded_is_refused)
{
    static const char *const cases[][2] = {
        {"{'values':-100}", "pad: the field \"tokens\" is uint16, which cannot hold -100"},
        {"{'values':{'token':0}}", "pad: there is no field \"token\""},
        {"{'values':{'id':0}}", "only an array of numbers can be padded"},
        {"{'values':{'name':0}}", "the field \"name\" is text"},
        {"{'values':{'tokens':'0'}}", "the option `values` must be a number, or"},
        {"{'values':{'tokens':0,'tokens':1}}", "the option `values` must be a number, or"},
        {"{'values':{}}", "name the fields"},
        {"{'side':'both'}", "the option `side` must be \"left\" or \"right\", not \"both\""},
        {"{'multiple':0}", "the option `multiple` must be a whole number from 1"},
    };
    rf_source *source = two_rows("map");

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(stage_refusal(source, "pad", cases[i][0]), cases[i][1]);
    source = applied(source, "select", "{'fields':['id','pair']}");
    assert_contains(stage_refusal(source, "pad", NULL), "there is no array of variable length");
    rf_source_close(source);
}
END_TEST

START_TEST(the_rule_outlasts_later_stages_and_combinations)
{
    rf_source *left = applied(two_rows("map"), "pad", LEFT), *zeros = applied(two_rows("map"), "pad", NULL);
    rf_source *first = two_rows("map"), *sources[] = {rf_source_range(first, 1, 2, 1, NULL), left, zeros};
    const rf_mix_spec mix = {.size = sizeof mix, .sources = sources, .count = 2};
    rf_error error;

    ck_assert_str_eq(first_array(applied(rf_source_retain(left), "select", "{'fields':[{'ids':'tokens'}]}"), "ids"),
                     "[2][4] 9 1 2 3 9 9 9 7");
    ck_assert_str_eq(first_array(rf_source_concat(sources, 2, NULL), "tokens"), "[2][4] 9 9 9 7 9 1 2 3");
    assert_contains(first_array(rf_source_mix(&mix, NULL), "tokens"), " 9 9 9 7");
    ck_assert(!rf_source_concat(sources, 3, &error));
    assert_contains(error.message, "`tokens` is padded with another value, side or multiple in source 2");
    ck_assert_str_eq(first_array(applied(left, "pad", "{'values':{'tokens':5}}"), "tokens"), "[2][3] 1 2 3 7 5 5");
    rf_source_close(sources[0]);
    rf_source_close(first);
    rf_source_close(zeros);
}
END_TEST

START_TEST(a_batch_that_only_keeps_a_rank_in_step_follows_the_rule)
{
    rf_source *plain = two_rows("iterable");
    rf_source *source = applied(_i ? rf_source_retain(plain) : two_rows("map"), "pad", LEFT);
    rf_options options = {.size = sizeof options, .batch_size = 1, .rank = 2, .world_size = 3};

    options.steps_per_epoch = (uint64_t)_i;
    const char *found = first_array_with(source, "tokens", options);
    ck_assert_msg(strcmp(found, "[1][4] 9 1 2 3") == 0 || strcmp(found, "[1][2] 9 7") == 0, "%s", found);
    rf_source_close(source);
    rf_source_close(plain);
}
END_TEST

START_TEST(a_pack_holds_the_rule_and_no_padding)
{
    rf_source *source = applied(two_rows("iterable"), "pad", LEFT);
    const rf_task task = {.size = sizeof task, .shuffle = _i};
    const char *folder = scratch_path("packed");
    rf_error error;

    ck_assert_msg(rf_pack(source, folder, &task, &error) == RF_OK, "%s", error.message);
    rf_source_close(source);
    assert_contains(first_array(open_or_fail(folder, NULL), "labels"), " -100 4 5 6");
    assert_contains(read_path(folder, NULL), json("'tokens':[7],'labels':null"));
    assert_contains(first_array(open_or_fail(folder, json("{'types':{'labels':'float32'}}")), "labels"), " -100 4 5 6");
    assert_contains(refusal(folder, json("{'types':{'labels':'uint8'}}"), RF_ERR_ARGUMENT), "is padded with -100");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pad");
    TCase *tests = add_case(suite, "pad");

    tcase_add_loop_test(tests, each_field_is_padded_with_its_value_on_its_side_to_its_multiple, 0, 4);
    tcase_add_test(tests, a_value_is_exact_in_every_dtype_that_holds_it);
    tcase_add_test(tests, what_cannot_be_padded_is_refused);
    tcase_add_test(tests, the_rule_outlasts_later_stages_and_combinations);
    tcase_add_loop_test(tests, a_batch_that_only_keeps_a_rank_in_step_follows_the_rule, 0, 2);
    tcase_add_loop_test(tests, a_pack_holds_the_rule_and_no_padding, 0, 2);
    return suite;
}

/* Boxes and their labels as JSON, which another stage may have written in any way. */
#include "stages/applying.h"

typedef struct {
    const char *boxes, *labels, *printed;
} example;

static const example examples[] = {
    {"[[0,0,2,2],[3,3,5,9]]", "[1,2]", "'boxes':[[1.0,1.0,3.0,4.0]],'labels':[2]"},
    {" [ [3,3,5,9] , [0,0,2,2] ] ", " [ {'a':[1,']']},'b' ] ", "'labels':[{'a':[1,']']}]"},
    {"[[3,3,4,4],[3,3,4,4]]", "['\\',\\\\',null]", "'labels':['\\',\\\\',null]"},
    {"[3,3,5,5]", "[7]", "'boxes':[[1.0,1.0,3.0,3.0]],'labels':[7]"},
    {"[]", "[ ]", "'boxes':[],'labels':[]"},
    {"null", "[]", "'boxes':null,'labels':[]"},
    {"[[-1e300,-1e300,1e300,1e300]]", "[1]", "'boxes':[[0.0,0.0,4.0,4.0]]"},
    {"[[0,0,1e999,4]]", "[1]", "is not finite"},
    {"[[3,3,5,5],[1,2,3]]", "[1,2]", "box 1 is not a list of 4 numbers"},
    {"[[3,3,5,null]]", "[1]", "box 0 is not a list of 4 numbers"},
    {"[[3,3,5", "[1]", "must be a list of lists"},
    {"", "[1]", "must be a list of lists"},
    {"[[3,3,5,5]]", "[1,2]", "2 entries for 1 boxes"},
    {"[[3,3,5,5]]", "[", "0 entries for 1 boxes"},
    {"[[3,3,5,5]]", "[1,'\\", "2 entries for 1 boxes"},
    {"[[3,3,5,5]]", "", "must be a list with an entry for each box"},
};

static rf_status get_example(void *context, uint64_t index, rf_sample *sample)
{
    const example *e = context;

    (void)index;
    rf_sample_write(sample, 1, json(e->boxes), strlen(e->boxes));
    return rf_sample_write(sample, 2, json(e->labels), strlen(e->labels));
}

START_TEST(json_gives_the_boxes_that_are_left_or_a_bad_sample)
{
    const rf_field fields[] = {{.name = "image", .dtype = RF_UINT8, .ndim = 2, .shape = {8, 8}},
                               {.name = "boxes", .dtype = RF_TEXT, .json = true},
                               {.name = "labels", .dtype = RF_TEXT, .json = true}};
    const rf_map_spec spec = {.size = sizeof spec,
                              .fields = fields,
                              .field_count = COUNT_OF(fields),
                              .context = (void *)&examples[_i],
                              .length = 1,
                              .get = get_example};
    rf_source *source = applied(rf_source_from_map(&spec, NULL), "augment",
                                "{'recipe':[{'op':'CenterCrop','size':4}],'boxes':'boxes','box_labels':['labels']}");
    const char *printed = read_source(source, (rf_options){.size = sizeof(rf_options), .batch_size = 1});

    ck_assert_msg(strstr(printed, json(examples[_i].printed)), "%s", printed);
    rf_source_close(source);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("boxes");

    tcase_add_loop_test(add_case(suite, "boxes"), json_gives_the_boxes_that_are_left_or_a_bad_sample, 0,
                        COUNT_OF(examples));
    return suite;
}

/* The metadata tables among a folder's files. Most folders here are of audio, which is delivered undecoded. */
#include <stdlib.h>

#include "files/tree.h"

#define TABLE "{'file_name':'b/2.wav','n':2,'text':'two'}\n{'file_name':'./a/1.wav','n':1,'text':'one'}\n"

static void put_folder(void)
{
    enter_scratch_folder();
    put_tree("all", "a/1.wav b/2.wav");
}

START_TEST(rows_are_joined_by_file_name)
{
    static const char *const tables[][2] = {
        {"all/metadata.jsonl", TABLE},
        {"all/metadata.csv", "n,file_name,text\r\n2,b\\2.wav,two\r\n1,a/1.wav,one\r\n"},
    };
    const char *expected = "{'audio':'YWJj','label':0,'path':'all/a/1.wav','n':1,'text':'one'}\n"
                           "{'audio':'YWJj','label':1,'path':'all/b/2.wav','n':2,'text':'two'}\n";

    put(tables[_i][0], tables[_i][1]);
    assert_same_text(samples_of("all", NULL), expected);
    assert_same_text(samples_of("all/", "{'mode':'iterable'}"), expected);
    assert_same_text(samples_of("all", "{'fields':['n','class']}"), "{'n':1,'class':'a'}\n{'n':2,'class':'b'}\n");
    assert_same_text(samples_of("all", "{'fields':['n'],'metadata':{'types':{'n':'float32'}}}"),
                     "{'n':1.0}\n{'n':2.0}\n");
    assert_contains(samples_of("all", "{'metadata':false}"), "'path':'all/a/1.wav'}\n");
    assert_contains(refusal("all", "{\"fields\":[\"m\"]}", RF_ERR_ARGUMENT), "audio, label, class, path, ");
    ck_assert_str_eq(warning_of("all", NULL), "");
    ck_assert_int_eq(chdir("all"), 0);
    assert_same_text(samples_of(".", "{'fields':['n']}"), "{'n':1}\n{'n':2}\n");
}
END_TEST

START_TEST(each_table_names_files_from_its_own_folder)
{
    put_tree("all", "a/2.wav b/1.wav");
    put("all/a/metadata.jsonl", "{'file_name':'2.wav','n':2}\n\n{'file_name':'1.wav','n':1}\n");
    put("all/b/metadata.jsonl", "{'file_name':'1.wav','n':3.5}\n{'file_name':'2.wav','n':4}\n");
    assert_same_text(samples_of("all", "{'fields':['n']}"), "{'n':1.0}\n{'n':2.0}\n{'n':3.5}\n{'n':4.0}\n");

    const char *paths[] = {"all/b", "all/a/1.wav", "all/a", "all/b"};
    rf_source *listed = rf_source_open_many(paths, 4, "{\"fields\":[\"n\"]}", NULL, NULL);
    assert_same_text(read_source(listed, (rf_options){0}),
                     json("{'n':3.5}\n{'n':4.0}\n{'n':1.0}\n{'n':1.0}\n{'n':2.0}\n{'n':3.5}\n{'n':4.0}\n"));
    rf_source_close(listed);
}
END_TEST

START_TEST(fields_can_name_the_members_of_an_object)
{
    put("all/metadata.jsonl", "{'file_name':'a/1.wav','n':1,'objects':{'bbox':[[1,2]],'id':7}}\n"
                              "{'file_name':'b/2.wav','n':2,'objects':{'bbox':[[3,4],[5,6]],'id':8}}\n");
    assert_same_text(samples_of("all", "{'fields':['label','objects.bbox','n']}"),
                     "{'label':0,'objects.bbox':[[1,2]],'n':1}\n{'label':1,'objects.bbox':[[3,4],[5,6]],'n':2}\n");
}
END_TEST

START_TEST(a_column_takes_the_place_of_the_folders_label)
{
    put("all/metadata.csv", "file_name,label,audio\na/1.wav,7,x\nb/2.wav,9,y\n");
    assert_contains(samples_of("all", NULL), "{'audio':'YWJj','path':'all/a/1.wav','label':7}\n");
    assert_same_text(samples_of("all", "{'fields':['label']}"), "{'label':7}\n{'label':9}\n");
    assert_same_text(samples_of("all", "{'fields':['label'],'classes':['b','a']}"), "{'label':1}\n{'label':0}\n");
}
END_TEST

START_TEST(with_metadata_folders_need_not_be_classes_but_must_not_be_splits)
{
    put("all/metadata.csv", "file_name,n\na/1.wav,1\nb/2.wav,2\n3.wav,3\n");
    put_tree("all", "3.wav");
    assert_contains(samples_of("all", NULL), "{'audio':'YWJj','path':'all/3.wav','n':3}\n");
    put("splits/metadata.csv", "file_name,label\ntrain/1.wav,1\ntest/1.wav,2\n");
    assert_contains(refusal(put_tree("splits", "train/1.wav test/1.wav"), NULL, RF_ERR_FORMAT), "are splits");
}
END_TEST

START_TEST(files_and_rows_with_no_partner_are_reported)
{
    put("all/metadata.jsonl", "{'file_name':'b/2.wav','n':2}\n{'file_name':'../all/a/1.wav','n':1}\n{'n':3}\n");
    assert_same_text(samples_of("all", "{'fields':['n']}"), "{'n':null}\n{'n':2}\n");
    ck_assert_str_eq(
        warning_of("all", NULL),
        "the metadata has no row for 1 of the files, such as all/a/1.wav, so those get nulls; no sample has "
        "the `file_name` of 2 of the metadata's rows, such as \"../all/a/1.wav\" in all/metadata.jsonl");
    put("all/metadata.jsonl", "{'id':1}\n");
    assert_contains(samples_of("all", NULL), "'path':'all/a/1.wav'}\n");
    assert_contains(warning_of("all", NULL), "all/metadata.jsonl is not joined, since it has no column `file_name`");
}
END_TEST

START_TEST(a_table_that_cannot_be_joined_is_refused)
{
    static const char *const cases[][2] = {
        {TABLE "{'file_name':'a//1.wav'}\n", "all/a/1.wav has more than one row; to have a sample for each row"},
        {TABLE "{'file_name':\n", "line 3"},
        {"{'file_name':'1.wav'}\n", "no `file_name` is the path of a sample, such as all/a/1.wav"},
        {"{'file_name':1}\n", "the column `file_name` is int64"},
        {"{'file_name':'a/1.wav','noisy_file_name':'b/2.wav'}\n", "`noisy_file_name` gives a sample several files"},
    };

    assert_contains(refusal("all", "{\"metadata\":true}", RF_ERR_ARGUMENT), "no metadata.jsonl");
    assert_contains(refusal("all", "{\"metadata\":\"x.csv\"}", RF_ERR_ARGUMENT), "must be true, false");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("all/metadata.jsonl", cases[i][0]);

        const char *message = refusal("all", NULL, RF_ERR_FORMAT);
        assert_contains(message, cases[i][1]);
        assert_contains(message, "false to do without it");
        ck_assert_uint_eq(count_of(samples_of("all", "{'metadata':false}"), "YWJj"), 2);
    }
}
END_TEST

START_TEST(a_snapshot_holds_the_metadata_too)
{
    put("all/metadata.jsonl", TABLE);

    const char *expected = samples_of("all", "{'fields':['n','label']}");
    rf_error error;
    ck_assert_msg(keep(rf_snapshot((const char *[]){"all"}, 1, NULL, NULL, NULL, &error)), "%s", error.message);
    ck_assert_int_eq(rename("all", "moved"), 0);
    assert_same_text(samples_of("moved/_manifest.json", "{'fields':['n','label']}"), expected);
    assert_same_text(samples_of("moved/_manifest.json", "{'fields':['n','label'],'mode':'iterable'}"), expected);
    put("moved/metadata.jsonl", TABLE "\n");
    assert_contains(refusal("moved/_manifest.json", NULL, RF_ERR_FILE), "moved/metadata.jsonl");
}
END_TEST

static rf_loader *loader_of(const char *options, const char *state)
{
    const rf_options given = {.size = sizeof given, .shuffle = true, .seed = 3, .epochs = 1, .resume = state};
    rf_source *source = open_or_fail("images", json(options));
    rf_error error;
    rf_loader *loader = rf_loader_open(source, &given, &error);

    ck_assert_msg(loader, "%s", error.message);
    rf_source_close(source);
    return loader;
}

/* A state from before the table was there has the fields and the fingerprint that release 0.1 gave with it. */
START_TEST(a_state_from_before_the_join_resumes_with_the_same_samples)
{
    const char *options = "{'decode':false,'fields':['image','path']}";
    rf_batch *batch;

    put_tree("images", "1.png 2.png 3.png 4.png");

    rf_loader *loader = loader_of(options, NULL);
    ck_assert_int_eq(rf_loader_next(loader, &batch, NULL), RF_OK);
    rf_batch_release(batch);

    const char *state = keep(rf_loader_save(loader, NULL));
    const char *rest = read_loader(loader);
    rf_loader_close(loader);
    put("images/metadata.csv", "file_name,n\n1.png,1\n2.png,2\n3.png,3\n4.png,4\n");
    loader = loader_of(options, state);
    ck_assert_uint_eq(count_of(rest, "YWJj"), 3);
    assert_same_text(read_loader(loader), rest);
    rf_loader_close(loader);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("metadata");
    TCase *tests = add_case(suite, "metadata");

    tcase_add_checked_fixture(tests, put_folder, NULL);
    tcase_add_loop_test(tests, rows_are_joined_by_file_name, 0, 2);
    tcase_add_test(tests, each_table_names_files_from_its_own_folder);
    tcase_add_test(tests, fields_can_name_the_members_of_an_object);
    tcase_add_test(tests, a_column_takes_the_place_of_the_folders_label);
    tcase_add_test(tests, with_metadata_folders_need_not_be_classes_but_must_not_be_splits);
    tcase_add_test(tests, files_and_rows_with_no_partner_are_reported);
    tcase_add_test(tests, a_table_that_cannot_be_joined_is_refused);
    tcase_add_test(tests, a_snapshot_holds_the_metadata_too);
    tcase_add_test(tests, a_state_from_before_the_join_resumes_with_the_same_samples);
    return suite;
}

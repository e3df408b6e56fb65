/* Manifests: what they pin, where they may lie, and what they refuse. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loaders/fixtures.h"

static const char *snapshot(const char *data, const char *options, const char *target)
{
    const rf_task task = {.size = sizeof task, .workers = 2, .replace = true};
    rf_error error;
    char *path = rf_snapshot(&data, 1, options, target, &task, &error);

    ck_assert_msg(path, "%s", error.message);
    return keep(path);
}

static const char *failure_to_snapshot(const char *data, const char *target, bool replace, rf_status status)
{
    const rf_task task = {.size = sizeof task, .replace = replace};
    rf_error error;

    ck_assert_ptr_null(rf_snapshot(&data, 1, NULL, target, &task, &error));
    ck_assert_msg(error.status == status, "%s", error.message);
    return text_of("%s", error.message);
}

static const char *fingerprint_of(const char *path, const char *options)
{
    rf_source *source = open_or_fail(path, options);
    const char *fingerprint = text_of("%s", rf_source_describe(source)->fingerprint);

    rf_source_close(source);
    return fingerprint;
}

static uint64_t length_of(const char *path, const char *options)
{
    rf_source *source = open_or_fail(path, options);
    const uint64_t length = rf_source_describe(source)->length;

    rf_source_close(source);
    return length;
}

/* Three files in `folder`, below the scratch folder, which becomes the working one. */
static const char *write_export(const char *folder)
{
    ck_assert_int_eq(chdir(scratch_path(".")), 0);
    ck_assert(mkdir(folder, 0777) == 0 && mkdir(text_of("%s/sub", folder), 0777) == 0);
    write_text(text_of("%s/a.jsonl", folder), counting_lines(0, 100));
    write_blob(text_of("%s/b \"1\".jsonl.gz", folder), gzipped(text_blob(counting_lines(100, 7))));
    write_text(text_of("%s/sub/c.jsonl", folder), counting_lines(107, 53));
    return folder;
}

static const char *replaced(const char *text, const char *old, const char *with)
{
    const char *at = strstr(text, old);

    ck_assert_msg(at, "no %s", old);
    return text_of("%.*s%s%s", (int)(at - text), text, with, at + strlen(old));
}

START_TEST(a_manifest_has_counts_and_one_fingerprint_wherever_the_files_lie)
{
    ck_assert_str_eq(snapshot(write_export("one"), NULL, NULL), "one/_manifest.json");
    assert_contains(read_blob("one/_manifest.json").data, "\"sub/c.jsonl\",\"size\":583,\"records\":53,");
    ck_assert_uint_eq(length_of("one/_manifest.json", NULL), 160);
    ck_assert_uint_eq(length_of("one", NULL), RF_UNKNOWN);

    const char *fingerprint = fingerprint_of("one/_manifest.json", NULL);
    ck_assert_int_eq(rename("one", "moved"), 0);
    assert_same_text(read_path("moved/_manifest.json", NULL), counting_lines(0, 160));
    ck_assert_str_eq(fingerprint_of("moved/_manifest.json", NULL), fingerprint);
    ck_assert_str_eq(fingerprint_of(snapshot(scratch_path(write_export("two")), NULL, NULL), NULL), fingerprint);

    write_text("two/sub/c.jsonl", counting_lines(108, 53));
    ck_assert_str_ne(fingerprint_of(snapshot("two", NULL, NULL), NULL), fingerprint);
    ck_assert_str_ne(fingerprint_of(snapshot("moved", "{\"pad\":true}", NULL), NULL), fingerprint);
}
END_TEST

START_TEST(a_manifest_may_lie_anywhere_and_be_told_where_its_files_are)
{
    write_export("data");
    ck_assert(mkdir("database", 0777) == 0 && symlink("data/sub", "link") == 0);

    const char *const targets[] = {"m.json", "database/m.json", "link/m.json"};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        assert_same_text(read_path(snapshot("link/..//./", NULL, targets[i]), NULL), counting_lines(0, 160));
        ck_assert_ptr_null(strstr(read_blob(targets[i]).data, "ringfeed-test"));
    }
    ck_assert_int_eq(rename("data", "elsewhere"), 0);
    assert_same_text(read_path("m.json", "{\"base\":\"elsewhere\"}"), counting_lines(0, 160));
    ck_assert_int_eq(rf_snapshot_verify("m.json", "{\"base\":\"elsewhere\"}", NULL, NULL), RF_OK);
}
END_TEST

START_TEST(options_are_kept_but_not_those_of_the_machine_and_others_go_over_them)
{
    ck_assert_int_eq(chdir(scratch_path(".")), 0);
    write_text("a.jsonl", "{\"a\":1,\"b\":2}\nbad\n");

    const char *path =
        snapshot("a.jsonl", "{\"fields\":[\"b\"],\"profile\":\"secret\",\"cache_dir\":\"secret\"}", NULL);
    ck_assert_ptr_null(strstr(read_blob(path).data, "secret"));
    assert_contains(read_path(path, NULL), "{\"b\":2}\nskipped: a.jsonl: line 2");
    assert_contains(read_path(path, "{\"fields\":[\"a\"],\"mode\":\"map\"}"), "{\"a\":1}\n");
    assert_contains(refusal(path, "{\"colour\":1}", RF_ERR_ARGUMENT), "no option `colour` for jsonl");
    assert_contains(read_path(path, "{\"format\":\"jsonl\"}"), "{\"b\":2}\n");
    assert_contains(refusal(path, "{\"format\":\"csv\"}", RF_ERR_ARGUMENT), "lists jsonl");

    /* A bad record counts, and another option of the format's may make other records. */
    ck_assert_uint_eq(length_of(path, "{\"fields\":[\"a\"]}"), 2);
    ck_assert_uint_eq(length_of(path, "{\"max_depth\":5}"), RF_UNKNOWN);
}
END_TEST

static const char *differences(const char *path)
{
    const char *reports = "";
    const rf_task task = {.size = sizeof task, .workers = 2, .context = &reports, .report = add_report};
    const rf_status status = rf_snapshot_verify(path, NULL, &task, NULL);

    ck_assert_int_eq(status, *reports ? RF_ERR_FORMAT : RF_OK);
    return reports;
}

static void set_time(const char *path, time_t seconds)
{
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0), 0);
}

START_TEST(a_file_that_has_changed_shrunk_or_gone_is_named)
{
    const char *path = snapshot(write_export("data"), "{\"infer_bytes\":10}", NULL), *last = "data/sub/c.jsonl";

    /* Neither a new file nor a new time matters. */
    write_text("data/new.jsonl", counting_lines(0, 1));
    set_time(last, 1000);
    assert_same_text(read_path(path, NULL), counting_lines(0, 160));
    ck_assert_str_eq(differences(path), "");

    if (_i == 0)
        write_text(last, replaced(counting_lines(107, 53), "130", "131"));
    else if (_i == 1)
        write_text(last, counting_lines(107, 52));
    else
        ck_assert_int_eq(unlink(last), 0);
    set_time(_i == 2 ? "data" : last, 2000);

    const char *expected = text_of("%s: the file has %s since the snapshot", last, _i == 2 ? "gone" : "changed");
    assert_contains(read_path(path, NULL), text_of("{\"id\":106}\nerror %d: %s", RF_ERR_FILE, expected));
    assert_contains(differences(path), expected);
    ck_assert_uint_eq(count_of(differences(path), "\n"), 1);
}
END_TEST

START_TEST(verifying_finds_a_change_that_kept_the_size_and_the_time)
{
    write_export("data");
    set_time("data/a.jsonl", 1000);

    const char *path = snapshot("data", NULL, NULL);
    write_text("data/a.jsonl", replaced(counting_lines(0, 100), "50", "51"));
    set_time("data/a.jsonl", 1000);
    assert_contains(differences(path), "data/a.jsonl: the file has changed");
    ck_assert_int_eq(rf_snapshot_verify("data/a.jsonl", NULL, NULL, NULL), RF_END);
    ck_assert_int_eq(rf_snapshot_verify("data", NULL, NULL, NULL), RF_END);
}
END_TEST

START_TEST(opening_a_pack_by_its_manifest_reads_only_the_first_shard)
{
    rf_source *source = open_or_fail(write_text("a", counting_lines(0, 3)), NULL);

    ck_assert_int_eq(rf_pack(source, scratch_path("pack"),
                             &(rf_task){.size = sizeof(rf_task), .shard_bytes = 1, .frame_bytes = 1}, NULL),
                     RF_OK);
    ck_assert(unlink(scratch_path("pack/000001.rf.zst")) == 0 && unlink(scratch_path("pack/000002.rf.zst")) == 0);
    ck_assert_uint_eq(length_of(scratch_path("pack/_manifest.json"), NULL), 3);
    assert_contains(read_path(scratch_path("pack/_manifest.json"), "{\"mode\":\"map\"}"),
                    "000001.rf.zst: the file has gone");
    rf_source_close(source);
}
END_TEST

START_TEST(a_manifest_that_is_edited_cut_or_leads_outside_is_refused)
{
    static const char *const edits[][3] = {
        {"\"records\":53", "\"records\":52", "its own fingerprint"},
        {"\"options\": {}", "\"options\": {\"pad\":true}", "its own fingerprint"},
        {"sub/c", "../c", "stays inside"},
        {"sub/c", "sub/../../c", "stays inside"},
        {"sub/c", "/sub/c", "stays inside"},
        {"sub/c", "none://sub/c", "stays inside"},
        {"\"base\": \".\"", "\"base\": \"/\"", "not valid"},
        {"\"base\": \".\"", "\"base\": \"none://a\"", "not valid"},
        {"[0,0,", "[3,0,", "not valid"},
        {"\"size\":583", "\"size\":-1", "a file's name, size and hashes at byte"},
        {"]}\n", "]}}", "the end"},
    };
    const char *text = read_blob(snapshot(write_export("data"), NULL, NULL)).data;

    for (size_t i = 0; i < COUNT_OF(edits); i++)
        assert_contains(refusal(write_text("data/m", replaced(text, edits[i][0], edits[i][1])), NULL, RF_ERR_FORMAT),
                        edits[i][2]);
    for (size_t size = 25; size < strlen(text) - 1; size += size < 700 ? 1 : 97)
        assert_contains(refusal(write_blob("data/m", (blob){text, size}), NULL, RF_ERR_FORMAT), "cut short");
    assert_contains(refusal(write_text("data/m", replaced(text, "\": 1,", "\": 2,")), NULL, RF_ERR_UNSUPPORTED),
                    "version 2");
    assert_contains(refusal(write_text("data/m", replaced(text, "jsonl", "manifest")), NULL, RF_ERR_UNSUPPORTED),
                    "\"manifest\"");
    assert_same_text(read_path(write_blob("data/m", gzipped(text_blob(text))), NULL), counting_lines(0, 160));
}
END_TEST

START_TEST(a_snapshot_overwrites_only_a_manifest_and_is_not_taken_of_damage)
{
    const char *path = snapshot(write_export("data"), NULL, NULL);
    const blob before = read_blob(path), whole = gzipped(text_blob(counting_lines(0, 9)));

    assert_contains(failure_to_snapshot("data", NULL, false, RF_ERR_FILE), "_manifest.json exists");
    assert_contains(failure_to_snapshot("data", "data/a.jsonl", true, RF_ERR_FILE), "is no manifest");
    assert_contains(failure_to_snapshot("data", "no/m.json", true, RF_ERR_FILE), "No such file");
    assert_contains(failure_to_snapshot(path, "m.json", true, RF_ERR_ARGUMENT), "a manifest already");

    write_blob("data/cut.jsonl.gz", (blob){whole.data, whole.size - 4});
    assert_contains(failure_to_snapshot("data", NULL, true, RF_ERR_FORMAT), "cut.jsonl.gz");
    ck_assert_int_eq(unlink("data/cut.jsonl.gz"), 0);
    write_text("data/\xE9.jsonl", "");
    assert_contains(failure_to_snapshot("data", NULL, true, RF_ERR_UNSUPPORTED), "UTF-8");
    assert_same_text(read_blob(path).data, before.data);
    assert_same_text(read_path(path, NULL), counting_lines(0, 160));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("snapshot");
    TCase *tests = add_case(suite, "snapshot");

    tcase_add_test(tests, a_manifest_has_counts_and_one_fingerprint_wherever_the_files_lie);
    tcase_add_test(tests, a_manifest_may_lie_anywhere_and_be_told_where_its_files_are);
    tcase_add_test(tests, options_are_kept_but_not_those_of_the_machine_and_others_go_over_them);
    tcase_add_loop_test(tests, a_file_that_has_changed_shrunk_or_gone_is_named, 0, 3);
    tcase_add_test(tests, verifying_finds_a_change_that_kept_the_size_and_the_time);
    tcase_add_test(tests, opening_a_pack_by_its_manifest_reads_only_the_first_shard);
    tcase_add_test(tests, a_manifest_that_is_edited_cut_or_leads_outside_is_refused);
    tcase_add_test(tests, a_snapshot_overwrites_only_a_manifest_and_is_not_taken_of_damage);
    return suite;
}

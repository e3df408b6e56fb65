/* From names to files: braces, endings, and files that a manifest expected digests. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/braces.h"
#include "io/fingerprint.h"
#include "loaders/fixtures.h"

/* The names with blanks between them, or the error. */
static const char *expanded(const char *pattern)
{
    bytes names = {0};
    rf_error error;

    if (rfi_braces_expand(pattern, &names, &error) != RF_OK) {
        rfi_bytes_free(&names);
        return text_of("%s", error.message);
    }
    for (size_t i = 0; i + 1 < names.size; i++)
        if (!names.data[i])
            names.data[i] = ' ';
    return keep(names.data);
}

static const char *names_in(file_list *list)
{
    const char *text = "";

    for (size_t i = 0; i < list->count; i++)
        text = text_of("%s%s ", text, list->files[i].name);
    rfi_files_free(list);
    return text;
}

static void enter_scratch(void)
{
    ck_assert_int_eq(chdir(scratch_path("")), 0);
}

START_TEST(braces_expand_as_webdataset_expands_them)
{
    static const char *const cases[][2] = {
        {"a{0..2}b", "a0b a1b a2b"},
        {"{08..11}", "08 09 10 11"},
        {"{008..10}", "008 009 010"},
        {"{0..100..50}", "0 50 100"},
        {"{3..1}", "3 2 1"},
        {"{-1..1}", "-1 0 1"},
        {"{-01..1}", "-01 000 001"},
        {"{0..5..-2}", "0 2 4"},
        {"{5..0..2}", "5 3 1"},
        {"{1..2..0}", "1 2"},
        {"{a..e..2}", "a c e"},
        {"{Y..b}", "Y Z a b"},
        {"{a,b}{1..2}", "a1 a2 b1 b2"},
        {"x{,a,{b,c}d}", "x xa xbd xcd"},
        {"{x}{}", "{x}{}"},
        {"{{1,2}}", "{1} {2}"},
        {"{1..b}{1..}{1..2..}", "{1..b}{1..}{1..2..}"},
        {"\\{a,b\\}{c\\,d,e}", "{a,b}c,d {a,b}e"},
        {"\\*{1,2}", "\\*1 \\*2"},
        {"a::b{1,2}", "a b1 b2"},
        {"http://[::1]/{1,2}", "http://[::1]/1 http://[::1]/2"},
        {"${ROOT}/x", "p/x q/x"},
    };

    ck_assert_int_eq(setenv("WDS_ROOT", "{p,q}", 1), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(expanded(cases[i][0]), cases[i][1]);
}
END_TEST

START_TEST(bad_and_boundless_braces_are_refused)
{
    assert_contains(expanded("a{1..2"), "do not pair up");
    assert_contains(expanded("}{"), "do not pair up");
    assert_contains(expanded("${NO_SUCH}"), "WDS_NO_SUCH, which is not set");
    assert_contains(expanded("{0..999999999999}"), "more than 4000000 names");
    assert_contains(expanded("{0..2999}{0..2999}"), "more than 4000000 names");
    assert_contains(expanded(joined(repeated(BLOB("{"), 100000), BLOB("\0")).data), "more than 200 pairs");
    assert_contains(refusal("pipe:curl -u me:hunter2 x", NULL, RF_ERR_UNSUPPORTED), "none is run");
}
END_TEST

START_TEST(braces_keep_their_own_order_and_every_name_must_exist)
{
    enter_scratch();
    ck_assert_int_eq(mkdir("d", 0700), 0);
    write_text("s-10.jsonl", counting_lines(1, 1));
    write_text("s-9.jsonl", counting_lines(0, 1));
    write_text("d/b.jsonl", counting_lines(3, 1));
    write_text("d/a.jsonl", counting_lines(2, 1));
    write_text("{s-9,s-10}.jsonl", counting_lines(7, 1));

    assert_same_text(read_path("s-{9..10}.jsonl", NULL), counting_lines(0, 2));
    assert_same_text(read_path("{s-9*,s-10.jsonl,d}", NULL), counting_lines(0, 4));
    assert_same_text(read_path("s-10.jsonl::d/*", NULL), counting_lines(1, 3));
    assert_same_text(read_path("{s-9,s-10}.jsonl", NULL), counting_lines(7, 1));
    assert_contains(refusal("s-{9..11}.jsonl", NULL, RF_ERR_FILE), "s-11.jsonl: No such file");
    assert_contains(refusal("s-{9..11.jsonl", NULL, RF_ERR_ARGUMENT), "s-{9..11.jsonl: the braces");
}
END_TEST

START_TEST(endings_choose_files_at_any_depth)
{
    static const char *const endings[] = {".jpg", ".png", NULL};
    static const char *const folders[] = {"d", "d/_b", "d/a", "d/a/x.jpg", "d/.git", "d/__MACOSX"};
    static const char *const files[] = {"d/a/x.jpg/1.PNG", "d/_b/_DSC.JPG", "d/a/notes.txt",   "d/a/._1.jpg",
                                        "d/.git/1.jpg",    "d/a/2.jpg",     "d/__MACOSX/1.jpg"};
    file_list list = {0};
    rf_error error;

    enter_scratch();
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        ck_assert_int_eq(mkdir(folders[i], 0700), 0);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        write_text(files[i], "abc");
    ck_assert_int_eq(symlink("_b", "d/c") | symlink("nowhere", "d/a/dangling.txt"), 0);

    ck_assert_int_eq(rfi_files_add_ending(&list, "d/a/2.jpg", endings, NULL), RF_END);
    ck_assert_int_eq(rfi_files_add_ending(&list, "d/", endings, NULL), RF_OK);
    ck_assert_uint_eq(list.size, 12);
    ck_assert_str_eq(names_in(&list), "d/_b/_DSC.JPG d/a/2.jpg d/a/x.jpg/1.PNG d/c/_DSC.JPG ");

    ck_assert_int_eq(symlink("..", "d/a/up"), 0);
    ck_assert_int_eq(rfi_files_add_ending(&list, "d", endings, &error), RF_ERR_FILE);
    assert_contains(error.message, "d/a/up: the link leads back");
    rfi_files_free(&list);
}
END_TEST

static file_digest digest_of(const char *path)
{
    file_digest digest;
    file f;

    ck_assert_int_eq(rfi_file_find(&f, path, NULL), RF_OK);
    ck_assert_int_eq(rfi_file_digest(&f, &digest, NULL), RF_OK);
    rfi_file_free(&f);
    return digest;
}

/* "" if the first byte can be read. */
static const char *complaint_of(const file *f)
{
    handle h = handle_of(f);
    rf_error error = {0};
    char byte;

    rfi_handle_read(&h, 0, &byte, 1, &error);
    rfi_handle_close(&h);
    return text_of("%s", error.message);
}

static const char *first_read(const file_digest *digest)
{
    file_list list = {0};
    mapping m = {0};

    ck_assert_int_eq(rfi_files_add_known(&list, scratch_path(""), "a", digest, NULL), RF_OK);

    const char *complaint = complaint_of(list.files);
    ck_assert_int_eq(rfi_file_map(list.files, &m, NULL), *complaint ? RF_ERR_FILE : RF_OK);
    rfi_mapping_free(&m);
    rfi_files_free(&list);
    return complaint;
}

static void write_at_time(blob content, time_t seconds)
{
    const struct timespec times[] = {{.tv_sec = seconds}, {.tv_sec = seconds}};

    ck_assert_int_eq(utimensat(AT_FDCWD, write_blob("a", content), times, 0), 0);
}

START_TEST(the_digest_is_what_xxh128sum_prints)
{
    const file_digest digest = digest_of(write_text("a", "ringfeed\n"));

    ck_assert_uint_eq(digest.hash[0], 0xa0010b986f0ef83f);
    ck_assert_uint_eq(digest.hash[1], 0xbdd28fa49bca3c3a);
}
END_TEST

START_TEST(a_promised_file_may_be_a_copy_but_not_changed_shrunk_or_gone)
{
    const blob content = repeated(BLOB("0123456789"), 100000);

    write_at_time(content, 1);

    const file_digest digest = digest_of(scratch_path("a"));
    ck_assert_str_eq(first_read(&digest), "");
    write_at_time(content, 2);
    ck_assert_str_eq(first_read(&digest), "");

    ((char *)content.data)[500000] = 'x';
    write_at_time(content, 3);
    assert_contains(first_read(&digest), "/a: the file has changed since the snapshot;");
    write_at_time((blob){content.data, 5}, 1);
    assert_contains(first_read(&digest), "/a: the file has changed since the snapshot, from 1000000 bytes to 5");
    ck_assert_int_eq(unlink(scratch_path("a")), 0);
    assert_contains(first_read(&digest), "/a: the file has gone");
}
END_TEST

START_TEST(a_promised_file_is_not_touched_until_read_and_then_stays_the_same)
{
    file_list list = {0};
    uint64_t fingerprint;

    enter_scratch();
    write_at_time(BLOB("abc"), 1);

    const file_digest digest = digest_of("a");
    ck_assert_int_eq(unlink("a"), 0);
    for (int i = 0; i < 10000; i++)
        ck_assert_int_eq(rfi_files_add_known(&list, ".", "a", &digest, NULL), RF_OK);
    ck_assert_int_eq(rfi_files_fingerprint(&list, &fingerprint, NULL), RF_OK);
    ck_assert_int_eq(chdir("/"), 0);

    write_at_time(BLOB("abc"), 2);
    ck_assert_str_eq(complaint_of(&list.files[9999]), "");
    write_at_time(BLOB("abd"), 3);
    assert_contains(complaint_of(&list.files[9999]), "a: the file has changed");
    ck_assert_int_eq(rfi_file_check_mapping(&list.files[9999], NULL), RF_ERR_FILE);
    rfi_files_free(&list);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("names");
    TCase *tests = add_case(suite, "names");

    tcase_add_test(tests, braces_expand_as_webdataset_expands_them);
    tcase_add_test(tests, bad_and_boundless_braces_are_refused);
    tcase_add_test(tests, braces_keep_their_own_order_and_every_name_must_exist);
    tcase_add_test(tests, endings_choose_files_at_any_depth);
    tcase_add_test(tests, the_digest_is_what_xxh128sum_prints);
    tcase_add_test(tests, a_promised_file_may_be_a_copy_but_not_changed_shrunk_or_gone);
    tcase_add_test(tests, a_promised_file_is_not_touched_until_read_and_then_stays_the_same);
    return suite;
}

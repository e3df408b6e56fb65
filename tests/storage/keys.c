/* Keys from a profile's credential_process. Nothing here makes a request. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/remote/key_answer.h"
#include "io/remote/key_request.h"
#include "io/remote/renewer.h"
#include "loaders/fixtures.h"

#define KEYS "\"Version\": 1, \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"SECRET\""

static const char *words_of(const char *command)
{
    const char *text = "";
    char **words;

    if (rfi_command_split(command, &words, NULL) != RF_OK)
        return "refused";
    for (char **word = words; *word; word++)
        text = text_of("%s<%s>", text, *word);
    free((void *)words);
    return text;
}

/* The answers are those of Python's shlex.split(). */
START_TEST(a_command_is_split_as_botocore_splits_it)
{
    ck_assert_str_eq(words_of(" a\tb\n#c;$D "), "<a><b><#c;$D>");
    ck_assert_str_eq(words_of("\"/a b\"c '' 'd\\'\"'\""), "</a bc><><d\\'>");
    ck_assert_str_eq(words_of("a\\ b \"\\\"\\\\\\$\" \\'"), "<a b><\"\\\\$><'>");
    ck_assert_str_eq(words_of("a 'b"), "refused");
    ck_assert_str_eq(words_of("a b\\"), "refused");
    ck_assert_str_eq(words_of(" "), "refused");

    ck_assert_int_eq(chdir("/dev"), 0);
    ck_assert_str_eq(words_of("./a b/c"), "</dev/./a><b/c>");
}
END_TEST

static uint64_t expiry_of(const char *time)
{
    key_answer a;

    return rfi_key_answer_parse(text_of("{" KEYS ", \"Expiration\": %s}", time), &a, NULL) == RF_OK ? a.expires : 0;
}

START_TEST(an_expiry_is_read_in_any_zone)
{
    const uint64_t expected = 2840140800 * SECOND; /* date -d 2060-01-01Z +%s */

    ck_assert_uint_eq(expiry_of("\"2060-01-01T00:00:00Z\""), expected);
    ck_assert_uint_eq(expiry_of("\"2060-01-01T05:30:00+05:30\""), expected);
    ck_assert_uint_eq(expiry_of("\"2059-12-31 23:00:00 -0100\""), expected);
    ck_assert_uint_eq(expiry_of("\"2060-01-01T00:00:00.500000UTC\""), expected + SECOND / 2);
    ck_assert_uint_eq(expiry_of("\"9999-12-31T23:59:59Z\""), UINT64_MAX);
    ck_assert_uint_eq(expiry_of("null"), UINT64_MAX);
    ck_assert_uint_eq(expiry_of("\"2060-01-01T00:00:00\""), 0);
    ck_assert_uint_eq(expiry_of("2840140800"), 0);
}
END_TEST

/* The script runs in the scratch folder, and each run adds a line to the file `runs`. */
static renewer *renewer_of(const char *script)
{
    renewer *r = NULL;

    write_text("script", text_of("cd '%s'; echo >>runs\n%s\n", scratch_path(""), script));
    ck_assert_int_eq(rfi_renewer_of_command(text_of("sh '%s'", scratch_path("script")), "p", &r, NULL), RF_OK);
    return r;
}

/* Its keys are named for the number of the run. */
static const char *numbered_keys(const char *more)
{
    return text_of("echo '{\"Version\": 1, \"SecretAccessKey\": \"s\"%s, \"AccessKeyId\": \"'$(wc -l <runs)'\"}'",
                   more);
}

static uint64_t latest_serial;

/* The key's id, or the error. */
static const char *await_keys(renewer *r)
{
    for (;; usleep(1000)) {
        secrets keys = {0};
        rf_error error;
        const rf_status status = rfi_renewer_get(r, &keys, &error);

        if (status == RF_AGAIN)
            continue;

        const char *text = text_of("%s", status == RF_OK ? keys.user : error.message);
        latest_serial = keys.serial;
        rfi_secrets_free(&keys);
        return text;
    }
}

START_TEST(a_failure_is_named_without_the_output)
{
    static const char *const cases[][2] = {
        {"echo '{" KEYS "}'; echo SECRET >&2; exit 3", "of the AWS profile `p` exited with status 3"},
        {"kill -TERM $$", "was killed by signal 15"},
        {"echo SECRET", "one object of JSON"},
        {"exec yes SECRET", "more than 32 KiB"},
        {"echo '{\"Version\": 2, \"AccessKeyId\": \"SECRET\"}'", "`Version`"},
        {"echo '{\"Version\": 1, \"AccessKeyId\": \"SECRET\"}'", "no `SecretAccessKey`"},
        {"echo '{" KEYS ", \"SessionToken\": [\"SECRET\"]}'", "`SessionToken`"},
        {"echo '{" KEYS ", \"Expiration\": \"2001-01-01T00:00:00Z\"}'", "have expired"},
    };
    renewer *r = NULL;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        r = renewer_of(cases[i][0]);

        const char *message = await_keys(r);
        assert_contains(message, cases[i][1]);
        ck_assert_ptr_null(strstr(message, "SECRET"));
        rfi_renewer_release(r);
    }
    ck_assert_int_eq(rfi_renewer_of_command("/no/such SECRET", "p", &r, NULL), RF_OK);
    assert_contains(await_keys(r), "cannot be run: No such file");
    rfi_renewer_release(r);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}
END_TEST

static void expect_success_of(pid_t child)
{
    int status = -1;

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(one_run_serves_all_sources_and_forks_until_the_keys_are_refused)
{
    renewer *first = renewer_of(numbered_keys("")), *second = renewer_of(numbered_keys(""));

    ck_assert_str_eq(await_keys(first), "1");
    ck_assert_str_eq(await_keys(second), "1");

    const uint64_t old = latest_serial;
    const pid_t child = fork();
    if (child == 0) {
        rfi_renewer_refuse(first, old);
        _exit(strcmp(await_keys(first), "2") != 0);
    }
    expect_success_of(child);
    rfi_renewer_refuse(second, old); /* a request that was still under way */
    rfi_renewer_release(first);
    ck_assert_str_eq(await_keys(second), "2");
    rfi_renewer_release(second);
}
END_TEST

START_TEST(another_process_takes_over_from_one_that_dies_while_it_asks)
{
    renewer *r = renewer_of("echo '{" KEYS "}'");
    const pid_t child = fork();
    secrets keys = {0};

    if (child == 0)
        _exit(rfi_renewer_get(r, &keys, NULL) != RF_AGAIN);
    expect_success_of(child);
    ck_assert_str_eq(await_keys(r), "ID");
    rfi_renewer_release(r);
}
END_TEST

START_TEST(old_keys_serve_while_a_renewal_fails_and_is_tried_again)
{
    const char *soon = ", \"Expiration\": \"'$(date -u -d +0.6seconds +%FT%T.%NZ)'\"";
    renewer *r = renewer_of(text_of("[ $(wc -l <runs) != 2 ] && %s", numbered_keys(soon)));
    const char *id = await_keys(r);

    ck_assert_str_eq(id, "1");
    for (; strcmp(id, "1") == 0; usleep(10000))
        id = await_keys(r);
    ck_assert_str_eq(id, "3");
    rfi_renewer_release(r);
}
END_TEST

START_TEST(only_its_own_child_is_reaped_or_ended)
{
    const pid_t other = fork();
    secrets keys = {0};

    if (other == 0)
        _exit(0);

    renewer *r = renewer_of("echo '{" KEYS "}'");
    ck_assert_str_eq(await_keys(r), "ID");
    rfi_renewer_release(r);
    expect_success_of(other);

    signal(SIGCHLD, SIG_IGN);
    r = renewer_of("echo '{" KEYS "}'");
    ck_assert_str_eq(await_keys(r), "ID");
    rfi_renewer_release(r);

    r = renewer_of("exec sleep 1000");
    ck_assert_int_eq(rfi_renewer_get(r, &keys, NULL), RF_AGAIN);
    rfi_renewer_release(r);
    ck_assert_int_eq(wait(NULL), -1); /* with SIGCHLD ignored, it returns once no child is left */
    signal(SIGCHLD, SIG_DFL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("keys");
    TCase *tests = add_case(suite, "keys");

    tcase_add_test(tests, a_command_is_split_as_botocore_splits_it);
    tcase_add_test(tests, an_expiry_is_read_in_any_zone);
    tcase_add_test(tests, a_failure_is_named_without_the_output);
    tcase_add_test(tests, one_run_serves_all_sources_and_forks_until_the_keys_are_refused);
    tcase_add_test(tests, another_process_takes_over_from_one_that_dies_while_it_asks);
    tcase_add_test(tests, old_keys_serve_while_a_renewal_fails_and_is_tried_again);
    tcase_add_test(tests, only_its_own_child_is_reaped_or_ended);
    return suite;
}

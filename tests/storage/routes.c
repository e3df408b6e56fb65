/* What is read from a server's headers, and how it is remembered. Nothing here makes a request. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "io/remote/hub.h"
#include "io/remote/memo.h"
#include "io/remote/refusal.h"
#include "loaders/fixtures.h"

START_TEST(only_a_quota_that_is_used_up_asks_for_a_wait)
{
    ck_assert_uint_eq(rfi_rate_limit_seconds("\"resolvers\";r=0;t=200"), 201);
    ck_assert_uint_eq(rfi_rate_limit_seconds("\"a\"; t=9; r=0, \"b\";r=1;t=500, \"c\";r=0;t=3"), 10);
    ck_assert_uint_eq(rfi_rate_limit_seconds("\"a\";r=0, \"b\";t=5"), 0);
    ck_assert_uint_eq(rfi_rate_limit_seconds("\"a\";r=0;t=-1;"), 0);
    ck_assert_uint_eq(rfi_rate_limit_seconds(NULL), 0);
}
END_TEST

START_TEST(a_region_is_read_only_from_a_host_of_amazons)
{
    const service amazon = {.scheme = SCHEME_S3};
    const service own = {.scheme = SCHEME_S3, .endpoint = (char *)"https://store.example"};
    const char *const old_style = "https://b.s3-eu-west-1.amazonaws.com/k";

    ck_assert_str_eq(rfi_region_in_host(old_style), "eu-west-1.amazonaws.com/k");
    ck_assert_str_eq(rfi_region_in_host("https://s3.cn-north-1.amazonaws.com.cn"), "cn-north-1.amazonaws.com.cn");
    ck_assert_ptr_null(rfi_region_in_host("https://b.s3.amazonaws.com/k"));
    ck_assert_ptr_null(rfi_region_in_host("https://b.s3-external-1.amazonaws.com/k"));
    ck_assert_ptr_null(rfi_region_in_host("https://s3.eu-west-1.amazonaws.com.example/k"));
    ck_assert(rfi_refusal_stays_at_amazon(&(fetch){.service = &amazon}, old_style));
    ck_assert(!rfi_refusal_stays_at_amazon(&(fetch){.service = &own}, old_style));
    ck_assert(!rfi_refusal_stays_at_amazon(&(fetch){.service = &amazon}, "https://s3.amazonaws.com/k?Signature=1"));
}
END_TEST

START_TEST(the_next_page_is_the_link_that_says_so)
{
    char *query;

    ck_assert(rfi_hub_next_query("<http://h/t?c=1>; rel=\"prev\", <http://h/t?c=a%3D&r=1>; rel=\"next\"", &query));
    ck_assert_str_eq(query, "c=a%3D&r=1");
    free(query);
    ck_assert(rfi_hub_next_query("<http://h/t?c=1>; rel=\"prev\"", &query));
    ck_assert_ptr_null(query);
    ck_assert(!rfi_hub_next_query("<http://h/t/2>; rel=next", &query));
}
END_TEST

START_TEST(a_full_memo_forgets_but_never_gives_another_keys_value)
{
    enum { COUNT = 20000 };
    uint64_t kept = 0;

    rfi_memo_open();
    for (uint64_t i = 1; i <= COUNT; i++)
        rfi_memo_put(hash_mix(i), &i, sizeof i);
    for (uint64_t i = 1; i <= COUNT; i++) {
        uint64_t value = i;

        kept += rfi_memo_get(hash_mix(i), &value, sizeof value) != 0;
        if (value != i)
            ck_abort_msg("key %d has another's value", (int)i);
    }
    ck_assert_uint_gt(kept, 8000);
    ck_assert_uint_lt(kept, COUNT);
}
END_TEST

START_TEST(a_claim_holds_across_a_fork_until_it_is_released_or_lapses)
{
    int status;

    rfi_memo_open();

    const uint64_t claim = rfi_memo_claim(1, 3600 * SECOND);
    const pid_t child = fork();
    if (child == 0)
        _exit(rfi_memo_claim(1, SECOND) == 0 && rfi_memo_claim(2, 0) != 0 ? 0 : 1);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert_uint_ne(rfi_memo_claim(2, SECOND), 0);
    rfi_memo_release(1, claim + 1);
    ck_assert_uint_eq(rfi_memo_claim(1, SECOND), 0);
    rfi_memo_release(1, claim);
    ck_assert_uint_ne(rfi_memo_claim(1, SECOND), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("routes");
    TCase *tests = add_case(suite, "routes");

    tcase_add_test(tests, only_a_quota_that_is_used_up_asks_for_a_wait);
    tcase_add_test(tests, a_region_is_read_only_from_a_host_of_amazons);
    tcase_add_test(tests, the_next_page_is_the_link_that_says_so);
    tcase_add_test(tests, a_full_memo_forgets_but_never_gives_another_keys_value);
    tcase_add_test(tests, a_claim_holds_across_a_fork_until_it_is_released_or_lapses);
    return suite;
}

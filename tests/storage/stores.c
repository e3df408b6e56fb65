/* The parts of reading a URL that need no server. Nothing here makes a request. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/remote/listing.h"
#include "io/remote/service.h"
#include "io/url.h"
#include "loaders/fixtures.h"

static void set(const char *name, const char *value)
{
    ck_assert_int_eq(setenv(name, value, 1), 0);
}

static void forget_environment(void)
{
    const char *home = scratch_path("");

    clearenv();
    set("HOME", home);
    ck_assert_int_eq(mkdir(scratch_path(".aws"), 0700), 0);
}

/* "URL user password session bearer", or the error. */
static const char *address_of(const char *url, const char *query, store_settings settings)
{
    service s = {0};
    address a = {0};
    scheme kind;
    rf_error error;
    const bool ok = rfi_scheme_of(url, &kind, &error) == RF_OK &&
                    rfi_service_init(&s, kind, &settings, &error) == RF_OK &&
                    rfi_service_address(&s, url, query, &a, &error) == RF_OK;
    const char *const parts[] = {a.secrets.user, a.secrets.password, a.secrets.session, a.secrets.bearer};
    const char *text = text_of("%s", ok ? a.url : error.message);

    for (size_t i = 0; ok && i < COUNT_OF(parts); i++)
        text = parts[i] ? text_of("%s %s", text, parts[i]) : text;
    rfi_address_free(&a);
    rfi_service_free(&s);
    return text;
}

static const char *plain_address(const char *url)
{
    return address_of(url, NULL, (store_settings){0});
}

START_TEST(a_shown_url_has_no_secret)
{
    static const char *const cases[][2] = {
        {"https://me:pass@host:8/a/b?sig=1#x", "https://host:8/a/b"},
        {"https://me:p@ss@host?sig=a@b", "https://host"},
        {"https://me:pa/ss@host/a", "https://host/a"},
        {"https://host:8/a@b", "https://host:8/a@b"},
        {"http://[::1]:8/a@b", "http://[::1]:8/a@b"},
        {"s3://id:se/cret@bucket/a", "s3://bucket/a"},
        {"s3://bucket/a?#b", "s3://bucket/a?#b"},
        {"a::https://me:pass@h/a::http://me:pass@h/b?sig", "a::https://h/a::http://h/b"},
        {"me:pass@a?b", "me:pass@a?b"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(text_of("%s", rfi_name_shown(cases[i][0]).text), cases[i][1]);
}
END_TEST

START_TEST(a_joined_name_stays_text)
{
    const char *folder = keep(rfi_name_folder("https://me:pass@host/d/m.json?sig=a/b"));

    ck_assert_str_eq(keep(rfi_name_join(folder, "k=1/a b?#%.tar")),
                     "https://me:pass@host/d/k=1/a%20b%3F%23%25.tar?sig=a/b");
    ck_assert_str_eq(keep(rfi_name_join(keep(rfi_name_folder("s3://b/m.json")), "a b?")), "s3://b/a b?");
    ck_assert_str_eq(keep(rfi_name_join(keep(rfi_name_folder("m.json")), "a")), "a");
    ck_assert_str_eq(keep(rfi_name_join(keep(rfi_name_folder("/m.json")), "a")), "/a");
}
END_TEST

START_TEST(urls_become_addresses)
{
    const store_settings custom = {.endpoint = "http://store:9/"}, china = {.region = "cn-north-1"};

    forget_environment();
    ck_assert_str_eq(plain_address("s3://bin/a b/+=é"), "https://bin.s3.us-east-1.amazonaws.com/a%20b/%2B%3D%C3%A9");
    ck_assert_str_eq(plain_address("s3://b.c/a"), "https://s3.us-east-1.amazonaws.com/b.c/a");
    ck_assert_str_eq(address_of("s3://bin/a", "x=1", china), "https://bin.s3.cn-north-1.amazonaws.com.cn/?x=1");
    ck_assert_str_eq(address_of("s3://b/a", "x=1", custom), "http://store:9/b?x=1");
    ck_assert_str_eq(plain_address("gs://b/a"), "https://storage.googleapis.com/b/a");
    ck_assert_str_eq(plain_address("http://m%40e:p%2F@h/a b%2F?x=\r\n#y"), "http://h/a%20b%2F?x=%0D%0A m@e p/");

    ck_assert_str_eq(address_of("s3://b/.a/..b/...", NULL, custom), "http://store:9/b/.a/..b/...");
    assert_contains(plain_address("s3://b/a/../c"), "between its slashes");
    assert_contains(plain_address("s3://b/."), "between its slashes");
    assert_contains(plain_address("ftp://h/a"), "only http, https, s3, gs and hf");
    assert_contains(plain_address("s3://id:secret@b/a"), "keys do not go in the URL");
    assert_contains(plain_address("s3://store:9000/b/a"), "option `endpoint`");
    assert_contains(address_of("s3://b/a", NULL, (store_settings){.region = "x.other/"}), "such as us-east-1");
    assert_contains(address_of("s3://b/a", NULL, (store_settings){.endpoint = "store:9"}), "must be a URL");
}
END_TEST

START_TEST(keys_are_found_where_the_aws_tools_find_them)
{
    const store_settings work = {.profile = "work"};

    forget_environment();
    write_text(".aws/credentials",
               "\xEF\xBB\xBF[default]\r\n# old\r\naws_access_key_id = D\r\nAWS_SECRET_ACCESS_KEY=d/+=\r\n"
               "[half]\naws_access_key_id = H\n");
    write_text(".aws/config", "[default]\ns3 =\n  region = nested\nregion = eu-1 ; home\n"
                              "[ profile  work ]\n  aws_access_key_id: W\n  aws_secret_access_key = w\n"
                              "  aws_session_token = t\n  endpoint_url = http://work\n[profile role]\nrole_arn = x\n");
    ck_assert_str_eq(plain_address("s3://bin/a"), "https://bin.s3.eu-1.amazonaws.com/a D d/+=");
    ck_assert_str_eq(address_of("s3://b/a", NULL, work), "http://work/b/a W w t");
    assert_contains(address_of("s3://b/a", NULL, (store_settings){.profile = "wrok"}), "no profile `wrok`");
    assert_contains(address_of("s3://b/a", NULL, (store_settings){.profile = "half"}), "[half] needs both");
    assert_contains(address_of("s3://b/a", NULL, (store_settings){.profile = "role"}), "by `role_arn`");

    set("AWS_CONFIG_FILE", write_text("other", "[profile default]\nregion = eu-2\n"));
    ck_assert_str_eq(plain_address("s3://bin/a"), "https://bin.s3.eu-2.amazonaws.com/a D d/+=");
    set("AWS_CONFIG_FILE", "");

    set("AWS_PROFILE", "work");
    set("AWS_ACCESS_KEY_ID", "E");
    assert_contains(plain_address("s3://b/a"), "must be set together");
    set("AWS_SECRET_ACCESS_KEY", "e");
    ck_assert_str_eq(plain_address("s3://b/a"), "http://work/b/a E e");
    set("AWS_ENDPOINT_URL", "http://env");
    ck_assert_str_eq(address_of("s3://b/a", NULL, work), "http://env/b/a W w t");
    set("AWS_SESSION_TOKEN", "a\r\nHost: other");
    assert_contains(plain_address("s3://b/a"), "a line break");

    ck_assert_str_eq(plain_address("gs://b/a"), "https://storage.googleapis.com/b/a");
    set("GOOGLE_OAUTH_ACCESS_TOKEN", "G");
    ck_assert_str_eq(plain_address("gs://b/a"), "https://storage.googleapis.com/b/a G");
    ck_assert_str_eq(plain_address("https://h/a"), "https://h/a");
}
END_TEST

/* tests/python/storage_profiles.py compares those that are followed with botocore. */
START_TEST(a_setting_that_is_not_followed_is_refused_by_name)
{
    static const char *const settings[][2] = {
        {"s3 =\n signature_version = s3", "`signature_version`"},
        {"s3 =\n addressing_style = dns", "`addressing_style`"},
        {"s3_us_east_1_regional_endpoint = near", "`us_east_1_regional_endpoint`"},
        {"s3 =\n endpoint_url = http://own", "`endpoint_url` in [profile default]"},
        {"services = own\n[services own]\ns3 =\nendpoint_url = http://own", "`endpoint_url` in [services own]"},
        {"s3 =\n use_accelerate_endpoint = true", "`use_accelerate_endpoint` off"},
        {"role_arn = r\nsource_profile = default\naws_access_key_id = D", "`role_arn`"},
        {"web_identity_token_file = f\nrole_arn = r", "`web_identity_token_file`"},
        {"sso_session = s\nsso_role_name = r", "`sso_role_name`"},
        {"sso_start_url = u", "`sso_start_url`"},
        {"login_session = s", "`login_session`"},
    };
    static const char *const variables[] = {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                                            "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CREDENTIAL_FILE"};
    const store_settings anonymous = {.anonymous = true, .endpoint = "http://own"};

    forget_environment();
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        set(variables[i], "x");
        assert_contains(plain_address("s3://b/a"), variables[i]);
        ck_assert_str_eq(address_of("s3://b/a", NULL, anonymous), "http://own/b/a");
        unsetenv(variables[i]);
    }
    assert_contains(plain_address("s3://arn:aws:s3:us-east-1:1:accesspoint/p/a"), "alias");
    assert_contains(plain_address("s3://b--use1-az4--x-s3/a"), "S3 Express");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        write_text(".aws/config", text_of("[default]\n%s\n", settings[i][0]));
        assert_contains(plain_address("s3://b/a"), settings[i][1]);
    }

    write_text(".aws/config", "");
    write_text("endpoints.json", "{}");
    set("AWS_DATA_PATH", text_of("/none:%s", scratch_path("")));
    assert_contains(plain_address("s3://b/a"), "endpoints.json replaces");
    write_text(".boto", "[Credentials]\naws_access_key_id = B\naws_secret_access_key = b\n");
    ck_assert_str_eq(address_of("s3://b/a", NULL, (store_settings){.endpoint = "http://own"}), "http://own/b/a B b");
    set("AWS_CONFIG_FILE", "$HOME/config");
    assert_contains(plain_address("s3://b/a"), "give its full path");
}
END_TEST

/* "key:size " for each object and then the token, or the error. */
static const char *listed(const char *inside)
{
    listing l = {0};
    rf_error error;
    char *token;
    const char *xml = text_of("<?xml version=\"1.0\"?><ListBucketResult xmlns=\"x\">%s</ListBucketResult>", inside);
    const bool ok = rfi_listing_parse(&l, xml, "p/", &token, &error) == RF_OK;
    const char *text = "";

    for (size_t i = 0; i < listing_count(&l); i++)
        text = text_of("%s%s:%zu ", text, listing_at(&l, i)->key, listing_at(&l, i)->size);
    rfi_listing_free(&l);
    return ok ? text_of("%s%s", text, token ? (char *)keep(token) : "") : text_of("%s", error.message);
}

#define ENTRY(key, size) "<Contents><Key>" key "</Key><Size>" size "</Size></Contents>"

START_TEST(listings_are_decoded_once)
{
    ck_assert_str_eq(listed(ENTRY("p/a+%2B&amp;lt;&#233;&#x20AC;&#x1F600;", "5000000000")),
                     "p/a+%2B&lt;é€😀:5000000000 ");
    ck_assert_str_eq(
        listed(ENTRY("p%2Fa+%2B%2525", "0") ENTRY(
            "p/b", "1") "<EncodingType>url</EncodingType>"
                        "<IsTruncated>true</IsTruncated><NextContinuationToken>a+%2B</NextContinuationToken>"),
        "p/a +%25:0 p/b:1 a+%2B");
    ck_assert_str_eq(listed("<IsTruncated>1</IsTruncated><NextContinuationToken>t</NextContinuationToken>"), "t");
    ck_assert_str_eq(listed("<IsTruncated>false</IsTruncated><NextContinuationToken>t</NextContinuationToken>"), "");
    ck_assert_uint_eq(rfi_tag_hash("W/\"abc\""), rfi_tag_hash("abc"));
    ck_assert_uint_ne(rfi_tag_hash("\"abc\""), rfi_tag_hash("\"abd\""));

    assert_contains(listed(ENTRY("q/a", "1")), "not asked for");
    assert_contains(listed(ENTRY("p/a", "-1")), "malformed");
    assert_contains(listed(ENTRY("p/a&#0;", "1")), "malformed");
    assert_contains(listed(ENTRY("p/a%00", "1") "<EncodingType>url</EncodingType>"), "malformed");
    assert_contains(listed(ENTRY("p/a", "1") "<Contents><Key>p/b</Key>"), "malformed");
    assert_contains(listed(ENTRY("p/a", "1") "<IsTruncated>true</IsTruncated>"), "no way to go on");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stores");
    TCase *tests = add_case(suite, "stores");

    tcase_add_test(tests, a_shown_url_has_no_secret);
    tcase_add_test(tests, a_joined_name_stays_text);
    tcase_add_test(tests, urls_become_addresses);
    tcase_add_test(tests, keys_are_found_where_the_aws_tools_find_them);
    tcase_add_test(tests, a_setting_that_is_not_followed_is_refused_by_name);
    tcase_add_test(tests, listings_are_decoded_once);
    return suite;
}

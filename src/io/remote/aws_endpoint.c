/* Where a bucket's requests go: to an endpoint or to one of Amazon's hosts, with the bucket in the host or the path. */
#include <arpa/inet.h>
#include <unistd.h>

#include "base/number.h"
#include "io/remote/aws.h"
#include "io/remote/profile.h"
#include "io/remote/setting_text.h"

#define USUAL_DOMAIN "amazonaws.com"

typedef struct {
    const char *prefix, *domain;
} partition;

/* NULL for the main one. */
static const partition *partition_of(const char *region)
{
    static const partition partitions[] = {{"cn-", "amazonaws.com.cn"},   {"us-gov-", USUAL_DOMAIN},
                                           {"eusc-", "amazonaws.eu"},     {"us-iso-", "c2s.ic.gov"},
                                           {"us-isob-", "sc2s.sgov.gov"}, {"eu-isoe-", "cloud.adc-e.uk"},
                                           {"us-isof-", "csp.hci.ic.gov"}};

    for (size_t i = 0; i < COUNT_OF(partitions); i++)
        if (strncmp(region, partitions[i].prefix, strlen(partitions[i].prefix)) == 0)
            return &partitions[i];
    return NULL;
}

static bool is(const char *value, const char *word)
{
    return value && strcasecmp(value, word) == 0;
}

static bool is_on(aws_profile *p, const char *name, const char *key)
{
    return is(either(variable(name), rfi_aws_word(p, key)), "true");
}

static rf_status refuse_misplaced(const char *section, rf_error *error)
{
    return rf_error_set(
        error, RF_ERR_ARGUMENT,
        "the `endpoint_url` in [%s] is where the AWS tools do not look; put it straight in the profile, "
        "or indent it under `s3 =` in a services section, or set the option `endpoint`",
        section);
}

static rf_status find_configured_endpoint(aws_profile *p, const char **endpoint, rf_error *error)
{
    const char *name = rfi_aws_text(p, "services");
    char section[256];

    if (name) {
        snprintf(section, sizeof section, "services %s", name);
        for (char *end = strchr(section, '\0'); strchr(" \t", end[-1]);)
            *--end = '\0';
        if (!rfi_profile_has(p->config.text, section))
            return rf_error_set(error, RF_ERR_ARGUMENT,
                                "the AWS profile `%s` sets `services`, but the config file has no section [%s]",
                                p->name, section);

        const char *of_s3 = rfi_aws_keep(p, rfi_profile_text(p->config.text, section, "s3"));
        *endpoint = rfi_aws_keep(p, rfi_profile_value(of_s3, NULL, "endpoint_url"));
    }
    *endpoint = either(*endpoint, rfi_aws_word(p, "endpoint_url"));
    if (*endpoint)
        return RF_OK;

    /* Whoever wrote one of these does not mean Amazon. A plug-in of the AWS CLI reads the second kind. */
    if (name && rfi_aws_keep(p, rfi_profile_value(p->config.text, section, "endpoint_url")))
        return refuse_misplaced(section, error);
    if (rfi_aws_nested(p, "s3", "endpoint_url") || rfi_aws_nested(p, "s3api", "endpoint_url"))
        return refuse_misplaced(p->config.section, error);
    return RF_OK;
}

static rf_status choose_server(service *s, aws_profile *p, rf_error *error)
{
    const char *endpoint = either(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"));

    if (s->endpoint || is_on(p, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls"))
        return RF_OK;
    if (!endpoint)
        RETURN_ON_ERROR(find_configured_endpoint(p, &endpoint, error));
    return fill(&s->endpoint, endpoint) ? RF_OK : rfi_error_no_memory(error);
}

static bool cut_out(char *text, const char *word)
{
    char *at = strstr(text, word);

    if (at)
        memmove(at, at + strlen(word), strlen(at + strlen(word)) + 1);
    return at != NULL;
}

/* Some names stand for a region together with a kind of host. */
static rf_status choose_region(service *s, aws_profile *p, rf_error *error)
{
    const char *region = either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"));

    if (!fill(&s->region, either(region, either(rfi_aws_word(p, "region"), "us-east-1"))))
        return rfi_error_no_memory(error);
    s->fips = cut_out(s->region, "fips-") || cut_out(s->region, "-fips");
    s->global = strcmp(s->region, "aws-global") == 0;
    if (s->global)
        memcpy(s->region, "us-east-1", sizeof "us-east-1");
    return RF_OK;
}

static rf_status choose_global(service *s, aws_profile *p, rf_error *error)
{
    const char *choice = variable("AWS_S3_US_EAST_1_REGIONAL_ENDPOINT");

    choice = either(choice, rfi_aws_word(p, "s3_us_east_1_regional_endpoint"));
    choice = either(choice, rfi_aws_nested(p, "s3", "us_east_1_regional_endpoint"));
    if (choice && !is(choice, "legacy") && !is(choice, "regional"))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the AWS setting `us_east_1_regional_endpoint` must be legacy or regional");
    if (is(choice, "legacy") && strcmp(s->region, "us-east-1") == 0)
        s->global = true;
    return RF_OK;
}

static rf_status choose_addressing(service *s, aws_profile *p, rf_error *error)
{
    const char *style = rfi_aws_nested(p, "s3", "addressing_style");

    if (is(style, "path"))
        s->addressing = ADDRESSING_PATH;
    else if (is(style, "virtual"))
        s->addressing = ADDRESSING_VIRTUAL;
    else if (style && !is(style, "auto"))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "in the AWS profile `%s`, `addressing_style` must be auto, path or virtual", p->name);
    return RF_OK;
}

static rf_status choose_variant(service *s, aws_profile *p, rf_error *error)
{
    s->fips = s->fips || is_on(p, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    s->dual_stack = is(rfi_aws_nested(p, "s3", "use_dualstack_endpoint"), "true") ||
                    is_on(p, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
    s->accelerate = is(rfi_aws_nested(p, "s3", "use_accelerate_endpoint"), "true");
    if (s->accelerate && (s->endpoint || s->fips || partition_of(s->region)))
        return rf_error_set(
            error, RF_ERR_ARGUMENT,
            "`use_accelerate_endpoint` does not go with an endpoint, with FIPS, or with a region outside "
            "Amazon's main partition; take it out of the AWS profile `%s`",
            p->name);
    if (s->fips && !s->endpoint && strncmp(s->region, "cn-", 3) == 0)
        return rf_error_set(error, RF_ERR_ARGUMENT, "China has no FIPS hosts; turn `use_fips_endpoint` off");
    return RF_OK;
}

/* `auth_scheme_preference` needs nothing here: for a bucket S3 offers SigV4 alone, so every preference ends in that. */
static rf_status choose_signing(service *s, aws_profile *p, rf_error *error)
{
    const char *version = rfi_aws_nested(p, "s3", "signature_version");
    const char *payload = rfi_aws_nested(p, "s3", "payload_signing_enabled");

    if (version && !is(version, "s3v4") && !is(version, "v4"))
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "ringfeed signs only by s3v4; set `signature_version` to that in the AWS profile `%s`",
                            p->name);
    s->unsigned_payload = payload && !is(payload, "true");
    return RF_OK;
}

/* Some private clouds have botocore's table of hosts replaced. */
static rf_status refuse_other_hosts(aws_profile *p, rf_error *error)
{
    const char *list = either(variable("AWS_DATA_PATH"), either(rfi_aws_word(p, "data_path"), ""));
    char folders[4096], path[4096];

    snprintf(folders, sizeof folders, "~/.aws/models:%s", list);
    for (char *rest = folders; rest;) {
        const char *folder = rfi_aws_expand_home(p, strsep(&rest, ":"));

        if (!folder || !*folder || snprintf(path, sizeof path, "%s/endpoints.json", folder) >= (int)sizeof path)
            continue;
        if (access(path, F_OK) == 0)
            return rf_error_set(error, RF_ERR_UNSUPPORTED,
                                "%s replaces Amazon's hosts, and ringfeed does not read it; set the option `endpoint`",
                                path);
    }
    return RF_OK;
}

rf_status rfi_aws_choose_endpoint(service *s, aws_profile *p, rf_error *error)
{
    RETURN_ON_ERROR(choose_server(s, p, error));
    RETURN_ON_ERROR(choose_region(s, p, error));
    RETURN_ON_ERROR(choose_global(s, p, error));
    RETURN_ON_ERROR(choose_addressing(s, p, error));
    RETURN_ON_ERROR(choose_variant(s, p, error));
    RETURN_ON_ERROR(choose_signing(s, p, error));
    if (!s->endpoint)
        RETURN_ON_ERROR(refuse_other_hosts(p, error));
    if (!fill(&s->ca_file, either(variable("AWS_CA_BUNDLE"), rfi_aws_word(p, "ca_bundle"))) || p->out_of_memory)
        return rfi_error_no_memory(error);
    return RF_OK;
}

static bool is_ip_address(const char *host)
{
    char name[INET_ADDRSTRLEN + 1];
    struct in_addr unused;

    snprintf(name, sizeof name, "%.*s", (int)min_u64(strcspn(host, ":/"), INET_ADDRSTRLEN), host);
    return *host == '[' || inet_pton(AF_INET, name, &unused) == 1;
}

/* A certificate covers no name with dots, so those do only without TLS. */
static bool fits_host(const service *s, url_parts bucket)
{
    const size_t length = (size_t)(bucket.path - bucket.host);
    const bool plain = s->endpoint && strncasecmp(s->endpoint, "http:", 5) == 0;

    if (length < 3 || length > 63 || strchr("-.", bucket.host[0]) || strchr("-.", bucket.path[-1]))
        return false;
    return consists_of(bucket.host, length, plain ? HOST_LETTERS "." : HOST_LETTERS) && !is_ip_address(bucket.host);
}

static bool goes_in_host(const service *s, url_parts bucket)
{
    if (!fits_host(s, bucket))
        return false;
    if (!s->endpoint)
        return s->accelerate || s->addressing != ADDRESSING_PATH;

    const char *host = rfi_url_split(s->endpoint).host;
    if (strncmp(host, "s3-accelerate.", 14) == 0 && strstr(host, "." USUAL_DOMAIN))
        return s->addressing != ADDRESSING_PATH;
    return s->addressing == ADDRESSING_VIRTUAL && !is_ip_address(host);
}

rf_status rfi_aws_check_bucket(const service *s, const char *url, rf_error *error)
{
    static const char *const endings[] = {"--x-s3", "--xa-s3", "--op-s3"};
    const url_parts bucket = rfi_url_split(url);

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const size_t length = strlen(endings[i]);

        if ((size_t)(bucket.path - bucket.host) > length && strncmp(bucket.path - length, endings[i], length) == 0)
            return rf_error_set(
                error, RF_ERR_UNSUPPORTED,
                "a bucket whose name ends in %s, of S3 Express or Outposts, is signed for in a way that "
                "ringfeed lacks; mount it, or copy the data to a general purpose bucket",
                endings[i]);
    }
    if (s->accelerate && !fits_host(s, bucket))
        return rf_error_set(error, RF_ERR_ARGUMENT,
                            "the bucket's name cannot be part of a host's, so turn `use_accelerate_endpoint` off");
    return RF_OK;
}

static bool append_amazon_host(const service *s, bytes *out)
{
    const partition *other = partition_of(s->region);
    const bool has_region = !s->accelerate && (!s->global || s->fips || s->dual_stack);

    return append(out, s->accelerate ? "s3-accelerate" : "s3") && append(out, s->fips ? "-fips." : ".") &&
           (!s->dual_stack || append(out, "dualstack.")) &&
           (!has_region || (append(out, s->region) && append(out, "."))) &&
           append(out, other ? other->domain : USUAL_DOMAIN);
}

bool rfi_bucket_address(const service *s, const char *url, const char *query, bytes *out)
{
    const url_parts bucket = rfi_url_split(url);
    const size_t length = (size_t)(bucket.path - bucket.host);
    const bool in_host = goes_in_host(s, bucket);
    const char *server = s->endpoint ? s->endpoint : "https://";
    const char *host = strstr(server, "://") + 3;
    bool ok = rfi_bytes_append(out, server, (size_t)(host - server));

    if (in_host)
        ok = ok && rfi_bytes_append(out, bucket.host, length) && append(out, ".");
    ok = ok && (s->endpoint ? append(out, host) : append_amazon_host(s, out));
    if (!in_host)
        ok = ok && append(out, "/") && rfi_bytes_append(out, bucket.host, length);
    if (query)
        return ok && append(out, in_host ? "/?" : "?") && append(out, query);
    return ok && rfi_url_escape(out, bucket.path, "/");
}

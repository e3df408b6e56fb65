#include "io/remote/refusal.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "io/url.h"

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
#define LOG_IN "set HF_TOKEN or run `hf auth login`"

static bool is_cause(const fetch *f, const char *code)
{
    return strcmp(f->route.cause, code) == 0;
}

/* To a stranger the hub answers 401 for a private repository and for a missing one alike. */
static const char *hub_advice(const fetch *f, bool had_secrets)
{
    const char *message = rfi_fetch_header(f, "X-Error-Message");

    if (is_cause(f, "RevisionNotFound"))
        return "; the repository has no such branch, tag or commit";
    if (is_cause(f, "EntryNotFound"))
        return "; the repository has no such file";
    if (is_cause(f, "GatedRepo") && had_secrets)
        return "; the dataset is gated: ask for access on its page, and let the token read gated repositories";
    if (is_cause(f, "GatedRepo"))
        return "; the dataset is gated: ask for access on its page, and " LOG_IN;
    if (message && strcmp(message, "Access to this resource is disabled.") == 0)
        return "; the hub has disabled the repository";
    if (f->code == 429 && !had_secrets)
        return "; the hub allows more requests with a token, so " LOG_IN;
    if (!had_secrets && (is_cause(f, "RepoNotFound") || f->code == 401))
        return "; there is no such dataset, or it is private: " LOG_IN;
    if (is_cause(f, "RepoNotFound"))
        return "; there is no such dataset, or it is private and the token may not read it";
    if (f->code == 401 || f->code == 403)
        return "; the token is not valid, or may not read this dataset: " LOG_IN;
    return f->code == 404 ? "; is the endpoint that of a hub?" : "";
}

static const char *advice_for(const fetch *f, bool had_secrets)
{
    static const char *const missing[SCHEME_COUNT] = {
        [SCHEME_WEB] = "; no password or token was sent (the option `token_file`)",
        [SCHEME_S3] = "; no keys were sent: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        [SCHEME_GS] = "; no keys were sent: set GOOGLE_OAUTH_ACCESS_TOKEN, or the option `token_file`"};

    if (rfi_name_is_hub(f->url) && !f->strayed)
        return hub_advice(f, had_secrets);
    if (f->code == 404 || f->code == 410)
        return f->query ? "; there is no such bucket" : "; there is no such object";
    if (f->code != 401 && f->code != 403)
        return "";
    if (f->strayed)
        return "; access is denied by the host that it redirects to, which is sent no secrets";
    return had_secrets ? "; access is denied: are the keys right, and still valid?" : missing[f->service->scheme];
}

/* What follows the tag, or NULL. */
static const char *after(const char *text, const char *tag)
{
    const char *found = strstr(text, tag);

    return found ? found + strlen(tag) : NULL;
}

/* S3 has its code in the body, and the hub in a header. */
static void read_cause(fetch *f, const char *body)
{
    const char *word = after(body, "<Code>");
    char end = '<';

    if (!word) {
        word = rfi_fetch_header(f, "X-Error-Code");
        end = '\0';
    }
    *f->route.cause = '\0';
    if (!word)
        return;

    const size_t length = strspn(word, WORD_LETTERS);
    if (length <= LONGEST_WORD && word[length] == end)
        snprintf(f->route.cause, sizeof f->route.cause, "%.*s", (int)length, word);
}

/* Of the server's own words only its code is shown, since its message may quote a key. */
void rfi_refusal_describe(fetch *f, const char *body, bool had_secrets)
{
    read_cause(f, body);
    rf_error_set(&f->error, RF_ERR_FILE, "the server answers %ld%s%s%s", f->code, *f->route.cause ? " " : "",
                 f->route.cause, advice_for(f, had_secrets));
    if (f->route.moved)
        rfi_error_suffix(&f->error, "; it has said that the bucket is in %s", f->route.region);
}

/* The codes are those of botocore's that a store may give for a GET with a status of 400, 403 or 409. */
bool rfi_refusal_is_passing(const fetch *f)
{
    static const char *const passing[] = {"RequestTimeout",
                                          "RequestTimeoutException",
                                          "PriorRequestNotComplete",
                                          "SlowDown",
                                          "Throttling",
                                          "ThrottlingException",
                                          "RequestThrottled",
                                          "RequestLimitExceeded",
                                          "BandwidthLimitExceeded"};

    for (size_t i = 0; i < COUNT_OF(passing); i++)
        if (is_cause(f, passing[i]))
            return true;
    return f->code == 408 || f->code == 429 || f->code / 100 == 5;
}

/* Where the domain begins in a host of Amazon's, or NULL. */
static const char *amazon_domain(url_parts p)
{
    static const char *const domains[] = {".amazonaws.com", ".amazonaws.com.cn"};

    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        const size_t length = strlen(domains[i]);

        if ((size_t)(p.path - p.host) > length && strncasecmp(p.path - length, domains[i], length) == 0)
            return p.path - length;
    }
    return NULL;
}

bool rfi_refusal_stays_at_amazon(const fetch *f, const char *location)
{
    const char *endpoint = f->service->endpoint;

    if (f->service->scheme != SCHEME_S3 || (endpoint && !amazon_domain(rfi_url_split(endpoint))))
        return false;
    return rfi_name_is_web(location) && amazon_domain(rfi_url_split(location)) && !strstr(location, "Signature=");
}

const char *rfi_region_in_host(const char *url)
{
    const url_parts p = rfi_url_split(url);
    const char *end = amazon_domain(p);
    const char *name = end;

    if (!end)
        return NULL;
    while (name > p.host && name[-1] != '.')
        name--;
    if (strncmp(name, "s3-", 3) == 0)
        name += 3;
    return end - name > 3 && name[2] == '-' ? name : NULL;
}

const char *rfi_refusal_region(const fetch *f, const char *body, const char *location)
{
    const bool is_elsewhere = f->code == 301 || f->code == 302 || f->code == 307 ||
                              is_cause(f, "AuthorizationHeaderMalformed") ||
                              is_cause(f, "IllegalLocationConstraintException");

    if (f->service->scheme != SCHEME_S3 || f->strayed || !is_elsewhere)
        return NULL;

    const char *region = rfi_fetch_header(f, "x-amz-bucket-region");
    if (!region)
        region = after(body, "<Region>");
    if (!region && location && rfi_refusal_stays_at_amazon(f, location))
        region = rfi_region_in_host(location);
    return region;
}

/* The value of a parameter such as ";t=200" in one item of the header. */
static uint64_t parameter(const char *item, const char *end, char name)
{
    uint64_t value = RF_UNKNOWN;

    for (const char *at = strchr(item, ';'); at && at < end; at = strchr(at + 1, ';')) {
        const char *key = at + 1 + strspn(at + 1, " \t");

        if (key[0] == name && key[1] == '=')
            rfi_read_size(key + 2, &value);
    }
    return value;
}

/* Each item is a quota: `"resolvers";r=0;t=200` has no requests remaining for 200 seconds, which are rounded. */
uint64_t rfi_rate_limit_seconds(const char *header)
{
    uint64_t longest = 0;

    for (const char *item = header; item && *item;) {
        const char *end = strchrnul(item, ',');
        const uint64_t seconds = parameter(item, end, 't');

        if (parameter(item, end, 'r') == 0 && seconds != RF_UNKNOWN)
            longest = max_u64(longest, seconds + 1);
        item = end + (*end == ',');
    }
    return longest;
}

/* What is sent: the address, the range, and the secrets where they belong. */
#include "io/remote/curl.h"

#if RF_WITH_CURL

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/number.h"
#include "io/remote/renewer.h"
#include "io/remote/sigv4.h"
#include "io/url.h"

#define SET(option, value) (rfi_curl.curl_easy_setopt(t->easy, option, value) == CURLE_OK)

#define AWAIT_KEYS (10 * MILLISECOND)

enum { MOST_REDIRECTS = 10 };

static bool add_header(transfer *t, const char *name, const char *value)
{
    char *line;

    if (asprintf(&line, "%s%s", name, value) < 0)
        return false;

    struct curl_slist *headers = rfi_curl.curl_slist_append(t->headers, line);
    free(line);
    if (headers)
        t->headers = headers;
    return headers != NULL;
}

static bool sign(transfer *t, const service *s, const char *url, const secrets *keys)
{
    const sigv4_request request = {.url = url,
                                   .region = s->region,
                                   .keys = keys,
                                   .time = time(NULL),
                                   .unsigned_payload = s->unsigned_payload,
                                   .requester_pays = s->requester_pays};
    bytes lines = {0};
    bool ok = rfi_sigv4_headers(&request, &lines);

    for (size_t at = 0; ok && at < lines.size; at += strlen((const char *)lines.data + at) + 1)
        ok = add_header(t, (const char *)lines.data + at, "");
    rfi_bytes_free(&lines);
    return ok;
}

static bool authorise(transfer *t, const service *s, const char *url, const secrets *keys)
{
    t->had_secrets = keys->user || keys->bearer;
    t->serial = keys->serial;
    if (!keys->user)
        return !keys->bearer || add_header(t, "Authorization: Bearer ", keys->bearer);
    if (s->scheme == SCHEME_S3 || s->scheme == SCHEME_GS)
        return sign(t, s, url, keys);
    return SET(CURLOPT_USERNAME, keys->user) && SET(CURLOPT_PASSWORD, keys->password);
}

/* With a bundle alone, libcurl reads the authorities once. With a folder too, it does for each connection. */
static bool trust(transfer *t, const char *ca_file)
{
    const char *bundle = NULL;

    rfi_curl.curl_easy_getinfo(t->easy, CURLINFO_CAINFO, &bundle);
    if (ca_file || (bundle && access(bundle, R_OK) == 0))
        rfi_curl.curl_easy_setopt(t->easy, CURLOPT_CAPATH, (const char *)NULL);
    return (!ca_file || SET(CURLOPT_CAINFO, ca_file)) && SET(CURLOPT_SSL_VERIFYPEER, 1L) &&
           SET(CURLOPT_SSL_VERIFYHOST, 2L);
}

static int close_on_exec(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

/* HTTP/1.1, since a store gives more through many connections than through many streams of one. */
static bool set_manners(transfer *t, const store_client *c)
{
    return SET(CURLOPT_PROTOCOLS_STR, "http,https") && SET(CURLOPT_NOSIGNAL, 1L) &&
           SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(CURLOPT_USERAGENT, "ringfeed/" RF_VERSION) &&
           SET(CURLOPT_BUFFERSIZE, (long)(256 * KIB)) && SET(CURLOPT_SOCKOPTFUNCTION, close_on_exec) &&
           SET(CURLOPT_CONNECTTIMEOUT_MS, (long)(c->stall / MILLISECOND));
}

static bool aim(transfer *t, const fetch *f, const char *url)
{
    char range[48];

    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, f->from, f->to - 1);

    /* Google unpacks an object stored as gzip, and ignores the range, unless the client says that it takes gzip. */
    const bool as_stored = f->service->scheme == SCHEME_GS && !f->query;
    return SET(CURLOPT_URL, url) && (!f->to || f->route.resolving || SET(CURLOPT_RANGE, range)) &&
           SET(CURLOPT_ACCEPT_ENCODING, as_stored ? "gzip" : "identity") && SET(CURLOPT_HTTP_CONTENT_DECODING, 0L);
}

static bool is_same_origin(const char *a, const char *b)
{
    const size_t length = (size_t)(rfi_url_split(a).path - a);

    return (size_t)(rfi_url_split(b).path - b) == length && strncasecmp(a, b, length) == 0;
}

static rf_status prepare(fetch *f, transfer *t, const service *s, const address *a)
{
    const char *url = f->redirect ? f->redirect : a->url;

    if (f->redirect && !is_same_origin(a->url, f->redirect))
        f->strayed = true;
    t->easy = rfi_curl.curl_easy_init();
    if (t->easy && set_manners(t, f->client) && trust(t, f->service->ca_file) && aim(t, f, url) &&
        (f->strayed || authorise(t, s, url, &a->secrets)) && SET(CURLOPT_HTTPHEADER, t->headers))
        return RF_OK;
    return rf_error_set(&f->error, RF_ERR_UNSUPPORTED, "libcurl lacks the memory or a feature for the request");
}

rf_status rfi_request_build(fetch *f, transfer *t)
{
    service regional = *f->service;
    address a;

    if (*f->route.region) {
        regional.region = f->route.region;
        regional.global = false;
    }

    rf_status status = rfi_service_address(&regional, f->url, f->query, &a, &f->error);
    if (status == RF_OK)
        status = prepare(f, t, &regional, &a);
    if (status == RF_AGAIN)
        f->not_before = clock_now() + AWAIT_KEYS;
    rfi_address_free(&a);
    return status;
}

/* Amazon says ExpiredToken. MinIO forgets temporary keys, and other stores revoke them. */
static bool says_expired(const fetch *f)
{
    static const char *const codes[] = {"<Code>ExpiredToken", "<Code>TokenRefreshRequired<", "<Code>InvalidToken",
                                        "<Code>InvalidAccessKeyId<"};

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (strstr(f->transfer->complaint, codes[i]))
            return true;
    return f->code == 401;
}

bool rfi_request_renew_secrets(fetch *f)
{
    const service *s = f->service;

    if (!f->transfer->had_secrets || f->code / 100 != 4 || !says_expired(f))
        return false;
    if (s->renewer)
        rfi_renewer_refuse(s->renewer, f->transfer->serial);
    if (s->renewer || s->keys_file || s->token_file)
        return true;
    if (strstr(f->transfer->complaint, "<Code>ExpiredToken"))
        rfi_error_suffix(&f->error, "; keys from the environment cannot be renewed, so use a profile's "
                                    "`credential_process`, or from Python the option `credentials`");
    return false;
}

rf_status rfi_request_redirect(fetch *f, const char *target)
{
    const char *current = "";

    rfi_curl.curl_easy_getinfo(f->transfer->easy, CURLINFO_EFFECTIVE_URL, &current);
    if (++f->redirects > MOST_REDIRECTS)
        return rf_error_set(&f->error, RF_ERR_FILE, "the server redirects more than %d times", MOST_REDIRECTS);
    if (!rfi_name_is_web(target))
        return rf_error_set(&f->error, RF_ERR_FILE, "the server redirects to something other than http or https");
    if (strncasecmp(current, "https:", 6) == 0 && strncasecmp(target, "https:", 6) != 0)
        return rf_error_set(&f->error, RF_ERR_FILE, "the server redirects from https to http, which is not safe");

    /* Some versions of libcurl write the user and password of this request into the target. */
    const url_parts p = rfi_url_split(target);
    free(f->redirect);
    if (asprintf(&f->redirect, "%.*s%s", (int)(p.user - target), target, p.host) >= 0)
        return RF_OK;
    f->redirect = NULL;
    return rfi_error_no_memory(&f->error);
}

#endif

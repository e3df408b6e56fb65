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
#include "io/url.h"

#define SHA256_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define SET(option, value) (rfi_curl.curl_easy_setopt(t->easy, option, value) == CURLE_OK)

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

static bool authorise(transfer *t, const service *s, const secrets *keys)
{
    char signing[128];

    t->had_secrets = keys->user || keys->bearer;
    if (!keys->user)
        return !keys->bearer || add_header(t, "Authorization: Bearer ", keys->bearer);
    if (!SET(CURLOPT_USERNAME, keys->user) || !SET(CURLOPT_PASSWORD, keys->password))
        return false;
    if (s->scheme == SCHEME_WEB)
        return true;
    snprintf(signing, sizeof signing, "aws:amz:%s:s3", s->region);
    return SET(CURLOPT_AWS_SIGV4, signing) && add_header(t, "x-amz-content-sha256: ", SHA256_OF_NOTHING) &&
           (!keys->session || add_header(t, "x-amz-security-token: ", keys->session));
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

/* libcurl signs every header of our own, so it must write Accept-Encoding itself: Google and proxies change that. */
static bool aim(transfer *t, const fetch *f, const char *url)
{
    char range[48];

    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, f->from, f->to - 1);

    /* Google unpacks an object stored as gzip, and ignores the range, unless the client says that it takes gzip. */
    const bool as_stored = f->service->scheme == SCHEME_GS && !f->query;
    return SET(CURLOPT_URL, url) && (!f->to || SET(CURLOPT_RANGE, range)) &&
           SET(CURLOPT_ACCEPT_ENCODING, as_stored ? "gzip" : "identity") && SET(CURLOPT_HTTP_CONTENT_DECODING, 0L);
}

static bool is_same_origin(const char *a, const char *b)
{
    const size_t length = (size_t)(rfi_url_split(a).path - a);

    return (size_t)(rfi_url_split(b).path - b) == length && strncasecmp(a, b, length) == 0;
}

rf_status rfi_request_build(fetch *f, transfer *t)
{
    address a;
    rf_status status = rfi_service_address(f->service, f->url, f->query, &a, &f->error);

    if (status == RF_OK && f->redirect && !is_same_origin(a.url, f->redirect))
        f->strayed = true;
    if (status == RF_OK &&
        !((t->easy = rfi_curl.curl_easy_init()) && set_manners(t, f->client) && trust(t, f->service->ca_file) &&
          aim(t, f, f->redirect ? f->redirect : a.url) && (f->strayed || authorise(t, f->service, &a.secrets)) &&
          SET(CURLOPT_HTTPHEADER, t->headers)))
        status = rf_error_set(&f->error, RF_ERR_UNSUPPORTED, "libcurl lacks the memory or a feature for the request");
    rfi_address_free(&a);
    return status;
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

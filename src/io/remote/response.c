/* What comes back: data for the fetch's kind, a redirect, a reason to try again, or a refusal. */
#include "io/remote/curl.h"

#if RF_WITH_CURL

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"

#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (10 * SECOND)
#define LONGEST_PAUSE_ASKED (60 * SECOND)
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

/* For a fetch that a reader can redo, and for a host that has never answered and is most likely mistyped. */
enum { FEW_TRIES = 3 };

/* Valid until the next call. */
static const char *header(const transfer *t, const char *name)
{
    struct curl_header *found;

    return rfi_curl.curl_easy_header(t->easy, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : NULL;
}

static uint64_t header_hash(const transfer *t, const char *name)
{
    const char *value = header(t, name);

    return value ? rfi_tag_hash(value) : 0;
}

/* Content-Range is "bytes FIRST-LAST/SIZE", with a star for what is not known. */
static answer read_extent(const transfer *t, long code)
{
    const char *range = header(t, "Content-Range"), *slash = range ? strchr(range, '/') : NULL;
    answer a = {.partial = code == 206, .out_of_range = code == 416, .first = RF_UNKNOWN, .size = RF_UNKNOWN};
    curl_off_t length = -1;

    if (slash && strncasecmp(range, "bytes", 5) == 0 && range[5]) {
        rfi_read_size(range + 6, &a.first);
        rfi_read_size(slash + 1, &a.size);
    }
    if (code != 200)
        return a;
    rfi_curl.curl_easy_getinfo(t->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);

    /* Some gateways pass a part on as 200. */
    a.partial = a.first != RF_UNKNOWN && (length < 0 || a.size != (uint64_t)length);
    return a.partial ? a : (answer){.size = length < 0 ? RF_UNKNOWN : (uint64_t)length};
}

static void read_version(const transfer *t, answer *a)
{
    const char *tag = header(t, "ETag");

    if (tag && (a->tag = rfi_tag_hash(tag))) {
        a->weak = strncmp(tag, "W/", 2) == 0;
        return;
    }

    /* A time counts whole seconds, so it tells versions apart only once its second is over. */
    a->tag = header_hash(t, "Last-Modified");
    a->weak = !a->tag || a->tag == header_hash(t, "Date");
}

static void examine(fetch *f)
{
    transfer *t = f->transfer;

    t->examined = true;
    f->client->answered = true;
    rfi_curl.curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &f->code);

    answer a = read_extent(t, f->code);
    t->is_data = a.partial || a.out_of_range ? f->to != 0 : f->code == 200;
    if (!t->is_data)
        return;
    read_version(t, &a);
    t->verdict = f->kind->head(f, &a);
}

static size_t on_header(char *data, size_t one, size_t size, void *context)
{
    transfer *t = ((fetch *)context)->transfer;

    t->heard = clock_now();
    t->headed = size > 0 && (*data == '\r' || *data == '\n');
    return one * size;
}

/* To take less than is given ends the transfer, and costs its connection. */
static size_t on_body(char *data, size_t one, size_t count, void *context)
{
    fetch *f = context;
    transfer *t = f->transfer;
    const size_t size = one * count;

    t->heard = clock_now();
    if (!t->examined)
        examine(f);
    if (!t->is_data) {
        const size_t kept = min_u64(size, sizeof t->complaint - 1 - t->complaint_size);

        memcpy(t->complaint + t->complaint_size, data, kept);
        t->complaint_size += kept;
        return kept;
    }
    if (t->verdict == RF_OK)
        t->verdict = f->kind->body(f, (const unsigned char *)data, size);
    return t->verdict == RF_OK ? size : 0;
}

void rfi_transfer_free(fetch *f, CURLM *multi)
{
    transfer *t = f->transfer;

    if (t && t->easy) {
        rfi_curl.curl_multi_remove_handle(multi, t->easy);
        rfi_curl.curl_easy_cleanup(t->easy);
    }
    if (t)
        rfi_curl.curl_slist_free_all(t->headers);
    free(t);
    f->transfer = NULL;
}

/* The cause is in `f->error`. The pause is partly random, so that a thousand ranks do not come back together. */
static rf_status try_again(fetch *f, uint64_t most, uint64_t least_pause)
{
    const uint64_t now = clock_now();

    free(f->redirect); /* it may have been signed for a short time */
    f->redirect = NULL;
    f->redirects = 0;
    f->strayed = false;
    if (f->from > f->transfer->from) {
        f->tries = 0;
        return RF_AGAIN;
    }
    if (++f->tries >= min_u64(f->detached ? FEW_TRIES : most, f->client->tries))
        return rf_error_set(&f->error, RF_ERR_FILE, "%s; gave up after %" PRIu64 " %s%s", f->error.message, f->tries,
                            f->tries == 1 ? "try" : "tries",
                            f->tries == f->client->tries ? " (the option `tries`)" : "");

    const uint64_t pause = min_u64(FIRST_PAUSE << min_u64(f->tries - 1, 20), LONGEST_PAUSE);
    f->not_before = now + max_u64(pause / 2 + hash_mix(now) % (pause / 2), least_pause);
    return RF_AGAIN;
}

/* Only libcurl's fixed texts are shown: its detailed ones may quote the URL. */
static rf_status judge_failure(fetch *f, CURLcode result)
{
    const char *text = rfi_curl.curl_easy_strerror(result);

    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return rf_error_set(&f->error, RF_ERR_FILE,
                            "the server's certificate is not trusted, or not for this host; name its authority's "
                            "certificate with the option `ca_file`");
    case CURLE_SSL_CACERT_BADFILE:
        return rf_error_set(&f->error, RF_ERR_FILE, "cannot read certificates from %s; set the option `ca_file`",
                            f->service->ca_file ? f->service->ca_file : "the system's store");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return rf_error_set(&f->error, RF_ERR_FILE, "the URL is malformed, or the server does not speak its protocol");
    case CURLE_OPERATION_TIMEDOUT:
        rf_error_set(&f->error, RF_ERR_FILE, "the server has sent nothing for %g s (the option `stall_seconds`)",
                     clock_seconds(f->client->stall));
        return try_again(f, f->client->answered ? RF_UNLIMITED : FEW_TRIES, 0);
    default:
        rf_error_set(&f->error, RF_ERR_FILE, "%s", result == CURLE_OK ? "the server's answer stops short" : text);
        return try_again(f, f->client->answered ? RF_UNLIMITED : FEW_TRIES, 0);
    }
}

static const char *advice_for(const fetch *f)
{
    static const char *const missing[] = {
        [SCHEME_WEB] = "; no password or token was sent (the option `token_file`)",
        [SCHEME_S3] = "; no keys were sent: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        [SCHEME_GS] = "; no keys were sent: set GOOGLE_OAUTH_ACCESS_TOKEN, or the option `token_file`"};

    if (f->code == 404 || f->code == 410)
        return f->query ? "; there is no such bucket" : "; there is no such object";
    if (f->code != 401 && f->code != 403)
        return "";
    if (f->strayed)
        return "; access is denied by the host that it redirects to, which is sent no secrets";
    return f->transfer->had_secrets ? "; access is denied: are the keys right, and still valid?"
                                    : missing[f->service->scheme];
}

/* Of the server's own words only S3's code is shown, since its message may quote a key. */
static void describe_refusal(fetch *f)
{
    const char *tag = strstr(f->transfer->complaint, "<Code>"), *word = tag ? tag + 6 : "";
    const char *region = header(f->transfer, "x-amz-bucket-region");
    int length = (int)strspn(word, WORD_LETTERS);

    if (length > 48 || word[length] != '<')
        length = 0;
    rf_error_set(&f->error, RF_ERR_FILE, "the server answers %ld%s%.*s", f->code, length ? " " : "", length, word);
    if (region && f->service->scheme == SCHEME_S3 && f->code < 404 && strcmp(region, f->service->region) != 0)
        rf_error_set(&f->error, RF_ERR_FILE,
                     "%s; the bucket is in %.*s, so set AWS_REGION or the option `region` to that", f->error.message,
                     (int)min_u64(strspn(region, WORD_LETTERS), 48), region);
    else
        rf_error_set(&f->error, RF_ERR_FILE, "%s%s", f->error.message, advice_for(f));
}

static rf_status judge_refusal(fetch *f)
{
    const char *target = NULL;
    curl_off_t seconds = 0;

    rfi_curl.curl_easy_getinfo(f->transfer->easy, CURLINFO_REDIRECT_URL, &target);
    if (target && f->code / 100 == 3)
        return rfi_request_redirect(f, target) == RF_OK ? RF_AGAIN : f->error.status;
    describe_refusal(f);
    if (rfi_request_renew_secrets(f))
        return try_again(f, f->client->opening ? FEW_TRIES : RF_UNLIMITED, 0); /* at first they are likelier wrong */
    if (f->code != 408 && f->code != 429 && f->code / 100 != 5)
        return RF_ERR_FILE;
    rfi_curl.curl_easy_getinfo(f->transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
    return try_again(f, RF_UNLIMITED, min_u64(clock_from_seconds((double)seconds), LONGEST_PAUSE_ASKED));
}

static rf_status judge(fetch *f, CURLcode result)
{
    const transfer *t = f->transfer;

    /* libcurl may report success for a head that was cut short. */
    if (!t->examined && t->headed && result == CURLE_OK)
        examine(f);
    if (!t->examined)
        return judge_failure(f, result);
    if (!t->is_data)
        return judge_refusal(f);
    if (t->verdict != RF_OK)
        return t->verdict == RF_END ? RF_OK : t->verdict;
    if (f->to ? f->from >= f->to : result == CURLE_OK)
        return RF_OK;
    return judge_failure(f, result);
}

rf_status rfi_transfer_start(fetch *f, CURLM *multi)
{
    transfer *t = f->transfer = malloc(sizeof *t);

    if (!t)
        return rfi_error_no_memory(&f->error);
    *t = (transfer){.from = f->from, .heard = clock_now()};
    f->code = 0;

    rf_status status = rfi_request_build(f, t);
    if (status != RF_OK) {
        /* A file of secrets that has served before may be missing or half written while it is renewed. */
        if (f->client->answered && (status == RF_ERR_FILE || status == RF_ERR_ARGUMENT))
            status = try_again(f, RF_UNLIMITED, 0);
        rfi_transfer_free(f, multi);
        return status;
    }
    rfi_curl.curl_easy_setopt(t->easy, CURLOPT_PRIVATE, f);
    rfi_curl.curl_easy_setopt(t->easy, CURLOPT_HEADERDATA, f);
    rfi_curl.curl_easy_setopt(t->easy, CURLOPT_WRITEDATA, f);
    rfi_curl.curl_easy_setopt(t->easy, CURLOPT_HEADERFUNCTION, on_header);
    rfi_curl.curl_easy_setopt(t->easy, CURLOPT_WRITEFUNCTION, on_body);
    return rfi_curl.curl_multi_add_handle(multi, t->easy) == CURLM_OK ? RF_OK : rfi_error_no_memory(&f->error);
}

rf_status rfi_transfer_finish(fetch *f, CURLM *multi, CURLcode result)
{
    const rf_status status = judge(f, result);

    rfi_transfer_free(f, multi);
    return status;
}

#endif

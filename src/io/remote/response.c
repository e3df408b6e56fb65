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
#include "io/remote/refusal.h"
#include "io/url.h"

#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (10 * SECOND)
#define LONGEST_PAUSE_ASKED (60 * SECOND)
#define LONGEST_RATE_LIMIT (600 * SECOND) /* twice the window of Hugging Face's hub */

/* For a fetch that a reader can redo, and for a host that has never answered and is most likely mistyped. */
enum { FEW_TRIES = 3 };

/* Valid until the next call. */
static const char *header(const transfer *t, const char *name)
{
    struct curl_header *found;

    return rfi_curl.curl_easy_header(t->easy, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : NULL;
}

const char *rfi_fetch_header(const fetch *f, const char *name)
{
    return header(f->transfer, name);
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

/* A resolver was asked for no range, and has sent the data itself. That will do only if all of it is wanted. */
static bool is_too_much(const fetch *f, const answer *a)
{
    return f->route.resolving && (f->from > 0 || a->size > f->to);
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
    if (f->route.linked_tag) {
        a.tag = f->route.linked_tag;
        a.weak = false;
    }
    rfi_route_arrived(f);
    t->verdict = is_too_much(f, &a) ? RF_AGAIN : f->kind->head(f, &a);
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

    if (!t || !t->followed)
        rfi_route_release(f);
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

    /* One fault is no reason to ask a resolver again, but a second may mean that the host it named is gone. */
    rfi_route_restart(f, f->tries > 0 && f->from == f->transfer->from && f->code != 429);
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

/* Each request that is refused may count against the limit too, so all wait, and not just this one. */
static rf_status back_off(fetch *f)
{
    curl_off_t asked = 0;

    rfi_curl.curl_easy_getinfo(f->transfer->easy, CURLINFO_RETRY_AFTER, &asked);

    uint64_t pause = clock_from_seconds((double)asked);
    if (f->code != 429)
        return try_again(f, RF_UNLIMITED, min_u64(pause, LONGEST_PAUSE_ASKED));
    pause = max_u64(pause, clock_from_seconds((double)rfi_rate_limit_seconds(header(f->transfer, "RateLimit"))));
    pause = min_u64(pause, LONGEST_RATE_LIMIT);
    if (pause) {
        rfi_route_pause(f, clock_now() + pause);
        rfi_error_suffix(&f->error, "; it allows no request for %.0f s", clock_seconds(pause));
    }
    return try_again(f, RF_UNLIMITED, pause);
}

static rf_status follow(fetch *f, const char *target)
{
    if (rfi_name_is_hub(f->url) && !f->route.linked_tag)
        f->route.linked_tag = header_hash(f->transfer, "X-Linked-Etag");
    RETURN_ON_ERROR(rfi_request_redirect(f, target));
    rfi_route_redirected(f);
    f->transfer->followed = true;
    return RF_AGAIN;
}

static rf_status judge_refusal(fetch *f)
{
    const transfer *t = f->transfer;
    const char *target = NULL;

    if (f->code / 100 == 3)
        rfi_curl.curl_easy_getinfo(t->easy, CURLINFO_REDIRECT_URL, &target);
    rfi_refusal_describe(f, t->complaint, t->had_secrets);
    if (rfi_refusal_is_passing(f))
        return back_off(f);
    if (f->route.remembered) { /* most likely its signature has expired */
        f->route.stale++;
        rfi_route_restart(f, true);
        return RF_AGAIN;
    }

    /* As in botocore, the keys go to an address that we make ourselves, and never to one that S3's answer names. */
    const char *region = rfi_refusal_region(f, t->complaint, target);
    if (region && rfi_route_move(f, region))
        return RF_AGAIN;
    if (rfi_request_renew_secrets(f))
        return try_again(f, f->client->opening ? FEW_TRIES : RF_UNLIMITED, 0); /* at first they are likelier wrong */
    if (!target)
        return RF_ERR_FILE;
    if (t->had_secrets && rfi_refusal_stays_at_amazon(f, target))
        return back_off(f);
    return follow(f, target);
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
    RETURN_ON_ERROR(rfi_route_choose(f));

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

#else

#include "io/remote/route.h"

/* With no libcurl there is no answer, so this is never called. */
const char *rfi_fetch_header(const struct fetch *f, const char *name)
{
    (void)f;
    (void)name;
    return NULL;
}

#endif

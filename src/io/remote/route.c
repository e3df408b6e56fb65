#include "io/remote/route.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "io/remote/fetch.h"
#include "io/remote/memo.h"
#include "io/url.h"

/* A fetch that has not found its way by then is slow, or its process has been stopped. */
#define PATIENCE (5 * SECOND)
#define LOOK_AGAIN (4 * MILLISECOND)

/* Some servers sign a URL for one request. A fetch that has met this many of those gets its own. */
enum { MOST_STALE = 2 };

typedef enum { FACT_TARGET, FACT_REDIRECTS, FACT_PAUSE, FACT_REGION } fact;

/* Where an object's data has come from. */
typedef struct {
    uint64_t linked_tag;
    bool strayed;
    char url[LARGEST_MEMO - 2 * sizeof(uint64_t)]; /* empty for the object's own address */
} target;

/* ---- Keys ------------------------------------------------------------------------------------------------------ */

/* For a bucket, the host is the bucket's name at the service's endpoint. */
static uint64_t host_key(const fetch *f, const char *url, fact kind)
{
    const url_parts p = rfi_url_split(url);
    uint64_t seed = kind;

    if (!rfi_name_is_web(url) && f->service->endpoint)
        seed = hash_with_text(seed, f->service->endpoint);
    return XXH3_64bits_withSeed(p.host, (size_t)(p.path - p.host), seed);
}

/* A source that is opened later may have other keys, and must see where the redirect leads by then. */
static uint64_t target_key(const fetch *f)
{
    return hash_with_text(hash_pair(f->client->salt, FACT_TARGET), f->url);
}

static const char *next_url(const fetch *f)
{
    return f->redirect ? f->redirect : f->url;
}

/* ---- Redirects ------------------------------------------------------------------------------------------------- */

/*
 * Hugging Face's hub, by either of its names. Asked for a range, it signs a URL that serves only that range, so it is
 * asked for none.
 */
static bool is_resolver(const char *url)
{
    const url_parts p = rfi_url_split(url);

    if (!rfi_name_is_web(url))
        return rfi_name_is_hub(url);
    return memmem(p.path, (size_t)(p.query - p.path), "/resolve/", strlen("/resolve/")) != NULL;
}

/* A whole object and a page of a listing take one request each, so there is nothing to remember. */
static bool shares_redirects(const fetch *f)
{
    bool seen;

    if (!f->to)
        return false;
    return is_resolver(f->url) || rfi_memo_get(host_key(f, f->url, FACT_REDIRECTS), &seen, sizeof seen);
}

static bool recall_target(fetch *f)
{
    target found;

    if (!rfi_memo_get(target_key(f), &found, sizeof found))
        return false;
    if (*found.url) {
        f->redirect = strdup(found.url);
        if (!f->redirect)
            return false;
    }
    f->strayed = found.strayed;
    f->route.linked_tag = found.linked_tag;
    f->route.remembered = f->redirect != NULL;
    f->route.direct = true;
    return true;
}

/* Of the ranges that start together, one follows the redirects while the others wait. False means to wait. */
static bool find_target(fetch *f)
{
    if (recall_target(f))
        return true;
    f->route.claim = rfi_memo_claim(target_key(f), PATIENCE);
    if (!f->route.claim)
        return false;
    if (recall_target(f)) /* it has come just now */
        rfi_route_release(f);
    return true;
}

void rfi_route_redirected(fetch *f)
{
    const bool seen = true;

    f->route.direct = false;
    if (f->to && !shares_redirects(f))
        rfi_memo_put(host_key(f, f->url, FACT_REDIRECTS), &seen, sizeof seen);
}

void rfi_route_arrived(fetch *f)
{
    const char *url = f->redirect ? f->redirect : "";
    const size_t size = strlen(url) + 1;
    target found;

    if (!f->route.direct && size <= sizeof found.url && shares_redirects(f)) {
        found.linked_tag = f->route.linked_tag;
        found.strayed = f->strayed;
        memcpy(found.url, url, size);
        rfi_memo_put(target_key(f), &found, offsetof(target, url) + size);
    }
    f->route.direct = true;
    f->route.stale = 0;
    rfi_route_release(f);
}

void rfi_route_release(fetch *f)
{
    if (f->route.claim)
        rfi_memo_release(target_key(f), f->route.claim);
    f->route.claim = 0;
}

/* Another fetch may have found a newer target already. */
static void forget_target(const fetch *f)
{
    target found;

    if (f->redirect && rfi_memo_get(target_key(f), &found, sizeof found) && strcmp(found.url, f->redirect) == 0)
        rfi_memo_forget(target_key(f));
}

void rfi_route_restart(fetch *f, bool forget)
{
    if (forget)
        forget_target(f);
    rfi_route_release(f);
    free(f->redirect);
    f->redirect = NULL;
    f->redirects = 0;
    f->strayed = false;
    f->route.remembered = false;
    f->route.direct = false;
    f->route.linked_tag = 0;
}

/* ---- Regions and pauses ---------------------------------------------------------------------------------------- */

static void recall_region(fetch *f)
{
    char region[sizeof f->route.region];

    if (!f->route.moved && rfi_memo_get(host_key(f, f->url, FACT_REGION), region, sizeof region))
        memcpy(f->route.region, region, sizeof region);
}

/* The name goes into a host's, so it may hold nothing that would lead out of Amazon's domain. */
bool rfi_route_move(fetch *f, const char *text)
{
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
    const char *current = *f->route.region ? f->route.region : f->service->region;

    if (f->route.moved || length == 0 || length > LONGEST_WORD)
        return false;
    if (strlen(current) == length && strncmp(current, text, length) == 0)
        return false;
    snprintf(f->route.region, sizeof f->route.region, "%.*s", (int)length, text);
    f->route.moved = true;
    rfi_memo_put(host_key(f, f->url, FACT_REGION), f->route.region, sizeof f->route.region);
    rfi_route_restart(f, false);
    return true;
}

static uint64_t paused_until(const fetch *f)
{
    uint64_t until;

    return rfi_memo_get(host_key(f, next_url(f), FACT_PAUSE), &until, sizeof until) ? until : 0;
}

void rfi_route_pause(const fetch *f, uint64_t until)
{
    if (until > paused_until(f))
        rfi_memo_put(host_key(f, next_url(f), FACT_PAUSE), &until, sizeof until);
}

rf_status rfi_route_choose(fetch *f)
{
    fetch_route *r = &f->route;
    const uint64_t now = clock_now();

    if (f->service->scheme == SCHEME_S3)
        recall_region(f);
    if (!f->redirect && !r->direct && r->stale < MOST_STALE && shares_redirects(f) && !find_target(f)) {
        f->not_before = now + LOOK_AGAIN;
        return RF_AGAIN;
    }

    const uint64_t until = paused_until(f);
    if (until > now) {
        rfi_route_restart(f, false); /* a signed URL may not outlast the pause */
        f->not_before = until;
        return RF_AGAIN;
    }
    r->resolving = f->to && !r->direct && is_resolver(next_url(f));
    return RF_OK;
}

/* In the cache the object is followed by zeros up to the end of a page, and its first page begins with its size. */
#include "io/remote/get.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "io/remote/engine.h"
#include "io/remote/remote.h"

#define SIZE_BYTES sizeof(uint64_t)
#define IN_FIRST_PAGE (PAGE_BYTES - SIZE_BYTES)
#define FIRST_GUESS (128 * KIB)

static const cache *cache_of(const object_get *get)
{
    return &get->fetch.client->cache;
}

static page_run first_page(const store_client *c, const char *url)
{
    const XXH128_hash_t hash = XXH3_128bits_withSeed(url, strlen(url), c->salt);

    return (page_run){{hash.high64, hash.low64}, 0, 1};
}

static page_run later_pages(page_run first, uint64_t size)
{
    return (page_run){{first.key[0], first.key[1]}, 1, divide_up(SIZE_BYTES + size, PAGE_BYTES)};
}

/* A larger one would push out what has been fetched ahead. */
static uint64_t most_cached(const store_client *c)
{
    return rfi_remote_most_ahead(c);
}

/* The first page goes last, since that is the one that others wait for. */
static void store(object_get *get)
{
    const uint64_t size = get->body.size;
    const page_run later = later_pages(get->first, size);
    const uint64_t padded = later.end * PAGE_BYTES - SIZE_BYTES;
    unsigned char first[PAGE_BYTES];

    if (size > most_cached(get->fetch.client) || !rfi_bytes_reserve(&get->body, padded))
        return;
    memset(get->body.data + size, 0, padded - size);
    memcpy(first, &size, SIZE_BYTES);
    memcpy(first + SIZE_BYTES, get->body.data, IN_FIRST_PAGE);
    if (rfi_cache_write(cache_of(get), later, get->body.data + IN_FIRST_PAGE, NULL) == RF_OK)
        rfi_cache_write(cache_of(get), get->first, first, NULL);
}

/* False if the first page is not there. */
static bool read_first_page(const cache *c, page_run first, unsigned char page[PAGE_BYTES], uint64_t *size)
{
    bool damaged = false;

    if (!rfi_cache_read(c, first, page, &damaged))
        return false;
    memcpy(size, page, SIZE_BYTES);
    return true;
}

static bool load(object_get *get)
{
    unsigned char first[PAGE_BYTES];
    uint64_t size = 0;
    bool damaged = false;

    if (!read_first_page(cache_of(get), get->first, first, &size) || size > get->limit)
        return false;

    const page_run later = later_pages(get->first, size);
    if (!rfi_bytes_reserve(&get->body, later.end * PAGE_BYTES))
        return false;
    memcpy(get->body.data, first + SIZE_BYTES, IN_FIRST_PAGE);
    if (rfi_cache_read(cache_of(get), later, get->body.data + IN_FIRST_PAGE, &damaged) != later.end - later.begin)
        return false;
    get->body.size = size;
    return true;
}

/* All its pages go, so that the next answer is never mixed with an earlier one. */
static void forget(const object_get *get, uint64_t size)
{
    page_run all = later_pages(get->first, size);

    all.begin = 0;
    rfi_cache_forget(cache_of(get), all);
}

/* A request that someone waits for goes ahead without the claim too, since its answer does not pass through the cache.
 */
static rf_status begin(fetch *f)
{
    object_get *get = (object_get *)f;
    page_run claim = get->first;

    get->body.size = 0;
    if (!get->claimed && rfi_cache_claim(cache_of(get), &claim, NULL) == RF_OK)
        get->claimed = !run_is_empty(claim);
    return get->claimed || !f->detached ? RF_OK : RF_END;
}

static rf_status on_head(fetch *f, const answer *a)
{
    object_get *get = (object_get *)f;

    if (a->size == RF_UNKNOWN)
        return RF_OK;
    get->too_large = a->size > get->limit;
    if (get->too_large)
        return RF_END;
    return rfi_bytes_reserve(&get->body, a->size + PAGE_BYTES) ? RF_OK : rfi_error_no_memory(&f->error);
}

static rf_status on_body(fetch *f, const unsigned char *data, size_t size)
{
    object_get *get = (object_get *)f;

    get->too_large = get->body.size + size > get->limit;
    if (get->too_large)
        return RF_END;
    return rfi_bytes_append(&get->body, data, size) ? RF_OK : rfi_error_no_memory(&f->error);
}

static void keep_claim(fetch *f)
{
    const object_get *get = (object_get *)f;

    if (get->claimed)
        rfi_cache_renew(cache_of(get), get->first);
}

static void note_size(store_client *c, uint64_t size)
{
    const uint64_t mean = c->mean_get;

    c->mean_get = mean ? mean - mean / 16 + size / 16 : size;
}

static void end(fetch *f)
{
    object_get *get = (object_get *)f;

    if (get->claimed && f->status == RF_OK && !get->too_large) {
        note_size(f->client, align_up(SIZE_BYTES + get->body.size, PAGE_BYTES));
        forget(get, get->body.size);
        store(get);
    }
    if (get->claimed)
        rfi_cache_unclaim(cache_of(get), get->first);
    else if (f->detached)
        rfi_cache_unqueue(cache_of(get), get->first);
    if (f->detached)
        rfi_bytes_free(&get->body);
}

static object_get *make(store_client *c, const service *s, const char *url, uint64_t limit)
{
    static const fetch_kind kind = {.begin = begin, .head = on_head, .body = on_body, .tick = keep_claim, .end = end};
    const size_t size = strlen(url) + 1;
    object_get *get = calloc(1, sizeof *get + size);

    if (!get)
        return NULL;
    memcpy(get->url, url, size);
    get->limit = limit;
    get->first = first_page(c, url);
    get->fetch = (fetch){.kind = &kind, .client = c, .service = s, .url = get->url};
    return get;
}

static void post(object_get *get)
{
    get->posted = true;
    rfi_engine_post(&get->fetch);
}

object_get *rfi_get_start(store_client *c, const service *s, const char *url, uint64_t limit)
{
    object_get *get = make(c, s, url, limit);

    if (!get)
        return NULL;

    page_run claim = get->first;
    const rf_status status = rfi_cache_claim(&c->cache, &claim, NULL);
    get->claimed = !run_is_empty(claim);
    if (get->claimed || status != RF_OK)
        post(get);
    return get;
}

/* An entry that has lost some of its pages must give up the first, or nobody could claim it again. */
static rf_status take_from_cache(object_get *get, rf_error *error)
{
    const rf_status status = rfi_cache_wait(cache_of(get), get->first, error);

    if (status < RF_OK)
        return status;
    get->waited = load(get);
    if (!get->waited) {
        forget(get, 0);
        post(get);
    }
    return RF_OK;
}

rf_status rfi_get_wait(object_get *get, rf_error *error)
{
    fetch *f = &get->fetch;

    if (!get->posted && !get->waited)
        RETURN_ON_ERROR(take_from_cache(get, error));
    if (!get->waited)
        rfi_engine_wait(f);
    get->waited = true;
    if (f->status == RF_OK)
        return RF_OK;
    if (f->code == 404 || f->code == 410)
        return rf_error_set(error, RF_ERR_SAMPLE, "%s", f->error.message);
    return rfi_error_copy(error, &f->error);
}

void rfi_get_free(object_get *get)
{
    if (get->posted)
        rfi_engine_cancel(&get->fetch);
    rfi_bytes_free(&get->body);
    free(get);
}

/* Its size is in a page that may itself be on the disk, so this takes as many pages as most objects have. */
static bool page_in(store_client *c, page_run first, uint64_t mean)
{
    const bool first_needed = rfi_cache_page_in(&c->cache, first);

    return rfi_cache_page_in(&c->cache, later_pages(first, 8 * mean)) || first_needed;
}

uint64_t rfi_get_prefetch(store_client *c, const service *s, const char *url, uint64_t limit)
{
    const uint64_t mean = c->mean_get ? c->mean_get : FIRST_GUESS;
    page_run first = first_page(c, url);

    if (rfi_cache_presence(&c->cache, first) == PAGES_STORED)
        return page_in(c, first, mean) ? mean : 0;
    rfi_cache_queue(&c->cache, &first);
    if (run_is_empty(first))
        return mean;

    object_get *get = make(c, s, url, min_u64(limit, most_cached(c)));
    if (get) {
        get->fetch.detached = true;
        get->fetch.due = clock_now();
        post(get);
    }
    return mean;
}

/* One version of what is behind a URL. */
#ifndef RF_IO_REMOTE_OBJECT_H
#define RF_IO_REMOTE_OBJECT_H

#include "base/clock.h"
#include "io/expected_digest.h"
#include "io/remote/engine.h"

#define MOST_REQUEST (2 * MIB)
#define FIRST_LOOK (64 * KIB) /* the least that is fetched for a reader that may go on */

/* Orders prefetches: a reader is taken to need this long for the largest request. */
#define REQUEST_TIME (25 * MILLISECOND)

typedef struct remote_object {
    store_client *client;
    const service *service;
    expected_digest *expected;
    uint64_t size;
    _Atomic uint64_t tag;
    _Atomic bool known;    /* the tag is. One from a manifest is asked for it when first needed */
    _Atomic bool weak;     /* the tag does not tell versions apart, so another run cannot use what is cached */
    _Atomic bool unranged; /* the server sends all of it, whatever is asked for */
    uint64_t longest_part; /* in bytes, if the loader tells which of its parts are coming */
    char url[];
} remote_object;

/* The client owns it. NULL when memory runs out. */
remote_object *rfi_object_make(store_client *c, const service *s, const char *url);

static inline fetch fetch_of(const remote_object *o, const fetch_kind *kind)
{
    return (fetch){.kind = kind, .client = o->client, .service = o->service, .url = o->url};
}

/* What names this version in the cache. */
void rfi_object_key(const remote_object *o, uint64_t key[2]);

/* The same for the version that has `tag`. */
void rfi_object_key_for(const remote_object *o, uint64_t tag, uint64_t key[2]);

/* Whether the tag is known, here or to another worker. */
bool rfi_object_is_known(remote_object *o);

/* What a manifest gives for the tag, if that was right for the latest object. Otherwise 0. */
uint64_t rfi_object_likely_tag(const remote_object *o);

/* Makes the object known by an answer for it. With an expected digest, the answer must have its size. */
void rfi_object_learn(remote_object *o, const answer *a);

/* Asks for the first byte, to learn the size and tag: a URL that was signed for GET does not allow HEAD. */
typedef struct probe {
    fetch fetch;
    remote_object *object;
    answer found;
    bool counting;                 /* the server does not tell the size */
    void (*then)(struct probe *p); /* what a detached one goes on to, once the object is known */
} probe;

probe rfi_probe_of(remote_object *o);

/* Gives the object what the probe has found. */
void rfi_probe_apply(const probe *p);

typedef struct {
    uint64_t begin, end;
} byte_range;

static inline page_run pages_of(const uint64_t key[2], byte_range range)
{
    return (page_run){{key[0], key[1]}, range.begin / PAGE_BYTES, divide_up(range.end, PAGE_BYTES)};
}

/* A page that is never written. Its claim stands for all of an object whose server ignores ranges. */
static inline page_run whole_object_claim(page_run any)
{
    return (page_run){{any.key[1], any.key[0]}, 0, 1};
}

/* prefetch.c: the most bytes that one request asks for, and that are fetched of a part before it is opened. */
uint64_t rfi_request_size(const store_client *c);
uint64_t rfi_most_hinted(const store_client *c);

/* prefetch.c: starts to bring the range into the cache, in its turn by `due`. It is a hint, and so cannot fail. */
void rfi_object_prefetch(remote_object *o, byte_range range, uint64_t due);

/*
 * download.c: fetches the first pages of the run that nobody else has claimed, and leaves the rest to a detached
 * download. The object must be known.
 */
rf_status rfi_download(remote_object *o, page_run run, rf_error *error);

/* download.c: the same, detached. An object that is not known is taken to have the tag that its manifest gives. */
void rfi_download_post(remote_object *o, page_run run, uint64_t due);

#endif

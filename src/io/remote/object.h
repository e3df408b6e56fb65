/* One version of what is behind a URL. */
#ifndef RF_IO_REMOTE_OBJECT_H
#define RF_IO_REMOTE_OBJECT_H

#include "base/clock.h"
#include "io/expected_digest.h"
#include "io/remote/block.h"
#include "io/remote/engine.h"

/* Orders prefetches: a reader is taken to need this long for a block. */
#define BLOCK_TIME (25 * MILLISECOND)

typedef struct remote_object {
    store_client *client;
    const service *service;
    size_t number; /* among the client's */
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

static inline size_t object_count(const store_client *c)
{
    return c->objects.size / sizeof(remote_object *);
}

static inline remote_object *object_at(const store_client *c, size_t number)
{
    return ((remote_object **)c->objects.data)[number];
}

static inline fetch fetch_of(const remote_object *o, const fetch_kind *kind)
{
    return (fetch){.kind = kind, .client = o->client, .service = o->service, .url = o->url};
}

/* What names this version in the cache. */
void rfi_object_key(const remote_object *o, uint64_t key[2]);

/* Whether the tag is known, here or by another worker's check of the expected digest. */
bool rfi_object_is_known(remote_object *o);

/* Asks for the first byte, to learn the size and tag: a URL that was signed for GET does not allow HEAD. */
typedef struct {
    fetch fetch;
    remote_object *object;
    answer found;
    bool counting;   /* the server does not tell the size */
    byte_range then; /* what a detached one goes on to prefetch */
} probe;

probe rfi_probe_of(remote_object *o);

/* Gives the object what the probe has found. */
void rfi_probe_apply(const probe *p);

/* download.c: starts to bring the range into the cache, in its turn by `due`. It is a hint, and so cannot fail. */
void rfi_object_prefetch(remote_object *o, byte_range range, uint64_t due);

/* download.c: opens the file of a block of a known object, waiting for it to be fetched here or by another process. */
rf_status rfi_object_download(remote_object *o, byte_range block, int *fd, rf_error *error);

static inline entry_name block_name(const uint64_t key[2], byte_range block)
{
    return rfi_cache_name(key, "", block.begin / END_BLOCK_SIZE);
}

/* The whole object as a plain file. */
static inline entry_name whole_name(const uint64_t key[2])
{
    return rfi_cache_name(key, "whole", 0);
}

/* The same while it is being put together. */
static inline entry_name part_name(const uint64_t key[2])
{
    return rfi_cache_name(key, "part", 0);
}

#endif

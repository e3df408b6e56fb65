#include "io/remote/object.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "io/url.h"

remote_object *rfi_object_make(store_client *c, const service *s, const char *url)
{
    const size_t size = strlen(url) + 1;
    remote_object *o = malloc(sizeof *o + size);

    if (!o || !rfi_bytes_append(&c->objects, (void *)&o, sizeof(remote_object *))) {
        free(o);
        return NULL;
    }
    *o = (remote_object){.client = c, .service = s};
    memcpy(o->url, url, size);
    return o;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash;
}

/* What tells versions apart where the tag does not: a manifest's hash, or else that this is another run. */
static uint64_t version_of(const remote_object *o, uint64_t tag)
{
    if (o->expected)
        return tag && !o->weak ? 0 : o->expected->digest.hash[0];
    return o->weak ? o->client->salt : 0;
}

/* The query counts, since it may choose the object. */
void rfi_object_key_for(const remote_object *o, uint64_t tag, uint64_t key[2])
{
    const url_parts p = rfi_url_split(o->url);
    uint64_t seed = hash_pair(hash_pair(hash_pair(o->size, tag), version_of(o, tag)), o->service->scheme);

    if (o->service->scheme != SCHEME_WEB)
        seed = hash_text(seed, o->service->endpoint);

    const XXH128_hash_t hash = XXH3_128bits_withSeed(p.host, (size_t)(p.fragment - p.host), seed);
    key[0] = hash.high64;
    key[1] = hash.low64;
}

void rfi_object_key(const remote_object *o, uint64_t key[2])
{
    rfi_object_key_for(o, o->tag, key);
}

bool rfi_object_is_known(remote_object *o)
{
    if (!o->known && o->expected && (o->expected->kept || o->expected->modified)) {
        o->tag = o->expected->modified;
        o->weak = o->expected->weak;
        o->known = true;
    }
    return o->known;
}

uint64_t rfi_object_likely_tag(const remote_object *o)
{
    return o->expected && o->client->stamps_hold ? o->expected->digest.stamp : 0;
}

/* The tag is left in the expected digest before that is checked, which spares the other workers the question. */
void rfi_object_learn(remote_object *o, const answer *a)
{
    if (rfi_object_is_known(o))
        return;
    if (o->expected) {
        uint64_t none = 0;

        if (a->weak)
            o->expected->weak = true;
        atomic_compare_exchange_strong(&o->expected->modified, &none, a->tag);
        o->client->stamps_hold = !a->weak && a->tag && a->tag == o->expected->digest.stamp;
    } else {
        o->size = a->size;
    }
    o->tag = a->tag;
    o->weak = a->weak;
    o->unranged = !a->partial;
    o->known = true;
}

static rf_status begin_probe(fetch *f)
{
    return f->detached && rfi_object_is_known(((probe *)f)->object) ? RF_END : RF_OK;
}

static rf_status on_probe_head(fetch *f, const answer *a)
{
    probe *p = (probe *)f;

    p->found = *a;
    if (a->out_of_range && a->size && a->size != RF_UNKNOWN)
        return rf_error_set(&f->error, RF_ERR_FILE,
                            "the server answers 416 for the first of %" PRIu64 " bytes; copy the file to a disk",
                            a->size);
    if (a->out_of_range) { /* it has no first byte */
        p->found = (answer){.partial = true};
        return RF_END;
    }
    if (a->size != RF_UNKNOWN)
        return a->partial && a->size ? RF_OK : RF_END; /* to take the one byte keeps the connection */
    f->to = 0;
    p->found.size = 0;
    p->counting = !a->partial;
    return p->counting ? RF_OK : RF_AGAIN;
}

static rf_status on_probe_body(fetch *f, const unsigned char *data, size_t size)
{
    probe *p = (probe *)f;

    (void)data;
    if (p->counting) {
        p->found.size += size;
        return RF_OK;
    }
    f->from += size;
    return f->from > f->to ? RF_END : RF_OK;
}

void rfi_probe_apply(const probe *p)
{
    rfi_object_learn(p->object, &p->found);
}

/* Whatever is amiss is left for the reader to find, and to report. */
static void end_probe(fetch *f)
{
    probe *p = (probe *)f;

    if (!f->detached || f->status != RF_OK)
        return;
    if (f->code && p->found.size == p->object->size)
        rfi_probe_apply(p);
    if (p->object->known && p->then)
        p->then(p);
}

probe rfi_probe_of(remote_object *o)
{
    static const fetch_kind kind = {
        .begin = begin_probe, .head = on_probe_head, .body = on_probe_body, .end = end_probe};
    probe p = {.fetch = fetch_of(o, &kind), .object = o};

    p.fetch.to = 1;
    return p;
}

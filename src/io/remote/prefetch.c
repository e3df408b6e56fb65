/* From the ranges that are going to be read, to requests for what the cache lacks of them. */
#include <stdlib.h>
#include <string.h>

#include "io/remote/object.h"
#include "io/remote/remote.h"

#define MOST_HINTED (32 * MIB) /* of a part: enough to last a quick reader for a round trip */
#define PART_TIME (MOST_HINTED / MOST_REQUEST * REQUEST_TIME)

/* Two ranges are fetched as one across a gap of up to this, which costs both ends less than a request does. */
#define MOST_GAP_PAGES (16 * KIB / PAGE_BYTES)

/* A small cache must not lose what was fetched before it is read, with many shards open. */
uint64_t rfi_request_size(const store_client *c)
{
    const uint64_t share = rfi_cache_capacity(&c->cache) / 128;

    return clamp_u64(UINT64_C(1) << bit_width(share) >> 1, FIRST_LOOK, MOST_REQUEST);
}

uint64_t rfi_most_hinted(const store_client *c)
{
    return min_u64(MOST_HINTED, rfi_cache_capacity(&c->cache) / 128);
}

uint64_t rfi_remote_most_ahead(const store_client *c)
{
    return rfi_cache_capacity(&c->cache) / 16;
}

/* A long run is cut at the same places whoever asks for it, so that its pieces go side by side and match. */
static void request_run(remote_object *o, page_run run, uint64_t due)
{
    const uint64_t most = rfi_request_size(o->client) / PAGE_BYTES;

    while (!run_is_empty(run)) {
        page_run piece = run;

        if (run.end - run.begin > most)
            piece.end = run.begin / most * most + most;

        const uint64_t end = piece.end;
        rfi_cache_queue(&o->client->cache, &piece);
        if (run_is_empty(piece)) {
            run.begin = end;
            continue;
        }
        rfi_download_post(o, piece, due);
        due += (piece.end - piece.begin) * REQUEST_TIME / most;
        run.begin = piece.end;
    }
}

/* Ranges that are at hand are left out before the others are merged, or the gaps between them would be fetched. */
static uint64_t request_ranges(remote_object *o, const uint64_t key[2], const file_range *ranges, size_t count,
                               uint64_t due)
{
    cache *c = &o->client->cache;
    const uint64_t most = rfi_cache_capacity(c) / 4; /* more would push out its own start */
    const bool all_of_it = o->client->opening && o->size <= FIRST_LOOK;
    page_run merged = {0};
    uint64_t total = 0;
    bool at_hand = true;

    for (const file_range *r = ranges; r < ranges + count; r++) {
        const uint64_t end = min_u64(min_u64(r->end, o->size), r->begin + most - min_u64(total, most));

        if (r->begin >= end) {
            at_hand &= r->begin >= min_u64(r->end, o->size);
            continue;
        }

        const page_run run = pages_of(key, all_of_it ? (byte_range){0, o->size} : (byte_range){r->begin, end});
        const page_presence presence = rfi_cache_presence(c, run);
        if (presence != PAGES_STORED || rfi_cache_page_in(c, run) || end < min_u64(r->end, o->size))
            at_hand = false;
        total += (run.end - run.begin) * PAGE_BYTES;
        if (presence != PAGES_MISSING || o->unranged)
            continue;
        if (!run_is_empty(merged) && run.begin <= merged.end + MOST_GAP_PAGES) {
            merged.end = max_u64(merged.end, run.end);
            continue;
        }
        request_run(o, merged, due);
        merged = run;
    }
    request_run(o, merged, due);
    return at_hand ? 0 : total;
}

/* Unless the tag vouches for the object, the check of its expected digest reads all of it, or both ends. */
static void request_for_digest(remote_object *o, const uint64_t key[2], uint64_t due)
{
    if (!o->expected || o->expected->kept || (o->tag && o->tag == o->expected->digest.stamp))
        return;

    const uint64_t look = o->size <= MOST_REQUEST ? o->size : FIRST_LOOK;
    const file_range ends[] = {{.end = look}, {.begin = o->size - look, .end = o->size}};
    request_ranges(o, key, ends, COUNT_OF(ends), due);
}

static uint64_t prefetch_known(remote_object *o, const file_range *ranges, size_t count, uint64_t due)
{
    uint64_t key[2];

    rfi_object_key(o, key);
    request_for_digest(o, key, due);
    return request_ranges(o, key, ranges, count, due);
}

/* The ranges of an object whose tag is not yet known wait behind the question for it. */
typedef struct {
    probe probe;
    size_t count;
    file_range ranges[];
} probe_then_prefetch;

static void go_on_after_probe(probe *p)
{
    const probe_then_prefetch *waiting = (probe_then_prefetch *)p;

    prefetch_known(p->object, waiting->ranges, waiting->count, p->fetch.due);
}

static uint64_t post_probe(remote_object *o, const file_range *ranges, size_t count, uint64_t due)
{
    probe_then_prefetch *waiting = malloc(sizeof *waiting + count * sizeof *ranges);
    uint64_t total = 0;

    if (!waiting)
        return 0;
    for (size_t i = 0; i < count; i++)
        total += ranges[i].end - ranges[i].begin;
    waiting->probe = rfi_probe_of(o);
    waiting->probe.then = go_on_after_probe;
    waiting->probe.fetch.detached = true;
    waiting->probe.fetch.due = due;
    waiting->count = count;
    memcpy(waiting->ranges, ranges, count * sizeof *ranges);
    rfi_engine_post(&waiting->probe.fetch);
    return total;
}

/* Where the manifest's tag is likely to hold, the answer with the data confirms it, and saves a request. */
static uint64_t prefetch(remote_object *o, const file_range *ranges, size_t count, uint64_t due)
{
    if (rfi_object_is_known(o))
        return prefetch_known(o, ranges, count, due);

    const uint64_t tag = rfi_object_likely_tag(o);
    uint64_t key[2];
    rfi_object_key_for(o, tag, key);

    const page_run first = pages_of(key, (byte_range){ranges->begin, ranges->end});
    if (tag && rfi_cache_presence(&o->client->cache, first) != PAGES_STORED)
        return request_ranges(o, key, ranges, count, due);
    return post_probe(o, ranges, count, due);
}

void rfi_object_prefetch(remote_object *o, byte_range range, uint64_t due)
{
    const file_range one = {.begin = range.begin, .end = min_u64(range.end, o->size)};

    if (one.begin < one.end)
        prefetch(o, &one, 1, due);
}

uint64_t rfi_remote_prefetch(const file_range *ranges, size_t count)
{
    return prefetch(ranges->file->remote, ranges, count, clock_now());
}

void rfi_remote_prefetch_hint(const file *f, uint64_t begin, uint64_t end, uint64_t ahead)
{
    const uint64_t most = rfi_most_hinted(f->remote->client) / max_u64(ahead, 1);

    rfi_object_prefetch(f->remote, (byte_range){begin, min_u64(end, begin + most)}, clock_now() + ahead * PART_TIME);
}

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

/* The ranges of an object whose tag is not yet known wait behind the question for it. */
typedef struct {
    probe probe;
    size_t count;
    file_range ranges[];
} probe_then_prefetch;

static uint64_t prefetch_ranges(remote_object *o, const file_range *ranges, size_t count, uint64_t due);

/* The check of an expected digest reads both ends, unless the tag vouches for the object. */
static void prefetch_for_digest(remote_object *o, uint64_t due)
{
    const uint64_t look = min_u64(FIRST_LOOK, o->size);
    const file_range ends[] = {{.end = look}, {.begin = o->size - look, .end = o->size}};

    if (o->expected && !o->expected->kept && !(o->tag && o->tag == o->expected->digest.stamp))
        prefetch_ranges(o, ends, COUNT_OF(ends), due);
}

static void go_on_after_probe(probe *p)
{
    const probe_then_prefetch *waiting = (probe_then_prefetch *)p;

    prefetch_for_digest(p->object, p->fetch.due);
    prefetch_ranges(p->object, waiting->ranges, waiting->count, p->fetch.due);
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

/* Ranges that are at hand are left out before the others are merged, or the gaps between them would be fetched. */
static uint64_t prefetch_ranges(remote_object *o, const file_range *ranges, size_t count, uint64_t due)
{
    const cache *c = &o->client->cache;
    page_run run = {0}, merged = {0};
    uint64_t total = 0;
    bool at_hand = true;

    rfi_object_key(o, run.key);
    for (const file_range *r = ranges; r < ranges + count; r++) {
        run = pages_of(run.key, (byte_range){r->begin, min_u64(r->end, o->size)});
        if (run_is_empty(run))
            continue;
        if (o->client->opening && o->size <= FIRST_LOOK)
            run = pages_of(run.key, (byte_range){0, o->size});
        total += (run.end - run.begin) * PAGE_BYTES;

        const page_presence presence = rfi_cache_presence(c, run);
        if (presence != PAGES_STORED || rfi_cache_page_in(c, run))
            at_hand = false;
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

void rfi_object_prefetch(remote_object *o, byte_range range, uint64_t due)
{
    const file_range one = {.begin = range.begin, .end = min_u64(range.end, o->size)};

    if (one.begin >= one.end)
        return;
    if (rfi_object_is_known(o))
        prefetch_ranges(o, &one, 1, due);
    else
        post_probe(o, &one, 1, due);
}

uint64_t rfi_remote_prefetch(const file_range *ranges, size_t count)
{
    remote_object *o = ranges->file->remote;

    if (!rfi_object_is_known(o))
        return post_probe(o, ranges, count, clock_now());
    return prefetch_ranges(o, ranges, count, clock_now());
}

void rfi_remote_prefetch_hint(const file *f, uint64_t begin, uint64_t end, uint64_t ahead)
{
    const uint64_t most = rfi_most_hinted(f->remote->client) / max_u64(ahead, 1);

    rfi_object_prefetch(f->remote, (byte_range){begin, min_u64(end, begin + most)}, clock_now() + ahead * PART_TIME);
}

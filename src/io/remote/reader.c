/* Reading an object out of the cache, and keeping what a stream reads next on its way. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/pulse.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

#define MOST_STREAMED_AHEAD (64 * MIB)

enum { HELD_PAGES = 4, MOST_DAMAGES = 3, MOST_LOSSES = 100, MOST_SPARSE_MISSES = 3 };

typedef struct remote_reader {
    uint64_t key[2];
    byte_range run;   /* what has been read more or less in order */
    uint64_t fetched; /* how far beyond it has been asked for */
    unsigned misses;  /* reads in the run that nobody had hinted */
    byte_range held;  /* what `pages` has, checked */
    unsigned char pages[HELD_PAGES * PAGE_BYTES];
} remote_reader;

/* Otherwise its pages would be met again after the object has been put right, if its tag does not tell. */
static void forget_pages(const remote_object *o)
{
    uint64_t key[2];

    rfi_object_key(o, key);
    rfi_cache_forget(&o->client->cache, pages_of(key, (byte_range){0, o->size}));
}

static rf_status find_listed(const file *f, rf_error *error)
{
    probe p = rfi_probe_of(f->remote);

    const rf_status status = engine_run(&p.fetch, error);

    if (status != RF_OK)
        return p.fetch.code == 404 ? rfi_expected_refuse_gone(f->name, error) : status;
    if (p.found.size != f->size)
        return rfi_expected_refuse_size(f->name, f->size, p.found.size, error);
    rfi_probe_apply(&p);
    return RF_OK;
}

rf_status rfi_remote_check(const file *f, rf_error *error)
{
    remote_object *o = f->remote;
    rf_status status = rfi_object_is_known(o) ? RF_OK : find_listed(f, error);

    if (status != RF_OK || !f->expected)
        return status;

    const file found = {.name = f->name, .path = f->path, .size = f->size, .modified = o->tag, .remote = o};
    if ((status = rfi_expected_check(f->expected, &found, error)) != RF_OK && !o->tag)
        forget_pages(o);
    return status;
}

/*
 * How far to fetch ahead of a reader that has gone straight on for `length`. In a part, that is the rest of it, unless
 * it was foreseen in full: what lies beyond is most likely another machine's. Otherwise it is a guess, and a shy one
 * while the source opens, which mostly reads just enough to tell the types.
 */
static uint64_t reach_of(const remote_object *o, uint64_t length)
{
    const store_client *c = o->client;

    if (length < o->longest_part)
        return o->longest_part > rfi_most_hinted(c) ? o->longest_part - length : 0;
    return c->opening ? length : 4 * length;
}

/* A sparse handle that goes straight on with no hints is a stream after all. */
static bool is_stream(const handle *h)
{
    return !h->sparse || h->remote->misses > MOST_SPARSE_MISSES;
}

/* Requests grow from a first look to their full size, where the reader may well want no more than that look. */
static uint64_t step_of(const handle *h)
{
    const remote_object *o = h->file->remote;
    const byte_range run = h->remote->run;
    const uint64_t length = run.end - run.begin, most = rfi_request_size(o->client);
    const bool looks_at_an_end = length <= FIRST_LOOK && (run.begin == 0 || run.end == o->size);

    if (!o->client->opening && !h->sparse && !looks_at_an_end)
        return most;
    return clamp_u64(UINT64_C(1) << bit_width(length - 1), FIRST_LOOK, most);
}

static void follow_run(const handle *h, byte_range range)
{
    remote_reader *r = h->remote;
    const uint64_t gap = h->sparse ? PAGE_BYTES : MOST_REQUEST;
    const uint64_t earliest = h->sparse ? r->run.end - min_u64(r->run.end, gap) : r->run.begin;

    if (r->run.end > 0 && range.begin >= max_u64(earliest, r->run.begin) && range.begin <= r->run.end + gap) {
        r->run.end = max_u64(r->run.end, range.end);
    } else {
        r->run = range;
        r->fetched = 0;
        r->misses = 0;
    }
}

/* It begins once the reader has gone beyond a first look. */
static void read_ahead(const handle *h, byte_range range)
{
    remote_reader *r = h->remote;
    remote_object *o = h->file->remote;
    const uint64_t length = range.begin - r->run.begin;

    if (length < FIRST_LOOK)
        return;

    const uint64_t most = min_u64(MOST_STREAMED_AHEAD, rfi_cache_capacity(&o->client->cache) / 64);
    const uint64_t step = step_of(h), next = align_up(range.end, step);
    const uint64_t begin = max_u64(r->fetched, next);
    const uint64_t end = align_up(range.end + min_u64(reach_of(o, length), most), step);
    if (begin < end) {
        rfi_object_prefetch(o, (byte_range){begin, end}, clock_now() + (begin - next) * REQUEST_TIME / MOST_REQUEST);
        r->fetched = end;
    }
}

static bool is_in_tail(const remote_object *o, byte_range range)
{
    return range.begin > 0 && range.end + FIRST_LOOK > o->size;
}

/* What is worth fetching for a read of `range`. A format reads a tail backwards, so all of that comes at once. */
static byte_range surroundings_of(const handle *h, byte_range range)
{
    const remote_object *o = h->file->remote;

    if (!is_stream(h))
        return range;
    if (is_in_tail(o, range))
        return (byte_range){min_u64(range.begin, o->size - min_u64(FIRST_LOOK, o->size)), o->size};
    return (byte_range){range.begin, min_u64(align_up(range.end, step_of(h)), o->size)};
}

/* Each read here and there would cost the object up to that place. */
static rf_status refuse_unranged(const handle *h, rf_error *error)
{
    const remote_object *o = h->file->remote;
    const uint64_t capacity = rfi_cache_capacity(&o->client->cache);

    if (is_stream(h) || !o->unranged || o->client->opening || o->size <= capacity / 8 * 7)
        return RF_OK;
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: the server ignores Range, so to read here and there needs all %" PRIu64
                        " bytes of the object in the cache, which holds %" PRIu64
                        " and keeps an eighth free; raise the option `cache_bytes`, or copy the file to a disk",
                        h->file->name, o->size, capacity);
}

/* Makes one step towards the first page of `range`: waits for whoever fetches it, or fetches it. */
static rf_status bring(const handle *h, byte_range range, rf_error *error)
{
    remote_reader *r = h->remote;
    remote_object *o = h->file->remote;
    const cache *c = &o->client->cache;
    const page_run needed = pages_of(r->key, range);

    RETURN_ON_ERROR(refuse_unranged(h, error));
    RETURN_ON_ERROR(rfi_pulse(error));
    if (rfi_cache_presence(c, first_page_of(needed)) == PAGES_MISSING)
        r->misses++;

    /* The rest of a long read comes side by side with its start. */
    byte_range around = surroundings_of(h, range);
    const uint64_t most = rfi_request_size(o->client);
    if (around.end - around.begin > most + FIRST_LOOK) {
        const uint64_t cut = align_up(range.begin + 1, most);

        around.end = min_u64(around.end, cut + rfi_remote_most_ahead(o->client));
        rfi_object_prefetch(o, (byte_range){cut, around.end}, clock_now());
        around.end = cut;
    }

    const rf_status waited = rfi_cache_wait(c, o->unranged ? whole_object_claim(needed) : needed, error);
    if (waited != RF_END || rfi_cache_presence(c, first_page_of(needed)) == PAGES_STORED)
        return waited == RF_END ? RF_OK : waited;
    return rfi_download(o, o->unranged ? needed : pages_of(r->key, around), error);
}

/* Reads at least one of `pages`, which begin the rest of a read, and narrows them to what it has read. */
static rf_status read_pages(const handle *h, byte_range rest, page_run *pages, void *data, rf_error *error)
{
    const store_client *client = h->file->remote->client;
    const cache *c = &client->cache;
    int damages = 0;

    for (int losses = 0; losses < MOST_LOSSES; losses++) {
        bool damaged = false;
        const uint64_t count = rfi_cache_read(c, *pages, data, &damaged);

        if (damaged && ++damages > MOST_DAMAGES)
            return rf_error_set(error, RF_ERR_FILE,
                                "%s: byte %" PRIu64 " is damaged each time that it is cached in %s; is that disk "
                                "failing? The option `cache_dir` moves the cache",
                                h->file->name, rest.begin, c->folder);

        /* Damage is seldom to one page, and each would cost a round trip. */
        if (damaged) {
            const uint64_t begin = (pages->begin + count) * PAGE_BYTES;

            rfi_cache_scrub(c, pages_of(pages->key, (byte_range){begin, begin + rfi_request_size(client)}));
        }
        if (count > 0) {
            pages->end = pages->begin + count;
            return RF_OK;
        }
        RETURN_ON_ERROR(bring(h, rest, error));
    }
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: it is evicted from the cache as soon as it is there; raise the option `cache_bytes`",
                        h->file->name);
}

/* Reads the start of `*rest`, and advances it. Long runs of whole pages go straight to the caller's memory. */
static rf_status read_some(const handle *h, byte_range *rest, unsigned char *data, rf_error *error)
{
    remote_reader *r = h->remote;

    if (rest->begin < r->held.begin || rest->begin >= r->held.end) {
        page_run pages = pages_of(r->key, *rest);
        const bool is_long = pages.end - pages.begin > HELD_PAGES;

        if (is_long && rest->begin % PAGE_BYTES == 0) {
            pages.end = rest->end / PAGE_BYTES;
            RETURN_ON_ERROR(read_pages(h, *rest, &pages, data, error));
            rest->begin = pages.end * PAGE_BYTES;
            return RF_OK;
        }
        if (is_long)
            pages = first_page_of(pages);
        r->held = (byte_range){0};
        RETURN_ON_ERROR(read_pages(h, *rest, &pages, r->pages, error));
        r->held = (byte_range){pages.begin * PAGE_BYTES, pages.end * PAGE_BYTES};
    }

    const uint64_t end = min_u64(rest->end, r->held.end);
    memcpy(data, r->pages + (rest->begin - r->held.begin), end - rest->begin);
    rest->begin = end;
    return RF_OK;
}

/* A prefetch that is under way with the manifest's tag will tell whether that holds. */
static rf_status await_guess(remote_object *o, uint64_t offset, rf_error *error)
{
    uint64_t key[2];

    if (rfi_object_is_known(o))
        return RF_OK;
    rfi_object_key_for(o, o->expected ? o->expected->digest.stamp : 0, key);

    const rf_status status = rfi_cache_wait(&o->client->cache, pages_of(key, (byte_range){offset, offset + 1}), error);
    return status == RF_END ? RF_OK : status;
}

static rf_status ensure_reader(handle *h, uint64_t offset, rf_error *error)
{
    if (h->remote)
        return RF_OK;
    RETURN_ON_ERROR(await_guess(h->file->remote, offset, error));
    RETURN_ON_ERROR(rfi_remote_check(h->file, error));

    remote_reader *r = malloc(sizeof *r);
    if (!r)
        return rfi_error_no_memory(error);
    rfi_cache_follow_folder(&h->file->remote->client->cache);
    rfi_object_key(h->file->remote, r->key);
    r->run = (byte_range){0};
    r->fetched = 0;
    r->misses = 0;
    r->held = (byte_range){0};
    h->remote = r;
    return RF_OK;
}

rf_status rfi_remote_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    RETURN_ON_ERROR(ensure_reader(h, offset, error));
    if (offset > h->file->size || size > h->file->size - offset)
        return rf_error_set(error, RF_ERR_FILE, "%s: the object ends at byte %" PRIu64 ", before what is wanted of it",
                            h->file->name, h->file->size);
    if (size == 0)
        return RF_OK;

    byte_range rest = {offset, offset + size};
    follow_run(h, rest);
    if (is_stream(h))
        read_ahead(h, rest);
    while (rest.begin < rest.end)
        RETURN_ON_ERROR(read_some(h, &rest, (unsigned char *)data + (rest.begin - offset), error));
    return RF_OK;
}

void rfi_remote_close(handle *h)
{
    free(h->remote);
    h->remote = NULL;
}

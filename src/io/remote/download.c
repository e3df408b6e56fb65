/* One request for a run of pages, which brings them into the cache once for all the processes of a machine. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/remote/object.h"

#define MOST_STAGED (128 * KIB)

typedef struct {
    fetch fetch;
    remote_object *object;
    page_run wanted;
    page_run claimed; /* what is asked for, or for an unranged object a page that stands for all */
    bool unranged;
    uint64_t position; /* in the object, of the answer's next byte */

    /* What has come and is not yet written, from `flushed` to `fetch.from`. A download has it while it has a claim. */
    unsigned char *stage;
    uint64_t flushed;
} download;

static const cache *cache_of(const download *d)
{
    return &d->fetch.client->cache;
}

static page_run unwritten_claim(const download *d)
{
    page_run run = d->claimed;

    if (!d->unranged)
        run.begin = max_u64(run.begin, divide_up(d->flushed, PAGE_BYTES));
    return run;
}

static void let_go(download *d)
{
    rfi_cache_unclaim(cache_of(d), unwritten_claim(d));
    d->claimed.end = d->claimed.begin;
    free(d->stage);
    d->stage = NULL;
}

/* What others have taken from the middle of the run divides it, and the rest becomes a request of its own. */
static rf_status claim_pages(download *d)
{
    fetch *f = &d->fetch;
    page_run rest = d->wanted;

    d->claimed = d->wanted;
    RETURN_ON_ERROR(rfi_cache_claim(cache_of(d), &d->claimed, &f->error));
    d->wanted = d->claimed;
    if (run_is_empty(d->claimed))
        return RF_END;
    rest.begin = d->claimed.end;
    if (rfi_cache_presence(cache_of(d), rest) != PAGES_STORED)
        rfi_download_post(d->object, rest, f->due);
    f->from = d->claimed.begin * PAGE_BYTES;
    f->to = min_u64(d->claimed.end * PAGE_BYTES, d->object->size);
    return RF_OK;
}

/* Since it all comes anyway, as much of it is kept as the cache can spare. */
static rf_status claim_object(download *d)
{
    fetch *f = &d->fetch;
    const uint64_t length = align_up(rfi_cache_capacity(cache_of(d)) / 4, PAGE_BYTES);

    if (f->detached || rfi_cache_presence(cache_of(d), first_page_of(d->wanted)) == PAGES_STORED)
        return RF_END;
    d->claimed = whole_object_claim(d->wanted);
    RETURN_ON_ERROR(rfi_cache_claim(cache_of(d), &d->claimed, &f->error));
    if (run_is_empty(d->claimed))
        return RF_END;
    f->from = d->wanted.begin * PAGE_BYTES / length * length;
    f->to = min_u64(f->from + length, d->object->size);
    return RF_OK;
}

static rf_status begin_download(fetch *f)
{
    download *d = (download *)f;

    if (d->stage)
        return RF_OK;
    d->flushed = 0;
    d->unranged = d->object->unranged;
    RETURN_ON_ERROR(d->unranged ? claim_object(d) : claim_pages(d));
    d->flushed = f->from;
    d->stage = malloc(min_u64(align_up(f->to - f->from, PAGE_BYTES), MOST_STAGED));
    return d->stage ? RF_OK : rfi_error_no_memory(&f->error);
}

/* One that has begun with a guess at the tag may not be. */
static bool is_for_known_version(const download *d)
{
    uint64_t key[2];

    if (!d->object->expected)
        return true;
    rfi_object_key(d->object, key);
    return d->object->known && key[0] == d->wanted.key[0];
}

static rf_status on_download_head(fetch *f, const answer *a)
{
    download *d = (download *)f;
    remote_object *o = d->object;
    const char *const advice =
        o->expected ? "restore it, or take a new snapshot" : "open it again once nothing writes to it";

    if (!rfi_object_is_known(o) && a->size == o->size && !a->out_of_range)
        rfi_object_learn(o, a);
    if (f->detached && !is_for_known_version(d))
        return RF_END;
    if (a->size != RF_UNKNOWN && a->size != o->size)
        return rf_error_set(&f->error, RF_ERR_FILE,
                            "the object has changed since it was opened, from %" PRIu64 " bytes to %" PRIu64 "; %s",
                            o->size, a->size, advice);
    if (a->out_of_range || (o->tag && a->tag != o->tag && o->service->scheme != SCHEME_HUB))
        return rf_error_set(&f->error, RF_ERR_FILE, "the object has changed since it was opened; %s", advice);
    if (a->first > f->from)
        return rf_error_set(&f->error, RF_ERR_FILE, "the server was asked for byte %" PRIu64 " and sends another part",
                            f->from);
    if (!a->partial && !d->unranged && (d->claimed.begin > 0 || f->to < o->size)) {
        o->unranged = true;
        let_go(d);
        return RF_AGAIN;
    }
    d->position = a->first;
    return RF_OK;
}

/* An object's last page is filled up with zeros. */
static rf_status flush(download *d)
{
    fetch *f = &d->fetch;
    const uint64_t staged = f->from - d->flushed;
    page_run run = d->wanted;

    memset(d->stage + staged, 0, align_up(staged, PAGE_BYTES) - staged);
    run.begin = d->flushed / PAGE_BYTES;
    run.end = divide_up(f->from, PAGE_BYTES);
    RETURN_ON_ERROR(rfi_cache_write(cache_of(d), run, d->stage, &f->error));
    d->flushed = f->from;
    return RF_OK;
}

/* Takes as much as there is room for. */
static rf_status stage_some(download *d, const unsigned char *data, size_t *size)
{
    fetch *f = &d->fetch;
    const uint64_t end = min_u64(d->flushed + MOST_STAGED, f->to);

    *size = min_u64(*size, end - f->from);
    memcpy(d->stage + (f->from - d->flushed), data, *size);
    f->from += *size;
    return f->from == end ? flush(d) : RF_OK;
}

static rf_status on_download_body(fetch *f, const unsigned char *data, size_t size)
{
    download *d = (download *)f;

    for (size_t taken; size > 0; data += taken, size -= taken, d->position += taken) {
        taken = size;
        if (d->position == d->object->size)
            return rf_error_set(&f->error, RF_ERR_FILE,
                                "the object is longer than the %" PRIu64
                                " bytes that the server sent when it was opened; open it again",
                                d->object->size);
        if (f->from == f->to)
            return RF_END;
        if (d->position < f->from)
            taken = min_u64(size, f->from - d->position);
        else
            RETURN_ON_ERROR(stage_some(d, data, &taken));
    }
    return RF_OK;
}

static void keep_claim(fetch *f)
{
    const download *d = (download *)f;

    rfi_cache_renew(cache_of(d), unwritten_claim(d));
}

static void end_download(fetch *f)
{
    download *d = (download *)f;

    if (f->detached && (!d->stage || d->unranged))
        rfi_cache_unqueue(cache_of(d), d->wanted);
    let_go(d);
}

static download download_of(remote_object *o, page_run run)
{
    static const fetch_kind kind = {.begin = begin_download,
                                    .head = on_download_head,
                                    .body = on_download_body,
                                    .tick = keep_claim,
                                    .end = end_download};

    return (download){.fetch = fetch_of(o, &kind), .object = o, .wanted = run};
}

rf_status rfi_download(remote_object *o, page_run run, rf_error *error)
{
    download d = download_of(o, run);

    return engine_run(&d.fetch, error);
}

void rfi_download_post(remote_object *o, page_run run, uint64_t due)
{
    download *d = malloc(sizeof *d);

    if (!d)
        return;
    *d = download_of(o, run);
    d->fetch.detached = true;
    d->fetch.due = due;
    rfi_engine_post(&d->fetch);
}

/* Bringing blocks into the cache, once for all the processes of a machine. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "io/remote/object.h"

/* A process that has claimed a block and shows no life for this long has been stopped. */
#define PATIENCE (5 * SECOND)

enum { STAGED_PAGES = 8 };

typedef struct {
    fetch fetch;
    remote_object *object;
    uint64_t key[2];
    byte_range wanted;
    int result; /* the wanted block's file, once it is complete */
    int claim;  /* that file, or for an unranged object one that stands for all its blocks */
    bool unranged;
    uint64_t position; /* in the object, of the answer's next byte */

    /* The block that is being written. `stage` has the pages from `flushed` to `fetch.from`, as they are stored. */
    byte_range block;
    int fd;
    uint64_t flushed;
    unsigned char *stage;
} download;

static uint64_t file_size_of(byte_range block)
{
    return stored_size(block.end - block.begin);
}

static rf_status open_block(const download *d, byte_range block, int *fd, rf_error *error)
{
    const entry_name name = block_name(d->key, block);

    return rfi_cache_put(&d->fetch.client->cache, &name, file_size_of(block), false, fd, error);
}

static void let_go(download *d)
{
    if (d->claim >= 0)
        rfi_cache_unclaim(d->claim);
    descriptor_close(&d->claim);
    descriptor_close(&d->fd);
}

static bool is_there(download *d)
{
    const entry_name name = block_name(d->key, d->wanted);

    d->result = rfi_cache_get(&d->fetch.client->cache, &name, file_size_of(d->wanted));
    return d->result >= 0;
}

/* Goes on from the pages that an earlier writer has left. */
static void aim_at_block(download *d)
{
    struct stat status;
    const uint64_t stored = fstat(d->claim, &status) == 0 ? (uint64_t)status.st_size : 0;

    if (stored > file_size_of(d->wanted) && ftruncate(d->claim, 0) != 0)
        return;
    if (stored < file_size_of(d->wanted))
        d->fetch.from += stored / STORED_PAGE * PAGE_BYTES;
}

/* Since it all comes anyway, as much of it is kept as the cache can spare. */
static void aim_at_range(download *d)
{
    const uint64_t length = max_u64(d->fetch.client->cache.capacity / 4 / BLOCK_SIZE, 1) * BLOCK_SIZE;
    const uint64_t begin = d->wanted.begin / length * length, size = d->object->size;

    d->fetch.from = block_at(size, begin).begin;
    d->fetch.to = block_at(size, min_u64(begin + length, size) - 1).end;
}

static rf_status begin_download(fetch *f)
{
    download *d = (download *)f;
    const entry_name all = rfi_cache_name(d->key, "claim", 0);

    if (d->claim >= 0)
        return RF_OK;
    if (is_there(d))
        return RF_END;
    d->unranged = d->object->unranged;

    const rf_status status = d->unranged ? rfi_cache_put(&f->client->cache, &all, 0, false, &d->claim, &f->error)
                                         : open_block(d, d->wanted, &d->claim, &f->error);
    if (status != RF_OK)
        return status;
    if (!rfi_cache_claim(d->claim, PATIENCE)) {
        descriptor_close(&d->claim);
        return f->detached ? RF_END : RF_AGAIN;
    }
    if (is_there(d)) /* its writer finished just now */
        return RF_END;
    f->from = d->wanted.begin;
    f->to = d->wanted.end;
    (d->unranged ? aim_at_range : aim_at_block)(d);
    d->flushed = f->from;
    return d->stage || (d->stage = malloc(STAGED_PAGES * STORED_PAGE)) ? RF_OK : rfi_error_no_memory(&f->error);
}

static rf_status on_download_head(fetch *f, const answer *a)
{
    download *d = (download *)f;
    remote_object *o = d->object;
    const char *const advice =
        o->expected ? "restore it, or take a new snapshot" : "open it again once nothing writes to it";

    if (a->size != RF_UNKNOWN && a->size != o->size)
        return rf_error_set(&f->error, RF_ERR_FILE,
                            "the object has changed since it was opened, from %" PRIu64 " bytes to %" PRIu64 "; %s",
                            o->size, a->size, advice);
    if (a->out_of_range || (o->tag && a->tag != o->tag))
        return rf_error_set(&f->error, RF_ERR_FILE, "the object has changed since it was opened; %s", advice);
    if (a->first > f->from)
        return rf_error_set(&f->error, RF_ERR_FILE, "the server was asked for byte %" PRIu64 " and sends another part",
                            f->from);
    if (!a->partial && !d->unranged && d->wanted.end - d->wanted.begin < o->size) {
        o->unranged = true;
        let_go(d);
        return RF_AGAIN;
    }
    d->position = a->first;
    return RF_OK;
}

static rf_status enter_block(download *d)
{
    d->block = block_at(d->object->size, d->fetch.from);
    if (d->unranged)
        return open_block(d, d->block, &d->fd, &d->fetch.error);
    d->fd = fcntl(d->claim, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return d->fd >= 0 ? RF_OK : rfi_error_errno(&d->fetch.error, RF_ERR_RESOURCE, "cannot write to the cache");
}

static rf_status flush(download *d)
{
    fetch *f = &d->fetch;
    const rf_status status = rfi_cache_write(&f->client->cache, d->fd, stored_size(d->flushed - d->block.begin),
                                             d->stage, stored_size(f->from - d->flushed), &f->error);

    d->flushed = f->from;
    if (status != RF_OK || f->from < d->block.end)
        return status;
    if (d->block.begin == d->wanted.begin) {
        d->result = d->fd;
        d->fd = -1;
    }
    descriptor_close(&d->fd);
    return RF_OK;
}

/* Takes as much as the current page has room for. */
static rf_status stage_some(download *d, const unsigned char *data, size_t *size)
{
    fetch *f = &d->fetch;
    const uint64_t staged = f->from - d->flushed, filled = staged % PAGE_BYTES;
    const uint64_t offset = f->from - filled, length = min_u64(PAGE_BYTES, d->block.end - offset);
    unsigned char *page = d->stage + staged / PAGE_BYTES * STORED_PAGE;

    *size = min_u64(*size, length - filled);
    memcpy(page + filled, data, *size);
    f->from += *size;
    if (filled + *size < length)
        return RF_OK;

    const uint64_t checksum = page_checksum(d->key, offset, page, length);
    memcpy(page + length, &checksum, sizeof checksum);
    return f->from == d->block.end || f->from - d->flushed == STAGED_PAGES * PAGE_BYTES ? flush(d) : RF_OK;
}

static rf_status on_download_body(fetch *f, const unsigned char *data, size_t size)
{
    download *d = (download *)f;
    rf_status status = RF_OK;

    for (size_t taken; status == RF_OK && size > 0; data += taken, size -= taken, d->position += taken) {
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
        else if (d->fd >= 0 || (status = enter_block(d)) == RF_OK)
            status = stage_some(d, data, &taken);
    }
    return status;
}

static void keep_claim(fetch *f)
{
    const download *d = (download *)f;

    if (d->claim >= 0)
        rfi_cache_touch(d->claim);
}

static void end_download(fetch *f)
{
    download *d = (download *)f;

    let_go(d);
    free(d->stage);
    if (f->detached || f->status != RF_OK)
        descriptor_close(&d->result);
}

static download download_of(remote_object *o, byte_range block)
{
    static const fetch_kind kind = {.begin = begin_download,
                                    .head = on_download_head,
                                    .body = on_download_body,
                                    .tick = keep_claim,
                                    .end = end_download};
    download d = {.fetch = fetch_of(o, &kind), .object = o, .wanted = block, .result = -1, .claim = -1, .fd = -1};

    rfi_object_key(o, d.key);
    return d;
}

rf_status rfi_object_download(remote_object *o, byte_range block, int *fd, rf_error *error)
{
    download d = download_of(o, block);

    const rf_status status = engine_run(&d.fetch, error);

    *fd = d.result;
    return status;
}

/* `whole` begins with its fetch. */
static void post_copy(const void *whole, size_t size, uint64_t due)
{
    fetch *f = malloc(size);

    if (!f)
        return;
    memcpy(f, whole, size);
    f->detached = true;
    f->due = due;
    rfi_engine_post(f);
}

void rfi_object_prefetch(remote_object *o, byte_range range, uint64_t due)
{
    const cache *c = &o->client->cache;

    range.end = min_u64(range.end, o->size);
    if (range.begin >= range.end)
        return;
    if (!rfi_object_is_known(o)) {
        probe p = rfi_probe_of(o);

        p.then = range;
        post_copy(&p, sizeof p, due);
        return;
    }

    download d = download_of(o, range);
    const entry_name whole = whole_name(d.key), part = part_name(d.key);
    const uint64_t assembled = rfi_cache_length(c, &part);
    if (o->unranged || cache_has(c, &whole, o->size))
        return;
    if (assembled != RF_UNKNOWN) /* those blocks have been here, and are removed as they are copied */
        range.begin = max_u64(range.begin, assembled);
    for (uint64_t at = range.begin; at < range.end; at = d.wanted.end, due += BLOCK_TIME) {
        d.wanted = block_at(o->size, at);

        const entry_name name = block_name(d.key, d.wanted);
        if (!cache_has(c, &name, file_size_of(d.wanted)))
            post_copy(&d, sizeof d, due);
    }
}

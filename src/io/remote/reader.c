/* Reading an object out of the cache, and keeping the blocks that come next on their way. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

#define MOST_HINTED (32 * MIB) /* of a part: enough to last a quick reader for a round trip */
#define PART_TIME (MOST_HINTED / BLOCK_SIZE * BLOCK_TIME)

enum { HELD_PAGES = 7, MOST_REFETCHES = 2, MOST_PASSED_OVER = 3 };

typedef struct remote_reader {
    int fd;        /* of the block's file, during a read */
    bool reopened; /* it is not the one that the read began with */
    uint64_t key[2];
    byte_range block; /* whose file the handle has open, unless that is the `whole` object */
    bool whole;
    byte_range run;   /* the blocks that have been entered one after another */
    uint64_t fetched; /* how far beyond them has been asked for */
    bool to_end;
    byte_range held; /* what `pages` has, checked */
    unsigned char pages[];
} remote_reader;

/* Otherwise its blocks would be met again after the object has been put right, if its tag does not tell. */
static void forget_blocks(const remote_object *o)
{
    uint64_t key[2];

    rfi_object_key(o, key);
    for (uint64_t at = 0; at < o->size; at = block_at(o->size, at).end) {
        const entry_name name = block_name(key, block_at(o->size, at));

        rfi_cache_remove(&o->client->cache, &name);
    }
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
        forget_blocks(o);
    return status;
}

/* A small cache must not lose what was fetched ahead before it is read, with many shards open. */
static uint64_t most_hinted(const store_client *c)
{
    return min_u64(MOST_HINTED, c->cache.capacity / 128);
}

void rfi_remote_prefetch_hint(const file *f, uint64_t begin, uint64_t end, uint64_t ahead)
{
    const uint64_t due = clock_now() + ahead * PART_TIME, most = most_hinted(f->remote->client) / max_u64(ahead, 1);

    rfi_object_prefetch(f->remote, (byte_range){begin, min_u64(end, begin + most)}, due);

    /* The check of an expected digest reads both ends. */
    if (f->expected && !f->expected->kept && f->size) {
        const bool stamped = rfi_object_is_known(f->remote) && f->remote->tag == f->expected->digest.stamp;
        if (stamped)
            return;
        rfi_object_prefetch(f->remote, (byte_range){0, 1}, due);
        rfi_object_prefetch(f->remote, (byte_range){f->size - 1, f->size}, due);
    }
}

uint64_t rfi_remote_prefetch(const file_range *ranges, size_t count)
{
    uint64_t total = 0;

    for (const file_range *r = ranges; r < ranges + count; r++) {
        rfi_object_prefetch(r->file->remote, (byte_range){r->begin, r->end}, clock_now());
        total += r->end - r->begin;
    }
    return total;
}

uint64_t rfi_remote_most_ahead(const store_client *c)
{
    return c->cache.capacity / 16;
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
        return o->longest_part > most_hinted(c) ? o->longest_part - length : 0;
    return c->opening ? length : 4 * length;
}

static void read_ahead(remote_reader *r, remote_object *o)
{
    const store_client *c = o->client;

    if (r->run.end > r->run.begin && r->block.begin == r->run.end) {
        r->run.end = r->block.end;
    } else if (r->block.end != r->run.end) {
        r->run = r->block;
        r->fetched = 0;
    }

    const uint64_t length = r->block.begin - r->run.begin;
    const uint64_t most = min_u64(c->connections * BLOCK_SIZE, c->cache.capacity / (r->to_end ? 16 : 64));
    const uint64_t reach = r->to_end ? most : length ? min_u64(reach_of(o, length), most) : 0;
    const uint64_t begin = max_u64(r->fetched, r->block.end), end = min_u64(r->block.end + reach, o->size);
    if (begin < end) {
        rfi_object_prefetch(o, (byte_range){begin, end},
                            clock_now() + (begin - r->block.end) / BLOCK_SIZE * BLOCK_TIME);
        r->fetched = block_at(o->size, end - 1).end;
    }
}

/* A format that looks at the same end of two objects in a row, as it opens, is going to look at all. */
static void scan_ahead(const remote_object *o, bool head)
{
    store_client *c = o->client;
    object_scan *scan = head ? &c->heads : &c->tails;
    const bool goes_on = scan->read > 0 && o->number >= scan->read && o->number - scan->read <= MOST_PASSED_OVER;
    const uint64_t reach = min_u64(2 * c->connections, c->cache.capacity / 4 / MOST_IN_ONE_BLOCK);

    scan->read = o->number + 1;
    if (!goes_on)
        return;
    if (scan->fetched < scan->read || scan->fetched > scan->read + reach)
        scan->fetched = scan->read;
    for (; scan->fetched < min_u64(scan->read + reach, object_count(c)); scan->fetched++) {
        remote_object *next = object_at(c, scan->fetched);

        rfi_object_prefetch(next, head ? (byte_range){0, 1} : (byte_range){next->size - 1, next->size}, clock_now());
    }
}

static rf_status enter_block(handle *h, uint64_t offset, rf_error *error)
{
    remote_reader *r = h->remote;
    remote_object *o = h->file->remote;
    const cache *c = &o->client->cache;

    descriptor_close(&r->fd);
    r->reopened = true;
    r->block = block_at(o->size, offset);

    const entry_name name = block_name(r->key, r->block), whole = whole_name(r->key);
    r->fd = rfi_cache_get(c, &name, stored_size(r->block.end - r->block.begin));
    r->whole = r->fd < 0 && (r->fd = rfi_cache_get(c, &whole, o->size)) >= 0;
    if (r->whole)
        return RF_OK;
    read_ahead(r, o);
    if (o->client->opening && (r->block.begin == 0 || r->block.end == o->size))
        scan_ahead(o, r->block.begin == 0);
    return r->fd >= 0 ? RF_OK : rfi_object_download(o, r->block, &r->fd, error);
}

static bool read_exactly(int fd, uint64_t offset, void *data, size_t size)
{
    return TEMP_FAILURE_RETRY(pread(fd, data, size, (off_t)offset)) == (ssize_t)size;
}

/* Loads the pages of the open block that hold the start of the range. False if they are not sound. */
static bool load_pages(const handle *h, uint64_t offset, size_t size)
{
    remote_reader *r = h->remote;
    const uint64_t begin = offset / PAGE_BYTES * PAGE_BYTES;
    const uint64_t end =
        min_u64(min_u64(align_up(offset + size, PAGE_BYTES), begin + HELD_PAGES * PAGE_BYTES), r->block.end);
    const unsigned char *page = r->pages;

    r->held = (byte_range){0};
    if (!read_exactly(r->fd, stored_size(begin - r->block.begin), r->pages, stored_size(end - begin)))
        return false;
    for (uint64_t at = begin; at < end; at += PAGE_BYTES, page += STORED_PAGE) {
        const size_t length = min_u64(PAGE_BYTES, end - at);
        const uint64_t checksum = page_checksum(r->key, at, page, length);

        if (memcmp(page + length, &checksum, sizeof checksum) != 0)
            return false;
    }
    r->held = (byte_range){begin, end};
    return true;
}

static bool holds(byte_range e, uint64_t offset)
{
    return offset >= e.begin && offset < e.end;
}

/* Reads some of the range, and sets `*size` to how much. What is damaged in the cache is fetched again. */
static rf_status read_some(handle *h, uint64_t offset, unsigned char *data, size_t *size, rf_error *error)
{
    remote_reader *r = h->remote;
    const cache *c = &h->file->remote->client->cache;

    for (int refetches = 0; !holds(r->held, offset); refetches++) {
        const rf_status status =
            r->fd >= 0 && (r->whole || holds(r->block, offset)) ? RF_OK : enter_block(h, offset, error);

        if (status != RF_OK)
            return status;
        *size = min_u64(*size, KIB * MIB);
        if (r->whole && read_exactly(r->fd, offset, data, *size))
            return RF_OK;
        if (!r->whole && load_pages(h, offset, *size))
            break;

        const entry_name name = r->whole ? whole_name(r->key) : block_name(r->key, r->block);
        descriptor_close(&r->fd);
        rfi_cache_remove(c, &name);
        if (refetches == MOST_REFETCHES)
            return rf_error_set(error, RF_ERR_FILE,
                                "%s: byte %" PRIu64 " is damaged each time that it is cached in %s; is that disk "
                                "failing? The option `cache_dir` moves the cache",
                                h->file->name, offset, c->folder);
    }

    const uint64_t within = offset - r->held.begin;
    *size = min_u64(min_u64(*size, PAGE_BYTES - within % PAGE_BYTES), r->held.end - offset);
    memcpy(data, r->pages + within / PAGE_BYTES * STORED_PAGE + within % PAGE_BYTES, *size);
    return RF_OK;
}

static rf_status ensure_reader(handle *h, rf_error *error)
{
    if (h->remote)
        return RF_OK;

    const rf_status status = rfi_remote_check(h->file, error);
    if (status != RF_OK)
        return status;
    if (!(h->remote = malloc(sizeof *h->remote + HELD_PAGES * STORED_PAGE)))
        return rfi_error_no_memory(error);
    *h->remote = (remote_reader){.fd = -1};
    rfi_object_key(h->file->remote, h->remote->key);
    return RF_OK;
}

rf_status rfi_remote_read_to_end(handle *h, rf_error *error)
{
    const rf_status status = ensure_reader(h, error);

    if (h->remote)
        h->remote->to_end = true;
    return status;
}

static rf_status read_all(handle *h, uint64_t offset, unsigned char *data, size_t size, rf_error *error)
{
    for (size_t done = 0, some; done < size; done += some) {
        some = size - done;
        RETURN_ON_ERROR(read_some(h, offset + done, data + done, &some, error));
    }
    return RF_OK;
}

rf_status rfi_remote_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error)
{
    RETURN_ON_ERROR(ensure_reader(h, error));
    if (offset > h->file->size || size > h->file->size - offset)
        return rf_error_set(error, RF_ERR_FILE, "%s: the object ends at byte %" PRIu64 ", before what is wanted of it",
                            h->file->name, h->file->size);

    /* The pages in memory need no descriptor. */
    remote_reader *r = h->remote;
    if (offset >= r->held.begin && offset + size <= r->held.end)
        return read_all(h, offset, data, size, error);

    r->fd = rfi_descriptor_cache_take(&h->descriptor);
    r->reopened = false;

    const rf_status status = read_all(h, offset, data, size, error);
    if (r->fd >= 0 && r->reopened)
        rfi_descriptor_cache_add(&h->descriptor, r->fd);
    else if (r->fd >= 0)
        rfi_descriptor_cache_put_back(&h->descriptor);
    r->fd = -1;
    return status;
}

void rfi_remote_close(handle *h)
{
    free(h->remote);
    h->remote = NULL;
}

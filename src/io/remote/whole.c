/* An object as one plain file in the cache, to be mapped or opened by its path. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "io/remote/object.h"
#include "io/remote/remote.h"

/* Its writer touches it only between blocks, and one block may take all its tries. */
#define PATIENCE (60 * SECOND)
#define LOOK_AGAIN (5 * MILLISECOND)
#define CHUNK (256 * KIB)

enum { MOST_ATTEMPTS = 5 };

static rf_status copy_block(handle *h, byte_range block, unsigned char *chunk, int fd, rf_error *error)
{
    const cache *c = &h->file->remote->client->cache;
    rf_status status = RF_OK;

    for (uint64_t at = block.begin; status == RF_OK && at < block.end; at += CHUNK) {
        const size_t size = min_u64(CHUNK, block.end - at);

        if ((status = rfi_handle_read(h, at, chunk, size, error)) == RF_OK)
            status = rfi_cache_write(c, fd, at, chunk, size, error);
    }
    sync_file_range(fd, (off_t)block.begin, (off_t)(block.end - block.begin), SYNC_FILE_RANGE_WRITE);
    return status;
}

/*
 * Blocks go as they are copied, so that the object never needs twice its room. Those at its ends stay, since other
 * processes may be looking at them just now.
 */
static rf_status assemble(const file *f, const uint64_t key[2], int fd, rf_error *error)
{
    const cache *c = &f->remote->client->cache;
    unsigned char *chunk = malloc(CHUNK);
    handle h = handle_of(f);
    rf_status status = chunk ? rfi_remote_read_to_end(&h, error) : rfi_error_no_memory(error);

    for (byte_range block = {0}; status == RF_OK && block.end < f->size;) {
        block = block_at(f->size, block.end);
        status = copy_block(&h, block, chunk, fd, error);

        const entry_name name = block_name(key, block);
        if (status == RF_OK && block.begin > 0 && block.end < f->size)
            rfi_cache_remove(c, &name);
    }
    rfi_handle_close(&h);
    free(chunk);

    /* It has no checksums, so it must be on the disk before it has its name. */
    if (status == RF_OK && fdatasync(fd) != 0)
        return rfi_error_errno(error, RF_ERR_FILE, "%s: cannot write it to the cache in %s", f->name, c->folder);
    return status;
}

/* Returns RF_AGAIN if another process is at it. */
static rf_status make_whole(const file *f, const uint64_t key[2], rf_error *error)
{
    const cache *c = &f->remote->client->cache;
    const entry_name part = part_name(key), whole = whole_name(key);
    int fd;
    rf_status status = rfi_cache_put(c, &part, f->size, true, &fd, error);

    if (status == RF_END && !cache_has(c, &whole, f->size))
        return rf_error_set(
            error, RF_ERR_FILE,
            "%s: this format needs all %" PRIu64 " bytes of the object in the cache, which holds %" PRIu64
            "%s; raise the option `cache_bytes`, or copy the file to a disk",
            f->name, f->size, c->capacity,
            f->size > c->capacity / 8 * 7 ? ", and keeps an eighth free" : " and is taken up by others in use");
    if (status != RF_OK)
        return status == RF_END ? RF_OK : status;
    if (!rfi_cache_claim(fd, PATIENCE)) {
        descriptor_close(&fd);
        return RF_AGAIN;
    }

    /* What an earlier writer has left may not have reached the disk, so the next attempt starts a new file. */
    const bool fresh = lseek(fd, 0, SEEK_END) == 0 && !cache_has(c, &whole, f->size);
    if (fresh)
        status = assemble(f, key, fd, error);
    rfi_cache_settle(c, fd, &part, fresh && status == RF_OK ? &whole : NULL);
    rfi_cache_unclaim(fd);
    descriptor_close(&fd);
    return status;
}

rf_status rfi_remote_hold(const file *f, held_file *held, rf_error *error)
{
    const cache *c = &f->remote->client->cache;
    const struct timespec pause = clock_timespec(LOOK_AGAIN);
    rf_status status = rfi_remote_check(f, error);
    uint64_t key[2];

    rfi_object_key(f->remote, key);

    const entry_name whole = whole_name(key);
    for (int attempts = 0; status >= RF_OK && attempts < MOST_ATTEMPTS; attempts += status == RF_OK) {
        int fd = rfi_cache_get(c, &whole, f->size);

        if (fd >= 0 && rfi_cache_pin(fd) && (held->path = rfi_cache_path(c, &whole))) {
            held->fd = fd;
            return RF_OK;
        }
        descriptor_close(&fd);
        if ((status = make_whole(f, key, error)) == RF_AGAIN)
            nanosleep(&pause, NULL);
    }
    if (status < RF_OK)
        return status;
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: it is removed from the cache as soon as it is there; raise the option `cache_bytes`",
                        f->name);
}

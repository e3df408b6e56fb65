#include "io/expected_digest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/number.h"
#include "io/identity.h"

#define PROBED (64 * KIB)
#define CHUNK (256 * KIB)

/* Every rank that reads any part of a file checks it, so hashing it all must take well under a second. */
#define MOST_HASHED_ON_DISK (1024 * MIB)
#define MOST_HASHED_REMOTELY (8 * MIB)

#define ADVICE "; restore it, or take a new snapshot"

struct digest_block {
    struct digest_block *older;
    size_t count;
    expected_digest digests[4096];
};

expected_digest *rfi_expected_make(expected_digests *pool, const file_digest *digest)
{
    if (!*pool || (*pool)->count == COUNT_OF((*pool)->digests)) {
        expected_digests block = mmap(NULL, sizeof *block, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
        block->older = *pool;
        *pool = block;
    }

    expected_digest *p = &(*pool)->digests[(*pool)->count++];
    p->digest = *digest;
    return p;
}

void rfi_expected_digests_free(expected_digests *pool)
{
    while (*pool) {
        expected_digests block = *pool;

        *pool = block->older;
        munmap(block, sizeof *block);
    }
}

static rf_status hash_whole(handle *h, unsigned char *chunk, uint64_t hash[2], rf_error *error)
{
    XXH3_state_t *state = XXH3_createState();
    rf_status status = RF_OK;

    if (!state)
        return rfi_error_no_memory(error);
    XXH3_128bits_reset(state);
    for (uint64_t at = 0; status == RF_OK && at < h->file->size; at += CHUNK) {
        const size_t size = min_u64(CHUNK, h->file->size - at);

        if ((status = rfi_handle_read(h, at, chunk, size, error)) == RF_OK)
            XXH3_128bits_update(state, chunk, size);
    }

    const XXH128_hash_t result = XXH3_128bits_digest(state);
    hash[0] = result.high64;
    hash[1] = result.low64;
    XXH3_freeState(state);
    return status;
}

static rf_status hash_ends(handle *h, unsigned char *chunk, uint64_t *probe, rf_error *error)
{
    const size_t size = min_u64(PROBED, h->file->size);
    rf_status status = rfi_handle_read(h, 0, chunk, size, error);

    if (status == RF_OK)
        status = rfi_handle_read(h, h->file->size - size, chunk + size, size, error);
    if (status == RF_OK)
        *probe = XXH3_64bits_withSeed(chunk + size, size, XXH3_64bits(chunk, size));
    return status;
}

/* Fills the probe, and the hash if `whole`. */
static rf_status measure(const file *f, bool whole, file_digest *digest, rf_error *error)
{
    unsigned char *chunk = malloc(CHUNK);
    handle h = handle_of(f);

    if (!chunk)
        return rfi_error_no_memory(error);

    rf_status status = whole ? hash_whole(&h, chunk, digest->hash, error) : RF_OK;
    if (status == RF_OK)
        status = hash_ends(&h, chunk, &digest->probe, error);
    rfi_handle_close(&h);
    free(chunk);
    return status;
}

rf_status rfi_file_digest(const file *f, file_digest *digest, rf_error *error)
{
    if (f->pipe)
        return rf_error_set(error, RF_ERR_UNSUPPORTED,
                            "%s: a pipe can be read only once; save the data to a file first", f->name);
    *digest = (file_digest){.size = f->size};

    const rf_status status = measure(f, true, digest, error);
    digest->stamp = f->expected ? f->expected->modified : f->modified;
    return status;
}

rf_status rfi_expected_refuse_gone(const char *name, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: the file has gone since the snapshot" ADVICE
                        ". If the files are elsewhere, give their folder or URL as the option `base`",
                        name);
}

rf_status rfi_expected_refuse_size(const char *name, uint64_t listed, uint64_t found, rf_error *error)
{
    return rf_error_set(error, RF_ERR_FILE,
                        "%s: the file has changed since the snapshot, from %" PRIu64 " bytes to %" PRIu64 ADVICE, name,
                        listed, found);
}

rf_status rfi_expected_refuse_change(const char *name, uint64_t listed, uint64_t found, rf_error *error)
{
    if (found != listed)
        return rfi_expected_refuse_size(name, listed, found, error);
    return rf_error_set(error, RF_ERR_FILE, "%s: the file has changed since the snapshot" ADVICE, name);
}

static rf_status check_content(const file_digest *listed, const file *found, rf_error *error)
{
    const bool whole = found->size <= (found->remote ? MOST_HASHED_REMOTELY : MOST_HASHED_ON_DISK);
    file_digest now = *listed;
    const rf_status status = measure(found, whole, &now, error);

    if (status != RF_OK ||
        (now.probe == listed->probe && now.hash[0] == listed->hash[0] && now.hash[1] == listed->hash[1]))
        return status;
    return rfi_expected_refuse_change(found->name, listed->size, found->size, error);
}

rf_status rfi_expected_check(expected_digest *p, const file *found, rf_error *error)
{
    if (found->size != p->digest.size)
        return rfi_expected_refuse_size(found->name, p->digest.size, found->size, error);
    if (p->kept) {
        const file then = rfi_expected_as_found(p);

        if (rfi_identity_is_same(&then, found))
            return RF_OK;
        return rfi_expected_refuse_change(found->name, then.size, found->size, error);
    }

    const bool same_stamp = p->digest.stamp && p->digest.stamp == found->modified;
    const rf_status status = same_stamp ? RF_OK : check_content(&p->digest, found, error);
    if (status == RF_OK) {
        p->inode = found->inode;
        p->modified = found->modified;
        p->changed = found->changed;
        p->kept = true;
    }
    return status;
}

file rfi_expected_as_found(const expected_digest *p)
{
    return (file){.size = p->digest.size, .inode = p->inode, .modified = p->modified, .changed = p->changed};
}

/*
 * An index is the entries, zeros up to a multiple of 8 bytes, the starts and a trailer. Its name says all that it was
 * made from, so a file is written once and never replaced: on NFS that would take it from those who have it mapped.
 */
#include "io/index.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/claim.h"
#include "io/look_ahead.h"

#define MAGIC UINT64_C(0x7865646E492D6672) /* "rf-Index" on a little-endian machine */
#define BLOCK (256 * KIB)
#define LEAST_CACHED_DATA MIB /* less is read in about a millisecond */
enum { LAYOUT_VERSION = 1 };

/* In the machine's byte order, which the magic number shows. */
typedef struct {
    uint64_t magic, layout_version;
    uint64_t stamp; /* of the recipe, and of the files as they were */
    uint64_t count;
    uint64_t checksum; /* of all before the trailer */
} trailer;

typedef struct {
    const content *contents;
    size_t count;
    const index_recipe *recipe;
    uint64_t stamp;
    index_cache cache;
    char path[PATH_MAX];
} job;

struct index_writer {
    size_t entry_size;
    uint64_t count;
    bytes pending; /* with no file, all of the index */
    atomic_file *file;
    uint64_t checksum;
    bool cannot_write;
};

static uint64_t hash_text(uint64_t key, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), key);
}

/* On disk the ctime stands for the inode number, which some mounts change and others use again. */
static uint64_t stamp_of(const job *j)
{
    const index_recipe *recipe = j->recipe;
    uint64_t hash = hash_text(recipe->options, recipe->kind);

    hash = hash_pair(hash_pair(hash, recipe->version), recipe->entry_size);
    for (size_t i = 0; i < j->count; i++) {
        const file *f = j->contents[i].file;
        const bool is_hashed = f->remote || f->expected;

        hash = hash_pair(hash_pair(hash_text(hash, f->path), f->size), f->modified);
        hash = hash_pair(hash, is_hashed ? f->inode : f->changed);
    }
    return hash_text(hash, recipe->fingerprint);
}

static uint64_t body_size(const job *j, uint64_t count)
{
    return align_up(count * j->recipe->entry_size, sizeof(uint64_t)) + (j->count + 1) * sizeof(uint64_t);
}

static void point_into(offset_index *index, const job *j, const unsigned char *data, uint64_t count)
{
    index->entries = data;
    index->count = count;
    index->starts = (const uint64_t *)(data + body_size(j, count)) - (j->count + 1);
    index->file_count = j->count;
    index->entry_size = j->recipe->entry_size;
}

static bool map(offset_index *index, const job *j, int fd, uint64_t count)
{
    const size_t size = body_size(j, count);
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

    if (data == MAP_FAILED)
        return false;
    index->mapped = (mapping){.data = data, .size = size};
    point_into(index, j, data, count);
    return true;
}

typedef enum { INDEX_SOUND, INDEX_DAMAGED, INDEX_UNAVAILABLE } verdict;

/* It reads rather than maps, so that a large index does not become the caller's resident memory. */
static verdict check_body(int fd, uint64_t size, uint64_t expected)
{
    unsigned char *block = malloc(BLOCK);
    uint64_t checksum = 0, done = 0;

    for (size_t part; block && done < size; done += part) {
        part = min_u64(BLOCK, size - done);
        if (TEMP_FAILURE_RETRY(pread(fd, block, part, (off_t)done)) != (ssize_t)part)
            break;
        checksum = XXH3_64bits_withSeed(block, part, checksum);
    }
    free(block);
    if (done < size)
        return INDEX_UNAVAILABLE;
    return checksum == expected ? INDEX_SOUND : INDEX_DAMAGED;
}

static verdict check_trailer(const job *j, int fd, trailer *t)
{
    const off_t size = lseek(fd, -(off_t)sizeof *t, SEEK_END);

    if (size < 0)
        return errno == EINVAL ? INDEX_DAMAGED : INDEX_UNAVAILABLE;
    if (TEMP_FAILURE_RETRY(pread(fd, t, sizeof *t, size)) != sizeof *t)
        return INDEX_UNAVAILABLE;
    if (t->magic != MAGIC || t->layout_version != LAYOUT_VERSION || t->stamp != j->stamp)
        return INDEX_DAMAGED;
    if (t->count > (uint64_t)size / j->recipe->entry_size || body_size(j, t->count) != (uint64_t)size)
        return INDEX_DAMAGED;
    return INDEX_SOUND;
}

/* `is_own`: this process has just written it. */
static bool load(offset_index *index, const job *j, bool is_own)
{
    int fd = rfi_index_cache_pin(j->path, &index->lease);
    trailer t;

    if (fd < 0)
        return false;

    verdict found = check_trailer(j, fd, &t);
    if (found == INDEX_SOUND && !is_own)
        found = check_body(fd, body_size(j, t.count), t.checksum);

    const bool loaded = found == INDEX_SOUND && map(index, j, fd, t.count);
    descriptor_close(&fd);
    if (!loaded)
        rfi_index_lease_end(&index->lease);
    if (found == INDEX_DAMAGED)
        rfi_index_cache_discard(&j->cache, j->path);
    return loaded;
}

static bool write_out(index_writer *w, const void *data, size_t size)
{
    w->cannot_write = w->cannot_write || rfi_atomic_file_write(w->file, data, size, NULL) != RF_OK;
    return !w->cannot_write;
}

/* Writes whole blocks, and at the end what is left. */
static bool flush(index_writer *w, bool all)
{
    bytes *b = &w->pending;
    size_t done = 0;

    for (size_t part; (part = min_u64(BLOCK, b->size - done)) >= (all ? 1 : BLOCK); done += part) {
        w->checksum = XXH3_64bits_withSeed(b->data + done, part, w->checksum);
        if (!write_out(w, b->data + done, part))
            return false;
    }
    b->size -= done;
    if (b->size)
        memmove(b->data, b->data + done, b->size);
    return true;
}

static rf_status put(index_writer *w, const void *data, size_t size, rf_error *error)
{
    if (!rfi_bytes_append(&w->pending, data, size))
        return rfi_error_no_memory(error);
    if (w->file && w->pending.size >= BLOCK && !flush(w, false))
        return rf_error_set(error, RF_ERR_FILE, "the index cannot be written to the cache folder");
    return RF_OK;
}

rf_status rfi_index_append(index_writer *w, const void *entry, rf_error *error)
{
    w->count++;
    return put(w, entry, w->entry_size, error);
}

static rf_status write_body(index_writer *w, const job *j, rf_error *error)
{
    static const unsigned char zeros[sizeof(uint64_t)];
    uint64_t *starts = calloc(j->count + 1, sizeof *starts);
    rf_status status = RF_OK;

    if (!starts)
        return rfi_error_no_memory(error);
    for (size_t i = 0; status == RF_OK && i < j->count; i++) {
        rfi_look_ahead(j->contents->file, j->count, i, j->recipe->head_bytes, 0);
        status = j->recipe->build(j->recipe->context, &j->contents[i], w, error);
        starts[i + 1] = w->count;
    }
    if (status == RF_OK)
        status = put(w, zeros, -(w->count * w->entry_size) % sizeof zeros, error);
    if (status == RF_OK)
        status = put(w, starts, (j->count + 1) * sizeof *starts, error);
    free(starts);
    return status;
}

static rf_status build_in_memory(offset_index *index, const job *j, rf_error *error)
{
    index_writer w = {.entry_size = j->recipe->entry_size};
    const rf_status status = write_body(&w, j, error);

    index->held = w.pending;
    if (status == RF_OK)
        point_into(index, j, w.pending.data, w.count);
    return status;
}

/*
 * Maps what is under the name by now, whoever put it there. Failing that, what was written still serves this source.
 */
static bool publish(offset_index *index, const job *j, atomic_file *aside, uint64_t count)
{
    const bool is_first = rfi_atomic_file_publish_first(aside);
    const bool loaded = load(index, j, is_first) || map(index, j, aside->fd, count);

    rfi_atomic_file_close(aside);
    if (is_first)
        rfi_index_cache_added(&j->cache, body_size(j, count) + sizeof(trailer));
    return loaded;
}

/* RF_END if no file can take it. */
static rf_status build_in_file(offset_index *index, const job *j, rf_error *error)
{
    atomic_file aside;
    index_writer w = {.entry_size = j->recipe->entry_size, .file = &aside};
    rf_status status = rfi_atomic_file_open(&aside, j->path, NULL) == RF_OK ? write_body(&w, j, error) : RF_END;

    if (status == RF_OK && flush(&w, true)) {
        const trailer t = {MAGIC, LAYOUT_VERSION, j->stamp, w.count, w.checksum};
        if (!write_out(&w, &t, sizeof t) || !publish(index, j, &aside, w.count))
            status = RF_END;
    }
    rfi_atomic_file_close(&aside);
    rfi_bytes_free(&w.pending);
    return w.cannot_write ? RF_END : status;
}

/* If the one who was waited for leaves no index, the rest all try at once: most likely they will fail as it has. */
static rf_status load_or_build(offset_index *index, const job *j, rf_error *error)
{
    claim turn;

    if (load(index, j, false)) {
        if (index->lease.path) /* those of killed runs must go even where no index is ever added */
            rfi_index_cache_added(&j->cache, 0);
        return RF_OK;
    }
    RETURN_ON_ERROR(rfi_claim_take_or_wait(&turn, j->path, error));

    const rf_status status = load(index, j, false) ? RF_OK : build_in_file(index, j, error);
    rfi_claim_release(&turn);
    return status;
}

static bool is_worth_a_file(const job *j)
{
    uint64_t size = 0;

    for (const content *c = j->contents; c < j->contents + j->count && size < LEAST_CACHED_DATA; c++)
        size += min_u64(c->frames ? content_size(c) : c->file->size, LEAST_CACHED_DATA);
    return size >= LEAST_CACHED_DATA;
}

rf_status rfi_index_open(offset_index *index, const content *contents, size_t count, const index_recipe *recipe,
                         rf_error *error)
{
    job j = {.contents = contents, .count = count, .recipe = recipe};
    rf_status status = RF_END;

    *index = (offset_index){0};
    j.stamp = stamp_of(&j);
    if (is_worth_a_file(&j) && rfi_index_cache_open(&j.cache, recipe->settings) &&
        snprintf(j.path, sizeof j.path, "%s/%s-%016" PRIx64, j.cache.folder, recipe->kind, j.stamp) < PATH_MAX)
        status = load_or_build(index, &j, error);
    if (status == RF_END)
        status = build_in_memory(index, &j, error);
    if (status != RF_OK)
        rfi_index_close(index);
    return status;
}

const void *rfi_index_find(const offset_index *index, size_t file_index, uint64_t offset)
{
    const size_t size = index->entry_size, count = index->starts[file_index + 1] - index->starts[file_index];
    const char *first = (const char *)index->entries + index->starts[file_index] * size;

    if (count == 0)
        return NULL;

    size_t at = last_start_by(offset, (const uint64_t *)first, count, size);
    if (*(const uint64_t *)(first + at * size) < offset)
        at++;
    return at < count ? first + at * size : NULL;
}

void rfi_index_close(offset_index *index)
{
    rfi_mapping_free(&index->mapped);
    rfi_index_lease_end(&index->lease);
    rfi_bytes_free(&index->held);
    *index = (offset_index){0};
}

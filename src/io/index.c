/*
 * An index is the entries, zeros up to a multiple of 8 bytes, the starts and a trailer. It is written aside and renamed
 * into place, so ranks that build it at once need no lock: each maps its own, and the last one stays.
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
#include "io/cache_folder.h"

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

/* What the index is of. One that has gone stale has the same name, and so is replaced rather than left behind. */
static uint64_t name_of(const job *j)
{
    uint64_t hash = hash_text(j->recipe->options, j->recipe->kind);

    for (size_t i = 0; i < j->count; i++)
        hash = hash_text(hash, j->contents[i].file->path);
    return hash;
}

static uint64_t stamp_of(const job *j)
{
    uint64_t hash = hash_pair(hash_pair(name_of(j), j->recipe->version), j->recipe->entry_size);

    for (size_t i = 0; i < j->count; i++) {
        const file *f = j->contents[i].file;
        hash = hash_pair(hash_pair(hash_pair(hash, f->size), f->inode), f->modified);
    }
    return hash_text(hash, j->recipe->fingerprint);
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

/* It reads rather than maps, so that a large index does not become the caller's resident memory. */
static bool has_checksum(int fd, uint64_t size, uint64_t expected)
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
    return done == size && checksum == expected;
}

static bool load(offset_index *index, const job *j, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const off_t size = fd < 0 ? -1 : lseek(fd, -(off_t)sizeof(trailer), SEEK_END);
    trailer t;
    const bool loaded = size > 0 && TEMP_FAILURE_RETRY(pread(fd, &t, sizeof t, size)) == sizeof t && t.magic == MAGIC &&
                        t.layout_version == LAYOUT_VERSION && t.stamp == j->stamp &&
                        t.count <= (uint64_t)size / j->recipe->entry_size && body_size(j, t.count) == (uint64_t)size &&
                        has_checksum(fd, (uint64_t)size, t.checksum) && map(index, j, fd, t.count);

    descriptor_close(&fd);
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

/* RF_END if no file can take it. One that is whole serves this source even if it cannot be put in place. */
static rf_status build_in_file(offset_index *index, const job *j, const char *path, rf_error *error)
{
    atomic_file aside;
    index_writer w = {.entry_size = j->recipe->entry_size, .file = &aside};
    rf_status status = rfi_atomic_file_open(&aside, path, NULL) == RF_OK ? write_body(&w, j, error) : RF_END;

    if (status == RF_OK && flush(&w, true)) {
        const trailer t = {MAGIC, LAYOUT_VERSION, j->stamp, w.count, w.checksum};
        if (write_out(&w, &t, sizeof t) && map(index, j, aside.fd, w.count))
            rfi_atomic_file_publish(&aside, NULL);
        else
            status = RF_END;
    }
    rfi_atomic_file_close(&aside);
    rfi_bytes_free(&w.pending);
    return w.cannot_write ? RF_END : status;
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
    char folder[PATH_MAX], path[PATH_MAX];
    rf_status status = RF_END;

    *index = (offset_index){0};
    j.stamp = stamp_of(&j);
    if (is_worth_a_file(&j) && rfi_cache_folder(folder, NULL, "index") &&
        snprintf(path, sizeof path, "%s/%s-%016" PRIx64, folder, recipe->kind, name_of(&j)) < PATH_MAX)
        status = load(index, &j, path) ? RF_OK : build_in_file(index, &j, path, error);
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
    rfi_bytes_free(&index->held);
    *index = (offset_index){0};
}

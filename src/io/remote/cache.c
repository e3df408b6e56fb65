/* The object cache's files, and the pages in them. */
#include "io/remote/cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "io/cache_folder.h"
#include "io/remote/cache_index.h"

#define LAYOUT "objects-2" /* another layout takes another folder */
#define OLD_LAYOUT "objects-1"
#define LEAST_CAPACITY (16 * MIB)
#define MOST_DEFAULT_CAPACITY (100 * KIB * MIB)
#define SLOT_BYTES (PAGE_BYTES + 64) /* with its share of the index */
#define LONGEST_CLEARING SECOND

enum { OLD_KEY_DIGITS = 32, MOST_PAGES_A_CALL = 256, WARM_STREAK = 256, WARM_SAMPLE = 31 };

static bool is_old_entry(const char *name)
{
    return strcmp(name, "usage") == 0 ||
           (strspn(name, "0123456789abcdef") == OLD_KEY_DIGITS && name[OLD_KEY_DIGITS] == '-');
}

/* What release 0.1 has cached would never be evicted. A large one goes in the course of several runs. */
static void clear_old_layout(const char *folder)
{
    const uint64_t deadline = clock_now() + LONGEST_CLEARING;
    char old[PATH_MAX + sizeof OLD_LAYOUT];

    snprintf(old, sizeof old, "%.*s" OLD_LAYOUT, (int)(strlen(folder) - strlen(LAYOUT)), folder);

    DIR *listing = opendir(old);
    if (!listing)
        return;
    for (const struct dirent *found; clock_now() < deadline && (found = readdir(listing));)
        if (is_old_entry(found->d_name))
            unlinkat(dirfd(listing), found->d_name, 0);
    closedir(listing);
    rmdir(old);
}

static int open_file(const char *folder, const char *name)
{
    char path[PATH_MAX + 8];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    return descriptor_lift(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
}

static uint64_t default_capacity(const cache *c)
{
    struct statvfs disk;
    struct stat pages;

    if (fstatvfs(c->pages_fd, &disk) != 0 || fstat(c->pages_fd, &pages) != 0)
        return MOST_DEFAULT_CAPACITY;

    const uint64_t room = disk.f_bavail * disk.f_frsize + (uint64_t)pages.st_blocks * 512;
    return clamp_u64(room / 2, LEAST_CAPACITY, MOST_DEFAULT_CAPACITY);
}

/* To pass the limit on a file's size would raise a signal. */
static rf_status choose_slots(cache *c, uint64_t capacity, rf_error *error)
{
    struct rlimit most = {.rlim_cur = RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &most);
    if (most.rlim_cur < 2 * MIB)
        return rf_error_set(error, RF_ERR_RESOURCE, "the cache needs a file of %" PRIu64 " bytes; raise `ulimit -f`",
                            2 * MIB);
    if (!capacity)
        capacity = default_capacity(c);
    c->slots = min_u64(min_u64(capacity, most.rlim_cur) / SLOT_BYTES, MOST_SLOTS);
    return RF_OK;
}

/* A crash may have left the file shorter than its head says. False with errno set. */
static bool prepare_index(int fd, uint64_t least_bytes)
{
    struct stat status;
    uint64_t used = 0;

    errno = posix_fallocate(fd, 0, (off_t)least_bytes);
    if (errno || pread(fd, &used, sizeof used, offsetof(cache_index, used)) < 0 || fstat(fd, &status) != 0)
        return false;
    if (used <= MOST_SLOTS && (uint64_t)status.st_size >= rfi_index_bytes(align_up(used, INDEX_GROWTH)))
        return true;
    used = 0;
    return pwrite(fd, &used, sizeof used, offsetof(cache_index, used)) >= 0;
}

/* The mapping reaches beyond the file, which grows into it. NULL with errno set. */
static cache_index *map_index(const cache *c, int fd, int flags)
{
    void *index = mmap(c->index, rfi_index_bytes(c->slots), PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0);

    return index == MAP_FAILED ? NULL : index;
}

rf_status rfi_cache_open(cache *c, const char *root, uint64_t capacity, rf_error *error)
{
    char folder[PATH_MAX];

    if (!rfi_cache_folder(folder, root, LAYOUT))
        return rf_error_set(error, RF_ERR_FILE,
                            "URLs need a cache folder; set the option `cache_dir` or RINGFEED_CACHE");
    clear_old_layout(folder);
    *c = (cache){.folder = realpath(folder, NULL), .pages_fd = -1, .index_fd = -1};
    if (c->folder)
        c->index_fd = open_file(folder, "index");
    if (c->index_fd >= 0)
        c->pages_fd = open_file(folder, "pages");
    if (c->pages_fd < 0)
        return rfi_cache_refuse_folder(folder, error);
    RETURN_ON_ERROR(choose_slots(c, capacity, error));
    if (prepare_index(c->index_fd, sizeof(cache_index)))
        c->index = map_index(c, c->index_fd, 0);
    return c->index ? RF_OK : rfi_cache_refuse_folder(folder, error);
}

/*
 * The new files take the numbers and the address of the old, so other threads need not know. One of those may be about
 * to touch any slot of the old index, or to add some, so the new one starts out longer than that.
 */
void rfi_cache_follow_folder(const cache *c)
{
    char folder[PATH_MAX];
    struct stat status;

    if (fstat(c->pages_fd, &status) != 0 || status.st_nlink > 0 || !rfi_cache_folder(folder, c->folder, ""))
        return;
    TEMP_FAILURE_RETRY(ftruncate(c->pages_fd, 0)); /* an idle process may keep it open for long */

    const uint64_t touched = min_u64(c->index->used, c->slots) + 16 * INDEX_GROWTH;
    int index = open_file(c->folder, "index"), pages = open_file(c->folder, "pages");
    if (index >= 0 && pages >= 0 && prepare_index(index, rfi_index_bytes(touched)) && map_index(c, index, MAP_FIXED)) {
        dup3(index, c->index_fd, O_CLOEXEC);
        dup3(pages, c->pages_fd, O_CLOEXEC);
    }
    descriptor_close(&index);
    descriptor_close(&pages);
}

void rfi_cache_close(cache *c)
{
    if (!c->folder)
        return;
    if (c->index)
        munmap(c->index, rfi_index_bytes(c->slots));
    descriptor_close(&c->pages_fd);
    descriptor_close(&c->index_fd);
    free(c->folder);
    *c = (cache){0};
}

/* It depends on the object and the place, so a page that is sound but belongs elsewhere fails too. */
static uint64_t stored_state(const page_run *run, uint64_t page, const void *data)
{
    return (XXH3_64bits(data, PAGE_BYTES) ^ hash_mix(run->key[1] + page)) | STORED;
}

/* Pages in a row that lie in slots in a row, and so take one system call. */
typedef struct {
    uint64_t count;
    slot slots[MOST_PAGES_A_CALL];
} extent;

/* Adds to the extent, which has its first slot, for as long as pages are `stored` or are not. */
static void extend(const cache *c, const page_run *run, bool stored, extent *e)
{
    const uint64_t most = min_u64(run->end - run->begin, MOST_PAGES_A_CALL);

    for (e->count = 1; e->count < most; e->count++) {
        const slot previous = e->slots[e->count - 1];
        const slot s = rfi_slot_find(c, page_id(run, run->begin + e->count), previous);

        if (!s.record || s.number != previous.number + 1 || (slot_state(s) >= STORED) != stored)
            return;
        e->slots[e->count] = s;
    }
}

static bool find_stored(const cache *c, const page_run *run, extent *e)
{
    e->slots[0] = rfi_slot_find(c, page_id(run, run->begin), (slot){0});
    if (!(slot_state(e->slots[0]) & STORED))
        return false;
    extend(c, run, true, e);
    return true;
}

static off_t offset_of(const extent *e)
{
    return (off_t)(e->slots[0].number * PAGE_BYTES);
}

/* Returns how many pages are sound. One that was evicted while it was read is not damaged. */
static uint64_t read_extent(const cache *c, const page_run *run, const extent *e, unsigned char *data, bool *damaged)
{
    const ssize_t got = TEMP_FAILURE_RETRY(pread(c->pages_fd, data, e->count * PAGE_BYTES, offset_of(e)));
    const uint64_t whole = got > 0 ? (uint64_t)got / PAGE_BYTES : 0;

    for (uint64_t i = 0; i < e->count; i++) {
        const slot s = e->slots[i];
        const uint64_t state = s.record->state;

        if (i < whole && state == stored_state(run, run->begin + i, data + i * PAGE_BYTES))
            continue;
        if (state & STORED && s.record->page == page_id(run, run->begin + i)) {
            rfi_slot_discard(s);
            *damaged = true;
        }
        return i;
    }
    return e->count;
}

uint64_t rfi_cache_read(const cache *c, page_run run, void *data, bool *damaged)
{
    uint64_t done = 0;
    extent e;

    while (!run_is_empty(run) && find_stored(c, &run, &e)) {
        const uint64_t sound = read_extent(c, &run, &e, (unsigned char *)data + done * PAGE_BYTES, damaged);

        done += sound;
        run.begin += sound;
        if (sound < e.count)
            break;
    }
    return done;
}

/* False with errno set. */
static bool write_extent(const cache *c, const page_run *run, const extent *e, const unsigned char *data)
{
    const size_t size = e->count * PAGE_BYTES;

    for (size_t done = 0; done < size;) {
        const ssize_t put =
            TEMP_FAILURE_RETRY(pwrite(c->pages_fd, data + done, size - done, offset_of(e) + (off_t)done));

        if (put <= 0)
            return false;
        done += (size_t)put;
    }
    for (uint64_t i = 0; i < e->count; i++) {
        const uint64_t stored = stored_state(run, run->begin + i, data + i * PAGE_BYTES);
        const slot s = e->slots[i];

        for (uint64_t state = s.record->state; s.record->page == page_id(run, run->begin + i);)
            if (rfi_slot_change(s, &state, stored))
                break;
    }
    return true;
}

rf_status rfi_cache_write(const cache *c, page_run run, const void *data, rf_error *error)
{
    const uint64_t first = run.begin;
    extent e;

    while (!run_is_empty(run)) {
        e.slots[0] = (slot){0};
        RETURN_ON_ERROR(rfi_slot_assign(c, &run, run.begin, e.slots, error));

        const bool stored = slot_state(e.slots[0]) & STORED;
        extend(c, &run, stored, &e);
        if (stored || write_extent(c, &run, &e, (const unsigned char *)data + (run.begin - first) * PAGE_BYTES))
            run.begin += e.count;
        else
            RETURN_ON_ERROR(rfi_cache_give_way(c, error));
    }
    return RF_OK;
}

/* A file system that cannot tell is taken to have it. */
static bool is_in_memory(const cache *c, const extent *e)
{
    char byte;
    const struct iovec vector = {&byte, 1};

    return preadv2(c->pages_fd, &vector, 1, offset_of(e), RWF_NOWAIT) >= 0 || errno != EAGAIN;
}

/* To look costs a third of what it does to read, so while all is found in memory only a sample is looked at. */
bool rfi_cache_page_in(cache *c, page_run run)
{
    const uint64_t streak = atomic_fetch_add_explicit(&c->warm_streak, 1, memory_order_relaxed);
    bool needed = false;
    extent e;

    if (streak > WARM_STREAK && streak % WARM_SAMPLE != 0)
        return false;
    for (; !run_is_empty(run) && find_stored(c, &run, &e); run.begin += e.count) {
        if (is_in_memory(c, &e))
            continue;
        posix_fadvise(c->pages_fd, offset_of(&e), (off_t)(e.count * PAGE_BYTES), POSIX_FADV_WILLNEED);
        needed = true;
    }
    if (needed)
        c->warm_streak = 0;
    return needed;
}

void rfi_cache_forget(const cache *c, page_run run)
{
    slot s = {0};

    for (uint64_t page = run.begin; page < run.end; page++) {
        s = rfi_slot_find(c, page_id(&run, page), s);
        if (slot_state(s) & STORED)
            rfi_slot_discard(s);
    }
}

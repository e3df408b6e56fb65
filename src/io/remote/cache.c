/* Reading and writing the object cache's pages. */
#include "io/remote/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/error.h"
#include "io/remote/cache_index.h"

enum { MOST_PAGES_A_CALL = 256, WARM_STREAK = 256, WARM_SAMPLE = 31 };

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

void rfi_cache_scrub(const cache *c, page_run run)
{
    unsigned char page[PAGE_BYTES];
    bool damaged = false;

    for (; !run_is_empty(run); run.begin++)
        rfi_cache_read(c, first_page_of(run), page, &damaged);
}

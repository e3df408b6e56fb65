/*
 * The reads are started by advice. It costs about what io_uring does, since the time goes on filling the page cache,
 * and it works on every file system and in every container.
 */
#include "io/disk_prefetch.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/machine.h"
#include "base/number.h"

#define PAGE (4 * KIB)

/* A request costs about as much as this many more bytes in another. */
#define NEAR (16 * KIB)

/* The kernel cuts advice short at the device's read-ahead or its largest request. Both are seldom under this. */
#define LARGEST_ADVICE (128 * KIB)

/*
 * Small reads fill the page cache several times more slowly than large ones. So files that fit easily are swept from
 * start to end, beside the reads that are wanted, once those have cost about as much as that will: by their number,
 * or on a disk that is slow to seek, by their time.
 */
#define SWEEP_AFTER_ONE_READ_IN (32 * KIB)
#define SWEEP_AFTER (3 * SECOND)
#define SWEEP_FOR_A_READ (256 * KIB)
#define SWEEP_AT_ONCE (16 * MIB)

enum { SLOTS = 1024, PROBES = 8 };

typedef struct {
    const file *file;
    cached_descriptor descriptor;
    bool used;
    uint64_t begin, end; /* of all that has been asked for; a sweep moves `begin` */
} file_slot;

typedef struct disk_prefetcher {
    bool closes_files;
    bool cold;              /* by the last hint */
    uint64_t trusted_until; /* when a probe may next be made, if the last had to wait */

    uint64_t reads, first_read_at;
    uint64_t covered; /* the bytes from `begin` to `end`, over all slots */
    enum { SWEEP_NOT_YET, SWEEPING, SWEEP_OVER } sweep;
    size_t swept_slots;

    file_slot slots[SLOTS];
} disk_prefetcher;

/* O_NONBLOCK does nothing to a regular file, but a FIFO that has taken its place must not hang the open. */
static int open_path(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* A source's files lie in one array, so they fall in different slots unless there are more of them than slots. */
static file_slot *slot_of(disk_prefetcher *p, const file *f)
{
    file_slot *slot = &p->slots[(uintptr_t)f / sizeof *f % SLOTS];

    if (slot->file != f) {
        if (slot->file)
            p->sweep = SWEEP_OVER;
        rfi_descriptor_cache_remove(&slot->descriptor);
        *slot = (file_slot){.file = f};
    }
    return slot;
}

/* A slot's descriptor, while it is out of the cache. */
typedef struct {
    file_slot *slot;
    int fd;
    bool is_new;
} open_file;

static bool take_file(file_slot *slot, open_file *o)
{
    *o = (open_file){.slot = slot, .fd = rfi_descriptor_cache_take(&slot->descriptor)};
    if (o->fd >= 0)
        return true;
    o->is_new = true;
    o->fd = open_path(slot->file->path);
    return o->fd >= 0;
}

/* A descriptor is kept from a file's second use on. Of a million small files, each would only push another out. */
static void put_back(const disk_prefetcher *p, open_file *o)
{
    if (!o->is_new)
        rfi_descriptor_cache_put_back(&o->slot->descriptor);
    else if (o->slot->used && !p->closes_files)
        rfi_descriptor_cache_add(&o->slot->descriptor, o->fd);
    else
        descriptor_close(&o->fd);
    o->slot->used = true;
}

static void advise(int fd, uint64_t begin, uint64_t end)
{
    for (uint64_t at = begin / PAGE * PAGE; at < end; at += LARGEST_ADVICE)
        posix_fadvise(fd, (off_t)at, (off_t)min_u64(end - at, LARGEST_ADVICE), POSIX_FADV_WILLNEED);
}

/* ---- Is it at hand? ---- */

/*
 * What this thread has had read from storage, and how often it has slept. Unlike mincore() and cachestat(), these
 * tell the truth about a file that may not be written, and through overlayfs.
 */
typedef struct {
    long blocks, sleeps;
} io_counts;

static io_counts count_io(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return (io_counts){usage.ru_inblock, usage.ru_nvcsw};
}

static bool has_done_io(io_counts before)
{
    const io_counts now = count_io();

    return now.blocks != before.blocks || now.sleeps != before.sleeps;
}

/* Reads a byte if it can do so at once. Returns 0, EAGAIN, or another error if the file system cannot tell. */
static int try_to_read(int fd, uint64_t offset)
{
    unsigned char byte;

    return preadv2(fd, &(struct iovec){&byte, 1}, 1, (off_t)offset, RWF_NOWAIT) < 0 ? errno : 0;
}

/* NFS, FUSE, overlayfs and tmpfs may refuse RWF_NOWAIT. There the byte is simply read, to see whether that waits. */
static bool read_has_to_wait(disk_prefetcher *p, int fd, uint64_t offset)
{
    enum { READS_FOR_A_WAIT = 16 };
    const io_counts before = count_io();
    const uint64_t start = clock_now();
    unsigned char byte;

    if (pread(fd, &byte, 1, (off_t)offset) != 1)
        return false;

    const io_counts after = count_io();
    if (after.blocks != before.blocks)
        return true;
    if (after.sleeps == before.sleeps)
        return false;

    /* Reads may not be counted here, and then every hint would wait like this one. */
    const uint64_t now = clock_now();
    p->trusted_until = now + min_u64(READS_FOR_A_WAIT * (now - start), SECOND);
    return true;
}

static bool is_missing(disk_prefetcher *p, const file_range *r)
{
    const uint64_t middle = r->begin + (r->end - r->begin) / 2;
    open_file o;

    if (!take_file(slot_of(p, r->file), &o))
        return false;

    /* A probe starts to bring in its page, and must bring no more. */
    posix_fadvise(o.fd, 0, 0, POSIX_FADV_RANDOM);

    const int result = try_to_read(o.fd, middle);
    const bool missing = result == EAGAIN || (result != 0 && read_has_to_wait(p, o.fd, middle));
    put_back(p, &o);
    return missing;
}

static bool some_are_missing(disk_prefetcher *p, const file_range *ranges, size_t count)
{
    const size_t probes = min_u64(count, PROBES);
    const long blocks = count_io().blocks;

    for (size_t i = 0; i < probes; i++)
        if (is_missing(p, &ranges[i * count / probes]))
            return true;

    /* A quick disk may have brought a page before the read that asked for it looked again. */
    return count_io().blocks != blocks;
}

/* ---- Sweeping ---- */

static void note_read(disk_prefetcher *p, file_slot *slot, const file_range *r)
{
    if (p->sweep != SWEEP_NOT_YET)
        return;
    p->covered -= slot->end - slot->begin;
    slot->begin = slot->end ? min_u64(slot->begin, r->begin) : r->begin;
    slot->end = max_u64(slot->end, r->end);
    p->covered += slot->end - slot->begin;
}

static bool sweep_is_due(const disk_prefetcher *p)
{
    /* With fewer, too little may have been seen of the files to tell their size. */
    enum { LEAST_READS = 1024 };

    if (p->sweep != SWEEP_NOT_YET || p->reads < LEAST_READS)
        return false;
    return p->reads >= p->covered / SWEEP_AFTER_ONE_READ_IN || clock_now() - p->first_read_at >= SWEEP_AFTER;
}

/* Returns how far it got. */
static uint64_t sweep_file(const disk_prefetcher *p, file_slot *slot, uint64_t most)
{
    const uint64_t size = min_u64(slot->end - slot->begin, most);
    open_file o;

    if (size > 0 && take_file(slot, &o)) {
        advise(o.fd, slot->begin, slot->begin + size);
        put_back(p, &o);
    }
    slot->begin += size;
    return size;
}

static void sweep(disk_prefetcher *p, uint64_t reads)
{
    uint64_t left = min_u64(reads * SWEEP_FOR_A_READ, SWEEP_AT_ONCE);

    if (p->reads == 0)
        p->first_read_at = clock_now();
    p->reads += reads;
    if (sweep_is_due(p))
        p->sweep = p->covered <= rfi_machine_memory("") / 4 ? SWEEPING : SWEEP_OVER;
    while (p->sweep == SWEEPING && left > 0) {
        left -= sweep_file(p, &p->slots[p->swept_slots], left);
        if (left > 0)
            p->swept_slots++;
        if (p->swept_slots == SLOTS)
            p->sweep = SWEEP_OVER;
    }
}

/* ---- Hints ---- */

bool rfi_disk_prefetch_is_needed(range_list *list, const file_range *ranges, size_t count)
{
    if (!list->disk)
        list->disk = calloc(1, sizeof *list->disk);
    if (!list->disk)
        return false;
    list->disk->closes_files = list->closes_files;

    /* While some are missing all are asked for, since a few probes would overlook one in a hundred. */
    return list->disk->cold || some_are_missing(list->disk, ranges, count);
}

typedef struct {
    uint64_t reads, size;
} tally;

static void advise_file(disk_prefetcher *p, const file_range *ranges, size_t count, tally *asked)
{
    open_file o;

    if (!take_file(slot_of(p, ranges->file), &o))
        return;
    for (size_t i = 0; i < count;) {
        file_range merged = ranges[i];

        for (; i < count && ranges[i].begin <= merged.end + NEAR; i++)
            merged.end = max_u64(merged.end, ranges[i].end);
        advise(o.fd, merged.begin, merged.end);
        note_read(p, o.slot, &merged);
        asked->reads++;
        asked->size += align_up(merged.end, PAGE) - merged.begin / PAGE * PAGE;
    }
    put_back(p, &o);
}

uint64_t rfi_disk_prefetch(range_list *list, const file_range *ranges, size_t count)
{
    disk_prefetcher *p = list->disk;
    const long blocks = count_io().blocks;
    tally asked = {0};

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ranges[end].file == ranges[first].file)
            end++;
        advise_file(p, ranges + first, end - first, &asked);
    }

    const bool has_just_probed = !p->cold;
    const bool started_reads = count_io().blocks != blocks;
    p->cold = has_just_probed || started_reads || clock_now() < p->trusted_until || some_are_missing(p, ranges, count);
    if (!p->cold)
        return 0;
    if (list->reads_all)
        sweep(p, asked.reads);
    return asked.size;
}

void rfi_disk_prefetcher_free(disk_prefetcher *p)
{
    for (size_t i = 0; p && i < SLOTS; i++)
        if (p->slots[i].file)
            rfi_descriptor_cache_remove(&p->slots[i].descriptor);
    free(p);
}

/* Where opening a file takes a round trip, as on NFS, it never counts as at hand. */
uint64_t rfi_disk_prefetch_sample(const char *path, uint64_t most)
{
    const io_counts before = count_io();
    int fd = open_path(path);
    struct stat status;
    uint64_t size = 0;

    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        size = min_u64((uint64_t)status.st_size, most);
    advise(fd, 0, size);

    const bool missing = size > 0 && (has_done_io(before) || try_to_read(fd, size - 1) == EAGAIN);
    descriptor_close(&fd);
    return missing ? size : 0;
}

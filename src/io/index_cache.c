/*
 * A reader pins an index by a shared flock(), which lasts as long as its mapping. Where another machine may share the
 * folder, or there are no locks, it also leaves a lease: an empty file named for the index, the machine and the
 * process.
 */
#include "io/index_cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/atomic_file.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "base/number.h"
#include "io/cache_folder.h"
#include "io/claim.h"

#define LEAST_DEFAULT_BOUND (256 * MIB)
#define MOST_DEFAULT_BOUND (20 * KIB * MIB)
#define DISK_BLOCK (4 * KIB)

#define HOUR (3600 * SECOND)
#define RECOUNT_AFTER HOUR
#define LEFTOVER_AGE (6 * HOUR)
#define LEASE_TERM (HOUR * 24 * 60) /* nothing tells whether a run on another machine is alive */

#define USAGE_NAME ".usage"
#define LEASE_ENDING ".lease-"

enum { HASH_DIGITS = 16, MOST_PIN_TRIES = 200, MANY_ENTRIES = 1000 };

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t last_use(const struct stat *status)
{
    return max_u64(nanoseconds(status->st_atim), nanoseconds(status->st_mtim));
}

static bool is_older(uint64_t time, uint64_t age)
{
    return time + age < clock_read(CLOCK_REALTIME);
}

/* False if another holds the lock. On a file system that has none, everyone goes ahead. */
static bool try_lock(int fd, int kind)
{
    return flock(fd, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool rfi_index_cache_open(index_cache *c, const store_settings *settings)
{
    c->bound = settings ? settings->index_bytes : 0;
    return rfi_cache_folder(c->folder, settings ? settings->index_dir : NULL, "index");
}

/* ---- Pins and leases ------------------------------------------------------------------------------------------- */

/* The same for processes that know each other by the same ids, or 0. */
static uint64_t process_space(void)
{
    const uint64_t machine = rfi_machine_id();
    struct stat space;

    return machine && stat("/proc/self/ns/pid", &space) == 0 ? hash_pair(machine, space.st_ino) : 0;
}

static void begin_lease(index_lease *lease, const char *index)
{
    char *path;

    if (asprintf(&path, "%s" LEASE_ENDING "%016" PRIx64 "-%d-%" PRIx64, index, process_space(), (int)getpid(),
                 hash_pair(clock_now(), (uint64_t)gettid())) < 0)
        return;

    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    descriptor_close(&fd);
    *lease = (index_lease){.path = path, .owner = getpid()};
}

void rfi_index_lease_end(index_lease *lease)
{
    if (lease->path && lease->owner == getpid())
        unlink(lease->path);
    free(lease->path);
    *lease = (index_lease){0};
}

/* Only one who is removing the index has it locked, and not for long. False if there are no locks. */
static bool lock_shared(int fd)
{
    const struct timespec pause = clock_timespec(MILLISECOND);

    for (int i = 0; i < MOST_PIN_TRIES; i++) {
        if (flock(fd, LOCK_SH | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            return false;
        nanosleep(&pause, NULL);
    }
    return false;
}

int rfi_index_cache_pin(const char *path, index_lease *lease)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return -1;
    if (!lock_shared(fd) || !rfi_is_on_local_disk(fd))
        begin_lease(lease, path);

    /* A sweep that has missed the lease takes the name away and then looks at the time. So one of the two gives way. */
    futimens(fd, NULL);
    if (access(path, F_OK) != 0) {
        rfi_index_lease_end(lease);
        descriptor_close(&fd);
    }
    return fd;
}

static bool is_live_lease(const char *ending, const struct stat *status, uint64_t own_space)
{
    char *rest;
    const uint64_t space = strtoull(ending + strlen(LEASE_ENDING), &rest, 16);
    const long process = *rest ? strtol(rest + 1, NULL, 10) : 0;

    if (!space || space != own_space || process <= 0 || process > INT_MAX)
        return !is_older(nanoseconds(status->st_mtim), LEASE_TERM);
    return kill((pid_t)process, 0) == 0 || errno != ESRCH;
}

/* ---- Sweeping -------------------------------------------------------------------------------------------------- */

typedef struct {
    char name[64];
    uint64_t size, used;
} entry;

typedef struct {
    DIR *folder;
    bytes entries;
    bytes leased; /* of entries with only a name, sorted */
    uint64_t total;
    uint64_t own_space;
} inventory;

/* The length of the "KIND-HASH" that the name begins with, as in 0.1 too; or 0. No other file is counted or removed. */
static size_t index_name_length(const char *name)
{
    const size_t length = strcspn(name, ".");

    if (length <= HASH_DIGITS + 1 || length >= sizeof(((entry *)NULL)->name) || name[length - HASH_DIGITS - 1] != '-')
        return 0;
    return strspn(name + length - HASH_DIGITS, "0123456789abcdef") == HASH_DIGITS ? length : 0;
}

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool stat_file(const inventory *all, const char *name, struct stat *status)
{
    return fstatat(dirfd(all->folder), name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode);
}

/* These two remove what the dead have left. They return false when memory runs out. */
static bool note_index(inventory *all, const char *name)
{
    const size_t length = index_name_length(name);
    const bool is_index = length && !name[length];
    const bool is_temporary = begins_with(name + length, length ? CLAIM_ENDING : ASIDE_PREFIX);
    struct stat status;

    if ((!is_index && !is_temporary) || !stat_file(all, name, &status))
        return true;
    if (is_temporary) {
        if (is_older(nanoseconds(status.st_mtim), LEFTOVER_AGE))
            unlinkat(dirfd(all->folder), name, 0);
        return true;
    }

    entry e = {.size = align_up((uint64_t)status.st_size, DISK_BLOCK), .used = last_use(&status)};
    memcpy(e.name, name, length);
    all->total += e.size;
    return rfi_bytes_append(&all->entries, &e, sizeof e);
}

static bool note_lease(inventory *all, const char *name)
{
    const size_t length = index_name_length(name);
    struct stat status;
    entry e = {0};

    if (!length || !begins_with(name + length, LEASE_ENDING))
        return true;
    if (stat_file(all, name, &status) && !is_live_lease(name + length, &status, all->own_space)) {
        unlinkat(dirfd(all->folder), name, 0);
        return true;
    }
    memcpy(e.name, name, length);
    return rfi_bytes_append(&all->leased, &e, sizeof e);
}

static bool note_all(inventory *all, bool (*note)(inventory *all, const char *name))
{
    rewinddir(all->folder);
    for (;;) {
        errno = 0;

        const struct dirent *found = readdir(all->folder);
        if (!found)
            return errno == 0;
        if (!note(all, found->d_name))
            return false;
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int compare_use(const void *a, const void *b)
{
    return compare_u64(&((const entry *)a)->used, &((const entry *)b)->used);
}

static void sort_entries(bytes *entries, int (*compare)(const void *, const void *))
{
    if (entries->size)
        qsort(entries->data, entries->size / sizeof(entry), sizeof(entry), compare);
}

/*
 * The leases come second. A reader leaves one and then marks the index as used, so either its lease is seen, or the
 * time differs from the one that was noted. Free the inventory whatever the result.
 */
static bool take_stock(inventory *all, const index_cache *c)
{
    *all = (inventory){.folder = opendir(c->folder), .own_space = process_space()};
    if (!all->folder || !note_all(all, note_index) || !note_all(all, note_lease))
        return false;
    sort_entries(&all->leased, compare_names);
    sort_entries(&all->entries, compare_use);
    return true;
}

static void free_inventory(inventory *all)
{
    if (all->folder)
        closedir(all->folder);
    rfi_bytes_free(&all->entries);
    rfi_bytes_free(&all->leased);
}

/* It opens the file, since only that makes NFS ask for the times. */
static bool is_used_since(int folder, const char *name, uint64_t time)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    struct stat status;
    const bool used = fd >= 0 && fstat(fd, &status) == 0 && last_use(&status) != time;

    descriptor_close(&fd);
    return used;
}

/* To rename a file takes it from nobody, so that comes first. */
static bool remove_unless_used(int folder, const entry *e)
{
    char aside[64];

    snprintf(aside, sizeof aside, ASIDE_PREFIX "%016" PRIx64, hash_pair(clock_now(), (uint64_t)gettid()));
    if (renameat(folder, e->name, folder, aside) != 0)
        return errno == ENOENT;
    if (!is_used_since(folder, aside, e->used))
        return unlinkat(folder, aside, 0) == 0;
    if (faccessat(folder, e->name, F_OK, 0) != 0)
        renameat(folder, aside, folder, e->name);
    return false;
}

static bool evict(const inventory *all, const entry *e)
{
    const size_t leases = all->leased.size / sizeof *e;
    const int folder = dirfd(all->folder);

    if (leases && bsearch(e, all->leased.data, leases, sizeof *e, compare_names))
        return false;

    /* NFS grants this lock only to a writer. */
    int fd = openat(folder, e->name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT;

    const bool gone = try_lock(fd, LOCK_EX) && remove_unless_used(folder, e);
    descriptor_close(&fd);
    return gone;
}

void rfi_index_cache_discard(const index_cache *c, const char *path)
{
    inventory all;

    if (take_stock(&all, c))
        for (size_t i = 0; i < all.entries.size / sizeof(entry); i++)
            if (strcmp(((entry *)all.entries.data)[i].name, basename(path)) == 0)
                evict(&all, (entry *)all.entries.data + i);
    free_inventory(&all);
}

/* ---- The bound ------------------------------------------------------------------------------------------------- */

/* The file USAGE_NAME. It only says when to sweep, and a sweep counts what is really there. */
typedef struct {
    uint64_t bytes;
    uint64_t swept; /* the time of day */
    uint64_t floor; /* a sweep of many entries is not worth repeating below this, since pins held it up */
} usage;

static uint64_t bound_of(const index_cache *c, uint64_t used)
{
    struct statfs disk;

    if (c->bound)
        return c->bound;
    if (statfs(c->folder, &disk) != 0)
        return MOST_DEFAULT_BOUND;
    return clamp_u64((disk.f_bavail * (uint64_t)disk.f_bsize + used) / 10, LEAST_DEFAULT_BOUND, MOST_DEFAULT_BOUND);
}

/* It frees a tenth more than it must, so that sweeps are rare. */
static void sweep(const index_cache *c, usage *u)
{
    inventory all;

    if (take_stock(&all, c)) {
        const entry *entries = (const entry *)all.entries.data;
        const size_t count = all.entries.size / sizeof *entries;
        const uint64_t bound = bound_of(c, all.total);
        const uint64_t goal = all.total > bound ? bound - bound / 10 : bound;

        for (size_t i = 0; i < count && all.total > goal; i++)
            if (evict(&all, &entries[i]))
                all.total -= entries[i].size;
        *u = (usage){.bytes = all.total, .swept = clock_read(CLOCK_REALTIME)};
        if (all.total > goal && count > MANY_ENTRIES)
            u->floor = all.total + bound / 10;
    }
    free_inventory(&all);
}

static bool needs_sweep(const index_cache *c, const usage *u)
{
    if (is_older(u->swept, RECOUNT_AFTER) || u->swept > clock_read(CLOCK_REALTIME) + RECOUNT_AFTER)
        return true;
    return u->bytes > max_u64(bound_of(c, u->bytes), u->floor);
}

/* One that cannot be written in full is emptied, which makes the next process recount. */
static void store_usage(int fd, const usage *u)
{
    if (fd >= 0 && pwrite(fd, u, sizeof *u, 0) != sizeof *u)
        (void)!ftruncate(fd, 0);
}

/* Two who count at once may lose one's share, until the next recount. */
void rfi_index_cache_added(const index_cache *c, uint64_t size)
{
    char path[PATH_MAX + sizeof USAGE_NAME];
    usage u;

    snprintf(path, sizeof path, "%s/" USAGE_NAME, c->folder);

    int fd = descriptor_lift(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0666));
    if (fd < 0 || pread(fd, &u, sizeof u, 0) != sizeof u)
        u = (usage){0};
    u.bytes += align_up(size, DISK_BLOCK);

    /* Stored first, so that the ranks that come meanwhile do not all recount too. */
    const bool sweeps = needs_sweep(c, &u);
    if (sweeps)
        u.swept = clock_read(CLOCK_REALTIME);
    if (sweeps || size > 0)
        store_usage(fd, &u);
    if (sweeps) {
        sweep(c, &u);
        store_usage(fd, &u);
    }
    descriptor_close(&fd);
}

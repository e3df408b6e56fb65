#include "io/remote/cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"
#include "io/cache_folder.h"

#define LAYOUT "objects-1" /* another layout takes another folder */
#define LEAST_CAPACITY (16 * MIB)
#define MOST_DEFAULT_CAPACITY (100 * KIB * MIB)
#define DISK_BLOCK (4 * KIB)
#define RECOUNT_AFTER (3600 * SECOND)
#define ADVICE "cannot keep the cache here (the option `cache_dir` moves it)"

enum { KEY_DIGITS = 32, MOST_WAITS = 400, MOST_RETREATS = 8 };

/* The file "usage". It only says when to look: a sweep counts what is really there, and so mends it after a crash. */
typedef struct cache_usage {
    _Atomic uint64_t bytes;
    _Atomic uint64_t swept; /* the time of day */
} cache_usage;

typedef struct {
    char text[PATH_MAX + sizeof(entry_name)];
} entry_path;

typedef struct {
    entry_name name;
    uint64_t size, used;
} entry;

static const entry_name usage_name = {"usage"};

static entry_path path_of(const cache *c, const entry_name *name)
{
    entry_path path;

    snprintf(path.text, sizeof path.text, "%s/%s", c->folder, name->text);
    return path;
}

static int open_entry(const cache *c, const entry_name *name, int flags)
{
    return descriptor_lift(open(path_of(c, name).text, flags | O_CLOEXEC | O_NOFOLLOW, 0600));
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* A time in the future is as suspect as one long ago. */
static bool is_older(uint64_t time, uint64_t age)
{
    const uint64_t now = clock_read(CLOCK_REALTIME);

    return max_u64(now, time) - min_u64(now, time) > age;
}

static uint64_t size_on_disk(const struct stat *status)
{
    return max_u64(align_up((uint64_t)status->st_size, DISK_BLOCK), (uint64_t)status->st_blocks * 512);
}

static bool disk_is_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

static rf_status refuse_folder(const char *folder, rf_error *error)
{
    if (disk_is_full())
        return rf_error_set(
            error, RF_ERR_FILE,
            "%s: the cache's disk is full; make room on it, or move the cache with the option `cache_dir`", folder);
    return rfi_error_errno(error, RF_ERR_FILE, "%s: " ADVICE, folder);
}

static uint64_t default_capacity(const cache *c)
{
    struct statvfs disk;

    if (statvfs(c->folder, &disk) != 0)
        return MOST_DEFAULT_CAPACITY;
    return clamp_u64((disk.f_bavail * disk.f_frsize + c->usage->bytes) / 2, LEAST_CAPACITY, MOST_DEFAULT_CAPACITY);
}

rf_status rfi_cache_open(cache *c, const char *root, uint64_t capacity, rf_error *error)
{
    char folder[PATH_MAX];

    if (!rfi_cache_folder(folder, root, LAYOUT))
        return rf_error_set(error, RF_ERR_FILE,
                            "URLs need a cache folder; set the option `cache_dir` or RINGFEED_CACHE");
    if (!(c->folder = realpath(folder, NULL)))
        return refuse_folder(folder, error);

    /* Allocated, since a store into a hole on a full disk would be a SIGBUS. */
    int fd = open_entry(c, &usage_name, O_RDWR | O_CREAT);
    void *usage = fd >= 0 && (errno = posix_fallocate(fd, 0, sizeof *c->usage)) == 0
                      ? mmap(NULL, sizeof *c->usage, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    descriptor_close(&fd);
    if (usage == MAP_FAILED)
        return refuse_folder(folder, error);
    c->usage = usage;
    c->capacity = capacity ? capacity : default_capacity(c);
    return RF_OK;
}

void rfi_cache_close(cache *c)
{
    if (c->usage)
        munmap(c->usage, sizeof *c->usage);
    free(c->folder);
    *c = (cache){0};
}

entry_name rfi_cache_name(const uint64_t key[2], const char *kind, uint64_t number)
{
    entry_name name;

    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "-%s%" PRIu64, key[0], key[1], kind, number);
    return name;
}

char *rfi_cache_path(const cache *c, const entry_name *name)
{
    return strdup(path_of(c, name).text);
}

int rfi_cache_get(const cache *c, const entry_name *name, uint64_t size)
{
    static const struct timespec used_now[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    int fd = open_entry(c, name, O_RDONLY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0 || (uint64_t)status.st_size != size)
        descriptor_close(&fd);
    else if (is_older(nanoseconds(status.st_atim), SECOND))
        futimens(fd, used_now); /* few mounts do it by themselves */
    return fd;
}

uint64_t rfi_cache_length(const cache *c, const entry_name *name)
{
    struct stat status;

    return lstat(path_of(c, name).text, &status) == 0 ? (uint64_t)status.st_size : RF_UNKNOWN;
}

/* Only what rfi_cache_name() could have made is ever counted or removed. */
static bool is_entry(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && name[KEY_DIGITS] == '-' &&
           strlen(name) < sizeof(entry_name);
}

static uint64_t list_entries(const cache *c, bytes *entries)
{
    DIR *listing = opendir(c->folder);
    uint64_t total = 0;
    struct stat status;

    for (const struct dirent *found; listing && (found = readdir(listing));) {
        if (!is_entry(found->d_name) || fstatat(dirfd(listing), found->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;

        entry e = {.size = size_on_disk(&status),
                   .used = max_u64(nanoseconds(status.st_atim), nanoseconds(status.st_mtim))};
        memcpy(e.name.text, found->d_name, strlen(found->d_name));
        total += e.size;
        rfi_bytes_append(entries, &e, sizeof e); /* one that memory has no room for waits for the next sweep */
    }
    if (listing)
        closedir(listing);
    return total;
}

static int compare_use(const void *a, const void *b)
{
    const uint64_t first = ((const entry *)a)->used, second = ((const entry *)b)->used;

    return (first > second) - (first < second);
}

/* False if another holds the lock. On a file system that has none, everyone goes ahead. */
static bool try_lock(int fd, int kind)
{
    return flock(fd, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static bool evict(const cache *c, const entry_name *name)
{
    int fd = open_entry(c, name, O_RDWR);
    const bool gone = (fd < 0 || try_lock(fd, LOCK_EX)) && (unlink(path_of(c, name).text) == 0 || errno == ENOENT);

    descriptor_close(&fd);
    return gone;
}

/* If more than `limit` is there, evicts down to `goal` as far as pins allow. Returns what is left. */
static uint64_t sweep(const cache *c, uint64_t limit, uint64_t goal)
{
    const uint64_t counted = c->usage->bytes;
    bytes list = {0};
    uint64_t total = list_entries(c, &list);
    entry *entries = (entry *)list.data;
    const size_t count = total > limit ? list.size / sizeof *entries : 0;

    if (count)
        qsort(entries, count, sizeof *entries, compare_use);
    for (size_t i = 0; i < count && total > goal; i++)
        if (evict(c, &entries[i].name))
            total -= entries[i].size;
    rfi_bytes_free(&list);
    c->usage->bytes += total - counted; /* what others have charged meanwhile stays */
    c->usage->swept = clock_read(CLOCK_REALTIME);
    return total;
}

static void pause_briefly(void)
{
    const struct timespec pause = clock_timespec(5 * MILLISECOND);

    nanosleep(&pause, NULL);
}

static bool has_room(const cache *c, uint64_t size, uint64_t limit)
{
    const uint64_t used = c->usage->bytes;

    return used <= limit && size <= limit - used && !is_older(c->usage->swept, RECOUNT_AFTER);
}

/* One process sweeps while the others give it some time. It frees a tenth more, so that sweeps are rare. */
static bool make_room(const cache *c, uint64_t size, uint64_t limit)
{
    if (size > limit || has_room(c, size, limit))
        return size <= limit;

    const uint64_t allowed = limit - size;
    int fd = open_entry(c, &usage_name, O_RDWR);
    for (int i = 0; fd >= 0 && i < MOST_WAITS && !try_lock(fd, LOCK_EX); i++)
        pause_briefly();

    const bool made = has_room(c, size, limit) || sweep(c, allowed, allowed - min_u64(allowed, limit / 10)) <= allowed;
    if (fd >= 0)
        rfi_cache_unclaim(fd);
    descriptor_close(&fd);
    return made;
}

/* For a disk that has filled up before the cap is reached. */
static void retreat(const cache *c, uint64_t size)
{
    make_room(c, size + DISK_BLOCK, max_u64(c->usage->bytes, size + DISK_BLOCK));
}

/* A descriptor, or -1 with errno set. */
static int create(const cache *c, const entry_name *name, uint64_t size)
{
    int fd = open_entry(c, name, O_RDWR | O_CREAT | O_EXCL);

    if (fd < 0 && errno == ENOENT) {
        char folder[PATH_MAX];

        rfi_cache_folder(folder, c->folder, ""); /* someone has cleared the cache */
        fd = open_entry(c, name, O_RDWR | O_CREAT | O_EXCL);
    }

    /* So that a sweep counts it in full, while its length still tells how much has been written. */
    if (fd >= 0 && size && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) != 0 && disk_is_full()) {
        unlink(path_of(c, name).text);
        descriptor_close(&fd);
        errno = ENOSPC;
    }
    if (fd >= 0)
        c->usage->bytes += align_up(size, DISK_BLOCK);
    return fd;
}

rf_status rfi_cache_put(const cache *c, const entry_name *name, uint64_t size, bool to_pin, int *fd, rf_error *error)
{
    const uint64_t room = align_up(size, DISK_BLOCK);
    struct rlimit most;

    /* To pass it would raise a signal. */
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && size > most.rlim_cur)
        return rf_error_set(error, RF_ERR_RESOURCE, "the cache needs a file of %" PRIu64 " bytes; raise `ulimit -f`",
                            size);
    for (int retreats = 0; (*fd = open_entry(c, name, O_RDWR)) < 0 && errno == ENOENT;) {
        if (!make_room(c, room, c->capacity - (to_pin ? c->capacity / 8 : 0)) && to_pin)
            return RF_END;
        if ((*fd = create(c, name, size)) >= 0)
            break;
        if (disk_is_full() && retreats++ < MOST_RETREATS)
            retreat(c, room);
        else if (errno != EEXIST)
            break;
    }
    return *fd >= 0 ? RF_OK : refuse_folder(c->folder, error);
}

void rfi_cache_touch(int fd)
{
    futimens(fd, NULL);
}

bool rfi_cache_claim(int fd, uint64_t patience)
{
    struct stat status;

    if (!try_lock(fd, LOCK_EX) && fstat(fd, &status) == 0 && !is_older(nanoseconds(status.st_mtim), patience))
        return false;
    rfi_cache_touch(fd);
    return true;
}

/* To close is not enough, where a fork has the descriptor too. */
void rfi_cache_unclaim(int fd)
{
    flock(fd, LOCK_UN);
}

bool rfi_cache_pin(int fd)
{
    struct stat status;

    for (int i = 0; i < MOST_WAITS && !try_lock(fd, LOCK_SH); i++)
        pause_briefly();
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

rf_status rfi_cache_write(const cache *c, int fd, uint64_t offset, const void *data, size_t size, rf_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t put =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));

        if (put <= 0)
            return refuse_folder(c->folder, error);
        done += (size_t)put;
    }
    return RF_OK;
}

void rfi_cache_settle(const cache *c, int fd, const entry_name *from, const entry_name *to)
{
    const entry_path old = path_of(c, from);
    struct stat named, held;

    if (lstat(old.text, &named) != 0 || fstat(fd, &held) != 0 || named.st_ino != held.st_ino)
        return;

    /* One that is there already may be pinned, and its path in use. */
    if (to && !cache_has(c, to, (uint64_t)held.st_size))
        rename(old.text, path_of(c, to).text);
    else
        rfi_cache_remove(c, from);
}

void rfi_cache_remove(const cache *c, const entry_name *name)
{
    const entry_path path = path_of(c, name);
    struct stat status;

    if (lstat(path.text, &status) == 0 && unlink(path.text) == 0)
        c->usage->bytes -= min_u64(size_on_disk(&status), c->usage->bytes);
}

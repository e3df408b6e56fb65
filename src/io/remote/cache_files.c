/* Opening the object cache's files. */
#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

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

/* When another machine's pages are emptied, and when its files are removed, in seconds since their last change. */
enum { IDLE_AFTER = 24 * 3600, GONE_AFTER = 60 * IDLE_AFTER };

enum { OLD_KEY_DIGITS = 32, MACHINE_DIGITS = 16 };

/* The sources of a process share the files, or a mix of many would run out of descriptors. */
typedef struct shared_files {
    struct shared_files *next;
    cache cache;
    uint64_t capacity; /* as it was asked for */
    size_t users;
    char ending[MACHINE_DIGITS + 2]; /* of the files' names */
} shared_files;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static shared_files *open_files;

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

static bool is_of_a_machine(const char *name, const char *start)
{
    const size_t length = strlen(start);

    return strncmp(name, start, length) == 0 && strspn(name + length, "0123456789abcdef") == MACHINE_DIGITS &&
           !name[length + MACHINE_DIGITS];
}

/*
 * Whether the file has the pages of a machine that still adds to them. One that only reads finds them damaged once they
 * are emptied, and goes on. To remove what it has open or mapped would end it.
 */
static bool clear_unless_active(int folder, const char *name)
{
    const bool has_pages = is_of_a_machine(name, "pages-");
    struct stat status;

    if ((!has_pages && !is_of_a_machine(name, "index-")) || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;

    const time_t age = time(NULL) - status.st_mtime;
    if (age > GONE_AFTER) {
        unlinkat(folder, name, 0);
    } else if (age > IDLE_AFTER && has_pages && status.st_size > 0) {
        int fd = openat(folder, name, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

        descriptor_close(&fd);
    }
    return has_pages && age <= IDLE_AFTER;
}

/*
 * Only one kernel keeps a mapping the same for all. So in a folder that machines may share, each has files of its own.
 * Returns how many machines use the folder.
 */
static uint64_t name_files(shared_files *files, const char *folder)
{
    DIR *listing = opendir(folder);
    uint64_t machines = 1;

    if (!listing)
        return machines;
    if (!rfi_is_on_local_disk(dirfd(listing))) {
        snprintf(files->ending, sizeof files->ending, "-%016" PRIx64, rfi_machine_id());
        for (const struct dirent *found; (found = readdir(listing));)
            if (!strstr(found->d_name, files->ending))
                machines += clear_unless_active(dirfd(listing), found->d_name);
    }
    closedir(listing);
    return machines;
}

static int open_file(const shared_files *files, const char *name)
{
    char path[PATH_MAX + 32];

    snprintf(path, sizeof path, "%s/%s%s", files->cache.folder, name, files->ending);
    return descriptor_lift(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
}

static uint64_t default_capacity(const cache *c, uint64_t machines)
{
    struct statvfs disk;
    struct stat pages;

    if (fstatvfs(c->pages_fd, &disk) != 0 || fstat(c->pages_fd, &pages) != 0)
        return MOST_DEFAULT_CAPACITY / machines;

    const uint64_t room = disk.f_bavail * disk.f_frsize + (uint64_t)pages.st_blocks * 512;
    return max_u64(min_u64(room / 2, MOST_DEFAULT_CAPACITY) / machines, LEAST_CAPACITY);
}

/* To pass the limit on a file's size would raise a signal. */
static rf_status choose_slots(cache *c, uint64_t capacity, rf_error *error)
{
    struct rlimit most = {.rlim_cur = RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &most);
    if (most.rlim_cur < 2 * MIB)
        return rf_error_set(error, RF_ERR_RESOURCE, "the cache needs a file of %" PRIu64 " bytes; raise `ulimit -f`",
                            2 * MIB);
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

static rf_status open_cache(shared_files *files, const char *folder, uint64_t capacity, rf_error *error)
{
    const uint64_t machines = name_files(files, folder);
    cache *c = &files->cache;

    *c = (cache){.folder = strdup(folder), .pages_fd = -1, .index_fd = -1};
    if (!c->folder)
        return rfi_error_no_memory(error);
    c->index_fd = open_file(files, "index");
    if (c->index_fd >= 0)
        c->pages_fd = open_file(files, "pages");
    if (c->pages_fd < 0)
        return rfi_cache_refuse_folder(folder, error);
    RETURN_ON_ERROR(choose_slots(c, capacity ? capacity : default_capacity(c, machines), error));
    if (prepare_index(c->index_fd, sizeof(cache_index)))
        c->index = map_index(c, c->index_fd, 0);
    return c->index ? RF_OK : rfi_cache_refuse_folder(folder, error);
}

static void free_files(shared_files *files)
{
    cache *c = &files->cache;

    if (c->index)
        munmap(c->index, rfi_index_bytes(c->slots));
    descriptor_close(&c->pages_fd);
    descriptor_close(&c->index_fd);
    free(c->folder);
    free(files);
}

/* With the lock held. */
static rf_status share(cache *c, const char *folder, uint64_t capacity, rf_error *error)
{
    shared_files *files = open_files;

    while (files && (files->capacity != capacity || strcmp(files->cache.folder, folder) != 0))
        files = files->next;
    if (!files) {
        files = calloc(1, sizeof *files);
        if (!files)
            return rfi_error_no_memory(error);

        const rf_status status = open_cache(files, folder, capacity, error);
        if (status != RF_OK) {
            free_files(files);
            return status;
        }
        files->capacity = capacity;
        files->next = open_files;
        open_files = files;
    }
    files->users++;
    *c = files->cache;
    c->shared = files;
    return RF_OK;
}

/* A child may close what it has inherited, so what it opens later must not count on that. */
static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    open_files = NULL;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

rf_status rfi_cache_open(cache *c, const char *root, uint64_t capacity, rf_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char named[PATH_MAX], folder[PATH_MAX];

    if (!rfi_cache_folder(named, root, LAYOUT))
        return rf_error_set(error, RF_ERR_FILE,
                            "URLs need a cache folder; set the option `cache_dir` or RINGFEED_CACHE");
    if (!realpath(named, folder))
        return rfi_cache_refuse_folder(named, error);
    clear_old_layout(named);
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);

    const rf_status status = share(c, folder, capacity, error);
    pthread_mutex_unlock(&lock);
    return status;
}

void rfi_cache_close(cache *c)
{
    shared_files *files = c->shared, **link = &open_files;

    *c = (cache){0};
    if (!files)
        return;
    pthread_mutex_lock(&lock);
    if (--files->users == 0) {
        while (*link && *link != files)
            link = &(*link)->next;
        if (*link)
            *link = files->next;
        free_files(files);
    }
    pthread_mutex_unlock(&lock);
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
    int index = open_file(c->shared, "index"), pages = open_file(c->shared, "pages");
    if (index >= 0 && pages >= 0 && prepare_index(index, rfi_index_bytes(touched)) && map_index(c, index, MAP_FIXED)) {
        dup3(index, c->index_fd, O_CLOEXEC);
        dup3(pages, c->pages_fd, O_CLOEXEC);
    }
    descriptor_close(&index);
    descriptor_close(&pages);
}

/*
 * The folder of indexes, under a bound on their total size. Unlike the object cache it is often in a home folder that
 * many machines share, so it maps no counter and does not rely on locks.
 */
#ifndef RF_IO_INDEX_CACHE_H
#define RF_IO_INDEX_CACHE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "io/remote/settings.h"

typedef struct {
    char folder[PATH_MAX];
    uint64_t bound; /* 0 for the default */
} index_cache;

/* `settings` may be NULL. False if there is no name for the folder. */
bool rfi_index_cache_open(index_cache *c, const store_settings *settings);

/* A file that says that an index is in use, to those who may not see a lock. All zero is none. */
typedef struct {
    char *path;
    pid_t owner;
} index_lease;

/*
 * Opens an index and marks it as used, or returns -1. It is not removed while the descriptor or a mapping of it lasts,
 * and the lease has not been ended.
 */
int rfi_index_cache_pin(const char *path, index_lease *lease);
void rfi_index_lease_end(index_lease *lease);

/* Counts a new index. Past the bound, it removes the least recently used of those that nobody has pinned. */
void rfi_index_cache_added(const index_cache *c, uint64_t size);

/* Removes a damaged index, unless someone has pinned it. */
void rfi_index_cache_discard(const index_cache *c, const char *path);

#endif

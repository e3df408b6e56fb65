/*
 * A folder of entries that all processes of a user share, under a cap on their total size.
 *
 * Nobody waits on a lock here without bound. flock() only tells that an entry is in use, since the kernel takes it back
 * from a process that dies, and one that has merely stopped is passed over.
 */
#ifndef RF_IO_REMOTE_CACHE_H
#define RF_IO_REMOTE_CACHE_H

#include <ringfeed.h>

typedef struct {
    char *folder;
    uint64_t capacity;
    struct cache_usage *usage;
} cache;

/* `root` may be NULL, and `capacity` 0. */
rf_status rfi_cache_open(cache *c, const char *root, uint64_t capacity, rf_error *error);
void rfi_cache_close(cache *c);

/* Made of a hash and a word, so that no name from outside ever becomes a path. */
typedef struct {
    char text[56];
} entry_name;

entry_name rfi_cache_name(const uint64_t key[2], const char *kind, uint64_t number);

/* For free(), or NULL. */
char *rfi_cache_path(const cache *c, const entry_name *name);

/* Opens the entry and marks it as used if it has `size` bytes. Otherwise -1. */
int rfi_cache_get(const cache *c, const entry_name *name, uint64_t size);

/* RF_UNKNOWN if there is no such entry. */
uint64_t rfi_cache_length(const cache *c, const entry_name *name);

static inline bool cache_has(const cache *c, const entry_name *name, uint64_t size)
{
    return rfi_cache_length(c, name) == size;
}

/*
 * Opens the entry for writing. If it is new, the least recently used make room for `size` bytes. With `to_pin`, it
 * returns RF_END if pinned entries would then leave too little for the rest.
 */
rf_status rfi_cache_put(const cache *c, const entry_name *name, uint64_t size, bool to_pin, int *fd, rf_error *error);

/* Whether to write the entry: nobody else does, or nobody has for `patience`. Writing or touching keeps the claim. */
bool rfi_cache_claim(int fd, uint64_t patience);
void rfi_cache_touch(int fd);
void rfi_cache_unclaim(int fd);

/* Keeps the entry from eviction while the descriptor, or a mapping of it, lasts. False if it has been evicted. */
bool rfi_cache_pin(int fd);

rf_status rfi_cache_write(const cache *c, int fd, uint64_t offset, const void *data, size_t size, rf_error *error);

/* Renames the entry, or with no `to` removes it, if it is still what `fd` is open on. */
void rfi_cache_settle(const cache *c, int fd, const entry_name *from, const entry_name *to);
void rfi_cache_remove(const cache *c, const entry_name *name);

#endif

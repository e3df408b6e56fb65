/*
 * The descriptors that handles keep between reads. A process keeps a bounded number, and closes the least recently used
 * to make room. A handle holds only a reference, so it can be moved by value, and opens its file again if need be.
 */
#ifndef RF_IO_DESCRIPTOR_CACHE_H
#define RF_IO_DESCRIPTOR_CACHE_H

#include <stdbool.h>
#include <stdint.h>

/* All zero is none. */
typedef struct {
    uint64_t entry;
    unsigned slot;
} cached_descriptor;

/* Gives a newly opened descriptor to the cache, which may close it at any time from now on. */
void rfi_descriptor_cache_add(cached_descriptor *cached, int fd);

/* Takes the descriptor out, so that nothing else can close it. -1 if it has been closed. */
int rfi_descriptor_cache_take(const cached_descriptor *cached);

/* Gives back what rfi_descriptor_cache_take() gave. */
void rfi_descriptor_cache_put_back(cached_descriptor *cached);

/* Another descriptor of the same file, for the caller to close. -1 if it has been closed. */
int rfi_descriptor_cache_copy(const cached_descriptor *cached);

/* Closes the descriptor, if it is still in the cache. */
void rfi_descriptor_cache_remove(cached_descriptor *cached);

/* Closes all that are not in use, for a process that has run out. False if there were none. */
bool rfi_descriptor_cache_clear(void);

#endif

/*
 * The object cache: pages of objects, which all processes of a user share under a cap.
 *
 * The pages lie in the slots of one file, which are handed out in a ring. So to evict costs nothing, the oldest go
 * first, and however scattered the pages are in their objects, they reach the disk in order. A second file, which all
 * have mapped, says what is in each slot. Nobody takes a lock to change it, and nothing in it is trusted: a page counts
 * only if it matches its checksum, which depends on the object and the place. Whatever a race, a crash or a disk has
 * spoilt is therefore just fetched again.
 */
#ifndef RF_IO_REMOTE_CACHE_H
#define RF_IO_REMOTE_CACHE_H

#include <ringfeed.h>

#include "base/number.h"

#define PAGE_BYTES (4 * KIB)

typedef struct {
    char *folder;
    uint64_t slots; /* as many as this process's cap allows */
    int pages_fd, index_fd;
    struct cache_index *index;
    struct shared_files *shared;  /* owns the above */
    _Atomic uint64_t warm_streak; /* the latest runs that needed no rfi_cache_page_in() */
} cache;

/* `root` may be NULL, and `capacity` 0. */
rf_status rfi_cache_open(cache *c, const char *root, uint64_t capacity, rf_error *error);
void rfi_cache_close(cache *c);

/* If someone has removed the folder, gives back the room of its files and goes on in new ones. */
void rfi_cache_follow_folder(const cache *c);

/* In bytes. It is less than the cap after the disk has been found full. */
uint64_t rfi_cache_capacity(const cache *c);

/* Some pages of the object that `key` names, by their numbers. */
typedef struct {
    uint64_t key[2];
    uint64_t begin, end;
} page_run;

static inline bool run_is_empty(page_run run)
{
    return run.begin >= run.end;
}

static inline page_run first_page_of(page_run run)
{
    run.end = run.begin + 1;
    return run;
}

/* Reads from the start of the run as far as pages are there, and returns how many. Damaged ones set `*damaged`. */
uint64_t rfi_cache_read(const cache *c, page_run run, void *data, bool *damaged);

/* Stores whole pages, whoever has claimed them, and wakes those who wait. */
rf_status rfi_cache_write(const cache *c, page_run run, const void *data, rf_error *error);

typedef enum {
    PAGES_MISSING, /* some are neither stored nor on their way */
    PAGES_COMING,  /* some are queued or claimed */
    PAGES_STORED,
} page_presence;

page_presence rfi_cache_presence(const cache *c, page_run run);

/* Has the kernel read stored pages from the cache's own disk. False if there is no need. */
bool rfi_cache_page_in(cache *c, page_run run);

void rfi_cache_forget(const cache *c, page_run run);

/* Forgets those that are damaged. */
void rfi_cache_scrub(const cache *c, page_run run);

/*
 * cache_claims.c: how processes agree on who fetches a page. One that has queued it means to, and others then leave it
 * out of their hints, but anyone may claim it. Either lasts until the page is written, or its holder dies or has not
 * renewed it for some seconds.
 */

/* These narrow `*run` to the first pages in a row that they could take, which may be none. */
void rfi_cache_queue(const cache *c, page_run *run);
rf_status rfi_cache_claim(const cache *c, page_run *run, rf_error *error);

void rfi_cache_unqueue(const cache *c, page_run run);
void rfi_cache_renew(const cache *c, page_run run);
void rfi_cache_unclaim(const cache *c, page_run run);

/* Waits while the run's first page is claimed. Returns RF_END if it was not, and an error if it is interrupted. */
rf_status rfi_cache_wait(const cache *c, page_run run, rf_error *error);

#endif

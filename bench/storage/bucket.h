/* ListObjectsV2 for the benchmark's server. */
#ifndef RF_BENCH_STORAGE_BUCKET_H
#define RF_BENCH_STORAGE_BUCKET_H

#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

static inline uint64_t tag_of(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec + status->st_ino;
}

/* Undoes a URL's escapes, in place. */
void unescape(char *text);

/* A page of XML, for free(). The folder is walked only when it is not the one that was last listed. */
char *list_bucket(const char *folder, char *query);

#endif

/* Records in a temporary file, grouped into buckets by the leading bits of their keys. */
#ifndef RF_TASKS_BUCKETS_H
#define RF_TASKS_BUCKETS_H

#include <string.h>

#include <ringfeed.h>

#include "base/bytes.h"

enum { KEY_BITS = 64, MOST_BUCKET_BITS = 8, MOST_BUCKETS = 1 << MOST_BUCKET_BITS };

/* A record is this and then its data, with no padding. */
typedef struct __attribute__((packed)) {
    uint64_t key;
    uint32_t size; /* of the data */
} record_head;

static inline record_head record_head_at(const unsigned char *record)
{
    record_head head;

    memcpy(&head, record, sizeof head);
    return head;
}

static inline const unsigned char *record_after(const unsigned char *record)
{
    return record + sizeof(record_head) + record_head_at(record).size;
}

/* The `count` bits of a key that follow its first `skipped`. Their sum is at most KEY_BITS. */
static inline uint64_t key_bits(uint64_t key, unsigned skipped, unsigned count)
{
    if (count == 0)
        return 0;
    return key << skipped >> (KEY_BITS - count);
}

/* Where a run of one bucket's records lies in the file. All zero is none. */
typedef struct {
    uint64_t offset, size;
} bucket_chunk;

typedef struct {
    bucket_chunk last;
    uint64_t records, size;
    size_t buffered;
} bucket;

typedef struct {
    const char *folder;
    int fd;
    uint64_t size;
    unsigned shared_bits; /* the leading bits, in which all keys agree */
    unsigned bits;        /* the next ones, which choose the bucket */
    unsigned char *buffers;
    size_t buffer_size;
    bucket buckets[MOST_BUCKETS];
} bucket_file;

/* The file has no name, so not even a crash leaves it behind. Close it whatever the result. */
rf_status rfi_buckets_open(bucket_file *f, const char *folder, unsigned shared_bits, unsigned bits, uint64_t memory,
                           rf_error *error);
rf_status rfi_buckets_add(bucket_file *f, record_head head, const void *data, rf_error *error);

/* Ends the adding, and frees its memory. From now on the file can be read, by forks too. */
rf_status rfi_buckets_finish(bucket_file *f, rf_error *error);

/* Appends the records of `*chunk`, and moves that to the chunk before it. Begin with a bucket's `last`. */
rf_status rfi_buckets_read(const bucket_file *f, bucket_chunk *chunk, bytes *records, rf_error *error);

void rfi_buckets_close(bucket_file *f);

#endif

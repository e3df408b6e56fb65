/* Reads a run of buckets in the order of their keys, within a budget of memory. No two keys may be equal. */
#ifndef RF_TASKS_BUCKET_READER_H
#define RF_TASKS_BUCKET_READER_H

#include "tasks/buckets.h"

/* The buckets of a file that are yet to be read. */
typedef struct {
    const bucket_file *file;
    size_t next, end;
} bucket_range;

/* Set the first three members, and leave the rest zero. */
typedef struct {
    bucket_range range;
    uint64_t memory;
    const rf_task *task; /* may give up during a long split; NULL in a worker, which is simply stopped */

    struct bucket_split *split; /* the innermost, of those buckets that were too large */
    bytes records;              /* of the bucket that is being read */
    bytes order, cells;
    size_t next, count;
} bucket_reader;

/* Gives the next record, which is good until the next call, or RF_END. */
rf_status rfi_bucket_reader_next(bucket_reader *r, const unsigned char **record, rf_error *error);
void rfi_bucket_reader_close(bucket_reader *r);

#endif

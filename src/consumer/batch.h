/* Batches as the caller holds them, and the buffer pool that owns their memory until the last is released. */
#ifndef RF_CONSUMER_BATCH_H
#define RF_CONSUMER_BATCH_H

#include <unistd.h>

#include "pool/batch.h"

typedef struct buffer_pool buffer_pool;

struct buffer_pool {
    free_list free_list;
    segment segment;
    schema schema;
    size_t batches;
    pid_t pid;        /* of the process that opened it */
    const bool *home; /* if not NULL, says whether this is that process without a system call */
};

/* With a segment that has `control_size` bytes for the control block. */
buffer_pool *rfi_buffer_pool_open(const schema *fields, size_t control_size, rf_error *error);

/* No worker may be running. Batches that the caller holds stay valid, and the last of them frees the buffer pool. */
void rfi_buffer_pool_close(buffer_pool *d);

rf_batch *rfi_buffer_pool_grow(buffer_pool *d, rf_error *error);

/* A free batch, or a new one. Its buffer holds whatever it last held. */
static inline rf_batch *buffer_pool_take(buffer_pool *d, rf_error *error)
{
    /* A worker may have grown the buffer into memory that could not be mapped here when its result came back. */
    if (segment_sync(&d->segment, error) != RF_OK)
        return NULL;

    rf_batch *batch = (rf_batch *)free_list_take(&d->free_list);

    return batch ? batch : rfi_buffer_pool_grow(d, error);
}

/* Takes back a batch that the caller never had. Accepts NULL. */
static inline void buffer_pool_put(buffer_pool *d, rf_batch *batch)
{
    if (batch)
        free_list_put(&d->free_list, &batch->item);
}

/* False in a fork of the process that opened the buffer pool. The memory is still that process's, and must be left
 * alone. */
static inline bool buffer_pool_is_home(const buffer_pool *d)
{
    return d->home ? *d->home : getpid() == d->pid;
}

#endif

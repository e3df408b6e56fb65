/* Batches as the caller holds them, and the depot that owns their memory until the last is released. */
#ifndef RF_CONSUMER_BATCH_H
#define RF_CONSUMER_BATCH_H

#include <unistd.h>

#include "batch/table.h"
#include "ipc/buffer.h"
#include "ipc/shelf.h"

typedef struct depot depot;

struct rf_batch {
    shelf_item item; /* first */
    depot *depot;
    buffer buffer;
    table table; /* a view, once it has been filled */
    uint64_t epoch;
    size_t real;
};

struct depot {
    shelf shelf;
    segment segment;
    schema schema;
    size_t batches;
    pid_t pid;        /* of the process that opened it */
    const bool *home; /* if not NULL, says whether this is that process without a system call */
};

/* With a segment that has `control_size` bytes for the board. */
depot *rfi_depot_open(const schema *fields, size_t control_size, rf_error *error);

/* No worker may be running. Batches that the caller holds stay valid, and the last of them frees the depot. */
void rfi_depot_close(depot *d);

rf_batch *rfi_depot_make(depot *d, rf_error *error);

/* A free batch, or a new one. Its buffer holds whatever it last held. */
static inline rf_batch *depot_take(depot *d, rf_error *error)
{
    /* A worker may have grown the buffer into memory that could not be mapped here when its result came back. */
    if (segment_sync(&d->segment, error) != RF_OK)
        return NULL;

    rf_batch *batch = (rf_batch *)shelf_take(&d->shelf);

    return batch ? batch : rfi_depot_make(d, error);
}

/* Takes back a batch that the caller never had. Accepts NULL. */
static inline void depot_put(depot *d, rf_batch *batch)
{
    if (batch)
        shelf_put(&d->shelf, &batch->item);
}

/* False in a fork of the process that opened the depot. The memory is still that process's, and must be left alone. */
static inline bool depot_is_home(const depot *d)
{
    return d->home ? *d->home : getpid() == d->pid;
}

#endif

/* A batch as a caller holds it, or as a worker lends it to a callback. */
#ifndef RF_POOL_BATCH_H
#define RF_POOL_BATCH_H

#include "batch/table.h"
#include "ipc/buffer.h"
#include "ipc/free_list.h"

struct rf_batch {
    free_item item;              /* first */
    struct buffer_pool *buffers; /* NULL if it is lent */
    buffer buffer;
    table table; /* a view, once it has been filled */
    uint64_t epoch;
    size_t real;
};

#endif

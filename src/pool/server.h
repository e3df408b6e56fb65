/* Turns a request into its result. A worker process runs one; with no workers, so does the caller. */
#ifndef RF_POOL_SERVER_H
#define RF_POOL_SERVER_H

#include "graph/window.h"
#include "ipc/buffer.h"
#include "pool/control_block.h"

/* A shard that this worker has open. */
typedef struct {
    window window;
    bytes opening;   /* it holds for later epochs too */
    uint64_t serial; /* of the request that comes next */
    bool ended;
} open_shard;

typedef struct {
    load load; /* first, so that its watch finds the rest */
    const loader_context *context;
    const settings *settings;
    worker_record *record;
    rf_reader *reader; /* NULL if it could not be opened: `error` then says why */
    rf_error error;

    buffer buffer;
    table out, raw; /* in shared memory, with the fields of the source and of its base */
    scratch staged; /* what is read here and transformed here */
    bytes scrap;    /* indices, or a cursor */
    shuffle order;
    bool has_epoch;

    open_shard **shards; /* this rank's and the spare; NULL where not open here */
} server;

/* Runs the source's worker_open. If that fails, every request gets its error. */
void rfi_server_open(server *s, const loader_context *context, unsigned index);
void rfi_server_close(server *s);

void rfi_server_serve(server *s, const request *t, result *r);

#endif

/* Turns a request into its result. A worker process runs one; with no workers, so does the caller. */
#ifndef RF_POOL_SERVER_H
#define RF_POOL_SERVER_H

#include "graph/window.h"
#include "ipc/buffer.h"
#include "plan/mix_history.h"
#include "pool/control_block.h"

/* A shard that this worker has open. */
typedef struct {
    window window;
    bytes opening;       /* which its share points into */
    mix_history history; /* likewise */
    uint64_t serial;     /* of the request that comes next */
} open_shard;

typedef struct {
    load load; /* first, so that its watch finds the rest */
    const loader_context *context;
    const settings *settings;
    worker_record *record;
    rf_reader *reader; /* NULL if it could not be opened: `error` then says why */
    rf_error error;

    buffer buffer;
    table out, raw;  /* in shared memory, with the fields of the source and of its base */
    scratch skipped; /* rows that a resume goes past */
    bytes views;     /* a table for each block of an assembly */
    bytes scrap;     /* indices, or a cursor */
    shuffle order;
    bool has_origins; /* its rows carry them */
    bool restored;    /* it has been given what a map-style source carries */
    bool has_epoch;
    uint64_t epoch; /* that the hook was last told */
    uint64_t rows;  /* read since a batch was last counted */

    open_shard **shards; /* this rank's and the spare; NULL where not open here */
} server;

/* Runs the source's worker_open. If that fails, every request gets its error. */
void rfi_server_open(server *s, const loader_context *context, unsigned index);
void rfi_server_close(server *s);

void rfi_server_serve(server *s, const request *t, result *r);

/* The rest is shared by the server's files. */

/* Has the hook know of `epoch`, and the callbacks of `pass`. The two differ only in a stream that continues. */
rf_status rfi_server_enter_epoch(server *s, uint64_t epoch, uint64_t pass);

/* read.c. RF_AGAIN if the request is stale. */
rf_status rfi_server_read(server *s, const request *t, result *r);
void rfi_server_drop_shard(server *s, size_t number);

/* lookahead.c: for a reader that is due, before it fetches the request's `indices`. */
void rfi_server_read_ahead(server *s, const request *t, const uint64_t *indices);

/* collate.c: adds attachments to `s->out`. */
rf_status rfi_server_collate(server *s, const request *t, result *r);

/* assemble.c: leaves the batch in `s->out`. */
rf_status rfi_server_assemble(server *s, const request *t);
void rfi_server_free_views(server *s);

#endif

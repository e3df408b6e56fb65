/*
 * Runs a process's fetches side by side, on one thread that ends soon after the last. Transfers so go on while the
 * reader decodes or sleeps. A fork starts with none, and never uses its parent's connections.
 */
#ifndef RF_IO_REMOTE_ENGINE_H
#define RF_IO_REMOTE_ENGINE_H

#include "base/error.h"
#include "io/remote/fetch.h"

/* Loads libcurl. It comes before the others. */
rf_status rfi_engine_load(rf_error *error);

/* Starts the fetch. A detached one is from malloc(), and may be ended at once if there are too many. */
void rfi_engine_post(fetch *f);

/* Returns `f->status`, and leaves its error in `f->error`, after the URL. It cancels the fetch if rfi_pulse() fails. */
rf_status rfi_engine_wait(fetch *f);

/* In place of waiting, for a fetch that is no longer wanted. It may have ended. */
void rfi_engine_cancel(fetch *f);

/* Posts it and waits. `error` may be NULL, where a failure is not yet one for the caller. */
static inline rf_status engine_run(fetch *f, rf_error *error)
{
    rfi_engine_post(f);
    return rfi_engine_wait(f) == RF_OK ? RF_OK : rfi_error_copy(error, &f->error);
}

/* Drops the client's detached fetches, giving those under way `grace`. With no others left, closes all connections. */
void rfi_engine_leave(store_client *c, uint64_t grace);

#endif

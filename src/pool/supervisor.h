/*
 * The supervisor: a single-threaded process that forks the workers, replaces those that die, and takes everything down
 * when the caller goes. A worker forked from it starts from the caller's image as it was at open, whatever threads or
 * devices the caller has started since.
 */
#ifndef RF_POOL_SUPERVISOR_H
#define RF_POOL_SUPERVISOR_H

#include "pool/control_block.h"

/* Names the shared memory, the socket and the eventfd to a supervisor that is started by exec. */
#define SUPERVISOR_VARIABLE "RINGFEED_SUPERVISOR"

/* How long workers get to finish a callback and run worker_close. */
#define CLOSING_GRACE SECOND

/*
 * Sends a byte on `socket` when it is ready, and takes one as a sign that the orders on the control block have changed.
 * Returns when the loader has closed. A failure is on the control block too.
 */
rf_status rfi_supervise(const loader_context *context, int socket, rf_error *error);

/* Posts a failure that ends the loader. Only the first counts. */
void rfi_supervisor_fail(const loader_context *context, const rf_error *failure);

#endif

/* A worker process: it claims requests and serves them until it is told to stop. */
#ifndef RF_POOL_WORKER_H
#define RF_POOL_WORKER_H

#include "pool/control_block.h"

void rfi_worker_run(const loader_context *context, unsigned index);

#endif

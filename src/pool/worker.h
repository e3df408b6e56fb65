/* A worker process: it claims tickets and serves them until it is told to stop. */
#ifndef RF_POOL_WORKER_H
#define RF_POOL_WORKER_H

#include "pool/board.h"

void rfi_worker_run(const workshop *shop, unsigned index);

#endif

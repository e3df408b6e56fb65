/* The caller's hold on the supervisor: starting it, asking after it and ending it. */
#ifndef RF_POOL_WORKER_POOL_H
#define RF_POOL_WORKER_POOL_H

#include <sys/types.h>

#include "pool/control_block.h"

typedef struct {
    const loader_context *context;
    pid_t pid; /* 0 if there is no supervisor to reap */
    int pidfd; /* -1 where the kernel has none */
    int socket;
    int wait_status;  /* -1 if someone else reaped it */
    bool had_threads; /* the caller did, when it forked */
} worker_pool;

/* Returns once the supervisor is ready. `exec` and `timeout` are the options'. Call rfi_worker_pool_stop() in any case.
 */
rf_status rfi_worker_pool_start(worker_pool *c, const loader_context *context, const char *const *exec,
                                uint64_t timeout, rf_error *error);

/* Orders that the workers below `count` run, and no others. */
void rfi_worker_pool_resize(worker_pool *c, unsigned count);

/* Fails if the supervisor has died. */
rf_status rfi_worker_pool_check(worker_pool *c, rf_error *error);

void rfi_worker_pool_stop(worker_pool *c);

/* Closes the descriptors and leaves the processes be, as a fork of the caller must. */
void rfi_worker_pool_forget(worker_pool *c);

#endif

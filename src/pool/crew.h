/* The caller's hold on the supervisor: starting it, asking after it and ending it. */
#ifndef RF_POOL_CREW_H
#define RF_POOL_CREW_H

#include <sys/types.h>

#include "pool/board.h"

typedef struct {
    const workshop *shop;
    pid_t pid; /* 0 if there is no supervisor to reap */
    int pidfd; /* -1 where the kernel has none */
    int socket;
    int wait_status;  /* -1 if someone else reaped it */
    bool had_threads; /* the caller did, when it forked */
} crew;

/* Returns once the supervisor is ready. `exec` and `timeout` are the options'. Call rfi_crew_stop() in any case. */
rf_status rfi_crew_start(crew *c, const workshop *shop, const char *const *exec, uint64_t timeout, rf_error *error);

/* Orders that the workers below `count` run, and no others. */
void rfi_crew_resize(crew *c, unsigned count);

/* Fails if the supervisor has died. */
rf_status rfi_crew_check(crew *c, rf_error *error);

void rfi_crew_stop(crew *c);

/* Closes the descriptors and leaves the processes be, as a fork of the caller must. */
void rfi_crew_forget(crew *c);

#endif

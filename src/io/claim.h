/*
 * Lets one process make a file while the others wait, on one machine or on several that share the folder. It only saves
 * work: at worst several go ahead, so what they do must be safe without it.
 */
#ifndef RF_IO_CLAIM_H
#define RF_IO_CLAIM_H

#include <pthread.h>
#include <semaphore.h>

#include <ringfeed.h>

#define CLAIM_ENDING ".claim"

/* It must not be moved. */
typedef struct {
    const char *path;
    unsigned round; /* how many have given no sign of life before this one */
    int fd;         /* -1 unless the claim is held */
    bool beats;
    pthread_t heart;
    sem_t released;
} claim;

/*
 * Takes the claim to `path`, or waits until its holder has released it. One who is dead or stopped is passed over.
 * Either way, look for the file next, and then release the claim. It fails only if it is interrupted.
 *
 * A thread runs while the claim is held, so do not fork.
 */
rf_status rfi_claim_take_or_wait(claim *c, const char *path, rf_error *error);
void rfi_claim_release(claim *c);

#endif

/*
 * Decides when each fetch starts, is tried again and ends. Only the engine's thread uses it. A step costs the logarithm
 * of the number of fetches, so a deep read-ahead does not slow the requests.
 */
#ifndef RF_IO_REMOTE_SCHEDULER_H
#define RF_IO_REMOTE_SCHEDULER_H

#include "io/remote/fetch_queue.h"
#include "io/remote/network.h"
#include "io/remote/throttle.h"

#if RF_WITH_CURL

typedef struct {
    network network;
    throttle throttle;
    fetch_queue waiting; /* for a place: first those that someone waits for, and then the others by `due` */
    fetch_queue timers;  /* all the rest, by when they next need a look */
    fetch *done;         /* a list, for the engine to hand back */

    uint64_t numbered;
    uint64_t places;       /* of fetches that have started. One keeps its place through its pauses */
    uint64_t awaited;      /* those of them that are not detached */
    uint64_t bytes;        /* that they asked for */
    uint64_t transfers;    /* those of them that do not pause */
    uint64_t backed_up_at; /* since when some have been waiting for a place, or 0 */
    bool exiting;
} scheduler;

rf_status rfi_scheduler_open(scheduler *s, rf_error *error);

/* It must have no fetch left. */
void rfi_scheduler_close(scheduler *s);

void rfi_scheduler_add(scheduler *s, fetch *f);

/* Ends the fetch at once, unless it is done. */
void rfi_scheduler_cancel(scheduler *s, fetch *f);

/* Goes through all fetches, after a change to `exiting` or to a client's `dropping`. */
void rfi_scheduler_review(scheduler *s);

/* Does what can be done now. Returns the time until which only the network can need attention. */
uint64_t rfi_scheduler_work(scheduler *s);

#endif
#endif

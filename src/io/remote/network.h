/* libcurl's transfers, driven by epoll, so that only those with something to do cost anything. */
#ifndef RF_IO_REMOTE_NETWORK_H
#define RF_IO_REMOTE_NETWORK_H

#include "io/remote/curl.h"

#if RF_WITH_CURL

#include <sys/epoll.h>

enum { MOST_EVENTS = 128 };

typedef struct {
    CURLM *multi; /* NULL while it is closed */
    int epoll, wake;
    uint64_t deadline;    /* libcurl's, or RF_UNLIMITED */
    uint64_t connections; /* how many libcurl may keep */
    uint64_t drained;     /* all that had come by this time has been taken */

    uint64_t slept_at;
    int event_count;
    struct epoll_event events[MOST_EVENTS];
} network;

/* It must not move while it is open. */
rf_status rfi_network_open(network *n, rf_error *error);
void rfi_network_close(network *n);

/* For the child of a fork. To close would say goodbye on connections that are still the parent's. */
void rfi_network_forget(network *n);

/* Sees to it that this many connections are kept for the next request. */
void rfi_network_keep(network *n, uint64_t connections);

/* Sleeps until something comes, it is woken, or it is `until`. It does not enter libcurl. */
void rfi_network_sleep(network *n, uint64_t until);

/* Any thread may call it. */
void rfi_network_wake(network *n);

/* Takes what has come, and sends what is new. */
void rfi_network_move(network *n);

/* The next fetch whose transfer has ended, or NULL. */
fetch *rfi_network_ended(network *n, CURLcode *result);

#endif
#endif

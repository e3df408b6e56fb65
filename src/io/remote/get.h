/*
 * A small object in one request, straight into memory. It needs no listing and no probe. Nothing tells its versions
 * apart, so what is cached of it serves only this run.
 */
#ifndef RF_IO_REMOTE_GET_H
#define RF_IO_REMOTE_GET_H

#include "io/remote/fetch.h"

typedef struct {
    fetch fetch;
    uint64_t limit;
    bool too_large; /* it has more than `limit` bytes, and `body` is incomplete */
    bool posted, waited;
    bool claimed;
    page_run first; /* its first page in the cache */
    bytes body;
    char url[];
} object_get;

/* Starts the request, unless the object is cached or on its way. NULL when memory runs out. */
object_get *rfi_get_start(store_client *c, const service *s, const char *url, uint64_t limit);

/* May be called again. It is RF_ERR_SAMPLE if there is no such object, and another error if the server fails. */
rf_status rfi_get_wait(object_get *get, rf_error *error);

/* Cancels its request if need be. */
void rfi_get_free(object_get *get);

/*
 * A hint that some worker will get the URL. Returns roughly the object's bytes, or 0 if it is at hand. A failure is
 * left for rfi_get_wait() to meet.
 */
uint64_t rfi_get_prefetch(store_client *c, const service *s, const char *url, uint64_t limit);

#endif

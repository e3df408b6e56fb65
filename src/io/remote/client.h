/* What the objects of one source share: the settings, the keys and the cache. It owns the objects. */
#ifndef RF_IO_REMOTE_CLIENT_H
#define RF_IO_REMOTE_CLIENT_H

#include "base/bytes.h"
#include "io/remote/cache.h"
#include "io/remote/listing.h"
#include "io/remote/service.h"

typedef struct store_client {
    service services[SCHEME_COUNT];
    cache cache;
    uint64_t tries, stall;
    uint64_t connections;      /* for large ranges */
    uint64_t most_connections; /* for small ones, if the demand is there */
    uint64_t salt;             /* stands for the version of an object whose server tells none */
    _Atomic bool answered;     /* some server has been reached */
    _Atomic uint64_t dropping; /* when not 0, the time at which fetches that nobody waits for are dropped */
    size_t detached;           /* how many of those there are; under the engine's lock */
    uint64_t counted_by;       /* the engine's generation, since a fork starts with none */

    _Atomic uint64_t mean_get; /* the size of the objects of get.h so far */
    _Atomic bool stamps_hold;  /* the latest object of a manifest had the tag that this gives for it */

    bytes objects; /* pointers to them */

    /* Used only while the source opens, and so by one thread. */
    _Atomic bool opening;
    listing listed;                 /* the latest, since more than one format may ask for it */
    struct shared_answers *answers; /* from the first question on */
} store_client;

/* Makes `*client` if it is NULL, and sets up the URL's service. */
rf_status rfi_client_prepare(store_client **client, const store_settings *settings, const char *url,
                             const service **chosen, rf_error *error);

void rfi_client_opened(store_client *c);
void rfi_client_free(store_client *c);

#endif

/* Asking a store for the names under prefixes, with many pages under way at once. */
#ifndef RF_IO_REMOTE_PAGER_H
#define RF_IO_REMOTE_PAGER_H

#include "io/remote/client.h"

typedef struct {
    char *url;      /* what the objects' URLs begin with */
    bool one_level; /* a subfolder is one entry, unless the server cannot do that */
    listing found;  /* sorted; the caller frees it whatever the result */
} prefix_listing;

typedef struct {
    store_client *client;
    const service *service;
    uint64_t most_pages; /* of all prefixes together; 0 is no limit */
    long code;           /* is set to the status of the answer that has failed */
} pager;

/* Returns RF_END, with what it has found so far, if more than `most_pages` are needed. */
rf_status rfi_pager_list(pager *p, prefix_listing *prefixes, size_t count, rf_error *error);

#endif

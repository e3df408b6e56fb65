/* One answer of a store's API, such as a page of a listing, in memory. */
#ifndef RF_IO_REMOTE_PAGE_H
#define RF_IO_REMOTE_PAGE_H

#include "io/remote/engine.h"

typedef struct {
    fetch fetch;
    bytes text;
    char *link; /* the Link header, or NULL */
} page;

page rfi_page_of(store_client *c, const service *s, const char *url, const char *query);

/* Waits for a page whose fetch has been posted, and ends its text with a NUL. */
rf_status rfi_page_wait(page *p, rf_error *error);
void rfi_page_free(page *p);

#endif

/* Where a fetch's next try goes, and when, by what earlier answers have taught this process and its forks. */
#ifndef RF_IO_REMOTE_ROUTE_H
#define RF_IO_REMOTE_ROUTE_H

#include <ringfeed.h>

enum { LONGEST_WORD = 48 };

/* All zero is a fetch that has not begun. */
typedef struct {
    char region[LONGEST_WORD + 1]; /* the bucket's, if the server has named another than the service's */
    char cause[LONGEST_WORD + 1];  /* the server's code for its latest refusal, such as NoSuchKey */
    bool moved;                    /* it has been sent to another region */
    bool resolving;                /* this try expects a redirect, and so asks for no range */
    bool direct;                   /* the address is known to give the data itself */
    bool remembered;               /* the redirect is one that another fetch has followed */
    int stale;                     /* how many of those have been refused in a row */
    uint64_t linked_tag;           /* the object's version by the word of the server that redirects, or 0 */
    uint64_t claim;                /* if not 0, others wait for it to follow the redirects */
} fetch_route;

struct fetch;

/* Before each try. It returns RF_AGAIN, and sets `f->not_before`, if the try must wait. */
rf_status rfi_route_choose(struct fetch *f);

/* The try has been answered with a redirect. */
void rfi_route_redirected(struct fetch *f);

/* The try has been answered with data, so other ranges of the object can go the same way. */
void rfi_route_arrived(struct fetch *f);

/* Has the next try start over. With `forget`, no other fetch goes where this one was redirected to. */
void rfi_route_restart(struct fetch *f, bool forget);

/* Stops holding the others up. */
void rfi_route_release(struct fetch *f);

/* Keeps all requests from the host of the latest try until then. */
void rfi_route_pause(const struct fetch *f, uint64_t until);

/* Sends the bucket's requests to the region whose name `text` begins with. False if that would change nothing. */
bool rfi_route_move(struct fetch *f, const char *text);

/* response.c: a header of the answer at hand, for the fetch's kind; or NULL. It is valid until the next call. */
const char *rfi_fetch_header(const struct fetch *f, const char *name);

#endif

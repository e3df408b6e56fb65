/* One GET, with its retries and redirects. What is done with the answer is up to its kind. */
#ifndef RF_IO_REMOTE_FETCH_H
#define RF_IO_REMOTE_FETCH_H

#include "io/remote/client.h"
#include "io/remote/route.h"

/* The head of an answer with the status 200, 206 or 416. */
typedef struct {
    bool partial, out_of_range;
    uint64_t first; /* where in the object the body begins */
    uint64_t size;  /* of the whole object, or RF_UNKNOWN */
    uint64_t tag;   /* a hash of the ETag, or else of the time of change; 0 if there is neither */
    bool weak;      /* the object could change and keep this tag */
} answer;

typedef struct fetch fetch;

/* These run on the engine's thread. An error goes in `f->error`, and ends the fetch at once. */
typedef struct {
    /* Before each try: RF_OK to ask, RF_END if there is no need, or RF_AGAIN to be called again shortly. */
    rf_status (*begin)(fetch *f);

    /* RF_OK for more, or RF_END if that is all it needs. RF_AGAIN from `head` starts over with `begin`. */
    rf_status (*head)(fetch *f, const answer *a);
    rf_status (*body)(fetch *f, const unsigned char *data, size_t size);

    void (*tick)(fetch *f); /* about once a second; may be NULL */
    void (*end)(fetch *f);  /* once, with `status` set; may be NULL */
} fetch_kind;

struct fetch {
    const fetch_kind *kind;
    store_client *client;
    const service *service;
    const char *url, *query;
    uint64_t from, to; /* the range, unless `to` is 0. The kind advances `from`, and a try that does is free */
    uint64_t due;      /* detached ones start in this order */
    bool detached;     /* nobody waits for it: it gives up sooner, and the engine frees it */

    rf_status status;
    long code; /* of the latest answer */
    rf_error error;

    /* The engine's. */
    fetch *next;
    struct fetch_queue *queue;
    size_t index;    /* in that */
    uint64_t number; /* in the order of posting */
    uint64_t bytes, sent_at;
    struct transfer *transfer;
    fetch_route route;
    char *redirect;
    uint64_t tries, not_before, ticked;
    int redirects;
    bool strayed; /* a redirect has led to another host */
    bool started, done, returned;
};

static inline void fetch_end(fetch *f, rf_status status)
{
    f->status = status;
    f->done = true;
    if (f->kind->end)
        f->kind->end(f);
}

static inline rf_status refuse_at_exit(rf_error *error)
{
    return rf_error_set(error, RF_ERR_FILE, "the process is exiting");
}

#endif

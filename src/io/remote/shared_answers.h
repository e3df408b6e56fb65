/*
 * Lets the processes of a machine that open the same name at the same time ask a server only once for a listing or for
 * sizes. One takes another's answer only if that was asked for after its own opening began, so it is never stale.
 */
#ifndef RF_IO_REMOTE_SHARED_ANSWERS_H
#define RF_IO_REMOTE_SHARED_ANSWERS_H

#include <ringfeed.h>

#include "base/bytes.h"

typedef struct shared_answers shared_answers;

/* At the start of an opening. `cache_folder` is that of the objects. It gives NULL if nothing can be shared. */
shared_answers *rfi_answers_join(const char *cache_folder, const char *url);
void rfi_answers_leave(shared_answers *a);

typedef struct {
    uint64_t key; /* a hash of all that the answer depends on */
    void *context;

    rf_status (*ask)(void *context, rf_error *error);

    /* After `ask` has given RF_OK or RF_END. False if the answer is not to be shared. */
    bool (*save)(void *context, rf_status status, bytes *saved);

    /* In place of `ask`, with what another has saved. */
    rf_status (*load)(void *context, const bytes *saved, rf_error *error);
} question;

/* Returns the status of `ask` or `load`. `a` may be NULL. */
rf_status rfi_answers_get(shared_answers *a, const question *q, rf_error *error);

#endif

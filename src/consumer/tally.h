/* Counts what is delivered of each source, for rf_loader_progress(). */
#ifndef RF_CONSUMER_TALLY_H
#define RF_CONSUMER_TALLY_H

#include "graph/outline.h"
#include "plan/state.h"
#include "pool/batch.h"

typedef struct {
    progress_list list; /* the outline's names in their order, and then any others that a state had */
    const outline *outline;
    size_t tokens;   /* the field that has them, or SIZE_MAX */
    bool by_origins; /* otherwise all rows are of the first source */
    bool looks;      /* at the rows, for either of those */
} tally;

/* `saved` may be NULL. Free the list whatever the result. */
rf_status rfi_tally_open(tally *t, const outline *o, const rf_options *options, const state *saved, rf_error *error);

void rfi_tally_begin_pass(tally *t, uint64_t pass);
void rfi_tally_rows(tally *t, const rf_batch *batch);

static inline void tally_batch(tally *t, const rf_batch *batch, uint64_t pass)
{
    if (t->list.pass != pass + 1 && batch->real)
        rfi_tally_begin_pass(t, pass);
    if (t->looks)
        rfi_tally_rows(t, batch);
    else
        t->list.sources->samples += batch->real;
}

#endif

/* One piece of loading: what its callbacks are told, and what became of its bad samples. */
#ifndef RF_GRAPH_LOAD_H
#define RF_GRAPH_LOAD_H

#include "base/bytes.h"
#include "batch/sample.h"

/* What is about to run. A fault is attributed to the sample only where there is one. */
typedef enum {
    DOING_SAMPLE, /* a callback for this sample */
    DOING_BATCH,  /* a callback for several, from this one on */
    DOING_OPEN,   /* opening a shard, or seeking in it */
    DOING_REPLAY  /* reading again what has been read before */
} doing;

typedef struct load load;

struct load {
    uint64_t epoch;
    uint64_t key;    /* of the random streams */
    uint64_t shards; /* 0 for a map-style source */
    int worker;
    bool skip;      /* a bad sample becomes a note */
    bool singly;    /* one sample a callback where the source allows, to find which one kills its worker */
    bool replaying; /* nothing read now is new */
    bool nested;    /* for a wrapper, whose own load names the sample */
    bytes notes;
    rf_error *error;

    /* Called before each callback; false calls the load off. May be NULL. */
    bool (*watch)(load *self, doing what, uint64_t sample);
};

/* Returns RF_OK, or fails if the load has been called off. */
static inline rf_status load_announce(load *l, doing what, uint64_t sample)
{
    l->error->status = RF_OK;
    if (!l->watch || l->watch(l, l->replaying ? DOING_REPLAY : what, sample))
        return RF_OK;
    return rf_error_set(l->error, RF_ERR_WORKER, "the loader is closing");
}

/* The next `count` rows of a table, for the callback of one stage of the source: 0 for its base. */
static inline rf_sample load_rows(const load *l, table *t, size_t count, placing where, size_t stage)
{
    return (rf_sample){.table = t,
                       .first = t->rows,
                       .end = t->rows + count,
                       .row = t->rows,
                       .epoch = l->epoch,
                       .key = l->key + stage,
                       .placing = where,
                       .replaying = l->replaying,
                       .error = l->error};
}

/* The status of a callback that did not succeed, with its reason in the load's error. */
rf_status rfi_load_failure(load *l, const rf_sample *rows, rf_status returned, const char *callback);

/* Adds the sample to the load's error. Returns RF_OK if the error could then be skipped, and otherwise its status. */
rf_status rfi_load_add_context(load *l, doing what, uint64_t sample);

/* Such as "sample 17", "sample 3 of shard 2" or "the batch that begins with sample 64". */
void rfi_describe_sample(char *text, size_t size, doing what, uint64_t sample, uint64_t shards);

#endif

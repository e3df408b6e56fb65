/* One process's access to a source: fetching by index, and running the transforms. */
#ifndef RF_GRAPH_READER_H
#define RF_GRAPH_READER_H

#include "graph/load.h"
#include "graph/meter.h"
#include "graph/read_ahead.h"
#include "graph/source.h"

/* The base of a source, or one of its transforms. */
typedef struct {
    const rf_source *source;
    void *state;    /* what its callbacks get */
    scratch output; /* used unless its rows go straight into a batch */
    bytes draws;    /* for the samples of a callback that selects rows */
    stage_meter meter;
    const bytes *coming; /* the root's */
} reader_stage;

struct rf_reader {
    rf_source *source;
    rf_sample view;    /* what rf_reader_get() lends */
    bytes ids;         /* of the rows that rfi_reader_fill() writes, which keep the wrapper's ids too */
    bytes positions;   /* of the rows that a batched chain has yet to finish */
    bytes coming;      /* in the root: see rf_sample */
    uint64_t depth;    /* see rf_worker */
    uint64_t lineage;  /* tells apart the readers that one wrapper opens, and all below them */
    uint64_t children; /* the readers that its `worker_open` callbacks have opened */
    rf_reader *root;   /* the loader's own reader, above all wrappers */
    bool mixes_poorly; /* in the root: a window has been too small for data that cannot be read from many places */

    /* Its place in the outline. A reader beneath a wrapper of the caller's has none, and is neither traced nor timed.
     */
    uint32_t node; /* of its last stage */
    bool outlined;
    bool stamps;    /* its rows begin their origins here */
    size_t inputs;  /* those of its base that have been opened */
    uint32_t nodes; /* in the root: how many have been numbered */
    meter meter;    /* likewise */

    /* Reading ahead: see hints.h. */
    read_ahead ahead;       /* by index */
    read_ahead files_ahead; /* by the rows at hand, where the indices do not tell which files those name */
    bool looks_up_names;    /* a hint of indices reads their rows into `names` */
    scratch names;
    io_watch watch; /* in the root */

    size_t opened;         /* stages */
    reader_stage stages[]; /* the base first */
};

/* The rows of its own that have the source's fields. */
static inline scratch *reader_results(rf_reader *reader)
{
    return &reader->stages[reader->opened - 1].output;
}

rf_reader *rfi_reader_open(rf_source *source, const rf_worker *worker, rf_error *error);

/* For a transform's `worker_open`: the state of the base beneath it. */
void *rfi_reader_base_state(void);

/* For a reader that `stamps`: adds the origin of one of its records to a row. */
rf_status rfi_reader_stamp(const rf_reader *reader, record_address address, table *t, size_t row, rf_error *error);

/* For a map-style reader: gives origins to a table of its samples, if it stamps. */
rf_status rfi_reader_stamp_all(const rf_reader *reader, table *t, rf_error *error);

/* For a `worker_open`: the next reader that it opens gets this number, whichever have been opened before. */
void rfi_reader_number_next(uint64_t number);

/* Map-style: adds the samples at `indices` to `out`, transformed, less those that are skipped. */
rf_status rfi_reader_fetch(rf_reader *reader, const uint64_t *indices, size_t count, placing where, table *out,
                           load *l);

/* The same without the transforms. If one sample is bad, some others are left out too. */
void rfi_reader_fetch_base(rf_reader *reader, const uint64_t *indices, size_t count, table *raw, load *l);

/* Adds to the positions that the transforms are told to expect. It is only a hint, so it may fail in silence. */
static inline void reader_expect(rf_reader *reader, const uint64_t *positions, size_t count)
{
    (void)rfi_bytes_append(&reader->root->coming, positions, count * sizeof *positions);
}

/* Adds a row of the base's fields to `out`, transformed, unless it is skipped. The source has transforms. */
rf_status rfi_reader_transform(rf_reader *reader, table *raw, size_t row, uint64_t position, table *out, load *l);

/* Follows those calls for the rows of a batch, which begin at `first`. */
rf_status rfi_reader_end_batch(rf_reader *reader, table *out, size_t first, load *l);

/* Both for all of a table's rows, so that a transform of many rows gets them in one call. */
rf_status rfi_reader_transform_all(rf_reader *reader, table *raw, placing where, table *out, load *l);

#endif

/*
 * A stream shuffled in windows: a run of records is read, handed out in a keyed order, and then the next run is read.
 * Nothing carries over between windows, so a cursor is the start of one and a count, and a resume re-reads just that
 * window.
 */
#ifndef RF_GRAPH_WINDOW_H
#define RF_GRAPH_WINDOW_H

#include "graph/stream.h"

typedef struct {
    shard_stream stream;
    size_t most_records; /* 0: the stream is passed through as it is */
    size_t most_bytes;
    hand dealt; /* the parts of the shard that is opened next; at first, those dealt in turn */

    scratch rows;
    bytes notes;        /* of the bad records, which keep a place in the order after the rows' */
    bytes note_offsets; /* a size_t for each */
    bytes start;        /* the cursor where the window begins */
    shuffle order;
    uint64_t size, emitted;
} window;

/* Call rfi_window_free() whatever the result. */
bool rfi_window_init(window *w, const rf_reader *reader, size_t most_records, size_t most_bytes);
void rfi_window_free(window *w);

/* These do what the stream's calls of the same names do. Opening closes whatever was open. */
rf_status rfi_window_open(window *w, rf_reader *reader, const rf_shard *shard, const void *cursor, size_t size,
                          size_t batch_size, load *l);
rf_status rfi_window_read(window *w, size_t count, table *out, load *l);
rf_status rfi_window_tell(window *w, bytes *cursor, load *l);

#endif

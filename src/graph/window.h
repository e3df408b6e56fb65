/*
 * A stream read in windows: a run of records is read, handed out in a keyed order if the shard is shuffled, and then
 * the next run is read. Nothing carries over between windows, so a cursor is the start of one and a count, and a resume
 * reads just that window again.
 */
#ifndef RF_GRAPH_WINDOW_H
#define RF_GRAPH_WINDOW_H

#include "graph/stream.h"

/* All zero is closed. If the share's division has no window, the stream is passed through as it is. */
typedef struct {
    shard_stream stream;
    rf_reader *reader;

    scratch rows;
    bytes notes;        /* of the bad records, which keep a place in the order after the rows' */
    bytes note_offsets; /* a size_t for each */
    bytes start;        /* the cursor where the window begins */
    shuffle order;
    stage_meter filling;
    uint64_t size, emitted; /* after a resume, the size is 0 until the window has been read again */
} window;

/* These do what the stream's calls of the same names do. Call rfi_window_close() whatever the result of opening. */
rf_status rfi_window_open(window *w, rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                          size_t batch_size, rf_error *error);
rf_status rfi_window_read(window *w, size_t count, table *out, load *l);
rf_status rfi_window_tell(window *w, bytes *cursor, load *l);
void rfi_window_close(window *w);

/* Closes the stream, but keeps the memory for the next rfi_window_open(), which would otherwise fault it in anew. */
void rfi_window_end(window *w);

#endif

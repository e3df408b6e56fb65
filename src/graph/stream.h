/* One shard of an iterable source in one pass: its parts or their slices read one after another, from any cursor. */
#ifndef RF_GRAPH_STREAM_H
#define RF_GRAPH_STREAM_H

#include "base/hint_window.h"
#include "graph/landmarks.h"
#include "graph/reader.h"
#include "plan/cursor.h"
#include "plan/share.h"

/* It points into itself, and must not move. */
typedef struct {
    reader_stage *base;
    shard_share share;
    route route;
    cursor_head at;
    bytes told;          /* while no iterator is there: what the source's `seek` needs to get to `at` */
    uint64_t declared;   /* the length of the open part, or RF_UNKNOWN */
    uint64_t last_part;  /* reading stops with RF_AGAIN once `at.part` is past this */
    uint64_t batch_size; /* that a source which makes its own batches is read with */
    bytes landmarks;     /* of the parts and slices that it has entered, until its reader takes or drops them */
    hint_window hints;
    void *iterator;
    bool open;       /* there is an iterator, for the part `share.told.part` */
    bool positioned; /* and it is at `at` */
} shard_stream;

/* Sets a stream, which is all zero or closed, at a cursor. Nothing is opened until it is read. */
rf_status rfi_stream_open(shard_stream *s, rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                          size_t batch_size, rf_error *error);

/* Has an iterator at the stream's place, as each read first does. RF_END after the share's last part. */
rf_status rfi_stream_reach(shard_stream *s, load *l);

/*
 * Reads `count` of the share's records into rows of the base's fields. A bad one ends the call with RF_ERR_SAMPLE, and
 * the next call goes on after it. A source that makes its own batches gives one batch.
 */
rf_status rfi_stream_read(shard_stream *s, size_t count, table *out, load *l);

/* Passes over one record, good or bad, of a share that keeps all. */
rf_status rfi_stream_skip(shard_stream *s, load *l);

rf_status rfi_stream_tell(shard_stream *s, bytes *cursor, load *l);

/* Closes the iterator of a source that can seek, until the next read. */
rf_status rfi_stream_park(shard_stream *s, load *l);
void rfi_stream_close(shard_stream *s);

#endif

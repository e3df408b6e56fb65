/* One shard of an iterable source in one epoch: its parts read one after another, from any cursor. */
#ifndef RF_GRAPH_STREAM_H
#define RF_GRAPH_STREAM_H

#include "graph/reader.h"
#include "plan/cursor.h"
#include "plan/route.h"

typedef struct {
    stage *base;
    rf_shard shard;
    route route;
    uint64_t parts;    /* this shard's; a source without parts counts as one */
    uint64_t declared; /* the length of the open part, or RF_UNKNOWN */
    cursor_head at;
    void *iterator;
    bool open;
} shard_stream;

/* Sets a stream at the start of a shard. Nothing is opened until it is read. */
void rfi_stream_start(shard_stream *s, rf_reader *reader, const rf_shard *shard, hand dealt);

/* Takes a stream from its start to a cursor, by seeking or by replay. `batch_size` is what it was read with. */
rf_status rfi_stream_seek(shard_stream *s, const void *cursor, size_t size, size_t batch_size, load *l);

/*
 * Reads `count` records into rows of the base's fields. A bad one that is skipped counts but makes no row. Fewer are
 * read only with RF_END, or from a source that makes its own batches.
 */
rf_status rfi_stream_read(shard_stream *s, size_t count, table *out, load *l);

rf_status rfi_stream_tell(shard_stream *s, bytes *cursor, load *l);
void rfi_stream_close(shard_stream *s);

#endif

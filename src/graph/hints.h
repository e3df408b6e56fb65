/* Carries a hint through the graph: indices down through wrappers, and rows up to the stages that read their files. */
#ifndef RF_GRAPH_HINTS_H
#define RF_GRAPH_HINTS_H

#include "graph/reader.h"

/* Whether rf_reader_foresee() can come to anything. */
bool rfi_source_takes_hints(const rf_source *source);

/* Readies a reader whose stages are open. */
void rfi_hints_open(rf_reader *reader, const rf_worker *worker);
void rfi_hints_close(rf_reader *reader);

/* For a shard that is about to fetch `count` samples of a map-style reader, from the number `next` in its order on. */
static inline void reader_look_ahead(rf_reader *reader, hint_cursor *cursor, index_finder *indices, const void *context,
                                     uint64_t next, size_t count)
{
    if (!read_ahead_is_due(&reader->ahead))
        return;
    reader->ahead.cursors += !cursor->of;
    cursor->of = &reader->ahead;
    rfi_read_ahead(reader, &(sample_order){indices, context, &cursor->hinted, .shared = false}, next, count);
}

/* `foresee` for a map-style wrapper. */
uint64_t rfi_combiner_foresee(void *state, const uint64_t *indices, size_t count);

/* Starts to read the files that these rows of the base's fields name. Returns as `foresee` does. */
uint64_t rfi_reader_foresee_files(rf_reader *reader, table *raw, size_t first, size_t count);

/* The same for rows whose indices nobody could tell in advance. A warm reader looks at a few of them now and then. */
void rfi_reader_expect_files(rf_reader *reader, table *raw, size_t first, size_t count);

static inline bool reader_expects_files(const rf_reader *reader)
{
    return read_ahead_is_due(&reader->files_ahead);
}

#endif

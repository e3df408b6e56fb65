/* What the built-in wrappers may do beyond rf_reader_get() and rf_iterator_open(). */
#ifndef RF_GRAPH_NESTED_H
#define RF_GRAPH_NESTED_H

#include "batch/sample.h"
#include "plan/share.h"

/*
 * Has a map-style source write `count` samples straight into the wrapper's own rows, from the selected one on. Its
 * fields go to those from `first_field` on, which must be of the same types and not yet written in these rows.
 */
rf_status rfi_reader_fill(rf_reader *reader, const uint64_t *indices, size_t count, rf_sample *rows,
                          size_t first_field);

/* Or into rows of the reader's own, which it holds until it is used again. Their random streams are the same. */
rf_status rfi_reader_hold(rf_reader *reader, const uint64_t *indices, size_t count, placing where,
                          const rf_sample *outer);
rf_sample rfi_reader_held(rf_reader *reader, size_t row);

/* rf_iterator_open() for a share, which has a window if its division says so. The share's tables must outlive it. */
rf_iterator *rfi_iterator_open_share(rf_reader *reader, const shard_share *share, const void *cursor, size_t size,
                                     rf_error *error);

/* rf_iterator_next() without the transforms, so the sample has the fields of the source's base. */
rf_status rfi_iterator_next_raw(rf_iterator *iterator, rf_sample *outer, const rf_sample **sample);

/* The same for `count` records, which are added to a table. A bad one ends the call with RF_ERR_SAMPLE. */
rf_status rfi_iterator_read(rf_iterator *iterator, size_t count, table *raw, bool replaying, rf_error *error);

/* Passes over the next record, good or bad, of an iterator that has no window. */
rf_status rfi_iterator_skip(rf_iterator *iterator, rf_sample *outer);

/* The records of its parts that it has gone through, those of shards that share them included. */
uint64_t rfi_iterator_offset(const rf_iterator *iterator);

#endif

/* What the built-in wrappers may do beyond rf_reader_get() and rf_iterator_open(). */
#ifndef RF_GRAPH_NESTED_H
#define RF_GRAPH_NESTED_H

#include <ringfeed.h>

/*
 * Has a map-style source write `count` samples straight into the wrapper's own rows, from the selected one on. Its
 * fields go to those from `first_field` on, which must be of the same types and not yet written in these rows.
 */
rf_status rfi_reader_fill(rf_reader *reader, const uint64_t *indices, size_t count, rf_sample *rows,
                          size_t first_field);

/*
 * For a wrapper that does its own shuffling. If the shard has `shuffle`, the samples are shuffled in windows that close
 * at `samples` or at `most_bytes`. A cursor needs the limits that it was told under.
 */
rf_iterator *rfi_iterator_open_shuffled(rf_reader *reader, const rf_shard *shard, size_t samples, size_t most_bytes,
                                        const void *cursor, size_t size, rf_error *error);

#endif

/*
 * Keeps the transforms of a wrapper's members for last.
 *
 * An iterable wrapper over transformed members would fill its shuffle window with their results, such as pixels, and
 * make them all in the shard's owner. So it is built as two sources. The first copies each member's untransformed
 * sample into one field of bytes. The second is a transform that finishes those, after the window and in any worker.
 */
#ifndef RF_GRAPH_DEFERRED_H
#define RF_GRAPH_DEFERRED_H

#include "batch/table.h"
#include "graph/combination.h"

/* The first source's only field. */
extern const rf_field rfi_deferred_field;

/* These add to the selected row. The sample has the fields of the member's base, unless it is `finished`. */
rf_status rfi_deferred_add_sample(rf_sample *rows, size_t member_index, const rf_sample *sample, bool finished);
rf_status rfi_deferred_add_index(rf_sample *rows, size_t member_index, uint64_t index);

/* The bytes that adding a finished sample takes, beyond its values. */
size_t rfi_deferred_overhead(const member *m);

/* As rfi_reader_foresee_files(), for rows of the first source. */
uint64_t rfi_deferred_foresee_files(const combiner *w, table *raw, size_t first, size_t count);

/* Makes the second source, and drops the caller's reference to the first. */
rf_source *rfi_deferred_finish(rf_source *first, combination *c, rf_error *error);

#endif

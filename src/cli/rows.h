/* One epoch through the real loader, row by row. */
#ifndef RF_CLI_ROWS_H
#define RF_CLI_ROWS_H

#include <ringfeed.h>

#define MOST_ROWS 1e14 /* that --limit takes */

/* Returns whether to go on. */
typedef bool row_visitor(void *context, const rf_batch *batch, size_t row);

/* Visits up to `limit` real rows, and lists on stderr what is skipped. */
void visit_rows(rf_source *source, rf_options options, uint64_t limit, row_visitor *visit, void *context);

#endif

/* Filters for the library's own use. */
#ifndef RF_GRAPH_FILTER_H
#define RF_GRAPH_FILTER_H

#include <ringfeed.h>

/* rf_source_filter(), with `costly` as in shard_stage_spec. */
rf_source *rfi_source_filter(rf_source *source, const rf_filter_spec *spec, bool costly, rf_error *error);

/* The same rows, with the source's transforms run in the shard, on many rows at once. */
rf_source *rfi_source_materialize(rf_source *source, rf_error *error);

#endif

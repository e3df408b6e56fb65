/* A concatenation, as the other wrappers see it. */
#ifndef RF_GRAPH_CONCAT_H
#define RF_GRAPH_CONCAT_H

#include "graph/combination.h"

/* NULL unless the source is an iterable concatenation, or a transform of one. */
const combination *rfi_source_concatenation(const rf_source *source);

#endif

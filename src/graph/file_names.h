/* A stage that decodes is given only bytes. This finds the files that they came from, for its error. */
#ifndef RF_GRAPH_FILE_NAMES_H
#define RF_GRAPH_FILE_NAMES_H

#include "graph/reader.h"

/* For a bad sample in the reader's stage `failed`. `raw` is the table that the first transform was given. */
void rfi_reader_name_files(const rf_reader *reader, const reader_stage *failed, table *raw, uint64_t id,
                           rf_error *error);

#endif

/* Sources of Parquet or Arrow IPC files, and the Arrow stream of some rows of one file. */
#ifndef RF_LOADERS_ARROW_FILE_STREAM_H
#define RF_LOADERS_ARROW_FILE_STREAM_H

#include "arrow.h"
#include "footer.h"

typedef struct {
    arrow_source arrow;
    footer_cache footers; /* a worker inherits the caller's, and adds to its own copy */
} arrow_file_source;

extern const source_type rfi_arrow_file_source_type;

typedef struct {
    const arrow_file_source *source;
    spare_footer *spare;
    const file_part *part;
    file_access *access;
    uint64_t first_row; /* in the part, and before its end */
} file_stream_request;

/* Gives those of the plan's columns that the file has. `*skipped`: the rows before the first that it must decode. */
rf_status rfi_file_stream_open(const file_stream_request *request, struct ArrowArrayStream *stream, uint64_t *skipped,
                               rf_error *error);

/* The row of the part at which the row group of `first_row` ends, or the part does. */
rf_status rfi_file_stream_group_end(const file_stream_request *request, uint64_t *end, rf_error *error);

/* The `foresee_part` of an arrow_file_source. */
void rfi_file_stream_foresee(void *context, uint64_t number, uint64_t ahead);

/* For parts that are read in their order. A few of them may be too little to last for a round trip, so it asks for
 * many. */
void rfi_file_stream_hint_following(const arrow_source *source, const file_part *part);

#endif

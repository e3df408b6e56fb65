/* The batches of one part, each checked against its schema and the part's length. */
#ifndef RF_LOADERS_ARROW_PART_H
#define RF_LOADERS_ARROW_PART_H

#include "arrow.h"

/* The caller sets the first four, and moves `row`. */
typedef struct {
    const arrow_source *source;
    void *state; /* the spec's, in this worker */
    uint64_t index;
    uint64_t row; /* the next to deliver */

    struct ArrowArray batch;
    uint64_t batch_end; /* the row after its last */
    arrow_table *table;

    struct ArrowArrayStream stream; /* released as soon as it has ended */
    uint64_t received;              /* the row after those that it has given */
    held_file file;
    bytes ahead; /* batches that it has given early */
    size_t ahead_taken;
} arrow_part;

/* Gets the batch that holds `row`, or returns RF_END. The first call opens the stream, so a seek may come before it. */
rf_status rfi_arrow_part_advance(arrow_part *part, rf_error *error);
void rfi_arrow_part_close(arrow_part *part);

/* Puts the place before the message, and returns its status. `row` is in the part, or RF_UNKNOWN. */
rf_status rfi_arrow_name_place(const arrow_source *source, uint64_t part, uint64_t row, rf_error *error);

static inline void arrow_batch_release(struct ArrowArray *batch)
{
    if (batch->release)
        batch->release(batch);
    *batch = (struct ArrowArray){0};
}

#endif

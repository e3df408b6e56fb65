/* The rows that a shard stage reads: those of the source beneath it, transformed, one at a time. */
#ifndef RF_GRAPH_STAGE_INPUT_H
#define RF_GRAPH_STAGE_INPUT_H

#include "batch/sample.h"

typedef struct stage_input stage_input;

/*
 * Lends the next row, until the input is used again, without going past it. RF_END closes the group: the data has ended,
 * or there are many bad records to report. Those are kept from the stage. Any other failure is for `gather` to return.
 */
rf_status rfi_input_peek(stage_input *input, rf_sample **row);

/* Goes past that row. */
void rfi_input_pop(stage_input *input);

/* The same for a row that has been failed with rf_sample_fail() and `status`. RF_OK if it was merely a bad sample. */
rf_status rfi_input_reject(stage_input *input, rf_status status);

/* How much of that row the stage has used, in a unit of its own. It is 0 for a new row, and is saved with the place. */
uint64_t *rfi_input_used(stage_input *input);

/* Where `gather` leaves the reason for a failure of its own. */
rf_error *rfi_input_error(stage_input *input);

#endif

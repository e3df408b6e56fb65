/* The rows that a shard stage reads: those of the source beneath it, transformed, one at a time. */
#ifndef RF_GRAPH_STAGE_INPUT_H
#define RF_GRAPH_STAGE_INPUT_H

#include "batch/sample.h"
#include "graph/member_input.h"

typedef struct stage_input stage_input;

/*
 * Lends the next row, until the input is used again, without going past it. RF_END closes the group: the data has
 * ended, or there are many bad records to report. Those are kept from the stage. Any other failure is for `gather` to
 * return.
 */
rf_status rfi_stage_input_peek(stage_input *input, rf_sample **row);

/* Whether the next row lies in the same table as the last, which then stays as it is. */
bool rfi_stage_input_has_row(const stage_input *input);

/* Goes past that row. */
void rfi_stage_input_pop(stage_input *input);

/* The same for a row that has been failed with rf_sample_fail() and `status`. RF_OK if it was merely a bad sample. */
rf_status rfi_stage_input_reject(stage_input *input, rf_status status);

/* How much of that row the stage has used, in a unit of its own. It is 0 for a new row, and is saved with the place. */
uint64_t *rfi_stage_input_used(stage_input *input);

/* Where `gather` leaves the reason for a failure of its own. */
rf_error *rfi_stage_input_error(stage_input *input);

/* The rest is for the driver. */

/* Takes over the set, which has one input, and accepts NULL. A group ends at `most_bad` bad records. */
stage_input *rfi_stage_input_open(input_set *set, size_t most_bad, rf_error *error);
void rfi_stage_input_close(stage_input *input);

/* Forgets the place, and goes to the start of a slice of the part. */
void rfi_stage_input_slice(stage_input *input, uint64_t index, uint64_t count);

/* Begins a group. With `replaying`, what it reads has been read before. */
void rfi_stage_input_begin(stage_input *input, bool replaying, rf_error *error);

/* The bad records that the group has passed, and the failure of one. */
size_t rfi_stage_input_bad_count(const stage_input *input);
rf_status rfi_stage_input_report(const stage_input *input, size_t number, rf_error *error);

/* The rows that it has gone past since it was opened, and whether there are no more. */
uint64_t rfi_stage_input_passed(const stage_input *input);
bool rfi_stage_input_has_ended(const stage_input *input);

/* Appends the place to `cursor`; and takes an input that has not been read there. */
rf_status rfi_stage_input_tell(stage_input *input, bytes *cursor, rf_error *error);
rf_status rfi_stage_input_seek(stage_input *input, const void *cursor, size_t size, rf_error *error);

#endif

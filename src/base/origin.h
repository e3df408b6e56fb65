/*
 * Where the rows of a stream come from. Each row that a built-in wrapper or stage makes has a list of origins, which
 * tables and transforms carry along. A stage that writes rows itself passes them on with the calls below.
 */
#ifndef RF_BASE_ORIGIN_H
#define RF_BASE_ORIGIN_H

#include <ringfeed.h>

/* A record of a source, as a worker knows it. Its file and its number there are worked out only on demand. */
typedef struct {
    uint64_t record; /* those before it in its slice, bad ones included; or its index, if the source is map-style */
    uint32_t part;   /* or the shard, if the source has no parts */
    uint16_t slice, last_slice;
} record_address;

typedef struct {
    record_address address;
    uint32_t node; /* the number of its source in the outline */
    uint32_t pass; /* the times that a mix had started that source again */
    uint32_t tokens : 30;
    uint32_t is_piece : 1; /* the row has so many `tokens` of it. Otherwise they have not been counted */
    uint32_t repeats : 1;  /* another origin stands for its sample: the first piece, or the first member of a zip */

    /* For a named mix, which gives each of its members an `input` above 0, and counts their rows. */
    uint32_t input;
    uint64_t turn;
} record_origin;

/* Those of the selected row, until its table changes. There may be none. */
const record_origin *rfi_sample_origins(const rf_sample *sample, size_t *count);

/* The calls that add do so to the selected row. Rows get theirs in rising order. A failure fails the sample. */
rf_status rfi_sample_add_origins(rf_sample *row, const record_origin *origins, size_t count);
rf_status rfi_sample_copy_origins(rf_sample *row, const rf_sample *from);

/* For a row that has `length` tokens of a document with these origins, from token `begin` on. */
rf_status rfi_sample_add_piece(rf_sample *row, const record_origin *origins, size_t count, uint64_t begin,
                               uint64_t length);

/* Adds `passes` to each origin of the selected row, and gives `input` and `turn` to those that have no input yet. */
void rfi_sample_stamp_origins(rf_sample *row, uint64_t passes, uint32_t input, uint64_t turn);

/*
 * These two wrap the call that makes a source, and accept its NULL. The first is for a stage that is no built-in
 * combination. It says that the stage opens one reader, of `input`, and passes its origins on.
 */
rf_source *rfi_source_with_input(rf_source *source, const rf_source *input);

/* Finds a record's file, or NULL, and its number there, or RF_UNKNOWN. It runs on the spec's context.
 * With `number` NULL it reads nothing.
 */
typedef rf_status record_locator(void *context, record_address address, const char **file, uint64_t *number,
                                 rf_error *error);

rf_source *rfi_source_with_locator(rf_source *source, record_locator *locate);

#endif

/* A checked copy of a replay buffer's spec, and the form that it has both in shared memory and in a saved file. */
#ifndef RF_REPLAY_DESCRIPTION_H
#define RF_REPLAY_DESCRIPTION_H

#include "base/bytes.h"
#include "base/schema.h"

/* The fields that a source adds. */
#define ID_FIELD "_id"
#define WEIGHT_FIELD "_weight"

enum { MOST_DESCRIPTION_BYTES = 1 << 20 };

/* Where a field lies in a row. */
typedef struct {
    size_t offset, size;
    bool ends; /* it is one of `episode_ends` */
} row_part;

typedef struct {
    rf_replay_spec spec;
    schema schema;
    row_part *parts;
    size_t row_bytes;
    bytes encoded;
} description;

/* Call rfi_description_free() whatever the result. */
rf_status rfi_description_init(description *d, const rf_replay_spec *spec, rf_error *error);
rf_status rfi_description_decode(description *d, const unsigned char *data, size_t size, rf_error *error);
void rfi_description_free(description *d);

#endif

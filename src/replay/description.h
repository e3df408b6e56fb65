/* A checked copy of a replay buffer's spec, and the form that it has both in shared memory and in a saved file. */
#ifndef RF_REPLAY_DESCRIPTION_H
#define RF_REPLAY_DESCRIPTION_H

#include <string.h>

#include "base/bytes.h"
#include "base/schema.h"

/* The fields that a source adds. */
#define ID_FIELD "_id"
#define WEIGHT_FIELD "_weight"
#define DISCOUNT_FIELD "_discount"
#define NEXT_PREFIX "next_"

enum { MOST_DESCRIPTION_BYTES = 1 << 20 };

/* The members of the spec that name a field. These bits are part of the file format. */
enum { ROLE_ENDS = 1, ROLE_OBSERVATION = 2, ROLE_REWARD = 4, ROLE_TERMINATED = 8 };

/* Where a field lies in a row. */
typedef struct {
    size_t offset, size;
    unsigned roles;
} row_part;

typedef struct {
    rf_replay_spec spec;
    schema schema;
    row_part *parts;
    size_t row_bytes;
    size_t observation_count;
    const row_part *terminated; /* or NULL */
    bytes encoded;
} description;

/* Call rfi_description_free() whatever the result. */
rf_status rfi_description_init(description *d, const rf_replay_spec *spec, rf_error *error);
rf_status rfi_description_decode(description *d, const unsigned char *data, size_t size, rf_error *error);
void rfi_description_free(description *d);

/* The earliest version of the file that can hold the description. */
unsigned rfi_description_version(const description *d);

/* Finds the fields that the spec names, and gives `d` its own copies of those members. */
rf_status rfi_roles_assign(description *d, const rf_replay_spec *given, rf_error *error);

/* Whether any bit is set in the value of a field that has one value a row. */
static inline bool flag_is_set(const void *value, size_t size)
{
    static const unsigned char zero[sizeof(double)];

    if (size == 1)
        return *(const unsigned char *)value != 0;
    return memcmp(value, zero, size) != 0;
}

#endif

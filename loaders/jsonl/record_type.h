/* The fields of a JSON Lines source: which keys they are, and their types. ringfeed-formats(5) states the rules. */
#ifndef RF_LOADERS_RECORD_TYPE_H
#define RF_LOADERS_RECORD_TYPE_H

#include "json.h"

enum { RECORD_MAX_FIELDS = 4096 };

/* What inference has seen of a key, as sets of bits. */
typedef struct {
    unsigned values, elements;
} evidence;

typedef struct {
    char *name;
    evidence seen;
    bool declared; /* by the option `types` */
    rf_dtype dtype;
    bool list, json;
} record_key;

/* All zero is empty. */
typedef struct {
    bytes keys; /* of record_key */
    size_t count;
    uint16_t slots[2 * RECORD_MAX_FIELDS]; /* a hash table of each key's index plus one */
    bool chosen;                           /* the user named the fields, so other keys are passed over */
    bool has_objects;                      /* otherwise each record is the value of the one field */
    evidence bare;                         /* from the records that are not objects */
} record_type;

static inline record_key *record_key_at(const record_type *s, size_t index)
{
    return (record_key *)s->keys.data + index;
}

/* The key's index, or `s->count`. */
size_t rfi_record_type_find(const record_type *s, const char *name);

/* Making one: choose the fields if the user has, observe the first records, and settle. `types` may be NULL. */
rf_status rfi_record_type_choose(record_type *s, const cJSON *fields, rf_error *error);
rf_status rfi_record_type_observe(record_type *s, json_value record, rf_error *error);
rf_status rfi_record_type_settle(record_type *s, const cJSON *types, rf_error *error);

void rfi_record_type_free(record_type *s);

/* A type as the option `types` spells it, less the "[]" of a list. */
const char *rfi_record_key_type_name(const record_key *key);

/* Whether a double holds the integer exactly. */
static inline bool fits_double(uint64_t magnitude)
{
    return magnitude == 0 || magnitude >> __builtin_ctzll(magnitude) < UINT64_C(1) << 53;
}

/* Fills a sample from a record. `found` is room for a value of each field. */
rf_status rfi_record_write(const record_type *s, json_value record, json_value *found, rf_sample *sample,
                           rf_error *error);

#endif

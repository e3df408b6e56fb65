/* One condition on one field, such as ["score", ">=", 0.5]. It means what it does in pyarrow's `filters`. */
#ifndef RF_STAGES_FILTER_CONDITION_H
#define RF_STAGES_FILTER_CONDITION_H

#include "base/element.h"
#include "stages/filter/value_set.h"
#include "stages/stages.h"

/* What is found out about a sample's value. An operator is the set of these that it accepts. */
typedef enum {
    IS_LESS = 1 << 0,
    IS_EQUAL = 1 << 1,
    IS_GREATER = 1 << 2,
    IS_UNORDERED = 1 << 3, /* one of the two is NaN */
    IS_MEMBER = 1 << 4,
    IS_NO_MEMBER = 1 << 5
} outcome;

typedef struct {
    size_t field;
    rf_dtype dtype;
    unsigned accepted; /* outcomes */
    bool accepts_null;

    /* What the value is compared with: one of these. */
    cell_number number;
    bytes string;
    value_set set; /* of strings, or of elements in the field's dtype */
} condition;

/* Call rfi_condition_free() whatever the result. */
rf_status rfi_condition_read(condition *c, const rf_source *source, const cJSON *triple, rf_error *error);
void rfi_condition_free(condition *c);

bool rfi_condition_holds(const condition *c, const rf_sample *sample);

#endif

/* Values in a stage's options, including those that JSON has no words for, and a value for each field. */
#ifndef RF_STAGES_VALUES_H
#define RF_STAGES_VALUES_H

#include "base/bytes.h"
#include "base/element.h"
#include "stages/stages.h"

/* Reads a number, or {"float": "nan"}, "inf" or "-inf". A whole one is exact to 64 bits. False for anything else. */
bool rfi_value_number(const cJSON *value, cell_number *number);

/* A string, or {"hex": "00ff"}. */
bool rfi_value_is_string(const cJSON *value);

/* Appends such a value's bytes. False if memory runs out. */
bool rfi_value_append_string(const cJSON *value, bytes *to);

/*
 * For an option that has a number or bool for each field, as an object by name, or one for all fields. `values` may be
 * NULL. Checks the form, and that the source has each field that is named.
 */
rf_status rfi_field_values_check(const rf_source *source, const char *option_name, const cJSON *values,
                                 rf_error *error);

/* Whether it is the object by name. */
bool rfi_field_values_are_named(const cJSON *values);

/*
 * Writes a field's value as one element for rfi_element_fill(), and then zeros. It is 0 if there is none for the field.
 * A value that does not fit the dtype is an error.
 */
rf_status rfi_field_values_get(const cJSON *values, const rf_field *field, uint8_t element[8], rf_error *error);

#endif

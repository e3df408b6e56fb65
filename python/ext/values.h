/* A sample's values, or a batch's columns, to and from Python. */
#ifndef RF_PYTHON_VALUES_H
#define RF_PYTHON_VALUES_H

#include "ext.h"

/* These return a new reference, or NULL with an exception set. A null is None. */
PyObject *value_new(const rf_sample *sample, size_t index, const rf_field *field);

/* One array for a fixed field, and otherwise a list. `nulls` is set to an array's mask if it has any, or else NULL. */
PyObject *column_new(rf_sample *rows, size_t count, size_t index, const rf_field *field, PyObject **nulls);

/*
 * These write what is of exactly the field's type, and return false for anything else, with no exception set. A refusal
 * by the library fails the sample by itself.
 */
bool value_write(rf_sample *sample, size_t index, const rf_field *field, PyObject *value);
bool array_write_rows(rf_sample *rows, size_t count, size_t index, const rf_field *field, PyObject *array);

#endif

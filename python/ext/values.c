#include "values.h"

static bool varies(const rf_field *field)
{
    for (int d = 0; d < field->ndim; d++)
        if (field->shape[d] == RF_VARIABLE)
            return true;
    return field->dtype >= RF_BYTES;
}

PyObject *value_new(const rf_sample *sample, size_t index, const rf_field *field)
{
    size_t size;
    const void *data = rf_sample_value(sample, index, &size);

    if (rf_sample_is_null(sample, index))
        Py_RETURN_NONE;
    if (field->dtype >= RF_BYTES)
        return string_new(field->dtype, data, size);
    if (field->ndim == 0)
        return scalar_new(field->dtype, data);
    return array_new(field->dtype, field->ndim, rf_sample_shape(sample, index), data, NULL);
}

static PyObject *list_new(rf_sample *rows, size_t count, size_t index, const rf_field *field)
{
    PyObject *list = PyList_New((Py_ssize_t)count);

    for (size_t row = 0; list && row < count; row++) {
        rf_sample_select(rows, row);
        PyObject *value = value_new(rows, index, field);
        if (!value || PyList_SetItem(list, (Py_ssize_t)row, value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* Leaves `*mask` NULL if no row is null. */
static bool find_nulls(rf_sample *rows, size_t count, size_t index, PyObject **mask)
{
    bool *nulls = NULL;

    for (size_t row = 0; row < count; row++) {
        rf_sample_select(rows, row);
        if (!rf_sample_is_null(rows, index))
            continue;
        if (!nulls)
            nulls = calloc(count, sizeof *nulls);
        if (!nulls)
            return PyErr_NoMemory();
        nulls[row] = true;
    }
    if (!nulls)
        return true;
    *mask = array_new(RF_BOOL, 1, (int64_t[]){(int64_t)count}, nulls, NULL);
    free(nulls);
    return *mask != NULL;
}

PyObject *column_new(rf_sample *rows, size_t count, size_t index, const rf_field *field, PyObject **nulls)
{
    int64_t shape[RF_MAX_DIMS + 1] = {(int64_t)count};

    *nulls = NULL;
    if (varies(field))
        return list_new(rows, count, index, field);
    memcpy(shape + 1, field->shape, sizeof field->shape);
    rf_sample_select(rows, 0);

    PyObject *array = array_new(field->dtype, field->ndim + 1, shape, rf_sample_value(rows, index, NULL), NULL);
    if (array && field->nullable && !find_nulls(rows, count, index, nulls))
        Py_CLEAR(array);
    return array;
}

/* Takes the buffer of an array that has `leading` dimensions and then the field's, whose sizes go to `shape`. */
static bool view_array(PyObject *value, const rf_field *field, int leading, Py_buffer *view, int64_t *shape)
{
    if (field->dtype >= RF_BYTES || !is_array_of(value, field->dtype))
        return false;
    if (PyObject_GetBuffer(value, view, PyBUF_ND) < 0) {
        PyErr_Clear(); /* it is not contiguous */
        return false;
    }

    bool fits = view->ndim == leading + field->ndim;
    for (int d = 0; fits && d < field->ndim; d++) {
        shape[d] = view->shape[leading + d];
        fits = field->shape[d] == shape[d] || field->shape[d] == RF_VARIABLE;
    }
    if (!fits)
        PyBuffer_Release(view);
    return fits;
}

static void write_shaped(rf_sample *sample, size_t index, const int64_t *shape, const void *from, size_t size)
{
    void *data = rf_sample_reshape(sample, index, shape);

    if (data && size)
        memcpy(data, from, size);
}

static bool write_array(rf_sample *sample, size_t index, const rf_field *field, PyObject *value)
{
    int64_t shape[RF_MAX_DIMS] = {0};
    Py_buffer view;

    if (!view_array(value, field, 0, &view, shape))
        return false;
    write_shaped(sample, index, shape, view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return true;
}

static bool write_scalar(rf_sample *sample, size_t index, rf_dtype dtype, PyObject *value)
{
    Py_buffer view;
    int overflow = 0;

    if (dtype == RF_INT64 && PyLong_CheckExact(value)) {
        const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow)
            rf_sample_write(sample, index, &number, sizeof number);
        return !overflow;
    }
    if (dtype == RF_FLOAT64 && PyFloat_CheckExact(value)) {
        rf_sample_write(sample, index, &(double){PyFloat_AsDouble(value)}, sizeof(double));
        return true;
    }
    if (dtype == RF_BOOL && PyBool_Check(value)) {
        rf_sample_write(sample, index, &(bool){value == Py_True}, sizeof(bool));
        return true;
    }
    if (!is_scalar_of(value, dtype) || PyObject_GetBuffer(value, &view, PyBUF_SIMPLE) < 0) {
        PyErr_Clear();
        return false;
    }
    rf_sample_write(sample, index, view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return true;
}

static bool write_string(rf_sample *sample, size_t index, rf_dtype dtype, PyObject *value)
{
    const char *data = NULL;
    Py_ssize_t size = 0;

    if (dtype == RF_TEXT && PyUnicode_Check(value)) {
        data = PyUnicode_AsUTF8AndSize(value, &size);
    } else if (dtype == RF_BYTES && PyBytes_Check(value)) {
        data = PyBytes_AsString(value);
        size = PyBytes_Size(value);
    }
    if (!data) {
        PyErr_Clear(); /* text with the surrogates that stand for other bytes */
        return false;
    }
    rf_sample_write(sample, index, data, (size_t)size);
    return true;
}

bool value_write(rf_sample *sample, size_t index, const rf_field *field, PyObject *value)
{
    if (value == Py_None) {
        if (field->nullable)
            rf_sample_set_null(sample, index);
        return field->nullable;
    }
    if (field->dtype >= RF_BYTES)
        return write_string(sample, index, field->dtype, value);
    if (field->ndim == 0 && write_scalar(sample, index, field->dtype, value))
        return true;
    return write_array(sample, index, field, value);
}

static void write_rows(rf_sample *rows, size_t count, size_t index, const rf_field *field, const Py_buffer *view,
                       const int64_t *shape)
{
    const size_t size = (size_t)view->len / count;

    if (varies(field)) {
        for (size_t row = 0; row < count; row++) {
            rf_sample_select(rows, row);
            write_shaped(rows, index, shape, (const char *)view->buf + row * size, size);
        }
        return;
    }
    rf_sample_select(rows, 0);

    void *data = rf_sample_data(rows, index);
    if (data && size)
        memcpy(data, view->buf, (size_t)view->len);
}

bool array_write_rows(rf_sample *rows, size_t count, size_t index, const rf_field *field, PyObject *array)
{
    int64_t shape[RF_MAX_DIMS] = {0};
    Py_buffer view;

    if (!view_array(array, field, 1, &view, shape))
        return false;

    const bool fits = (size_t)view.shape[0] == count;
    if (fits)
        write_rows(rows, count, index, field, &view, shape);
    PyBuffer_Release(&view);
    return fits;
}

/* A Python function as a transform. It gets a list of a sample's values and a seed, and returns a list of values. */
#include "ext.h"

typedef struct {
    PyObject *function;
    rf_source *inner;
    size_t count; /* of the fields that come out */
} transformer;

static PyObject *value_of(const rf_sample *sample, const rf_field *field, size_t index)
{
    size_t size;
    const void *data = rf_sample_value(sample, index, &size);

    if (rf_sample_is_null(sample, index))
        Py_RETURN_NONE;
    if (field->dtype >= RF_BYTES)
        return string_new(field->dtype, data, size);
    return array_new(field->dtype, field->ndim, rf_sample_shape(sample, index), data, NULL);
}

static PyObject *values_of(const rf_sample *sample, const rf_source_info *info)
{
    PyObject *list = PyList_New((Py_ssize_t)info->field_count);

    for (size_t i = 0; list && i < info->field_count; i++) {
        PyObject *value = value_of(sample, &info->fields[i], i);
        if (!value || PyList_SetItem(list, (Py_ssize_t)i, value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* The function has checked the value's type and dimensions. A refusal by the library fails the sample by itself. */
static bool write_value(rf_sample *out, size_t field, PyObject *value)
{
    Py_buffer view;

    if (value == Py_None) {
        rf_sample_set_null(out, field);
        return true;
    }
    if (!value || PyObject_GetBuffer(value, &view, PyBUF_C_CONTIGUOUS) < 0)
        return false;

    int64_t shape[RF_MAX_DIMS] = {0};
    for (int i = 0; i < view.ndim && i < RF_MAX_DIMS; i++)
        shape[i] = view.shape[i];

    void *data = view.ndim ? rf_sample_reshape(out, field, shape) : rf_sample_data(out, field);
    if (data && view.len)
        memcpy(data, view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return true;
}

/* In place of the values, the function may return a tuple for a posted exception, or text for a misfit. */
static rf_status write_values(const transformer *t, PyObject *values, rf_sample *out)
{
    rf_error error;

    if (values && PyTuple_Check(values) && posted_failure_parse(values, RF_ERR_SAMPLE, "the transform", &error))
        return rf_sample_set_error(out, &error);

    const char *misfit = values && PyUnicode_Check(values) ? PyUnicode_AsUTF8AndSize(values, NULL) : NULL;
    if (misfit)
        return rf_sample_fail(out, RF_ERR_ARGUMENT, "%s", misfit);

    bool good = !PyErr_Occurred();
    for (size_t i = 0; good && i < t->count; i++)
        good = write_value(out, i, PyList_GetItem(values, (Py_ssize_t)i));
    if (good)
        return RF_OK;
    defer_exception(&error);
    return rf_sample_set_error(out, &error);
}

static rf_status transform(void *context, const rf_sample *in, rf_sample *out)
{
    const transformer *t = context;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *values = PyObject_CallFunction(t->function, "NK", values_of(in, rf_source_describe(t->inner)),
                                             (unsigned long long)rf_sample_random(out));
    const rf_status status = write_values(t, values, out);

    Py_XDECREF(values);
    PyGILState_Release(gil);
    return status;
}

static void destroy(void *context)
{
    release_object(((transformer *)context)->function);
    free(context);
}

static PyObject *transformed(PyObject *module, PyObject *arguments)
{
    field_list fields = {0};
    rf_source *inner, *source = NULL;
    PyObject *function;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&OO&", source_convert, &inner, &function, fields_convert, &fields))
        return NULL;

    transformer *t = malloc(sizeof *t);
    const rf_transform_spec spec = {.size = sizeof spec,
                                    .fields = fields.at,
                                    .field_count = fields.count,
                                    .context = t,
                                    .transform = transform,
                                    .destroy = destroy};
    if (t) {
        *t = (transformer){function, inner, fields.count};
        source = rf_source_transform(inner, &spec, &error);
    } else {
        rf_error_set(&error, RF_ERR_MEMORY, "out of memory");
    }
    fields_free(&fields);
    if (source)
        Py_INCREF(function);
    else
        free(t);
    return source_wrap(source, &error);
}

int transform_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"transformed", transformed, METH_VARARGS, NULL}, {0}};

    return PyModule_AddFunctions(module, functions);
}

/* A reference to a source, and the sources that need no Python to run: files, arrays and built-in stages. */
#include "ext.h"

#include "base/pins.h"

typedef struct {
    PyObject ob_base;
    rf_source *source;
} source_object;

static PyTypeObject *source_type;

PyObject *source_wrap(rf_source *source, const rf_error *error)
{
    /* An interrupted look at a file may have been taken for its answer. */
    const bool good = source && !has_interruption();
    source_object *self = (source_object *)(good ? PyType_GenericAlloc(source_type, 0) : raise_error(error));

    if (self)
        self->source = source;
    else
        rf_source_close(source);
    return (PyObject *)self;
}

int source_convert(PyObject *object, void *source)
{
    if (!PyObject_TypeCheck(object, source_type)) {
        PyErr_Format(PyExc_TypeError, "expected a source, not %R", object);
        return 0;
    }
    *(rf_source **)source = ((source_object *)object)->source;
    return 1;
}

void release_object(void *object)
{
    const PyGILState_STATE gil = PyGILState_Ensure();

    Py_DECREF((PyObject *)object);
    PyGILState_Release(gil);
}

static void source_free(source_object *self)
{
    rf_source_close(self->source);
    free_object(&self->ob_base);
}

static PyObject *source_describe(source_object *self, PyObject *unused)
{
    const rf_source_info *info = rf_source_describe(self->source);

    (void)unused;
    return Py_BuildValue("NNNNN", fields_wrap(info->fields, info->field_count), count_wrap(info->length),
                         PyBool_FromLong(info->iterable), PyBool_FromLong(info->replayable),
                         count_wrap(info->max_shards));
}

static PyObject *source_fingerprint(source_object *self, PyObject *unused)
{
    (void)unused;
    return PyUnicode_DecodeFSDefault(rf_source_describe(self->source)->fingerprint);
}

static PyObject *source_warning(source_object *self, PyObject *unused)
{
    const char *warning = rf_source_warning(self->source);

    (void)unused;
    return warning ? PyUnicode_DecodeFSDefault(warning) : Py_NewRef(Py_None);
}

static PyObject *source_categories(source_object *self, PyObject *unused)
{
    const char *text = rf_source_categories(self->source);

    (void)unused;
    return text ? PyUnicode_DecodeFSDefault(text) : PyErr_NoMemory();
}

static PyObject *source_passed_over(source_object *self, PyObject *unused)
{
    PyObject *lines = PyList_New(0);

    (void)unused;
    for (size_t i = 0; lines && rf_source_passed_over(self->source, i); i++) {
        PyObject *line = PyUnicode_DecodeFSDefault(rf_source_passed_over(self->source, i));

        if (!line || PyList_Append(lines, line) < 0)
            Py_CLEAR(lines);
        Py_XDECREF(line);
    }
    return lines;
}

/* {field's number: has_big_integers}, for the fields that are known to have nulls. */
static PyObject *source_nulls(source_object *self, PyObject *unused)
{
    const rf_source_info *info = rf_source_describe(self->source);
    PyObject *nulls = PyDict_New();

    (void)unused;
    for (size_t i = 0; nulls && i < info->field_count; i++) {
        if (!info->fields[i].has_nulls)
            continue;

        PyObject *number = PyLong_FromSize_t(i);
        if (!number || PyDict_SetItem(nulls, number, info->fields[i].has_big_integers ? Py_True : Py_False) < 0)
            Py_CLEAR(nulls);
        Py_XDECREF(number);
    }
    return nulls;
}

/* Calls a function that opens data, with the pins of an earlier call. Returns its result, and those pins and its own.
 */
static PyObject *with_pins(PyObject *module, PyObject *arguments)
{
    bytes pins = {0};
    bytes *outer = rfi_pins;
    PyObject *function;
    const char *given;
    Py_ssize_t size;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "Oy#", &function, &given, &size))
        return NULL;
    if (size && !rfi_bytes_assign(&pins, given, (size_t)size))
        return PyErr_NoMemory();
    rfi_pins = &pins;

    PyObject *result = PyObject_CallNoArgs(function);
    rfi_pins = outer;
    if (result)
        result = Py_BuildValue("Ny#", result, pins.size ? (const char *)pins.data : "", (Py_ssize_t)pins.size);
    rfi_bytes_free(&pins);
    return result;
}

static PyObject *open_source(PyObject *module, PyObject *arguments)
{
    const char *options, **paths;
    PyObject *list;
    rf_error error;
    size_t count;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "Os", &list, &options) || !(paths = strings_parse(list, &count)))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    rf_source *source = rf_source_open_many(paths, count, options, NULL, &error);
    PyEval_RestoreThread(thread);
    free(paths);
    return source_wrap(source, &error);
}

static PyObject *apply(PyObject *module, PyObject *arguments)
{
    const char *name, *options;
    rf_source *source;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&ss", source_convert, &source, &name, &options))
        return NULL;

    /* A stage may wait for a server, as read_files does to check its root. */
    PyThreadState *thread = PyEval_SaveThread();
    rf_source *made = rf_source_apply(source, name, options, &error);
    PyEval_RestoreThread(thread);
    return source_wrap(made, &error);
}

/* (address, strides as bytes, width, utf32, swapped) */
static bool array_parse(PyObject *tuple, rf_array *array)
{
    unsigned long long address;
    Py_ssize_t width, size;
    int utf32, swapped;

    if (!tuple || !PyArg_ParseTuple(tuple, "Ky#npp", &address, &array->strides, &size, &width, &utf32, &swapped))
        return false;
    array->data = (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    array->width = (size_t)width;
    array->utf32 = utf32;
    array->swapped = swapped;
    return true;
}

static PyObject *from_arrays(PyObject *module, PyObject *arguments)
{
    field_list fields = {0};
    unsigned long long length;
    PyObject *listed, *owner;
    int iterable;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&OKpO", fields_convert, &fields, &listed, &length, &iterable, &owner))
        return NULL;

    rf_array *arrays = calloc(fields.count + 1, sizeof *arrays);
    const rf_arrays_spec spec = {.size = sizeof spec,
                                 .fields = fields.at,
                                 .field_count = fields.count,
                                 .context = owner,
                                 .length = length,
                                 .arrays = arrays,
                                 .iterable = iterable,
                                 .destroy = release_object};
    bool good = arrays || PyErr_NoMemory();
    for (size_t i = 0; good && arrays && i < fields.count; i++)
        good = array_parse(PyList_GetItem(listed, (Py_ssize_t)i), &arrays[i]);

    rf_source *source = good ? rf_source_from_arrays(&spec, &error) : NULL;
    if (source)
        Py_INCREF(owner);
    fields_free(&fields);
    free(arrays);
    return good ? source_wrap(source, &error) : NULL;
}

int source_add_to_module(PyObject *module)
{
    static PyMethodDef methods[] = {{"describe", METHOD(source_describe), METH_NOARGS, NULL},
                                    {"fingerprint", METHOD(source_fingerprint), METH_NOARGS, NULL},
                                    {"warning", METHOD(source_warning), METH_NOARGS, NULL},
                                    {"categories", METHOD(source_categories), METH_NOARGS, NULL},
                                    {"passed_over", METHOD(source_passed_over), METH_NOARGS, NULL},
                                    {"nulls", METHOD(source_nulls), METH_NOARGS, NULL},
                                    {0}};
    static PyMethodDef functions[] = {{"open_source", open_source, METH_VARARGS, NULL},
                                      {"with_pins", with_pins, METH_VARARGS, NULL},
                                      {"from_arrays", from_arrays, METH_VARARGS, NULL},
                                      {"apply", apply, METH_VARARGS, NULL},
                                      {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, source_free}, {Py_tp_methods, methods}, {0}};

    source_type = add_type(module, "ringfeed._core.Handle", sizeof(source_object), slots);
    return source_type ? PyModule_AddFunctions(module, functions) : -1;
}

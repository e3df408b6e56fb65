/* Sources from objects that speak Arrow's PyCapsule interface. */
#include "ext.h"

#include "../../loaders/arrow/abi.h"
#include "io/names.h"

static struct ArrowArrayStream *stream_in(PyObject *capsule)
{
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");

    if (!stream || stream->release)
        return stream;
    PyErr_SetString(PyExc_ValueError, "the Arrow stream can be read only once, and has been");
    return NULL;
}

static PyObject *columns_of(const rf_arrow_part *part)
{
    PyObject *list = PyList_New((Py_ssize_t)part->column_count);

    for (size_t i = 0; list && i < part->column_count; i++) {
        PyObject *name = PyUnicode_FromString(part->columns[i]);
        if (!name || PyList_SetItem(list, (Py_ssize_t)i, name) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* The stream is moved out of its capsule, and is then read without the GIL. */
static rf_status open_part(void *open, const rf_arrow_part *part, struct ArrowArrayStream *stream, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *capsule = PyObject_CallFunction(open, "KN", (unsigned long long)part->index, columns_of(part));
    struct ArrowArrayStream *given = capsule ? stream_in(capsule) : NULL;
    const rf_status status = given ? RF_OK : defer_exception(error);

    if (given) {
        *stream = *given;
        given->release = NULL;
    }
    Py_XDECREF(capsule);
    PyGILState_Release(gil);
    return status;
}

/* (a stream that has the schema, open, each part's length as bytes, replayable, fingerprint, options) */
static PyObject *from_arrow(PyObject *module, PyObject *arguments)
{
    struct ArrowSchema schema = {0};
    rf_arrow_spec spec = {.size = sizeof spec, .schema = &schema, .open = open_part, .destroy = release_object};
    PyObject *capsule, *open;
    const char *options;
    Py_ssize_t size;
    int replayable;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOy#pzs", &capsule, &open, &spec.part_lengths, &size, &replayable,
                          &spec.fingerprint, &options))
        return NULL;

    struct ArrowArrayStream *stream = stream_in(capsule);
    if (!stream)
        return NULL;
    if (stream->get_schema(stream, &schema) != 0) {
        const char *reason = stream->get_last_error(stream);
        return PyErr_Format(PyExc_ValueError, "the Arrow stream has no schema: %s",
                            reason ? reason : "it gave no reason");
    }
    spec.context = open;
    spec.parts = (size_t)size / sizeof *spec.part_lengths;
    spec.replayable = replayable;

    PyThreadState *thread = PyEval_SaveThread();
    rf_source *source = rf_source_from_arrow(&spec, options, &error);
    PyEval_RestoreThread(thread);
    schema.release(&schema);
    if (source)
        Py_INCREF(open);
    return !source && raise_deferred() ? NULL : source_wrap(source, &error);
}

/* The library's own rules for folders, globs and braces, so that pyarrow is given the files that it would read. */
static PyObject *find_files(PyObject *module, PyObject *arguments)
{
    file_list list = {0};
    const char *name;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "y", &name))
        return NULL;

    PyObject *paths = rfi_files_add(&list, name, &error) == RF_OK ? PyList_New(0) : raise_error(&error);
    for (size_t i = 0; paths && i < list.count; i++) {
        PyObject *path = PyUnicode_DecodeFSDefault(list.files[i].path);
        if (!path || PyList_Append(paths, path) < 0)
            Py_CLEAR(paths);
        Py_XDECREF(path);
    }
    rfi_files_free(&list);
    return paths;
}

int arrow_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"from_arrow", from_arrow, METH_VARARGS, NULL}, {"find_files", find_files, METH_VARARGS, NULL}, {0}};

    return PyModule_AddFunctions(module, functions);
}

/* pyarrow as the library's reader of files: base/table_reader.h over ringfeed._sources.pyarrow_reader. */
#include "ext.h"

#include "base/error.h"
#include "base/table_reader.h"

/* ---- A table_file as a Python file. It is in C so that no interrupt can strike within Arrow's C++ ---- */

typedef struct {
    PyObject ob_base;
    table_file file; /* all zero once the loan is over */
    uint64_t position;
} lent_file;

static PyTypeObject *lent_file_type;

static PyObject *file_read(PyObject *self, PyObject *argument)
{
    lent_file *f = (lent_file *)self;
    const uint64_t wanted = PyLong_AsUnsignedLongLong(argument);

    if (PyErr_Occurred())
        return NULL;

    const uint64_t left = f->position < f->file.size ? f->file.size - f->position : 0;
    const uint64_t size = wanted < left ? wanted : left;
    PyObject *data = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!data || size == 0)
        return data;

    char *to = PyBytes_AsString(data);
    PyThreadState *thread = PyEval_SaveThread();
    const bool good = f->file.read(f->file.context, f->position, to, size);
    PyEval_RestoreThread(thread);
    if (!good) {
        Py_DECREF(data);
        return PyErr_Format(PyExc_OSError, "the file cannot be read");
    }
    f->position += size;
    return data;
}

static PyObject *file_seek(PyObject *self, PyObject *arguments)
{
    lent_file *f = (lent_file *)self;
    unsigned long long offset;
    int whence = SEEK_SET;

    if (!PyArg_ParseTuple(arguments, "K|i", &offset, &whence))
        return NULL;
    if (whence == SEEK_SET)
        f->position = 0;
    if (whence == SEEK_END)
        f->position = f->file.size;
    f->position += offset;
    return PyLong_FromUnsignedLongLong(f->position);
}

static PyObject *file_tell(PyObject *self, PyObject *nothing)
{
    (void)nothing;
    return PyLong_FromUnsignedLongLong(((lent_file *)self)->position);
}

static PyObject *file_mapping(PyObject *self, PyObject *nothing)
{
    const table_file *file = &((lent_file *)self)->file;

    (void)nothing;
    if (!file->mapping)
        Py_RETURN_NONE;
    return PyMemoryView_FromMemory((char *)file->mapping, (Py_ssize_t)file->size, PyBUF_READ);
}

/* Arrow closes what it has buffered, but the file is the library's. */
static PyObject *file_close(PyObject *self, PyObject *nothing)
{
    (void)self;
    (void)nothing;
    Py_RETURN_NONE;
}

static PyObject *file_closed(PyObject *self, void *closure)
{
    (void)closure;
    return PyBool_FromLong(!((lent_file *)self)->file.read);
}

static PyObject *file_is_ipc(PyObject *self, void *closure)
{
    (void)closure;
    return PyBool_FromLong(((lent_file *)self)->file.is_ipc);
}

static PyObject *lend_file(const table_file *file)
{
    PyObject *lent = PyType_GenericAlloc(lent_file_type, 0);

    if (lent)
        ((lent_file *)lent)->file = *file;
    return lent;
}

/* A traceback may keep the object for longer than the library keeps the file. */
static void end_loan(void *lent)
{
    if (!lent)
        return;
    ((lent_file *)lent)->file = (table_file){0};
    release_object(lent);
}

/* ---- The reader ---- */

static PyObject *reader_module; /* once it has been imported */

static rf_status open_footer(const table_file *file, void **footer, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *lent = lend_file(file);

    *footer = lent ? PyObject_CallMethod(reader_module, "open_footer", "O", lent) : NULL;

    const rf_status status = *footer ? RF_OK : arrow_take_failure(error);
    end_loan(lent);
    PyGILState_Release(gil);
    return status;
}

/* The groups are an attribute of the footer, which keeps them. */
static bool parse_description(PyObject *tuple, table_description *description)
{
    PyObject *schema;
    Py_ssize_t groups_size;
    unsigned long long memory;

    if (!PyArg_ParseTuple(tuple, "Oy#K", &schema, &description->groups, &groups_size, &memory))
        return false;
    description->group_count = (size_t)groups_size / sizeof *description->groups;
    description->memory = memory;
    return arrow_export_schema(schema, &description->schema);
}

static rf_status describe(void *footer, table_description *description, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(footer, "describe", NULL);
    const rf_status status = result && parse_description(result, description) ? RF_OK : arrow_take_failure(error);

    Py_XDECREF(result);
    PyGILState_Release(gil);
    return status;
}

static PyObject *call_read(PyObject *footer, PyObject *lent, const table_slice *slice)
{
    return PyObject_CallMethod(reader_module, "read", "OOy#nnKKO", footer, lent, slice->columns,
                               (Py_ssize_t)(slice->column_count * sizeof *slice->columns),
                               (Py_ssize_t)slice->first_group, (Py_ssize_t)slice->end_group,
                               (unsigned long long)slice->skip, (unsigned long long)slice->batch_bytes,
                               slice->is_compressed ? Py_True : Py_False);
}

static rf_status read_slice(void *footer, const table_file *file, const table_slice *slice,
                            struct ArrowArrayStream *stream, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *lent = lend_file(file), *result = lent ? call_read(footer, lent, slice) : NULL;
    const bool good = result && arrow_stream_iterator(result, end_loan, lent, stream);
    const rf_status status = good ? RF_OK : arrow_take_failure(error);

    Py_XDECREF(result);
    if (!good)
        end_loan(lent);
    PyGILState_Release(gil);
    return status;
}

static PyObject *total_allocated_bytes; /* pyarrow's, which runs no Python code and so is never interrupted */

static uint64_t allocated(void)
{
    if (!Py_IsInitialized())
        return 0;

    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;

    /* A loader may be closed while an exception is on its way. */
    PyErr_Fetch(&type, &value, &traceback);

    PyObject *result = PyObject_CallNoArgs(total_allocated_bytes);
    const uint64_t size = result ? PyLong_AsUnsignedLongLongMask(result) : 0;
    Py_XDECREF(result);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
    return size;
}

static rf_status import_reader(rf_error *error)
{
    PyObject *module = PyImport_ImportModule("ringfeed._sources.pyarrow_reader");
    PyObject *function = module ? PyObject_GetAttrString(module, "total_allocated_bytes") : NULL;

    if (function && !reader_module) {
        reader_module = module;
        total_allocated_bytes = function;
        return RF_OK;
    }
    Py_XDECREF(function);
    Py_XDECREF(module);
    if (function)
        return RF_OK;
    if (!PyErr_ExceptionMatches(PyExc_ImportError))
        return defer_exception(error);

    PyObject *exception = take_exception(), *text = PyObject_Str(exception);
    const char *reason = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    rf_error_set(
        error, RF_ERR_UNSUPPORTED,
        "Parquet and Arrow IPC are read by pyarrow, which cannot be imported (%s); run `pip install -U pyarrow`",
        reason ? reason : "no reason is given");
    PyErr_Clear();
    Py_XDECREF(text);
    Py_DECREF(exception);
    return RF_ERR_UNSUPPORTED;
}

static rf_status load_pyarrow(const table_reader **reader, rf_error *error)
{
    static const table_reader pyarrow = {.open_footer = open_footer,
                                         .close_footer = release_object,
                                         .describe = describe,
                                         .read = read_slice,
                                         .allocated = allocated};
    const PyGILState_STATE gil = PyGILState_Ensure();
    const rf_status status = import_reader(error);

    PyGILState_Release(gil);
    *reader = &pyarrow;
    return status;
}

/* Calls a function that opens files. Returns its result, and whether the workers will run pyarrow to read them. */
static PyObject *lending_pyarrow(PyObject *module, PyObject *function)
{
    table_loan loan = {.load = load_pyarrow}, *outer = rfi_table_loan;

    (void)module;
    rfi_table_loan = &loan;

    PyObject *result = PyObject_CallNoArgs(function);
    rfi_table_loan = outer;
    if (raise_deferred())
        Py_CLEAR(result);
    return result ? Py_BuildValue("NN", result, PyBool_FromLong(loan.in_workers)) : NULL;
}

int table_reader_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"lending_pyarrow", lending_pyarrow, METH_O, NULL}, {0}};
    static PyMethodDef methods[] = {{"read", file_read, METH_O, NULL},
                                    {"seek", file_seek, METH_VARARGS, NULL},
                                    {"tell", file_tell, METH_NOARGS, NULL},
                                    {"close", file_close, METH_NOARGS, NULL},
                                    {"mapping", file_mapping, METH_NOARGS, NULL},
                                    {0}};
    static PyGetSetDef attributes[] = {
        {"closed", file_closed, NULL, NULL, NULL}, {"is_ipc", file_is_ipc, NULL, NULL, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {Py_tp_dealloc, free_object}, {0}};

    lent_file_type = add_type(module, "ringfeed._core.LentFile", sizeof(lent_file), slots);
    return lent_file_type ? PyModule_AddFunctions(module, functions) : -1;
}

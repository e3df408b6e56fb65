/*
 * A Python dataset as an opaque source, and a Python collate_fn on a native one. A fetcher's methods do the work, and
 * each answers with (pickle, status, bytes to carry or None, ...). One that runs in the caller keeps the batch itself,
 * and gives a pickle only of what may be needed again.
 */
#include "ext.h"

static rf_status fail_with_exception(rf_sample *rows)
{
    rf_error error;

    defer_exception(&error);
    return rf_sample_fail(rows, error.status, "%s", error.message);
}

/* Calls `function`, which returns (pickle, status, ...), and sends the pickle off. Takes over `arguments`. */
static PyObject *fill(rf_sample *rows, bool local, PyObject *function, PyObject *arguments)
{
    if (!local)
        oob_pickle_begin(rows);

    PyObject *answer = function && arguments ? PyObject_CallObject(function, arguments) : NULL;
    PyObject *pickle = answer ? PyTuple_GetItem(answer, 0) : NULL;

    Py_XDECREF(arguments);
    if (local ? !pickle || (pickle != Py_None && !oob_pickle_attach(rows, pickle)) : !oob_pickle_end(pickle))
        Py_CLEAR(answer);
    return answer;
}

static rf_status conclude(rf_sample *rows, PyObject *answer)
{
    const long status = answer ? PyLong_AsLong(PyTuple_GetItem(answer, 1)) : RF_OK;
    PyObject *carry = answer ? PyTuple_GetItem(answer, 2) : NULL;

    if (carry && PyBytes_Check(carry))
        rf_sample_carry(rows, PyBytes_AsString(carry), (size_t)PyBytes_Size(carry));
    Py_XDECREF(answer);
    if (PyErr_Occurred())
        return fail_with_exception(rows);
    return status < 0 ? rf_sample_fail(rows, (rf_status)status, "the dataset raised an exception") : (rf_status)status;
}

/* A source's context is (function, local). */
static bool is_local(PyObject *context)
{
    return PyTuple_GetItem(context, 1) == Py_True;
}

/* Bytes, or None. */
static PyObject *carried_new(const rf_sample *rows)
{
    size_t size;
    const char *carried = rf_sample_carried(rows, &size);

    return carried ? PyBytes_FromStringAndSize(carried, (Py_ssize_t)size) : Py_NewRef(Py_None);
}

static PyObject *indices_new(const uint64_t *indices, size_t count)
{
    if (count && indices[0] == PICKLED_INDICES)
        return PyBytes_FromStringAndSize((const char *)(indices + 3), (Py_ssize_t)indices[2]);

    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *index = PyLong_FromUnsignedLongLong(indices[i]);
        if (!index || PyList_SetItem(list, (Py_ssize_t)i, index) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static rf_status get_batch(void *context, const uint64_t *indices, size_t count, rf_sample *rows)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *arguments = Py_BuildValue("NKN", indices_new(indices, count), (unsigned long long)rf_sample_random(rows),
                                        carried_new(rows));
    const rf_status status = conclude(rows, fill(rows, is_local(context), PyTuple_GetItem(context, 0), arguments));

    PyGILState_Release(gil);
    return status;
}

typedef struct {
    PyObject *read;   /* the method of a shard's reader */
    PyObject *cursor; /* bytes: where the next read begins; or None at the start */
    bool local;
} shard_reader;

static rf_status open_shard(void *context, const rf_shard *shard, void **opened, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *read = PyObject_CallFunction(PyTuple_GetItem(context, 0), "KKK", (unsigned long long)shard->index,
                                           (unsigned long long)shard->count, (unsigned long long)shard->epoch);
    shard_reader *r = *opened = read ? PyMem_Malloc(sizeof *r) : NULL;

    if (r) {
        *r = (shard_reader){read, Py_NewRef(Py_None), is_local(context)};
    } else if (read) {
        Py_DECREF(read);
        PyErr_NoMemory();
    }

    const rf_status status = r ? RF_OK : defer_exception(error);
    PyGILState_Release(gil);
    return status;
}

static void set_cursor(shard_reader *r, PyObject *cursor)
{
    Py_DECREF(r->cursor);
    r->cursor = cursor;
}

/* The answer goes on with the rows and the cursor after them. */
static rf_status next_batch(void *opened, size_t *count, rf_sample *rows)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    shard_reader *r = opened;
    PyObject *answer = fill(rows, r->local, r->read, Py_BuildValue("ON", r->cursor, carried_new(rows)));
    PyObject *pickle, *outcome, *carry, *cursor;
    Py_ssize_t read = 0;

    if (answer && PyArg_ParseTuple(answer, "OOOnS", &pickle, &outcome, &carry, &read, &cursor))
        set_cursor(r, Py_NewRef(cursor));
    *count = (size_t)read;

    const rf_status status = conclude(rows, answer);
    PyGILState_Release(gil);
    return status;
}

static rf_status tell(void *opened, const void **cursor, size_t *size, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_ssize_t length = 0;
    const bool told = PyBytes_AsStringAndSize(((shard_reader *)opened)->cursor, (char **)cursor, &length) == 0;
    const rf_status status = told ? RF_OK : defer_exception(error);

    *size = (size_t)length;
    PyGILState_Release(gil);
    return status;
}

/* The reader goes there in its first read, where an exception can travel in the batch. */
static rf_status seek(void *opened, const void *cursor, size_t size, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes = PyBytes_FromStringAndSize(cursor, (Py_ssize_t)size);
    const rf_status status = bytes ? RF_OK : defer_exception(error);

    if (bytes)
        set_cursor(opened, bytes);
    PyGILState_Release(gil);
    return status;
}

static void close_shard(void *opened)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    shard_reader *r = opened;

    Py_DECREF(r->read);
    Py_DECREF(r->cursor);
    PyMem_Free(r);
    PyGILState_Release(gil);
}

static PyObject *wrap(rf_source *source, PyObject *context, const rf_error *error)
{
    if (!source)
        Py_DECREF(context);
    return source_wrap(source, error);
}

static PyObject *from_map(PyObject *module, PyObject *arguments)
{
    rf_map_spec spec = {.size = sizeof spec, .get_batch = get_batch, .destroy = release_object};
    PyObject *fetch, *local;
    unsigned long long length;
    int carries;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO!Kp", &fetch, &PyBool_Type, &local, &length, &carries) ||
        !(spec.context = PyTuple_Pack(2, fetch, local)))
        return NULL;
    spec.length = length;
    spec.carries = carries;
    return wrap(rf_source_from_map(&spec, &error), spec.context, &error);
}

static PyObject *from_iterable(PyObject *module, PyObject *arguments)
{
    rf_iterable_spec spec = {.size = sizeof spec,
                             .max_shards = RF_UNLIMITED,
                             .whole_batches = true,
                             .open = open_shard,
                             .next_batch = next_batch,
                             .close = close_shard,
                             .tell = tell,
                             .seek = seek,
                             .destroy = release_object};
    PyObject *open, *local;
    int replayable, carries;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO!pp", &open, &PyBool_Type, &local, &replayable, &carries) ||
        !(spec.context = PyTuple_Pack(2, open, local)))
        return NULL;
    spec.resume_only = !replayable;
    spec.carries = carries;
    return wrap(rf_source_from_iterable(&spec, &error), spec.context, &error);
}

static rf_status collate(void *context, const rf_batch *batch, rf_sample *out)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *arguments = Py_BuildValue("NK", batch_borrow(batch), (unsigned long long)rf_sample_random(out));
    const rf_status status = conclude(out, fill(out, is_local(context), PyTuple_GetItem(context, 0), arguments));

    PyGILState_Release(gil);
    return status;
}

static PyObject *collated(PyObject *module, PyObject *arguments)
{
    rf_collate_spec spec = {.size = sizeof spec, .collate = collate, .destroy = release_object};
    PyObject *function, *local;
    rf_source *source;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO!O&", &function, &PyBool_Type, &local, source_convert, &source) ||
        !(spec.context = PyTuple_Pack(2, function, local)))
        return NULL;
    return wrap(rf_source_collate(source, &spec, &error), spec.context, &error);
}

int dataset_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"collated", collated, METH_VARARGS, NULL},
                                      {"from_map", from_map, METH_VARARGS, NULL},
                                      {"from_iterable", from_iterable, METH_VARARGS, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}

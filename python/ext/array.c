/* The library's memory and fields as Python objects. */
#include "ext.h"

#include <sys/mman.h>

static PyTypeObject *span_type;
static PyObject *ndarray, *dtype_name, *dtypes[RF_BYTES], *scalar_types[RF_BYTES];

/* An array of each type over one cell. Indexing it is the quickest way to a scalar. */
static PyObject *cell_arrays[RF_BYTES];
static uint64_t cell;

span *span_new(void *data, size_t size, PyObject *owner)
{
    span *self = (span *)PyType_GenericAlloc(span_type, 0);

    if (self) {
        self->data = data;
        self->size = size;
        self->owner = Py_XNewRef(owner);
    }
    return self;
}

static int span_export(span *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, &self->ob_base, self->data, (Py_ssize_t)self->size, false, flags);
}

static void span_free(span *self)
{
    if (self->mapping)
        munmap(self->mapping, self->mapping_size);
    Py_XDECREF(self->owner);
    free_object(&self->ob_base);
}

static PyObject *buffer_new(const void *data, size_t size, PyObject *owner)
{
    if (owner && size >= LEAST_SHARED)
        return (PyObject *)span_new((void *)data, size, owner);
    return PyByteArray_FromStringAndSize(data, (Py_ssize_t)size);
}

PyObject *shape_new(int ndim, const int64_t *shape)
{
    PyObject *tuple = PyTuple_New(ndim);

    for (int i = 0; tuple && i < ndim; i++) {
        PyObject *size = PyLong_FromLongLong(shape[i]);
        if (!size || PyTuple_SetItem(tuple, i, size) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *array_new(rf_dtype dtype, int ndim, const int64_t *shape, const void *data, PyObject *owner)
{
    size_t size = rf_dtype_size(dtype);

    for (int i = 0; i < ndim; i++)
        size *= (size_t)shape[i];

    PyObject *sizes = shape_new(ndim, shape), *buffer = sizes ? buffer_new(data, size, owner) : NULL;
    PyObject *array = buffer ? PyObject_CallFunctionObjArgs(ndarray, sizes, dtypes[dtype], buffer, NULL) : NULL;

    Py_XDECREF(sizes);
    Py_XDECREF(buffer);
    return array;
}

PyObject *scalar_new(rf_dtype dtype, const void *data)
{
    memcpy(&cell, data, rf_dtype_size(dtype));
    return PySequence_GetItem(cell_arrays[dtype], 0);
}

bool is_array_of(PyObject *object, rf_dtype dtype)
{
    PyObject *found = (PyObject *)Py_TYPE(object) == ndarray ? PyObject_GetAttr(object, dtype_name) : NULL;
    const bool same = found && (found == dtypes[dtype] || PyObject_RichCompareBool(found, dtypes[dtype], Py_EQ) > 0);

    Py_XDECREF(found);
    return same;
}

bool is_scalar_of(PyObject *object, rf_dtype dtype)
{
    return (PyObject *)Py_TYPE(object) == scalar_types[dtype];
}

PyObject *string_new(rf_dtype dtype, const void *data, size_t size)
{
    if (dtype == RF_BYTES)
        return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "surrogateescape"); /* a file's name may be any bytes */
}

static PyObject *buffer_at(PyObject *module, PyObject *arguments)
{
    unsigned long long address;
    Py_ssize_t size;
    PyObject *owner;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "KnO", &address, &size, &owner))
        return NULL;
    return buffer_new((void *)(uintptr_t)address, (size_t)size, owner); /* NOLINT(performance-no-int-to-ptr) */
}

/* Some builds of Python, such as conda's, have no os.memfd_create(). */
static PyObject *memory_file(PyObject *module, PyObject *unused)
{
    const int fd = memfd_create("ringfeed", MFD_CLOEXEC);

    (void)module;
    (void)unused;
    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

static bool look_up_dtype(PyObject *numpy, rf_dtype d)
{
    dtypes[d] = PyObject_CallMethod(numpy, "dtype", "s", rf_dtype_name(d == RF_BFLOAT16 ? RF_UINT16 : d));
    scalar_types[d] = dtypes[d] ? PyObject_GetAttrString(dtypes[d], "type") : NULL;
    if (!scalar_types[d])
        return false;
    cell_arrays[d] = PyObject_CallFunction(ndarray, "iON", 1, dtypes[d],
                                           PyMemoryView_FromMemory((char *)&cell, sizeof cell, PyBUF_READ));
    return cell_arrays[d] != NULL;
}

int array_add_to_module(PyObject *module)
{
    static PyType_Slot slots[] = {{Py_bf_getbuffer, span_export}, {Py_tp_dealloc, span_free}, {0}};
    static PyMethodDef functions[] = {
        {"buffer_at", buffer_at, METH_VARARGS, NULL}, {"memory_file", memory_file, METH_NOARGS, NULL}, {0}};
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool good = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray"));

    for (rf_dtype d = RF_BOOL; good && d < RF_BYTES; d++)
        good = look_up_dtype(numpy, d);
    Py_XDECREF(numpy);
    dtype_name = good ? PyUnicode_InternFromString("dtype") : NULL;
    if (!dtype_name || !(span_type = add_type(module, "ringfeed._core.Span", sizeof(span), slots)) ||
        PyModule_AddIntMacro(module, LEAST_SHARED) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}

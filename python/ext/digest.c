/*
 * A digest of Python values that is the same in every process: it depends on no address, no identity and no order of a
 * dict. Saved states hold these, so what a value gives must not change.
 */
#include "ext.h"

#include <sys/param.h>
#include <xxhash.h>

enum {
    /* Of a longer list or a larger buffer, only this much is read, spread evenly, so that the cost has a bound. */
    MOST_ITEMS = 256,
    PIECES = 32,
    PIECE_SIZE = 512,

    /* Most samples of a batch are skimmed: only what is quick to reach is read, such as a name or a label. */
    SKIMMED_ITEMS = 8,
    SKIMMED_BYTES = 64,

    /* A container divides its budget among its items, which ends a cycle wherever in a dict it begins. */
    BUDGET = 1 << 16,
    OBJECT_COST = 4,
    MOST_DEPTH = 32,
};

enum { TAG_NONE = 1, TAG_INT, TAG_FLOAT, TAG_TEXT, TAG_BYTES, TAG_LIST, TAG_DICT, TAG_CUT };

typedef struct {
    PyObject *describe; /* gives plainer values for any that is not known here */
    PyObject *tensor_type;
    int depth;
    bool skims;
    bool failed; /* an exception is set */
} walk;

static PyObject *is_cpu_name, *is_contiguous_name, *data_ptr_name, *nbytes_name;

static uint64_t digest_value(walk *w, PyObject *value, size_t budget);

static uint64_t mix(uint64_t digest, uint64_t word)
{
    const uint64_t mixed = (digest * 0x9E3779B97F4A7C15 + word) * 0xD6E8FEB86659FD93;

    return mixed ^ (mixed >> 32);
}

static uint64_t digest_bytes(uint64_t tag, const char *data, size_t size)
{
    if (size <= (size_t)PIECES * PIECE_SIZE)
        return mix(tag, XXH3_64bits(data, size));

    uint64_t digest = mix(tag, size);
    for (size_t i = 0; i < PIECES; i++)
        digest = mix(digest, XXH3_64bits(data + ((size - PIECE_SIZE) * i / (PIECES - 1)), PIECE_SIZE));
    return digest;
}

/* NOLINTBEGIN(misc-no-recursion): MOST_DEPTH bounds it */

/* Python code that runs meanwhile may shorten a list. */
static uint64_t digest_item(walk *w, PyObject *items, size_t index, size_t budget)
{
    PyObject *item = (PyList_Check(items) ? PyList_GetItem : PyTuple_GetItem)(items, (Py_ssize_t)index);

    if (item)
        return digest_value(w, item, budget);
    w->failed = true;
    return TAG_CUT;
}

static uint64_t digest_sequence(walk *w, PyObject *items, size_t budget)
{
    const size_t count = (size_t)Py_SIZE(items);
    const size_t visits = MIN(MIN(count, budget), w->skims ? SKIMMED_ITEMS : MOST_ITEMS);
    uint64_t digest = mix(TAG_LIST, count);

    for (size_t i = 0; i < visits && !w->failed; i++)
        digest = mix(digest, digest_item(w, items, visits == count ? i : i * count / visits, budget / visits));
    return digest;
}

static uint64_t digest_dict(walk *w, PyObject *dict, size_t budget)
{
    const size_t count = (size_t)PyDict_Size(dict);
    uint64_t sum = count;
    PyObject *key, *item;

    for (Py_ssize_t at = 0; count && count <= budget && !w->failed && PyDict_Next(dict, &at, &key, &item);) {
        Py_INCREF(item);
        const uint64_t of_key = digest_value(w, key, budget / count);
        sum += mix(of_key, digest_value(w, item, budget / count));
        Py_DECREF(item);
    }
    return mix(TAG_DICT, sum);
}

/* Other formats hold addresses, or padding that nothing has written. */
static bool has_plain_format(const Py_buffer *view)
{
    return !view->format || !view->format[strspn(view->format, "<>=@?bBhHiIlLqQefdZcsw0123456789")];
}

static bool digest_buffer(const walk *w, PyObject *value, uint64_t *digest)
{
    Py_buffer view;

    if (!PyObject_CheckBuffer(value) || PyObject_GetBuffer(value, &view, PyBUF_RECORDS_RO) < 0)
        return false;

    const bool plain = has_plain_format(&view) && PyBuffer_IsContiguous(&view, 'C');
    if (plain)
        *digest = digest_bytes(TAG_BYTES, view.buf, (size_t)(w->skims ? MIN(view.len, SKIMMED_BYTES) : view.len));
    PyBuffer_Release(&view);
    return plain;
}

/* Takes over `answer`. Zero if the call failed. */
static size_t number_of(PyObject *answer)
{
    const size_t number = answer ? PyLong_AsSize_t(answer) : 0;

    Py_XDECREF(answer);
    return number == (size_t)-1 ? 0 : number;
}

/* Tensor.numpy() would cost several times as much. */
static bool digest_tensor(PyObject *tensor, uint64_t *digest)
{
    if (!number_of(PyObject_GetAttr(tensor, is_cpu_name)) ||
        !number_of(PyObject_CallMethodObjArgs(tensor, is_contiguous_name, NULL)))
        return false;

    const size_t size = number_of(PyObject_GetAttr(tensor, nbytes_name));
    PyObject *address = size ? PyObject_CallMethodObjArgs(tensor, data_ptr_name, NULL) : NULL;
    const char *data = address ? PyLong_AsVoidPtr(address) : NULL;

    Py_XDECREF(address);
    if (data)
        *digest = digest_bytes(TAG_BYTES, data, size);
    return data != NULL;
}

static uint64_t digest_object(walk *w, PyObject *value, size_t budget)
{
    const bool is_tensor = (PyObject *)Py_TYPE(value) == w->tensor_type;
    uint64_t digest = TAG_CUT;

    if (is_tensor ? w->skims || digest_tensor(value, &digest) : digest_buffer(w, value, &digest))
        return digest;
    PyErr_Clear();
    if (!budget || w->skims)
        return digest;

    PyObject *described = PyObject_CallFunctionObjArgs(w->describe, value, NULL);
    w->failed = !described;
    if (described)
        digest = digest_value(w, described, budget / OBJECT_COST);
    Py_XDECREF(described);
    return digest;
}

static bool digest_scalar(PyObject *value, unsigned long flags, uint64_t *digest)
{
    if (flags & Py_TPFLAGS_LONG_SUBCLASS) {
        int overflow;
        *digest = mix(TAG_INT, (uint64_t)PyLong_AsLongLongAndOverflow(value, &overflow));
        return !overflow;
    }
    if (flags & Py_TPFLAGS_UNICODE_SUBCLASS) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        if (text)
            *digest = digest_bytes(TAG_TEXT, text, (size_t)size);
        else
            PyErr_Clear();
        return text != NULL;
    }
    if (PyFloat_CheckExact(value)) {
        const double number = PyFloat_AsDouble(value);
        memcpy(digest, &number, sizeof number);
        *digest = mix(TAG_FLOAT, *digest);
        return true;
    }
    *digest = TAG_NONE;
    return value == Py_None;
}

static uint64_t digest_value(walk *w, PyObject *value, size_t budget)
{
    const unsigned long flags = PyType_GetFlags(Py_TYPE(value));
    uint64_t digest;

    if (w->failed || w->depth == MOST_DEPTH)
        return TAG_CUT;
    if (digest_scalar(value, flags, &digest))
        return digest;

    Py_INCREF(value);
    w->depth++;
    if (flags & (Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS))
        digest = digest_sequence(w, value, budget);
    else if (flags & Py_TPFLAGS_DICT_SUBCLASS)
        digest = digest_dict(w, value, budget);
    else
        digest = digest_object(w, value, budget);
    w->depth--;
    Py_DECREF(value);
    return digest;
}

/* NOLINTEND(misc-no-recursion) */

/* digest(earlier, samples, stride, describe, tensor_type). It skims all but the last sample of each stride. */
static PyObject *digest(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    const size_t stride = count == 5 ? number_of(Py_NewRef(arguments[2])) : 0;

    (void)module;
    if (!stride || !PyLong_Check(arguments[0]) || !PyList_Check(arguments[1]))
        return PyErr_Format(PyExc_TypeError, "digest() takes a number, a list, a stride, a function and a type");

    walk w = {.describe = arguments[3], .tensor_type = arguments[4]};
    const size_t length = (size_t)PyList_Size(arguments[1]);
    uint64_t made = mix(PyLong_AsUnsignedLongLongMask(arguments[0]), length);

    for (size_t i = 0; i < length && !w.failed; i++) {
        w.skims = (length - 1 - i) % stride != 0;
        made = mix(made, digest_item(&w, arguments[1], i, BUDGET));
    }
    return w.failed ? NULL : PyLong_FromUnsignedLongLong(made);
}

int digest_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"digest", METHOD(digest), METH_FASTCALL, NULL}, {0}};

    is_cpu_name = PyUnicode_InternFromString("is_cpu");
    is_contiguous_name = PyUnicode_InternFromString("is_contiguous");
    data_ptr_name = PyUnicode_InternFromString("data_ptr");
    nbytes_name = PyUnicode_InternFromString("nbytes");
    if (!is_cpu_name || !is_contiguous_name || !data_ptr_name || !nbytes_name)
        return -1;
    return PyModule_AddFunctions(module, functions);
}

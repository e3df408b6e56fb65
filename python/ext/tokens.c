/*
 * A tokenizer as a stage. Its function gets a list of strings for each input field, and returns an iterable with each
 * row's ids: a list, or an array of uint32 or int64. With two outputs, a row has a tuple of two.
 */
#include "ext.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    int64_t *at;
    size_t count;
} number_list;

typedef struct {
    PyObject *function;
    PyObject *post;
    char name[32];
    number_list inputs; /* the fields that the function reads. The first may not be null */
    number_list kept;   /* the fields that are handed on, which come before the outputs */
    number_list prefix; /* the ids around each row's own */
    number_list suffix;
    size_t outputs;
    rf_dtype dtype;
    int64_t least, most; /* of the ids that fit */
    rf_dtype given;      /* RF_TEXT for str, or RF_BYTES */
    rf_source *inner;
} tokenizer;

/* ---- Storing ids ---- */

/*
 * Copies `count` values, and returns the bits that are set in any. Whole blocks come first, since compilers vectorise
 * a loop of a fixed length at -O2.
 */
enum { BLOCK = 16 };
#define DEFINE_CONVERT(name, from_type, to_type)                                       \
    static uint64_t name(void *restrict into, const void *restrict from, size_t count) \
    {                                                                                  \
        from_type bits[BLOCK] = {0};                                                   \
        uint64_t all = 0;                                                              \
        size_t i = 0;                                                                  \
                                                                                       \
        for (; i + BLOCK <= count; i += BLOCK) {                                       \
            for (size_t j = 0; j < BLOCK; j++) {                                       \
                bits[j] |= ((const from_type *)from)[i + j];                           \
                ((to_type *)into)[i + j] = (to_type)((const from_type *)from)[i + j];  \
            }                                                                          \
        }                                                                              \
        for (; i < count; i++) {                                                       \
            all |= ((const from_type *)from)[i];                                       \
            ((to_type *)into)[i] = (to_type)((const from_type *)from)[i];              \
        }                                                                              \
        for (size_t j = 0; j < BLOCK; j++)                                             \
            all |= bits[j];                                                            \
        return all;                                                                    \
    }

DEFINE_CONVERT(from_32_to_16, uint32_t, uint16_t)
DEFINE_CONVERT(from_32_to_32, uint32_t, uint32_t)
DEFINE_CONVERT(from_32_to_64, uint32_t, uint64_t)
DEFINE_CONVERT(from_64_to_16, uint64_t, uint16_t)
DEFINE_CONVERT(from_64_to_32, uint64_t, uint32_t)
DEFINE_CONVERT(from_64_to_64, uint64_t, uint64_t)

/* `from` has uint32 or int64, by `width`. Returns the bits that are set in any of them. */
static uint64_t convert(void *into, size_t into_width, const void *from, size_t width, size_t count)
{
    if (into_width == sizeof(uint16_t))
        return width == sizeof(uint32_t) ? from_32_to_16(into, from, count) : from_64_to_16(into, from, count);
    if (into_width == sizeof(uint32_t))
        return width == sizeof(uint32_t) ? from_32_to_32(into, from, count) : from_64_to_32(into, from, count);
    return width == sizeof(uint32_t) ? from_32_to_64(into, from, count) : from_64_to_64(into, from, count);
}

static rf_status check_range(const tokenizer *t, const void *ids, size_t width, size_t count, rf_sample *out)
{
    for (size_t i = 0; i < count; i++) {
        const int64_t id = width == sizeof(uint32_t) ? (int64_t)((const uint32_t *)ids)[i] : ((const int64_t *)ids)[i];
        if (id < t->least)
            return rf_sample_fail(out, RF_ERR_SAMPLE, "%s: the tokenizer gave the id %" PRId64 ", which is negative",
                                  t->name, id);
        if (id > t->most)
            return rf_sample_fail(out, RF_ERR_ARGUMENT, "%s: the id %" PRId64 " does not fit %s; pass dtype=\"int64\"",
                                  t->name, id, rf_dtype_name(t->dtype));
    }
    return RF_OK;
}

static rf_status write_ids(const tokenizer *t, const void *ids, size_t width, size_t count, rf_sample *out,
                           size_t field)
{
    const size_t size = rf_dtype_size(t->dtype);
    char *at = rf_sample_resize(out, field, t->prefix.count + count + t->suffix.count);

    if (!at)
        return RF_ERR_MEMORY;
    convert(at, size, t->prefix.at, sizeof(int64_t), t->prefix.count);
    at += size * t->prefix.count;
    const uint64_t bits = convert(at, size, ids, width, count);
    convert(at + size * count, size, t->suffix.at, sizeof(int64_t), t->suffix.count);
    return bits > (uint64_t)t->most ? check_range(t, ids, width, count, out) : RF_OK;
}

/* An "O&" converter from a list of ints. The caller frees `at`, whatever the result. */
static int numbers_convert(PyObject *list, void *into)
{
    number_list *numbers = into;
    const Py_ssize_t count = PyList_Size(list);

    if (count < 0)
        return 0;
    numbers->count = (size_t)count;
    numbers->at = calloc(numbers->count + 1, sizeof *numbers->at);
    if (!numbers->at) {
        PyErr_NoMemory();
        return 0;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        numbers->at[i] = item ? PyLong_AsLongLong(item) : -1;
        if (numbers->at[i] == -1 && PyErr_Occurred())
            return 0;
    }
    return 1;
}

static rf_status write_list(const tokenizer *t, PyObject *list, rf_sample *out, size_t field)
{
    number_list ids = {0};
    rf_status status;

    if (numbers_convert(list, &ids))
        status = write_ids(t, ids.at, sizeof *ids.at, ids.count, out, field);
    else
        status = post_exception(out, t->post, t->name);
    free(ids.at);
    return status;
}

static rf_status write_output(const tokenizer *t, PyObject *ids, rf_sample *out, size_t field)
{
    Py_buffer view;

    if (ids && PyList_Check(ids))
        return write_list(t, ids, out, field);
    if (!ids || PyObject_GetBuffer(ids, &view, PyBUF_C_CONTIGUOUS) < 0)
        return post_exception(out, t->post, t->name);

    const size_t width = (size_t)view.itemsize;
    rf_status status;
    if (width == sizeof(uint32_t) || width == sizeof(int64_t))
        status = write_ids(t, view.buf, width, (size_t)view.len / width, out, field);
    else
        status = rf_sample_fail(out, RF_ERR_SOURCE, "%s: the tokenizer gave ids of %zu bytes each", t->name, width);
    PyBuffer_Release(&view);
    return status;
}

/* ---- A batch of rows ---- */

static rf_status write_row(const tokenizer *t, PyObject *result, const rf_sample *in, rf_sample *out)
{
    for (size_t i = 0; i < t->kept.count; i++) {
        const rf_status status = rf_sample_copy(out, i, in, (size_t)t->kept.at[i]);
        if (status != RF_OK)
            return status;
    }
    for (size_t i = 0; i < t->outputs; i++) {
        PyObject *ids = t->outputs == 1 ? result : PyTuple_GetItem(result, (Py_ssize_t)i);
        const rf_status status = write_output(t, ids, out, t->kept.count + i);
        if (status != RF_OK)
            return status;
    }
    return RF_OK;
}

/* A lazy iterable makes each row's ids just before they are stored, while the cache still has them. */
static rf_status write_rows(const tokenizer *t, PyObject *results, rf_sample *in, size_t count, rf_sample *out)
{
    for (size_t row = 0; row < count; row++) {
        PyObject *result = PyIter_Next(results);
        if (!result && PyErr_Occurred())
            return post_exception(out, t->post, t->name);
        if (!result) /* a StopIteration from the user's function ends a map() */
            return rf_sample_fail(out, RF_ERR_SAMPLE, "%s: the tokenizer gave nothing for a text", t->name);
        rf_sample_select(in, row);
        rf_sample_select(out, row);

        const rf_status status = write_row(t, result, in, out);
        Py_DECREF(result);
        if (status != RF_OK)
            return status;
    }
    return RF_OK;
}

static PyObject *string_of(const tokenizer *t, const rf_sample *in, size_t field)
{
    size_t size;
    const char *text = rf_sample_value(in, field, &size);

    if (rf_sample_is_null(in, field))
        Py_RETURN_NONE;
    if (t->given == RF_BYTES)
        return PyBytes_FromStringAndSize(text, (Py_ssize_t)size);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, NULL);
}

static PyObject *strings_of(const tokenizer *t, rf_sample *in, size_t count, size_t field)
{
    PyObject *list = PyList_New((Py_ssize_t)count);

    for (size_t row = 0; list && row < count; row++) {
        rf_sample_select(in, row);
        PyObject *text = string_of(t, in, field);
        if (!text || PyList_SetItem(list, (Py_ssize_t)row, text) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* Returns an iterator over the rows' results. */
static PyObject *call_function(const tokenizer *t, rf_sample *in, size_t count)
{
    PyObject *arguments = PyTuple_New((Py_ssize_t)t->inputs.count);

    for (size_t i = 0; arguments && i < t->inputs.count; i++) {
        PyObject *strings = strings_of(t, in, count, (size_t)t->inputs.at[i]);
        if (!strings || PyTuple_SetItem(arguments, (Py_ssize_t)i, strings) < 0)
            Py_CLEAR(arguments);
    }

    PyObject *results = arguments ? PyObject_CallObject(t->function, arguments) : NULL;
    PyObject *iterator = results ? PyObject_GetIter(results) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(results);
    return iterator;
}

static rf_status refuse_nulls(const tokenizer *t, rf_sample *in, size_t count, rf_sample *out)
{
    const size_t field = (size_t)t->inputs.at[0];
    const char *name = rf_source_describe(t->inner)->fields[field].name;

    for (size_t row = 0; row < count; row++) {
        rf_sample_select(in, row);
        if (rf_sample_is_null(in, field))
            return rf_sample_fail(out, RF_ERR_SAMPLE,
                                  "%s: `%s` is null; drop such samples with filter([(\"%s\", \"!=\", \"\")]), or "
                                  "pass on_error=\"skip\"",
                                  t->name, name, name);
    }
    return RF_OK;
}

static rf_status tokenize_rows(void *context, rf_sample *in, size_t count, rf_sample *out)
{
    const tokenizer *t = context;
    rf_status status = refuse_nulls(t, in, count, out);

    if (status != RF_OK)
        return status;

    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *results = call_function(t, in, count);
    status = results ? write_rows(t, results, in, count, out) : post_exception(out, t->post, t->name);
    Py_XDECREF(results);
    PyGILState_Release(gil);
    return status;
}

/* ---- Making the stage ---- */

static void free_tokenizer(tokenizer *t)
{
    free(t->inputs.at);
    free(t->kept.at);
    free(t->prefix.at);
    free(t->suffix.at);
    free(t);
}

static void destroy(void *context)
{
    tokenizer *t = context;

    release_object(t->function);
    release_object(t->post);
    free_tokenizer(t);
}

static PyObject *tokenized(PyObject *module, PyObject *arguments)
{
    tokenizer *t = calloc(1, sizeof *t);
    rf_transform_spec spec = {.size = sizeof spec, .context = t, .transform_batch = tokenize_rows, .destroy = destroy};
    field_list fields = {0};
    long long least, most;
    int as_bytes;
    rf_error error;

    (void)module;
    if (!t)
        return PyErr_NoMemory();
    if (!PyArg_ParseTuple(arguments, "O&ssOOp(O&O&)(O&O&)(LL)O&", source_convert, &t->inner, &spec.name,
                          &spec.fingerprint, &t->function, &t->post, &as_bytes, numbers_convert, &t->inputs,
                          numbers_convert, &t->kept, numbers_convert, &t->prefix, numbers_convert, &t->suffix, &least,
                          &most, fields_convert, &fields)) {
        free_tokenizer(t);
        return NULL;
    }
    snprintf(t->name, sizeof t->name, "%s", spec.name);
    t->given = as_bytes ? RF_BYTES : RF_TEXT;
    t->outputs = fields.count - t->kept.count;
    t->dtype = fields.at[t->kept.count].dtype;
    t->least = least;
    t->most = most;
    spec.fields = fields.at;
    spec.field_count = fields.count;

    rf_source *source = rf_source_transform(t->inner, &spec, &error);
    fields_free(&fields);
    if (source) {
        Py_INCREF(t->function);
        Py_INCREF(t->post);
    } else {
        free_tokenizer(t);
    }
    return source_wrap(source, &error);
}

int tokens_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"tokenized", tokenized, METH_VARARGS, NULL}, {0}};

    return PyModule_AddFunctions(module, functions);
}

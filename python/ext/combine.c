/* The sources that are made of others. Each function takes a list of them first. */
#include "ext.h"

typedef struct {
    rf_source **at;
    size_t count;
} source_list;

/* An "O&" converter, which is called again with no object to clean up after a failure. */
static int list_convert(PyObject *object, void *into)
{
    source_list *list = into;
    const Py_ssize_t count = object ? PyList_Size(object) : -1;
    bool good = count >= 0;

    if (good) {
        *list = (source_list){calloc((size_t)count + 1, sizeof(rf_source *)), (size_t)count};
        good = list->at || PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; good && i < count; i++)
        good = source_convert(PyList_GetItem(object, i), &list->at[i]);
    if (good)
        return Py_CLEANUP_SUPPORTED;
    free(list->at);
    list->at = NULL;
    return 0;
}

static PyObject *finish(source_list *list, rf_source *made, const rf_error *error)
{
    free(list->at);
    return source_wrap(made, error);
}

static PyObject *zip(PyObject *module, PyObject *arguments)
{
    source_list list = {0};
    const char **names;
    PyObject *listed;
    rf_error error;
    size_t count;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O", list_convert, &list, &listed))
        return NULL;
    if (!(names = strings_parse(listed, &count))) {
        free(list.at);
        return NULL;
    }

    rf_source *made = rf_source_zip(list.at, count == list.count ? names : NULL, list.count, &error);
    free(names);
    return finish(&list, made, &error);
}

static PyObject *concat(PyObject *module, PyObject *arguments)
{
    source_list list = {0};
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&", list_convert, &list))
        return NULL;
    return finish(&list, rf_source_concat(list.at, list.count, &error), &error);
}

static PyObject *subset(PyObject *module, PyObject *arguments)
{
    source_list list = {0};
    const uint64_t *indices;
    Py_ssize_t size;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&y#", list_convert, &list, &indices, &size))
        return NULL;
    return finish(&list, rf_source_subset(list.at[0], indices, (size_t)size / sizeof *indices, &error), &error);
}

static PyObject *range(PyObject *module, PyObject *arguments)
{
    unsigned long long start, stop, step;
    source_list list = {0};
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&KKK", list_convert, &list, &start, &stop, &step))
        return NULL;
    return finish(&list, rf_source_range(list.at[0], start, stop, step, &error), &error);
}

static PyObject *split(PyObject *module, PyObject *arguments)
{
    source_list list = {0};
    unsigned long long seed;
    double from, to;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&ddK", list_convert, &list, &from, &to, &seed))
        return NULL;
    return finish(&list, rf_source_split(list.at[0], from, to, seed, &error), &error);
}

static PyObject *mix(PyObject *module, PyObject *arguments)
{
    rf_mix_spec spec = {.size = sizeof spec};
    source_list list = {0};
    PyObject *listed;
    Py_ssize_t size;
    rf_error error;
    size_t count;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&Oz#izizK", list_convert, &list, &listed, &spec.weights, &size, &spec.by,
                          &spec.field, &spec.until, &spec.label, &spec.shuffle_window))
        return NULL;

    const char **names = strings_parse(listed, &count);
    if (!names) {
        free(list.at);
        return NULL;
    }
    spec.names = count == list.count ? names : NULL;
    spec.sources = list.at;
    spec.count = !spec.weights || (size_t)size == list.count * sizeof *spec.weights ? list.count : 0;

    rf_source *made = rf_source_mix(&spec, &error);
    free(names);
    return finish(&list, made, &error);
}

int combine_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"zip", zip, METH_VARARGS, NULL},
                                      {"concat", concat, METH_VARARGS, NULL},
                                      {"subset", subset, METH_VARARGS, NULL},
                                      {"range", range, METH_VARARGS, NULL},
                                      {"split", split, METH_VARARGS, NULL},
                                      {"mix", mix, METH_VARARGS, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}

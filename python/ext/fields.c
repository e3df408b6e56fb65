/* rf_field to and from ringfeed.Field. */
#include "ext.h"

#include "base/element.h"

static PyObject *classes_wrap(const char *const *names)
{
    size_t count = 0;

    if (!names)
        Py_RETURN_NONE;
    while (names[count])
        count++;

    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *name = string_new(RF_TEXT, names[i], strlen(names[i]));
        if (!name || PyTuple_SetItem(tuple, (Py_ssize_t)i, name) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *pad_value_wrap(const rf_field *field)
{
    const cell_number n = number_load(field->pad_value, field->dtype);

    if (n.is_float)
        return PyFloat_FromDouble(n.f64);
    return n.negative ? PyLong_FromLongLong((long long)-n.magnitude) : PyLong_FromUnsignedLongLong(n.magnitude);
}

PyObject *fields_wrap(const rf_field *fields, size_t count)
{
    PyObject *module = PyImport_ImportModule("ringfeed._fields");
    PyObject *tuple = module ? PyTuple_New((Py_ssize_t)count) : NULL;

    for (size_t i = 0; tuple && i < count; i++) {
        const rf_field *f = &fields[i];
        PyObject *item =
            PyObject_CallMethod(module, "field_from_core", "NsNNNIiiii", string_new(RF_TEXT, f->name, strlen(f->name)),
                                rf_dtype_name(f->dtype), shape_new(f->ndim, f->shape), classes_wrap(f->classes),
                                pad_value_wrap(f), f->pad_multiple, f->nullable, f->padded, f->json, f->pad_left);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    Py_XDECREF(module);
    return tuple;
}

/* `value` is a float or an int. */
static void pad_value_parse(PyObject *value, rf_field *field)
{
    const double nearest = PyFloat_AsDouble(value);
    cell_number n = number_of_float(nearest);

    if (nearest == 0 && !signbit(nearest))
        return;
    if (PyLong_Check(value) && !PyErr_Occurred())
        n = nearest < 0 ? number_of_signed(PyLong_AsLongLong(value))
                        : (cell_number){.magnitude = PyLong_AsUnsignedLongLong(value)};
    if (PyErr_Occurred() || !rfi_element_store(n, field->dtype, field->pad_value)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "the field `%s` is %s, so its pad_value cannot be %R", field->name,
                     rf_dtype_name(field->dtype), value);
    }
}

/* The field points into `tuple`, which is what fields_to_core() lists. */
static bool field_parse(PyObject *tuple, rf_field *field)
{
    const char *name, *dtype;
    int nullable, padded, json, pad_left;
    unsigned pad_multiple;
    PyObject *shape, *classes, *pad_value;
    size_t count;

    if (!PyArg_ParseTuple(tuple, "ysO!OOIpppp", &name, &dtype, &PyTuple_Type, &shape, &classes, &pad_value,
                          &pad_multiple, &nullable, &padded, &json, &pad_left))
        return false;
    *field = (rf_field){.name = name,
                        .dtype = RF_BOOL,
                        .nullable = nullable,
                        .padded = padded,
                        .json = json,
                        .pad_left = pad_left,
                        .pad_multiple = pad_multiple};
    while (rf_dtype_name(field->dtype) && strcmp(rf_dtype_name(field->dtype), dtype) != 0)
        field->dtype++;
    if (!rf_dtype_name(field->dtype))
        PyErr_Format(PyExc_TypeError, "the field `%s` is %s, which no batch can hold", name, dtype);
    else if (PyTuple_Size(shape) > RF_MAX_DIMS)
        PyErr_Format(PyExc_ValueError, "the field `%s` has more than %d dimensions", name, RF_MAX_DIMS);
    else if (classes != Py_None)
        field->classes = strings_parse(classes, &count);
    if (!PyErr_Occurred())
        pad_value_parse(pad_value, field);
    for (; !PyErr_Occurred() && field->ndim < PyTuple_Size(shape); field->ndim++)
        field->shape[field->ndim] = PyLong_AsLongLong(PyTuple_GetItem(shape, field->ndim));
    return !PyErr_Occurred();
}

void fields_free(field_list *list)
{
    for (size_t i = 0; list->at && i < list->count; i++)
        free((void *)list->at[i].classes);
    free(list->at);
    Py_XDECREF(list->owner);
    *list = (field_list){0};
}

int fields_convert(PyObject *sequence, void *into)
{
    field_list *list = into;
    PyObject *module = sequence ? PyImport_ImportModule("ringfeed._fields") : NULL;
    bool good = module && (list->owner = PyObject_CallMethod(module, "fields_to_core", "(O)", sequence));

    Py_XDECREF(module);
    if (good) {
        list->count = (size_t)PyList_Size(list->owner);
        list->at = calloc(list->count + 1, sizeof *list->at);
        good = list->at || PyErr_NoMemory();
    }
    for (size_t i = 0; good && list->at && i < list->count; i++)
        good = field_parse(PyList_GetItem(list->owner, (Py_ssize_t)i), &list->at[i]);
    if (!good)
        fields_free(list);
    return good ? Py_CLEANUP_SUPPORTED : 0;
}

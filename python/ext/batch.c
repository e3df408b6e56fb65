/* A batch, which is released when the last array that lies in it goes. */
#include "ext.h"

typedef struct batch_object {
    PyObject ob_base;
    rf_batch *batch;
    struct batch_object *earlier, *later; /* in the ring of those that this process took */
    bool borrowed;
} batch_object;

static PyTypeObject *batch_type;
static batch_object live = {.earlier = &live, .later = &live};

PyObject *batch_wrap(rf_batch *batch)
{
    batch_object *self = (batch_object *)PyType_GenericAlloc(batch_type, 0);

    if (!self) {
        rf_batch_release(batch);
        return NULL;
    }
    *self = (batch_object){self->ob_base, batch, live.earlier, &live, false};
    live.earlier->later = self;
    live.earlier = self;
    return &self->ob_base;
}

PyObject *batch_borrow(const rf_batch *batch)
{
    batch_object *self = (batch_object *)PyType_GenericAlloc(batch_type, 0);

    if (self)
        *self = (batch_object){self->ob_base, (rf_batch *)batch, self, self, true};
    return (PyObject *)self;
}

const rf_batch *batch_unwrap(PyObject *object)
{
    return ((batch_object *)object)->batch;
}

static void unlink_batch(batch_object *self)
{
    self->earlier->later = self->later;
    self->later->earlier = self->earlier;
    self->earlier = self->later = self;
}

static void batch_free(batch_object *self)
{
    unlink_batch(self);
    if (!self->borrowed)
        rf_batch_release(self->batch);
    free_object(&self->ob_base);
}

static PyObject *live_batches(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);

    (void)module;
    (void)unused;
    for (batch_object *each = live.later; list && each != &live; each = each->later)
        if (PyList_Append(list, &each->ob_base) < 0)
            Py_CLEAR(list);
    return list;
}

/* In a fork, the batches so far are the parent's to look after. They stay in a ring of their own. */
static PyObject *disown_batches(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    unlink_batch(&live);
    Py_RETURN_NONE;
}

static const rf_field *field_at(const batch_object *self, PyObject *number, size_t *index)
{
    size_t count;
    const rf_field *fields = rf_batch_fields(self->batch, &count);

    *index = PyLong_AsSize_t(number);
    if (*index < count)
        return &fields[*index];
    PyErr_SetString(PyExc_IndexError, "the batch has no such field");
    return NULL;
}

static PyObject *strings_of(const rf_batch *batch, size_t field, rf_dtype dtype)
{
    const int64_t *offsets = rf_batch_offsets(batch, field), *sizes = rf_batch_row_shapes(batch, field);
    const bool *nulls = rf_batch_nulls(batch, field);
    const char *data = rf_batch_data(batch, field);
    const Py_ssize_t rows = (Py_ssize_t)rf_batch_size(batch);
    PyObject *list = PyList_New(rows);

    for (Py_ssize_t i = 0; list && i < rows; i++) {
        PyObject *item =
            nulls && nulls[i] ? Py_NewRef(Py_None) : string_new(dtype, data + offsets[i], (size_t)sizes[i]);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *column_of(batch_object *self, size_t field, rf_dtype dtype)
{
    int64_t shape[RF_MAX_DIMS + 1];

    if (dtype >= RF_BYTES)
        return strings_of(self->batch, field, dtype);

    const int ndim = rf_batch_shape(self->batch, field, shape);
    return array_new(dtype, ndim, shape, rf_batch_data(self->batch, field), self->borrowed ? NULL : &self->ob_base);
}

static PyObject *batch_columns(batch_object *self, PyObject *unused)
{
    size_t count;
    const rf_field *fields = rf_batch_fields(self->batch, &count);
    PyObject *list = PyList_New((Py_ssize_t)count);

    (void)unused;
    for (size_t i = 0; list && i < count; i++) {
        PyObject *column = column_of(self, i, fields[i].dtype);
        if (!column || PyList_SetItem(list, (Py_ssize_t)i, column) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *batch_shapes(batch_object *self, PyObject *number)
{
    size_t i;
    const rf_field *field = field_at(self, number, &i);

    if (!field)
        return NULL;
    if (!rf_batch_row_shapes(self->batch, i))
        Py_RETURN_NONE;

    const int64_t shape[] = {(int64_t)rf_batch_size(self->batch), field->ndim};
    return array_new(RF_INT64, 2, shape, rf_batch_row_shapes(self->batch, i), NULL);
}

static PyObject *batch_nulls(batch_object *self, PyObject *number)
{
    const int64_t rows = (int64_t)rf_batch_size(self->batch);
    size_t i;

    if (!field_at(self, number, &i))
        return NULL;

    const bool *nulls = rf_batch_nulls(self->batch, i);
    if (!nulls || !memchr(nulls, true, (size_t)rows))
        Py_RETURN_NONE;
    return array_new(RF_BOOL, 1, &rows, nulls, NULL);
}

static PyObject *batch_unpickle(batch_object *self, PyObject *unused)
{
    (void)unused;
    return oob_pickle_load(self->batch, &self->ob_base);
}

static PyObject *batch_size(batch_object *self, void *unused)
{
    (void)unused;
    return PyLong_FromSize_t(rf_batch_size(self->batch));
}

static PyObject *batch_real_size(batch_object *self, void *unused)
{
    const size_t real = rf_batch_real_size(self->batch);
    const uint64_t *ids = rf_batch_ids(self->batch);

    (void)unused;
    return PyLong_FromSize_t(real > 1 && ids[0] == PICKLED_INDICES ? ids[1] : real);
}

int batch_add_to_module(PyObject *module)
{
    static PyMethodDef methods[] = {{"columns", METHOD(batch_columns), METH_NOARGS, NULL},
                                    {"shapes", METHOD(batch_shapes), METH_O, NULL},
                                    {"nulls", METHOD(batch_nulls), METH_O, NULL},
                                    {"unpickle", METHOD(batch_unpickle), METH_NOARGS, NULL},
                                    {0}};
    static PyGetSetDef attributes[] = {
        {.name = "size", .get = (getter)batch_size}, {.name = "real_size", .get = (getter)batch_real_size}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, batch_free}, {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {0}};
    static PyMethodDef functions[] = {
        {"live_batches", live_batches, METH_NOARGS, NULL}, {"disown_batches", disown_batches, METH_NOARGS, NULL}, {0}};

    batch_type = add_type(module, "ringfeed._core.Batch", sizeof(batch_object), slots);
    return batch_type ? PyModule_AddFunctions(module, functions) : -1;
}

/* The origins of a batch's rows, which are looked up when they are asked for. */
#include "ext.h"

typedef struct {
    PyObject ob_base;
    rf_origins *origins;
    size_t rows;
} origins_object;

static PyTypeObject *origins_type;

PyObject *origins_of(rf_loader *loader, const rf_batch *batch)
{
    rf_error error;
    rf_origins *origins = rf_loader_origins(loader, batch, &error);

    if (!origins)
        return error_object(&error);

    origins_object *self = (origins_object *)PyType_GenericAlloc(origins_type, 0);
    if (!self) {
        rf_origins_free(origins);
        return NULL;
    }
    self->origins = origins;
    self->rows = rf_batch_size(batch);
    return &self->ob_base;
}

static void origins_free(origins_object *self)
{
    rf_origins_free(self->origins);
    free_object(&self->ob_base);
}

/* Finding a record may take reading its file. */
static rf_status get_record(const origins_object *self, size_t row, size_t index, rf_record *record, rf_error *error)
{
    PyThreadState *thread = PyEval_SaveThread();
    const rf_status status = rf_origins_get(self->origins, row, index, record, error);

    PyEval_RestoreThread(thread);
    return status;
}

static bool append_record(PyObject *list, const rf_record *record)
{
    PyObject *file = record->file ? PyUnicode_DecodeFSDefault(record->file) : Py_NewRef(Py_None);
    PyObject *item = Py_BuildValue("sNN", record->source, file, count_wrap(record->number));
    const bool appended = item && PyList_Append(list, item) == 0;

    Py_XDECREF(item);
    return appended;
}

static PyObject *records_of(const origins_object *self, size_t row)
{
    PyObject *list = PyList_New(0);
    rf_record record = {.size = sizeof record};
    rf_error error;

    for (size_t index = 0; list; index++) {
        const rf_status status = get_record(self, row, index, &record, &error);

        if (status == RF_END)
            break;
        if (status != RF_OK)
            raise_error(&error);
        if (status != RF_OK || !append_record(list, &record) || PyErr_CheckSignals() < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *origins_rows(origins_object *self, PyObject *unused)
{
    PyObject *rows = PyList_New((Py_ssize_t)self->rows);

    (void)unused;
    for (size_t row = 0; rows && row < self->rows; row++) {
        PyObject *records = records_of(self, row);

        if (!records || PyList_SetItem(rows, (Py_ssize_t)row, records) < 0)
            Py_CLEAR(rows);
    }
    return rows;
}

int origins_add_to_module(PyObject *module)
{
    static PyMethodDef methods[] = {{"rows", METHOD(origins_rows), METH_NOARGS, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, origins_free}, {Py_tp_methods, methods}, {0}};

    origins_type = add_type(module, "ringfeed._core.Origins", sizeof(origins_object), slots);
    return origins_type ? 0 : -1;
}

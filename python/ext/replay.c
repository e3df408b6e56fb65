/* A replay buffer. _replay.py makes the arrays and explains mistakes; this moves rows between them and the library. */
#include "ext.h"

typedef struct {
    PyObject ob_base;
    rf_replay *replay;
    const rf_replay_spec *spec;
    PyObject *names; /* a tuple, of the fields */
} replay_object;

/* A shorter call keeps the interpreter's lock, which can take milliseconds to win back from a busy thread. */
enum { LONG_CALL_BYTES = 256 << 10, FEW_VIEWS = 16 };

static PyTypeObject *replay_type;

/* The memory of several arrays, for one call. */
typedef struct {
    size_t count, bytes;
    Py_buffer *views, few_views[FEW_VIEWS];
    void **data, *few_data[FEW_VIEWS];
} holding;

static bool holding_open(holding *h, size_t most)
{
    h->count = h->bytes = 0;
    h->views = most <= FEW_VIEWS ? h->few_views : calloc(most, sizeof *h->views);
    h->data = most <= FEW_VIEWS ? h->few_data : calloc(most, sizeof *h->data);
    return (h->views && h->data) || PyErr_NoMemory();
}

static const Py_buffer *hold(holding *h, PyObject *array, int flags)
{
    Py_buffer *view = &h->views[h->count];

    if (PyObject_GetBuffer(array, view, flags) < 0)
        return NULL;
    h->data[h->count++] = view->buf;
    h->bytes += (size_t)view->len;
    return view;
}

static void holding_close(holding *h)
{
    while (h->count)
        PyBuffer_Release(&h->views[--h->count]);
    if (h->views != h->few_views) {
        free(h->views);
        free(h->data);
    }
}

static PyThreadState *begin_call(size_t bytes)
{
    return bytes >= LONG_CALL_BYTES ? PyEval_SaveThread() : NULL;
}

static PyObject *end_call(PyThreadState *thread, rf_status status, const rf_error *error)
{
    if (thread)
        PyEval_RestoreThread(thread);
    return status == RF_OK ? Py_NewRef(Py_True) : raise_error(error);
}

static PyObject *replay_wrap(rf_replay *replay, const rf_error *error)
{
    replay_object *self = (replay_object *)(replay ? PyType_GenericAlloc(replay_type, 0) : raise_error(error));

    if (!self) {
        rf_replay_close(replay);
        return NULL;
    }
    self->replay = replay;
    self->spec = rf_replay_describe(replay);
    self->names = PyTuple_New((Py_ssize_t)self->spec->field_count);
    for (size_t f = 0; self->names && f < self->spec->field_count; f++) {
        PyObject *name = string_new(RF_TEXT, self->spec->fields[f].name, strlen(self->spec->fields[f].name));
        if (!name || PyTuple_SetItem(self->names, (Py_ssize_t)f, name) < 0)
            Py_CLEAR(self->names);
    }
    if (!self->names)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void replay_free(replay_object *self)
{
    rf_replay_close(self->replay);
    Py_XDECREF(self->names);
    free_object(&self->ob_base);
}

static bool has_dtype(const Py_buffer *view, rf_dtype dtype)
{
    const char *letters = dtype == RF_BOOL                             ? "?"
                          : dtype <= RF_INT64                          ? "bhilq"
                          : dtype <= RF_UINT64 || dtype == RF_BFLOAT16 ? "BHILQ"
                                                                       : "efd";

    return (size_t)view->itemsize == rf_dtype_size(dtype) && view->format && strlen(view->format) == 1 &&
           strchr(letters, view->format[0]);
}

/* The rows in an array of the field's values, or -1 if it is not one. */
static Py_ssize_t rows_in(const Py_buffer *view, const rf_field *field)
{
    const int extra = view->ndim - field->ndim;

    if (!has_dtype(view, field->dtype) || extra < 0 || extra > 1)
        return -1;
    for (int d = 0; d < field->ndim; d++)
        if (view->shape[extra + d] != field->shape[d])
            return -1;
    return extra ? view->shape[0] : 1;
}

/* Returns the number of rows, or -1 unless each field has an array of just its type, and they all agree. */
static Py_ssize_t hold_rows(const replay_object *self, PyObject *rows, holding *h)
{
    Py_ssize_t count = -1;

    if (!PyDict_CheckExact(rows) || (size_t)PyDict_Size(rows) != self->spec->field_count)
        return -1;
    for (size_t f = 0; f < self->spec->field_count; f++) {
        PyObject *value = Py_XNewRef(PyDict_GetItem(rows, PyTuple_GetItem(self->names, (Py_ssize_t)f)));
        const Py_buffer *view =
            value && PyObject_CheckBuffer(value) ? hold(h, value, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) : NULL;
        const Py_ssize_t found = view ? rows_in(view, &self->spec->fields[f]) : -1;

        Py_XDECREF(value);
        if (found < 0 || (f && found != count))
            return -1;
        count = found;
    }
    return count;
}

/* Returns False, and pushes nothing, if the arguments first need converting or explaining. */
static PyObject *replay_push(replay_object *self, PyObject *arguments)
{
    static const rf_field priority = {.dtype = RF_FLOAT64};
    PyObject *rows, *priorities, *result = NULL;
    rf_error error;
    holding h;

    if (!PyArg_ParseTuple(arguments, "OO", &rows, &priorities))
        return NULL;
    if (holding_open(&h, self->spec->field_count + 1)) {
        const Py_ssize_t count = hold_rows(self, rows, &h);
        const Py_buffer *given =
            count >= 0 && priorities != Py_None ? hold(&h, priorities, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) : NULL;

        if (count >= 0 && (priorities == Py_None || (given && rows_in(given, &priority) == count))) {
            PyThreadState *thread = begin_call(h.bytes);
            const rf_status status =
                rf_replay_push(self->replay, (const void **)h.data, (size_t)count, given ? given->buf : NULL, &error);
            result = end_call(thread, status, &error);
        } else {
            PyErr_Clear();
            result = Py_NewRef(Py_False);
        }
    }
    holding_close(&h);
    return result;
}

/* Fills a dict of new arrays, which _replay.py has sized: the fields in order, and perhaps the ids and the weights. */
static PyObject *replay_sample(replay_object *self, PyObject *arguments)
{
    const size_t fields = self->spec->field_count;
    rf_replay_draw draw = {.size = sizeof draw};
    PyObject *arrays, *array, *result = NULL;
    Py_ssize_t count, at = 0;
    int uniform;
    rf_error error;
    holding h;

    if (!PyArg_ParseTuple(arguments, "O!nkdp", &PyDict_Type, &arrays, &count, &draw.steps, &draw.beta, &uniform))
        return NULL;
    draw.uniform = uniform;

    bool held = holding_open(&h, (size_t)PyDict_Size(arrays));
    while (held && PyDict_Next(arrays, &at, NULL, &array))
        held = hold(&h, array, PyBUF_WRITABLE);
    if (held) {
        if (h.count > fields && h.count - fields == 2) {
            draw.ids = h.data[fields];
            draw.weights = h.data[fields + 1];
        }

        PyThreadState *thread = begin_call(h.bytes);
        result = end_call(thread, rf_replay_sample(self->replay, h.data, (size_t)count, &draw, &error), &error);
    }
    holding_close(&h);
    return result;
}

/* Takes as many uint64 ids as float64 priorities. */
static PyObject *replay_update(replay_object *self, PyObject *arguments)
{
    Py_buffer ids, priorities;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "y*y*", &ids, &priorities))
        return NULL;

    const size_t count = (size_t)Py_MIN(ids.len, priorities.len) / sizeof(double);
    PyThreadState *thread = begin_call(count * 256); /* an update takes as long as copying about that much */
    PyObject *result = end_call(thread, rf_replay_update(self->replay, ids.buf, priorities.buf, count, &error), &error);
    PyBuffer_Release(&ids);
    PyBuffer_Release(&priorities);
    return result;
}

/* False after the timeout. */
static PyObject *replay_wait(replay_object *self, PyObject *arguments)
{
    unsigned long long rows;
    double seconds;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "Kd", &rows, &seconds))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    const rf_status status = rf_replay_wait(self->replay, rows, seconds, &error);
    PyEval_RestoreThread(thread);
    return status == RF_ERR_TIMEOUT ? Py_NewRef(Py_False) : end_call(NULL, status, &error);
}

static PyObject *replay_save(replay_object *self, PyObject *arguments)
{
    const char *path;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    return end_call(thread, rf_replay_save(self->replay, path, &error), &error);
}

static PyObject *replay_source(replay_object *self, PyObject *arguments)
{
    rf_replay_draw draw = {.size = sizeof draw};
    unsigned long long length, min_rows;
    double seconds;
    int uniform;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "KkdpKd", &length, &draw.steps, &draw.beta, &uniform, &min_rows, &seconds))
        return NULL;
    draw.uniform = uniform;
    return source_wrap(rf_source_from_replay(self->replay, &draw, length, min_rows, seconds, &error), &error);
}

static PyObject *replay_pushed(replay_object *self, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLongLong(rf_replay_pushed(self->replay));
}

/* (handle, capacity, fields, alpha) */
static PyObject *replay_describe(replay_object *self, PyObject *unused)
{
    (void)unused;
    return Py_BuildValue("skNd", rf_replay_handle(self->replay), self->spec->capacity,
                         fields_wrap(self->spec->fields, self->spec->field_count), self->spec->alpha);
}

static PyObject *create(PyObject *module, PyObject *arguments)
{
    rf_replay_spec spec = {.size = sizeof spec};
    field_list fields = {0};
    PyObject *ends, *made = NULL;
    size_t end_count;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "KO&KdOK", &spec.capacity, fields_convert, &fields, &spec.seed, &spec.alpha, &ends,
                          &spec.max_pushers))
        return NULL;
    spec.fields = fields.at;
    spec.field_count = fields.count;
    if (ends == Py_None || (spec.episode_ends = strings_parse(ends, &end_count)))
        made = replay_wrap(rf_replay_create(&spec, &error), &error);
    free((void *)spec.episode_ends);
    fields_free(&fields);
    return made;
}

static PyObject *open_with(rf_replay *(*opener)(const char *, rf_error *), PyObject *arguments)
{
    const char *text;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "y", &text))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    rf_replay *replay = opener(text, &error);
    PyEval_RestoreThread(thread);
    return replay_wrap(replay, &error);
}

static PyObject *attach(PyObject *module, PyObject *arguments)
{
    (void)module;
    return open_with(rf_replay_attach, arguments);
}

static PyObject *load(PyObject *module, PyObject *arguments)
{
    (void)module;
    return open_with(rf_replay_load, arguments);
}

int replay_add_to_module(PyObject *module)
{
    static PyMethodDef methods[] = {{"push", METHOD(replay_push), METH_VARARGS, NULL},
                                    {"sample", METHOD(replay_sample), METH_VARARGS, NULL},
                                    {"update", METHOD(replay_update), METH_VARARGS, NULL},
                                    {"wait", METHOD(replay_wait), METH_VARARGS, NULL},
                                    {"save", METHOD(replay_save), METH_VARARGS, NULL},
                                    {"source", METHOD(replay_source), METH_VARARGS, NULL},
                                    {"pushed", METHOD(replay_pushed), METH_NOARGS, NULL},
                                    {"describe", METHOD(replay_describe), METH_NOARGS, NULL},
                                    {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, replay_free}, {0}};
    static PyMethodDef functions[] = {{"replay_create", create, METH_VARARGS, NULL},
                                      {"replay_attach", attach, METH_VARARGS, NULL},
                                      {"replay_load", load, METH_VARARGS, NULL},
                                      {0}};

    replay_type = add_type(module, "ringfeed._core.Replay", sizeof(replay_object), slots);
    return replay_type ? PyModule_AddFunctions(module, functions) : -1;
}

/* A replay buffer. _replay/ makes the arrays and explains mistakes; this moves rows between them and the library. */
#include "replay.h"

static PyTypeObject *replay_type;

static PyObject *replay_wrap(rf_replay *replay, const rf_error *error)
{
    replay_object *self = (replay_object *)(replay ? PyType_GenericAlloc(replay_type, 0) : raise_error(error));

    if (!self) {
        rf_replay_close(replay);
        return NULL;
    }
    self->replay = replay;
    self->spec = rf_replay_describe(replay);
    while (self->spec->observations && self->spec->observations[self->observation_count])
        self->observation_count++;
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

/* From (steps, frames, zero_padding, n_step, gamma), which is kept as bytes so that a sample need not parse it. */
static PyObject *make_draw(PyObject *module, PyObject *arguments)
{
    rf_replay_draw draw = {.size = sizeof draw};
    int zero_padding;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "kkpkd", &draw.steps, &draw.frames, &zero_padding, &draw.n_step, &draw.gamma))
        return NULL;
    draw.zero_padding = zero_padding;
    return PyBytes_FromStringAndSize((const char *)&draw, sizeof draw);
}

/* For "O&", from the result of make_draw(). */
static int draw_convert(PyObject *bytes, void *draw)
{
    if (!PyBytes_Check(bytes) || PyBytes_Size(bytes) != sizeof(rf_replay_draw)) {
        PyErr_SetString(PyExc_TypeError, "expected the result of replay_draw()");
        return 0;
    }
    memcpy(draw, PyBytes_AsString(bytes), sizeof(rf_replay_draw));
    return 1;
}

/* After the fields come the next observations, the discounts, the ids and the weights, where the draw has them. */
static void aim_draw(const replay_object *self, void *const *arrays, rf_replay_draw *draw)
{
    arrays += self->spec->field_count;
    if (self->observation_count && !draw->steps) {
        draw->next_obs = arrays;
        arrays += self->observation_count;
        if (draw->gamma > 0)
            draw->discounts = *arrays++;
    }
    if (self->spec->alpha > 0) {
        draw->ids = arrays[0];
        draw->weights = arrays[1];
    }
}

/* From (arrays, count, draw, beta, uniform). PyArg_ParseTuple() would take a twentieth of a small sample's time. */
static bool parse_sample(PyObject *const *arguments, Py_ssize_t argument_count, Py_ssize_t *count, rf_replay_draw *draw)
{
    if (argument_count != 5 || !PyDict_CheckExact(arguments[0])) {
        PyErr_SetString(PyExc_TypeError, "sample() takes a dict and 4 more arguments");
        return false;
    }
    if (!draw_convert(arguments[2], draw))
        return false;
    *count = PyLong_AsSsize_t(arguments[1]);
    if (PyErr_Occurred())
        return false;
    draw->beta = PyFloat_AsDouble(arguments[3]);
    if (PyErr_Occurred())
        return false;

    const int uniform = PyObject_IsTrue(arguments[4]);
    draw->uniform = uniform > 0;
    return uniform >= 0;
}

/* Fills a dict of new arrays, which the caller has sized. */
static PyObject *replay_sample(replay_object *self, PyObject *const *arguments, Py_ssize_t argument_count)
{
    PyObject *array, *result = NULL;
    Py_ssize_t count, at = 0;
    rf_replay_draw draw;
    rf_error error;
    holding h;

    if (!parse_sample(arguments, argument_count, &count, &draw))
        return NULL;

    PyObject *arrays = arguments[0];
    bool held = holding_open(&h, (size_t)PyDict_Size(arrays));
    while (held && PyDict_Next(arrays, &at, NULL, &array))
        held = hold(&h, array, PyBUF_WRITABLE);
    if (held) {
        aim_draw(self, h.data, &draw);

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
    rf_replay_draw draw;
    unsigned long long length, min_rows;
    double seconds;
    int uniform;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "KO&dpKd", &length, draw_convert, &draw, &draw.beta, &uniform, &min_rows,
                          &seconds))
        return NULL;
    draw.uniform = uniform;
    return source_wrap(rf_source_from_replay(self->replay, &draw, length, min_rows, seconds, &error), &error);
}

static PyObject *replay_pushed(replay_object *self, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLongLong(rf_replay_pushed(self->replay));
}

static PyObject *names_wrap(const char *const *names)
{
    PyObject *list = PyList_New(0);

    for (; list && names && *names; names++) {
        PyObject *name = string_new(RF_TEXT, *names, strlen(*names));

        if (!name || PyList_Append(list, name) < 0)
            Py_CLEAR(list);
        Py_XDECREF(name);
    }
    return list;
}

/* (handle, capacity, fields, alpha, episode_ends, observations) */
static PyObject *replay_describe(replay_object *self, PyObject *unused)
{
    const rf_replay_spec *spec = self->spec;

    (void)unused;
    return Py_BuildValue("skNdNNk", rf_replay_handle(self->replay), spec->capacity,
                         fields_wrap(spec->fields, spec->field_count), spec->alpha, names_wrap(spec->episode_ends),
                         names_wrap(spec->observations), spec->num_envs);
}

/* From None or a list of bytes. The caller frees it. */
static bool names_parse(PyObject *list, const char *const **names)
{
    size_t count;

    if (list == Py_None)
        return true;
    *names = strings_parse(list, &count);
    return *names != NULL;
}

static PyObject *create(PyObject *module, PyObject *arguments)
{
    rf_replay_spec spec = {.size = sizeof spec};
    field_list fields = {0};
    PyObject *ends, *observations, *made = NULL;
    int autoreset;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "KKdOKKiOzzO&", &spec.capacity, &spec.seed, &spec.alpha, &ends, &spec.max_pushers,
                          &spec.num_envs, &autoreset, &observations, &spec.reward, &spec.terminated, fields_convert,
                          &fields))
        return NULL;
    spec.fields = fields.at;
    spec.field_count = fields.count;
    spec.autoreset = (rf_autoreset)autoreset;
    if (names_parse(ends, &spec.episode_ends) && names_parse(observations, &spec.observations))
        made = replay_wrap(rf_replay_create(&spec, &error), &error);
    free((void *)spec.episode_ends);
    free((void *)spec.observations);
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
    static PyMethodDef methods[] = {{"push", METHOD(replay_push), METH_FASTCALL, NULL},
                                    {"reset_envs", METHOD(replay_reset_envs), METH_VARARGS, NULL},
                                    {"sample", METHOD(replay_sample), METH_FASTCALL, NULL},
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
                                      {"replay_draw", make_draw, METH_VARARGS, NULL},
                                      {"replay_load", load, METH_VARARGS, NULL},
                                      {0}};

    replay_type = add_type(module, "ringfeed._core.Replay", sizeof(replay_object), slots);
    return replay_type ? PyModule_AddFunctions(module, functions) : -1;
}

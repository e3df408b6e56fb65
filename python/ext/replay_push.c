/* Pushing to a replay buffer. Arrays of just the right types go straight in; _replay/ converts or explains the rest. */
#include "replay.h"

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

static bool is_listed(const char *const *names, const char *name)
{
    for (; *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static bool last_row_ends(const replay_object *self, const holding *h, Py_ssize_t count)
{
    static const char zero[sizeof(double)];

    for (size_t f = 0; f < self->spec->field_count; f++) {
        const Py_ssize_t size = h->views[f].itemsize;

        if (is_listed(self->spec->episode_ends, self->spec->fields[f].name) &&
            memcmp((const char *)h->data[f] + (count - 1) * size, zero, (size_t)size) != 0)
            return true;
    }
    return false;
}

/*
 * Several rows are one environment's steps in turn, unless the caller says otherwise. But pushes of one size, with an
 * episode going on from each to the next, are just what a vector environment gives, whose runs would then be mixed.
 */
static bool environments_are_unstated(const replay_object *self, Py_ssize_t count, const uint64_t *envs)
{
    return count > 1 && self->spec->episode_ends && !self->spec->num_envs && !envs;
}

static PyObject *refuse_to_guess(Py_ssize_t count)
{
    rf_error error;

    rf_error_set(&error, RF_ERR_ARGUMENT,
                 "these %zd rows, like the last push's, may be one step of %zd environments or %zd steps of one. For "
                 "a vector environment, create the replay buffer with num_envs=%zd; for one environment, create it "
                 "with num_envs=1, or push with envs=0",
                 count, count, count, count);
    return raise_error(&error);
}

/* Whether the argument is None, or an array of `count` values of the field. */
static bool hold_optional(holding *h, PyObject *array, const rf_field *field, Py_ssize_t count, const void **data)
{
    if (array == Py_None)
        return true;

    const Py_buffer *view = hold(h, array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    if (!view)
        return false;
    *data = view->buf;
    return rows_in(view, field) == count;
}

/* Whether this is a tuple with an array of `count` values for each observation. */
static bool hold_final_obs(const replay_object *self, PyObject *arrays, Py_ssize_t count, holding *h)
{
    Py_ssize_t held = 0;

    if (!self->observation_count || !PyTuple_Check(arrays) || (size_t)PyTuple_Size(arrays) != self->observation_count)
        return false;
    for (size_t f = 0; f < self->spec->field_count; f++) {
        const rf_field *field = &self->spec->fields[f];
        const void *data = NULL;

        if (!is_listed(self->spec->observations, field->name))
            continue;
        if (!hold_optional(h, PyTuple_GetItem(arrays, held++), field, count, &data) || !data)
            return false;
    }
    return true;
}

typedef struct {
    PyObject *rows, *priorities, *envs, *final_obs;
} push_arguments;

static PyObject *hold_and_push(replay_object *self, const push_arguments *given, holding *h)
{
    static const rf_field priority = {.dtype = RF_FLOAT64}, env = {.dtype = RF_UINT64};
    const void *const *columns = (const void *const *)h->data;
    const void *const *final_obs = given->final_obs == Py_None ? NULL : columns + self->spec->field_count;
    const Py_ssize_t count = hold_rows(self, given->rows, h);
    const void *priorities = NULL, *envs = NULL;
    rf_error error;

    if (count < 0 || (final_obs && !hold_final_obs(self, given->final_obs, count, h)) ||
        !hold_optional(h, given->priorities, &priority, count, &priorities) ||
        !hold_optional(h, given->envs, &env, count, &envs)) {
        PyErr_Clear();
        return Py_NewRef(Py_False);
    }

    const bool unstated = environments_are_unstated(self, count, envs);
    if (unstated && count == self->open_rows)
        return refuse_to_guess(count);

    PyThreadState *thread = begin_call(h->bytes);
    const rf_status status =
        rf_replay_push_envs(self->replay, columns, (size_t)count, priorities, envs, final_obs, &error);
    PyObject *result = end_call(thread, status, &error);

    if (result)
        self->open_rows = unstated && !last_row_ends(self, h, count) ? count : 0;
    return result;
}

/* Returns False, and pushes nothing, if the arguments first need converting or explaining. */
PyObject *replay_push(replay_object *self, PyObject *const *arguments, Py_ssize_t argument_count)
{
    PyObject *result = NULL;
    holding h;

    if (argument_count != 4)
        return PyErr_Format(PyExc_TypeError, "push() takes 4 arguments");

    const push_arguments given = {
        .rows = arguments[0], .priorities = arguments[1], .envs = arguments[2], .final_obs = arguments[3]};
    if (holding_open(&h, self->spec->field_count + self->observation_count + 2))
        result = hold_and_push(self, &given, &h);
    holding_close(&h);
    return result;
}

/* Takes None, or uint64 numbers. */
PyObject *replay_reset_envs(replay_object *self, PyObject *arguments)
{
    Py_buffer envs;
    rf_error error;

    if (!PyArg_ParseTuple(arguments, "z*", &envs))
        return NULL;

    const rf_status status = rf_replay_reset_envs(self->replay, envs.buf, (size_t)envs.len / sizeof(uint64_t), &error);
    PyBuffer_Release(&envs);
    self->open_rows = 0;
    return end_call(NULL, status, &error);
}

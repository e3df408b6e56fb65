/* What the two halves of the replay buffer's type share. */
#ifndef RF_PYTHON_REPLAY_H
#define RF_PYTHON_REPLAY_H

#include "ext.h"

typedef struct {
    PyObject ob_base;
    rf_replay *replay;
    const rf_replay_spec *spec;
    PyObject *names; /* a tuple, of the fields */
    size_t observation_count;

    /* The rows in the last push, if they were several, had no stated environments and left an episode open; or 0. */
    Py_ssize_t open_rows;
} replay_object;

/* A shorter call keeps the interpreter's lock, which can take milliseconds to win back from a busy thread. */
enum { LONG_CALL_BYTES = 256 << 10, FEW_VIEWS = 16 };

/* Methods, in replay_push.c. */
PyObject *replay_push(replay_object *self, PyObject *const *arguments, Py_ssize_t argument_count);
PyObject *replay_reset_envs(replay_object *self, PyObject *arguments);

/* The memory of several arrays, for one call. */
typedef struct {
    size_t count, bytes;
    Py_buffer *views, few_views[FEW_VIEWS];
    void **data, *few_data[FEW_VIEWS];
} holding;

static inline bool holding_open(holding *h, size_t most)
{
    h->count = h->bytes = 0;
    h->views = most <= FEW_VIEWS ? h->few_views : calloc(most, sizeof *h->views);
    h->data = most <= FEW_VIEWS ? h->few_data : calloc(most, sizeof *h->data);
    if (h->views && h->data)
        return true;
    PyErr_NoMemory();
    return false;
}

static inline const Py_buffer *hold(holding *h, PyObject *array, int flags)
{
    Py_buffer *view = &h->views[h->count];

    if (PyObject_GetBuffer(array, view, flags) < 0)
        return NULL;
    h->data[h->count++] = view->buf;
    h->bytes += (size_t)view->len;
    return view;
}

static inline void holding_close(holding *h)
{
    while (h->count)
        PyBuffer_Release(&h->views[--h->count]);
    if (h->views != h->few_views) {
        free(h->views);
        free(h->data);
    }
}

static inline PyThreadState *begin_call(size_t bytes)
{
    return bytes >= LONG_CALL_BYTES ? PyEval_SaveThread() : NULL;
}

static inline PyObject *end_call(PyThreadState *thread, rf_status status, const rf_error *error)
{
    if (thread)
        PyEval_RestoreThread(thread);
    return status == RF_OK ? Py_NewRef(Py_True) : raise_error(error);
}

#endif

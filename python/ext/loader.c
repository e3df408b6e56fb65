/* A loader. The GIL is released for every wait, and signals are handled between waits. */
#include "ext.h"

#include <pthread.h>
#include <unistd.h>

#define SIGNAL_LATENCY 0.05 /* seconds: a signal that goes to another thread does not end this one's sleep */

enum { NAP_MICROSECONDS = 1000, MOST_NAPS = 2000 };

typedef struct {
    PyObject ob_base;
    rf_loader *loader;
    PyObject *draw;   /* the batch sampler, or None */
    PyObject *warn;   /* is given each of the library's warnings; or None */
    PyObject *held;   /* a batch that came together with an exception */
    PyObject *latest; /* the batch that the library gave last, for its origins */
    uint64_t *indices;
    size_t room;
    bool in_caller;

    /* A thread is within the library, perhaps without the GIL. The GIL guards these. */
    bool busy;
    pthread_t user;
    unsigned queued; /* other threads that wait for it to come out */
} loader_object;

static PyTypeObject *loader_type;

static bool make_room(loader_object *self, size_t count)
{
    uint64_t *indices =
        count < self->room ? self->indices : PyMem_Realloc(self->indices, (count + 1) * sizeof *indices);

    if (!indices)
        return PyErr_NoMemory();
    self->indices = indices;
    self->room = count < self->room ? self->room : count + 1;
    return true;
}

/* A draw is a list of numbers, or a buffer of them as they are to be sent. */
static bool read_draw(loader_object *self, PyObject *drawn, size_t *count)
{
    Py_buffer view;

    if (PyList_Check(drawn)) {
        *count = (size_t)PyList_Size(drawn);
        for (size_t i = 0; i < *count && (i || make_room(self, *count)); i++)
            self->indices[i] = PyLong_AsUnsignedLongLong(PyList_GetItem(drawn, (Py_ssize_t)i));
    } else if (PyObject_GetBuffer(drawn, &view, PyBUF_SIMPLE) == 0) {
        *count = (size_t)view.len / sizeof *self->indices;
        if (make_room(self, *count))
            memcpy(self->indices, view.buf, *count * sizeof *self->indices);
        PyBuffer_Release(&view);
    }
    return !PyErr_Occurred();
}

static rf_status batch_sampler(void *context, uint64_t epoch, uint64_t position, const uint64_t **indices,
                               size_t *count, rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    loader_object *self = context;
    PyObject *drawn = PyObject_CallFunction(self->draw, "K", (unsigned long long)position);
    rf_status status = drawn == Py_None ? RF_END : RF_OK;

    (void)epoch;
    if (!drawn || (status == RF_OK && !read_draw(self, drawn, count))) {
        defer_exception(error);
        status =
            rf_error_set(error, RF_ERR_SOURCE, "the sampler raised %s, so this epoch cannot go on", error->message);
    }
    *indices = self->indices;
    Py_XDECREF(drawn);
    PyGILState_Release(gil);
    return status;
}

static void nap(void)
{
    PyThreadState *thread = PyEval_SaveThread();

    usleep(NAP_MICROSECONDS);
    PyEval_RestoreThread(thread);
}

static void enter(loader_object *self)
{
    self->busy = true;
    self->user = pthread_self();
}

/* Waits a while for another thread to come out. True if none is in the library now. */
static bool await_turn(loader_object *self)
{
    self->queued++;
    for (int i = 0; i < MOST_NAPS && self->busy && !pthread_equal(self->user, pthread_self()); i++)
        nap();
    self->queued--;
    return !self->busy;
}

/* A signal handler may run within a callback. It can look at the loader there, though not move it. */
static bool is_usable(loader_object *self, bool only_looks)
{
    const bool vacant = await_turn(self) || (only_looks && pthread_equal(self->user, pthread_self()));

    if (self->loader && vacant)
        return true;
    PyErr_SetString(PyExc_RuntimeError, self->loader ? "the loader is in use" : "the loader has been closed");
    return false;
}

static void close_loader(loader_object *self)
{
    rf_loader *loader = self->loader;

    self->loader = NULL;
    Py_CLEAR(self->latest);

    PyThreadState *thread = PyEval_SaveThread();
    rf_loader_close(loader);
    PyEval_RestoreThread(thread);
    Py_CLEAR(self->held);
}

static PyObject *loader_close(loader_object *self, PyObject *unused)
{
    (void)unused;
    if (await_turn(self))
        close_loader(self);
    return PyBool_FromLong(!self->loader);
}

static void loader_free(loader_object *self)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback); /* closing may run Python */
    close_loader(self);
    Py_XDECREF(self->draw);
    Py_XDECREF(self->warn);
    PyErr_Restore(type, value, traceback);
    PyMem_Free(self->indices);
    free_object(&self->ob_base);
}

static PyObject *open_loader(PyObject *module, PyObject *arguments)
{
    const char *command[OPTIONS_MOST_WORDS + 1] = {0};
    PyObject *given, *draw, *worker_main, *warn = Py_None;
    rf_options options;
    rf_source *source;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O!OO|O", source_convert, &source, &PyDict_Type, &given, &draw, &worker_main,
                          &warn) ||
        !options_parse(given, &options, command))
        return NULL;

    const rf_hooks hooks = hooks_for(worker_main);
    loader_object *self = (loader_object *)PyType_GenericAlloc(loader_type, 0);
    if (!self)
        return NULL;
    self->draw = Py_NewRef(draw);
    self->warn = Py_NewRef(warn);
    self->in_caller = !options.workers;
    options.batch_sampler = draw == Py_None ? NULL : batch_sampler;
    options.sampler_context = self;
    options.hooks = worker_main == Py_None ? NULL : &hooks;

    PyThreadState *thread = PyEval_SaveThread();
    self->loader = rf_loader_open(source, &options, &error);
    PyEval_RestoreThread(thread);
    if (self->loader)
        return &self->ob_base;
    Py_DECREF(&self->ob_base);
    return raise_error(&error);
}

/* Lets the threads that have been waiting go first. */
static bool give_way(loader_object *self)
{
    for (int i = 0; self->queued && !self->busy && i < MOST_NAPS; i++)
        nap();
    return is_usable(self, false);
}

static rf_status try_next(loader_object *self, rf_batch **batch, rf_error *error)
{
    enter(self);

    PyThreadState *thread = self->in_caller ? PyEval_SaveThread() : NULL;
    const rf_status status = rf_loader_try_next(self->loader, batch, error);
    if (thread)
        PyEval_RestoreThread(thread);
    self->busy = false;
    return status;
}

/* Meanwhile a signal handler or another thread may save the state, or close the loader. */
static bool wait_a_while(loader_object *self)
{
    enter(self);

    PyThreadState *thread = PyEval_SaveThread();
    rf_loader_wait(self->loader, SIGNAL_LATENCY);
    PyEval_RestoreThread(thread);
    self->busy = false;
    return PyErr_CheckSignals() == 0 && give_way(self);
}

/* A filter may make an exception of a warning. That is deferred, so that the batch which came with it is not lost. */
static void pass_on_warnings(loader_object *self)
{
    while (self->loader && !self->busy && self->warn != Py_None && !has_deferred()) {
        const char *warning = rf_loader_warning(self->loader);
        rf_error unused;

        if (!warning)
            return;

        PyObject *text = PyUnicode_DecodeFSDefault(warning);
        PyObject *answer = text ? PyObject_CallFunctionObjArgs(self->warn, text, NULL) : NULL;
        if (!answer)
            defer_exception(&unused);
        Py_XDECREF(answer);
        Py_XDECREF(text);
    }
}

static void keep_latest(loader_object *self, PyObject *batch)
{
    PyObject *earlier = self->latest;

    self->latest = Py_NewRef(batch);
    Py_XDECREF(earlier);
}

/* A batch; None at the end of the epoch; or False if none is ready, and `block` is not True. */
static PyObject *loader_next(loader_object *self, PyObject *block)
{
    rf_batch *batch;
    rf_status status;
    rf_error error;

    if (!give_way(self))
        return NULL;

    PyObject *next = self->held;
    self->held = NULL;
    if (next)
        return next;
    while ((status = try_next(self, &batch, &error)) == RF_AGAIN && block == Py_True)
        if (raise_deferred() || !wait_a_while(self))
            return NULL;
    if (status < 0)
        return raise_error(&error);
    next = status == RF_OK ? batch_wrap(batch) : Py_NewRef(status == RF_END ? Py_None : Py_False);
    if (!next)
        return NULL;
    if (status == RF_OK)
        keep_latest(self, next);
    pass_on_warnings(self);
    if (!raise_deferred())
        return next;
    if (status == RF_AGAIN)
        Py_DECREF(next);
    else
        self->held = next;
    return NULL;
}

/* Returns the steps that are left and whether the epoch has ended, and does so soon enough for signals to be handled.
 */
static PyObject *loader_skip(loader_object *self, PyObject *number)
{
    uint64_t steps = PyLong_AsUnsignedLongLong(number);
    rf_error error;

    if (PyErr_Occurred() || !give_way(self))
        return NULL;
    steps -= self->held && steps && self->held != Py_None;

    const bool ended = self->held == Py_None;
    Py_CLEAR(self->held);
    Py_CLEAR(self->latest);
    enter(self);

    PyThreadState *thread = self->in_caller ? PyEval_SaveThread() : NULL;
    const rf_status status = ended ? RF_END : rf_loader_try_skip(self->loader, &steps, &error);
    if (!thread)
        thread = PyEval_SaveThread();
    if (status == RF_AGAIN)
        rf_loader_wait(self->loader, SIGNAL_LATENCY);
    PyEval_RestoreThread(thread);
    self->busy = false;
    if (status < 0)
        return raise_error(&error);
    return raise_deferred() ? NULL : Py_BuildValue("NN", count_wrap(steps), PyBool_FromLong(status == RF_END));
}

static PyObject *loader_origins(loader_object *self, PyObject *unused)
{
    rf_error error;

    (void)unused;
    if (!is_usable(self, true))
        return NULL;
    if (!self->latest)
        Py_RETURN_NONE;

    const rf_batch *batch = batch_unwrap(self->latest);
    if (rf_batch_real_size(batch) < 2 || rf_batch_ids(batch)[0] != PICKLED_INDICES)
        return origins_of(self->loader, batch);
    rf_error_set(&error, RF_ERR_UNSUPPORTED,
                 "the sampler gives keys that are not indices, so the rows have no origins; put the key in the sample");
    return error_object(&error);
}

static PyObject *loader_progress(loader_object *self, PyObject *unused)
{
    (void)unused;
    return is_usable(self, true) ? progress_of(self->loader) : NULL;
}

static PyObject *loader_failure(loader_object *self, PyObject *unused)
{
    const rf_batch *failure = self->loader && !self->busy ? rf_loader_failure(self->loader) : NULL;

    (void)unused;
    return failure ? oob_pickle_load(failure, NULL) : Py_NewRef(Py_None);
}

static PyObject *loader_set_epoch(loader_object *self, PyObject *number)
{
    const uint64_t epoch = PyLong_AsUnsignedLongLong(number);
    rf_error error;

    if (PyErr_Occurred() || !is_usable(self, false))
        return NULL;
    Py_CLEAR(self->held);
    Py_CLEAR(self->latest);
    enter(self);

    const rf_status status = rf_loader_set_epoch(self->loader, epoch, &error);
    self->busy = false;
    if (status != RF_OK)
        return raise_error(&error);
    return raise_deferred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *loader_save(loader_object *self, PyObject *unused)
{
    rf_error error;

    (void)unused;
    if (!is_usable(self, true))
        return NULL;
    if (self->held)
        return PyErr_Format(PyExc_RuntimeError, "the loader is a batch ahead of its caller");
    return state_wrap(rf_loader_save(self->loader, &error), &error);
}

static PyObject *loader_fileno(loader_object *self, PyObject *unused)
{
    rf_error error;

    (void)unused;
    if (!is_usable(self, true))
        return NULL;

    const int fd = rf_loader_fd(self->loader, &error);
    return fd < 0 ? raise_error(&error) : PyLong_FromLong(fd);
}

static PyObject *loader_length(loader_object *self, PyObject *unused)
{
    (void)unused;
    return is_usable(self, true) ? count_wrap(rf_loader_length(self->loader)) : NULL;
}

static PyObject *loader_position(loader_object *self, PyObject *unused)
{
    (void)unused;
    return is_usable(self, true) ? count_wrap(rf_loader_position(self->loader)) : NULL;
}

static PyObject *loader_carried(loader_object *self, PyObject *unused)
{
    size_t size;

    (void)unused;
    if (!is_usable(self, true))
        return NULL;

    const char *carried = rf_loader_carried(self->loader, 0, &size);
    return PyBytes_FromStringAndSize(carried, (Py_ssize_t)size);
}

static PyObject *loader_skipped(loader_object *self, PyObject *unused)
{
    rf_error report;

    (void)unused;
    if (!is_usable(self, true))
        return NULL;
    return rf_loader_skipped(self->loader, &report) ? error_object(&report) : Py_NewRef(Py_None);
}

static PyObject *loader_stats(loader_object *self, PyObject *unused)
{
    (void)unused;
    return is_usable(self, true) ? stats_of(self->loader) : NULL;
}

int loader_add_to_module(PyObject *module)
{
    static PyMethodDef methods[] = {{"next", METHOD(loader_next), METH_O, NULL},
                                    {"skip", METHOD(loader_skip), METH_O, NULL},
                                    {"origins", METHOD(loader_origins), METH_NOARGS, NULL},
                                    {"progress", METHOD(loader_progress), METH_NOARGS, NULL},
                                    {"failure", METHOD(loader_failure), METH_NOARGS, NULL},
                                    {"set_epoch", METHOD(loader_set_epoch), METH_O, NULL},
                                    {"save", METHOD(loader_save), METH_NOARGS, NULL},
                                    {"fileno", METHOD(loader_fileno), METH_NOARGS, NULL},
                                    {"length", METHOD(loader_length), METH_NOARGS, NULL},
                                    {"position", METHOD(loader_position), METH_NOARGS, NULL},
                                    {"carried", METHOD(loader_carried), METH_NOARGS, NULL},
                                    {"skipped", METHOD(loader_skipped), METH_NOARGS, NULL},
                                    {"stats", METHOD(loader_stats), METH_NOARGS, NULL},
                                    {"close", METHOD(loader_close), METH_NOARGS, NULL},
                                    {0}};
    static PyMethodDef functions[] = {{"open_loader", open_loader, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, loader_free}, {Py_tp_methods, methods}, {0}};

    loader_type = add_type(module, "ringfeed._core.Loader", sizeof(loader_object), slots);
    if (!loader_type || origins_add_to_module(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}

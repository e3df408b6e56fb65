/* Packing, snapshots and verifying. The GIL is released, and signals are handled whenever there is progress. */
#include "ext.h"

#include "base/clock.h"

/* Taking the GIL may mean waiting for another thread's turn to end. */
#define PROGRESS_EVERY (50 * MILLISECOND)

typedef struct {
    rf_task task;
    rf_hooks hooks;
    PyObject *progress, *report;
    uint64_t done, told_at;
} run;

/* A deferred exception ends the task, whether it is from here or from a transform that runs in the caller. */
static void call_back(PyObject *function, PyObject *argument)
{
    PyObject *answer = argument ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
    rf_error unused;

    if (!answer || PyErr_CheckSignals() < 0)
        defer_exception(&unused);
    Py_XDECREF(answer);
    Py_XDECREF(argument);
}

static bool progress(void *context, uint64_t done)
{
    run *r = context;

    r->done = done;
    if (!has_deferred() && clock_now() - r->told_at >= PROGRESS_EVERY) {
        const PyGILState_STATE gil = PyGILState_Ensure();
        call_back(r->progress, PyLong_FromUnsignedLongLong(done));
        PyGILState_Release(gil);
        r->told_at = clock_now();
    }
    return !has_deferred();
}

static void report(void *context, const rf_error *fault)
{
    const run *r = context;

    if (!has_deferred()) {
        const PyGILState_STATE gil = PyGILState_Ensure();
        call_back(r->report, error_object(fault));
        PyGILState_Release(gil);
    }
}

/* An "O&" converter from (a dict of rf_task's numbers, progress, report, a WorkerMain or None). */
static int run_convert(PyObject *tuple, void *into)
{
    run *r = into;
    PyObject *given, *worker_main;

    *r = (run){.task = {.size = sizeof r->task, .context = r, .progress = progress, .report = report}};
    if (!PyArg_ParseTuple(tuple, "O!OOO", &PyDict_Type, &given, &r->progress, &r->report, &worker_main))
        return 0;
    r->hooks = hooks_for(worker_main);
    r->task.hooks = worker_main == Py_None ? NULL : &r->hooks;
    return task_parse(given, &r->task);
}

/* The last count of the progress. */
static PyObject *conclude(const run *r, rf_status status, const rf_error *error)
{
    if (status < 0)
        return raise_error(error);
    return raise_deferred() ? NULL : PyLong_FromUnsignedLongLong(r->done);
}

static PyObject *pack(PyObject *module, PyObject *arguments)
{
    rf_source *source;
    const char *folder;
    rf_error error;
    run r;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&yO&", source_convert, &source, &folder, run_convert, &r))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    const rf_status status = rf_pack(source, folder, &r.task, &error);
    PyEval_RestoreThread(thread);
    return conclude(&r, status, &error);
}

static PyObject *verify(PyObject *module, PyObject *arguments)
{
    rf_source *source;
    rf_error error;
    run r;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&", source_convert, &source, run_convert, &r))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    const rf_status status = rf_verify(source, &r.task, &error);
    PyEval_RestoreThread(thread);
    return conclude(&r, status, &error);
}

static PyObject *snapshot_verify(PyObject *module, PyObject *arguments)
{
    const char *path, *options;
    rf_error error;
    run r;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "ysO&", &path, &options, run_convert, &r))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    const rf_status status = rf_snapshot_verify(path, options, &r.task, &error);
    PyEval_RestoreThread(thread);
    return conclude(&r, status, &error);
}

/* (the manifest's path, its files) */
static PyObject *snapshot(PyObject *module, PyObject *arguments)
{
    const char *options, *target, **paths;
    PyObject *list;
    rf_error error;
    size_t count;
    run r;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OsyO&", &list, &options, &target, run_convert, &r) ||
        !(paths = strings_parse(list, &count)))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    char *written = rf_snapshot(paths, count, options, *target ? target : NULL, &r.task, &error);
    PyEval_RestoreThread(thread);

    PyObject *files = conclude(&r, written ? RF_OK : error.status, &error);
    PyObject *answer = files ? Py_BuildValue("yN", written, files) : NULL;
    free(written);
    free(paths);
    return answer;
}

int task_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {{"pack", pack, METH_VARARGS, NULL},
                                      {"verify", verify, METH_VARARGS, NULL},
                                      {"snapshot", snapshot, METH_VARARGS, NULL},
                                      {"snapshot_verify", snapshot_verify, METH_VARARGS, NULL},
                                      {0}};

    return PyModule_AddFunctions(module, functions);
}

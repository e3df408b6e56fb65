/* The interpreter's side of the forks. The supervisor holds the GIL for good, and a worker only to run Python. */
#include "ext.h"

#include <dlfcn.h>
#include <link.h>

static _Thread_local PyGILState_STATE forking;

static struct {
    void (*function)(void *);
    void *argument;
    rf_error failure; /* of its start, which is its answer to every request */
} worker_loop;

/* How many workers have had each index. Only the supervisor counts. */
static unsigned generations[RF_MAX_WORKERS];

/* An OpenMP runtime whose threads were started before the fork would wait for them for ever. */
static int confine_openmp(struct dl_phdr_info *loaded, size_t size, void *unused)
{
    void *library = strstr(loaded->dlpi_name, "omp") ? dlopen(loaded->dlpi_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void (*set_threads)(int) = library ? (void (*)(int))dlsym(library, "omp_set_num_threads") : NULL;

    (void)size;
    (void)unused;
    if (set_threads)
        set_threads(1);
    if (library)
        dlclose(library);
    return 0;
}

static void before_fork(void *worker_main, int worker)
{
    (void)worker_main;
    (void)worker;
    forking = PyGILState_Ensure();
    PyOS_BeforeFork();
}

static void after_fork_parent(void *worker_main, int worker)
{
    (void)worker_main;
    if (worker >= 0)
        generations[worker]++;
    PyOS_AfterFork_Parent();
    PyGILState_Release(forking);
}

static void after_fork_child(void *worker_main, int worker)
{
    (void)worker_main;
    PyOS_AfterFork_Child();
    if (worker >= 0)
        return;
    memset(generations, 0, sizeof generations);
    dl_iterate_phdr(confine_openmp, NULL);
}

static void run_worker(void *worker_main, const rf_worker *worker, void (*function)(void *), void *argument)
{
    worker_loop.function = function;
    worker_loop.argument = argument;
    if (!PyObject_CallFunction(worker_main, "iiI", worker->index, worker->count, generations[worker->index]))
        PyErr_Print();
}

static rf_status begin_epoch(void *worker_main, uint64_t epoch, rf_error *error)
{
    (void)worker_main;
    (void)epoch;
    *error = worker_loop.failure;
    return error->status;
}

rf_hooks hooks_for(PyObject *worker_main)
{
    return (rf_hooks){.size = sizeof(rf_hooks),
                      .context = worker_main,
                      .before_fork = before_fork,
                      .after_fork_parent = after_fork_parent,
                      .after_fork_child = after_fork_child,
                      .begin_epoch = begin_epoch,
                      .run_worker = run_worker};
}

static PyObject *serve(PyObject *module, PyObject *failure)
{
    void (*function)(void *) = worker_loop.function;

    (void)module;
    if (!function)
        return PyErr_Format(PyExc_RuntimeError, "this is no worker that is about to serve");
    worker_loop.function = NULL;
    worker_loop.failure.status = RF_OK;
    if (failure != Py_None && !posted_failure_parse(failure, RF_ERR_SOURCE, "its start", &worker_loop.failure))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    function(worker_loop.argument);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *supervise(PyObject *module, PyObject *arguments)
{
    rf_source *source;
    PyObject *worker_main;
    rf_error error;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O", source_convert, &source, &worker_main))
        return NULL;

    const rf_hooks hooks = hooks_for(worker_main);
    dl_iterate_phdr(confine_openmp, NULL);
    if (rf_supervisor_run(source, &hooks, &error) != RF_OK)
        return raise_error(&error);
    Py_RETURN_NONE;
}

int hooks_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"serve", serve, METH_O, NULL}, {"supervise", supervise, METH_VARARGS, NULL}, {0}};

    if (PyModule_AddIntConstant(module, "AUTO", RF_AUTO) < 0 ||
        PyModule_AddIntConstant(module, "MAX_WORKERS", RF_MAX_WORKERS) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}

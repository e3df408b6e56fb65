/* The module itself, and errors on their way between Python and the library. */
#include "ext.h"

static _Thread_local PyObject *deferred;

PyObject *error_object(const rf_error *error)
{
    PyObject *errors = PyImport_ImportModule("ringfeed._errors");

    if (!errors)
        return NULL;

    PyObject *made = PyObject_CallMethod(errors, "from_status", "iyiLiiK", error->status, error->message, error->worker,
                                         (long long)error->sample, error->os_error, error->reason,
                                         (unsigned long long)error->payload);
    Py_DECREF(errors);
    return made;
}

PyObject *raise_error(const rf_error *error)
{
    PyObject *exception = raise_deferred() ? NULL : error_object(error);

    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

PyObject *take_exception(void)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

rf_status defer_exception(rf_error *error)
{
    PyObject *exception = take_exception(), *shown = PyObject_Repr(exception), *earlier = deferred;
    const char *text = shown ? PyUnicode_AsUTF8AndSize(shown, NULL) : NULL;

    PyErr_Clear();
    rf_error_set(error, RF_ERR_SOURCE, "%s", text ? text : "an exception that cannot be shown");
    deferred = exception;
    Py_XDECREF(earlier);
    Py_XDECREF(shown);
    return RF_ERR_SOURCE;
}

bool posted_failure_parse(PyObject *pair, rf_status status, const char *who, rf_error *error)
{
    unsigned long long ticket;
    const char *summary;

    if (!PyArg_ParseTuple(pair, "sK", &summary, &ticket))
        return false;
    rf_error_set(error, status, "%s raised %s", who, summary);
    error->reason = RF_REASON_CALLBACK;
    error->payload = ticket;
    return true;
}

rf_status post_exception(rf_sample *sample, PyObject *post, const char *who)
{
    PyObject *posted = NULL;
    rf_error error;

    if (PyErr_ExceptionMatches(PyExc_Exception))
        posted = PyObject_CallFunction(post, "(N)", take_exception());
    if (!posted || !posted_failure_parse(posted, RF_ERR_SAMPLE, who, &error))
        defer_exception(&error);
    Py_XDECREF(posted);
    return rf_sample_set_error(sample, &error);
}

bool has_deferred(void)
{
    return deferred != NULL || has_interruption();
}

bool raise_deferred(void)
{
    PyObject *exception = take_interruption();

    if (!exception)
        exception = Py_XNewRef(deferred);
    if (!exception)
        return false;
    Py_CLEAR(deferred);
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
    return true;
}

PyTypeObject *add_type(PyObject *module, const char *name, size_t size, PyType_Slot *slots)
{
    PyType_Spec spec = {.name = name,
                        .basicsize = (int)size,
                        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        .slots = slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);

    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    PyObject_Free(self);
    Py_DECREF(type);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static int (*const parts[])(PyObject *) = {array_add_to_module,
                                               batch_add_to_module,
                                               dataset_add_to_module,
                                               hooks_add_to_module,
                                               loader_add_to_module,
                                               oob_pickle_add_to_module,
                                               records_add_to_module,
                                               source_add_to_module,
                                               arrow_add_to_module,
                                               table_reader_add_to_module,
                                               combine_add_to_module,
                                               replay_add_to_module,
                                               task_add_to_module,
                                               function_stage_add_to_module,
                                               digest_add_to_module,
                                               tokens_add_to_module,
                                               interrupt_add_to_module,
                                               views_add_to_module,
                                               NULL};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ringfeed._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);

    for (size_t i = 0; module && parts[i]; i++)
        if (parts[i](module) < 0)
            Py_CLEAR(module);
    if (module && PyModule_AddStringConstant(module, "version", rf_version()) < 0)
        Py_CLEAR(module);
    return module;
}

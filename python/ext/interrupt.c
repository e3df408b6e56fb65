/* Ctrl-C, while a stage that runs in the caller's process finds no row for a long time. */
#include "ext.h"

#include <signal.h>

#include "base/pulse.h"

static bool ctrl_c_raises(void)
{
    PyObject *signals = PyImport_ImportModule("signal");
    PyObject *usual = signals ? PyObject_GetAttrString(signals, "default_int_handler") : NULL;
    PyObject *handler = usual ? PyObject_CallMethod(signals, "getsignal", "i", SIGINT) : NULL;
    const bool raises = handler && handler == usual;

    PyErr_Clear();
    Py_XDECREF(handler);
    Py_XDECREF(usual);
    Py_XDECREF(signals);
    return raises;
}

/* A handler of the user's waits for the call to return, since it may want the loader's state and then to go on. */
static rf_status take_interrupt(rf_error *error)
{
    if (!PyOS_InterruptOccurred())
        return RF_OK;
    if (!ctrl_c_raises()) {
        PyErr_SetInterrupt();
        return RF_OK;
    }
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    return defer_exception(error);
}

static rf_status pulse(rf_error *error)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    const rf_status status = take_interrupt(error);

    PyGILState_Release(gil);
    return status;
}

int interrupt_add_to_module(PyObject *module)
{
    (void)module;
    rfi_pulse_set(pulse);
    return 0;
}

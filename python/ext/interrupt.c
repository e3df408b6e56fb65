/* Signals, while the library waits for a server or searches for a row on the caller's thread. */
#include "ext.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/pulse.h"

/* What a handler raised. It is kept apart from what callbacks defer, which may be no more than its consequence. */
static _Thread_local PyObject *interruption;

/* Only the main thread runs handlers. The others are spared the GIL, which it may hold while it waits for them. */
static rf_status pulse(rf_error *error)
{
    if (!interruption && syscall(SYS_gettid) == getpid()) {
        const PyGILState_STATE gil = PyGILState_Ensure();

        if (!PyErr_Occurred() && PyErr_CheckSignals() < 0)
            interruption = take_exception();
        PyGILState_Release(gil);
    }
    return interruption ? rf_error_set(error, RF_ERR_SOURCE, "interrupted by a signal") : RF_OK;
}

bool has_interruption(void)
{
    return interruption != NULL;
}

PyObject *take_interruption(void)
{
    PyObject *exception = interruption;

    interruption = NULL;
    return exception;
}

int interrupt_add_to_module(PyObject *module)
{
    (void)module;
    rfi_pulse_set(pulse);
    return 0;
}

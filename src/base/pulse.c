#include "base/pulse.h"

#include <unistd.h>

#include "base/error.h"

static pulse_callback *host;
static _Thread_local pulse_watch *watching;
static _Thread_local bool last_failed;

void rfi_pulse_set(pulse_callback *callback)
{
    host = callback;
}

void rfi_pulse_watch(pulse_watch *watch, const rf_task *task)
{
    *watch = (pulse_watch){.task = task, .process = getpid(), .outer = watching};
    watching = watch;
}

void rfi_pulse_unwatch(const pulse_watch *watch)
{
    watching = watch->outer;
}

/* A worker inherits the watch, but only the caller hears of progress. */
static rf_status ask_task(pulse_watch *watch, rf_error *error)
{
    if (!watch || !watch->task->progress || watch->process != getpid())
        return RF_OK;
    if (!watch->gave_up) {
        watching = NULL; /* the callback may use the library */
        watch->gave_up = !watch->task->progress(watch->task->context, watch->done);
        watching = watch;
    }
    return watch->gave_up ? rf_error_set(error, RF_ERR_SOURCE, "interrupted") : RF_OK;
}

rf_status rfi_pulse(rf_error *error)
{
    rf_status status = host ? host(error) : RF_OK;

    if (status == RF_OK)
        status = ask_task(watching, error);
    last_failed = status != RF_OK;
    return status;
}

bool rfi_interrupted(void)
{
    return last_failed && rfi_pulse(NULL) != RF_OK;
}

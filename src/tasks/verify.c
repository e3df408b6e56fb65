/* Reading every sample, to list what is wrong. */
#include <inttypes.h>
#include <string.h>

#include "tasks/task.h"

typedef struct {
    const rf_task *task;
    uint64_t faults;
    rf_error last;
} outcome;

static rf_status note(void *context, const finding *f, const void *data, rf_error *error)
{
    outcome *v = context;
    rf_error fault;

    (void)error;
    if (f->fault == RF_OK)
        return RF_OK;

    /* Each part of a file that has gone says the same. */
    if (finding_fault(f, data, &fault) != RF_ERR_SAMPLE && strcmp(fault.message, v->last.message) == 0)
        return RF_OK;
    v->last = fault;
    v->faults++;
    task_report(v->task, &fault);
    return RF_OK;
}

rf_status rf_verify(rf_source *source, const rf_task *task, rf_error *error)
{
    rf_task own;
    outcome v = {.task = &own};
    rf_status status = rfi_task_read(&own, task, error);

    if (status == RF_OK)
        status =
            rfi_scan(&(scan){.source = source, .task = &own, .verifying = true, .context = &v, .take = note}, error);
    if (status == RF_OK && v.faults)
        return rf_error_set(error, RF_ERR_FORMAT, "%" PRIu64 " fault%s found", v.faults, v.faults == 1 ? "" : "s");
    return status;
}

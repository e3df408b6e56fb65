#include "workload.h"

#include "cli/common/console.h"

rf_source *workload_open(workload *work)
{
    if (data_has_pipe(&work->data))
        fail_usage("the data is read again and again, which a pipe cannot be; `ringfeed pack` saves it");
    progress("opening the data");
    return data_open(&work->data);
}

rf_loader *workload_start(const workload *work, rf_source *source, int workers)
{
    rf_options options = work->loading.options;
    rf_error error;

    options.workers = workers;

    rf_loader *loader = rf_loader_open(source, &options, &error);
    if (!loader)
        fail_with(&error);
    return loader;
}

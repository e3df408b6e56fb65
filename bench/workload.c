#include "workload.h"

#include <inttypes.h>

#include "cli/common/console.h"
#include "rig/consumer.h"

rf_source *workload_open(workload *work, bool once)
{
    if (!once && data_has_pipe(&work->data))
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
    loading_show_warnings(loader);
    return loader;
}

void workload_stop(rf_loader *loader)
{
    const uint64_t skipped = stats_of(loader).skipped;

    loading_show_warnings(loader);
    if (skipped)
        remark("skipped %" PRIu64 " bad sample%s", skipped, plural(skipped));
    rf_loader_close(loader);
}

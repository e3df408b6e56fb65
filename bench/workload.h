/* The user's data and how it is to be loaded: the arguments that `run` and `tune` share. */
#ifndef LOADERBENCH_WORKLOAD_H
#define LOADERBENCH_WORKLOAD_H

#include "cli/common/loading.h"

typedef struct {
    data_arguments data;
    loading loading; /* begins as loading_defaults() */
    double step_ms;
} workload;

/* Rows for a command's table of flags. */
/* clang-format off */
#define WORKLOAD_FLAGS(work)                                                                                  \
    OPTION_FLAG((work).data),                                                                                 \
    LOADING_FLAGS((work).loading),                                                                            \
    {"prefetch", "N", "the most batches loaded ahead", 1, INT_MAX, .whole = &(work).loading.options.prefetch}, \
    {"step-ms", "MS", "hold each batch this long, as training would", 0, 1e6, .number = &(work).step_ms}
/* clang-format on */

/* `once` says that a single epoch will be read, which a pipe allows. */
rf_source *workload_open(workload *work, bool once);

rf_loader *workload_start(const workload *work, rf_source *source, int workers);

/* Closes the loader, and says how many samples it skipped, since they are not in the figures. */
void workload_stop(rf_loader *loader);

#endif

/* What packing, verifying and taking a snapshot share: going through all of a source, in the workers. */
#ifndef RF_TASKS_TASK_H
#define RF_TASKS_TASK_H

#include <ringfeed.h>

/* Copies the caller's task, which may be NULL, checks it and fills in the defaults. */
rf_status rfi_task_read(rf_task *task, const rf_task *given, rf_error *error);

/* Writes all, or sets errno. */
bool rfi_write_at(int fd, uint64_t offset, const void *data, size_t size);

/* Tells of progress. Fails if the caller gives up. */
rf_status rfi_task_progress(const rf_task *task, uint64_t done, rf_error *error);

static inline void task_report(const rf_task *task, const rf_error *fault)
{
    if (task->report)
        task->report(task->context, fault);
}

/* Takes a batch of one row, and adds what it amounts to to `*done`. */
typedef rf_status task_taker(void *context, const rf_batch *batch, uint64_t *done, rf_error *error);

/* Loads one epoch, in order. `shards` is 0 for a map-style source. */
rf_status rfi_task_run(const rf_task *task, rf_source *source, uint64_t shards, task_taker *take, void *context,
                       rf_error *error);

/* Some samples, or a fault. */
typedef struct {
    uint64_t range;      /* the range of the source that it comes from: the part, unless packing */
    uint64_t samples;    /* good ones */
    uint64_t plain_size; /* packing: of the block that the data, a zstd frame, holds */
    int64_t fault;       /* a status. Unless it is RF_OK, the data is the message */
    uint64_t last;       /* the range ends here */
    uint64_t size;       /* of the data */
} finding;

/* Ranges are read side by side, and what they hold is handed over in the order of the source. */
typedef struct {
    rf_source *source;
    const rf_task *task;
    const char *packs_in; /* make frames of the samples, and let those that come early wait in this folder; or NULL */
    void *context;
    rf_status (*take)(void *context, const finding *f, const void *data, rf_error *error);
} scan;

rf_status rfi_scan(const scan *s, rf_error *error);

/* Fills `fault` from a finding that is one, and returns its status. */
static inline rf_status finding_fault(const finding *f, const void *data, rf_error *fault)
{
    return rf_error_set(fault, (rf_status)f->fault, "%.*s", (int)f->size, (const char *)data);
}

/* The workers' side: a source with a part for each range. Its samples are a `finding` and the data. */
rf_source *rfi_scan_source(const scan *s, rf_error *error);

enum { FINDING_HEAD, FINDING_DATA };

#endif

/* What packing, verifying and taking a snapshot share: going through all of a source, in the workers. */
#ifndef RF_TASKS_TASK_H
#define RF_TASKS_TASK_H

#include <ringfeed.h>

/* Copies the caller's task, which may be NULL, checks it and fills in the defaults. */
rf_status rfi_task_read(rf_task *task, const rf_task *given, rf_error *error);

/* These move all of the bytes, or set errno. */
bool rfi_write_at(int fd, uint64_t offset, const void *data, size_t size);
bool rfi_read_at(int fd, uint64_t offset, void *data, size_t size);

/* Begins the name that a temporary file may have for a moment, and keep if a worker is killed just then. */
#define TEMPORARY_PREFIX ".ringfeed-spool-"

/* A new file with no name, in the folder or, if that is NULL, in memory. Or -1, with errno set. */
int rfi_temporary_file(const char *folder);

/* Tells of progress. Fails if the caller gives up. */
rf_status rfi_task_progress(const rf_task *task, uint64_t done, rf_error *error);

static inline void task_report(const rf_task *task, const rf_error *fault)
{
    if (task->report)
        task->report(task->context, fault);
}

/* Takes a batch of one row, and adds what it amounts to to `*done`. */
typedef rf_status task_taker(void *context, const rf_batch *batch, uint64_t *done, rf_error *error);

/* Loads one epoch. A map-style source, whose `shards` is 0, comes in order. Shards come as they are ready. */
rf_status rfi_task_run(const rf_task *task, rf_source *source, uint64_t shards, task_taker *take, void *context,
                       rf_error *error);

/* Some samples, or a fault. */
typedef struct {
    uint64_t range;      /* the range of the source that it comes from: the part, unless making frames */
    uint64_t samples;    /* good ones */
    uint64_t plain_size; /* packing: of the block that the data, a zstd frame, holds */
    int64_t fault;       /* a status. Unless it is RF_OK, the data is the message */
    uint64_t reason;     /* a fault's, as in rf_error */
    uint64_t payload;    /* likewise */
    uint64_t last;       /* the range ends here */
    uint64_t size;       /* of the data */
} finding;

/* What a finding holds of its samples. */
typedef enum {
    SCAN_COUNTS,  /* nothing */
    SCAN_FRAMES,  /* a block of a packed shard, compressed */
    SCAN_RECORDS, /* for each, a record of buckets.h whose data is a block of one row */
} scan_output;

typedef rf_status finding_taker(void *context, const finding *f, const void *data, rf_error *error);

/* Ranges are read side by side, and what they hold is handed over in the order of the source. */
typedef struct {
    rf_source *source;
    const rf_task *task;
    scan_output output;
    bool verifying;     /* as in rf_worker */
    const char *folder; /* where the findings that come early wait; NULL for memory */
    void *context;
    finding_taker *take;
} scan;

rf_status rfi_scan(const scan *s, rf_error *error);

/* How many of so many ranges a scan reads at once. */
uint64_t rfi_scan_readers(const rf_task *task, uint64_t ranges);

/* Fills `fault` from a finding that is one, and returns its status. */
static inline rf_status finding_fault(const finding *f, const void *data, rf_error *fault)
{
    rf_error_set(fault, (rf_status)f->fault, "%.*s", (int)f->size, (const char *)data);
    if (fault) {
        fault->reason = (rf_reason)f->reason;
        fault->payload = f->payload;
    }
    return (rf_status)f->fault;
}

/* The workers' side: a source with a part for each range. Its samples are a `finding` and the data. */
rf_source *rfi_scan_source(const scan *s, rf_error *error);

enum { FINDING_HEAD, FINDING_DATA };

#endif

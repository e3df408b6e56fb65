/* A global shuffle of more samples than memory holds: they are added in order, and then read back as a source. */
#ifndef RF_TASKS_SHUFFLE_H
#define RF_TASKS_SHUFFLE_H

#include "base/schema.h"
#include "tasks/buckets.h"
#include "tasks/task.h"

typedef struct {
    const rf_task *task;
    schema fields;
    bucket_file buckets;
    uint64_t samples;
    uint64_t parts, reader_memory; /* of the source */
} shuffler;

/* Its temporary files go in `folder`. Close it whatever the result. */
rf_status rfi_shuffler_open(shuffler *s, const rf_source_info *info, const rf_task *task, const char *folder,
                            rf_error *error);

/* Takes the data of a finding of SCAN_RECORDS. */
rf_status rfi_shuffler_add(shuffler *s, const void *records, size_t size, rf_error *error);

/* Ends the adding. The source's parts, one after another, have the shuffled order. Close it before the shuffler. */
rf_status rfi_shuffler_finish(shuffler *s, rf_source **shuffled, rf_error *error);

void rfi_shuffler_close(shuffler *s);

#endif

/* The steps of taking a snapshot that have files of their own. */
#ifndef RF_TASKS_SNAPSHOT_H
#define RF_TASKS_SNAPSHOT_H

#include "loaders/snapshot/manifest.h"

/* Gives the files their names, and sets `base` and `paths`. Sets `*target` if it is NULL; the caller frees it. */
rf_status rfi_manifest_place(manifest *m, const tally *t, const char *const *paths, size_t count, char **target,
                             rf_error *error);

/* Reads the files whole, in the workers. `take` is given each one's digest, or else its fault, in order. */
typedef rf_status digest_taker(void *context, size_t index, const file_digest *digest, const rf_error *fault,
                               rf_error *error);
rf_status rfi_digest_files(const file *files, size_t count, const rf_task *task, digest_taker *take, void *context,
                           rf_error *error);

#endif

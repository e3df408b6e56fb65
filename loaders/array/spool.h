/* Bytes that are written once and then mapped: in memory while they are few, and otherwise in a file with no name. */
#ifndef RF_LOADERS_ARRAY_SPOOL_H
#define RF_LOADERS_ARRAY_SPOOL_H

#include "base/atomic_file.h"
#include "extent.h"

typedef struct {
    mapping memory; /* a buffer, and after rfi_spool_finish() all of the bytes */
    size_t used;
    uint64_t flushed;
    atomic_file file;
    char name[PATH_MAX];
} spool;

/* `expected` only sizes the buffer, and may be RF_UNKNOWN. Call rfi_spool_free() whatever the result. */
rf_status rfi_spool_init(spool *s, uint64_t expected, rf_error *error);

/* Appends `size` bytes, or fewer with RF_END. They begin at `*place`, which is aligned to a cache line. */
rf_status rfi_spool_take(spool *s, extent_reader *from, uint64_t size, uint64_t *place, rf_error *error);

/* Hands over the bytes. */
rf_status rfi_spool_finish(spool *s, mapping *all, rf_error *error);
void rfi_spool_free(spool *s);

#endif

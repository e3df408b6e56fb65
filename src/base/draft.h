/* A file that is written aside and then takes another's place in one step, so that its path never shows half of it. */
#ifndef RF_BASE_DRAFT_H
#define RF_BASE_DRAFT_H

#include <limits.h>

#include <ringfeed.h>

/* It has no name until it is whole, so a killed writer leaves nothing, except where O_TMPFILE is lacking. */
typedef struct {
    int fd;           /* open for reading and writing */
    const char *name; /* the caller's, which must outlive the draft */
    char path[PATH_MAX], aside[PATH_MAX + 32];
    bool has_name;
    uint64_t room; /* the bytes that may yet be written without SIGXFSZ */
} draft;

/* A link is followed, and a file that is replaced lends its mode. Call rfi_draft_close() whatever the result. */
rf_status rfi_draft_open(draft *d, const char *name, rf_error *error);

rf_status rfi_draft_write(draft *d, const void *data, size_t size, rf_error *error);

/* Puts it in place, and on the disk. */
rf_status rfi_draft_publish(draft *d, rf_error *error);

/* Discards it, unless it was published. */
void rfi_draft_close(draft *d);

#endif

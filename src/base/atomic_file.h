/* A file that is written aside and then takes another's place in one step, so that its path never shows half of it. */
#ifndef RF_BASE_ATOMIC_FILE_H
#define RF_BASE_ATOMIC_FILE_H

#include <limits.h>

#include <ringfeed.h>

#define ASIDE_PREFIX ".ringfeed-"

/* It has no name until it is whole, so a killed writer leaves nothing, except where O_TMPFILE is lacking. */
typedef struct {
    int fd;           /* open for reading and writing */
    const char *name; /* the caller's, which must outlive the atomic file */
    char path[PATH_MAX], aside[PATH_MAX + 32];
    bool has_name;
    uint64_t room; /* the bytes that may yet be written without SIGXFSZ */
} atomic_file;

/* A link is followed, and a file that is replaced lends its mode. Call rfi_atomic_file_close() whatever the result. */
rf_status rfi_atomic_file_open(atomic_file *d, const char *name, rf_error *error);

rf_status rfi_atomic_file_write(atomic_file *d, const void *data, size_t size, rf_error *error);

/* Puts it in place, and on the disk. */
rf_status rfi_atomic_file_publish(atomic_file *d, rf_error *error);

/* The same, but that it never takes another's place. False if the path is taken, or for any failure. */
bool rfi_atomic_file_publish_first(atomic_file *d);

/* Discards it, unless it was published. */
void rfi_atomic_file_close(atomic_file *d);

#endif

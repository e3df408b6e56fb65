/*
 * Stored bytes behind one handle: a file on disk, a pipe, or an object behind a URL. Nothing else in the library opens,
 * reads or maps a data file.
 */
#ifndef RF_IO_FILE_H
#define RF_IO_FILE_H

#include <ringfeed.h>

#include "io/descriptor_cache.h"

/* A file as it was when it was found. Threads and forks may share it. */
typedef struct {
    char *name;    /* as the user wrote it, less any secret, for messages */
    char *path;    /* absolute, since the caller may change directory; or a URL with no secret */
    uint64_t size; /* RF_UNKNOWN for a pipe */
    uint64_t inode,
        modified;     /* with the path and size, its identity; made from the tag or hash where it has no other */
    uint64_t changed; /* on disk, its ctime: it tells a file that has got a new inode number from another file */

    cached_descriptor opened_ahead; /* while its source opens, for the next reader to take: see look_ahead.h */

    struct pipe_state *pipe;          /* if it can be read only once */
    struct remote_object *remote;     /* if it is behind a URL */
    struct expected_digest *expected; /* if it is known from a manifest, and checked when it is first read */
} file;

/* Finds a file on disk or a pipe. For a name that may be a URL, see names.h. */
rf_status rfi_file_find(file *f, const char *name, rf_error *error);
void rfi_file_free(file *f);

/* One reader's access to a file. Between reads its descriptor is in a bounded cache, so any number may be open. */
typedef struct {
    const file *file;
    cached_descriptor descriptor;
    struct remote_reader *remote; /* made by the first read */
    bool sparse;                  /* its user reads just what it needs, so nothing around a read is worth fetching */
} handle;

static inline handle handle_of(const file *f)
{
    return (handle){.file = f};
}

/* Reads exactly `size` bytes, which lie within the file. Fails if the file is no longer the one that was found. */
rf_status rfi_handle_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error);

/*
 * Reads from 1 to `size` bytes, or none with RF_END at the end. Only a pipe comes up short before its end. What has
 * been read of a pipe while its source was opened can be read again, until a read goes beyond it; from then on,
 * `offset` may only move forward.
 */
rf_status rfi_handle_read_some(handle *h, uint64_t offset, void *data, size_t size, size_t *got, rf_error *error);

void rfi_handle_close(handle *h);

/* Read-only memory that forked workers share. All zero is none. */
typedef struct {
    unsigned char *data;
    size_t size;
} mapping;

/* Maps the whole file, which is not empty. It refuses a pipe, an object, and a file that has changed. */
rf_status rfi_file_map(const file *f, mapping *m, rf_error *error);

/* Fails if the file has been written to, and a mapping of it with it. Removing or replacing it leaves one intact. */
rf_status rfi_file_check_mapping(const file *f, rf_error *error);

/* Says whether it is read from all over, so that a page fault should read only its page. This is for the process. */
void rfi_mapping_set_random(const mapping *m, bool random);

void rfi_mapping_free(mapping *m);

#endif

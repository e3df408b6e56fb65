/*
 * Stored bytes behind one handle. Nothing else in the library opens, reads or maps a data file, so another kind of
 * storage needs only these calls.
 */
#ifndef RF_IO_FILE_H
#define RF_IO_FILE_H

#include <ringfeed.h>

/* A file as it was when it was found. It holds no descriptor and never changes, so threads and forks may share it. */
typedef struct {
    char *name; /* as the user wrote it, for messages */
    char *path; /* absolute, since the caller may change directory */
    uint64_t size;
    uint64_t inode, modified; /* with the size, its identity */
} file;

rf_status rfi_file_find(file *f, const char *name, rf_error *error);
void rfi_file_free(file *f);

/* One reader's access to a file. It may keep a descriptor between reads, but never one that the process could miss. */
typedef struct {
    const file *file;
    int fd;
} handle;

static inline handle handle_of(const file *f)
{
    return (handle){.file = f, .fd = -1};
}

/* Reads exactly `size` bytes, which lie within the file. Fails if the file is no longer the one that was found. */
rf_status rfi_handle_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error);
void rfi_handle_close(handle *h);

/* Read-only memory that forked workers share. All zero is none. */
typedef struct {
    unsigned char *data;
    size_t size;
} mapping;

/* Maps the whole file, which is not empty. */
rf_status rfi_file_map(const file *f, mapping *m, rf_error *error);

/* Fails if the file has been written to, and a mapping of it with it. Removing or replacing it leaves one intact. */
rf_status rfi_file_check_mapping(const file *f, rf_error *error);

void rfi_mapping_free(mapping *m);

#endif

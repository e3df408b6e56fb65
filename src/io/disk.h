/* What file.c does for a regular file. */
#ifndef RF_IO_DISK_H
#define RF_IO_DISK_H

#include <sys/stat.h>

#include "io/file.h"

/* Fills all but the name and the path. */
file rfi_disk_describe(const struct stat *status);

/* Opens `h->fd` if need be, and fails if the file has changed. */
rf_status rfi_disk_open(handle *h, rf_error *error);

rf_status rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error);
rf_status rfi_disk_check_mapping(const file *f, rf_error *error);

/* Whether to close a descriptor between reads, because the process is running short of them. */
bool rfi_descriptor_is_scarce(int fd);

#endif

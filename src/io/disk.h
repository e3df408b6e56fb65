/* What file.c does for a regular file. */
#ifndef RF_IO_DISK_H
#define RF_IO_DISK_H

#include "io/identity.h"

/* Gives a descriptor for the caller to close, or fails if the file has changed. */
rf_status rfi_disk_open(const file *f, int *fd, rf_error *error);

rf_status rfi_disk_read(handle *h, uint64_t offset, void *data, size_t size, rf_error *error);
rf_status rfi_disk_check_mapping(const file *f, rf_error *error);

/* For a file that is one sample, and is read once and whole. Whatever is wrong with the file is RF_ERR_SAMPLE. */
rf_status rfi_disk_open_sample(const char *path, int *fd, uint64_t *size, rf_error *error);
rf_status rfi_disk_read_sample(const char *path, int fd, void *data, size_t size, rf_error *error);

#endif

/*
 * The directory of a zip archive, with zip64. libarchive does not tell where a member's bytes lie, which is what lets
 * a stored one be mapped.
 */
#ifndef RF_LOADERS_ARRAY_ARCHIVE_H
#define RF_LOADERS_ARRAY_ARCHIVE_H

#include "extent.h"

typedef struct {
    input in;
    bytes entries;
    size_t at;
    uint64_t begin; /* of the directory, and so the end of the members */
} zip_directory;

typedef struct {
    char name[1024];
    uint64_t header, packed_size, size;
    uint32_t crc;
    unsigned flags, method;
} zip_entry;

/* Call rfi_zip_close() whatever the result. */
rf_status rfi_zip_open(zip_directory *d, const content *c, rf_error *error);
void rfi_zip_close(zip_directory *d);

/* Returns RF_END after the last. */
rf_status rfi_zip_next(zip_directory *d, zip_entry *entry, rf_error *error);

/* Narrows an extent of the whole archive to the member. */
rf_status rfi_zip_locate(zip_directory *d, const zip_entry *entry, extent *e, rf_error *error);

/* The name in the first member's header, as far as `head` holds it. NULL if this is not such a header. */
const unsigned char *rfi_zip_first_name(const unsigned char *head, size_t size, size_t *length);

#endif

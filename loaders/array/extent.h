/* The bytes that hold one array: a file's content, a member of a zip archive, or memory. */
#ifndef RF_LOADERS_ARRAY_EXTENT_H
#define RF_LOADERS_ARRAY_EXTENT_H

#include <endian.h>
#include <string.h>

#include "io/input.h"

typedef struct {
    const content *content;
    const unsigned char *memory; /* in its place, for rfi_extent_read() alone */
    char *name;                  /* for messages */
    uint64_t size;               /* or RF_UNKNOWN */

    /* For a member. */
    bool zipped, deflated;
    uint64_t offset, packed_size;
    uint32_t crc;
} extent;

static inline uint64_t little_endian(const unsigned char *number, size_t size)
{
    uint64_t value = 0;

    memcpy(&value, number, size);
    return le64toh(value);
}

/* They lie in the file as they are. */
static inline bool extent_is_plain(const extent *e)
{
    return !e->content->codec && !e->deflated && e->size != RF_UNKNOWN;
}

typedef struct {
    const extent *extent;
    input in;
    uint64_t position;
    bool failed; /* a read has given an error, which names the extent */

    /* For a member. */
    struct inflater *inflater;
    uint32_t crc;
    bool jumped; /* so `crc` does not cover all before `position` */
} extent_reader;

static inline extent_reader extent_reader_of(const extent *e)
{
    return (extent_reader){.extent = e, .in = input_of(e->content)};
}

/* A short way in a member, such as over a header, is read so that the checksum can still be compared. */
#define LONGEST_SKIP_READ (64 * KIB)

/* As their namesakes in io/input.h, except that skipping only goes forward. */
rf_status rfi_extent_read(extent_reader *r, void *data, size_t size, size_t *got, rf_error *error);
rf_status rfi_extent_skip_to(extent_reader *r, uint64_t position, rf_error *error);
void rfi_extent_close(extent_reader *r);

/*
 * Has a buffer that ends at the reader's position hold the `size` bytes from `begin` on, or fewer with RF_END. Those
 * that it has already are not read again.
 */
rf_status rfi_extent_fill(extent_reader *r, bytes *buffer, uint64_t begin, size_t size, rf_error *error);

/* Reads a member from start to end, to compare its checksum. */
rf_status rfi_extent_check(const extent *e, rf_error *error);

#endif

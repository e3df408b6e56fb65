/*
 * The regular files of a tar archive: ustar, GNU or PAX.
 *
 * libarchive takes three times as long over a small member, reports an archive that is cut between members as one
 * that has ended, and has to be set up anew for each sample that is fetched by index.
 */
#ifndef RF_LOADERS_WEBDATASET_TAR_H
#define RF_LOADERS_WEBDATASET_TAR_H

#include "io/input.h"

enum { TAR_BLOCK = 512 };

typedef struct {
    char *name; /* the caller may change it, and it lasts until the next member */
    uint64_t size;
    uint64_t offset;  /* of its first header, from where a new reader finds it again */
    bool new_archive; /* an end marker came before it, as where archives are joined with cat */
} tar_member;

typedef struct {
    input input;
    input *random;      /* if it jumps about: the caller's input for the same file, to use in place of its own */
    uint64_t next, end; /* where the next header is, and the last place for one */
    uint64_t data;      /* where the member's bytes are */
    tar_member member;
    bytes name, extension;

    bytes buffer;
    uint64_t buffered_from;
    size_t read_ahead;
    rf_error fault; /* what stopped the reading ahead; reported when the bytes before it have been used */
} tar_reader;

bool rfi_tar_is_header(const unsigned char block[TAR_BLOCK]);

/* It takes resources only when it reads, so opening cannot fail. */
void rfi_tar_open(tar_reader *t, const content *c);
void rfi_tar_close(tar_reader *t);

/* Goes to the members whose headers lie from `begin`, which is 0 or a member's offset, up to `end`. */
void rfi_tar_move(tar_reader *t, uint64_t begin, uint64_t end);

/* Sets `t->member`, or returns RF_END. An archive that lacks its end marker is cut, and so an error. */
rf_status rfi_tar_next(tar_reader *t, rf_error *error);

/* The most that a reader takes beyond what it needs, in whole blocks, once it has gone straight on for `length`. */
uint64_t rfi_tar_overread(uint64_t length);

/* Goes to the first block from `begin` up to `end` that has a header's checksum, or returns RF_END. */
rf_status rfi_tar_find_header(tar_reader *t, uint64_t begin, uint64_t end, rf_error *error);

/* All of the member's bytes. It may be called once for each. */
rf_status rfi_tar_read(tar_reader *t, void *data, rf_error *error);

/* In place of that: the first `size` of them. */
rf_status rfi_tar_read_start(tar_reader *t, void *data, size_t size, rf_error *error);

#endif

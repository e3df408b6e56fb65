/* What a manifest says of a file, and the check of it when the file is first read. */
#ifndef RF_IO_EXPECTED_DIGEST_H
#define RF_IO_EXPECTED_DIGEST_H

#include "io/file.h"

/* Manifests store it, so how it is made must not change from release to release. */
typedef struct {
    uint64_t size;
    uint64_t hash[2]; /* XXH3-128 of all the bytes, the high half first, as xxh128sum prints it */
    uint64_t probe;   /* XXH3-64 of the first 64 KiB, which then seeds that of the last 64 KiB */
    uint64_t stamp;   /* the time of the last write, or a hash of the tag; 0: none. It differs between copies */
} file_digest;

/* Reads the whole file. */
rf_status rfi_file_digest(const file *f, file_digest *digest, rf_error *error);

/* It lies in memory that forks share, so one worker's check spares the others theirs. */
typedef struct expected_digest {
    file_digest digest;
    _Atomic uint64_t inode, modified, changed; /* of the file that has passed */
    _Atomic bool kept;
    _Atomic bool weak; /* `modified` is a tag that an object may keep when it changes */
} expected_digest;

/* All zero is empty. */
typedef struct digest_block *expected_digests;

/* NULL when memory runs out. It lasts as long as the pool. */
expected_digest *rfi_expected_make(expected_digests *pool, const file_digest *digest);
void rfi_expected_digests_free(expected_digests *pool);

/*
 * `found` is the file that is there now, and has no expected digest itself. One with the digest's size and stamp passes
 * unread. Any other is held to the hash, or if it is large to the probe. Once a file has passed, no other does.
 */
rf_status rfi_expected_check(expected_digest *p, const file *found, rf_error *error);

/* The size and identity of the file that has passed. */
file rfi_expected_as_found(const expected_digest *p);

rf_status rfi_expected_refuse_gone(const char *name, rf_error *error);
rf_status rfi_expected_refuse_size(const char *name, uint64_t listed, uint64_t found, rf_error *error);

/* Takes the sizes too, and gives them if they differ. */
rf_status rfi_expected_refuse_change(const char *name, uint64_t listed, uint64_t found, rf_error *error);

#endif

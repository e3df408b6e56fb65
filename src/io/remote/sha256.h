/*
 * SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), for signing requests. libcurl exports neither, and which library of
 * ciphers comes with it depends on its build.
 */
#ifndef RF_IO_REMOTE_SHA256_H
#define RF_IO_REMOTE_SHA256_H

#include <stddef.h>

typedef struct {
    unsigned char bytes[32];
} sha256_digest;

sha256_digest rfi_sha256(const void *data, size_t size);
sha256_digest rfi_hmac_sha256(const void *key, size_t key_size, const char *text);

#endif

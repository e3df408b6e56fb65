/* SHA-256 and its HMAC, for signing requests. They are OpenSSL's, which is loaded at the first bucket. */
#ifndef RF_IO_REMOTE_SHA256_H
#define RF_IO_REMOTE_SHA256_H

#include <ringfeed.h>

typedef struct {
    unsigned char bytes[32];
} sha256_digest;

/* It comes before the others. */
rf_status rfi_sha256_load(rf_error *error);

/* These give zeros if OpenSSL runs out of memory, and the server then refuses the request. */
sha256_digest rfi_sha256(const void *data, size_t size);
sha256_digest rfi_hmac_sha256(const void *key, size_t key_size, const char *text);

#endif

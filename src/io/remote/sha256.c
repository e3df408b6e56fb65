#include "io/remote/sha256.h"

#include <string.h>

#include "base/library.h"

/* As in openssl/sha.h, evp.h and hmac.h from 1.1 on. Declaring them here spares the build those headers. */
static struct {
    unsigned char *(*SHA256)(const unsigned char *data, size_t size, unsigned char *digest);
    const void *(*EVP_sha256)(void);
    unsigned char *(*HMAC)(const void *hash, const void *key, int key_size, const unsigned char *data, size_t size,
                           unsigned char *digest, unsigned *digest_size);
} openssl;

static library libcrypto = {.files = (const char *const[]){"libcrypto.so.3", "libcrypto.so.1.1", NULL},
                            .package = "libssl3",
                            .names = (const char *const[]){"SHA256", "EVP_sha256", "HMAC", NULL},
                            .functions = &openssl};

rf_status rfi_sha256_load(rf_error *error)
{
    return rfi_library_load(&libcrypto, error);
}

sha256_digest rfi_sha256(const void *data, size_t size)
{
    sha256_digest digest = {0};

    openssl.SHA256(data, size, digest.bytes);
    return digest;
}

sha256_digest rfi_hmac_sha256(const void *key, size_t key_size, const char *text)
{
    sha256_digest digest = {0};

    openssl.HMAC(openssl.EVP_sha256(), key, (int)key_size, (const unsigned char *)text, strlen(text), digest.bytes,
                 NULL);
    return digest;
}

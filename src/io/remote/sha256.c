#include "io/remote/sha256.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK_SIZE = 64, ROUNDS = 64 };

/* The first 32 bits of the fractions of the first primes' square roots, and of their cube roots. */
static const uint32_t initial_state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                          0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t x, int bits)
{
    return x >> bits | x << (32 - bits);
}

static void compress(uint32_t state[8], const unsigned char *block)
{
    uint32_t schedule[ROUNDS];

    memcpy(schedule, block, BLOCK_SIZE);
    for (int i = 0; i < 16; i++)
        schedule[i] = be32toh(schedule[i]);
    for (int i = 16; i < ROUNDS; i++) {
        const uint32_t x = schedule[i - 15], y = schedule[i - 2];

        schedule[i] = schedule[i - 16] + schedule[i - 7] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) +
                      (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
    }

    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < ROUNDS; i++) {
        const uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
        const uint32_t t1 =
            h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + round_constants[i] + schedule[i];
        const uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;

        h = g;
        g = f;
        f = e;
        e = d + t1;
        d = c;
        c = b;
        b = a;
        a = t1 + t2;
    }

    const uint32_t sums[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += sums[i];
}

/* Of `first`, which is one block or NULL, and then `data`. */
static sha256_digest digest_of(const unsigned char *first, const unsigned char *data, size_t size)
{
    const uint64_t bits = htobe64(8 * (size + (first ? BLOCK_SIZE : 0)));
    unsigned char last[2 * BLOCK_SIZE] = {0};
    uint32_t state[8];
    sha256_digest digest;

    memcpy(state, initial_state, sizeof state);
    if (first)
        compress(state, first);
    for (; size >= BLOCK_SIZE; size -= BLOCK_SIZE, data += BLOCK_SIZE)
        compress(state, data);

    const size_t padded = size + sizeof bits < BLOCK_SIZE ? BLOCK_SIZE : sizeof last;
    memcpy(last, data, size);
    last[size] = 0x80;
    memcpy(last + padded - sizeof bits, &bits, sizeof bits);
    for (size_t at = 0; at < padded; at += BLOCK_SIZE)
        compress(state, last + at);

    for (int i = 0; i < 8; i++)
        state[i] = htobe32(state[i]);
    memcpy(digest.bytes, state, sizeof digest.bytes);
    return digest;
}

sha256_digest rfi_sha256(const void *data, size_t size)
{
    return digest_of(NULL, data, size);
}

sha256_digest rfi_hmac_sha256(const void *key, size_t key_size, const char *text)
{
    unsigned char inner[BLOCK_SIZE] = {0}, outer[BLOCK_SIZE];

    if (key_size > BLOCK_SIZE) {
        const sha256_digest short_key = rfi_sha256(key, key_size);

        memcpy(inner, short_key.bytes, sizeof short_key.bytes);
    } else {
        memcpy(inner, key, key_size);
    }
    for (int i = 0; i < BLOCK_SIZE; i++) {
        outer[i] = inner[i] ^ 0x5c;
        inner[i] ^= 0x36;
    }

    const sha256_digest middle = digest_of(inner, (const unsigned char *)text, strlen(text));
    return digest_of(outer, middle.bytes, sizeof middle.bytes);
}

/* UTF-8, strictly: no overlong forms, no surrogates, nothing past U+10FFFF. */
#ifndef RF_BASE_UTF8_H
#define RF_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { UTF8_MAX_SIZE = 4 };

/* The code point of a UTF-16 surrogate pair. */
static inline uint32_t utf16_join(uint32_t high, uint32_t low)
{
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

/* The bytes that a code point takes, or 0 if it is not a character. */
static inline size_t utf8_encoded_size(uint32_t code)
{
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return 0;
    return 1U + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

/* Writes a code point, and returns utf8_encoded_size(). */
static inline size_t utf8_encode(uint32_t code, unsigned char *to)
{
    static const unsigned char lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    const size_t size = utf8_encoded_size(code);

    for (size_t i = size; i > 1; i--, code >>= 6)
        to[i - 1] = 0x80 | (code & 0x3F);
    if (size)
        to[0] = (unsigned char)(lead[size] | code);
    return size;
}

/* The bytes of the character at `at`, of which `available` (at least 1) may be read, or 0 if it is malformed. */
static inline size_t utf8_character_size(const unsigned char *at, size_t available)
{
    if (at[0] < 0x80)
        return 1;

    if (at[0] < 0xC2 || available < 2 || (at[1] & 0xC0) != 0x80)
        return 0;
    if (at[0] < 0xE0)
        return 2;

    /* The first two bytes decide whether the character is overlong, a surrogate or too high. */
    const unsigned lead = (unsigned)at[0] << 8 | at[1];
    if (available < 3 || (at[2] & 0xC0) != 0x80 || lead < 0xE0A0 || (lead >= 0xEDA0 && lead < 0xEE00))
        return 0;
    if (at[0] < 0xF0)
        return 3;
    return available >= 4 && (at[3] & 0xC0) == 0x80 && lead >= 0xF090 && lead < 0xF490 ? 4 : 0;
}

static inline bool utf8_is_valid(const void *text, size_t size)
{
    const unsigned char *at = text;

    for (size_t step; size > 0; at += step, size -= step) {
        uint64_t word = UINT64_MAX;

        if (size >= sizeof word)
            memcpy(&word, at, sizeof word);
        if (!(step = word & UINT64_C(0x8080808080808080) ? utf8_character_size(at, size) : sizeof word))
            return false;
    }
    return true;
}

#endif

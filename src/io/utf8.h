/* UTF-8, strictly: no overlong forms, no surrogates, nothing past U+10FFFF. */
#ifndef RF_IO_UTF8_H
#define RF_IO_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_MAX_SIZE = 4 };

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

    const size_t size = 2U + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    uint32_t code = at[0] & (0xFFU >> size);
    if (at[0] < 0xC0 || size > available)
        return 0;
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    return utf8_encoded_size(code) == size ? size : 0;
}

#endif

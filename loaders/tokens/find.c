/* Finds one token among many. */
#include <string.h>

#include "tokens.h"

enum { BLOCK = 32 };

/* Passes the whole blocks that lack the token. A loop of constant length becomes vector instructions. */
#define DEFINE_PASS(name, type)                                                       \
    static size_t name(const unsigned char *tokens, size_t count, const void *wanted) \
    {                                                                                 \
        type mark, token;                                                             \
        size_t at = 0;                                                                \
        memcpy(&mark, wanted, sizeof mark);                                           \
        for (; at + BLOCK <= count; at += BLOCK) {                                    \
            type found = 0;                                                           \
            for (size_t i = 0; i < BLOCK; i++) {                                      \
                memcpy(&token, tokens + (at + i) * sizeof token, sizeof token);       \
                found |= token == mark;                                               \
            }                                                                         \
            if (found)                                                                \
                break;                                                                \
        }                                                                             \
        return at;                                                                    \
    }

DEFINE_PASS(pass_8, uint8_t)
DEFINE_PASS(pass_16, uint16_t)
DEFINE_PASS(pass_32, uint32_t)

/* The same by halves, since SSE2 cannot compare 64 bits at a time. */
static size_t pass_64(const unsigned char *tokens, size_t count, const void *wanted)
{
    uint32_t mark[2], token[2];
    size_t at = 0;

    memcpy(mark, wanted, sizeof mark);
    for (; at + BLOCK <= count; at += BLOCK) {
        uint32_t found = 0;
        for (size_t i = 0; i < BLOCK; i++) {
            memcpy(&token[0], tokens + (at + i) * sizeof token, sizeof *token);
            memcpy(&token[1], tokens + (at + i) * sizeof token + sizeof *token, sizeof *token);
            found |= ((token[0] ^ mark[0]) | (token[1] ^ mark[1])) == 0;
        }
        if (found)
            break;
    }
    return at;
}

/* A constant width makes the comparison one instruction. */
static inline size_t find_from(const unsigned char *tokens, size_t at, size_t count, size_t width, const void *wanted)
{
    while (at < count && memcmp(tokens + at * width, wanted, width) != 0)
        at++;
    return at;
}

size_t rfi_tokens_find(const void *tokens, size_t count, size_t width, const void *wanted)
{
    switch (width) {
    case 1:
        return find_from(tokens, pass_8(tokens, count, wanted), count, 1, wanted);
    case 2:
        return find_from(tokens, pass_16(tokens, count, wanted), count, 2, wanted);
    case 4:
        return find_from(tokens, pass_32(tokens, count, wanted), count, 4, wanted);
    default:
        return find_from(tokens, pass_64(tokens, count, wanted), count, 8, wanted);
    }
}

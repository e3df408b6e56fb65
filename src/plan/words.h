/* Cursors are runs of little-endian 64-bit words, with other cursors as bytes among them. */
#ifndef RF_PLAN_WORDS_H
#define RF_PLAN_WORDS_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "base/bytes.h"

/* What is left of a cursor. */
typedef struct {
    const unsigned char *at;
    size_t size;
} word_reader;

/* NULL if there are not so many. */
static inline const void *words_take_bytes(word_reader *r, size_t size)
{
    if (size > r->size)
        return NULL;
    r->at += size;
    r->size -= size;
    return r->at - size;
}

/* `to` is `size` bytes of uint64_t or double. False if there are not so many. */
static inline bool words_take(word_reader *r, void *to, size_t size)
{
    const unsigned char *from = words_take_bytes(r, size);

    for (size_t at = 0; from && at < size; at += sizeof(uint64_t)) {
        uint64_t word;

        memcpy(&word, from + at, sizeof word);
        word = le64toh(word);
        memcpy((unsigned char *)to + at, &word, sizeof word);
    }
    return from != NULL;
}

/* The inverse. False if memory runs out. */
static inline bool words_put(bytes *to, const void *from, size_t size)
{
    if (!rfi_bytes_append(to, from, size))
        return false;
    for (size_t at = to->size - size; at < to->size; at += sizeof(uint64_t)) {
        uint64_t word;

        memcpy(&word, to->data + at, sizeof word);
        word = htole64(word);
        memcpy(to->data + at, &word, sizeof word);
    }
    return true;
}

#endif

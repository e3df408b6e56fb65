/* Walking through Thrift's compact protocol, which Parquet's footers are in. */
#ifndef RF_LOADERS_ARROW_THRIFT_H
#define RF_LOADERS_ARROW_THRIFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STOP, IS_TRUE, IS_FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };
enum { MAX_DEPTH = 64, LONG_LIST = 15 };

typedef struct {
    const unsigned char *at, *end; /* damage moves `at` to the end, where every struct and list ends */
} thrift;

typedef struct {
    uint64_t number;
    unsigned type;
} thrift_field;

static inline const unsigned char *thrift_take(thrift *w, uint64_t size)
{
    const unsigned char *start = w->at;

    if (size > (uint64_t)(w->end - start)) {
        w->at = w->end;
        return NULL;
    }
    w->at += size;
    return start;
}

static inline unsigned thrift_byte(thrift *w)
{
    return w->at < w->end ? *w->at++ : 0;
}

static inline uint64_t thrift_varint(thrift *w)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        const unsigned byte = thrift_byte(w);

        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* A signed number has its sign in the lowest bit. One below zero comes as 0. */
static inline uint64_t thrift_count(thrift *w)
{
    const uint64_t zigzag = thrift_varint(w);

    return zigzag & 1 ? 0 : zigzag >> 1;
}

/* `f` has the struct's last field, or zeros. False at the end of the struct. */
static inline bool thrift_next_field(thrift *w, thrift_field *f)
{
    const unsigned header = thrift_byte(w), step = header >> 4;

    f->type = header & 0xF;
    if (f->type == STOP)
        return false;
    f->number = step ? f->number + step : thrift_count(w);
    return true;
}

static inline uint64_t thrift_list(thrift *w, unsigned *type)
{
    const unsigned header = thrift_byte(w);

    *type = header & 0xF;
    return header >> 4 == LONG_LIST ? thrift_varint(w) : header >> 4;
}

static inline void thrift_skip(thrift *w, unsigned type, int depth);

/* A bool takes a byte here, whereas in a struct it is part of its field's header. */
// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH
static inline void thrift_skip_element(thrift *w, unsigned type, int depth)
{
    thrift_skip(w, type == IS_TRUE || type == IS_FALSE ? BYTE : type, depth + 1);
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH
static inline void thrift_skip_container(thrift *w, unsigned type, int depth)
{
    unsigned element;

    if (type == STRUCT) {
        for (thrift_field f = {0}; thrift_next_field(w, &f);)
            thrift_skip(w, f.type, depth + 1);
    } else if (type == MAP) {
        uint64_t count = thrift_varint(w);

        for (const unsigned types = count ? thrift_byte(w) : 0; count > 0 && w->at < w->end; count--) {
            thrift_skip_element(w, types >> 4, depth);
            thrift_skip_element(w, types & 0xF, depth);
        }
    } else {
        for (uint64_t count = thrift_list(w, &element); count > 0 && w->at < w->end; count--)
            thrift_skip_element(w, element, depth);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH
static inline void thrift_skip(thrift *w, unsigned type, int depth)
{
    static const unsigned char sizes[] = {[BYTE] = 1, [DOUBLE] = 8, [UUID] = 16};

    if (type == STOP || type > UUID || depth > MAX_DEPTH)
        w->at = w->end;
    else if (type >= LIST && type <= STRUCT)
        thrift_skip_container(w, type, depth);
    else if (type >= I16 && type <= I64)
        thrift_varint(w);
    else if (type == BINARY)
        thrift_take(w, thrift_varint(w));
    else
        thrift_take(w, sizes[type]);
}

/* Goes to the next field of the struct that has this number and type. False at the end of the struct. */
static inline bool thrift_find_field(thrift *w, thrift_field *f, uint64_t number, unsigned type)
{
    while (thrift_next_field(w, f)) {
        if (f->number == number && f->type == type)
            return true;
        thrift_skip(w, f->type, 0);
    }
    return false;
}

#endif

/* Arrow's types, and single values in arrays of them. */
#ifndef RF_LOADERS_ARROW_CELL_H
#define RF_LOADERS_ARROW_CELL_H

#include "../table/value.h"
#include "base/arrow_abi.h"
#include "base/bytes.h"

typedef enum {
    ARROW_UNREADABLE,
    ARROW_NULL,
    ARROW_BOOL,
    ARROW_NUMBER,
    ARROW_TIME, /* an integer in another unit than the one delivered */
    ARROW_DECIMAL,
    ARROW_STRING,
    ARROW_FIXED_STRING,
    ARROW_STRING_VIEW,
    ARROW_LIST, /* a map too, which is a list of structs */
    ARROW_FIXED_LIST,
    ARROW_STRUCT,
    ARROW_DICTIONARY /* its one child is the type of the values */
} arrow_kind;

typedef struct arrow_type arrow_type;

struct arrow_type {
    arrow_kind kind;
    rf_dtype dtype;  /* as delivered; 0 for what is neither a number nor a string */
    rf_dtype stored; /* of a number, a time, a dictionary's indices, or the offsets of a string or a list */
    int64_t size;    /* the bytes of a decimal or a fixed string, or the length of a fixed list */
    int64_t scale;   /* a decimal's places; or a time's multiplier, and below zero its divisor */
    char *name, *format;
    const arrow_type *parent;
    arrow_type *children;
    size_t child_count;
};

/* Copies a schema. The type must stay where it is. Free it whatever the result. */
rf_status rfi_arrow_type_parse(arrow_type *type, const struct ArrowSchema *schema, rf_error *error);
void rfi_arrow_type_free(arrow_type *type);

/* Whether the array has the buffers and children of its type. The interface gives no way to check their sizes. */
bool rfi_arrow_array_matches(const arrow_type *type, const struct ArrowArray *array);

/* About how much memory an array that matches takes. */
uint64_t rfi_arrow_array_bytes(const arrow_type *type, const struct ArrowArray *array);

typedef struct {
    const arrow_type *type;
    const struct ArrowArray *array;
    int64_t at; /* in the buffers: the array's offset is included */
} arrow_cell;

static inline bool bit_at(const void *bits, int64_t at)
{
    return ((const uint8_t *)bits)[at / 8] >> (at % 8) & 1;
}

static inline bool array_may_have_nulls(const arrow_type *type, const struct ArrowArray *array)
{
    return type->kind == ARROW_NULL || (array->null_count != 0 && array->buffers[0]);
}

static inline bool cell_is_null(arrow_cell c)
{
    return array_may_have_nulls(c.type, c.array) && (c.type->kind == ARROW_NULL || !bit_at(c.array->buffers[0], c.at));
}

static inline arrow_cell cell_in_child(arrow_cell c, size_t child, int64_t index)
{
    const struct ArrowArray *array = c.array->children[child];

    return (arrow_cell){&c.type->children[child], array, array->offset + index};
}

/* Where the cell's string or list begins. The next cell's beginning is its end. */
static inline int64_t cell_start(arrow_cell c, int64_t at)
{
    int64_t wide;
    int32_t narrow;

    if (c.type->kind == ARROW_FIXED_LIST || c.type->kind == ARROW_FIXED_STRING)
        return at * c.type->size;
    if (c.type->stored == RF_INT64)
        return memcpy(&wide, (const char *)c.array->buffers[1] + at * 8, 8), wide;
    return memcpy(&narrow, (const char *)c.array->buffers[1] + at * 4, 4), narrow;
}

/* A file's offsets come as they are stored. Only the last is known to be good, and it bounds the others. */
bool rfi_cell_is_in_bounds(arrow_cell c);

typedef enum { CELL_VALUE, CELL_NULL, CELL_BAD } cell_state;

/* Follows a dictionary to the value. CELL_BAD: the index is not in it, or the value is out of bounds. */
cell_state rfi_cell_resolve(arrow_cell *c);

/* These take a resolved cell of the right kind. False: a time that 64 bits of microseconds cannot hold. */
bool rfi_cell_number(arrow_cell c, cell_number *number);
const unsigned char *rfi_cell_string(arrow_cell c, size_t *size);

/* A decimal, exactly, as its digits and a power of ten, which reads the same in every locale and is valid JSON. */
enum { DECIMAL_TEXT_SIZE = 112 };
void rfi_cell_decimal(arrow_cell c, char text[DECIMAL_TEXT_SIZE]);

/* Replaces `out` with any readable cell as JSON. RF_ERR_SAMPLE: it holds a value that is not valid. */
rf_status rfi_cell_json(arrow_cell c, bytes *out);

#endif

/* Types as text, such as "float32[][3]", and the kinds of dtype. All that reads or writes a type's name comes here. */
#ifndef RF_BASE_TYPE_H
#define RF_BASE_TYPE_H

#include <ringfeed.h>

static inline bool dtype_is_signed(rf_dtype dtype)
{
    return dtype >= RF_INT8 && dtype <= RF_INT64;
}

static inline bool dtype_is_integer(rf_dtype dtype)
{
    return dtype >= RF_INT8 && dtype <= RF_UINT64;
}

static inline bool dtype_is_float(rf_dtype dtype)
{
    return dtype >= RF_FLOAT16 && dtype <= RF_FLOAT64;
}

static inline bool dtype_is_string(rf_dtype dtype)
{
    return dtype == RF_BYTES || dtype == RF_TEXT;
}

static inline bool field_is_single_number(const rf_field *field)
{
    return field->ndim == 0 && !dtype_is_string(field->dtype);
}

/* Whether any dimension has a size, and whether any varies. */
bool rfi_type_has_size(const rf_field *type);
bool rfi_type_varies(const rf_field *type);

/* The dtype that rf_dtype_name() calls so, or 0. */
rf_dtype rfi_dtype_called(const char *name);

/*
 * Reads "json", or a dtype's name. A number may be followed by dimensions: "[3]", or "[]" or "[?]" for one that varies.
 * Sets the type's `dtype`, `json`, `ndim` and `shape`, and zeroes the rest. False if the text is no type.
 */
bool rfi_type_parse(const char *text, rf_field *type);

typedef struct {
    char text[16 + 24 * RF_MAX_DIMS];
} type_text;

/* A field's type, as rfi_type_parse() reads it. */
type_text rfi_type_text(const rf_field *field);

#endif

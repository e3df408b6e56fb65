/* The values of a table's cells, on their way into fields. */
#ifndef RF_LOADERS_TABLE_VALUE_H
#define RF_LOADERS_TABLE_VALUE_H

#include <math.h>
#include <string.h>

#include <ringfeed.h>

#include "base/utf8.h"

/* A real, or an integer of either sign up to 2^64 - 1. */
typedef struct {
    union {
        double real;
        uint64_t magnitude;
    };
    bool is_real, negative;
} cell_number;

static inline cell_number number_of_real(double real)
{
    return (cell_number){.real = real, .is_real = true};
}

static inline cell_number number_of_signed(int64_t value)
{
    return (cell_number){.magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value, .negative = value < 0};
}

static inline double number_as_real(cell_number n)
{
    return n.is_real ? n.real : n.negative ? -(double)n.magnitude : (double)n.magnitude;
}

static inline bool dtype_is_real(rf_dtype dtype)
{
    return dtype >= RF_FLOAT16 && dtype <= RF_FLOAT64;
}

static inline bool dtype_is_string(rf_dtype dtype)
{
    return dtype == RF_BYTES || dtype == RF_TEXT;
}

/* A whole real, such as 12.0, counts while doubles are dense enough to leave no doubt about which integer it is. */
static inline bool store_integer(cell_number n, rf_dtype dtype, void *to)
{
    static const struct {
        uint64_t most, most_negative;
    } ranges[] = {
        [RF_BOOL] = {1, 0},
        [RF_INT8] = {INT8_MAX, UINT64_C(1) << 7},
        [RF_INT16] = {INT16_MAX, UINT64_C(1) << 15},
        [RF_INT32] = {INT32_MAX, UINT64_C(1) << 31},
        [RF_INT64] = {INT64_MAX, UINT64_C(1) << 63},
        [RF_UINT8] = {UINT8_MAX, 0},
        [RF_UINT16] = {UINT16_MAX, 0},
        [RF_UINT32] = {UINT32_MAX, 0},
        [RF_UINT64] = {UINT64_MAX, 0},
    };

    if (n.is_real && !(fabs(n.real) < 0x1p53 && n.real == (double)(int64_t)n.real))
        return false;
    if (n.is_real)
        n = number_of_signed((int64_t)n.real);

    const uint64_t bits = n.negative ? -n.magnitude : n.magnitude;
    if (dtype == RF_INT64 || dtype == RF_UINT64)
        *(uint64_t *)to = bits;
    else if (dtype == RF_INT32 || dtype == RF_UINT32)
        *(uint32_t *)to = (uint32_t)bits;
    else if (dtype == RF_INT16 || dtype == RF_UINT16)
        *(uint16_t *)to = (uint16_t)bits;
    else
        *(uint8_t *)to = (uint8_t)bits;
    return n.magnitude <= (n.negative ? ranges[dtype].most_negative : ranges[dtype].most);
}

/* False if the number does not fit. A real field takes the nearest value, but not infinity for a finite number. */
static inline bool number_store(cell_number n, rf_dtype dtype, void *to)
{
    if (dtype == RF_FLOAT32) {
        /* By way of a double, a large integer would be rounded twice. */
        const float real = n.is_real ? (float)n.real : n.negative ? -(float)n.magnitude : (float)n.magnitude;
        *(float *)to = real;
        return !isinf(real) || isinf(n.real);
    }
    if (dtype == RF_FLOAT64) {
        *(double *)to = number_as_real(n);
        return true;
    }
    return dtype <= RF_UINT64 && store_integer(n, dtype, to);
}

#endif

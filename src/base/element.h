/* One element of an array of any dtype: loading, storing and repeating it. */
#ifndef RF_BASE_ELEMENT_H
#define RF_BASE_ELEMENT_H

#include <math.h>
#include <string.h>

#include <ringfeed.h>

/* A float, or an integer of either sign up to 2^64 - 1. */
typedef struct {
    union {
        double f64;
        uint64_t magnitude;
    };
    bool is_float, negative;
} cell_number;

static inline cell_number number_of_float(double f64)
{
    return (cell_number){.f64 = f64, .is_float = true};
}

static inline cell_number number_of_signed(int64_t value)
{
    return (cell_number){.magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value, .negative = value < 0};
}

static inline double number_as_float(cell_number n)
{
    return n.is_float ? n.f64 : n.negative ? -(double)n.magnitude : (double)n.magnitude;
}

double rfi_float_of_half(uint16_t bits);
double rfi_float_of_bfloat(uint16_t bits);

/* `from` need not be aligned. */
static inline cell_number number_load(const void *from, rf_dtype stored)
{
#define LOAD(type) (*(type *)memcpy(&(type){0}, from, sizeof(type)))
    switch (stored) {
    case RF_INT8:
        return number_of_signed(LOAD(int8_t));
    case RF_INT16:
        return number_of_signed(LOAD(int16_t));
    case RF_INT32:
        return number_of_signed(LOAD(int32_t));
    case RF_INT64:
        return number_of_signed(LOAD(int64_t));
    case RF_UINT16:
        return (cell_number){.magnitude = LOAD(uint16_t)};
    case RF_UINT32:
        return (cell_number){.magnitude = LOAD(uint32_t)};
    case RF_UINT64:
        return (cell_number){.magnitude = LOAD(uint64_t)};
    case RF_FLOAT16:
        return number_of_float(rfi_float_of_half(LOAD(uint16_t)));
    case RF_BFLOAT16:
        return number_of_float(rfi_float_of_bfloat(LOAD(uint16_t)));
    case RF_FLOAT32:
        return number_of_float(LOAD(float));
    case RF_FLOAT64:
        return number_of_float(LOAD(double));
    default:
        return (cell_number){.magnitude = LOAD(uint8_t)};
    }
#undef LOAD
}

/* A whole float, such as 12.0, counts while doubles are dense enough to leave no doubt about which integer it is. */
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

    if (n.is_float && !(fabs(n.f64) < 0x1p53 && n.f64 == (double)(int64_t)n.f64))
        return false;
    if (n.is_float)
        n = number_of_signed((int64_t)n.f64);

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

/* False if the number does not fit. A float field takes the nearest value, but not infinity for a finite number. */
static inline bool number_store(cell_number n, rf_dtype dtype, void *to)
{
    if (dtype == RF_FLOAT32) {
        /* By way of a double, a large integer would be rounded twice. */
        const float f32 = n.is_float ? (float)n.f64 : n.negative ? -(float)n.magnitude : (float)n.magnitude;
        *(float *)to = f32;
        return !isinf(f32) || isinf(n.f64);
    }
    if (dtype == RF_FLOAT64) {
        *(double *)to = number_as_float(n);
        return true;
    }
    return dtype <= RF_UINT64 && store_integer(n, dtype, to);
}

/* The same for every dtype of numbers, the floats of 16 bits too. `to` need not be aligned. */
bool rfi_element_store(cell_number n, rf_dtype dtype, void *to);

/* Fills `size` bytes with copies of an element of `width` bytes: 1, 2, 4 or 8. */
void rfi_element_fill(void *to, size_t size, const void *element, size_t width);

#endif

/* Floating-point numbers in their shortest form, laid out as Python's repr() lays them out. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/print.h"

typedef struct {
    int bits;           /* of precision */
    int least_exponent; /* of a normal number */
    int safe_digits;    /* a decimal of this many digits survives a trip through a normal number */
} precision;

static const precision precisions[] = {
    [RF_FLOAT16] = {11, -14, 3},
    [RF_BFLOAT16] = {8, FLT_MIN_EXP - 1, 2},
    [RF_FLOAT32] = {FLT_MANT_DIG, FLT_MIN_EXP - 1, FLT_DIG},
    [RF_FLOAT64] = {DBL_MANT_DIG, DBL_MIN_EXP - 1, DBL_DIG},
};

/* digits × 10^exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

static double from_float16(uint16_t bits)
{
    const int exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
    double magnitude = fraction ? NAN : INFINITY;

    if (exponent < 0x1F)
        magnitude = exponent ? ldexp(0x400 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

double float_value(rf_dtype dtype, const void *element)
{
    if (dtype == RF_FLOAT16)
        return from_float16(*(const uint16_t *)element);
    if (dtype == RF_BFLOAT16) {
        const uint32_t bits = (uint32_t) * (const uint16_t *)element << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    return dtype == RF_FLOAT32 ? *(const float *)element : *(const double *)element;
}

/* What a reader of JSON gets: the nearest double, and then the nearest number of the narrower type. */
static double read_back(decimal d, const precision *p)
{
    char text[40];

    snprintf(text, sizeof text, "%" PRIu64 "e%d", d.digits, d.exponent);

    const double value = strtod(text, NULL);
    if (p->bits == DBL_MANT_DIG)
        return value;

    const int last_bit = (ilogb(value) > p->least_exponent ? ilogb(value) : p->least_exponent) - (p->bits - 1);
    return ldexp(nearbyint(ldexp(value, -last_bit)), last_bit);
}

static decimal nearest_decimal(double value, int count)
{
    char text[40];
    const char *at = text;
    decimal d = {0};

    snprintf(text, sizeof text, "%.*e", count - 1, value);
    for (; *at != 'e'; at++)
        if (*at != '.')
            d.digits = d.digits * 10 + (uint64_t)(*at - '0');
    d.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return d;
}

/* `value` is finite and above zero. A form shorter than `safe_digits` shows as zeros at the end of that one. */
static decimal shortest_decimal(double value, const precision *p)
{
    for (int count = ilogb(value) < p->least_exponent ? 1 : p->safe_digits;; count++) {
        decimal d = nearest_decimal(value, count);
        const double got = read_back(d, p);
        if (got == value)
            return d;

        /* A power of two has more room above than below, so the next decimal up may fit though the nearest does not. */
        d.digits++;
        if (got < value && read_back(d, p) == value)
            return d;
    }
}

static void print_decimal(FILE *to, decimal d)
{
    static const char zeros[] = "0000000000000000";
    char digits[24];

    for (; d.digits % 10 == 0; d.digits /= 10)
        d.exponent++;

    const int count = snprintf(digits, sizeof digits, "%" PRIu64, d.digits), whole = count + d.exponent;
    if (whole > 16 || whole < -3)
        fprintf(to, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, whole - 1);
    else if (whole <= 0)
        fprintf(to, "0.%.*s%s", -whole, zeros, digits);
    else if (whole < count)
        fprintf(to, "%.*s.%s", whole, digits, digits + whole);
    else
        fprintf(to, "%s%.*s.0", digits, whole - count, zeros);
}

void print_float(FILE *to, rf_dtype dtype, const void *element)
{
    const double value = float_value(dtype, element);

    if (isnan(value)) {
        fputs_unlocked("null", to);
        return;
    }
    if (signbit(value))
        putc_unlocked('-', to);
    if (isinf(value) || value == 0)
        fputs_unlocked(value == 0 ? "0.0" : INFINITY_TEXT, to);
    else
        print_decimal(to, shortest_decimal(fabs(value), &precisions[dtype]));
}

#include "base/element.h"

double rfi_float_of_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
    double magnitude;

    if (exponent == 0x1F)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, -24);
    else
        magnitude = ldexp(fraction + 0x400, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

double rfi_float_of_bfloat(uint16_t bits)
{
    const uint32_t wide = (uint32_t)bits << 16;
    float value;

    memcpy(&value, &wide, sizeof value);
    return value;
}

/* Rounds to the nearest float of 16 bits that has so many in its fraction. False if a finite number overflows. */
static bool narrow(double value, int fraction_bits, uint16_t *to)
{
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int infinity = (2 * bias + 1) << fraction_bits;
    int bits = isnan(value) ? infinity | 1 << (fraction_bits - 1) : infinity;

    if (isfinite(value)) {
        const int exponent = ilogb(fmax(fabs(value), ldexp(1, 1 - bias)));
        const int significand = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));

        /* The significand's leading one, which a subnormal lacks, adds one to the exponent. */
        bits = ((exponent + bias - 1) << fraction_bits) + significand;
        if (bits >= infinity)
            return false;
    }
    *to = (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
    return true;
}

bool rfi_element_store(cell_number n, rf_dtype dtype, void *to)
{
    union {
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } element = {.u64 = 0};
    bool fits;

    if (dtype == RF_FLOAT16 || dtype == RF_BFLOAT16)
        fits = narrow(number_as_float(n), dtype == RF_FLOAT16 ? 10 : 7, &element.u16);
    else
        fits = number_store(n, dtype, &element);
    memcpy(to, &element, rf_dtype_size(dtype));
    return fits;
}

void rfi_element_fill(void *to, size_t size, const void *element, size_t width)
{
    const unsigned char *bytes = element;
    unsigned char *next = to, pattern[32];

    if (memcmp(bytes, bytes + 1, width - 1) == 0) {
        memset(to, bytes[0], size);
        return;
    }
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = bytes[i & (width - 1)];
    for (; size >= sizeof pattern; size -= sizeof pattern, next += sizeof pattern)
        memcpy(next, pattern, sizeof pattern);
    memcpy(next, pattern, size);
}

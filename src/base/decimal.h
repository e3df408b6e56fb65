/* From decimal digits to the nearest double, for the numbers that programs print. strtod() takes several times longer.
 */
#ifndef RF_BASE_DECIMAL_H
#define RF_BASE_DECIMAL_H

#include <stdlib.h>
#include <string.h>

#include "base/number.h"

/* A power of ten is one of two and one of five, and up to here the latter fits 64 bits. */
enum { EXACT_POWERS = 27 };

/* The double nearest to `digits` times ten to a power within EXACT_POWERS of zero. */
static inline double decimal_scale(uint64_t digits, int power)
{
#define FIVES(n) UINT64_C(n), 5 * UINT64_C(n), 25 * UINT64_C(n), 125 * UINT64_C(n)
    static const uint64_t powers_of_five[EXACT_POWERS + 1] = {FIVES(1),
                                                              FIVES(625),
                                                              FIVES(390625),
                                                              FIVES(244140625),
                                                              FIVES(152587890625),
                                                              FIVES(95367431640625),
                                                              FIVES(59604644775390625)};
#undef FIVES
    __extension__ typedef unsigned __int128 uint128;
    const uint64_t fives = powers_of_five[abs(power)];

    if (power >= 0 || digits == 0)
        return (double)((uint128)digits * fives) * (double)(UINT64_C(1) << abs(power));

    /* A quotient of 62 or 63 bits, whose last says that something remained, rounds as the exact one does. */
    const int shift = 62 + (int)bit_width(fives) - (int)bit_width(digits);
    const uint128 scaled = (uint128)digits << shift;
    const uint64_t quotient = (uint64_t)(scaled / fives), unit_bits = (uint64_t)(1023 + power - shift) << 52;
    double unit;
    memcpy(&unit, &unit_bits, sizeof unit);
    return (double)(int64_t)(quotient | (quotient * fives != (uint64_t)scaled)) * unit;
}

#endif

/* The exact values of the strings and numbers that json.c has checked. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "base/number.h"
#include "base/utf8.h"
#include "json.h"

enum { SURE_DIGITS = 19 }; /* so many always fit in 64 bits */

/* The number in a \uXXXX. */
static uint32_t unit_at(const char *escape)
{
    uint32_t unit = 0;

    for (int i = 2; i < 6; i++)
        unit = unit << 4 | (uint32_t)((escape[i] & 0xF) + 9 * (escape[i] >> 6));
    return unit;
}

/* Reads one \uXXXX, or a surrogate pair of them. Half of a pair comes out as it is. */
static uint32_t read_code(const char **from)
{
    const uint32_t high = unit_at(*from);
    const char *next = *from += 6;

    if (high >> 10 != 0xD800 >> 10 || next[0] != '\\' || next[1] != 'u' || unit_at(next) >> 10 != 0xDC00 >> 10)
        return high;
    *from += 6;
    return utf16_join(high, unit_at(next));
}

size_t rfi_json_string(const json_value *v, char *to)
{
    static const char meanings[128] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    const char *end = v->text + v->size - 1;
    string_scan_copy c = {v->text + 1, to};

    while (c.from < end) {
        if (*c.from != '\\') {
            c = rfi_string_scan->copy(c, end);
        } else if (c.from[1] != 'u') {
            *c.to++ = meanings[(unsigned char)c.from[1]];
            c.from += 2;
        } else {
            const size_t size = utf8_encode(read_code(&c.from), (unsigned char *)c.to);
            if (size == 0)
                return SIZE_MAX;
            c.to += size;
        }
    }
    return (size_t)(c.to - to);
}

bool rfi_json_integer(const json_value *number, uint64_t *magnitude, bool *negative)
{
    const bool has_sign = number->text[0] == '-';
    const char *digits = number->text + has_sign;
    const size_t count = number->size - has_sign;
    uint64_t value = 0;

    for (size_t i = 0; i < min_u64(count, SURE_DIGITS); i++)
        value = value * 10 + (uint64_t)(digits[i] - '0');
    if (count > SURE_DIGITS && (count > SURE_DIGITS + 1 || __builtin_mul_overflow(value, 10, &value) ||
                                __builtin_add_overflow(value, digits[SURE_DIGITS] - '0', &value)))
        return false;
    *magnitude = value;
    *negative = has_sign && value > 0;
    return true;
}

/* What programs print: up to 19 significant digits, with the last of them within 27 places of the point. */
static bool read_usual_float(const json_value *number, double *value)
{
    const bool has_sign = number->text[0] == '-';
    const char *at = number->text + has_sign, *end = number->text + number->size, *point = NULL;
    uint64_t digits = 0;

    for (; at < end && *at <= '9'; at++) {
        if (*at == '.')
            point = at;
        else if (digits < UINT64_C(1000000000000000000))
            digits = digits * 10 + (uint64_t)(*at - '0');
        else
            return false;
    }
    if (at < end && ((*at | 0x20) != 'e' || end - at > 5))
        return false;

    const long power = (at < end ? strtol(at + 1, NULL, 10) : 0) - (point ? at - point - 1 : 0);
    if (labs(power) > EXACT_POWERS)
        return false;
    *value = decimal_scale(digits, (int)power);
    if (has_sign && (digits || number->kind == JSON_FLOAT)) /* -0 is the integer 0, and -0.0 is not */
        *value = -*value;
    return true;
}

bool rfi_json_float(const json_value *number, double *value)
{
    if (read_usual_float(number, value))
        return true;

    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* built in, so this costs nothing */
    char *text = strndup(number->text, number->size);
    const bool ready = text && c_locale;

    if (ready)
        *value = strtod_l(text, NULL, c_locale);
    if (c_locale)
        freelocale(c_locale);
    free(text);
    return ready;
}

/* The exact values of the strings and numbers that json.c has checked. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "json.h"

size_t rfi_json_string(json_value v, char *to)
{
    size_t size = 0;

    for (const char *from = v.item->valuestring; *from; size++) {
        const bool is_nul = *from == JSON_NUL_MARK;
        if (to)
            to[size] = (char)(is_nul ? 0 : *from);
        from += is_nul ? JSON_NUL_MARK_SIZE : 1;
    }
    return size;
}

bool rfi_json_integer(const json_span *number, uint64_t *magnitude, bool *negative)
{
    const bool has_sign = number->text[0] == '-';
    uint64_t value = 0;

    for (uint32_t i = has_sign; i < number->size; i++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, number->text[i] - '0', &value))
            return false;
    *magnitude = value;
    *negative = has_sign && value > 0;
    return true;
}

/* Up to 15 digits and a point. Both the digits and the power of ten are exact doubles, so one division rounds right. */
static bool read_short_decimal(const json_span *number, double *value)
{
    static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const bool has_sign = number->text[0] == '-';
    uint32_t decimals = 0;
    uint64_t digits = 0;

    if (number->size - has_sign > COUNT_OF(powers))
        return false;
    for (uint32_t i = has_sign; i < number->size; i++) {
        const char c = number->text[i];
        if (c == '.')
            decimals = number->size - i - 1;
        else if (c >= '0' && c <= '9')
            digits = digits * 10 + (uint64_t)(c - '0');
        else
            return false;
    }
    *value = (double)digits / powers[decimals];
    if (has_sign && (digits || decimals)) /* -0 is the integer 0, and -0.0 is not */
        *value = -*value;
    return true;
}

bool rfi_json_real(const json_span *number, double *value)
{
    if (read_short_decimal(number, value))
        return true;

    char local[64];
    char *text = number->size < sizeof local ? local : malloc((size_t)number->size + 1);
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* built in, so this costs nothing */
    const bool ready = text && c_locale;

    if (ready) {
        memcpy(text, number->text, number->size);
        text[number->size] = '\0';
        *value = strtod_l(text, NULL, c_locale);
    }
    if (c_locale)
        freelocale(c_locale);
    if (text != local)
        free(text);
    return ready;
}

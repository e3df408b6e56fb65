#include "number.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"

enum { MAX_NUMBER_SIZE = 800, MAX_EXPONENT = 99999 }; /* the longest exact double has 767 digits that count */

typedef struct {
    const char *at, *end;
    char digits[MAX_NUMBER_SIZE + 16];
    size_t count;
} scanner;

static bool take(scanner *s, const char *mark)
{
    const size_t size = strlen(mark);
    const bool found = (size_t)(s->end - s->at) >= size && memcmp(s->at, mark, size) == 0;

    s->at += found ? size : 0;
    return found;
}

static bool take_byte(scanner *s, int byte)
{
    const bool found = s->at < s->end && *s->at == byte;

    s->at += found;
    return found;
}

static size_t take_run(scanner *s)
{
    const size_t before = s->count;

    while (s->at < s->end && *s->at >= '0' && *s->at <= '9')
        s->digits[s->count++] = *s->at++;
    return s->count - before;
}

/* Also a no-break space, a narrow one, or the Swiss apostrophe. Beside a decimal point, spaces part a list. */
static bool take_thousands_mark(scanner *s, number_style style)
{
    return take_byte(s, style.thousands) || take(s, "\xC2\xA0") || take(s, "\xE2\x80\xAF") || take(s, "'") ||
           take(s, "\xE2\x80\x99") || (style.point == ',' && take(s, " "));
}

static bool take_whole_part(scanner *s, number_style style)
{
    const size_t first = take_run(s);

    while (first >= 1 && first <= 3 && s->digits[0] != '0' && take_thousands_mark(s, style))
        if (take_run(s) != 3)
            return false;
    return true;
}

static bool take_exponent(scanner *s, int *exponent)
{
    const bool negative = take_byte(s, '-');

    if (!negative)
        take_byte(s, '+');

    const char *first = s->at;
    for (; s->at < s->end && *s->at >= '0' && *s->at <= '9'; s->at++)
        *exponent = *exponent < MAX_EXPONENT ? *exponent * 10 + (*s->at - '0') : *exponent;
    *exponent *= negative ? -1 : 1;
    return s->at > first;
}

static bool read_digits(scanner *s, uint64_t *value)
{
    const char *at = s->digits;

    *value = 0;
    memset(s->digits + s->count, 0, sizeof(uint64_t));
    return take_digits(&at, value);
}

/* With no point in it, strtod() reads it the same in every locale. */
static double read_float(scanner *s, int power)
{
    uint64_t digits;

    if (abs(power) <= EXACT_POWERS && read_digits(s, &digits))
        return decimal_scale(digits, power);
    snprintf(s->digits + s->count, sizeof s->digits - s->count, "e%d", power);
    return strtod(s->digits, NULL);
}

static number_form read_word(const scanner *s, cell_number *n)
{
    const csv_cell word = {.text = s->at, .size = (uint32_t)(s->end - s->at)};

    *n = number_of_float(cell_spells(word, "nan") ? NAN : INFINITY);
    return cell_spells(word, "nan") || cell_spells(word, "inf") || cell_spells(word, "infinity") ? A_NUMBER
                                                                                                 : NOT_A_NUMBER;
}

static number_form read_unsigned(scanner *s, number_style style, cell_number *n)
{
    int exponent = 0;

    if (s->at<s->end && * s->at> '9')
        return read_word(s, n);
    if (!take_whole_part(s, style))
        return NOT_A_NUMBER;

    const bool has_point = take_byte(s, style.point);
    const size_t places = has_point ? take_run(s) : 0;
    const bool has_exponent = take_byte(s, 'e') || take_byte(s, 'E');
    if (s->count == 0 || (has_exponent && !take_exponent(s, &exponent)) || s->at != s->end)
        return NOT_A_NUMBER;

    *n = (cell_number){0};
    if (!has_point && !has_exponent && read_digits(s, &n->magnitude))
        return s->count > 1 && s->digits[0] == '0' ? PADDED_INTEGER : A_NUMBER;
    *n = number_of_float(read_float(s, exponent - (int)places));
    return isinf(n->f64) ? NOT_A_NUMBER : has_point || has_exponent ? A_NUMBER : HUGE_INTEGER;
}

number_form rfi_csv_number(csv_cell cell, number_style style, cell_number *n)
{
    scanner s; /* not zeroed: it is large, and this runs for every number with an exponent */

    cell = cell_trimmed(cell);
    if (cell.size > MAX_NUMBER_SIZE)
        return NOT_A_NUMBER;
    s.at = cell.text;
    s.end = cell.text + cell.size;
    s.count = 0;

    const bool negative = take_byte(&s, '-') || take(&s, "\xE2\x88\x92");
    if (!negative)
        take_byte(&s, '+');

    const number_form form = read_unsigned(&s, style, n);
    if (form != NOT_A_NUMBER && negative && n->is_float)
        n->f64 = -n->f64;
    else if (form != NOT_A_NUMBER)
        n->negative = negative;
    return form;
}

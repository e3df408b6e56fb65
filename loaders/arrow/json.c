/* Values that fit no array, such as lists of strings and maps, are delivered as JSON, as they are from JSON Lines. */
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "cell.h"

typedef struct {
    bytes *out;
    rf_status status;
} printer;

static void put(printer *p, const void *text, size_t size)
{
    if (size && !rfi_bytes_append(p->out, text, size))
        p->status = RF_ERR_MEMORY;
}

static void put_word(printer *p, const char *word)
{
    put(p, word, strlen(word));
}

static void put_text(printer *p, const unsigned char *text, size_t size)
{
    size_t done = 0;

    if (!utf8_is_valid(text, size))
        p->status = RF_ERR_SAMPLE;
    put_word(p, "\"");
    for (size_t i = 0; i < size; i++) {
        char escape[8];
        if (text[i] >= ' ' && text[i] != '"' && text[i] != '\\')
            continue;
        snprintf(escape, sizeof escape, text[i] < ' ' ? "\\u%04x" : "\\%c", text[i]);
        put(p, text + done, i - done);
        put_word(p, escape);
        done = i + 1;
    }
    put(p, text + done, size - done);
    put_word(p, "\"");
}

static void put_base64(printer *p, const unsigned char *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    put_word(p, "\"");
    for (; size > 0; data += 3, size -= size < 3 ? size : 3) {
        const unsigned bits = (unsigned)data[0] << 16 | (size > 1 ? data[1] << 8 : 0) | (size > 2 ? data[2] : 0);
        char group[] = "====";

        for (size_t i = 0; i < 4 && i <= size; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 0x3F];
        put_word(p, group);
    }
    put_word(p, "\"");
}

/* The first of 15, 16 and 17 digits that reads back the same. Python spells the values that JSON lacks like this. */
static void put_float(printer *p, double f64)
{
    char text[32];

    if (!isfinite(f64)) {
        put_word(p, isnan(f64) ? "NaN" : f64 < 0 ? "-Infinity" : "Infinity");
        return;
    }
    for (int digits = 15; digits <= 17; digits++)
        if (snprintf(text, sizeof text, "%.*g", digits, f64) > 0 && strtod(text, NULL) == f64)
            break;
    put_word(p, text);
    if (!strpbrk(text, ".e"))
        put_word(p, ".0");
}

static void put_number(printer *p, arrow_cell c)
{
    char text[DECIMAL_TEXT_SIZE];
    cell_number n;

    if (c.type->kind == ARROW_DECIMAL) {
        rfi_cell_decimal(c, text);
        put_word(p, text);
    } else if (!rfi_cell_number(c, &n)) {
        p->status = RF_ERR_SAMPLE;
    } else if (c.type->kind == ARROW_BOOL) {
        put_word(p, n.magnitude ? "true" : "false");
    } else if (n.is_float) {
        put_float(p, n.f64);
    } else {
        snprintf(text, sizeof text, "%s%" PRIu64, n.negative ? "-" : "", n.magnitude);
        put_word(p, text);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the type
static void put_cell(printer *p, arrow_cell c)
{
    const cell_state state = rfi_cell_resolve(&c);

    if (state != CELL_VALUE) {
        put_word(p, "null");
        p->status = state == CELL_BAD ? RF_ERR_SAMPLE : p->status;
    } else if (dtype_is_string(c.type->dtype)) {
        size_t size;
        const unsigned char *string = rfi_cell_string(c, &size);
        (c.type->dtype == RF_TEXT ? put_text : put_base64)(p, string, size);
    } else if (c.type->dtype) {
        put_number(p, c);
    } else if (c.type->kind == ARROW_STRUCT) {
        put_word(p, "{");
        for (size_t i = 0; i < c.type->child_count; i++) {
            put_word(p, i ? "," : "");
            put_text(p, (const unsigned char *)c.type->children[i].name, strlen(c.type->children[i].name));
            put_word(p, ":");
            put_cell(p, cell_in_child(c, i, c.at));
        }
        put_word(p, "}");
    } else {
        put_word(p, "[");
        for (int64_t first = cell_start(c, c.at), i = first; i < cell_start(c, c.at + 1); i++) {
            put_word(p, i > first ? "," : "");
            put_cell(p, cell_in_child(c, 0, i));
        }
        put_word(p, "]");
    }
}

rf_status rfi_cell_json(arrow_cell c, bytes *out)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* built in, so this costs nothing */
    printer p = {.out = out};

    if (!plain)
        return RF_ERR_MEMORY;

    locale_t callers = uselocale(plain);
    out->size = 0;
    put_cell(&p, c);
    uselocale(callers);
    freelocale(plain);
    return p.status;
}

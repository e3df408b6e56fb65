#include "escape.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/console.h"

/* The bytes of the character at `text`, or 0 unless it is one that JSON, XML and a terminal all take as text. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0xA0, [3] = 0x800, [4] = 0x10000};

    if (text[0] < 0xC0 || text[0] >= 0xF8)
        return text[0] >= ' ' && text[0] < 0x7F;

    const size_t length = text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    uint32_t code = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3F);
    }

    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least[length] || code > 0x10FFFF || surrogate || code == 0xFFFE || code == 0xFFFF ? 0 : length;
}

char *printable(const char *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    char *copy = allocated(malloc(strlen(text) * strlen(replacement) + 1));
    char *end = copy;

    while (*text) {
        const size_t length = printable_length((const unsigned char *)text);

        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    *end = '\0';
    return copy;
}

void write_csv_text(FILE *file, const char *text)
{
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";

    fprintf(file, "%s%s", quote, *text && strchr("=+-@", *text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', file);
        fputc(*text, file);
    }
    fputs(quote, file);
}

void write_xml_text(FILE *file, const char *text)
{
    char *clean = printable(text);

    for (const char *c = clean; *c; c++) {
        if (strchr("<>&", *c))
            fprintf(file, "&#%d;", *c);
        else
            fputc(*c, file);
    }
    free(clean);
}

#include "escape.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "cli/common/console.h"

/* The bytes of the character at `text`, or 0 unless it is one that JSON, XML and a terminal all take as text. */
static size_t printable_length(const unsigned char *text)
{
    const size_t length = utf8_character_size(text, strnlen((const char *)text, UTF8_MAX_SIZE));
    const bool is_control = text[0] < ' ' || text[0] == 0x7F || (text[0] == 0xC2 && text[1] < 0xA0);
    const bool is_fffe_or_ffff = length == 3 && text[0] == 0xEF && text[1] == 0xBF && text[2] >= 0xBE;

    return is_control || is_fffe_or_ffff ? 0 : length;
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

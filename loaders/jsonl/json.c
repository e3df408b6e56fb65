#include "json.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "io/utf8.h"

enum { SLACK = 16 }; /* the NULs after the copy, which stop every loop and let a word be read at any byte */
#define NO_SPAN UINT32_MAX

typedef struct {
    json_parser *parser;
    const char *text;
    unsigned char *copy, *at, *end;
    uint32_t count; /* of spans */
    uint32_t open;  /* the innermost unfinished container. Until one closes, its `extent` holds the next one out */
    unsigned depth;
    rf_error *error;
} scanner;

static json_span *span_at(const scanner *s, uint32_t index)
{
    return (json_span *)s->parser->spans.data + index;
}

static rf_status refuse(const scanner *s, const char *cause)
{
    return rf_error_set(s->error, RF_ERR_SAMPLE, "column %zu: %s", (size_t)(s->at - s->copy) + 1, cause);
}

/* Notes a value that runs from `start` to where the scanner is now. */
static rf_status add_span(scanner *s, const unsigned char *start, json_kind kind, bool has_nul)
{
    bytes *spans = &s->parser->spans;
    const size_t needed = ((size_t)s->count + 1) * sizeof(json_span);

    if (needed > spans->capacity && !rfi_bytes_reserve(spans, needed))
        return rfi_error_no_memory(s->error);
    *span_at(s, s->count++) = (json_span){.text = s->text + (start - s->copy),
                                          .size = (uint32_t)(s->at - start),
                                          .extent = 1,
                                          .kind = kind,
                                          .has_nul = has_nul};
    return RF_OK;
}

/* The next quote, backslash, control character or byte beyond ASCII, found eight bytes at a time. */
static unsigned char *skip_plain(unsigned char *at)
{
    const uint64_t ones = UINT64_MAX / 0xFF;

    for (;; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = le64toh(word);

        /* A subtraction sets a top bit where a byte is too small. Its borrow can mislead only about later bytes. */
        const uint64_t hits = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if (hits & ones * 0x80)
            return at + __builtin_ctzll(hits & ones * 0x80) / 8;
    }
}

/* The number in a \uXXXX, or -1. */
static long unicode_escape(const unsigned char *at)
{
    long unit = 0;

    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++) {
        if (!isxdigit(at[i]))
            return -1;
        unit = unit * 16 + (at[i] <= '9' ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    return unit;
}

static rf_status scan_escape(scanner *s, bool *has_nul)
{
    if (s->at[1] == 'n' || (s->at[1] && strchr("\"\\/bfrt", s->at[1]))) {
        s->at += 2;
        return RF_OK;
    }

    const long unit = unicode_escape(s->at);
    if (unit < 0)
        return refuse(s, "a backslash begins no escape; write \\\\ for the character itself");
    if (unit == 0) {
        memset(s->at, JSON_NUL_MARK, JSON_NUL_MARK_SIZE);
        *has_nul = true;
    } else if (unit >= 0xD800 && unit <= 0xDFFF) {
        const long low = unicode_escape(s->at + 6);
        if (unit >= 0xDC00 || low < 0xDC00 || low > 0xDFFF)
            return refuse(s, "the escape is half of a surrogate pair, which UTF-8 cannot hold");
        s->at += 6;
    }
    s->at += 6;
    return RF_OK;
}

static rf_status scan_string(scanner *s)
{
    const unsigned char *start = s->at++;
    bool has_nul = false;

    while (*(s->at = skip_plain(s->at)) != '"') {
        if (*s->at == '\\') {
            const rf_status status = scan_escape(s, &has_nul);
            if (status != RF_OK)
                return status;
        } else if (*s->at < ' ') {
            return refuse(s, s->at + (*s->at == '\r') == s->end
                                 ? "the line ends inside a string; is the file cut short, or a newline not escaped?"
                                 : "a control character in a string must be escaped, as \\t is");
        }
        for (size_t size; *s->at >= 0x80; s->at += size)
            if ((size = utf8_character_size(s->at, (size_t)(s->end - s->at))) == 0)
                return refuse(s, "the text is not UTF-8; convert the file, as with `iconv -f CP1252 -t UTF-8`");
    }
    s->at++;
    return add_span(s, start, JSON_STRING, has_nul);
}

static bool skip_word(scanner *s, const char *word)
{
    const bool found = memcmp(s->at, word, strlen(word)) == 0;

    s->at += found ? strlen(word) : 0;
    return found;
}

static bool skip_digits(scanner *s)
{
    const unsigned char *start = s->at;

    while (*s->at >= '0' && *s->at <= '9')
        s->at++;
    return s->at > start;
}

static bool skip_number(scanner *s, json_kind *kind)
{
    *kind = JSON_REAL;
    if (skip_word(s, "NaN"))
        return true;
    skip_word(s, "-");
    if (skip_word(s, "Infinity"))
        return true;
    if (!skip_word(s, "0") && !skip_digits(s))
        return false;

    const unsigned char *whole_end = s->at;
    if (skip_word(s, ".") && !skip_digits(s))
        return false;
    if (skip_word(s, "e") || skip_word(s, "E")) {
        s->at += *s->at == '+' || *s->at == '-';
        if (!skip_digits(s))
            return false;
    }
    if (s->at == whole_end)
        *kind = JSON_INTEGER;
    return true;
}

static const char *explain_stray(unsigned char first)
{
    switch (first) {
    case '\'':
        return "JSON puts strings in double quotes; write records with json.dumps()";
    case '#':
    case '/':
        return "JSON has no comments; remove this one";
    case '`':
        return "this looks like a Markdown code fence; remove the line";
    default:
        return "this is not a JSON value";
    }
}

/* A number, true, false or null. */
static rf_status scan_word(scanner *s)
{
    unsigned char *start = s->at;
    json_kind kind;

    if (skip_word(s, "null"))
        return add_span(s, start, JSON_NULL, false);
    if (skip_word(s, "true") || skip_word(s, "false"))
        return add_span(s, start, JSON_BOOL, false);
    if (!skip_number(s, &kind) || !strchr(",]}: \t\r\n", *s->at)) {
        s->at = start;
        return refuse(s, explain_stray(*start));
    }

    /* Numbers are read from their spans. cJSON is shown the one that it reads fastest and cannot refuse. */
    memset(start, ' ', (size_t)(s->at - start));
    *start = '0';
    return add_span(s, start, kind, false);
}

static rf_status open_container(scanner *s, json_kind kind)
{
    if (++s->depth > s->parser->max_depth)
        return rf_error_set(s->error, RF_ERR_SAMPLE, "the record nests more than %u deep; raise the option `max_depth`",
                            s->parser->max_depth);

    const rf_status status = add_span(s, s->at++, kind, false);
    if (status == RF_OK) {
        span_at(s, s->count - 1)->extent = s->open;
        s->open = s->count - 1;
    }
    return status;
}

static rf_status close_container(scanner *s)
{
    if (s->depth == 0)
        return refuse(s, "the bracket closes nothing");

    const unsigned char *before = s->at - 1; /* the opening bracket stops this */
    while (*before <= ' ')
        before--;
    if (*before == ',')
        return refuse(s, "JSON allows no comma before a closing bracket; remove it");

    const uint32_t index = s->open;
    json_span *span = span_at(s, index);
    s->at++;
    s->depth--;
    s->open = span->extent;
    span->extent = s->count - index;
    span->size = (uint32_t)(s->text + (s->at - s->copy) - span->text);
    return RF_OK;
}

static rf_status scan_token(scanner *s)
{
    switch (*s->at) {
    case '"':
        return scan_string(s);
    case '{':
        return open_container(s, JSON_OBJECT);
    case '[':
        return open_container(s, JSON_ARRAY);
    case '}':
    case ']':
        return close_container(s);
    case ':': /* the string before it was a key, and keys have no spans */
        s->count -= s->count && span_at(s, s->count - 1)->kind == JSON_STRING;
        /* fall through */
    case ',':
        s->at++;
        return RF_OK;
    default:
        return scan_word(s);
    }
}

static void skip_space(scanner *s)
{
    while (*s->at == ' ' || *s->at == '\t' || *s->at == '\r' || *s->at == '\n')
        s->at++;
}

/* Checks the tokens of one value. Their order is left to cJSON, and the spans mean something only if it agrees. */
static rf_status scan(scanner *s)
{
    skip_space(s);
    do {
        if (s->at == s->end)
            return refuse(s, "the line ends before the record does; is the file cut short? Records that span lines "
                             "can be put on one each with `jq -c .`, or from an array with `jq -c '.[]'`");

        const rf_status status = scan_token(s);
        if (status != RF_OK)
            return status;
        skip_space(s);
    } while (s->depth > 0);

    if (s->at == s->end)
        return RF_OK;
    return refuse(s, s->at[-1] == '\r' ? "a carriage return alone does not end a line; convert with `tr '\\r' '\\n'`"
                                       : "more follows the record; a line holds one, with no comma after it");
}

rf_status rfi_json_parse(json_parser *p, const char *text, size_t size, json_value *value, rf_error *error)
{
    cJSON_Delete(p->tree);
    p->tree = NULL;
    if (!rfi_bytes_reserve(&p->copy, size + SLACK))
        return rfi_error_no_memory(error);

    unsigned char *copy = p->copy.data;
    memcpy(copy, text, size);
    memset(copy + size, 0, SLACK);

    scanner s = {
        .parser = p, .text = text, .copy = copy, .at = copy, .end = copy + size, .open = NO_SPAN, .error = error};
    const rf_status status = scan(&s);
    if (status != RF_OK)
        return status;

    const char *stop = (const char *)copy;
    errno = 0; /* cJSON does not tell bad text from a failed malloc(), and only the first may be skipped */
    p->tree = cJSON_ParseWithLengthOpts((const char *)copy, size + 1, &stop, true);
    if (!p->tree && errno == ENOMEM)
        return rfi_error_no_memory(error);
    if (!p->tree) {
        s.at = copy + (stop - (const char *)copy);
        return refuse(&s, "a comma, colon, bracket or key is missing or out of place");
    }
    *value = (json_value){p->tree, span_at(&s, 0)};
    return RF_OK;
}

void rfi_json_parser_free(json_parser *p)
{
    cJSON_Delete(p->tree);
    p->tree = NULL;
    rfi_bytes_free(&p->copy);
    rfi_bytes_free(&p->spans);
}

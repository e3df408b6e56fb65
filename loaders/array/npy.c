/* The header of NumPy's .npy: a magic, a version, and a Python literal that describes the array after it. */
#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/number.h"
#include "base/utf8.h"
#include "region.h"

#define MAGIC "\x93NUMPY"
#define MOST_HEADER_BYTES MIB

enum { MAGIC_SIZE = sizeof MAGIC - 1, MOST_NAME_BYTES = 1000, MOST_NESTING = 16 };
enum { NAME_SIZE = MOST_NAME_BYTES + UTF8_MAX_SIZE + 1 };

typedef struct {
    const char *start, *at, *end; /* the text has a NUL at `end` */
    bool utf8;                    /* otherwise Latin-1 */
    array_layout *layout;
    rf_error *error;
    rf_status status;
} parser;

/* Each function below returns false on a fault, and the first fault is the one reported. */
static bool fail(parser *p, rf_status status, const char *cause)
{
    if (p->status == RF_OK)
        p->status = rf_error_set(p->error, status, "%s", cause);
    return false;
}

static bool expected(parser *p, const char *what)
{
    if (p->status == RF_OK)
        p->status = rf_error_set(p->error, RF_ERR_FORMAT, "the header is damaged: expected %s at its byte %td", what,
                                 p->at - p->start);
    return false;
}

static char peek(parser *p)
{
    p->at += strspn(p->at, " \t\r\n");
    return *p->at;
}

static bool accept(parser *p, const char *word)
{
    const bool found = peek(p) && strncmp(p->at, word, strlen(word)) == 0;

    p->at += found ? strlen(word) : 0;
    return found;
}

static bool require(parser *p, const char *word)
{
    return accept(p, word) || expected(p, word);
}

/* After an element: a comma, or the closing bracket, which is left in place. */
static bool separator(parser *p, char closing)
{
    return peek(p) == closing || require(p, ",");
}

/* What follows a backslash in repr(). 0, which no name may hold, stands for a bad escape. */
static uint32_t read_escape(parser *p)
{
    static const char letters[] = "\\'\"nrt", meanings[] = "\\'\"\n\r\t";
    const char letter = *p->at;
    const char *simple = letter ? strchr(letters, letter) : NULL;
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    char hex[9] = {0};

    if (simple) {
        p->at++;
        return (uint32_t)meanings[simple - letters];
    }
    if (digits == 0 || strspn(p->at + 1, "0123456789abcdefABCDEF") < digits)
        return 0;
    memcpy(hex, p->at + 1, digits);
    p->at += 1 + digits;
    return (uint32_t)strtoul(hex, NULL, 16);
}

/* Copies one character of a string as UTF-8. Returns its size, or 0. */
static size_t read_character(parser *p, char *to)
{
    const unsigned char *at = (const unsigned char *)p->at;

    if (p->utf8 && *at >= 0x80) {
        const size_t size = utf8_character_size(at, (size_t)(p->end - p->at));
        memcpy(to, at, size);
        p->at += size;
        return size;
    }
    p->at += *at != '\0';

    const uint32_t code = *at == '\\' ? read_escape(p) : *at;
    return code ? utf8_encode(code, (unsigned char *)to) : 0;
}

/* Appends a string to `text`, which has NAME_SIZE bytes. Python 2 may write a u before it. */
static bool read_string(parser *p, char *text)
{
    size_t length = strlen(text);

    accept(p, "u");
    const char quote = peek(p);
    if (quote != '\'' && quote != '"')
        return expected(p, "a string");
    for (p->at++; *p->at != quote && length <= MOST_NAME_BYTES;) {
        const size_t size = read_character(p, text + length);
        if (size == 0)
            return expected(p, "a character");
        length += size;
    }
    if (length > MOST_NAME_BYTES)
        return fail(p, RF_ERR_UNSUPPORTED, "a name in the header is longer than 1000 bytes");
    p->at++;
    text[length] = '\0';
    return true;
}

/* A tuple of sizes. Python 2 may write an L after each. */
static bool read_shape(parser *p, array_shape *shape)
{
    if (!require(p, "("))
        return false;
    for (shape->ndim = 0; !accept(p, ")"); shape->ndim++) {
        char *after;
        if (!isdigit((unsigned char)peek(p)))
            return expected(p, "a size");
        if (shape->ndim == COUNT_OF(shape->sizes))
            return fail(p, RF_ERR_UNSUPPORTED, "a sample has more than 8 dimensions; reshape the array");
        shape->sizes[shape->ndim] = strtoull(p->at, &after, 10); /* one that overflows is refused as too large */
        p->at = after + (*after == 'L');
        if (!separator(p, ')'))
            return false;
    }
    return true;
}

static rf_dtype dtype_of(int kind, uint64_t size)
{
    static const struct {
        char kind;
        rf_dtype dtype;
    } numbers[] = {{'b', RF_BOOL},   {'i', RF_INT8},    {'i', RF_INT16},   {'i', RF_INT32},
                   {'i', RF_INT64},  {'u', RF_UINT8},   {'u', RF_UINT16},  {'u', RF_UINT32},
                   {'u', RF_UINT64}, {'f', RF_FLOAT16}, {'f', RF_FLOAT32}, {'f', RF_FLOAT64}};

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].kind == kind && rf_dtype_size(numbers[i].dtype) == size)
            return numbers[i].dtype;
    return kind == 'S' ? RF_BYTES : kind == 'U' ? RF_TEXT : 0;
}

/* NumPy writes a type such as '<f4': a byte order, a kind, a size, and for dates a unit. Others may write 'float32'. */
static bool read_type(parser *p, array_member *member, bool *complex)
{
    char type[NAME_SIZE] = "", *after;

    if (!read_string(p, type))
        return false;
    snprintf(member->type, sizeof member->type, "%.15s", type);
    member->dtype = rfi_dtype_called(type);
    if (member->dtype == RF_BFLOAT16 || dtype_is_string(member->dtype))
        member->dtype = 0; /* to NumPy these names mean nothing, or something else */
    member->size = rf_dtype_size(member->dtype);
    if (member->dtype)
        return true;

    const char *kind = type + (type[0] && strchr("<>|=", type[0]));
    if (*kind == 'O')
        return fail(p, RF_ERR_UNSUPPORTED,
                    "the array holds pickled Python objects, which are never loaded; save numbers or strings of one "
                    "shape, or rows of different lengths as JSON Lines");
    if (!isalpha((unsigned char)kind[0]) || !isdigit((unsigned char)kind[1]))
        return expected(p, "a type such as '<f4'");
    member->size = min_u64(strtoull(kind + 1, &after, 10), UINT64_MAX / 4) * (*kind == 'U' ? 4 : 1);
    *complex = *kind == 'c' && (member->size == 8 || member->size == 16);
    member->size /= *complex ? 2 : 1;
    member->dtype = *after ? 0 : dtype_of(*complex ? 'f' : *kind, member->size);
    member->swapped = type[0] == (BYTE_ORDER == BIG_ENDIAN ? '<' : '>');
    return true;
}

/* A member of the type, which may be a structure, from its name until its closing bracket. */
typedef struct {
    size_t first;    /* of the layout's members that it comes to */
    uint64_t offset; /* where it begins in an item */
    size_t brackets; /* that are open: its own, and one for each (type, shape) around its type */
    size_t prefix;   /* for a structure, the length of "name." */
} open_member;

static open_member begin_member(const parser *p)
{
    return (open_member){.first = p->layout->member_count, .offset = p->layout->item_size};
}

static bool repeat(parser *p, const open_member *m, const array_shape *shape)
{
    return (p->status = rfi_layout_repeat(p->layout, m->first, m->offset, shape, p->error)) == RF_OK;
}

/* One with no name of its own and no type is padding. A complex number is a pair of floats. */
static bool read_element(parser *p, char *name, bool named)
{
    static const array_shape pair = {.ndim = 1, .sizes = {2}};
    const open_member m = begin_member(p);
    array_member member = {0};
    bool complex = false;

    if (!read_type(p, &member, &complex))
        return false;
    member.name = named || member.dtype ? name : NULL;
    return (p->status = rfi_layout_add(p->layout, member, p->error)) == RF_OK && (!complex || repeat(p, &m, &pair));
}

/* Appends a name, or the name of a (title, name). */
static bool read_name(parser *p, char *name)
{
    char title[NAME_SIZE] = "";

    if (!accept(p, "("))
        return read_string(p, name);
    return read_string(p, title) && require(p, ",") && read_string(p, name) && separator(p, ')') && require(p, ")");
}

/* What follows a member's type: `)` or `, shape)` for each open bracket. */
static bool end_member(parser *p, const open_member *m)
{
    for (size_t i = 0; i < m->brackets; i++) {
        array_shape shape;
        if (!separator(p, ')') || (peek(p) != ')' && !(read_shape(p, &shape) && repeat(p, m, &shape))) ||
            !separator(p, ')') || !require(p, ")"))
            return false;
    }
    return separator(p, ']');
}

/* A list of members, after its [. Those of a nested list are named "outer.inner". */
static bool read_structure(parser *p)
{
    open_member outer[MOST_NESTING] = {0};
    size_t depth = 0;
    char name[NAME_SIZE];

    for (;;) {
        if (accept(p, "]")) {
            if (depth == 0)
                return p->layout->member_count > 0 || fail(p, RF_ERR_UNSUPPORTED, "the array's type has no fields");
            if (!end_member(p, &outer[depth--]))
                return false;
            continue;
        }

        open_member m = begin_member(p);
        name[outer[depth].prefix] = '\0';
        if (!require(p, "(") || !read_name(p, name) || !require(p, ","))
            return false;
        for (m.brackets = 1; m.brackets < MOST_NESTING && accept(p, "(");)
            m.brackets++;
        if (accept(p, "[")) {
            if (++depth == MOST_NESTING)
                return fail(p, RF_ERR_UNSUPPORTED, "the array's type nests more than 16 deep");
            m.prefix = strlen(name) + 1;
            name[m.prefix - 1] = '.';
            outer[depth] = m;
        } else if (!read_element(p, name, name[outer[depth].prefix] != '\0') || !end_member(p, &m)) {
            return false;
        }
    }
}

static bool read_descr(parser *p)
{
    char name[] = ARRAY_LONE_FIELD;

    p->layout->structured = accept(p, "[");
    return p->layout->structured ? read_structure(p) : read_element(p, name, true);
}

static bool read_order(parser *p)
{
    p->layout->fortran_order = accept(p, "True");
    return p->layout->fortran_order || accept(p, "False") || expected(p, "True or False");
}

static bool read_array_shape(parser *p)
{
    return read_shape(p, &p->layout->shape);
}

static bool read_dictionary(parser *p)
{
    static const struct {
        const char *key;
        bool (*read)(parser *p);
    } entries[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_array_shape}};
    bool seen[COUNT_OF(entries)] = {false};

    if (!require(p, "{"))
        return false;
    for (size_t count = 0; count < COUNT_OF(entries); count++) {
        char key[NAME_SIZE] = "";
        size_t i = 0;

        if (!read_string(p, key))
            return false;
        while (i < COUNT_OF(entries) && (seen[i] || strcmp(key, entries[i].key) != 0))
            i++;
        if (i == COUNT_OF(entries))
            return expected(p, "each of descr, fortran_order and shape once");
        seen[i] = true;
        if (!require(p, ":") || !entries[i].read(p) || !separator(p, '}'))
            return false;
    }
    return require(p, "}") && ((!peek(p) && p->at == p->end) || expected(p, "its end"));
}

bool rfi_npy_recognise(const unsigned char *head, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(head, MAGIC, MAGIC_SIZE) == 0;
}

static rf_status read_preamble(extent_reader *in, int *version, size_t *header_size, rf_error *error)
{
    unsigned char start[MAGIC_SIZE + 2];
    uint32_t size = 0;

    RETURN_ON_ERROR(rfi_header_read(in, start, sizeof start, error));
    if (!rfi_npy_recognise(start, sizeof start))
        return rf_error_set(error, RF_ERR_FORMAT, "this is not a .npy file, which begins with \\x93NUMPY");
    *version = start[MAGIC_SIZE];
    if (*version < 1 || *version > 3 || start[MAGIC_SIZE + 1] != 0)
        return rf_error_set(error, RF_ERR_UNSUPPORTED, "the .npy version is %d.%d, and only 1.0, 2.0 and 3.0 are known",
                            *version, start[MAGIC_SIZE + 1]);
    RETURN_ON_ERROR(rfi_header_read(in, &size, *version == 1 ? 2 : 4, error));
    *header_size = le32toh(size);
    if (*header_size > MOST_HEADER_BYTES)
        return rf_error_set(error, RF_ERR_FORMAT, "the header claims %zu bytes, and the most is 1 MiB", *header_size);
    return RF_OK;
}

rf_status rfi_npy_read_header(extent_reader *in, const void *context, array_layout *layout, rf_error *error)
{
    int version = 0;
    size_t size = 0;
    rf_status status = read_preamble(in, &version, &size, error);

    (void)context;
    if (status != RF_OK)
        return status;

    char *text = calloc(size + 1, 1);
    if (!text)
        return rfi_error_no_memory(error);
    if ((status = rfi_header_read(in, text, size, error)) == RF_OK) {
        parser p = {
            .start = text, .at = text, .end = text + size, .utf8 = version >= 3, .layout = layout, .error = error};
        read_dictionary(&p);
        status = p.status;
    }
    free(text);
    return status;
}

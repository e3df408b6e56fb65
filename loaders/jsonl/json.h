/*
 * One JSON value, read as Python's json.loads() reads it.
 *
 * cJSON parses the grammar and decodes the strings. Alone it would round 64-bit integers, cut a string at \u0000,
 * refuse NaN, and let through bad UTF-8, control characters and numbers such as 01. So one quick pass goes first: it
 * checks each token, hides from cJSON what it would get wrong, and notes where each value lies in the text.
 */
#ifndef RF_LOADERS_JSON_H
#define RF_LOADERS_JSON_H

#include <cJSON.h>

#include <ringfeed.h>

#include "base/bytes.h"

typedef enum { JSON_NULL, JSON_BOOL, JSON_INTEGER, JSON_REAL, JSON_STRING, JSON_ARRAY, JSON_OBJECT } json_kind;

/* One for each value, in the order in which they begin. */
typedef struct {
    const char *text;
    uint32_t size;
    uint32_t extent; /* the spans that it takes up: its own, and those of all that it holds */
    json_kind kind;
    bool has_nul; /* of a string */
} json_span;

/* `item` is NULL past the last of a container's values. */
typedef struct {
    const cJSON *item;
    const json_span *span;
} json_value;

/* Zero but for `max_depth` to begin with. It keeps its memory from one text to the next. */
typedef struct {
    unsigned max_depth; /* at most CJSON_NESTING_LIMIT */
    bytes copy, spans;
    cJSON *tree;
} json_parser;

/*
 * `size` is below 4 GiB. The value lasts until the next call, and as long as the text does. Bad text is RF_ERR_SAMPLE,
 * with a message that gives its column.
 */
rf_status rfi_json_parse(json_parser *p, const char *text, size_t size, json_value *value, rf_error *error);
void rfi_json_parser_free(json_parser *p);

static inline json_value json_first(json_value container)
{
    return (json_value){container.item->child, container.span + 1};
}

static inline json_value json_next(json_value v)
{
    return (json_value){v.item->next, v.span + v.span->extent};
}

/* In cJSON's strings and keys, each NUL is a run of this byte, which UTF-8 never uses, as long as its escape was. */
#define JSON_NUL_MARK '\xFF'
enum { JSON_NUL_MARK_SIZE = sizeof "\\u0000" - 1 };

/* Copies a string out with its NULs restored, and returns its size. With a NULL `to` it only measures. */
size_t rfi_json_string(json_value v, char *to);

/* False if a JSON_INTEGER needs more than 64 bits beside its sign. Zero is never negative. */
bool rfi_json_integer(const json_span *number, uint64_t *magnitude, bool *negative);

/* The double nearest to a JSON_INTEGER or a JSON_REAL, whatever the locale. False if memory runs out. */
bool rfi_json_real(const json_span *number, double *value);

#endif

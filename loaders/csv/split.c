/*
 * The grammar, which is that of Python's csv module: a quote means something only at the start of a cell, and LF, CRLF
 * and CR each end a line. Spaces around a quoted cell are allowed, since no writer leaves a quote in a bare one.
 */
#include <stdlib.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/number.h"
#include "record.h"

enum { END_OF_FILE_MARK = 0x1A }; /* which DOS leaves on a line of its own */

/* The first of `mark`, CR and LF. The padding has one. */
static inline const char *find_mark(const char *at, char mark)
{
#ifdef __SSE2__
    for (;; at += sizeof(__m128i)) {
        const __m128i text = _mm_loadu_si128((const __m128i *)at);
        const __m128i ends =
            _mm_or_si128(_mm_cmpeq_epi8(text, _mm_set1_epi8('\n')), _mm_cmpeq_epi8(text, _mm_set1_epi8('\r')));
        const int found = _mm_movemask_epi8(_mm_or_si128(ends, _mm_cmpeq_epi8(text, _mm_set1_epi8(mark))));

        if (found)
            return at + __builtin_ctz((unsigned)found);
    }
#else
    while (*at != mark && *at != '\n' && *at != '\r')
        at++;
    return at;
#endif
}

static inline bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* Whether an odd number of escapes lead up to the quote. */
static bool is_escaped(const csv_dialect *d, const char *start, const char *quote)
{
    const char *at = quote;

    while (at > start && at[-1] == d->escape)
        at--;
    return (quote - at) % 2;
}

/* From just inside a quote. Returns the closing one, or the line end or `end` at which the cell is still open. */
static const char *find_closing_quote(const csv_dialect *d, const char *end, csv_cell *cell, csv_record *r)
{
    for (const char *at = cell->text;; at++) {
        at = find_mark(at, (char)d->quote);
        if (at == end || (is_line_end(*at) && !d->multiline))
            return at;
        if (is_line_end(*at))
            r->lines += *at == '\r' || at[-1] != '\r';
        else if (is_escaped(d, cell->text, at))
            cell->escaped = true;
        else if (at[1] == d->quote)
            cell->escaped = true, at++;
        else
            return at;
    }
}

/* Returns the separator or line end after the cell. */
static const char *split_quoted(const csv_dialect *d, const char *quote, const char *end, csv_cell *cell, csv_record *r)
{
    *cell = (csv_cell){.text = quote + 1, .quoted = true, .escaped = d->escape != CSV_NONE};

    const char *at = find_closing_quote(d, end, cell, r);
    cell->size = (uint32_t)(at - cell->text);
    if (is_line_end(*at)) {
        r->fault = CSV_OPEN_QUOTE;
        return at;
    }

    const char *after = find_mark(++at, d->separator);
    while (at < after && (*at == ' ' || *at == '\t'))
        at++;
    if (at < after)
        r->fault = CSV_STRAY_QUOTE;
    return after;
}

/* For a cell that begins with a quote or a space. A run of spaces is one separator. */
static const char *split_unusual(const csv_dialect *d, const char *start, const char *end, csv_cell *cell,
                                 csv_record *r)
{
    const char *at = start;

    while (*at == ' ')
        at++;
    if (*at == d->quote)
        return split_quoted(d, at, end, cell, r);

    const char *text = d->separator == ' ' ? at : start, *after = find_mark(at, d->separator);
    *cell = (csv_cell){.text = text, .size = (uint32_t)(after - text)};
    return after;
}

static rf_status finish(const char *at, const char *end, bool final, csv_record *r)
{
    if (!final && (at == end || (*at == '\r' && at + 1 == end)))
        return RF_AGAIN;
    r->length = (size_t)(at - r->text);
    r->size = r->length + (at < end) + (*at == '\r' && at + 1 < end && at[1] == '\n');
    r->lines++;
    return RF_OK;
}

static void begin(const char *text, csv_record *r)
{
    *r = (csv_record){.text = text, .cells = r->cells, .capacity = r->capacity};
}

static bool is_comment(const csv_dialect *d, const char *text, const char *end)
{
    const size_t size = *d->skip_prefix ? strlen(d->skip_prefix) : 0;

    text += *text == d->quote && *d->skip_prefix != d->quote;
    return size && (size_t)(end - text) >= size && memcmp(text, d->skip_prefix, size) == 0;
}

/* There is room for one more than the most, which takes each cell beyond them in turn. */
static bool make_room(csv_record *r)
{
    const size_t capacity = clamp_u64(2 * r->capacity, 64, CSV_MAX_COLUMNS + 1);
    csv_cell *cells = reallocarray(r->cells, capacity, sizeof *cells);

    if (cells) {
        r->cells = cells;
        r->capacity = capacity;
    }
    return cells;
}

static void count_filled(csv_record *r)
{
    r->filled = r->count;
    while (r->filled && r->filled <= CSV_MAX_COLUMNS && cell_trimmed(r->cells[r->filled - 1]).size == 0)
        r->filled--;
    if (r->length == 1 && r->text[0] == END_OF_FILE_MARK)
        r->filled = 0;
}

rf_status rfi_csv_split(const csv_dialect *d, const char *text, const char *end, bool final, csv_record *r)
{
    const char separator = d->separator;
    const int quote = d->quote;
    const char *at = text;
    size_t count = 0;

    begin(text, r);
    if (is_comment(d, text, end))
        return finish(find_mark(text, '\n'), end, final, r);
    for (;; at++) {
        if (count == r->capacity && !make_room(r))
            return RF_ERR_MEMORY;

        csv_cell *cell = &r->cells[min_u64(count++, CSV_MAX_COLUMNS)];
        const char *start = at;
        if (*at == quote || *at == ' ') {
            at = split_unusual(d, start, end, cell, r);
        } else {
            at = find_mark(at, separator);
            *cell = (csv_cell){.text = start, .size = (uint32_t)(at - start)};
        }
        if (*at != separator)
            break;
    }
    r->count = count;

    const rf_status status = finish(at, end, final, r);
    count_filled(r);
    return status;
}

rf_status rfi_csv_measure(const csv_dialect *d, const char *text, const char *end, bool final, csv_record *r)
{
    const char *at = find_mark(text, (char)(d->quote == CSV_NONE ? '\n' : d->quote));

    if (!is_line_end(*at) || (unsigned char)*text <= ' ' || *text == d->separator || is_comment(d, text, end))
        return rfi_csv_split(d, text, end, final, r);
    begin(text, r);
    r->filled = 1;
    return finish(at, end, final, r);
}

size_t rfi_csv_unescape(const csv_dialect *d, csv_cell cell, char *to)
{
    size_t size = 0;

    for (const char *at = cell.text, *end = at + cell.size; at < end; at++) {
        const bool pair = at + 1 < end && (*at == d->escape ? at[1] == d->quote || at[1] == d->escape
                                                            : *at == d->quote && at[1] == d->quote);
        at += pair;
        to[size++] = *at;
    }
    return size;
}

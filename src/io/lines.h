/* The lines that begin in a range of a file's content. Ranges that tile the content give each line once. */
#ifndef RF_IO_LINES_H
#define RF_IO_LINES_H

#include "base/bytes.h"
#include "io/input.h"

/* All that it takes to go on from here later. */
typedef struct {
    uint64_t offset;   /* in the content */
    uint64_t newlines; /* those passed since the reader's first byte */
    bool inside_line;  /* what is left of this line belongs to another range, or has been refused */
} line_place;

/* A newline follows the text of every line, and then this many bytes that may be read, so a parser needs no copy. */
enum { LINE_SLACK = 72 };

typedef struct {
    const char *text; /* without its newline; valid until the next call */
    size_t size;
    line_place start;
    bool too_long; /* there is no text */
} line;

typedef struct {
    input input;
    uint64_t end;
    size_t max_size;
    line_place place;
    bytes buffer;
    size_t next;      /* where `place` is in the buffer */
    rf_error stopped; /* why the input gives no more, held back until the whole lines before it are taken */
} line_reader;

/* The first byte that the reader of a range looks at: only the one before the range says whether a line begins there.
 */
static inline uint64_t lines_first_byte(uint64_t begin)
{
    return begin ? begin - 1 : 0;
}

/*
 * An edge of a part, as an edge of a range of lines. A line that begins just where a part does goes to the part before,
 * so that no reader looks at a byte before its own, which in seekable zstd would cost a whole frame.
 */
static inline uint64_t lines_edge(uint64_t offset)
{
    return offset == 0 || offset == RF_UNLIMITED ? offset : offset + 1;
}

/* `end` may be RF_UNLIMITED. */
void rfi_lines_open(line_reader *r, const content *c, uint64_t begin, uint64_t end, size_t max_size);

/* Before the first rfi_lines_next(), moves to a place that a reader of the same range has been at. */
static inline void lines_seek(line_reader *r, line_place place)
{
    r->place = place;
}

/* Just after opening or before closing, exchanges the reader's memory with the caller's, so that it can be reused. */
static inline void lines_trade_buffer(line_reader *r, bytes *other)
{
    const bytes own = r->buffer;

    r->buffer = (bytes){.data = other->data, .capacity = other->capacity};
    *other = own;
}

/* RF_OK, RF_END or an error of the input's. A line that is too long is reported without reading to its end. */
rf_status rfi_lines_next(line_reader *r, line *l, rf_error *error);

void rfi_lines_close(line_reader *r);

/* Counts the newlines from `begin` up to `end`. */
rf_status rfi_lines_count(const content *c, uint64_t begin, uint64_t end, uint64_t *count, rf_error *error);

#endif

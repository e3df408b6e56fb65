/* The lines that begin in a range of a file's content. Ranges that tile the content give each line once. */
#ifndef RF_IO_LINES_H
#define RF_IO_LINES_H

#include "base/bytes.h"
#include "base/record_place.h"
#include "io/input.h"

/* A newline follows the text of every line, and then this many bytes that may be read, so a parser needs no copy. */
enum { LINE_SLACK = 72 };

typedef struct {
    const char *text; /* without its newline; valid until the next call */
    size_t size;
    record_place start;
    bool too_long; /* there is no text */
} line;

typedef struct {
    input input;
    uint64_t end;
    size_t max_size;
    record_place place; /* `inside`: what is left of this line belongs to another range, or has been refused */
    bytes buffer;
    size_t next;      /* where `place` is in the buffer */
    rf_error stopped; /* why the input gives no more, held back until the whole lines before it are taken */
} line_reader;

/*
 * Reads the lines that begin after `start`, or at it if it is not inside a line, up to and including the byte `end`,
 * which may be RF_UNLIMITED. So a line that begins just at a cut goes to the range before, and no reader looks at a
 * byte before its own, which in seekable zstd would cost a whole frame.
 */
void rfi_lines_open_range(line_reader *r, const content *c, record_place start, uint64_t end, size_t max_size);

static inline void lines_open(line_reader *r, const content *c, size_t max_size)
{
    rfi_lines_open_range(r, c, (record_place){.line = 1}, RF_UNLIMITED, max_size);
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

/*
 * The number, from 1, of the line that holds a byte, or 0 if the content cannot be read. `counts` starts empty and
 * remembers what has been counted, so that the content is read for this about once.
 */
uint64_t rfi_lines_number(const content *c, uint64_t offset, bytes *counts);

#endif

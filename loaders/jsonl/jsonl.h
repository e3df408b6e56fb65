/* A JSON Lines source: what open.c works out in the caller, and read.c goes by in the workers. */
#ifndef RF_LOADERS_JSONL_H
#define RF_LOADERS_JSONL_H

#include <string.h>

#include "../parts.h"
#include "io/lines.h"
#include "record_type.h"

typedef struct {
    dataset data;
    record_type type;
    size_t max_record_bytes;
    unsigned max_depth;
    file_part *parts;
    size_t part_count;
} jsonl_source;

/* Reads and parses the next line that is not blank. After RF_ERR_SAMPLE, whose message lacks the place, `l` has that.
 */
rf_status rfi_jsonl_next_record(line_reader *lines, json_parser *parser, line *l, json_value *record, rf_error *error);

/* Sets the callbacks that read, for a `context` that is a jsonl_source. */
void rfi_jsonl_set_callbacks(rf_iterable_spec *spec);

/* The size of the UTF-8 byte-order mark that the text begins with, or 0. */
static inline size_t byte_order_mark_size(const void *text, size_t size)
{
    return size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

#endif

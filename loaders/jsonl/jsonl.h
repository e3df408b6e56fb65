/* A JSON Lines source: what open.c works out in the caller, and the workers go by. */
#ifndef RF_LOADERS_JSONL_H
#define RF_LOADERS_JSONL_H

#include <string.h>

#include "../driver/driver.h"
#include "base/error.h"
#include "io/lines.h"
#include "record_type.h"

_Static_assert((int)LINE_SLACK >= (int)JSON_SLACK, "lines are parsed where they lie");

typedef struct {
    driver_source base;
    record_type type;
    bool raw; /* the one field is the line */
    size_t max_record_bytes;
    unsigned max_depth;
    rf_field *fields;
} jsonl_source;

/* Takes off a line's byte-order mark, which any may have since files are joined with cat. False if it is blank. */
static inline bool line_is_record(line *l)
{
    if (l->too_long)
        return true;

    const size_t mark = byte_order_mark_size(l->text, l->size);
    l->text += mark;
    l->size -= mark;
    for (size_t i = 0; i < l->size; i++)
        if (l->text[i] != ' ' && l->text[i] != '\t' && l->text[i] != '\r')
            return true;
    return false;
}

static inline rf_status next_record_line(line_reader *lines, line *l, rf_error *error)
{
    do
        RETURN_ON_ERROR(rfi_lines_next(lines, l, error));
    while (!line_is_record(l));
    return RF_OK;
}

/* The content as UTF-8: itself, or with UTF-16 as its encoding. Other encodings that are not UTF-8 are refused. */
rf_status rfi_jsonl_text_of(const content *c, content *text, rf_error *error);
const char *rfi_jsonl_wide_encoding(const unsigned char *head, size_t size);

/* Infers `source->type` from the first `budget` bytes, and plans its fields. */
rf_status rfi_jsonl_infer(jsonl_source *source, const open_request *r, uint64_t budget, rf_error *error);

/* The message of RF_ERR_SAMPLE from these lacks the place. The second fails as rfi_value_write() does. */
rf_status rfi_jsonl_parse(const jsonl_source *source, record_reader *r, const line *l, const json_value **record,
                          rf_error *error);
rf_status rfi_jsonl_write(const jsonl_source *source, record_reader *r, const line *l, rf_sample *sample,
                          rf_error *error);

/* For map mode. */
rf_status rfi_jsonl_index(jsonl_source *source, const open_request *r, rf_error *error);

extern const record_ops rfi_jsonl_ops;

#endif

/* A source of plain text, with a sample for each line or each paragraph. For each file, see folder/text.c. */
#ifndef RF_LOADERS_TEXT_H
#define RF_LOADERS_TEXT_H

#include "../driver/offsets.h"
#include "io/lines.h"

typedef struct {
    driver_source base;
    char *encoding; /* as the user gave it, or NULL */
    size_t max_record_bytes;
    bool skip_blank_lines, keep_linebreaks;
    bool files_unseen; /* it was opened by a manifest, so no content has its encoding yet */
} text_source;

typedef struct {
    driver_worker base;
    bytes stored; /* map-style: the records at hand. Iterable: the buffer of the last reader to stop */
    bytes paragraph;
} text_worker;

typedef struct {
    driver_reader base;
    line_reader lines;

    /* For paragraphs. */
    bool after_blank;    /* so the next line that is not blank begins a paragraph of this reader's */
    record_place resume; /* where a new reader would find the same next paragraph */
} text_reader;

static inline const text_source *text_source_of(const driver_worker *worker)
{
    return (const text_source *)worker->source;
}

static inline void drop_byte_order_mark(line *l)
{
    if (l->start.offset == 0 && !l->too_long) {
        const size_t mark = utf8_mark_size(l->text, l->size);

        l->text += mark;
        l->size -= mark;
    }
}

static inline bool line_is_blank(const line *l)
{
    for (size_t i = 0; i < l->size; i++)
        if (l->text[i] != ' ' && l->text[i] != '\t')
            return false;
    return !l->too_long;
}

/* reader.c: what lines and paragraphs share. */
void rfi_text_open_lines(line_reader *lines, const text_source *source, const content *c, record_place start,
                         uint64_t end);
rf_status rfi_text_start(driver_reader *reader, rf_error *error);
void rfi_text_stop(driver_reader *reader);
void rfi_text_free_buffers(driver_worker *worker);
void rfi_text_add_ranges(driver_worker *worker, const uint64_t *indices, size_t count, range_list *ranges);

/* Writes the selected row. RF_ERR_SAMPLE gives only the cause, and other failures leave their reason with the rows. */
rf_status rfi_text_write(const text_source *source, const line *text, bool add_break, rf_sample *rows, rf_error *error);

/* A way to cut text into samples. */
typedef struct {
    const char *name; /* as the option `sample_by` has it */
    const record_ops *ops;
    rf_status (*build_index)(void *source, const content *c, index_writer *w, rf_error *error);
} text_unit;

extern const text_unit rfi_text_lines, rfi_text_paragraphs;

#endif

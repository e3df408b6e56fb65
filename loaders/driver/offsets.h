/*
 * For formats whose records are text of any length: map mode by an index of where each begins, and naming the line of a
 * bad one in either mode.
 */
#ifndef RF_LOADERS_DRIVER_OFFSETS_H
#define RF_LOADERS_DRIVER_OFFSETS_H

#include "driver.h"

/* For an index_recipe whose entries are uint64_t. `number` counts the records of the file, from 0. */
rf_status rfi_offsets_append(index_writer *w, record_place start, uint64_t number, rf_error *error);

/* A record, and what lies between it and the next. After the last of a run come what rfi_lines_next() puts there. */
typedef struct {
    const char *text;
    size_t size;
    const content *content;
    uint64_t offset; /* in that */
    size_t row;      /* that is selected for it */
    bool cut;        /* it goes on, far past `max_record_bytes` */
} record_span;

typedef struct {
    bytes *buffer; /* the worker's */
    size_t max_record_bytes;

    /* Fills the selected row. A message lacks the place. */
    rf_status (*write)(driver_worker *worker, const record_span *record, rf_sample *rows, rf_error *error);
} span_reader;

/* Does the work of `get_batch`. Records that follow one another in a file are read at once. */
rf_status rfi_offsets_get_batch(driver_worker *worker, const span_reader *reader, const uint64_t *indices, size_t count,
                                rf_sample *rows, rf_error *error);

/* Does the work of `add_ranges`. */
void rfi_offsets_add_ranges(const driver_source *source, size_t max_record_bytes, const uint64_t *indices, size_t count,
                            range_list *ranges);

/* Puts the file and the line before the message, for a record that is read in order. */
void rfi_reader_name_line(const driver_reader *reader, record_place at, rf_error *error);

#endif

/* Errors packed one after another into bytes, to travel with a batch. */
#ifndef RF_BATCH_NOTES_H
#define RF_BATCH_NOTES_H

#include <ringfeed.h>

#include "base/bytes.h"

/* In a block of a stream, `row` is the number of good rows that came before it. */
bool rfi_notes_add(bytes *notes, const rf_error *note, size_t row);

size_t rfi_note_row(const unsigned char *data);

/* Unpacks the note at `data`, if `note` is not NULL, and returns its size. */
size_t rfi_notes_read(const unsigned char *data, rf_error *note);

#endif

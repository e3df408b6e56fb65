/* Arrays joined along their first axis, as a source in either style. */
#ifndef RF_LOADERS_ARRAY_SET_H
#define RF_LOADERS_ARRAY_SET_H

#include "../format.h"
#include "view.h"

/* The rows of one file, or of the caller's memory. */
typedef struct {
    const content *content; /* NULL for the caller's memory */
    bool mapped;            /* the views show the file itself, and not a copy */
    uint64_t rows;
    uint64_t size;     /* in bytes, roughly: it decides the number of parts */
    array_view *views; /* one for each field */

    /* Worked out when the set is published. */
    uint64_t first_row, first_part, parts;
    size_t likeness; /* the same for pieces whose rows can be copied together */
} array_piece;

typedef struct {
    array_piece *pieces;
    size_t piece_count;
    rf_field *fields;
    size_t field_count;
    uint64_t length, parts;
} array_set;

/* Allocates zeroed pieces, views and fields. Call rfi_array_set_free() whatever the result. */
rf_status rfi_array_set_init(array_set *set, size_t piece_count, size_t field_count, rf_error *error);
void rfi_array_set_free(array_set *set);

typedef struct {
    request *request; /* NULL for the caller's memory */
    bool iterable;
    const char *fingerprint;
    void (*destroy)(void *set);
} array_publishing;

/* Makes the source, which then owns the set. */
rf_source *rfi_array_set_publish(array_set *set, const array_publishing *how, rf_error *error);

#endif

/* Arrays joined along their first axis, as a source in either style. */
#ifndef RF_LOADERS_ARRAY_SET_H
#define RF_LOADERS_ARRAY_SET_H

#include "../driver/driver.h"
#include "region.h"
#include "stages/documents/ids.h"

/* The rows of one file, or of the caller's memory. */
typedef struct {
    array_region *regions; /* none for the caller's memory */
    size_t region_count;
    array_view *views; /* one for each field */
    uint64_t rows;     /* RF_UNKNOWN if only reading it tells */
    uint64_t size;     /* in bytes, roughly: it decides the number of parts */
    bool streamed;     /* its rows are read as they are needed, so its views have no `first` */

    /* Worked out when the set is published. */
    uint64_t first_row, first_part;
    size_t likeness; /* the same for pieces whose rows can be copied together */
} array_piece;

typedef struct {
    driver_source base; /* its parts are ranges of a piece's rows */
    array_piece *pieces;
    size_t piece_count;
    rf_field *fields;
    size_t field_count;
    bool gives_origins; /* in one more field */
    id_rule ids;        /* for a lone field */
} array_set;

/* These allocate zeroed pieces, and zeroed fields and views. Call rfi_array_set_free() whatever the result. */
rf_status rfi_array_set_init(array_set *set, size_t piece_count, rf_error *error);
rf_status rfi_array_set_add_fields(array_set *set, size_t field_count, rf_error *error);
void rfi_array_set_free(array_set *set);

/* Ends the preparing of a set whose pieces have their views and rows. */
rf_status rfi_array_set_finish(array_set *set, const open_request *r, rf_error *error);

/* For a set whose samples are its rows. */
extern const record_ops rfi_array_ops;

/* The rest is shared by the files that read a set. */

/* The piece that a part is of. */
const array_piece *rfi_array_piece_of(const driver_source *source, const file_part *part);

/* Whether that can be entered anywhere without decoding all that lies before. */
bool rfi_array_can_slice(const driver_source *source, const file_part *part);

enum { ROWS_AT_ONCE = 512 };

/* Rows of pieces that are alike, on their way to the batch's rows from `to` on. */
typedef struct {
    size_t count, to;
    uint64_t passed;      /* the rows of the file before those that the views show */
    bool mixed;           /* otherwise all are of the first of `pieces`, and the rest is not filled in */
    const uint64_t *rows; /* within their pieces: `own_rows`, unless the indices are that already */
    const array_piece *pieces[ROWS_AT_ONCE];
    uint64_t own_rows[ROWS_AT_ONCE];
} selection;

typedef struct {
    driver_worker base;
    selection selected;
} array_worker;

static inline const array_set *set_of(const driver_worker *worker)
{
    return (const array_set *)worker->source;
}

rf_status rfi_array_get_batch(driver_worker *worker, const uint64_t *indices, size_t count, rf_sample *rows,
                              rf_error *error);

/* Fails if a file that the piece maps has been written to. `now` is from clock_coarse(). */
rf_status rfi_array_check_files(array_worker *w, const array_piece *piece, uint64_t now, rf_error *error);

/* With RF_ERR_SAMPLE, it leaves in `s->count` the good rows before the bad one. */
rf_status rfi_array_write(const array_set *set, selection *s, rf_sample *rows);

/* Writes `size` bytes as the selected row of a field that varies. A bad id is RF_ERR_SAMPLE, with its `cause`. */
rf_status rfi_array_write_run(const array_set *set, const row_layout *layout, const unsigned char *from, size_t size,
                              rf_sample *rows, size_t field, rf_error *cause);

#endif
